// SPDX-License-Identifier: GPL-2.0
/* A service's rendezvous points: choosing them, renewing the ways to them, and noticing a loss. */
#include "service.h"

/* In seconds. A client then always finds a way with a minute or more left. */
#define RENEW_EVERY		60
#define POINT_LIFETIME_MIN	(12 * HOUR)

/* A service sends to itself through each point, and gives one up after so many losses in a row. */
#define PROBE_MS		5000
#define PROBE_RETRY_MS		900
#define UNANSWERED_MAX		4
#define REST_MS			2000

void order_for_point(struct order *order, const struct daemon *daemon, const u8 *point)
{
	memcpy(order->destination, point, IDENTITY_LEN);
	order->point = true;
	order->pinned = true;
	order->path_length = MIN(daemon->config.path_length, HORNET_MAX_RELAYS - 1);
}

static void way_free(struct service *service, struct way *way)
{
	for (int i = 0; i < SERVICE_POINTS; i++) {
		if (service->points[i].way == way) {
			service->points[i].way = NULL;
			service->changed = true;
		}
	}
	route_remove_tunnel(service->daemon, &way->route);
	LIST_REMOVE(way, entry);
	explicit_bzero(way, sizeof(*way));
	free(way);
}

static bool add_way(struct point *point, const struct route *route)
{
	struct service *service = point->service;
	struct way *way = calloc(1, sizeof(*way));
	struct nlmsghdr *request;

	if (!way)
		return false;
	way->route = *route;
	way->ends = node_uptime(service->daemon) + HORNET_EXPIRY_MAX;
	keypair_create(&way->noise);
	randombytes_buf(way->echo, sizeof(way->echo));
	memcpy(way->note.point, point->order.destination, IDENTITY_LEN);
	memcpy(way->note.noise_key, way->noise.public, sizeof(way->note.noise_key));
	way->note.ahdr = route->routes.backward_ahdr;
	way->note.expiry = htobe32(route->expiry);
	LIST_INSERT_HEAD(&service->ways, way, entry);

	request = route_begin_tunnel(service->daemon, route);
	mnl_attr_put(request, HORNET_A_SESSION_TAG, HORNET_TAG_LEN, way->note.ahdr.gamma);
	mnl_attr_put(request, HORNET_A_SESSION_ECHO, sizeof(way->echo), way->echo);
	mnl_attr_put_u8(request, HORNET_A_SESSION_WORK_BITS, service->work_bits);
	if (nl_call(&service->daemon->commands)) {
		way_free(service, way);
		return false;
	}
	point->way = way;
	point->unanswered = 0;
	point->probe_ms = monotonic_ms() + PROBE_MS;
	point->order.suspects.count = 0;
	return true;
}

/* What it has learnt of relays that fail goes with it to the next. */
static void give_up(struct point *point)
{
	setup_cancel(point->setup);
	point->setup = NULL;
	point->chosen = false;
	point->due = true;
}

static void on_route(void *data, enum hornet_reason reason, const struct route *route)
{
	struct point *point = data;

	point->setup = NULL;
	if (!reason && !add_way(point, route))
		reason = HORNET_REASON_LIMIT;
	point->service->reason = reason;
	if (!reason) {
		point->due = false;
		service_changed(point->service);
		return;
	}
	/* The point may be dead, or the relays before it. */
	give_up(point);
	point->rest_ms = monotonic_ms() + REST_MS;
}

static bool choose(struct point *point)
{
	struct daemon *daemon = point->service->daemon;
	struct path_rules rules = {
		.directory = &daemon->directory, .self = daemon->identity,
		.now = node_time(daemon), .circuit = true,
	};
	struct relay_list taken = {};
	const struct descriptor *relay;

	for (int i = 0; i < SERVICE_POINTS; i++)
		if (point->service->points[i].chosen)
			memcpy(taken.identities[taken.count++],
			       point->service->points[i].order.destination, IDENTITY_LEN);
	/* It may have died since the consensus, so it comes again only if there is no other. */
	memcpy(taken.identities[taken.count++], point->order.destination, IDENTITY_LEN);
	relay = path_choose_point(&rules, &taken);
	taken.count--;
	relay = relay ?: path_choose_point(&rules, &taken);
	if (!relay) {
		if (!taken.count)
			point->service->reason = HORNET_REASON_NO_RELAYS;
		return false;
	}
	order_for_point(&point->order, daemon, descriptor_identity(relay));
	point->retires = node_uptime(daemon) + POINT_LIFETIME_MIN +
			 (s64)random_below(POINT_LIFETIME_MIN);
	point->chosen = true;
	return true;
}

static void probe(struct point *point)
{
	struct hornet_inner inner;
	struct way *way = point->way;

	if (point->unanswered++ == UNANSWERED_MAX) {
		suspects_add(&point->order.suspects, &way->route.forward, &way->route.backward);
		point->order.doubt = true;
		point->way = NULL;
		service_changed(point->service);
		update_hasten(point->service->daemon);
		give_up(point);
		return;
	}
	randombytes_buf(inner.message, sizeof(inner.message));
	memcpy(inner.handle, way->echo, sizeof(inner.handle));
	route_send_inner(point->service->daemon, &way->route, &way->note.ahdr, &inner);
	point->probe_ms = monotonic_ms() + PROBE_RETRY_MS;
}

void points_take_echo(struct service *service, const struct way *way)
{
	for (int i = 0; i < SERVICE_POINTS; i++) {
		struct point *point = &service->points[i];

		if (point->way != way || !point->unanswered)
			continue;
		point->unanswered = 0;
		point->probe_ms = monotonic_ms() + PROBE_MS / 2 + (s64)random_below(PROBE_MS);
	}
}

static void point_tick(struct point *point)
{
	static const struct setup_ops ops = { .done = on_route };
	struct daemon *daemon = point->service->daemon;
	const struct descriptor *relay = directory_find(&daemon->directory,
							point->order.destination);

	if (point->way && monotonic_ms() >= point->probe_ms)
		probe(point);
	if (point->chosen && (node_uptime(daemon) >= point->retires || !relay || !relay->weight ||
			      relay->shunned))
		give_up(point);
	if ((point->way && !point->due) || point->setup || monotonic_ms() < point->rest_ms ||
	    (!point->chosen && !choose(point)))
		return;
	point->setup = setup_start(daemon, &point->order, false, &ops, point);
}

void points_tick(struct service *service)
{
	s64 now = node_time(service->daemon), uptime = node_uptime(service->daemon);
	bool renew = uptime >= service->renews;
	struct way *way, *next;

	for (way = LIST_FIRST(&service->ways); way; way = next) {
		next = LIST_NEXT(way, entry);
		if (way->route.expiry <= now || way->route.expiry > now + HORNET_EXPIRY_MAX ||
		    uptime >= way->ends)
			way_free(service, way);
	}
	/* The first wait is random, or a node's services would all publish at the same moment. */
	if (renew)
		service->renews = uptime + RENEW_EVERY -
				  (service->renews ? 0 : (s64)random_below(RENEW_EVERY / 2));
	for (int i = 0; i < SERVICE_POINTS; i++) {
		struct point *point = &service->points[i];

		point->service = service;
		/* A step of the clock leaves less time than the uptime says. */
		if (renew || (point->way && point->way->route.expiry < now + RENEW_EVERY - 2))
			point->due = true;
		point_tick(point);
	}
}

void points_clear(struct service *service)
{
	struct way *way, *next;

	for (int i = 0; i < SERVICE_POINTS; i++)
		give_up(&service->points[i]);
	for (way = LIST_FIRST(&service->ways); way; way = next) {
		next = LIST_NEXT(way, entry);
		way_free(service, way);
	}
}

void points_set_work(struct service *service)
{
	struct nl *nl = &service->daemon->commands;
	const struct way *way;

	LIST_FOREACH(way, &service->ways, entry) {
		struct nlmsghdr *request = nl_begin(nl, HORNET_CMD_TUNNEL_SET);

		mnl_attr_put_u32(request, HORNET_A_SESSION_ID, way->route.id);
		mnl_attr_put_u8(request, HORNET_A_SESSION_WORK_BITS, service->work_bits);
		nl_call(nl);
	}
}
