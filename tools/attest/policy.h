/* SPDX-License-Identifier: GPL-2.0 */
/* A TPM's policies: their digests, worked out without one, and the session that meets them. */
#ifndef HORNET_ATTEST_POLICY_H
#define HORNET_ATTEST_POLICY_H

#include "tpm.h"

/* Any register that is extended, by IMA for one, spoils a policy that is being met. */
#define POLICY_TRIES	8

/* It starts zeroed, and changes as it does in a session. */
struct policy {
	u8 digest[DIGEST_LEN];
};

void policy_extend(struct policy *policy, const void *data, size_t len);
void policy_pcr(struct policy *policy, u32 pcrs, const u8 sum[DIGEST_LEN]);
void policy_authorize(struct policy *policy, const TPM2B_NAME *key, const TPM2B_NONCE *reference);

TPM2B_DIGEST tpm_digest(const u8 digest[DIGEST_LEN]);
/* Of an object or an index, from its marshalled public area. */
TPM2B_NAME tpm_name(const u8 *area, size_t len);
/* @rc without the number of the handle, session or parameter at fault. */
TSS2_RC tpm_cause(TSS2_RC rc);
/* As tpm_check(), for a command that the owner hierarchy authorises. */
int tpm_check_owner(TSS2_RC rc, const char *what, struct error *err);
/* Does nothing for ESYS_TR_NONE, which it leaves in @handle. */
void tpm_flush(struct tpm *tpm, ESYS_TR *handle);

/* The same storage key each time, until the hierarchy is cleared. */
int tpm_make_primary(struct tpm *tpm, ESYS_TR hierarchy, ESYS_TR *key, struct error *err);
/* A session whose own key is sent encrypted to @salt_key, so that the bus does not show it. */
int tpm_start_session(struct tpm *tpm, ESYS_TR salt_key, TPM2_SE type, ESYS_TR *session,
		      struct error *err);
/* @way is TPMA_SESSION_DECRYPT to hide a command's first parameter, or _ENCRYPT a response's. */
TSS2_RC tpm_conceal(struct tpm *tpm, ESYS_TR session, TPMA_SESSION way);
/* TPM2_PolicyPCR, of the registers as they are. */
TSS2_RC tpm_meet_pcrs(struct tpm *tpm, ESYS_TR session, u32 pcrs);

#endif
