/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The instructions on one block, for little-endian arm64. vector_ops.h says what each does. */
#ifndef HORNET_CRYPTO_VECTOR_ARM64_H
#define HORNET_CRYPTO_VECTOR_ARM64_H

#include "env.h"

#ifdef __KERNEL__
/* The intrinsics bring <stdint.h>, which must agree with the kernel on these two types. */
#undef __INT64_TYPE__
#undef __UINT64_TYPE__
#define __INT64_TYPE__	long long
#define __UINT64_TYPE__	unsigned long long
#endif
#include <arm_neon.h>

#define vec128				int64x2_t
#define as_bytes(block)			vreinterpretq_u8_s64(block)
#define as_block(bytes)			vreinterpretq_s64_u8(bytes)

#define block_load(p)			as_block(vld1q_u8(p))
#define block_store(p, block)		vst1q_u8(p, as_bytes(block))
#define block_of(lo, hi)		((vec128) { (s64)(lo), (s64)(hi) })
#define block_add(a, b)			vaddq_s64(a, b)
#define block_swap(block)		vextq_s64(block, block, 1)
#define block_shift(block, bytes)	as_block(vextq_u8(vdupq_n_u8(0), as_bytes(block), \
							  16 - (bytes)))
#define block_shuffle(block, order)	as_block(vqtbl1q_u8(as_bytes(block), as_bytes(order)))
#define block_aesimc(key)		as_block(vaesimcq_u8(as_bytes(key)))

#define vec_pin(v)		({ asm volatile("" : "+w"(v)); })

static __always_inline vec128 block_clmul(vec128 a, vec128 b, int which)
{
	poly64x2_t x = vreinterpretq_p64_s64(a), y = vreinterpretq_p64_s64(b);

	return vreinterpretq_s64_p128(which ? vmull_high_p64(x, y) :
				      vmull_p64(vgetq_lane_p64(x, 0), vgetq_lane_p64(y, 0)));
}

static __always_inline vec128 vec_chain_round(vec128 block, vec128 owed, vec128 key)
{
	(void)key;
	return as_block(vaesmcq_u8(vaeseq_u8(as_bytes(block), as_bytes(owed))));
}

static __always_inline vec128 vec_chain_last(vec128 block, vec128 owed, vec128 key)
{
	return as_block(vaeseq_u8(as_bytes(block), as_bytes(owed))) ^ key;
}

static __always_inline vec128 block_aesenc(vec128 block, vec128 key)
{
	return vec_chain_round(block, block_of(0, 0), key) ^ key;
}

static __always_inline vec128 block_aeslast(vec128 block, vec128 key)
{
	return vec_chain_last(block, block_of(0, 0), key);
}

static __always_inline vec128 block_aesdec(vec128 block, vec128 key)
{
	return as_block(vaesimcq_u8(vaesdq_u8(as_bytes(block), vdupq_n_u8(0)))) ^ key;
}

static __always_inline vec128 block_aesdeclast(vec128 block, vec128 key)
{
	return as_block(vaesdq_u8(as_bytes(block), vdupq_n_u8(0))) ^ key;
}

static __always_inline bool block_is_zero(vec128 block)
{
	return !vmaxvq_u32(vreinterpretq_u32_s64(block));
}

#endif
