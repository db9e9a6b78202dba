// SPDX-License-Identifier: GPL-2.0
/*
 * A token bucket, one second deep. Traffic passes while the bucket holds more than
 * its price, which is what its payers have had of late. So the greedy drain the
 * bucket down to their own price and are all held at the same one, and whoever has
 * had less always finds room.
 *
 * A hornet_budget gives what is left over to whoever asks first. Here that would
 * be a flood of cells, which asks all the time, and never a circuit, which sleeps.
 *
 * The receiver pays as well as the sender, since one that downloads draws on many
 * others. But a strand answers for only so much of that, or nothing would pass
 * between two busy neighbours. Its own usage counts a little too, which shares out
 * what passes between the same two.
 */
#include <linux/jiffies.h>
#include <linux/math64.h>
#include <linux/minmax.h>

#include "bandwidth.h"

/* The mean time for which a usage counts. Any longer, and no lone user could have it all. */
#define MEMORY		(HZ / 4)
#define STRAND_SHIFT	2
/* The receiver's usage counts up to this many times the strand's. */
#define MAX_FAN_IN	16

static s64 bytes_per_second(const struct hornet_bandwidth *bandwidth)
{
	return bandwidth->rate * 1000LL;
}

void hornet_bandwidth_init(struct hornet_bandwidth *bandwidth, u32 rate)
{
	*bandwidth = (struct hornet_bandwidth) { .filled = jiffies };
	spin_lock_init(&bandwidth->lock);
	hornet_bandwidth_set_rate(bandwidth, rate);
}

void hornet_bandwidth_set_rate(struct hornet_bandwidth *bandwidth, u32 rate)
{
	spin_lock_bh(&bandwidth->lock);
	if (bandwidth->rate != rate) {
		WRITE_ONCE(bandwidth->rate, rate);
		bandwidth->level = bytes_per_second(bandwidth) * HZ;
	}
	spin_unlock_bh(&bandwidth->lock);
}

static s64 fade(struct hornet_usage *usage, unsigned long now)
{
	u32 passed = min_t(unsigned long, now - usage->at, MEMORY);

	if (passed)
		usage->amount = div_u64(usage->amount * (MEMORY - passed), MEMORY);
	usage->at = now;
	return usage->amount;
}

/* Bring all up to date, and return by how much the bucket is above the price. */
static s64 advance(struct hornet_bandwidth *bandwidth, const struct hornet_payers *payers)
{
	unsigned long now = jiffies;
	s64 rate = bytes_per_second(bandwidth), strand = fade(payers->strand, now);
	s64 from = fade(payers->from, now), to = fade(payers->to, now);
	u32 passed = min_t(unsigned long, now - bandwidth->filled, HZ);

	bandwidth->level = min(bandwidth->level + passed * rate, rate * HZ);
	bandwidth->filled = now;
	return bandwidth->level - from - min(to, strand * MAX_FAN_IN) - (strand >> STRAND_SHIFT);
}

static void charge(struct hornet_bandwidth *bandwidth, const struct hornet_payers *payers,
		   unsigned int bytes)
{
	s64 cost = (s64)bytes * HZ;

	bandwidth->level -= cost;
	payers->from->amount += cost;
	if (payers->to != payers->from)
		payers->to->amount += cost;
	payers->strand->amount += cost;
}

unsigned int hornet_bandwidth_room(struct hornet_bandwidth *bandwidth,
				   const struct hornet_payers *payers, unsigned int size,
				   unsigned int count)
{
	/* An item lowers the level, and adds to each of the three parts of the price. */
	u32 cost = size * HZ, step = 3 * cost + (cost >> STRAND_SHIFT);
	s64 margin;

	spin_lock_bh(&bandwidth->lock);
	margin = advance(bandwidth, payers);
	spin_unlock_bh(&bandwidth->lock);
	return margin > 0 ? min_t(u64, DIV_ROUND_UP_ULL(margin, step), count) : 0;
}

void hornet_bandwidth_charge(struct hornet_bandwidth *bandwidth, const struct hornet_payers *payers,
			     unsigned int bytes)
{
	spin_lock_bh(&bandwidth->lock);
	advance(bandwidth, payers);
	charge(bandwidth, payers, bytes);
	spin_unlock_bh(&bandwidth->lock);
}

bool hornet_bandwidth_take(struct hornet_bandwidth *bandwidth, const struct hornet_payers *payers,
			   unsigned int bytes)
{
	bool ok;

	spin_lock_bh(&bandwidth->lock);
	/* The limit may have been lifted since the caller looked. */
	ok = advance(bandwidth, payers) > 0 || !bandwidth->rate;
	if (ok)
		charge(bandwidth, payers, bytes);
	spin_unlock_bh(&bandwidth->lock);
	return ok;
}
