// SPDX-License-Identifier: GPL-2.0
#include <assert.h>

#include "signature.h"

#define MESSAGE_MAX	(64 + SIGNED_MAX)

void signing_key_from_seed(struct signing_key *key, const u8 seed[crypto_sign_SEEDBYTES])
{
	crypto_sign_seed_keypair(key->public, key->secret, seed);
}

void signing_key_create(struct signing_key *key)
{
	crypto_sign_keypair(key->public, key->secret);
}

static size_t labelled(u8 message[MESSAGE_MAX], const char *label, const void *data, size_t len)
{
	assert(strlen(label) + len <= MESSAGE_MAX);
	memcpy(mempcpy(message, label, strlen(label)), data, len);
	return strlen(label) + len;
}

void signature_make(u8 signature[SIGNATURE_LEN], const char *label, const void *data, size_t len,
		    const u8 *secret)
{
	u8 message[MESSAGE_MAX];

	crypto_sign_detached(signature, NULL, message, labelled(message, label, data, len), secret);
}

bool signature_valid(const u8 signature[SIGNATURE_LEN], const char *label, const void *data,
		     size_t len, const u8 public[KEY_LEN])
{
	u8 message[MESSAGE_MAX];

	return !crypto_sign_verify_detached(signature, message, labelled(message, label, data, len),
					    public);
}
