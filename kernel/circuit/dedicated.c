// SPDX-License-Identifier: GPL-2.0
/* The leg that is a TCP connection of its own. */
#include <net/ipv6.h>

#include "tcp.h"

#define MAX_UNSENT	SZ_64K
/* Of each of the socket's buffers, which TCP grows from small as the path needs. */
#define MAX_BUFFER	SZ_4M

/* For a neighbour that restarts before its link falls silent. Random, so as not to be counted. */
#define KEEPALIVE_IDLE	600

struct dedicated {
	struct hornet_leg leg;
	struct hornet_tcp *tcp;
	struct hornet_peer *peer;
	struct hornet_neighbour *neighbour;
};

static struct dedicated *to_dedicated(struct hornet_leg *leg)
{
	return container_of(leg, struct dedicated, leg);
}

static unsigned int memory_of(const struct hornet_tcp *tcp)
{
	const struct sock *sk = tcp->sock->sk;

	return atomic_read(&sk->sk_rmem_alloc) + READ_ONCE(sk->sk_wmem_queued) +
	       hornet_fifo_truesize(&tcp->unsent);
}

static void dedicated_wake(void *owner)
{
	struct dedicated *dedicated = owner;
	struct hornet_leg *leg = &dedicated->leg;

	hornet_circuit_charge(leg->circuit, leg->direction, memory_of(dedicated->tcp));
	hornet_circuit_kick(leg->circuit);
}

static void limit_buffers(struct sock *sk)
{
	if (READ_ONCE(sk->sk_rcvbuf) > MAX_BUFFER)
		sock_set_rcvbuf(sk, MAX_BUFFER / 2);
	if (READ_ONCE(sk->sk_sndbuf) > MAX_BUFFER) {
		lock_sock(sk);
		sk->sk_userlocks |= SOCK_SNDBUF_LOCK;
		WRITE_ONCE(sk->sk_sndbuf, MAX_BUFFER);
		release_sock(sk);
	}
}

static int dedicated_check(struct hornet_leg *leg)
{
	struct dedicated *dedicated = to_dedicated(leg);
	struct hornet_tcp *tcp = dedicated->tcp;

	if (READ_ONCE(dedicated->peer->closed) ||
	    (hornet_tcp_closed(tcp) && !hornet_tcp_complete(tcp)))
		return -ECONNRESET;
	if (hornet_tcp_connecting(tcp) && time_after(jiffies, tcp->born + HORNET_CALL_TIME))
		return -ETIMEDOUT;
	limit_buffers(tcp->sock->sk);
	return hornet_tcp_flush(tcp);
}

static int dedicated_read(struct hornet_leg *leg, struct hornet_body *bodies, unsigned int count)
{
	return hornet_tcp_read(to_dedicated(leg)->tcp, bodies, HORNET_BODY_LEN, count);
}

static unsigned int dedicated_room(struct hornet_leg *leg)
{
	return hornet_tcp_room(to_dedicated(leg)->tcp, MAX_UNSENT) / HORNET_BODY_LEN;
}

static int dedicated_write(struct hornet_leg *leg, struct hornet_body *bodies, unsigned int count)
{
	return hornet_tcp_write(to_dedicated(leg)->tcp, bodies, count * HORNET_BODY_LEN);
}

/* From @start to @end, which were read one after the other without the socket's lock. */
static unsigned int span(u32 start, u32 end)
{
	return after(end, start) ? end - start : 0;
}

static void dedicated_measure(struct hornet_leg *leg, struct hornet_load *load)
{
	const struct hornet_tcp *tcp = to_dedicated(leg)->tcp;
	const struct tcp_sock *tp = tcp_sk(tcp->sock->sk);

	load->memory = memory_of(tcp);
	load->complete = hornet_tcp_complete(tcp);
	load->unsent = hornet_fifo_len(&tcp->unsent);
	if (hornet_tcp_connecting(tcp))
		return;
	load->unread = span(READ_ONCE(tp->copied_seq), READ_ONCE(tp->rcv_nxt));
	if (!hornet_tcp_closed(tcp))
		load->unsent += span(READ_ONCE(tp->snd_una), READ_ONCE(tp->write_seq));
}

static bool dedicated_shutdown(struct hornet_leg *leg)
{
	struct hornet_tcp *tcp = to_dedicated(leg)->tcp;
	struct sock *sk = tcp->sock->sk;

	if (!hornet_tcp_connecting(tcp) && !tcp->unsent.len &&
	    !(READ_ONCE(sk->sk_shutdown) & SEND_SHUTDOWN))
		kernel_sock_shutdown(tcp->sock, SHUT_WR);
	/* Until the FIN is acknowledged, the last segments may have to be sent again. */
	return (1 << READ_ONCE(sk->sk_state)) & (TCPF_FIN_WAIT2 | TCPF_CLOSE);
}

static void dedicated_release(struct hornet_leg *leg)
{
	struct dedicated *dedicated = to_dedicated(leg);

	hornet_tcp_free(dedicated->tcp);
	atomic_dec(&dedicated->neighbour->dedicated);
	hornet_peer_put(dedicated->peer);
	kfree(dedicated);
}

static const struct hornet_leg_ops dedicated_ops = {
	.transport = HORNET_TRANSPORT_DEDICATED,
	.check = dedicated_check,
	.read = dedicated_read,
	.room = dedicated_room,
	.write = dedicated_write,
	.measure = dedicated_measure,
	.shutdown = dedicated_shutdown,
	.release = dedicated_release,
};

/* On success it takes @peer and @tcp. */
static bool attach(struct hornet_circuit *circuit, enum hornet_direction direction,
		   struct hornet_peer *peer, struct hornet_tcp *tcp)
{
	struct dedicated *dedicated = kzalloc(sizeof(*dedicated), GFP_KERNEL);

	if (!dedicated)
		return false;
	dedicated->leg.ops = &dedicated_ops;
	dedicated->tcp = tcp;
	dedicated->peer = peer;
	dedicated->neighbour = circuit->sides[direction].neighbour;
	atomic_inc(&dedicated->neighbour->dedicated);
	hornet_count(circuit->circuits->node, HORNET_STAT_connections_dedicated);

	hornet_tcp_keepalive(tcp, KEEPALIVE_IDLE + get_random_u16() % KEEPALIVE_IDLE, 10, 6);
	hornet_circuit_attach(circuit, direction, &dedicated->leg);
	hornet_tcp_watch(tcp, dedicated_wake, dedicated);
	return true;
}

void hornet_dedicated_call(struct hornet_circuit *circuit, struct hornet_peer *peer,
			   const struct hornet_opening *opening)
{
	struct hornet_tcp *tcp = hornet_tcp_call(circuit->circuits->node, &peer->endpoint);

	if (tcp && !hornet_tcp_write(tcp, opening, sizeof(*opening)) &&
	    attach(circuit, HORNET_BACKWARD, peer, tcp))
		return;
	if (tcp)
		hornet_tcp_free(tcp);
	hornet_peer_put(peer);
}

static struct hornet_peer *caller_of(struct hornet_circuits *circuits, struct hornet_tcp *tcp)
{
	union {
		struct sockaddr_storage storage;
		union hornet_sockaddr far;
	} name;
	struct in6_addr address;

	/* It has no name once it is reset, and then nothing to say either. */
	if (kernel_getpeername(tcp->sock, (struct sockaddr *)&name) < 0)
		return NULL;
	if (name.far.family == AF_INET)
		ipv6_addr_set_v4mapped(name.far.v4.sin_addr.s_addr, &address);
	else
		address = name.far.v6.sin6_addr;
	return hornet_peer_get(circuits, NULL, &address);
}

void hornet_dedicated_answer(struct hornet_circuits *circuits, struct hornet_tcp *tcp,
			     void *opening)
{
	struct hornet_peer *peer = caller_of(circuits, tcp);
	struct hornet_neighbour *previous = NULL;
	struct hornet_circuit *circuit = NULL;

	if (peer)
		previous = hornet_neighbour_named(circuits, peer->node_id);
	if (previous) {
		circuit = hornet_circuit_open(circuits, previous, opening);
		hornet_neighbour_put(previous);
	} else {
		hornet_count(circuits->node, HORNET_STAT_drop_caller);
	}

	if (!circuit || !attach(circuit, HORNET_FORWARD, peer, tcp)) {
		hornet_tcp_free(tcp);
		if (peer)
			hornet_peer_put(peer);
	}
	if (circuit)
		hornet_circuit_start(circuit);
}
