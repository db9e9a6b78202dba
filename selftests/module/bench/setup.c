// SPDX-License-Identifier: GPL-2.0
/* Setup cells as a source makes them, and as a destination and then the source check them. */
#include "bench.h"

static struct hornet_setup setups[BENCH_MAX_SETUPS];
struct hornet_onion_key bench_sink_key;

int bench_path(const struct bench_round *round, u32 number, struct hornet_path *path)
{
	if (!number) {
		get_random_bytes(bench_sink_key.secret, sizeof(bench_sink_key.secret));
		if (!hornet_x25519_public(bench_sink_key.public, bench_sink_key.secret))
			return -EINVAL;
	}
	*path = (struct hornet_path) { .count = 2 };
	path->hops[0].onion_key_id = round->onion_key_id;
	memcpy(path->hops[0].onion_public, round->onion_public, HORNET_X25519_LEN);
	path->hops[1].onion_key_id = 1;
	memcpy(path->hops[1].onion_public, bench_sink_key.public, HORNET_X25519_LEN);
	memcpy(path->hops[1].node_id, round->sink_id, HORNET_NODE_ID_LEN);
	return 0;
}

static int make(const struct bench_round *round, const struct bench_svs *svs, u32 number,
		union hornet_cell *cell)
{
	u8 noise1[HORNET_NOISE1_LEN] = {};
	struct hornet_path path;
	int err;

	/* Nothing replies, so any path will do for the way back. */
	err = bench_path(round, number, &path) ?:
	      hornet_setup_create(&setups[number], &path, &path, round->expiry);
	if (err)
		return err;
	put_unaligned_le64(number, noise1);
	hornet_setup_cell(&setups[number], noise1, &cell->setup);
	return 0;
}

/* Take the sink's step, and then the relay's FS out. Returns the cell's number. */
static int retrieve(const struct bench_round *round, union hornet_cell *cell,
		    struct hornet_sealed_fs sealed[2])
{
	struct hornet_setup_cell *setup = &cell->setup;
	struct hornet_sealed_fs any_fs = {};
	const struct hornet_crypto *crypto;
	struct hornet_setup_step step;
	u64 number;
	bool ok;

	if (cell->chdr.type != HORNET_CELL_SETUP ||
	    hornet_setup_open(&bench_sink_key, round->expiry - 1, setup, &step) != HORNET_OK ||
	    hornet_setup_advance(&step, &any_fs, setup) != HORNET_OK ||
	    !hornet_is_zero(setup->payload.zero, sizeof(setup->payload.zero)))
		return -EBADMSG;
	number = get_unaligned_le64(setup->payload.out.noise1);
	if (number >= round->count)
		return -EBADMSG;

	crypto = hornet_crypto_begin();
	ok = hornet_fs_retrieve(crypto, setups[number].forward, 2, &setups[number].padding,
				&setup->fs_payload, sealed);
	hornet_crypto_end(crypto);
	return ok ? number : -EBADMSG;
}

/* The relay must have added an FS that would carry this session's cells to the sink. */
static int check(const struct bench_round *round, const struct bench_svs *svs,
		 union hornet_cell *cell)
{
	const struct hornet_crypto *crypto;
	struct hornet_sealed_fs sealed[2];
	struct hornet_fs fs;
	int number;
	bool ok;

	number = retrieve(round, cell, sealed);
	if (number < 0)
		return number;
	crypto = hornet_crypto_begin();
	ok = hornet_fs_open(crypto, &svs->keys[0], &sealed[0], &fs);
	hornet_crypto_end(crypto);
	if (!ok || memcmp(fs.key, setups[number].forward[0].session, sizeof(fs.key)) ||
	    be32_to_cpu(fs.id) != round->relays[0].next_link ||
	    be32_to_cpu(fs.expiry) != round->expiry)
		return -EBADMSG;
	return number;
}

/* The session's data cells will show whether the FS is good. */
static int adopt(const struct bench_round *round, const struct bench_svs *svs,
		 union hornet_cell *cell)
{
	struct hornet_sealed_fs sealed[2];
	int number = retrieve(round, cell, sealed);

	if (number >= 0)
		bench_data_adopt(round, svs, round->first_session + number, setups[number].forward,
				 sealed);
	return number;
}

const struct bench_cells bench_setups = { make, check };
const struct bench_cells bench_sessions = { make, adopt };
