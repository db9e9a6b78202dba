/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The AES of the portable back end: the kernel's library, or OpenSSL in the tools. */
#ifndef HORNET_CRYPTO_AES_H
#define HORNET_CRYPTO_AES_H

#include "env.h"

#ifdef __KERNEL__
#include <crypto/aes.h>
#else
#include <openssl/aes.h>
#endif

struct hornet_aes {
#ifdef __KERNEL__
	hornet_library_aes_t key;
#else
	AES_KEY forward, inverse;
#endif
};

/* @len is 16 or 32. */
void hornet_aes_setkey(struct hornet_aes *aes, const u8 *raw, size_t len);
void hornet_aes_encrypt(const struct hornet_aes *aes, u8 *out, const u8 *in);
void hornet_aes_decrypt(const struct hornet_aes *aes, u8 *out, const u8 *in);

static inline void hornet_xor(u8 *dst, const u8 *src, size_t len)
{
#ifdef __KERNEL__
	crypto_xor(dst, src, len);
#else
	for (size_t i = 0; i < len; i++)
		dst[i] ^= src[i];
#endif
}

/* How much of @len bytes belongs to their first block. */
static inline size_t hornet_block_part(size_t len)
{
	return len < AES_BLOCK_SIZE ? len : AES_BLOCK_SIZE;
}

#endif
