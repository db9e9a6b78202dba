// SPDX-License-Identifier: GPL-2.0
/* The resolver's sockets, in the private namespace. The source of a query tells its device. */
#include <event2/buffer.h>
#include <event2/bufferevent.h>

#include "resolver.h"

#define CONNECTIONS_MAX		512
#define CONNECTIONS_PER_DEVICE	16
#define IDLE_SECONDS		30
#define QUERY_MAX		1232

/* It has one query at a time, and reads the next when the answer has been sent. */
struct connection {
	LIST_ENTRY(connection) entry;
	struct acceptor *acceptor;
	struct bufferevent *stream;
	u32 device;
	unsigned int rank;	/* how many others its device had when it came */
	bool busy;
};

static LIST_HEAD(, connection) connections;

/* Zero for the client of a hidden service, which has no business here. */
static u32 device_at(const union endpoint *address)
{
	u32 host = pool_host(INSIDE_POOL, address);

	return host > HORNET_HOST_DEVICES ? host - HORNET_HOST_DEVICES : 0;
}

static void reply_datagram(const struct origin *origin, const struct dns_question *question,
			   const u8 *answer, size_t len)
{
	u8 truncated[DNS_SHORT_MAX];

	if (len > DNS_SHORT_MAX) {
		len = dns_write_truncated(question, truncated);
		answer = truncated;
	}
	sendto(origin->fd, answer, len, 0, &origin->address.any, endpoint_size(&origin->address));
}

static void on_datagram(evutil_socket_t fd, short what __always_unused, void *data __always_unused)
{
	struct origin origin = { .reply = reply_datagram, .fd = fd };
	socklen_t size = sizeof(origin.address);
	struct dns_question question;
	u8 query[QUERY_MAX];
	ssize_t len = recvfrom(fd, query, sizeof(query), 0, &origin.address.any, &size);

	origin.device = len > 0 ? device_at(&origin.address) : 0;
	if (origin.device && dns_parse(&question, query, len, false))
		query_start(&origin, &question);
}

static void hang_up(struct connection *connection)
{
	queries_cancel(connection);
	LIST_REMOVE(connection, entry);
	bufferevent_free(connection->stream);
	acceptor_release(connection->acceptor);
	free(connection);
}

static void reply_stream(const struct origin *origin,
			 const struct dns_question *question __always_unused, const u8 *answer,
			 size_t len)
{
	dns_add_frame(bufferevent_get_output(origin->connection->stream), answer, len);
}

static void on_stream_data(struct bufferevent *stream, void *data)
{
	struct connection *connection = data;
	struct origin origin = { connection->device, reply_stream, .connection = connection };
	struct dns_question question;
	u8 query[QUERY_MAX];
	bool too_long;
	size_t len;

	if (connection->busy)
		return;
	len = dns_take_frame(bufferevent_get_input(stream), query, sizeof(query), &too_long);
	if (too_long || (len && !dns_parse(&question, query, len, false))) {
		hang_up(connection);
	} else if (len) {
		connection->busy = true;
		bufferevent_disable(stream, EV_READ);
		query_start(&origin, &question);
	}
}

static void on_stream_sent(struct bufferevent *stream, void *data)
{
	((struct connection *)data)->busy = false;
	bufferevent_enable(stream, EV_READ);
	on_stream_data(stream, data);
}

static void on_stream_event(struct bufferevent *stream __always_unused, short what __always_unused,
			    void *data)
{
	hang_up(data);
}

static void accepted(struct acceptor *acceptor, int fd)
{
	const struct timeval idle = { .tv_sec = IDLE_SECONDS };
	struct connection *connection, *greediest = NULL;
	union endpoint address = {};
	socklen_t size = sizeof(address);
	unsigned int total = 0, own = 0;
	u32 device = getpeername(fd, &address.any, &size) ? 0 : device_at(&address);

	LIST_FOREACH(connection, &connections, entry) {
		total++;
		own += connection->device == device;
		if (!greediest || connection->rank > greediest->rank)
			greediest = connection;
	}
	/* So that a user with many devices cannot take every place. */
	if (device && total == CONNECTIONS_MAX && greediest->rank > own) {
		hang_up(greediest);
		total--;
	}
	connection = device && total < CONNECTIONS_MAX && own < CONNECTIONS_PER_DEVICE ?
		     calloc(1, sizeof(*connection)) : NULL;
	if (connection)
		connection->stream = bufferevent_socket_new(forwarder.base, fd,
							    BEV_OPT_CLOSE_ON_FREE);
	if (!connection || !connection->stream) {
		free(connection);
		close(fd);
		acceptor_release(acceptor);
		return;
	}
	connection->acceptor = acceptor;
	connection->device = device;
	connection->rank = own;
	LIST_INSERT_HEAD(&connections, connection, entry);
	bufferevent_setcb(connection->stream, on_stream_data, on_stream_sent, on_stream_event,
			  connection);
	bufferevent_set_timeouts(connection->stream, &idle, &idle);
	if (bufferevent_enable(connection->stream, EV_READ))
		hang_up(connection);
}

struct door {
	int family;
	struct event *datagrams;
	struct acceptor streams;
};

static int open_door(struct door *door)
{
	union endpoint address = pool_endpoint(INSIDE_POOL, door->family, HORNET_HOST_RESOLVER,
					       NS_DEFAULTPORT);
	int fd, error;

	if (!door->datagrams) {
		fd = inside_socket(door->family, SOCK_DGRAM);
		error = bind_to(fd, &address, endpoint_size(&address));
		if (error)
			return error;
		door->datagrams = event_new(forwarder.base, fd, EV_READ | EV_PERSIST, on_datagram,
					    NULL);
		if (!door->datagrams) {
			close(fd);
			return ENOMEM;
		}
		door->streams = acceptor_for(CONNECTIONS_MAX + 1, accepted, NULL);
	}
	if (event_add(door->datagrams, NULL))
		return ENOMEM;
	return door->streams.fd >= 0 ? 0 :
	       listen_with(&door->streams, inside_socket(door->family, SOCK_STREAM), &address,
			   endpoint_size(&address));
}

void resolver_tick(struct error *trouble)
{
	static struct door doors[] = { { .family = AF_INET }, { .family = AF_INET6 } };

	for (size_t i = 0; forwarder.has_inside && i < ARRAY_SIZE(doors); i++) {
		int error = open_door(&doors[i]);

		if (error && error != EAFNOSUPPORT)
			error_format(trouble, "cannot serve DNS: %s", strerror(error));
	}
	queries_tick();
}
