/* SPDX-License-Identifier: GPL-2.0 */
/* The hidden services that this node hosts. Times are the node's uptime. */
#ifndef HORNETD_SERVICE_H
#define HORNETD_SERVICE_H

#include "common/hosting.h"
#include "setup.h"

/* A tunnel that has been published. It serves until its expiry, long after it is replaced. */
struct way {
	LIST_ENTRY(way) entry;
	struct route route;
	struct note note;
	struct keypair noise;
	u8 echo[HORNET_HANDLE_LEN];
	s64 ends;
};

struct point {
	struct service *service;
	struct order order;	/* its destination is the point, once that is chosen */
	bool chosen;
	s64 retires;
	struct setup *setup;
	bool due;		/* for a new way */
	s64 rest_ms;		/* no setup starts before then */
	struct way *way;	/* the newest, unless it has stopped answering */
	s64 probe_ms;
	unsigned int unanswered;
};

struct service {
	LIST_ENTRY(service) entry;
	struct daemon *daemon;
	struct service_settings settings;
	bool marked;		/* during a reload */
	s64 began_ms;
	struct point points[SERVICE_POINTS];
	LIST_HEAD(, way) ways;
	s64 renews;
	enum hornet_reason reason;	/* why the last setup failed */

	/* Near midnight a record goes under the keys of both days. */
	struct inquiry publications[2];
	bool changed;		/* since it was last published */
	s64 publish_ms, revision;
	unsigned int accepted;	/* by authorities, of the latest record */
	s64 offered_until, published_until;	/* on the node's clock */
	struct error trouble;

	LIST_HEAD(, join) joins;
	unsigned int introductions;	/* in this second */
	unsigned int work_bits, quiet_seconds;
};

/* service.c */
/* Give the kernel the present notes, and have them published. */
void service_changed(struct service *service);
void service_notes(const struct service *service, struct note notes[SERVICE_POINTS]);

/* point.c */
void points_tick(struct service *service);
/* Erase every way, so that what has been published is of no more use. */
void points_clear(struct service *service);
void points_set_work(struct service *service);
void points_take_echo(struct service *service, const struct way *way);
void order_for_point(struct order *order, const struct daemon *daemon, const u8 *point);

/* publish.c */
void publish_tick(struct service *service);

/* introduction.c */
/* Raise or lower the price of an introduction. Call it each second. @behind: requests wait. */
void introductions_tick(struct service *service, bool behind);
void introductions_cancel(struct service *service);

#endif
