// SPDX-License-Identifier: GPL-2.0
/*
 * The source's side of opening a stream. A flow asks hornetd for setups, as it
 * does for datagrams, until one of them gives a circuit that is accepted.
 */
#include "stream.h"

/* With hornet_flows.lock held. */
static struct hornet_flow *flow_of(struct sock *sk)
{
	if (!sk)
		return NULL;
	return list_first_entry_or_null(&hornet_sk(sk)->sink.flows, struct hornet_flow, of_sink);
}

int hornet_circuit_describe(struct hornet_circuit *circuit, const struct hornet_sock *hsk, u16 port)
{
	if (circuit->ending)
		return 0;
	circuit->ending = kzalloc(sizeof(*circuit->ending), GFP_KERNEL);
	if (!circuit->ending)
		return -ENOMEM;
	circuit->ending->payer = hsk->sink.payer;
	circuit->ending->port = port;
	memcpy(circuit->ending->identity, hsk->peer.shn_addr, HORNET_ADDR_LEN);
	return 0;
}

/* False if the circuit of an earlier connect() is still on its way out. */
static bool attach(struct sock *sk, struct hornet_circuit *circuit,
		   const struct hornet_stream_keys *keys)
{
	struct hornet_stream *stream = hornet_stream_sk(sk)->stream;
	bool vacant;

	mutex_lock(&stream->lock);
	vacant = !stream->leg.circuit;
	if (vacant) {
		stream->source = true;
		hornet_stream_attach(stream, circuit, HORNET_FORWARD, keys);
	}
	mutex_unlock(&stream->lock);
	return vacant;
}

struct hornet_circuit *hornet_circuit_begin(struct hornet_circuits *circuits, kuid_t user,
					    const struct hornet_session *session,
					    const u8 *first_hop)
{
	struct hornet_neighbour *next = hornet_neighbour_named(circuits, first_hop);
	struct hornet_circuit *circuit;

	if (!next)
		return ERR_PTR(-ENOBUFS);
	circuit = hornet_circuit_create(circuits, NULL, user, next, &session->source->forward);
	hornet_neighbour_put(next);
	return circuit;
}

void hornet_circuit_launch(struct hornet_circuit *circuit, const struct hornet_session *session)
{
	struct hornet_opening opening = { hornet_chdr(HORNET_CELL_OPENING, 0), session->ahdr };

	circuit->ending->path = session->source->forward_path;
	hornet_circuit_extend(circuit, &opening);
}

int hornet_stream_dial(struct hornet_flow *flow, const struct hornet_session *session,
		       const u8 *first_hop, const u8 *cookie)
{
	struct hornet_sink *sink = rcu_dereference_protected(flow->sink,
							     lockdep_is_held(&flow->flows->lock));
	struct hornet_sock *hsk = container_of(sink, struct hornet_sock, sink);
	struct hornet_circuit *circuit;
	struct hornet_stream_keys keys;
	int err;

	circuit = hornet_circuit_begin(hsk->node->circuits, sink->payer, session, first_hop);
	if (circuit == ERR_PTR(-ENOBUFS))
		hornet_flow_fail(flow, HORNET_REASON_LIMIT);
	if (IS_ERR(circuit))
		return PTR_ERR(circuit);

	err = hornet_stream_keys_derive(&keys, session, cookie) ?:
	      hornet_circuit_describe(circuit, hsk, flow->port);
	if (!err && attach(&hsk->inet.sk, circuit, &keys)) {
		flow->tried = session->source->forward_path;
		flow->opening = true;
		hornet_circuit_launch(circuit, session);
	}
	hornet_circuit_start(circuit);
	memzero_explicit(&keys, sizeof(keys));
	return err;
}

bool hornet_stream_dialed(struct hornet_stream *stream)
{
	struct hornet_flows *flows = stream->node->flows;
	bool wanted;

	mutex_lock(&flows->lock);
	mutex_lock(&stream->lock);
	wanted = stream->state == HORNET_STREAM_CONNECTING && !stream->resetting;
	if (wanted) {
		struct hornet_sock *hsk = hornet_sk(stream->sk);

		spin_lock(&hsk->name_lock);
		hsk->connected = true;
		spin_unlock(&hsk->name_lock);
		hornet_stream_set_state(stream, HORNET_STREAM_OPEN);
	}
	mutex_unlock(&stream->lock);
	if (wanted && flow_of(stream->sk))
		hornet_flow_end(flow_of(stream->sk));
	mutex_unlock(&flows->lock);
	return wanted;
}

void hornet_stream_undial(struct hornet_stream *stream)
{
	struct hornet_flows *flows = stream->node->flows;
	struct hornet_flow *flow;
	bool wanted;

	mutex_lock(&flows->lock);
	mutex_lock(&stream->lock);
	WRITE_ONCE(stream->leg.circuit, NULL);
	wanted = stream->state == HORNET_STREAM_CONNECTING && !stream->resetting;
	mutex_unlock(&stream->lock);

	/* The next tick asks for another path. Within this node there is none. */
	flow = flow_of(stream->sk);
	if (flow)
		flow->opening = false;
	else if (wanted)
		hornet_stream_cancel(stream->sk, READ_ONCE(stream->node->stopped) ?
				     HORNET_REASON_NO_NODE : HORNET_REASON_REFUSED);
	mutex_unlock(&flows->lock);
}

void hornet_stream_cancel(struct sock *sk, enum hornet_reason reason)
{
	struct hornet_stream *stream = hornet_stream_sk(sk)->stream;

	if (flow_of(sk))
		hornet_flow_end(flow_of(sk));
	mutex_lock(&stream->lock);
	if (stream->state == HORNET_STREAM_CONNECTING) {
		hornet_sock_fail(hornet_sk(sk), reason);
		stream->resetting = true;
		if (stream->leg.circuit)
			hornet_circuit_abort(stream->leg.circuit);
		hornet_stream_set_state(stream, HORNET_STREAM_IDLE);
	}
	mutex_unlock(&stream->lock);
}

/* Its flow has failed, or the node has stopped. */
static void sink_fail(struct hornet_sink *sink, enum hornet_reason reason)
{
	struct hornet_sock *hsk = container_of(sink, struct hornet_sock, sink);
	struct sock *sk = &hsk->inet.sk;

	if (sk->sk_state == TCP_LISTEN) {
		hornet_sock_fail(hsk, reason);
		hornet_stream_unlisten(sk);
	} else {
		hornet_stream_cancel(sk, reason);
	}
}

const struct hornet_sink_ops hornet_stream_sink_ops = {
	.stream = true,
	.fail = sink_fail,
};

/* To this node's own identity: a circuit between two sockets, with no hop. */
static enum hornet_reason dial_self(struct hornet_sock *hsk)
{
	static const struct hornet_layers no_layers;
	struct hornet_address address = { .port = ntohs(hsk->peer.shn_port) };
	struct hornet_stream_keys keys = {};
	struct hornet_circuit *circuit;
	int err;

	circuit = hornet_circuit_create(hsk->node->circuits, NULL, hsk->sink.payer, NULL,
					&no_layers);
	if (IS_ERR(circuit))
		return HORNET_REASON_LIMIT;
	get_random_bytes(keys.tx, sizeof(keys.tx));
	memcpy(keys.rx, keys.tx, sizeof(keys.rx));

	err = hornet_circuit_describe(circuit, hsk, address.port) ?:
	      hornet_stream_arrive(circuit, HORNET_BACKWARD, &address, &keys);
	if (!err && !attach(&hsk->inet.sk, circuit, &keys))
		err = -EBUSY;
	hornet_circuit_start(circuit);
	memzero_explicit(&keys, sizeof(keys));

	if (err == -ECONNREFUSED)
		return HORNET_REASON_REFUSED;
	if (err == -ENOBUFS)
		return HORNET_REASON_BUSY;
	return err ? HORNET_REASON_LIMIT : HORNET_REASON_NONE;
}

/* With hornet_flows.lock held. */
static int start(struct socket *sock, const void *addr, int len)
{
	struct hornet_stream *stream = hornet_stream_of(sock);
	struct hornet_sock *hsk = hornet_sk(sock->sk);
	enum hornet_reason reason = HORNET_REASON_NONE;
	struct sockaddr_hornet peer;
	struct hornet_flow *flow;
	int err;

	err = hornet_peer_import(hsk, addr, len, &peer);
	if (err)
		return err;
	if (peer.shn_kind == HORNET_ADDR_PEER)
		return -EINVAL;
	if (READ_ONCE(hsk->node->stopped))
		return hornet_sock_reason(hsk, HORNET_REASON_NO_NODE);
	if (hornet_user_is_full(hsk))
		return hornet_sock_reason(hsk, HORNET_REASON_LIMIT);
	spin_lock(&hsk->name_lock);
	hsk->peer = peer;
	spin_unlock(&hsk->name_lock);

	if (hornet_is_own(hsk->node, peer.shn_addr)) {
		reason = dial_self(hsk);
	} else {
		flow = hornet_flow_open(hsk->node->flows, &hsk->sink, &peer, &hsk->wishes);
		if (flow == ERR_PTR(-ENOBUFS))
			return hornet_sock_reason(hsk, HORNET_REASON_LIMIT);
		if (IS_ERR(flow))
			return PTR_ERR(flow);
		flow->pinned = true;
	}

	WRITE_ONCE(sock->sk->sk_err, 0);
	sock->state = SS_CONNECTING;
	mutex_lock(&stream->lock);
	hornet_stream_set_state(stream, HORNET_STREAM_CONNECTING);
	mutex_unlock(&stream->lock);
	/* As from another node, a refusal comes after EINPROGRESS. */
	if (reason)
		hornet_stream_cancel(sock->sk, reason);
	return -EINPROGRESS;
}

/* With hornet_flows.lock held. As with TCP, one call learns how an attempt ended. */
static int conclude(struct socket *sock)
{
	enum hornet_stream_state state = READ_ONCE(hornet_stream_of(sock)->state);

	if (state == HORNET_STREAM_CONNECTING)
		return -EALREADY;
	if (state == HORNET_STREAM_IDLE) {
		sock->state = SS_UNCONNECTED;
		return sock_error(sock->sk) ?: -ECONNABORTED;
	}
	sock->state = SS_CONNECTED;
	return 0;
}

int hornet_stream_connect(struct socket *sock, hornet_sockaddr_t *addr, int len, int flags)
{
	struct hornet_stream *stream = hornet_stream_of(sock);
	long timeo = sock_sndtimeo(sock->sk, flags & O_NONBLOCK);
	struct mutex *lock = &stream->node->flows->lock;
	int err, waited;

	mutex_lock(lock);
	if (sock->state == SS_CONNECTED || sock->sk->sk_state == TCP_LISTEN)
		err = -EISCONN;
	else if (sock->state == SS_CONNECTING)
		err = conclude(sock);
	else
		err = start(sock, addr, len);
	mutex_unlock(lock);

	while (err == -EINPROGRESS || err == -EALREADY) {
		waited = hornet_stream_wait(sock->sk, &timeo,
					    READ_ONCE(stream->state) != HORNET_STREAM_CONNECTING);
		if (waited)
			return waited == -EAGAIN ? err : waited;
		mutex_lock(lock);
		err = conclude(sock);
		mutex_unlock(lock);
	}
	return err;
}
