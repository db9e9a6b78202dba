/* SPDX-License-Identifier: GPL-2.0 */
/* A verifier's view of an attestation key, and of the quotes that it signs. */
#ifndef HORNET_ATTEST_QUOTE_H
#define HORNET_ATTEST_QUOTE_H

#include <openssl/types.h>
#include <tss2/tss2_tpm2_types.h>

#include "formats.h"

/* It was made in its TPM, cannot leave, and signs nothing that could pass for a quote. */
#define AK_ATTRIBUTES	(TPMA_OBJECT_FIXEDTPM | TPMA_OBJECT_FIXEDPARENT | \
			 TPMA_OBJECT_SENSITIVEDATAORIGIN | TPMA_OBJECT_RESTRICTED | \
			 TPMA_OBJECT_SIGN_ENCRYPT)

/* How a TPM refers to a key. It covers the attributes. */
struct key_name {
	__be16 algorithm;
	u8 digest[DIGEST_LEN];
} __packed;

struct attestation_key {
	EVP_PKEY *key;		/* the caller frees it */
	struct key_name name;
};

enum refusal attestation_key_read(struct attestation_key *ak, struct field public,
				  struct error *err);
/* That the key quoted these registers, for this answer. */
enum refusal quote_verify(const struct evidence *evidence, const struct attestation_key *ak,
			  struct error *err);

#endif
