// SPDX-License-Identifier: GPL-2.0
/* A hop, with no memory and a clock that stands still. */
#include "cases.h"

void load_sv(struct node *node, const json_t *vector)
{
	u8 sv[HORNET_SV_LEN];

	LOAD(sv, vector, "sv");
	hornet_hctr2_setkey(&node->sv, sv, sizeof(sv));
	node->id = number(vector, "id");
}

struct hornet_sealed_fs make_fs(const struct node *node, const u8 *key, u8 role, u8 flags)
{
	struct hornet_fs fs = {
		.id = cpu_to_be32(node->id),
		.expiry = cpu_to_be32(hornet_expiry_at(NOW)),
		.action = { flags, role },
	};
	struct hornet_sealed_fs sealed;

	memcpy(fs.key, key, sizeof(fs.key));
	hornet_fs_seal(crypto, &node->sv, &fs, &sealed);
	return sealed;
}

struct hornet_setup_step setup_hop(const struct node *node, struct hornet_setup_cell *cell)
{
	struct hornet_setup_step step;
	struct hornet_sealed_fs fs;

	CHECK(hornet_setup_open(&node->onion, NOW, cell, &step) == HORNET_OK);
	fs = make_fs(node, step.keys.session, step.slot.action.role, step.slot.action.flags);
	CHECK(hornet_setup_advance(&step, &fs, cell) == HORNET_OK);
	return step;
}

void data_hop(const struct node *node, struct hornet_data_cell *cell, bool last)
{
	const struct hornet_hctr2_key *sv = &node->sv;
	struct hornet_data_job job = { .cell = cell };

	hornet_data_step(crypto, &sv, 1, NOW, &job, 1);
	CHECK(job.verdict == HORNET_OK && be32_to_cpu(job.fs.id) == node->id);
	CHECK(job.fs.action.role == (last ? HORNET_ROLE_DELIVER : HORNET_ROLE_RELAY));
}
