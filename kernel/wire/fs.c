// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Forwarding segments, and the payload that collects them during a setup. */
#include "wire.h"

/* What survives of a payload when a hop adds its block. */
#define KEPT_LEN	(HORNET_ONION_LEN - HORNET_BLOCK_LEN)

void hornet_fs_seal(const struct hornet_crypto *crypto, const struct hornet_hctr2_key *sv,
		    const struct hornet_fs *fs, struct hornet_sealed_fs *sealed)
{
	memcpy(sealed, fs, sizeof(*sealed));
	crypto->hctr2_encrypt(sv, NULL, 0, sealed->bytes, sizeof(*sealed));
}

bool hornet_fs_open(const struct hornet_crypto *crypto, const struct hornet_hctr2_key *sv,
		    const struct hornet_sealed_fs *sealed, struct hornet_fs *fs)
{
	memcpy(fs, sealed, sizeof(*fs));
	crypto->hctr2_decrypt(sv, NULL, 0, (u8 *)fs, sizeof(*fs));
	return hornet_is_zero(fs->zero, sizeof(fs->zero));
}

void hornet_fs_add(const struct hornet_crypto *crypto, const u8 key[HORNET_KEY_LEN],
		   const struct hornet_sealed_fs *fs, struct hornet_fs_payload *payload)
{
	memmove(payload->sealed + sizeof(*fs), payload, KEPT_LEN);
	memcpy(payload->sealed, fs, sizeof(*fs));
	crypto->gcm_seal_once(key, NULL, 0, payload->sealed, sizeof(payload->sealed), payload->tag,
			      NULL, 0);
}

bool hornet_fs_retrieve(const struct hornet_crypto *crypto, const struct hornet_hop_keys *keys,
			unsigned int count, const struct hornet_fs_payload *initial,
			const struct hornet_fs_payload *payload, struct hornet_sealed_fs *fses)
{
	static const struct hornet_sealed_fs any_fs;
	u8 dropped[HORNET_MAX_HOPS][HORNET_BLOCK_LEN];
	struct hornet_fs_payload state = *initial;
	u8 *bytes = (u8 *)&state;
	bool ok = true;

	/* No FS or tag reaches the last block within seven hops, so any FS will do here. */
	for (unsigned int i = 0; i < count; i++) {
		memcpy(dropped[i], bytes + KEPT_LEN, HORNET_BLOCK_LEN);
		hornet_fs_add(crypto, keys[i].fs_payload, &any_fs, &state);
	}

	/* No early exit: the time taken must not tell which hop's block was altered. */
	state = *payload;
	for (unsigned int i = count; i--;) {
		ok &= crypto->gcm_open_once(keys[i].fs_payload, NULL, 0, state.sealed,
					    sizeof(state.sealed), state.tag, NULL, 0);
		memcpy(&fses[i], state.sealed, sizeof(fses[i]));
		memmove(bytes, bytes + HORNET_BLOCK_LEN, KEPT_LEN);
		memcpy(bytes + KEPT_LEN, dropped[i], HORNET_BLOCK_LEN);
	}
	ok &= !crypto_memneq(&state, initial, sizeof(state));

	memzero_explicit(dropped, sizeof(dropped));
	memzero_explicit(&state, sizeof(state));
	return ok;
}
