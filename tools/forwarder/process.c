// SPDX-License-Identifier: GPL-2.0
/* The forwarder's life, and its channel to hornetd. */
#include <fcntl.h>
#include <signal.h>

#include "common/launch.h"
#include "common/sandbox.h"
#include "forwarder.h"

struct forwarder forwarder;

static LIST_HEAD(, errand_call) calls;

bool errand_start(struct errand_call *call, struct errand *errand)
{
	static u32 last_id;

	last_id = last_id % UINT32_MAX + 1;
	errand->id = last_id;
	if (send(FORWARDER_CHANNEL, errand, sizeof(*errand), MSG_DONTWAIT) < 0)
		return false;
	call->id = errand->id;
	LIST_INSERT_HEAD(&calls, call, entry);
	return true;
}

void errand_cancel(struct errand_call *call)
{
	if (call->id)
		LIST_REMOVE(call, entry);
	call->id = 0;
}

static void take_outcome(const struct outcome *outcome)
{
	struct errand_call *call;

	LIST_FOREACH(call, &calls, entry) {
		if (call->id == outcome->id) {
			errand_cancel(call);
			call->done(call->data, outcome);
			return;
		}
	}
}

struct sockaddr_hornet hornet_address(const u8 *identity, u16 port)
{
	struct sockaddr_hornet address = {
		.shn_family = forwarder.family, .shn_port = htons(port),
		.shn_kind = identity ? HORNET_ADDR_IDENTITY : HORNET_ADDR_ANY,
	};

	if (identity)
		memcpy(address.shn_addr, identity, IDENTITY_LEN);
	return address;
}

int bind_to(int fd, const void *address, socklen_t size)
{
	int error;

	if (fd < 0)
		return errno;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	/* IPv6 does not bind to an address that is local only by a route. */
	setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &(int){ 1 }, sizeof(int));
	if (!bind(fd, address, size))
		return 0;
	error = errno;
	close(fd);
	return error;
}

int listen_with(struct acceptor *acceptor, int fd, const void *address, socklen_t size)
{
	int error = bind_to(fd, address, size);

	if (fd < 0 || error)
		return error;
	acceptor->fd = fd;
	if (!listen(fd, BACKLOG) && !acceptor_start(acceptor, forwarder.base))
		return 0;
	error = errno;
	acceptor_stop(acceptor);
	return error;
}

static void paused(struct acceptor *acceptor __always_unused, int error __always_unused)
{
}

/* The next tick listens again. */
static void failed(struct acceptor *acceptor, int error __always_unused)
{
	acceptor_stop(acceptor);
}

struct acceptor acceptor_for(unsigned int limit, void (*accepted)(struct acceptor *, int),
			     void *data)
{
	return (struct acceptor) {
		.fd = -1, .limit = limit, .data = data,
		.accepted = accepted, .paused = paused, .failed = failed,
	};
}

static void on_tick(evutil_socket_t fd __always_unused, short what __always_unused,
		    void *data __always_unused)
{
	struct forwarder_report report = { MESSAGE_REPORT, {}, {} };
	static struct forwarder_report told = { MESSAGE_REPORT, {}, {} };

	ports_tick(&report.services);
	resolver_tick(&report.gateway);
	socks_tick(&report.gateway);
	exit_dns_tick(&report.gateway);
	if ((strcmp(report.services.text, told.services.text) != 0 ||
	     strcmp(report.gateway.text, told.gateway.text) != 0) &&
	    send(FORWARDER_CHANNEL, &report, sizeof(report), MSG_DONTWAIT) > 0)
		told = report;
}

static void on_message(evutil_socket_t fd, short what __always_unused, void *data __always_unused)
{
	static union {
		u32 kind;
		struct forwarder_table table;
		struct forwarder_settings settings;
		struct outcome outcome;
	} message;

	if (recv(fd, &message, sizeof(message), 0) <= 0)
		_exit(0);
	if (message.kind == MESSAGE_OUTCOME) {
		take_outcome(&message.outcome);
		return;
	}
	if (message.kind == MESSAGE_TABLE)
		ports_set(message.table.list, message.table.count);
	else
		forwarder.settings = message.settings;
	on_tick(-1, 0, NULL);
}

_Noreturn void forwarder_run(const char *user, int channel, int inside)
{
	struct event *messages = NULL, *tick = NULL;
	struct error err;

	/* Above all the lock and the netlink sockets must go. */
	inside = inside < 0 ? -1 : fcntl(inside, F_DUPFD, FORWARDER_INSIDE + 1);
	dup2(channel, FORWARDER_CHANNEL);
	forwarder.has_inside = inside >= 0 && dup2(inside, FORWARDER_INSIDE) >= 0;
	closefrom(FORWARDER_INSIDE + forwarder.has_inside);
	/* Signals are for hornetd, with which this process ends. */
	signal(SIGHUP, SIG_IGN);
	signal(SIGINT, SIG_IGN);
	raise_file_limit();
	forwarder.family = hornet_family();
	forwarder.base = event_base_new();
	if (forwarder.base) {
		messages = event_new(forwarder.base, FORWARDER_CHANNEL, EV_READ | EV_PERSIST,
				     on_message, NULL);
		tick = event_new(forwarder.base, -1, EV_PERSIST, on_tick, NULL);
	}
	if (!messages || !tick || event_add(messages, NULL) || stdio_to_null() || chdir("/") ||
	    sandbox_enter(user, SANDBOX_NETWORK | SANDBOX_SERVER, &err))
		_exit(1);
	timer_start(tick, 1000);
	event_base_dispatch(forwarder.base);
	_exit(1);
}
