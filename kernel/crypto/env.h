/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The few kernel facilities that crypto/ and wire/ use, and their equivalents
 * for the tools, which compile the same files.
 */
#ifndef HORNET_CRYPTO_ENV_H
#define HORNET_CRYPTO_ENV_H

#ifdef __KERNEL__

#include <crypto/algapi.h>
#include <linux/build_bug.h>
#include <linux/errno.h>
#include <linux/kernel.h>
#include <linux/random.h>
#include <linux/string.h>
#include <linux/types.h>

#include "../compat.h"

#else

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <linux/types.h>
#include <sodium.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int32_t s32;
typedef int64_t s64;

#define __packed		__attribute__((packed))
#define __aligned(bytes)	__attribute__((aligned(bytes)))
#define __must_check		__attribute__((warn_unused_result))
#define likely(x)		__builtin_expect(!!(x), 1)
#define unlikely(x)		__builtin_expect(!!(x), 0)
#define ARRAY_SIZE(array)	(sizeof(array) / sizeof((array)[0]))

/* As in the kernel, it needs no message. */
#undef static_assert
#define static_assert(condition)	_Static_assert(condition, #condition)

#define cpu_to_be16		htobe16
#define cpu_to_be32		htobe32
#define cpu_to_be64		htobe64
#define be16_to_cpu		be16toh
#define be32_to_cpu		be32toh
#define be64_to_cpu		be64toh

#define crypto_memneq		sodium_memcmp
#define get_random_bytes	randombytes_buf
#define memzero_explicit	explicit_bzero

static inline u64 get_unaligned_le64(const void *p)
{
	u64 value;

	memcpy(&value, p, sizeof(value));
	return le64toh(value);
}

static inline void put_unaligned_le64(u64 value, void *p)
{
	value = htole64(value);
	memcpy(p, &value, sizeof(value));
}

#define get_unaligned_be64(p)		__builtin_bswap64(get_unaligned_le64(p))
#define put_unaligned_be64(value, p)	put_unaligned_le64(__builtin_bswap64(value), p)

#endif

/* Which vector back ends there are. */
#if defined(__AARCH64EL__) && (!defined(__KERNEL__) || defined(CONFIG_KERNEL_MODE_NEON))
#define HORNET_ARM64
#endif
#if defined(__x86_64__) || defined(HORNET_ARM64)
#define HORNET_VECTOR
#endif

/* In constant time, since the bytes may be the result of a decryption. */
static inline bool hornet_is_zero(const void *bytes, size_t len)
{
	const u8 *p = bytes;
	u8 seen = 0;

	for (size_t i = 0; i < len; i++)
		seen |= p[i];
	return !seen;
}

#endif
