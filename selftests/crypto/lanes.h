/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The wide intrinsics that crypto/ uses, each replaced by its 128-bit form lane
 * by lane. With them, a CPU that has only AES-NI tests the logic of every width.
 */
#ifndef SELFTESTS_CRYPTO_LANES_H
#define SELFTESTS_CRYPTO_LANES_H

#include <immintrin.h>
#include <string.h>

/* No register is wide enough. */
#define vec_pin(v)	((void)(v))

union lanes {
	vec_type whole;
	__m128i lane[sizeof(vec_type) / sizeof(__m128i)];
};

/* The vector whose lane i is @result, where x and y are that lane of @a and @b. */
#define LANEWISE(a, b, result) ({							\
	union lanes out_ = { .whole = (a) }, other_ = { .whole = (b) };			\
											\
	for (unsigned int i = 0; i < sizeof(out_) / sizeof(__m128i); i++) {		\
		__m128i x __attribute__((unused)) = out_.lane[i];			\
		__m128i y __attribute__((unused)) = other_.lane[i];			\
											\
		out_.lane[i] = (result);						\
	}										\
	out_.whole;									\
})

#define NOTHING			((vec_type){})
#define LANE(v, i)		(((union lanes){ .whole = (v) }).lane[i])
#define LOAD(p, len)		({ vec_type in_ = {}; memcpy(&in_, p, len); in_; })
#define STORE(p, v, len)	({ vec_type in_ = (v); memcpy(p, &in_, len); })
#define JOIN(lo, hi)		(((union lanes){ .lane = { lo, hi } }).whole)
#define SPLAT(block)		({ __m128i in_ = (block); LANEWISE(NOTHING, NOTHING, in_); })

/* Without optimisation, the compiler's own are macros. */
#undef _mm256_blend_epi32
#undef _mm256_bslli_epi128
#undef _mm256_clmulepi64_epi128
#undef _mm256_extracti128_si256
#undef _mm256_shuffle_epi32
#undef _mm512_bslli_epi128
#undef _mm512_clmulepi64_epi128
#undef _mm512_extracti32x4_epi32
#undef _mm512_inserti32x4
#undef _mm512_mask_blend_epi64
#undef _mm512_shuffle_epi32

#define _mm256_add_epi64(a, b)			LANEWISE(a, b, _mm_add_epi64(x, y))
#define _mm256_aesdec_epi128(a, b)		LANEWISE(a, b, _mm_aesdec_si128(x, y))
#define _mm256_aesdeclast_epi128(a, b)		LANEWISE(a, b, _mm_aesdeclast_si128(x, y))
#define _mm256_aesenc_epi128(a, b)		LANEWISE(a, b, _mm_aesenc_si128(x, y))
#define _mm256_aesenclast_epi128(a, b)		LANEWISE(a, b, _mm_aesenclast_si128(x, y))
#define _mm256_blend_epi32(a, b, mask)		LANEWISE(a, b, (mask) >> 4 * i & 1 ? y : x)
#define _mm256_broadcastsi128_si256(block)	SPLAT(block)
#define _mm256_bslli_epi128(v, bytes)		LANEWISE(v, NOTHING, _mm_slli_si128(x, bytes))
#define _mm256_castsi256_si128(v)		LANE(v, 0)
#define _mm256_clmulepi64_epi128(a, b, which)	LANEWISE(a, b, _mm_clmulepi64_si128(x, y, which))
#define _mm256_extracti128_si256(v, i)		LANE(v, i)
#define _mm256_loadu_si256(p)			LOAD(p, sizeof(vec_type))
#define _mm256_set_epi64x(d, c, b, a)		((vec_type){ a, b, c, d })
#define _mm256_set_m128i(hi, lo)		JOIN(lo, hi)
#define _mm256_shuffle_epi32(v, order)		LANEWISE(v, NOTHING, _mm_shuffle_epi32(x, order))
#define _mm256_shuffle_epi8(a, b)		LANEWISE(a, b, _mm_shuffle_epi8(x, y))
#define _mm256_storeu_si256(p, v)		STORE(p, v, sizeof(vec_type))
#define _mm256_zextsi128_si256(block)		JOIN(block, _mm_setzero_si128())

#define _mm512_add_epi64			_mm256_add_epi64
#define _mm512_aesdec_epi128			_mm256_aesdec_epi128
#define _mm512_aesdeclast_epi128		_mm256_aesdeclast_epi128
#define _mm512_aesenc_epi128			_mm256_aesenc_epi128
#define _mm512_aesenclast_epi128		_mm256_aesenclast_epi128
#define _mm512_broadcast_i32x4			SPLAT
#define _mm512_bslli_epi128			_mm256_bslli_epi128
#define _mm512_castsi512_si128			_mm256_castsi256_si128
#define _mm512_clmulepi64_epi128		_mm256_clmulepi64_epi128
#define _mm512_extracti32x4_epi32		LANE
#define _mm512_inserti32x4(v, block, at)	LANEWISE(v, SPLAT(block), i == (at) ? y : x)
#define _mm512_loadu_si512			_mm256_loadu_si256
#define _mm512_mask_blend_epi64(mask, a, b)	LANEWISE(a, b, (mask) >> 2 * i & 1 ? y : x)
#define _mm512_mask_storeu_epi8(p, mask, v)	STORE(p, v, __builtin_ctzll(~(mask)))
#define _mm512_maskz_loadu_epi8(mask, p)	LOAD(p, __builtin_ctzll(~(mask)))
#define _mm512_set_epi64(h, g, f, e, d, c, b, a) ((vec_type){ a, b, c, d, e, f, g, h })
#define _mm512_shuffle_epi32			_mm256_shuffle_epi32
#define _mm512_shuffle_epi8			_mm256_shuffle_epi8
#define _mm512_storeu_si512			_mm256_storeu_si256
#define _mm512_zextsi128_si512			_mm256_zextsi128_si256

#endif
