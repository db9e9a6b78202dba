// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A hop's step on a Sphinx header, and on the rest of a setup cell. */
#include "wire.h"

int hornet_hop_keys_derive(struct hornet_hop_keys *keys, const u8 *shared, const u8 *alpha,
			   const u8 *onion_public)
{
	u8 info[2 * HORNET_X25519_LEN];

	/* Several alphas give one secret, and each must be a different setup. */
	memcpy(info, alpha, HORNET_X25519_LEN);
	memcpy(info + HORNET_X25519_LEN, onion_public, HORNET_X25519_LEN);
	return hornet_hkdf(keys, sizeof(*keys), "hornet-v1 sphinx", shared, HORNET_X25519_LEN, info,
			   sizeof(info));
}

static enum hornet_verdict agree(const struct hornet_onion_key *key, const u8 *alpha,
				 struct hornet_hop_keys *keys)
{
	enum hornet_verdict verdict = HORNET_OK;
	u8 shared[HORNET_X25519_LEN];

	if (!hornet_x25519(shared, key->secret, alpha))
		verdict = HORNET_BAD_ALPHA;
	else if (hornet_hop_keys_derive(keys, shared, alpha, key->public))
		verdict = HORNET_BAD_MAC;
	memzero_explicit(shared, sizeof(shared));
	return verdict;
}

enum hornet_verdict hornet_sphinx_open(const struct hornet_onion_key *key, u32 now,
				       struct hornet_setup_prefix *prefix,
				       struct hornet_setup_step *step)
{
	struct hornet_sphinx_header *header = &prefix->header;
	const struct hornet_crypto *crypto;
	enum hornet_verdict verdict;
	u8 tail[HORNET_BLOCK_LEN];
	bool ok;

	verdict = agree(key, header->alpha, &step->keys);
	if (verdict != HORNET_OK)
		return verdict;

	crypto = hornet_crypto_begin();
	ok = crypto->gcm_open_once(step->keys.header, (u8 *)&prefix->chdr, sizeof(prefix->chdr),
				   header->beta, sizeof(header->beta), header->gamma, tail,
				   sizeof(tail));
	hornet_crypto_end(crypto);
	if (!ok)
		return HORNET_BAD_MAC;

	memcpy(&step->slot, header->beta, HORNET_BLOCK_LEN);
	memmove(header->beta, header->beta + HORNET_BLOCK_LEN, HORNET_ONION_LEN - HORNET_BLOCK_LEN);
	memcpy(header->beta + HORNET_ONION_LEN - HORNET_BLOCK_LEN, tail, HORNET_BLOCK_LEN);

	if (!hornet_is_zero(step->slot.zero, sizeof(step->slot.zero)))
		return HORNET_BAD_ACTION;
	return hornet_check_hop(step->slot.action, step->slot.action.flags & HORNET_FLAG_CIRCUIT,
				be32_to_cpu(step->slot.expiry), now);
}

enum hornet_verdict hornet_sphinx_advance(const struct hornet_setup_step *step,
					  struct hornet_setup_prefix *prefix)
{
	struct hornet_sphinx_header *header = &prefix->header;
	u8 alpha[HORNET_X25519_LEN];

	if (step->slot.action.role != HORNET_ROLE_RELAY)
		return HORNET_OK;

	if (!hornet_x25519(alpha, step->keys.blind, header->alpha))
		return HORNET_BAD_ALPHA;
	memcpy(header->alpha, alpha, sizeof(alpha));
	memcpy(header->gamma, step->slot.next_gamma, sizeof(header->gamma));
	prefix->chdr.onion_key_id = step->slot.next_onion_key_id;
	return HORNET_OK;
}

enum hornet_verdict hornet_setup_open(const struct hornet_onion_key *key, u32 now,
				      struct hornet_setup_cell *cell,
				      struct hornet_setup_step *step)
{
	return hornet_sphinx_open(key, now, &cell->prefix, step);
}

enum hornet_verdict hornet_setup_advance(const struct hornet_setup_step *step,
					 const struct hornet_sealed_fs *fs,
					 struct hornet_setup_cell *cell)
{
	const struct hornet_crypto *crypto = hornet_crypto_begin();

	hornet_fs_add(crypto, step->keys.fs_payload, fs, &cell->fs_payload);
	crypto->hctr2_encrypt_once(step->keys.payload, NULL, 0, (u8 *)&cell->payload,
				   sizeof(cell->payload));
	hornet_crypto_end(crypto);
	return hornet_sphinx_advance(step, &cell->prefix);
}
