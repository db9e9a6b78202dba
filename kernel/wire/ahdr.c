// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The header of a data cell: made once by the source, and advanced by each hop. */
#include "onion.h"
#include "wire.h"

#define BETA_LEN	(HORNET_ONION_LEN - HORNET_BLOCK_LEN)

/* The key stream that follows beta's. */
struct ahdr_stream {
	u8 tail[HORNET_BLOCK_LEN];
	u8 body_key[HORNET_KEY_LEN];
};

/* What gamma covers besides beta, as it lies at the start of a cell. */
struct ahdr_ad {
	struct hornet_chdr chdr;
	struct hornet_sealed_fs fs;
} __packed;

static_assert(sizeof(struct ahdr_ad) == offsetof(struct hornet_data_cell, ahdr.gamma));

void hornet_ahdr_create(const struct hornet_crypto *crypto, const struct hornet_hop_keys *keys,
			const struct hornet_sealed_fs *fses, unsigned int count,
			struct hornet_ahdr *ahdr, struct hornet_layers *layers)
{
	struct ahdr_ad ad = { .chdr = hornet_chdr(HORNET_CELL_DATA, 0) };
	struct ahdr_stream stream;

	hornet_onion_innermost(crypto, keys->session, sizeof(*keys), count, (u8 *)ahdr, BETA_LEN);
	for (unsigned int i = count; i--;) {
		memmove(ahdr->beta, ahdr, BETA_LEN);
		ahdr->fs = fses[i];
		ad.fs = fses[i];
		crypto->gcm_seal_once(keys[i].session, (u8 *)&ad, sizeof(ad), ahdr->beta, BETA_LEN,
				      ahdr->gamma, (u8 *)&stream, sizeof(stream));
		memcpy(layers->keys[i], stream.body_key, HORNET_KEY_LEN);
	}
	layers->count = count;
	memzero_explicit(&stream, sizeof(stream));
}

static enum hornet_verdict open_fs(const struct hornet_crypto *crypto,
				   const struct hornet_hctr2_key *const *svs,
				   unsigned int sv_count, u32 now, struct hornet_data_job *job)
{
	for (job->sv = 0; job->sv < sv_count; job->sv++)
		if (hornet_fs_open(crypto, svs[job->sv], &job->cell->ahdr.fs, &job->fs))
			return hornet_check_hop(job->fs.action, be32_to_cpu(job->fs.expiry), now);
	return HORNET_BAD_FS;
}

static enum hornet_verdict advance(const struct hornet_crypto *crypto, const u8 *key,
				   struct hornet_data_cell *cell)
{
	struct hornet_ahdr *ahdr = &cell->ahdr;
	struct ahdr_stream stream;
	bool ok;

	ok = crypto->gcm_open_once(key, (u8 *)cell, sizeof(struct ahdr_ad), ahdr->beta, BETA_LEN,
				   ahdr->gamma, (u8 *)&stream, sizeof(stream));
	if (likely(ok)) {
		u8 *next = (u8 *)ahdr;

		/* Block by block, since the kernel's overlapping memmove() is slow. */
		for (size_t i = 0; i < BETA_LEN; i += HORNET_BLOCK_LEN)
			memcpy(next + i, ahdr->beta + i, HORNET_BLOCK_LEN);
		memcpy(next + BETA_LEN, stream.tail, HORNET_BLOCK_LEN);
		crypto->hctr2_encrypt_once(stream.body_key, NULL, 0, (u8 *)&cell->body,
					   sizeof(cell->body));
	}
	memzero_explicit(&stream, sizeof(stream));
	return ok ? HORNET_OK : HORNET_BAD_MAC;
}

void hornet_data_step(const struct hornet_crypto *crypto, const struct hornet_hctr2_key *const *svs,
		      unsigned int sv_count, u32 now, struct hornet_data_job *jobs,
		      unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		jobs[i].verdict = open_fs(crypto, svs, sv_count, now, &jobs[i]);

	for (unsigned int i = 0; i < count; i++) {
		struct hornet_data_job *job = &jobs[i];

		if (likely(job->verdict == HORNET_OK))
			job->verdict = advance(crypto, job->fs.key, job->cell);
		memzero_explicit(job->fs.key, sizeof(job->fs.key));
	}
}
