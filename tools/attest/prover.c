// SPDX-License-Identifier: GPL-2.0
/*
 * Both keys are primary keys of the endorsement hierarchy, so they are the same after any
 * restart and nothing is stored. At most two objects and one session are loaded at once.
 */
#include <tss2/tss2_mu.h>

#include "endorsement.h"
#include "factory.h"
#include "prover.h"
#include "quote.h"

#define NO_SESSIONS	ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE
#define NO_PASSWORD	ESYS_TR_PASSWORD, ESYS_TR_NONE, ESYS_TR_NONE

/* Without noDA, each loss of power would count toward the TPM's lockout. */
static const TPM2B_PUBLIC ak_template = {
	.publicArea = {
		.type = TPM2_ALG_ECC,
		.nameAlg = TPM2_ALG_SHA256,
		.objectAttributes = AK_ATTRIBUTES | TPMA_OBJECT_USERWITHAUTH | TPMA_OBJECT_NODA,
		.parameters.eccDetail = {
			.symmetric.algorithm = TPM2_ALG_NULL,
			.scheme = { TPM2_ALG_ECDSA, .details.ecdsa.hashAlg = TPM2_ALG_SHA256 },
			.curveID = TPM2_ECC_NIST_P256,
			.kdf.scheme = TPM2_ALG_NULL,
		},
	},
};

/* What one call has in the TPM. */
struct loaded {
	ESYS_TR ek, ak, session;
	bool ek_persists;
};

#define NOTHING_LOADED	{ ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE, false }

static void release(struct tpm *tpm, ESYS_TR *handle, bool persists)
{
	if (*handle != ESYS_TR_NONE && (persists || Esys_FlushContext(tpm->esys, *handle)))
		Esys_TR_Close(tpm->esys, handle);
	*handle = ESYS_TR_NONE;
}

static void unload(struct tpm *tpm, struct loaded *loaded)
{
	release(tpm, &loaded->session, false);
	release(tpm, &loaded->ek, loaded->ek_persists);
	release(tpm, &loaded->ak, false);
}

/* A saved context lasts until the TPM is reset. */
static bool restore(struct tpm *tpm, const TPMS_CONTEXT *saved, ESYS_TR *key)
{
	if (saved && !Esys_ContextLoad(tpm->esys, saved, key))
		return true;
	*key = ESYS_TR_NONE;
	return false;
}

static int create(struct tpm *tpm, const TPM2B_PUBLIC *template, const char *what, ESYS_TR *key,
		  struct error *err)
{
	TSS2_RC rc = Esys_CreatePrimary(tpm->esys, ESYS_TR_RH_ENDORSEMENT, NO_PASSWORD,
					&(TPM2B_SENSITIVE_CREATE) {}, template, &(TPM2B_DATA) {},
					&(TPML_PCR_SELECTION) {}, key, NULL, NULL, NULL, NULL);

	if (rc)
		*key = ESYS_TR_NONE;
	return tpm_check(rc, what, err);
}

/* If it fails, the key is made again the next time. */
static void save(struct tpm *tpm, ESYS_TR key, TPMS_CONTEXT **saved)
{
	Esys_Free(*saved);
	if (Esys_ContextSave(tpm->esys, key, saved))
		*saved = NULL;
}

static int read_public(struct tpm *tpm, ESYS_TR key, TPMT_PUBLIC *area, struct error *err)
{
	TPM2B_PUBLIC *public = NULL;
	TSS2_RC rc = Esys_ReadPublic(tpm->esys, key, NO_SESSIONS, &public, NULL, NULL);

	*area = rc ? (TPMT_PUBLIC) {} : public->publicArea;
	Esys_Free(public);
	return tpm_check(rc, "read a public key", err);
}

static int check_ek(const struct prover *prover, ESYS_TR key, struct error *err)
{
	u8 id[DIGEST_LEN] = {};
	TPMT_PUBLIC area;
	int ret = read_public(prover->tpm, key, &area, err);

	if (area.type == TPM2_ALG_RSA)
		crypto_hash_sha256(id, area.unique.rsa.buffer, area.unique.rsa.size);
	if (ret || same_key(id, prover->id))
		return ret;
	return error_set(err, -EKEYREJECTED,
			 "the TPM's endorsement certificate is not for its endorsement key; ask the TPM's maker for the right one");
}

static int load_ek(struct prover *prover, struct loaded *loaded, struct error *err)
{
	struct tpm *tpm = prover->tpm;
	TPM2B_PUBLIC template;
	int ret;

	if (restore(tpm, prover->saved_ek, &loaded->ek))
		return 0;
	ret = factory_key(tpm, &loaded->ek, err);
	loaded->ek_persists = loaded->ek != ESYS_TR_NONE && !check_ek(prover, loaded->ek, err);
	if (ret || loaded->ek_persists)
		return ret;
	release(tpm, &loaded->ek, true);

	/* A chip may search for the primes for a minute. */
	ret = factory_template(tpm, &template, err) ?:
	      create(tpm, &template, "make its endorsement key", &loaded->ek, err) ?:
	      check_ek(prover, loaded->ek, err);
	if (!ret)
		save(tpm, loaded->ek, &prover->saved_ek);
	return ret;
}

static int load_ak(struct prover *prover, struct loaded *loaded, struct error *err)
{
	int ret;

	if (restore(prover->tpm, prover->saved_ak, &loaded->ak))
		return 0;
	ret = create(prover->tpm, &ak_template, "make an attestation key", &loaded->ak, err);
	if (!ret)
		save(prover->tpm, loaded->ak, &prover->saved_ak);
	return ret;
}

static int make_offer(struct prover *prover, struct loaded *loaded, struct bytes *stored,
		      struct error *err)
{
	u8 key[sizeof(TPMT_PUBLIC)];
	struct offer offer = { .key.data = key };
	TPMT_PUBLIC area;
	int ret = factory_certificates(prover->tpm, &offer, stored, err);

	if (ret)
		return ret;
	if (!endorsement_id(prover->id, offer.certificates[0]))
		return error_set(err, -EKEYREJECTED,
				 "the TPM's endorsement certificate is not for an RSA-2048 key");
	ret = load_ek(prover, loaded, err) ?: load_ak(prover, loaded, err) ?:
	      read_public(prover->tpm, loaded->ak, &area, err) ?:
	      tpm_check(Tss2_MU_TPMT_PUBLIC_Marshal(&area, key, sizeof(key), &offer.key.len),
			"describe its attestation key", err);
	if (ret)
		return ret;
	offer_write(&prover->offer, &offer);
	return bytes_check(&prover->offer, err);
}

int prover_start(struct prover *prover, struct tpm *tpm, struct error *err)
{
	struct loaded loaded = NOTHING_LOADED;
	struct bytes stored = {};
	int ret;

	*prover = (struct prover) { .tpm = tpm };
	ret = make_offer(prover, &loaded, &stored, err);
	unload(tpm, &loaded);
	bytes_free(&stored);
	if (ret)
		prover_stop(prover);
	return ret;
}

void prover_stop(struct prover *prover)
{
	Esys_Free(prover->saved_ek);
	Esys_Free(prover->saved_ak);
	bytes_free(&prover->offer);
	*prover = (struct prover) {};
}

static int satisfy_ek_policy(struct tpm *tpm, struct loaded *loaded, struct error *err)
{
	TSS2_RC rc = Esys_StartAuthSession(tpm->esys, ESYS_TR_NONE, ESYS_TR_NONE, NO_SESSIONS, NULL,
					   TPM2_SE_POLICY, &(TPMT_SYM_DEF) { .algorithm = TPM2_ALG_NULL },
					   TPM2_ALG_SHA256, &loaded->session);

	if (rc)
		loaded->session = ESYS_TR_NONE;
	rc = rc ?: Esys_PolicySecret(tpm->esys, ESYS_TR_RH_ENDORSEMENT, loaded->session, NO_PASSWORD,
				     NULL, NULL, NULL, 0, NULL, NULL);
	return tpm_check(rc, "allow the use of its endorsement key", err);
}

static int activate(struct tpm *tpm, const struct loaded *loaded, const struct challenge *challenge,
		    u8 secret[SECRET_LEN], struct error *err)
{
	TPM2B_ID_OBJECT object = { .size = challenge->credential.len };
	TPM2B_ENCRYPTED_SECRET seed = { .size = challenge->seed.len };
	TPM2B_DIGEST *opened = NULL;
	int ret;

	if (object.size > sizeof(object.credential) || seed.size != MODULUS_LEN)
		return error_set(err, -EINVAL, "the challenge's credential has the wrong size");
	memcpy(object.credential, challenge->credential.data, object.size);
	memcpy(seed.secret, challenge->seed.data, seed.size);
	ret = tpm_check(Esys_ActivateCredential(tpm->esys, loaded->ak, loaded->ek, ESYS_TR_PASSWORD,
						loaded->session, ESYS_TR_NONE, &object, &seed,
						&opened),
			"open the challenge, which may be for another TPM", err);
	if (!ret && opened->size != SECRET_LEN)
		ret = error_set(err, -EINVAL, "the challenge's secret has the wrong size");
	if (!ret)
		memcpy(secret, opened->buffer, SECRET_LEN);
	Esys_Free(opened);
	return ret;
}

/* Complete the evidence with a quote, and write it. */
static int conclude(struct tpm *tpm, ESYS_TR ak, struct evidence parts, struct bytes *evidence,
		    struct error *err)
{
	TPML_PCR_SELECTION selection = tpm_selection(PCRS_FIRMWARE | PCRS_IMAGE);
	TPM2B_DATA extra = { .size = DIGEST_LEN };
	u8 marshalled[sizeof(TPMT_SIGNATURE)];
	TPMT_SIGNATURE *signature = NULL;
	TPM2B_ATTEST *quoted = NULL;
	size_t len = 0;
	TSS2_RC rc;

	answer_digest(extra.buffer, &parts.answer);
	rc = Esys_Quote(tpm->esys, ak, NO_PASSWORD, &extra,
			&(TPMT_SIG_SCHEME) { .scheme = TPM2_ALG_NULL }, &selection, &quoted,
			&signature) ?:
	     Tss2_MU_TPMT_SIGNATURE_Marshal(signature, marshalled, sizeof(marshalled), &len);
	if (!rc) {
		parts.quote = (struct field) { quoted->attestationData, quoted->size };
		parts.signature = (struct field) { marshalled, len };
		evidence_write(evidence, &parts);
	}
	Esys_Free(quoted);
	Esys_Free(signature);
	return tpm_check(rc, "quote its registers", err) ?: bytes_check(evidence, err);
}

int prover_answer(struct prover *prover, const u8 *challenge, size_t len,
		  const struct claims *claims, struct bytes *evidence, struct error *err)
{
	struct evidence parts = {
		.offer = { prover->offer.data, prover->offer.len }, .answer.claims = *claims,
	};
	struct loaded loaded = NOTHING_LOADED;
	struct tpm *tpm = prover->tpm;
	struct challenge asked;
	int ret;

	if (challenge_read(&asked, challenge, len, err))
		return -EINVAL;
	parts.answer.head = asked.head;
	ret = load_ek(prover, &loaded, err) ?: load_ak(prover, &loaded, err) ?:
	      satisfy_ek_policy(tpm, &loaded, err) ?:
	      activate(tpm, &loaded, &asked, parts.answer.secret, err) ?:
	      tpm_read_registers(tpm, &parts.registers, err) ?:
	      conclude(tpm, loaded.ak, parts, evidence, err);
	unload(tpm, &loaded);
	return ret;
}
