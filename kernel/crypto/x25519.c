// SPDX-License-Identifier: GPL-2.0 OR MIT
/* X25519 (RFC 7748), from the kernel's library or libsodium. */
#include "crypto.h"

#ifdef __KERNEL__

#include <crypto/curve25519.h>

bool hornet_x25519(u8 *out, const u8 *scalar, const u8 *point)
{
	return curve25519(out, scalar, point);
}

bool hornet_x25519_public(u8 *out, const u8 *scalar)
{
	return curve25519_generate_public(out, scalar);
}

#else

bool hornet_x25519(u8 *out, const u8 *scalar, const u8 *point)
{
	u8 result[HORNET_X25519_LEN] = {};
	/* libsodium uses its output as scratch space, and @out may be one of the inputs. */
	bool valid = !crypto_scalarmult_curve25519(result, scalar, point);

	memcpy(out, result, sizeof(result));
	memzero_explicit(result, sizeof(result));
	return valid;
}

/* The kernel refuses a scalar that was never set, so the tools do too. */
bool hornet_x25519_public(u8 *out, const u8 *scalar)
{
	return !hornet_is_zero(scalar, HORNET_X25519_LEN) &&
	       !crypto_scalarmult_curve25519_base(out, scalar);
}

#endif
