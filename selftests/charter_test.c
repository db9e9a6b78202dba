// SPDX-License-Identifier: GPL-2.0
/* Charters, tokens, admissions and revocations. */
#include "forge.h"
#include "kselftest_harness.h"

static struct charter charter, other;
static struct error err;

FIXTURE(three) {
	struct signing_key network;
};

/* Three seats, two offers and two revoked keys, at serial 2. */
FIXTURE_SETUP(three)
{
	forge_start();
	self->network = forge_key(FORGE_NETWORK, 0);
	forge_charter(&charter, 3);
	for (; charter.offer_count < 2; charter.offer_count++)
		memcpy(charter.offers[charter.offer_count].key,
		       forged(FORGE_OTHER, charter.offer_count)->public, KEY_LEN);
	for (int i = 10; i < 12; i++)
		ASSERT_EQ(0, charter_revoke(&charter, forged(FORGE_OTHER, i)->public, &err));
	forge_sign_charter(&charter);
}

FIXTURE_TEARDOWN(three)
{
}

static int claim(struct charter *claimed, u8 number, u32 invitation)
{
	struct seat seat = forge_seat(number);

	return charter_claim(claimed, &seat, forged(FORGE_OTHER, invitation), &err);
}

static int reread(size_t len)
{
	return charter_parse(&other, charter.bytes, len, &err);
}

TEST_F(three, layout_is_the_documented_one)
{
	ASSERT_EQ(44U + 3 * 86 + 2 * 40 + 2 * 32 + 64, charter.len);
	ASSERT_EQ(0, memcmp(charter.bytes, "\1\0\3\2\x0e\x10\0\2\0\0\0\2", 12));
	ASSERT_EQ(0, reread(charter.len));
	ASSERT_TRUE(same_key(other.network, self->network.public));
	ASSERT_STREQ("10.3.0.2:4680", seat_text(&other.seats[2]).s);
	ASSERT_EQ(2U, charter_majority(&other));
}

TEST_F(three, a_claim_fills_its_offer_once)
{
	ASSERT_EQ(-EBADMSG, claim(&charter, 3, 5));
	ASSERT_EQ(-EEXIST, claim(&charter, 2, 0));
	ASSERT_EQ(0, claim(&charter, 3, 0));
	ASSERT_EQ(-EBADMSG, claim(&charter, 4, 0));
	ASSERT_EQ(0, reread(charter.len));
	ASSERT_TRUE(other.seat_count == 4 && other.offer_count == 1);
	ASSERT_EQ(3U, charter_majority(&other));

	/* Nor can one be repeated in the bytes. */
	memcpy(charter.bytes + charter.len, charter.bytes + charter.len - 182, 182);
	ASSERT_EQ(-EBADMSG, reread(charter.len + 182));

	forge_sign_charter(&charter);
	ASSERT_EQ(44U + 4 * 86 + 40 + 2 * 32 + 64, charter.len);
}

TEST_F(three, ages)
{
	static struct charter first, rival, both;

	first = charter;
	rival = charter;
	ASSERT_EQ(0, claim(&first, 3, 0) ?: claim(&rival, 4, 1));
	both = first;
	ASSERT_EQ(0, claim(&both, 4, 1));
	ASSERT_EQ(CHARTER_SAME, charter_age(&first, &first));
	ASSERT_EQ(CHARTER_NEWER, charter_age(&first, &charter));
	ASSERT_EQ(CHARTER_OLDER, charter_age(&charter, &first));
	ASSERT_EQ(CHARTER_OLDER, charter_age(&rival, &first));
	ASSERT_EQ(CHARTER_NEWER, charter_age(&both, &first));
	ASSERT_EQ(CHARTER_OLDER, charter_age(&both, &rival));

	forge_sign_charter(&charter);
	ASSERT_EQ(CHARTER_NEWER, charter_age(&charter, &both));
	ASSERT_EQ(CHARTER_OLDER, charter_age(&both, &charter));
	ASSERT_EQ(0, charter_sign(&charter, forged(FORGE_NETWORK, 1), &err));
	ASSERT_EQ(CHARTER_OLDER, charter_age(&charter, &both));
}

TEST_F(three, revoking_takes_seats_and_offers)
{
	struct seat seats[] = { forge_seat(0), forge_seat(1), forge_seat(2) };

	ASSERT_EQ(0, charter_revoke(&charter, seats[0].key, &err));
	ASSERT_EQ(0, charter_revoke(&charter, seats[0].key, &err));
	ASSERT_EQ(0, charter_revoke(&charter, seats[2].identity, &err));
	ASSERT_EQ(0, charter_revoke(&charter, forged(FORGE_OTHER, 0)->public, &err));
	ASSERT_EQ(-EINVAL, charter_revoke(&charter, seats[1].key, &err));
	forge_sign_charter(&charter);
	ASSERT_TRUE(charter.seat_count == 1 && charter.revoked_count == 5);
	ASSERT_EQ(&charter.seats[0], charter_seat(&charter, seats[1].identity));
	ASSERT_TRUE(charter_revokes(&charter, seats[0].key));
	ASSERT_FALSE(charter_revokes(&charter, seats[1].key));
	ASSERT_EQ(-EBADMSG, claim(&charter, 3, 0));
	ASSERT_EQ(-EKEYREVOKED, claim(&charter, 0, 1));
	ASSERT_EQ(-EKEYREVOKED, claim(&charter, 2, 1));
	ASSERT_EQ(0, claim(&charter, 3, 1));
}

TEST_F(three, the_largest_fits)
{
	u8 key[KEY_LEN] = {};

	for (u32 i = 0; charter.revoked_count < CHARTER_REVOKED_MAX; i++)
		ASSERT_EQ(0, charter_revoke(&charter, memcpy(key, &i, sizeof(i)), &err));
	ASSERT_EQ(-ENOSPC, charter_revoke(&charter, self->network.public, &err));
	charter.seat_count = 1;
	for (charter.offer_count = 0; charter.offer_count < SEATS_MAX - 1; charter.offer_count++)
		memcpy(charter.offers[charter.offer_count].key,
		       forged(FORGE_OTHER, charter.offer_count)->public, KEY_LEN);
	forge_sign_charter(&charter);
	for (int i = 1; i < SEATS_MAX; i++)
		ASSERT_EQ(0, claim(&charter, i, i - 1));
	ASSERT_EQ(0, reread(charter.len));
	ASSERT_EQ(5U, charter_majority(&other));
}

TEST_F(three, a_signature_makes_no_bad_one_good)
{
	static const int errors[] = {
		-EINVAL, -EINVAL, -EINVAL, -EINVAL, -EINVAL, -EINVAL, -EEXIST, -EEXIST, -EINVAL,
	};
	static struct charter bad[ARRAY_SIZE(errors)];

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		bad[i] = charter;
	bad[0].period = PERIOD_MIN - 1;
	bad[1].period = PERIOD_MAX + 1;
	bad[2].seat_count = 0;
	bad[3].offer_count = SEATS_MAX - 2;
	bad[4].seats[1].port = 0;
	memset(bad[5].seats[1].ipv4, 0, 4);
	memcpy(bad[6].seats[1].key, charter.seats[0].key, KEY_LEN);
	memcpy(bad[7].seats[1].identity, charter.seats[0].identity, KEY_LEN);
	memcpy(bad[8].revoked[0], charter.revoked[1], KEY_LEN);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		ASSERT_EQ(errors[i], charter_sign(&bad[i], &self->network, &err))
			TH_LOG("case %zu", i);
	}
}

/* Cutting off whole claims gives an older charter, which is still a true one. */
TEST_F(three, every_truncation_and_changed_byte)
{
	size_t signed_len = charter.len;

	ASSERT_EQ(0, claim(&charter, 3, 0) ?: claim(&charter, 4, 1));
	for (size_t len = 0; len <= charter.len + 1; len++) {
		ASSERT_EQ(len >= signed_len && (len - signed_len) % 182 == 0, !reread(len))
			TH_LOG("%zu bytes", len);
	}
	for (size_t at = 0; at < charter.len; at++) {
		charter.bytes[at] ^= 1 << at % 8;
		ASSERT_GT(0, reread(charter.len))
			TH_LOG("byte %zu", at);
		charter.bytes[at] ^= 1 << at % 8;
	}
}

static void invite(struct token *token, u8 roles, char text[TOKEN_TEXT_MAX])
{
	memset(token, 0, sizeof(*token));
	token->roles = roles;
	token_describe(token, &charter);
	if (token_is_secret(token))
		token_invite(token, forged(FORGE_NETWORK, 0), FORGE_NOW);
	token_format(token, text);
}

TEST_F(three, tokens_read_back)
{
	static const u8 roles[] = { 0, ROLE_RELAY | ROLE_SERVER, ROLE_AUTHORITY };
	char text[TOKEN_TEXT_MAX];
	struct token token, read;

	for (int seats = 1; seats <= SEATS_MAX; seats++) {
		forge_charter(&charter, seats);
		for (size_t i = 0; i < 2 * ARRAY_SIZE(roles); i++) {
			charter.closed = i % 2;
			invite(&token, roles[i / 2], text);
			ASSERT_EQ(0, token_parse(&read, text, &err));
			/* Both were cleared first, padding and all. */
			ASSERT_EQ(0, memcmp((void *)&token, (void *)&read, sizeof(token)));
			ASSERT_EQ(!charter.closed && i < 4,
				  hornet_is_zero(read.secret.public, KEY_LEN));
		}
	}
}

TEST_F(three, tokens_survive_mail_but_not_damage)
{
	char text[TOKEN_TEXT_MAX], copy[2 * TOKEN_TEXT_MAX];
	struct token token, read;

	invite(&token, ROLE_AUTHORITY, text);
	snprintf(copy, sizeof(copy), "Paste this: %.70s\r\n\t %s\n", text, text + 70);
	ASSERT_EQ(0, token_parse(&read, copy, &err));
	ASSERT_TRUE(same_key(read.secret.public, token.secret.public));
	for (int at = 0; text[at]; at++) {
		int expected = at < (int)strlen("hornet:") ? -EINVAL : -EBADMSG;

		snprintf(copy, sizeof(copy), "%.*s", at, text);
		ASSERT_EQ(expected, token_parse(&read, copy, &err));
		snprintf(copy, sizeof(copy), "%.*s%c%s", at, text, text[at] == 'A' ? 'Q' : 'A',
			 text + at + 1);
		ASSERT_EQ(expected, token_parse(&read, copy, &err));
	}
}

TEST_F(three, admissions_need_both_signatures)
{
	struct signing_key node = forge_key(FORGE_NODE, 0);
	const u8 link_key[KEY_LEN] = { 1 };
	struct admission admission;
	const u8 *keys[] = { admission.invitation.key, node.public, link_key };
	char text[TOKEN_TEXT_MAX];
	struct token token;

	charter.closed = true;
	invite(&token, ROLE_RELAY, text);
	admission_sign(&admission, &token, node.public, link_key);
	ASSERT_TRUE(admission_valid(&admission, self->network.public));
	ASSERT_FALSE(admission_valid(&admission, forged(FORGE_NETWORK, 1)->public));
	for (size_t at = 0; at < sizeof(admission); at++) {
		struct admission changed = admission;

		((u8 *)&changed)[at] ^= 1;
		ASSERT_FALSE(admission_valid(&changed, self->network.public));
	}
	ASSERT_FALSE(admission_revoked(&admission, &charter));
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		other = charter;
		ASSERT_EQ(0, charter_revoke(&other, keys[i], &err));
		ASSERT_TRUE(admission_revoked(&admission, &other));
	}

	/* The holder of a token signs the admission, but cannot widen the invitation. */
	token.invitation.roles |= ROLE_AUTHORITY;
	admission_sign(&admission, &token, node.public, link_key);
	ASSERT_FALSE(admission_valid(&admission, self->network.public));
}

TEST_F(three, only_an_identity_revokes_its_keys)
{
	struct signing_key node = forge_key(FORGE_NODE, 0);
	struct revocation revocation;

	revocation_sign(&revocation, &node, node.public);
	ASSERT_TRUE(revocation_valid(&revocation));
	revocation.key[0] ^= 1;
	ASSERT_FALSE(revocation_valid(&revocation));
	revocation_sign(&revocation, &self->network, node.public);
	memcpy(revocation.identity, node.public, KEY_LEN);
	ASSERT_FALSE(revocation_valid(&revocation));
}

TEST_HARNESS_MAIN
