/* SPDX-License-Identifier: GPL-2.0 */
#ifndef HORNET_COMMON_TIMER_H
#define HORNET_COMMON_TIMER_H

#include <event2/event.h>

#include "util.h"

static inline void timer_start(struct event *timer, s64 ms)
{
	event_add(timer, &(struct timeval) { .tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000 });
}

#endif
