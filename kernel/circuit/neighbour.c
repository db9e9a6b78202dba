// SPDX-License-Identifier: GPL-2.0
/*
 * The neighbours that have circuits, and whether they live. The link's probes
 * tell: a keepalive on every connection would let an observer count the idle ones.
 */
#include "circuit.h"

/* That a link may be silent or without keys. */
#define DOWN_TIME	(10 * HZ)

static struct hornet_neighbour *create(struct hornet_circuits *circuits, u32 link_id)
{
	struct hornet_neighbour *neighbour = kzalloc(sizeof(*neighbour), GFP_KERNEL);
	struct hornet_link *link;

	if (!neighbour)
		return NULL;
	neighbour->link_id = link_id;
	neighbour->up_at = jiffies;
	INIT_LIST_HEAD(&neighbour->connections);

	rcu_read_lock();
	link = xa_load(&circuits->node->links->by_id, link_id);
	if (link)
		memcpy(neighbour->node_id, link->node_id, HORNET_NODE_ID_LEN);
	rcu_read_unlock();
	if (link && !xa_insert(&circuits->neighbours, link_id, neighbour, GFP_KERNEL))
		return neighbour;
	kfree(neighbour);
	return NULL;
}

struct hornet_neighbour *hornet_neighbour_get(struct hornet_circuits *circuits, u32 link_id)
{
	struct hornet_neighbour *neighbour;

	mutex_lock(&circuits->lock);
	neighbour = xa_load(&circuits->neighbours, link_id) ?: create(circuits, link_id);
	if (neighbour)
		atomic_inc(&neighbour->users);
	mutex_unlock(&circuits->lock);
	return neighbour;
}

struct hornet_neighbour *hornet_neighbour_named(struct hornet_circuits *circuits, const u8 *node_id)
{
	u32 id;

	if (hornet_link_name(circuits->node->links, node_id, &id))
		return NULL;
	return hornet_neighbour_get(circuits, id);
}

void hornet_neighbour_put(struct hornet_neighbour *neighbour)
{
	atomic_dec_return_release(&neighbour->users);
}

void hornet_neighbours_kick(struct hornet_circuits *circuits)
{
	struct hornet_neighbour *neighbour;
	unsigned long id;

	xa_for_each(&circuits->neighbours, id, neighbour)
		hornet_shared_kick_all(neighbour);
}

static bool has_circuits(const struct hornet_neighbour *neighbour)
{
	const unsigned int *counts = neighbour->account.counts;

	return counts[HORNET_FORWARD] || counts[HORNET_BACKWARD];
}

void hornet_neighbours_tick(struct hornet_circuits *circuits)
{
	struct hornet_neighbour *neighbour;
	unsigned long id;

	xa_for_each(&circuits->neighbours, id, neighbour) {
		/* Pairs with hornet_neighbour_put(). */
		if (!atomic_read_acquire(&neighbour->users)) {
			kfree(xa_erase(&circuits->neighbours, id));
			continue;
		}
		if (!has_circuits(neighbour) || hornet_link_need(circuits->node->links, id))
			neighbour->up_at = jiffies;
		WRITE_ONCE(neighbour->lost, time_after(jiffies, neighbour->up_at + DOWN_TIME));
		hornet_shared_kick_all(neighbour);
		cond_resched();
	}
}
