/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* POLYVAL (RFC 8452), with the interface of the kernel's library, for where that lacks it. */
#ifndef HORNET_CRYPTO_POLYVAL_H
#define HORNET_CRYPTO_POLYVAL_H

#include "aes.h"

/* Bit i of the little-endian number hi:lo is the coefficient of x^i. */
struct hornet_gf128 {
	u64 lo, hi;
};

/* a = a * b / x^128, modulo x^128 + x^127 + x^126 + x^121 + 1 */
void hornet_gf128_dot(struct hornet_gf128 *a, const struct hornet_gf128 *b);

#ifndef HORNET_LIBRARY_POLYVAL

struct polyval_key {
	struct hornet_gf128 h;
};

struct polyval_ctx {
	const struct polyval_key *key;
	struct hornet_gf128 sum;
};

static inline void polyval_preparekey(struct polyval_key *key, const u8 *raw)
{
	key->h = (struct hornet_gf128){ get_unaligned_le64(raw), get_unaligned_le64(raw + 8) };
}

static inline void polyval_init(struct polyval_ctx *ctx, const struct polyval_key *key)
{
	*ctx = (struct polyval_ctx){ .key = key };
}

/* Unlike the library's, this takes whole blocks only. */
static inline void polyval_update(struct polyval_ctx *ctx, const u8 *data, size_t len)
{
	for (size_t at = 0; at < len; at += AES_BLOCK_SIZE) {
		ctx->sum.lo ^= get_unaligned_le64(data + at);
		ctx->sum.hi ^= get_unaligned_le64(data + at + 8);
		hornet_gf128_dot(&ctx->sum, &ctx->key->h);
	}
}

static inline void polyval_final(struct polyval_ctx *ctx, u8 *out)
{
	put_unaligned_le64(ctx->sum.lo, out);
	put_unaligned_le64(ctx->sum.hi, out + 8);
}

#endif

#endif
