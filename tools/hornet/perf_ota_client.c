// SPDX-License-Identifier: GPL-2.0
/*
 * Datagrams have no congestion control, so this end keeps only a window of them on their way, in
 * either direction. One is settled once it, or any that was sent after it, is known to have come.
 */
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "perf.h"

/* After this much silence it asks again. */
#define PROBE_MS	200
#define LEAVE_POLL_MS	10

/* The test on one socket. It counts in datagrams. */
struct flow {
	int fd;
	bool connected, blocked;
	s64 quota, offered, probed, settled, arrived;
	s64 quiet_us;		/* since when it has neither heard nor asked */
	s64 end_us;		/* 0 while it runs */
};

static struct {
	const struct perf_test *test;
	struct flow flows[PERF_MAX_PARALLEL];
	s64 started_us, active_us;
	s64 intervals, printed_us, printed;
} client;

static atomic_bool interrupted;

#define for_each_flow(flow) \
	for (struct flow *(flow) = client.flows; (flow) < client.flows + client.test->parallel; \
	     (flow)++)

static void interrupt(int signal __always_unused)
{
	interrupted = true;
}

static s64 elapsed_us(void)
{
	return MAX(monotonic_us() - client.started_us, 1);
}

static s64 total_arrived(void)
{
	s64 count = 0;

	for_each_flow(flow)
		count += flow->arrived;
	return count;
}

static bool put(struct flow *flow, enum perf_type type, s64 mark, s64 count)
{
	struct perf_datagram datagram = { type, client.test->size, mark, count };

	flow->blocked = !perf_send_datagram(flow->fd, NULL, &datagram);
	if (flow->blocked && errno != EAGAIN && errno != EINTR)
		socket_die(flow->fd);
	return !flow->blocked;
}

static void probe(struct flow *flow)
{
	if (!put(flow, PERF_SEND, flow->offered, 0))
		return;
	flow->probed = flow->offered;
	flow->quiet_us = monotonic_us();
}

static void offer(struct flow *flow)
{
	const struct perf_test *test = client.test;
	s64 batch = MIN(MAX(test->window / 4, 1), PERF_MAX_BATCH);

	if (test->time_ms && flow->offered && elapsed_us() >= test->time_ms * 1000)
		flow->quota = flow->offered;
	while (!flow->blocked && flow->offered < flow->quota) {
		s64 count = test->reverse ? MIN(batch, flow->quota - flow->offered) : 1;

		if (flow->offered + count > flow->settled + test->window ||
		    !put(flow, test->reverse ? PERF_RECEIVE : PERF_DATA, flow->offered + count,
			 count))
			break;
		flow->offered += count;
		if (!test->reverse && flow->offered >= flow->probed + batch)
			probe(flow);
	}
	if (!test->reverse && flow->offered == flow->quota && flow->probed < flow->offered)
		probe(flow);
}

static bool receive(struct flow *flow)
{
	const struct perf_test *test = client.test;
	struct perf_datagram datagram;
	int ret = perf_receive_datagram(flow->fd, NULL, &datagram);
	s64 arrived = flow->arrived;

	if (!ret)
		return false;
	if (ret < 0 && ret != -EPROTO)
		socket_die(flow->fd);
	if (ret < 0 || datagram.mark > flow->offered || datagram.count > flow->offered ||
	    (datagram.type != PERF_PROGRESS && (datagram.type != PERF_DATA || !test->reverse)))
		die("port %u of %s is not served by this version of \"hornet perf -l --ota\"",
		    test->port, test->name);
	if (test->reverse)
		arrived += datagram.type == PERF_DATA;
	else if (datagram.mark > flow->settled && datagram.count < arrived)
		die("the server has lost count: it was restarted, or has over %d callers",
		    PERF_MAX_STREAMS);
	else
		arrived = MAX(arrived, datagram.count);

	flow->quiet_us = monotonic_us();
	if (arrived > flow->arrived || !flow->connected)
		client.active_us = flow->quiet_us;
	flow->connected = true;
	flow->arrived = arrived;
	flow->settled = MAX(flow->settled, datagram.mark);
	return true;
}

/* Wait for at most @ms, and take what has come. */
static void exchange(s64 ms)
{
	struct pollfd waits[PERF_MAX_PARALLEL], *wait = waits;
	s64 now;

	for_each_flow(flow)
		*wait++ = (struct pollfd) {
			.fd = flow->end_us ? -1 : flow->fd,
			.events = flow->blocked ? POLLIN | POLLOUT : POLLIN,
		};
	if (poll(waits, client.test->parallel, (int)MIN(ms, PROBE_MS)) < 0 && errno != EINTR)
		die("poll: %s", strerror(errno));
	now = monotonic_us();
	for_each_flow(flow) {
		short events = waits[flow - client.flows].revents;

		flow->blocked &= !(events & POLLOUT);
		while (events & ~POLLOUT && receive(flow))
			;
		if (!flow->end_us && now >= flow->quiet_us + PROBE_MS * 1000L &&
		    !socket_has_unsent(flow->fd))
			probe(flow);
	}
}

static void check_silence(void)
{
	if (monotonic_us() - client.active_us > client.test->timeout_ms * 1000)
		die("timed out: nothing has arrived for %g s", (double)client.test->timeout_ms / 1000);
}

/* Returns how long it took. */
static s64 connect_all(void)
{
	const struct perf_test *test = client.test;
	s64 started_us = monotonic_us();

	client.active_us = started_us;
	for_each_flow(flow) {
		flow->fd = socket_open(&test->options);
		perf_grow_buffers(flow->fd);
		if (connect(flow->fd, (const struct sockaddr *)&test->address, sizeof(test->address)))
			socket_die(flow->fd);
		probe(flow);
	}
	for_each_flow(flow) {
		while (!flow->connected) {
			/* A handshake ends in success or an error. */
			if (socket_has_unsent(flow->fd))
				client.active_us = monotonic_us();
			check_silence();
			exchange(PROBE_MS);
		}
	}
	return monotonic_us() - started_us;
}

static void print_interval(s64 end_us)
{
	s64 arrived = total_arrived();

	if (client.test->interval_ms && client.intervals++ < PERF_MAX_INTERVALS) {
		out_object(NULL);
		perf_print(client.printed_us, end_us, (arrived - client.printed) * client.test->size,
			   "");
		out_end();
	}
	client.printed_us = end_us;
	client.printed = arrived;
}

/* False once every flow has finished. */
static bool advance(void)
{
	bool running = false;

	for_each_flow(flow) {
		if (flow->end_us)
			continue;
		offer(flow);
		if (flow->settled < flow->quota)
			running = true;
		else
			flow->end_us = elapsed_us();
	}
	return running;
}

static void run_test(void)
{
	const struct perf_test *test = client.test;
	s64 count = test->bytes ? howmany(test->bytes, test->size) : PERF_MAX_BYTES / test->size;
	s64 period_us = (test->interval_ms ?: DAY * 1000) * 1000;

	for_each_flow(flow)
		flow->quota = count / test->parallel +
			      (flow - client.flows < count % test->parallel);
	client.started_us = monotonic_us();
	client.active_us = client.started_us;
	sigaction(SIGINT, &(struct sigaction) { .sa_handler = interrupt }, NULL);
	while (!interrupted && advance()) {
		s64 left_us = client.printed_us + period_us - elapsed_us();

		check_silence();
		exchange(MAX(howmany(left_us, 1000), 0));
		if (elapsed_us() >= client.printed_us + period_us)
			print_interval(elapsed_us());
	}
}

static void print_results(s64 end_us)
{
	s64 arrived = total_arrived(), lost = 0;

	out_array("flows");
	for_each_flow(flow) {
		struct text label;

		lost += MAX(flow->settled - flow->arrived, 0);
		if (!cli.json && client.test->parallel == 1)
			break;
		snprintf(label.s, sizeof(label.s), "flow %td", flow - client.flows + 1);
		out_object(NULL);
		perf_print(0, flow->end_us ?: end_us, flow->arrived * client.test->size, label.s);
		out_end();
	}
	out_end();
	out_number("datagrams", "%s datagrams arrived", arrived);
	out_number("lost", ", and %s were lost\n", lost);
	perf_print_result(end_us, arrived * client.test->size, interrupted);
}

/* So that the server prints its line. It may have to wait for an address, like any other. */
static void take_leave(void)
{
	s64 deadline_ms = monotonic_ms() + client.test->timeout_ms;

	for_each_flow(flow) {
		struct perf_datagram result = { PERF_RESULT, client.test->size, flow->offered, 0 };
		bool sent = false;

		while (!interrupted && monotonic_ms() < deadline_ms) {
			sent = sent || perf_send_datagram(flow->fd, NULL, &result);
			if (sent ? !socket_has_unsent(flow->fd) : errno != EAGAIN)
				break;
			poll(NULL, 0, LEAVE_POLL_MS);
		}
	}
}

void perf_ota_client(const struct perf_test *test)
{
	s64 connect_us, end_us;

	client.test = test;
	connect_us = connect_all();
	perf_print_start(test, connect_us);
	out_array("intervals");
	run_test();
	end_us = elapsed_us();
	if (total_arrived() > client.printed)
		print_interval(end_us);
	out_end();
	print_results(end_us);
	out_end();
	fflush(stdout);
	take_leave();
	if (interrupted || !total_arrived())
		exit(1);
}
