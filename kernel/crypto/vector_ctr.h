/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The loop that GCM and HCTR2 share: counter mode, and a hash of its input or
 * output. AES and carry-less multiplication use different execution units, so
 * the steps of one stride's hash go between the rounds of another's key stream.
 */
#ifndef HORNET_CRYPTO_VECTOR_CTR_H
#define HORNET_CRYPTO_VECTOR_CTR_H

#include "vector_aes.h"
#include "vector_hash.h"

enum ctr_mode {
	CTR_SEAL,	/* GCM, hashing the output */
	CTR_OPEN,	/* GCM, hashing the input */
	CTR_XCTR,	/* HCTR2, hashing the output */
};

/*
 * In both modes a counter block is the IV plus a number: little-endian at the
 * start for XCTR, and big-endian at the end for GCM.
 */
struct ctr {
	const struct hornet_vector_key *key;
	enum ctr_mode mode;
	vec128 whitened;	/* the IV plus the first round key */
	vec numbers;		/* of the next blocks */
	vec128 sum;		/* of the hash */
};

static __always_inline struct ctr ctr_start(const struct hornet_vector_key *key, enum ctr_mode mode,
					    vec128 iv, u64 first, vec128 sum)
{
	return (struct ctr) {
		.key = key,
		.mode = mode,
		.whitened = iv ^ block_load(key->round_keys[0]),
		.numbers = vec_add(vec_lane_numbers(), vec_splat(block_of(first, 0))),
		.sum = sum,
	};
}

static __always_inline enum hash_kind ctr_hash_kind(const struct ctr *ctr)
{
	return ctr->mode == CTR_XCTR ? HASH_MESSAGE : HASH_GCM;
}

/* Turn whitened counters into key stream and, if @hash, meanwhile absorb the stride at @data. */
static __always_inline void ctr_rounds(struct ctr *ctr, vec *stream, size_t vecs, bool hash,
				       const u8 *data)
{
	const struct hornet_vector_key *key = reloaded(ctr->key);
	const u8 (*round_key)[BLOCK_LEN] = key->round_keys + 1;
	struct products products = {};
	vec owed = vec_zero();

	if (ctr->mode == CTR_XCTR)
		for (unsigned int i = AES128_ROUNDS; i < key->rounds; i++)
			aes_round(stream, vecs, &owed, vec_splat(block_load(*round_key++)), false);

#pragma GCC unroll 32
	for (size_t step = 0; step < AES128_ROUNDS - 1; step++) {
		aes_round(stream, vecs, &owed, vec_splat(block_load(*round_key++)), false);
		if (hash && step < STRIDE_VECS)
			hash_step(key, ctr_hash_kind(ctr), &products, ctr->sum, data, step);
		if (hash && step == STRIDE_VECS)
			ctr->sum = vec_fold(reduce(&products));
	}
	aes_round(stream, vecs, &owed, vec_splat(block_load(*round_key)), true);
}

/* The same, for the next @vecs vectors of counters. */
static __always_inline void ctr_stream(struct ctr *ctr, vec *stream, size_t vecs, bool hash,
				       const u8 *data)
{
	vec splat = vec_splat(ctr->whitened);

#pragma GCC unroll 32
	for (size_t i = 0; i < vecs; i++) {
		stream[i] = hash_order(ctr_hash_kind(ctr), ctr->numbers) ^ splat;
		ctr->numbers = vec_add(ctr->numbers, vec_of(VEC_LANES, 0));
		vec_pin(ctr->numbers);
	}
	ctr_rounds(ctr, stream, vecs, hash, data);
}

static __always_inline void ctr_stride(struct ctr *ctr, u8 *buf, bool hash, const u8 *data)
{
	vec stream[STRIDE_VECS];

	ctr_stream(ctr, stream, STRIDE_VECS, hash, data);
#pragma GCC unroll 32
	for (size_t i = 0; i < STRIDE_VECS; i++)
		vec_store(buf + i * VEC_LEN, vec_load(buf + i * VEC_LEN) ^ stream[i]);
}

/* Encrypt at most @vecs vectors. Returns the key stream of a partial last one, which is left. */
static __always_inline vec ctr_vectors(struct ctr *ctr, size_t vecs, u8 *buf, size_t len, bool hash,
				       const u8 *data)
{
	vec stream[STRIDE_VECS];

	ctr_stream(ctr, stream, vecs, hash, data);
#pragma GCC unroll 32
	for (size_t i = 0; i < vecs; i++) {
		if (len < (i + 1) * VEC_LEN)
			return stream[i];
		vec_store(buf + i * VEC_LEN, vec_load(buf + i * VEC_LEN) ^ stream[i]);
	}
	return vec_zero();
}

/* Encrypt less than a stride. */
static __always_inline void ctr_tail(struct ctr *ctr, u8 *buf, size_t len, bool hash,
				     const u8 *data)
{
	size_t rest = len % VEC_LEN;
	vec last;

	if (len > STRIDE_LEN / 2)
		last = ctr_vectors(ctr, STRIDE_VECS, buf, len, hash, data);
	else
		last = ctr_vectors(ctr, STRIDE_VECS / 2, buf, len, hash, data);
	if (rest) {
		buf += len - rest;
		vec_store_part(buf, vec_load_part(buf, rest) ^ last, rest);
	}
}

/*
 * Encrypt all of @buf, and hash the whole strides of the result. Each is hashed
 * during the next one's rounds, when it is ready.
 */
static __always_inline void ctr_then_hash(struct ctr *ctr, u8 *buf, size_t len)
{
	if (len < STRIDE_LEN) {
		ctr_tail(ctr, buf, len, false, NULL);
		return;
	}
	ctr_stride(ctr, buf, false, NULL);
	for (len -= STRIDE_LEN; len >= STRIDE_LEN; len -= STRIDE_LEN, buf += STRIDE_LEN)
		ctr_stride(ctr, buf + STRIDE_LEN, true, buf);
	ctr_tail(ctr, buf + STRIDE_LEN, len, true, buf);
}

#endif
