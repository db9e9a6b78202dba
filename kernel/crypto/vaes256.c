// SPDX-License-Identifier: GPL-2.0 OR MIT
/* 256-bit vectors: from Ice Lake and Zen 3 on. */
#define VEC_LANES	2
#define VEC_BACKEND	hornet_vaes256
#define VEC_NAME	"vaes256"
#define VEC_NEEDS	(HORNET_CPU_AESNI | HORNET_CPU_VAES)

#include "vector.h"
