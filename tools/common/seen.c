// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "seen.h"

/* Never 0, which marks a free slot. */
static u64 fingerprint(const struct seen *seen, const u8 *ephemeral)
{
	u64 hash;

	crypto_shorthash((u8 *)&hash, ephemeral, HORNET_X25519_LEN, seen->key);
	return hash ?: 1;
}

/* A table is at most half full, so the search ends. */
static u64 *find(const struct seen_table *table, u64 hash)
{
	size_t at = hash % table->size;

	while (table->slots[at] && table->slots[at] != hash)
		at = (at + 1) % table->size;
	return &table->slots[at];
}

bool seen_has(const struct seen *seen, const u8 ephemeral[HORNET_X25519_LEN])
{
	u64 hash = fingerprint(seen, ephemeral);

	return (seen->young.size && *find(&seen->young, hash)) ||
	       (seen->old.size && *find(&seen->old, hash));
}

bool seen_add(struct seen *seen, const u8 ephemeral[HORNET_X25519_LEN], s64 now, s64 period,
	      size_t limit)
{
	u64 hash;

	if (!seen->young.size || now - seen->born >= period) {
		u64 *slots = calloc(2 * limit, sizeof(*slots));

		if (!slots)
			return false;
		if (!seen->young.size)
			randombytes_buf(seen->key, sizeof(seen->key));
		free(seen->old.slots);
		seen->old = seen->young;
		seen->young = (struct seen_table) { .slots = slots, .size = 2 * limit };
		seen->born = now;
	}
	if (seen->young.count >= seen->young.size / 2)
		return false;
	hash = fingerprint(seen, ephemeral);
	*find(&seen->young, hash) = hash;
	seen->young.count++;
	return true;
}
