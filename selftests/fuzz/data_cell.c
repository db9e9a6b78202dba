// SPDX-License-Identifier: GPL-2.0
/* A packet's way through a hop: only an untouched header passes, and only an untouched body opens. */
#include "wire.h"

static struct hornet_hctr2_key sv;
static struct hornet_gcm_key link_key;

int LLVMFuzzerInitialize(int *argc __attribute__((unused)), char ***argv __attribute__((unused)))
{
	static const u8 secret[HORNET_SV_LEN] = { 1 };

	fuzz_start();
	hornet_hctr2_setkey(&sv, secret, sizeof(secret));
	hornet_gcm_setkey(&link_key, secret);
	return 0;
}

static void check_head(const struct hornet_head *head)
{
	unsigned int index = be16_to_cpu(head->frag_index), len = be16_to_cpu(head->len);

	if (!hornet_head_valid(head, HORNET_BODY_DATA_LEN))
		return;
	require(len <= HORNET_BODY_DATA_LEN && index * HORNET_BODY_DATA_LEN + len <= 65507);
	require(head->type != HORNET_BODY_DATA || index < be16_to_cpu(head->frag_count));
}

static void check_link(const struct hornet_crypto *crypto, struct input *input,
		       struct hornet_packet packet)
{
	struct hornet_packet_job job = { &packet, &link_key, false };
	bool intact;

	hornet_packets_seal(crypto, &job, 1);
	intact = damage(input, &packet, sizeof(packet)) == sizeof(packet);
	hornet_packets_open(crypto, &job, 1);
	require(job.ok == intact);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	const struct hornet_crypto *crypto = hornet_crypto_begin();
	const struct hornet_hctr2_key *svs[] = { &sv };
	struct input input = { data, size };
	struct hornet_packet packet = {};
	struct hornet_data_cell *cell = &packet.cell.data;
	struct hornet_data_job job = { .cell = cell };
	struct hornet_head head, sealed_head;
	struct hornet_hop_keys keys = {};
	struct hornet_sealed_fs sealed;
	struct hornet_layers layers;
	struct hornet_fs fs = {};
	size_t damaged;
	u32 expiry;

	take(&input, &head, sizeof(head));
	check_head(&head);
	take_hop(&input, 0, &expiry, &fs.action);
	take(&input, keys.session, sizeof(keys.session));
	take(&input, &packet.header, sizeof(packet.header));
	fs.expiry = cpu_to_be32(expiry);
	memcpy(fs.key, keys.session, sizeof(fs.key));

	cell->chdr = hornet_chdr(HORNET_CELL_DATA, 0);
	hornet_fs_seal(crypto, &sv, &fs, &sealed);
	hornet_ahdr_create(crypto, &keys, &sealed, 1, &cell->ahdr, &layers);
	sealed_head = head;
	sealed_head.len = cpu_to_be16(be16_to_cpu(head.len) % (HORNET_BODY_DATA_LEN + 1));
	hornet_body_seal(crypto, keys.tag, &sealed_head, &cell->body);
	hornet_body_unlayer(crypto, &layers, &cell->body);
	check_link(crypto, &input, packet);

	damaged = damage(&input, cell, sizeof(*cell));
	hornet_data_step(crypto, svs, 1, FUZZ_NOW, &job, 1);
	require((job.verdict == HORNET_OK) == (hop_allowed(expiry, fs.action, 0) &&
					       damaged >= offsetof(struct hornet_data_cell, body)));
	if (job.verdict == HORNET_OK)
		require(hornet_body_open(crypto, keys.tag, &cell->body) ==
			(damaged == sizeof(*cell)));

	/* And bytes that nobody sealed. */
	take(&input, cell, sizeof(*cell));
	hornet_data_step(crypto, svs, 1, FUZZ_NOW, &job, 1);
	require(job.verdict != HORNET_OK);
	hornet_crypto_end(crypto);
	return 0;
}
