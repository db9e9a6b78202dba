// SPDX-License-Identifier: GPL-2.0
#include "noise.h"

/* Both names fill the hash exactly, so they are its first value as they stand. */
static const char names[][NOISE_HASH_LEN + 1] = {
	[NOISE_IK] = "Noise_IK_25519_ChaChaPoly_SHA256",
	[NOISE_NK] = "Noise_NK_25519_ChaChaPoly_SHA256",
};

/* In these patterns every encryption has a key of its own, so the counter stays 0. */
static const u8 nonce[crypto_aead_chacha20poly1305_IETF_NPUBBYTES];

static void mix_hash(struct noise *noise, const void *data, size_t len)
{
	crypto_hash_sha256_state state;

	crypto_hash_sha256_init(&state);
	crypto_hash_sha256_update(&state, noise->hash, sizeof(noise->hash));
	crypto_hash_sha256_update(&state, data, len);
	crypto_hash_sha256_final(&state, noise->hash);
}

/* hornet_hkdf() takes its salt as text, and Noise's is binary. */
static void derive(const u8 *chain, const u8 *input, size_t len, u8 *first, u8 *second)
{
	u8 secret[NOISE_HASH_LEN], block[NOISE_HASH_LEN + 1] = { 1 };

	crypto_auth_hmacsha256(secret, input, len, chain);
	crypto_auth_hmacsha256(first, block, 1, secret);
	memcpy(block, first, NOISE_HASH_LEN);
	block[NOISE_HASH_LEN] = 2;
	crypto_auth_hmacsha256(second, block, sizeof(block), secret);
	explicit_bzero(secret, sizeof(secret));
	explicit_bzero(block, sizeof(block));
}

static bool mix_dh(struct noise *noise, const struct keypair *own, const u8 *public)
{
	u8 shared[HORNET_X25519_LEN];

	/* It fails on an all-zero result. */
	if (crypto_scalarmult(shared, own->secret, public))
		return false;
	derive(noise->chain, shared, sizeof(shared), noise->chain, noise->key);
	explicit_bzero(shared, sizeof(shared));
	return true;
}

static void encrypt_and_hash(struct noise *noise, const void *plain, size_t len, u8 *sealed)
{
	crypto_aead_chacha20poly1305_ietf_encrypt(sealed, NULL, plain, len, noise->hash,
						  sizeof(noise->hash), NULL, nonce, noise->key);
	mix_hash(noise, sealed, len + NOISE_TAG_LEN);
}

static bool decrypt_and_hash(struct noise *noise, const u8 *sealed, void *plain, size_t len)
{
	if (crypto_aead_chacha20poly1305_ietf_decrypt(plain, NULL, NULL, sealed,
						      len + NOISE_TAG_LEN, noise->hash,
						      sizeof(noise->hash), nonce, noise->key))
		return false;
	mix_hash(noise, sealed, len + NOISE_TAG_LEN);
	return true;
}

static void start(struct noise *noise, enum noise_pattern pattern, const void *prologue,
		  size_t prologue_len, const u8 *responder)
{
	memset(noise, 0, sizeof(*noise));
	noise->pattern = pattern;
	memcpy(noise->hash, names[pattern], NOISE_HASH_LEN);
	memcpy(noise->chain, names[pattern], NOISE_HASH_LEN);
	mix_hash(noise, prologue, prologue_len);
	mix_hash(noise, responder, HORNET_X25519_LEN);
}

void noise_initiator(struct noise *noise, enum noise_pattern pattern, const void *prologue,
		     size_t prologue_len, const struct keypair *local, const u8 *remote)
{
	start(noise, pattern, prologue, prologue_len, remote);
	memcpy(noise->remote, remote, sizeof(noise->remote));
	if (local)
		noise->local = *local;
}

void noise_responder(struct noise *noise, enum noise_pattern pattern, const void *prologue,
		     size_t prologue_len, const struct keypair *local)
{
	start(noise, pattern, prologue, prologue_len, local->public);
	noise->local = *local;
}

/* -> e, es, and for IK s, ss */
bool noise_write_first(struct noise *noise, const struct keypair *ephemeral, const void *payload,
		       size_t len, u8 *message)
{
	noise->ephemeral = *ephemeral;
	message = mempcpy(message, ephemeral->public, HORNET_X25519_LEN);
	mix_hash(noise, ephemeral->public, HORNET_X25519_LEN);
	if (!mix_dh(noise, ephemeral, noise->remote))
		return false;
	if (noise->pattern == NOISE_IK) {
		encrypt_and_hash(noise, noise->local.public, HORNET_X25519_LEN, message);
		message += HORNET_X25519_LEN + NOISE_TAG_LEN;
		if (!mix_dh(noise, &noise->local, noise->remote))
			return false;
	}
	encrypt_and_hash(noise, payload, len, message);
	return true;
}

bool noise_read_first(struct noise *noise, const u8 *message, void *payload, size_t len)
{
	memcpy(noise->remote_ephemeral, message, HORNET_X25519_LEN);
	mix_hash(noise, message, HORNET_X25519_LEN);
	message += HORNET_X25519_LEN;
	if (!mix_dh(noise, &noise->local, noise->remote_ephemeral))
		return false;
	if (noise->pattern == NOISE_IK) {
		if (!decrypt_and_hash(noise, message, noise->remote, HORNET_X25519_LEN) ||
		    !mix_dh(noise, &noise->local, noise->remote))
			return false;
		message += HORNET_X25519_LEN + NOISE_TAG_LEN;
	}
	return decrypt_and_hash(noise, message, payload, len);
}

/* <- e, ee, and for IK se */
bool noise_prepare_second(struct noise *noise, const struct keypair *ephemeral)
{
	noise->ephemeral = *ephemeral;
	mix_hash(noise, ephemeral->public, HORNET_X25519_LEN);
	return mix_dh(noise, ephemeral, noise->remote_ephemeral) &&
	       (noise->pattern != NOISE_IK || mix_dh(noise, ephemeral, noise->remote));
}

void noise_write_second(struct noise *noise, const void *payload, size_t len, u8 *message)
{
	encrypt_and_hash(noise, payload, len,
			 mempcpy(message, noise->ephemeral.public, HORNET_X25519_LEN));
}

bool noise_read_second(struct noise *noise, const u8 *message, void *payload, size_t len)
{
	struct noise trial = *noise;
	bool ok;

	mix_hash(&trial, message, HORNET_X25519_LEN);
	ok = mix_dh(&trial, &trial.ephemeral, message) &&
	     (trial.pattern != NOISE_IK || mix_dh(&trial, &trial.local, message)) &&
	     decrypt_and_hash(&trial, message + HORNET_X25519_LEN, payload, len);
	if (ok)
		*noise = trial;
	explicit_bzero(&trial, sizeof(trial));
	return ok;
}

void noise_split(const struct noise *noise, struct noise_keys *keys)
{
	derive(noise->chain, (const u8 *)"", 0, keys->initiator, keys->responder);
}

bool noise_take_first(struct noise *noise, const u8 *message, void *payload, size_t len)
{
	struct keypair ephemeral;
	bool ok;

	if (!noise_read_first(noise, message, payload, len))
		return false;
	keypair_create(&ephemeral);
	ok = noise_prepare_second(noise, &ephemeral);
	explicit_bzero(&ephemeral, sizeof(ephemeral));
	return ok;
}
