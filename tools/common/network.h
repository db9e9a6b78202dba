/* SPDX-License-Identifier: GPL-2.0 */
/* What a node knows of the network that it has joined, and the rules for learning more. */
#ifndef HORNET_COMMON_NETWORK_H
#define HORNET_COMMON_NETWORK_H

#include "attest/trust.h"
#include "listing.h"
#include "member.h"
#include "store.h"

/* In the state folder, where the network was created */
#define NETWORK_SECRET_FILE	"network-secret.json"
#define TRUST_FILE		"trust"
/* In the daemon's, and the first two in the authority's as well */
#define CHARTER_FILE		"charter"
#define CONSENSUS_FILE		"consensus"
#define ADMISSION_FILE		"admission.json"
/* In the authority's */
#define AUTHORITY_KEY_FILE	"authority-key.json"
#define DATABASE_FILE		"directory.sqlite"

/* How long after its end a stored consensus still serves, for want of a newer one. */
#define CONSENSUS_GRACE		(7 * DAY)
/* How early one is believed: a client's clock may be an hour out until a guard tells it. */
#define CONSENSUS_TOLERANCE	(HOUR + 5 * MINUTE)

/* It starts zeroed, which is no network. */
struct network {
	struct charter charter;
	struct listing consensus;	/* empty until there is one */
};

static inline bool network_joined(const struct network *network)
{
	return network->charter.len;
}

static inline bool network_has_consensus(const struct network *network)
{
	return network->consensus.entries.len;
}

/* Whether it was made within the last few periods. */
static inline bool network_is_fresh(const struct network *network, s64 now)
{
	return now < listing_time(&network->consensus) + 3 * network->charter.period;
}

/* The trust list in its consensus. Without one, @trust is left empty. */
bool network_trust(const struct network *network, struct trust *trust);

int charter_load(struct charter *charter, const struct folder *folder, struct error *err);
int charter_save(const struct charter *charter, const struct folder *folder, struct error *err);

/* Parsers for store_load(): a struct signing_key, and a struct admission. */
store_parser signing_key_from_json, admission_from_json;
int signing_key_save(const struct signing_key *key, const struct folder *folder, const char *name,
		     struct error *err);
int admission_save(const struct admission *admission, const struct folder *folder,
		   struct error *err);

/*
 * Whether a majority of the seats in its own charter signed it, not counting
 * keys that @known revokes. That charter is left in @own.
 */
int consensus_verify(const struct listing *consensus, const struct charter *known,
		     struct charter *own, struct error *err);

/* Having no network is no error. Nor is a damaged consensus, since it can be fetched again. */
int network_load(struct network *network, const struct folder *folder, struct error *err);
/*
 * Take a consensus from an authority, whole or as differences from the present one.
 * Returns 1 if it is a newer one, 0 if it is the same, or a negative errno.
 */
int network_update(struct network *network, const u8 *bytes, size_t len, bool differences, s64 now,
		   struct error *err);
int network_save(const struct network *network, const struct folder *folder, struct error *err);
void network_free(struct network *network);

#endif
