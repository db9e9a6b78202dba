// SPDX-License-Identifier: GPL-2.0 OR MIT
/* 128-bit vectors, with the AES and PMULL instructions of ARMv8's Cryptography Extensions. */
#define VEC_LANES	1
#define VEC_BACKEND	hornet_armv8
#define VEC_NAME	"armv8"
#define VEC_NEEDS	HORNET_CPU_ARMV8

#include "vector.h"
