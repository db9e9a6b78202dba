/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * A group of messages, side by side. A key schedule, the powers of a hash key and
 * a lone block of AES are chains in which each step waits for the one before, and
 * which fill one lane. Here each lane belongs to another message, and the group's
 * vectors take each step together.
 *
 * The lanes that a small group leaves over repeat its last message. They store
 * the same bytes in the same places, so nothing has to treat them apart.
 *
 * Tables are reached by pointer arithmetic wherever an index is not a constant:
 * a subscript would bring a call to UBSAN's handler, and a spill of every register.
 */
#ifndef HORNET_CRYPTO_VECTOR_GROUP_H
#define HORNET_CRYPTO_VECTOR_GROUP_H

#include "crypto.h"
#include "vector_aes.h"
#include "vector_hash.h"

#define GROUP_VECS	((size_t)HORNET_GROUP / VEC_LANES)

static_assert(HORNET_GROUP % VEC_LANES == 0 && HORNET_GROUP_UNIT % STRIDE_LEN == 0);

/* Which of @count messages is in place @i. */
static __always_inline size_t member(size_t i, size_t count)
{
	return i < count ? i : count - 1;
}

/*
 * Expand the AES-128 keys at @raw, those of vector v to @round_keys + v * @pitch.
 * Meanwhile encrypt the zero block into @zero, and the block @other into @others.
 */
static __always_inline void group_setkey(u8 *round_keys, size_t pitch, const u8 *const *raw,
					 vec other, vec *zero, vec *others)
{
	vec round_key[GROUP_VECS];

#pragma GCC unroll 32
	for (size_t v = 0; v < GROUP_VECS; v++) {
		round_key[v] = vec_gather(raw + v * VEC_LANES, 0);
		vec_store(round_keys + v * pitch, round_key[v]);
		zero[v] = round_key[v];
		others[v] = round_key[v] ^ other;
	}

#pragma GCC unroll 32
	for (int i = 1; i <= AES128_ROUNDS; i++) {
#pragma GCC unroll 32
		for (size_t v = 0; v < GROUP_VECS; v++) {
			vec next = next_round_key(round_key[v], round_key[v], LAST_WORD_ROTATED,
						  round_constant(i));

			vec_store(round_keys + v * pitch + i * VEC_LEN, next);
			round_key[v] = next;
			if (i < AES128_ROUNDS) {
				zero[v] = vec_aesenc(zero[v], next);
				others[v] = vec_aesenc(others[v], next);
			} else {
				zero[v] = vec_aeslast(zero[v], next);
				others[v] = vec_aeslast(others[v], next);
			}
			vec_pin(zero[v]);
			vec_pin(others[v]);
		}
	}
}

/* From @powers[0], make the @count lowest powers in rising order. Squares are the cheaper. */
static __always_inline void group_powers(vec *powers, size_t count)
{
#pragma GCC unroll 32
	for (size_t n = 2; n <= count; n++)
		powers[n - 1] = n % 2 ? dot(powers[n / 2 - 1], powers[n / 2]) :
					square(powers[n / 2 - 1]);
}

/*
 * GCM, for short messages. Each stays in its lane from start to end, so no vector
 * is ever partly filled, and a few powers are enough.
 */

#define GCM_RUN		((size_t)4)	/* blocks for each reduction */
#define GCM_RUN_LEN	(GCM_RUN * BLOCK_LEN)

struct gcm_lanes {
	u8 round_keys[AES128_ROUNDS + 1][VEC_LEN];
	/* H^GCM_RUN down to H, each followed by the sum of its halves. */
	u8 powers[GCM_RUN][2][VEC_LEN];
	u8 mask[VEC_LEN];
};

struct gcm_group {
	struct gcm_lanes keys[GROUP_VECS];
	const u8 *ad[HORNET_GROUP], *tag[HORNET_GROUP], *in[HORNET_GROUP];
	u8 *out[HORNET_GROUP], *stream[HORNET_GROUP];
};

static noinline void gcm_group_start(struct gcm_group *group, const struct hornet_gcm_job *jobs,
				     size_t count)
{
	vec h[GROUP_VECS], mask[GROUP_VECS];
	const u8 *raw[HORNET_GROUP];

#pragma GCC unroll 32
	for (size_t i = 0; i < HORNET_GROUP; i++) {
		const struct hornet_gcm_job *job = jobs + member(i, count);

		raw[i] = job->key;
		group->ad[i] = job->ad;
		group->tag[i] = job->tag;
		group->in[i] = job->in;
		group->out[i] = job->out;
		group->stream[i] = job->stream;
	}
	/* Block 1 of the key stream masks the tag. */
	group_setkey((u8 *)group, sizeof(*group->keys), raw, vec_of(0, 1ULL << 56), h, mask);

#pragma GCC unroll 32
	for (size_t v = 0; v < GROUP_VECS; v++) {
		vec powers[GCM_RUN];

		vec_store(group->keys[v].mask, mask[v]);
		powers[0] = ghash_key_of(h[v]);
		group_powers(powers, GCM_RUN);
#pragma GCC unroll 32
		for (size_t i = 0; i < GCM_RUN; i++) {
			vec_store(group->keys[v].powers[GCM_RUN - 1 - i][0], powers[i]);
			vec_store(group->keys[v].powers[GCM_RUN - 1 - i][1], halves_of(powers[i]));
		}
	}
}

/* Add @blocks times H^@n. */
static __always_inline void gcm_lanes_absorb(const struct gcm_lanes *key, struct products *products,
					     vec blocks, size_t n)
{
	const u8 *power = (const u8 *)&key->powers + (GCM_RUN - n) * 2 * VEC_LEN;

	multiply_add(products, blocks, vec_load(power), vec_load(power + VEC_LEN));
}

/* The @len bytes at @at, fewer than a block, with zeros after them. */
static __always_inline vec gather_part(const u8 *const *p, size_t at, size_t len)
{
	vec blocks = vec_zero();

#pragma GCC unroll 32
	for (size_t i = 0; i < VEC_LANES; i++) {
		vec lane = (vec)(vec_lane_numbers() == vec_of(i, 0));

		blocks |= vec_splat(block_load_part(p[i] + at, len)) & lane & vec_swap(lane);
	}
	return blocks;
}

static __always_inline vec gcm_lanes_hash_ad(const struct gcm_lanes *key, const u8 *const *ad,
					     size_t len)
{
	vec sum = vec_zero();

	for (size_t at = 0; at < len;) {
		size_t left = (len - at + BLOCK_LEN - 1) / BLOCK_LEN;
		struct products products = {};

		for (size_t n = left < GCM_RUN ? left : GCM_RUN; n; n--, at += BLOCK_LEN) {
			vec blocks = len - at < BLOCK_LEN ? gather_part(ad, at, len - at) :
							    vec_gather(ad, at);

			gcm_lanes_absorb(key, &products, vec_reverse(blocks) ^ sum, n);
			sum = vec_zero();
		}
		sum = reduce(&products);
	}
	return sum;
}

/* The next GCM_RUN blocks of key stream. */
static __always_inline void gcm_lanes_stream(const struct gcm_lanes *key, vec *number, vec *stream)
{
	vec owed = vec_zero();

#pragma GCC unroll 32
	for (size_t i = 0; i < GCM_RUN; i++) {
		*number = vec_add(*number, vec_of(1, 0));
		stream[i] = vec_reverse(*number) ^ vec_load(key->round_keys[0]);
	}
#pragma GCC unroll 32
	for (int i = 1; i <= AES128_ROUNDS; i++)
		aes_round(stream, GCM_RUN, &owed, vec_load(key->round_keys[i]), i == AES128_ROUNDS);
}

/* Open the vector of messages that starts at @first. Returns a bit for each authentic lane. */
static noinline unsigned int gcm_group_open(const struct gcm_group *group, size_t first,
					    size_t ad_len, size_t len, size_t stream_len)
{
	const struct gcm_lanes *key = group->keys + first / VEC_LANES;
	vec tag = vec_gather(group->tag + first, 0) ^ vec_load(key->mask);
	vec sum = gcm_lanes_hash_ad(key, group->ad + first, ad_len), number = vec_of(1, 0);
	unsigned int authentic = 0;

	/* The hash has one block more than the message: the lengths. */
	for (size_t at = 0; at <= len || at < len + stream_len; at += GCM_RUN_LEN) {
		size_t left = at <= len ? (len - at) / BLOCK_LEN + 1 : 0;
		size_t run = left < GCM_RUN ? left : GCM_RUN;
		struct products products = {};
		vec stream[GCM_RUN];

		key = reloaded(key);
		gcm_lanes_stream(key, &number, stream);
#pragma GCC unroll 32
		for (size_t i = 0; i < GCM_RUN; i++) {
			size_t here = at + i * BLOCK_LEN;
			vec blocks;

			if (likely(here < len)) {
				blocks = vec_gather(group->in + first, here);
				vec_scatter(group->out + first, here, blocks ^ stream[i]);
				blocks = vec_reverse(blocks);
			} else {
				if (here - len < stream_len)
					vec_scatter(group->stream + first, here - len, stream[i]);
				if (here > len)
					continue;
				blocks = vec_splat(gcm_lengths(ad_len, len));
			}
			if (!i)
				blocks ^= sum;
			gcm_lanes_absorb(key, &products, blocks, run - i);
		}
		if (run)
			sum = reduce(&products);
	}

	tag ^= vec_reverse(sum);
	tag |= vec_swap(tag);
#pragma GCC unroll 32
	for (size_t i = 0; i < VEC_LANES; i++)
		authentic |= (unsigned int)!tag[2 * i] << i;
	return authentic;
}

/* HCTR2 on two blocks, under one prepared key. vector.h explains the steps. */

/* The hash of the block of lengths and of @blocks, where @lengths is that block times H. */
static __always_inline vec pair_hash(const struct hornet_vector_key *key, vec lengths, vec blocks)
{
	struct products product = {};

	multiply_add(&product, lengths ^ blocks, vec_splat(block_load(key->powers[POWER(1)])),
		     vec_splat(block_load(key->halves[POWER(1)])));
	return reduce(&product);
}

static __always_inline void pairs_encrypt(const struct hornet_vector_key *key, vec *blocks)
{
	const u8 *round_key = (const u8 *)&key->round_keys;
	vec owed = vec_zero();

#pragma GCC unroll 32
	for (size_t v = 0; v < GROUP_VECS; v++)
		blocks[v] ^= vec_splat(block_load(round_key));
	for (size_t i = 1; i < key->rounds; i++) {
		round_key += BLOCK_LEN;
		aes_round(blocks, GROUP_VECS, &owed, vec_splat(block_load(round_key)), false);
	}
	aes_round(blocks, GROUP_VECS, &owed, vec_splat(block_load(round_key + BLOCK_LEN)), true);
}

static __always_inline void pairs_decrypt(const struct hornet_vector_key *key, vec *blocks)
{
	const u8 *round_key = (const u8 *)&key->round_keys;

#pragma GCC unroll 32
	for (size_t v = 0; v < GROUP_VECS; v++)
		blocks[v] ^= vec_splat(block_load(round_key + key->rounds * BLOCK_LEN));
	for (size_t i = key->rounds - 1; i; i--) {
		vec inverse = vec_splat(block_aesimc(block_load(round_key + i * BLOCK_LEN)));

#pragma GCC unroll 32
		for (size_t v = 0; v < GROUP_VECS; v++)
			blocks[v] = vec_aesdec(blocks[v], inverse);
	}
#pragma GCC unroll 32
	for (size_t v = 0; v < GROUP_VECS; v++)
		blocks[v] = vec_aesdeclast(blocks[v], vec_splat(block_load(round_key)));
}

static noinline void hctr2_group_pairs(const struct hornet_vector_hctr2 *prepared,
				       const u8 *const *in, u8 *const *out, size_t count)
{
	const struct hornet_vector_key *key = &prepared->key;
	vec lengths = pair_hash(key, vec_zero(), vec_of(2, 0));
	vec middle[GROUP_VECS], stream[GROUP_VECS];
	const u8 *from[HORNET_GROUP];
	u8 *to[HORNET_GROUP];

#pragma GCC unroll 32
	for (size_t i = 0; i < HORNET_GROUP; i++) {
		from[i] = in[member(i, count)];
		to[i] = out[member(i, count)];
	}
#pragma GCC unroll 32
	for (size_t v = 0; v < GROUP_VECS; v++) {
		middle[v] = vec_gather(from + v * VEC_LANES, 0) ^
			    pair_hash(key, lengths, vec_gather(from + v * VEC_LANES, BLOCK_LEN));
		stream[v] = middle[v] ^ vec_splat(block_load(prepared->l)) ^ vec_of(1, 0);
	}
	pairs_decrypt(key, middle);
#pragma GCC unroll 32
	for (size_t v = 0; v < GROUP_VECS; v++)
		stream[v] ^= middle[v];
	pairs_encrypt(key, stream);
#pragma GCC unroll 32
	for (size_t v = 0; v < GROUP_VECS; v++) {
		vec second = vec_gather(from + v * VEC_LANES, BLOCK_LEN) ^ stream[v];

		vec_scatter(to + v * VEC_LANES, BLOCK_LEN, second);
		vec_scatter(to + v * VEC_LANES, 0, middle[v] ^ pair_hash(key, lengths, second));
	}
}

/*
 * HCTR2 on long messages. Only the keys and the middle block go side by side. The
 * two passes take one message at a time, and copy its lane of the key to all lanes.
 *
 * So every lane must multiply by the same power. With K = H^VEC_LANES, a stride of
 * n vectors makes the sums
 *
 *	sums.K^n + X1.K^(n-1) + ... + Xn
 *
 * and only at the end is each lane multiplied by the power of H that it lacks.
 *
 * The hash is of a block of lengths and then all but the message's first block.
 * While the lengths stand in for that block, a message is just whole strides.
 */

struct hctr2_lanes {
	u8 round_keys[AES128_ROUNDS + 1][VEC_LEN];
	/* H up to K, and then the higher powers of K. */
	u8 powers[VEC_LANES - 1 + STRIDE_VECS][VEC_LEN];
	/* The sums of the halves of K's powers, two in a block. */
	u8 halves[STRIDE_VECS / 2][VEC_LEN];
	u8 first[VEC_LEN];	/* M, then MM, and then UU */
	u8 iv[VEC_LEN];		/* L, and then XCTR's IV plus the first round key */
};

/* Seen from here, the first lane of each row is that of message @i. */
static __always_inline struct hctr2_lanes *lane_of(struct hctr2_lanes *group, size_t i)
{
	return (void *)((u8 *)(group + i / VEC_LANES) + i % VEC_LANES * BLOCK_LEN);
}

static __always_inline void hctr2_lanes_powers(struct hctr2_lanes *key, vec h)
{
	vec low[VEC_LANES], powers[STRIDE_VECS];

	low[0] = h;
	group_powers(low, VEC_LANES);
#pragma GCC unroll 32
	for (size_t i = 1; i < VEC_LANES; i++)
		vec_store(key->powers[i - 1], low[i - 1]);

	powers[0] = low[VEC_LANES - 1];
	group_powers(powers, STRIDE_VECS);
#pragma GCC unroll 32
	for (size_t i = 0; i < STRIDE_VECS; i++) {
		vec_store(key->powers[VEC_LANES - 1 + i], powers[i]);
		if (i % 2)
			vec_store(key->halves[i / 2],
				  (halves_of(powers[i - 1]) & vec_of(~0ULL, 0)) |
				  (halves_of(powers[i]) & vec_of(0, ~0ULL)));
	}
}

static noinline void hctr2_group_start(struct hctr2_lanes *group, const u8 *const *keys,
				       u8 *const *bufs, size_t count)
{
	const u8 *raw[HORNET_GROUP], *first[HORNET_GROUP];
	vec h[GROUP_VECS], l[GROUP_VECS];

#pragma GCC unroll 32
	for (size_t i = 0; i < HORNET_GROUP; i++) {
		raw[i] = keys[member(i, count)];
		first[i] = bufs[member(i, count)];
	}
#pragma GCC unroll 32
	for (size_t v = 0; v < GROUP_VECS; v++)
		vec_store(group[v].first, vec_gather(first + v * VEC_LANES, 0));
	for (size_t i = 0; i < count; i++)
		block_store(bufs[i], block_of(2, 0));

	group_setkey((u8 *)group, sizeof(*group), raw, vec_of(1, 0), h, l);
#pragma GCC unroll 32
	for (size_t v = 0; v < GROUP_VECS; v++)
		vec_store(group[v].iv, l[v]);
#pragma GCC unroll 32
	for (size_t v = 0; v < GROUP_VECS; v++)
		hctr2_lanes_powers(group + v, h[v]);
}

/* One of a stride's STRIDE_VECS steps. @sums goes last, since it may still be on its way. */
static __always_inline void lane_hash_step(const struct hctr2_lanes *key, struct products *products,
					   vec sums, const u8 *data, size_t step)
{
	vec blocks = step < STRIDE_VECS - 1 ? vec_load(data + (STRIDE_VECS - 2 - step) * VEC_LEN) :
					      sums;
	/* Only the low word of this counts. */
	const u8 *halves = key->halves[step / 2] + step % 2 * sizeof(u64);

	multiply_add(products, blocks, vec_splat(block_load(key->powers[VEC_LANES - 1 + step])),
		     vec_splat(block_load(halves)));
}

static __always_inline vec lane_hash_sums(const struct products *products, const u8 *data)
{
	return reduce(products) ^ vec_load(data + STRIDE_LEN - VEC_LEN);
}

static __always_inline vec lane_hash_stride(const struct hctr2_lanes *key, vec sums, const u8 *data)
{
	struct products products = {};

	key = reloaded(key);
#pragma GCC unroll 32
	for (size_t step = 0; step < STRIDE_VECS; step++)
		lane_hash_step(key, &products, sums, data, step);
	return lane_hash_sums(&products, data);
}

/* The hash, plus what the message has in "first". */
static __always_inline vec128 lane_hash_finish(const struct hctr2_lanes *key, vec sums)
{
	const u8 *lacking[VEC_LANES];

#pragma GCC unroll 32
	for (size_t i = 0; i < VEC_LANES; i++)
		lacking[i] = key->powers[VEC_LANES - 1 - i];
	return vec_fold(dot(sums, vec_gather(lacking, 0))) ^ block_load(key->first);
}

static noinline void hctr2_group_hash(struct hctr2_lanes *group, u8 *const *bufs, size_t count,
				      size_t len)
{
	for (size_t i = 0; i < count; i++) {
		struct hctr2_lanes *key = lane_of(group, i);
		vec sums = vec_zero();

		for (size_t at = 0; at < len; at += STRIDE_LEN)
			sums = lane_hash_stride(key, sums, bufs[i] + at);
		block_store(key->first, lane_hash_finish(key, sums));
	}
}

static __always_inline vec middle_round(const struct hctr2_lanes *key, vec blocks, int i)
{
	vec round_key = vec_load(reloaded(key)->round_keys[i]);

	if (!i)
		return blocks ^ round_key;
	return i < AES128_ROUNDS ? vec_aesenc(blocks, round_key) : vec_aeslast(blocks, round_key);
}

static noinline void hctr2_group_middle(struct hctr2_lanes *group)
{
	vec blocks[GROUP_VECS];

#pragma GCC unroll 32
	for (size_t v = 0; v < GROUP_VECS; v++)
		blocks[v] = vec_load(group[v].first);
#pragma GCC unroll 32
	for (int i = 0; i <= AES128_ROUNDS; i++) {
#pragma GCC unroll 32
		for (size_t v = 0; v < GROUP_VECS; v++) {
			blocks[v] = middle_round(group + v, blocks[v], i);
			vec_pin(blocks[v]);
		}
	}
#pragma GCC unroll 32
	for (size_t v = 0; v < GROUP_VECS; v++) {
		struct hctr2_lanes *key = reloaded(group + v);

		vec_store(key->iv, vec_load(key->iv) ^ vec_load(key->first) ^
				   vec_load(key->round_keys[0]) ^ blocks[v]);
		vec_store(key->first, blocks[v]);
	}
}

/*
 * Encrypt the stride at @buf + @at. If @hash, meanwhile add the stride at @data
 * to @sums under @hash_key, and return them.
 */
static __always_inline vec lane_xctr_stride(const struct hctr2_lanes *key, u8 *buf, size_t at,
					    bool hash, const struct hctr2_lanes *hash_key, vec sums,
					    const u8 *data)
{
	vec iv = vec_splat(block_load(key->iv) ^ block_of(at / BLOCK_LEN, 0));
	struct products products = {};
	vec stream[STRIDE_VECS], owed = vec_zero();

	/* The stride's number and a block's place in it have no bit in common. */
#pragma GCC unroll 32
	for (size_t i = 0; i < STRIDE_VECS; i++)
		stream[i] = iv ^ (vec_lane_numbers() | vec_of(i * VEC_LANES, 0));

#pragma GCC unroll 32
	for (size_t step = 0; step < AES128_ROUNDS; step++) {
		aes_round(stream, STRIDE_VECS, &owed,
			  vec_splat(block_load(key->round_keys[step + 1])),
			  step == AES128_ROUNDS - 1);
		if (hash && step < STRIDE_VECS)
			lane_hash_step(hash_key, &products, sums, data, step);
		if (hash && step == STRIDE_VECS)
			sums = lane_hash_sums(&products, data);
	}

	/* The block of lengths stays as it is. */
	if (!at)
		stream[0] ^= vec_widen(vec_first(stream[0]));
#pragma GCC unroll 32
	for (size_t i = 0; i < STRIDE_VECS; i++)
		vec_store(buf + at + i * VEC_LEN, vec_load(buf + at + i * VEC_LEN) ^ stream[i]);
	return sums;
}

/* Each stride is hashed during the rounds of the next, even if that is another message's. */
static noinline void hctr2_group_xctr(struct hctr2_lanes *group, u8 *const *bufs, size_t count,
				      size_t len)
{
	const struct hctr2_lanes *key = group, *hash_key = group;
	size_t i = 0, at = STRIDE_LEN;
	const u8 *data = *bufs;
	vec sums = vec_zero();

	lane_xctr_stride(key, *bufs, 0, false, NULL, sums, NULL);
	for (;; at += STRIDE_LEN) {
		if (at == len) {
			if (++i == count)
				break;
			key = lane_of(group, i);
			at = 0;
		}
		sums = lane_xctr_stride(reloaded(key), bufs[i], at, true, reloaded(hash_key), sums,
					data);
		data = bufs[i] + at;
		if (!at) {
			block_store(bufs[i - 1], lane_hash_finish(hash_key, sums));
			hash_key = key;
			sums = vec_zero();
		}
	}
	block_store(bufs[count - 1], lane_hash_finish(key, lane_hash_stride(key, sums, data)));
}

#endif
