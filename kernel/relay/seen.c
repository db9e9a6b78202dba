// SPDX-License-Identifier: GPL-2.0
/* An exact set of the setups, Core cells or openings seen. */
#include <linux/rhashtable.h>

#include "relay.h"

#define KEEP_SECONDS	(HORNET_EXPIRY_MAX + 1)

struct seen_setup {
	struct rhash_head by_tag;
	struct list_head by_age;
	u8 tag[HORNET_TAG_LEN];
	u32 key_id, expiry;
	time64_t ends;
	struct rcu_head rcu;
};

static const struct rhashtable_params tag_params = {
	.head_offset = offsetof(struct seen_setup, by_tag),
	.key_offset = offsetof(struct seen_setup, tag),
	.key_len = HORNET_TAG_LEN,
	.automatic_shrinking = true,
};

int hornet_seen_init(struct hornet_seen *seen, hornet_raise_floor_t *raise_floor)
{
	seen->raise_floor = raise_floor;
	INIT_LIST_HEAD(&seen->by_age);
	return rhashtable_init(&seen->tags, &tag_params);
}

static void free_setup(void *setup, void *unused)
{
	kfree(setup);
}

void hornet_seen_destroy(struct hornet_seen *seen)
{
	rhashtable_free_and_destroy(&seen->tags, free_setup, NULL);
}

void hornet_seen_age(struct hornet_seen *seen, struct hornet_keys *keys, time64_t uptime)
{
	struct seen_setup *setup, *next;

	list_for_each_entry_safe(setup, next, &seen->by_age, by_age) {
		if (uptime < setup->ends)
			break;
		/* It has expired by now, unless the clock steps back. */
		seen->raise_floor(keys, setup->key_id, setup->expiry);

		rhashtable_remove_fast(&seen->tags, &setup->by_tag, tag_params);
		list_del(&setup->by_age);
		seen->count--;
		kfree_rcu(setup, rcu);
		cond_resched();
	}
}

int hornet_seen_add(struct hornet_seen *seen, const u8 *tag, u32 key_id, u32 expiry, u32 rate,
		    time64_t uptime)
{
	struct seen_setup *setup;
	int err;

	/* The budget's burst and a late tick account for the extra two seconds. */
	if (seen->count >= rate * (KEEP_SECONDS + 2))
		return -ENOSPC;
	setup = kmalloc(sizeof(*setup), GFP_KERNEL);
	if (!setup)
		return -ENOMEM;
	memcpy(setup->tag, tag, HORNET_TAG_LEN);
	setup->key_id = key_id;
	setup->expiry = expiry;
	setup->ends = uptime + KEEP_SECONDS;

	err = rhashtable_lookup_insert_fast(&seen->tags, &setup->by_tag, tag_params);
	if (err) {
		kfree(setup);
		return err;
	}
	list_add_tail(&setup->by_age, &seen->by_age);
	seen->count++;
	return 0;
}
