/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What passes through a rendezvous point. */
#ifndef HORNET_WIRE_RENDEZVOUS_H
#define HORNET_WIRE_RENDEZVOUS_H

#include "wire.h"

#define HORNET_HANDLE_LEN	16
#define HORNET_COOKIE_LEN	16
#define HORNET_MESSAGE_LEN	656
#define HORNET_INNER_DATA_LEN	624
#define HORNET_WORK_BITS_MAX	22

/* How a service is reached through one point. Only the daemons look inside. */
#define HORNET_NOTE_LEN		408
#define HORNET_MAX_NOTES	4
#define HORNET_NOTES_LEN	((size_t)HORNET_MAX_NOTES * HORNET_NOTE_LEN)

/* A short body for a session or, with a handle of zeros, a Noise message. */
struct hornet_inner {
	union {
		u8 message[HORNET_MESSAGE_LEN];
		struct {
			u8 ephemeral[HORNET_X25519_LEN];
			u8 sealed[HORNET_MESSAGE_LEN - HORNET_X25519_LEN - sizeof(__be64)];
			__be64 solution;
		} __packed introduction;
	};
	u8 handle[HORNET_HANDLE_LEN];
} __packed;

/* A body, as a point finds it. */
struct hornet_nested {
	u8 zero[16];
	struct hornet_ahdr ahdr;
	struct hornet_inner inner;
} __packed;

/* The first body of a circuit to a point. Zeros follow. */
struct hornet_greeting {
	u8 zero[16];
	u8 cookie[HORNET_COOKIE_LEN];
};

/* What an introduction's proof of work hashes. */
struct hornet_puzzle {
	u8 gamma[HORNET_TAG_LEN];	/* of the published AHDR */
	u8 ephemeral[HORNET_X25519_LEN];
	__be64 solution;
} __packed;

static_assert(sizeof(struct hornet_nested) == sizeof(struct hornet_body));
static_assert(offsetof(struct hornet_body, data) + HORNET_INNER_DATA_LEN == HORNET_MESSAGE_LEN);

/* As hornet_body_seal() and hornet_body_open(), on the first HORNET_MESSAGE_LEN bytes. */
void hornet_inner_seal(const struct hornet_crypto *crypto, const u8 key[HORNET_KEY_LEN],
		       const struct hornet_head *head, struct hornet_body *body);
bool hornet_inner_open(const struct hornet_crypto *crypto, const u8 key[HORNET_KEY_LEN],
		       struct hornet_body *body);
/* Address the first HORNET_MESSAGE_LEN bytes of @body to the far end's inner AHDR. */
void hornet_nest(struct hornet_body *body, const struct hornet_ahdr *far,
		 const u8 handle[HORNET_HANDLE_LEN]);
/* At a point, after its step: make @cell the one that it carries. False if it was damaged. */
bool hornet_unnest(struct hornet_data_cell *cell);
/* Outside any crypto section. */
bool hornet_introduction_paid(const struct hornet_inner *inner, const u8 gamma[HORNET_TAG_LEN],
			      unsigned int bits);

#endif
