// SPDX-License-Identifier: GPL-2.0
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/pem.h>
#include <tss2/tss2_mu.h>

#include "approval.h"

#define REFERENCE_LABEL	"hornet vault"

static bool get_coordinate(const EVP_PKEY *source, const char *name, TPM2B_ECC_PARAMETER *out)
{
	BIGNUM *number = NULL;
	bool good = EVP_PKEY_get_bn_param(source, name, &number) &&
		    BN_bn2binpad(number, out->buffer, P256_LEN) == P256_LEN;

	out->size = P256_LEN;
	BN_free(number);
	return good;
}

int release_key_from(struct release_key *key, const EVP_PKEY *source, struct error *err)
{
	TPMT_PUBLIC *area = &key->public.publicArea;
	u8 marshalled[sizeof(*area)], *der = NULL;
	size_t len = 0;
	char curve[32];
	int der_len;

	/* Every field goes into the key's name, and so into the policy of every vault. */
	*area = (TPMT_PUBLIC) {
		.type = TPM2_ALG_ECC,
		.nameAlg = TPM2_ALG_SHA256,
		.objectAttributes = TPMA_OBJECT_SIGN_ENCRYPT | TPMA_OBJECT_USERWITHAUTH,
		.parameters.eccDetail = {
			.symmetric.algorithm = TPM2_ALG_NULL,
			.scheme.scheme = TPM2_ALG_NULL,
			.curveID = TPM2_ECC_NIST_P256,
			.kdf.scheme = TPM2_ALG_NULL,
		},
	};
	key->public.size = 0;
	if (!source || !EVP_PKEY_get_group_name(source, curve, sizeof(curve), NULL) ||
	    strcmp(curve, SN_X9_62_prime256v1) != 0 ||
	    !get_coordinate(source, OSSL_PKEY_PARAM_EC_PUB_X, &area->unique.ecc.x) ||
	    !get_coordinate(source, OSSL_PKEY_PARAM_EC_PUB_Y, &area->unique.ecc.y) ||
	    Tss2_MU_TPMT_PUBLIC_Marshal(area, marshalled, sizeof(marshalled), &len))
		return error_set(err, -EINVAL, "the release key is not a P-256 key in PEM");
	key->name = tpm_name(marshalled, len);

	der_len = i2d_PUBKEY(source, &der);
	if (der_len <= 0)
		return error_set(err, -ENOMEM, "out of memory");
	crypto_hash_sha256(key->id, der, der_len);
	OPENSSL_free(der);
	return 0;
}

int release_key_parse(struct release_key *key, const char *pem, struct error *err)
{
	BIO *in = BIO_new_mem_buf(pem, -1);
	EVP_PKEY *source = in ? PEM_read_bio_PUBKEY(in, NULL, NULL, NULL) : NULL;
	int ret = release_key_from(key, source, err);

	EVP_PKEY_free(source);
	BIO_free(in);
	return ret;
}

bool approval_subject_from_json(json_t *root, void *object)
{
	struct approval *approval = object;
	s64 generation;

	*approval = (struct approval) {};
	if (!store_get_number(root, "generation", UINT32_MAX, &generation) || !generation)
		return false;
	approval->generation = generation;
	return store_get_hex(root, "release_key", approval->release_key, DIGEST_LEN) &&
	       store_get_hex(root, "measurement", approval->measurement, DIGEST_LEN);
}

bool approval_from_json(json_t *root, void *object)
{
	json_t *list = json_object_get(root, "signatures"), *item;
	struct approval *approval = object;
	s64 generation;
	size_t i;

	if (!approval_subject_from_json(root, approval) || !json_array_size(list) ||
	    json_array_size(list) > MIN(approval->generation, APPROVAL_GENERATIONS))
		return false;
	json_array_foreach(list, i, item) {
		if (!store_get_number(item, "generation", UINT32_MAX, &generation) ||
		    generation != approval->generation - approval->count ||
		    !store_get_hex(item, "signature", approval->signatures[i],
				   sizeof(approval->signatures[i])))
			return false;
		approval->count++;
	}
	return true;
}

json_t *approval_to_json(const struct approval *approval)
{
	json_t *list = json_array();

	for (unsigned int i = 0; i < approval->count; i++) {
		json_t *signature = store_hex(approval->signatures[i], sizeof(*approval->signatures));
		json_t *item = json_pack("{sIso}", "generation",
					 (json_int_t)approval->generation - i, "signature", signature);

		if (json_array_append_new(list, item)) {
			json_decref(list);
			return NULL;
		}
	}
	return json_pack("{sisososIso}", "version", STORE_VERSION,
			 "release_key", store_hex(approval->release_key, DIGEST_LEN),
			 "measurement", store_hex(approval->measurement, DIGEST_LEN),
			 "generation", (json_int_t)approval->generation, "signatures", list);
}

struct policy approved_policy(const struct approval *approval)
{
	struct policy policy = {};

	policy_pcr(&policy, PCRS_IMAGE, approval->measurement);
	return policy;
}

TPM2B_NONCE generation_reference(u32 generation)
{
	TPM2B_NONCE reference = { .buffer = REFERENCE_LABEL };
	size_t len = strlen(REFERENCE_LABEL);

	Tss2_MU_UINT32_Marshal(generation, reference.buffer, sizeof(reference.buffer), &len);
	reference.size = len;
	return reference;
}

TPM2B_DIGEST approval_digest(const struct approval *approval, u32 generation)
{
	TPM2B_NONCE reference = generation_reference(generation);
	struct policy policy = approved_policy(approval);

	policy_extend(&policy, reference.buffer, reference.size);
	return tpm_digest(policy.digest);
}

bool approval_signature(const struct approval *approval, u32 generation, TPMT_SIGNATURE *signature)
{
	TPMS_SIGNATURE_ECDSA *ecdsa = &signature->signature.ecdsa;
	u32 age = approval->generation - generation;

	if (generation > approval->generation || age >= approval->count)
		return false;
	*signature = (TPMT_SIGNATURE) { .sigAlg = TPM2_ALG_ECDSA };
	ecdsa->hash = TPM2_ALG_SHA256;
	ecdsa->signatureR.size = P256_LEN;
	ecdsa->signatureS.size = P256_LEN;
	memcpy(ecdsa->signatureR.buffer, approval->signatures[age], P256_LEN);
	memcpy(ecdsa->signatureS.buffer, approval->signatures[age] + P256_LEN, P256_LEN);
	return true;
}

static bool sign_digest(EVP_PKEY *secret, const TPM2B_DIGEST *digest, u8 out[2 * P256_LEN])
{
	EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(secret, NULL);
	ECDSA_SIG *pair = NULL;
	u8 der[3 * P256_LEN];
	size_t len = sizeof(der);
	const u8 *at = der;
	bool good;

	if (context && EVP_PKEY_sign_init(context) > 0 &&
	    EVP_PKEY_sign(context, der, &len, digest->buffer, digest->size) > 0)
		pair = d2i_ECDSA_SIG(NULL, &at, (long)len);
	good = pair && BN_bn2binpad(ECDSA_SIG_get0_r(pair), out, P256_LEN) > 0 &&
	       BN_bn2binpad(ECDSA_SIG_get0_s(pair), out + P256_LEN, P256_LEN) > 0;
	ECDSA_SIG_free(pair);
	EVP_PKEY_CTX_free(context);
	return good;
}

int approval_sign(struct approval *approval, EVP_PKEY *secret, u32 since, struct error *err)
{
	approval->count = MIN(approval->generation - since + 1, APPROVAL_GENERATIONS);
	for (unsigned int i = 0; i < approval->count; i++) {
		TPM2B_DIGEST digest = approval_digest(approval, approval->generation - i);

		if (!sign_digest(secret, &digest, approval->signatures[i]))
			return error_set(err, -EIO, "OpenSSL could not sign with the release key");
	}
	return 0;
}
