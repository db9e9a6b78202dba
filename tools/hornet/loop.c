// SPDX-License-Identifier: GPL-2.0
/* The event loop of the commands that handle many streams at once. */
#include <signal.h>

#include "cli.h"
#include "common/acceptor.h"

struct event_base *loop_new(void)
{
	struct event_base *base;

	raise_file_limit();
	/* A log whose reader has gone is no reason to drop connections. */
	signal(SIGPIPE, SIG_IGN);
	base = event_base_new();
	if (!base)
		die("cannot start the event loop: %s", strerror(errno));
	return base;
}

void loop_run(struct event_base *base)
{
	if (event_base_dispatch(base) < 0)
		die("the event loop failed: %s", strerror(errno));
}

static void paused(struct acceptor *acceptor, int error)
{
	if (error)
		warn_limited("callers must wait, with %u connections open: %s", acceptor->count,
			     strerror(error));
	else
		warn_limited("callers must wait, at the limit of %u connections", acceptor->limit);
}

static void failed(struct acceptor *acceptor, int error)
{
	errno = error;
	socket_die(acceptor->fd);
}

void loop_accept(struct event_base *base, struct acceptor *acceptor)
{
	acceptor->paused = paused;
	acceptor->failed = failed;
	if (acceptor_start(acceptor, base))
		die("out of memory");
}
