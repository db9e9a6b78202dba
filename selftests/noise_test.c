// SPDX-License-Identifier: GPL-2.0
/* Noise against the public vectors, and the defences of the link handshake. */
#include <stdlib.h>

#include "common/handshake.h"
#include "common/seen.h"
#include "kselftest_harness.h"

struct value {
	size_t len;
	u8 data[256];
};

static struct value hex(json_t *object, const char *key)
{
	struct value bytes = { .len = json_string_length(json_object_get(object, key)) / 2 };

	if (bytes.len > sizeof(bytes.data) || !store_get_hex(object, key, bytes.data, bytes.len))
		bytes.len = 0;
	return bytes;
}

static struct keypair pair(json_t *vector, const char *key)
{
	struct keypair pair;

	memcpy(pair.secret, hex(vector, key).data, sizeof(pair.secret));
	keypair_complete(&pair);
	return pair;
}

static json_t *load_vectors(void)
{
	const char *folder = getenv("HORNET_VECTORS");
	char path[PATH_MAX];
	json_t *root;

	if (!folder)
		return NULL;
	snprintf(path, sizeof(path), "%s/noise.json", folder);
	root = json_load_file(path, 0, NULL);
	return json_object_get(root, "vectors") ?: root;
}

static void check_vector(struct __test_metadata *_metadata, json_t *vector)
{
	struct keypair is = pair(vector, "init_static"), ie = pair(vector, "init_ephemeral");
	struct keypair rs = pair(vector, "resp_static"), re = pair(vector, "resp_ephemeral");
	bool ik = strstr(json_string_value(json_object_get(vector, "protocol_name")), "_IK_");
	struct value prologue = hex(vector, "init_prologue"), plain[4], sealed[4];
	struct noise initiator, responder;
	struct noise_keys ours, theirs;
	u8 out[256], nonce[12] = {};

	for (size_t i = 0; i < ARRAY_SIZE(plain); i++) {
		json_t *message = json_array_get(json_object_get(vector, "messages"), i);

		plain[i] = hex(message, "payload");
		sealed[i] = hex(message, "ciphertext");
		ASSERT_LT(plain[i].len, sealed[i].len);
	}
	noise_initiator(&initiator, ik ? NOISE_IK : NOISE_NK, prologue.data, prologue.len,
			ik ? &is : NULL, rs.public);
	noise_responder(&responder, ik ? NOISE_IK : NOISE_NK, prologue.data, prologue.len, &rs);

	ASSERT_TRUE(noise_write_first(&initiator, &ie, plain[0].data, plain[0].len, out));
	ASSERT_EQ(0, memcmp(out, sealed[0].data, sealed[0].len));
	ASSERT_TRUE(noise_read_first(&responder, sealed[0].data, out, plain[0].len));
	ASSERT_EQ(0, memcmp(out, plain[0].data, plain[0].len));
	ASSERT_TRUE(noise_prepare_second(&responder, &re));
	noise_split(&responder, &theirs);
	noise_write_second(&responder, plain[1].data, plain[1].len, out);
	ASSERT_EQ(0, memcmp(out, sealed[1].data, sealed[1].len));

	/* A forgery must not spoil the real answer. */
	sealed[1].data[40] ^= 1;
	ASSERT_FALSE(noise_read_second(&initiator, sealed[1].data, out, plain[1].len));
	sealed[1].data[40] ^= 1;
	ASSERT_TRUE(noise_read_second(&initiator, sealed[1].data, out, plain[1].len));
	ASSERT_EQ(0, memcmp(initiator.hash, hex(vector, "handshake_hash").data, NOISE_HASH_LEN));
	noise_split(&initiator, &ours);
	ASSERT_EQ(0, memcmp(&ours, &theirs, sizeof(ours)));
	for (int i = 2; i < 4; i++) {
		crypto_aead_chacha20poly1305_ietf_encrypt(out, NULL, plain[i].data, plain[i].len,
							  NULL, 0, NULL, nonce,
							  i == 2 ? ours.initiator : ours.responder);
		ASSERT_EQ(0, memcmp(out, sealed[i].data, sealed[i].len));
	}
}

TEST(vectors)
{
	json_t *vectors = load_vectors();

	if (!vectors)
		SKIP(return, "set HORNET_VECTORS to a folder with noise.json");
	ASSERT_EQ(2U, json_array_size(vectors));
	for (size_t i = 0; i < json_array_size(vectors); i++)
		check_vector(_metadata, json_array_get(vectors, i));
}

TEST(low_order_key_is_refused)
{
	u8 zero[HORNET_X25519_LEN] = {};
	struct handshake packet;
	struct keypair local;
	struct noise noise;

	keypair_create(&local);
	ASSERT_FALSE(handshake_initiate(&noise, &local, zero, &packet));
}

TEST(noise1_is_good_in_one_setup)
{
	u8 identity[IDENTITY_LEN] = { 1 }, tag[HORNET_TAG_LEN] = { 2 }, noise1[HORNET_NOISE1_LEN];
	struct session_binding binding = { .identity = identity, .tag = tag, .expiry = 600 };
	struct session_hello hello = { .port = 7 }, heard;
	struct keypair key;
	struct noise noise;

	keypair_create(&key);
	ASSERT_TRUE(session_initiate(&noise, &binding, key.public, &hello, noise1));
	ASSERT_TRUE(session_respond(&noise, &binding, &key, noise1, &heard));
	ASSERT_EQ(0, memcmp(&hello, &heard, sizeof(hello)));
	tag[0]++;
	ASSERT_FALSE(session_respond(&noise, &binding, &key, noise1, &heard));
	tag[0]--;
	binding.expiry += 60;
	ASSERT_FALSE(session_respond(&noise, &binding, &key, noise1, &heard));
}

struct knocker {
	struct gate gate;
	u8 link_key[HORNET_X25519_LEN];
	union endpoint from;
	struct handshake answer;
};

/* Send a new initiation that meets @challenge, or with @lazy one that fails its puzzle. */
static enum gate_verdict knock(struct knocker *k, const struct handshake *challenge, bool lazy,
			       s64 now)
{
	struct handshake packet = { .type = HORNET_PACKET_INITIATION };

	randombytes_buf(packet.initiation.noise, sizeof(packet.initiation.noise));
	if (challenge) {
		memcpy(packet.initiation.cookie, challenge->challenge.cookie, COOKIE_LEN);
		while (handshake_solved(&packet, challenge->challenge.bits) == lazy)
			packet.initiation.solution++;
	}
	handshake_mac(&packet, k->link_key, packet.initiation.mac);
	return gate_check(&k->gate, k->link_key, &packet, &k->from, now, &k->answer);
}

TEST(cookies_then_puzzles_under_load)
{
	struct handshake challenge, unsigned_packet = {};
	struct knocker k = {};
	int admitted = 0;

	ASSERT_TRUE(endpoint_parse("192.0.2.1:1000", &k.from));
	ASSERT_EQ(GATE_DROP, gate_check(&k.gate, k.link_key, &unsigned_packet, &k.from, 1000,
					&k.answer));
	for (int i = 0; i < 500; i++)
		admitted += knock(&k, NULL, false, 1000) == GATE_ADMIT;
	ASSERT_EQ(64, admitted);
	challenge = k.answer;
	ASSERT_EQ(0, challenge.challenge.bits);

	endpoint_set_port(&k.from, 1001);
	ASSERT_EQ(GATE_CHALLENGE, knock(&k, &challenge, false, 1000));
	endpoint_set_port(&k.from, 1000);
	for (int i = 0; i < 300; i++)
		ASSERT_EQ(GATE_ADMIT, knock(&k, &challenge, false, 1000));

	ASSERT_EQ(GATE_CHALLENGE, knock(&k, NULL, false, 1001));
	challenge = k.answer;
	ASSERT_GE(challenge.challenge.bits, 8);
	ASSERT_EQ(GATE_CHALLENGE, knock(&k, &challenge, true, 1001));
	ASSERT_EQ(GATE_ADMIT, knock(&k, &challenge, false, 1001));
	ASSERT_EQ(GATE_ADMIT, knock(&k, NULL, false, 1100));
}

TEST(ephemerals_are_kept_for_a_period)
{
	u8 keys[4][HORNET_X25519_LEN] = { { 1 }, { 2 }, { 3 }, { 4 } };
	struct seen seen = {};

	ASSERT_TRUE(seen_add(&seen, keys[0], 0, 100, 2));
	ASSERT_TRUE(seen_add(&seen, keys[1], 99, 100, 2));
	ASSERT_FALSE(seen_add(&seen, keys[2], 99, 100, 2));
	ASSERT_FALSE(seen_has(&seen, keys[2]));
	ASSERT_TRUE(seen_add(&seen, keys[2], 100, 100, 2));
	ASSERT_TRUE(seen_has(&seen, keys[1]));
	ASSERT_TRUE(seen_add(&seen, keys[3], 200, 100, 2));
	ASSERT_FALSE(seen_has(&seen, keys[1]));
	ASSERT_TRUE(seen_has(&seen, keys[2]));
}

TEST_HARNESS_MAIN
