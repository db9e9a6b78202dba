/* SPDX-License-Identifier: GPL-2.0 */
/* A sliding window of sequence numbers, kept as a ring of words. */
#ifndef HORNET_WINDOW_H
#define HORNET_WINDOW_H

#include "crypto/env.h"

/*
 * Accept @seq unless it was seen, or is too old to tell. @next is one more than
 * the highest so far. The size of @ring, in @words, is a power of two; the word
 * being filled does not count toward the window.
 */
static inline bool hornet_window_accept(u64 *next, u64 *ring, unsigned int words, u64 seq)
{
	u64 word = seq / 64, top = *next ? (*next - 1) / 64 : 0, bit = 1ULL << seq % 64;
	u64 *slot = &ring[word & (words - 1)];

	if (word + words <= top)
		return false;
	if (seq >= *next) {
		for (u64 i = word - top < words ? word - top : words; i; i--)
			ring[(top + i) & (words - 1)] = 0;
		*next = seq + 1;
	}
	if (*slot & bit)
		return false;
	*slot |= bit;
	return true;
}

/* Whether @seq was accepted. It must be below the next, and within the window. */
static inline bool hornet_window_has(const u64 *ring, unsigned int words, u64 seq)
{
	return ring[(seq / 64) & (words - 1)] & (1ULL << seq % 64);
}

#endif
