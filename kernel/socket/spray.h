/* SPDX-License-Identifier: GPL-2.0 */
/* Spraying: how a flow spreads its cells over its sessions. */
#ifndef HORNET_SPRAY_H
#define HORNET_SPRAY_H

#include <linux/ktime.h>

#define HORNET_POOL_SIZE	8	/* working sessions that a source aims for */
#define HORNET_POOL_SESSIONS	24	/* with those that are old or dead */

struct hornet_flow;
struct hornet_session;

/* A session's part in a pool, for the direction that this end sends in. The flow's lock. */
struct hornet_spray {
	u32 drawn;		/* the weight that chance gave it */
	u32 weight;		/* the one in force */
	bool old;		/* too near its expiry for a neighbour's clock */

	bool asking;
	u8 silent;		/* asks in a row that got no report */
	u8 backoff;		/* reports in a row that came after the next ask */
	u64 ask_seq;
	u64 ask_cells;		/* tx_cells, with the body that asked */
	ktime_t ask_time;
	unsigned long asked_at;	/* the same, in jiffies */

	u32 rtt, min_rtt;	/* microseconds, or zero before the first report */
	u32 lost;
};

struct hornet_report {
	__be64 seq;
	__be32 received;
} __packed;

void hornet_spray_init(struct hornet_spray *spray);
/* With hornet_flows.lock held. */
void hornet_spray_tick(struct hornet_flow *flow, u32 now);
/* Likewise, at a source. Whether to set up another session now. */
bool hornet_spray_is_short(struct hornet_flow *flow, u32 now);
/* The rest need the flow's lock. */
bool hornet_spray_usable(const struct hornet_session *session);
/* A usable session, or NULL. The second chooses the one for the next cell. */
struct hornet_session *hornet_spray_any(const struct hornet_flow *flow);
struct hornet_session *hornet_spray_pick(struct hornet_flow *flow);
/* The flags for the body that was just given @seq in @session. */
u8 hornet_spray_flags(struct hornet_session *session, u64 seq);
/* For every body that is accepted. */
void hornet_spray_heard(struct hornet_session *session);
void hornet_spray_report(struct hornet_session *session, const struct hornet_report *report);

#endif
