/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* AES key schedules, and single blocks. */
#ifndef HORNET_CRYPTO_VECTOR_AES_H
#define HORNET_CRYPTO_VECTOR_AES_H

#include "vector_ops.h"

#define AES128_ROUNDS	10
#define AES256_ROUNDS	14

/* Byte indexes that copy a round key's last word to all four, as it is or rotated. */
#define LAST_WORD		0x0f0e0d0c
#define LAST_WORD_ROTATED	0x0c0f0e0d

/*
 * The round key after @previous, where @older is the one a key's length back.
 * ShiftRows does nothing to four equal columns, so AESENCLAST on them is SubWord
 * plus the round constant, and several times faster than AESKEYGENASSIST.
 */
static __always_inline __m128i next_round_key(__m128i older, __m128i previous, int word, int rcon)
{
	__m128i mixed = _mm_aesenclast_si128(_mm_shuffle_epi8(previous, _mm_set1_epi32(word)),
					     _mm_set1_epi32(rcon));

	/* Each word is the sum of those up to it. */
	older ^= _mm_slli_si128(older, 4);
	older ^= _mm_slli_si128(older, 8);
	vec_pin(older);
	return older ^ mixed;
}

/* x^(n - 1) in AES's field, for n from 1 to 10. */
static __always_inline int round_constant(int n)
{
	return n <= 8 ? 1 << (n - 1) : 0x1b << (n - 9);
}

/*
 * Expand a key of @rounds rounds. Both modes begin by encrypting the zero block,
 * into @zero, and one @other: those follow each round key as it appears.
 */
static __always_inline void aes_setkey(struct hornet_vector_key *key, const u8 *raw, int rounds,
				       __m128i *zero, __m128i *other)
{
	__m128i older = block_load(raw), round_key = older;

	key->rounds = rounds;
	block_store(key->round_keys[0], round_key);
	*zero = round_key;
	*other ^= round_key;

#pragma GCC unroll 32
	for (int i = 1; i <= rounds; i++) {
		__m128i previous = round_key;

		if (rounds == AES128_ROUNDS)
			round_key = next_round_key(previous, previous, LAST_WORD_ROTATED,
						   round_constant(i));
		else if (i == 1)
			round_key = block_load(raw + BLOCK_LEN);
		else if (i % 2)
			round_key = next_round_key(older, previous, LAST_WORD, 0);
		else
			round_key = next_round_key(older, previous, LAST_WORD_ROTATED,
						   round_constant(i / 2));
		older = previous;
		block_store(key->round_keys[i], round_key);

		if (i < rounds) {
			*zero = _mm_aesenc_si128(*zero, round_key);
			*other = _mm_aesenc_si128(*other, round_key);
		}
	}
	*zero = _mm_aesenclast_si128(*zero, round_key);
	*other = _mm_aesenclast_si128(*other, round_key);
}

static __always_inline __m128i block_encrypt(const struct hornet_vector_key *key,
					     unsigned int rounds, __m128i block)
{
	const u8 (*round_key)[BLOCK_LEN] = reloaded(key)->round_keys;

	block ^= block_load(*round_key++);
	if (rounds == AES256_ROUNDS) {
#pragma GCC unroll 32
		for (int i = AES128_ROUNDS; i < AES256_ROUNDS; i++)
			block = _mm_aesenc_si128(block, block_load(*round_key++));
	}
#pragma GCC unroll 32
	for (int i = 1; i < AES128_ROUNDS; i++)
		block = _mm_aesenc_si128(block, block_load(*round_key++));
	return _mm_aesenclast_si128(block, block_load(*round_key));
}

/* HCTR2 decrypts one block per message, so the inverse round keys are made as they are needed. */
static __always_inline __m128i inverse_round(__m128i block, const u8 *round_key)
{
	return _mm_aesdec_si128(block, _mm_aesimc_si128(block_load(round_key)));
}

static __always_inline __m128i block_decrypt(const struct hornet_vector_key *key,
					     unsigned int rounds, __m128i block)
{
	const u8 (*round_keys)[BLOCK_LEN] = reloaded(key)->round_keys;

	block ^= block_load(round_keys[rounds]);
	if (rounds == AES256_ROUNDS) {
#pragma GCC unroll 32
		for (int i = AES256_ROUNDS - 1; i >= AES128_ROUNDS; i--)
			block = inverse_round(block, round_keys[i]);
	}
#pragma GCC unroll 32
	for (int i = AES128_ROUNDS - 1; i > 0; i--)
		block = inverse_round(block, round_keys[i]);
	return _mm_aesdeclast_si128(block, block_load(round_keys[0]));
}

#endif
