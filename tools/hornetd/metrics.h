/* SPDX-License-Identifier: GPL-2.0 */
/* Metrics for Prometheus. docs/monitoring.md lists them. */
#ifndef HORNETD_METRICS_H
#define HORNETD_METRICS_H

#include "blur.h"
#include "common/bytes.h"

#define METRICS_CALLERS_MAX	16
#define METRICS_COUNTERS_MAX	256
#define METRICS_GAUGES_MAX	8

struct daemon;

struct metrics {
	struct event_base *base;
	int fd;				/* listening, or -1 */
	struct error trouble;
	/* A ring, in which the one at @next awaits a caller and the others have had theirs. */
	struct evhttp *servers[METRICS_CALLERS_MAX + 1];
	unsigned int next;
	struct evconnlistener *listener;	/* of that one, or NULL if there is none */
	bool loopback;

	struct bytes page;		/* all that a caller can learn */
	s64 due;			/* the node's uptime at the next snapshot */
	/* In the kernel's order */
	struct {
		bool seen;
		u64 start;
		struct blur blur;
	} counters[METRICS_COUNTERS_MAX];
	struct blur gauges[METRICS_GAUGES_MAX];
};

/* metrics_http.c */
/* Before the sandbox. A failure is only a warning. */
void metrics_open(struct daemon *daemon);
/* Take callers, unless it does already. */
void metrics_serve(struct metrics *metrics);

/* metrics.c */
void metrics_tick(struct daemon *daemon);

#endif
