/* SPDX-License-Identifier: GPL-2.0 */
/* Restoring the order of bodies that came over different paths. */
#ifndef HORNET_ORDER_H
#define HORNET_ORDER_H

#include <linux/rbtree.h>
#include <linux/skbuff.h>
#include <linux/workqueue.h>

struct hornet_flow;

/* Protected by the flow's lock. Times are in jiffies. */
struct hornet_order {
	struct rb_root_cached by_seq;
	struct sk_buff_head by_age;	/* the same cells */
	u64 next;			/* each lower seq has come, or was given up */
	unsigned long skew;		/* how long a gap has lately taken to fill */
	bool gave_up;			/* since the last late body */
	bool heard;			/* since the last tick */
	bool releasing;
	struct delayed_work timeout;
};

void hornet_order_init(struct hornet_flow *flow);
/* Once the flow has ended and been reset. It may sleep. */
void hornet_order_stop(struct hornet_flow *flow);
/* The rest need the flow's lock. Drop what is held, and expect @first. */
void hornet_order_reset(struct hornet_flow *flow, u64 first);
void hornet_order_tick(struct hornet_flow *flow);
/* For every body that the flow's window has accepted. */
void hornet_order_note(struct hornet_flow *flow, u64 seq);
/* Then, for one that must wait its turn. It takes the cell. */
void hornet_order_hold(struct hornet_flow *flow, struct sk_buff *skb, unsigned int payload_len);
/* And last, with softirqs off and under RCU. Act on those whose turn has come, and unlock. */
void hornet_order_release(struct hornet_flow *flow) __releases(&flow->lock);

#endif
