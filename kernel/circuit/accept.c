// SPDX-License-Identifier: GPL-2.0
/* The destination's side of opening a stream: listening, the backlog, and accept(). */
#include <linux/sched/mm.h>

#include "stream.h"

/* Streams past a full backlog. They are not accepted end to end until it has room. */
#define MAX_WAITING	1024

static struct hornet_stream *first_of(struct list_head *list)
{
	return list_first_entry_or_null(list, struct hornet_stream, queued);
}

static void discard(struct hornet_stream *stream)
{
	list_del(&stream->queued);
	mutex_lock(&stream->lock);
	hornet_stream_abandon(stream, true);
	mutex_unlock(&stream->lock);
	hornet_stream_put(stream);
}

/* Move streams into the backlog while it has room. Those that died waiting never were. */
static void admit(struct sock *sk)
{
	struct hornet_stream_sock *listener = hornet_stream_sk(sk);
	struct hornet_stream *stream;

	while (!sk_acceptq_is_full(sk) && (stream = first_of(&listener->waiting))) {
		bool alive;

		mutex_lock(&stream->lock);
		alive = stream->state == HORNET_STREAM_WAITING && stream->leg.circuit;
		if (alive) {
			stream->owes_accept = true;
			hornet_stream_set_state(stream, HORNET_STREAM_OPEN);
			hornet_stream_kick(stream);
		}
		mutex_unlock(&stream->lock);

		listener->waiting_count--;
		if (!alive) {
			discard(stream);
			continue;
		}
		list_move_tail(&stream->queued, &listener->ready);
		sk_acceptq_added(sk);
		sk->sk_data_ready(sk);
	}
}

static struct hornet_stream_sock *find_listener(struct hornet_node *node,
						const struct hornet_address *address)
{
	struct hornet_sock *hsk = hornet_port_find(node, SOCK_STREAM,
						   address->hidden ? address->identity : NULL,
						   address->port, get_random_u32());
	struct hornet_stream_sock *listener;
	struct hornet_stream *stream, *next;

	if (!hsk || (address->hidden && !hornet_service_find(node->flows, address->identity)))
		return ERR_PTR(-ECONNREFUSED);
	if (hornet_user_is_full(hsk))
		return ERR_PTR(-ENOBUFS);
	listener = hornet_stream_sk(&hsk->inet.sk);
	if (listener->waiting_count < MAX_WAITING)
		return listener;

	list_for_each_entry_safe(stream, next, &listener->waiting, queued) {
		if (READ_ONCE(stream->leg.circuit))
			continue;
		listener->waiting_count--;
		discard(stream);
	}
	return listener->waiting_count < MAX_WAITING ? listener : ERR_PTR(-ENOBUFS);
}

int hornet_stream_expect(struct hornet_node *node, const struct hornet_session *session,
			 const struct hornet_address *address, const u8 *cookie)
{
	if (!address->hidden && !hornet_is_own(node, address->identity))
		return -ECONNREFUSED;
	return PTR_ERR_OR_ZERO(find_listener(node, address)) ?:
	       hornet_ticket_add(node->circuits, session, address, cookie);
}

int hornet_stream_arrive(struct hornet_circuit *circuit, enum hornet_direction direction,
			 const struct hornet_address *address,
			 const struct hornet_stream_keys *keys)
{
	struct hornet_node *node = circuit->circuits->node;
	struct hornet_stream_sock *listener = find_listener(node, address);
	struct hornet_stream *stream;
	struct mem_cgroup *memcg;

	if (IS_ERR(listener))
		return PTR_ERR(listener);
	if (hornet_circuit_describe(circuit, &listener->hsk, address->port))
		return -ENOMEM;
	circuit->ending->serving = address->hidden;
	memcg = set_active_memcg(listener->stream->memcg);
	stream = hornet_stream_create(node);
	set_active_memcg(memcg);
	if (!stream)
		return -ENOMEM;

	mutex_lock(&listener->stream->lock);
	stream->options = listener->stream->options;
	mutex_unlock(&listener->stream->lock);
	stream->state = HORNET_STREAM_WAITING;
	hornet_stream_set_payer(stream, &listener->hsk);
	hornet_stream_attach(stream, circuit, direction, keys);

	list_add_tail(&stream->queued, &listener->waiting);
	listener->waiting_count++;
	admit(&listener->hsk.inet.sk);
	return 0;
}

void hornet_stream_unlisten(struct sock *sk)
{
	struct hornet_stream_sock *listener = hornet_stream_sk(sk);
	struct hornet_stream *stream;

	list_splice_init(&listener->waiting, &listener->ready);
	while ((stream = first_of(&listener->ready)))
		discard(stream);
	listener->waiting_count = 0;
	WRITE_ONCE(sk->sk_ack_backlog, 0);
	WRITE_ONCE(sk->sk_state, TCP_CLOSE);
	sk->sk_state_change(sk);
}

int hornet_stream_listen(struct socket *sock, int backlog)
{
	struct hornet_sock *hsk = hornet_sk(sock->sk);
	struct sock *sk = sock->sk;
	int err;

	mutex_lock(&hsk->node->flows->lock);
	if (sock->state != SS_UNCONNECTED)
		err = -EINVAL;
	else if (READ_ONCE(hsk->node->stopped))
		err = hornet_sock_reason(hsk, HORNET_REASON_NO_NODE);
	else
		err = hornet_port_ensure(hsk);
	if (!err) {
		WRITE_ONCE(sk->sk_max_ack_backlog, backlog);
		WRITE_ONCE(sk->sk_state, TCP_LISTEN);
		admit(sk);
	}
	mutex_unlock(&hsk->node->flows->lock);
	return err;
}

static void inherit(struct sock *sk, const struct sock *listener)
{
	sk->sk_sndbuf = READ_ONCE(listener->sk_sndbuf);
	sk->sk_rcvbuf = READ_ONCE(listener->sk_rcvbuf);
	sk->sk_rcvlowat = READ_ONCE(listener->sk_rcvlowat);
	sk->sk_sndtimeo = READ_ONCE(listener->sk_sndtimeo);
	sk->sk_rcvtimeo = READ_ONCE(listener->sk_rcvtimeo);
	sk->sk_lingertime = READ_ONCE(listener->sk_lingertime);
	sk->sk_reuse = listener->sk_reuse;
	sock_valbool_flag(sk, SOCK_LINGER, sock_flag(listener, SOCK_LINGER));
}

/* With hornet_flows.lock held. @new swaps its idle stream for the first that is ready. */
static void take_stream(struct sock *listener, struct socket *new)
{
	struct hornet_stream *stream = first_of(&hornet_stream_sk(listener)->ready);
	struct hornet_stream_sock *ssk = hornet_stream_sk(new->sk);
	struct hornet_sock *hsk = &ssk->hsk;

	list_del(&stream->queued);
	sk_acceptq_removed(listener);
	inherit(new->sk, listener);
	hsk->name = hornet_sk(listener)->name;
	hsk->peer.shn_kind = HORNET_ADDR_PEER;
	get_random_bytes(hsk->peer.shn_addr, HORNET_ADDR_LEN);
	hsk->connected = true;
	new->state = SS_CONNECTED;

	hornet_stream_put(ssk->stream);
	ssk->stream = stream;
	mutex_lock(&stream->lock);
	WRITE_ONCE(stream->sk, new->sk);
	hornet_stream_set_payer(stream, hsk);
	sock_valbool_flag(new->sk, SOCK_KEEPOPEN, stream->options.keepalive);
	if (stream->broken)
		new->sk->sk_err = stream->end_received ? EPIPE :
				  -hornet_sock_reason(hsk, stream->reason);
	hornet_stream_set_state(stream, stream->state);
	hornet_stream_kick(stream);
	mutex_unlock(&stream->lock);
	admit(listener);
}

int hornet_stream_accept(struct socket *sock, struct socket *new, HORNET_ACCEPT_ARGS)
{
	long timeo = sock_rcvtimeo(sock->sk, HORNET_ACCEPT_FLAGS & O_NONBLOCK);
	struct hornet_sock *hsk = hornet_sk(sock->sk);
	struct sock *sk = sock->sk;
	int err = 0;

	while (!err) {
		bool taken = false;

		if (READ_ONCE(hsk->node->stopped))
			return hornet_sock_reason(hsk, HORNET_REASON_NO_NODE);
		if (READ_ONCE(sk->sk_state) != TCP_LISTEN)
			return -EINVAL;
		if (!READ_ONCE(sk->sk_ack_backlog)) {
			err = hornet_stream_wait(sk, &timeo, READ_ONCE(sk->sk_ack_backlog) ||
						 READ_ONCE(sk->sk_state) != TCP_LISTEN);
			continue;
		}

		/* After a failure, the caller releases it. */
		if (!new->sk) {
			err = hornet_sock_create(hsk->node, new, &hornet_stream_type,
						 HORNET_ACCEPT_KERN);
			if (err)
				break;
		}
		mutex_lock(&hsk->node->flows->lock);
		taken = sk->sk_ack_backlog;
		if (taken)
			take_stream(sk, new);
		mutex_unlock(&hsk->node->flows->lock);
		if (taken)
			break;
	}
	return err;
}
