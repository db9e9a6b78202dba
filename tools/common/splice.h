/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Joins two stream sockets of any families, so that each peer sees what the other did: its data,
 * then its end of stream or its reset. The caller decides where the sockets come from.
 */
#ifndef HORNET_COMMON_SPLICE_H
#define HORNET_COMMON_SPLICE_H

#include <event2/event.h>

#include "util.h"

/* For each direction. Nothing more is read until all of it has been written. */
#define SPLICE_BUFFER_SIZE	65536
/* Once one side has failed, how long the other may take none of the data that is left for it. */
#define SPLICE_DRAIN_SECONDS	300

enum { SPLICE_CALLER, SPLICE_TARGET, SPLICE_SIDES };

struct splice_result {
	u64 delivered[SPLICE_SIDES];	/* bytes written to each side */
	bool connected;			/* whether the target ever answered */
	int error;			/* the first errno, or 0 if both streams ended in order */
	int side;			/* where that happened */
	int reason;			/* its HORNET_REASON, if it has one */
};

/* Both sockets are closed by the time that it is called. */
typedef void splice_done(const struct splice_result *result, void *data);

/*
 * Both sockets are non-blocking, and connect() may still be in progress on @target. They belong
 * to the splice from now on. If it returns -ENOMEM it has reset them, and will not call @done.
 */
int splice_start(struct event_base *base, int caller, int target, splice_done *done, void *data);

#endif
