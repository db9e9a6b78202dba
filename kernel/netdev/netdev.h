/* SPDX-License-Identifier: GPL-2.0 */
/*
 * hornet0: a network device whose packets travel over flows.
 *
 * No address of a client or a service goes on the wire: each device takes them
 * out, and the far one puts in those of its own pool. A device belongs to the
 * namespace in which it was asked for, its home, and works while a node runs there.
 *
 * devices_lock protects the table of all devices, and each one's home and node.
 */
#ifndef HORNET_NETDEV_H
#define HORNET_NETDEV_H

#include <linux/hashtable.h>
#include <linux/hrtimer.h>
#include <linux/netdevice.h>
#include <net/gro_cells.h>

#include "socket/flow.h"
#include "wire/policy.h"

#define HORNET_DEVICE_MTU	1500
#define HORNET_MAX_SERVED	64
#define HORNET_MAX_EXITS	8
#define HORNET_MAX_PIECED	8	/* incomplete packets from one peer */

enum hornet_peer_kind {
	HORNET_PEER_HOST,	/* an identity that has been given an address */
	HORNET_PEER_EXIT,
	HORNET_PEER_CLIENT,	/* a flow that comes in */
};

/* The far end of a device's flow. Constant, but for what says otherwise. Freed by RCU. */
struct hornet_ip_peer {
	struct hornet_device *device;
	enum hornet_peer_kind kind;
	u32 host;		/* its place in the pool; an exit has none */
	u32 local;		/* this end's; zero for a client of the exit */
	u32 turn;		/* an exit's, in the order of adding */
	struct in6_addr address6;
	__be16 echo_mask;
	u8 identity[HORNET_ADDR_LEN];
	unsigned long used;	/* jiffies; no lock */

	/* hornet_flows.lock */
	struct hornet_flow __rcu *flow;
	struct hlist_node by_address6;
	bool failed;
	unsigned long failed_at;

	spinlock_t tx_lock;	/* protects from here to held */
	bool dead;
	u16 tx_number;
	ktime_t flushed;	/* when a message last left with room to spare */
	struct sk_buff *message;	/* being filled */
	unsigned int room;		/* its size when full */
	struct list_head held;		/* also hornet_device.held_lock */

	spinlock_t rx_lock;	/* protects pieced */
	struct sk_buff_head pieced;	/* incomplete packets, oldest first */

	struct rcu_head rcu;
	struct hornet_policy policy[];	/* one, for an exit */
};

struct hornet_exit_policy {
	struct hornet_policy policy;
	struct rcu_head rcu;
};

struct hornet_pool {
	u32 base;		/* in host order */
	u8 len;
};

/* What a device is made with. */
struct hornet_device_settings {
	kuid_t uid;
	struct hornet_pool pool;	/* changes only while no packet can use it */
	u8 paths;			/* hornet_flows.lock */
	bool resolver;
};

struct hornet_device {
	struct net_device *dev;
	u32 id;
	struct hornet_device_settings settings;
	struct net *home;		/* none once that namespace has gone */
	struct hornet_node __rcu *node;
	struct gro_cells gro;

	/* hornet_flows.lock. Packets read the tables under RCU. */
	struct list_head of_node;
	struct hornet_sink sink;
	struct xarray by_host;
	DECLARE_HASHTABLE(by_address6, 6);
	u32 next_host;
	unsigned int mapped, exits_added;
	struct hornet_ip_peer __rcu *exits[HORNET_MAX_EXITS];
	struct hornet_exit_policy __rcu *policy;	/* if this is the exit */
	struct hornet_served {
		u8 identity[HORNET_ADDR_LEN];
		u8 host;		/* zero if the place is free */
	} served[HORNET_MAX_SERVED];
	/* Which exit a datagram's first fragment took: its id, and that one's turn. No lock. */
	u32 fragments[16];
	/* The one question to hornetd. */
	enum { HORNET_ASK_NONE, HORNET_ASK_SENT, HORNET_ASK_REFUSED } ask;
	struct hornet_destination asked;
	unsigned int asks_left;		/* in this second */

	struct sk_buff_head waiting;	/* for a flow or an exit */
	struct work_struct work;	/* sends them on */

	spinlock_t held_lock;		/* protects held; nests inside a peer's tx_lock */
	struct list_head held;		/* peers whose message waits for more */
	struct hrtimer timer;

	DECLARE_BITMAP(udp_ports, 65536);	/* that it has sent from, as a client */
};

/* What the netlink layer does for a device. */
struct hornet_device_link_ops {
	const struct nla_policy *policy;
	int (*read)(struct hornet_device_settings *settings, struct nlattr **attrs,
		    struct netlink_ext_ack *extack);
	int (*fill)(struct sk_buff *skb, const struct hornet_device *device);
	/* Ask for an exit. False if there is no daemon. */
	bool (*request)(struct hornet_node *node, struct hornet_device *device);
};

/* An IP packet that a device may carry, in a linear skb. */
struct hornet_ip {
	u8 *header, *source, *destination;
	u8 *transport;		/* none in a fragment that is not the first */
	u8 version;
	u8 protocol;		/* IPPROTO_ICMP for either version's */
	u16 source_port, port;
	bool fragment;
	u32 fragment_id;
	unsigned int len;	/* from the transport header on */
	enum {
		HORNET_IP_EITHER,	/* way */
		HORNET_IP_REQUEST,	/* a first SYN or an echo request */
		HORNET_IP_REPLY,	/* an echo reply */
		HORNET_IP_ERROR,	/* ICMP, with a header quoted in it */
	} role;
};

static inline u32 hornet_pool_size(const struct hornet_pool *pool)
{
	return 1U << (32 - pool->len);
}

/* device.c */
extern const struct hornet_device_link_ops *hornet_device_ops;
int hornet_devices_register(const struct hornet_device_link_ops *ops);
void hornet_devices_unregister(void);
/* With hornet_net.lock held. */
void hornet_devices_start(struct hornet_node *node);
void hornet_devices_stop(struct hornet_node *node);
/* While @net has no node, make its devices serve no identity and be no exit. */
void hornet_devices_reset(struct net *net);
void hornet_devices_orphan(struct net *net);
void hornet_devices_tick(struct hornet_node *node);
void hornet_devices_lock(void);
void hornet_devices_unlock(void);
/* With devices_lock held. */
void hornet_device_set_pool(struct hornet_device *device, const struct hornet_pool *pool);
/* Likewise, or under RCU. The first of @node's with an id of *@id or more, which it sets. */
struct hornet_device *hornet_device_next(const struct hornet_node *node, unsigned long *id);
struct hornet_device *hornet_device_find(const struct hornet_node *node, u32 id);

/* peer.c. With hornet_flows.lock held, unless they say otherwise. */
extern const struct hornet_sink_ops hornet_device_sink_ops;
struct hornet_sink *hornet_device_listener(struct hornet_node *node, const u8 *identity, u16 port);
int hornet_device_serve(struct hornet_device *device, const u8 *identity, u8 host);
/* End the flows that come in at @port, for @identity or without one for any. */
void hornet_device_expel(struct hornet_device *device, u16 port, const u8 *identity);
struct hornet_ip_peer *hornet_device_map(struct hornet_device *device, const u8 *identity);
struct hornet_ip_peer *hornet_ip_peer_alloc(struct hornet_device *device,
					    enum hornet_peer_kind kind);
/* Give @peer a flow, or mark it as failed. */
void hornet_ip_peer_open(struct hornet_ip_peer *peer);
void hornet_ip_peer_remove(struct hornet_ip_peer *peer);
void hornet_ip_peers_remove(struct hornet_device *device);
/* Under RCU. Whether it failed so lately that packets are to be refused. */
bool hornet_ip_peer_failed(const struct hornet_ip_peer *peer);
/* Under RCU. The peer that has this virtual address, or NULL. */
struct hornet_ip_peer *hornet_ip_peer_at(struct hornet_device *device, u8 version,
					 const u8 *address);

/* exit.c. Under RCU. */
struct hornet_ip_peer *hornet_exit_for(struct hornet_device *device, const struct hornet_ip *ip,
				       const struct hornet_destination *to);
bool hornet_exit_allows(struct hornet_device *device, const struct hornet_ip *ip);
/* With hornet_flows.lock held. False if there is known to be none. */
bool hornet_exit_ask(struct hornet_device *device, const struct hornet_destination *to);
int hornet_exit_answer(struct hornet_device *device, const struct hornet_destination *to,
		       const u8 *identity, const struct hornet_policy *policy);
void hornet_exits_tick(struct hornet_device *device);
int hornet_exit_set_policy(struct hornet_device *device, const struct hornet_policy *policy);

/* ip.c */
bool hornet_ip_parse(struct hornet_ip *ip, struct sk_buff *skb);
/* Replace the addresses for which there is a new one, also in what an error quotes. */
void hornet_ip_translate(const struct hornet_ip *ip, const void *source, const void *destination);
/* Take out what could tell one host from another. */
void hornet_ip_scrub(const struct hornet_ip *ip);
/* Echo ids come from one counter for a whole host. Masking twice gives one back. */
void hornet_ip_mask_echo(const struct hornet_ip *ip, __be16 mask);
/* Whether @address is that of the @version with all bits zero. */
bool hornet_ip_is_blank(u8 version, const u8 *address);
/* An address in the header that an error quotes. */
const u8 *hornet_ip_quoted(const struct hornet_ip *ip, bool destination);
/* The host part of an address in the pool, or zero. */
u32 hornet_pool_host(const struct hornet_pool *pool, u8 version, const u8 *address);
void hornet_pool_address(const struct hornet_pool *pool, u8 version, u32 host,
			 struct in6_addr *address);
bool hornet_is_virtual(const struct hornet_pool *pool, u8 version, const u8 *address);

/* pack.c. With softirqs off and under RCU. These take the skb. */
void hornet_pack(struct hornet_ip_peer *peer, struct hornet_flow *flow, unsigned int room,
		 struct sk_buff *skb, bool more);
void hornet_unpack(struct hornet_ip_peer *peer, struct hornet_node *node, struct sk_buff *message);
enum hrtimer_restart hornet_pack_timeout(struct hrtimer *timer);
/* In process context. Nothing more is packed for @peer, nor taken from it. */
void hornet_pack_stop(struct hornet_ip_peer *peer);

/* receive.c. With softirqs off and under RCU. These take the skb. */
void hornet_device_receive(struct hornet_ip_peer *peer, struct hornet_node *node,
			   struct sk_buff *skb);
void hornet_device_input(struct hornet_device *device, struct sk_buff *skb);

/* transmit.c */
netdev_tx_t hornet_device_xmit(struct sk_buff *skb, struct net_device *dev);
void hornet_device_work(struct work_struct *work);

#endif
