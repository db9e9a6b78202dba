/* SPDX-License-Identifier: GPL-2.0 */
/* TPM2_MakeCredential without a TPM, for endorsement keys of the default template. */
#ifndef HORNET_ATTEST_CREDENTIAL_H
#define HORNET_ATTEST_CREDENTIAL_H

#include "endorsement.h"
#include "quote.h"

struct credential {
	struct id_object {
		__be16 mac_len;
		u8 mac[DIGEST_LEN];
		u8 sealed[sizeof(__be16) + SECRET_LEN];
	} __packed object;
	u8 seed[MODULUS_LEN];	/* enciphered */
};

/* The TPM of @ek gives up @secret only while it holds the private key called @name. */
bool credential_make(struct credential *credential, EVP_PKEY *ek, const struct key_name *name,
		     const u8 secret[SECRET_LEN]);

#endif
