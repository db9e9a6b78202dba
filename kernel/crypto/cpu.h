/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Which vector instructions there are, and when they may be used. */
#ifndef HORNET_CRYPTO_CPU_H
#define HORNET_CRYPTO_CPU_H

#include "env.h"

#define HORNET_CPU_AESNI	0x1	/* with PCLMULQDQ and AVX */
#define HORNET_CPU_VAES		0x2	/* with VPCLMULQDQ and AVX2 */
#define HORNET_CPU_AVX512	0x4	/* F, BW and VL, with BMI2 */
#define HORNET_CPU_ARMV8	0x8	/* AES and PMULL */

#ifdef HORNET_VECTOR
unsigned int hornet_cpu_features(void);
#else
static inline unsigned int hornet_cpu_features(void)
{
	return 0;
}
#endif

#if defined(__KERNEL__) && defined(__x86_64__)

#include <asm/fpu/api.h>

/* False in an interrupt that arrived while the kernel was using the FPU. */
static inline bool hornet_fpu_begin(void)
{
	if (unlikely(!irq_fpu_usable()))
		return false;
	kernel_fpu_begin();
	return true;
}

static inline void hornet_fpu_end(void)
{
	kernel_fpu_end();
}

#elif defined(__KERNEL__) && defined(HORNET_ARM64)

/* False in a hard interrupt, with interrupts off, and inside another section. */
bool hornet_fpu_begin(void);
void hornet_fpu_end(void);

#else

static inline bool hornet_fpu_begin(void)
{
	return true;
}

static inline void hornet_fpu_end(void)
{
}

#endif

#endif
