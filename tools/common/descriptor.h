/* SPDX-License-Identifier: GPL-2.0 */
/* A node's signed record. docs/protocol.md gives its format. */
#ifndef HORNET_COMMON_DESCRIPTOR_H
#define HORNET_COMMON_DESCRIPTOR_H

#include "gateway.h"
#include "signature.h"
#include "store.h"

#define DESCRIPTOR_MAX			4096
#define DESCRIPTOR_TEXT_MAX		16384
#define DESCRIPTOR_MAX_ENDPOINTS	4
#define DESCRIPTOR_MAX_ONION_KEYS	8
#define DESCRIPTOR_NAME_MAX		32
#define DESCRIPTOR_SUFFIX		".desc"

#define DESCRIPTOR_LIFETIME		(28 * DAY)
/* How early one is believed, so that a slow clock can still reach a guard and be told. */
#define DESCRIPTOR_TOLERANCE		DAY

#define ROLE_RELAY	0x01
#define ROLE_SERVER	0x02

struct certificate {
	u8 identity[IDENTITY_LEN];
	u8 signing_key[crypto_sign_PUBLICKEYBYTES];
	__be64 expires;
	u8 signature[crypto_sign_BYTES];
} __packed;

struct listed_onion_key {
	u32 id;
	s64 from, until;
	u8 public[HORNET_X25519_LEN];
};

/* What a node offers to circuits. */
struct circuit_offer {
	bool taken;
	u16 port;		/* for dedicated connections, or 0 without IPsec */
	u8 ike_key[crypto_sign_PUBLICKEYBYTES];
};

struct descriptor {
	struct certificate certificate;
	s64 published, expires;
	u32 roles;
	bool compatible;	/* it speaks this wire version */
	u8 link_key[HORNET_X25519_LEN];
	u8 noise_key[HORNET_X25519_LEN];
	unsigned int endpoint_count, onion_key_count;
	union endpoint endpoints[DESCRIPTOR_MAX_ENDPOINTS];
	struct listed_onion_key onion_keys[DESCRIPTOR_MAX_ONION_KEYS];
	char nickname[DESCRIPTOR_NAME_MAX + 1];
	char family[DESCRIPTOR_NAME_MAX + 1];
	struct circuit_offer circuits;
	struct hornet_policy exit;	/* if it is offered */

	/* Set by descriptor_parse(). */
	u8 node_id[HORNET_NODE_ID_LEN];
	u8 digest[crypto_generichash_BYTES];

	/* Set by a directory. */
	bool listed;		/* in the consensus */
	bool filed;		/* in the folder */
	bool attested;		/* by the consensus's word */
	bool shunned;		/* it is not, and this node requires that */
	u32 weight;		/* the bandwidth that authorities measured, in kB/s, or 0 */
};

/* The signed form. */
struct descriptor_blob {
	size_t len;
	u8 bytes[DESCRIPTOR_MAX];
};

enum descriptor_state {
	DESCRIPTOR_VALID,
	DESCRIPTOR_EARLY,
	DESCRIPTOR_EXPIRED,
	DESCRIPTOR_INCOMPATIBLE,
};

void node_id_of(u8 node_id[HORNET_NODE_ID_LEN], const u8 link_key[HORNET_X25519_LEN]);
/* Whether @name can be a nickname or a family. */
bool descriptor_name_valid(const char *name, size_t len);

void certificate_sign(struct certificate *certificate, const u8 *identity_secret);
bool certificate_verify(const struct certificate *certificate);

static inline s64 certificate_expires(const struct certificate *certificate)
{
	return wire_time(certificate->expires);
}

void descriptor_sign(const struct descriptor *descriptor, const u8 *signing_secret,
		     struct descriptor_blob *blob);
/* Checks the form only. Nothing in it counts until descriptor_verify() has passed. */
int descriptor_parse(const struct descriptor_blob *blob, struct descriptor *descriptor,
		     struct error *err);
int descriptor_verify(const struct descriptor_blob *blob, struct error *err);
/* Copy @bytes into @blob, and parse that. */
int descriptor_take(const u8 *bytes, size_t len, struct descriptor_blob *blob,
		    struct descriptor *descriptor, struct error *err);

size_t descriptor_armor(const struct descriptor_blob *blob, char text[DESCRIPTOR_TEXT_MAX]);
/* Decode the first descriptor in the string at *@text and move past it. -ENODATA without one. */
int descriptor_unarmor(const char **text, struct descriptor_blob *blob, struct error *err);
/* Read and parse a file with one descriptor, but do not verify it. */
int descriptor_read(const struct folder *folder, const char *name, struct descriptor_blob *blob,
		    struct descriptor *descriptor, struct error *err);
int descriptor_write(const struct folder *folder, const char *name,
		     const struct descriptor_blob *blob, struct error *err);
struct text descriptor_file_name(const struct descriptor *descriptor);

enum descriptor_state descriptor_state(const struct descriptor *descriptor, s64 now);
/* When the descriptor, its certificate or its last onion key runs out. */
s64 descriptor_end(const struct descriptor *descriptor);
/* The key that a source uses at @now, or NULL. */
const struct listed_onion_key *descriptor_onion_key(const struct descriptor *descriptor, s64 now);

static inline const u8 *descriptor_identity(const struct descriptor *descriptor)
{
	return descriptor->certificate.identity;
}

static inline bool descriptor_is(const struct descriptor *descriptor, const u8 *identity)
{
	return !memcmp(descriptor_identity(descriptor), identity, IDENTITY_LEN);
}

static inline bool descriptor_can_relay(const struct descriptor *descriptor, s64 now)
{
	return descriptor && (descriptor->roles & ROLE_RELAY) &&
	       descriptor_state(descriptor, now) == DESCRIPTOR_VALID;
}

/* Whether a choice may fall on it. An authority's node is listed even when it is no good. */
static inline bool descriptor_is_relay(const struct descriptor *descriptor, s64 now)
{
	return descriptor_can_relay(descriptor, now) && !descriptor->shunned &&
	       (!descriptor->listed || descriptor->filed || descriptor->weight);
}

#endif
