// SPDX-License-Identifier: GPL-2.0
#include <tss2/tss2_mu.h>

#include "policy.h"
#include "sealed_key.h"

/* What a blob holds, in this order. */
struct object {
	u32 pcrs;
	TPM2B_PUBLIC public;
	TPM2B_PRIVATE private;
};

static TSS2_RC pack(const struct object *object, struct key_blob *blob)
{
	blob->len = 0;
	return Tss2_MU_UINT32_Marshal(object->pcrs, blob->bytes, KEY_BLOB_MAX, &blob->len) ?:
	       Tss2_MU_TPM2B_PUBLIC_Marshal(&object->public, blob->bytes, KEY_BLOB_MAX, &blob->len) ?:
	       Tss2_MU_TPM2B_PRIVATE_Marshal(&object->private, blob->bytes, KEY_BLOB_MAX, &blob->len);
}

static bool unpack(const struct key_blob *blob, struct object *object)
{
	size_t at = 0;

	*object = (struct object) {};
	return !Tss2_MU_UINT32_Unmarshal(blob->bytes, blob->len, &at, &object->pcrs) &&
	       !Tss2_MU_TPM2B_PUBLIC_Unmarshal(blob->bytes, blob->len, &at, &object->public) &&
	       !Tss2_MU_TPM2B_PRIVATE_Unmarshal(blob->bytes, blob->len, &at, &object->private) &&
	       at == blob->len;
}

u32 sealed_key_pcrs(const struct key_blob *blob)
{
	struct object object;

	return unpack(blob, &object) ? object.pcrs : 0;
}

/* With no registers, the policy is the one that every session starts with. */
static TSS2_RC meet_policy(struct tpm *tpm, ESYS_TR session, u32 pcrs)
{
	return Esys_PolicyRestart(tpm->esys, session, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE) ?:
	       pcrs ? tpm_meet_pcrs(tpm, session, pcrs) : 0;
}

static int present_policy(struct tpm *tpm, u32 pcrs, TPM2B_DIGEST *policy, struct error *err)
{
	ESYS_TR session = ESYS_TR_NONE;
	TPM2B_DIGEST *digest = NULL;
	struct registers registers;
	int ret;

	/* A TPM passes in silence over the registers of a bank that it lacks. */
	ret = (pcrs ? tpm_read_registers(tpm, &registers, err) : 0) ?:
	      tpm_start_session(tpm, ESYS_TR_NONE, TPM2_SE_POLICY, &session, err) ?:
	      tpm_check(meet_policy(tpm, session, pcrs) ?:
			Esys_PolicyGetDigest(tpm->esys, session, ESYS_TR_NONE, ESYS_TR_NONE,
					     ESYS_TR_NONE, &digest), "read its registers", err);
	if (digest)
		*policy = *digest;
	Esys_Free(digest);
	tpm_flush(tpm, &session);
	return ret;
}

static TSS2_RC wrap(struct tpm *tpm, ESYS_TR parent, ESYS_TR session, struct object *object,
		    const u8 secret[SEALED_KEY_LEN])
{
	static const TPML_PCR_SELECTION no_pcrs;
	TPM2B_SENSITIVE_CREATE sensitive = { .sensitive.data.size = SEALED_KEY_LEN };
	TPM2B_PRIVATE *private = NULL;
	TPM2B_PUBLIC *public = NULL;
	TSS2_RC rc;

	memcpy(sensitive.sensitive.data.buffer, secret, SEALED_KEY_LEN);
	rc = tpm_conceal(tpm, session, TPMA_SESSION_DECRYPT) ?:
	     Esys_Create(tpm->esys, parent, session, ESYS_TR_NONE, ESYS_TR_NONE, &sensitive,
			 &object->public, NULL, &no_pcrs, &private, &public, NULL, NULL, NULL);
	explicit_bzero(&sensitive, sizeof(sensitive));
	if (!rc) {
		object->public = *public;
		object->private = *private;
	}
	Esys_Free(public);
	Esys_Free(private);
	return rc;
}

int sealed_key_create(struct tpm *tpm, u32 pcrs, struct sealed_key *key, struct error *err)
{
	ESYS_TR parent = ESYS_TR_NONE, session = ESYS_TR_NONE;
	struct object object = {
		.pcrs = pcrs,
		.public.publicArea = {
			.type = TPM2_ALG_KEYEDHASH,
			.nameAlg = TPM2_ALG_SHA256,
			.objectAttributes = TPMA_OBJECT_FIXEDTPM | TPMA_OBJECT_FIXEDPARENT |
					    TPMA_OBJECT_ADMINWITHPOLICY | TPMA_OBJECT_NODA,
			.parameters.keyedHashDetail.scheme.scheme = TPM2_ALG_NULL,
		},
	};
	u8 secret[SEALED_KEY_LEN];
	int ret;

	randombytes_buf(secret, sizeof(secret));
	ret = present_policy(tpm, pcrs, &object.public.publicArea.authPolicy, err) ?:
	      tpm_make_primary(tpm, ESYS_TR_RH_OWNER, &parent, err) ?:
	      tpm_start_session(tpm, parent, TPM2_SE_HMAC, &session, err) ?:
	      tpm_check(wrap(tpm, parent, session, &object, secret) ?: pack(&object, &key->blob),
			"seal a key", err);
	explicit_bzero(secret, sizeof(secret));
	tpm_flush(tpm, &session);
	tpm_flush(tpm, &parent);
	/* So nothing is ever encrypted under a key that the TPM does not give back. */
	return ret ?: sealed_key_open(tpm, key, err);
}

static int load_object(struct tpm *tpm, ESYS_TR parent, const struct object *object,
		       ESYS_TR *loaded, struct error *err)
{
	TSS2_RC rc = Esys_Load(tpm->esys, parent, ESYS_TR_PASSWORD, ESYS_TR_NONE, ESYS_TR_NONE,
			       &object->private, &object->public, loaded);

	if (rc)
		*loaded = ESYS_TR_NONE;
	/* Another make of TPM may stumble over the blob's size before it checks it. */
	if (tpm_cause(rc) == TPM2_RC_INTEGRITY || tpm_cause(rc) == TPM2_RC_SIZE)
		return error_set(err, -ENOKEY,
				 "the key is sealed to another TPM, or this one has been cleared");
	return tpm_check(rc, "load the sealed key", err);
}

static int unwrap(struct tpm *tpm, ESYS_TR loaded, ESYS_TR session, u32 pcrs,
		  u8 secret[SEALED_KEY_LEN], struct error *err)
{
	TPM2B_SENSITIVE_DATA *data = NULL;
	int tries = POLICY_TRIES, ret = 0;
	TSS2_RC rc;

	do {
		rc = meet_policy(tpm, session, pcrs) ?:
		     tpm_conceal(tpm, session, TPMA_SESSION_ENCRYPT) ?:
		     Esys_Unseal(tpm->esys, loaded, session, ESYS_TR_NONE, ESYS_TR_NONE, &data);
	} while (rc == TPM2_RC_PCR_CHANGED && --tries);
	if (tpm_cause(rc) == TPM2_RC_POLICY_FAIL)
		return error_set(err, -ENOKEY,
				 "the TPM's registers have changed since the key was sealed; boot what ran then");
	if (rc)
		return tpm_check(rc, "unseal the key", err);
	if (data->size == SEALED_KEY_LEN)
		memcpy(secret, data->buffer, SEALED_KEY_LEN);
	else
		ret = error_set(err, -EINVAL, "what is sealed is not a key");
	explicit_bzero(data, sizeof(*data));
	Esys_Free(data);
	return ret;
}

int sealed_key_open(struct tpm *tpm, struct sealed_key *key, struct error *err)
{
	ESYS_TR parent, loaded = ESYS_TR_NONE, session = ESYS_TR_NONE;
	struct object object;
	int ret;

	if (!unpack(&key->blob, &object))
		return error_set(err, -EINVAL, "damaged; restore it from a backup");
	ret = tpm_make_primary(tpm, ESYS_TR_RH_OWNER, &parent, err) ?:
	      load_object(tpm, parent, &object, &loaded, err) ?:
	      tpm_start_session(tpm, parent, TPM2_SE_POLICY, &session, err) ?:
	      unwrap(tpm, loaded, session, object.pcrs, key->secret, err);
	tpm_flush(tpm, &session);
	tpm_flush(tpm, &loaded);
	tpm_flush(tpm, &parent);
	return ret;
}
