/* SPDX-License-Identifier: GPL-2.0 */
/* A TPM's endorsement key, and the certificates by which its maker vouches for it. */
#ifndef HORNET_ATTEST_ENDORSEMENT_H
#define HORNET_ATTEST_ENDORSEMENT_H

#include <openssl/types.h>

#include "formats.h"

/* Only RSA-2048 is taken, so that a TPM has one id. */
#define MODULUS_LEN	256

struct endorsement {
	EVP_PKEY *key;		/* the caller frees it */
	u8 id[DIGEST_LEN];
};

/* The id of the TPM that a certificate is for, believed or not. False if it has no such key. */
bool endorsement_id(u8 id[DIGEST_LEN], struct field certificate);
enum refusal endorsement_verify(struct endorsement *endorsement, const struct offer *offer,
				const struct trust *trust, s64 now, struct error *err);

#endif
