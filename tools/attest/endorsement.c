// SPDX-License-Identifier: GPL-2.0
/* The certificates are those of the TCG's EK Credential Profile for TPM Family 2.0. */
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "endorsement.h"

#define OID_EK_PURPOSE		"2.23.133.8.1"
#define OID_TPM_MANUFACTURER	"2.23.133.2.1"
/* 112 bits: no SHA-1, and no RSA key under 2048 bits. */
#define SECURITY_LEVEL		2

typedef STACK_OF(X509) x509_stack;

static X509 *parse(struct field der)
{
	const u8 *at = der.data;
	X509 *certificate = d2i_X509(NULL, &at, (long)der.len);

	if (at == der.data + der.len)
		return certificate;
	X509_free(certificate);
	return NULL;
}

/* @stack takes it, or it is freed. */
static bool push(x509_stack *stack, X509 *certificate)
{
	if (certificate && sk_X509_push(stack, certificate) > 0)
		return true;
	X509_free(certificate);
	return false;
}

static bool id_of(u8 id[DIGEST_LEN], const X509 *certificate)
{
	const EVP_PKEY *key = X509_get0_pubkey(certificate);
	u8 bytes[MODULUS_LEN];
	BIGNUM *modulus = NULL;
	bool fit;

	fit = key && EVP_PKEY_is_a(key, "RSA") && EVP_PKEY_get_bits(key) == 8 * MODULUS_LEN &&
	      EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_RSA_N, &modulus) &&
	      BN_bn2binpad(modulus, bytes, sizeof(bytes)) == MODULUS_LEN;
	if (fit)
		crypto_hash_sha256(id, bytes, sizeof(bytes));
	BN_free(modulus);
	return fit;
}

bool endorsement_id(u8 id[DIGEST_LEN], struct field certificate)
{
	X509 *parsed = parse(certificate);
	bool fit = parsed && id_of(id, parsed);

	X509_free(parsed);
	ERR_clear_error();
	return fit;
}

static bool is_oid(const ASN1_OBJECT *object, const char *oid)
{
	char text[32];

	return OBJ_obj2txt(text, sizeof(text), object, 1) > 0 && !strcmp(text, oid);
}

static bool has_ek_purpose(const X509 *certificate)
{
	EXTENDED_KEY_USAGE *purposes = X509_get_ext_d2i(certificate, NID_ext_key_usage, NULL, NULL);
	bool found = false;

	for (int i = 0; i < sk_ASN1_OBJECT_num(purposes); i++)
		found |= is_oid(sk_ASN1_OBJECT_value(purposes, i), OID_EK_PURPOSE);
	EXTENDED_KEY_USAGE_free(purposes);
	return found;
}

static bool names_a_tpm(const X509 *certificate)
{
	GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
	bool found = false;

	for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
		const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);

		for (int j = 0; name->type == GEN_DIRNAME && j < X509_NAME_entry_count(name->d.dirn);
		     j++)
			found |= is_oid(X509_NAME_ENTRY_get_object(X509_NAME_get_entry(name->d.dirn, j)),
					OID_TPM_MANUFACTURER);
	}
	GENERAL_NAMES_free(names);
	return found;
}

/*
 * A maker's CA may sign other things too, whose private keys are in no TPM. The profile
 * lets a certificate state no purpose, and then its alternative name has to tell.
 */
static bool is_for_an_ek(X509 *certificate)
{
	if (X509_check_ca(certificate) || !(X509_get_key_usage(certificate) & KU_KEY_ENCIPHERMENT))
		return false;
	return X509_get_extension_flags(certificate) & EXFLAG_XKUSAGE ?
	       has_ek_purpose(certificate) : names_a_tpm(certificate);
}

static enum refusal explain(X509_STORE_CTX *context, const X509 *certificate, const u8 *id,
			    struct error *err)
{
	int cause = X509_STORE_CTX_get_error(context);
	char issuer[200] = "";

	/* This escapes all that is not printable. */
	X509_NAME_oneline(X509_get_issuer_name(certificate), issuer, sizeof(issuer));
	return refuse_as(err, REFUSAL_UNKNOWN_ENDORSEMENT,
			 "no maker in the trust list vouches for the TPM %s, whose certificate is from \"%s\" (%s); %s",
			 hex_text(id, DIGEST_LEN).s, issuer, X509_verify_cert_error_string(cause),
			 cause == X509_V_ERR_CERT_HAS_EXPIRED || cause == X509_V_ERR_CERT_NOT_YET_VALID ?
			 "check the verifier's clock" :
			 "the network's owner can add that issuer with \"hornet attest trust add maker FILE\"");
}

static enum refusal check_chain(x509_stack *offered, const u8 *id, const struct trust *trust,
				s64 now, struct error *err)
{
	X509 *certificate = sk_X509_value(offered, 0);
	X509_STORE_CTX *context = X509_STORE_CTX_new();
	x509_stack *makers = sk_X509_new_null();
	enum refusal refusal = REFUSAL_NONE;
	struct trust_item item;

	if (context && makers && X509_STORE_CTX_init(context, NULL, certificate, offered)) {
		X509_VERIFY_PARAM *rules = X509_STORE_CTX_get0_param(context);

		/* One that cannot be read vouches for nothing, and spoils no other. */
		for_each_trusted(&item, trust)
			if (item.kind == TRUST_MAKER)
				push(makers, parse((struct field) { item.value, item.len }));
		X509_STORE_CTX_set0_trusted_stack(context, makers);
		X509_VERIFY_PARAM_set_flags(rules, X509_V_FLAG_PARTIAL_CHAIN);
		X509_VERIFY_PARAM_set_auth_level(rules, SECURITY_LEVEL);
		X509_VERIFY_PARAM_set_depth(rules, CERTIFICATES_MAX);
		X509_VERIFY_PARAM_set_time(rules, now);
		if (X509_verify_cert(context) != 1)
			refusal = explain(context, certificate, id, err);
	} else {
		refusal = refuse_as(err, REFUSAL_BUSY, "out of memory");
	}
	X509_STORE_CTX_free(context);
	sk_X509_pop_free(makers, X509_free);
	return refusal;
}

static enum refusal verify(struct endorsement *endorsement, x509_stack *offered,
			   const struct trust *trust, s64 now, struct error *err)
{
	X509 *certificate = sk_X509_value(offered, 0);
	enum refusal refusal;

	if (!id_of(endorsement->id, certificate))
		return refuse_as(err, REFUSAL_UNSUPPORTED,
				 "the endorsement key is not RSA-2048, the only kind that is taken");
	if (!is_for_an_ek(certificate))
		return refuse_as(err, REFUSAL_UNKNOWN_ENDORSEMENT,
				 "the certificate is not that of a TPM's endorsement key; ask the TPM's maker for one");
	refusal = check_chain(offered, endorsement->id, trust, now, err);
	if (!refusal)
		endorsement->key = X509_get_pubkey(certificate);
	return refusal;
}

enum refusal endorsement_verify(struct endorsement *endorsement, const struct offer *offer,
				const struct trust *trust, s64 now, struct error *err)
{
	x509_stack *offered = sk_X509_new_null();
	enum refusal refusal = offered ? REFUSAL_NONE : refuse_as(err, REFUSAL_BUSY, "out of memory");

	endorsement->key = NULL;
	for (size_t i = 0; !refusal && i < offer->certificate_count; i++)
		if (!push(offered, parse(offer->certificates[i])))
			refusal = refuse_as(err, REFUSAL_MALFORMED,
					    "certificate %zu of the offer is not X.509 in DER", i + 1);
	refusal = refusal ?: verify(endorsement, offered, trust, now, err);
	sk_X509_pop_free(offered, X509_free);
	return refusal;
}
