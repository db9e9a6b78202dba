// SPDX-License-Identifier: GPL-2.0
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

#include "common/store.h"
#include "connection.h"

/* What comes before an Ed25519 key in DER (RFC 8410). */
#define DER_PUBLIC	"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00"
#define DER_PRIVATE	"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20"

static const struct {
	const char *file, *prefix;
} kinds[] = {
	[CONNECTION_CIRCUITS] = { "connection.json", CONNECTION_PREFIX },
	[CONNECTION_HOST] = { "ota-host.json", ACCESS_PREFIX },
	[CONNECTION_ROUTER] = { "ota-router.json", ACCESS_PREFIX },
};

struct blank {
	const char *name, *value;
};

struct pem {
	char s[160];
};

/* As it stands in a JSON string. */
static struct pem public_pem(const u8 *key)
{
	u8 der[sizeof(DER_PUBLIC) - 1 + crypto_sign_PUBLICKEYBYTES];
	char base64[sodium_base64_ENCODED_LEN(sizeof(der), sodium_base64_VARIANT_ORIGINAL)];
	struct pem pem;

	memcpy(mempcpy(der, DER_PUBLIC, sizeof(DER_PUBLIC) - 1), key, crypto_sign_PUBLICKEYBYTES);
	sodium_bin2base64(base64, sizeof(base64), der, sizeof(der), sodium_base64_VARIANT_ORIGINAL);
	snprintf(pem.s, sizeof(pem.s),
		 "-----BEGIN PUBLIC KEY-----\\n%s\\n-----END PUBLIC KEY-----\\n", base64);
	return pem;
}

json_t *connection_private_key(const struct ike_self *self)
{
	char der[sizeof(DER_PRIVATE) - 1 + sizeof(self->seed)];
	json_t *request;

	memcpy(mempcpy(der, DER_PRIVATE, sizeof(DER_PRIVATE) - 1), self->seed, sizeof(self->seed));
	request = json_pack("{ss so}", "type", "any", "data",
			    json_stringn_nocheck(der, sizeof(der)));
	explicit_bzero(der, sizeof(der));
	return request;
}

static struct text number_text(u32 number)
{
	struct text text;

	snprintf(text.s, sizeof(text.s), "%u", number);
	return text;
}

static struct text address_text(union endpoint endpoint)
{
	endpoint_set_port(&endpoint, 0);
	return endpoint_text(&endpoint);
}

/* Unless the node listens on one address, this is all zeros, and the route decides. */
static struct text local_address(const struct ike_self *self, const struct ike_peer *peer)
{
	union endpoint local = { .any.sa_family = peer->endpoint.any.sa_family };

	if (local.any.sa_family == AF_INET)
		local.v4.sin_addr = self->listen4;
	else
		local.v6.sin6_addr = self->listen6;
	return address_text(local);
}

static json_t *fill(const char *text, const struct blank *blanks, size_t count)
{
	char filled[2 * TEMPLATE_MAX];
	json_t *root, *connection;
	size_t len = 0;

	while (*text) {
		const struct blank *blank = *text == '@' ? blanks : blanks + count;
		size_t size;

		while (blank < blanks + count && strncmp(text, blank->name, strlen(blank->name)) != 0)
			blank++;
		if (blank == blanks + count)
			blank = NULL;
		size = blank ? strlen(blank->value) : 1;
		if (size > sizeof(filled) - len)
			return NULL;
		memcpy(filled + len, blank ? blank->value : text, size);
		len += size;
		text += blank ? strlen(blank->name) : 1;
	}
	root = json_loadb(filled, len, 0, NULL);
	connection = json_incref(json_object_get(root, "connection"));
	json_decref(root);
	return connection;
}

json_t *connection_compose(const struct template *template, const struct ike_self *self,
			   const struct ike_peer *peer)
{
	u8 public[crypto_sign_PUBLICKEYBYTES], secret[crypto_sign_SECRETKEYBYTES];

	crypto_sign_seed_keypair(public, secret, self->seed);
	explicit_bzero(secret, sizeof(secret));
	/* An end's identity is its key, so one that charon still holds cannot shadow a newer. */
	return fill(template->text, (const struct blank[]) {
		{ "@LOCAL_ADDRESS@", local_address(self, peer).s },
		{ "@LOCAL_PORT@", number_text(self->port).s },
		{ "@LOCAL_ID@", hex_text(public, sizeof(public)).s },
		{ "@LOCAL_KEY@", public_pem(public).s },
		{ "@REMOTE_ADDRESS@", address_text(peer->endpoint).s },
		{ "@REMOTE_NUMBER@", number_text(ntohl(peer->endpoint.v4.sin_addr.s_addr)).s },
		{ "@REMOTE_PORT@", number_text(endpoint_port(&peer->endpoint)).s },
		{ "@REMOTE_ID@", hex_text(peer->key, sizeof(peer->key)).s },
		{ "@REMOTE_KEY@", public_pem(peer->key).s },
	}, 9);
}

void connection_name(const struct template *template, const struct ike_self *self,
		     const struct ike_peer *peer, char name[CONNECTION_NAME_SIZE])
{
	u8 hash[crypto_generichash_BYTES_MIN];
	crypto_generichash_state state;

	crypto_generichash_init(&state, (const u8 *)self, sizeof(*self), sizeof(hash));
	crypto_generichash_update(&state, template->digest, sizeof(template->digest));
	crypto_generichash_update(&state, (const u8 *)peer, sizeof(*peer));
	crypto_generichash_final(&state, hash, sizeof(hash));
	explicit_bzero(&state, sizeof(state));
	sodium_bin2hex(stpcpy(name, kinds[template->kind].prefix), CONNECTION_HASH_DIGITS + 1, hash,
		       CONNECTION_HASH_DIGITS / 2);
}

bool connection_is_ours(enum connection_kind kind, const char *name)
{
	size_t prefix = strlen(kinds[kind].prefix);

	return strlen(name) == prefix + CONNECTION_HASH_DIGITS &&
	       !strncmp(name, kinds[kind].prefix, prefix) &&
	       !name[prefix + strspn(name + prefix, "0123456789abcdef")];
}

static bool has_connection(json_t *root, void *object __always_unused)
{
	return json_is_object(json_object_get(root, "connection"));
}

int template_load(struct template *template, enum connection_kind kind, struct error *err)
{
	char program[PATH_MAX] = "", path[PATH_MAX + NAME_MAX];
	ssize_t len;
	int ret;

	if (readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
		return error_errno(err, "/proc/self/exe");
	template->kind = kind;
	snprintf(path, sizeof(path), "%s/" TEMPLATE_FOLDER "/%s", dirname(program),
		 kinds[kind].file);
	len = file_read(NULL, path, template->text, sizeof(template->text), err);
	if (len < 0) {
		error_prefix(err, "IPsec needs what \"make install\" installs");
		return (int)len;
	}
	ret = store_parse(template->text, len, has_connection, NULL, err);
	if (ret)
		error_prefix(err, "%s", path);
	crypto_generichash(template->digest, sizeof(template->digest), (const u8 *)template->text,
			   len, NULL, 0);
	return ret;
}

static bool round_admits_any_key(json_t *round)
{
	static const char *const limits[] = { "groups", "cert_policy", "certs", "cacerts" };
	const char *class = vici_value(round, "class"), *id = vici_value(round, "id");

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++)
		if (json_array_size(json_object_get(round, limits[i])))
			return false;
	return (!*class || !strcmp(class, "any") || !strcmp(class, "public key")) &&
	       (!*id || !strcmp(id, "%any")) && !*vici_value(round, "ca_id");
}

bool connection_admits_any_key(json_t *connection)
{
	const char *name;
	json_t *round;

	json_object_foreach(connection, name, round)
		if (!strncmp(name, "remote-", strlen("remote-")) && !round_admits_any_key(round))
			return false;
	return true;
}

bool sa_has_child(json_t *sa, const char *child)
{
	const char *name;
	json_t *entry;

	json_object_foreach(json_object_get(sa, "child-sas"), name, entry) {
		const char *state = vici_value(entry, "state");

		if (!strcmp(vici_value(entry, "name"), child) &&
		    (!strcmp(state, "INSTALLED") || !strcmp(state, "REKEYING")))
			return true;
	}
	return false;
}

bool sa_is_direct(json_t *sa, const union endpoint *remote)
{
	return !*vici_value(sa, "nat-any") &&
	       !strcmp(vici_value(sa, "remote-host"), address_text(*remote).s);
}
