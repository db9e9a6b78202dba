// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "cpu.h"

#if defined(__KERNEL__) && !defined(CONFIG_UML)

#include <asm/cpufeature.h>

unsigned int hornet_cpu_features(void)
{
	unsigned int features = 0;

	if (boot_cpu_has(X86_FEATURE_AES) && boot_cpu_has(X86_FEATURE_PCLMULQDQ) &&
	    boot_cpu_has(X86_FEATURE_AVX) &&
	    cpu_has_xfeatures(XFEATURE_MASK_SSE | XFEATURE_MASK_YMM, NULL))
		features |= HORNET_CPU_AESNI;
	if (boot_cpu_has(X86_FEATURE_VAES) && boot_cpu_has(X86_FEATURE_VPCLMULQDQ) &&
	    boot_cpu_has(X86_FEATURE_AVX2))
		features |= HORNET_CPU_VAES;
	if (boot_cpu_has(X86_FEATURE_AVX512F) && boot_cpu_has(X86_FEATURE_AVX512BW) &&
	    boot_cpu_has(X86_FEATURE_AVX512VL) && boot_cpu_has(X86_FEATURE_BMI2) &&
	    cpu_has_xfeatures(XFEATURE_MASK_AVX512, NULL))
		features |= HORNET_CPU_AVX512;
	return features;
}

#else

/* A process, as User-Mode Linux is too, asks the CPU what it has and what the host saves. */
#include <cpuid.h>

#define XCR0_YMM	0x06
#define XCR0_ZMM	0xe0

static bool has_all(u32 word, u32 bits)
{
	return (word & bits) == bits;
}

unsigned int hornet_cpu_features(void)
{
	u32 eax, ebx, ecx, edx, xcr0;
	unsigned int features = HORNET_CPU_AESNI;

	if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) ||
	    !has_all(ecx, bit_AES | bit_PCLMUL | bit_AVX | bit_OSXSAVE))
		return 0;
	asm volatile("xgetbv" : "=a"(xcr0), "=d"(edx) : "c"(0));
	if (!has_all(xcr0, XCR0_YMM))
		return 0;

	if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx))
		return features;
	if (has_all(ecx, bit_VAES | bit_VPCLMULQDQ) && has_all(ebx, bit_AVX2))
		features |= HORNET_CPU_VAES;
	if (has_all(ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512VL | bit_BMI2) &&
	    has_all(xcr0, XCR0_ZMM))
		features |= HORNET_CPU_AVX512;
	return features;
}

#endif
