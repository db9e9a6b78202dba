// SPDX-License-Identifier: GPL-2.0
/* It only counts and answers. Each caller paces its own test, and makes up for losses. */
#include <poll.h>

#include "perf.h"

static struct caller {
	struct sockaddr_hornet peer;
	s64 started_us, active_us;	/* the second is 0 in a free place */
	s64 received, bytes;
	bool reverse;
} callers[PERF_MAX_STREAMS];

/* A new one takes the place of the one that has been silent for longest. */
static struct caller *find(const struct sockaddr_hornet *peer)
{
	struct caller *oldest = callers;

	for (struct caller *caller = callers; caller < callers + PERF_MAX_STREAMS; caller++) {
		if (!memcmp(&caller->peer, peer, sizeof(*peer)))
			return caller;
		if (caller->active_us < oldest->active_us)
			oldest = caller;
	}
	*oldest = (struct caller) { .peer = *peer };
	return oldest;
}

static void report(const struct caller *caller)
{
	const char *event = caller->reverse ? "sent" : "received";

	out_object(NULL);
	out_string("event", NULL, event);
	perf_print(0, caller->active_us - caller->started_us, caller->bytes, event);
	out_end();
}

/* What finds no room is lost, so that one slow caller cannot hold up the rest. */
static void pour(int fd, struct caller *caller, const struct perf_datagram *request)
{
	struct perf_datagram data = { PERF_DATA, request->size, request->mark - request->count, 0 };

	caller->reverse = true;
	while (data.mark++ < request->mark && perf_send_datagram(fd, &caller->peer, &data))
		caller->bytes += data.size;
}

static void serve(int fd, struct caller *caller, struct perf_datagram *datagram)
{
	caller->active_us = monotonic_us();
	if (!caller->bytes)
		caller->started_us = caller->active_us;
	if (datagram->type == PERF_DATA) {
		caller->received++;
		caller->bytes += datagram->size;
	} else if (datagram->type == PERF_SEND) {
		datagram->type = PERF_PROGRESS;
		datagram->count = caller->received;
		perf_send_datagram(fd, &caller->peer, datagram);
	} else if (datagram->type == PERF_RECEIVE) {
		pour(fd, caller, datagram);
	} else if (datagram->type == PERF_RESULT) {
		report(caller);
		*caller = (struct caller) {};
	}
}

void perf_ota_server(u16 port, const struct socket_options *options)
{
	struct pollfd wait = { .fd = socket_open(options), .events = POLLIN };

	perf_grow_buffers(wait.fd);
	socket_bind(wait.fd, port);
	perf_print_ready(port);
	for (;;) {
		struct perf_datagram datagram;
		struct sockaddr_hornet peer;
		int ret = perf_receive_datagram(wait.fd, &peer, &datagram);

		if (ret > 0)
			serve(wait.fd, find(&peer), &datagram);
		else if (!ret)
			poll(&wait, 1, -1);
		else if (ret == -EPROTO)
			warn_limited("a caller is not this version of \"hornet perf\"");
		else if (stream_reason(wait.fd) == HORNET_REASON_NO_NODE)
			socket_die(wait.fd);
		else
			warn_limited("a test was cut short: %s",
				     failure_text(-ret, stream_reason(wait.fd)).text);
	}
}
