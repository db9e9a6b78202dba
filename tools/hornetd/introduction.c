// SPDX-License-Identifier: GPL-2.0
/* Answers a hidden service's clients, and makes them pay when they are too many. */
#include "service.h"

/* Introductions in a second. From the first the work hardens, and below the second it eases. */
#define LOAD_HEAVY	200
#define LOAD_LIGHT	50
#define EASE_SECONDS	30
#define WORK_BITS_FIRST	10
/* Streams whose circuits to a point are being set up, for one service. */
#define JOINS_MAX	256
/* What the kernel passes on in a second, at most. */
#define KERNEL_RATE	2000

struct join {
	LIST_ENTRY(join) entry;
	struct daemon *daemon;
	u32 id;
	struct order order;
	struct setup *setup;
};

static void join_free(struct join *join)
{
	LIST_REMOVE(join, entry);
	setup_cancel(join->setup);
	free(join);
}

/* After a failure the client's circuit meets none, and it tries again. */
static void on_route(void *data, enum hornet_reason reason, const struct route *route)
{
	struct join *join = data;
	struct nlmsghdr *request;

	join->setup = NULL;
	if (!reason) {
		request = nl_begin(&join->daemon->commands, HORNET_CMD_SESSION_JOIN);
		mnl_attr_put_u32(request, HORNET_A_SESSION_ID, join->id);
		route_put_forward(request, route);
		nl_put_relays(request, HORNET_A_SESSION_FORWARD_PATH, &route->forward);
		nl_call(&join->daemon->commands);
	}
	join_free(join);
}

static bool start_join(struct service *service, const struct way *way, u32 id)
{
	static const struct setup_ops ops = { .done = on_route };
	unsigned int count = 0;
	struct join *join;

	LIST_FOREACH(join, &service->joins, entry)
		count++;
	join = count < JOINS_MAX ? calloc(1, sizeof(*join)) : NULL;
	if (!join)
		return false;
	join->daemon = service->daemon;
	join->id = id;
	order_for_point(&join->order, service->daemon, way->note.point);
	LIST_INSERT_HEAD(&service->joins, join, entry);
	join->setup = setup_start(service->daemon, &join->order, true, &ops, join);
	if (join->setup)
		return true;
	join_free(join);
	return false;
}

void introductions_cancel(struct service *service)
{
	struct join *join, *next;

	for (join = LIST_FIRST(&service->joins); join; join = next) {
		next = LIST_NEXT(join, entry);
		join_free(join);
	}
}

static struct introduction_answer welcome(struct service *service, const struct way *way, u32 id,
					  const struct introduction *introduction,
					  const struct hidden_keys *keys)
{
	struct session_hello hello = {
		.protocol = introduction->protocol, .socket_type = introduction->socket_type,
		.port = introduction->port,
	};
	struct nlmsghdr *request;
	struct session_answer answer;

	memcpy(hello.token, introduction->token, sizeof(hello.token));
	request = destination_begin(service->daemon, id,
				    MIN(be32toh(introduction->expiry), way->route.expiry),
				    service->settings.identity.public, &hello);
	mnl_attr_put(request, HORNET_A_SESSION_TX_KEY, sizeof(keys->tx), keys->tx);
	mnl_attr_put(request, HORNET_A_SESSION_RX_KEY, sizeof(keys->rx), keys->rx);
	mnl_attr_put(request, HORNET_A_SESSION_HANDLES, sizeof(keys->handles), keys->handles);
	mnl_attr_put_u32(request, HORNET_A_SESSION_TUNNEL, way->route.id);
	mnl_attr_put(request, HORNET_A_SESSION_COOKIE, HORNET_COOKIE_LEN, introduction->cookie);
	mnl_attr_put(request, HORNET_A_SESSION_BACKWARD_AHDR, sizeof(introduction->ahdr),
		     &introduction->ahdr);
	route_put_forward(request, &way->route);
	answer = destination_accept(service->daemon);

	if (answer.status == SESSION_ACCEPTED && hello.socket_type == SESSION_STREAM &&
	    !start_join(service, way, id))
		answer.status = SESSION_BUSY;
	return (struct introduction_answer) { .status = answer.status, .flags = answer.flags };
}

/* For each way apart, or a stranger could learn from a repeat that two services share a node. */
static bool is_new(struct daemon *daemon, const struct way *way, const struct hornet_inner *inner)
{
	u8 name[HORNET_X25519_LEN];

	crypto_generichash(name, sizeof(name), inner->introduction.ephemeral, HORNET_X25519_LEN,
			   way->note.noise_key, sizeof(way->note.noise_key));
	return !seen_has(&daemon->introductions, name) &&
	       seen_add(&daemon->introductions, name, node_uptime(daemon), HORNET_EXPIRY_MAX,
			(size_t)KERNEL_RATE * HORNET_EXPIRY_MAX);
}

static void answer_client(struct service *service, const struct way *way, u32 id,
			  const struct hornet_inner *inner)
{
	struct daemon *daemon = service->daemon;
	struct introduction_answer answer;
	struct introduction introduction;
	struct hornet_inner reply = {};
	struct hidden_keys keys;
	struct noise noise;

	/* Work counts once, also on a message that does not open. */
	if (!is_new(daemon, way, inner))
		return;
	service->introductions++;
	if (introduction_respond(&noise, service->settings.identity.public, &way->note, &way->noise,
				 inner, &introduction) &&
	    introduction_split(&noise, introduction.cookie, false, &keys)) {
		answer = welcome(service, way, id, &introduction, &keys);
		noise_write_second(&noise, &answer, sizeof(answer), reply.message);
		route_send_inner(daemon, &way->route, &introduction.ahdr, &reply);
	}
	explicit_bzero(&noise, sizeof(noise));
	explicit_bzero(&keys, sizeof(keys));
	explicit_bzero(&introduction, sizeof(introduction));
}

void introduction_handle(struct daemon *daemon, const struct nl_message *event)
{
	const struct hornet_inner *inner = nl_bytes(event, HORNET_A_SESSION_INNER, sizeof(*inner));
	u32 tunnel = nl_number(event, HORNET_A_SESSION_TUNNEL);
	struct service *service;
	const struct way *way;

	if (!inner || visit_handle_answer(daemon, tunnel, inner))
		return;
	LIST_FOREACH(service, &daemon->services, entry) {
		LIST_FOREACH(way, &service->ways, entry) {
			if (way->route.id != tunnel)
				continue;
			if (hornet_is_zero(inner->handle, sizeof(inner->handle)))
				answer_client(service, way, nl_number(event, HORNET_A_SESSION_ID),
					      inner);
			else
				points_take_echo(service, way);
			return;
		}
	}
}

/* The kernel drops those that have not paid, so only trying less shows that a flood is over. */
void introductions_tick(struct service *service, bool behind)
{
	unsigned int bits = service->work_bits;

	if (service->introductions < LOAD_LIGHT)
		service->quiet_seconds++;
	else
		service->quiet_seconds = 0;
	if (service->introductions >= LOAD_HEAVY)
		bits = MIN(MAX(bits + 2, WORK_BITS_FIRST), HORNET_WORK_BITS_MAX);
	else if (service->quiet_seconds >= EASE_SECONDS)
		bits = bits > WORK_BITS_FIRST ? bits - 2 : 0;
	/* A host too slow for that many in a second is flooded if it cannot catch up. */
	if (!behind || service->introductions >= LOAD_HEAVY)
		service->introductions = 0;
	if (bits == service->work_bits)
		return;
	if (!bits || !service->work_bits)
		log_line(LOG_WARNING, "the service \"%s\" %s for proof of work",
			 service->settings.label, bits ? "is flooded, and asks" : "no longer asks");
	service->work_bits = bits;
	service->quiet_seconds = 0;
	points_set_work(service);
	service_changed(service);
}
