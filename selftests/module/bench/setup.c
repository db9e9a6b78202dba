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

/* Whether the relay added an FS that would carry this session's cells to the sink. */
static bool segment_valid(const struct bench_round *round, const struct bench_svs *svs,
			  const struct hornet_setup *setup, const struct hornet_fs_payload *payload)
{
	const struct hornet_crypto *crypto = hornet_crypto_begin();
	struct hornet_sealed_fs sealed[2];
	struct hornet_fs fs;
	bool ok;

	ok = hornet_fs_retrieve(crypto, setup->forward, ARRAY_SIZE(sealed), &setup->padding,
				payload, sealed) &&
	     hornet_fs_open(crypto, &svs->keys[0], &sealed[0], &fs);
	hornet_crypto_end(crypto);
	return ok && !memcmp(fs.key, setup->forward[0].session, sizeof(fs.key)) &&
	       be32_to_cpu(fs.id) == round->relays[0].next_link &&
	       be32_to_cpu(fs.expiry) == round->expiry;
}

static int check(const struct bench_round *round, const struct bench_svs *svs,
		 union hornet_cell *cell)
{
	struct hornet_setup_cell *setup = &cell->setup;
	struct hornet_sealed_fs any_fs = {};
	struct hornet_setup_step step;
	u64 number;

	if (cell->chdr.type != HORNET_CELL_SETUP ||
	    hornet_setup_open(&bench_sink_key, round->expiry - 1, setup, &step) != HORNET_OK ||
	    hornet_setup_advance(&step, &any_fs, setup) != HORNET_OK ||
	    !hornet_is_zero(setup->payload.zero, sizeof(setup->payload.zero)))
		return -EBADMSG;
	number = get_unaligned_le64(setup->payload.out.noise1);
	if (number >= round->count ||
	    !segment_valid(round, svs, &setups[number], &setup->fs_payload))
		return -EBADMSG;
	return number;
}

const struct bench_cells bench_setups = { make, check };
