// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>

#include "keys.h"

/* A first key starts this early, for sources whose clocks are behind. */
#define ONION_KEY_BACKDATING	HOUR

bool identity_from_json(json_t *root, void *identity)
{
	return store_get_hex(root, "identity", identity, IDENTITY_LEN);
}

bool identity_seed_from_json(json_t *root, void *seed)
{
	return store_get_hex(root, "identity_secret", seed, crypto_sign_SEEDBYTES);
}

int identity_load(const struct layout *layout, u8 identity[IDENTITY_LEN], struct error *err)
{
	char path[PATH_MAX];
	int ret;

	snprintf(path, sizeof(path), "%s/" IDENTITY_FILE, layout->state);
	ret = store_load(NULL, path, identity_from_json, identity, err);
	if (ret == -ENOENT)
		error_format(err, "there are no keys; make them with \"hornet%s init %s\"",
			     layout->option, "client|relay|server");
	return ret;
}

void signer_create(struct signer *signer, const u8 seed[crypto_sign_SEEDBYTES], s64 now)
{
	u8 identity_secret[crypto_sign_SECRETKEYBYTES];

	crypto_sign_seed_keypair(signer->certificate.identity, identity_secret, seed);
	crypto_sign_keypair(signer->certificate.signing_key, signer->secret);
	signer->certificate.expires = htobe64(now + CERTIFICATE_LIFETIME);
	certificate_sign(&signer->certificate, identity_secret);
	explicit_bzero(identity_secret, sizeof(identity_secret));
}

bool signer_complete(struct signer *signer, const u8 seed[crypto_sign_SEEDBYTES])
{
	u8 public[crypto_sign_PUBLICKEYBYTES];

	return !crypto_sign_seed_keypair(public, signer->secret, seed) &&
	       !memcmp(public, signer->certificate.signing_key, sizeof(public)) &&
	       certificate_verify(&signer->certificate);
}

bool signer_from_json(json_t *root, void *object)
{
	u8 seed[crypto_sign_SEEDBYTES];
	struct signer *signer = object;
	bool ok;

	ok = store_get_hex(root, "certificate", &signer->certificate,
			   sizeof(signer->certificate)) &&
	     store_get_hex(root, "secret", seed, sizeof(seed)) && signer_complete(signer, seed);
	explicit_bzero(seed, sizeof(seed));
	return ok;
}

int signer_save_as(const struct signer *signer, const struct folder *folder, const char *name,
		   struct error *err)
{
	/* libsodium's secret key starts with the seed. */
	json_t *root = json_pack("{so so}",
				 "certificate",
				 store_hex(&signer->certificate, sizeof(signer->certificate)),
				 "secret", store_hex(signer->secret, crypto_sign_SEEDBYTES));

	return store_save(folder, name, root, 0600, err);
}

static void ike_key_complete(struct ike_key *key)
{
	u8 secret[crypto_sign_SECRETKEYBYTES];

	crypto_sign_seed_keypair(key->public, secret, key->seed);
	explicit_bzero(secret, sizeof(secret));
}

bool ike_key_from_json(json_t *root, void *object)
{
	struct ike_key *key = object;

	if (!store_get_hex(root, "secret", key->seed, sizeof(key->seed)))
		return false;
	ike_key_complete(key);
	return true;
}

int ike_key_load_as(struct ike_key *key, const struct folder *folder, const char *name,
		    struct error *err)
{
	int ret = store_load(folder, name, ike_key_from_json, key, err);

	if (ret != -ENOENT)
		return ret;
	randombytes_buf(key->seed, sizeof(key->seed));
	ike_key_complete(key);
	return store_save(folder, name,
			  json_pack("{so}", "secret", store_hex(key->seed, sizeof(key->seed))),
			  0600, err);
}

void keypair_complete(struct keypair *pair)
{
	crypto_scalarmult_base(pair->public, pair->secret);
}

void keypair_create(struct keypair *pair)
{
	randombytes_buf(pair->secret, sizeof(pair->secret));
	keypair_complete(pair);
}

void keys_create(struct keys *keys)
{
	memset(keys, 0, sizeof(*keys));
	keypair_create(&keys->link);
	keypair_create(&keys->noise);
	randombytes_buf(keys->client_secret, sizeof(keys->client_secret));
}

static bool onion_key_from_json(json_t *entry, struct onion_key *key)
{
	s64 id;

	if (!store_get_number(entry, "id", UINT32_MAX, &id) || !id ||
	    !store_get_number(entry, "from", TIME_MAX, &key->listed.from) ||
	    !store_get_number(entry, "until", TIME_MAX, &key->listed.until) ||
	    !store_get_hex(entry, "secret", key->secret, sizeof(key->secret)))
		return false;
	key->listed.id = id;
	crypto_scalarmult_base(key->listed.public, key->secret);
	return key->listed.from < key->listed.until;
}

bool keys_from_json(json_t *root, void *object)
{
	json_t *list = json_object_get(root, "onion");
	struct keys *keys = object;

	memset(keys, 0, sizeof(*keys));
	if (!store_get_hex(root, "link", keys->link.secret, sizeof(keys->link.secret)) ||
	    !store_get_hex(root, "noise", keys->noise.secret, sizeof(keys->noise.secret)) ||
	    !store_get_hex(root, "client", keys->client_secret, sizeof(keys->client_secret)) ||
	    !json_is_array(list) || json_array_size(list) > ARRAY_SIZE(keys->onion))
		return false;
	keypair_complete(&keys->link);
	keypair_complete(&keys->noise);

	keys->onion_count = json_array_size(list);
	for (unsigned int i = 0; i < keys->onion_count; i++)
		if (!onion_key_from_json(json_array_get(list, i), &keys->onion[i]) ||
		    (i && keys->onion[i].listed.from < keys->onion[i - 1].listed.until))
			return false;
	return true;
}

int keys_save(const struct keys *keys, const struct folder *folder, struct error *err)
{
	json_t *list = json_array(), *root;

	for (unsigned int i = 0; list && i < keys->onion_count; i++) {
		const struct onion_key *key = &keys->onion[i];
		json_t *entry = json_pack("{sI sI sI so}", "id", (json_int_t)key->listed.id,
					  "from", (json_int_t)key->listed.from,
					  "until", (json_int_t)key->listed.until,
					  "secret", store_hex(key->secret, sizeof(key->secret)));

		if (json_array_append_new(list, entry)) {
			json_decref(list);
			list = NULL;
		}
	}
	root = json_pack("{s:o, s:o, s:o, s:o}",
			 "link", store_hex(keys->link.secret, sizeof(keys->link.secret)),
			 "noise", store_hex(keys->noise.secret, sizeof(keys->noise.secret)),
			 "client", store_hex(keys->client_secret, sizeof(keys->client_secret)),
			 "onion", list);
	return store_save(folder, KEYS_FILE, root, 0600, err);
}

static struct text id_text(const struct onion_key *key)
{
	struct text text;

	snprintf(text.s, sizeof(text.s), "%u", key->listed.id);
	return text;
}

bool ceilings_from_json(json_t *root, void *object)
{
	json_t *table = json_object_get(root, "ceilings");
	struct keys *keys = object;

	for (unsigned int i = 0; i < keys->onion_count; i++) {
		struct onion_key *key = &keys->onion[i];
		struct text id = id_text(key);

		if (json_object_get(table, id.s) &&
		    !store_get_number(table, id.s, UINT32_MAX, &key->ceiling))
			return false;
	}
	return json_is_object(table);
}

int ceilings_save(const struct keys *keys, const struct folder *folder, struct error *err)
{
	json_t *table = json_object();

	for (unsigned int i = 0; table && i < keys->onion_count; i++) {
		const struct onion_key *key = &keys->onion[i];

		if (json_object_set_new(table, id_text(key).s, json_integer(key->ceiling))) {
			json_decref(table);
			table = NULL;
		}
	}
	return store_save(folder, CEILINGS_FILE, json_pack("{so}", "ceilings", table), 0600, err);
}

void onion_key_replace(struct onion_key *key)
{
	key->listed.id = 1 + randombytes_uniform(UINT32_MAX);
	key->ceiling = 0;
	randombytes_buf(key->secret, sizeof(key->secret));
	crypto_scalarmult_base(key->listed.public, key->secret);
}

/* A full table loses its last key. */
static void insert_key(struct keys *keys, unsigned int at, s64 from, s64 until)
{
	struct onion_key *key = &keys->onion[at];

	keys->onion_count = MIN(keys->onion_count + 1, ARRAY_SIZE(keys->onion));
	memmove(key + 1, key, (keys->onion_count - 1 - at) * sizeof(*key));
	key->listed.from = from;
	key->listed.until = until;
	onion_key_replace(key);
}

bool keys_roll(struct keys *keys, s64 now)
{
	bool changed = false;
	s64 covered = now;

	while (keys->onion_count && keys->onion[0].listed.until + ONION_KEY_GRACE <= now) {
		memmove(keys->onion, keys->onion + 1, --keys->onion_count * sizeof(*keys->onion));
		explicit_bzero(&keys->onion[keys->onion_count], sizeof(*keys->onion));
		changed = true;
	}

	/*
	 * Fill the gaps. After a step back of the clock, the later keys stay: if
	 * the step was a mistake, they are the ones that other nodes know.
	 */
	for (unsigned int i = 0; i < ARRAY_SIZE(keys->onion); i++) {
		s64 next = i < keys->onion_count ? keys->onion[i].listed.from : TIME_MAX;

		if (covered >= now + DESCRIPTOR_LIFETIME)
			break;
		if (next > covered) {
			s64 from = i ? keys->onion[i - 1].listed.until :
				       MAX(now - ONION_KEY_BACKDATING, 0);

			insert_key(keys, i, from, MIN(from + ONION_KEY_LIFETIME, next));
			changed = true;
		}
		covered = MAX(covered, keys->onion[i].listed.until);
	}
	return changed;
}

void keys_client_link(const struct keys *keys, const u8 *relay_key, struct keypair *pair)
{
	crypto_auth_hmacsha256(pair->secret, relay_key, HORNET_X25519_LEN, keys->client_secret);
	keypair_complete(pair);
}

void keys_describe(const struct keys *keys, const struct signer *signer,
		   const struct config *config, const struct circuit_offer *circuits,
		   s64 published, struct descriptor_blob *blob)
{
	struct descriptor descriptor = {
		.certificate = signer->certificate,
		.published = published,
		.expires = published + DESCRIPTOR_LIFETIME,
		.roles = config->roles,
		.endpoint_count = config->address_count,
		.circuits = *circuits,
		.exit = config->exit_policy,
	};

	memcpy(descriptor.link_key, keys->link.public, sizeof(descriptor.link_key));
	memcpy(descriptor.noise_key, keys->noise.public, sizeof(descriptor.noise_key));
	memcpy(descriptor.endpoints, config->addresses, sizeof(descriptor.endpoints));
	memcpy(descriptor.nickname, config->nickname, sizeof(descriptor.nickname));
	memcpy(descriptor.family, config->family, sizeof(descriptor.family));
	for (unsigned int i = 0; i < keys->onion_count; i++)
		if (keys->onion[i].listed.from < descriptor.expires)
			descriptor.onion_keys[descriptor.onion_key_count++] = keys->onion[i].listed;
	descriptor_sign(&descriptor, signer->secret, blob);
}
