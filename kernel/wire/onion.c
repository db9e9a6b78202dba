// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "onion.h"

/* The first @len bytes of Stream(@key). */
static void key_stream(const struct hornet_crypto *crypto, const u8 *key, u8 *stream, size_t len)
{
	u8 tag[HORNET_TAG_LEN];

	memset(stream, 0, len);
	crypto->gcm_seal_once(key, NULL, 0, stream, len, tag, NULL, 0);
	/* With the real message's tag, it would give away the hash key. */
	memzero_explicit(tag, sizeof(tag));
}

void hornet_onion_innermost(const struct hornet_crypto *crypto, const u8 *keys, size_t stride,
			    unsigned int count, u8 *plain, size_t len)
{
	size_t filler_len = (size_t)(count - 1) * HORNET_BLOCK_LEN;
	u8 stream[HORNET_ONION_LEN + HORNET_BLOCK_LEN];
	u8 *filler = plain + len - filler_len;

	/* Zeros here would tell the last hop how long the path is. */
	get_random_bytes(plain, len - filler_len);
	memset(filler, 0, filler_len);

	for (size_t hop = 0; hop < count; hop++) {
		size_t start = len - hop * HORNET_BLOCK_LEN;
		size_t span = hop + 1 < count ? (hop + 1) * HORNET_BLOCK_LEN : filler_len;

		key_stream(crypto, keys + hop * stride, stream, len + HORNET_BLOCK_LEN);
		for (size_t i = 0; i < span; i++)
			filler[i] ^= stream[start + i];
	}
	memzero_explicit(stream, sizeof(stream));
}
