// SPDX-License-Identifier: GPL-2.0
/* The leg that is a channel of a shared connection: its window, and its turn to send. */
#include "shared.h"

#define MAX_QUEUED	64	/* bodies that wait for their turn */
#define QUANTUM		8	/* bodies in one turn */

/* The time in which a channel's past traffic counts half. */
#define HALF_LIFE	(8 * HZ)

/* On a shorter path, the wait for the CPU decides what window is needed. */
#define MIN_RTT_US	2000

/* Protected by its connection's lock. It has no circuit once that has released it. */
struct channel {
	struct hornet_leg leg;
	struct hornet_shared *shared;
	u32 number;
	bool closing;			/* in order, once all its bodies have gone */
	bool closed;			/* nothing more can be sent */
	bool complete;			/* the other end closed it in order */
	bool refused;
	bool lingering;			/* its circuit has gone, and its close has not */

	struct hornet_opening *opening;	/* until it is sent */
	struct hornet_fifo tx;
	unsigned int credit;		/* bodies that may yet be sent, those in tx included */
	struct list_head urgent;
	struct rb_node ready;
	u32 activity;
	unsigned long epoch;		/* in half-lives, of the activity */

	struct hornet_fifo rx;
	unsigned int window;
	unsigned int allowed;		/* bodies that the other end may yet send */
	unsigned int consumed;		/* and not yet made up for */
	unsigned int grant;		/* credit that is yet to be sent */
	ktime_t granted_at;
};

static struct channel *to_channel(struct hornet_leg *leg)
{
	return container_of(leg, struct channel, leg);
}

static unsigned int bodies_in(const struct hornet_fifo *fifo)
{
	return hornet_fifo_len(fifo) / HORNET_BODY_LEN;
}

static unsigned int memory_of(const struct channel *channel)
{
	return hornet_fifo_truesize(&channel->rx) + hornet_fifo_truesize(&channel->tx);
}

static void wake_circuit(struct channel *channel)
{
	struct hornet_leg *leg = &channel->leg;

	if (!leg->circuit)
		return;
	hornet_circuit_charge(leg->circuit, leg->direction, memory_of(channel));
	hornet_circuit_kick(leg->circuit);
}

/* All halve at the same moments, so time leaves the tree in order. */
static u32 activity_in(const struct channel *channel, unsigned long epoch)
{
	unsigned long halvings = epoch - channel->epoch;

	return halvings < 32 ? channel->activity >> halvings : 0;
}

static bool quieter(struct rb_node *a, const struct rb_node *b)
{
	const struct channel *new = rb_entry(a, struct channel, ready);

	return new->activity < activity_in(rb_entry(b, struct channel, ready), new->epoch);
}

static void make_ready(struct channel *channel)
{
	unsigned long epoch = div_u64(get_jiffies_64(), HALF_LIFE);

	channel->activity = activity_in(channel, epoch);
	channel->epoch = epoch;
	rb_add_cached(&channel->ready, &channel->shared->ready, quieter);
}

static void make_unready(struct channel *channel)
{
	if (RB_EMPTY_NODE(&channel->ready))
		return;
	rb_erase_cached(&channel->ready, &channel->shared->ready);
	RB_CLEAR_NODE(&channel->ready);
}

static void make_urgent(struct channel *channel)
{
	if (channel->closed || !list_empty(&channel->urgent))
		return;
	list_add_tail(&channel->urgent, &channel->shared->urgent);
	hornet_shared_kick(channel->shared);
}

/* It keeps its circuit's place, or a neighbour that does not read could pile them up. */
static void set_lingering(struct channel *channel, bool lingering)
{
	int change = lingering - channel->lingering;

	if (!change)
		return;
	channel->lingering = lingering;
	atomic_add(change, &channel->shared->neighbour->account.lingering);
	atomic_add(change, &channel->shared->circuits->lingering);
}

static void channel_free(struct channel *channel)
{
	set_lingering(channel, false);
	channel->shared->refusals -= channel->refused;
	kfree(channel->opening);
	kfree(channel);
}

/* Take it off the connection. Without a circuit, that is the end of it. */
static void channel_close(struct channel *channel)
{
	xa_erase(&channel->shared->channels, channel->number);
	list_del_init(&channel->urgent);
	make_unready(channel);
	hornet_fifo_purge(&channel->tx);
	WRITE_ONCE(channel->closed, true);
	if (channel->leg.circuit)
		wake_circuit(channel);
	else
		channel_free(channel);
}

static int channel_check(struct hornet_leg *leg)
{
	struct channel *channel = to_channel(leg);
	bool aborted;

	if (!READ_ONCE(channel->closed))
		return 0;
	mutex_lock(&channel->shared->lock);
	aborted = !channel->complete;
	mutex_unlock(&channel->shared->lock);
	return aborted ? -ECONNRESET : 0;
}

/* Behind a limit on bandwidth, a window that has grown would only hold memory. */
static bool is_held_back(const struct channel *channel)
{
	const struct hornet_circuit *circuit = channel->leg.circuit;

	return hornet_bandwidth_limited(&circuit->circuits->node->relay->bandwidth) &&
	       !circuit->ending && bodies_in(&channel->rx) > channel->window / 2;
}

/*
 * Make up for what was consumed. As in TCP's slow start, the window doubles in a
 * round trip while it is what holds the channel back.
 */
static void grant_credit(struct channel *channel)
{
	struct hornet_shared *shared = channel->shared;
	unsigned int grant = channel->consumed, window = channel->window;
	ktime_t now = ktime_get();

	if (hornet_memory_tight(shared->circuits) || is_held_back(channel))
		grant -= min(grant / 2, window - HORNET_FIRST_WINDOW);
	else if (bodies_in(&channel->rx) < window / 4 &&
		 ktime_us_delta(now, channel->granted_at) <
		 max_t(u32, READ_ONCE(shared->rtt_us), MIN_RTT_US) / 2)
		grant += min(grant, HORNET_MAX_WINDOW - window);

	channel->window += grant - channel->consumed;
	channel->grant += grant;
	channel->consumed = 0;
	channel->granted_at = now;
	make_urgent(channel);
}

static int channel_read(struct hornet_leg *leg, struct hornet_body *bodies, unsigned int count)
{
	struct channel *channel = to_channel(leg);
	int result;

	mutex_lock(&channel->shared->lock);
	result = hornet_fifo_take(&channel->rx, bodies, count * HORNET_BODY_LEN) / HORNET_BODY_LEN;
	channel->consumed += result;
	if (channel->consumed >= channel->window / 4)
		grant_credit(channel);
	if (!result && !channel->rx.len && channel->complete)
		result = -ESHUTDOWN;
	mutex_unlock(&channel->shared->lock);
	return result;
}

static unsigned int channel_room(struct hornet_leg *leg)
{
	struct channel *channel = to_channel(leg);
	unsigned int room = MAX_QUEUED;

	mutex_lock(&channel->shared->lock);
	if (!channel->closed)
		room = min(room, channel->credit) - bodies_in(&channel->tx);
	mutex_unlock(&channel->shared->lock);
	return room;
}

static int channel_write(struct hornet_leg *leg, struct hornet_body *bodies, unsigned int count)
{
	struct channel *channel = to_channel(leg);
	struct hornet_shared *shared = channel->shared;
	int err = 0;

	mutex_lock(&shared->lock);
	if (channel->closed)
		goto unlock;
	err = hornet_fifo_put(&channel->tx, bodies, count * HORNET_BODY_LEN);
	if (err) {
		/* Part of a body must not go out before the abort. */
		make_unready(channel);
		hornet_fifo_purge(&channel->tx);
	} else if (RB_EMPTY_NODE(&channel->ready)) {
		make_ready(channel);
		hornet_shared_kick(shared);
	}
unlock:
	mutex_unlock(&shared->lock);
	return err;
}

static void channel_measure(struct hornet_leg *leg, struct hornet_load *load)
{
	const struct channel *channel = to_channel(leg);

	load->unread = hornet_fifo_len(&channel->rx);
	load->unsent = hornet_fifo_len(&channel->tx);
	load->memory = memory_of(channel);
	load->complete = READ_ONCE(channel->complete);
}

static bool channel_shutdown(struct hornet_leg *leg)
{
	struct channel *channel = to_channel(leg);
	bool closed;

	mutex_lock(&channel->shared->lock);
	channel->closing = true;
	if (!channel->tx.len)
		make_urgent(channel);
	closed = channel->closed;
	mutex_unlock(&channel->shared->lock);
	return closed;
}

static void channel_release(struct hornet_leg *leg)
{
	struct channel *channel = to_channel(leg);
	struct hornet_shared *shared = channel->shared;

	mutex_lock(&shared->lock);
	leg->circuit = NULL;
	make_unready(channel);
	hornet_fifo_purge(&channel->tx);
	hornet_fifo_purge(&channel->rx);
	if (channel->closed) {
		channel_free(channel);
	} else if (channel->opening) {
		channel_close(channel);
	} else {
		set_lingering(channel, true);
		make_urgent(channel);
	}
	mutex_unlock(&shared->lock);
	hornet_shared_put(shared);
}

static const struct hornet_leg_ops channel_ops = {
	.transport = HORNET_TRANSPORT_SHARED,
	.check = channel_check,
	.read = channel_read,
	.room = channel_room,
	.write = channel_write,
	.measure = channel_measure,
	.shutdown = channel_shutdown,
	.release = channel_release,
};

/* With the connection's lock held. */
static struct channel *channel_create(struct hornet_shared *shared, u32 number)
{
	struct channel *channel = kzalloc(sizeof(*channel), GFP_KERNEL);

	if (!channel || xa_insert(&shared->channels, number, channel, GFP_KERNEL)) {
		kfree(channel);
		return NULL;
	}
	channel->leg.ops = &channel_ops;
	channel->shared = shared;
	channel->number = number;
	channel->credit = HORNET_FIRST_WINDOW;
	channel->window = HORNET_FIRST_WINDOW;
	channel->allowed = HORNET_FIRST_WINDOW;
	hornet_fifo_init(&channel->tx);
	hornet_fifo_init(&channel->rx);
	INIT_LIST_HEAD(&channel->urgent);
	RB_CLEAR_NODE(&channel->ready);
	return channel;
}

bool hornet_channel_open(struct hornet_shared *shared, struct hornet_circuit *circuit,
			 const struct hornet_opening *opening)
{
	struct hornet_opening *copy = kmemdup(opening, sizeof(*opening), GFP_KERNEL);
	struct channel *channel = NULL;

	mutex_lock(&shared->lock);
	if (copy && !shared->ended && (shared->number + 1) % HORNET_NUMBER_CALLED)
		channel = channel_create(shared, ++shared->number);
	if (channel) {
		channel->opening = copy;
		kref_get(&shared->ref);
		hornet_circuit_attach(circuit, HORNET_BACKWARD, &channel->leg);
		make_urgent(channel);
	} else {
		kfree(copy);
	}
	mutex_unlock(&shared->lock);
	return channel;
}

/* The lock is let go meanwhile. Only this work closes a channel that the other end opened. */
static int input_open(struct hornet_shared *shared, struct hornet_frame_content *content)
{
	u32 number = be32_to_cpu(content->circuit);
	struct hornet_circuit *circuit;
	struct channel *channel;

	if (number <= shared->far_number || ((number ^ shared->far_number) & HORNET_NUMBER_CALLED))
		return -EPROTO;
	shared->far_number = number;
	channel = channel_create(shared, number);
	if (!channel)
		return -ENOMEM;

	mutex_unlock(&shared->lock);
	circuit = hornet_circuit_open(shared->circuits, shared->neighbour, &content->opening);
	if (circuit) {
		kref_get(&shared->ref);
		hornet_circuit_attach(circuit, HORNET_FORWARD, &channel->leg);
		hornet_circuit_start(circuit);
	}
	mutex_lock(&shared->lock);

	if (!circuit) {
		channel->refused = true;
		shared->refusals++;
		make_urgent(channel);
	}
	return 0;
}

static int input(struct channel *channel, const struct hornet_frame_content *content)
{
	u32 value = be32_to_cpu(content->value);

	switch (content->kind) {
	case HORNET_FRAME_DATA:
		if (!channel->allowed)
			return -EPROTO;
		channel->allowed--;
		if (!channel->leg.circuit)
			return 0;
		return hornet_fifo_put(&channel->rx, &content->body, HORNET_BODY_LEN);
	case HORNET_FRAME_CREDIT:
		if (value > HORNET_MAX_WINDOW - channel->credit)
			return -EPROTO;
		channel->credit += value;
		return 0;
	default:
		return 0;
	}
}

int hornet_channels_input(struct hornet_shared *shared, struct hornet_frame *frames,
			  unsigned int count)
{
	int err = 0;

	mutex_lock(&shared->lock);
	for (unsigned int i = 0; i < count && !err; i++) {
		struct hornet_frame_content *content = &frames[i].content;
		struct channel *channel;

		if (content->kind == HORNET_FRAME_HELLO)
			err = -EPROTO;
		else if (content->kind == HORNET_FRAME_OPEN)
			err = input_open(shared, content);
		if (content->kind < HORNET_FRAME_DATA || content->kind > HORNET_FRAME_CLOSE)
			continue;
		channel = xa_load(&shared->channels, be32_to_cpu(content->circuit));
		if (!channel || channel->opening)
			continue;

		if (content->kind == HORNET_FRAME_CLOSE) {
			WRITE_ONCE(channel->complete, !(content->flags & HORNET_FLAG_ABORT));
			channel_close(channel);
			continue;
		}
		err = input(channel, content);
		/* Once for a run of data. */
		if (i + 1 == count || frames[i + 1].content.kind != HORNET_FRAME_DATA ||
		    frames[i + 1].content.circuit != content->circuit)
			wake_circuit(channel);
	}
	mutex_unlock(&shared->lock);
	return err;
}

/* False if it turns out to have nothing to say. */
static bool output_urgent(struct channel *channel, struct hornet_frame *frame)
{
	bool orderly = channel->leg.circuit && channel->closing && !channel->tx.len;

	if (channel->opening) {
		hornet_frame_init(frame, HORNET_FRAME_OPEN, 0, channel->number, 0);
		frame->content.opening = *channel->opening;
		kfree(channel->opening);
		channel->opening = NULL;
		/* It keeps its place, if it has more to say. */
		if (!orderly)
			list_del_init(&channel->urgent);
		return true;
	}
	if (orderly || !channel->leg.circuit) {
		hornet_frame_init(frame, HORNET_FRAME_CLOSE, orderly ? 0 : HORNET_FLAG_ABORT,
				  channel->number, 0);
		channel_close(channel);
		return true;
	}

	list_del_init(&channel->urgent);
	if (!channel->grant)
		return false;
	hornet_frame_init(frame, HORNET_FRAME_CREDIT, 0, channel->number, channel->grant);
	channel->allowed += channel->grant;
	channel->grant = 0;
	return true;
}

static unsigned int output_data(struct channel *channel, struct hornet_frame *frames,
				unsigned int count)
{
	unsigned int before = bodies_in(&channel->tx);

	count = min3(count, before, (unsigned int)QUANTUM);
	for (unsigned int i = 0; i < count; i++) {
		hornet_frame_init(&frames[i], HORNET_FRAME_DATA, 0, channel->number, 0);
		hornet_fifo_take(&channel->tx, &frames[i].content.body, HORNET_BODY_LEN);
	}
	channel->credit -= count;
	channel->activity += count;

	make_unready(channel);
	if (channel->tx.len)
		make_ready(channel);
	else if (channel->closing)
		make_urgent(channel);
	/* Otherwise it was credit that held the circuit back, and more credit will wake it. */
	if (before > MAX_QUEUED / 2 && before - count <= MAX_QUEUED / 2)
		wake_circuit(channel);
	return count;
}

unsigned int hornet_channels_output(struct hornet_shared *shared, struct hornet_frame *frames,
				    unsigned int count)
{
	unsigned int done = 0;

	mutex_lock(&shared->lock);
	while (done < count) {
		struct channel *first, *quietest;

		first = list_first_entry_or_null(&shared->urgent, struct channel, urgent);
		quietest = rb_entry_safe(rb_first_cached(&shared->ready), struct channel, ready);
		if (first)
			done += output_urgent(first, frames + done);
		else if (quietest)
			done += output_data(quietest, frames + done, count - done);
		else
			break;
	}
	mutex_unlock(&shared->lock);
	return done;
}

void hornet_channels_end(struct hornet_shared *shared)
{
	struct channel *channel;
	unsigned long number;

	mutex_lock(&shared->lock);
	shared->ended = true;
	xa_for_each(&shared->channels, number, channel) {
		channel_close(channel);
		cond_resched();
	}
	mutex_unlock(&shared->lock);
}
