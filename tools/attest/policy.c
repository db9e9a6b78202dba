// SPDX-License-Identifier: GPL-2.0
#include <tss2/tss2_mu.h>

#include "policy.h"

void policy_extend(struct policy *policy, const void *data, size_t len)
{
	crypto_hash_sha256_state state;

	crypto_hash_sha256_init(&state);
	crypto_hash_sha256_update(&state, policy->digest, DIGEST_LEN);
	crypto_hash_sha256_update(&state, data, len);
	crypto_hash_sha256_final(&state, policy->digest);
}

void policy_pcr(struct policy *policy, u32 pcrs, const u8 sum[DIGEST_LEN])
{
	u8 step[sizeof(TPM2_CC) + sizeof(TPML_PCR_SELECTION) + DIGEST_LEN];
	TPML_PCR_SELECTION selection = tpm_selection(pcrs);
	size_t len = 0;

	Tss2_MU_TPM2_CC_Marshal(TPM2_CC_PolicyPCR, step, sizeof(step), &len);
	Tss2_MU_TPML_PCR_SELECTION_Marshal(&selection, step, sizeof(step), &len);
	memcpy(step + len, sum, DIGEST_LEN);
	policy_extend(policy, step, len + DIGEST_LEN);
}

void policy_authorize(struct policy *policy, const TPM2B_NAME *key, const TPM2B_NONCE *reference)
{
	u8 step[sizeof(TPM2_CC) + sizeof(key->name)];
	size_t len = 0;

	Tss2_MU_TPM2_CC_Marshal(TPM2_CC_PolicyAuthorize, step, sizeof(step), &len);
	memcpy(step + len, key->name, key->size);
	*policy = (struct policy) {};
	policy_extend(policy, step, len + key->size);
	policy_extend(policy, reference->buffer, reference->size);
}

TPM2B_DIGEST tpm_digest(const u8 digest[DIGEST_LEN])
{
	TPM2B_DIGEST sized = { .size = DIGEST_LEN };

	memcpy(sized.buffer, digest, DIGEST_LEN);
	return sized;
}

TPM2B_NAME tpm_name(const u8 *area, size_t len)
{
	TPM2B_NAME name = { .size = 2 + DIGEST_LEN, .name = { 0, TPM2_ALG_SHA256 } };

	crypto_hash_sha256(name.name + 2, area, len);
	return name;
}

TSS2_RC tpm_cause(TSS2_RC rc)
{
	if ((rc & TSS2_RC_LAYER_MASK) == TSS2_TPM_RC_LAYER && rc & TPM2_RC_FMT1)
		return rc & ~(TPM2_RC_N_MASK | TPM2_RC_P);
	return rc;
}

int tpm_check_owner(TSS2_RC rc, const char *what, struct error *err)
{
	switch (tpm_cause(rc)) {
	case TPM2_RC_BAD_AUTH:
	case TPM2_RC_AUTH_FAIL:
		return error_set(err, -EPERM,
				 "the TPM could not %s: its owner hierarchy has a password", what);
	case TPM2_RC_NV_SPACE:
		return error_set(err, -ENOSPC, "the TPM could not %s: its NV memory is full", what);
	default:
		return tpm_check(rc, what, err);
	}
}

void tpm_flush(struct tpm *tpm, ESYS_TR *handle)
{
	if (*handle != ESYS_TR_NONE)
		Esys_FlushContext(tpm->esys, *handle);
	*handle = ESYS_TR_NONE;
}

int tpm_make_primary(struct tpm *tpm, ESYS_TR hierarchy, ESYS_TR *key, struct error *err)
{
	static const TPM2B_PUBLIC template = {
		.publicArea = {
			.type = TPM2_ALG_ECC,
			.nameAlg = TPM2_ALG_SHA256,
			.objectAttributes = TPMA_OBJECT_FIXEDTPM | TPMA_OBJECT_FIXEDPARENT |
					    TPMA_OBJECT_SENSITIVEDATAORIGIN | TPMA_OBJECT_NODA |
					    TPMA_OBJECT_USERWITHAUTH | TPMA_OBJECT_RESTRICTED |
					    TPMA_OBJECT_DECRYPT,
			.parameters.eccDetail = {
				.symmetric = { TPM2_ALG_AES, { 128 }, { TPM2_ALG_CFB } },
				.scheme.scheme = TPM2_ALG_NULL,
				.curveID = TPM2_ECC_NIST_P256,
				.kdf.scheme = TPM2_ALG_NULL,
			},
		},
	};
	static const TPM2B_SENSITIVE_CREATE no_secret;
	static const TPML_PCR_SELECTION no_pcrs;
	TSS2_RC rc;

	*key = ESYS_TR_NONE;
	rc = Esys_CreatePrimary(tpm->esys, hierarchy, ESYS_TR_PASSWORD, ESYS_TR_NONE, ESYS_TR_NONE,
				&no_secret, &template, NULL, &no_pcrs, key, NULL, NULL, NULL, NULL);
	if (rc)
		*key = ESYS_TR_NONE;
	return tpm_check_owner(rc, "make a storage key", err);
}

int tpm_start_session(struct tpm *tpm, ESYS_TR salt_key, TPM2_SE type, ESYS_TR *session,
		      struct error *err)
{
	static const TPMT_SYM_DEF cipher = { TPM2_ALG_AES, { 128 }, { TPM2_ALG_CFB } };
	TSS2_RC rc;

	rc = Esys_StartAuthSession(tpm->esys, salt_key, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE,
				   ESYS_TR_NONE, NULL, type, &cipher, TPM2_ALG_SHA256, session);
	if (rc)
		*session = ESYS_TR_NONE;
	return tpm_check(rc, "start a session", err);
}

TSS2_RC tpm_conceal(struct tpm *tpm, ESYS_TR session, TPMA_SESSION way)
{
	return Esys_TRSess_SetAttributes(tpm->esys, session, TPMA_SESSION_CONTINUESESSION | way,
					 0xff);
}

TSS2_RC tpm_meet_pcrs(struct tpm *tpm, ESYS_TR session, u32 pcrs)
{
	TPML_PCR_SELECTION selection = tpm_selection(pcrs);

	return Esys_PolicyPCR(tpm->esys, session, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE,
			      NULL, &selection);
}
