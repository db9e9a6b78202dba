/* SPDX-License-Identifier: GPL-2.0 */
/* This node's proof, to each authority, of what it runs. */
#ifndef HORNETD_ATTEST_H
#define HORNETD_ATTEST_H

#include <jansson.h>

#include "common/fetch.h"
#include "witness.h"

#define CARRIED_HOURS	24

struct carried {
	u64 cells;
	s64 sampled_ms, hour;
	u32 peaks[CARRIED_HOURS];	/* in kB/s */
};

/* With one authority. Times are the node's uptime. */
struct hearing {
	struct daemon *daemon;
	struct seat seat;
	struct fetch *fetch;
	u32 tag;			/* of its job with the TPM, or 0 */
	struct claims claims;		/* the latest that were made */
	s64 began, due, pause, good_until;
	struct error trouble;
};

struct attestation {
	struct witness witness;
	struct carried carried;
	u8 authority_key[KEY_LEN];
	bool demanded;			/* of clients, by the newest trust list seen */
	struct fetch *trust_fetch;
	u32 trust_serial, last_tag;
	struct hearing hearings[SEATS_MAX];	/* in the order of the charter's seats */
};

/* Never 0. */
static inline u32 attest_next_tag(struct attestation *attestation)
{
	attestation->last_tag = attestation->last_tag % UINT32_MAX + 1;
	return attestation->last_tag;
}

/* carried.c. Once a second. */
void carried_sample(struct daemon *daemon);
u32 carried_peak(const struct carried *carried);

/* attest.c */
/* As root, once every child has been made. */
int attest_prepare(struct daemon *daemon, struct error *err);
void attest_tick(struct daemon *daemon);
/* After a new consensus, which may have come with a new trust list. */
void attest_review(struct daemon *daemon);
/* Anyone can forge a refusal, so a demand counts only once the signed list bears it out. */
void attest_ask_trust(struct daemon *daemon, const struct seat *seat);
struct claims attest_claims(const struct daemon *daemon);
/* Why too few authorities hold this node for attested, or NULL. */
const char *attest_trouble(const struct daemon *daemon);
json_t *attest_describe(const struct daemon *daemon);

#endif
