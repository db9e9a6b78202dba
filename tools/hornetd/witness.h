/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The child that holds the TPM and no keys, so that the event loop never waits for
 * one. It sends its offer, and then one statement for each challenge, in order.
 */
#ifndef HORNETD_WITNESS_H
#define HORNETD_WITNESS_H

#include "attest/evidence.h"

struct daemon;

/* @evidence is NULL after a failure. */
typedef void witness_done(struct daemon *daemon, u32 tag, const u8 *evidence, size_t len,
			  const struct error *err);

#define WITNESS_JOBS_MAX	16

struct witness {
	int channel;
	struct event *readable;		/* while the child is there */
	struct error trouble;		/* why it is not, or has no offer yet */
	u8 tpm[DIGEST_LEN];
	struct measurement measurement;
	size_t offer_len;
	u8 offer[OFFER_MAX];

	unsigned int job_count;
	struct witness_job {
		witness_done *done;
		u32 tag;
	} jobs[WITNESS_JOBS_MAX];	/* the oldest first */
};

/* Both come before the sandbox, and do nothing unless the configuration names a TPM. */
int witness_fork(struct daemon *daemon, struct error *err);
int witness_watch(struct daemon *daemon, struct error *err);

static inline bool witness_is_ready(const struct witness *witness)
{
	return witness->readable && witness->offer_len;
}

/* Unless it fails, @done follows. */
int witness_ask(struct witness *witness, const u8 *challenge, size_t len,
		const struct claims *claims, witness_done *done, u32 tag, struct error *err);

#endif
