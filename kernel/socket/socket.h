/* SPDX-License-Identifier: GPL-2.0 */
/* AF_HORNET sockets. */
#ifndef HORNET_SOCKET_H
#define HORNET_SOCKET_H

#include <net/inet_sock.h>

#include "flow.h"

/* The memory that a user is charged for one socket or stream. */
struct hornet_unread {
	struct hornet_user *user;	/* NULL for root */
	atomic_t bytes;
};

/*
 * Inside the module an address's family is zero, so that addresses compare as
 * memory whichever number the family has. What follows sink is protected by
 * hornet_flows.lock.
 */
struct hornet_sock {
	/* Cells go down the IP stack charged to this socket, which it takes for its own kind. */
	struct inet_sock inet;
	struct hornet_node *node;
	u32 number;		/* in hornet_net.sockets */
	int reason;		/* no lock */
	bool ping, errors;	/* no lock */
	struct hornet_unread unread;	/* its user is constant */
	struct hornet_sink sink;

	struct list_head of_node;
	struct hlist_node of_port;
	bool bound;
	bool hidden;		/* it serves a service's identity, and not the node's */
	struct hornet_wishes wishes;

	spinlock_t name_lock;	/* writers of the rest hold it too */
	struct sockaddr_hornet name, peer;
	bool connected;
};

#define HORNET_PORT_BUCKETS	256

/* A node's sockets. Protected by hornet_flows.lock. */
struct hornet_ports {
	struct list_head sockets;
	struct hlist_head bound[HORNET_PORT_BUCKETS];	/* newest first */
};

struct hornet_socket_type {
	int type;
	int ip_protocol;	/* which a ported program may still give */
	struct proto *proto;
	const struct proto_ops *ops;
	const struct hornet_sink_ops *sink_ops;
};

static inline struct hornet_sock *hornet_sk(const struct sock *sk)
{
	return container_of(sk, struct hornet_sock, inet.sk);
}

/* family.c */
int hornet_family_register(int number, const struct hornet_socket_type *stream_type);
void hornet_family_unregister(void);
int hornet_family(void);
int hornet_addr_export(const struct sockaddr_hornet *addr, void *result);
/* Check an address to send or connect to, and make its inside form. */
int hornet_peer_import(struct hornet_sock *hsk, const void *addr, int len,
		       struct sockaddr_hornet *peer);
int hornet_check_control(struct msghdr *msg);
int hornet_bind(struct socket *sock, hornet_sockaddr_t *addr, int len);
int hornet_getname(struct socket *sock, struct sockaddr *addr, int peer);
int hornet_sock_create(struct hornet_node *node, struct socket *sock,
		       const struct hornet_socket_type *type, bool kern);
/* The two halves of a release. The first needs hornet_flows.lock. */
void hornet_sock_unlist(struct hornet_sock *hsk);
void hornet_sock_destroy(struct socket *sock);
/* Record why a call fails, and return the error for it. */
int hornet_sock_reason(struct hornet_sock *hsk, enum hornet_reason reason);
/* Zero if there is no such reason. */
int hornet_reason_errno(u32 reason);
void hornet_sock_fail(struct hornet_sock *hsk, enum hornet_reason reason);

/* census.c. Without hornet_flows.lock; a release starts with the second. */
int hornet_census_add(struct hornet_sock *hsk);
void hornet_census_remove(struct hornet_sock *hsk);

/* port.c */
int hornet_ports_create(struct hornet_node *node);
/* Fail every socket. */
void hornet_ports_stop(struct hornet_node *node);
void hornet_ports_destroy(struct hornet_node *node);
/* One-time addresses have ports of their own, under this in place of a socket type. */
#define HORNET_OTA_PORTS	(-1)
/* Whether @hsk is bound to @port, of a hidden @service or else of the node. */
bool hornet_has_port(const struct hornet_sock *hsk, int type, const u8 *service, u16 port);
/* With hornet_flows.lock held. */
int hornet_port_bind(struct hornet_sock *hsk, struct sockaddr_hornet *name);
/* Give @hsk a port to serve, unless it has one. */
int hornet_port_ensure(struct hornet_sock *hsk);
/*
 * The socket of this type that serves @port, of a hidden @service or else of the
 * node, or NULL. @hash chooses among equals.
 */
struct hornet_sock *hornet_port_find(struct hornet_node *node, int type, const u8 *service,
				     u16 port, u32 hash);
struct hornet_sink *hornet_port_listener(struct hornet_node *node, const u8 *service, u16 port,
					 bool ota, u32 hash);

/* datagram.c */
extern const struct hornet_sink_ops hornet_datagram_sink_ops;
int hornet_datagram_connect(struct socket *sock, hornet_sockaddr_t *addr, int len, int flags);
int hornet_datagram_sendmsg(struct socket *sock, struct msghdr *msg, size_t len);
int hornet_datagram_recvmsg(struct socket *sock, struct msghdr *msg, size_t len, int flags);
int hornet_datagram_ioctl(struct socket *sock, unsigned int cmd, unsigned long arg);
int hornet_datagram_shutdown(struct socket *sock, int how);
/* With hornet_flows.lock held. Let go of every flow but @keep. */
void hornet_datagram_detach(struct hornet_sock *hsk, struct hornet_flow *keep);

/* user.c */
int hornet_user_join(struct hornet_sock *hsk);
/* These in any context but a hard interrupt. The first once nothing delivers to @hsk. */
void hornet_user_leave(struct hornet_sock *hsk);
void hornet_unread_set(struct hornet_unread *unread, unsigned int bytes);
bool hornet_user_is_full(const struct hornet_sock *hsk);

/* sockopt.c */
int hornet_option_int(int *number, sockptr_t value, unsigned int len);
int hornet_setsockopt(struct socket *sock, int level, int name, sockptr_t value, unsigned int len);
int hornet_getsockopt(struct socket *sock, int level, int name, char __user *value,
		      int __user *len);

#endif
