/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A node: all that HORNET keeps for one network namespace.
 *
 * Locks, outermost first:
 *
 *   hornet_net.lock	  starting, changing and stopping; every netlink command
 *   devices_lock	  see netdev/netdev.h; RTNL comes before all of these
 *   sockets_lock	  of hornet_net; the table of sockets
 *   hornet_flows.lock	  the existence of flows, sessions and bound sockets
 *   hornet_circuits.lock  see circuit/circuit.h
 *   hornet_keys.lock	  the key store; held for each setup and Core cell
 *   hornet_links.lock	  the existence of links and their keys
 *   spinlocks		  of a flow, a link, a lane and so on; not held while sending
 *
 * Packets take no mutex. They find things under RCU, with softirqs off.
 */
#ifndef HORNET_NODE_H
#define HORNET_NODE_H

#include <linux/hornet.h>
#include <linux/in6.h>
#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/percpu.h>
#include <linux/skbuff.h>
#include <linux/tracepoint-defs.h>
#include <linux/uidgid.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "clock.h"
#include "stats.h"
#include "wire/format.h"

struct netlink_ext_ack;

#define HORNET_MAX_SERVE_IDS	64
#define HORNET_MAX_CIRCUIT_MIB	2047	/* so that the bytes fit in any long */

struct hornet_listen {
	__be32 v4;
	struct in6_addr v6;
	u16 port;		/* zero for any */
};

static inline bool hornet_same_listen(const struct hornet_listen *a, const struct hornet_listen *b)
{
	return a->port == b->port && a->v4 == b->v4 && !memcmp(&a->v6, &b->v6, sizeof(a->v6));
}

/* Never changed once published: a change replaces the whole. */
struct hornet_settings {
	struct hornet_listen listen;
	bool relay, server, streams, has_node_id, has_identity;
	u8 lanes;
	u16 circuit_port;	/* zero for none */
	u32 cell_rate, setup_rate, core_rate, max_links;
	u32 bandwidth;		/* kB a second, or zero for no limit */
	u32 max_circuits, neighbour_circuits, dedicated_circuits;
	u32 circuit_memory;	/* MiB */
	u32 neighbour_memory;	/* percent of that */
	u8 node_id[HORNET_NODE_ID_LEN];
	u8 identity[HORNET_ADDR_LEN];
	unsigned int uid_count, gid_count;
	kuid_t uids[HORNET_MAX_SERVE_IDS];
	kgid_t gids[HORNET_MAX_SERVE_IDS];
	struct rcu_head rcu;
};

/*
 * The namespace holds one reference while the node runs, and each socket one.
 * Of a stopped node only the settings, stats, flows, ports and circuits remain, all empty.
 */
struct hornet_node {
	struct net *net;
	struct hornet_settings __rcu *settings;		/* hornet_net.lock */
	struct hornet_stats __percpu *stats;
	struct hornet_clock clock;			/* hornet_net.lock */
	bool stopped;
	bool locked;					/* constant */

	struct hornet_subscribers *events;
	struct hornet_keys *keys;
	struct hornet_links *links;
	struct hornet_relay *relay;
	struct hornet_flows *flows;
	struct hornet_ports *ports;
	struct hornet_circuits *circuits;
	struct hornet_ota __rcu *ota;			/* hornet_net.lock and hornet_keys.lock */
	struct list_head devices;			/* hornet_flows.lock */
	struct hornet_device __rcu *resolver;		/* likewise; one of those */

	struct delayed_work tick;
	struct kref ref;
};

struct hornet_net {
	struct mutex sockets_lock;	/* protects sockets, and keeps them from being released */
	struct xarray sockets;

	struct mutex lock;	/* protects the rest */
	struct hornet_node *node;
	bool locked;		/* never cleared */
	struct sock *owner;	/* the netlink socket that locked it, held until it closes */
};

extern struct workqueue_struct *hornet_wq;

int hornet_nodes_init(void);
void hornet_nodes_exit(void);
struct hornet_net *hornet_net(const struct net *net);

/* These need hornet_net.lock. */
static inline struct hornet_settings *hornet_settings_locked(const struct hornet_node *node)
{
	return rcu_dereference_protected(node->settings,
					 lockdep_is_held(&hornet_net(node->net)->lock));
}

/* The settings of @node or, with none, the defaults. */
struct hornet_settings *hornet_settings_copy(const struct hornet_node *node);
/* Start the namespace's node or change it. On success the node owns @settings. */
int hornet_node_set(struct net *net, struct hornet_settings *settings,
		    struct netlink_ext_ack *extack);
void hornet_node_stop(struct net *net);
/* Do now what the passing of time asks for. */
void hornet_node_tick_now(struct hornet_node *node);

/* These may sleep. */
struct hornet_node *hornet_node_get(const struct net *net);
void hornet_node_put(struct hornet_node *node);

/*
 * Whatever would show a session, a circuit or a cell's neighbour asks this
 * first, be it a dump, a counter or a tracepoint. In any context.
 */
static inline bool hornet_may_reveal(const struct hornet_node *node)
{
	return !node->locked;
}

/* Read one small setting, in any context. */
#define hornet_setting(node, field) ({				\
	typeof(((struct hornet_settings *)0)->field) __value;	\
	rcu_read_lock();					\
	__value = rcu_dereference((node)->settings)->field;	\
	rcu_read_unlock();					\
	__value;						\
})

DECLARE_TRACEPOINT(hornet_drop);
void hornet_trace_count(const struct hornet_node *node, enum hornet_stat stat, unsigned int count);

/* Every counter rises through this, so no drop misses the tracepoint. */
static inline void hornet_count_many(const struct hornet_node *node, enum hornet_stat stat,
				     unsigned int count)
{
	this_cpu_add(node->stats->count[stat], count);
	if (tracepoint_enabled(hornet_drop))
		hornet_trace_count(node, stat, count);
}

static inline void hornet_count(const struct hornet_node *node, enum hornet_stat stat)
{
	hornet_count_many(node, stat, 1);
}

static inline void hornet_drop(const struct hornet_node *node, struct sk_buff *skb,
			       enum hornet_stat stat)
{
	hornet_count(node, stat);
	kfree_skb(skb);
}

#endif
