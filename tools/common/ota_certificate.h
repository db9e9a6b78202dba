/* SPDX-License-Identifier: GPL-2.0 */
/* An AS's word that a one-time address belongs to the holder of a key. */
#ifndef HORNET_COMMON_OTA_CERTIFICATE_H
#define HORNET_COMMON_OTA_CERTIFICATE_H

#include "descriptor.h"
#include "wire/ota.h"

#define OTA_ANCHORS_MAX	64

struct signer;

struct ota_certificate {
	struct certificate as;		/* whose identity is the AS's anchor */
	struct hornet_ota_address address;
	u8 key[HORNET_X25519_LEN];
	__be64 expires;
	u8 signature[SIGNATURE_LEN];
} __packed;

static_assert(sizeof(struct ota_certificate) == 276);

struct ota_anchors {
	unsigned int count;
	struct ota_anchor {
		u8 key[KEY_LEN];
		struct in_addr locator;
	} list[OTA_ANCHORS_MAX];
};

void ota_certificate_make(struct ota_certificate *certificate, const struct signer *as,
			  const struct hornet_ota_address *address, const u8 *key, s64 expires);
/* HORNET_REASON_UNTRUSTED or HORNET_REASON_EXPIRED, if it is not to be believed. */
enum hornet_reason ota_certificate_check(const struct ota_certificate *certificate,
					 const struct ota_anchors *anchors, s64 now);

/* When either of its parts runs out. */
static inline s64 ota_certificate_end(const struct ota_certificate *certificate)
{
	return MIN(wire_time(certificate->expires), certificate_expires(&certificate->as));
}

#endif
