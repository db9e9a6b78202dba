// SPDX-License-Identifier: GPL-2.0 OR MIT
/* 512-bit vectors: from Zen 4 on, and Xeons from Ice Lake on. */
#define VEC_LANES	4
#define VEC_BACKEND	hornet_vaes512
#define VEC_NAME	"vaes512"
#define VEC_NEEDS	(HORNET_CPU_AESNI | HORNET_CPU_VAES | HORNET_CPU_AVX512)

#include "vector.h"
