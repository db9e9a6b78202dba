/* SPDX-License-Identifier: GPL-2.0 */
/* Listeners with one-time addresses: this node's record, and those that it has fetched. */
#ifndef HORNETD_OTA_LISTENER_H
#define HORNETD_OTA_LISTENER_H

#include <sys/queue.h>

#include "common/inquiry.h"
#include "common/record.h"

struct daemon;

struct ota_listeners {
	bool started;
	struct listener_record own;
	struct bytes record;		/* of that; empty if there is nothing to publish */
	s64 file_ms;			/* when to look at its file again */
	struct inquiry upload;
	s64 due, pause;			/* of the next upload, in uptime */
	unsigned int accepted;		/* authorities that took the latest */
	struct error file_trouble, upload_trouble;

	LIST_HEAD(, search) searches;	/* the newest first */
};

void ota_listener_tick(struct daemon *daemon);

static inline bool ota_listener_is_on(const struct ota_listeners *listeners)
{
	return listeners->record.len && !listeners->own.withdrawn;
}

#endif
