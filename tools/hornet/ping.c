// SPDX-License-Identifier: GPL-2.0
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "cli.h"

/* How often to look whether a session has come. */
#define SETUP_POLL_MS	50

struct ping {
	const char *name;
	struct socket_options options;
	s64 count, size, interval_ms, timeout_ms;
	int fd;
	s64 sent, received;
	double min, max, sum;
};

struct echo {
	s64 seq, sent_us;
	u8 filler[HORNET_BODY_DATA_LEN - 2 * sizeof(s64)];
};

static atomic_bool interrupted;

static void interrupt(int signal __always_unused)
{
	interrupted = true;
}

static bool take_option(char ***args, struct ping *ping)
{
	const char *value = take(args, "count") ?: take(args, "-c");

	if (value) {
		ping->count = number_arg("count", value, 1, INT_MAX);
		return true;
	}
	value = take(args, "size") ?: take(args, "-s");
	if (value) {
		ping->size = number_arg("size", value, offsetof(struct echo, filler),
					sizeof(struct echo));
		return true;
	}
	value = take(args, "interval") ?: take(args, "-i");
	if (value) {
		ping->interval_ms = seconds_arg("interval", value);
		return true;
	}
	value = take(args, "timeout") ?: take(args, "-W");
	if (value)
		ping->timeout_ms = seconds_arg("timeout", value);
	return value || take_datagram_option(args, &ping->options) ||
	       take_ota_option(args, &ping->options);
}

static void receive(struct ping *ping)
{
	struct echo echo = {};
	ssize_t len = recv(ping->fd, &echo, sizeof(echo), MSG_DONTWAIT);
	double ms;
	s64 now;

	if (len < 0 && errno == EAGAIN)
		return;
	if (len < 0)
		socket_die(ping->fd);
	now = monotonic_us();
	if (len != ping->size || echo.seq < 1 || echo.seq > ping->sent || echo.sent_us < 0 ||
	    echo.sent_us > now)
		return;
	ms = (double)(now - echo.sent_us) / 1000;
	ping->min = ping->received++ ? MIN(ping->min, ms) : ms;
	ping->max = MAX(ping->max, ms);
	ping->sum += ms;
	out_text("%zd bytes: seq %lld time %.2f ms%s\n", len, (long long)echo.seq, ms,
		 echo.seq == 1 ? " (with the setup)" : "");
	fflush(stdout);
}

/* Time does not count while a session is being set up, since that ends in success or an error. */
static void listen_for(struct ping *ping, s64 ms, bool last)
{
	struct pollfd wait = { .fd = ping->fd, .events = POLLIN };
	s64 deadline = monotonic_ms() + ms;
	bool unsent;

	do {
		s64 left = ms_until(deadline);

		unsent = !ping->received && socket_has_unsent(ping->fd);
		if (unsent)
			deadline = monotonic_ms() + ms;
		if (poll(&wait, 1, unsent ? SETUP_POLL_MS : (int)left) > 0)
			receive(ping);
	} while (!interrupted && !(last && ping->received >= ping->sent) &&
		 (unsent || monotonic_ms() < deadline));
}

static void summarize(const struct ping *ping)
{
	out_object(NULL);
	out_number("sent", "%s sent", ping->sent);
	out_number("received", ", %s received", ping->received);
	if (ping->received) {
		double mean = ping->sum / (double)ping->received;

		out_json("min_ms", json_real(ping->min));
		out_json("mean_ms", json_real(mean));
		out_json("max_ms", json_real(ping->max));
		out_text(", min/mean/max %.2f/%.2f/%.2f ms", ping->min, mean, ping->max);
	}
	out_text("\n");
	out_end();
}

static void run(char **args)
{
	struct ping ping = { .size = 56, .interval_ms = 1000, .timeout_ms = 5000 };
	int on = 1;

	while (*args) {
		if (take_option(&args, &ping))
			continue;
		if (ping.name || **args == '-')
			no_more(args);
		ping.name = *args++;
	}
	if (!ping.name)
		die_usage("name the node to ping");
	check_ota_options(&ping.options);

	ping.fd = socket_open(&ping.options);
	if (setsockopt(ping.fd, SOL_HORNET, HORNET_PING, &on, sizeof(on)))
		socket_die(ping.fd);
	socket_connect(ping.fd, ping.name, 0);
	sigaction(SIGINT, &(struct sigaction) { .sa_handler = interrupt }, NULL);

	for (bool last = false; !last && !interrupted;) {
		struct echo echo = { .seq = ++ping.sent, .sent_us = monotonic_us() };

		if (send(ping.fd, &echo, MIN((size_t)ping.size, sizeof(echo)), 0) < 0 &&
		    errno != EINTR)
			socket_die(ping.fd);
		last = ping.sent == ping.count;
		listen_for(&ping, last ? ping.timeout_ms : ping.interval_ms, last);
	}
	summarize(&ping);
	if (!ping.received)
		exit(1);
}

const struct object ping_object = {
	.name = "ping",
	.summary = "measure the round trip to a server",
	.usage = "Usage: hornet ping NODE [OPTION]...\n"
		 "\n"
		 "  count N, -c N            stop after N; the default is to go on until ^C\n"
		 "  interval SECONDS, -i     between messages (1)\n"
		 "  size BYTES, -s           16 to 992, or to 500 with Core (56)\n"
		 "  timeout SECONDS, -W      how long to wait for the last answer (5)\n"
		 "  path-length N            relays in each direction\n"
		 "  path RELAY[,RELAY]...    use exactly these, and no guard\n"
		 "  paths MODE, --paths      single (the default), pool, or packet for Core\n"
		 OTA_USAGE
		 "\n"
		 "NODE and RELAY are .anon names, or nicknames. It fails if nothing comes back.\n",
	.commands = { { NULL, run } },
};
