// SPDX-License-Identifier: GPL-2.0
/* See "Credential Protection" in part 1 of the TPM 2.0 Library specification. */
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>

#include "credential.h"

#define SEED_LEN	DIGEST_LEN
#define AES_LEN		16

#define TEXT_PARAM(name, text)	OSSL_PARAM_utf8_string(name, (char *)(text), sizeof(text) - 1)

static bool encipher_seed(u8 out[MODULUS_LEN], EVP_PKEY *ek, const u8 seed[SEED_LEN])
{
	EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, ek, NULL);
	char label[] = "IDENTITY";
	OSSL_PARAM params[] = {
		TEXT_PARAM(OSSL_ASYM_CIPHER_PARAM_PAD_MODE, OSSL_PKEY_RSA_PAD_MODE_OAEP),
		TEXT_PARAM(OSSL_ASYM_CIPHER_PARAM_OAEP_DIGEST, "SHA256"),
		TEXT_PARAM(OSSL_ASYM_CIPHER_PARAM_MGF1_DIGEST, "SHA256"),
		/* With its terminator. */
		OSSL_PARAM_octet_string(OSSL_ASYM_CIPHER_PARAM_OAEP_LABEL, label, sizeof(label)),
		OSSL_PARAM_END,
	};
	size_t len = MODULUS_LEN;
	bool done;

	done = context && EVP_PKEY_encrypt_init_ex(context, params) == 1 &&
	       EVP_PKEY_encrypt(context, out, &len, seed, SEED_LEN) == 1 && len == MODULUS_LEN;
	EVP_PKEY_CTX_free(context);
	return done;
}

/* The TPM's KDFa is SP 800-108 in counter mode. */
static bool derive(u8 *key, size_t len, const u8 seed[SEED_LEN], const char *label,
		   const void *info, size_t info_len)
{
	EVP_KDF *kdf = EVP_KDF_fetch(NULL, OSSL_KDF_NAME_KBKDF, NULL);
	EVP_KDF_CTX *context = EVP_KDF_CTX_new(kdf);
	OSSL_PARAM params[] = {
		TEXT_PARAM(OSSL_KDF_PARAM_MAC, "HMAC"),
		TEXT_PARAM(OSSL_KDF_PARAM_DIGEST, "SHA256"),
		OSSL_PARAM_octet_string(OSSL_KDF_PARAM_KEY, (void *)seed, SEED_LEN),
		OSSL_PARAM_octet_string(OSSL_KDF_PARAM_SALT, (void *)label, strlen(label)),
		OSSL_PARAM_octet_string(OSSL_KDF_PARAM_INFO, (void *)info, info_len),
		OSSL_PARAM_END,
	};
	bool done = context && EVP_KDF_derive(context, key, len, params) == 1;

	EVP_KDF_CTX_free(context);
	EVP_KDF_free(kdf);
	return done;
}

static bool seal(struct id_object *object, const u8 key[AES_LEN], const u8 secret[SECRET_LEN])
{
	u8 plain[sizeof(object->sealed)] = { 0, SECRET_LEN }, iv[AES_LEN] = {};
	EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
	bool done;
	int len;

	memcpy(plain + sizeof(__be16), secret, SECRET_LEN);
	done = context && EVP_EncryptInit_ex2(context, EVP_aes_128_cfb128(), key, iv, NULL) &&
	       EVP_EncryptUpdate(context, object->sealed, &len, plain, sizeof(plain));
	EVP_CIPHER_CTX_free(context);
	sodium_memzero(plain, sizeof(plain));
	return done;
}

static void authenticate(struct id_object *object, const u8 key[DIGEST_LEN],
			 const struct key_name *name)
{
	crypto_auth_hmacsha256_state state;

	object->mac_len = htobe16(sizeof(object->mac));
	crypto_auth_hmacsha256_init(&state, key, DIGEST_LEN);
	crypto_auth_hmacsha256_update(&state, object->sealed, sizeof(object->sealed));
	crypto_auth_hmacsha256_update(&state, (const u8 *)name, sizeof(*name));
	crypto_auth_hmacsha256_final(&state, object->mac);
}

bool credential_make(struct credential *credential, EVP_PKEY *ek, const struct key_name *name,
		     const u8 secret[SECRET_LEN])
{
	struct {
		u8 seed[SEED_LEN], cipher[AES_LEN], mac[DIGEST_LEN];
	} keys;
	bool done;

	randombytes_buf(keys.seed, sizeof(keys.seed));
	done = encipher_seed(credential->seed, ek, keys.seed) &&
	       derive(keys.cipher, sizeof(keys.cipher), keys.seed, "STORAGE", name, sizeof(*name)) &&
	       derive(keys.mac, sizeof(keys.mac), keys.seed, "INTEGRITY", "", 0) &&
	       seal(&credential->object, keys.cipher, secret);
	if (done)
		authenticate(&credential->object, keys.mac, name);
	sodium_memzero(&keys, sizeof(keys));
	return done;
}
