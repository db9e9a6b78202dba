/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A file that is encrypted under a sealed key. Each carries its key's blob, so that it
 * needs nothing but the TPM. To a version that knows no envelopes it is JSON of format 2.
 */
#ifndef HORNET_COMMON_ENVELOPE_H
#define HORNET_COMMON_ENVELOPE_H

#include "bytes.h"

#define SEALED_KEY_LEN		32
#define KEY_BLOB_MAX		1024
/* No envelope of @len bytes is longer. */
#define ENVELOPE_MAX(len)	(2 * ((size_t)(len) + KEY_BLOB_MAX + 64))

/* Only a TPM can make sense of it. */
struct key_blob {
	size_t len;
	u8 bytes[KEY_BLOB_MAX];
};

struct sealed_key {
	struct key_blob blob;
	u8 secret[SEALED_KEY_LEN];
};

static inline bool same_blob(const struct key_blob *a, const struct key_blob *b)
{
	return a->len == b->len && !memcmp(a->bytes, b->bytes, a->len);
}

bool is_envelope(const struct bytes *file);
/* Adds to @file, which the caller checks. */
void envelope_make(struct bytes *file, const struct sealed_key *key, const void *data, size_t len);
/* Two steps, which turn @file into its ciphertext and then its contents. False if it is damaged. */
bool envelope_parse(struct bytes *file, struct key_blob *blob);
bool envelope_open(struct bytes *file, const struct sealed_key *key);

#endif
