// SPDX-License-Identifier: GPL-2.0
/* One-time addresses against the published vectors. */
#include "cases.h"
#include "common/keys.h"
#include "common/ota_certificate.h"

static void load_key(struct hornet_hctr2_key *key, const json_t *vector, const char *name)
{
	u8 secret[HORNET_OTA_KEY_LEN];

	LOAD(secret, vector, name);
	hornet_hctr2_setkey(key, secret, sizeof(secret));
}

static void check_opens(const struct hornet_hctr2_key *key, struct hornet_ota_address address,
			const struct hornet_ota_contents *expected)
{
	struct hornet_ota_contents contents;

	CHECK(hornet_ota_open(crypto, key, &address, &contents) && SAME(contents, *expected));
	for (size_t i = 0; i < sizeof(address.sealed); i++) {
		address.sealed[i] ^= 1;
		CHECK(!hornet_ota_open(crypto, key, &address, &contents));
		address.sealed[i] ^= 1;
	}
}

static void vector_ota_addresses(void)
{
	const json_t *vector = member(vectors, "ota_addresses");
	struct hornet_ota_contents contents = {
		.fid = cpu_to_be32(number(vector, "fid")),
		.expiry = cpu_to_be32(number(vector, "expiry")),
		.issuer = cpu_to_be16(number(vector, "issuer")),
		.counter = cpu_to_be64(number(vector, "counter")),
	};
	struct hornet_ota_address address, bare;
	struct hornet_hctr2_key key, cover;

	load_key(&key, vector, "key");
	load_key(&cover, vector, "cover_key");
	LOAD(contents.hid, vector, "hid");
	LOAD(address.locator, vector, "locator");

	hornet_ota_seal(crypto, &key, &contents, false, &address);
	MATCH(address, vector, "plain");
	CHECK(!hornet_ota_is_bare(&address));
	check_opens(&key, address, &contents);

	hornet_ota_seal(crypto, &key, &contents, true, &address);
	MATCH(address, vector, "bare");
	CHECK(hornet_ota_is_bare(&address));
	check_opens(&key, address, &contents);

	hornet_ota_veil(crypto, &cover, &address);
	LOAD(address.locator, vector, "cover");
	MATCH(address, vector, "veiled");
	CHECK(!hornet_ota_open(crypto, &key, &address, &contents));
	CHECK(!hornet_ota_unveil(crypto, &key, &address, &bare));
	CHECK(hornet_ota_unveil(crypto, &cover, &address, &bare));
	LOAD(bare.locator, vector, "locator");
	MATCH(bare, vector, "bare");
}

static void vector_ota_packets(void)
{
	const json_t *vector = member(vectors, "ota_packets");
	struct {
		struct hornet_ota_header header;
		union {
			struct hornet_ota_error error;
			u8 payload[HORNET_OTA_PAYLOAD_MAX];
		};
	} __packed packet;
	size_t len = load(&packet, sizeof(packet), vector, "packet");

	CHECK(hornet_ota_packet_valid(&packet.header, len));
	MATCH(packet.header.ends.destination, vector, "destination");
	MATCH(packet.header.ends.source, vector, "source");
	CHECK(matches(packet.payload, len - sizeof(packet.header), vector, "payload"));

	len = load(&packet, sizeof(packet), vector, "error");
	CHECK(hornet_ota_packet_valid(&packet.header, len));
	CHECK(!hornet_ota_packet_valid(&packet.header, len + 1));
	CHECK(packet.error.code == HORNET_OTA_TOO_BIG);
	CHECK(be16_to_cpu(packet.error.mtu) == number(vector, "mtu"));
}

static void check_messages(const json_t *vector, const char *name, bool from_host)
{
	const json_t *item;
	size_t i, len;

	json_array_foreach(member(vector, name), i, item) {
		const char *hex = json_string_value(item);
		union {
			struct hornet_access_head head;
			u8 bytes[HORNET_ACCESS_MAX];
		} message;

		CHECK(!sodium_hex2bin(message.bytes, sizeof(message), hex, strlen(hex), NULL, &len,
				      NULL));
		CHECK(hornet_access_valid(&message, len, from_host));
		CHECK(be32_to_cpu(message.head.fid) == number(vector, "fid"));
	}
	CHECK(i);
}

static void vector_ota_messages(void)
{
	check_messages(member(vectors, "ota_packets"), "from_host", true);
	check_messages(member(vectors, "ota_packets"), "from_router", false);
}

static void vector_ota_certificate(void)
{
	const json_t *vector = member(vectors, "ota_handshake");
	u8 seed[crypto_sign_SEEDBYTES], anchor[crypto_sign_SECRETKEYBYTES], key[HORNET_X25519_LEN];
	s64 now = number(vector, "now"), expires = number(vector, "expires");
	struct ota_anchors anchors = { .count = 1 };
	struct ota_certificate certificate;
	struct hornet_ota_address address;
	struct signer as;

	LOAD(seed, vector, "anchor_seed");
	crypto_sign_seed_keypair(as.certificate.identity, anchor, seed);
	LOAD(seed, vector, "signing_seed");
	crypto_sign_seed_keypair(as.certificate.signing_key, as.secret, seed);
	as.certificate.expires = cpu_to_be64(number(vector, "certified_until"));
	certificate_sign(&as.certificate, anchor);
	LOAD(address, vector, "address");
	LOAD(key, vector, "noise_key");
	ota_certificate_make(&certificate, &as, &address, key, expires);
	MATCH(certificate, vector, "certificate");

	memcpy(anchors.list[0].key, as.certificate.identity, KEY_LEN);
	CHECK(ota_certificate_check(&certificate, &anchors, now) == HORNET_REASON_UNTRUSTED);
	anchors.list[0].locator.s_addr = address.locator;
	CHECK(ota_certificate_check(&certificate, &anchors, expires - 1) == HORNET_REASON_NONE);
	CHECK(ota_certificate_check(&certificate, &anchors, expires) == HORNET_REASON_EXPIRED);
	for (size_t i = 0; i < sizeof(certificate); i++) {
		struct ota_certificate changed = certificate;

		((u8 *)&changed)[i] ^= 1;
		CHECK(ota_certificate_check(&changed, &anchors, now) == HORNET_REASON_UNTRUSTED);
	}

	/* It lasts no longer than the signing key. */
	ota_certificate_make(&certificate, &as, &address, key, INT32_MAX);
	CHECK(ota_certificate_check(&certificate, &anchors, number(vector, "certified_until")) ==
	      HORNET_REASON_EXPIRED);
}

static void vector_ota_bodies(void)
{
	const json_t *vector = member(vectors, "ota_bodies"), *item;
	u8 key[HORNET_KEY_LEN];
	size_t i;

	LOAD(key, vector, "key");
	json_array_foreach(member(vector, "bodies"), i, item) {
		struct hornet_ota_address destination;
		struct hornet_body body, sealed;
		size_t len = load(&sealed, sizeof(sealed), item, "payload");

		/* What was in the buffer must not become padding. */
		memset(&body, 0xa5, sizeof(body));
		body.head = load_body(item, body.data, sizeof(body.data));
		LOAD(destination, item, "destination");
		hornet_ota_body_seal(crypto, key, &destination, &body, len);
		CHECK(!memcmp(&body, &sealed, len));

		CHECK(hornet_ota_body_open(crypto, key, &destination, &body, len));
		CHECK(matches(body.data, be16_to_cpu(body.head.len), item, "data"));
		CHECK(hornet_ota_body_valid(&body, len, true));
		CHECK(hornet_ota_body_valid(&body, len, false) ==
		      (body.head.type != HORNET_BODY_CLOSE));
		destination.sealed[0] ^= 1;
		CHECK(!hornet_ota_body_open(crypto, key, &destination, &sealed, len));
	}
	CHECK(i);
}

const struct test_case ota_cases[] = {
	CASE(vector_ota_addresses),
	CASE(vector_ota_packets),
	CASE(vector_ota_messages),
	CASE(vector_ota_certificate),
	CASE(vector_ota_bodies),
	{}
};
