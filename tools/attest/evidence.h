/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Remote attestation, in three messages. The prover's offer names its hardware. The
 * verifier's challenge can be opened only by that hardware. The evidence repeats the
 * offer, and covers the challenge, the node's claims and what the machine booted.
 * Each starts with a format and a back end; docs/attestation-protocol.md has the rest.
 */
#ifndef HORNET_ATTEST_EVIDENCE_H
#define HORNET_ATTEST_EVIDENCE_H

#include "common/seen.h"
#include "trust.h"

#define OFFER_MAX		8192
#define CHALLENGE_MAX		1024
#define EVIDENCE_MAX		12288
/* Seconds in which a challenge must be answered. */
#define CHALLENGE_LIFETIME	120

/* What a node says of itself. They are as true as the image that says them. */
struct claims {
	u8 identity[IDENTITY_LEN];
	u8 signing_key[KEY_LEN];
	u8 link_key[KEY_LEN];
	u8 noise_key[KEY_LEN];
	u8 authority_key[KEY_LEN];	/* hornet-dir's, or zeros */
	u8 network[KEY_LEN];		/* the one whose consensus it obeys */
	__be32 carried;			/* kB relayed in its busiest second of the last day */
	u8 zero[12];
} __packed;

enum refusal {
	REFUSAL_NONE,
	REFUSAL_MALFORMED,
	REFUSAL_UNSUPPORTED,		/* a later format, or another back end */
	REFUSAL_UNKNOWN_ENDORSEMENT,	/* no maker in the list vouches for the TPM */
	REFUSAL_REVOKED_TPM,
	REFUSAL_UNFIT_KEY,		/* the attestation key could leave the TPM, or sign anything */
	REFUSAL_FOREIGN_KEY,		/* it does not live in the endorsed TPM */
	REFUSAL_REPLAYED,		/* the challenge is old, used, or not this verifier's */
	REFUSAL_BAD_QUOTE,		/* its signature, or the registers that it covers */
	REFUSAL_OTHER_NODE,		/* it is for other keys, or another network */
	REFUSAL_REVOKED_MEASUREMENT,
	REFUSAL_UNKNOWN_MEASUREMENT,
	REFUSAL_UNKNOWN_FIRMWARE,
	REFUSAL_TPM_IN_USE,		/* for the caller, who knows what each TPM vouches for */
	REFUSAL_BUSY,			/* out of memory, or too many challenges to remember */
};

/* The enumerator in lower case, without its prefix. */
const char *refusal_name(enum refusal refusal);
/* Describe it as "NAME: WORDS", and return it. */
#define refuse_as(err, refusal, ...) \
	(error_format(err, __VA_ARGS__), error_prefix(err, "%s", refusal_name(refusal)), refusal)

/* It keeps nothing for a challenge until that has been answered. */
struct verifier {
	u8 secret[32];
	struct seen answered;
};

struct findings {
	u8 tpm[DIGEST_LEN];	/* its id: SHA-256 of its endorsement key */
	struct measurement measurement;
	struct claims claims;
};

void verifier_init(struct verifier *verifier);
void verifier_free(struct verifier *verifier);
enum refusal verifier_challenge(const struct verifier *verifier, const struct trust *trust,
				const u8 *offer, size_t len, s64 now, struct bytes *challenge,
				struct error *err);
/*
 * @holder is the link key or the authority's key that the claims must have. After a
 * refusal of a measurement, @findings are still filled in.
 */
enum refusal verifier_check(struct verifier *verifier, const struct trust *trust,
			    const u8 *evidence, size_t len, const u8 *holder, s64 now,
			    struct findings *findings, struct error *err);

/* Whether the list allows what was found earlier. */
enum refusal tpm_judge(const u8 id[DIGEST_LEN], const struct trust *trust, struct error *err);
enum refusal findings_judge(const struct findings *findings, const struct trust *trust,
			    struct error *err);

#endif
