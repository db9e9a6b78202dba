/* SPDX-License-Identifier: GPL-2.0 */
/* With whom a node uses IPsec. Only descriptors decide, so both ends come to the same answer. */
#ifndef HORNET_IPSEC_PAIRS_H
#define HORNET_IPSEC_PAIRS_H

#include "common/config.h"
#include "common/directory.h"

enum pair_verdict {
	PAIR_DEDICATED,
	PAIR_CONFLICT,		/* the other's address, port or link key is claimed twice */
	PAIR_OWN_CONFLICT,	/* this node's is */
	PAIR_UNFIT,		/* a loopback address, or a port of the system's services */
	PAIR_NO_FAMILY,		/* no IP version in common */
};

struct pair {
	const struct descriptor *node;
	union endpoint endpoint;	/* with the circuit port; unset for PAIR_NO_FAMILY */
	enum pair_verdict verdict;
};

/*
 * A pair for each possible neighbour that offers IPsec, in order of node id, if
 * @own does too. Returns how many, or -ENOMEM. The caller frees *@pairs.
 */
ssize_t pairs_find(const struct directory *directory, const struct descriptor *own, s64 now,
		   struct pair **pairs);

#endif
