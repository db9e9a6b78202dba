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

#define LONGEST		HORNET_SEALED_LEN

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

/* Packets and groups must agree with the operations above. */

static bool packet_right(const struct hornet_backend *backend)
{
	u8 *text = buf + AES_BLOCK_SIZE, *tag = text + HORNET_SEALED_LEN;
	const struct hornet_crypto *ops = &backend->ops;

	backend->gcm_setkey(&key.gcm, raw);
	memcpy(buf, extra, AES_BLOCK_SIZE);
	memcpy(text, pattern, HORNET_SEALED_LEN);
	ops->gcm_seal_packet(&key.gcm, nonce, buf);
	if (!ops->gcm_open(&key.gcm, nonce, extra, AES_BLOCK_SIZE, text, HORNET_SEALED_LEN, tag))
		return false;
	ops->gcm_seal_packet(&key.gcm, nonce, buf);
	if (!ops->gcm_open_packet(&key.gcm, nonce, buf) ||
	    memcmp(text, pattern, HORNET_SEALED_LEN) != 0)
		return false;

	ops->gcm_seal_packet(&key.gcm, nonce, buf);
	tag[HORNET_TAG_LEN - 1] ^= 1;
	return !ops->gcm_open_packet(&key.gcm, nonce, buf);
}

#define AD_LEN		40
#define BETA_LEN	288
#define STREAM_LEN	64
#define BODY_LEN	1024

static u8 group[HORNET_GROUP][BODY_LEN];

static bool gcm_group_right(const struct hornet_crypto *ops)
{
	struct hornet_gcm_job jobs[HORNET_GROUP];
	bool right;

	for (size_t i = 0; i < HORNET_GROUP; i++) {
		u8 *text = group[i], *tag = text + BETA_LEN, *stream = tag + HORNET_TAG_LEN;

		memcpy(text, pattern + i, BETA_LEN);
		ops->gcm_seal_once(raw + i, extra + i, AD_LEN, text, BETA_LEN, tag, stream,
				   STREAM_LEN);
		jobs[i] = (struct hornet_gcm_job){ raw + i, extra + i, tag, text, text,
						   stream + STREAM_LEN };
	}
	/* The first has a wrong tag. */
	group[0][BETA_LEN + HORNET_TAG_LEN - 1] ^= 1;
	right = ops->gcm_open_group(jobs, HORNET_GROUP, AD_LEN, BETA_LEN, STREAM_LEN) ==
		(1U << HORNET_GROUP) - 2;
	for (size_t i = 1; i < HORNET_GROUP; i++)
		right &= !memcmp(group[i], pattern + i, BETA_LEN) &&
			 !memcmp(jobs[i].stream, jobs[i].stream - STREAM_LEN, STREAM_LEN);
	return right;
}

static bool hctr2_group_right(const struct hornet_backend *backend)
{
	const struct hornet_crypto *ops = &backend->ops;
	const u8 *keys[HORNET_GROUP];
	u8 *bufs[HORNET_GROUP];
	bool right = true;

	for (size_t i = 0; i < HORNET_GROUP; i++) {
		keys[i] = raw + i;
		bufs[i] = memcpy(group[i], pattern + i, BODY_LEN);
	}
	ops->hctr2_encrypt_group(keys, bufs, HORNET_GROUP, BODY_LEN);
	for (size_t i = 0; i < HORNET_GROUP; i++) {
		memcpy(buf, pattern + i, BODY_LEN);
		ops->hctr2_encrypt_once(keys[i], NULL, 0, buf, BODY_LEN);
		right &= !memcmp(buf, bufs[i], BODY_LEN);
	}

	/* Any bytes will do as ciphertext. */
	backend->hctr2_setkey(&key.hctr2, raw, 2 * (size_t)HORNET_KEY_LEN);
	ops->hctr2_decrypt_pairs(&key.hctr2, keys, bufs, HORNET_GROUP);
	for (size_t i = 0; i < HORNET_GROUP; i++) {
		ops->hctr2_encrypt(&key.hctr2, NULL, 0, bufs[i], HORNET_PAIR_LEN);
		right &= !memcmp(bufs[i], keys[i], HORNET_PAIR_LEN);
	}
	return right;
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
	return packet_right(backend) && gcm_group_right(&backend->ops) &&
	       hctr2_group_right(backend);
}
