/* SPDX-License-Identifier: GPL-2.0 */
/* Error messages, time and small conversions. */
#ifndef HORNET_COMMON_UTIL_H
#define HORNET_COMMON_UTIL_H

#include <sys/param.h>
#include <time.h>

#include "hornet.h"
#include "wire/format.h"

#ifndef __printf
#define __printf(string, first)	__attribute__((format(printf, string, first)))
#endif

#ifndef __always_unused
#define __always_unused		__attribute__((unused))
#endif

#define IDENTITY_LEN	HORNET_ADDR_LEN

#define MINUTE		((s64)60)
#define HOUR		(60 * MINUTE)
#define DAY		(24 * HOUR)

/* Later times are refused on input, so that sums and differences cannot overflow. */
#define TIME_MAX	((s64)1 << 40)

static inline s64 wire_time(__be64 time)
{
	return (s64)MIN(be64toh(time), (u64)TIME_MAX);
}

/* What went wrong, for a person. */
struct error {
	char text[768];
};

/* A short string that is returned by value, for use as an argument of printf(). */
struct text {
	char s[96];
};

__printf(2, 3) void error_format(struct error *err, const char *format, ...);
/* Put "CONTEXT: " before the message. */
__printf(2, 3) void error_prefix(struct error *err, const char *format, ...);

/* Describe a failure, and give @code, a negative errno. */
#define error_set(err, code, ...) ({		\
	int code_ = (code);			\
						\
	error_format(err, __VA_ARGS__);		\
	code_;					\
})

/* Describe errno, after a failed call on @subject, and return it negated. */
int error_errno(struct error *err, const char *subject);

/* Call it first: it prepares libsodium, jansson and the crypto back end. */
int libraries_init(struct error *err);

/* The soft limit is low only for the sake of select(). */
void raise_file_limit(void);

s64 clock_ms(clockid_t clock);

static inline s64 monotonic_ms(void)
{
	return clock_ms(CLOCK_MONOTONIC);
}

/* Never negative, which to poll() means for ever. Inside MAX(), the clock would be read twice. */
static inline s64 ms_until(s64 deadline)
{
	s64 left = deadline - monotonic_ms();

	return MAX(left, 0);
}

/* From 0 to @bound - 1, each as likely while @bound is far below 2^64. */
u64 random_below(u64 bound);

/* A whole decimal number from @min to @max. */
bool parse_number(const char *text, s64 min, s64 max, s64 *value);
int parse_identity(const char *text, u8 identity[IDENTITY_LEN], struct error *err);

struct text identity_text(const u8 identity[IDENTITY_LEN]);
struct text hex_text(const u8 *bytes, size_t len);
struct text duration_text(s64 seconds);
struct text date_text(s64 time);

#endif
