/* SPDX-License-Identifier: GPL-2.0 */
/* The side of attestation that has the TPM. It leaves nothing loaded there between calls. */
#ifndef HORNET_ATTEST_PROVER_H
#define HORNET_ATTEST_PROVER_H

#include "evidence.h"
#include "tpm.h"

struct prover {
	struct tpm *tpm;
	u8 id[DIGEST_LEN];	/* as in struct findings */
	struct bytes offer;
	/* The keys as the TPM wrapped them, since making them again is slow. */
	TPMS_CONTEXT *saved_ek, *saved_ak;
};

/* After tpm_open(), it needs no file and loads no library. */
int prover_start(struct prover *prover, struct tpm *tpm, struct error *err);
void prover_stop(struct prover *prover);
/* Adds to @evidence. A reset of the TPM does no harm, but a broken connection needs a new start. */
int prover_answer(struct prover *prover, const u8 *challenge, size_t len,
		  const struct claims *claims, struct bytes *evidence, struct error *err);

#endif
