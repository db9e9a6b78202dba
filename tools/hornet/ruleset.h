/* SPDX-License-Identifier: GPL-2.0 */
/* What an nftables rule set would do with a stranger's first packet. Nothing is sent. */
#ifndef HORNET_RULESET_H
#define HORNET_RULESET_H

#include <jansson.h>

#include "common/util.h"

struct stranger {
	int family;		/* AF_INET or AF_INET6 */
	const char *protocol;	/* "udp", "tcp" or "esp" */
	int protocol_number;
	u16 port;		/* or 0 */
	const char *interface;	/* "" if it is unknown */
};

enum ruling { RULING_OPEN, RULING_UNSURE, RULING_CLOSED };

/* @ruleset is the list that "nft -j list ruleset" prints. Unless open, @chain says where. */
enum ruling ruleset_judge(const json_t *ruleset, const struct stranger *packet, struct error *chain);

#endif
