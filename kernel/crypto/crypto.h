/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* AES-128-GCM and HCTR2 for keys that change with every cell, HKDF and X25519. */
#ifndef HORNET_CRYPTO_H
#define HORNET_CRYPTO_H

#include "env.h"
#include "keys.h"

#define HORNET_KEY_LEN		16
#define HORNET_TAG_LEN		16
#define HORNET_NONCE_LEN	12
#define HORNET_X25519_LEN	32

/*
 * A prepared key serves both the chosen back end and the portable one, since
 * any section may find the FPU busy. It owns no other memory, is read-only once
 * set, and is disposed of by wiping it.
 */
struct hornet_gcm_key {
#ifdef __x86_64__
	struct hornet_vector_key vector;
#endif
	struct hornet_portable_gcm portable;
};

struct hornet_hctr2_key {
#ifdef __x86_64__
	struct hornet_vector_hctr2 vector;
#endif
	struct hornet_portable_hctr2 portable;
};

/*
 * A back end. All work is in place, on buffers of any alignment. HCTR2 takes 16
 * bytes or more. After a failed open, @buf holds garbage.
 *
 * The "once" operations take a raw AES-128 key. Those of GCM use the zero nonce
 * and a @len that is a multiple of 16, and also write the @stream_len bytes (a
 * multiple of 16, or none) of key stream that follow the message's to @stream.
 */
struct hornet_crypto {
	const char *name;

	void (*gcm_seal)(const struct hornet_gcm_key *key, const u8 *nonce, const u8 *ad,
			 size_t ad_len, u8 *buf, size_t len, u8 *tag);
	bool (*gcm_open)(const struct hornet_gcm_key *key, const u8 *nonce, const u8 *ad,
			 size_t ad_len, u8 *buf, size_t len, const u8 *tag);
	void (*gcm_seal_once)(const u8 *key, const u8 *ad, size_t ad_len, u8 *buf, size_t len,
			      u8 *tag, u8 *stream, size_t stream_len);
	bool (*gcm_open_once)(const u8 *key, const u8 *ad, size_t ad_len, u8 *buf, size_t len,
			      const u8 *tag, u8 *stream, size_t stream_len);

	void (*hctr2_encrypt)(const struct hornet_hctr2_key *key, const u8 *tweak,
			      size_t tweak_len, u8 *buf, size_t len);
	void (*hctr2_decrypt)(const struct hornet_hctr2_key *key, const u8 *tweak,
			      size_t tweak_len, u8 *buf, size_t len);
	void (*hctr2_encrypt_once)(const u8 *key, const u8 *tweak, size_t tweak_len, u8 *buf,
				   size_t len);
	void (*hctr2_decrypt_once)(const u8 *key, const u8 *tweak, size_t tweak_len, u8 *buf,
				   size_t len);
};

/*
 * Choose the back end called @name, or with NULL the fastest that this CPU has.
 * Each, the portable one included, must first pass a known-answer test. Call it
 * before any key is prepared. Returns -ENOENT for an unknown name, -ENODEV if
 * the CPU lacks the instructions, and -EBADMSG for a wrong answer.
 */
int hornet_crypto_init(const char *name);
void hornet_crypto_exit(void);
const char *hornet_crypto_name(void);

/* A section in which the returned back end may be used. It must not sleep. */
const struct hornet_crypto *hornet_crypto_begin(void);
void hornet_crypto_end(const struct hornet_crypto *crypto);

/* The rest is for process context, outside any section. */
void hornet_gcm_setkey(struct hornet_gcm_key *key, const u8 raw[HORNET_KEY_LEN]);
/* @len is 16 or 32. */
void hornet_hctr2_setkey(struct hornet_hctr2_key *key, const u8 *raw, size_t len);

/* HKDF-SHA-256, with the text of @label as the salt. */
int __must_check hornet_hkdf(void *out, size_t len, const char *label, const void *secret,
			     size_t secret_len, const void *info, size_t info_len);

/* Clamps @scalar, and returns false if the result is all zero. */
bool __must_check hornet_x25519(u8 *out, const u8 *scalar, const u8 *point);
bool __must_check hornet_x25519_public(u8 *out, const u8 *scalar);

#endif
