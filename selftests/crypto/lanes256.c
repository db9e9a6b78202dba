// SPDX-License-Identifier: GPL-2.0
/* The vaes256 back end, lane by lane. */
#define vec_type	__m256i
#define VEC_LANES	2
#define VEC_BACKEND	lanes256
#define VEC_NAME	"vaes256 (emulated lane by lane)"
#define VEC_NEEDS	HORNET_CPU_AESNI

#include "lanes.h"

#include "crypto/vector.h"
