/* SPDX-License-Identifier: GPL-2.0 */
/* One end of a flow with one-time addresses, which has a pool of them instead of sessions. */
#ifndef HORNET_OTA_END_H
#define HORNET_OTA_END_H

#include "ota.h"
#include "pool.h"
#include "socket/flow.h"

#define HORNET_OTA_RESERVE	8	/* addresses that data may not use */
#define HORNET_OTA_GOAL_MIN	32	/* that a pool is kept at */
#define HORNET_OTA_GOAL_MAX	768

struct hornet_ota_keys {
	u8 tx[HORNET_KEY_LEN], rx[HORNET_KEY_LEN];
};

/* What a handshake yields. */
struct hornet_ota_offer {
	struct list_head list;
	struct hornet_ota_keys keys;
	bool padded;
	time64_t ends;		/* an uptime */
	struct hornet_bundle *bundle;
};

struct hornet_ota_lasting {
	struct hornet_ota_address address;
	time64_t ends;		/* an uptime */
};

/* Protected by the flow's lock, and freed with the flow. */
struct hornet_ota_end {
	struct hornet_flow *flow;
	bool keyed, padded;
	struct hornet_ota_keys keys;
	struct list_head offers;	/* at a listener, newest first */

	struct hornet_ota_pool pool;
	__be32 locator;			/* the peer's */
	struct hornet_ota_lasting far, own;	/* with HORNET_OTA_PER_FLOW */

	/* Addresses, counted modulo 2^32 as in the protocol */
	u32 wanted, far_given;
	u32 given, far_wanted;
	unsigned int goal;
	unsigned int gift;	/* of an ask that is due: how many go with it */
	unsigned int fetching;	/* requests that the router has yet to answer */
	bool owes_answer;

	bool waiting;		/* for a supply */
	bool busy;		/* data has passed since the last ask */
	bool heard;		/* a body has come since the last tick */
	unsigned int retries;	/* since the last supply */
	unsigned long asked_at, waits_since, round_trip;
	struct delayed_work retry;

	u16 mtu;		/* of the last error */
};

/* end.c */
extern const struct hornet_carrier_ops hornet_ota_carrier;
/* It may sleep. The caller adds the keys. */
struct hornet_ota_offer *hornet_ota_offer_create(struct hornet_node *node,
						 const struct hornet_ota_address *addresses,
						 unsigned int count);
void hornet_ota_offer_free(struct hornet_ota_offer *offer);
/* These two need hornet_flows.lock, and take @offer. */
void hornet_ota_connect(struct hornet_flow *flow, struct hornet_ota_offer *offer, bool known);
/* True if the source has been heard before. */
bool hornet_ota_accept(struct hornet_flow *flow, struct hornet_ota_offer *offer);
/* The rest need the flow's lock. Turn to @offer, and free it and those before it. */
void hornet_ota_adopt(struct hornet_ota_end *end, struct hornet_ota_offer *offer);
bool hornet_ota_is_up(const struct hornet_ota_end *end);

/* supply.c. With the flow's lock held. */
/* Ask for addresses if the pool is short of its goal, or @anyway. */
void hornet_supply_ask(struct hornet_ota_end *end, bool anyway);
/* The next request to the router, if one is due. */
bool hornet_supply_request(struct hornet_ota_end *end, struct hornet_access_addresses *request);
/* Make a body of the router's answer. */
void hornet_supply_write(struct hornet_ota_end *end, const struct hornet_access_addresses *answer,
			 struct hornet_body *body);
void hornet_supply_read(struct hornet_ota_end *end, const struct hornet_body *body);
void hornet_supply_tick(struct hornet_ota_end *end);
void hornet_supply_retry(struct work_struct *work);

/* send.c */
/* Under RCU or hornet_flows.lock. Send all that there are addresses for. */
void hornet_ota_flush(struct hornet_flow *flow);
/* With softirqs off and under RCU. A body of the router's @answer or, without one, a close. */
void hornet_ota_send_control(struct hornet_flow *flow,
			     const struct hornet_access_addresses *answer);

static inline struct hornet_ota_end *hornet_ota_end(const struct hornet_flow *flow)
{
	return flow->carried;
}

static inline time64_t hornet_end_uptime(const struct hornet_ota_end *end)
{
	return hornet_uptime(&end->flow->flows->node->clock);
}

#endif
