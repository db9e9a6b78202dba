// SPDX-License-Identifier: GPL-2.0
/* The life of a node's relay state. */
#include <linux/netdevice.h>

#include "relay.h"

enum hornet_stat hornet_verdict_stat(enum hornet_verdict verdict, bool setup)
{
	switch (verdict) {
	case HORNET_BAD_FS:
		return HORNET_STAT_drop_fs;
	case HORNET_BAD_ACTION:
		return HORNET_STAT_drop_action;
	case HORNET_BAD_EXPIRY:
		return HORNET_STAT_drop_expiry;
	case HORNET_EXPIRED:
		return HORNET_STAT_drop_expired;
	case HORNET_BAD_ALPHA:
		return HORNET_STAT_drop_setup_alpha;
	default:
		return setup ? HORNET_STAT_drop_setup_mac : HORNET_STAT_drop_mac;
	}
}

/* The node's link to itself stands in for one that has gone. */
struct hornet_usage *hornet_link_usage(struct hornet_links *links, u32 id)
{
	struct hornet_link *link = hornet_link_by_id(links, id) ?: links->self;

	return &link->usage;
}

bool hornet_relay_afford(struct hornet_relay *relay, struct hornet_link *from, u32 to, bool setup)
{
	const struct hornet_payers payers = {
		.from = &from->usage,
		.to = hornet_link_usage(relay->node->links, to),
		.strand = setup ? &from->setup_usage : &from->cell_usage,
	};

	return hornet_bandwidth_take(&relay->bandwidth, &payers, sizeof(struct hornet_packet));
}

static struct hornet_filter *filter_locked(struct hornet_node *node)
{
	return rcu_dereference_protected(node->relay->filter, lockdep_is_held(&node->keys->lock));
}

void hornet_relay_tick(struct hornet_node *node)
{
	time64_t uptime = hornet_uptime(&node->clock);

	mutex_lock(&node->keys->lock);
	hornet_filter_age(filter_locked(node), node->keys, uptime);
	for (int kind = 0; kind < HORNET_SPHINX_KINDS; kind++)
		hornet_seen_age(&node->relay->sphinx[kind].seen, node->keys, uptime);
	mutex_unlock(&node->keys->lock);
}

int hornet_relay_resize(struct hornet_node *node, struct hornet_filter *filter, u32 rate)
{
	struct hornet_filter *old;
	int err;

	/* The old filter's memory is lost, so the SVs go first. The lock holds off new FSes. */
	mutex_lock(&node->keys->lock);
	old = filter_locked(node);
	err = hornet_sv_rotate(node, NULL, false);
	if (!err) {
		rcu_assign_pointer(node->relay->filter, filter);
		hornet_budget_set_rate(&node->relay->cells, rate);
		synchronize_net();
		hornet_filter_destroy(old);
	}
	mutex_unlock(&node->keys->lock);
	return err;
}

int hornet_relay_create(struct hornet_node *node, const struct hornet_relay_ops *ops)
{
	struct hornet_relay *relay = kzalloc(sizeof(*relay), GFP_KERNEL);
	u32 rate = hornet_setting(node, cell_rate);
	struct hornet_filter *filter;
	int err;

	if (!relay)
		return -ENOMEM;
	filter = hornet_filter_create(&node->clock, rate);
	err = -ENOMEM;
	if (!filter)
		goto free;
	err = hornet_sphinx_init(relay, HORNET_SPHINX_SETUP, hornet_setting(node, setup_rate));
	if (err)
		goto free;
	err = hornet_sphinx_init(relay, HORNET_SPHINX_CORE, hornet_setting(node, core_rate));
	if (err)
		goto free_setups;

	relay->node = node;
	relay->ops = ops;
	RCU_INIT_POINTER(relay->filter, filter);
	hornet_budget_init(&relay->cells, rate);
	hornet_bandwidth_init(&relay->bandwidth, hornet_setting(node, bandwidth));
	node->relay = relay;
	return 0;

free_setups:
	hornet_seen_destroy(&relay->sphinx[HORNET_SPHINX_SETUP].seen);
free:
	hornet_filter_destroy(filter);
	kfree(relay);
	return err;
}

void hornet_relay_stop(struct hornet_node *node)
{
	for (int kind = 0; kind < HORNET_SPHINX_KINDS; kind++) {
		cancel_work_sync(&node->relay->sphinx[kind].work);
		skb_queue_purge(&node->relay->sphinx[kind].cells);
	}
}

void hornet_relay_destroy(struct hornet_node *node)
{
	for (int kind = 0; kind < HORNET_SPHINX_KINDS; kind++)
		hornet_seen_destroy(&node->relay->sphinx[kind].seen);
	hornet_filter_destroy(rcu_dereference_protected(node->relay->filter, true));
	kfree(node->relay);
}
