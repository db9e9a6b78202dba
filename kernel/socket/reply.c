// SPDX-License-Identifier: GPL-2.0
/* The replies that a source's setups wait for. Each is let through to hornetd once. */
#include <linux/rhashtable.h>

#include "flow.h"

#define MAX_EXPECTED	4096
#define EXPECT_TIME	(30 * HZ)

struct expected {
	struct rhash_head by_prefix;
	struct list_head by_age;
	struct hornet_setup_prefix prefix;
	u32 id;
	unsigned long deadline;
	struct rcu_head rcu;
};

static const struct rhashtable_params prefix_params = {
	.head_offset = offsetof(struct expected, by_prefix),
	.key_offset = offsetof(struct expected, prefix),
	.key_len = sizeof(struct hornet_setup_prefix),
	.automatic_shrinking = true,
};

int hornet_replies_init(struct hornet_replies *replies)
{
	mutex_init(&replies->lock);
	INIT_LIST_HEAD(&replies->by_age);
	return rhashtable_init(&replies->by_prefix, &prefix_params);
}

void hornet_replies_destroy(struct hornet_replies *replies)
{
	rhashtable_destroy(&replies->by_prefix);
}

static void forget(struct hornet_replies *replies, struct expected *expected)
{
	rhashtable_remove_fast(&replies->by_prefix, &expected->by_prefix, prefix_params);
	list_del(&expected->by_age);
	replies->count--;
	kfree_rcu(expected, rcu);
}

void hornet_replies_expire(struct hornet_replies *replies, bool all)
{
	struct expected *expected, *next;

	mutex_lock(&replies->lock);
	list_for_each_entry_safe(expected, next, &replies->by_age, by_age) {
		if (!all && time_before(jiffies, expected->deadline))
			break;
		forget(replies, expected);
	}
	mutex_unlock(&replies->lock);
}

int hornet_reply_expect(struct hornet_replies *replies, const void *prefix, u32 id)
{
	struct expected *expected = kmalloc(sizeof(*expected), GFP_KERNEL);
	int err = -ENOBUFS;

	if (!expected)
		return -ENOMEM;
	memcpy(&expected->prefix, prefix, sizeof(expected->prefix));
	expected->id = id;
	expected->deadline = jiffies + EXPECT_TIME;

	mutex_lock(&replies->lock);
	if (replies->count < MAX_EXPECTED)
		err = rhashtable_lookup_insert_fast(&replies->by_prefix, &expected->by_prefix,
						    prefix_params);
	if (!err) {
		list_add_tail(&expected->by_age, &replies->by_age);
		replies->count++;
	}
	mutex_unlock(&replies->lock);

	if (err)
		kfree(expected);
	return err;
}

bool hornet_reply_claim(struct hornet_node *node, const struct hornet_setup_cell *cell)
{
	struct hornet_replies *replies = &node->flows->replies;
	struct expected *expected = NULL;

	mutex_lock(&replies->lock);
	if (replies->count)
		expected = rhashtable_lookup_fast(&replies->by_prefix, &cell->prefix,
						  prefix_params);
	if (expected) {
		bool passed = node->flows->ops->reply(node, expected->id, cell);

		hornet_count(node,
			     passed ? HORNET_STAT_setups_delivered : HORNET_STAT_drop_no_daemon);
		forget(replies, expected);
	}
	mutex_unlock(&replies->lock);
	return expected;
}
