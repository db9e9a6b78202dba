// SPDX-License-Identifier: GPL-2.0
/* An exit's questions to its name server: over UDP, and over TCP if the answer is long. */
#include <event2/buffer.h>
#include <event2/bufferevent.h>

#include "forwarder.h"

#define TRIES		2
#define TRY_MS		2500

struct upstream {
	struct dns_question question;
	upstream_done *done;
	void *data;
	unsigned int tries;
	struct event *readable, *timer;
	struct bufferevent *stream;
};

static u8 answer[DNS_ANSWER_MAX];

void upstream_cancel(struct upstream *upstream)
{
	if (!upstream)
		return;
	if (upstream->readable) {
		int fd = event_get_fd(upstream->readable);

		event_free(upstream->readable);
		close(fd);
	}
	if (upstream->timer)
		event_free(upstream->timer);
	if (upstream->stream)
		bufferevent_free(upstream->stream);
	free(upstream);
}

static void finish(struct upstream *upstream, size_t len)
{
	upstream_done *done = upstream->done;
	void *data = upstream->data;

	upstream_cancel(upstream);
	done(data, len ? answer : NULL, len);
}

static void on_stream_data(struct bufferevent *stream, void *data)
{
	struct upstream *upstream = data;
	bool too_long;
	size_t len = dns_take_frame(bufferevent_get_input(stream), answer, sizeof(answer), &too_long);

	if (len || too_long)
		finish(upstream, len && dns_answers(&upstream->question, answer, len) ? len : 0);
}

static void on_stream_event(struct bufferevent *stream __always_unused, short what, void *data)
{
	if (!(what & BEV_EVENT_CONNECTED))
		finish(data, 0);
}

static bool ask_by_stream(struct upstream *upstream)
{
	const union endpoint *server = &forwarder.settings.name_server;
	u8 query[DNS_SHORT_MAX];

	event_del(upstream->readable);
	upstream->tries = TRIES;
	timer_start(upstream->timer, TRY_MS);
	upstream->stream = bufferevent_socket_new(forwarder.base, -1,
						  BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
	if (!upstream->stream)
		return false;
	bufferevent_setcb(upstream->stream, on_stream_data, NULL, on_stream_event, upstream);
	dns_add_frame(bufferevent_get_output(upstream->stream), query,
		      dns_write_query(&upstream->question, query));
	return !bufferevent_enable(upstream->stream, EV_READ) &&
	       !bufferevent_socket_connect(upstream->stream, &server->any,
					   (int)endpoint_size(server));
}

static void on_readable(evutil_socket_t fd, short what __always_unused, void *data)
{
	ssize_t len = recv(fd, answer, sizeof(answer), 0);
	struct upstream *upstream = data;

	if (len < 0 ? errno == EAGAIN : !dns_answers(&upstream->question, answer, len))
		return;
	if (len > 0 && !dns_is_truncated(answer))
		finish(upstream, len);
	else if (len < 0 || !ask_by_stream(upstream))
		finish(upstream, 0);
}

static bool ask(struct upstream *upstream)
{
	u8 query[DNS_SHORT_MAX];

	timer_start(upstream->timer, TRY_MS);
	return upstream->tries++ < TRIES &&
	       send(event_get_fd(upstream->readable), query,
		    dns_write_query(&upstream->question, query), 0) > 0;
}

static void on_timer(evutil_socket_t fd __always_unused, short what __always_unused, void *data)
{
	if (!ask(data))
		finish(data, 0);
}

/* A socket and an id of its own, so that whoever chose the question cannot forge the answer. */
struct upstream *upstream_start(const struct dns_question *question, upstream_done *done,
				void *data)
{
	const union endpoint *server = &forwarder.settings.name_server;
	struct upstream *upstream = malloc(sizeof(*upstream));
	int fd;

	if (!upstream)
		return NULL;
	*upstream = (struct upstream) { .question = *question, .done = done, .data = data };
	upstream->question.id = randombytes_random();
	upstream->timer = evtimer_new(forwarder.base, on_timer, upstream);
	fd = open_socket(server->any.sa_family, SOCK_DGRAM);
	if (fd >= 0 && !connect(fd, &server->any, endpoint_size(server)))
		upstream->readable = event_new(forwarder.base, fd, EV_READ | EV_PERSIST, on_readable,
					       upstream);
	if (!upstream->readable && fd >= 0)
		close(fd);
	if (upstream->timer && upstream->readable && !event_add(upstream->readable, NULL) &&
	    ask(upstream))
		return upstream;
	upstream_cancel(upstream);
	return NULL;
}
