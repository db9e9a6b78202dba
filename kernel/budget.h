/* SPDX-License-Identifier: GPL-2.0 */
/* A rate limit that its users share fairly. */
#ifndef HORNET_BUDGET_H
#define HORNET_BUDGET_H

#include <linux/atomic.h>
#include <linux/spinlock.h>

struct hornet_budget {
	spinlock_t lock;	/* protects the rest, and each share's period and used */
	u32 rate;		/* tokens a second */
	u64 level;		/* tokens in the bucket, times HZ */
	unsigned long filled;	/* jiffies */
	unsigned long period;
	u32 users, last_users;	/* in this period and the one before */
};

/* One user's state. It starts as zeros. */
struct hornet_share {
	atomic_t credit;	/* taken from the bucket and not yet spent */
	u32 used;
	unsigned long period;
};

void hornet_budget_init(struct hornet_budget *budget, u32 rate);
void hornet_budget_set_rate(struct hornet_budget *budget, u32 rate);
bool hornet_budget_refill(struct hornet_budget *budget, struct hornet_share *share);

/* With softirqs off. */
static inline bool hornet_budget_take(struct hornet_budget *budget, struct hornet_share *share)
{
	return likely(atomic_dec_if_positive(&share->credit) >= 0) ||
	       hornet_budget_refill(budget, share);
}

#endif
