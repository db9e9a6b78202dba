// SPDX-License-Identifier: GPL-2.0
/* One-time addresses: what is sealed or signed opens only untouched, and forms fit their tables. */
#include "common/keys.h"
#include "common/ota_certificate.h"
#include "documents.h"

static struct hornet_hctr2_key as_key, cover_key;
static struct ota_certificate certificate;
static struct ota_anchors anchors = { .count = 1 };

int LLVMFuzzerInitialize(int *argc __attribute__((unused)), char ***argv __attribute__((unused)))
{
	static const u8 seeds[4][HORNET_OTA_KEY_LEN] = { { 1 }, { 2 }, { 3 }, { 4 } };
	static const struct hornet_ota_address address = { .locator = 5 };
	struct signer as = { .certificate.expires = cpu_to_be64(FUZZ_NOW + 200) };
	u8 anchor[crypto_sign_SECRETKEYBYTES];

	fuzz_start();
	hornet_hctr2_setkey(&as_key, seeds[0], HORNET_OTA_KEY_LEN);
	hornet_hctr2_setkey(&cover_key, seeds[1], HORNET_OTA_KEY_LEN);
	crypto_sign_seed_keypair(as.certificate.identity, anchor, seeds[2]);
	crypto_sign_seed_keypair(as.certificate.signing_key, as.secret, seeds[3]);
	certificate_sign(&as.certificate, anchor);
	ota_certificate_make(&certificate, &as, &address, seeds[0], FUZZ_NOW + 100);
	memcpy(anchors.list[0].key, as.certificate.identity, KEY_LEN);
	anchors.list[0].locator.s_addr = address.locator;
	return 0;
}

static void try_address(const struct hornet_crypto *crypto, struct input *input)
{
	struct hornet_ota_address address = {}, veiled;
	struct hornet_ota_contents contents, found;
	bool covered = take_below(input, 2), intact, opens = true;

	take(input, &contents, sizeof(contents));
	hornet_ota_seal(crypto, &as_key, &contents, covered, &address);
	if (covered)
		hornet_ota_veil(crypto, &cover_key, &address);
	intact = damage(input, address.sealed, sizeof(address.sealed)) == sizeof(address.sealed);
	veiled = address;
	if (covered)
		opens = hornet_ota_unveil(crypto, &cover_key, &veiled, &address);
	opens = opens && hornet_ota_open(crypto, &as_key, &address, &found);
	require(opens == intact && (!opens || !memcmp(&found, &contents, sizeof(found))));
}

static bool message_allowed(const u8 *message, size_t len, bool from_host)
{
	if (len < 8 || len > 1104 || message[0] != 1 || message[2] || message[3])
		return false;
	if (message[1] == 1)
		return len >= 112 || (len == 88 && !from_host);
	if (message[1] == 2)
		return len >= 20 && message[16] >= 1 && message[16] <= 27 && !message[17] &&
		       !message[18] && !message[19] && len == 20 + 36U * message[16] * !from_host;
	/* hornetd reads a certificate. */
	return message[1] == 3 && (len == 40 || !from_host);
}

static void try_message(struct input *input)
{
	u8 message[HORNET_ACCESS_MAX + 8] = { 1, take_below(input, 5) }, *copy;
	bool from_host = take_below(input, 2);
	size_t len = take_below(input, sizeof(message));

	message[16] = take_below(input, 29);
	if (take_below(input, 2))
		len = 20 + 36 * message[16] * take_below(input, 2);
	damage(input, message, 20);
	copy = exactly(message, len);
	require(hornet_access_valid(copy, len, from_host) ==
		message_allowed(copy, len, from_host));
	free(copy);
}

static bool head_allowed(const struct hornet_head *head, size_t room, bool source)
{
	unsigned int index = be16_to_cpu(head->frag_index), count = be16_to_cpu(head->frag_count);
	unsigned int len = be16_to_cpu(head->len);

	if (be64_to_cpu(head->seq) >> 63 || head->flags > (head->type == 14) || len > room)
		return false;
	if (index > be64_to_cpu(head->seq) || count > 67)
		return false;
	if (head->type == 2 && index + 1 == count)
		return (len || !index) && index * 992 + len <= 65507;
	if (head->type == 2)
		return index < count && len == 992;
	return !index && !count && (head->type == 1 || (head->type == 5 && source && len == 8) ||
				    (head->type == 14 && len > 8 && len % 36 == 8));
}

static void try_body(const struct hornet_crypto *crypto, struct input *input)
{
	static const u8 key[HORNET_KEY_LEN] = { 6 };
	size_t room = take_below(input, HORNET_BODY_DATA_LEN + 1);
	size_t len = HORNET_OTA_PAYLOAD_MIN + room;
	struct hornet_ota_address destination = {};
	bool source = take_below(input, 2), intact;
	struct hornet_body body = {}, changed;

	body.head.type = take_below(input, 16);
	body.head.len = cpu_to_be16(take_below(input, room + 1));
	body.head.frag_count = cpu_to_be16(take_below(input, 3));
	changed = body;
	damage(input, &changed.head, sizeof(changed.head));
	require(hornet_ota_body_valid(&changed, len, source) ==
		head_allowed(&changed.head, room, source));

	hornet_ota_body_seal(crypto, key, &destination, &body, len);
	intact = damage(input, &body, len) == len;
	intact &= damage(input, &destination, sizeof(destination)) == sizeof(destination);
	require(hornet_ota_body_open(crypto, key, &destination, &body, len) == intact);
}

static void try_certificate(struct input *input)
{
	struct ota_certificate changed = certificate;
	bool intact = damage(input, &changed, sizeof(changed)) == sizeof(changed);
	unsigned int age = take_below(input, 300);

	require(ota_certificate_check(&changed, &anchors, FUZZ_NOW + age) ==
		(!intact ? HORNET_REASON_UNTRUSTED :
		 age < 100 ? HORNET_REASON_NONE : HORNET_REASON_EXPIRED));
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	const struct hornet_crypto *crypto = hornet_crypto_begin();
	struct input input = { data, size };

	switch (take_below(&input, 4)) {
	case 0:
		try_address(crypto, &input);
		break;
	case 1:
		try_message(&input);
		break;
	case 2:
		try_body(crypto, &input);
		break;
	default:
		try_certificate(&input);
	}
	hornet_crypto_end(crypto);
	return 0;
}
