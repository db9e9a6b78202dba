/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What an authority keeps for an anonymous owner: how to reach a hidden service
 * and which identity has a name, which it cannot read, and a listener's address.
 */
#ifndef HORNET_COMMON_RECORD_H
#define HORNET_COMMON_RECORD_H

#include "authority.h"
#include "bytes.h"
#include "keys.h"
#include "ota_certificate.h"
#include "wire/rendezvous.h"

#define RECORD_MAX		4096
#define SERVICE_RECORD_LIFETIME	(10 * MINUTE)
#define NAME_LIFETIME		(90 * DAY)
/* A name is worth more than an ordinary upload. */
#define WORK_BITS_NAME		20

#define SERVICE_POINTS		3
#define SERVICE_CLIENTS_MAX	64

struct record_head {
	u8 kind, zero[3];
	u8 index[KEY_LEN], owner[KEY_LEN];
	__be64 revision, expires;
} __packed;

/* It points into the bytes that it was read from. */
struct record {
	const struct record_head *head;
	const u8 *payload;
	size_t len;
};

/* Checks the form and the owner's signature. */
int record_parse(struct record *record, const u8 *bytes, size_t len, struct error *err);

/* How to reach a service through one point. With an expiry of zero it is none. */
struct note {
	u8 point[IDENTITY_LEN];
	struct hornet_ahdr ahdr;
	u8 noise_key[HORNET_X25519_LEN];
	__be32 expiry;
	u8 work_bits, pad[3];
} __packed;

static_assert(sizeof(struct note) == HORNET_NOTE_LEN);

struct client_list {
	bool private;		/* or else it is open to all who know its identity */
	unsigned int count;
	u8 keys[SERVICE_CLIENTS_MAX][KEY_LEN];
};

/* Under the blinded key for the time @day. */
void service_record_make(struct bytes *out, const struct signing_key *identity, s64 day,
			 s64 revision, const struct note notes[SERVICE_POINTS],
			 const struct client_list *clients);
/* -EBADMSG if it is not this service's under @blinded, and -EACCES if @client is not listed. */
int service_record_open(const struct record *record, const u8 *identity, const u8 *blinded,
			const struct keypair *client, struct note notes[SERVICE_POINTS]);
/* The key by which one service, and no other, can know this client. */
void service_client_key(struct keypair *pair, const struct keys *keys, const u8 *identity);

/* Who holds a name. The secret outlasts a change of signing key. */
struct name_holder {
	struct signer signer;
	u8 secret[KEY_LEN];
};

/* @name has no ".anon". */
void name_index(u8 index[KEY_LEN], const u8 *network, const char *name);
/* One that releases the name has no payload. */
void name_record_make(struct bytes *out, const struct name_holder *holder, const u8 *network,
		      const char *name, s64 now, bool release);
bool name_record_open(const struct record *record, const u8 *network, const char *name, s64 now,
		      struct certificate *certificate);

/* What a host with one-time addresses says of itself. */
struct listener_record {
	struct certificate signer;
	s64 revision, expires;
	bool withdrawn;
	struct ota_certificate certificate;	/* unless it is withdrawn */
};

#define LISTENER_RECORD_LEN	(sizeof(struct record_head) + sizeof(struct certificate) + \
				 sizeof(struct ota_certificate) + SIGNATURE_LEN)

/* @secret is that of its signing key. */
void listener_record_make(struct bytes *out, const struct listener_record *listener,
			  const u8 *secret);
/* It leaves to the caller the time, revocations, and whether the AS is to be believed. */
int listener_record_open(const struct record *record, struct listener_record *listener,
			 struct error *err);
bool listener_is_newer(const struct listener_record *listener, const struct listener_record *other);

static inline s64 listener_end(const struct listener_record *listener)
{
	return MIN(listener->expires, certificate_expires(&listener->signer));
}

#endif
