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
static __always_inline vec next_round_key(vec older, vec previous, u64 word, u64 rcon)
{
	vec mixed = vec_aeslast(vec_shuffle(previous, vec_of(word << 32 | word, word << 32 | word)),
				vec_of(rcon << 32 | rcon, rcon << 32 | rcon));

	/* Each word is the sum of those up to it. */
	older ^= vec_shift(older, 4);
	older ^= vec_shift(older, 8);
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
				       vec128 *zero, vec128 *other)
{
	vec older = vec_widen(block_load(raw)), round_key = older;

	key->rounds = rounds;
	block_store(key->round_keys[0], vec_first(round_key));
	*zero = vec_first(round_key);
	*other ^= vec_first(round_key);

#pragma GCC unroll 32
	for (int i = 1; i <= rounds; i++) {
		vec previous = round_key;

		if (rounds == AES128_ROUNDS)
			round_key = next_round_key(previous, previous, LAST_WORD_ROTATED,
						   round_constant(i));
		else if (i == 1)
			round_key = vec_widen(block_load(raw + BLOCK_LEN));
		else if (i % 2)
			round_key = next_round_key(older, previous, LAST_WORD, 0);
		else
			round_key = next_round_key(older, previous, LAST_WORD_ROTATED,
						   round_constant(i / 2));
		older = previous;
		block_store(key->round_keys[i], vec_first(round_key));

		if (i < rounds) {
			*zero = block_aesenc(*zero, vec_first(round_key));
			*other = block_aesenc(*other, vec_first(round_key));
		}
	}
	*zero = block_aeslast(*zero, vec_first(round_key));
	*other = block_aeslast(*other, vec_first(round_key));
}

/* One round of a chain, on @count vectors. *@owed starts as zero, and is for this function only. */
static __always_inline void aes_round(vec *blocks, size_t count, vec *owed, vec round_key,
				      bool last)
{
#pragma GCC unroll 32
	for (size_t i = 0; i < count; i++) {
		if (last) {
			blocks[i] = vec_chain_last(blocks[i], *owed, round_key);
		} else {
			blocks[i] = vec_chain_round(blocks[i], *owed, round_key);
			vec_pin(blocks[i]);
		}
	}
	*owed = round_key;
}

static __always_inline vec128 block_encrypt(const struct hornet_vector_key *key,
					    unsigned int rounds, vec128 block)
{
	const u8 (*round_key)[BLOCK_LEN] = reloaded(key)->round_keys;

	block ^= block_load(*round_key++);
	if (rounds == AES256_ROUNDS) {
#pragma GCC unroll 32
		for (int i = AES128_ROUNDS; i < AES256_ROUNDS; i++)
			block = block_aesenc(block, block_load(*round_key++));
	}
#pragma GCC unroll 32
	for (int i = 1; i < AES128_ROUNDS; i++)
		block = block_aesenc(block, block_load(*round_key++));
	return block_aeslast(block, block_load(*round_key));
}

/* HCTR2 decrypts one block per message, so the inverse round keys are made as they are needed. */
static __always_inline vec128 inverse_round(vec128 block, const u8 *round_key)
{
	return block_aesdec(block, block_aesimc(block_load(round_key)));
}

static __always_inline vec128 block_decrypt(const struct hornet_vector_key *key,
					    unsigned int rounds, vec128 block)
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
	return block_aesdeclast(block, block_load(round_keys[0]));
}

#endif
