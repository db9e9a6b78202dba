// SPDX-License-Identifier: GPL-2.0 OR MIT
/* HKDF-SHA-256 (RFC 5869), on whichever HMAC is at hand. */
#include "backend.h"

#ifdef __KERNEL__
#include <crypto/hash.h>
#include <crypto/sha2.h>
#include <linux/mutex.h>
#endif

#define HASH_LEN	32

/* A message is given in pieces. */
struct piece {
	const void *data;
	size_t len;
};

#ifndef __KERNEL__

int hornet_hkdf_init(void)
{
	return sodium_init() < 0 ? -EIO : 0;
}

void hornet_hkdf_exit(void)
{
}

struct hmac_key {
	crypto_auth_hmacsha256_state state;
};

static int hmac_key_set(struct hmac_key *key, const void *raw, size_t len)
{
	return crypto_auth_hmacsha256_init(&key->state, raw, len);
}

static void hmac_key_erase(struct hmac_key *key)
{
	memzero_explicit(key, sizeof(*key));
}

static int hmac(u8 *out, const struct hmac_key *key, const struct piece *pieces, size_t count)
{
	crypto_auth_hmacsha256_state state = key->state;

	for (size_t i = 0; i < count; i++)
		crypto_auth_hmacsha256_update(&state, pieces[i].data, pieces[i].len);
	crypto_auth_hmacsha256_final(&state, out);
	memzero_explicit(&state, sizeof(state));
	return 0;
}

#elif defined(HORNET_LIBRARY_HMAC)

int hornet_hkdf_init(void)
{
	return 0;
}

void hornet_hkdf_exit(void)
{
}

struct hmac_key {
	struct hmac_sha256_ctx state;
};

static int hmac_key_set(struct hmac_key *key, const void *raw, size_t len)
{
	hmac_sha256_init_usingrawkey(&key->state, raw, len);
	return 0;
}

static void hmac_key_erase(struct hmac_key *key)
{
	memzero_explicit(key, sizeof(*key));
}

static int hmac(u8 *out, const struct hmac_key *key, const struct piece *pieces, size_t count)
{
	struct hmac_sha256_ctx state = key->state;

	for (size_t i = 0; i < count; i++)
		if (pieces[i].len)
			hmac_sha256_update(&state, pieces[i].data, pieces[i].len);
	hmac_sha256_final(&state, out);
	return 0;
}

#else

/* The key is part of the transform, so its users take turns. */
static struct crypto_shash *transform;
static DEFINE_MUTEX(transform_lock);

int hornet_hkdf_init(void)
{
	struct crypto_shash *new = crypto_alloc_shash("hmac(sha256)", 0, 0);

	if (IS_ERR(new))
		return PTR_ERR(new);
	transform = new;
	return 0;
}

void hornet_hkdf_exit(void)
{
	crypto_free_shash(transform);
	transform = NULL;
}

/* The transform is this key's from its first setting until it is erased. */
struct hmac_key {
	struct crypto_shash *transform;
};

static int hmac_key_set(struct hmac_key *key, const void *raw, size_t len)
{
	if (!key->transform) {
		mutex_lock(&transform_lock);
		key->transform = transform;
	}
	return crypto_shash_setkey(key->transform, raw, len);
}

static void hmac_key_erase(struct hmac_key *key)
{
	static const u8 no_key[HASH_LEN];

	WARN_ON_ONCE(crypto_shash_setkey(key->transform, no_key, sizeof(no_key)));
	key->transform = NULL;
	mutex_unlock(&transform_lock);
}

static int hmac(u8 *out, const struct hmac_key *key, const struct piece *pieces, size_t count)
{
	SHASH_DESC_ON_STACK(state, transform);
	int err;

	state->tfm = key->transform;
	err = crypto_shash_init(state);
	for (size_t i = 0; i < count && !err; i++)
		if (pieces[i].len)
			err = crypto_shash_update(state, pieces[i].data, pieces[i].len);
	if (!err)
		err = crypto_shash_final(state, out);
	shash_desc_zero(state);
	return err;
}

#endif

int hornet_hkdf(void *out, size_t len, const char *label, const void *secret, size_t secret_len,
		const void *info, size_t info_len)
{
	u8 extracted[HASH_LEN], block[HASH_LEN], counter = 0;
	struct piece extract = { secret, secret_len };
	struct piece expand[] = { { block, 0 }, { info, info_len }, { &counter, 1 } };
	struct hmac_key key = {};
	int err;

	if (len > 255 * sizeof(block))
		return -EINVAL;

	err = hmac_key_set(&key, label, strlen(label));
	if (!err)
		err = hmac(extracted, &key, &extract, 1);
	if (!err)
		err = hmac_key_set(&key, extracted, sizeof(extracted));
	for (size_t at = 0; at < len && !err; at += HASH_LEN) {
		counter++;
		err = hmac(block, &key, expand, ARRAY_SIZE(expand));
		if (!err)
			memcpy((u8 *)out + at, block, len - at < HASH_LEN ? len - at : HASH_LEN);
		expand[0].len = HASH_LEN;
	}
	hmac_key_erase(&key);
	memzero_explicit(extracted, sizeof(extracted));
	memzero_explicit(block, sizeof(block));
	return err;
}
