/* SPDX-License-Identifier: GPL-2.0 */
/* Kernel TCP connections that carry messages of a fixed size, and never block. */
#ifndef HORNET_TCP_H
#define HORNET_TCP_H

#include <net/tcp.h>

#include "circuit.h"
#include "fifo.h"

/* Something may have changed. With the socket locked, and perhaps in a softirq. */
typedef void hornet_tcp_wake_t(void *owner);

/* One thread at a time uses it. */
struct hornet_tcp {
	struct socket *sock;
	hornet_tcp_wake_t *wake;	/* the socket's lock, as is owner */
	void *owner;
	unsigned long born;
	struct list_head list;		/* for its owner */
	struct hornet_fifo unsent;	/* what the socket did not take */
	unsigned int partial_len;
	u8 partial[sizeof(struct hornet_frame)];	/* the start of the next message */
};

static inline bool hornet_tcp_connecting(const struct hornet_tcp *tcp)
{
	return (1 << READ_ONCE(tcp->sock->sk->sk_state)) & (TCPF_SYN_SENT | TCPF_SYN_RECV);
}

/* A FIN has come, so all that was sent can be read, whatever happens next. */
static inline bool hornet_tcp_complete(const struct hornet_tcp *tcp)
{
	return sock_flag(tcp->sock->sk, SOCK_DONE);
}

static inline bool hornet_tcp_closed(const struct hornet_tcp *tcp)
{
	return inet_sk_state_load(tcp->sock->sk) == TCP_CLOSE;
}

int hornet_socket_option(struct socket *sock, int level, int name, int value);
/* The node's address in @family, with @port. False if it has none in particular. */
bool hornet_listen_address(const struct hornet_listen *listen, int family, u16 port,
			   union hornet_sockaddr *address);
int hornet_socket_bind(struct socket *sock, union hornet_sockaddr *address);

/* It takes @sock, even if the result is NULL. */
struct hornet_tcp *hornet_tcp_adopt(struct socket *sock);
/* Start to connect. NULL if that fails at once. */
struct hornet_tcp *hornet_tcp_call(struct hornet_node *node, const union hornet_sockaddr *peer);
void hornet_tcp_watch(struct hornet_tcp *tcp, hornet_tcp_wake_t *wake, void *owner);
void hornet_tcp_keepalive(struct hornet_tcp *tcp, int idle, int interval, int count);
/* Reset the connection. No wake follows. */
void hornet_tcp_free(struct hornet_tcp *tcp);

/* Up to @count messages of @size bytes, or -ESHUTDOWN after the last. */
int hornet_tcp_read(struct hornet_tcp *tcp, void *messages, unsigned int size, unsigned int count);
/* How much to write, to leave at most @limit bytes unsent. Zero asks for a wake. */
unsigned int hornet_tcp_room(struct hornet_tcp *tcp, unsigned int limit);
int hornet_tcp_write(struct hornet_tcp *tcp, const void *data, unsigned int len);
/* Go on with what an earlier write left. */
int hornet_tcp_flush(struct hornet_tcp *tcp);

#endif
