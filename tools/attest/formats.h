/* SPDX-License-Identifier: GPL-2.0 */
/* The three messages of attestation, as bytes. What is read points into its message. */
#ifndef HORNET_ATTEST_FORMATS_H
#define HORNET_ATTEST_FORMATS_H

#include "evidence.h"

/* The endorsement key's, and those above it. */
#define CERTIFICATES_MAX	8
#define SECRET_LEN		32

struct field {
	const u8 *data;
	size_t len;
};

struct offer {
	struct field key;	/* the attestation key's TPMT_PUBLIC */
	struct field certificates[CERTIFICATES_MAX];
	size_t certificate_count;
};

struct challenge_head {
	__be64 time;
	u8 salt[16];
	u8 mac[DIGEST_LEN];
} __packed;

struct challenge {
	struct challenge_head head;
	/* What TPM2_ActivateCredential takes. */
	struct field credential, seed;
};

struct evidence {
	struct field offer;
	struct answer {
		struct challenge_head head;
		u8 secret[SECRET_LEN];
		struct claims claims;
	} __packed answer;
	struct registers registers;
	struct field quote;	/* TPMS_ATTEST */
	struct field signature;	/* TPMT_SIGNATURE */
};

enum refusal offer_read(struct offer *offer, const u8 *bytes, size_t len, struct error *err);
enum refusal challenge_read(struct challenge *challenge, const u8 *bytes, size_t len,
			    struct error *err);
enum refusal evidence_read(struct evidence *evidence, const u8 *bytes, size_t len,
			   struct error *err);

/* These add to @out. */
void offer_write(struct bytes *out, const struct offer *offer);
void challenge_write(struct bytes *out, const struct challenge *challenge);
void evidence_write(struct bytes *out, const struct evidence *evidence);

/* What the quote carries as its extraData. */
void answer_digest(u8 digest[DIGEST_LEN], const struct answer *answer);

#endif
