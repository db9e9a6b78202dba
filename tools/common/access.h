/* SPDX-License-Identifier: GPL-2.0 */
/* What a request shows an authority: who makes it or, if it is anonymous, some work. */
#ifndef HORNET_COMMON_ACCESS_H
#define HORNET_COMMON_ACCESS_H

#include "bytes.h"
#include "keys.h"

#define HEADER_MEMBER		"Hornet-Member"
#define HEADER_WORK		"Hornet-Work"
#define HEADER_WORK_BITS	"Hornet-Work-Bits"

#define WORK_BITS_READ		8
#define WORK_BITS_WRITE		16
#define WORK_BITS_MAX		24

/* What both proofs cover. */
void access_digest(u8 digest[DIGEST_LEN], const u8 *authority, const char *path, const u8 *body,
		   size_t len);

struct member_proof {
	u8 key[KEY_LEN];	/* X25519 */
	u8 mac[crypto_auth_hmacsha256_BYTES];
};

/* For the answer to one request, in a closed network. */
struct answer_key {
	u8 key[crypto_secretbox_KEYBYTES];
};

/* The X25519 form of an authority's key. */
void access_keypair(struct keypair *pair, const struct signing_key *key);
bool access_prove(struct member_proof *proof, struct answer_key *answer,
		  const struct keypair *member, const u8 *authority, const u8 *digest);
bool access_check(const struct member_proof *proof, struct answer_key *answer,
		  const struct keypair *authority, const u8 *digest);

#define ANSWER_OVERHEAD	(crypto_secretbox_NONCEBYTES + crypto_secretbox_MACBYTES)

void answer_seal(struct bytes *out, const struct answer_key *key, const u8 *data, size_t len);
/* In place. It moves @answer to the plaintext. */
bool answer_open(u8 **answer, size_t *len, const struct answer_key *key);

struct work_stamp {
	__be64 time;		/* to the minute, so that it tells nothing of a clock */
	u8 random[16];
	__be64 counter;
} __packed;

void work_begin(struct work_stamp *stamp, s64 now);
bool work_is_enough(const struct work_stamp *stamp, const u8 *digest, unsigned int bits);
/* Go on for a few milliseconds. True once it is enough. */
bool work_continue(struct work_stamp *stamp, const u8 *digest, unsigned int bits);

#endif
