// SPDX-License-Identifier: GPL-2.0
/* Joins hidden services' ports to TCP servers, for circuits and for IP packets. */
#include "common/splice.h"
#include "forwarder.h"

/* For each port and family. Further callers wait. */
#define CONNECTIONS_MAX		1024
#define CLIENTS_POOL		((struct pool) { 0x7f800000, 9 })	/* 127.128.0.0 */

struct listener {
	LIST_ENTRY(listener) entry;
	struct forwarding forwarding;
	int family;
	struct acceptor acceptor;
	bool wanted;
	int refused;		/* the errno, if the last connection to the target failed */
};

static LIST_HEAD(, listener) listeners;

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

/* Only loopback has addresses to spare. */
static int show_client(const struct listener *listener, int caller, int target)
{
	const union endpoint *to = &listener->forwarding.port.target;
	socklen_t size = sizeof(union endpoint);
	union endpoint client = {};

	if (listener->family == forwarder.family || to->any.sa_family != AF_INET ||
	    !endpoint_is_loopback(to) || getpeername(caller, &client.any, &size))
		return 0;
	client = pool_endpoint(CLIENTS_POOL, AF_INET, pool_host(INSIDE_POOL, &client), 0);
	return bind(target, &client.any, endpoint_size(&client));
}

static void accepted(struct acceptor *acceptor, int caller)
{
	struct listener *listener = acceptor->data;
	const union endpoint *to = &listener->forwarding.port.target;
	int target = open_socket(to->any.sa_family, SOCK_STREAM);

	if (target < 0 || show_client(listener, caller, target) ||
	    (connect(target, &to->any, endpoint_size(to)) && errno != EINPROGRESS)) {
		struct splice_result failure = { .error = errno, .side = SPLICE_TARGET };

		if (target >= 0)
			close(target);
		stream_reset_on_close(caller, true);
		close(caller);
		closed(&failure, listener);
	} else if (splice_start(forwarder.base, caller, target, closed, listener)) {
		closed(NULL, listener);
	}
}

static int start_listening(struct listener *listener)
{
	const struct forwarding *forwarding = &listener->forwarding;
	struct sockaddr_hornet address = hornet_address(forwarding->identity, forwarding->port.port);
	union endpoint inside;
	int error;

	if (listener->family == forwarder.family)
		return listen_with(&listener->acceptor, open_socket(forwarder.family, SOCK_STREAM),
				   &address, sizeof(address));
	inside = pool_endpoint(INSIDE_POOL, listener->family, forwarding->host,
			       forwarding->port.port);
	error = listen_with(&listener->acceptor, inside_socket(listener->family, SOCK_STREAM),
			    &inside, endpoint_size(&inside));
	return error == EAFNOSUPPORT ? 0 : error;
}

void ports_tick(struct error *trouble)
{
	struct listener *listener;

	LIST_FOREACH(listener, &listeners, entry) {
		const struct service_port *port = &listener->forwarding.port;
		int error = listener->wanted && listener->acceptor.fd < 0 ?
			    start_listening(listener) : 0;

		if (error)
			error_format(trouble, "cannot serve port %u: %s", port->port,
				     strerror(error));
		else if (listener->wanted && listener->refused)
			error_format(trouble, "cannot connect to %s: %s",
				     endpoint_text(&port->target).s, strerror(listener->refused));
	}
}

static void want(const struct forwarding *forwarding, int family)
{
	struct listener *listener;

	LIST_FOREACH(listener, &listeners, entry)
		if (same_key(listener->forwarding.identity, forwarding->identity) &&
		    listener->forwarding.port.port == forwarding->port.port &&
		    listener->family == family &&
		    (family == forwarder.family || listener->forwarding.host == forwarding->host))
			break;
	if (!listener) {
		listener = malloc(sizeof(*listener));
		if (!listener)
			return;
		*listener = (struct listener) {
			.family = family,
			.acceptor = acceptor_for(CONNECTIONS_MAX, accepted, listener),
		};
		LIST_INSERT_HEAD(&listeners, listener, entry);
	}
	listener->forwarding = *forwarding;
	listener->refused = 0;
	listener->wanted = true;
}

void ports_set(const struct forwarding *list, unsigned int count)
{
	struct listener *listener, *next;

	LIST_FOREACH(listener, &listeners, entry)
		listener->wanted = false;
	for (unsigned int i = 0; i < count; i++) {
		want(&list[i], forwarder.family);
		if (list[i].host) {
			want(&list[i], AF_INET);
			want(&list[i], AF_INET6);
		}
	}
	for (listener = LIST_FIRST(&listeners); listener; listener = next) {
		next = LIST_NEXT(listener, entry);
		retire(listener);
	}
}
