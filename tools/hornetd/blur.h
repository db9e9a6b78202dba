/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A number that is shown only as a multiple of a step. Plain rounding would let whoever brings it
 * to the edge of a step see the next single cell, so the edge is secret, and moves once crossed.
 * A change of N then shows with a chance of about N / step, whatever the watcher adds.
 */
#ifndef HORNETD_BLUR_H
#define HORNETD_BLUR_H

#include "common/util.h"

/* It starts zeroed, and stays less than two steps from the truth. */
struct blur {
	u64 shown;
	u64 secret;	/* 0 until it is drawn */
};

/* What is shown falls only if @truth does, so a counter stays one. */
static inline u64 blur_update(struct blur *blur, u64 truth, u64 step)
{
	u64 slack, low, high;

	if (!blur->secret)
		blur->secret = 1 + random_below(UINT32_MAX);
	slack = blur->secret % step;
	low = (truth - MIN(truth, slack)) / step * step;
	high = (truth + slack) / step * step;
	if (low > blur->shown)
		*blur = (struct blur) { .shown = low };
	else if (truth + slack < blur->shown)
		*blur = (struct blur) { .shown = high };
	return blur->shown;
}

#endif
