/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Keeps charon in step with a table of peers. It asks charon what it has rather
 * than remembering, so a restart of either, or a "swanctl --load-all", mends itself.
 *
 * The SAs of circuits follow links. A host's one peer, its access router, counts as
 * always linked. The router's peers never do: it calls each once, when it loads it.
 */
#ifndef HORNET_IPSEC_KEEPER_H
#define HORNET_IPSEC_KEEPER_H

#include "connection.h"

enum peer_link {
	PEER_UNLINKED,
	PEER_ANSWERED,		/* the link is up, and the other end is likely to start IKE */
	PEER_DIALLED,		/* this node has just brought it up */
};

/* All that the sandbox can ask. A table is followed by its peers, in order. */
struct keeper_request {
	enum { KEEPER_TABLE = 1, KEEPER_PEER, KEEPER_LINK } type;
	u32 number;		/* how many peers, or which */
	u32 link;		/* enum peer_link */
	union {
		struct ike_self self;
		struct ike_peer peer;
	};
};

struct kept_peer {
	char name[CONNECTION_NAME_SIZE];
	struct ike_peer peer;
	bool linked, loaded;
	s64 due_ms;		/* when to see that it has SAs, or 0 */
	unsigned int idle;	/* surveys in a row that found SAs but no link */
	unsigned int seen;	/* SEEN_*, by the last survey */
};

struct kept_table {
	struct ike_self self;
	u32 count, filled;
	struct kept_peer *peers;
	struct kept_peer **by_name;
};

#define KEEPER_STRAYS_MAX	64

struct keeper {
	struct template template;
	const char *socket;
	struct vici vici;
	struct kept_table table, coming;
	bool has_table;

	char key_id[48];	/* charon's name for the private key */
	u64 foreign;		/* a hash of the names of the host's other connections */
	struct error exposed;	/* why no key may be loaded, if so */
	bool loading;
	s64 check_ms, audit_ms, survey_ms;	/* when each is next due */
	u32 strays[KEEPER_STRAYS_MAX];		/* the ids of SAs that a survey found unfit */
	unsigned int stray_count;

	struct error trouble;	/* empty if all is well */
};

/* False if the request makes no sense, or memory is lacking. */
bool keeper_handle(struct keeper *keeper, const struct keeper_request *request);
/* Do some of what is due. Returns the milliseconds until there is more, or -1. */
int keeper_work(struct keeper *keeper);

#endif
