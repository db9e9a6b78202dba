// SPDX-License-Identifier: MIT
/* Identities as text: base32 of key, checksum and version, then ".anon". */
#include <assert.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include <sodium.h>

#include "hornet.h"

#define VERSION		1
#define DIGITS		56
#define DIGIT_BITS	5

static const char alphabet[] = "abcdefghijklmnopqrstuvwxyz234567";
static const char suffix[] = ".anon";

struct name {
	unsigned char key[HORNET_ADDR_LEN];
	unsigned char checksum[2];
	unsigned char version;
};

static_assert(sizeof(struct name) * 8 / DIGIT_BITS == DIGITS, "a name needs no padding");
static_assert(DIGITS + sizeof(suffix) == HORNET_IDENTITY_STRLEN, "the header gives the size");

static void checksum(const struct name *name, unsigned char sum[2])
{
	static const unsigned char label[] = "hornet-v1 identity";
	unsigned char hash[crypto_hash_sha256_BYTES];
	crypto_hash_sha256_state state;

	crypto_hash_sha256_init(&state);
	crypto_hash_sha256_update(&state, label, sizeof(label) - 1);
	crypto_hash_sha256_update(&state, name->key, sizeof(name->key));
	crypto_hash_sha256_update(&state, &name->version, sizeof(name->version));
	crypto_hash_sha256_final(&state, hash);
	memcpy(sum, hash, 2);
}

/* tolower() would follow the caller's locale, and in some 'I' is not the capital of 'i'. */
static int lower(char c)
{
	return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static bool is_suffix(const char *text)
{
	for (const char *c = suffix; *c; c++)
		if (lower(*text++) != *c)
			return false;
	return !strcmp(text, "") || !strcmp(text, ".");
}

int hornet_identity_parse(const char *text, unsigned char identity[HORNET_ADDR_LEN])
{
	struct name name = {};
	unsigned char *out = (unsigned char *)&name;
	unsigned int count = 0;
	unsigned char sum[2];
	uint32_t bits = 0;

	for (int i = 0; i < DIGITS; i++) {
		const char *digit = memchr(alphabet, lower(text[i]), sizeof(alphabet) - 1);

		if (!digit)
			return -EINVAL;
		bits = bits << DIGIT_BITS | (uint32_t)(digit - alphabet);
		count += DIGIT_BITS;
		if (count >= 8) {
			count -= 8;
			*out++ = bits >> count;
		}
	}
	if (!is_suffix(text + DIGITS))
		return -EINVAL;

	/* The checksum comes first, so that a typing error is not taken for a later version. */
	checksum(&name, sum);
	if (memcmp(sum, name.checksum, sizeof(sum)) != 0)
		return -EBADMSG;
	if (name.version != VERSION)
		return name.version > VERSION ? -EPROTO : -EINVAL;

	memcpy(identity, name.key, sizeof(name.key));
	return 0;
}

void hornet_identity_format(const unsigned char identity[HORNET_ADDR_LEN],
			    char text[HORNET_IDENTITY_STRLEN])
{
	struct name name = { .version = VERSION };
	const unsigned char *in = (const unsigned char *)&name;
	unsigned int count = 0;
	uint32_t bits = 0;

	memcpy(name.key, identity, sizeof(name.key));
	checksum(&name, name.checksum);
	for (int i = 0; i < DIGITS; i++) {
		if (count < DIGIT_BITS) {
			bits = bits << 8 | *in++;
			count += 8;
		}
		count -= DIGIT_BITS;
		text[i] = alphabet[bits >> count & ((1U << DIGIT_BITS) - 1)];
	}
	memcpy(text + DIGITS, suffix, sizeof(suffix));
}
