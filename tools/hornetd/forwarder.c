// SPDX-License-Identifier: GPL-2.0
#include <signal.h>
#include <unistd.h>

#include "common/acceptor.h"
#include "common/launch.h"
#include "common/sandbox.h"
#include "common/splice.h"
#include "common/stream.h"
#include "forwarder.h"

#define CHANNEL			(STDERR_FILENO + 1)
/* For each port. Further callers wait. */
#define CONNECTIONS_MAX		1024
#define BACKLOG			256

struct listener {
	LIST_ENTRY(listener) entry;
	struct forwarding forwarding;
	struct acceptor acceptor;
	bool wanted;
	int refused;		/* the errno, if the last connection to the target failed */
};

static struct {
	struct event_base *base;
	int family;
	LIST_HEAD(, listener) listeners;
	struct error told;
} child;

/* One that is no longer wanted stays until its last connection has closed. */
static void retire(struct listener *listener)
{
	if (listener->wanted)
		return;
	acceptor_stop(&listener->acceptor);
	if (listener->acceptor.count)
		return;
	LIST_REMOVE(listener, entry);
	free(listener);
}

static void closed(const struct splice_result *result, void *data)
{
	struct listener *listener = data;

	listener->refused = result && !result->connected && result->side == SPLICE_TARGET ?
			    result->error : 0;
	acceptor_release(&listener->acceptor);
	retire(listener);
}

static void accepted(struct acceptor *acceptor, int caller)
{
	struct listener *listener = acceptor->data;
	const union endpoint *to = &listener->forwarding.port.target;
	int target = socket(to->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (target < 0 || (connect(target, &to->any, endpoint_size(to)) && errno != EINPROGRESS)) {
		struct splice_result failure = { .error = errno, .side = SPLICE_TARGET };

		if (target >= 0)
			close(target);
		stream_reset_on_close(caller, true);
		close(caller);
		closed(&failure, listener);
	} else if (splice_start(child.base, caller, target, closed, listener)) {
		closed(NULL, listener);
	}
}

static void paused(struct acceptor *acceptor __always_unused, int error __always_unused)
{
}

static void failed(struct acceptor *acceptor, int error __always_unused)
{
	acceptor_stop(acceptor);
}

static int start_listening(struct listener *listener)
{
	struct sockaddr_hornet address = {
		.shn_family = child.family,
		.shn_port = htons(listener->forwarding.port.port),
		.shn_kind = HORNET_ADDR_IDENTITY,
	};
	struct acceptor *acceptor = &listener->acceptor;
	int error;

	memcpy(address.shn_addr, listener->forwarding.identity, IDENTITY_LEN);
	acceptor->fd = socket(child.family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (acceptor->fd >= 0 &&
	    !bind(acceptor->fd, (struct sockaddr *)&address, sizeof(address)) &&
	    !listen(acceptor->fd, BACKLOG) && !acceptor_start(acceptor, child.base))
		return 0;
	error = errno;
	acceptor_stop(acceptor);
	return error;
}

/* Any user may read the report, so it names no service. */
static void on_tick(evutil_socket_t fd __always_unused, short what __always_unused,
		    void *data __always_unused)
{
	struct listener *listener;
	struct error trouble = {};

	LIST_FOREACH(listener, &child.listeners, entry) {
		const struct service_port *port = &listener->forwarding.port;
		int error = listener->wanted && listener->acceptor.fd < 0 ?
			    start_listening(listener) : 0;

		if (error)
			error_format(&trouble, "cannot serve port %u: %s", port->port,
				     strerror(error));
		else if (listener->wanted && listener->refused)
			error_format(&trouble, "cannot connect to %s: %s",
				     endpoint_text(&port->target).s, strerror(listener->refused));
	}
	if (strcmp(trouble.text, child.told.text) != 0 &&
	    send(CHANNEL, &trouble, sizeof(trouble), MSG_DONTWAIT) > 0)
		child.told = trouble;
}

static void want(const struct forwarding *forwarding)
{
	struct listener *listener;

	LIST_FOREACH(listener, &child.listeners, entry)
		if (same_key(listener->forwarding.identity, forwarding->identity) &&
		    listener->forwarding.port.port == forwarding->port.port)
			break;
	if (!listener) {
		listener = malloc(sizeof(*listener));
		if (!listener)
			return;
		*listener = (struct listener) { .acceptor = {
			.fd = -1, .limit = CONNECTIONS_MAX, .data = listener,
			.accepted = accepted, .paused = paused, .failed = failed,
		} };
		LIST_INSERT_HEAD(&child.listeners, listener, entry);
	}
	listener->forwarding = *forwarding;
	listener->refused = 0;
	listener->wanted = true;
}

/* A table starts with a byte of its own, since an empty message would mean the end. */
static void on_table(evutil_socket_t fd, short what __always_unused, void *data __always_unused)
{
	static u8 message[1 + FORWARDINGS_MAX * sizeof(struct forwarding)];
	ssize_t len = recv(fd, message, sizeof(message), 0);
	struct listener *listener, *next;
	struct forwarding forwarding;
	struct reader reader;

	if (len <= 0)
		_exit(0);
	reader = (struct reader) { message + 1, len - 1 };
	LIST_FOREACH(listener, &child.listeners, entry)
		listener->wanted = false;
	while (reader_copy(&reader, &forwarding, sizeof(forwarding)))
		want(&forwarding);
	for (listener = LIST_FIRST(&child.listeners); listener; listener = next) {
		next = LIST_NEXT(listener, entry);
		retire(listener);
	}
	on_tick(-1, 0, NULL);
}

static _Noreturn void be_forwarder(const char *user, int channel)
{
	struct event *table, *tick;
	struct error err;

	dup2(channel, CHANNEL);
	/* Above all the lock and the netlink sockets. */
	closefrom(CHANNEL + 1);
	/* Signals are for hornetd, with which this process ends. */
	signal(SIGHUP, SIG_IGN);
	signal(SIGINT, SIG_IGN);
	raise_file_limit();
	child.family = hornet_family();
	child.base = event_base_new();
	table = child.base ? event_new(child.base, CHANNEL, EV_READ | EV_PERSIST, on_table, NULL) :
			     NULL;
	tick = table ? event_new(child.base, -1, EV_PERSIST, on_tick, NULL) : NULL;
	if (!tick || event_add(table, NULL) || stdio_to_null() || chdir("/") ||
	    sandbox_enter(user, SANDBOX_NETWORK | SANDBOX_SERVER, &err))
		_exit(1);
	timer_start(tick, 1000);
	event_base_dispatch(child.base);
	_exit(1);
}

int forwarder_fork(struct daemon *daemon, struct error *err)
{
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return error_errno(err, "socketpair");
	pid = fork();
	if (pid < 0)
		return error_errno(err, "fork");
	if (!pid)
		be_forwarder(daemon->config.user, ends[1]);
	close(ends[1]);
	daemon->forwarder = ends[0];
	return 0;
}

static void on_report(evutil_socket_t fd, short what __always_unused, void *data)
{
	struct daemon *daemon = data;
	struct error report;

	/* It handles what strangers send, so its words are made safe. */
	if (recv(fd, &report, sizeof(report), MSG_DONTWAIT) == sizeof(report)) {
		error_format(&daemon->forwarder_trouble, "%.200s", report.text);
		return;
	}
	log_line(LOG_ERR, "the forwarder has gone; exiting, but the node keeps running");
	daemon->failed = true;
	event_base_loopbreak(daemon->base);
}

int forwarder_watch(struct daemon *daemon, struct error *err)
{
	struct event *readable = event_new(daemon->base, daemon->forwarder, EV_READ | EV_PERSIST,
					   on_report, daemon);

	if (!readable || event_add(readable, NULL))
		return error_errno(err, "cannot start the event loop");
	return 0;
}

void forwarder_tell(struct daemon *daemon, const struct forwarding *table, unsigned int count)
{
	struct bytes message = {};

	bytes_add(&message, "", 1);
	bytes_add(&message, table, count * sizeof(*table));
	if (message.failed || send(daemon->forwarder, message.data, message.len, MSG_DONTWAIT) < 0)
		error_format(&daemon->service_trouble, "the forwarder does not answer; reload");
	bytes_free(&message);
}
