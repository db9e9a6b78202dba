// SPDX-License-Identifier: GPL-2.0
/*
 * Holding a circuit to the node's bandwidth. It reads no more than it may pass on,
 * so its legs fill as they do behind a slow reader.
 */
#include "circuit.h"

/* A circuit that finds no room sleeps ever longer, so that a crowd of them costs little. */
#define MIN_PAUSE	DIV_ROUND_UP(HZ, 100)
#define MAX_PAUSE	(HZ / 2)

static void resume(struct work_struct *work)
{
	hornet_circuit_kick(container_of(work, struct hornet_circuit, pace.timer.work));
}

void hornet_pace_init(struct hornet_circuit *circuit)
{
	INIT_DELAYED_WORK(&circuit->pace.timer, resume);
	circuit->pace.pause = MIN_PAUSE;
}

/* Of two circuits that a point has joined, only the one by which a body came pays for it. */
static bool pays(const struct hornet_circuit *circuit, enum hornet_direction direction)
{
	return !circuit->ending && circuit->sides[direction].neighbour;
}

/* Under RCU. */
static struct hornet_payers payers_of(struct hornet_circuit *circuit,
				      enum hornet_direction direction)
{
	const struct hornet_neighbour *from = circuit->sides[direction].neighbour;
	const struct hornet_neighbour *to = circuit->sides[1 - direction].neighbour ?: from;
	struct hornet_links *links = circuit->circuits->node->links;

	return (struct hornet_payers) {
		.from = hornet_link_usage(links, from->link_id),
		.to = hornet_link_usage(links, to->link_id),
		.strand = &circuit->pace.usage[direction],
	};
}

static void wait_for_room(struct hornet_pace *pace)
{
	if (delayed_work_pending(&pace->timer))
		return;
	pace->pause = clamp_t(unsigned int, pace->moved ? pace->pause / 2 : pace->pause * 2,
			      MIN_PAUSE, MAX_PAUSE);
	pace->moved = false;
	queue_delayed_work(hornet_wq, &pace->timer, pace->pause);
}

unsigned int hornet_pace_room(struct hornet_circuit *circuit, enum hornet_direction direction,
			      unsigned int count)
{
	struct hornet_leg *leg = circuit->sides[direction].leg;
	struct hornet_payers payers;
	struct hornet_load load = {};

	if (!count || !pays(circuit, direction))
		return count;
	rcu_read_lock();
	payers = payers_of(circuit, direction);
	count = hornet_bandwidth_room(&circuit->circuits->node->relay->bandwidth, &payers,
				      HORNET_BODY_LEN, count);
	rcu_read_unlock();
	if (count)
		return count;

	/* What comes later kicks the circuit by itself. */
	leg->ops->measure(leg, &load);
	if (load.unread)
		wait_for_room(&circuit->pace);
	return 0;
}

void hornet_pace_charge(struct hornet_circuit *circuit, enum hornet_direction direction,
			unsigned int count)
{
	struct hornet_payers payers;

	if (!pays(circuit, direction))
		return;
	circuit->pace.moved = true;
	rcu_read_lock();
	payers = payers_of(circuit, direction);
	hornet_bandwidth_charge(&circuit->circuits->node->relay->bandwidth, &payers,
				count * HORNET_BODY_LEN);
	rcu_read_unlock();
}
