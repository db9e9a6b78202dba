/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * What an AHDR and a Sphinx header have in common. A hop decrypts beta and
 * appends one block of key stream, so the end of the last hop's beta is fixed
 * by the earlier hops' keys. The source works out that filler in advance.
 */
#ifndef HORNET_WIRE_ONION_H
#define HORNET_WIRE_ONION_H

#include "format.h"

/*
 * Make the plaintext of the last of @count hops' betas, @len bytes long: random,
 * then whatever encrypts to the filler. The hops' keys lie @stride bytes apart.
 */
void hornet_onion_innermost(const struct hornet_crypto *crypto, const u8 *keys, size_t stride,
			    unsigned int count, u8 *plain, size_t len);

#endif
