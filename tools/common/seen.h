/* SPDX-License-Identifier: GPL-2.0 */
/* The ephemeral keys that were accepted lately. */
#ifndef HORNET_COMMON_SEEN_H
#define HORNET_COMMON_SEEN_H

#include "util.h"

/* Two generations of keyed fingerprints, so a key is remembered for one period at least. */
struct seen {
	struct seen_table {
		u64 *slots;
		size_t size, count;
	} young, old;
	s64 born;		/* of the young one */
	u8 key[crypto_shorthash_KEYBYTES];
};

bool seen_has(const struct seen *seen, const u8 ephemeral[HORNET_X25519_LEN]);
/* False if @limit keys were already added in this @period. Nothing is forgotten early. */
bool seen_add(struct seen *seen, const u8 ephemeral[HORNET_X25519_LEN], s64 now, s64 period,
	      size_t limit);

#endif
