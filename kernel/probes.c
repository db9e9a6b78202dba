// SPDX-License-Identifier: GPL-2.0
/*
 * Feature probes. Kbuild compiles each section on its own, and compat.h sees
 * HAVE_X for those that work. Version numbers cannot tell: stable kernels
 * change signatures within a series.
 */
#include <linux/build_bug.h>
#include <linux/types.h>

#ifdef PROBE_LINUX_UNALIGNED_H
#include <linux/unaligned.h>
#endif

#ifdef PROBE_AES_KEY
#include <crypto/aes.h>
static_assert(sizeof(struct aes_key));
#endif

#ifdef PROBE_AES_GCM
#include <crypto/aes-gcm.h>
static_assert(sizeof(&aes_gcm_encrypt_update));
#endif

#ifdef PROBE_AES_XCTR
#include <crypto/aes-ctr.h>
static_assert(sizeof(&aes_xctr));
#endif

#ifdef PROBE_POLYVAL
#include <crypto/gf128hash.h>
static_assert(sizeof(&polyval_preparekey));
#endif

#ifdef PROBE_HMAC_SHA256
#include <crypto/sha2.h>
static_assert(sizeof(&hmac_sha256_init_usingrawkey));
#endif
