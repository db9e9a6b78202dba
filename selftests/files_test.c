// SPDX-License-Identifier: GPL-2.0
/* The configuration, descriptors, and the schedule of onion keys. */
#include "common/keys.h"
#include "kselftest_harness.h"

#define NOW	((s64)1800000000)
#define RELAY	"[node]\nroles = relay\naddress = 192.0.2.1, [2001:db8::1]:9\nnickname = one\n"

static struct error err;

static int parse(struct config *config, const char *text)
{
	return config_parse(config, "f", text, strlen(text), &err);
}

TEST(config_as_editors_save_it)
{
	static const char *const texts[] = {
		"\xef\xbb\xbf[node]\r\nroles = relay\r\naddress = 192.0.2.1 [2001:db8::1]:9\r\n"
		"nickname =\xc2\xa0one",
		"  [ Node ] ; why\n\tRoles=RELAY # yes\n    address = 192.0.2.1\n"
		"    address: [2001:db8::1]:9\n\n    nickname = \"one\" \t\n",
		"[node]\rroles = relay\raddress = 192.0.2.1:4676,[2001:db8::1]:9\rnickname = one\r",
	};
	struct config expected, config;
	char text[4096];

	ASSERT_EQ(0, parse(&expected, RELAY));
	ASSERT_STREQ("192.0.2.1:4676", endpoint_text(&expected.addresses[0]).s);
	ASSERT_STREQ("[2001:db8::1]:9", endpoint_text(&expected.addresses[1]).s);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		ASSERT_EQ(0, parse(&config, texts[i]))
			TH_LOG("%s", err.text);
		/* The parser clears the padding too. */
		ASSERT_EQ(0, memcmp((void *)&expected, (void *)&config, sizeof(config)));
	}
	snprintf(text, sizeof(text), "#%01000d\n" RELAY "descriptors = /%01000d\n", 0, 0);
	ASSERT_EQ(0, parse(&config, text));
	ASSERT_EQ(1001U, strlen(config.descriptors));
}

TEST(config_errors_name_line_and_cause)
{
	static const char *const cases[][2] = {
		{ RELAY "prot = 1", "f:5: unknown setting \"prot\"" },
		{ RELAY "port = 65536", "f:5: port: \"65536\" is not a whole number" },
		{ RELAY "port = 0", "f:5: port: a relay or server needs a fixed one" },
		{ RELAY "\r\nnickname = two", "f:6: \"nickname\" was already set in line 4" },
		{ RELAY "guards = a", "f:5: \"guards\" belongs in the section [client]" },
		{ RELAY "address = 224.0.0.1", "f:5: address: other nodes cannot reach" },
		{ RELAY "oops\nport = x", "f:5: expected" },
		{ RELAY "circuit-port = 443", "f:5: circuit-port: \"443\" is not a whole number" },
		{ RELAY "ipsec = yes\nstreams = no", "f:5: ipsec: only a relay or server" },
		{ RELAY "ipsec = yes\nport = 4677", "f:5: \"circuit-port\" is 4677, which" },
		{ "[node]\nroles = client\nipsec = on", "f:3: ipsec: only a relay or server" },
		{ "", "f:1: [node] needs \"roles\"" },
		{ "[node]\nroles =", "f:2: [node] needs \"roles\"" },
		{ "[node\n", "f:1: expected" },
		{ "[node]\n\nroles = server\n", "f:3: a relay or server needs \"address\"" },
		{ "[server]\nusers = root no-such-user", "f:2: users: there is no user" },
		{ "[client]\nguards = x.anon", "f:2: guards: \"x.anon\" is not an identity" },
	};
	struct config config;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ASSERT_EQ(-EINVAL, parse(&config, cases[i][0]));
		EXPECT_EQ(0, strncmp(err.text, cases[i][1], strlen(cases[i][1])))
			TH_LOG("%s", err.text);
	}
}

static void describe(struct descriptor_blob *blob)
{
	u8 seed[crypto_sign_SEEDBYTES] = { 1 };
	struct circuit_offer circuits = { .taken = true };
	struct signer signer;
	struct config config;
	struct keys keys;

	parse(&config, RELAY);
	signer_create(&signer, seed, NOW);
	keys_create(&keys);
	keys_roll(&keys, NOW);
	keys_describe(&keys, &signer, &config, &circuits, NOW, blob);
}

TEST(descriptor_round_trip_and_validity)
{
	struct descriptor_blob blob, back;
	char text[DESCRIPTOR_TEXT_MAX];
	const char *at = text;
	struct descriptor node;

	describe(&blob);
	descriptor_armor(&blob, text);
	ASSERT_EQ(0, descriptor_unarmor(&at, &back, &err));
	ASSERT_EQ(0, descriptor_parse(&back, &node, &err));
	ASSERT_EQ(0, descriptor_verify(&back, &err));
	ASSERT_EQ(-ENODATA, descriptor_unarmor(&at, &back, &err));
	ASSERT_STREQ("one", node.nickname);
	ASSERT_EQ(DESCRIPTOR_EARLY, descriptor_state(&node, NOW - 2 * DAY));
	ASSERT_EQ(DESCRIPTOR_EXPIRED, descriptor_state(&node, NOW + 28 * DAY));
	for (s64 now = NOW - HOUR; now < NOW + 28 * DAY; now += HOUR) {
		ASSERT_EQ(DESCRIPTOR_VALID, descriptor_state(&node, now));
		ASSERT_NE(NULL, descriptor_onion_key(&node, now));
	}
}

TEST(descriptor_cannot_be_changed_or_cut)
{
	struct descriptor_blob blob, bad;
	struct descriptor node;

	describe(&blob);
	for (size_t i = 0; i < blob.len; i++) {
		bad = blob;
		bad.bytes[i] ^= 1;
		ASSERT_NE(0, descriptor_parse(&bad, &node, &err) ?: descriptor_verify(&bad, &err));
		bad = blob;
		bad.len = i;
		ASSERT_NE(0, descriptor_parse(&bad, &node, &err) ?: descriptor_verify(&bad, &err));
	}
}

static int parse_with_field(const void *field, size_t len)
{
	struct descriptor_blob blob;
	struct descriptor node;

	describe(&blob);
	memcpy(blob.bytes + blob.len - crypto_sign_BYTES, field, len);
	blob.len += len;
	return descriptor_parse(&blob, &node, &err);
}

TEST(descriptor_fields)
{
	ASSERT_EQ(0, parse_with_field("\1\0\0\2hi", 6));
	ASSERT_EQ(0, parse_with_field("\0\11\0\2hi", 6));
	ASSERT_EQ(-EINVAL, parse_with_field("\0\11\0\2h\33", 6));
	ASSERT_EQ(-EINVAL, parse_with_field("\0\10\0\2hi", 6));
	ASSERT_EQ(-EINVAL, parse_with_field("\0\6\0\2hi", 6));
	ASSERT_EQ(-EINVAL, parse_with_field("\1\0\0\3hi", 6));
}

TEST(descriptor_offers_circuits)
{
	static const char field[] = "\0\12\0\42\22\105abcdefghijklmnopabcdefghijklmnop";
	static const u8 secret[crypto_sign_SECRETKEYBYTES];
	char bad[2 * (sizeof(field) - 1)] = {};
	size_t len = sizeof(field) - 1;
	struct descriptor_blob blob;
	struct descriptor node;

	describe(&blob);
	ASSERT_EQ(0, descriptor_parse(&blob, &node, &err));
	ASSERT_TRUE(node.circuits.taken && !node.circuits.port && node.roles == ROLE_RELAY);
	node.circuits = (struct circuit_offer) { .port = 4677 };
	memcpy(node.circuits.ike_key, field + 6, sizeof(node.circuits.ike_key));
	descriptor_sign(&node, secret, &blob);
	ASSERT_NE(NULL, memmem(blob.bytes, blob.len, field, len));
	ASSERT_EQ(0, descriptor_parse(&blob, &node, &err));
	ASSERT_TRUE(!node.circuits.taken && node.circuits.port == 4677);
	ASSERT_EQ(0, memcmp(node.circuits.ike_key, field + 6, sizeof(node.circuits.ike_key)));

	memcpy(mempcpy(bad, field, len), field, len);
	ASSERT_EQ(0, parse_with_field(bad, len));
	ASSERT_EQ(-EINVAL, parse_with_field(bad, 2 * len));
	bad[3]++;
	ASSERT_EQ(-EINVAL, parse_with_field(bad, len + 1));
	bad[3]--;
	memset(bad + 4, 0, 2);
	ASSERT_EQ(-EINVAL, parse_with_field(bad, len));
}

TEST(onion_keys_roll_and_are_erased)
{
	struct onion_key first;
	struct keys keys;

	keys_create(&keys);
	ASSERT_TRUE(keys_roll(&keys, NOW));
	first = keys.onion[0];
	for (s64 now = NOW; now < NOW + 60 * DAY; now += HOUR) {
		keys_roll(&keys, now);
		ASSERT_FALSE(keys_roll(&keys, now));
		ASSERT_LE(keys.onion[0].listed.from, now);
		ASSERT_GE(keys.onion[keys.onion_count - 1].listed.until, now + DESCRIPTOR_LIFETIME);
		for (unsigned int i = 1; i < keys.onion_count; i++)
			ASSERT_EQ(keys.onion[i - 1].listed.until, keys.onion[i].listed.from);
		ASSERT_EQ(now < first.listed.until + ONION_KEY_GRACE,
			  !!memmem(&keys, sizeof(keys), first.secret, sizeof(first.secret)));
	}
}

TEST(onion_keys_survive_a_clock_that_was_behind)
{
	struct keys keys;
	u32 id;

	keys_create(&keys);
	keys_roll(&keys, NOW);
	id = keys.onion[0].listed.id;
	ASSERT_TRUE(keys_roll(&keys, DAY));
	ASSERT_LE(keys.onion[0].listed.from, DAY);
	ASSERT_TRUE(keys_roll(&keys, NOW));
	ASSERT_EQ(id, keys.onion[0].listed.id);
}

TEST_HARNESS_MAIN
