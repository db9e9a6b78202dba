// SPDX-License-Identifier: GPL-2.0
/* Data cells as a source makes them, and as a destination checks them. */
#include <linux/vmalloc.h>

#include "bench.h"

struct session {
	u32 expiry;
	struct hornet_ahdr ahdr;
	struct hornet_layers layers;
	u8 body_key[HORNET_KEY_LEN];
};

static struct session *sessions;
static u32 turn;

static void mint(const struct hornet_crypto *crypto, const struct bench_round *round,
		 const struct bench_svs *svs, u32 id, const struct hornet_hop_keys *first_keys,
		 const struct hornet_sealed_fs *first_sealed)
{
	struct hornet_sealed_fs sealed[BENCH_MAX_RELAYS + 1];
	struct hornet_hop_keys keys[BENCH_MAX_RELAYS + 1];
	struct session *session = &sessions[id];

	for (u32 hop = 0; hop <= round->relay_count; hop++) {
		bool last = hop == round->relay_count;
		struct hornet_fs fs = {
			.id = cpu_to_be32(last ? id : round->relays[hop].next_link),
			.expiry = cpu_to_be32(round->expiry),
			.action.role = last ? HORNET_ROLE_DELIVER : HORNET_ROLE_RELAY,
		};

		get_random_bytes(fs.key, sizeof(fs.key));
		memcpy(keys[hop].session, fs.key, sizeof(fs.key));
		hornet_fs_seal(crypto, &svs->keys[hop], &fs, &sealed[hop]);
	}
	if (first_keys) {
		keys[0] = *first_keys;
		sealed[0] = *first_sealed;
	}
	hornet_ahdr_create(crypto, keys, sealed, round->relay_count + 1, &session->ahdr,
			   &session->layers);
	get_random_bytes(session->body_key, sizeof(session->body_key));
	session->expiry = round->expiry;
}

void bench_data_adopt(const struct bench_round *round, const struct bench_svs *svs, u32 id,
		      const struct hornet_hop_keys *keys, const struct hornet_sealed_fs *sealed)
{
	const struct hornet_crypto *crypto = hornet_crypto_begin();

	mint(crypto, round, svs, id, keys, sealed);
	hornet_crypto_end(crypto);
}

static int make(const struct bench_round *round, const struct bench_svs *svs, u32 number,
		union hornet_cell *cell)
{
	const struct hornet_crypto *crypto = hornet_crypto_begin();
	struct hornet_body *body = &cell->data.body;
	static u64 serial;
	/* The serial keeps every cell of a session distinct, and says where the cell belongs. */
	struct hornet_head head = {
		.seq = cpu_to_be64(serial++ * BENCH_MAX_CELLS + number),
		.type = HORNET_BODY_DATA,
		.len = cpu_to_be16(HORNET_BODY_DATA_LEN),
		.frag_count = cpu_to_be16(1),
	};
	struct session *session;
	u32 id;

	/* Rounds with one session leave the others' turn where it was. */
	if (round->sessions > 1)
		turn++;
	id = round->first_session + turn % round->sessions;
	session = &sessions[id];
	if (session->expiry != round->expiry)
		mint(crypto, round, svs, id, NULL, NULL);

	cell->chdr = hornet_chdr(HORNET_CELL_DATA, 0);
	cell->data.ahdr = session->ahdr;
	memset(body->data, (u8)number, sizeof(body->data));
	hornet_body_seal(crypto, session->body_key, &head, body);
	hornet_body_unlayer(crypto, &session->layers, body);
	hornet_crypto_end(crypto);
	return 0;
}

static int check(const struct bench_round *round, const struct bench_svs *svs,
		 union hornet_cell *cell)
{
	const struct hornet_hctr2_key *sv = &svs->keys[round->relay_count];
	const struct hornet_crypto *crypto = hornet_crypto_begin();
	struct hornet_data_job job = { .cell = &cell->data };
	struct hornet_body *body = &cell->data.body;
	u32 id, number;
	bool ok;

	hornet_data_step(crypto, &sv, 1, round->expiry - 1, &job, 1);
	id = be32_to_cpu(job.fs.id);
	ok = job.verdict == HORNET_OK && id < BENCH_MAX_SESSIONS &&
	     hornet_body_open(crypto, sessions[id].body_key, body);
	hornet_crypto_end(crypto);

	number = be64_to_cpu(body->head.seq) % BENCH_MAX_CELLS;
	if (!ok || memchr_inv(body->data, (u8)number, sizeof(body->data)))
		return -EBADMSG;
	return number;
}

const struct bench_cells bench_data = { make, check };
const struct bench_cells bench_lanes = { make, check, bench_lanes_exchange };

int bench_data_init(void)
{
	sessions = vcalloc(BENCH_MAX_SESSIONS, sizeof(*sessions));
	return sessions ? 0 : -ENOMEM;
}

void bench_data_exit(void)
{
	vfree(sessions);
}
