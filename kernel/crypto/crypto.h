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
/* The text of a link's packet. */
#define HORNET_SEALED_LEN	1368

/* The most messages in a group. Their expanded keys must fit in one stack frame. */
#define HORNET_GROUP		4
#define HORNET_GROUP_UNIT	256
#define HORNET_PAIR_LEN		32

/*
 * A prepared key serves both the chosen back end and the portable one, since
 * any section may find the FPU busy. It owns no other memory, is read-only once
 * set, and is disposed of by wiping it.
 */
struct hornet_gcm_key {
#ifdef HORNET_VECTOR
	struct hornet_vector_key vector;
#endif
	struct hornet_portable_gcm portable;
};

struct hornet_hctr2_key {
#ifdef HORNET_VECTOR
	struct hornet_vector_hctr2 vector;
#endif
	struct hornet_portable_hctr2 portable;
};

/*
 * One message of a group. The plaintext goes to @out, which may be @in or lie
 * before it, even over @ad and @tag. Afterwards, the rest of @in holds garbage.
 */
struct hornet_gcm_job {
	const u8 *key, *ad, *tag;
	u8 *in, *out, *stream;
};

/*
 * A back end. All work is in place, on buffers of any alignment. HCTR2 takes 16
 * bytes or more. After a failed open, @buf holds garbage.
 *
 * The "once" operations take a raw AES-128 key. Those of GCM use the zero nonce
 * and a @len that is a multiple of 16, and also write the @stream_len bytes (a
 * multiple of 16, or none) of key stream that follow the message's to @stream.
 *
 * The last three take a group of 1 to HORNET_GROUP messages that do not overlap,
 * and work on them side by side. None takes a tweak.
 */
struct hornet_crypto {
	const char *name;

	void (*gcm_seal)(const struct hornet_gcm_key *key, const u8 *nonce, const u8 *ad,
			 size_t ad_len, u8 *buf, size_t len, u8 *tag);
	bool (*gcm_open)(const struct hornet_gcm_key *key, const u8 *nonce, const u8 *ad,
			 size_t ad_len, u8 *buf, size_t len, const u8 *tag);
	/* The same, on 16 bytes of associated data, HORNET_SEALED_LEN of text, and the tag. */
	void (*gcm_seal_packet)(const struct hornet_gcm_key *key, const u8 *nonce, u8 *packet);
	bool (*gcm_open_packet)(const struct hornet_gcm_key *key, const u8 *nonce, u8 *packet);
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

	/* As gcm_open_once(). Bit i of the result is set if message i is authentic. */
	unsigned int (*gcm_open_group)(const struct hornet_gcm_job *jobs, unsigned int count,
				       size_t ad_len, size_t len, size_t stream_len);
	/* As hctr2_decrypt(), from HORNET_PAIR_LEN bytes at each @in to another place. */
	void (*hctr2_decrypt_pairs)(const struct hornet_hctr2_key *key, const u8 *const *in,
				    u8 *const *out, unsigned int count);
	/* As hctr2_encrypt_once(), where @len is a multiple of HORNET_GROUP_UNIT. */
	void (*hctr2_encrypt_group)(const u8 *const *keys, u8 *const *bufs, unsigned int count,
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
