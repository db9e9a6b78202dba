/* SPDX-License-Identifier: GPL-2.0 */
/* Getting a way to a destination or a point: its paths, its retries and, at worst, why not. */
#ifndef HORNETD_SETUP_H
#define HORNETD_SETUP_H

#include "common/path.h"
#include "daemon.h"
#include "wire/wire.h"

/* What the other sessions of a pool use, and how often. */
struct usage {
	struct suspects forward, backward, points;
};

/* The caller keeps it for as long as a setup uses it. Several may, and share what they learn. */
struct order {
	u8 destination[IDENTITY_LEN];
	bool point;			/* that is a relay, at which to meet */
	bool core;			/* nothing is sent, and the route is only its first relay */
	bool pinned;			/* the second relay is one of the stored few */
	struct session_hello hello;	/* unless it is a point */
	unsigned int path_length;
	struct relay_list explicit_path;
	struct suspects suspects;
	const struct usage *usage;	/* only for a pool */
	bool doubt;			/* the first relay's link may be dead, though it looks up */
};

/* What a setup yields. Whoever copies it wipes the copy. */
struct route {
	u32 id, expiry;
	u8 first_hop[HORNET_NODE_ID_LEN];
	struct relay_list forward, backward;
	struct hornet_routes routes;
	/* From a destination */
	struct noise_keys keys;
	bool known;
};

struct setup_ops {
	/* The setup is already gone. There is a @route unless there is a @reason. */
	void (*done)(void *data, enum hornet_reason reason, const struct route *route);
	/* Optional. A try has gone unanswered. */
	void (*late)(void *data);
};

/* It never calls @ops before it returns. NULL for lack of memory. */
struct setup *setup_start(struct daemon *daemon, struct order *order, bool circuit,
			  const struct setup_ops *ops, void *data);
void setup_cancel(struct setup *setup);

/* route.c. Netlink attributes, for the way there and for a whole session. */
void route_put_forward(struct nlmsghdr *request, const struct route *route);
struct nlmsghdr *route_begin_session(struct daemon *daemon, const struct route *route, u32 flow,
				     u32 expiry, const struct hornet_ahdr *backward);
/* A reason, if the flow is to fail for this answer to its session's request. */
enum hornet_reason route_session_reason(int ret);
/* For a route to a point. More attributes may follow. */
struct nlmsghdr *route_begin_tunnel(struct daemon *daemon, const struct route *route);
void route_remove_tunnel(struct daemon *daemon, const struct route *route);
int route_send_inner(struct daemon *daemon, const struct route *route,
		     const struct hornet_ahdr *far, const struct hornet_inner *inner);

/* supply.c. What a Core flow sends with. */
struct wanted {
	u32 headers, blocks;
};

/* The supply is already gone. With @more, its time ran out before the flow had enough. */
typedef void supply_done(void *data, enum hornet_reason reason, bool more);

void wanted_read(struct wanted *wanted, const struct nl_message *message);
/* It keeps @wanted up to date, and never calls @done before it returns. */
struct supply *supply_start(struct daemon *daemon, u32 flow, const struct order *order,
			    const u8 *guard, struct wanted *wanted, supply_done *done, void *data);
void supply_cancel(struct supply *supply);

/* visit.c. A flow's handshake with a hidden service. */
struct flow_news {
	bool renewal;				/* the flow still has a session that works */
	struct note notes[HORNET_MAX_NOTES];	/* those that it has been sent */
};

/* The caller keeps @news up to date. ops->done() gets no route. */
struct visit *visit_start(struct daemon *daemon, u32 flow, struct order *order,
			  const struct flow_news *news, const struct setup_ops *ops, void *data);
void visit_cancel(struct visit *visit);

#endif
