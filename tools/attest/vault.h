/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An image's disk key, kept in the TPM's own memory. Only an image that the release key
 * has approved can read it or, which matters as much, can have written it.
 */
#ifndef HORNET_ATTEST_VAULT_H
#define HORNET_ATTEST_VAULT_H

#include "tpm.h"

#define VAULT_KEY_LEN		32
#define APPROVAL_MAX		16384

/* The first two are inside the measurement, and the approval comes from outside. */
struct release {
	const char *key;	/* the public release key, P-256, as PEM */
	u32 generation;		/* from 1 */
	const char *approval;	/* JSON, from "hornet release approve" */
	size_t approval_len;
};

enum vault_outcome { VAULT_OPENED, VAULT_RESEALED, VAULT_CREATED };

/*
 * Returns an outcome or a negative errno. A vault of an earlier generation is moved to
 * this one, which shuts earlier images out for good. Without @may_create, a TPM with no
 * vault gives -ENOENT. One that this image cannot open gives -EACCES and is left as it is.
 */
int vault_open(struct tpm *tpm, const struct release *release, bool may_create,
	       u8 key[VAULT_KEY_LEN], struct error *err);
/* Destroy the key, and with it the node. Whoever has the machine can do that anyway. */
int vault_erase(struct tpm *tpm, struct error *err);

#endif
