/* SPDX-License-Identifier: GPL-2.0 */
/* The node's UDP port: its sockets, its netfilter hook, and the way out. */
#ifndef HORNET_UDP_H
#define HORNET_UDP_H

#include <linux/in.h>
#include <linux/in6.h>
#include <linux/netfilter.h>
#include <net/dst_cache.h>

#include "node.h"

/* What every IPv6 path, and so nearly every IPv4 one, carries whole. */
#define HORNET_SMALL_MTU	1280

union hornet_sockaddr {
	sa_family_t family;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* Unused bytes are zero, so that two can be compared as memory. */
struct hornet_endpoint {
	union hornet_sockaddr peer;
	union hornet_sockaddr local;	/* of family zero, if any will do */
};

/* What is remembered of the way to an endpoint. It needs no lock. */
struct hornet_route {
	struct dst_cache cache;
	unsigned int mtu;
	bool fragmented;
};

/* Constant while published. Either socket may be absent. */
struct hornet_udp {
	struct hornet_node *node;
	struct hornet_listen listen;	/* with the port that it got */
	struct socket *v4, *v6;
	struct nf_hook_ops hooks[2];
	unsigned int hook_count;
};

/* udp.c, with hornet_net.lock held */
int hornet_udp_open(struct hornet_node *node, const struct hornet_listen *listen);
void hornet_udp_close(struct hornet_node *node);
/* NULL and zero if the node has none. */
struct hornet_udp *hornet_udp_locked(const struct hornet_node *node);
u16 hornet_udp_port(const struct hornet_node *node);

/* hook.c */
int hornet_hook_register(struct hornet_udp *udp);
void hornet_hook_unregister(struct hornet_udp *udp);

/* output.c. With softirqs off and under RCU. It consumes @skbs; @route may be NULL. */
int hornet_udp_send(struct hornet_node *node, const struct hornet_endpoint *endpoint,
		    struct hornet_route *route, bool small, struct sk_buff **skbs,
		    unsigned int count);

#endif
