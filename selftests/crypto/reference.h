/* SPDX-License-Identifier: GPL-2.0 */
/* Support for crypto_test. The reference functions share no code with the back ends. */
#ifndef SELFTESTS_CRYPTO_REFERENCE_H
#define SELFTESTS_CRYPTO_REFERENCE_H

#include "crypto/backend.h"

/* The wide back ends, with each instruction replaced by its 128-bit form. */
extern const struct hornet_backend lanes256, lanes512;

void reference_gcm(const u8 *key, const u8 *nonce, const u8 *ad, size_t ad_len, u8 *buf, size_t len,
		   u8 *tag);
void reference_hkdf(u8 *out, size_t len, const char *salt, const u8 *secret, size_t secret_len,
		    const u8 *info, size_t info_len);
void reference_x25519(u8 *out, const u8 *scalar, const u8 *point);

/* OpenSSL lacks these, so they follow the paper bit by bit, on OpenSSL's AES. */
void reference_polyval(const u8 *key, const u8 *data, size_t len, u8 *sum);
void reference_xctr(const u8 *key, size_t key_len, const u8 *iv, u8 *buf, size_t len);
void reference_hctr2(const u8 *key, size_t key_len, const u8 *tweak, size_t tweak_len, u8 *buf,
		     size_t len);

#endif
