// SPDX-License-Identifier: GPL-2.0
#include <linux/netdevice.h>
#include <linux/slab.h>

#include "keys.h"

/* Publish @first and @second as the SVs, and erase those that are no longer among them. */
static int publish(struct hornet_keys *keys, struct hornet_sv *first, struct hornet_sv *second)
{
	struct hornet_svs *old = hornet_svs_locked(keys), *svs = NULL;

	if (first) {
		svs = kmalloc(sizeof(*svs), GFP_KERNEL);
		if (!svs)
			return -ENOMEM;
		*svs = (struct hornet_svs) {
			.count = second ? 2 : 1,
			.sv = { first, second },
			.keys = { &first->key, second ? &second->key : NULL },
		};
	}
	rcu_assign_pointer(keys->svs, svs);
	if (!old)
		return 0;

	synchronize_net();
	for (unsigned int i = 0; i < old->count; i++)
		if (old->sv[i] != first && old->sv[i] != second)
			kfree_sensitive(old->sv[i]);
	kfree(old);
	return 0;
}

int hornet_sv_rotate(struct hornet_node *node, const u8 *secret, bool keep)
{
	struct hornet_keys *keys = node->keys;
	struct hornet_sv *previous = keep ? hornet_svs_locked(keys)->sv[0] : NULL;
	struct hornet_sv *sv = kzalloc(sizeof(*sv), GFP_KERNEL);
	time64_t uptime = hornet_uptime(&node->clock);
	u8 random[HORNET_SV_LEN];
	int err;

	if (!sv)
		return -ENOMEM;
	err = get_random_bytes_wait(random, sizeof(random));
	if (!err) {
		hornet_hctr2_setkey(&sv->key, secret ?: random, HORNET_SV_LEN);
		memzero_explicit(random, sizeof(random));
		sv->id = ++keys->last_sv_id;
		sv->ends = uptime + HORNET_SV_PERIOD;
		err = publish(keys, sv, previous);
	}
	if (err)
		kfree_sensitive(sv);
	else if (previous)
		previous->ends = uptime + HORNET_EXPIRY_MAX;
	return err;
}

void hornet_svs_forget(struct hornet_keys *keys, unsigned int generation)
{
	struct hornet_svs *svs = hornet_svs_locked(keys);

	for (unsigned int i = 0; i < svs->count; i++) {
		struct hornet_sv *sv = svs->sv[i];
		u32 highest = atomic_xchg(&sv->highest[generation], 0);

		WRITE_ONCE(sv->floor, max(sv->floor, highest));
	}
}

/*
 * After the clock has stepped back, an SV's floor is in the future or will get
 * there, and would refuse new sessions. A new SV has no past to protect.
 */
static bool sv_ahead(const struct hornet_sv *sv, u32 now)
{
	for (unsigned int i = 0; i < HORNET_GENERATIONS; i++)
		if ((u32)atomic_read(&sv->highest[i]) > (u64)now + HORNET_EXPIRY_MAX)
			return true;
	return sv->floor > (u64)now + HORNET_EXPIRY_GRID;
}

void hornet_keys_mint(struct hornet_keys *keys, const struct hornet_fs *fs,
		      struct hornet_sealed_fs *sealed)
{
	const struct hornet_crypto *crypto;

	rcu_read_lock();
	crypto = hornet_crypto_begin();
	hornet_fs_seal(crypto, rcu_dereference(keys->svs)->keys[0], fs, sealed);
	hornet_crypto_end(crypto);
	rcu_read_unlock();
}

static struct hornet_onion *onion_slot(struct hornet_keys *keys, u32 id)
{
	lockdep_assert_held(&keys->lock);
	for (unsigned int i = 0; i < HORNET_MAX_ONION_KEYS; i++)
		if (keys->onions[i].id == id)
			return &keys->onions[i];
	return NULL;
}

void hornet_sv_raise_floor(struct hornet_keys *keys, u32 id, u32 expiry)
{
	struct hornet_svs *svs = hornet_svs_locked(keys);

	for (unsigned int i = 0; i < svs->count; i++)
		if (svs->sv[i]->id == id)
			WRITE_ONCE(svs->sv[i]->floor, max(svs->sv[i]->floor, expiry));
}

void hornet_onion_raise_floor(struct hornet_keys *keys, u32 id, u32 expiry)
{
	struct hornet_onion *onion = hornet_onion_find(keys, id);

	if (onion)
		onion->floor = max(onion->floor, expiry);
}

struct hornet_onion *hornet_onion_find(struct hornet_keys *keys, u32 id)
{
	return id ? onion_slot(keys, id) : NULL;
}

struct hornet_onion *hornet_onion_add(struct hornet_keys *keys, u32 id, const u8 *secret)
{
	struct hornet_onion *onion = onion_slot(keys, 0);

	if (!onion)
		return ERR_PTR(-ENOSPC);
	if (!hornet_x25519_public(onion->key.public, secret))
		return ERR_PTR(-EINVAL);
	memcpy(onion->key.secret, secret, sizeof(onion->key.secret));
	onion->id = id;
	return onion;
}

void hornet_onion_erase(struct hornet_onion *onion)
{
	memzero_explicit(onion, sizeof(*onion));
}

void hornet_keys_tick(struct hornet_node *node)
{
	time64_t uptime = hornet_uptime(&node->clock);
	struct hornet_keys *keys = node->keys;
	struct hornet_svs *svs;

	mutex_lock(&keys->lock);
	/* For want of memory either may fail, and then the next tick tries again. */
	svs = hornet_svs_locked(keys);
	if (uptime >= svs->sv[0]->ends || sv_ahead(svs->sv[0], hornet_time(&node->clock)))
		hornet_sv_rotate(node, NULL, true);
	else if (svs->count > 1 && uptime >= svs->sv[1]->ends)
		publish(keys, svs->sv[0], NULL);

	for (unsigned int i = 0; i < HORNET_MAX_ONION_KEYS; i++)
		if (keys->onions[i].id && uptime >= keys->onions[i].ends)
			hornet_onion_erase(&keys->onions[i]);
	mutex_unlock(&keys->lock);
}

int hornet_keys_create(struct hornet_node *node)
{
	struct hornet_keys *keys = kzalloc(sizeof(*keys), GFP_KERNEL);
	int err;

	if (!keys)
		return -ENOMEM;
	mutex_init(&keys->lock);
	node->keys = keys;

	mutex_lock(&keys->lock);
	err = hornet_sv_rotate(node, NULL, false);
	mutex_unlock(&keys->lock);
	if (err)
		kfree(keys);
	return err;
}

void hornet_keys_destroy(struct hornet_node *node)
{
	mutex_lock(&node->keys->lock);
	publish(node->keys, NULL, NULL);
	mutex_unlock(&node->keys->lock);
	kfree_sensitive(node->keys);
}
