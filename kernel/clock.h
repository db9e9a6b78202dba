/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A node's clock. Expiries are in its time, which can step either way.
 * Lifetimes are in its uptime, which never steps and counts suspends. Only
 * retransmission and rate limits use jiffies, as they concern the network.
 */
#ifndef HORNET_CLOCK_H
#define HORNET_CLOCK_H

#include <linux/minmax.h>
#include <linux/timekeeping.h>

struct hornet_clock {
	s32 skew;
	s32 correction;
	u32 advance;
};

static inline s64 hornet_time_offset(const struct hornet_clock *clock)
{
	return (s64)READ_ONCE(clock->skew) + READ_ONCE(clock->correction) +
	       READ_ONCE(clock->advance);
}

static inline u32 hornet_time(const struct hornet_clock *clock)
{
	return clamp_t(s64, ktime_get_real_seconds() + hornet_time_offset(clock), 0, U32_MAX);
}

static inline time64_t hornet_uptime(const struct hornet_clock *clock)
{
	return ktime_get_boottime_seconds() + READ_ONCE(clock->advance);
}

/* The seconds until uptime reaches @deadline. */
static inline u32 hornet_time_left(const struct hornet_clock *clock, time64_t deadline)
{
	return clamp_t(s64, deadline - hornet_uptime(clock), 0, U32_MAX);
}

#endif
