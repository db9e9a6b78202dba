// SPDX-License-Identifier: GPL-2.0
/* The end-to-end protocol of a stream: from bytes to bodies, and back. */
#include <linux/sched/mm.h>

#include "stream.h"

/* That a body which is not full may wait for more: after another such, and when corked. */
#define NAGLE_TIME	max(HZ / 200, 1)
#define CORK_TIME	(HZ / 5)

/* That the buffer has been full, or has not, before the other end is told. */
#define BUSY_TIME	(HZ / 4)

/* That data may go without an answer of any kind. */
#define SIGN_TIME	HZ

struct batch {
	struct hornet_body *bodies;
	unsigned int count, room;
};

/* NULL if the batch is full. */
static struct hornet_body *add_body(struct hornet_stream *stream, struct batch *batch,
				    enum hornet_body_type type, unsigned int len)
{
	struct hornet_body *body = &batch->bodies[batch->count];

	if (batch->count == batch->room)
		return NULL;
	batch->count++;
	body->head = (struct hornet_head) {
		.seq = cpu_to_be64(stream->tx_seq++),
		.type = type,
		.len = cpu_to_be16(len),
	};
	return body;
}

/*
 * The sender's pings wait behind its data, for as long as the path or the reader
 * is slow. So whoever takes data shows life, even with nothing to say.
 */
static bool sign_is_due(struct hornet_stream *stream)
{
	if (!stream->owes_sign)
		return false;
	if (time_after_eq(jiffies, stream->sign_at))
		return true;
	hornet_stream_arm(stream, stream->sign_at);
	return false;
}

static void add_signals(struct hornet_stream *stream, struct batch *batch)
{
	bool settled = time_after_eq(jiffies, stream->full_at + BUSY_TIME);
	struct hornet_body *pong;

	if (stream->said_busy)
		stream->owes_pong |= settled && !stream->full;
	else
		stream->owes_pong |= sign_is_due(stream);

	pong = stream->owes_pong ? add_body(stream, batch, HORNET_BODY_PONG, sizeof(u64)) : NULL;
	if (pong) {
		put_unaligned_be64(stream->rx_seq, pong->data);
		stream->owes_pong = false;
		stream->said_busy = false;
	}
	if (stream->full == stream->said_busy)
		return;
	if (!settled)
		hornet_stream_arm(stream, stream->full_at + BUSY_TIME);
	else if (stream->full && add_body(stream, batch, HORNET_BODY_BUSY, 0))
		stream->said_busy = true;
}

/* Every body costs 1024 bytes on the wire, so a run of small writes should share one. */
static bool should_hold(struct hornet_stream *stream)
{
	unsigned long until;

	if (stream->tx_shut)
		return false;
	if (!stream->holding)
		stream->held_at = jiffies;
	if (stream->options.cork || stream->more)
		until = stream->held_at + CORK_TIME;
	else if (!stream->options.nodelay && stream->sent_short)
		until = stream->short_at + NAGLE_TIME;
	else
		return false;

	stream->holding = time_before(jiffies, until);
	if (stream->holding)
		hornet_stream_arm(stream, until);
	return stream->holding;
}

static void add_data(struct hornet_stream *stream, struct batch *batch)
{
	struct sock *sk = stream->sk;
	bool blocked = sk && !hornet_stream_writable(stream, sk);

	while (stream->tx.len) {
		unsigned int len = min_t(unsigned int, stream->tx.len, HORNET_BODY_DATA_LEN);
		bool is_short = len < HORNET_BODY_DATA_LEN;
		struct hornet_body *body;

		if (is_short && should_hold(stream))
			break;
		body = add_body(stream, batch, HORNET_BODY_STREAM, len);
		if (!body)
			break;
		hornet_fifo_take(&stream->tx, body->data, len);
		stream->holding = false;
		stream->sent_short = is_short;
		stream->short_at = jiffies;
	}
	if (blocked && hornet_stream_writable(stream, sk))
		sk->sk_write_space(sk);
}

static void fill(struct hornet_stream *stream, struct batch *batch)
{
	if (stream->owes_accept && add_body(stream, batch, HORNET_BODY_ACCEPT, 0))
		stream->owes_accept = false;
	add_signals(stream, batch);
	add_data(stream, batch);

	if (hornet_stream_owes_end(stream) && !stream->tx.len &&
	    add_body(stream, batch, HORNET_BODY_END, 0)) {
		stream->end_sent = true;
		stream->end_seq = stream->tx_seq;
	}
	/* A close that lingers needs its ping to follow the end. */
	if (stream->owes_ping && (!stream->deaf || stream->end_sent) &&
	    add_body(stream, batch, HORNET_BODY_PING, 0))
		stream->owes_ping = false;

	if (batch->count)
		stream->owes_sign = false;
}

int hornet_stream_read(struct hornet_leg *leg, struct hornet_body *bodies, unsigned int count)
{
	struct hornet_stream *stream = container_of(leg, struct hornet_stream, leg);
	struct batch batch = { bodies, 0, count };
	const struct hornet_crypto *crypto;
	int err = 0;
	bool done;

	/* This work alone changes it while there is a circuit. The point reads it, unsealed. */
	if (unlikely(stream->owes_cookie) && count) {
		struct hornet_greeting *greeting = memset(bodies, 0, sizeof(*bodies));

		memcpy(greeting->cookie, stream->keys.cookie, sizeof(greeting->cookie));
		stream->owes_cookie = false;
		return 1;
	}

	mutex_lock(&stream->lock);
	done = stream->orphan && !hornet_stream_unsent(stream) && !stream->owes_accept;
	if (!done && stream->state == HORNET_STREAM_OPEN)
		fill(stream, &batch);
	/*
	 * A reset follows what can leave at once, which TCP would have sent already. It
	 * always follows the accept, or the source would blame the path and call again.
	 */
	if ((done || stream->resetting) && !stream->owes_accept)
		err = stream->tx.len ? -ECONNRESET : -ESHUTDOWN;
	mutex_unlock(&stream->lock);
	if (!batch.count)
		return err;

	crypto = hornet_crypto_begin();
	for (unsigned int i = 0; i < batch.count; i++)
		hornet_body_seal(crypto, stream->keys.tx, &bodies[i].head, &bodies[i]);
	hornet_crypto_end(crypto);
	return batch.count;
}

unsigned int hornet_stream_room(struct hornet_leg *leg)
{
	struct hornet_stream *stream = container_of(leg, struct hornet_stream, leg);
	unsigned int limit, room;

	mutex_lock(&stream->lock);
	limit = hornet_stream_rx_limit(stream->sk);
	room = DIV_ROUND_UP(limit - (stream->end_received ? 0 : min(stream->rx.len, limit)),
			    HORNET_BODY_DATA_LEN);
	if (stream->full != !room) {
		stream->full = !room;
		stream->full_at = jiffies;
		stream->heard_at = stream->full_at;
		hornet_stream_arm(stream, stream->full_at + BUSY_TIME);
	}
	mutex_unlock(&stream->lock);
	return room;
}

/* -EBADMSG if it may not come now. */
static int take_body(struct hornet_stream *stream, const struct hornet_body *body)
{
	if (!hornet_stream_head_valid(&body->head, stream->rx_seq, stream->source))
		return -EBADMSG;
	stream->rx_seq++;

	switch (body->head.type) {
	case HORNET_BODY_STREAM:
		if (stream->end_received)
			return -EBADMSG;
		if (!stream->owes_sign)
			stream->sign_at = jiffies + SIGN_TIME;
		stream->owes_sign = true;
		stream->sent_short = false;
		if (!stream->deaf)
			return hornet_fifo_put(&stream->rx, body->data,
					       be16_to_cpu(body->head.len));
		return stream->resetting ? 0 : -ECONNRESET;
	case HORNET_BODY_END:
		if (stream->end_received)
			return -EBADMSG;
		/* A reader that sees this without the lock sees all the data. */
		smp_store_release(&stream->end_received, true);
		break;
	case HORNET_BODY_PING:
		stream->owes_pong = true;
		break;
	case HORNET_BODY_PONG:
		stream->far_busy = false;
		if (stream->end_sent && get_unaligned_be64(body->data) >= stream->end_seq)
			WRITE_ONCE(stream->delivered, true);
		break;
	case HORNET_BODY_BUSY:
		stream->far_busy = true;
		break;
	}
	return 0;
}

static int take_bodies(struct hornet_stream *stream, const struct hornet_body *bodies,
		       unsigned int count)
{
	bool ended = stream->end_received, delivered = stream->delivered;
	unsigned int len = stream->rx.len;
	struct sock *sk = stream->sk;
	int err = 0;

	for (unsigned int i = 0; i < count && !err; i++)
		err = take_body(stream, &bodies[i]);
	stream->heard_at = jiffies;
	stream->probes = 0;
	/* The keepalive's deadline has moved, or it applies again. */
	if (stream->options.keepalive)
		hornet_stream_arm(stream, stream->heard_at + stream->options.keep_idle * HZ);

	if (!sk)
		return err;
	if (stream->end_received != ended || stream->delivered != delivered) {
		sk->sk_state_change(sk);
		sk_wake_async(sk, SOCK_WAKE_WAITD, stream->tx_shut ? POLL_HUP : POLL_IN);
	} else if (stream->rx.len != len) {
		sk->sk_data_ready(sk);
	}
	return err;
}

int hornet_stream_write(struct hornet_leg *leg, struct hornet_body *bodies, unsigned int count)
{
	struct hornet_stream *stream = container_of(leg, struct hornet_stream, leg);
	const struct hornet_crypto *crypto;
	struct mem_cgroup *memcg;
	unsigned int intact = 0;
	int err;

	crypto = hornet_crypto_begin();
	while (intact < count && hornet_body_open(crypto, stream->keys.rx, &bodies[intact]))
		intact++;
	hornet_crypto_end(crypto);

	/* This work alone changes rx_seq while there is a circuit. */
	if (intact && stream->source && !stream->rx_seq &&
	    hornet_stream_head_valid(&bodies->head, 0, true) && !hornet_stream_dialed(stream))
		return -ECONNRESET;

	mutex_lock(&stream->lock);
	memcg = set_active_memcg(stream->memcg);
	err = take_bodies(stream, bodies, intact);
	set_active_memcg(memcg);
	if (err == -EBADMSG || (!err && intact < count)) {
		hornet_count(stream->node, err ? HORNET_STAT_drop_body : HORNET_STAT_drop_damaged);
		stream->reason = HORNET_REASON_DAMAGED;
		err = -EBADMSG;
	}
	mutex_unlock(&stream->lock);
	return err;
}
