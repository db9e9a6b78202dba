// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "cpu.h"

#ifdef __KERNEL__

#include <asm/cpufeature.h>
#include <asm/neon.h>
#include <asm/simd.h>
#include <linux/bottom_half.h>
#include <linux/percpu.h>

/* Only its own CPU touches it, with softirqs and preemption off. */
struct section {
	struct user_fpsimd_state saved;		/* of a task's section that a softirq interrupted */
	bool open;
};

static DEFINE_PER_CPU(struct section, sections);

unsigned int hornet_cpu_features(void)
{
	return cpu_have_named_feature(AES) && cpu_have_named_feature(PMULL) ? HORNET_CPU_ARMV8 : 0;
}

static void release_cpu(void)
{
	preempt_enable();
	local_bh_enable();
}

/*
 * Newer kernels let a section be preempted or interrupted, and want a place for
 * the registers from each caller. Holding the CPU makes one place enough, and
 * keeps secrets out of the task's memory. They also take a nested section for a
 * bug, where x86 just says that the FPU is busy.
 */
bool hornet_fpu_begin(void)
{
	struct section *section;

	if (unlikely(irqs_disabled() || !may_use_simd()))
		return false;
	local_bh_disable();
	preempt_disable();
	section = this_cpu_ptr(&sections);
	if (unlikely(section->open)) {
		release_cpu();
		return false;
	}
	section->open = true;
	hornet_neon_begin(&section->saved);
	return true;
}

void hornet_fpu_end(void)
{
	struct section *section = this_cpu_ptr(&sections);

	hornet_neon_end(&section->saved);
	section->open = false;
	release_cpu();
}

#else

#include <sys/auxv.h>

unsigned int hornet_cpu_features(void)
{
	unsigned long needed = HWCAP_AES | HWCAP_PMULL;

	return (getauxval(AT_HWCAP) & needed) == needed ? HORNET_CPU_ARMV8 : 0;
}

#endif
