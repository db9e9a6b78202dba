/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Takes connections from a listening socket, up to a limit. At the limit, or when descriptors or
 * memory run out, callers wait in the socket's backlog.
 */
#ifndef HORNET_COMMON_ACCEPTOR_H
#define HORNET_COMMON_ACCEPTOR_H

#include <event2/event.h>

#include "util.h"

/* For its event loop's thread alone. The caller zeroes it and fills in the first five or six. */
struct acceptor {
	int fd;			/* listening and non-blocking */
	unsigned int limit;
	/* Gets a non-blocking socket, and room for one more descriptor. */
	void (*accepted)(struct acceptor *acceptor, int fd);
	/* Callers have to wait, for lack of what @error names, or at the limit if it is 0. */
	void (*paused)(struct acceptor *acceptor, int error);
	/* The listening socket is of no more use. */
	void (*failed)(struct acceptor *acceptor, int error);
	void *data;

	unsigned int count;
	struct event *readable, *retry;
};

int acceptor_start(struct acceptor *acceptor, struct event_base *base);
/* Close its socket. Its connections go on, and must still be released. */
void acceptor_stop(struct acceptor *acceptor);
/* Call it once for each connection, when its descriptors have been closed. */
void acceptor_release(struct acceptor *acceptor);

#endif
