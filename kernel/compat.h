/* SPDX-License-Identifier: GPL-2.0 */
/* Every difference among the kernels from 6.1 on. probes.c finds the HAVE_ macros. */
#ifndef HORNET_COMPAT_H
#define HORNET_COMPAT_H

#include <features.h>

#ifdef HAVE_LINUX_UNALIGNED_H
#include <linux/unaligned.h>
#else
#include <asm/unaligned.h>
#endif

#endif
