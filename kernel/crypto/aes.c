// SPDX-License-Identifier: GPL-2.0 OR MIT

/* OpenSSL 3 prefers EVP, whose contexts are allocated and cannot be shared or just wiped. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "aes.h"

#ifdef __KERNEL__

void hornet_aes_setkey(struct hornet_aes *aes, const u8 *raw, size_t len)
{
	WARN_ON_ONCE(hornet_library_aes_setkey(&aes->key, raw, len));
}

void hornet_aes_encrypt(const struct hornet_aes *aes, u8 *out, const u8 *in)
{
	aes_encrypt(&aes->key, out, in);
}

void hornet_aes_decrypt(const struct hornet_aes *aes, u8 *out, const u8 *in)
{
	aes_decrypt(&aes->key, out, in);
}

#else

void hornet_aes_setkey(struct hornet_aes *aes, const u8 *raw, size_t len)
{
	AES_set_encrypt_key(raw, (int)len * 8, &aes->forward);
	AES_set_decrypt_key(raw, (int)len * 8, &aes->inverse);
}

void hornet_aes_encrypt(const struct hornet_aes *aes, u8 *out, const u8 *in)
{
	AES_encrypt(in, out, &aes->forward);
}

void hornet_aes_decrypt(const struct hornet_aes *aes, u8 *out, const u8 *in)
{
	AES_decrypt(in, out, &aes->inverse);
}

#endif
