/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What the files of crypto/, and their tests, share among themselves. */
#ifndef HORNET_CRYPTO_BACKEND_H
#define HORNET_CRYPTO_BACKEND_H

#include "crypto.h"

/* Each "setkey" fills in only its own back end's part of the key. */
struct hornet_backend {
	struct hornet_crypto ops;
	unsigned int needs;		/* HORNET_CPU_* */
	void (*gcm_setkey)(struct hornet_gcm_key *key, const u8 *raw);
	void (*hctr2_setkey)(struct hornet_hctr2_key *key, const u8 *raw, size_t len);
};

extern const struct hornet_backend hornet_portable, hornet_aesni, hornet_vaes256, hornet_vaes512;
extern const struct hornet_backend hornet_armv8;

/* Fastest first, and ended by NULL. */
extern const struct hornet_backend *const hornet_backends[];

/* Choose the first of @backends that is called @name, if given, runs here and answers rightly. */
int hornet_crypto_choose(const struct hornet_backend *const *backends, const char *name);

/* Call it inside a section that allows @backend, and from one thread at a time. */
bool hornet_known_answers(const struct hornet_backend *backend);

int hornet_hkdf_init(void);
void hornet_hkdf_exit(void);

#endif
