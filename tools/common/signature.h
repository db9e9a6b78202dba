/* SPDX-License-Identifier: GPL-2.0 */
/* Ed25519 signatures on a label followed by data, so that none serves two purposes. */
#ifndef HORNET_COMMON_SIGNATURE_H
#define HORNET_COMMON_SIGNATURE_H

#include "util.h"

#define KEY_LEN		32
#define DIGEST_LEN	crypto_hash_sha256_BYTES
#define SIGNATURE_LEN	crypto_sign_BYTES
/* The most that is signed directly. Of anything longer, a digest is. */
#define SIGNED_MAX	4096

struct signing_key {
	u8 secret[crypto_sign_SECRETKEYBYTES];	/* it starts with the seed */
	u8 public[KEY_LEN];
};

void signing_key_from_seed(struct signing_key *key, const u8 seed[crypto_sign_SEEDBYTES]);
void signing_key_create(struct signing_key *key);

void signature_make(u8 signature[SIGNATURE_LEN], const char *label, const void *data, size_t len,
		    const u8 *secret);
bool signature_valid(const u8 signature[SIGNATURE_LEN], const char *label, const void *data,
		     size_t len, const u8 public[KEY_LEN]);

/* For a structure whose last member, "signature", covers all that comes before it. */
#define record_sign(record, label, secret) \
	signature_make((record)->signature, label, record, \
		       sizeof(*(record)) - SIGNATURE_LEN, secret)
#define record_valid(record, label, public) \
	signature_valid((record)->signature, label, record, \
			sizeof(*(record)) - SIGNATURE_LEN, public)

static inline bool same_key(const u8 *a, const u8 *b)
{
	return !memcmp(a, b, KEY_LEN);
}

/* For qsort() and bsearch(), on elements that start with a key. */
static inline int order_keys(const void *a, const void *b)
{
	return memcmp(a, b, KEY_LEN);
}

#endif
