// SPDX-License-Identifier: GPL-2.0 OR MIT
/* One-time addresses, which are sealed as forwarding segments are, and what is sent to them. */
#include "ota.h"
#include "wire.h"

#define SEALED_LEN	sizeof(struct hornet_sealed_fs)
#define BARE_LEN	28	/* what is enciphered of a bare address */

static bool addresses_valid(const struct hornet_access_addresses *message, size_t len,
			    bool from_host)
{
	if (len < sizeof(*message) || !message->count || message->count > HORNET_OTA_BUNDLE ||
	    !hornet_is_zero(message->zero, sizeof(message->zero)))
		return false;
	return len - sizeof(*message) ==
	       (from_host ? 0 : message->count * sizeof(*message->addresses));
}

bool hornet_access_valid(const void *message, size_t len, bool from_host)
{
	const struct hornet_access_head *head = message;

	if (len < sizeof(*head) || len > HORNET_ACCESS_MAX ||
	    head->version != HORNET_WIRE_VERSION || head->zero[0] || head->zero[1])
		return false;
	switch (head->type) {
	case HORNET_ACCESS_PACKET:
		if (len < sizeof(struct hornet_access_packet))
			return false;
		len -= sizeof(struct hornet_access_packet);
		return hornet_ota_is_sealed(len) || (!from_host && hornet_ota_is_error(len));
	case HORNET_ACCESS_ADDRESSES:
		return addresses_valid(message, len, from_host);
	case HORNET_ACCESS_CERTIFICATE:
		return !from_host || len == sizeof(struct hornet_access_certify);
	default:
		return false;
	}
}

void hornet_ota_seal(const struct hornet_crypto *crypto, const struct hornet_hctr2_key *key,
		     const struct hornet_ota_contents *contents, bool bare,
		     struct hornet_ota_address *address)
{
	memcpy(address->sealed, contents, sizeof(*contents));
	memset(address->sealed + sizeof(*contents), 0, SEALED_LEN - sizeof(*contents));
	crypto->hctr2_encrypt(key, NULL, 0, address->sealed, bare ? BARE_LEN : SEALED_LEN);
}

bool hornet_ota_is_bare(const struct hornet_ota_address *address)
{
	return hornet_is_zero(address->sealed + BARE_LEN, SEALED_LEN - BARE_LEN);
}

bool hornet_ota_open(const struct hornet_crypto *crypto, const struct hornet_hctr2_key *key,
		     const struct hornet_ota_address *address, struct hornet_ota_contents *contents)
{
	u8 plain[SEALED_LEN];

	memcpy(plain, address->sealed, sizeof(plain));
	crypto->hctr2_decrypt(key, NULL, 0, plain,
			      hornet_ota_is_bare(address) ? BARE_LEN : SEALED_LEN);
	memcpy(contents, plain, sizeof(*contents));
	return hornet_is_zero(plain + sizeof(*contents), sizeof(plain) - sizeof(*contents));
}

void hornet_ota_veil(const struct hornet_crypto *crypto, const struct hornet_hctr2_key *key,
		     struct hornet_ota_address *address)
{
	crypto->hctr2_encrypt(key, NULL, 0, address->sealed, SEALED_LEN);
}

bool hornet_ota_unveil(const struct hornet_crypto *crypto, const struct hornet_hctr2_key *key,
		       const struct hornet_ota_address *veiled, struct hornet_ota_address *bare)
{
	*bare = *veiled;
	crypto->hctr2_decrypt(key, NULL, 0, bare->sealed, SEALED_LEN);
	return hornet_ota_is_bare(bare);
}

void hornet_ota_body_seal(const struct hornet_crypto *crypto, const u8 key[HORNET_KEY_LEN],
			  const struct hornet_ota_address *destination, struct hornet_body *body,
			  size_t len)
{
	size_t used = be16_to_cpu(body->head.len);

	memset(body->zero, 0, sizeof(body->zero));
	memset(body->data + used, 0, len - HORNET_OTA_PAYLOAD_MIN - used);
	crypto->hctr2_encrypt_once(key, (const u8 *)destination, sizeof(*destination), (u8 *)body,
				   len);
}

bool hornet_ota_body_open(const struct hornet_crypto *crypto, const u8 key[HORNET_KEY_LEN],
			  const struct hornet_ota_address *destination, struct hornet_body *body,
			  size_t len)
{
	crypto->hctr2_decrypt_once(key, (const u8 *)destination, sizeof(*destination), (u8 *)body,
				   len);
	return hornet_is_zero(body->zero, sizeof(body->zero));
}

bool hornet_ota_body_valid(const struct hornet_body *body, size_t len, bool source)
{
	struct hornet_head head = body->head;
	size_t used = be16_to_cpu(head.len);

	if (head.type == HORNET_BODY_ADDRESSES)
		head.flags &= ~HORNET_FLAG_ASK;
	if (!hornet_head_valid(&head, HORNET_BODY_DATA_LEN) || used > len - HORNET_OTA_PAYLOAD_MIN)
		return false;
	switch (head.type) {
	case HORNET_BODY_PADDING:
	case HORNET_BODY_DATA:
		return true;
	case HORNET_BODY_CLOSE:
		return source && used == sizeof(__be64);
	case HORNET_BODY_ADDRESSES:
		return used > sizeof(struct hornet_ota_supply) &&
		       (used - sizeof(struct hornet_ota_supply)) %
		       sizeof(struct hornet_ota_address) == 0;
	default:
		return false;
	}
}
