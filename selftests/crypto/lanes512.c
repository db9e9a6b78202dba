// SPDX-License-Identifier: GPL-2.0
/* The vaes512 back end, lane by lane. */
#define vec_type	__m512i
#define VEC_LANES	4
#define VEC_BACKEND	lanes512
#define VEC_NAME	"vaes512 (emulated lane by lane)"
#define VEC_NEEDS	HORNET_CPU_AESNI

#include "lanes.h"

#include "crypto/vector.h"
