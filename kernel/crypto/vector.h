/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * GCM and HCTR2 for x86-64 and arm64, at any width. A back end's file defines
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
#include "vector_group.h"
#include "vector_packet.h"

/* The deepest frame of those functions, with its alignment. */
#define SPILL_LEN	512

/* A canary would take the top of the frame, and leave a gap there. */
static noinline __attribute__((no_stack_protector)) void wipe_frame(void)
{
	u8 frame[SPILL_LEN] __aligned(VEC_LEN);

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

static __always_inline vec128 gcm_iv(const u8 *nonce)
{
	u32 end;

	memcpy(&end, nonce + sizeof(u64), sizeof(end));
	return block_of(get_unaligned_le64(nonce), end);
}

static __always_inline vec128 gcm_block_one(vec128 iv)
{
	return iv ^ block_reverse(block_of(1, 0));
}

/* Leaves the tag's mask under the zero nonce in @mask. */
static __always_inline void gcm_prepare(struct hornet_vector_key *key, const u8 *raw, vec128 *mask)
{
	vec128 h;

	*mask = gcm_block_one(block_of(0, 0));
	aes_setkey(key, raw, AES128_ROUNDS, &h, mask);
	hash_setkey(key, vec_first(ghash_key_of(vec_widen(h))));
}

/* These two return the hash, which is the tag before it is masked. */
static noinline vec128 gcm_encrypt(const struct hornet_vector_key *key, vec128 iv, const u8 *ad,
				   size_t ad_len, u8 *buf, size_t len)
{
	vec128 sum = hash_bytes(key, HASH_GCM, block_of(0, 0), ad, ad_len);
	struct ctr ctr = ctr_start(key, CTR_SEAL, iv, GCM_FIRST, sum);
	size_t rest = len % STRIDE_LEN;

	ctr_then_hash(&ctr, buf, len);
	sum = ghash_finish(key, ctr.sum, buf + len - rest, rest, gcm_lengths(ad_len, len));
	return block_reverse(sum);
}

static noinline vec128 gcm_decrypt(const struct hornet_vector_key *key, vec128 iv, const u8 *ad,
				   size_t ad_len, u8 *buf, size_t len)
{
	vec128 sum = hash_bytes(key, HASH_GCM, block_of(0, 0), ad, ad_len);
	struct ctr ctr = ctr_start(key, CTR_OPEN, iv, GCM_FIRST, sum);
	size_t rest = len;

	for (; rest >= STRIDE_LEN; rest -= STRIDE_LEN, buf += STRIDE_LEN)
		ctr_stride(&ctr, buf, true, buf);
	sum = ghash_finish(key, ctr.sum, buf, rest, gcm_lengths(ad_len, len));
	if (rest)
		ctr_tail(&ctr, buf, rest, false, NULL);
	return block_reverse(sum);
}

static __always_inline bool gcm_tag_is(vec128 expected, const u8 *tag)
{
	return block_is_zero(expected ^ block_load(tag));
}

static void gcm_setkey(struct hornet_gcm_key *key, const u8 *raw)
{
	vec128 unused;

	gcm_prepare(&key->vector, raw, &unused);
}

static __always_inline vec128 gcm_mask(const struct hornet_vector_key *key, vec128 iv)
{
	return block_encrypt(key, AES128_ROUNDS, gcm_block_one(iv));
}

static void gcm_seal(const struct hornet_gcm_key *key, const u8 *nonce, const u8 *ad,
		     size_t ad_len, u8 *buf, size_t len, u8 *tag)
{
	vec128 hash = gcm_encrypt(&key->vector, gcm_iv(nonce), ad, ad_len, buf, len);

	block_store(tag, hash ^ gcm_mask(&key->vector, gcm_iv(nonce)));
	wipe_spills();
}

static bool gcm_open(const struct hornet_gcm_key *key, const u8 *nonce, const u8 *ad,
		     size_t ad_len, u8 *buf, size_t len, const u8 *tag)
{
	vec128 hash = gcm_decrypt(&key->vector, gcm_iv(nonce), ad, ad_len, buf, len);
	bool authentic = gcm_tag_is(hash ^ gcm_mask(&key->vector, gcm_iv(nonce)), tag);

	wipe_spills();
	return authentic;
}

static void gcm_seal_packet(const struct hornet_gcm_key *key, const u8 *nonce, u8 *packet)
{
	block_store(packet + PACKET_LEN, packet_encrypt(&key->vector, gcm_iv(nonce), packet));
	wipe_spills();
}

static bool gcm_open_packet(const struct hornet_gcm_key *key, const u8 *nonce, u8 *packet)
{
	bool authentic = gcm_tag_is(packet_decrypt(&key->vector, gcm_iv(nonce), packet),
				    packet + PACKET_LEN);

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
	vec128 mask, zero = block_of(0, 0);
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

static __always_inline vec128 gcm_once_finish(struct gcm_once *once, vec128 hash)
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
	vec128 hash;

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
	vec128 hash;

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
	vec128 h, l = block_of(1, 0);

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
static __always_inline vec128 hctr2_start(const struct hornet_vector_key *key, size_t tweak_len,
					  size_t len)
{
	u64 lengths = (u64)tweak_len * 16 + (len % BLOCK_LEN ? 3 : 2);

	return hash_block(key, block_of(0, 0), block_of(lengths, 0));
}

static __always_inline vec128 hctr2_middle(const struct hornet_vector_key *key, bool encrypt,
					   vec128 block)
{
	return encrypt ? block_encrypt(key, key->rounds, block) :
			 block_decrypt(key, key->rounds, block);
}

static noinline void hctr2_any(const struct hornet_vector_hctr2 *prepared, bool encrypt,
			       const u8 *tweak, size_t tweak_len, u8 *buf, size_t len)
{
	const struct hornet_vector_key *key = &prepared->key;
	size_t bulk_len = len - BLOCK_LEN, rest = bulk_len % STRIDE_LEN;
	vec128 tweaked = hctr2_start(key, tweak_len, len), in, out;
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
	vec128 tweaked = hctr2_start(key, 0, 2 * BLOCK_LEN), second = block_load(buf + BLOCK_LEN);
	vec128 in = block_load(buf) ^ hash_block(key, tweaked, second);
	vec128 out = hctr2_middle(key, encrypt, in);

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

static noinline void hctr2_once(const u8 *raw, bool encrypt, const u8 *tweak, size_t tweak_len,
				u8 *buf, size_t len)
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

/* Groups */

static unsigned int gcm_open_group(const struct hornet_gcm_job *jobs, unsigned int count,
				   size_t ad_len, size_t len, size_t stream_len)
{
	struct gcm_group group __aligned(VEC_LEN);
	unsigned int authentic = 0;

	gcm_group_start(&group, jobs, count);
	for (size_t first = 0; first < count; first += VEC_LANES)
		authentic |= gcm_group_open(&group, first, ad_len, len, stream_len) << first;
	vec_wipe(group.keys, sizeof(group.keys));
	wipe_spills();
	return authentic & ((1U << count) - 1);
}

static void hctr2_decrypt_pairs(const struct hornet_hctr2_key *key, const u8 *const *in,
				u8 *const *out, unsigned int count)
{
	hctr2_group_pairs(&key->vector, in, out, count);
	wipe_spills();
}

static noinline void hctr2_group(const u8 *const *raw, u8 *const *bufs, unsigned int count,
				 size_t len)
{
	struct hctr2_lanes group[GROUP_VECS] __aligned(VEC_LEN);

	hctr2_group_start(group, raw, bufs, count);
	hctr2_group_hash(group, bufs, count, len);
	hctr2_group_middle(group);
	hctr2_group_xctr(group, bufs, count, len);
	vec_wipe(group, sizeof(group));
	wipe_spills();
}

/* A message that comes alone would only pay for the empty places. */
static void hctr2_encrypt_group(const u8 *const *raw, u8 *const *bufs, unsigned int count,
				size_t len)
{
	if (count == 1)
		hctr2_once(*raw, true, NULL, 0, *bufs, len);
	else
		hctr2_group(raw, bufs, count, len);
}

const struct hornet_backend VEC_BACKEND = {
	.ops = {
		.name			= VEC_NAME,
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
	.needs		= VEC_NEEDS,
	.gcm_setkey	= gcm_setkey,
	.hctr2_setkey	= hctr2_setkey,
};

#endif

#endif
