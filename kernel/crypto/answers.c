// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Known-answer tests, at the lengths that a relay uses: published vectors are
 * too short to reach the vector back ends' main loops.
 *
 * Byte i of the pattern is i mod 251. The message starts at its byte 0, the key
 * at 1, the nonce at 2, and the associated data or tweak at 3. An answer is the
 * XOR of the blocks of ciphertext | tag | key stream, padded with zeros, as two
 * little-endian words. They come from OpenSSL's GCM, and from an independent
 * HCTR2 that passes its authors' vectors.
 */
#include "backend.h"

#define LONGEST		1368

struct answer {
	size_t key_len;		/* 0 for a "once" operation */
	size_t extra_len;	/* of the associated data or tweak */
	size_t len;
	size_t stream_len;
	u64 sum[2];
};

static const struct answer gcm_answers[] = {
	{ 16, 16, LONGEST, 0, { 0x26ea185b7c557561, 0xdef07e0eec33015b } },
	{ 0, 40, 288, 64, { 0x425a8568f3407ae4, 0x15432471d7d4077f } },
};

static const struct answer hctr2_answers[] = {
	{ 32, 0, 32, 0, { 0x7782f280c43ded35, 0x42395de2ca763afa } },
	{ 32, 36, 603, 0, { 0x120b54d3fc0c676f, 0x91c55077f317ab90 } },
	{ 0, 0, 1024, 0, { 0xa8a7ac0098c64fe2, 0x77f43b7cde664c7a } },
};

/* Too large for a kernel stack. Nothing here is secret. */
static u8 pattern[LONGEST], buf[LONGEST + 2 * AES_BLOCK_SIZE];
static union {
	struct hornet_gcm_key gcm;
	struct hornet_hctr2_key hctr2;
} key;

static const u8 *const raw = pattern + 1, *const nonce = pattern + 2, *const extra = pattern + 3;

static void start(const struct answer *answer)
{
	memset(buf, 0, sizeof(buf));
	memcpy(buf, pattern, answer->len);
}

static bool matches(const struct answer *answer)
{
	u64 sum[2] = {};

	for (size_t i = 0; i < sizeof(buf) / sizeof(u64); i++)
		sum[i % 2] ^= get_unaligned_le64(buf + i * sizeof(u64));
	return sum[0] == answer->sum[0] && sum[1] == answer->sum[1];
}

static void seal(const struct hornet_crypto *ops, const struct answer *answer)
{
	u8 *tag = buf + answer->len;

	start(answer);
	if (answer->key_len)
		ops->gcm_seal(&key.gcm, nonce, extra, answer->extra_len, buf, answer->len, tag);
	else
		ops->gcm_seal_once(raw, extra, answer->extra_len, buf, answer->len, tag,
				   tag + HORNET_TAG_LEN, answer->stream_len);
}

static bool opens(const struct hornet_crypto *ops, const struct answer *answer)
{
	u8 *tag = buf + answer->len, stream[64];

	if (answer->key_len)
		return ops->gcm_open(&key.gcm, nonce, extra, answer->extra_len, buf, answer->len,
				     tag);
	return ops->gcm_open_once(raw, extra, answer->extra_len, buf, answer->len, tag, stream,
				  answer->stream_len) &&
	       !memcmp(stream, tag + HORNET_TAG_LEN, answer->stream_len);
}

static bool gcm_right(const struct hornet_backend *backend, const struct answer *answer)
{
	const struct hornet_crypto *ops = &backend->ops;

	if (answer->key_len)
		backend->gcm_setkey(&key.gcm, raw);
	seal(ops, answer);
	if (!matches(answer) || !opens(ops, answer) || memcmp(buf, pattern, answer->len) != 0)
		return false;

	seal(ops, answer);
	buf[answer->len + HORNET_TAG_LEN - 1] ^= 1;
	return !opens(ops, answer);
}

static bool hctr2_right(const struct hornet_backend *backend, const struct answer *answer)
{
	const struct hornet_crypto *ops = &backend->ops;
	bool right;

	start(answer);
	if (answer->key_len) {
		backend->hctr2_setkey(&key.hctr2, raw, answer->key_len);
		ops->hctr2_encrypt(&key.hctr2, extra, answer->extra_len, buf, answer->len);
		right = matches(answer);
		ops->hctr2_decrypt(&key.hctr2, extra, answer->extra_len, buf, answer->len);
	} else {
		ops->hctr2_encrypt_once(raw, extra, answer->extra_len, buf, answer->len);
		right = matches(answer);
		ops->hctr2_decrypt_once(raw, extra, answer->extra_len, buf, answer->len);
	}
	return right && !memcmp(buf, pattern, answer->len);
}

bool hornet_known_answers(const struct hornet_backend *backend)
{
	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = i % 251;

	for (size_t i = 0; i < ARRAY_SIZE(gcm_answers); i++)
		if (!gcm_right(backend, &gcm_answers[i]))
			return false;
	for (size_t i = 0; i < ARRAY_SIZE(hctr2_answers); i++)
		if (!hctr2_right(backend, &hctr2_answers[i]))
			return false;
	return true;
}
