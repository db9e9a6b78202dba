/* SPDX-License-Identifier: GPL-2.0 */
/* A connection to a TPM 2.0. Every call may block for seconds. */
#ifndef HORNET_ATTEST_TPM_H
#define HORNET_ATTEST_TPM_H

#include <tss2/tss2_esys.h>

#include "measurement.h"

/* A TCTI, as tpm2-tools name them. */
#define TPM_DEFAULT	"device:/dev/tpmrm0"

struct tpm {
	TSS2_TCTI_CONTEXT *tcti;
	ESYS_CONTEXT *esys;
};

/* It loads a library, so it comes before any sandbox. */
int tpm_open(struct tpm *tpm, const char *name, struct error *err);
void tpm_close(struct tpm *tpm);
/* 0 for success. Otherwise -EIO, described as "the TPM could not @what: CAUSE". */
int tpm_check(TSS2_RC rc, const char *what, struct error *err);
/* Of the SHA-256 bank, from PCRS_* bits. */
TPML_PCR_SELECTION tpm_selection(u32 pcrs);
int tpm_read_registers(struct tpm *tpm, struct registers *registers, struct error *err);

#endif
