// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The back end that runs on any CPU and in any context. It takes from the
 * kernel's library as much as that exports.
 */
#include "backend.h"

static const u8 zeros[AES_BLOCK_SIZE];

/* GCM (NIST SP 800-38D). Block 1 of the key stream masks the tag, and the message starts at 2. */

static void gcm_counter(u8 *block, const u8 *nonce, u32 count)
{
	__be32 wire = cpu_to_be32(count);

	memcpy(block, nonce, HORNET_NONCE_LEN);
	memcpy(block + HORNET_NONCE_LEN, &wire, sizeof(wire));
}

#ifdef HORNET_LIBRARY_GCM

static void gcm_prepare(struct hornet_portable_gcm *key, const u8 *raw)
{
	WARN_ON_ONCE(aes_gcm_preparekey(&key->library, raw, HORNET_KEY_LEN, HORNET_TAG_LEN));
}

static void gcm_block(const struct hornet_portable_gcm *key, const u8 *nonce, u32 count, u8 *out)
{
	gcm_counter(out, nonce, count);
	aes_encrypt(&key->library.aes, out, out);
}

static void gcm_encrypt(const struct hornet_portable_gcm *key, const u8 *nonce, const u8 *ad,
			size_t ad_len, u8 *buf, size_t len, u8 *tag)
{
	aes_gcm_encrypt(buf, buf, len, tag, ad, ad_len, nonce, &key->library);
}

static bool gcm_decrypt(const struct hornet_portable_gcm *key, const u8 *nonce, const u8 *ad,
			size_t ad_len, u8 *buf, size_t len, const u8 *tag)
{
	return !aes_gcm_decrypt(buf, buf, len, tag, ad, ad_len, nonce, &key->library);
}

#else

/* GHASH is POLYVAL on reversed blocks, with the key times x (RFC 8452, appendix A). */
static void gcm_prepare(struct hornet_portable_gcm *key, const u8 *raw)
{
	u8 h[AES_BLOCK_SIZE];
	u64 lo, hi, carry;

	hornet_aes_setkey(&key->aes, raw, HORNET_KEY_LEN);
	hornet_aes_encrypt(&key->aes, h, zeros);
	hi = get_unaligned_be64(h);
	lo = get_unaligned_be64(h + 8);
	carry = -(hi >> 63);
	key->h.hi = (hi << 1 | lo >> 63) ^ (carry & 0xc200000000000000);
	key->h.lo = lo << 1 ^ (carry & 1);
	memzero_explicit(h, sizeof(h));
}

static void gcm_block(const struct hornet_portable_gcm *key, const u8 *nonce, u32 count, u8 *out)
{
	gcm_counter(out, nonce, count);
	hornet_aes_encrypt(&key->aes, out, out);
}

static void gcm_ctr(const struct hornet_portable_gcm *key, const u8 *nonce, u8 *buf, size_t len)
{
	u8 stream[AES_BLOCK_SIZE];

	for (size_t at = 0; at < len; at += AES_BLOCK_SIZE) {
		gcm_block(key, nonce, 2 + at / AES_BLOCK_SIZE, stream);
		hornet_xor(buf + at, stream, hornet_block_part(len - at));
	}
	memzero_explicit(stream, sizeof(stream));
}

static void gcm_hash(const struct hornet_portable_gcm *key, struct hornet_gf128 *sum,
		     const u8 *data, size_t len)
{
	for (size_t at = 0; at < len; at += AES_BLOCK_SIZE) {
		u8 block[AES_BLOCK_SIZE] = {};

		memcpy(block, data + at, hornet_block_part(len - at));
		sum->hi ^= get_unaligned_be64(block);
		sum->lo ^= get_unaligned_be64(block + 8);
		hornet_gf128_dot(sum, &key->h);
	}
}

static void gcm_tag(const struct hornet_portable_gcm *key, const u8 *nonce, const u8 *ad,
		    size_t ad_len, const u8 *buf, size_t len, u8 *tag)
{
	struct hornet_gf128 sum = {};

	gcm_hash(key, &sum, ad, ad_len);
	gcm_hash(key, &sum, buf, len);
	sum.hi ^= (u64)ad_len * 8;
	sum.lo ^= (u64)len * 8;
	hornet_gf128_dot(&sum, &key->h);

	gcm_block(key, nonce, 1, tag);
	put_unaligned_be64(get_unaligned_be64(tag) ^ sum.hi, tag);
	put_unaligned_be64(get_unaligned_be64(tag + 8) ^ sum.lo, tag + 8);
	memzero_explicit(&sum, sizeof(sum));
}

static void gcm_encrypt(const struct hornet_portable_gcm *key, const u8 *nonce, const u8 *ad,
			size_t ad_len, u8 *buf, size_t len, u8 *tag)
{
	gcm_ctr(key, nonce, buf, len);
	gcm_tag(key, nonce, ad, ad_len, buf, len, tag);
}

static bool gcm_decrypt(const struct hornet_portable_gcm *key, const u8 *nonce, const u8 *ad,
			size_t ad_len, u8 *buf, size_t len, const u8 *tag)
{
	u8 expected[HORNET_TAG_LEN];
	bool authentic;

	gcm_tag(key, nonce, ad, ad_len, buf, len, expected);
	authentic = !crypto_memneq(expected, tag, sizeof(expected));
	memzero_explicit(expected, sizeof(expected));
	if (authentic)
		gcm_ctr(key, nonce, buf, len);
	return authentic;
}

#endif

static void gcm_setkey(struct hornet_gcm_key *key, const u8 *raw)
{
	gcm_prepare(&key->portable, raw);
}

static void gcm_seal(const struct hornet_gcm_key *key, const u8 *nonce, const u8 *ad,
		     size_t ad_len, u8 *buf, size_t len, u8 *tag)
{
	gcm_encrypt(&key->portable, nonce, ad, ad_len, buf, len, tag);
}

static bool gcm_open(const struct hornet_gcm_key *key, const u8 *nonce, const u8 *ad,
		     size_t ad_len, u8 *buf, size_t len, const u8 *tag)
{
	return gcm_decrypt(&key->portable, nonce, ad, ad_len, buf, len, tag);
}

static void gcm_seal_packet(const struct hornet_gcm_key *key, const u8 *nonce, u8 *packet)
{
	u8 *text = packet + AES_BLOCK_SIZE;

	gcm_seal(key, nonce, packet, AES_BLOCK_SIZE, text, HORNET_SEALED_LEN,
		 text + HORNET_SEALED_LEN);
}

static bool gcm_open_packet(const struct hornet_gcm_key *key, const u8 *nonce, u8 *packet)
{
	u8 *text = packet + AES_BLOCK_SIZE;

	return gcm_open(key, nonce, packet, AES_BLOCK_SIZE, text, HORNET_SEALED_LEN,
			text + HORNET_SEALED_LEN);
}

static void gcm_stream(const struct hornet_portable_gcm *key, size_t skip, u8 *stream, size_t len)
{
	for (size_t at = 0; at < len; at += AES_BLOCK_SIZE)
		gcm_block(key, zeros, 2 + (skip + at) / AES_BLOCK_SIZE, stream + at);
}

static void gcm_seal_once(const u8 *raw, const u8 *ad, size_t ad_len, u8 *buf, size_t len,
			  u8 *tag, u8 *stream, size_t stream_len)
{
	struct hornet_portable_gcm key;

	gcm_prepare(&key, raw);
	gcm_encrypt(&key, zeros, ad, ad_len, buf, len, tag);
	gcm_stream(&key, len, stream, stream_len);
	memzero_explicit(&key, sizeof(key));
}

static bool gcm_open_once(const u8 *raw, const u8 *ad, size_t ad_len, u8 *buf, size_t len,
			  const u8 *tag, u8 *stream, size_t stream_len)
{
	struct hornet_portable_gcm key;
	bool authentic;

	gcm_prepare(&key, raw);
	authentic = gcm_decrypt(&key, zeros, ad, ad_len, buf, len, tag);
	gcm_stream(&key, len, stream, stream_len);
	memzero_explicit(&key, sizeof(key));
	return authentic;
}

/* HCTR2 (Crowley, Huckleberry and Biggers, "Length-preserving encryption with HCTR2") */

static void xctr(const struct hornet_aes *aes, const u8 *iv, u8 *buf, size_t len)
{
	u64 count = 1;
#ifdef HORNET_LIBRARY_XCTR
	aes_xctr(buf, buf, len, &count, iv, &aes->key);
#else
	u8 stream[AES_BLOCK_SIZE];

	for (size_t at = 0; at < len; at += AES_BLOCK_SIZE) {
		put_unaligned_le64(get_unaligned_le64(iv) ^ count++, stream);
		memcpy(stream + 8, iv + 8, 8);
		hornet_aes_encrypt(aes, stream, stream);
		hornet_xor(buf + at, stream, hornet_block_part(len - at));
	}
	memzero_explicit(stream, sizeof(stream));
#endif
}

static void hctr2_prepare(struct hornet_portable_hctr2 *key, const u8 *raw, size_t len)
{
	static const u8 one[AES_BLOCK_SIZE] = { 1 };
	u8 h[AES_BLOCK_SIZE];

	hornet_aes_setkey(&key->aes, raw, len);
	hornet_aes_encrypt(&key->aes, h, zeros);
	hornet_aes_encrypt(&key->aes, key->l, one);
	polyval_preparekey(&key->h, h);
	memzero_explicit(h, sizeof(h));
}

/* A partial last block is filled with @pad and then zeros. */
static void hctr2_absorb(struct polyval_ctx *hash, const u8 *data, size_t len, u8 pad)
{
	size_t rest = len % AES_BLOCK_SIZE;
	u8 last[AES_BLOCK_SIZE] = {};

	if (len > rest)
		polyval_update(hash, data, len - rest);
	if (!rest)
		return;
	memcpy(last, data + len - rest, rest);
	last[rest] = pad;
	polyval_update(hash, last, sizeof(last));
	memzero_explicit(last, sizeof(last));
}

/* Add the hash of the tweak, and of all but the first block of @buf, to that block. */
static void hctr2_mix(const struct polyval_ctx *tweaked, u8 *buf, size_t len)
{
	struct polyval_ctx hash = *tweaked;
	u8 digest[AES_BLOCK_SIZE];

	hctr2_absorb(&hash, buf + AES_BLOCK_SIZE, len - AES_BLOCK_SIZE, 1);
	polyval_final(&hash, digest);
	hornet_xor(buf, digest, sizeof(digest));
	memzero_explicit(&hash, sizeof(hash));
	memzero_explicit(digest, sizeof(digest));
}

/* The two directions differ only in that of the one block cipher call. */
static void hctr2_crypt(const struct hornet_portable_hctr2 *key, bool encrypt, const u8 *tweak,
			size_t tweak_len, u8 *buf, size_t len)
{
	u8 lengths[AES_BLOCK_SIZE] = {}, iv[AES_BLOCK_SIZE];
	struct polyval_ctx tweaked;

	put_unaligned_le64((u64)tweak_len * 16 + (len % AES_BLOCK_SIZE ? 3 : 2), lengths);
	polyval_init(&tweaked, &key->h);
	polyval_update(&tweaked, lengths, sizeof(lengths));
	hctr2_absorb(&tweaked, tweak, tweak_len, 0);

	hctr2_mix(&tweaked, buf, len);
	memcpy(iv, buf, sizeof(iv));
	if (encrypt)
		hornet_aes_encrypt(&key->aes, buf, buf);
	else
		hornet_aes_decrypt(&key->aes, buf, buf);
	hornet_xor(iv, buf, sizeof(iv));
	hornet_xor(iv, key->l, sizeof(iv));
	xctr(&key->aes, iv, buf + AES_BLOCK_SIZE, len - AES_BLOCK_SIZE);
	hctr2_mix(&tweaked, buf, len);

	memzero_explicit(&tweaked, sizeof(tweaked));
	memzero_explicit(iv, sizeof(iv));
}

static void hctr2_setkey(struct hornet_hctr2_key *key, const u8 *raw, size_t len)
{
	hctr2_prepare(&key->portable, raw, len);
}

static void hctr2_encrypt(const struct hornet_hctr2_key *key, const u8 *tweak, size_t tweak_len,
			  u8 *buf, size_t len)
{
	hctr2_crypt(&key->portable, true, tweak, tweak_len, buf, len);
}

static void hctr2_decrypt(const struct hornet_hctr2_key *key, const u8 *tweak, size_t tweak_len,
			  u8 *buf, size_t len)
{
	hctr2_crypt(&key->portable, false, tweak, tweak_len, buf, len);
}

static void hctr2_once(const u8 *raw, bool encrypt, const u8 *tweak, size_t tweak_len, u8 *buf,
		       size_t len)
{
	struct hornet_portable_hctr2 key;

	hctr2_prepare(&key, raw, HORNET_KEY_LEN);
	hctr2_crypt(&key, encrypt, tweak, tweak_len, buf, len);
	memzero_explicit(&key, sizeof(key));
}

static void hctr2_encrypt_once(const u8 *raw, const u8 *tweak, size_t tweak_len, u8 *buf,
			       size_t len)
{
	hctr2_once(raw, true, tweak, tweak_len, buf, len);
}

static void hctr2_decrypt_once(const u8 *raw, const u8 *tweak, size_t tweak_len, u8 *buf,
			       size_t len)
{
	hctr2_once(raw, false, tweak, tweak_len, buf, len);
}

/* Groups, one message after another */

static unsigned int gcm_open_group(const struct hornet_gcm_job *jobs, unsigned int count,
				   size_t ad_len, size_t len, size_t stream_len)
{
	unsigned int authentic = 0;

	for (unsigned int i = 0; i < count; i++) {
		const struct hornet_gcm_job *job = &jobs[i];

		if (gcm_open_once(job->key, job->ad, ad_len, job->in, len, job->tag, job->stream,
				  stream_len))
			authentic |= 1U << i;
		memmove(job->out, job->in, len);
	}
	return authentic;
}

static void hctr2_decrypt_pairs(const struct hornet_hctr2_key *key, const u8 *const *in,
				u8 *const *out, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		memcpy(out[i], in[i], HORNET_PAIR_LEN);
		hctr2_decrypt(key, NULL, 0, out[i], HORNET_PAIR_LEN);
	}
}

static void hctr2_encrypt_group(const u8 *const *raw, u8 *const *bufs, unsigned int count,
				size_t len)
{
	for (unsigned int i = 0; i < count; i++)
		hctr2_once(raw[i], true, NULL, 0, bufs[i], len);
}

const struct hornet_backend hornet_portable = {
	.ops = {
		.name			= "portable",
		.gcm_seal		= gcm_seal,
		.gcm_open		= gcm_open,
		.gcm_seal_packet	= gcm_seal_packet,
		.gcm_open_packet	= gcm_open_packet,
		.gcm_seal_once		= gcm_seal_once,
		.gcm_open_once		= gcm_open_once,
		.hctr2_encrypt		= hctr2_encrypt,
		.hctr2_decrypt		= hctr2_decrypt,
		.hctr2_encrypt_once	= hctr2_encrypt_once,
		.hctr2_decrypt_once	= hctr2_decrypt_once,
		.gcm_open_group		= gcm_open_group,
		.hctr2_decrypt_pairs	= hctr2_decrypt_pairs,
		.hctr2_encrypt_group	= hctr2_encrypt_group,
	},
	.gcm_setkey	= gcm_setkey,
	.hctr2_setkey	= hctr2_setkey,
};
