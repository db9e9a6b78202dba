/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * GCM on a link's packet: one block of associated data, and then the text.
 *
 * The hash takes that block just before the text, and the block of key stream that
 * masks the tag comes just before the text's. So both run over the packet from its
 * start, and neither the header nor the mask needs a step of its own.
 */
#ifndef HORNET_CRYPTO_VECTOR_PACKET_H
#define HORNET_CRYPTO_VECTOR_PACKET_H

#include "crypto.h"
#include "vector_ctr.h"

#define PACKET_LEN	(BLOCK_LEN + HORNET_SEALED_LEN)
#define PACKET_REST	(PACKET_LEN % STRIDE_LEN)
#define PACKET_WHOLE	(PACKET_LEN - PACKET_REST)

/* The counter stays within its last byte, and there are both whole strides and a rest. */
static_assert(PACKET_LEN / BLOCK_LEN < 0xff && PACKET_WHOLE && PACKET_REST);

/* Big-endian numbers from @first up, at the end of each lane. */
static __always_inline vec packet_numbers(u64 first)
{
	vec numbers = {};

#pragma GCC unroll 32
	for (size_t i = 0; i < VEC_LANES; i++)
		numbers[2 * i + 1] = (s64)((first + i) << 56);
	return numbers;
}

/* Make @vecs vectors of key stream for byte @at on, and perhaps absorb the stride at @data. */
static __always_inline void packet_stream(struct ctr *ctr, vec *stream, size_t vecs, size_t at,
					  bool hash, const u8 *data)
{
	vec base = vec_splat(block_of(0, (u64)(at / BLOCK_LEN) << 56));
	vec whitened = vec_splat(ctr->whitened), based = whitened ^ base;

	/* Only a stride's last number can have a bit in common with its base. */
#pragma GCC unroll 32
	for (size_t i = 0; i < vecs; i++) {
		vec numbers = packet_numbers(1 + i * VEC_LANES);

		stream[i] = i < STRIDE_VECS - 1 ? based ^ numbers :
						  whitened ^ vec_add(base, numbers);
	}
	ctr_rounds(ctr, stream, vecs, hash, data);
}

/* The first stride leaves the header as it is, and gives @mask. */
static __always_inline void packet_stride(struct ctr *ctr, u8 *packet, size_t at, vec128 *mask,
					  bool hash, const u8 *data)
{
	vec stream[STRIDE_VECS];

	packet_stream(ctr, stream, STRIDE_VECS, at, hash, data);
	if (!at) {
		*mask = vec_first(stream[0]);
		stream[0] ^= vec_widen(*mask);
	}
	packet += at;
#pragma GCC unroll 32
	for (size_t i = 0; i < STRIDE_VECS; i++)
		vec_store(packet + i * VEC_LEN, vec_load(packet + i * VEC_LEN) ^ stream[i]);
}

static __always_inline void packet_rest(struct ctr *ctr, u8 *packet, bool hash, const u8 *data)
{
	enum { WHOLE = PACKET_REST / VEC_LEN, PART = PACKET_REST % VEC_LEN };
	u8 *buf = packet + PACKET_WHOLE;
	vec stream[WHOLE + 1];

	packet_stream(ctr, stream, WHOLE + 1, PACKET_WHOLE, hash, data);
#pragma GCC unroll 32
	for (size_t i = 0; i < WHOLE; i++, buf += VEC_LEN)
		vec_store(buf, vec_load(buf) ^ stream[i]);
	vec_store_part(buf, vec_load_part(buf, PART) ^ stream[WHOLE], PART);
}

static __always_inline vec128 packet_hash(const struct ctr *ctr, const u8 *packet)
{
	return block_reverse(ghash_finish(reloaded(ctr->key), ctr->sum, packet + PACKET_WHOLE,
					  PACKET_REST, gcm_lengths(BLOCK_LEN, HORNET_SEALED_LEN)));
}

/* These two return the tag. */
static noinline vec128 packet_encrypt(const struct hornet_vector_key *key, vec128 iv, u8 *packet)
{
	struct ctr ctr = ctr_start(key, CTR_SEAL, iv, 0, block_of(0, 0));
	vec128 mask;

	packet_stride(&ctr, packet, 0, &mask, false, NULL);
#pragma GCC unroll 1
	for (size_t at = STRIDE_LEN; at < PACKET_WHOLE; at += STRIDE_LEN)
		packet_stride(&ctr, packet, at, &mask, true, packet + at - STRIDE_LEN);
	packet_rest(&ctr, packet, true, packet + PACKET_WHOLE - STRIDE_LEN);
	return packet_hash(&ctr, packet) ^ mask;
}

static noinline vec128 packet_decrypt(const struct hornet_vector_key *key, vec128 iv, u8 *packet)
{
	struct ctr ctr = ctr_start(key, CTR_OPEN, iv, 0, block_of(0, 0));
	vec128 tag = block_of(0, 0);

#pragma GCC unroll 1
	for (size_t at = 0; at < PACKET_WHOLE; at += STRIDE_LEN)
		packet_stride(&ctr, packet, at, &tag, true, packet + at);
	tag ^= packet_hash(&ctr, packet);
	packet_rest(&ctr, packet, false, NULL);
	return tag;
}

#endif
