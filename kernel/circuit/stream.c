// SPDX-License-Identifier: GPL-2.0
/* The life of a stream: its states, its timer, its keepalive, and the ways that it ends. */
#include <linux/memcontrol.h>

#include "stream.h"

static const struct hornet_stream_options default_options = {
	.keep_idle = 7200,
	.keep_interval = 75,
	.keep_count = 9,
};

static struct hornet_stream *to_stream(struct hornet_leg *leg)
{
	return container_of(leg, struct hornet_stream, leg);
}

static void wake_all(struct hornet_stream *stream)
{
	struct sock *sk = stream->sk;

	if (!sk)
		return;
	sk->sk_state_change(sk);
	sk_wake_async(sk, SOCK_WAKE_IO, stream->state == HORNET_STREAM_OPEN ? POLL_OUT : POLL_HUP);
}

void hornet_stream_set_state(struct hornet_stream *stream, enum hornet_stream_state state)
{
	/* Who sees the new state without the lock sees the data and the error from before it. */
	smp_store_release(&stream->state, state);
	if (stream->sk)
		WRITE_ONCE(stream->sk->sk_state, state == HORNET_STREAM_OPEN ? TCP_ESTABLISHED :
			   state == HORNET_STREAM_CONNECTING ? TCP_SYN_SENT : TCP_CLOSE);
	wake_all(stream);
}

void hornet_stream_break(struct hornet_stream *stream, int err, enum hornet_stream_state state)
{
	bool report = stream->sk && !stream->broken;

	hornet_fifo_purge(&stream->tx);
	if (report)
		WRITE_ONCE(stream->sk->sk_err, err);
	WRITE_ONCE(stream->broken, true);
	/* Nobody is woken before this, so that no poll() finds the error without the hang-up. */
	hornet_stream_set_state(stream, state);
	if (report)
		sk_error_report(stream->sk);
}

/*
 * While it has a circuit, the limit on those bounds what it holds. In a backlog it
 * takes up no file, so even an empty one counts.
 */
void hornet_stream_count_unread(struct hornet_stream *stream)
{
	if (!stream->leg.circuit)
		hornet_unread_set(&stream->unread,
				  stream->rx.truesize + (stream->sk ? 0 : sizeof(*stream)));
}

void hornet_stream_set_payer(struct hornet_stream *stream, const struct hornet_sock *hsk)
{
	hornet_unread_set(&stream->unread, 0);
	stream->unread.user = hsk ? hsk->unread.user : NULL;
	hornet_stream_count_unread(stream);
}

static void stream_timer(struct work_struct *work)
{
	struct hornet_stream *stream = container_of(work, struct hornet_stream, timer.work);

	mutex_lock(&stream->lock);
	stream->armed = false;
	hornet_stream_kick(stream);
	mutex_unlock(&stream->lock);
}

void hornet_stream_arm(struct hornet_stream *stream, unsigned long when)
{
	if (stream->armed && time_before_eq(stream->armed_for, when))
		return;
	stream->armed = true;
	stream->armed_for = when;
	/* A long timer may fire an eighth late, so it is approached in steps. */
	mod_delayed_work(hornet_wq, &stream->timer, clamp_t(long, when - jiffies, 1, 2 * HZ));
}

/* While either end's buffer is full, a ping or its answer may wait behind data for ever. */
static int keep_alive(struct hornet_stream *stream)
{
	const struct hornet_stream_options *options = &stream->options;
	unsigned long now = jiffies, due;

	if (!options->keepalive || stream->state != HORNET_STREAM_OPEN || stream->full ||
	    stream->far_busy) {
		stream->heard_at = now;
		stream->probes = 0;
		return 0;
	}

	due = stream->heard_at +
	      (stream->probes ? options->keep_interval : options->keep_idle) * HZ;
	if (time_after_eq(now, due)) {
		if (stream->probes >= options->keep_count) {
			stream->reason = HORNET_REASON_KEEPALIVE;
			return -ETIMEDOUT;
		}
		stream->probes++;
		stream->owes_ping = true;
		stream->heard_at = now;
		due = now + options->keep_interval * HZ;
	}
	hornet_stream_arm(stream, due);
	return 0;
}

static int stream_check(struct hornet_leg *leg)
{
	struct hornet_leg *other = leg->circuit->sides[1 - leg->direction].leg;
	struct hornet_stream *stream = to_stream(leg);
	struct hornet_load load = {};
	int err;

	mutex_lock(&stream->lock);
	/* The close may wait behind data that is not being read. A writer need not. */
	if (other && stream->full && other->ops->transport != HORNET_TRANSPORT_SOCKET)
		other->ops->measure(other, &load);
	if (load.complete && stream->tx.len)
		hornet_stream_break(stream, EPIPE, stream->state);

	err = keep_alive(stream);
	mutex_unlock(&stream->lock);
	return err;
}

/* The node answers for the buffers only while no socket does. */
static void stream_measure(struct hornet_leg *leg, struct hornet_load *load)
{
	const struct hornet_stream *stream = to_stream(leg);

	load->unread = hornet_fifo_len(&stream->tx);
	if (READ_ONCE(stream->sk))
		return;
	load->unsent = hornet_fifo_len(&stream->rx);
	load->memory = hornet_fifo_truesize(&stream->tx) + hornet_fifo_truesize(&stream->rx);
	load->complete = READ_ONCE(stream->orphan);
}

static bool stream_shutdown(struct hornet_leg *leg)
{
	struct hornet_stream *stream = to_stream(leg);

	mutex_lock(&stream->lock);
	stream->far_gone = true;
	mutex_unlock(&stream->lock);
	return true;
}

/* Without its end, a stream is cut short however its circuit closed. */
static void lose_circuit(struct hornet_stream *stream)
{
	int err = 0;

	if (!stream->end_received) {
		if (READ_ONCE(stream->node->stopped))
			stream->reason = HORNET_REASON_NO_NODE;
		stream->reason = stream->reason ?: HORNET_REASON_RESET;
		if (stream->sk)
			hornet_sock_reason(hornet_sk(stream->sk), stream->reason);
		err = hornet_reason_errno(stream->reason);
	} else if (!stream->far_gone || stream->tx.len) {
		err = stream->reason == HORNET_REASON_KEEPALIVE ? ETIMEDOUT : EPIPE;
	} else if (!stream->tx_shut && !stream->broken) {
		/* As with TCP after the other end's close, it takes a write to find out. */
		wake_all(stream);
		return;
	}
	if (stream->state == HORNET_STREAM_WAITING) {
		hornet_fifo_purge(&stream->rx);
		stream->resetting = true;
	}
	if (err)
		hornet_stream_break(stream, err, HORNET_STREAM_CLOSED);
	else
		hornet_stream_set_state(stream, HORNET_STREAM_CLOSED);
}

static void stream_release(struct hornet_leg *leg)
{
	struct hornet_stream *stream = to_stream(leg);
	bool established;

	/* Only the circuit's work arms it. */
	cancel_delayed_work_sync(&stream->timer);

	mutex_lock(&stream->lock);
	established = stream->state == HORNET_STREAM_OPEN || stream->state == HORNET_STREAM_WAITING;
	memzero_explicit(&stream->keys, sizeof(stream->keys));
	if (established) {
		WRITE_ONCE(leg->circuit, NULL);
		lose_circuit(stream);
		hornet_stream_count_unread(stream);
	}
	mutex_unlock(&stream->lock);

	if (!established)
		hornet_stream_undial(stream);
	hornet_stream_put(stream);
}

static const struct hornet_leg_ops stream_ops = {
	.transport = HORNET_TRANSPORT_SOCKET,
	.check = stream_check,
	.read = hornet_stream_read,
	.room = hornet_stream_room,
	.write = hornet_stream_write,
	.measure = stream_measure,
	.shutdown = stream_shutdown,
	.release = stream_release,
};

void hornet_stream_attach(struct hornet_stream *stream, struct hornet_circuit *circuit,
			  enum hornet_direction direction, const struct hornet_stream_keys *keys)
{
	stream->keys = *keys;
	stream->owes_cookie = keys->hidden;
	/* A circuit that failed to open leaves these behind. */
	stream->reason = HORNET_REASON_NONE;
	stream->far_gone = false;
	stream->resetting = false;
	stream->armed = false;
	stream->rx_seq = 0;
	stream->heard_at = jiffies;
	kref_get(&stream->ref);
	hornet_circuit_attach(circuit, direction, &stream->leg);
}

void hornet_stream_abandon(struct hornet_stream *stream, bool reset)
{
	if (reset || stream->rx.len || stream->state != HORNET_STREAM_OPEN)
		stream->resetting = true;
	if (!stream->resetting)
		stream->tx_shut = true;
	hornet_fifo_purge(&stream->rx);
	hornet_stream_set_payer(stream, NULL);
	WRITE_ONCE(stream->sk, NULL);
	WRITE_ONCE(stream->orphan, true);
	stream->deaf = true;
	stream->options.keepalive = false;
	hornet_stream_kick(stream);
}

int hornet_stream_keys_derive(struct hornet_stream_keys *keys, const struct hornet_session *session,
			      const u8 *cookie)
{
	*keys = (struct hornet_stream_keys) { .hidden = cookie };
	if (cookie)
		memcpy(keys->cookie, cookie, sizeof(keys->cookie));
	return hornet_stream_key(keys->tx, session->tx_key) ?:
	       hornet_stream_key(keys->rx, session->rx_key);
}

struct hornet_stream *hornet_stream_create(struct hornet_node *node)
{
	struct hornet_stream *stream = kzalloc(sizeof(*stream), GFP_KERNEL_ACCOUNT);

	if (!stream)
		return NULL;
	stream->leg.ops = &stream_ops;
	stream->node = node;
	stream->memcg = get_mem_cgroup_from_mm(NULL);
	stream->options = default_options;
	kref_init(&stream->ref);
	INIT_DELAYED_WORK(&stream->timer, stream_timer);
	mutex_init(&stream->lock);
	hornet_fifo_init(&stream->tx);
	hornet_fifo_init(&stream->rx);
	return stream;
}

static void stream_free(struct kref *ref)
{
	struct hornet_stream *stream = container_of(ref, struct hornet_stream, ref);

	hornet_fifo_purge(&stream->tx);
	hornet_fifo_purge(&stream->rx);
	mem_cgroup_put(stream->memcg);
	kfree_sensitive(stream);
}

void hornet_stream_put(struct hornet_stream *stream)
{
	kref_put(&stream->ref, stream_free);
}
