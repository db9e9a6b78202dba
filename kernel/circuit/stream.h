/* SPDX-License-Identifier: GPL-2.0 */
/* Streams: the legs at the two ends of a circuit, and the sockets that use them. */
#ifndef HORNET_STREAM_H
#define HORNET_STREAM_H

#include <net/tcp_states.h>

#include "circuit.h"
#include "fifo.h"
#include "socket/socket.h"

enum hornet_stream_state {
	HORNET_STREAM_IDLE,		/* also that of a listener */
	HORNET_STREAM_CONNECTING,	/* with or without a circuit */
	HORNET_STREAM_WAITING,		/* for room in a listener's backlog */
	HORNET_STREAM_OPEN,
	HORNET_STREAM_CLOSED,
};

struct hornet_stream_keys {
	u8 tx[HORNET_KEY_LEN], rx[HORNET_KEY_LEN];
	bool hidden;			/* its circuit ends at a point, which needs the cookie */
	u8 cookie[HORNET_COOKIE_LEN];
};

/* Where a stream arrives. */
struct hornet_address {
	u8 identity[HORNET_ADDR_LEN];
	bool hidden;
	u16 port;
};

/* An accepted socket inherits these. */
struct hornet_stream_options {
	int nodelay, cork, keepalive;
	int keep_idle, keep_interval, keep_count;
};

/*
 * It is apart from its socket, so that one which is closed or not yet accepted
 * holds neither the namespace nor the module. Those who wait read it without the lock.
 */
struct hornet_stream {
	struct hornet_leg leg;
	struct hornet_node *node;
	struct mem_cgroup *memcg;	/* pays for what is received */
	struct kref ref;		/* of its socket or listener, and of its circuit */
	struct delayed_work timer;
	struct list_head queued;	/* on a listener; hornet_flows.lock */

	struct mutex lock;		/* protects the rest */
	struct sock *sk;		/* changes need hornet_flows.lock too */
	enum hornet_stream_state state;
	struct hornet_stream_options options;
	enum hornet_reason reason;	/* why it was cut short */
	bool source;
	struct hornet_stream_keys keys;	/* constant while it has a circuit */
	bool armed;
	unsigned long armed_for;

	/* Sending */
	struct hornet_fifo tx;
	u64 tx_seq, end_seq;
	bool tx_shut, end_sent;
	bool broken;			/* writes fail */
	bool more;			/* the last write promised more */
	bool holding, sent_short;	/* of a body that is not full */
	unsigned long held_at, short_at, sign_at;
	bool owes_cookie, owes_accept, owes_ping, owes_pong;
	bool owes_sign;			/* any body, by sign_at, since data has come */

	/* Receiving. Only the socket takes from rx, so it may copy without the lock. */
	struct hornet_fifo rx;
	struct hornet_unread unread;	/* of the user who has its socket or listener */
	u64 rx_seq;
	bool rx_shut, end_received;
	bool full, said_busy, far_busy;
	unsigned long full_at, heard_at;
	unsigned int probes;

	/* Closing */
	bool far_gone;			/* the other end has closed the circuit in order */
	bool deaf;			/* its socket is closed, or closing */
	bool orphan, resetting, delivered;
};

struct hornet_stream_sock {
	struct hornet_sock hsk;
	struct hornet_stream *stream;

	/* A listener's streams, oldest first. Protected by hornet_flows.lock. */
	struct list_head ready;		/* sk_ack_backlog of them */
	struct list_head waiting;
	unsigned int waiting_count;
};

static inline struct hornet_stream_sock *hornet_stream_sk(const struct sock *sk)
{
	return container_of(hornet_sk(sk), struct hornet_stream_sock, hsk);
}

static inline struct hornet_stream *hornet_stream_of(const struct socket *sock)
{
	return hornet_stream_sk(sock->sk)->stream;
}

/* As with TCP, half of a buffer's size is for overhead. */
static inline unsigned int hornet_stream_tx_limit(const struct sock *sk)
{
	return READ_ONCE(sk->sk_sndbuf) / 2;
}

static inline unsigned int hornet_stream_rx_limit(const struct sock *sk)
{
	return sk ? READ_ONCE(sk->sk_rcvbuf) / 2 : SZ_64K;
}

/* How much a reader waits for. */
static inline unsigned int hornet_stream_lowat(const struct sock *sk)
{
	return min_t(unsigned int, READ_ONCE(sk->sk_rcvlowat), hornet_stream_rx_limit(sk));
}

static inline bool hornet_stream_writable(const struct hornet_stream *stream, const struct sock *sk)
{
	return hornet_fifo_len(&stream->tx) <= hornet_stream_tx_limit(sk) / 2;
}

/* These three need its lock. A stream that lost data owes no end, since it must not look whole. */
static inline bool hornet_stream_owes_end(const struct hornet_stream *stream)
{
	return stream->state == HORNET_STREAM_OPEN && stream->tx_shut && !stream->end_sent &&
	       !stream->broken;
}

/* As with TCP, the end counts as one byte. */
static inline unsigned int hornet_stream_unsent(const struct hornet_stream *stream)
{
	return stream->tx.len + hornet_stream_owes_end(stream);
}

static inline void hornet_stream_kick(struct hornet_stream *stream)
{
	if (stream->leg.circuit)
		hornet_circuit_kick(stream->leg.circuit);
}

/* stream.c */
/* For the active memory cgroup, or else the caller's. */
struct hornet_stream *hornet_stream_create(struct hornet_node *node);
void hornet_stream_put(struct hornet_stream *stream);
/* With a @cookie it is a hidden service's stream. */
int hornet_stream_keys_derive(struct hornet_stream_keys *keys, const struct hornet_session *session,
			      const u8 *cookie);
/* The rest need its lock. */
void hornet_stream_attach(struct hornet_stream *stream, struct hornet_circuit *circuit,
			  enum hornet_direction direction, const struct hornet_stream_keys *keys);
void hornet_stream_set_state(struct hornet_stream *stream, enum hornet_stream_state state);
/* Enter @state, and make writes fail from now on. Only the first @err is reported. */
void hornet_stream_break(struct hornet_stream *stream, int err, enum hornet_stream_state state);
void hornet_stream_count_unread(struct hornet_stream *stream);
/* Charge the user of @hsk from now on, or with NULL nobody. */
void hornet_stream_set_payer(struct hornet_stream *stream, const struct hornet_sock *hsk);
/* Have the circuit run at @when, or sooner. */
void hornet_stream_arm(struct hornet_stream *stream, unsigned long when);
/* Nobody will use it again. After a @reset, only what need not wait is still sent. */
void hornet_stream_abandon(struct hornet_stream *stream, bool reset);

/* bodies.c: the operations of its leg that handle bodies */
int hornet_stream_read(struct hornet_leg *leg, struct hornet_body *bodies, unsigned int count);
unsigned int hornet_stream_room(struct hornet_leg *leg);
int hornet_stream_write(struct hornet_leg *leg, struct hornet_body *bodies, unsigned int count);

/* connect.c */
extern const struct hornet_sink_ops hornet_stream_sink_ops;
int hornet_stream_connect(struct socket *sock, hornet_sockaddr_t *addr, int len, int flags);
/* With hornet_flows.lock held. Try to open the circuit that a stream's flow asked for. */
int hornet_stream_dial(struct hornet_flow *flow, const struct hornet_session *session,
		       const u8 *first_hop, const u8 *cookie);
/* A circuit of @user's along @session's forward path. It must then be started. */
struct hornet_circuit *hornet_circuit_begin(struct hornet_circuits *circuits, kuid_t user,
					    const struct hornet_session *session,
					    const u8 *first_hop);
/* Once it has its stream, send its opening. */
void hornet_circuit_launch(struct hornet_circuit *circuit, const struct hornet_session *session);
/* With no lock but the circuit's. A source's circuit was accepted; false if that is too late. */
bool hornet_stream_dialed(struct hornet_stream *stream);
/* Likewise. It has closed instead, and is let go. */
void hornet_stream_undial(struct hornet_stream *stream);
/* With hornet_flows.lock held. Give up a connect(), if there is one. */
void hornet_stream_cancel(struct sock *sk, enum hornet_reason reason);
/* Tell the circuit's dump about its end at @hsk. */
int hornet_circuit_describe(struct hornet_circuit *circuit, const struct hornet_sock *hsk,
			    u16 port);

/* accept.c */
int hornet_stream_listen(struct socket *sock, int backlog);
extern typeof(*((const struct proto_ops *)0)->accept) hornet_stream_accept;
/* The rest need hornet_flows.lock. -ECONNREFUSED with no listener, and -ENOBUFS if it is full. */
int hornet_stream_expect(struct hornet_node *node, const struct hornet_session *session,
			 const struct hornet_address *address, const u8 *cookie);
int hornet_stream_arrive(struct hornet_circuit *circuit, enum hornet_direction direction,
			 const struct hornet_address *address,
			 const struct hornet_stream_keys *keys);
void hornet_stream_unlisten(struct sock *sk);

/* ticket.c */
/* Wait for the circuit of a setup that ends here or, with a @cookie, for a path to its point. */
int hornet_ticket_add(struct hornet_circuits *circuits, const struct hornet_session *session,
		      const struct hornet_address *address, const u8 *cookie);
/* Open the circuit of the ticket with @session's id, along that session's forward path. */
int hornet_ticket_join(struct hornet_circuits *circuits, const struct hornet_session *session,
		       const u8 *first_hop);

/* io.c */
int hornet_stream_sendmsg(struct socket *sock, struct msghdr *msg, size_t len);
int hornet_stream_recvmsg(struct socket *sock, struct msghdr *msg, size_t len, int flags);
void hornet_stream_splice_eof(struct socket *sock);
__poll_t hornet_stream_poll(struct file *file, struct socket *sock, poll_table *wait);
int hornet_stream_ioctl(struct socket *sock, unsigned int cmd, unsigned long arg);

/* Sleep until @condition holds, taking the time off *@timeo. Zero, -EAGAIN or a signal's error. */
#define hornet_stream_wait(sk, timeo, condition) ({						\
	long __left = *(timeo) ? wait_event_interruptible_timeout(*sk_sleep(sk), condition,	\
								  *(timeo)) : 0;		\
	if (__left >= 0 && *(timeo) != MAX_SCHEDULE_TIMEOUT)					\
		*(timeo) = __left;								\
	__left > 0 ? 0 : __left ? sock_intr_errno(*(timeo)) : -EAGAIN;				\
})

/* sock.c */
extern const struct hornet_socket_type hornet_stream_type;

#endif
