// SPDX-License-Identifier: GPL-2.0
/*
 * A token bucket, one second deep. Anyone may draw on its upper half. The lower
 * half is only for users who have had less than an equal share of this period,
 * so a flood takes what others leave and no more.
 */
#include <linux/jiffies.h>
#include <linux/minmax.h>

#include "budget.h"

#define PERIODS_PER_SECOND	4

/* At high rates tokens go out in lots, to keep CPUs off the lock. */
#define LOTS_PER_SECOND		2048
#define MAX_LOT			64

void hornet_budget_init(struct hornet_budget *budget, u32 rate)
{
	*budget = (struct hornet_budget) { .rate = rate, .filled = jiffies - HZ };
	spin_lock_init(&budget->lock);
}

void hornet_budget_set_rate(struct hornet_budget *budget, u32 rate)
{
	spin_lock_bh(&budget->lock);
	if (budget->rate != rate)
		budget->level = (u64)rate * HZ;
	WRITE_ONCE(budget->rate, rate);
	spin_unlock_bh(&budget->lock);
}

static void advance(struct hornet_budget *budget, struct hornet_share *share)
{
	unsigned long now = jiffies, period = now / (HZ / PERIODS_PER_SECOND);
	u64 earned = (u64)min_t(unsigned long, now - budget->filled, HZ) * budget->rate;

	budget->level = min(budget->level + earned, (u64)budget->rate * HZ);
	budget->filled = now;

	if (budget->period != period) {
		budget->last_users = budget->period + 1 == period ? budget->users : 0;
		budget->users = 0;
		budget->period = period;
	}
	if (share->period != period) {
		share->period = period;
		share->used = 0;
		budget->users++;
	}
}

bool hornet_budget_refill(struct hornet_budget *budget, struct hornet_share *share)
{
	u32 lot, users;
	bool ok;

	spin_lock(&budget->lock);
	advance(budget, share);
	lot = clamp_t(u32, budget->rate / LOTS_PER_SECOND, 1, MAX_LOT);
	users = max3(budget->users, budget->last_users, 1U);
	ok = budget->level >= (u64)lot * HZ &&
	     (budget->level > (u64)budget->rate * HZ / 2 ||
	      (u64)share->used * users * PERIODS_PER_SECOND < budget->rate);
	if (ok) {
		budget->level -= (u64)lot * HZ;
		share->used += lot;
		atomic_add(lot - 1, &share->credit);
	}
	spin_unlock(&budget->lock);
	return ok;
}
