/* SPDX-License-Identifier: GPL-2.0 */
/* Links: the encrypted associations with neighbours, which carry cells. */
#ifndef HORNET_LINK_H
#define HORNET_LINK_H

#include <linux/hornet_netlink.h>
#include <linux/rhashtable-types.h>
#include <linux/seqlock.h>
#include <linux/siphash.h>
#include <linux/xarray.h>

#include "bandwidth.h"
#include "budget.h"
#include "node.h"
#include "udp.h"
#include "wire/wire.h"

#define HORNET_LANES		8
#define HORNET_LANE_PACKETS	BIT_ULL(32)
#define HORNET_LINK_KEYS	4
#define HORNET_LINK_LIFETIME	1200

/* A path may name one node twice in a row: as its last relay and its destination. */
#define HORNET_LINK_SELF	0x80000000

/* The cells that cost public-key work. Each kind has a budget of its own. */
enum hornet_sphinx_kind { HORNET_SPHINX_SETUP, HORNET_SPHINX_CORE, HORNET_SPHINX_KINDS };

struct hornet_lane {
	atomic64_t tx_counter;
	spinlock_t rx_lock;	/* protects the window */
	u64 rx_next;
	u64 rx_ring[16];
} ____cacheline_aligned_in_smp;

/* The result of one handshake. Constant, but for what says otherwise. */
struct hornet_link_key {
	struct rhash_head by_index;
	u32 local_index, remote_index;
	struct hornet_link *link;
	bool confirmed;		/* the neighbour is known to have it; the link's lock */
	bool small;
	unsigned long heard;	/* jiffies, of its last packet or its birth; no lock */
	time64_t rekey, ends;	/* uptimes */
	struct hornet_gcm_key rx, tx;
	struct hornet_lane lanes[HORNET_LANES];
	atomic_t tcp_lanes_sent;	/* how many were taken */
	DECLARE_BITMAP(tcp_lanes_seen, HORNET_FIRST_TCP_LANE + HORNET_TCP_LANES);
	struct rcu_head rcu;
};

struct hornet_link {
	u32 id;
	u8 node_id[HORNET_NODE_ID_LEN];
	struct rhash_head by_node_id;

	seqlock_t endpoint_lock;
	struct hornet_endpoint endpoint;
	struct hornet_route route;

	spinlock_t lock;	/* protects from here to probe_at */
	struct hornet_link_key __rcu *active;
	struct sk_buff_head held;	/* cells that wait for a key */
	unsigned long held_since;
	bool deleted;		/* so no more may wait */
	bool proven;		/* it has had a confirmed key */
	bool small;		/* only fragments get through */
	unsigned int probes_out;
	unsigned long probe_at;

	/* hornet_links.lock */
	struct hornet_link_key *keys[HORNET_LINK_KEYS];
	struct list_head unproven;
	enum hornet_link_state reported;
	time64_t named_until;	/* the uptime at which the last FS with its id is void */
	time64_t last_used;
	unsigned long last_cells;

	atomic_t lane_turn;	/* cells sent, while there are several lanes */

	/* The relay's limits on what comes in. */
	struct hornet_share cell_share;
	struct {
		struct hornet_share share;
		atomic_t queued;
	} sphinx[HORNET_SPHINX_KINDS];
	struct hornet_usage usage, cell_usage, setup_usage;	/* hornet_bandwidth.lock */

	struct {
		atomic_long_t rx, tx;	/* all cells but its own */
	} ____cacheline_aligned_in_smp cells[HORNET_LANES];
	struct rcu_head rcu;
};

/*
 * Cells travel in linear, writable skbs that hold a whole struct hornet_packet,
 * with softirqs off and under RCU, which keeps each one's link alive.
 */
struct hornet_batch {
	unsigned int count;
	struct sk_buff *skb[HORNET_BATCH];
	struct hornet_link *link[HORNET_BATCH];		/* that it came from or goes to */
};

/*
 * A batch's way through a node. One crypto section lasts from opening its cells to
 * sealing them, so whatever would start another, or reach a device, waits in @aside.
 */
struct hornet_pass {
	const struct hornet_crypto *section;	/* or NULL, if each stage starts its own */
	struct hornet_batch in, out;
	struct sk_buff_head aside;
};

/* In the control block of a cell that was set aside. */
struct hornet_aside {
	struct hornet_link *from;
	u32 session;		/* of a data cell, which ends here */
};

/* In the control block of a packet that has yet to be opened. Unused bytes are zero. */
struct hornet_origin {
	struct in6_addr source, destination;	/* of IPv4, the first word */
	u32 scope;
	__be16 source_port, destination_port;
	u32 family;
};

struct hornet_link_ops {
	/* Drop each setup, data and Core cell of pass->in, or move it to out or aside. */
	void (*step)(struct hornet_node *node, struct hornet_pass *pass);
	/* Take a cell that step() set aside. */
	void (*finish)(struct hornet_node *node, struct sk_buff *skb);
	bool (*handshake)(struct hornet_node *node, const struct hornet_endpoint *endpoint,
			  const u8 *handshake);
	void (*request)(struct hornet_node *node, const struct hornet_link *link,
			enum hornet_cause cause);
	void (*changed)(struct hornet_node *node, struct hornet_link *link);
};

/* A limit on handshakes, shared among the networks that they come from. */
struct hornet_handshakes {
	struct hornet_budget budget;
	struct hornet_share shares[128];
};

struct hornet_links {
	struct hornet_node *node;
	const struct hornet_link_ops *ops;
	struct hornet_udp __rcu *udp;		/* hornet_net.lock */
	struct hornet_inbox __percpu *inboxes;

	struct mutex lock;	/* protects changes to the tables, and their counts */
	struct xarray by_id;
	struct rhashtable by_node_id, by_index;
	struct list_head unproven;		/* oldest first */
	unsigned int count, unproven_count;
	u32 next_id;

	atomic_t held;
	/* Apart, so that a flood of initiations leaves the answers to this node's own. */
	struct hornet_handshakes initiations, answers;
	siphash_key_t source_secret;

	struct hornet_link *self;
	struct sk_buff_head looped;
	struct work_struct loop_work;
};

/* What hornetd learns from a handshake. */
struct hornet_link_params {
	const u8 *node_id, *tx_key, *rx_key;
	const union hornet_sockaddr *peer;	/* for the initiator only */
	u32 local_index, remote_index, lifetime;
	bool small;
};

/* Give process context the conditions that a packet from a device finds. */
static inline void hornet_packet_path_enter(void)
{
	local_bh_disable();
	rcu_read_lock();
}

static inline void hornet_packet_path_leave(void)
{
	rcu_read_unlock();
	local_bh_enable();
}

static inline struct hornet_packet *hornet_packet(const struct sk_buff *skb)
{
	return (struct hornet_packet *)skb->data;
}

static inline union hornet_cell *hornet_cell(const struct sk_buff *skb)
{
	return &hornet_packet(skb)->cell;
}

static inline void hornet_batch_add(struct hornet_batch *batch, struct sk_buff *skb,
				    struct hornet_link *link)
{
	batch->skb[batch->count] = skb;
	batch->link[batch->count++] = link;
}

static inline struct hornet_origin *hornet_origin(struct sk_buff *skb)
{
	BUILD_BUG_ON(sizeof(struct hornet_origin) > sizeof(skb->cb));
	return (struct hornet_origin *)skb->cb;
}

static inline struct hornet_aside *hornet_aside(struct sk_buff *skb)
{
	return (struct hornet_aside *)skb->cb;
}

static inline void hornet_set_aside(struct hornet_pass *pass, struct sk_buff *skb,
				    struct hornet_link *from, u32 session)
{
	*hornet_aside(skb) = (struct hornet_aside) { from, session };
	__skb_queue_tail(&pass->aside, skb);
}

/* One section for all of a batch's stages, or none where a spinlock would sleep in it. */
static inline const struct hornet_crypto *hornet_section_begin(void)
{
	return IS_ENABLED(CONFIG_PREEMPT_RT) ? NULL : hornet_crypto_begin();
}

static inline void hornet_section_end(const struct hornet_crypto *section)
{
	if (section)
		hornet_crypto_end(section);
}

/* A stage's crypto, inside @section if there is one. */
static inline const struct hornet_crypto *hornet_stage_begin(const struct hornet_crypto *section)
{
	return section ?: hornet_crypto_begin();
}

static inline void hornet_stage_end(const struct hornet_crypto *section,
				    const struct hornet_crypto *crypto)
{
	if (!section)
		hornet_crypto_end(crypto);
}

/* Under RCU. */
static inline struct hornet_link *hornet_link_by_id(struct hornet_links *links, u32 id)
{
	return unlikely(id == HORNET_LINK_SELF) ? links->self : xa_load(&links->by_id, id);
}

/* table.c. These may sleep, and take the table's lock unless they say otherwise. */
int hornet_links_create(struct hornet_node *node, const struct hornet_link_ops *ops);
/* Let no more cells in. */
void hornet_links_stop(struct hornet_node *node);
void hornet_links_destroy(struct hornet_node *node);
/* The id for an FS or a session that sends to @node_id. It lasts as long as they can. */
int hornet_link_name(struct hornet_links *links, const u8 *node_id, u32 *id);
int hornet_link_add_key(struct hornet_links *links, const struct hornet_link_params *params,
			u32 *id);
int hornet_link_reset(struct hornet_links *links, const u8 *node_id);
/* With the lock held. */
struct hornet_link *hornet_link_by_node_id(struct hornet_links *links, const u8 *node_id);
void hornet_link_erase_key(struct hornet_links *links, struct hornet_link *link, unsigned int slot);
void hornet_link_reap(struct hornet_links *links, struct hornet_link *link);
/* Under RCU. */
struct hornet_link_key *hornet_link_key_by_index(struct hornet_links *links, u32 index);

/* upkeep.c */
void hornet_links_tick(struct hornet_node *node);
/* Keep a link and its keys, as its cells would, for another tick. False unless it is up. */
bool hornet_link_need(struct hornet_links *links, u32 id);
enum hornet_link_state hornet_link_state(const struct hornet_link *link);
void hornet_link_cells(const struct hornet_link *link, unsigned long *rx, unsigned long *tx);
/* With the table's lock held. */
void hornet_link_report(struct hornet_links *links, struct hornet_link *link);
u32 hornet_link_silence(const struct hornet_link *link);
/* With softirqs off and under RCU. */
void hornet_link_activate(struct hornet_links *links, struct hornet_link_key *key);
void hornet_link_probe_input(struct hornet_links *links, struct hornet_link *link,
			     struct sk_buff *skb);

/* inbox.c */
int hornet_inboxes_init(void);
void hornet_inboxes_exit(void);
int hornet_inboxes_create(struct hornet_links *links);
/* Once no more packets can come, wait for those that did. It may sleep. */
void hornet_inboxes_flush(struct hornet_links *links);
void hornet_inboxes_destroy(struct hornet_links *links);
/* Pass a sealed packet to hornet_link_open(), now or soon. With softirqs off and under RCU. */
void hornet_inbox_add(struct hornet_links *links, struct sk_buff *skb);

/* input.c */
/* Nothing that a packet picked up on its way in may leave with it. */
void hornet_scrub(struct sk_buff *skb);
void hornet_origin_endpoint(const struct hornet_origin *origin, struct hornet_endpoint *endpoint);
/* A datagram or a train of them, whose data starts at UDP. Under RCU. */
void hornet_link_receive(struct hornet_node *node, struct sk_buff *skb, enum hornet_stat way);

/* receive.c */
/* Up to HORNET_BATCH sealed packets. With softirqs off and under RCU. */
void hornet_link_open(struct hornet_links *links, struct sk_buff **skbs, unsigned int count);
void hornet_link_loop_work(struct work_struct *work);

/* send.c */
/* Returns the sequence of the endpoint's lock that the copy belongs to. */
unsigned int hornet_link_endpoint(struct hornet_link *link, struct hornet_endpoint *endpoint);
void hornet_link_set_endpoint(struct hornet_link *link, const struct hornet_endpoint *endpoint);
void hornet_link_send_to(struct hornet_links *links, u32 id, struct sk_buff *skb);
int hornet_link_send_handshake(struct hornet_links *links, const struct hornet_endpoint *endpoint,
			       const u8 *handshake);
/* With softirqs off and under RCU. Sending is sealing and then transmitting. */
void hornet_link_seal(struct hornet_links *links, const struct hornet_crypto *section,
		      struct hornet_batch *batch);
/* Leaves the batch empty. */
void hornet_link_transmit(struct hornet_links *links, struct hornet_batch *batch);
void hornet_link_send_one(struct hornet_links *links, struct hornet_link *link,
			  struct sk_buff *skb);
/* Send the cells that waited for a key, or with no key drop them. */
void hornet_link_release_held(struct hornet_links *links, struct hornet_link *link);

/* train.c */
struct sk_buff *hornet_cell_alloc(gfp_t gfp);
/* A cell with the packet at @offset in @skb. With softirqs off. */
struct sk_buff *hornet_cell_copy(const struct sk_buff *skb, unsigned int offset);
/* For a cell that is to wait. Its data may move. */
void hornet_cell_unpin(struct sk_buff *skb);
/* Make the first of @skbs a train of as many as will join it, and return that number. */
unsigned int hornet_train_join(struct sk_buff **skbs, unsigned int count);

#endif
