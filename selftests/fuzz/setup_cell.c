// SPDX-License-Identifier: GPL-2.0
/* A hop's step on a setup whose alpha and slot the input chooses, and the ends' checks of one. */
#include "wire.h"

static struct hornet_onion_key onion = { .secret = { 7 } };
static struct hornet_setup pending;

int LLVMFuzzerInitialize(int *argc __attribute__((unused)), char ***argv __attribute__((unused)))
{
	struct hornet_path path = { .count = 2 };

	fuzz_start();
	require(hornet_x25519_public(onion.public, onion.secret));
	for (unsigned int i = 0; i < path.count; i++)
		memcpy(path.hops[i].onion_public, onion.public, sizeof(onion.public));
	require(!hornet_setup_create(&pending, &path, &path, hornet_expiry_at(FUZZ_NOW)));
	return 0;
}

/* Make gamma right for the cell. False if no keys come of its alpha. */
static bool seal_header(struct hornet_setup_prefix *prefix)
{
	struct hornet_sphinx_header *header = &prefix->header;
	const struct hornet_crypto *crypto;
	u8 shared[HORNET_X25519_LEN];
	struct hornet_hop_keys keys;

	if (!hornet_x25519(shared, onion.secret, header->alpha))
		return false;
	require(!hornet_hop_keys_derive(&keys, shared, header->alpha, onion.public));
	crypto = hornet_crypto_begin();
	crypto->gcm_seal_once(keys.header, (u8 *)&prefix->chdr, sizeof(prefix->chdr), header->beta,
			      sizeof(header->beta), header->gamma, NULL, 0);
	hornet_crypto_end(crypto);
	return true;
}

static void check_ends(const struct hornet_setup_cell *cell)
{
	static const struct hornet_sealed_fs own_fs;
	struct hornet_setup setup = pending;
	u8 noise2[HORNET_NOISE2_LEN] = {};
	struct hornet_setup_cell reply;
	struct hornet_routes routes;

	if (!hornet_setup_reply(&cell->payload.out.reply, &cell->fs_payload, noise2, &reply))
		require(reply.prefix.chdr.type == HORNET_CELL_SETUP);

	reply = *cell;
	reply.prefix = setup.expected;
	require(hornet_setup_finish(&setup, &reply, &own_fs, &routes, noise2) == -EBADMSG);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static const struct hornet_sealed_fs fs;
	struct input input = { data, size }, damages;
	struct hornet_setup_cell cell;
	struct hornet_setup_step step;
	struct hornet_slot slot = {};
	u8 choices[4];
	bool good;
	u32 expiry;

	take_hop(&input, take_below(&input, 2), &expiry, &slot.action);
	slot.expiry = cpu_to_be32(expiry);
	slot.zero[0] = take_below(&input, 8) == 1;
	take(&input, choices, sizeof(choices));
	damages = (struct input) { choices, sizeof(choices) };
	take(&input, &cell, sizeof(cell));
	check_ends(&cell);

	memcpy(cell.prefix.header.beta, &slot, sizeof(slot));
	good = seal_header(&cell.prefix) && !slot.zero[0];
	good &= hop_allowed(expiry, slot.action, 0) || hop_allowed(expiry, slot.action, 1);
	good &= damage(&damages, &cell.prefix, sizeof(cell.prefix)) == sizeof(cell.prefix);
	require((hornet_setup_open(&onion, FUZZ_NOW, &cell, &step) == HORNET_OK) == good);
	if (good)
		require(hornet_setup_advance(&step, &fs, &cell) == HORNET_OK);
	return 0;
}
