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

#ifdef __KERNEL__
/* Keep the intrinsics from including the C library, for an allocator that nothing here uses. */
#define _MM_MALLOC_H_INCLUDED
#define __MM_MALLOC_H
#endif
#include <immintrin.h>

#ifndef __KERNEL__
#define noinline	__attribute__((__noinline__))
#endif

#define BLOCK_LEN	((size_t)AES_BLOCK_SIZE)
#define VEC_LEN		(VEC_LANES * BLOCK_LEN)

/*
 * Have @v computed here. Otherwise the compiler gathers the terms of a long sum
 * at its end, and spills them, secret as they are, to the stack on the way.
 */
#ifndef vec_pin
#define vec_pin(v)	({ asm volatile("" : "+v"(v)); })
#endif

/* The same key, but the compiler cannot tell, so it loads again what it would keep and spill. */
static __always_inline const struct hornet_vector_key *reloaded(const struct hornet_vector_key *key)
{
	asm volatile("" : "+r"(key));
	return key;
}

static __always_inline __m128i block_load(const u8 *p)
{
	return _mm_loadu_si128((const void *)p);
}

static __always_inline void block_store(u8 *p, __m128i block)
{
	_mm_storeu_si128((void *)p, block);
}

static __always_inline __m128i block_of(u64 lo, u64 hi)
{
	return _mm_set_epi64x((s64)hi, (s64)lo);
}

/* Up to 15 bytes, and zeros above them. Nothing beyond @len is touched. */
static __always_inline __m128i block_load_part(const u8 *p, size_t len)
{
	size_t whole = len & 8;
	u64 rest = 0;

	while (len > whole)
		rest = rest << 8 | p[--len];
	return whole ? block_of(get_unaligned_le64(p), rest) : block_of(rest, 0);
}

static __always_inline void block_store_part(u8 *p, __m128i block, size_t len)
{
	size_t at = len & 8;
	u64 word = _mm_cvtsi128_si64(block);

	if (at) {
		put_unaligned_le64(word, p);
		word = _mm_extract_epi64(block, 1);
	}
	for (; at < len; at++, word >>= 8)
		p[at] = word;
}

/*
 * vec_splat() copies a block to every lane, vec_widen() puts it in the first
 * with zeros in the rest, vec_first() is that lane, and vec_fold() is the XOR of
 * all. vec_lane_numbers() counts from 0. The "part" operations take fewer than
 * VEC_LEN bytes. vec_merge() takes runs of @lanes lanes in turn from @b and @a.
 */
#if VEC_LANES == 1

#define vec			__m128i
#define VEC(op)			_mm_##op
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
#define vec_clmul(a, b, which)	_mm_clmulepi64_si128(a, b, which)
#define vec_aesenc(v, key)	_mm_aesenc_si128(v, key)
#define vec_aeslast(v, key)	_mm_aesenclast_si128(v, key)

#elif VEC_LANES == 2

#define vec			__m256i
#define VEC(op)			_mm256_##op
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

static __always_inline __m128i vec_fold(vec v)
{
	return vec_first(v) ^ _mm256_extracti128_si256(v, 1);
}

static __always_inline vec vec_load_part(const u8 *p, size_t len)
{
	if (len < BLOCK_LEN)
		return vec_widen(block_load_part(p, len));
	return _mm256_set_m128i(block_load_part(p + BLOCK_LEN, len - BLOCK_LEN), block_load(p));
}

static __always_inline void vec_store_part(u8 *p, vec v, size_t len)
{
	__m128i block = vec_first(v);

	if (len >= BLOCK_LEN) {
		block_store(p, block);
		block = _mm256_extracti128_si256(v, 1);
	}
	block_store_part(p + (len & BLOCK_LEN), block, len % BLOCK_LEN);
}

#elif VEC_LANES == 4

#define vec			__m512i
#define VEC(op)			_mm512_##op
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

static __always_inline __m128i vec_fold(vec v)
{
	return vec_first(v) ^ _mm512_extracti32x4_epi32(v, 1) ^ _mm512_extracti32x4_epi32(v, 2) ^
	       _mm512_extracti32x4_epi32(v, 3);
}

#endif

static __always_inline vec vec_zero(void)
{
	return (vec){};
}

static __always_inline vec vec_add(vec a, vec b)
{
	return VEC(add_epi64)(a, b);
}

/* Exchange the two 64-bit halves. */
static __always_inline vec vec_swap(vec v)
{
	return VEC(shuffle_epi32)(v, 0x4e);
}

static __always_inline __m128i reversal(void)
{
	return block_of(0x08090a0b0c0d0e0f, 0x0001020304050607);
}

static __always_inline __m128i block_reverse(__m128i block)
{
	return _mm_shuffle_epi8(block, reversal());
}

static __always_inline vec vec_reverse(vec v)
{
	return VEC(shuffle_epi8)(v, vec_splat(reversal()));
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
