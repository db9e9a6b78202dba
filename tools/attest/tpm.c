// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <tss2/tss2_rc.h>
#include <tss2/tss2_tctildr.h>

#include "tpm.h"

int tpm_check(TSS2_RC rc, const char *what, struct error *err)
{
	return rc ? error_set(err, -EIO, "the TPM could not %s: %s", what, Tss2_RC_Decode(rc)) : 0;
}

int tpm_open(struct tpm *tpm, const char *name, struct error *err)
{
	TSS2_RC rc;

	/* The library would repeat each failure on standard error. */
	setenv("TSS2_LOG", "all+none", 0);
	*tpm = (struct tpm) {};
	rc = Tss2_TctiLdr_Initialize(name, &tpm->tcti) ?:
	     Esys_Initialize(&tpm->esys, tpm->tcti, NULL);
	if (!rc)
		return 0;
	tpm_close(tpm);
	return error_set(err, -ENODEV, "no TPM 2.0 answers at \"%s\": %s", name,
			 Tss2_RC_Decode(rc));
}

void tpm_close(struct tpm *tpm)
{
	if (tpm->esys)
		Esys_Finalize(&tpm->esys);
	if (tpm->tcti)
		Tss2_TctiLdr_Finalize(&tpm->tcti);
}

TPML_PCR_SELECTION tpm_selection(u32 pcrs)
{
	return (TPML_PCR_SELECTION) {
		.count = 1,
		.pcrSelections[0] = {
			.hash = TPM2_ALG_SHA256,
			.sizeofSelect = 3,
			.pcrSelect = { pcrs & 0xff, pcrs >> 8 & 0xff, pcrs >> 16 & 0xff },
		},
	};
}

int tpm_read_registers(struct tpm *tpm, struct registers *registers, struct error *err)
{
	TPML_PCR_SELECTION wanted = tpm_selection(PCRS_FIRMWARE | PCRS_IMAGE);
	TPML_DIGEST *values = NULL;
	int ret;

	ret = tpm_check(Esys_PCR_Read(tpm->esys, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE, &wanted,
				      NULL, NULL, &values), "read its registers", err);
	if (!ret && values->count != sizeof(*registers) / DIGEST_LEN)
		ret = error_set(err, -EOPNOTSUPP,
				"the TPM has no SHA-256 registers; turn them on in the firmware");
	for (size_t i = 0; !ret && i < values->count; i++)
		memcpy((u8 *)registers + i * DIGEST_LEN, values->digests[i].buffer, DIGEST_LEN);
	Esys_Free(values);
	return ret;
}
