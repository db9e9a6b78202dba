// SPDX-License-Identifier: GPL-2.0
/*
 * Kernel TCP connections. Their sockets hold no reference to the namespace, so
 * none may live on after its release: each ends with a reset, and whoever wants
 * its data delivered waits for the ACK first.
 */
#include <net/ipv6.h>

#include "tcp.h"

int hornet_socket_option(struct socket *sock, int level, int name, int value)
{
	return sock->ops->setsockopt(sock, level, name, KERNEL_SOCKPTR(&value), sizeof(value));
}

bool hornet_listen_address(const struct hornet_listen *listen, int family, u16 port,
			   union hornet_sockaddr *address)
{
	memset(address, 0, sizeof(*address));
	address->family = family;
	if (family == AF_INET) {
		address->v4.sin_port = htons(port);
		address->v4.sin_addr.s_addr = listen->v4;
		return listen->v4;
	}
	address->v6.sin6_port = htons(port);
	address->v6.sin6_addr = listen->v6;
	return !ipv6_addr_any(&listen->v6);
}

int hornet_socket_bind(struct socket *sock, union hornet_sockaddr *address)
{
	return kernel_bind(sock, (hornet_sockaddr_t *)address, sizeof(*address));
}

static void tcp_event(struct sock *sk)
{
	struct hornet_tcp *tcp = sk->sk_user_data;

	if (tcp)
		tcp->wake(tcp->owner);
}

static void tcp_writable(struct sock *sk)
{
	if (sk->sk_user_data && __sk_stream_is_writeable(sk, 1)) {
		clear_bit(SOCK_NOSPACE, &sk->sk_socket->flags);
		tcp_event(sk);
	}
}

void hornet_tcp_watch(struct hornet_tcp *tcp, hornet_tcp_wake_t *wake, void *owner)
{
	struct sock *sk = tcp->sock->sk;

	lock_sock(sk);
	tcp->wake = wake;
	tcp->owner = owner;
	sk->sk_user_data = wake ? tcp : NULL;
	/* Nobody sleeps on the socket, and once reset it calls none of these. */
	sk->sk_data_ready = tcp_event;
	sk->sk_state_change = tcp_event;
	sk->sk_write_space = tcp_writable;
	release_sock(sk);
}

struct hornet_tcp *hornet_tcp_adopt(struct socket *sock)
{
	struct hornet_tcp *tcp = kzalloc(sizeof(*tcp), GFP_KERNEL);

	sock_no_linger(sock->sk);
	if (!tcp) {
		sock_release(sock);
		return NULL;
	}
	tcp_sock_set_nodelay(sock->sk);
	tcp->sock = sock;
	tcp->born = jiffies;
	hornet_fifo_init(&tcp->unsent);
	return tcp;
}

struct hornet_tcp *hornet_tcp_call(struct hornet_node *node, const union hornet_sockaddr *peer)
{
	struct hornet_listen listen = hornet_setting(node, listen);
	union hornet_sockaddr address;
	struct hornet_tcp *tcp;
	struct socket *sock;
	int err = 0;

	if (sock_create_kern(node->net, peer->family, SOCK_STREAM, IPPROTO_TCP, &sock))
		return NULL;
	tcp = hornet_tcp_adopt(sock);
	if (!tcp)
		return NULL;

	if (hornet_listen_address(&listen, peer->family, 0, &address))
		err = hornet_socket_option(sock, SOL_IP, IP_BIND_ADDRESS_NO_PORT, 1) ?:
		      hornet_socket_bind(sock, &address);
	address = *peer;
	if (!err)
		err = kernel_connect(sock, (hornet_sockaddr_t *)&address, sizeof(address),
				     O_NONBLOCK);
	if (!err || err == -EINPROGRESS)
		return tcp;
	hornet_tcp_free(tcp);
	return NULL;
}

void hornet_tcp_keepalive(struct hornet_tcp *tcp, int idle, int interval, int count)
{
	struct sock *sk = tcp->sock->sk;

	tcp_sock_set_keepidle(sk, idle);
	tcp_sock_set_keepintvl(sk, interval);
	tcp_sock_set_keepcnt(sk, count);
	sock_set_keepalive(sk);
}

void hornet_tcp_free(struct hornet_tcp *tcp)
{
	hornet_tcp_watch(tcp, NULL, NULL);
	sock_release(tcp->sock);
	hornet_fifo_purge(&tcp->unsent);
	kfree(tcp);
}

static bool all_read(struct hornet_tcp *tcp)
{
	struct sock *sk = tcp->sock->sk;
	bool done;

	if (!hornet_tcp_complete(tcp) || tcp->partial_len)
		return false;
	lock_sock(sk);
	/* The FIN has a sequence number too. */
	done = tcp_sk(sk)->rcv_nxt - tcp_sk(sk)->copied_seq <= 1;
	release_sock(sk);
	return done;
}

int hornet_tcp_read(struct hornet_tcp *tcp, void *messages, unsigned int size, unsigned int count)
{
	unsigned int len = tcp->partial_len;
	struct sock *sk = tcp->sock->sk;
	int got;

	if (!count)
		return all_read(tcp) ? -ESHUTDOWN : 0;
	if (skb_queue_empty_lockless(&sk->sk_receive_queue) &&
	    !(READ_ONCE(sk->sk_shutdown) & RCV_SHUTDOWN))
		return 0;

	memcpy(messages, tcp->partial, len);
	do {
		struct kvec vec = { messages + len, size * count - len };
		struct msghdr msg = {};

		got = kernel_recvmsg(tcp->sock, &msg, &vec, 1, vec.iov_len, MSG_DONTWAIT);
		if (got > 0)
			len += got;
		else if (!got && !len && hornet_tcp_complete(tcp))
			return -ESHUTDOWN;
		else if (got != -EAGAIN)
			return -ECONNRESET;
	} while (got > 0 && len < size);

	tcp->partial_len = len % size;
	memcpy(tcp->partial, messages + len - tcp->partial_len, tcp->partial_len);
	return len / size;
}

unsigned int hornet_tcp_room(struct hornet_tcp *tcp, unsigned int limit)
{
	struct sock *sk = tcp->sock->sk;
	struct tcp_sock *tp = tcp_sk(sk);

	if (hornet_tcp_closed(tcp))
		return limit;
	if (hornet_tcp_connecting(tcp) || tcp->unsent.len)
		return 0;

	/* TCP_NOTSENT_LOWAT. The socket counts as writable with half of it free. */
	WRITE_ONCE(tp->notsent_lowat, limit);
	if (!__sk_stream_is_writeable(sk, 1)) {
		set_bit(SOCK_NOSPACE, &tcp->sock->flags);
		/* Pairs with tcp_check_space(), as in tcp_poll(). */
		smp_mb__after_atomic();
		if (!__sk_stream_is_writeable(sk, 1))
			return 0;
	}
	return limit - min(READ_ONCE(tp->write_seq) - READ_ONCE(tp->snd_nxt), limit / 2);
}

/* Returns how much is done with. The reader finds out that a connection has closed. */
static int send(struct hornet_tcp *tcp, const void *data, unsigned int len)
{
	struct msghdr msg = { .msg_flags = MSG_DONTWAIT | MSG_NOSIGNAL };
	struct kvec vec = { (void *)data, len };
	int sent;

	if (hornet_tcp_connecting(tcp))
		return 0;
	sent = kernel_sendmsg(tcp->sock, &msg, &vec, 1, len);
	if (sent < 0 && hornet_tcp_closed(tcp))
		return len;
	return sent == -EAGAIN ? 0 : sent;
}

int hornet_tcp_write(struct hornet_tcp *tcp, const void *data, unsigned int len)
{
	int sent = tcp->unsent.len ? 0 : send(tcp, data, len);

	return sent < 0 ? sent : hornet_fifo_put(&tcp->unsent, data + sent, len - sent);
}

int hornet_tcp_flush(struct hornet_tcp *tcp)
{
	unsigned int len;
	const void *data;

	while ((data = hornet_fifo_peek(&tcp->unsent, 0, &len))) {
		int sent = send(tcp, data, len);

		if (sent <= 0)
			return sent;
		hornet_fifo_take(&tcp->unsent, NULL, sent);
	}
	return 0;
}
