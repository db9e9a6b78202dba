/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An identity's key for one day. Whoever knows the identity can compute it, and
 * nobody can go back from it or link two of them. Its signatures are Ed25519's.
 */
#ifndef HORNET_COMMON_BLIND_H
#define HORNET_COMMON_BLIND_H

#include "signature.h"

/* False if @identity is no key. */
bool blind_key(u8 blinded[KEY_LEN], const u8 identity[IDENTITY_LEN], s64 time);
/* As signature_make(), under that key. */
void blind_sign(u8 signature[SIGNATURE_LEN], const char *label, const void *data, size_t len,
		const struct signing_key *identity, s64 time);

#endif
