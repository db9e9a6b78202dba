// SPDX-License-Identifier: GPL-2.0
/*
 * A hop's step on setup cells. Each costs as much as a hundred data cells, so
 * they are rationed among links and done by a worker, which softirqs interrupt.
 */
#include "relay.h"

#define MAX_QUEUED_PER_LINK	256
#define MAX_QUEUED		4096

/* A queued cell names its link by id, so it holds no reference. */
static u32 *origin(struct sk_buff *skb)
{
	return (u32 *)skb->cb;
}

void hornet_setup_enqueue(struct hornet_relay *relay, struct hornet_link *link,
			  struct sk_buff *skb)
{
	if (skb_queue_len_lockless(&relay->setup_queue) >= MAX_QUEUED ||
	    !hornet_budget_take(&relay->setups, &link->setup_share) ||
	    !atomic_add_unless(&link->setups_queued, 1, MAX_QUEUED_PER_LINK)) {
		hornet_drop(relay->node, skb, HORNET_STAT_drop_setup_rate);
		return;
	}
	*origin(skb) = link->id;
	skb_queue_tail(&relay->setup_queue, skb);
	queue_work(hornet_wq, &relay->setup_work);
}

static struct sk_buff *dequeue(struct hornet_relay *relay)
{
	struct sk_buff *skb = skb_dequeue(&relay->setup_queue);
	struct hornet_link *link;

	if (!skb)
		return NULL;
	rcu_read_lock();
	link = hornet_link_by_id(relay->node->links, *origin(skb));
	if (link)
		atomic_dec(&link->setups_queued);
	rcu_read_unlock();
	return skb;
}

/* Returns the counter for what is to become of the cell. */
static enum hornet_stat setup_check(struct hornet_relay *relay, struct hornet_setup_cell *cell,
				    struct hornet_setup_step *step)
{
	struct hornet_node *node = relay->node;
	struct hornet_onion *onion;
	enum hornet_verdict verdict;
	bool relayed;
	u32 expiry;

	onion = hornet_onion_find(node->keys, be32_to_cpu(cell->prefix.chdr.onion_key_id));
	if (!onion)
		return HORNET_STAT_drop_onion_key;
	verdict = hornet_setup_open(&onion->key, hornet_time(&node->clock), cell, step);
	if (verdict != HORNET_OK)
		return hornet_verdict_stat(verdict, true);

	expiry = be32_to_cpu(step->slot.expiry);
	if (expiry <= onion->floor)
		return HORNET_STAT_drop_floor;
	if (expiry > onion->ceiling)
		return HORNET_STAT_drop_ceiling;
	relayed = step->slot.action.role == HORNET_ROLE_RELAY;
	if (step->slot.action.role == HORNET_ROLE_DELIVER ? !hornet_setting(node, server) :
							    !hornet_setting(node, relay))
		return HORNET_STAT_drop_role;

	switch (hornet_seen_add(&relay->seen, step->keys.tag, onion->id, expiry,
				hornet_setting(node, setup_rate), hornet_uptime(&node->clock))) {
	case 0:
		return relayed ? HORNET_STAT_setups_relayed : HORNET_STAT_setups_delivered;
	case -EEXIST:
		return HORNET_STAT_drop_setup_replay;
	case -ENOSPC:
		return HORNET_STAT_drop_setup_rate;
	default:
		return HORNET_STAT_drop_no_memory;
	}
}

static bool advance(struct hornet_node *node, u32 id, const struct hornet_setup_step *step,
		    struct hornet_setup_cell *cell)
{
	struct hornet_fs fs = {
		.id = cpu_to_be32(id),
		.expiry = step->slot.expiry,
		.action = step->slot.action,
	};
	struct hornet_sealed_fs sealed;

	memcpy(fs.key, step->keys.session, sizeof(fs.key));
	hornet_keys_mint(node->keys, &fs, &sealed);
	memzero_explicit(&fs, sizeof(fs));
	return hornet_setup_advance(step, &sealed, cell) == HORNET_OK;
}

/* Returns the counter for what became of the cell. @id gets the link to send it on. */
static enum hornet_stat step_locked(struct hornet_relay *relay, struct hornet_setup_cell *cell,
				    struct hornet_setup_step *step, u32 *id)
{
	enum hornet_stat fate = setup_check(relay, cell, step);
	struct hornet_node *node = relay->node;

	if (fate == HORNET_STAT_setups_delivered)
		*id = relay->ops->session_id(node);
	else if (fate != HORNET_STAT_setups_relayed)
		return fate;
	else if (hornet_link_name(node->links, step->slot.next_node, id))
		return HORNET_STAT_drop_no_link;

	if (!advance(node, *id, step, cell))
		return HORNET_STAT_drop_setup_alpha;
	if (fate == HORNET_STAT_setups_relayed)
		return fate;
	if (!hornet_is_zero(cell->payload.zero, sizeof(cell->payload.zero)))
		return HORNET_STAT_drop_setup_payload;
	return relay->ops->setup(node, *id, step, cell) ? fate : HORNET_STAT_drop_no_daemon;
}

static void setup_process(struct hornet_relay *relay, struct sk_buff *skb)
{
	struct hornet_setup_cell *cell = &hornet_cell(skb)->setup;
	struct hornet_node *node = relay->node;
	struct hornet_setup_step step;
	enum hornet_stat fate;
	u32 id = 0;

	if (relay->ops->reply(node, cell)) {
		consume_skb(skb);
		return;
	}

	mutex_lock(&node->keys->lock);
	fate = step_locked(relay, cell, &step, &id);
	mutex_unlock(&node->keys->lock);
	memzero_explicit(&step, sizeof(step));

	hornet_count(node, fate);
	if (fate == HORNET_STAT_setups_relayed)
		hornet_link_send_to(node->links, id, skb);
	else if (fate == HORNET_STAT_setups_delivered)
		consume_skb(skb);
	else
		kfree_skb(skb);
}

void hornet_setup_work(struct work_struct *work)
{
	struct hornet_relay *relay = container_of(work, struct hornet_relay, setup_work);
	struct sk_buff *skb;

	while (!READ_ONCE(relay->node->stopped) && (skb = dequeue(relay))) {
		setup_process(relay, skb);
		cond_resched();
	}
}
