// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>

#include "descriptor.h"

#define FORMAT			1
#define CERTIFICATE_LABEL	"hornet-v1 certificate"
#define DESCRIPTOR_LABEL	"hornet-v1 descriptor"
#define ARMOR_BEGIN		"-----BEGIN HORNET DESCRIPTOR-----"
#define ARMOR_END		"-----END HORNET DESCRIPTOR-----"
#define ARMOR_LINE_BYTES	48
#define BASE64			sodium_base64_VARIANT_ORIGINAL

/* A role on the wire only: it does not make a node a relay or a server. */
#define ROLE_CIRCUITS		0x04

#define FIELDS_OFFSET		(1 + sizeof(struct certificate))

enum field_type {
	FIELD_VALIDITY = 1,
	FIELD_VERSIONS,
	FIELD_ROLES,
	FIELD_LINK_KEY,
	FIELD_NOISE_KEY,
	FIELD_ENDPOINT,
	FIELD_ONION_KEY,
	FIELD_NICKNAME,
	FIELD_FAMILY,
	FIELD_IPSEC,
	FIELD_EXIT,
	FIELD_TYPES
};

struct field_header {
	__be16 type, len;
} __packed;

struct validity_field {
	__be64 published, expires;
} __packed;

struct onion_key_field {
	__be32 id;
	__be64 from, until;
	u8 public[HORNET_X25519_LEN];
} __packed;

struct ipsec_field {
	__be16 port;
	u8 key[crypto_sign_PUBLICKEYBYTES];
} __packed;

static const struct field_rule {
	const char *name;
	size_t len;		/* 0 if it varies */
	unsigned int min, max;	/* how often it occurs */
} rules[FIELD_TYPES] = {
	[FIELD_VALIDITY]  = { "validity", sizeof(struct validity_field), 1, 1 },
	[FIELD_VERSIONS]  = { "versions", 0, 1, 1 },
	[FIELD_ROLES]	  = { "roles", sizeof(__be32), 1, 1 },
	[FIELD_LINK_KEY]  = { "link key", HORNET_X25519_LEN, 1, 1 },
	[FIELD_NOISE_KEY] = { "Noise key", HORNET_X25519_LEN, 1, 1 },
	[FIELD_ENDPOINT]  = { "endpoint", 0, 1, DESCRIPTOR_MAX_ENDPOINTS },
	[FIELD_ONION_KEY] = { "onion key", sizeof(struct onion_key_field), 1,
			      DESCRIPTOR_MAX_ONION_KEYS },
	[FIELD_NICKNAME]  = { "nickname", 0, 0, 1 },
	[FIELD_FAMILY]	  = { "family", 0, 0, 1 },
	[FIELD_IPSEC]	  = { "IPsec", sizeof(struct ipsec_field), 0, 1 },
	[FIELD_EXIT]	  = { "exit", 0, 0, 1 },
};

void node_id_of(u8 node_id[HORNET_NODE_ID_LEN], const u8 link_key[HORNET_X25519_LEN])
{
	u8 hash[crypto_hash_sha256_BYTES];

	crypto_hash_sha256(hash, link_key, HORNET_X25519_LEN);
	memcpy(node_id, hash, HORNET_NODE_ID_LEN);
}

bool descriptor_name_valid(const char *name, size_t len)
{
	for (size_t i = 0; i < len; i++) {
		char c = name[i];

		if (!(c >= 'a' && c <= 'z') && !(c >= 'A' && c <= 'Z') && !(c >= '0' && c <= '9') &&
		    c != '-' && c != '_')
			return false;
	}
	return len && len <= DESCRIPTOR_NAME_MAX;
}

void certificate_sign(struct certificate *certificate, const u8 *identity_secret)
{
	record_sign(certificate, CERTIFICATE_LABEL, identity_secret);
}

bool certificate_verify(const struct certificate *certificate)
{
	return record_valid(certificate, CERTIFICATE_LABEL, certificate->identity);
}

static void put(struct descriptor_blob *blob, const void *data, size_t len)
{
	memcpy(blob->bytes + blob->len, data, len);
	blob->len += len;
}

static void put_field(struct descriptor_blob *blob, enum field_type type, const void *value,
		      size_t len)
{
	struct field_header header = { htobe16(type), htobe16(len) };

	put(blob, &header, sizeof(header));
	put(blob, value, len);
}

void descriptor_sign(const struct descriptor *descriptor, const u8 *signing_secret,
		     struct descriptor_blob *blob)
{
	const struct circuit_offer *circuits = &descriptor->circuits;
	struct validity_field validity = {
		.published = htobe64(descriptor->published),
		.expires = htobe64(descriptor->expires),
	};
	u8 format = FORMAT, version = HORNET_WIRE_VERSION, packed[ENDPOINT_PACKED_MAX];
	__be32 roles = htobe32(descriptor->roles | (circuits->taken ? ROLE_CIRCUITS : 0));

	blob->len = 0;
	put(blob, &format, sizeof(format));
	put(blob, &descriptor->certificate, sizeof(descriptor->certificate));
	put_field(blob, FIELD_VALIDITY, &validity, sizeof(validity));
	put_field(blob, FIELD_VERSIONS, &version, sizeof(version));
	put_field(blob, FIELD_ROLES, &roles, sizeof(roles));
	put_field(blob, FIELD_LINK_KEY, descriptor->link_key, HORNET_X25519_LEN);
	put_field(blob, FIELD_NOISE_KEY, descriptor->noise_key, HORNET_X25519_LEN);
	for (unsigned int i = 0; i < descriptor->endpoint_count; i++)
		put_field(blob, FIELD_ENDPOINT, packed,
			  endpoint_pack(&descriptor->endpoints[i], packed));
	for (unsigned int i = 0; i < descriptor->onion_key_count; i++) {
		const struct listed_onion_key *key = &descriptor->onion_keys[i];
		struct onion_key_field field = {
			.id = htobe32(key->id),
			.from = htobe64(key->from),
			.until = htobe64(key->until),
		};

		memcpy(field.public, key->public, sizeof(field.public));
		put_field(blob, FIELD_ONION_KEY, &field, sizeof(field));
	}
	if (*descriptor->nickname)
		put_field(blob, FIELD_NICKNAME, descriptor->nickname, strlen(descriptor->nickname));
	if (*descriptor->family)
		put_field(blob, FIELD_FAMILY, descriptor->family, strlen(descriptor->family));
	if (circuits->port) {
		struct ipsec_field field = { .port = htobe16(circuits->port) };

		memcpy(field.key, circuits->ike_key, sizeof(field.key));
		put_field(blob, FIELD_IPSEC, &field, sizeof(field));
	}
	if (policy_is_offered(&descriptor->exit))
		put_field(blob, FIELD_EXIT, &descriptor->exit, hornet_policy_len(&descriptor->exit));

	signature_make(blob->bytes + blob->len, DESCRIPTOR_LABEL, blob->bytes, blob->len,
		       signing_secret);
	blob->len += crypto_sign_BYTES;
}

static void get_onion_key(struct listed_onion_key *key, const struct onion_key_field *field)
{
	key->id = be32toh(field->id);
	key->from = wire_time(field->from);
	key->until = wire_time(field->until);
	memcpy(key->public, field->public, sizeof(key->public));
}

/* The caller has checked the field against its rule. */
static bool get_field(struct descriptor *descriptor, enum field_type type, const void *value,
		      size_t len)
{
	const struct validity_field *validity = value;
	const struct ipsec_field *ipsec = value;
	__be32 roles;

	switch (type) {
	case FIELD_VALIDITY:
		descriptor->published = wire_time(validity->published);
		descriptor->expires = wire_time(validity->expires);
		return true;
	case FIELD_VERSIONS:
		descriptor->compatible = memchr(value, HORNET_WIRE_VERSION, len);
		return len;
	case FIELD_ROLES:
		memcpy(&roles, value, sizeof(roles));
		descriptor->roles = be32toh(roles) & (ROLE_RELAY | ROLE_SERVER);
		descriptor->circuits.taken = be32toh(roles) & ROLE_CIRCUITS;
		return true;
	case FIELD_LINK_KEY:
		memcpy(descriptor->link_key, value, len);
		return true;
	case FIELD_NOISE_KEY:
		memcpy(descriptor->noise_key, value, len);
		return true;
	case FIELD_ENDPOINT:
		return endpoint_unpack(&descriptor->endpoints[descriptor->endpoint_count++], value,
				       len);
	case FIELD_ONION_KEY:
		get_onion_key(&descriptor->onion_keys[descriptor->onion_key_count++], value);
		return true;
	case FIELD_NICKNAME:
	case FIELD_FAMILY:
		if (!descriptor_name_valid(value, len))
			return false;
		memcpy(type == FIELD_FAMILY ? descriptor->family : descriptor->nickname, value,
		       len);
		return true;
	case FIELD_IPSEC:
		descriptor->circuits.port = be16toh(ipsec->port);
		memcpy(descriptor->circuits.ike_key, ipsec->key, sizeof(ipsec->key));
		return descriptor->circuits.port;
	case FIELD_EXIT:
		return hornet_policy_parse(&descriptor->exit, value, len);
	default:
		return false;
	}
}

static int get_fields(struct descriptor *descriptor, const u8 *at, size_t left, struct error *err)
{
	unsigned int seen[FIELD_TYPES] = {};
	unsigned int type;

	while (left) {
		const struct field_header *header = (const void *)at;
		const u8 *value = at + sizeof(*header);
		size_t len;

		if (left < sizeof(*header) || be16toh(header->len) > left - sizeof(*header))
			return error_set(err, -EINVAL, "the descriptor is cut short or damaged");
		type = be16toh(header->type);
		len = be16toh(header->len);
		at = value + len;
		left -= sizeof(*header) + len;

		if (!type || type >= FIELD_TYPES)
			continue;
		if (++seen[type] > rules[type].max)
			return error_set(err, -EINVAL, "the descriptor has too many %s fields",
					 rules[type].name);
		if ((rules[type].len && len != rules[type].len) ||
		    !get_field(descriptor, type, value, len))
			return error_set(err, -EINVAL, "the descriptor has a bad %s field",
					 rules[type].name);
	}
	for (type = FIELD_VALIDITY; type < FIELD_TYPES; type++)
		if (seen[type] < rules[type].min)
			return error_set(err, -EINVAL, "the descriptor has no %s field",
					 rules[type].name);
	return 0;
}

int descriptor_parse(const struct descriptor_blob *blob, struct descriptor *descriptor,
		     struct error *err)
{
	memset(descriptor, 0, sizeof(*descriptor));
	if (blob->len && blob->bytes[0] != FORMAT)
		return error_set(err, -EPROTO, "descriptor format %u is unknown to this version",
				 blob->bytes[0]);
	if (blob->len < FIELDS_OFFSET + crypto_sign_BYTES)
		return error_set(err, -EINVAL, "the descriptor is cut short");
	memcpy(&descriptor->certificate, blob->bytes + 1, sizeof(descriptor->certificate));
	if (get_fields(descriptor, blob->bytes + FIELDS_OFFSET,
		       blob->len - FIELDS_OFFSET - crypto_sign_BYTES, err))
		return -EINVAL;

	node_id_of(descriptor->node_id, descriptor->link_key);
	crypto_generichash(descriptor->digest, sizeof(descriptor->digest), blob->bytes, blob->len,
			   NULL, 0);
	return 0;
}

int descriptor_verify(const struct descriptor_blob *blob, struct error *err)
{
	const struct certificate *certificate = (const void *)(blob->bytes + 1);
	size_t len = blob->len - crypto_sign_BYTES;

	if (blob->len < FIELDS_OFFSET + crypto_sign_BYTES || !certificate_verify(certificate))
		return error_set(err, -EBADMSG, "the certificate's signature is wrong");
	if (!signature_valid(blob->bytes + len, DESCRIPTOR_LABEL, blob->bytes, len,
			     certificate->signing_key))
		return error_set(err, -EBADMSG, "the descriptor's signature is wrong");
	return 0;
}

int descriptor_take(const u8 *bytes, size_t len, struct descriptor_blob *blob,
		    struct descriptor *descriptor, struct error *err)
{
	if (len > sizeof(blob->bytes))
		return error_set(err, -EFBIG, "the descriptor is over %d bytes", DESCRIPTOR_MAX);
	blob->len = 0;
	if (len)
		put(blob, bytes, len);
	return descriptor_parse(blob, descriptor, err);
}

size_t descriptor_armor(const struct descriptor_blob *blob, char text[DESCRIPTOR_TEXT_MAX])
{
	char *end = stpcpy(text, ARMOR_BEGIN "\n");

	for (size_t at = 0; at < blob->len; at += ARMOR_LINE_BYTES) {
		size_t len = MIN(ARMOR_LINE_BYTES, blob->len - at);

		sodium_bin2base64(end, sodium_base64_encoded_len(len, BASE64), blob->bytes + at,
				  len, BASE64);
		end = stpcpy(strchr(end, '\0'), "\n");
	}
	return stpcpy(end, ARMOR_END "\n") - text;
}

int descriptor_unarmor(const char **text, struct descriptor_blob *blob, struct error *err)
{
	const char *begin = strstr(*text, ARMOR_BEGIN), *end;

	if (!begin)
		return error_set(err, -ENODATA, "no line \"%s\" (it must be ASCII or UTF-8 text)",
				 ARMOR_BEGIN);
	begin += strlen(ARMOR_BEGIN);
	end = strstr(begin, ARMOR_END);
	if (!end)
		return error_set(err, -EINVAL, "cut short: no line \"%s\"", ARMOR_END);
	if (sodium_base642bin(blob->bytes, sizeof(blob->bytes), begin, end - begin, " \t\r\n\v\f",
			      &blob->len, NULL, BASE64))
		return error_set(err, -EINVAL, "the descriptor is not base64, or is over %d bytes",
				 DESCRIPTOR_MAX);
	*text = end + strlen(ARMOR_END);
	return 0;
}

int descriptor_read(const struct folder *folder, const char *name, struct descriptor_blob *blob,
		    struct descriptor *descriptor, struct error *err)
{
	char text[DESCRIPTOR_TEXT_MAX];
	ssize_t len = file_read(folder, name, text, sizeof(text), err);
	const char *at = text;
	int ret;

	if (len < 0)
		return (int)len;
	ret = descriptor_unarmor(&at, blob, err) ?: descriptor_parse(blob, descriptor, err);
	if (!ret && strstr(at, ARMOR_BEGIN))
		ret = error_set(err, -EINVAL,
				"several descriptors; \"hornet descriptor import\" splits them");
	if (ret)
		error_prefix(err, "%s/%s", folder->path, name);
	return ret;
}

int descriptor_write(const struct folder *folder, const char *name,
		     const struct descriptor_blob *blob, struct error *err)
{
	char text[DESCRIPTOR_TEXT_MAX];

	return file_write(folder, name, text, descriptor_armor(blob, text), 0644, err);
}

struct text descriptor_file_name(const struct descriptor *descriptor)
{
	struct text name = identity_text(descriptor_identity(descriptor));

	memcpy(strchr(name.s, '\0'), DESCRIPTOR_SUFFIX, sizeof(DESCRIPTOR_SUFFIX));
	return name;
}

s64 descriptor_end(const struct descriptor *descriptor)
{
	s64 end = 0;

	for (unsigned int i = 0; i < descriptor->onion_key_count; i++)
		end = MAX(end, descriptor->onion_keys[i].until);
	end = MIN(end, descriptor->expires);
	return MIN(end, certificate_expires(&descriptor->certificate));
}

enum descriptor_state descriptor_state(const struct descriptor *descriptor, s64 now)
{
	if (!descriptor->compatible)
		return DESCRIPTOR_INCOMPATIBLE;
	if (now >= descriptor_end(descriptor))
		return DESCRIPTOR_EXPIRED;
	if (now < descriptor->published - DESCRIPTOR_TOLERANCE)
		return DESCRIPTOR_EARLY;
	return DESCRIPTOR_VALID;
}

const struct listed_onion_key *descriptor_onion_key(const struct descriptor *descriptor, s64 now)
{
	const struct listed_onion_key *best = NULL;

	for (unsigned int i = 0; i < descriptor->onion_key_count; i++) {
		const struct listed_onion_key *key = &descriptor->onion_keys[i];

		if (key->from <= now && now < key->until && (!best || key->from > best->from))
			best = key;
	}
	return best;
}
