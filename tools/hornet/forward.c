// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "cli.h"
#include "common/acceptor.h"
#include "common/splice.h"
#include "common/stream.h"

#define DEFAULT_CONNECTIONS	1024
#define MAX_CONNECTIONS		65536

static struct {
	bool serve;		/* callers come over HORNET, and the target is TCP's */
	struct socket_options options;
	union endpoint tcp;
	struct sockaddr_hornet hornet;
	struct event_base *base;
	struct acceptor acceptor;
} forward = { .options.stream = true, .acceptor.limit = DEFAULT_CONNECTIONS };

static struct text side_text(int side)
{
	struct text text;

	if ((side == SPLICE_TARGET) == forward.serve)
		return endpoint_text(&forward.tcp);
	hornet_addr_format(&forward.hornet, text.s, sizeof(text.s));
	return text;
}

static bool take_option(char ***args)
{
	const char *value = take(args, "max-connections");

	if (value)
		forward.acceptor.limit = number_arg("max-connections", value, 1, MAX_CONNECTIONS);
	else if (take_flag(args, "-l"))
		forward.serve = true;
	else
		return take_path_option(args, &forward.options);
	return true;
}

static void parse(char **args)
{
	char *words[2] = {}, *port;
	unsigned int count = 0;
	u16 number;

	while (*args) {
		if (take_option(&args))
			continue;
		if (count == ARRAY_SIZE(words) || **args == '-')
			no_more(args);
		words[count++] = *args++;
	}
	if (count < ARRAY_SIZE(words))
		die_usage("give where to listen, and where to connect");
	port = forward.serve ? words[0] : split_port(words[1]);
	if (!port)
		die_usage("give the destination as NODE:PORT, or use -l to serve a HORNET port");
	if (forward.serve && (forward.options.path_length || forward.options.path.count))
		die_usage("callers choose their own paths, so -l takes none");
	number = number_arg("the HORNET port", port, 1, UINT16_MAX);
	parse_tcp_address(words[forward.serve], forward.serve, &forward.tcp);

	need_node();
	if (forward.serve)
		forward.hornet.shn_port = htons(number);
	else
		forward.hornet = socket_address(words[1], number);
}

static int tcp_socket(void)
{
	int fd = socket(forward.tcp.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	return fd < 0 ? error_errno(&cli.err, "cannot open a TCP socket") : fd;
}

static int listen_tcp(void)
{
	socklen_t size = endpoint_size(&forward.tcp);
	int fd = tcp_socket();

	check(fd);
	/* Callers inherit it, and so have it from the moment that they are accepted. */
	stream_reset_on_close(fd, true);
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (forward.tcp.any.sa_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
	if (bind(fd, &forward.tcp.any, size) || listen(fd, SOMAXCONN) ||
	    getsockname(fd, &forward.tcp.any, &size))
		die("cannot listen on %s: %s", endpoint_text(&forward.tcp).s, strerror(errno));
	if (!endpoint_is_loopback(&forward.tcp))
		fprintf(stderr,
			"hornet: whoever can reach %s can use it, and HORNET does not protect that leg\n",
			endpoint_text(&forward.tcp).s);
	return fd;
}

/* Nothing here names a caller. */
static void report(const struct splice_result *result, const char *why)
{
	if (!result->connected)
		warn_limited("cannot connect to %s: %s", side_text(SPLICE_TARGET).s, why);
	else if (result->error && result->error != EPIPE)
		warn_limited("a connection %s %s was cut short: %s",
			     result->side == SPLICE_TARGET ? "to" : "accepted on",
			     side_text(result->side).s, why);
	if (!cli.stats)
		return;
	out_object(NULL);
	out_string("event", "%s:", "closed");
	out_number("sent", " %s bytes sent", (s64)result->delivered[SPLICE_TARGET]);
	out_number("received", ", %s received", (s64)result->delivered[SPLICE_CALLER]);
	if (result->error) {
		out_string("side", ", then the %s failed",
			   result->side == SPLICE_TARGET ? "target" : "caller");
		out_number("errno", NULL, result->error);
		out_number("reason", NULL, result->reason);
		out_string("text", ": %s", why);
	}
	out_text("\n");
	out_end();
}

static void closed(const struct splice_result *result, void *data __always_unused)
{
	report(result, failure_text(result->error, result->reason).text);
	acceptor_release(&forward.acceptor);
}

/* A socket on which connect() has begun. A failure sets @failure and cli.err. */
static int dial(struct splice_result *failure)
{
	int fd = forward.serve ? tcp_socket() :
		 socket_try_open(&forward.options, forward.hornet.shn_family, SOCK_NONBLOCK);
	int ret;

	if (fd < 0) {
		failure->error = -fd;
		return -1;
	}
	if (forward.serve)
		ret = connect(fd, &forward.tcp.any, endpoint_size(&forward.tcp));
	else
		ret = connect(fd, (struct sockaddr *)&forward.hornet, sizeof(forward.hornet));
	if (!ret || errno == EINPROGRESS)
		return fd;
	failure->error = errno;
	failure->reason = stream_reason(fd);
	cli.err = failure_text(failure->error, failure->reason);
	close(fd);
	return -1;
}

static void accepted(struct acceptor *acceptor, int caller)
{
	struct splice_result failure = { .side = SPLICE_TARGET };
	int target = dial(&failure);

	if (target < 0) {
		stream_reset_on_close(caller, true);
		close(caller);
		report(&failure, cli.err.text);
		acceptor_release(acceptor);
		return;
	}
	failure.error = -splice_start(forward.base, caller, target, closed, NULL);
	if (failure.error)
		closed(&failure, NULL);
}

static void run(char **args)
{
	parse(args);
	forward.base = loop_new();
	if (forward.serve) {
		forward.acceptor.fd = socket_listen(ntohs(forward.hornet.shn_port));
	} else {
		/* What would stop every connection stops the command now. */
		close(socket_open(&forward.options));
		forward.acceptor.fd = listen_tcp();
	}
	forward.acceptor.accepted = accepted;
	loop_accept(forward.base, &forward.acceptor);

	out_object(NULL);
	out_string("event", NULL, "ready");
	out_string("listen", "Forwarding %s", side_text(SPLICE_CALLER).s);
	out_string("target", " to %s\n", side_text(SPLICE_TARGET).s);
	out_number("max_connections", NULL, forward.acceptor.limit);
	out_end();
	loop_run(forward.base);
}

const struct object forward_object = {
	.name = "forward",
	.summary = "join a TCP port to a HORNET address",
	.usage = "Usage: hornet [-s] forward [OPTION]... [ADDRESS:]TCP_PORT NODE:PORT\n"
		 "       hornet [-s] forward [OPTION]... -l PORT [ADDRESS:]TCP_PORT\n"
		 "\n"
		 "It listens on the first, and connects each caller to the second.\n"
		 "\n"
		 "  -l                       serve the HORNET port PORT, and connect over TCP\n"
		 "  max-connections N        at once, up to 65536; further callers wait (1024)\n"
		 "  path-length N            relays in each path\n"
		 "  path RELAY[,RELAY]...    use exactly these, and no guard\n"
		 "\n"
		 "ADDRESS is IPv4, or IPv6 in brackets (127.0.0.1). To listen on any free TCP port,\n"
		 "give 0. With -s it prints each connection as it closes.\n",
	.commands = { { NULL, run } },
};
