// SPDX-License-Identifier: GPL-2.0
#include "keys.h"
#include "ota_certificate.h"

#define LABEL	"hornet-v1 ota certificate"

void ota_certificate_make(struct ota_certificate *certificate, const struct signer *as,
			  const struct hornet_ota_address *address, const u8 *key, s64 expires)
{
	certificate->as = as->certificate;
	certificate->address = *address;
	memcpy(certificate->key, key, sizeof(certificate->key));
	certificate->expires = htobe64(expires);
	record_sign(certificate, LABEL, as->secret);
}

/* An AS may speak only for its own addresses. */
static bool is_trusted(const struct ota_certificate *certificate, const struct ota_anchors *anchors)
{
	for (unsigned int i = 0; i < anchors->count; i++)
		if (anchors->list[i].locator.s_addr == certificate->address.locator &&
		    same_key(anchors->list[i].key, certificate->as.identity))
			return true;
	return false;
}

enum hornet_reason ota_certificate_check(const struct ota_certificate *certificate,
					 const struct ota_anchors *anchors, s64 now)
{
	if (!is_trusted(certificate, anchors) || !certificate_verify(&certificate->as) ||
	    !record_valid(certificate, LABEL, certificate->as.signing_key))
		return HORNET_REASON_UNTRUSTED;
	return now < ota_certificate_end(certificate) ? HORNET_REASON_NONE : HORNET_REASON_EXPIRED;
}
