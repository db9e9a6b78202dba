/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Operations on a vector of VEC_LANES blocks: all that differs among the
 * widths. Unless said otherwise, each treats every 128-bit lane on its own.
 *
 * Loops over arrays of vectors are unrolled throughout: such an array stays in
 * registers only if every index is a constant.
 */
#ifndef HORNET_CRYPTO_VECTOR_OPS_H
#define HORNET_CRYPTO_VECTOR_OPS_H

#include "keys.h"

/*
 * An architecture gives the operations on a vec128, which is one block as two
 * signed 64-bit words. "add" adds words, "swap" exchanges them, "shift" moves
 * bytes up, and "shuffle" picks bytes by index. "clmul" multiplies the low words
 * (0x00) or the high ones (0x11). The rounds of AES are those of x86.
 *
 * Those of arm64 add their key first, not last. So for a chain of rounds there are
 * vec_chain_round() and vec_chain_last(), which may leave a round's @key for the
 * next to add: that gets it as @owed, which is zero in the first.
 *
 * vec_pin() has its operand computed there. Otherwise the compiler gathers the
 * terms of a long sum at its end, and spills them, secret as they are, to the
 * stack on the way.
 */
#ifdef __x86_64__
#include "vector_x86.h"
#else
#include "vector_arm64.h"
#endif

#ifndef __KERNEL__
#define noinline	__attribute__((__noinline__))
#endif

#define BLOCK_LEN	((size_t)AES_BLOCK_SIZE)
#define VEC_LEN		(VEC_LANES * BLOCK_LEN)

/* The same pointer, but the compiler cannot tell, so it loads again what it would spill. */
#define reloaded(pointer) ({			\
	typeof(&*(pointer)) same_ = (pointer);	\
						\
	asm volatile("" : "+r"(same_));		\
	same_;					\
})

/* Up to 15 bytes, and zeros above them. Nothing beyond @len is touched. */
static __always_inline vec128 block_load_part(const u8 *p, size_t len)
{
	size_t whole = len & 8;
	u64 rest = 0;

	while (len > whole)
		rest = rest << 8 | p[--len];
	return whole ? block_of(get_unaligned_le64(p), rest) : block_of(rest, 0);
}

static __always_inline void block_store_part(u8 *p, vec128 block, size_t len)
{
	size_t at = len & 8;
	u64 word = block[0];

	if (at) {
		put_unaligned_le64(word, p);
		word = block[1];
	}
	for (; at < len; at++, word >>= 8)
		p[at] = word;
}

/*
 * vec_splat() copies a block to every lane, vec_widen() puts it in the first
 * with zeros in the rest, vec_first() is that lane, and vec_fold() is the XOR of
 * all. vec_lane_numbers() counts from 0. The "part" operations take fewer than
 * VEC_LEN bytes. vec_merge() takes runs of @lanes lanes in turn from @b and @a.
 * vec_gather() loads lane i from @p[i] + @at, and vec_scatter() stores it there.
 */
#if VEC_LANES == 1

#define vec			vec128
#define vec_add(a, b)		block_add(a, b)
#define vec_swap(v)		block_swap(v)
#define vec_shuffle(v, order)	block_shuffle(v, order)
#define vec_load(p)		block_load(p)
#define vec_store(p, v)		block_store(p, v)
#define vec_load_part(p, len)	block_load_part(p, len)
#define vec_store_part(p, v, n)	block_store_part(p, v, n)
#define vec_splat(block)	(block)
#define vec_widen(block)	(block)
#define vec_first(v)		(v)
#define vec_fold(v)		(v)
#define vec_lane_numbers()	block_of(0, 0)
#define vec_merge(a, b, lanes)	(a)
#define vec_clmul(a, b, which)	block_clmul(a, b, which)
#define vec_aesenc(v, key)	block_aesenc(v, key)
#define vec_aeslast(v, key)	block_aeslast(v, key)
#define vec_aesdec(v, key)	block_aesdec(v, key)
#define vec_aesdeclast(v, key)	block_aesdeclast(v, key)
#define vec_shift(v, bytes)	block_shift(v, bytes)
#define vec_gather(p, at)	block_load(*(p) + (at))
#define vec_scatter(p, at, v)	block_store(*(p) + (at), v)

#elif VEC_LANES == 2

#define vec			__m256i
#define vec_add(a, b)		_mm256_add_epi64(a, b)
#define vec_swap(v)		_mm256_shuffle_epi32(v, 0x4e)
#define vec_shuffle(v, order)	_mm256_shuffle_epi8(v, order)
#define vec_load(p)		_mm256_loadu_si256((const void *)(p))
#define vec_store(p, v)		_mm256_storeu_si256((void *)(p), v)
#define vec_splat(block)	_mm256_broadcastsi128_si256(block)
#define vec_widen(block)	_mm256_zextsi128_si256(block)
#define vec_first(v)		_mm256_castsi256_si128(v)
#define vec_lane_numbers()	_mm256_set_epi64x(0, 1, 0, 0)
#define vec_merge(a, b, lanes)	_mm256_blend_epi32(a, b, 0x0f)
#define vec_clmul(a, b, which)	_mm256_clmulepi64_epi128(a, b, which)
#define vec_aesenc(v, key)	_mm256_aesenc_epi128(v, key)
#define vec_aeslast(v, key)	_mm256_aesenclast_epi128(v, key)
#define vec_aesdec(v, key)	_mm256_aesdec_epi128(v, key)
#define vec_aesdeclast(v, key)	_mm256_aesdeclast_epi128(v, key)
#define vec_shift(v, bytes)	_mm256_bslli_epi128(v, bytes)

static __always_inline vec128 vec_fold(vec v)
{
	return vec_first(v) ^ _mm256_extracti128_si256(v, 1);
}

static __always_inline vec vec_gather(const u8 *const *p, size_t at)
{
	return _mm256_set_m128i(block_load(p[1] + at), block_load(p[0] + at));
}

static __always_inline void vec_scatter(u8 *const *p, size_t at, vec v)
{
	block_store(p[0] + at, vec_first(v));
	block_store(p[1] + at, _mm256_extracti128_si256(v, 1));
}

static __always_inline vec vec_load_part(const u8 *p, size_t len)
{
	if (len < BLOCK_LEN)
		return vec_widen(block_load_part(p, len));
	return _mm256_set_m128i(block_load_part(p + BLOCK_LEN, len - BLOCK_LEN), block_load(p));
}

static __always_inline void vec_store_part(u8 *p, vec v, size_t len)
{
	vec128 block = vec_first(v);

	if (len >= BLOCK_LEN) {
		block_store(p, block);
		block = _mm256_extracti128_si256(v, 1);
	}
	block_store_part(p + (len & BLOCK_LEN), block, len % BLOCK_LEN);
}

#elif VEC_LANES == 4

#define vec			__m512i
#define vec_add(a, b)		_mm512_add_epi64(a, b)
#define vec_swap(v)		_mm512_shuffle_epi32(v, 0x4e)
#define vec_shuffle(v, order)	_mm512_shuffle_epi8(v, order)
#define vec_load(p)		_mm512_loadu_si512(p)
#define vec_store(p, v)		_mm512_storeu_si512(p, v)
#define vec_load_part(p, len)	_mm512_maskz_loadu_epi8((1ULL << (len)) - 1, p)
#define vec_store_part(p, v, n)	_mm512_mask_storeu_epi8(p, (1ULL << (n)) - 1, v)
#define vec_splat(block)	_mm512_broadcast_i32x4(block)
#define vec_widen(block)	_mm512_zextsi128_si512(block)
#define vec_first(v)		_mm512_castsi512_si128(v)
#define vec_lane_numbers()	_mm512_set_epi64(0, 3, 0, 2, 0, 1, 0, 0)
#define vec_merge(a, b, lanes)	_mm512_mask_blend_epi64((lanes) == 1 ? 0x33 : 0x0f, a, b)
#define vec_clmul(a, b, which)	_mm512_clmulepi64_epi128(a, b, which)
#define vec_aesenc(v, key)	_mm512_aesenc_epi128(v, key)
#define vec_aeslast(v, key)	_mm512_aesenclast_epi128(v, key)
#define vec_aesdec(v, key)	_mm512_aesdec_epi128(v, key)
#define vec_aesdeclast(v, key)	_mm512_aesdeclast_epi128(v, key)
#define vec_shift(v, bytes)	_mm512_bslli_epi128(v, bytes)

static __always_inline vec128 vec_fold(vec v)
{
	return vec_first(v) ^ _mm512_extracti32x4_epi32(v, 1) ^ _mm512_extracti32x4_epi32(v, 2) ^
	       _mm512_extracti32x4_epi32(v, 3);
}

static __always_inline vec vec_gather(const u8 *const *p, size_t at)
{
	vec v = vec_widen(block_load(p[0] + at));

	v = _mm512_inserti32x4(v, block_load(p[1] + at), 1);
	v = _mm512_inserti32x4(v, block_load(p[2] + at), 2);
	return _mm512_inserti32x4(v, block_load(p[3] + at), 3);
}

static __always_inline void vec_scatter(u8 *const *p, size_t at, vec v)
{
	block_store(p[0] + at, vec_first(v));
	block_store(p[1] + at, _mm512_extracti32x4_epi32(v, 1));
	block_store(p[2] + at, _mm512_extracti32x4_epi32(v, 2));
	block_store(p[3] + at, _mm512_extracti32x4_epi32(v, 3));
}

#endif

static __always_inline vec vec_zero(void)
{
	return (vec){};
}

static __always_inline vec vec_of(u64 lo, u64 hi)
{
	vec v = {};

	/* Word by word, so that the compiler sees a constant. */
#pragma GCC unroll 32
	for (size_t i = 0; i < VEC_LANES; i++) {
		v[2 * i] = (s64)lo;
		v[2 * i + 1] = (s64)hi;
	}
	return v;
}

static __always_inline vec128 reversal(void)
{
	return block_of(0x08090a0b0c0d0e0f, 0x0001020304050607);
}

static __always_inline vec128 block_reverse(vec128 block)
{
	return block_shuffle(block, reversal());
}

static __always_inline vec vec_reverse(vec v)
{
	return vec_shuffle(v, vec_splat(reversal()));
}

/* memzero_explicit() is a string instruction on many kernels, and slow to start. */
static __always_inline void vec_wipe(void *start, size_t len)
{
	vec zero = vec_zero();
	u8 *p = start;

	vec_pin(zero);
#pragma GCC unroll 32
	for (size_t at = 0; at + VEC_LEN < len; at += VEC_LEN)
		vec_store(p + at, zero);
	vec_store(p + len - VEC_LEN, zero);
	asm volatile("" : : "r"(p) : "memory");
}

#endif
