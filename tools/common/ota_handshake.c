// SPDX-License-Identifier: GPL-2.0
#include "ota_handshake.h"

#define LABEL	"hornet-v1 ota"

struct prologue {
	u8 label[sizeof(LABEL) - 1];
	u8 identity[IDENTITY_LEN];
	struct hornet_ota_address address;
} __packed;

static struct prologue prologue_of(const u8 *identity, const struct hornet_ota_address *address)
{
	struct prologue prologue = { .address = *address };

	memcpy(prologue.label, LABEL, sizeof(prologue.label));
	memcpy(prologue.identity, identity, sizeof(prologue.identity));
	return prologue;
}

bool ota_initiate(struct noise *noise, const u8 *identity, const struct ota_certificate *listener,
		  const struct keypair *ephemeral, const struct ota_hello *hello,
		  struct ota_handshake *message)
{
	struct prologue prologue = prologue_of(identity, &listener->address);

	message->packet.ends.destination = listener->address;
	noise_initiator(noise, NOISE_NK, &prologue, sizeof(prologue), NULL, listener->key);
	return noise_write_first(noise, ephemeral, hello, sizeof(*hello), message->noise);
}

bool ota_respond(struct noise *noise, const u8 *identity, const struct keypair *key,
		 const struct ota_handshake *message, struct ota_hello *hello)
{
	struct prologue prologue = prologue_of(identity, &message->packet.ends.destination);

	noise_responder(noise, NOISE_NK, &prologue, sizeof(prologue), key);
	return noise_take_first(noise, message->noise, hello, sizeof(*hello));
}

bool ota_hello_is_certified(const struct ota_hello *hello, const struct noise *noise,
			    const struct ota_anchors *anchors, s64 now)
{
	const struct ota_certificate *certificate = &hello->certificate;

	return hello->flags & OTA_FLAG_CERTIFICATE &&
	       same_key(certificate->key, noise->remote_ephemeral) &&
	       !memcmp(&certificate->address, hello->addresses, sizeof(certificate->address)) &&
	       !ota_certificate_check(certificate, anchors, now);
}

enum hornet_reason ota_answer_reason(const struct ota_answer *answer,
				     const struct ota_certificate *listener)
{
	switch (answer->status) {
	case OTA_ACCEPTED:
		break;
	case OTA_BUSY:
		return HORNET_REASON_BUSY;
	case OTA_UNCERTIFIED:
		return HORNET_REASON_UNCERTIFIED;
	case OTA_WRONG_TIME:
		return HORNET_REASON_CLOCK;
	default:
		return HORNET_REASON_REFUSED;
	}
	/* Or a listener could aim its callers at anyone. */
	for (int i = 0; i < HORNET_OTA_BUNDLE; i++)
		if (answer->addresses[i].locator != listener->address.locator)
			return HORNET_REASON_UNTRUSTED;
	return HORNET_REASON_NONE;
}
