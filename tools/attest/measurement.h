/* SPDX-License-Identifier: GPL-2.0 */
/* What a boot leaves in a TPM's SHA-256 registers. docs/attestation-protocol.md lists them. */
#ifndef HORNET_ATTEST_MEASUREMENT_H
#define HORNET_ATTEST_MEASUREMENT_H

#include "common/signature.h"

/* The firmware's code, and its drivers and option ROMs. */
#define PCRS_FIRMWARE	(1U << 0 | 1U << 2)
/* Each program that was started, the image's sections, and all that its stub took from outside. */
#define PCRS_IMAGE	(1U << 4 | 1U << 11 | 1U << 12 | 1U << 13)

/* In the order of their numbers. */
struct registers {
	u8 firmware[2][DIGEST_LEN];
	u8 image[4][DIGEST_LEN];
};

/* Each is SHA-256 of its registers, which is also what TPM2_PolicyPCR takes. */
struct measurement {
	u8 firmware[DIGEST_LEN];
	u8 image[DIGEST_LEN];
};

static inline struct measurement measurement_of(const struct registers *registers)
{
	struct measurement sums;

	crypto_hash_sha256(sums.firmware, (const u8 *)registers->firmware,
			   sizeof(registers->firmware));
	crypto_hash_sha256(sums.image, (const u8 *)registers->image, sizeof(registers->image));
	return sums;
}

#endif
