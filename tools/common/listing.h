/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The form of a vote and of a consensus: a signed head, and sorted entries. It
 * travels as the differences from another listing, which may be an empty one.
 */
#ifndef HORNET_COMMON_LISTING_H
#define HORNET_COMMON_LISTING_H

#include "bytes.h"
#include "charter.h"

#define LISTING_MAX		(32 << 20)
#define LISTING_LIFETIME	(6 * HOUR)

enum listing_kind {
	LISTING_VOTE = 1,
	LISTING_CONSENSUS,
};

/* Readers pass over the kinds that they do not know. */
enum entry_kind {
	ENTRY_CHARTER = 1,	/* by the network's key */
	ENTRY_NODE,		/* a descriptor, by identity. The weight is in kB/s */
	ENTRY_MEMBER,		/* an admission, by link key */
	ENTRY_REVOKED,		/* a revocation, by its mark */
	ENTRY_ATTESTED,		/* a struct attested_mark, by identity */
	ENTRY_TRUST,		/* the trust list, by the network's key */
};

struct attested_mark {
	u8 link_key[KEY_LEN];
	u8 measurement[DIGEST_LEN];
} __packed;

struct listing_head {
	u8 format, kind, zero[2];
	u8 network[KEY_LEN];
	__be64 time, expires;
	u8 digest[DIGEST_LEN];	/* of the entries */
} __packed;

struct endorsement {
	u8 key[KEY_LEN];
	u8 signature[SIGNATURE_LEN];
} __packed;

/* It starts zeroed, which is the empty listing. */
struct listing {
	struct listing_head head;
	unsigned int endorsement_count;
	struct endorsement endorsements[SEATS_MAX];
	struct bytes entries;
};

/* It points into its listing. */
struct entry {
	u8 kind;
	const u8 *key, *value;
	u32 weight;
	size_t len;
};

static inline struct reader listing_entries(const struct listing *listing)
{
	return (struct reader) { listing->entries.data, listing->entries.len };
}

bool listing_next(struct reader *entries, struct entry *entry);
/* The first of its kind. */
bool listing_find(const struct listing *listing, enum entry_kind kind, struct entry *entry);
int entry_order(const struct entry *a, const struct entry *b);

#define for_each_entry(entry, listing) \
	for (struct reader entries_ = listing_entries(listing); listing_next(&entries_, entry);)

static inline s64 listing_time(const struct listing *listing)
{
	return wire_time(listing->head.time);
}

static inline s64 listing_expires(const struct listing *listing)
{
	return wire_time(listing->head.expires);
}

/* Add the entries in their order, and then close it. */
void listing_add(struct listing *listing, const struct entry *entry);
int listing_close(struct listing *listing, enum listing_kind kind, const u8 *network, s64 time,
		  struct error *err);
void listing_free(struct listing *listing);

void listing_sign(const struct listing *listing, const struct signing_key *key,
		  struct endorsement *endorsement);
/* Keep it, if it is valid and its key's first. */
bool listing_endorse(struct listing *listing, const struct endorsement *endorsement);
bool listing_endorsed_by(const struct listing *listing, const u8 *key);

/* Without @base, it is written or read whole. */
int listing_write(const struct listing *listing, const struct listing *base, struct bytes *out,
		  struct error *err);
/* It keeps only the endorsements that are valid. A failure leaves @listing empty. */
int listing_read(struct listing *listing, const struct listing *base, const u8 *bytes, size_t len,
		 struct error *err);

/* The charter that it was made under. Who signed the listing is not checked. */
int listing_charter(const struct listing *listing, struct charter *charter, struct error *err);

/* The entries that a majority of @charter's seats voted for, and the weights that one reaches. */
int listing_tally(struct listing *consensus, const struct charter *charter, s64 time,
		  const struct listing *const *votes, unsigned int count, struct error *err);

#endif
