// SPDX-License-Identifier: GPL-2.0
/*
 * Every byte count is the receiver's. Every time is this end's, from when it sends its requests,
 * so that parallel streams share one clock and no buffer on the way flatters the result.
 */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "perf.h"

/* How often the server reports, if no intervals are printed. */
#define QUIET_INTERVAL_MS	1000
#define WATCHDOG_MS		100

/* The test on one stream. */
struct run {
	struct perf_stream stream;
	struct event *readable, *writable;
	bool answered;		/* in reverse: the server has sent PERF_DATA */
	s64 arrived;		/* bytes that the receiver has counted */
	s64 reports;
	s64 end_us;		/* 0 while it runs */
};

static struct {
	const struct perf_test *test;
	struct event_base *base;
	struct run runs[PERF_MAX_PARALLEL];
	s64 pending;		/* streams that have yet to connect, and later to finish */
	s64 started_us, active_us;
	s64 intervals, printed_us, printed_bytes;
	bool interrupted;
} client;

#define for_each_run(run) \
	for (struct run *(run) = client.runs; (run) < client.runs + client.test->parallel; (run)++)

static s64 elapsed_us(void)
{
	return MAX(monotonic_us() - client.started_us, 1);
}

static s64 period_ms(void)
{
	return client.test->interval_ms ?: QUIET_INTERVAL_MS;
}

static s64 total_arrived(void)
{
	s64 bytes = 0;

	for_each_run(run)
		bytes += run->arrived;
	return bytes;
}

static void check_run(const struct run *run, int ret)
{
	if (ret == -EPROTO || ret == -ENODATA)
		die("port %u of %s is not served by this version of \"hornet perf -l\"",
		    client.test->port, client.test->name);
	if (ret < 0)
		die("%s", failure_text(-ret, stream_reason(run->stream.fd)).text);
}

static struct event *watch(int fd, short what, event_callback_fn callback, void *data)
{
	struct event *event = event_new(client.base, fd, what, callback, data);

	if (!event || (fd >= 0 && event_add(event, NULL)))
		die("out of memory");
	return event;
}

static void print_interval(s64 end_us)
{
	s64 bytes = total_arrived();

	if (client.test->interval_ms && client.intervals < PERF_MAX_INTERVALS) {
		out_object(NULL);
		perf_print(client.printed_us, end_us, bytes - client.printed_bytes, "");
		out_end();
	}
	client.intervals++;
	client.printed_us = end_us;
	client.printed_bytes = bytes;
}

/* An interval is complete when the server has reported it for every stream that still runs. */
static void print_reported(void)
{
	for_each_run(run)
		if (!run->end_us && run->reports <= client.intervals)
			return;
	if (client.pending)
		print_interval((client.intervals + 1) * period_ms() * 1000);
}

static void note_arrived(struct run *run, s64 bytes)
{
	if (bytes > run->arrived)
		client.active_us = monotonic_us();
	run->arrived = bytes;
}

static int take_report(struct run *run)
{
	struct perf_message report;
	int ret = perf_get(&run->stream, &report);

	if (ret <= 0)
		return ret;
	if ((report.type != PERF_PROGRESS && report.type != PERF_RESULT) ||
	    (s64)report.bytes < run->arrived || (s64)report.bytes > run->stream.sent)
		return -EPROTO;
	note_arrived(run, (s64)report.bytes);
	run->reports++;
	return report.type == PERF_RESULT;
}

static int take_data(struct run *run)
{
	struct perf_message answer;
	int ret;

	if (run->answered) {
		ret = perf_sink(&run->stream);
		note_arrived(run, run->stream.received);
		return ret;
	}
	ret = perf_get(&run->stream, &answer);
	if (ret <= 0)
		return ret;
	run->answered = true;
	return answer.type == PERF_DATA ? 0 : -EPROTO;
}

static void finish(struct run *run)
{
	s64 expected = client.test->bytes ? run->stream.quota :
		       client.test->reverse ? run->arrived : run->stream.sent;

	if (run->arrived != expected)
		die("%lld bytes of %lld arrived", (long long)run->arrived, (long long)expected);
	run->end_us = elapsed_us();
	event_del(run->readable);
	event_del(run->writable);
	stream_reset_on_close(run->stream.fd, false);
	close(run->stream.fd);
	if (!--client.pending)
		event_base_loopbreak(client.base);
}

static void on_readable(int fd __always_unused, short what __always_unused, void *data)
{
	struct run *run = data;
	int ret = client.test->reverse ? take_data(run) : take_report(run);

	check_run(run, ret);
	if (ret)
		finish(run);
	if (!client.test->reverse)
		print_reported();
}

static void on_writable(int fd __always_unused, short what __always_unused, void *data)
{
	struct run *run = data;
	int ret = perf_pour(&run->stream);

	check_run(run, ret);
	if (ret)
		event_del(run->writable);
}

static void on_tick(int fd __always_unused, short what __always_unused, void *data __always_unused)
{
	print_interval(elapsed_us());
}

static void on_watchdog(int fd __always_unused, short what __always_unused,
			void *data __always_unused)
{
	/* The server's news is up to a period old. */
	s64 limit_ms = client.test->timeout_ms + (client.test->reverse ? 0 : period_ms());

	if (monotonic_us() - client.active_us > limit_ms * 1000)
		die("timed out: nothing has arrived for %g s", (double)client.test->timeout_ms / 1000);
}

static void on_interrupt(int signal __always_unused, short what __always_unused,
			 void *data __always_unused)
{
	client.interrupted = true;
	event_base_loopbreak(client.base);
}

static void on_connected(int fd, short what __always_unused, void *data)
{
	check_run(data, -stream_error(fd));
	if (!--client.pending)
		event_base_loopbreak(client.base);
}

/* Returns how long it took. */
static s64 connect_all(void)
{
	const struct perf_test *test = client.test;
	s64 started_us = monotonic_us();

	for_each_run(run) {
		int fd = socket_try_open(&test->options, test->address.shn_family, SOCK_NONBLOCK);

		if (fd < 0)
			die("%s", cli.err.text);
		run->stream.fd = fd;
		stream_reset_on_close(fd, true);
		if (connect(fd, (const struct sockaddr *)&test->address, sizeof(test->address)) &&
		    errno != EINPROGRESS)
			socket_die(fd);
		if (event_base_once(client.base, fd, EV_WRITE, on_connected, run, NULL))
			die("out of memory");
	}
	client.pending = test->parallel;
	loop_run(client.base);
	return monotonic_us() - started_us;
}

static void start_all(void)
{
	const struct perf_test *test = client.test;

	client.pending = test->parallel;
	client.started_us = monotonic_us();
	client.active_us = client.started_us;
	for_each_run(run) {
		struct perf_stream *stream = &run->stream;
		s64 share = test->bytes / test->parallel +
			    (run - client.runs < test->bytes % test->parallel);

		perf_set_limit(stream, test->time_ms, share);
		run->readable = watch(stream->fd, EV_READ | EV_PERSIST, on_readable, run);
		run->writable = watch(stream->fd, EV_WRITE | EV_PERSIST, on_writable, run);
		if (test->reverse) {
			event_del(run->writable);
			check_run(run, perf_put(stream, PERF_RECEIVE, test->time_ms, share));
		} else {
			check_run(run, perf_put(stream, PERF_SEND, period_ms(), 0));
		}
	}
	if (test->reverse)
		timer_start(watch(-1, EV_PERSIST, on_tick, NULL), period_ms());
	timer_start(watch(-1, EV_PERSIST, on_watchdog, NULL), WATCHDOG_MS);
	watch(SIGINT, EV_SIGNAL, on_interrupt, NULL);
}

static void print_results(s64 end_us)
{
	out_array("streams");
	for_each_run(run) {
		struct text label;

		if (!cli.json && client.test->parallel == 1)
			break;
		snprintf(label.s, sizeof(label.s), "stream %td", run - client.runs + 1);
		out_object(NULL);
		perf_print(0, run->end_us ?: end_us, run->arrived, label.s);
		out_end();
	}
	out_end();
	perf_print_result(end_us, total_arrived(), client.interrupted);
}

void perf_client(const struct perf_test *test)
{
	s64 connect_us, end_us;

	client.test = test;
	client.base = loop_new();
	connect_us = connect_all();
	perf_print_start(test, connect_us);
	out_array("intervals");
	start_all();
	loop_run(client.base);
	end_us = MAX(elapsed_us(), client.printed_us);
	if (total_arrived() > client.printed_bytes)
		print_interval(end_us);
	out_end();
	print_results(end_us);
	out_end();
	if (client.interrupted)
		exit(1);
}
