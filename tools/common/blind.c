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

/* libsodium signs only with a key that comes from a seed, so this is RFC 8032's last step. */
void blind_sign(u8 signature[SIGNATURE_LEN], const char *label, const void *data, size_t len,
		const struct signing_key *identity, s64 time)
{
	u8 factor[KEY_LEN], scalar[KEY_LEN], nonce[KEY_LEN], blinded[KEY_LEN], challenge[KEY_LEN];
	u8 wide[crypto_hash_sha512_BYTES];
	crypto_hash_sha512_state state;

	/* That is the clamped scalar, for both curves. */
	crypto_sign_ed25519_sk_to_curve25519(scalar, identity->secret);
	blinding_factor(factor, identity->public, time);
	crypto_core_ed25519_scalar_mul(scalar, scalar, factor);
	crypto_core_ed25519_scalar_random(nonce);
	crypto_scalarmult_ed25519_base_noclamp(blinded, scalar);
	crypto_scalarmult_ed25519_base_noclamp(signature, nonce);

	crypto_hash_sha512_init(&state);
	crypto_hash_sha512_update(&state, signature, KEY_LEN);
	crypto_hash_sha512_update(&state, blinded, KEY_LEN);
	crypto_hash_sha512_update(&state, (const u8 *)label, strlen(label));
	crypto_hash_sha512_update(&state, data, len);
	crypto_hash_sha512_final(&state, wide);
	crypto_core_ed25519_scalar_reduce(challenge, wide);
	crypto_core_ed25519_scalar_mul(scalar, scalar, challenge);
	crypto_core_ed25519_scalar_add(signature + KEY_LEN, scalar, nonce);

	explicit_bzero(scalar, sizeof(scalar));
	explicit_bzero(nonce, sizeof(nonce));
}
