/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* One-time addresses. docs/ota-protocol.md is their specification. */
#ifndef HORNET_WIRE_OTA_H
#define HORNET_WIRE_OTA_H

#include "format.h"

#define HORNET_OTA_PORT		4678	/* between routers */
#define HORNET_ACCESS_PORT	4679	/* between a host and its router */

#define HORNET_OTA_KEY_LEN	32

/* In seconds */
#define HORNET_OTA_DAY		86400	/* of an AS key, and the life of a listener's address */
#define HORNET_OTA_LIFETIME	180	/* of any other address */
#define HORNET_OTA_USE		120	/* of that, for which a host relies on it */
#define HORNET_OTA_SKEW		300	/* between two clocks */

#define HORNET_OTA_LISTENER	0	/* a FID */
#define HORNET_OTA_BUNDLE	27	/* the most addresses in a message or a body */

#define HORNET_OTA_PAYLOAD_MIN	offsetof(struct hornet_body, data)
#define HORNET_OTA_PAYLOAD_MAX	sizeof(struct hornet_body)

/* What an address hides. Only its AS sees this form. */
struct hornet_ota_contents {
	__be32 hid;
	__be32 fid;
	__be32 expiry;
	__be16 issuer;
	__be64 counter;
} __packed;

struct hornet_ota_address {
	__be32 locator;
	u8 sealed[sizeof(struct hornet_sealed_fs)];
} __packed;

struct hornet_ota_ends {
	struct hornet_ota_address destination, source;
} __packed;

/* What routers exchange, before the payload. */
struct hornet_ota_header {
	u8 version;
	u8 zero[3];
	struct hornet_ota_ends ends;
} __packed;

enum hornet_ota_code {
	HORNET_OTA_UNREACHABLE = 1,
	HORNET_OTA_TOO_BIG,
};

/* A payload that its length tells from any other. */
struct hornet_ota_error {
	u8 code;
	u8 zero;
	__be16 mtu;
	u8 zero2[4];
} __packed;

enum hornet_access_type {
	HORNET_ACCESS_PACKET = 1,
	HORNET_ACCESS_ADDRESSES,
	HORNET_ACCESS_CERTIFICATE,
};

struct hornet_access_head {
	u8 version;
	u8 type;
	u8 zero[2];
	__be32 fid;
} __packed;

/* A payload follows. */
struct hornet_access_packet {
	struct hornet_access_head head;
	struct hornet_ota_ends ends;
} __packed;

/* Why a host asks for addresses. Routers do not read it. */
enum hornet_access_purpose {
	HORNET_PURPOSE_DAEMON,
	HORNET_PURPOSE_SUPPLY,
	HORNET_PURPOSE_ASK,
};

struct hornet_access_addresses {
	struct hornet_access_head head;
	__be32 purpose;
	__be32 number;
	u8 count;
	u8 zero[3];
	struct hornet_ota_address addresses[];	/* in the answer */
} __packed;

/* The answer has a certificate in place of the key. */
struct hornet_access_certify {
	struct hornet_access_head head;
	u8 key[HORNET_X25519_LEN];
} __packed;

#define HORNET_ACCESS_MAX	(sizeof(struct hornet_access_packet) + HORNET_OTA_PAYLOAD_MAX)

/* The data of a body of addresses. */
struct hornet_ota_supply {
	__be32 wanted;
	__be32 given;
	struct hornet_ota_address addresses[];
} __packed;

static_assert(sizeof(struct hornet_ota_contents) == 22);
static_assert(sizeof(struct hornet_ota_address) == 36);
static_assert(sizeof(struct hornet_ota_header) == 76);
static_assert((HORNET_BODY_DATA_LEN - sizeof(struct hornet_ota_supply)) /
	      sizeof(struct hornet_ota_address) == HORNET_OTA_BUNDLE);

static inline struct hornet_access_head hornet_access_head(enum hornet_access_type type, u32 fid)
{
	return (struct hornet_access_head) {
		.version = HORNET_WIRE_VERSION,
		.type = type,
		.fid = cpu_to_be32(fid),
	};
}

static inline bool hornet_ota_is_error(size_t payload_len)
{
	return payload_len == sizeof(struct hornet_ota_error);
}

static inline bool hornet_ota_is_sealed(size_t payload_len)
{
	return payload_len >= HORNET_OTA_PAYLOAD_MIN && payload_len <= HORNET_OTA_PAYLOAD_MAX;
}

/* Of a packet of @len bytes, at least its header. */
static inline bool hornet_ota_packet_valid(const struct hornet_ota_header *header, size_t len)
{
	len -= sizeof(*header);
	return header->version == HORNET_WIRE_VERSION &&
	       !(header->zero[0] | header->zero[1] | header->zero[2]) &&
	       (hornet_ota_is_sealed(len) || hornet_ota_is_error(len));
}

/* Whether a message has a known type and the form for it. Of a packet it reads only the head. */
bool hornet_access_valid(const void *message, size_t len, bool from_host);

/* These leave the locator to the caller. A @bare address has room for a cover's check. */
void hornet_ota_seal(const struct hornet_crypto *crypto, const struct hornet_hctr2_key *key,
		     const struct hornet_ota_contents *contents, bool bare,
		     struct hornet_ota_address *address);
bool hornet_ota_open(const struct hornet_crypto *crypto, const struct hornet_hctr2_key *key,
		     const struct hornet_ota_address *address,
		     struct hornet_ota_contents *contents);
bool hornet_ota_is_bare(const struct hornet_ota_address *address);
void hornet_ota_veil(const struct hornet_crypto *crypto, const struct hornet_hctr2_key *key,
		     struct hornet_ota_address *address);
/* After a failure, @bare holds garbage. */
bool hornet_ota_unveil(const struct hornet_crypto *crypto, const struct hornet_hctr2_key *key,
		       const struct hornet_ota_address *veiled, struct hornet_ota_address *bare);

/* Make the first @len bytes of @body a payload. Its head and data are in place. */
void hornet_ota_body_seal(const struct hornet_crypto *crypto, const u8 key[HORNET_KEY_LEN],
			  const struct hornet_ota_address *destination, struct hornet_body *body,
			  size_t len);
bool hornet_ota_body_open(const struct hornet_crypto *crypto, const u8 key[HORNET_KEY_LEN],
			  const struct hornet_ota_address *destination, struct hornet_body *body,
			  size_t len);
/* Whether an open body of @len bytes makes sense, at a @source or else at a listener. */
bool hornet_ota_body_valid(const struct hornet_body *body, size_t len, bool source);

#endif
