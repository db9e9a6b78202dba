/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A network's charter, signed by the network's key: who its authorities are, and
 * which keys are revoked. docs/directory-protocol.md gives the format.
 */
#ifndef HORNET_COMMON_CHARTER_H
#define HORNET_COMMON_CHARTER_H

#include "endpoint.h"
#include "signature.h"

#define SEATS_MAX		9
#define CHARTER_REVOKED_MAX	1024
#define CHARTER_MAX		36864

/* Seconds from one vote to the next */
#define PERIOD_MIN		8
#define PERIOD_DEFAULT		30
#define PERIOD_MAX		3600

/* An authority's port: for HORNET always, and for TCP by default. */
#define AUTHORITY_PORT		4680

/* An authority. An address of zeros is none. */
struct seat {
	u8 key[KEY_LEN];		/* hornet-dir's */
	u8 identity[IDENTITY_LEN];	/* of its node */
	__be16 port;
	u8 ipv4[4], ipv6[16];
} __packed;

/* A free seat, for whoever has the invitation with this key. */
struct seat_offer {
	u8 key[KEY_LEN];
	__be64 expires;
} __packed;

struct charter {
	u8 network[KEY_LEN];
	u32 serial;
	u16 period;
	bool closed;
	unsigned int seat_count, offer_count, revoked_count;
	struct seat seats[SEATS_MAX];		/* those that were claimed too */
	struct seat_offer offers[SEATS_MAX];	/* only those that are still free */
	u8 revoked[CHARTER_REVOKED_MAX][KEY_LEN];

	size_t len;
	u8 bytes[CHARTER_MAX];
};

enum charter_age {
	CHARTER_OLDER,		/* or of another network, or a rival of the same serial */
	CHARTER_SAME,
	CHARTER_NEWER,
};

/* Checks every signature, but not whose network it is. */
int charter_parse(struct charter *charter, const u8 *bytes, size_t len, struct error *err);
/* Give the fields the next serial, and sign them. */
int charter_sign(struct charter *charter, const struct signing_key *network, struct error *err);
int charter_claim(struct charter *charter, const struct seat *seat,
		  const struct signing_key *invitation, struct error *err);
enum charter_age charter_age(const struct charter *other, const struct charter *known);

/* Remove any seat or offer that has @key, and list it. It then needs signing. */
int charter_revoke(struct charter *charter, const u8 *key, struct error *err);
bool charter_revokes(const struct charter *charter, const u8 *key);

/* By the authority's key or its node's identity. */
const struct seat *charter_seat(const struct charter *charter, const u8 *key);
/* By the X25519 form of the authority's key. */
const struct seat *charter_seat_of_member(const struct charter *charter, const u8 *member);
const struct seat_offer *charter_offer(const struct charter *charter, const u8 *key);

static inline unsigned int charter_majority(const struct charter *charter)
{
	return charter->seat_count / 2 + 1;
}

void seat_set_address(struct seat *seat, const union endpoint *endpoint);
/* IPv4 first. Returns how many there are. */
unsigned int seat_endpoints(const struct seat *seat, union endpoint endpoints[2]);
/* Its first endpoint. */
struct text seat_text(const struct seat *seat);

#endif
