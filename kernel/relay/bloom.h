/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The replay filter's arithmetic, which the tests also compile.
 *
 * A cell picks one row and sets two bits in each word of that row's block for
 * the present generation. The generations of a row lie side by side, so a look-up
 * in all of them costs about one trip to memory. The load keeps false drops
 * under 1 in 10,000 with every generation full.
 */
#ifndef HORNET_BLOOM_H
#define HORNET_BLOOM_H

#include "../wire/format.h"

#define HORNET_BLOOM_WORDS	8
#define HORNET_BLOOM_LOAD	17	/* cells to a block */

struct hornet_bloom_block {
	u64 words[HORNET_BLOOM_WORDS];
};

struct hornet_bloom_row {
	struct hornet_bloom_block blocks[HORNET_GENERATIONS];
};

/* A generation may also get the budget's burst of one second, and run a tick late. */
static inline u32 hornet_bloom_rows(u32 rate)
{
	return rate * (HORNET_GENERATION_TIME + 2) / HORNET_BLOOM_LOAD + 1;
}

static inline u32 hornet_bloom_row(u64 hash, u32 rows)
{
	return ((hash >> 32) * rows) >> 32;
}

/* Spread a keyed hash over the 96 bits that choose a block's bits. */
static inline void hornet_bloom_pattern(u64 hash, struct hornet_bloom_block *pattern)
{
	u64 low = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15ULL;
	u64 high = (low ^ low >> 29) * 0xbf58476d1ce4e5b9ULL;

	for (unsigned int i = 0; i < HORNET_BLOOM_WORDS; i++)
		pattern->words[i] = 1ULL << (low >> (58 - 6 * i) & 63) |
				    1ULL << (high >> (58 - 6 * i) & 63);
}

/* Add @pattern to @generation, unless some generation has it. Returns whether it was new. */
static inline bool hornet_bloom_add(struct hornet_bloom_row *row, unsigned int generation,
				    const struct hornet_bloom_block *pattern)
{
	for (unsigned int g = 0; g < HORNET_GENERATIONS; g++) {
		const u64 *words = row->blocks[g].words;
		unsigned int i = 0;

		/* Three words nearly always settle it, so this branch predicts well. */
		if ((pattern->words[0] & ~words[0]) | (pattern->words[1] & ~words[1]) |
		    (pattern->words[2] & ~words[2]))
			continue;
		while (i < HORNET_BLOOM_WORDS && !(pattern->words[i] & ~words[i]))
			i++;
		if (i == HORNET_BLOOM_WORDS)
			return false;
	}
	for (unsigned int i = 0; i < HORNET_BLOOM_WORDS; i++)
		row->blocks[generation].words[i] |= pattern->words[i];
	return true;
}

#endif
