/* SPDX-License-Identifier: GPL-2.0 */
/* A release key, and its word that an image may open vaults. docs/sealing.md has the format. */
#ifndef HORNET_ATTEST_APPROVAL_H
#define HORNET_ATTEST_APPROVAL_H

#include <openssl/types.h>

#include "common/store.h"
#include "policy.h"

/* An image's own generation, and those before it whose vaults it may take over. */
#define APPROVAL_GENERATIONS	16
#define P256_LEN		32

struct release_key {
	u8 id[DIGEST_LEN];	/* SHA-256 of its SubjectPublicKeyInfo */
	TPM2B_PUBLIC public;
	TPM2B_NAME name;
};

struct approval {
	u8 release_key[DIGEST_LEN];
	u8 measurement[DIGEST_LEN];
	u32 generation;
	unsigned int count;
	u8 signatures[APPROVAL_GENERATIONS][2 * P256_LEN];	/* from @generation downwards */
};

int release_key_from(struct release_key *key, const EVP_PKEY *source, struct error *err);
int release_key_parse(struct release_key *key, const char *pem, struct error *err);

/* Takes the first three fields, which an image's file of measurements has too. */
store_parser approval_subject_from_json;
store_parser approval_from_json;
json_t *approval_to_json(const struct approval *approval);
/* Sign for the image's generation and those before it, back to @since at most. */
int approval_sign(struct approval *approval, EVP_PKEY *secret, u32 since, struct error *err);

/* The arguments of TPM2_PolicyAuthorize, and what TPM2_VerifySignature takes for it. */
struct policy approved_policy(const struct approval *approval);
TPM2B_NONCE generation_reference(u32 generation);
TPM2B_DIGEST approval_digest(const struct approval *approval, u32 generation);
/* False if it does not reach @generation. */
bool approval_signature(const struct approval *approval, u32 generation, TPMT_SIGNATURE *signature);

#endif
