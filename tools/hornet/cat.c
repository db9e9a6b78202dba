// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli.h"

#define LINGER_MS	2000
#define SETUP_POLL_MS	50

struct cat {
	struct socket_options options;
	bool listen, datagrams, input_ended;
	s64 count, timeout_ms;		/* -1 if not given */
	int fd;
	struct sockaddr_hornet peer;	/* of a listener: who spoke last */
	s64 active_ms;
	char buffer[HORNET_MAX_MESSAGE];
};

static bool take_option(char ***args, struct cat *cat)
{
	const char *value = **args;

	if (!strcmp(value, "-l") || !strcmp(value, "-u") || !strcmp(value, "-lu") ||
	    !strcmp(value, "-ul")) {
		cat->listen |= !!strchr(value, 'l');
		cat->datagrams |= !!strchr(value, 'u');
		++*args;
		return true;
	}
	if (take_flag(args, "--stream")) {
		cat->options.stream = true;
		return true;
	}
	value = take(args, "count") ?: take(args, "-c");
	if (value) {
		cat->count = number_arg("count", value, 1, INT_MAX);
		return true;
	}
	value = take(args, "timeout") ?: take(args, "-w");
	if (value)
		cat->timeout_ms = seconds_arg("timeout", value);
	return value || take_datagram_option(args, &cat->options) ||
	       take_ota_option(args, &cat->options);
}

static void open_socket(struct cat *cat, char **args)
{
	char *words[2] = {}, *port;
	unsigned int count = 0;
	u16 number;

	while (*args) {
		if (take_option(&args, cat))
			continue;
		if (count == ARRAY_SIZE(words) || **args == '-')
			no_more(args);
		words[count++] = *args++;
	}
	check_ota_options(&cat->options);
	if (cat->options.paths && (cat->options.stream || cat->listen))
		die_usage("only a sender of datagrams chooses its paths");
	port = words[!cat->listen];
	if (count == 1 && !cat->listen)
		port = split_port(words[0]);
	if (!port || (cat->listen && count > 1))
		die_usage("give a node and a port, or -l and a port");
	number = number_arg("PORT", port, 1, UINT16_MAX);
	if (cat->options.stream && (cat->datagrams || cat->count > 0))
		die_usage("-u and count are for datagrams, and do not go with --stream");

	if (cat->options.stream && cat->listen) {
		cat->fd = socket_listen(number);
		return;
	}
	cat->fd = socket_open(&cat->options);
	if (cat->options.stream && fcntl(cat->fd, F_SETFL, O_NONBLOCK))
		socket_die(cat->fd);
	if (cat->listen)
		socket_bind(cat->fd, number);
	else
		socket_connect(cat->fd, words[0], number);
}

static void copy_out(struct cat *cat)
{
	socklen_t size = sizeof(cat->peer);
	ssize_t len = recvfrom(cat->fd, cat->buffer, sizeof(cat->buffer), MSG_DONTWAIT,
			       (struct sockaddr *)&cat->peer, &size);

	if (len < 0 && errno != EAGAIN)
		socket_die(cat->fd);
	if (len < 0)
		return;
	if (fwrite(cat->buffer, 1, len, stdout) != (size_t)len || fflush(stdout))
		die("cannot write the output: %s", strerror(errno));
	if (cat->count > 0)
		cat->count--;
}

static void copy_in(struct cat *cat)
{
	ssize_t len = read(STDIN_FILENO, cat->buffer, sizeof(cat->buffer));
	struct sockaddr *to = cat->listen ? (struct sockaddr *)&cat->peer : NULL;

	if (len < 0)
		die("cannot read the input: %s", strerror(errno));
	cat->input_ended = !len;
	if (!len || sendto(cat->fd, cat->buffer, len, 0, to, to ? sizeof(cat->peer) : 0) >= 0)
		return;
	/* A listener outlives its peers. */
	if (!cat->listen || errno != EHOSTUNREACH)
		socket_die(cat->fd);
	fputs("hornet: a message was dropped, as the peer has gone\n", stderr);
	memset(&cat->peer, 0, sizeof(cat->peer));
}

/* How long to wait for the next thing to do: -1 for ever, and 0 to give up. */
static int patience(struct cat *cat)
{
	s64 limit = cat->timeout_ms;

	if (socket_has_unsent(cat->fd)) {
		cat->active_ms = monotonic_ms();
		return SETUP_POLL_MS;
	}
	if (!cat->listen && !cat->input_ended)
		return -1;
	if (limit < 0 && (cat->listen || cat->count > 0))
		return -1;
	return (int)ms_until(cat->active_ms + (limit < 0 ? LINGER_MS : limit));
}

static void run(char **args)
{
	static struct cat cat = { .count = -1, .timeout_ms = -1 };

	open_socket(&cat, args);
	if (cat.options.stream) {
		cat_stream(cat.fd, cat.listen, cat.timeout_ms);
		return;
	}
	cat.active_ms = monotonic_ms();
	while (cat.count) {
		bool can_send = !cat.input_ended && (!cat.listen || cat.peer.shn_kind);
		struct pollfd waits[] = {
			{ .fd = cat.fd, .events = POLLIN },
			{ .fd = can_send ? STDIN_FILENO : -1, .events = POLLIN },
		};
		int wait = patience(&cat), ready = poll(waits, ARRAY_SIZE(waits), wait);

		if (ready < 0 && errno != EINTR)
			die("poll: %s", strerror(errno));
		if (!ready && !wait)
			break;
		if (ready > 0)
			cat.active_ms = monotonic_ms();
		if (waits[0].revents)
			copy_out(&cat);
		else if (waits[1].revents)
			copy_in(&cat);
	}
	if (cat.count > 0)
		die("timed out, with %lld messages still to come", (long long)cat.count);
}

const struct object cat_object = {
	.name = "cat",
	.summary = "send standard input, and print what arrives",
	.usage = "Usage: hornet cat [OPTION]... { NODE PORT | NODE:PORT }\n"
		 "       hornet cat [OPTION]... -l PORT\n"
		 "\n"
		 "  -l                       serve PORT, and send input to whoever spoke last\n"
		 "  -u                       use datagrams, which is the default\n"
		 "  --stream                 use a stream; with -l, serve one caller\n"
		 "  count N, -c N            exit after receiving N messages\n"
		 "  timeout SECONDS, -w      exit after this much silence; without -l, only once\n"
		 "                           the input has ended (2, if there is no count)\n"
		 "  path-length N            relays in each direction\n"
		 "  path RELAY[,RELAY]...    use exactly these, and no guard\n"
		 "  paths MODE, --paths      single (the default), pool, or packet for Core\n"
		 OTA_USAGE
		 "\n"
		 "Each read of the input is one datagram. As with UDP, datagrams can be lost.\n"
		 "\n"
		 "With --stream, the end of the input ends that direction alone. It succeeds once\n"
		 "both have ended, and fails if the stream is cut short or the timeout runs out.\n",
	.commands = { { NULL, run } },
};
