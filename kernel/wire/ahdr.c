// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The header of a data cell or an opening: made once by the source, and advanced by each hop. */
#include "circuit.h"
#include "onion.h"

#define BETA_LEN	(HORNET_ONION_LEN - HORNET_BLOCK_LEN)

/* The key stream that follows beta's. */
struct ahdr_stream {
	u8 tail[HORNET_BLOCK_LEN];
	u8 body_key[HORNET_KEY_LEN];
	u8 circuit_key[HORNET_KEY_LEN];
};

/* What gamma covers besides beta, as it lies at the start of a cell. */
struct ahdr_ad {
	struct hornet_chdr chdr;
	struct hornet_sealed_fs fs;
} __packed;

static_assert(sizeof(struct ahdr_ad) == offsetof(struct hornet_data_cell, ahdr.gamma));

static void create(const struct hornet_crypto *crypto, enum hornet_cell_type type,
		   const struct hornet_hop_keys *keys, const struct hornet_sealed_fs *fses,
		   unsigned int count, struct hornet_ahdr *ahdr, struct hornet_layers *layers)
{
	struct ahdr_ad ad = { .chdr = hornet_chdr(type, 0) };
	struct ahdr_stream stream;

	hornet_onion_innermost(crypto, keys->session, sizeof(*keys), count, (u8 *)ahdr, BETA_LEN);
	for (unsigned int i = count; i--;) {
		memmove(ahdr->beta, ahdr, BETA_LEN);
		ahdr->fs = fses[i];
		ad.fs = fses[i];
		crypto->gcm_seal_once(keys[i].session, (u8 *)&ad, sizeof(ad), ahdr->beta, BETA_LEN,
				      ahdr->gamma, (u8 *)&stream, sizeof(stream));
		memcpy(layers->keys[i],
		       type == HORNET_CELL_DATA ? stream.body_key : stream.circuit_key,
		       HORNET_KEY_LEN);
	}
	layers->count = count;
	memzero_explicit(&stream, sizeof(stream));
}

void hornet_ahdr_create(const struct hornet_crypto *crypto, const struct hornet_hop_keys *keys,
			const struct hornet_sealed_fs *fses, unsigned int count,
			struct hornet_ahdr *ahdr, struct hornet_layers *layers)
{
	create(crypto, HORNET_CELL_DATA, keys, fses, count, ahdr, layers);
}

void hornet_opening_create(const struct hornet_crypto *crypto, const struct hornet_hop_keys *keys,
			   const struct hornet_sealed_fs *fses, unsigned int count,
			   struct hornet_ahdr *ahdr, struct hornet_layers *layers)
{
	create(crypto, HORNET_CELL_OPENING, keys, fses, count, ahdr, layers);
}

static enum hornet_verdict open_fs(const struct hornet_crypto *crypto,
				   const struct hornet_hctr2_key *const *svs,
				   unsigned int sv_count, u32 now, u8 flags,
				   const struct hornet_ahdr *ahdr, struct hornet_fs *fs,
				   unsigned int *sv)
{
	for (*sv = 0; *sv < sv_count; ++*sv)
		if (hornet_fs_open(crypto, svs[*sv], &ahdr->fs, fs))
			return hornet_check_hop(fs->action, flags, be32_to_cpu(fs->expiry), now);
	return HORNET_BAD_FS;
}

/* Make the next hop's AHDR, and the first @stream_len bytes of @stream. @ad lies before @ahdr. */
static __always_inline bool shift(const struct hornet_crypto *crypto, const u8 *key, const void *ad,
				  struct hornet_ahdr *ahdr, struct ahdr_stream *stream,
				  size_t stream_len)
{
	u8 *next = (u8 *)ahdr;

	if (unlikely(!crypto->gcm_open_once(key, ad, sizeof(struct ahdr_ad), ahdr->beta, BETA_LEN,
					    ahdr->gamma, (u8 *)stream, stream_len)))
		return false;
	/* Block by block, since the kernel's overlapping memmove() is slow. */
	for (size_t i = 0; i < BETA_LEN; i += HORNET_BLOCK_LEN)
		memcpy(next + i, ahdr->beta + i, HORNET_BLOCK_LEN);
	memcpy(next + BETA_LEN, stream->tail, HORNET_BLOCK_LEN);
	return true;
}

static enum hornet_verdict advance(const struct hornet_crypto *crypto, const u8 *key,
				   struct hornet_data_cell *cell)
{
	struct ahdr_stream stream;
	bool ok;

	ok = shift(crypto, key, cell, &cell->ahdr, &stream,
		   offsetof(struct ahdr_stream, circuit_key));
	if (likely(ok))
		crypto->hctr2_encrypt_once(stream.body_key, NULL, 0, (u8 *)&cell->body,
					   sizeof(cell->body));
	memzero_explicit(&stream, sizeof(stream));
	return ok ? HORNET_OK : HORNET_BAD_MAC;
}

void hornet_data_step(const struct hornet_crypto *crypto, const struct hornet_hctr2_key *const *svs,
		      unsigned int sv_count, u32 now, struct hornet_data_job *jobs,
		      unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		jobs[i].verdict = open_fs(crypto, svs, sv_count, now, 0, &jobs[i].cell->ahdr,
					  &jobs[i].fs, &jobs[i].sv);

	for (unsigned int i = 0; i < count; i++) {
		struct hornet_data_job *job = &jobs[i];

		if (likely(job->verdict == HORNET_OK))
			job->verdict = advance(crypto, job->fs.key, job->cell);
		memzero_explicit(job->fs.key, sizeof(job->fs.key));
	}
}

enum hornet_verdict hornet_opening_step(const struct hornet_crypto *crypto,
					const struct hornet_hctr2_key *const *svs,
					unsigned int sv_count, u32 now,
					struct hornet_opening *opening,
					struct hornet_opening_step *step)
{
	struct hornet_ahdr *ahdr = &opening->ahdr;
	struct ahdr_stream stream = {};
	enum hornet_verdict verdict;

	memcpy(step->gamma, ahdr->gamma, sizeof(step->gamma));
	verdict = open_fs(crypto, svs, sv_count, now, HORNET_FLAG_CIRCUIT, ahdr, &step->fs,
			  &step->sv);
	if (verdict == HORNET_OK &&
	    !shift(crypto, step->fs.key, opening, ahdr, &stream, sizeof(stream)))
		verdict = HORNET_BAD_MAC;
	memcpy(step->key, stream.circuit_key, sizeof(step->key));
	memzero_explicit(step->fs.key, sizeof(step->fs.key));
	memzero_explicit(&stream, sizeof(stream));
	return verdict;
}
