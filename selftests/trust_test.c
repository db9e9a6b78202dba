// SPDX-License-Identifier: GPL-2.0
/* A network's trust list. */
#include "attest/trust.h"
#include "forge.h"
#include "kselftest_harness.h"

#define HEAD_LEN	40
#define UNKNOWN_KIND	200

static const u8 image[] = "0123456789abcdef0123456789abcdefrelay\n1";
static const u8 zeros[TRUST_MAX];
static struct trust trust, other;
static struct error err;

static int sign_one(u8 kind, size_t len)
{
	struct bytes items = {};
	int ret;

	trust_put(&items, &(struct trust_item) { kind, zeros, len });
	ret = trust_sign(&other, &items, forged(FORGE_NETWORK, 0), &err);
	bytes_free(&items);
	return ret;
}

/* Sign the first @len bytes of the list as they are, and read them. */
static int reread_signed(size_t len)
{
	u8 digest[DIGEST_LEN];

	crypto_hash_sha256(digest, trust.bytes, len);
	signature_make(trust.bytes + len, "hornet-v1 trust", digest, sizeof(digest),
		       forged(FORGE_NETWORK, 0)->secret);
	return trust_parse(&other, trust.bytes, len + SIGNATURE_LEN, &err);
}

static bool both_alike(void)
{
	return same_key(trust.network, other.network) && trust.serial == other.serial &&
	       trust.demands == other.demands && trust.len == other.len &&
	       !memcmp(trust.bytes, other.bytes, trust.len);
}

FIXTURE(list) {
	struct bytes items;
};

/* A maker, an item of a later version, and an image. */
FIXTURE_SETUP(list)
{
	forge_start();
	self->items = (struct bytes) {};
	trust_put(&self->items, &(struct trust_item) { TRUST_MAKER, (const u8 *)"DER", 3 });
	trust_put(&self->items, &(struct trust_item) { UNKNOWN_KIND, zeros, 0 });
	trust_put(&self->items, &(struct trust_item) { TRUST_IMAGE, image, sizeof(image) - 1 });
	trust.demands = TRUST_RELAYS | TRUST_CLIENTS;
	ASSERT_EQ(0, trust_sign(&trust, &self->items, forged(FORGE_NETWORK, 0), &err));
}

FIXTURE_TEARDOWN(list)
{
	bytes_free(&self->items);
}

TEST_F(list, layout_is_the_documented_one)
{
	ASSERT_EQ(HEAD_LEN + 6U + 3 + 42 + 64, trust.len);
	ASSERT_EQ(0, memcmp(trust.bytes, "\1\5\0\0\0\0\0\1", 8));
	ASSERT_TRUE(same_key(trust.bytes + 8, forged(FORGE_NETWORK, 0)->public));
	ASSERT_EQ(0, memcmp(trust.bytes + HEAD_LEN, "\1\0\3DER\xc8\0\0\2\0\x27", 12));
	ASSERT_EQ(0, reread_signed(trust.len - SIGNATURE_LEN));
	ASSERT_TRUE(both_alike());
}

TEST_F(list, items_are_found_by_kind_and_digest)
{
	struct trust_item item;

	ASSERT_TRUE(trust_find(&trust, TRUST_IMAGE, image, &item));
	ASSERT_STREQ("relay?1", trust_name(&item).s);
	ASSERT_FALSE(trust_find(&trust, TRUST_IMAGE, zeros, &item));
	ASSERT_FALSE(trust_find(&trust, TRUST_REVOKED, image, &item));
	ASSERT_FALSE(trust_find(&trust, TRUST_FIRMWARE, NULL, &item));
	ASSERT_FALSE(trust_find(&trust, TRUST_MAKER, image, &item));
	ASSERT_TRUE(trust_find(&trust, TRUST_MAKER, NULL, &item));
	ASSERT_STREQ("", trust_name(&item).s);
}

TEST_F(list, each_signing_takes_the_next_serial)
{
	struct trust_item item;

	ASSERT_EQ(0, trust_sign(&trust, &(struct bytes) {}, forged(FORGE_NETWORK, 0), &err));
	ASSERT_EQ(2U, trust.serial);
	ASSERT_EQ(TRUST_RELAYS | TRUST_CLIENTS, trust.demands);
	ASSERT_FALSE(trust_find(&trust, TRUST_IMAGE, NULL, &item));
	trust.serial = UINT32_MAX;
	ASSERT_EQ(-EOVERFLOW, trust_sign(&trust, &self->items, forged(FORGE_NETWORK, 0), &err));
}

TEST_F(list, no_byte_can_change)
{
	struct trust_item item;

	for (size_t i = 0; i < trust.len; i++) {
		ASSERT_GT(0, trust_parse(&other, trust.bytes, i, &err));
		trust.bytes[i] ^= 0x02;
		ASSERT_GT(0, trust_parse(&other, trust.bytes, trust.len, &err));
		trust.bytes[i] ^= 0x02;
	}
	ASSERT_EQ(0, trust_parse(&other, trust.bytes, trust.len, &err));
	ASSERT_GT(0, trust_parse(&other, trust.bytes, trust.len + 1, &err));
	ASSERT_FALSE(trust_find(&other, TRUST_IMAGE, NULL, &item));
}

TEST_F(list, a_signature_excuses_no_damage)
{
	size_t len = trust.len - SIGNATURE_LEN;

	for (int i = 0; i < 4; i++) {
		trust.bytes[i] ^= 0x08;
		ASSERT_EQ(-EPROTO, reread_signed(len));
		trust.bytes[i] ^= 0x08;
	}
	while (--len >= HEAD_LEN) {
		size_t at = len - HEAD_LEN;

		ASSERT_EQ(at == 0 || at == 6 || at == 9 ? 0 : -EINVAL, reread_signed(len));
	}
}

TEST_F(list, sizes_have_limits)
{
	size_t most = TRUST_MAX - HEAD_LEN - 3 - SIGNATURE_LEN;

	for (int kind = TRUST_IMAGE; kind <= TRUST_REVOKED; kind++) {
		ASSERT_EQ(-EINVAL, sign_one(kind, DIGEST_LEN - 1));
		ASSERT_EQ(0, sign_one(kind, DIGEST_LEN));
		ASSERT_EQ(0, sign_one(kind, DIGEST_LEN + TRUST_NAME_MAX));
		ASSERT_EQ(-EINVAL, sign_one(kind, DIGEST_LEN + TRUST_NAME_MAX + 1));
	}
	ASSERT_EQ(0, sign_one(TRUST_MAKER, most));
	ASSERT_EQ(-ENOSPC, sign_one(TRUST_MAKER, most + 1));
}

TEST_F(list, a_failed_signing_loses_nothing)
{
	other = trust;
	ASSERT_EQ(-EINVAL, sign_one(TRUST_IMAGE, 1));
	ASSERT_TRUE(both_alike());
}

TEST_HARNESS_MAIN
