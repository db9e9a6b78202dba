/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * GCM and HCTR2 for x86-64, at any vector width. A back end's file defines
 * VEC_LANES, VEC_BACKEND, VEC_NAME and VEC_NEEDS, includes this one, and is
 * compiled for the instructions that it needs.
 *
 * The work is done in functions that are not inlined, so that each operation can
 * end by wiping the stack that they used: C has no other way to reach a register
 * that the compiler spilled. The tests search the stack for what is left.
 */
#ifndef HORNET_CRYPTO_VECTOR_H
#define HORNET_CRYPTO_VECTOR_H

#include "backend.h"
#include "cpu.h"

/* sparse cannot parse the compiler's intrinsics. */
#ifndef __CHECKER__

#include "vector_ctr.h"

/* The deepest frame of those functions, with its alignment. */
#define SPILL_LEN	512

static noinline void wipe_frame(void)
{
	u8 frame[SPILL_LEN];

	vec_wipe(frame, sizeof(frame));
}

static __always_inline void wipe_spills(void)
{
	wipe_frame();
	/* As a tail call, it would start from the wrong depth. */
	asm volatile("");
}

/* Only the parts that this width and AES-128 use. */
static __always_inline void wipe_once_key(struct hornet_vector_key *key)
{
	vec_wipe(key->powers[POWER(STRIDE_BLOCKS)], STRIDE_LEN);
	vec_wipe(key->halves[POWER(STRIDE_BLOCKS)], STRIDE_LEN);
	vec_wipe(key->round_keys, (AES128_ROUNDS + 1) * BLOCK_LEN);
}

/* GCM (NIST SP 800-38D). Block 1 of the key stream masks the tag, and the message starts at 2. */

#define GCM_FIRST	2

static __always_inline __m128i gcm_iv(const u8 *nonce)
{
	u32 end;

	memcpy(&end, nonce + sizeof(u64), sizeof(end));
	return block_of(get_unaligned_le64(nonce), end);
}

static __always_inline __m128i gcm_block_one(__m128i iv)
{
	return iv ^ block_reverse(block_of(1, 0));
}

static __always_inline __m128i gcm_lengths(size_t ad_len, size_t len)
{
	return block_of((u64)len * 8, (u64)ad_len * 8);
}

/* Leaves the tag's mask under the zero nonce in @mask. */
static __always_inline void gcm_prepare(struct hornet_vector_key *key, const u8 *raw, __m128i *mask)
{
	__m128i h;

	*mask = gcm_block_one(block_of(0, 0));
	aes_setkey(key, raw, AES128_ROUNDS, &h, mask);
	hash_setkey(key, ghash_key_of(h));
}

/* These two return the hash, which is the tag before it is masked. */
static noinline __m128i gcm_encrypt(const struct hornet_vector_key *key, __m128i iv, const u8 *ad,
				    size_t ad_len, u8 *buf, size_t len)
{
	__m128i sum = hash_bytes(key, HASH_GCM, block_of(0, 0), ad, ad_len);
	struct ctr ctr = ctr_start(key, CTR_SEAL, iv, GCM_FIRST, sum);
	size_t rest = len % STRIDE_LEN;

	ctr_then_hash(&ctr, buf, len);
	sum = ghash_finish(key, ctr.sum, buf + len - rest, rest, gcm_lengths(ad_len, len));
	return block_reverse(sum);
}

static noinline __m128i gcm_decrypt(const struct hornet_vector_key *key, __m128i iv, const u8 *ad,
				    size_t ad_len, u8 *buf, size_t len)
{
	__m128i sum = hash_bytes(key, HASH_GCM, block_of(0, 0), ad, ad_len);
	struct ctr ctr = ctr_start(key, CTR_OPEN, iv, GCM_FIRST, sum);
	size_t rest = len;

	for (; rest >= STRIDE_LEN; rest -= STRIDE_LEN, buf += STRIDE_LEN)
		ctr_stride(&ctr, buf, true, buf);
	sum = ghash_finish(key, ctr.sum, buf, rest, gcm_lengths(ad_len, len));
	if (rest)
		ctr_tail(&ctr, buf, rest, false, NULL);
	return block_reverse(sum);
}

static __always_inline bool gcm_tag_is(__m128i expected, const u8 *tag)
{
	__m128i difference = expected ^ block_load(tag);

	return _mm_testz_si128(difference, difference);
}

static void gcm_setkey(struct hornet_gcm_key *key, const u8 *raw)
{
	__m128i unused;

	gcm_prepare(&key->vector, raw, &unused);
}

static __always_inline __m128i gcm_mask(const struct hornet_vector_key *key, __m128i iv)
{
	return block_encrypt(key, AES128_ROUNDS, gcm_block_one(iv));
}

static void gcm_seal(const struct hornet_gcm_key *key, const u8 *nonce, const u8 *ad,
		     size_t ad_len, u8 *buf, size_t len, u8 *tag)
{
	__m128i hash = gcm_encrypt(&key->vector, gcm_iv(nonce), ad, ad_len, buf, len);

	block_store(tag, hash ^ gcm_mask(&key->vector, gcm_iv(nonce)));
	wipe_spills();
}

static bool gcm_open(const struct hornet_gcm_key *key, const u8 *nonce, const u8 *ad,
		     size_t ad_len, u8 *buf, size_t len, const u8 *tag)
{
	__m128i hash = gcm_decrypt(&key->vector, gcm_iv(nonce), ad, ad_len, buf, len);
	bool authentic = gcm_tag_is(hash ^ gcm_mask(&key->vector, gcm_iv(nonce)), tag);

	wipe_spills();
	return authentic;
}

/* A one-time key, and the mask of the only tag that it will make. */
struct gcm_once {
	struct hornet_vector_key key;
	u8 mask[BLOCK_LEN];
} __aligned(VEC_LEN);

/* The key stream needs no hash, so it keeps the AES units busy while the powers are made. */
static noinline void gcm_once_start(struct gcm_once *once, const u8 *raw, size_t skip, u8 *stream,
				    size_t len)
{
	enum { VECS = HORNET_MAX_LANES / VEC_LANES };
	__m128i mask, zero = block_of(0, 0);
	struct ctr ctr;

	gcm_prepare(&once->key, raw, &mask);
	block_store(once->mask, mask);

	ctr = ctr_start(&once->key, CTR_SEAL, zero, GCM_FIRST + skip / BLOCK_LEN, zero);
	while (len) {
		vec blocks[VECS];

		ctr_stream(&ctr, blocks, VECS, false, NULL);
#pragma GCC unroll 32
		for (size_t i = 0; i < VECS; i++, stream += VEC_LEN, len -= VEC_LEN) {
			if (len < VEC_LEN) {
				vec_store_part(stream, blocks[i], len);
				return;
			}
			vec_store(stream, blocks[i]);
		}
	}
}

static __always_inline __m128i gcm_once_finish(struct gcm_once *once, __m128i hash)
{
	hash ^= block_load(once->mask);
	block_store(once->mask, block_of(0, 0));
	wipe_once_key(&once->key);
	return hash;
}

static void gcm_seal_once(const u8 *raw, const u8 *ad, size_t ad_len, u8 *buf, size_t len,
			  u8 *tag, u8 *stream, size_t stream_len)
{
	struct gcm_once once;
	__m128i hash;

	gcm_once_start(&once, raw, len, stream, stream_len);
	hash = gcm_encrypt(&once.key, block_of(0, 0), ad, ad_len, buf, len);
	block_store(tag, gcm_once_finish(&once, hash));
	wipe_spills();
}

static bool gcm_open_once(const u8 *raw, const u8 *ad, size_t ad_len, u8 *buf, size_t len,
			  const u8 *tag, u8 *stream, size_t stream_len)
{
	struct gcm_once once;
	bool authentic;
	__m128i hash;

	gcm_once_start(&once, raw, len, stream, stream_len);
	hash = gcm_decrypt(&once.key, block_of(0, 0), ad, ad_len, buf, len);
	authentic = gcm_tag_is(gcm_once_finish(&once, hash), tag);
	wipe_spills();
	return authentic;
}

/*
 * HCTR2 (Crowley, Huckleberry and Biggers, "Length-preserving encryption with
 * HCTR2"). For a first block M, the rest N and a tweak T:
 *
 *	MM = M + hash(T, N)	UU = AES(MM)
 *	V = N + XCTR(MM + UU + L)	U = UU + hash(T, V)
 *
 * Decryption is the same, with the inverse of that one AES call.
 */

static __always_inline void hctr2_prepare(struct hornet_vector_hctr2 *key, const u8 *raw,
					  int rounds)
{
	__m128i h, l = block_of(1, 0);

	aes_setkey(&key->key, raw, rounds, &h, &l);
	block_store(key->l, l);
	hash_setkey(&key->key, h);
}

static noinline void hctr2_prepare128(struct hornet_vector_hctr2 *key, const u8 *raw)
{
	hctr2_prepare(key, raw, AES128_ROUNDS);
}

static void hctr2_setkey(struct hornet_hctr2_key *key, const u8 *raw, size_t len)
{
	if (len == HORNET_KEY_LEN)
		hctr2_prepare128(&key->vector, raw);
	else
		hctr2_prepare(&key->vector, raw, AES256_ROUNDS);
}

/* The hash's first block tells the tweak's length, and whether the message needs padding. */
static __always_inline __m128i hctr2_start(const struct hornet_vector_key *key, size_t tweak_len,
					   size_t len)
{
	u64 lengths = (u64)tweak_len * 16 + (len % BLOCK_LEN ? 3 : 2);

	return hash_block(key, block_of(0, 0), block_of(lengths, 0));
}

static __always_inline __m128i hctr2_middle(const struct hornet_vector_key *key, bool encrypt,
					    __m128i block)
{
	return encrypt ? block_encrypt(key, key->rounds, block) :
			 block_decrypt(key, key->rounds, block);
}

static noinline void hctr2_any(const struct hornet_vector_hctr2 *prepared, bool encrypt,
			       const u8 *tweak, size_t tweak_len, u8 *buf, size_t len)
{
	const struct hornet_vector_key *key = &prepared->key;
	size_t bulk_len = len - BLOCK_LEN, rest = bulk_len % STRIDE_LEN;
	__m128i tweaked = hctr2_start(key, tweak_len, len), in, out;
	struct ctr ctr;

	if (tweak_len)
		tweaked = hash_bytes(key, HASH_TWEAK, tweaked, tweak, tweak_len);
	in = block_load(buf) ^ hash_bytes(key, HASH_MESSAGE, tweaked, buf + BLOCK_LEN, bulk_len);
	out = hctr2_middle(key, encrypt, in);

	/* The first block waits in place, which frees a register. */
	block_store(buf, out);
	ctr = ctr_start(key, CTR_XCTR, in ^ out ^ block_load(prepared->l), 1, tweaked);
	ctr_then_hash(&ctr, buf + BLOCK_LEN, bulk_len);
	out = hash_tail(key, HASH_MESSAGE, ctr.sum, buf + len - rest, rest);
	block_store(buf, block_load(buf) ^ out);
}

/*
 * Two blocks and no tweak, as in an FS. Every step waits for the one before, but
 * they are so few that the CPU can overlap those of successive cells.
 */
static noinline void hctr2_pair(const struct hornet_vector_hctr2 *prepared, bool encrypt, u8 *buf)
{
	const struct hornet_vector_key *key = &prepared->key;
	__m128i tweaked = hctr2_start(key, 0, 2 * BLOCK_LEN), second = block_load(buf + BLOCK_LEN);
	__m128i in = block_load(buf) ^ hash_block(key, tweaked, second);
	__m128i out = hctr2_middle(key, encrypt, in);

	second ^= block_encrypt(key, key->rounds,
				in ^ out ^ block_load(prepared->l) ^ block_of(1, 0));
	block_store(buf + BLOCK_LEN, second);
	block_store(buf, out ^ hash_block(key, tweaked, second));
}

static __always_inline void hctr2_crypt(const struct hornet_hctr2_key *key, bool encrypt,
					const u8 *tweak, size_t tweak_len, u8 *buf, size_t len)
{
	if (len == 2 * BLOCK_LEN && !tweak_len)
		hctr2_pair(&key->vector, encrypt, buf);
	else
		hctr2_any(&key->vector, encrypt, tweak, tweak_len, buf, len);
	wipe_spills();
}

static void hctr2_encrypt(const struct hornet_hctr2_key *key, const u8 *tweak, size_t tweak_len,
			  u8 *buf, size_t len)
{
	hctr2_crypt(key, true, tweak, tweak_len, buf, len);
}

static void hctr2_decrypt(const struct hornet_hctr2_key *key, const u8 *tweak, size_t tweak_len,
			  u8 *buf, size_t len)
{
	hctr2_crypt(key, false, tweak, tweak_len, buf, len);
}

static void hctr2_once(const u8 *raw, bool encrypt, const u8 *tweak, size_t tweak_len, u8 *buf,
		       size_t len)
{
	struct hornet_vector_hctr2 key __aligned(VEC_LEN);

	hctr2_prepare128(&key, raw);
	hctr2_any(&key, encrypt, tweak, tweak_len, buf, len);
	block_store(key.l, block_of(0, 0));
	wipe_once_key(&key.key);
	wipe_spills();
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

const struct hornet_backend VEC_BACKEND = {
	.ops = {
		.name			= VEC_NAME,
		.gcm_seal		= gcm_seal,
		.gcm_open		= gcm_open,
		.gcm_seal_once		= gcm_seal_once,
		.gcm_open_once		= gcm_open_once,
		.hctr2_encrypt		= hctr2_encrypt,
		.hctr2_decrypt		= hctr2_decrypt,
		.hctr2_encrypt_once	= hctr2_encrypt_once,
		.hctr2_decrypt_once	= hctr2_decrypt_once,
	},
	.needs		= VEC_NEEDS,
	.gcm_setkey	= gcm_setkey,
	.hctr2_setkey	= hctr2_setkey,
};

#endif

#endif
