// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>

#include "trust.h"

#define FORMAT		1
#define TRUST_LABEL	"hornet-v1 trust"
#define DEMANDS		(TRUST_RELAYS | TRUST_AUTHORITIES | TRUST_CLIENTS)

struct head {
	u8 format, demands, zero[2];
	__be32 serial;
	u8 network[KEY_LEN];
} __packed;

struct item_head {
	u8 kind;
	__be16 len;
} __packed;

struct reader trust_items(const struct trust *trust)
{
	return (struct reader) {
		trust->bytes + sizeof(struct head),
		trust->len ? trust->len - sizeof(struct head) - SIGNATURE_LEN : 0,
	};
}

static bool is_digest(u8 kind)
{
	return kind >= TRUST_IMAGE && kind <= TRUST_REVOKED;
}

bool trust_next(struct reader *items, struct trust_item *item)
{
	const struct item_head *head = reader_take(items, sizeof(*head));

	if (!head)
		return false;
	item->kind = head->kind;
	item->len = be16toh(head->len);
	item->value = reader_take(items, item->len);
	return item->value && (!is_digest(item->kind) ||
			       (item->len >= DIGEST_LEN && item->len <= DIGEST_LEN + TRUST_NAME_MAX));
}

bool trust_find(const struct trust *trust, enum trust_kind kind, const u8 *digest,
		struct trust_item *item)
{
	for_each_trusted(item, trust)
		if (item->kind == kind &&
		    (!digest || (item->len >= DIGEST_LEN && same_key(item->value, digest))))
			return true;
	return false;
}

struct text trust_name(const struct trust_item *item)
{
	struct text name = {};

	for (size_t i = DIGEST_LEN; is_digest(item->kind) && i < item->len; i++)
		name.s[i - DIGEST_LEN] = isprint(item->value[i]) ? (char)item->value[i] : '?';
	return name;
}

static bool items_are_whole(struct reader items)
{
	struct trust_item item;

	while (items.left)
		if (!trust_next(&items, &item))
			return false;
	return true;
}

int trust_parse(struct trust *trust, const u8 *bytes, size_t len, struct error *err)
{
	const struct head *head = (const void *)bytes;
	u8 digest[DIGEST_LEN];

	memset(trust, 0, sizeof(*trust));
	if (len < sizeof(*head) + SIGNATURE_LEN || len > TRUST_MAX)
		return error_set(err, -EINVAL, "the trust list is cut short or too long");
	if (head->format != FORMAT || head->demands & ~DEMANDS || head->zero[0] || head->zero[1])
		return error_set(err, -EPROTO, "the trust list needs a later version of HORNET");
	crypto_hash_sha256(digest, bytes, len - SIGNATURE_LEN);
	if (!signature_valid(bytes + len - SIGNATURE_LEN, TRUST_LABEL, digest, sizeof(digest),
			     head->network))
		return error_set(err, -EBADMSG, "the trust list's signature is wrong");
	if (!items_are_whole((struct reader) { bytes + sizeof(*head),
					       len - sizeof(*head) - SIGNATURE_LEN }))
		return error_set(err, -EINVAL, "the trust list is damaged");

	memcpy(trust->network, head->network, KEY_LEN);
	trust->serial = be32toh(head->serial);
	trust->demands = head->demands;
	memcpy(trust->bytes, bytes, len);
	trust->len = len;
	return 0;
}

void trust_put(struct bytes *items, const struct trust_item *item)
{
	struct item_head head = { item->kind, htobe16(item->len) };

	bytes_add(items, &head, sizeof(head));
	bytes_add(items, item->value, item->len);
}

int trust_sign(struct trust *trust, const struct bytes *items, const struct signing_key *network,
	       struct error *err)
{
	struct head head = {
		.format = FORMAT, .demands = trust->demands, .serial = htobe32(trust->serial + 1),
	};
	u8 bytes[TRUST_MAX], digest[DIGEST_LEN], *end;

	if (bytes_check(items, err))
		return -ENOMEM;
	if (items->len > TRUST_MAX - sizeof(head) - SIGNATURE_LEN)
		return error_set(err, -ENOSPC, "a trust list has at most %d bytes", TRUST_MAX);
	if (trust->demands & ~DEMANDS || !items_are_whole((struct reader) { items->data, items->len }))
		return error_set(err, -EINVAL, "the trust list would be damaged");
	if (trust->serial == UINT32_MAX)
		return error_set(err, -EOVERFLOW, "the trust list has run out of serial numbers");
	memcpy(head.network, network->public, KEY_LEN);
	end = mempcpy(bytes, &head, sizeof(head));
	if (items->len)
		end = mempcpy(end, items->data, items->len);
	crypto_hash_sha256(digest, bytes, end - bytes);
	signature_make(end, TRUST_LABEL, digest, sizeof(digest), network->secret);
	return trust_parse(trust, bytes, end + SIGNATURE_LEN - bytes, err);
}
