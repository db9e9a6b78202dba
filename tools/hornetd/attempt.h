/* SPDX-License-Identifier: GPL-2.0 */
/* One setup that this node has sent as a source, with keys of its own. */
#ifndef HORNETD_ATTEMPT_H
#define HORNETD_ATTEMPT_H

#include "daemon.h"
#include "wire/wire.h"

struct attempt {
	struct relay_list forward, backward;	/* set by the caller */

	bool pending;
	u32 id, expiry;
	u8 first_hop[HORNET_NODE_ID_LEN];
	struct hornet_sealed_fs own_fs;
	struct hornet_setup setup;
	struct noise noise;
};

enum hornet_reason attempt_send(struct daemon *daemon, struct attempt *attempt,
				const struct descriptor *destination,
				const struct session_hello *hello);
/* Give @flow its session. HORNET_REASON_NO_ANSWER if the reply was damaged. */
enum hornet_reason attempt_finish(struct daemon *daemon, struct attempt *attempt, u32 flow,
				  const struct hornet_setup_cell *reply);

int setup_send(struct daemon *daemon, const u8 *first_hop, const struct hornet_setup_cell *cell);

#endif
