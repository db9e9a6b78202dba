// SPDX-License-Identifier: GPL-2.0
/*
 * What setups and Core cells share. Each costs as much as a hundred data cells, so
 * they are rationed among links and done by a worker, which softirqs interrupt.
 */
#include "relay.h"

#define MAX_QUEUED_PER_LINK	256
#define MAX_QUEUED		4096

/* What the two kinds do differently. */
static const struct {
	void (*process)(struct hornet_relay *relay, struct sk_buff *skb);
	enum hornet_stat over_rate, replay;
} kinds[HORNET_SPHINX_KINDS] = {
	[HORNET_SPHINX_SETUP] = {
		hornet_setup_process, HORNET_STAT_drop_setup_rate, HORNET_STAT_drop_setup_replay,
	},
	[HORNET_SPHINX_CORE] = {
		hornet_core_process, HORNET_STAT_drop_core_rate, HORNET_STAT_drop_core_replay,
	},
};

/* A queued cell names its link by id, so it holds no reference. */
static u32 *origin(struct sk_buff *skb)
{
	return (u32 *)skb->cb;
}

void hornet_sphinx_enqueue(struct hornet_sphinx_queue *queue, struct hornet_link *link,
			   struct sk_buff *skb)
{
	if (skb_queue_len_lockless(&queue->cells) >= MAX_QUEUED ||
	    !hornet_budget_take(&queue->budget, &link->sphinx[queue->kind].share) ||
	    !atomic_add_unless(&link->sphinx[queue->kind].queued, 1, MAX_QUEUED_PER_LINK)) {
		hornet_drop(queue->relay->node, skb, kinds[queue->kind].over_rate);
		return;
	}
	hornet_cell_unpin(skb);
	*origin(skb) = link->id;
	skb_queue_tail(&queue->cells, skb);
	queue_work(hornet_wq, &queue->work);
}

static struct sk_buff *dequeue(struct hornet_sphinx_queue *queue)
{
	struct sk_buff *skb = skb_dequeue(&queue->cells);
	struct hornet_link *link;

	if (!skb)
		return NULL;
	rcu_read_lock();
	link = hornet_link_by_id(queue->relay->node->links, *origin(skb));
	if (link)
		atomic_dec(&link->sphinx[queue->kind].queued);
	rcu_read_unlock();
	return skb;
}

static void sphinx_work(struct work_struct *work)
{
	struct hornet_sphinx_queue *queue = container_of(work, struct hornet_sphinx_queue, work);
	struct sk_buff *skb;

	while (!READ_ONCE(queue->relay->node->stopped) && (skb = dequeue(queue))) {
		kinds[queue->kind].process(queue->relay, skb);
		cond_resched();
	}
}

static bool remember(struct hornet_sphinx_queue *queue, const struct hornet_onion *onion,
		     const struct hornet_setup_step *step, enum hornet_stat *fault)
{
	int err = hornet_seen_add(&queue->seen, step->keys.tag, onion->id,
				  be32_to_cpu(step->slot.expiry), READ_ONCE(queue->budget.rate),
				  hornet_uptime(&queue->relay->node->clock));

	if (err == -EEXIST)
		*fault = kinds[queue->kind].replay;
	else if (err == -ENOSPC)
		*fault = kinds[queue->kind].over_rate;
	else if (err)
		*fault = HORNET_STAT_drop_no_memory;
	return !err;
}

bool hornet_sphinx_admit(struct hornet_sphinx_queue *queue, union hornet_cell *cell,
			 struct hornet_setup_step *step, enum hornet_stat *fault)
{
	struct hornet_node *node = queue->relay->node;
	u32 now = hornet_time(&node->clock), expiry;
	struct hornet_onion *onion;
	enum hornet_verdict verdict;

	onion = hornet_onion_find(node->keys, be32_to_cpu(cell->chdr.onion_key_id));
	if (!onion) {
		*fault = HORNET_STAT_drop_onion_key;
		return false;
	}
	if (queue->kind == HORNET_SPHINX_CORE)
		verdict = hornet_core_open(&onion->key, now, &cell->core, step);
	else
		verdict = hornet_setup_open(&onion->key, now, &cell->setup, step);
	if (verdict != HORNET_OK) {
		*fault = hornet_verdict_stat(verdict, true);
		return false;
	}

	expiry = be32_to_cpu(step->slot.expiry);
	if (expiry <= onion->floor)
		*fault = HORNET_STAT_drop_floor;
	else if (expiry > onion->ceiling)
		*fault = HORNET_STAT_drop_ceiling;
	else if (step->slot.action.role == HORNET_ROLE_DELIVER ? !hornet_setting(node, server) :
								 !hornet_setting(node, relay))
		*fault = HORNET_STAT_drop_role;
	else
		return remember(queue, onion, step, fault);
	return false;
}

bool hornet_sphinx_afford(struct hornet_relay *relay, struct sk_buff *skb, u32 to)
{
	struct hornet_links *links = relay->node->links;
	bool ok;

	if (!hornet_bandwidth_limited(&relay->bandwidth))
		return true;
	rcu_read_lock();
	ok = hornet_relay_afford(relay, hornet_link_by_id(links, *origin(skb)) ?: links->self, to,
				 hornet_cell(skb)->chdr.type == HORNET_CELL_SETUP);
	rcu_read_unlock();
	return ok;
}

int hornet_sphinx_init(struct hornet_relay *relay, enum hornet_sphinx_kind kind, u32 rate)
{
	struct hornet_sphinx_queue *queue = &relay->sphinx[kind];

	queue->relay = relay;
	queue->kind = kind;
	hornet_budget_init(&queue->budget, rate);
	skb_queue_head_init(&queue->cells);
	INIT_WORK(&queue->work, sphinx_work);
	return hornet_seen_init(&queue->seen, hornet_onion_raise_floor);
}
