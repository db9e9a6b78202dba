// SPDX-License-Identifier: GPL-2.0
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <tss2/tss2_mu.h>

#include "quote.h"

#define COORDINATE_LEN	32
/* These say only who may use the key. */
#define AK_OPTIONS	(TPMA_OBJECT_USERWITHAUTH | TPMA_OBJECT_ADMINWITHPOLICY | TPMA_OBJECT_NODA)

/* NULL unless the point is on P-256. */
static EVP_PKEY *import_point(const TPMS_ECC_POINT *point)
{
	u8 bytes[1 + 2 * COORDINATE_LEN] = { POINT_CONVERSION_UNCOMPRESSED };
	char curve[] = "P-256";
	OSSL_PARAM params[] = {
		OSSL_PARAM_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, curve, sizeof(curve) - 1),
		OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_PUB_KEY, bytes, sizeof(bytes)),
		OSSL_PARAM_END,
	};
	EVP_PKEY_CTX *context;
	EVP_PKEY *key = NULL;

	if (point->x.size > COORDINATE_LEN || point->y.size > COORDINATE_LEN)
		return NULL;
	memcpy(bytes + 1 + COORDINATE_LEN - point->x.size, point->x.buffer, point->x.size);
	memcpy(bytes + sizeof(bytes) - point->y.size, point->y.buffer, point->y.size);
	context = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
	if (context && EVP_PKEY_fromdata_init(context) == 1)
		EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, params);
	EVP_PKEY_CTX_free(context);
	return key;
}

enum refusal attestation_key_read(struct attestation_key *ak, struct field public,
				  struct error *err)
{
	TPMT_PUBLIC area = {};
	const TPMS_ECC_PARMS *ecc = &area.parameters.eccDetail;
	size_t end = 0;

	ak->key = NULL;
	if (Tss2_MU_TPMT_PUBLIC_Unmarshal(public.data, public.len, &end, &area) || end != public.len)
		return refuse_as(err, REFUSAL_MALFORMED, "the attestation key is damaged");
	if ((area.objectAttributes & ~AK_OPTIONS) != AK_ATTRIBUTES)
		return refuse_as(err, REFUSAL_UNFIT_KEY,
				 "the attestation key has the attributes 0x%08x; it must be a restricted signing key that was made in its TPM and cannot leave",
				 area.objectAttributes);
	if (area.type == TPM2_ALG_ECC && area.nameAlg == TPM2_ALG_SHA256 &&
	    ecc->curveID == TPM2_ECC_NIST_P256 && ecc->scheme.scheme == TPM2_ALG_ECDSA &&
	    ecc->scheme.details.ecdsa.hashAlg == TPM2_ALG_SHA256)
		ak->key = import_point(&area.unique.ecc);
	if (!ak->key)
		return refuse_as(err, REFUSAL_UNFIT_KEY,
				 "the attestation key must be for ECDSA with P-256 and SHA-256");
	ak->name.algorithm = htobe16(TPM2_ALG_SHA256);
	crypto_hash_sha256(ak->name.digest, public.data, public.len);
	return REFUSAL_NONE;
}

/* Returns the length of @der, which the caller frees, or 0 or less. */
static int encode_signature(u8 **der, const TPMS_SIGNATURE_ECDSA *signature)
{
	BIGNUM *r = BN_bin2bn(signature->signatureR.buffer, signature->signatureR.size, NULL);
	BIGNUM *s = BN_bin2bn(signature->signatureS.buffer, signature->signatureS.size, NULL);
	ECDSA_SIG *pair = ECDSA_SIG_new();
	int len = 0;

	if (pair && ECDSA_SIG_set0(pair, r, s)) {
		len = i2d_ECDSA_SIG(pair, der);
	} else {
		BN_free(r);
		BN_free(s);
	}
	ECDSA_SIG_free(pair);
	return len;
}

static bool is_signed(const struct evidence *evidence, EVP_PKEY *key)
{
	u8 digest[DIGEST_LEN], *der = NULL;
	TPMT_SIGNATURE signature = {};
	EVP_PKEY_CTX *context;
	size_t end = 0;
	bool valid;
	int len;

	if (Tss2_MU_TPMT_SIGNATURE_Unmarshal(evidence->signature.data, evidence->signature.len,
					     &end, &signature) ||
	    end != evidence->signature.len || signature.sigAlg != TPM2_ALG_ECDSA ||
	    signature.signature.ecdsa.hash != TPM2_ALG_SHA256)
		return false;
	crypto_hash_sha256(digest, evidence->quote.data, evidence->quote.len);
	len = encode_signature(&der, &signature.signature.ecdsa);
	context = EVP_PKEY_CTX_new_from_pkey(NULL, key, NULL);
	valid = len > 0 && context && EVP_PKEY_verify_init(context) == 1 &&
		EVP_PKEY_verify(context, der, len, digest, sizeof(digest)) == 1;
	EVP_PKEY_CTX_free(context);
	OPENSSL_free(der);
	return valid;
}

/* The digest alone would let other registers, which anyone can set, stand in for these. */
static bool selects_ours(const TPML_PCR_SELECTION *list)
{
	const TPMS_PCR_SELECTION *bank = &list->pcrSelections[0];
	u32 pcrs = 0;

	if (list->count != 1 || bank->hash != TPM2_ALG_SHA256 || bank->sizeofSelect > sizeof(pcrs))
		return false;
	for (unsigned int i = 0; i < bank->sizeofSelect; i++)
		pcrs |= (u32)bank->pcrSelect[i] << 8 * i;
	return pcrs == (PCRS_FIRMWARE | PCRS_IMAGE);
}

enum refusal quote_verify(const struct evidence *evidence, const struct attestation_key *ak,
			  struct error *err)
{
	TPMS_ATTEST attest = {};
	const TPMS_QUOTE_INFO *quoted = &attest.attested.quote;
	u8 digest[DIGEST_LEN];
	size_t end = 0;

	if (!is_signed(evidence, ak->key))
		return refuse_as(err, REFUSAL_BAD_QUOTE,
				 "the attestation key did not sign this quote");
	/* A restricted key signs outside data too, but none that starts with the magic. */
	if (Tss2_MU_TPMS_ATTEST_Unmarshal(evidence->quote.data, evidence->quote.len, &end, &attest) ||
	    end != evidence->quote.len || attest.magic != TPM2_GENERATED_VALUE ||
	    attest.type != TPM2_ST_ATTEST_QUOTE)
		return refuse_as(err, REFUSAL_BAD_QUOTE, "what was signed is not a TPM's quote");
	if (!selects_ours(&quoted->pcrSelect))
		return refuse_as(err, REFUSAL_BAD_QUOTE,
				 "the quote must cover just the SHA-256 registers 0, 2, 4, 11, 12 and 13");

	crypto_hash_sha256(digest, (const u8 *)&evidence->registers, sizeof(evidence->registers));
	if (quoted->pcrDigest.size != DIGEST_LEN || !same_key(quoted->pcrDigest.buffer, digest))
		return refuse_as(err, REFUSAL_BAD_QUOTE,
				 "the registers in the evidence are not those that the TPM quoted");
	answer_digest(digest, &evidence->answer);
	if (attest.extraData.size != DIGEST_LEN || !same_key(attest.extraData.buffer, digest))
		return refuse_as(err, REFUSAL_OTHER_NODE,
				 "the quote was made for other keys or another challenge; each node must attest for itself");
	return REFUSAL_NONE;
}
