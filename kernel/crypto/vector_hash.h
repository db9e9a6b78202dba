/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * POLYVAL, and through it GHASH, with carry-less multiplication.
 *
 * Write a.b for a * b / x^128 modulo P = x^128 + x^127 + x^126 + x^121 + 1, and
 * H^n for the powers of the key under that product. Absorbing n blocks gives
 *
 *	(sum + X1).H^n + X2.H^(n-1) + ... + Xn.H
 *
 * The products are independent, and reduction is linear, so a whole stride of
 * them is summed unreduced and then reduced once.
 */
#ifndef HORNET_CRYPTO_VECTOR_HASH_H
#define HORNET_CRYPTO_VECTOR_HASH_H

#include "vector_ops.h"

/* Eight vectors hide the latency of AES, and leave just enough of 16 registers for the hash. */
#define STRIDE_VECS	(VEC_LANES == 4 ? 4 : 8)
#define STRIDE_BLOCKS	((size_t)STRIDE_VECS * VEC_LANES)
#define STRIDE_LEN	(STRIDE_BLOCKS * BLOCK_LEN)

static_assert(STRIDE_BLOCKS <= HORNET_POWERS && VEC_LANES <= HORNET_MAX_LANES);

/* Where the tables keep H^n. Lower powers follow, as later blocks do in a message. */
#define POWER(n)	(HORNET_POWERS - (n))

/* The terms of P between x^64 and x^127. */
#define POLY_MIDDLE	0xc200000000000000

enum hash_kind {
	HASH_GCM,	/* reversed blocks, padded with zeros */
	HASH_TWEAK,	/* padded with zeros */
	HASH_MESSAGE,	/* a partial block is padded with a one, and then zeros */
};

/*
 * A sum of products by Karatsuba's method, which spends three multiplications
 * instead of four: they are the scarcest resource. For a = a1:a0 and b = b1:b0,
 * @lo has a0 * b0, @hi has a1 * b1, and @mid has (a0 + a1) * (b0 + b1).
 */
struct products {
	vec lo, mid, hi;
};

static __always_inline vec halves_of(vec v)
{
	return v ^ vec_swap(v);
}

static __always_inline void multiply_add(struct products *sum, vec a, vec b, vec b_halves)
{
	sum->lo ^= vec_clmul(a, b, 0x00);
	vec_pin(sum->lo);
	sum->hi ^= vec_clmul(a, b, 0x11);
	vec_pin(sum->hi);
	sum->mid ^= vec_clmul(halves_of(a), b_halves, 0x00);
	vec_pin(sum->mid);
}

/*
 * Montgomery reduction. P is 1 modulo x^64, so adding w * P clears a low word w.
 * That adds w * POLY_MIDDLE one word up, and w itself two words up. Doing so
 * twice leaves a multiple of x^128, whose upper half is the result.
 */
static __always_inline vec reduce(const struct products *sum)
{
	vec poly = vec_of(POLY_MIDDLE, POLY_MIDDLE);
	vec mid = sum->mid ^ sum->lo ^ sum->hi ^ vec_swap(sum->lo) ^ vec_clmul(sum->lo, poly, 0x00);

	return sum->hi ^ vec_swap(mid) ^ vec_clmul(mid, poly, 0x00);
}

static __always_inline vec dot(vec a, vec b)
{
	struct products product = {};

	multiply_add(&product, a, b, halves_of(b));
	return reduce(&product);
}

/* In a field of characteristic 2, a square has no cross terms. */
static __always_inline vec square(vec a)
{
	vec lo = vec_clmul(a, a, 0x00), hi = vec_clmul(a, a, 0x11);

	return reduce(&(struct products){ lo, lo ^ hi, hi });
}

/* GHASH is POLYVAL on reversed blocks, with the key times x (RFC 8452, appendix A). */
static __always_inline vec ghash_key_of(vec h)
{
	vec carries;

	h = vec_reverse(h);
	/* Bit 127 wraps around as P's lower terms, and bit 63 moves to the upper word. */
	carries = h >> 63;
	return vec_add(h, h) ^ (vec_swap(carries) & vec_of(1, 1)) ^
	       (carries & vec_of(0, POLY_MIDDLE));
}

static __always_inline void store_powers(struct hornet_vector_key *key, size_t at, vec powers)
{
	vec_store(key->powers[at], powers);
	vec_store(key->halves[at], halves_of(powers));
}

/* Each step doubles the number of known powers, by multiplying them all by the highest. */
static __always_inline void hash_setkey(struct hornet_vector_key *key, vec128 h)
{
	vec powers[STRIDE_VECS], highest = vec_splat(h);

	powers[0] = highest;
#pragma GCC unroll 32
	for (int lanes = 1; lanes < VEC_LANES; lanes *= 2) {
		vec higher = lanes == 1 ? square(highest) : dot(powers[0], highest);

		powers[0] = vec_merge(powers[0], higher, lanes);
		highest = lanes == 1 ? higher : vec_splat(vec_first(higher));
	}
	store_powers(key, POWER(0), vec_zero());
	store_powers(key, POWER(VEC_LANES), powers[0]);

#pragma GCC unroll 32
	for (int known = 1; known < STRIDE_VECS; known *= 2) {
		/* The highest goes first, since the next step waits for it. */
#pragma GCC unroll 32
		for (int i = STRIDE_VECS / 2 - 1; i >= 0; i--) {
			if (i >= known)
				continue;
			powers[known + i] = dot(powers[i], highest);
			store_powers(key, POWER((known + i + 1) * VEC_LANES), powers[known + i]);
		}
		highest = vec_splat(vec_first(powers[2 * known - 1]));
	}
}

/*
 * Add the product of @blocks and the powers that start at index @at. A subscript
 * would bring a call to UBSAN's handler, and with it a spill of every register.
 */
static __always_inline void absorb(const struct hornet_vector_key *key, struct products *products,
				   vec blocks, size_t at)
{
	multiply_add(products, blocks, vec_load((const u8 *)&key->powers + at * BLOCK_LEN),
		     vec_load((const u8 *)&key->halves + at * BLOCK_LEN));
}

/* Absorb one block that is already in POLYVAL's byte order. */
static __always_inline vec128 hash_block(const struct hornet_vector_key *key, vec128 sum,
					 vec128 block)
{
	struct products product = {};

	multiply_add(&product, vec_widen(sum ^ block), vec_widen(block_load(key->powers[POWER(1)])),
		     vec_widen(block_load(key->halves[POWER(1)])));
	return vec_first(reduce(&product));
}

static __always_inline vec hash_order(enum hash_kind kind, vec blocks)
{
	return kind == HASH_GCM ? vec_reverse(blocks) : blocks;
}

/*
 * One of a stride's STRIDE_VECS steps. The first vector goes last: it alone
 * waits for @sum, which the previous stride may still be reducing.
 */
static __always_inline void hash_step(const struct hornet_vector_key *key, enum hash_kind kind,
				      struct products *products, vec128 sum, const u8 *data,
				      size_t step)
{
	size_t i = STRIDE_VECS - 1 - step;
	vec blocks = hash_order(kind, vec_load(data + i * VEC_LEN));

	if (!i)
		blocks ^= vec_widen(sum);
	absorb(key, products, blocks, POWER(STRIDE_BLOCKS) + i * VEC_LANES);
}

static __always_inline vec128 hash_stride(const struct hornet_vector_key *key, enum hash_kind kind,
					  vec128 sum, const u8 *data)
{
	struct products products = {};

	key = reloaded(key);
#pragma GCC unroll 32
	for (size_t step = 0; step < STRIDE_VECS; step++)
		hash_step(key, kind, &products, sum, data, step);
	return vec_fold(reduce(&products));
}

/*
 * The products of a nonempty message that, with the @later blocks that will
 * follow it, fits in a stride. Lanes past its end are zero, so it does not
 * matter what they are multiplied by.
 */
static __always_inline struct products tail_products(const struct hornet_vector_key *key,
						     enum hash_kind kind, vec128 sum,
						     const u8 *data, size_t len, size_t later)
{
	static const u8 one[2 * VEC_LEN] = { [VEC_LEN] = 1 };
	size_t at = POWER((len + BLOCK_LEN - 1) / BLOCK_LEN + later);
	struct products products = {};
	vec carried = vec_widen(sum);

	for (; len >= VEC_LEN; len -= VEC_LEN, data += VEC_LEN, at += VEC_LANES) {
		absorb(key, &products, hash_order(kind, vec_load(data)) ^ carried, at);
		carried = vec_zero();
	}
	if (len) {
		vec blocks = vec_load_part(data, len);

		if (kind == HASH_MESSAGE && len % BLOCK_LEN)
			blocks ^= vec_load(one + VEC_LEN - len);
		absorb(key, &products, hash_order(kind, blocks) ^ carried, at);
	}
	return products;
}

/* Absorb less than a stride. */
static __always_inline vec128 hash_tail(const struct hornet_vector_key *key, enum hash_kind kind,
					vec128 sum, const u8 *data, size_t len)
{
	struct products products;

	if (!len)
		return sum;
	products = tail_products(key, kind, sum, data, len, 0);
	return vec_fold(reduce(&products));
}

static __always_inline vec128 hash_bytes(const struct hornet_vector_key *key, enum hash_kind kind,
					 vec128 sum, const u8 *data, size_t len)
{
	for (; len >= STRIDE_LEN; len -= STRIDE_LEN, data += STRIDE_LEN)
		sum = hash_stride(key, kind, sum, data);
	return hash_tail(key, kind, sum, data, len);
}

static __always_inline vec128 gcm_lengths(size_t ad_len, size_t len)
{
	return block_of((u64)len * 8, (u64)ad_len * 8);
}

/* Absorb less than a stride and then the block of @lengths, in one reduction if they fit. */
static __always_inline vec128 ghash_finish(const struct hornet_vector_key *key, vec128 sum,
					   const u8 *data, size_t len, vec128 lengths)
{
	struct products products;

	if (!len || len > STRIDE_LEN - BLOCK_LEN)
		return hash_block(key, hash_tail(key, HASH_GCM, sum, data, len), lengths);
	products = tail_products(key, HASH_GCM, sum, data, len, 1);
	absorb(key, &products, vec_widen(lengths), POWER(1));
	return vec_fold(reduce(&products));
}

#endif
