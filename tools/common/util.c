// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <jansson.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "util.h"

void error_format(struct error *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(err->text, sizeof(err->text), format, args);
	va_end(args);

	/* Messages quote file names and contents, and end up on terminals and in logs. */
	for (char *c = err->text; *c; c++)
		if (iscntrl((unsigned char)*c))
			*c = '?';
}

void error_prefix(struct error *err, const char *format, ...)
{
	struct error context, cause = *err;
	va_list args;

	va_start(args, format);
	vsnprintf(context.text, sizeof(context.text), format, args);
	va_end(args);
	error_format(err, "%s: %s", context.text, cause.text);
}

int error_errno(struct error *err, const char *subject)
{
	int code = errno > 0 ? errno : EIO;

	return error_set(err, -code, "%s: %s", subject, strerror(code));
}

/* Secret keys pass through jansson on their way to and from the disk. */
static void wipe_and_free(void *block)
{
	if (block)
		explicit_bzero(block, malloc_usable_size(block));
	free(block);
}

int libraries_init(struct error *err)
{
	json_set_alloc_funcs(malloc, wipe_and_free);
	json_object_seed(0);
	if (sodium_init() < 0 || hornet_crypto_init(NULL))
		return error_set(err, -EIO, "the cryptographic code failed its self-test");
	return 0;
}

void raise_file_limit(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files))
		return;
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
}

s64 clock_ms(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (s64)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

u64 random_below(u64 bound)
{
	u64 value;

	randombytes_buf(&value, sizeof(value));
	return value % bound;
}

bool parse_number(const char *text, s64 min, s64 max, s64 *value)
{
	char *end;

	errno = 0;
	*value = strtoll(text, &end, 10);
	return !errno && end != text && !*end && *value >= min && *value <= max;
}

int parse_identity(const char *text, u8 identity[IDENTITY_LEN], struct error *err)
{
	int ret = hornet_identity_parse(text, identity);

	if (ret == -EBADMSG)
		return error_set(err, ret, "\"%s\" fails its checksum; look for a typing mistake",
				 text);
	if (ret == -EPROTO)
		return error_set(err, ret, "\"%s\" needs a later version of HORNET", text);
	if (ret)
		return error_set(err, ret,
				 "\"%s\" is not an identity (56 letters and digits, then .anon)",
				 text);
	return 0;
}

struct text identity_text(const u8 identity[IDENTITY_LEN])
{
	struct text text;

	hornet_identity_format(identity, text.s);
	return text;
}

struct text hex_text(const u8 *bytes, size_t len)
{
	struct text text;

	sodium_bin2hex(text.s, sizeof(text.s), bytes, len);
	return text;
}

struct text duration_text(s64 seconds)
{
	long long size = llabs(seconds);
	struct text text;

	if (size >= 2 * DAY)
		snprintf(text.s, sizeof(text.s), "%lld days", (size + DAY / 2) / DAY);
	else if (size >= 2 * HOUR)
		snprintf(text.s, sizeof(text.s), "%lld hours", (size + HOUR / 2) / HOUR);
	else if (size >= 10 * MINUTE)
		snprintf(text.s, sizeof(text.s), "%lld minutes", (size + MINUTE / 2) / MINUTE);
	else
		snprintf(text.s, sizeof(text.s), "%lld s", size);
	return text;
}

struct text date_text(s64 time)
{
	struct text text = { "?" };
	time_t seconds = time;
	struct tm date;

	if (gmtime_r(&seconds, &date))
		strftime(text.s, sizeof(text.s), "%Y-%m-%dT%H:%M:%SZ", &date);
	return text;
}
