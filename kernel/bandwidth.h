/* SPDX-License-Identifier: GPL-2.0 */
/* The limit on the bytes that a node relays, which its neighbours share fairly. */
#ifndef HORNET_BANDWIDTH_H
#define HORNET_BANDWIDTH_H

#include <linux/spinlock.h>

struct hornet_bandwidth {
	u32 rate;		/* kB a second, or zero for no limit; no lock to read */
	spinlock_t lock;	/* protects the rest, and every usage */
	s64 level;		/* bytes in the bucket, times HZ; below zero in debt */
	unsigned long filled;	/* jiffies */
};

/* What someone has had of late. It starts as zeros. */
struct hornet_usage {
	s64 amount;		/* bytes, times HZ */
	unsigned long at;	/* jiffies */
};

/* Who answers for some traffic: two neighbours, which may be the same, and its own strand. */
struct hornet_payers {
	struct hornet_usage *from, *to;
	struct hornet_usage *strand;	/* one way of a circuit, or a link's cells or setups */
};

static inline bool hornet_bandwidth_limited(const struct hornet_bandwidth *bandwidth)
{
	return unlikely(READ_ONCE(bandwidth->rate));
}

/* In process context or softirq. */
void hornet_bandwidth_init(struct hornet_bandwidth *bandwidth, u32 rate);
void hornet_bandwidth_set_rate(struct hornet_bandwidth *bandwidth, u32 rate);
/* How many items of @size bytes may pass now, up to @count. Nothing is charged. */
unsigned int hornet_bandwidth_room(struct hornet_bandwidth *bandwidth,
				   const struct hornet_payers *payers, unsigned int size,
				   unsigned int count);
void hornet_bandwidth_charge(struct hornet_bandwidth *bandwidth, const struct hornet_payers *payers,
			     unsigned int bytes);
/* Both, for one item. False if it may not pass. */
bool hornet_bandwidth_take(struct hornet_bandwidth *bandwidth, const struct hornet_payers *payers,
			   unsigned int bytes);

#endif
