// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <unistd.h>

#include "common/acceptor.h"
#include "perf.h"

struct caller {
	struct perf_stream stream;
	enum perf_type request;		/* 0 until it has come */
	s64 started_us;
	struct event *io, *progress;
};

static struct event_base *base;
static struct acceptor acceptor = { .limit = PERF_MAX_STREAMS };

static void report(const struct caller *caller, int ret)
{
	bool received = caller->request == PERF_SEND;

	if (ret == -EPROTO || ret == -ENODATA) {
		warn_limited("a caller is not this version of \"hornet perf\"");
	} else if (ret < 0) {
		warn_limited("a test was cut short: %s",
			     failure_text(-ret, stream_reason(caller->stream.fd)).text);
	} else {
		out_object(NULL);
		out_string("event", NULL, received ? "received" : "sent");
		perf_print(0, monotonic_us() - caller->started_us,
			   received ? caller->stream.received : caller->stream.sent,
			   received ? "received" : "sent");
		out_end();
	}
}

static void finish(struct caller *caller, int ret)
{
	report(caller, ret);
	if (caller->io)
		event_free(caller->io);
	if (caller->progress)
		event_free(caller->progress);
	stream_reset_on_close(caller->stream.fd, ret < 0);
	close(caller->stream.fd);
	free(caller);
	acceptor_release(&acceptor);
}

static void on_io(int fd, short what, void *data);

static int wait_for(struct caller *caller, short what)
{
	const struct timeval silence = { .tv_sec = PERF_SILENCE_MS / 1000 };

	if (caller->io)
		event_free(caller->io);
	caller->io = event_new(base, caller->stream.fd, what | EV_PERSIST, on_io, caller);
	return !caller->io || event_add(caller->io, &silence) ? -ENOMEM : 0;
}

static void on_progress(int fd __always_unused, short what __always_unused, void *data)
{
	struct caller *caller = data;
	int ret = perf_put(&caller->stream, PERF_PROGRESS, 0, caller->stream.received);

	if (ret < 0)
		finish(caller, ret);
}

static int take_request(struct caller *caller)
{
	struct perf_message request;
	int ret = perf_get(&caller->stream, &request);

	if (ret <= 0)
		return ret;
	caller->started_us = monotonic_us();
	if (request.type == PERF_RECEIVE) {
		caller->request = PERF_RECEIVE;
		perf_set_limit(&caller->stream, (s64)request.ms, (s64)request.bytes);
		ret = perf_put(&caller->stream, PERF_DATA, 0, 0);
		return ret < 0 ? ret : wait_for(caller, EV_WRITE);
	}
	if (request.type != PERF_SEND || request.ms < PERF_MIN_INTERVAL_MS)
		return -EPROTO;
	caller->request = PERF_SEND;
	stream_no_delay(caller->stream.fd);
	caller->progress = event_new(base, -1, EV_PERSIST, on_progress, caller);
	if (!caller->progress)
		return -ENOMEM;
	timer_start(caller->progress, (s64)request.ms);
	return 0;
}

static int take_data(struct caller *caller)
{
	int ret = perf_sink(&caller->stream);

	return ret <= 0 ? ret : perf_put(&caller->stream, PERF_RESULT, 0, caller->stream.received);
}

static void on_io(int fd __always_unused, short what, void *data)
{
	struct caller *caller = data;
	int ret;

	if (!(what & (EV_READ | EV_WRITE)))
		ret = -ETIMEDOUT;
	else if (!caller->request)
		ret = take_request(caller);
	else if (caller->request == PERF_SEND)
		ret = take_data(caller);
	else
		ret = perf_pour(&caller->stream);
	if (ret)
		finish(caller, ret);
}

static void accepted(struct acceptor *from, int fd)
{
	struct caller *caller = calloc(1, sizeof(*caller));

	/* If this process dies, that must not look like the end of a test. */
	stream_reset_on_close(fd, true);
	if (!caller) {
		close(fd);
		acceptor_release(from);
		return;
	}
	caller->stream.fd = fd;
	if (wait_for(caller, EV_READ))
		finish(caller, -ENOMEM);
}

void perf_server(u16 port)
{
	base = loop_new();
	acceptor.fd = socket_listen(port);
	acceptor.accepted = accepted;
	loop_accept(base, &acceptor);
	perf_print_ready(port);
	loop_run(base);
}
