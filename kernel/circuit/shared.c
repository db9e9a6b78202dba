// SPDX-License-Identifier: GPL-2.0
/* The life of a shared connection, and the frames that it sends and receives. */
#include <linux/wait_bit.h>

#include "shared.h"

#define BATCH			(HORNET_SCRATCH_LEN / sizeof(struct hornet_frame))
#define MAX_CONNECTIONS		4	/* with one neighbour; then the oldest goes */
#define MAX_REFUSALS		256	/* unsent, at which it stops reading */

#define IDLE_TIME		(300 * HZ)	/* without circuits; the caller hangs up first */
#define CALLED_IDLE_TIME	(360 * HZ)
#define EXPIRED_KEY_TIME	(30 * HZ)
/* Both ends always read, so data that is not acknowledged for this long never will be. */
#define STALL_MS		30000
#define KEEPALIVE_IDLE		15

/*
 * What has gone to TCP can no longer be overtaken by a quiet circuit, so TCP gets
 * about 2 ms of it beyond what its window lets out.
 */
#define UNSENT_RATE_SHIFT	9
#define MIN_UNSENT		(4 * sizeof(struct hornet_frame))
#define MAX_UNSENT		SZ_128K

static struct hornet_links *links_of(const struct hornet_shared *shared)
{
	return shared->circuits->node->links;
}

static bool is_answer(struct hornet_shared *shared, struct hornet_frame *frame)
{
	return shared->tx.header.type && hornet_lane_greet(&shared->rx, links_of(shared), frame) &&
	       shared->rx.link_id == shared->neighbour->link_id &&
	       (frame->content.flags & HORNET_FLAG_ANSWER) &&
	       !memcmp(frame->content.hello_tag, shared->hello_tag, HORNET_TAG_LEN);
}

static int take_frames(struct hornet_shared *shared, struct hornet_frame *frames,
		       unsigned int count)
{
	if (!shared->greeted) {
		if (!is_answer(shared, frames))
			return -EPROTO;
		shared->greeted = true;
		frames++;
		count--;
	}

	while (count) {
		unsigned int opened = hornet_lane_open(&shared->rx, frames, count);
		int err = opened ? hornet_channels_input(shared, frames, opened) : -EPROTO;

		if (err)
			return err;
		frames += opened;
		count -= opened;
		if (frames[-1].content.kind == HORNET_FRAME_REKEY &&
		    !hornet_lane_follow(&shared->rx, links_of(shared), &frames[-1].content))
			return -EPROTO;
	}
	return 0;
}

/* Returns how many frames came, or an error. */
static int receive(struct hornet_shared *shared, struct hornet_frame *frames)
{
	struct hornet_node *node = shared->circuits->node;
	int count, err;

	if (READ_ONCE(shared->refusals) >= MAX_REFUSALS && !hornet_tcp_closed(shared->tcp))
		return 0;
	count = hornet_tcp_read(shared->tcp, frames, sizeof(*frames), BATCH);
	if (count <= 0)
		return count;
	err = take_frames(shared, frames, count);
	if (err)
		hornet_count(node, err == -ENOMEM ? HORNET_STAT_drop_no_memory :
						    HORNET_STAT_drop_frame);
	return err ?: count;
}

static int send_hello(struct hornet_shared *shared, struct hornet_frame *frame)
{
	int err = hornet_lane_take(&shared->tx, links_of(shared), shared->neighbour->link_id);

	if (err)
		return err;
	hornet_frame_init(frame, HORNET_FRAME_HELLO, shared->caller ? 0 : HORNET_FLAG_ANSWER, 0, 0);
	memcpy(frame->content.hello_tag, shared->hello_tag, HORNET_TAG_LEN);
	hornet_lane_seal(&shared->tx, frame, 1);
	if (shared->caller)
		memcpy(shared->hello_tag, frame->tag, HORNET_TAG_LEN);
	return hornet_tcp_write(shared->tcp, frame, sizeof(*frame));
}

static int send_rekey(struct hornet_shared *shared, struct hornet_frame *frame)
{
	struct hornet_tcp_lane *next = kmalloc(sizeof(*next), GFP_KERNEL);
	int err = 0;

	if (!next)
		return -ENOMEM;
	/* If the link has just lost its key, the old one serves until it has another. */
	if (!hornet_lane_take(next, links_of(shared), shared->neighbour->link_id)) {
		hornet_frame_init(frame, HORNET_FRAME_REKEY, 0, 0,
				  be32_to_cpu(next->header.receiver));
		frame->content.lane = next->header.lane;
		hornet_lane_seal(&shared->tx, frame, 1);
		shared->tx = *next;
		err = hornet_tcp_write(shared->tcp, frame, sizeof(*frame));
	}
	kfree_sensitive(next);
	return err;
}

/* Returns how many frames went, or an error. */
static int transmit(struct hornet_shared *shared, struct hornet_frame *frames)
{
	unsigned long soon = READ_ONCE(shared->tcp->sock->sk->sk_pacing_rate) >> UNSENT_RATE_SHIFT;
	unsigned int limit = clamp_t(unsigned long, soon, MIN_UNSENT, MAX_UNSENT);
	unsigned int count = hornet_tcp_room(shared->tcp, limit) / sizeof(*frames);

	if (!count)
		return 0;
	if (!shared->tx.header.type)
		return send_hello(shared, frames) ?: 1;
	if (hornet_lane_stale(&shared->tx, links_of(shared)))
		return send_rekey(shared, frames) ?: 1;

	count = hornet_channels_output(shared, frames, min_t(unsigned int, count, BATCH));
	if (!count)
		return 0;
	hornet_lane_seal(&shared->tx, frames, count);
	return hornet_tcp_write(shared->tcp, frames, count * sizeof(*frames)) ?: count;
}

static bool is_over(struct hornet_shared *shared)
{
	time64_t uptime = hornet_uptime(&shared->circuits->node->clock);
	unsigned long now = jiffies;

	if (READ_ONCE(shared->circuits->stopped) || READ_ONCE(shared->replaced) ||
	    READ_ONCE(shared->neighbour->lost))
		return true;
	if (!shared->greeted || !shared->tx.header.type)
		return time_after(now, shared->tcp->born + HORNET_CALL_TIME);

	if (uptime < min(shared->rx.ends, shared->tx.ends))
		shared->fresh_at = now;
	if (kref_read(&shared->ref) > 1)
		shared->busy_at = now;
	return time_after(now, shared->fresh_at + EXPIRED_KEY_TIME) ||
	       time_after(now, shared->busy_at + (shared->caller ? IDLE_TIME : CALLED_IDLE_TIME));
}

/* Positive if more remains to be done, and negative if the connection must end. */
static int run(struct hornet_shared *shared, struct hornet_frame *frames)
{
	if (is_over(shared) || hornet_tcp_flush(shared->tcp))
		return -ECONNRESET;
	WRITE_ONCE(shared->rtt_us, READ_ONCE(tcp_sk(shared->tcp->sock->sk)->srtt_us) >> 3);

	for (unsigned int round = 0; round < HORNET_ROUNDS; round++) {
		/* A stall here lets the circuits that were evicted free their memory first. */
		bool full = hornet_memory_full(shared->circuits);
		int sent = transmit(shared, frames);
		int got = sent < 0 || full ? 0 : receive(shared, frames);

		if (sent < 0 || got < 0)
			return -ECONNRESET;
		if (!sent && !got)
			return 0;
	}
	return 1;
}

static void shared_free(struct kref *ref)
{
	struct hornet_shared *shared = container_of(ref, struct hornet_shared, ref);

	xa_destroy(&shared->channels);
	kfree_sensitive(shared);
}

void hornet_shared_put(struct hornet_shared *shared)
{
	kref_put(&shared->ref, shared_free);
}

static void shared_end(struct hornet_shared *shared)
{
	struct hornet_circuits *circuits = shared->circuits;

	hornet_channels_end(shared);
	hornet_tcp_free(shared->tcp);
	memzero_explicit(&shared->rx, sizeof(shared->rx));
	memzero_explicit(&shared->tx, sizeof(shared->tx));

	mutex_lock(&circuits->lock);
	list_del(&shared->list);
	hornet_neighbour_put(shared->neighbour);
	WRITE_ONCE(circuits->connection_count, circuits->connection_count - 1);
	mutex_unlock(&circuits->lock);
	smp_mb(); /* as wake_up_var() asks */
	wake_up_var(circuits);

	/* Nothing kicks it now, but something may have while it ran. */
	cancel_work(&shared->work);
	hornet_shared_put(shared);
}

static void shared_work(struct work_struct *work)
{
	struct hornet_shared *shared = container_of(work, struct hornet_shared, work);
	struct hornet_frame *frames = mempool_alloc(hornet_scratch, GFP_KERNEL);
	int result = run(shared, frames);

	mempool_free(frames, hornet_scratch);
	if (result < 0)
		shared_end(shared);
	else if (result)
		hornet_shared_kick(shared);
}

static void shared_wake(void *shared)
{
	hornet_shared_kick(shared);
}

void hornet_shared_kick_all(struct hornet_neighbour *neighbour)
{
	struct hornet_shared *shared;

	list_for_each_entry(shared, &neighbour->connections, list)
		hornet_shared_kick(shared);
}

static struct hornet_shared *shared_alloc(struct hornet_circuits *circuits, bool caller)
{
	struct hornet_shared *shared = kzalloc(sizeof(*shared), GFP_KERNEL);

	if (!shared)
		return NULL;
	shared->circuits = circuits;
	shared->caller = caller;
	shared->greeted = !caller;
	shared->number = caller ? 0 : HORNET_NUMBER_CALLED;
	shared->far_number = shared->number ^ HORNET_NUMBER_CALLED;
	shared->fresh_at = jiffies;
	shared->busy_at = shared->fresh_at;
	kref_init(&shared->ref);
	INIT_WORK(&shared->work, shared_work);
	mutex_init(&shared->lock);
	xa_init(&shared->channels);
	INIT_LIST_HEAD(&shared->urgent);
	shared->ready = RB_ROOT_CACHED;
	return shared;
}

/* With hornet_circuits.lock held, which keeps @shared from being freed. It takes @tcp. */
static void shared_start(struct hornet_shared *shared, struct hornet_neighbour *neighbour,
			 struct hornet_tcp *tcp)
{
	struct hornet_circuits *circuits = shared->circuits;
	struct hornet_shared *other;
	unsigned int count = 1;

	list_for_each_entry_reverse(other, &neighbour->connections, list) {
		if (++count <= MAX_CONNECTIONS)
			continue;
		WRITE_ONCE(other->replaced, true);
		hornet_shared_kick(other);
	}
	shared->neighbour = neighbour;
	atomic_inc(&neighbour->users);
	list_add_tail(&shared->list, &neighbour->connections);
	WRITE_ONCE(circuits->connection_count, circuits->connection_count + 1);
	hornet_count(circuits->node, HORNET_STAT_connections_shared);

	shared->tcp = tcp;
	hornet_socket_option(tcp->sock, SOL_TCP, TCP_USER_TIMEOUT, STALL_MS);
	hornet_tcp_keepalive(tcp, KEEPALIVE_IDLE, 3, 5);
	hornet_tcp_watch(tcp, shared_wake, shared);
	hornet_shared_kick(shared);
}

static struct hornet_shared *call(struct hornet_circuits *circuits,
				  struct hornet_neighbour *neighbour)
{
	struct hornet_endpoint endpoint = {};
	struct hornet_shared *shared;
	struct hornet_link *link;
	struct hornet_tcp *tcp;

	rcu_read_lock();
	link = hornet_link_by_id(circuits->node->links, neighbour->link_id);
	if (link && rcu_access_pointer(link->active))
		hornet_link_endpoint(link, &endpoint);
	rcu_read_unlock();

	shared = endpoint.peer.family ? shared_alloc(circuits, true) : NULL;
	tcp = shared ? hornet_tcp_call(circuits->node, &endpoint.peer) : NULL;
	if (!tcp) {
		kfree(shared);
		return NULL;
	}
	shared_start(shared, neighbour, tcp);
	return shared;
}

void hornet_shared_extend(struct hornet_circuit *circuit, const struct hornet_opening *opening)
{
	struct hornet_neighbour *next = circuit->sides[HORNET_BACKWARD].neighbour;
	struct hornet_circuits *circuits = circuit->circuits;
	struct hornet_shared *shared;

	mutex_lock(&circuits->lock);
	if (circuits->stopped)
		goto unlock;
	/* The newest is the least likely to be left over from before a restart. */
	list_for_each_entry_reverse(shared, &next->connections, list)
		if (hornet_channel_open(shared, circuit, opening))
			goto unlock;
	shared = call(circuits, next);
	if (shared)
		hornet_channel_open(shared, circuit, opening);
unlock:
	mutex_unlock(&circuits->lock);
}

void hornet_shared_answer(struct hornet_circuits *circuits, struct hornet_tcp *tcp, void *hello)
{
	struct hornet_shared *shared = shared_alloc(circuits, false);
	struct hornet_neighbour *neighbour = NULL;
	struct hornet_frame *frame = hello;
	bool started = false;

	if (shared && hornet_lane_greet(&shared->rx, circuits->node->links, frame) &&
	    !(frame->content.flags & HORNET_FLAG_ANSWER))
		neighbour = hornet_neighbour_get(circuits, shared->rx.link_id);
	if (neighbour) {
		memcpy(shared->hello_tag, frame->tag, HORNET_TAG_LEN);
		mutex_lock(&circuits->lock);
		started = !circuits->stopped;
		if (started)
			shared_start(shared, neighbour, tcp);
		mutex_unlock(&circuits->lock);
		hornet_neighbour_put(neighbour);
	}
	if (started)
		return;
	hornet_count(circuits->node, HORNET_STAT_drop_caller);
	hornet_tcp_free(tcp);
	kfree_sensitive(shared);
}
