/* SPDX-License-Identifier: GPL-2.0 */
/* The resolver that devices ask. */
#ifndef HORNET_FORWARDER_RESOLVER_H
#define HORNET_FORWARDER_RESOLVER_H

#include "forwarder.h"

/* Who asked. */
struct origin {
	u32 device;
	void (*reply)(const struct origin *origin, const struct dns_question *question,
		      const u8 *answer, size_t len);
	/* A UDP socket and an address, or a connection. */
	int fd;
	union endpoint address;
	struct connection *connection;
};

/* query.c. origin->reply() is called once, and perhaps before this returns. */
void query_start(const struct origin *origin, const struct dns_question *question);
void queries_cancel(const struct connection *connection);
void queries_tick(void);

#endif
