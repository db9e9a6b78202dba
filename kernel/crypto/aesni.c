// SPDX-License-Identifier: GPL-2.0 OR MIT
/* 128-bit vectors, in the AVX encoding: from Sandy Bridge and Bulldozer on. */
#define VEC_LANES	1
#define VEC_BACKEND	hornet_aesni
#define VEC_NAME	"aesni"
#define VEC_NEEDS	HORNET_CPU_AESNI

#include "vector.h"
