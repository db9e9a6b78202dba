/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What each kind of back end keeps in a prepared key. Nothing outside crypto/ looks inside. */
#ifndef HORNET_CRYPTO_KEYS_H
#define HORNET_CRYPTO_KEYS_H

#include "aes.h"
#include "polyval.h"

struct hornet_portable_gcm {
#ifdef HORNET_LIBRARY_GCM
	struct aes_gcm_key library;
#else
	struct hornet_aes aes;
	struct hornet_gf128 h;		/* GHASH's key, in POLYVAL's field */
#endif
};

struct hornet_portable_hctr2 {
	struct hornet_aes aes;
	struct polyval_key h;
	u8 l[AES_BLOCK_SIZE];
};

#ifdef HORNET_VECTOR

#define HORNET_MAX_ROUNDS	14
#define HORNET_POWERS		16
#define HORNET_MAX_LANES	4

/* The same for every vector width. */
struct hornet_vector_key {
	/* H^16 down to H, and then room for a load that starts at H to end in. */
	u8 powers[HORNET_POWERS + HORNET_MAX_LANES][AES_BLOCK_SIZE];
	/* The sum of each power's two halves, for Karatsuba's middle product. */
	u8 halves[HORNET_POWERS + HORNET_MAX_LANES][AES_BLOCK_SIZE];
	u8 round_keys[HORNET_MAX_ROUNDS + 1][AES_BLOCK_SIZE];
	unsigned int rounds;
};

struct hornet_vector_hctr2 {
	struct hornet_vector_key key;
	u8 l[AES_BLOCK_SIZE];
};

#endif

#endif
