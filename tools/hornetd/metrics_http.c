// SPDX-License-Identifier: GPL-2.0
/*
 * Serves the page of metrics. libevent's server neither limits its connections nor can be asked
 * to end one. So each caller gets a server of its own, which is freed when its turn in a ring
 * comes again: the oldest gives way, and idle callers cannot keep Prometheus out.
 */
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <unistd.h>

#include "daemon.h"

#define REQUEST_MAX	8192
#define IDLE_SECONDS	10
#define HTTP_FORBIDDEN	403
#define PAGE_TYPE	"text/plain; version=0.0.4; charset=utf-8"

/* A web page could otherwise read it through a browser here, by pointing its name at loopback. */
static bool names_loopback(const char *host)
{
	union endpoint address;

	return !host || !strcasecmp(host, "localhost") ||
	       (endpoint_parse(host, &address) && endpoint_is_loopback(&address));
}

static void on_request(struct evhttp_request *request, void *data)
{
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
	const struct metrics *metrics = data;

	if (metrics->loopback && !names_loopback(evhttp_request_get_host(request))) {
		evhttp_send_error(request, HTTP_FORBIDDEN, "Ask for localhost, or by address");
	} else if (!path || strcmp(path, "/metrics") != 0) {
		evhttp_send_error(request, HTTP_NOTFOUND, "Ask for /metrics");
	} else if (!metrics->page.len ||
		   evbuffer_add(evhttp_request_get_output_buffer(request), metrics->page.data,
				metrics->page.len)) {
		evhttp_send_error(request, HTTP_SERVUNAVAIL, NULL);
	} else {
		evhttp_add_header(headers, "Connection", "close");
		evhttp_add_header(headers, "Content-Type", PAGE_TYPE);
		evhttp_send_reply(request, HTTP_OK, "OK", NULL);
	}
}

/* The next tick starts again, so that a lack of descriptors does not spin the loop. */
static void stop_listening(struct evconnlistener *listener, void *server __always_unused)
{
	evconnlistener_disable(listener);
}

static struct bufferevent *on_caller(struct event_base *base, void *data)
{
	struct bufferevent *stream = bufferevent_socket_new(base, -1, 0);
	struct metrics *metrics = data;

	/* The server goes on reading while it answers. */
	if (stream)
		bufferevent_setwatermark(stream, EV_READ, 0, 2 * REQUEST_MAX);
	evconnlistener_disable(metrics->listener);
	metrics->listener = NULL;
	metrics->next = (metrics->next + 1) % ARRAY_SIZE(metrics->servers);
	metrics_serve(metrics);
	return stream;
}

static struct evconnlistener *prepare(struct metrics *metrics, struct evhttp *server)
{
	struct evconnlistener *listener = evconnlistener_new(metrics->base, NULL, NULL,
							     LEV_OPT_CLOSE_ON_EXEC, 0, metrics->fd);

	if (!listener)
		return NULL;
	if (!evhttp_bind_listener(server, listener)) {
		evconnlistener_free(listener);
		return NULL;
	}
	evconnlistener_set_error_cb(listener, stop_listening);
	evhttp_set_allowed_methods(server, EVHTTP_REQ_GET);
	evhttp_set_max_headers_size(server, REQUEST_MAX);
	evhttp_set_max_body_size(server, 0);
	evhttp_set_timeout(server, IDLE_SECONDS);
	evhttp_set_bevcb(server, on_caller, metrics);
	evhttp_set_gencb(server, on_request, metrics);
	return listener;
}

void metrics_serve(struct metrics *metrics)
{
	struct evhttp **server = &metrics->servers[metrics->next];

	if (metrics->listener) {
		evconnlistener_enable(metrics->listener);
		return;
	}
	if (*server)
		evhttp_free(*server);
	*server = evhttp_new(metrics->base);
	if (*server)
		metrics->listener = prepare(metrics, *server);
}

static int listen_at(const union endpoint *address)
{
	int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), ret;

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (!bind(fd, &address->any, endpoint_size(address)) && !listen(fd, METRICS_CALLERS_MAX))
		return fd;
	ret = -errno;
	close(fd);
	return ret;
}

/* These are bound later, and matter more. */
static bool is_needed(const struct daemon *daemon, u16 port)
{
	const struct config *config = &daemon->config;

	return port == config->port || (config->ipsec && port == config->circuit_port) ||
	       (daemon->gateway.on && port == endpoint_port(&config->socks));
}

void metrics_open(struct daemon *daemon)
{
	const union endpoint *address = &daemon->config.metrics;
	struct metrics *metrics = &daemon->metrics;
	int fd;

	metrics->fd = -1;
	if (!address->any.sa_family)
		return;
	fd = is_needed(daemon, endpoint_port(address)) ? -EADDRINUSE : listen_at(address);
	if (fd < 0) {
		error_format(&metrics->trouble, "%s: %s", endpoint_text(address).s, strerror(-fd));
		return;
	}
	metrics->fd = fd;
	metrics->base = daemon->base;
	metrics->loopback = endpoint_is_loopback(address);
}
