// SPDX-License-Identifier: GPL-2.0
/*
 * At a rendezvous point, the leg by which a circuit meets another. Each starts
 * with a cookie, and what one then writes, the one with the same cookie reads.
 */
#include <linux/rhashtable.h>

#include "circuit.h"
#include "fifo.h"

#define WAIT_SECONDS	30
#define QUEUE_BODIES	32

struct junction {
	struct rhash_head by_cookie;	/* hornet_circuits.lock, as is waiting */
	u8 cookie[HORNET_COOKIE_LEN];
	bool waiting;			/* for its second circuit; no lock to read */
	struct kref ref;
	struct rcu_head rcu;

	struct mutex lock;		/* protects the rest */
	struct junction_end {
		struct hornet_circuit *circuit;	/* only between coming and going */
		struct hornet_fifo written;
		bool in_order, gone;
	} ends[2];
};

struct joint {
	struct hornet_leg leg;
	struct junction *junction;	/* none before the cookie */
	struct junction_end *own, *other;
};

static const struct rhashtable_params cookie_params = {
	.head_offset = offsetof(struct junction, by_cookie),
	.key_offset = offsetof(struct junction, cookie),
	.key_len = HORNET_COOKIE_LEN,
	.automatic_shrinking = true,
};

static struct joint *to_joint(struct hornet_leg *leg)
{
	return container_of(leg, struct joint, leg);
}

/* With the junction's lock held. */
static void kick_other(struct joint *joint)
{
	if (joint->other->circuit)
		hornet_circuit_kick(joint->other->circuit);
}

/* With hornet_circuits.lock held. */
static struct junction *junction_create(struct hornet_circuits *circuits, const u8 *cookie)
{
	struct junction *junction = kzalloc(sizeof(*junction), GFP_KERNEL);

	if (!junction)
		return NULL;
	memcpy(junction->cookie, cookie, HORNET_COOKIE_LEN);
	junction->waiting = true;
	kref_init(&junction->ref);
	mutex_init(&junction->lock);
	for (unsigned int i = 0; i < ARRAY_SIZE(junction->ends); i++)
		hornet_fifo_init(&junction->ends[i].written);
	if (!rhashtable_insert_fast(&circuits->junctions, &junction->by_cookie, cookie_params))
		return junction;
	kfree(junction);
	return NULL;
}

/* With hornet_circuits.lock held. */
static void stop_waiting(struct hornet_circuits *circuits, struct junction *junction)
{
	if (junction->waiting)
		rhashtable_remove_fast(&circuits->junctions, &junction->by_cookie, cookie_params);
	WRITE_ONCE(junction->waiting, false);
}

static void junction_free(struct kref *ref)
{
	struct junction *junction = container_of(ref, struct junction, ref);

	kfree_rcu(junction, rcu);
}

static int meet(struct joint *joint, const struct hornet_greeting *greeting)
{
	struct hornet_circuits *circuits = joint->leg.circuit->circuits;
	struct junction *junction;
	bool second;

	if (!hornet_is_zero(greeting->zero, sizeof(greeting->zero))) {
		hornet_count(circuits->node, HORNET_STAT_drop_damaged);
		return -EBADMSG;
	}
	mutex_lock(&circuits->lock);
	junction = rhashtable_lookup_fast(&circuits->junctions, greeting->cookie, cookie_params);
	second = junction;
	if (second) {
		kref_get(&junction->ref);
		stop_waiting(circuits, junction);
		hornet_count(circuits->node, HORNET_STAT_circuits_joined);
	} else {
		junction = junction_create(circuits, greeting->cookie);
	}
	mutex_unlock(&circuits->lock);
	if (!junction)
		return -ENOMEM;

	joint->junction = junction;
	joint->own = &junction->ends[second];
	joint->other = &junction->ends[!second];
	mutex_lock(&junction->lock);
	joint->own->circuit = joint->leg.circuit;
	mutex_unlock(&junction->lock);
	return 0;
}

static bool is_alone(const struct joint *joint)
{
	return !joint->junction || READ_ONCE(joint->junction->waiting);
}

static int joint_check(struct hornet_leg *leg)
{
	struct hornet_node *node = leg->circuit->circuits->node;

	if (!is_alone(to_joint(leg)) ||
	    hornet_uptime(&node->clock) - leg->circuit->born <= WAIT_SECONDS)
		return 0;
	hornet_count(node, HORNET_STAT_drop_unjoined);
	return -ETIMEDOUT;
}

static int joint_read(struct hornet_leg *leg, struct hornet_body *bodies, unsigned int count)
{
	struct joint *joint = to_joint(leg);
	int result;

	if (!joint->junction)
		return 0;
	mutex_lock(&joint->junction->lock);
	if (joint->other->gone) {
		result = joint->other->in_order ? -ESHUTDOWN : -ECONNRESET;
	} else {
		result = hornet_fifo_take(&joint->other->written, bodies, count * HORNET_BODY_LEN) /
			 HORNET_BODY_LEN;
		if (result)
			kick_other(joint);
	}
	mutex_unlock(&joint->junction->lock);
	return result;
}

static unsigned int joint_room(struct hornet_leg *leg)
{
	struct joint *joint = to_joint(leg);

	if (!joint->junction)
		return 1;
	return QUEUE_BODIES - hornet_fifo_len(&joint->own->written) / HORNET_BODY_LEN;
}

static int joint_write(struct hornet_leg *leg, struct hornet_body *bodies, unsigned int count)
{
	struct joint *joint = to_joint(leg);
	int err;

	if (!joint->junction)
		return meet(joint, (const void *)bodies);
	mutex_lock(&joint->junction->lock);
	err = hornet_fifo_put(&joint->own->written, bodies, count * HORNET_BODY_LEN);
	/* The other must not read part of a body. */
	if (err)
		hornet_fifo_purge(&joint->own->written);
	kick_other(joint);
	mutex_unlock(&joint->junction->lock);
	return err;
}

/* A circuit that holds memory runs at each tick, and so one that is alone meets its deadline. */
static void joint_measure(struct hornet_leg *leg, struct hornet_load *load)
{
	struct joint *joint = to_joint(leg);

	load->memory = is_alone(joint) ? sizeof(struct junction) : 0;
	if (!joint->junction)
		return;
	load->unread = hornet_fifo_len(&joint->other->written);
	load->unsent = hornet_fifo_len(&joint->own->written);
	load->memory += hornet_fifo_truesize(&joint->own->written);
}

static bool joint_shutdown(struct hornet_leg *leg)
{
	struct joint *joint = to_joint(leg);
	bool done;

	if (!joint->junction)
		return true;
	mutex_lock(&joint->junction->lock);
	done = !joint->own->written.len || joint->other->gone;
	joint->own->in_order = done;
	mutex_unlock(&joint->junction->lock);
	return done;
}

static void joint_release(struct hornet_leg *leg)
{
	struct hornet_circuits *circuits = leg->circuit->circuits;
	struct joint *joint = to_joint(leg);
	struct junction *junction = joint->junction;

	if (junction) {
		mutex_lock(&circuits->lock);
		stop_waiting(circuits, junction);
		mutex_unlock(&circuits->lock);

		mutex_lock(&junction->lock);
		hornet_fifo_purge(&joint->own->written);
		joint->own->circuit = NULL;
		joint->own->gone = true;
		kick_other(joint);
		mutex_unlock(&junction->lock);
		kref_put(&junction->ref, junction_free);
	}
	kfree(joint);
}

static const struct hornet_leg_ops joint_ops = {
	.transport = HORNET_TRANSPORT_JOINT,
	.check = joint_check,
	.read = joint_read,
	.room = joint_room,
	.write = joint_write,
	.measure = joint_measure,
	.shutdown = joint_shutdown,
	.release = joint_release,
};

void hornet_joint_attach(struct hornet_circuit *circuit)
{
	struct joint *joint = kzalloc(sizeof(*joint), GFP_KERNEL);

	if (!joint) {
		hornet_count(circuit->circuits->node, HORNET_STAT_drop_no_memory);
		return;
	}
	joint->leg.ops = &joint_ops;
	hornet_circuit_attach(circuit, HORNET_BACKWARD, &joint->leg);
}

int hornet_junctions_init(struct rhashtable *junctions)
{
	return rhashtable_init(junctions, &cookie_params);
}
