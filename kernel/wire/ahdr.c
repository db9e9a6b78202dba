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
static_assert(sizeof(struct hornet_fs) == HORNET_PAIR_LEN);
static_assert(sizeof(struct hornet_body) % HORNET_GROUP_UNIT == 0);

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

/* Open the FSes of a group with the first of @svs that fits each, and give the verdicts so far. */
static void open_fses(const struct hornet_crypto *crypto, const struct hornet_hctr2_key *const *svs,
		      unsigned int sv_count, u32 now, struct hornet_data_job *jobs,
		      unsigned int count)
{
	struct hornet_data_job *closed[HORNET_GROUP];
	const u8 *in[HORNET_GROUP];
	u8 *out[HORNET_GROUP];

	for (unsigned int i = 0; i < count; i++) {
		jobs[i].verdict = HORNET_BAD_FS;
		closed[i] = &jobs[i];
	}
	for (unsigned int sv = 0; sv < sv_count && count; sv++) {
		unsigned int tried = count;

		for (unsigned int i = 0; i < tried; i++) {
			in[i] = closed[i]->cell->ahdr.fs.bytes;
			out[i] = (u8 *)&closed[i]->fs;
		}
		crypto->hctr2_decrypt_pairs(svs[sv], in, out, tried);

		count = 0;
		for (unsigned int i = 0; i < tried; i++) {
			struct hornet_data_job *job = closed[i];

			job->sv = sv;
			if (likely(hornet_is_zero(job->fs.zero, sizeof(job->fs.zero))))
				job->verdict = hornet_check_hop(job->fs.action, 0,
								be32_to_cpu(job->fs.expiry), now);
			else
				closed[count++] = job;
		}
	}
}

/* To check gamma and move beta's plaintext to the start of @ahdr. @ad lies before that. */
static struct hornet_gcm_job shift_job(const u8 *key, const void *ad, struct hornet_ahdr *ahdr,
				       struct ahdr_stream *stream)
{
	return (struct hornet_gcm_job) {
		.key = key,
		.ad = ad,
		.tag = ahdr->gamma,
		.in = ahdr->beta,
		.out = (u8 *)ahdr,
		.stream = (u8 *)stream,
	};
}

static void append_tail(struct hornet_ahdr *ahdr, const struct ahdr_stream *stream)
{
	memcpy((u8 *)ahdr + BETA_LEN, stream->tail, sizeof(stream->tail));
}

/* Make the next hop's AHDR, and add a layer to the body, for a group whose FSes are good. */
static void advance(const struct hornet_crypto *crypto, struct hornet_data_job *const *jobs,
		    unsigned int count)
{
	struct hornet_gcm_job shifts[HORNET_GROUP];
	struct ahdr_stream streams[HORNET_GROUP];
	unsigned int authentic, good = 0;
	const u8 *keys[HORNET_GROUP];
	u8 *bodies[HORNET_GROUP];

	for (unsigned int i = 0; i < count; i++)
		shifts[i] = shift_job(jobs[i]->fs.key, jobs[i]->cell, &jobs[i]->cell->ahdr,
				      &streams[i]);
	authentic = crypto->gcm_open_group(shifts, count, sizeof(struct ahdr_ad), BETA_LEN,
					   offsetof(struct ahdr_stream, circuit_key));

	for (unsigned int i = 0; i < count; i++) {
		if (unlikely(!(authentic >> i & 1))) {
			jobs[i]->verdict = HORNET_BAD_MAC;
			continue;
		}
		append_tail(&jobs[i]->cell->ahdr, &streams[i]);
		keys[good] = streams[i].body_key;
		bodies[good++] = (u8 *)&jobs[i]->cell->body;
	}
	if (likely(good))
		crypto->hctr2_encrypt_group(keys, bodies, good, sizeof(struct hornet_body));
	/* One by one, since a longer wipe becomes a string instruction that is slow to start. */
	for (unsigned int i = 0; i < count; i++)
		memzero_explicit(&streams[i], offsetof(struct ahdr_stream, circuit_key));
}

void hornet_data_step(const struct hornet_crypto *crypto, const struct hornet_hctr2_key *const *svs,
		      unsigned int sv_count, u32 now, struct hornet_data_job *jobs,
		      unsigned int count)
{
	struct hornet_data_job *group[HORNET_GROUP];
	unsigned int size = 0;

	for (unsigned int i = 0; i < count; i += HORNET_GROUP)
		open_fses(crypto, svs, sv_count, now, jobs + i,
			  count - i < HORNET_GROUP ? count - i : HORNET_GROUP);

	for (unsigned int i = 0; i < count; i++) {
		if (likely(jobs[i].verdict == HORNET_OK))
			group[size++] = &jobs[i];
		if (size == HORNET_GROUP || (size && i + 1 == count)) {
			advance(crypto, group, size);
			size = 0;
		}
	}

	for (unsigned int i = 0; i < count; i++)
		memzero_explicit(jobs[i].fs.key, sizeof(jobs[i].fs.key));
}

static enum hornet_verdict open_circuit_fs(const struct hornet_crypto *crypto,
					   const struct hornet_hctr2_key *const *svs,
					   unsigned int sv_count, u32 now,
					   const struct hornet_ahdr *ahdr,
					   struct hornet_opening_step *step)
{
	for (step->sv = 0; step->sv < sv_count; step->sv++)
		if (hornet_fs_open(crypto, svs[step->sv], &ahdr->fs, &step->fs))
			return hornet_check_hop(step->fs.action, HORNET_FLAG_CIRCUIT,
						be32_to_cpu(step->fs.expiry), now);
	return HORNET_BAD_FS;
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
	verdict = open_circuit_fs(crypto, svs, sv_count, now, ahdr, step);
	if (verdict == HORNET_OK) {
		struct hornet_gcm_job shift = shift_job(step->fs.key, opening, ahdr, &stream);

		if (crypto->gcm_open_group(&shift, 1, sizeof(struct ahdr_ad), BETA_LEN,
					   sizeof(stream)))
			append_tail(ahdr, &stream);
		else
			verdict = HORNET_BAD_MAC;
	}
	memcpy(step->key, stream.circuit_key, sizeof(step->key));
	memzero_explicit(step->fs.key, sizeof(step->fs.key));
	memzero_explicit(&stream, sizeof(stream));
	return verdict;
}
