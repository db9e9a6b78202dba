/* SPDX-License-Identifier: GPL-2.0 */
/* What a maker leaves in a TPM, at the handles of the TCG's EK Credential Profile. */
#ifndef HORNET_ATTEST_FACTORY_H
#define HORNET_ATTEST_FACTORY_H

#include "formats.h"
#include "tpm.h"

/* The certificates of @offer, which point into @stored. */
int factory_certificates(struct tpm *tpm, struct offer *offer, struct bytes *stored,
			 struct error *err);
/* What the certified endorsement key is made from. */
int factory_template(struct tpm *tpm, TPM2B_PUBLIC *template, struct error *err);
/* The key at the endorsement key's persistent handle, or ESYS_TR_NONE. The caller closes it. */
int factory_key(struct tpm *tpm, ESYS_TR *key, struct error *err);

#endif
