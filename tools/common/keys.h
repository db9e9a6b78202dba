/* SPDX-License-Identifier: GPL-2.0 */
/* A node's long-lived keys, their files, and the descriptor that lists them. */
#ifndef HORNET_COMMON_KEYS_H
#define HORNET_COMMON_KEYS_H

#include "config.h"

/* In the state folder */
#define IDENTITY_SECRET_FILE	"identity-secret.json"
#define IDENTITY_FILE		"identity.json"
/* In the daemon's */
#define SIGNER_FILE		"signing-key.json"
#define KEYS_FILE		"keys.json"
#define CEILINGS_FILE		"ceilings.json"
#define IKE_KEY_FILE		"ike-key.json"
#define OWN_DESCRIPTOR_FILE	"descriptor"

#define CERTIFICATE_LIFETIME	(365 * DAY)
#define CERTIFICATE_NOTICE	(30 * DAY)
#define ONION_KEY_LIFETIME	(7 * DAY)
/* Its owner accepts an onion key for this long before and after its time. */
#define ONION_KEY_GRACE		300

struct signer {
	struct certificate certificate;
	u8 secret[crypto_sign_SECRETKEYBYTES];
};

struct keypair {
	u8 secret[HORNET_X25519_LEN];
	u8 public[HORNET_X25519_LEN];
};

struct ike_key {
	u8 seed[crypto_sign_SEEDBYTES];
	u8 public[crypto_sign_PUBLICKEYBYTES];
};

struct onion_key {
	struct listed_onion_key listed;
	u8 secret[HORNET_X25519_LEN];
	s64 ceiling;		/* no later expiry was ever accepted under it */
};

struct keys {
	struct keypair link, noise;
	u8 client_secret[32];	/* what a client derives its link keys from */
	unsigned int onion_count;
	struct onion_key onion[DESCRIPTOR_MAX_ONION_KEYS];	/* earliest first */
};

/* Parsers for store_load(). The first two fill 32 bytes. */
store_parser identity_from_json, identity_seed_from_json, signer_from_json, keys_from_json;
/* Fills in the ceilings of a struct keys that is already loaded. */
store_parser ceilings_from_json;

int identity_load(const struct layout *layout, u8 identity[IDENTITY_LEN], struct error *err);

/* Make a signing key, certified by the identity whose secret is @seed. */
void signer_create(struct signer *signer, const u8 seed[crypto_sign_SEEDBYTES], s64 now);
/* Sets the secret. False unless the certificate is good, and for that key. */
bool signer_complete(struct signer *signer, const u8 seed[crypto_sign_SEEDBYTES]);
int signer_save_as(const struct signer *signer, const struct folder *folder, const char *name,
		   struct error *err);

static inline int signer_save(const struct signer *signer, const struct folder *folder,
			      struct error *err)
{
	return signer_save_as(signer, folder, SIGNER_FILE, err);
}

store_parser ike_key_from_json;
/* Makes and stores one if there is none. */
int ike_key_load_as(struct ike_key *key, const struct folder *folder, const char *name,
		    struct error *err);

static inline int ike_key_load(struct ike_key *key, const struct folder *folder, struct error *err)
{
	return ike_key_load_as(key, folder, IKE_KEY_FILE, err);
}

/* Sets the public key from the secret one. */
void keypair_complete(struct keypair *pair);
void keypair_create(struct keypair *pair);

void keys_create(struct keys *keys);
int keys_save(const struct keys *keys, const struct folder *folder, struct error *err);
/* Apart from the keys, so that secrets are not rewritten across the disk all day. */
int ceilings_save(const struct keys *keys, const struct folder *folder, struct error *err);
/* Erase old onion keys, and cover a descriptor's lifetime. True if anything changed. */
bool keys_roll(struct keys *keys, s64 now);
/* Put a new key in the place of @key. */
void onion_key_replace(struct onion_key *key);
/* The link key that a client shows to the relay whose own is @relay_key. */
void keys_client_link(const struct keys *keys, const u8 *relay_key, struct keypair *pair);

/*
 * A flow to a node's own identity never leaves its kernel. One to the complement
 * of that identity does, and comes back to it through relays.
 */
static inline void identity_loop(u8 loop[IDENTITY_LEN], const u8 identity[IDENTITY_LEN])
{
	for (int i = 0; i < IDENTITY_LEN; i++)
		loop[i] = ~identity[i];
}

/* The same arguments give the same bytes. */
void keys_describe(const struct keys *keys, const struct signer *signer,
		   const struct config *config, const struct circuit_offer *circuits,
		   s64 published, struct descriptor_blob *blob);

#endif
