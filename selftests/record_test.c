// SPDX-License-Identifier: GPL-2.0
/* Blinded keys, and the records of hidden services, names and listeners. */
#include "common/access.h"
#include "common/blind.h"
#include "common/record.h"
#include "forge.h"
#include "kselftest_harness.h"

#define NOW		FORGE_NOW
#define MIDNIGHT	(NOW - NOW % DAY)

static struct note notes[SERVICE_POINTS], opened[SERVICE_POINTS];
static struct keypair clients[SERVICE_CLIENTS_MAX + 1];
static const u8 network[KEY_LEN] = { 1 };
static struct signing_key identity;
static struct name_holder holder;
static u8 blinded[KEY_LEN];
static struct record record;
static struct bytes made;
static struct error err;

FIXTURE(owner) {
	struct certificate certificate;
};

FIXTURE_SETUP(owner)
{
	forge_start();
	identity = forge_key(FORGE_NODE, 0);
	ASSERT_TRUE(blind_key(blinded, identity.public, NOW));
	randombytes_buf(notes, sizeof(notes));
	for (int i = 0; i < SERVICE_POINTS; i++)
		notes[i].expiry = htobe32(NOW + (i == 1 ? 180 : 60));
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		keypair_create(&clients[i]);
	signer_create(&holder.signer, identity.secret, NOW);
	memcpy(holder.secret, identity.secret, KEY_LEN);
}

FIXTURE_TEARDOWN(owner)
{
	bytes_free(&made);
}

TEST_F(owner, a_blinded_key_lasts_one_day)
{
	static const u8 small_order[KEY_LEN] = { 1 };
	u8 key[KEY_LEN];

	ASSERT_FALSE(same_key(blinded, identity.public));
	ASSERT_TRUE(blind_key(key, identity.public, MIDNIGHT) && same_key(key, blinded));
	ASSERT_TRUE(blind_key(key, identity.public, MIDNIGHT + DAY - 1) && same_key(key, blinded));
	ASSERT_TRUE(blind_key(key, identity.public, MIDNIGHT - 1) && !same_key(key, blinded));
	ASSERT_TRUE(blind_key(key, identity.public, MIDNIGHT + DAY) && !same_key(key, blinded));
	ASSERT_FALSE(blind_key(key, small_order, NOW));
}

/* From the protocol's formula, in Python's integers. */
TEST_F(owner, a_blinded_key_is_the_documented_one)
{
	ASSERT_STREQ("dadbd184a2d526f1ebdd5c06fdad9359b228759b4d7f79d66689fa254aad8546",
		     hex_text(identity.public, KEY_LEN).s);
	ASSERT_STREQ("4f15a48d9176280723800e04a5203d0ad0aa207a8cf0e530b3a94c7272728398",
		     hex_text(blinded, KEY_LEN).s);
}

TEST_F(owner, blinded_signatures_are_ordinary_ones)
{
	for (int i = 0; i < 100; i++) {
		struct signing_key key = forge_key(FORGE_NODE, i);
		u8 signature[SIGNATURE_LEN], again[SIGNATURE_LEN], tomorrow[KEY_LEN];

		ASSERT_TRUE(blind_key(blinded, key.public, NOW));
		ASSERT_TRUE(blind_key(tomorrow, key.public, NOW + DAY));
		blind_sign(signature, "label", "text", 4, &key, NOW);
		ASSERT_EQ(0, crypto_sign_verify_detached(signature, (u8 *)"labeltext", 9, blinded));
		ASSERT_FALSE(signature_valid(signature, "other", "text", 4, blinded));
		ASSERT_FALSE(signature_valid(signature, "label", "text", 4, tomorrow));
		ASSERT_FALSE(signature_valid(signature, "label", "text", 4, key.public));
		/* A repeated nonce would give the secret away. */
		blind_sign(again, "label", "next", 4, &key, NOW);
		ASSERT_FALSE(same_key(signature, again));
	}
}

static int reread(void)
{
	return record_parse(&record, made.data, made.len, &err);
}

/* For the first @count clients. */
static int publish(bool private, unsigned int count)
{
	struct client_list list = { .private = private, .count = count };

	for (unsigned int i = 0; i < count; i++)
		memcpy(list.keys[i], clients[i].public, KEY_LEN);
	bytes_free(&made);
	service_record_make(&made, &identity, NOW, 7, notes, &list);
	return reread();
}

static int visit(unsigned int client)
{
	int ret;

	memset(opened, 0, sizeof(opened));
	ret = service_record_open(&record, identity.public, blinded, &clients[client], opened);
	return ret ?: !!memcmp(opened, notes, sizeof(notes));
}

static bool shows(const void *secret, size_t len)
{
	return memmem(made.data, made.len, secret, len);
}

TEST_F(owner, an_open_service_is_for_those_who_know_it)
{
	u8 tomorrow[KEY_LEN];

	ASSERT_EQ(0, publish(false, 0));
	ASSERT_EQ(84U + 40 + 40 + 3 * 408 + 64, made.len);
	ASSERT_EQ(NOW + 180, wire_time(record.head->expires));
	ASSERT_EQ(7, wire_time(record.head->revision));
	ASSERT_EQ(0, visit(0));
	ASSERT_TRUE(shows(blinded, KEY_LEN));
	ASSERT_FALSE(shows(identity.public, KEY_LEN) || shows(notes[0].point, KEY_LEN));

	/* The blinded key is all that an authority has. */
	ASSERT_EQ(-EBADMSG, service_record_open(&record, blinded, blinded, clients, opened));
	ASSERT_TRUE(blind_key(tomorrow, identity.public, NOW + DAY));
	ASSERT_EQ(-EBADMSG,
		  service_record_open(&record, identity.public, tomorrow, clients, opened));
}

TEST_F(owner, a_private_service_is_for_its_clients)
{
	static const unsigned int cases[][2] = { { 0, 16 }, { 1, 16 }, { 16, 16 }, { 17, 32 },
						 { SERVICE_CLIENTS_MAX, 64 } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		unsigned int count = cases[i][0], passes = cases[i][1];

		ASSERT_EQ(0, publish(true, count));
		ASSERT_EQ(84U + 40 + 40 + 3 * 408 + 32 + 32 * passes + 64, made.len);
		for (unsigned int client = 0; client <= count; client++)
			ASSERT_EQ(client < count ? 0 : -EACCES, visit(client));
	}
}

/* Whoever knows the identity can take off the outer box. */
TEST_F(owner, private_notes_do_not_open_as_public_ones)
{
	static const u8 no_access[16];
	struct answer_key outer, inner;

	ASSERT_EQ(0, hornet_hkdf(outer.key, KEY_LEN, "hornet-v1 service", identity.public, KEY_LEN,
				 blinded, KEY_LEN));
	ASSERT_EQ(0, hornet_hkdf(inner.key, KEY_LEN, "hornet-v1 notes", no_access, 16, blinded,
				 KEY_LEN));
	for (int private = 0; private < 2; private++) {
		size_t len;
		u8 *plain;

		ASSERT_EQ(0, publish(private, private));
		plain = (u8 *)record.payload;
		len = record.len;
		ASSERT_TRUE(answer_open(&plain, &len, &outer));
		ASSERT_EQ(NULL, memmem(plain, len, clients[0].public, KEY_LEN));
		len = sizeof(notes) + ANSWER_OVERHEAD;
		ASSERT_EQ(!private, answer_open(&plain, &len, &inner));
	}
}

TEST_F(owner, each_service_sees_another_client_key)
{
	struct keypair first, again, second;
	struct keys keys;

	keys_create(&keys);
	service_client_key(&first, &keys, identity.public);
	service_client_key(&again, &keys, identity.public);
	service_client_key(&second, &keys, network);
	ASSERT_TRUE(same_key(first.public, again.public));
	ASSERT_FALSE(same_key(first.public, second.public));
}

static void sign_as(const struct signing_key *key)
{
	size_t len = made.len - SIGNATURE_LEN;

	memcpy(((struct record_head *)made.data)->owner, key->public, KEY_LEN);
	signature_make(made.data + len, "hornet-v1 record", made.data, len, key->secret);
}

TEST_F(owner, only_the_owner_changes_a_record)
{
	ASSERT_EQ(0, publish(false, 0));
	for (size_t at = 0; at < made.len; at++) {
		ASSERT_GT(0, record_parse(&record, made.data, at, &err));
		made.data[at] ^= 1;
		ASSERT_GT(0, reread());
		made.data[at] ^= 1;
	}
	sign_as(forged(FORGE_OTHER, 0));
	ASSERT_EQ(-EBADMSG, reread());
	memcpy(((struct record_head *)made.data)->index, forged(FORGE_OTHER, 0)->public, KEY_LEN);
	sign_as(forged(FORGE_OTHER, 0));
	ASSERT_EQ(0, reread());
	ASSERT_EQ(-EBADMSG, visit(0));

	bytes_grow(&made, RECORD_MAX - made.len);
	sign_as(forged(FORGE_OTHER, 0));
	ASSERT_EQ(0, reread());
	bytes_grow(&made, 1);
	sign_as(forged(FORGE_OTHER, 0));
	ASSERT_EQ(-EINVAL, reread());
}

static struct record_head claim(const char *name, s64 now, bool release)
{
	bytes_free(&made);
	name_record_make(&made, &holder, network, name, now, release);
	forge_check(reread(), &err);
	return *record.head;
}

#define resolves(name, now)	name_record_open(&record, network, name, now, &self->certificate)

TEST_F(owner, a_name_gives_its_identity_until_it_expires)
{
	claim("webshop", NOW, false);
	ASSERT_TRUE(resolves("webshop", NOW + 90 * DAY - 1));
	ASSERT_TRUE(same_key(self->certificate.identity, identity.public));
	ASSERT_FALSE(resolves("webshop", NOW + 90 * DAY));
	ASSERT_FALSE(resolves("webshops", NOW));
	ASSERT_FALSE(name_record_open(&record, blinded, "webshop", NOW, &self->certificate));
	ASSERT_FALSE(shows("webshop", 7) || shows(identity.public, KEY_LEN));

	claim("webshop", NOW + CERTIFICATE_LIFETIME - 1, false);
	ASSERT_TRUE(resolves("webshop", NOW + CERTIFICATE_LIFETIME - 1));
	ASSERT_FALSE(resolves("webshop", NOW + CERTIFICATE_LIFETIME));
}

TEST_F(owner, a_name_keeps_an_owner_of_its_own)
{
	struct record_head first = claim("shop", NOW, false), next = claim("blog", NOW, false);

	ASSERT_FALSE(same_key(first.owner, next.owner));
	signer_create(&holder.signer, identity.secret, NOW);
	next = claim("shop", NOW, true);
	ASSERT_TRUE(same_key(first.owner, next.owner) && same_key(first.index, next.index));
	ASSERT_GT(wire_time(next.revision), wire_time(first.revision));
	ASSERT_EQ(0U, record.len);
	ASSERT_FALSE(resolves("shop", NOW));
}

TEST_F(owner, a_name_needs_its_identitys_consent)
{
	claim("shop", NOW, false);
	sign_as(forged(FORGE_OTHER, 0));
	ASSERT_EQ(0, reread());
	ASSERT_FALSE(resolves("shop", NOW));

	memcpy(holder.signer.certificate.identity, forged(FORGE_NODE, 1)->public, KEY_LEN);
	claim("shop", NOW, false);
	ASSERT_FALSE(resolves("shop", NOW));
}

static struct listener_record listening(void)
{
	struct listener_record listener = {
		.signer = holder.signer.certificate, .revision = 7, .expires = NOW + DAY,
	};
	struct hornet_ota_address address;
	struct signer as;

	randombytes_buf(&address, sizeof(address));
	signer_create(&as, forged(FORGE_OTHER, 0)->secret, NOW);
	ota_certificate_make(&listener.certificate, &as, &address, clients[0].public, NOW + DAY);
	return listener;
}

static int announce(const struct listener_record *listener, struct listener_record *found)
{
	bytes_free(&made);
	listener_record_make(&made, listener, holder.signer.secret);
	return reread() ?: listener_record_open(&record, found, &err);
}

TEST_F(owner, a_listener_gives_its_certificate_or_withdraws_it)
{
	struct listener_record listener = listening(), found;

	ASSERT_EQ(0, announce(&listener, &found));
	ASSERT_EQ(84U + 136 + 276 + 64, made.len);
	ASSERT_EQ(LISTENER_RECORD_LEN, made.len);
	ASSERT_TRUE(same_key(record.head->index, identity.public));
	ASSERT_EQ(0, memcmp(&found.certificate, &listener.certificate, sizeof(found.certificate)));
	ASSERT_TRUE(!found.withdrawn && found.revision == 7 && listener_end(&found) == NOW + DAY);
	ASSERT_FALSE(resolves("shop", NOW));
	ASSERT_EQ(-EBADMSG, visit(0));

	listener.expires++;
	ASSERT_EQ(-EINVAL, announce(&listener, &found));
	listener.withdrawn = true;
	ASSERT_EQ(0, announce(&listener, &found));
	ASSERT_TRUE(found.withdrawn && made.len == 84 + 136 + 64);

	signer_create(&holder.signer, identity.secret, NOW - CERTIFICATE_LIFETIME + HOUR);
	listener = listening();
	ASSERT_EQ(0, announce(&listener, &found));
	ASSERT_EQ(NOW + HOUR, listener_end(&found));

	claim("shop", NOW, false);
	ASSERT_EQ(-EINVAL, listener_record_open(&record, &found, &err));
}

TEST_F(owner, a_listener_needs_its_identitys_consent)
{
	struct listener_record listener = listening(), found;
	struct signing_key signer;

	ASSERT_EQ(0, announce(&listener, &found));
	sign_as(forged(FORGE_OTHER, 1));
	ASSERT_EQ(0, reread());
	ASSERT_EQ(-EBADMSG, listener_record_open(&record, &found, &err));

	/* A good certificate, under another's index. */
	signing_key_from_seed(&signer, holder.signer.secret);
	sign_as(&signer);
	ASSERT_EQ(0, reread() ?: listener_record_open(&record, &found, &err));
	memcpy(((struct record_head *)made.data)->index, forged(FORGE_NODE, 1)->public, KEY_LEN);
	sign_as(&signer);
	ASSERT_EQ(0, reread());
	ASSERT_EQ(-EBADMSG, listener_record_open(&record, &found, &err));

	memcpy(listener.signer.identity, forged(FORGE_NODE, 1)->public, KEY_LEN);
	ASSERT_EQ(-EBADMSG, announce(&listener, &found));
}

TEST_F(owner, a_listeners_later_key_outranks_any_revision)
{
	struct listener_record first = listening(), second = first, renewed;

	second.revision = TIME_MAX;
	signer_create(&holder.signer, identity.secret, NOW + 1);
	renewed = listening();
	ASSERT_TRUE(listener_is_newer(&second, &first) && !listener_is_newer(&first, &second));
	ASSERT_TRUE(listener_is_newer(&renewed, &second) && !listener_is_newer(&second, &renewed));
	ASSERT_FALSE(listener_is_newer(&first, &first));
}

TEST_HARNESS_MAIN
