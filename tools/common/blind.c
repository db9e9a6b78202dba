// SPDX-License-Identifier: GPL-2.0
#include "blind.h"

#define BLIND_LABEL	"hornet-v1 blind"

static void blinding_factor(u8 factor[KEY_LEN], const u8 *identity, s64 time)
{
	u8 input[sizeof(BLIND_LABEL) - 1 + IDENTITY_LEN + sizeof(__be64)];
	u8 *end = mempcpy(input, BLIND_LABEL, sizeof(BLIND_LABEL) - 1);
	u8 wide[crypto_hash_sha512_BYTES];

	put_unaligned_be64(time / DAY, mempcpy(end, identity, IDENTITY_LEN));
	crypto_hash_sha512(wide, input, sizeof(input));
	crypto_core_ed25519_scalar_reduce(factor, wide);
}

bool blind_key(u8 blinded[KEY_LEN], const u8 identity[IDENTITY_LEN], s64 time)
{
	u8 factor[KEY_LEN];

	blinding_factor(factor, identity, time);
	return !crypto_scalarmult_ed25519_noclamp(blinded, factor, identity);
}
