/* SPDX-License-Identifier: GPL-2.0 */
#ifndef HORNET_TEST_H
#define HORNET_TEST_H

#include <crypto/internal/aead.h>
#include <crypto/internal/skcipher.h>

#include "crypto/crypto.h"

/* Above every driver in the kernel, so that ESP takes these. */
#define TEST_PRIORITY	1000

/* The kernel's own drivers, by driver name. */
#define KERNEL_GCM		"gcm_base(ctr(aes-generic),ghash-generic)"
#define KERNEL_GCM_LIBRARY	"gcm-aes-lib"
#define KERNEL_HCTR2		"hctr2_base(xctr(aes-generic),polyval-generic)"
#define KERNEL_TWEAK_LEN	32

extern struct aead_alg test_gcm_alg;
extern struct skcipher_alg test_hctr2_alg;

/* GCM over a request's pieces, in a section of that back end. It computes @tag either way. */
typedef int test_pieces_fn(const struct hornet_gcm_key *key, struct aead_request *req, bool seal,
			   const u8 *ad, u8 *tag);
test_pieces_fn test_pieces_aesni, test_pieces_vaes256, test_pieces_vaes512;

/* Each returns -ENOPKG if the kernel lacks what it needs, and -EBADMSG for a wrong result. */
int test_compare_gcm(void);
int test_compare_hctr2(void);
int test_fpu_fallback(void);
int test_key_derivation(void);

#endif
