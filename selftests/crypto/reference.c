// SPDX-License-Identifier: GPL-2.0
#include <err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <stdlib.h>

#include "reference.h"

#define BLOCK	16

static void must(bool worked)
{
	if (!worked)
		errx(EXIT_FAILURE, "OpenSSL failed");
}

void reference_gcm(const u8 *key, const u8 *nonce, const u8 *ad, size_t ad_len, u8 *buf, size_t len,
		   u8 *tag)
{
	EVP_CIPHER_CTX *ctx = EVP_CIPHER_CTX_new();
	int done;

	must(ctx && EVP_EncryptInit(ctx, EVP_aes_128_gcm(), key, nonce) &&
	     EVP_EncryptUpdate(ctx, NULL, &done, ad, (int)ad_len) &&
	     EVP_EncryptUpdate(ctx, buf, &done, buf, (int)len) &&
	     EVP_EncryptFinal(ctx, tag, &done) &&
	     EVP_CIPHER_CTX_ctrl(ctx, EVP_CTRL_GCM_GET_TAG, BLOCK, tag));
	EVP_CIPHER_CTX_free(ctx);
}

void reference_hkdf(u8 *out, size_t len, const char *salt, const u8 *secret, size_t secret_len,
		    const u8 *info, size_t info_len)
{
	EVP_PKEY_CTX *ctx = EVP_PKEY_CTX_new_id(EVP_PKEY_HKDF, NULL);

	must(ctx && EVP_PKEY_derive_init(ctx) > 0 &&
	     EVP_PKEY_CTX_set_hkdf_md(ctx, EVP_sha256()) > 0 &&
	     EVP_PKEY_CTX_set1_hkdf_salt(ctx, (const u8 *)salt, (int)strlen(salt)) > 0 &&
	     EVP_PKEY_CTX_set1_hkdf_key(ctx, secret, (int)secret_len) > 0 &&
	     EVP_PKEY_CTX_add1_hkdf_info(ctx, info, (int)info_len) > 0 &&
	     EVP_PKEY_derive(ctx, out, &len) > 0);
	EVP_PKEY_CTX_free(ctx);
}

void reference_x25519(u8 *out, const u8 *scalar, const u8 *point)
{
	size_t len = 32;
	EVP_PKEY *own = EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, scalar, len);
	EVP_PKEY *peer = EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, point, len);
	EVP_PKEY_CTX *ctx = EVP_PKEY_CTX_new(own, NULL);

	must(ctx && EVP_PKEY_derive_init(ctx) > 0 && EVP_PKEY_derive_set_peer(ctx, peer) > 0 &&
	     EVP_PKEY_derive(ctx, out, &len) > 0);
	EVP_PKEY_CTX_free(ctx);
	EVP_PKEY_free(peer);
	EVP_PKEY_free(own);
}

static void add(u8 *to, const u8 *from, size_t len)
{
	for (size_t i = 0; i < len && i < BLOCK; i++)
		to[i] ^= from[i];
}

/* Shift and add, dividing by x at each of the 128 steps. */
static void dot(u8 *a, const u8 *b)
{
	u64 lo = 0, hi = 0;

	for (int bit = 0; bit < 128; bit++) {
		bool odd;

		if (b[bit / 8] >> bit % 8 & 1) {
			lo ^= get_unaligned_le64(a);
			hi ^= get_unaligned_le64(a + 8);
		}
		odd = lo & 1;
		lo = lo >> 1 | hi << 63;
		hi = hi >> 1 ^ (odd ? 0xe100000000000000 : 0);
	}
	put_unaligned_le64(lo, a);
	put_unaligned_le64(hi, a + 8);
}

/* Continues from @sum, and pads with zeros. */
void reference_polyval(const u8 *key, const u8 *data, size_t len, u8 *sum)
{
	for (size_t at = 0; at < len; at += BLOCK) {
		add(sum, data + at, len - at);
		dot(sum, key);
	}
}

static void encrypt_block(const u8 *key, size_t key_len, u8 *block)
{
	EVP_CIPHER_CTX *ctx = EVP_CIPHER_CTX_new();
	const EVP_CIPHER *aes = key_len == 16 ? EVP_aes_128_ecb() : EVP_aes_256_ecb();
	int done;

	must(ctx && EVP_EncryptInit(ctx, aes, key, NULL) &&
	     EVP_EncryptUpdate(ctx, block, &done, block, BLOCK));
	EVP_CIPHER_CTX_free(ctx);
}

void reference_xctr(const u8 *key, size_t key_len, const u8 *iv, u8 *buf, size_t len)
{
	for (size_t at = 0; at < len; at += BLOCK) {
		u8 block[BLOCK] = {};

		put_unaligned_le64(at / BLOCK + 1, block);
		add(block, iv, BLOCK);
		encrypt_block(key, key_len, block);
		add(buf + at, block, len - at);
	}
}

static void add_hash(const u8 *h, const u8 *tweak, size_t tweak_len, u8 *buf, size_t len)
{
	u8 sum[BLOCK] = {}, lengths[BLOCK] = {}, last[BLOCK] = {};
	size_t rest = len % BLOCK;

	put_unaligned_le64(2 * 8 * tweak_len + 2 + (rest != 0), lengths);
	reference_polyval(h, lengths, BLOCK, sum);
	reference_polyval(h, tweak, tweak_len, sum);
	reference_polyval(h, buf + BLOCK, len - BLOCK - rest, sum);
	memcpy(last, buf + len - rest, rest);
	last[rest] = 1;
	reference_polyval(h, last, rest ? BLOCK : 0, sum);
	add(buf, sum, BLOCK);
}

void reference_hctr2(const u8 *key, size_t key_len, const u8 *tweak, size_t tweak_len, u8 *buf,
		     size_t len)
{
	u8 h[BLOCK] = {}, iv[BLOCK] = { 1 };

	encrypt_block(key, key_len, h);
	encrypt_block(key, key_len, iv);
	add_hash(h, tweak, tweak_len, buf, len);
	add(iv, buf, BLOCK);
	encrypt_block(key, key_len, buf);
	add(iv, buf, BLOCK);
	reference_xctr(key, key_len, iv, buf + BLOCK, len - BLOCK);
	add_hash(h, tweak, tweak_len, buf, len);
}
