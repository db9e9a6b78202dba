/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The instructions on one block, for x86-64. vector_ops.h says what each does. */
#ifndef HORNET_CRYPTO_VECTOR_X86_H
#define HORNET_CRYPTO_VECTOR_X86_H

#include "env.h"

#ifdef __KERNEL__
/* Keep the intrinsics from including the C library, for an allocator that nothing here uses. */
#define _MM_MALLOC_H_INCLUDED
#define __MM_MALLOC_H
#endif
#include <immintrin.h>

#define vec128				__m128i
#define block_load(p)			_mm_loadu_si128((const void *)(p))
#define block_store(p, block)		_mm_storeu_si128((void *)(p), block)
#define block_of(lo, hi)		_mm_set_epi64x((s64)(hi), (s64)(lo))
#define block_add(a, b)			_mm_add_epi64(a, b)
#define block_swap(block)		_mm_shuffle_epi32(block, 0x4e)
#define block_shift(block, bytes)	_mm_slli_si128(block, bytes)
#define block_shuffle(block, order)	_mm_shuffle_epi8(block, order)
#define block_clmul(a, b, which)	_mm_clmulepi64_si128(a, b, which)
#define block_aesenc(block, key)	_mm_aesenc_si128(block, key)
#define block_aeslast(block, key)	_mm_aesenclast_si128(block, key)
#define block_aesdec(block, key)	_mm_aesdec_si128(block, key)
#define block_aesdeclast(block, key)	_mm_aesdeclast_si128(block, key)
#define block_aesimc(key)		_mm_aesimc_si128(key)

#define vec_chain_round(v, owed, key)	((void)(owed), vec_aesenc(v, key))
#define vec_chain_last(v, owed, key)	((void)(owed), vec_aeslast(v, key))

#ifndef vec_pin
#define vec_pin(v)		({ asm volatile("" : "+v"(v)); })
#endif

static __always_inline bool block_is_zero(vec128 block)
{
	return _mm_testz_si128(block, block);
}

#endif
