/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A key that only one TPM can get out of its blob. Anyone with that TPM can make a blob,
 * so it hides a key from whoever has only the disk, and proves nothing as a vault does.
 */
#ifndef HORNET_ATTEST_SEALED_KEY_H
#define HORNET_ATTEST_SEALED_KEY_H

#include "common/envelope.h"
#include "tpm.h"

#define PCR_COUNT	24

/* A new key. It is also bound to the present values of the registers whose bits are in @pcrs. */
int sealed_key_create(struct tpm *tpm, u32 pcrs, struct sealed_key *key, struct error *err);
/* Fill in the secret from the blob. */
int sealed_key_open(struct tpm *tpm, struct sealed_key *key, struct error *err);
u32 sealed_key_pcrs(const struct key_blob *blob);

#endif
