/* SPDX-License-Identifier: GPL-2.0 */
/* One question to several authorities, in random order, until the answers are enough. */
#ifndef HORNET_COMMON_INQUIRY_H
#define HORNET_COMMON_INQUIRY_H

#include "fetch.h"

enum verdict {
	VERDICT_ENOUGH,
	VERDICT_COUNTED,	/* wait for those that have been asked */
	VERDICT_USELESS,	/* ask another in its place */
};

/* The caller zeroes it, and fills in the first four. It can be started again once it has ended. */
struct inquiry {
	const struct asker *asker;
	/* It may explain in inquiry->trouble why a reply that succeeded is useless. */
	enum verdict (*judge)(struct inquiry *inquiry, const struct seat *seat,
			      const struct reply *reply);
	void (*ended)(struct inquiry *inquiry, bool enough);
	void *data;

	struct error trouble;	/* the latest refusal, or else the latest failure */
	bool refused;
	unsigned int count, asked;
	struct inquiry_call {
		struct inquiry *inquiry;
		struct seat seat;
		struct fetch *fetch;
		size_t received;
	} calls[SEATS_MAX];
	struct question question;
	struct bytes body;
	struct event *timer;
};

/* Ask @width of them at once, and one more whenever none is getting on. */
int inquiry_start(struct inquiry *inquiry, const struct seat *seats, unsigned int count,
		  unsigned int width, const struct question *question);
/* It does nothing to one that is not running, and never calls ended(). */
void inquiry_stop(struct inquiry *inquiry);

static inline bool inquiry_is_running(const struct inquiry *inquiry)
{
	return inquiry->timer;
}

#endif
