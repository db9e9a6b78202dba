// SPDX-License-Identifier: GPL-2.0
/* Batches of every size, in which good and bad cells, and old and new SVs, are mixed. */
#include "cases.h"

#define ROUNDS	8

static struct hornet_hctr2_key svs[3];		/* the relay lacks the last */

/* A cell, and what the step must make of it. */
struct trial {
	struct hornet_data_cell cell, next;
	struct hornet_fs fs;
	unsigned int sv;
	enum hornet_verdict verdict;
};

/* @next comes from the operations on one message, which the vectors cover. */
static void make_trial(struct trial *trial, bool may_be_bad)
{
	unsigned int fault = may_be_bad ? randombytes_uniform(8) : 8;
	struct hornet_ahdr *ahdr = &trial->cell.ahdr;
	u8 stream[HORNET_BLOCK_LEN + HORNET_KEY_LEN];

	trial->fs = (struct hornet_fs) {
		.id = cpu_to_be32(randombytes_random()),
		.expiry = cpu_to_be32(hornet_expiry_at(fault == 0 ? NOW - 3600 : NOW)),
		.action.role = HORNET_ROLE_RELAY,
	};
	trial->sv = fault == 1 ? 2 : randombytes_uniform(2);
	trial->verdict = fault == 0 ? HORNET_EXPIRED : fault == 1 ? HORNET_BAD_FS :
			 fault == 2 ? HORNET_BAD_MAC : HORNET_OK;
	randombytes_buf(trial->fs.key, sizeof(trial->fs.key));
	randombytes_buf(&trial->cell, sizeof(trial->cell));
	trial->cell.chdr = hornet_chdr(HORNET_CELL_DATA, 0);
	hornet_fs_seal(crypto, &svs[trial->sv], &trial->fs, &ahdr->fs);

	trial->next = trial->cell;
	memcpy(&trial->next.ahdr, ahdr->beta, sizeof(ahdr->beta));
	crypto->gcm_seal_once(trial->fs.key, (u8 *)&trial->cell,
			      offsetof(struct hornet_data_cell, ahdr.gamma), ahdr->beta,
			      sizeof(ahdr->beta), ahdr->gamma, stream, sizeof(stream));
	memcpy((u8 *)&trial->next.ahdr + sizeof(ahdr->beta), stream, HORNET_BLOCK_LEN);
	crypto->hctr2_encrypt_once(stream + HORNET_BLOCK_LEN, NULL, 0, (u8 *)&trial->next.body,
				   sizeof(trial->next.body));
	if (fault == 2)
		ahdr->beta[randombytes_uniform(sizeof(ahdr->beta))] ^= 1;
}

static void step_batch(unsigned int count, bool may_be_bad)
{
	const struct hornet_hctr2_key *known[] = { &svs[0], &svs[1] };
	static struct trial trials[HORNET_BATCH];
	struct hornet_data_job jobs[HORNET_BATCH];

	for (unsigned int i = 0; i < count; i++) {
		make_trial(&trials[i], may_be_bad);
		jobs[i].cell = &trials[i].cell;
	}
	hornet_data_step(crypto, known, ARRAY_SIZE(known), NOW, jobs, count);
	for (unsigned int i = 0; i < count; i++) {
		CHECK(jobs[i].verdict == trials[i].verdict);
		CHECK(hornet_is_zero(jobs[i].fs.key, sizeof(jobs[i].fs.key)));
		if (jobs[i].verdict != HORNET_OK)
			continue;
		CHECK(jobs[i].sv == trials[i].sv && jobs[i].fs.id == trials[i].fs.id);
		CHECK(SAME(trials[i].cell, trials[i].next));
	}
}

static void each_cell_of_a_batch_gets_its_own_step(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(svs); i++) {
		u8 raw[HORNET_SV_LEN];

		randombytes_buf(raw, sizeof(raw));
		hornet_hctr2_setkey(&svs[i], raw, sizeof(raw));
	}
	for (unsigned int count = 0; count <= HORNET_BATCH; count++)
		for (unsigned int round = 0; round < ROUNDS; round++)
			step_batch(count, round);
}

const struct test_case batch_cases[] = {
	CASE(each_cell_of_a_batch_gets_its_own_step),
	{}
};
