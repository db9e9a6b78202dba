/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A network's trust list, signed by the network's key: the TPMs, firmware and images
 * that it believes, and whom it demands proof of. docs/attestation-protocol.md gives the format.
 */
#ifndef HORNET_ATTEST_TRUST_H
#define HORNET_ATTEST_TRUST_H

#include "common/bytes.h"
#include "measurement.h"

#define TRUST_MAX		36864
#define TRUST_NAME_MAX		64

/* Who is shut out unless attested. */
#define TRUST_RELAYS		0x01
#define TRUST_AUTHORITIES	0x02
#define TRUST_CLIENTS		0x04

/* Readers pass over the kinds that they do not know. */
enum trust_kind {
	TRUST_MAKER = 1,	/* an X.509 certificate that vouches for TPMs, in DER */
	TRUST_IMAGE,		/* a measurement, and a name for people */
	TRUST_FIRMWARE,		/* likewise. A list that has none takes any firmware */
	TRUST_REVOKED,		/* likewise, of an image or firmware, or a TPM's id */
};

/* It starts zeroed, which is no list and trusts nothing. */
struct trust {
	u8 network[KEY_LEN];
	u32 serial;
	u8 demands;

	size_t len;
	u8 bytes[TRUST_MAX];
};

/* It points into its list. */
struct trust_item {
	u8 kind;
	const u8 *value;
	size_t len;
};

struct reader trust_items(const struct trust *trust);
bool trust_next(struct reader *items, struct trust_item *item);

#define for_each_trusted(item, trust) \
	for (struct reader items_ = trust_items(trust); trust_next(&items_, item);)

/* The item of this kind that starts with @digest or, with NULL, any of the kind. */
bool trust_find(const struct trust *trust, enum trust_kind kind, const u8 *digest,
		struct trust_item *item);
struct text trust_name(const struct trust_item *item);

/* Checks the signature, but not whose network it is. */
int trust_parse(struct trust *trust, const u8 *bytes, size_t len, struct error *err);
/* Add to the @items of a list that is being made. */
void trust_put(struct bytes *items, const struct trust_item *item);
/* Replace the items, take the next serial, and sign. */
int trust_sign(struct trust *trust, const struct bytes *items, const struct signing_key *network,
	       struct error *err);

#endif
