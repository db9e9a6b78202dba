/* SPDX-License-Identifier: GPL-2.0 */
/* The key store: SVs and onion keys. Link keys live with their links. */
#ifndef HORNET_KEYS_H
#define HORNET_KEYS_H

#include "node.h"
#include "wire/wire.h"

#define HORNET_SV_PERIOD	600
#define HORNET_MAX_SVS		2
#define HORNET_MAX_ONION_KEYS	8

struct hornet_sv {
	struct hornet_hctr2_key key;
	u32 id;
	time64_t ends;		/* the uptime at which it is replaced or, once it is, erased */
	u32 floor;
	atomic_t highest[HORNET_GENERATIONS];	/* expiry admitted in each generation */
};

/* The current SV, then any previous one. Never changed once published. */
struct hornet_svs {
	unsigned int count;
	struct hornet_sv *sv[HORNET_MAX_SVS];
	const struct hornet_hctr2_key *keys[HORNET_MAX_SVS];
};

struct hornet_onion {
	u32 id;			/* zero in a free slot */
	u32 floor, ceiling;
	time64_t ends;
	struct hornet_onion_key key;
};

struct hornet_keys {
	struct mutex lock;	/* protects all here but an SV's highest */
	struct hornet_svs __rcu *svs;
	u32 last_sv_id;
	struct hornet_onion onions[HORNET_MAX_ONION_KEYS];
};

int hornet_keys_create(struct hornet_node *node);
void hornet_keys_destroy(struct hornet_node *node);
void hornet_keys_tick(struct hornet_node *node);

/* Seal @fs under the current SV. In any context that may open a crypto section. */
void hornet_keys_mint(struct hornet_keys *keys, const struct hornet_fs *fs,
		      struct hornet_sealed_fs *sealed);

/* The rest need the store's lock. */

static inline struct hornet_svs *hornet_svs_locked(struct hornet_keys *keys)
{
	return rcu_dereference_protected(keys->svs, lockdep_is_held(&keys->lock));
}

/* Make @secret, or a random one, the current SV. The old one stays only with @keep. */
int hornet_sv_rotate(struct hornet_node *node, const u8 *secret, bool keep);
/* Raise the SVs' floors over what @generation admitted, before it is cleared. */
void hornet_svs_forget(struct hornet_keys *keys, unsigned int generation);
void hornet_sv_raise_floor(struct hornet_keys *keys, u32 id, u32 expiry);

struct hornet_onion *hornet_onion_find(struct hornet_keys *keys, u32 id);
void hornet_onion_raise_floor(struct hornet_keys *keys, u32 id, u32 expiry);
struct hornet_onion *hornet_onion_add(struct hornet_keys *keys, u32 id, const u8 *secret);
void hornet_onion_erase(struct hornet_onion *onion);

#endif
