/* SPDX-License-Identifier: GPL-2.0 */
/* Noise_IK and Noise_NK, both with 25519_ChaChaPoly_SHA256. */
#ifndef HORNET_COMMON_NOISE_H
#define HORNET_COMMON_NOISE_H

#include "keys.h"

#define NOISE_HASH_LEN	32
#define NOISE_TAG_LEN	16

/* What each message adds to its payload. */
#define NOISE_OVERHEAD		(HORNET_X25519_LEN + NOISE_TAG_LEN)
#define NOISE_IK1_OVERHEAD	(NOISE_OVERHEAD + HORNET_X25519_LEN + NOISE_TAG_LEN)

enum noise_pattern {
	NOISE_IK,
	NOISE_NK,
};

/* One side of a handshake. Its owner wipes it. */
struct noise {
	enum noise_pattern pattern;
	u8 chain[NOISE_HASH_LEN], hash[NOISE_HASH_LEN], key[NOISE_HASH_LEN];
	struct keypair local, ephemeral;
	u8 remote[HORNET_X25519_LEN], remote_ephemeral[HORNET_X25519_LEN];
};

/* @local is NULL for NK. */
void noise_initiator(struct noise *noise, enum noise_pattern pattern, const void *prologue,
		     size_t prologue_len, const struct keypair *local, const u8 *remote);
void noise_responder(struct noise *noise, enum noise_pattern pattern, const void *prologue,
		     size_t prologue_len, const struct keypair *local);

/* In all of these, @len is the payload's length. */
bool __must_check noise_write_first(struct noise *noise, const struct keypair *ephemeral,
				    const void *payload, size_t len, u8 *message);
bool __must_check noise_read_first(struct noise *noise, const u8 *message, void *payload,
				   size_t len);
/* The key exchange of the second message, after which the responder can split. */
bool __must_check noise_prepare_second(struct noise *noise, const struct keypair *ephemeral);
/* Both of those, with a new ephemeral key. */
bool __must_check noise_take_first(struct noise *noise, const u8 *message, void *payload,
				   size_t len);
void noise_write_second(struct noise *noise, const void *payload, size_t len, u8 *message);
/* A forged message leaves the state as it was. */
bool __must_check noise_read_second(struct noise *noise, const u8 *message, void *payload,
				    size_t len);

struct noise_keys {
	u8 initiator[NOISE_HASH_LEN];	/* for what the initiator sends */
	u8 responder[NOISE_HASH_LEN];
};

void noise_split(const struct noise *noise, struct noise_keys *keys);

#endif
