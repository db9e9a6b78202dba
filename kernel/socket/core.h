/* SPDX-License-Identifier: GPL-2.0 */
/* The two ends of a Core flow, which has headers and reply blocks instead of sessions. */
#ifndef HORNET_SOCKET_CORE_H
#define HORNET_SOCKET_CORE_H

#include "flow.h"
#include "wire/core.h"

/* Something that serves for one cell. */
struct hornet_item {
	struct list_head list;
	u32 expiry;
	u32 link_id;		/* of its first hop, where that is this node's neighbour */
	time64_t ends;		/* an uptime, in case the clock steps back */
};

struct hornet_stock {
	struct list_head items;	/* oldest first */
	unsigned int count;
	atomic_t *total;	/* of this node's stocks of the kind */
	void (*free)(struct hornet_item *item);
};

/* Protected by the flow's lock, and freed with the flow. */
struct hornet_core {
	struct hornet_stock blocks;	/* that a source has yet to send, or a destination to use */
	bool control;			/* a path body, or its ack, is to be sent */
	union {
		struct {
			struct hornet_stock headers;
			struct hornet_stock awaited;	/* blocks that have been sent */
			unsigned int goal;	/* of headers, and of blocks */
			bool full;		/* the goal has been met since it last grew */
			bool requested;		/* hornetd is at work on it */
			bool doubt;		/* in the guard, which it has yet to hear */
			unsigned int owed;	/* blocks that the destination has asked for */
			unsigned int credit;	/* how many it may yet get in blocks bodies */
			unsigned int unanswered;
			bool busy;		/* data has passed since the last path body */
			bool refused;		/* a cell has found no flow */
			bool lost_data;		/* and had data */
			unsigned long asked_at, heard_at;
		};
		struct {
			unsigned int asked;	/* blocks, that have yet to come */
			unsigned int used[2];	/* in this second, and in the last */
		};
	};
};

static inline struct hornet_item *hornet_stock_first(struct hornet_stock *stock)
{
	return list_first_entry_or_null(&stock->items, struct hornet_item, list);
}

/* stock.c */
void hornet_item_init(struct hornet_item *item, struct hornet_node *node, u32 expiry);
/* For one that starts an allocation, and that nothing else refers to. */
void hornet_item_free(struct hornet_item *item);
void hornet_stock_init(struct hornet_stock *stock, atomic_t *total,
		       void (*free)(struct hornet_item *item));
void hornet_stock_add(struct hornet_stock *stock, struct hornet_item *item);
void hornet_stock_remove(struct hornet_stock *stock, struct hornet_item *item);
/* Free the oldest until @keep are left. These two count what they free as unused. */
void hornet_stock_trim(struct hornet_stock *stock, struct hornet_node *node, unsigned int keep);
/* Free the oldest while they have no more than @life seconds left. True if any went. */
bool hornet_stock_expire(struct hornet_stock *stock, struct hornet_node *node, u32 life);

/* core.c */
int hornet_core_init(struct hornet_flows *flows);
void hornet_core_destroy(struct hornet_flows *flows);
/* Under RCU or hornet_flows.lock. Send all that there is stock for. */
void hornet_core_flush(struct hornet_flow *flow);
/* With the flow's lock held, once it has ended. */
void hornet_core_purge(struct hornet_flow *flow);
/*
 * With softirqs off, under RCU and with the flow's lock held, which it releases.
 * Act on the accepted body at @head, which lies in @skb. It takes the cell.
 */
void hornet_core_input(struct hornet_flow *flow, struct sk_buff *skb,
		       const struct hornet_head *head) __releases(&flow->lock);

/* core_source.c */
extern const struct rhashtable_params hornet_awaited_params;
/* With softirqs off and under RCU. It takes @skb if that is a reply that this node awaits. */
bool hornet_core_claim(struct hornet_node *node, struct sk_buff *skb);
/* With hornet_flows.lock held. */
int hornet_core_add_header(struct hornet_flow *flow, const struct hornet_core_header *header,
			   const u8 *first_hop, u32 expiry);
int hornet_core_add_block(struct hornet_flow *flow, const struct hornet_core_block *block,
			  u32 expiry);
void hornet_core_source_tick(struct hornet_flow *flow);
/* With the flow's lock held. How many more @flow would take, whether or not it has begun. */
void hornet_core_wanted(const struct hornet_flow *flow, u32 *headers, u32 *blocks);
/* The rest need that too. */
bool hornet_core_can_send(const struct hornet_flow *flow);
/* Whether to ask hornetd for more now, and why. With @again, also if it has been asked. */
bool hornet_core_is_short(struct hornet_flow *flow, bool again, enum hornet_cause *cause);
/* Whether there is a cell to send. The second makes it, and returns its link. */
bool hornet_core_source_has_cell(struct hornet_flow *flow);
u32 hornet_core_source_cell(struct hornet_flow *flow, struct hornet_core_cell *cell);

/* core_destination.c */
/* It may sleep, and takes @skb: an intact cell whose last hop is this node. */
void hornet_core_arrive(struct hornet_node *node, struct sk_buff *skb, u32 expiry);
/* With hornet_flows.lock held. */
void hornet_core_close(struct hornet_flow *flow);
void hornet_core_destination_tick(struct hornet_flow *flow);
/* As a source's. */
bool hornet_core_destination_has_cell(struct hornet_flow *flow);
u32 hornet_core_destination_cell(struct hornet_flow *flow, struct hornet_core_cell *cell);

#endif
