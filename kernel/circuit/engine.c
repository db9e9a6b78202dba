// SPDX-License-Identifier: GPL-2.0
/* Moving bodies between the two legs of a circuit, and closing it. */
#include "circuit.h"

#define BATCH	(HORNET_SCRATCH_LEN / HORNET_BODY_LEN)

static enum hornet_direction opposite(enum hornet_direction direction)
{
	return direction == HORNET_FORWARD ? HORNET_BACKWARD : HORNET_FORWARD;
}

void hornet_circuit_attach(struct hornet_circuit *circuit, enum hornet_direction direction,
			   struct hornet_leg *leg)
{
	leg->circuit = circuit;
	leg->direction = direction;
	circuit->sides[direction].leg = leg;
	circuit->sides[direction].transport = leg->ops->transport;
}

void hornet_circuit_start(struct hornet_circuit *circuit)
{
	struct hornet_circuits *circuits = circuit->circuits;

	if (circuit->sides[HORNET_FORWARD].leg && circuit->sides[HORNET_BACKWARD].leg)
		hornet_count(circuits->node, HORNET_STAT_circuits_opened);
	else
		WRITE_ONCE(circuit->abort, true);

	/* A leg may have kicked it already. The lock keeps it from being freed before this kick. */
	mutex_lock(&circuits->lock);
	/* Whoever sees it started sees its legs. */
	smp_store_release(&circuit->started, true);
	hornet_circuit_kick(circuit);
	mutex_unlock(&circuits->lock);
}

static void release_leg(struct hornet_circuit *circuit, enum hornet_direction direction)
{
	struct hornet_leg *leg = circuit->sides[direction].leg;

	WRITE_ONCE(circuit->closing, true);
	if (!leg)
		return;
	WRITE_ONCE(circuit->sides[direction].leg, NULL);
	leg->ops->release(leg);
	hornet_circuit_charge(circuit, direction, 0);
}

static void abort_legs(struct hornet_circuit *circuit)
{
	WRITE_ONCE(circuit->closing, true);
	for (unsigned int i = 0; i < ARRAY_SIZE(circuit->sides); i++) {
		struct hornet_leg *leg = circuit->sides[i].leg;
		struct hornet_load load = {};

		/*
		 * A lost RST would leave an idle neighbour waiting, while a FIN is sent
		 * again. With no "end" before it, it resets the stream all the same.
		 */
		if (leg && leg->ops->transport == HORNET_TRANSPORT_DEDICATED) {
			leg->ops->measure(leg, &load);
			if (!load.unsent)
				continue;
		}
		release_leg(circuit, i);
	}
}

static void fail_leg(struct hornet_circuit *circuit, enum hornet_direction direction, int err)
{
	if (err == -ENOMEM)
		hornet_count(circuit->circuits->node, HORNET_STAT_drop_no_memory);
	release_leg(circuit, direction);
	abort_legs(circuit);
}

static void check_legs(struct hornet_circuit *circuit)
{
	for (unsigned int i = 0; i < ARRAY_SIZE(circuit->sides); i++) {
		struct hornet_side *side = &circuit->sides[i];
		int err;

		if (!side->leg)
			continue;
		if (side->lost || READ_ONCE(circuit->circuits->stopped))
			err = -ENETDOWN;
		else
			err = side->leg->ops->check(side->leg);
		if (err)
			fail_leg(circuit, i, err);
	}
	if (READ_ONCE(circuit->abort)) {
		WRITE_ONCE(circuit->abort, false);
		abort_legs(circuit);
	}
}

static void shut_legs(struct hornet_circuit *circuit)
{
	for (unsigned int i = 0; circuit->closing && i < ARRAY_SIZE(circuit->sides); i++) {
		struct hornet_leg *leg = circuit->sides[i].leg;

		if (leg && leg->ops->shutdown(leg))
			release_leg(circuit, i);
	}
}

static void apply_layers(struct hornet_circuit *circuit, enum hornet_direction direction,
			 struct hornet_body *bodies, unsigned int count)
{
	bool first_hop_first = circuit->source == (direction == HORNET_BACKWARD);

	for (unsigned int i = 0; i < circuit->layer_count; i++) {
		unsigned int hop = first_hop_first ? i : circuit->layer_count - 1 - i;
		const struct hornet_crypto *crypto = hornet_crypto_begin();

		hornet_bodies_layer(crypto, &circuit->layers[hop], circuit->source, direction,
				    circuit->sides[direction].bodies, bodies, count);
		hornet_crypto_end(crypto);
	}
}

/* False if there was nothing to do. A circuit that is closing discards what it reads. */
static bool pump(struct hornet_circuit *circuit, enum hornet_direction direction,
		 struct hornet_body *bodies)
{
	struct hornet_leg *to = circuit->closing ? NULL : circuit->sides[opposite(direction)].leg;
	struct hornet_side *from = &circuit->sides[direction];
	unsigned int room = to ? min_t(unsigned int, to->ops->room(to), BATCH) : BATCH;
	bool paced = to && hornet_bandwidth_limited(&circuit->circuits->node->relay->bandwidth);
	int count, err;

	if (!from->leg)
		return false;
	if (paced)
		room = hornet_pace_room(circuit, direction, room);
	count = from->leg->ops->read(from->leg, bodies, room);
	if (count == -ESHUTDOWN)
		release_leg(circuit, direction);
	else if (count < 0)
		fail_leg(circuit, direction, count);
	if (count <= 0 || !to)
		return count;

	if (paced)
		hornet_pace_charge(circuit, direction, count);
	apply_layers(circuit, direction, bodies, count);
	WRITE_ONCE(from->bodies, from->bodies + count);
	if (!circuit->ending)
		hornet_count_many(circuit->circuits->node, HORNET_STAT_bodies_relayed, count);
	err = to->ops->write(to, bodies, count);
	if (err)
		fail_leg(circuit, opposite(direction), err);
	return true;
}

/* True if more remains to be done. */
static bool run(struct hornet_circuit *circuit, struct hornet_body *bodies)
{
	check_legs(circuit);
	for (unsigned int round = 0; round < HORNET_ROUNDS; round++) {
		bool moved = false;

		for (unsigned int i = 0; i < ARRAY_SIZE(circuit->sides); i++) {
			shut_legs(circuit);
			moved |= pump(circuit, i, bodies);
		}
		if (!moved)
			return false;
	}
	return true;
}

void hornet_circuit_work(struct work_struct *work)
{
	struct hornet_circuit *circuit = container_of(work, struct hornet_circuit, work);
	struct hornet_body *bodies;
	bool more, open;

	if (!hornet_circuit_started(circuit))
		return;

	bodies = mempool_alloc(hornet_scratch, GFP_KERNEL);
	mutex_lock(&circuit->lock);
	more = run(circuit, bodies);
	hornet_circuit_measure(circuit);
	open = circuit->sides[HORNET_FORWARD].leg || circuit->sides[HORNET_BACKWARD].leg;
	mutex_unlock(&circuit->lock);
	mempool_free(bodies, hornet_scratch);

	if (!open)
		hornet_circuit_destroy(circuit);
	else if (more)
		hornet_circuit_kick(circuit);
}
