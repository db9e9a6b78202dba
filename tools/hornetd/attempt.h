/* SPDX-License-Identifier: GPL-2.0 */
/* One setup that this node has sent as a source, with keys of its own. */
#ifndef HORNETD_ATTEMPT_H
#define HORNETD_ATTEMPT_H

#include "setup.h"

struct attempt {
	struct route route;	/* the caller sets its paths, and a reply the rest */
	bool pending, point;
	struct hornet_sealed_fs own_fs;
	struct hornet_setup setup;
	struct noise noise;
};

/* Without a @hello, the @destination is a relay that is to be a rendezvous point. */
enum hornet_reason attempt_send(struct daemon *daemon, struct attempt *attempt,
				const struct descriptor *destination, bool circuit,
				const struct session_hello *hello);
/* HORNET_REASON_NO_ANSWER if the reply was damaged. */
enum hornet_reason attempt_finish(struct attempt *attempt, const struct hornet_setup_cell *reply);

/* These two are false if a node is missing, or has no onion key for @now. */
bool hops_add(struct hornet_path *path, const struct descriptor *node, s64 now);
bool hops_add_relays(struct hornet_path *path, const struct directory *directory,
		     const struct relay_list *relays, s64 now);
void hops_add_self(struct hornet_path *path, const struct daemon *daemon, const u8 *last_relay);

int setup_send(struct daemon *daemon, const u8 *first_hop, const struct hornet_setup_cell *cell);

#endif
