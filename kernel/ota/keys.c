// SPDX-License-Identifier: GPL-2.0
/* The key store's AS keys, one for each day, and the keys that are shared with a cover. */
#include "keys.h"
#include "ota.h"

static struct hornet_ota_key *key_in(const struct hornet_ota *ota,
				     struct hornet_ota_key __rcu *const *slot)
{
	return rcu_dereference_check(*slot, lockdep_is_held(&ota->node->keys->lock));
}

static void key_free_rcu(struct rcu_head *head)
{
	kfree_sensitive(container_of(head, struct hornet_ota_key, rcu));
}

static void replace(struct hornet_ota *ota, struct hornet_ota_key __rcu **slot,
		    struct hornet_ota_key *key)
{
	key = rcu_replace_pointer(*slot, key, lockdep_is_held(&ota->node->keys->lock));
	if (key)
		call_rcu(&key->rcu, key_free_rcu);
}

const struct hornet_ota_key *hornet_ota_day_key(const struct hornet_ota *ota, u32 day)
{
	const struct hornet_ota_key *key = key_in(ota, &ota->days[day % HORNET_OTA_DAYS]);

	return key && key->id == day ? key : NULL;
}

const struct hornet_ota_key *hornet_ota_cover_key(const struct hornet_ota *ota, __be32 locator)
{
	for (unsigned int i = 0; i < HORNET_OTA_MAX_COVERS; i++) {
		const struct hornet_ota_key *key = key_in(ota, &ota->covers[i]);

		if (key && key->id == be32_to_cpu(locator))
			return key;
	}
	return NULL;
}

/* The slot that has this key or, failing that, one that could. */
static struct hornet_ota_key __rcu **slot_for(struct hornet_ota *ota, enum hornet_key_type type,
					      u32 id)
{
	struct hornet_ota_key __rcu **spare = NULL;

	if (type == HORNET_KEY_TYPE_AS)
		return &ota->days[id % HORNET_OTA_DAYS];
	for (unsigned int i = 0; i < HORNET_OTA_MAX_COVERS; i++) {
		const struct hornet_ota_key *key = key_in(ota, &ota->covers[i]);

		if (key && key->id == id)
			return &ota->covers[i];
		if (!key && !spare)
			spare = &ota->covers[i];
	}
	return spare;
}

static bool is_timely(const struct hornet_ota *ota, u32 day)
{
	u32 today = hornet_time(&ota->node->clock) / HORNET_OTA_DAY;

	return day <= today + 1 && day + 1 >= today;
}

int hornet_ota_key_set(struct hornet_ota *ota, enum hornet_key_type type, u32 id, const u8 *secret)
{
	struct hornet_ota_key __rcu **slot = slot_for(ota, type, id);
	struct hornet_ota_key *key;

	if (type == HORNET_KEY_TYPE_AS && !is_timely(ota, id))
		return -ERANGE;
	if (!slot)
		return -ENOSPC;
	key = kmalloc(sizeof(*key), GFP_KERNEL);
	if (!key)
		return -ENOMEM;
	hornet_hctr2_setkey(&key->key, secret, HORNET_OTA_KEY_LEN);
	key->id = id;
	key->ends = hornet_uptime(&ota->node->clock) + ((time64_t)id + 2) * HORNET_OTA_DAY -
		    hornet_time(&ota->node->clock);
	replace(ota, slot, key);
	return 0;
}

bool hornet_ota_key_del(struct hornet_ota *ota, enum hornet_key_type type, u32 id)
{
	struct hornet_ota_key __rcu **slot = slot_for(ota, type, id);
	const struct hornet_ota_key *key = slot ? key_in(ota, slot) : NULL;

	if (!key || key->id != id)
		return false;
	replace(ota, slot, NULL);
	return true;
}

void hornet_ota_keys_clear(struct hornet_ota *ota)
{
	for (unsigned int i = 0; i < HORNET_OTA_DAYS; i++)
		replace(ota, &ota->days[i], NULL);
	for (unsigned int i = 0; i < HORNET_OTA_MAX_COVERS; i++)
		replace(ota, &ota->covers[i], NULL);
}

void hornet_ota_tick(struct hornet_node *node)
{
	struct hornet_ota *ota;

	mutex_lock(&node->keys->lock);
	ota = rcu_dereference_protected(node->ota, lockdep_is_held(&node->keys->lock));
	for (unsigned int i = 0; ota && i < HORNET_OTA_DAYS; i++) {
		const struct hornet_ota_key *key = key_in(ota, &ota->days[i]);

		if (key && (!is_timely(ota, key->id) || hornet_uptime(&node->clock) >= key->ends))
			replace(ota, &ota->days[i], NULL);
	}
	mutex_unlock(&node->keys->lock);
}
