// SPDX-License-Identifier: GPL-2.0
/* Flows' requests for sessions, from the search for the destination to each one's turn. */
#include <linux/genetlink.h>
#include <unistd.h>

#include "setup.h"

#define REQUESTS_MAX		4096
#define REQUESTS_PER_USER	1024
/* Each lasts while the kernel goes on asking. Nothing else tells that its socket has closed. */
#define FORGET_MS		4000
#define RUNNING_MAX		1024
#define RUNNING_PER_USER	256
/*
 * Of those, on their first attempt. More would queue along the path for longer
 * than a setup waits, and their retries would then keep all of them from an answer.
 */
#define FRESH_PER_USER		32

struct request {
	LIST_ENTRY(request) entry;
	struct daemon *daemon;
	struct event *timer;
	u32 flow, uid;
	u8 destination[IDENTITY_LEN];
	struct order order;
	struct usage *usage;
	struct flow_news news;

	enum {
		REQUEST_MET,		/* until the kernel's queued repeats of it have been read */
		REQUEST_LOOKING,	/* for the destination, in the directory */
		REQUEST_WAITING,
		REQUEST_ADMITTED,
		REQUEST_RUNNING,
	} state;
	bool fresh;
	struct setup *setup;		/* or, to a hidden service: */
	struct visit *visit;

	bool per_packet;
	struct wanted wanted;
	struct supply *supply;		/* after its setup has found the guard */
};

void source_fail(struct daemon *daemon, u32 flow, enum hornet_reason reason)
{
	struct nlmsghdr *request = nl_begin(&daemon->commands, HORNET_CMD_FLOW_FAIL);

	mnl_attr_put_u32(request, HORNET_A_SESSION_FLOW, flow);
	mnl_attr_put_u32(request, HORNET_A_SESSION_REASON, reason);
	nl_call(&daemon->commands);
}

/* If there is room, start the request of this user that has waited longest. */
static void admit(struct daemon *daemon, u32 uid)
{
	unsigned int running = 0, own = 0, fresh = 0;
	struct request *request, *oldest = NULL;

	LIST_FOREACH(request, &daemon->flow_requests, entry) {
		running += request->state > REQUEST_WAITING;
		if (request->uid != uid)
			continue;
		if (request->state == REQUEST_WAITING)
			oldest = request;
		own += request->state > REQUEST_WAITING;
		fresh += request->fresh;
	}
	if (!oldest || running >= RUNNING_MAX || own >= RUNNING_PER_USER || fresh >= FRESH_PER_USER)
		return;
	oldest->state = REQUEST_ADMITTED;
	oldest->fresh = true;
	timer_start(oldest->timer, 0);
}

static void request_end(struct request *request, enum hornet_reason reason)
{
	if (reason) {
		source_fail(request->daemon, request->flow, reason);
		log_peer(request->daemon, "no session with %s: %s",
			 identity_text(request->destination).s, hornet_reason_text(reason));
	}
	LIST_REMOVE(request, entry);
	admit(request->daemon, request->uid);
	setup_cancel(request->setup);
	visit_cancel(request->visit);
	supply_cancel(request->supply);
	event_free(request->timer);
	free(request->usage);
	explicit_bzero(request, sizeof(*request));
	free(request);
}

/* A flow that is never satisfied goes to the back of the line. */
static void on_supplied(void *data, enum hornet_reason reason, bool more)
{
	struct request *request = data;

	request->supply = NULL;
	if (!more) {
		request_end(request, reason);
		return;
	}
	request->state = REQUEST_WAITING;
	request->fresh = false;
	LIST_REMOVE(request, entry);
	LIST_INSERT_HEAD(&request->daemon->flow_requests, request, entry);
	admit(request->daemon, request->uid);
}

static void on_done(void *data, enum hornet_reason reason, const struct route *route)
{
	struct request *request = data;
	struct nlmsghdr *session;

	request->setup = NULL;
	request->visit = NULL;
	if (route && request->order.core) {
		request->supply = supply_start(request->daemon, request->flow, &request->order,
					       route->forward.identities[0], &request->wanted,
					       on_supplied, request);
		if (request->supply)
			return;
		reason = HORNET_REASON_LIMIT;
	} else if (route) {
		session = route_begin_session(request->daemon, route, request->flow, route->expiry,
					      &route->routes.backward_ahdr);
		mnl_attr_put(session, HORNET_A_SESSION_TX_KEY, HORNET_KEY_LEN,
			     route->keys.initiator);
		mnl_attr_put(session, HORNET_A_SESSION_RX_KEY, HORNET_KEY_LEN,
			     route->keys.responder);
		nl_put_flag(session, HORNET_A_SESSION_KNOWN, route->known);
		reason = route_session_reason(nl_call(&request->daemon->commands));
	}
	if (reason) {
		request_end(request, reason);
		return;
	}
	request->state = REQUEST_MET;
	request->fresh = false;
	timer_start(request->timer, 0);
	admit(request->daemon, request->uid);
}

/* A destination that does not answer must not hold up the user's others. */
static void on_late(void *data)
{
	struct request *request = data;

	if (!request->fresh)
		return;
	request->fresh = false;
	admit(request->daemon, request->uid);
}

static bool has_notes(const struct request *request)
{
	return request->news.notes->expiry || lookup_notes(request->daemon, request->destination);
}

static void on_timer(evutil_socket_t fd __always_unused, short what __always_unused, void *data)
{
	static const struct setup_ops ops = { on_done, on_late };
	struct request *request = data;
	struct daemon *daemon = request->daemon;
	struct order *order = &request->order;
	bool hidden = has_notes(request);

	if (request->state != REQUEST_ADMITTED) {
		request_end(request, HORNET_REASON_NONE);
		return;
	}
	request->state = REQUEST_RUNNING;
	timer_start(request->timer, FORGET_MS);
	if (!order->path_length)
		order->path_length = MIN(daemon->config.path_length,
					 HORNET_MAX_RELAYS - (u32)hidden);
	order->core = request->per_packet && !hidden;
	if (hidden)
		request->visit = visit_start(daemon, request->flow, order, &request->news, &ops,
					     request);
	else
		request->setup = setup_start(daemon, order,
					     order->hello.socket_type == SESSION_STREAM, &ops,
					     request);
	if (!request->visit && !request->setup)
		request_end(request, HORNET_REASON_LIMIT);
}

static void read_member(struct request *request, const struct nlattr *nest)
{
	struct relay_list forward, backward, point;
	struct usage *usage = request->usage;
	struct nl_message member;

	nl_parse_nested(nest, &member);
	nl_relays(&member, HORNET_A_MEMBER_FORWARD_PATH, &forward);
	nl_relays(&member, HORNET_A_MEMBER_BACKWARD_PATH, &backward);
	nl_relays(&member, HORNET_A_MEMBER_POINT_IDENTITY, &point);
	suspects_add(&usage->points, &point, &point);
	if (nl_has(&member, HORNET_A_MEMBER_FAILING)) {
		suspects_add(&request->order.suspects, &forward, &backward);
	} else {
		suspects_add(&usage->forward, &forward, &forward);
		suspects_add(&usage->backward, &backward, &backward);
	}
}

/* False for lack of memory. */
static bool read_pool(struct request *request, const struct nl_message *event)
{
	const struct nlattr *attr;

	if (!nl_has(event, HORNET_A_SESSION_MEMBER))
		return true;
	request->usage = calloc(1, sizeof(*request->usage));
	if (!request->usage)
		return false;
	request->order.usage = request->usage;
	mnl_attr_for_each(attr, event->header, GENL_HDRLEN)
		if (mnl_attr_get_type(attr) == HORNET_A_SESSION_MEMBER)
			read_member(request, attr);
	return true;
}

static void read_news(struct flow_news *news, const struct nl_message *event)
{
	news->renewal = nl_number(event, HORNET_A_SESSION_CAUSE) == HORNET_CAUSE_RENEW;
	nl_copy(event, HORNET_A_SESSION_NOTES, news->notes, sizeof(news->notes));
}

static void read_request(struct request *request, const struct nl_message *event)
{
	enum hornet_cause cause = nl_number(event, HORNET_A_SESSION_CAUSE);
	struct order *order = &request->order;
	struct relay_list forward, backward;

	nl_copy(event, HORNET_A_SESSION_IDENTITY, request->destination, IDENTITY_LEN);
	memcpy(order->destination, request->destination, IDENTITY_LEN);
	nl_copy(event, HORNET_A_SESSION_TOKEN, order->hello.token, HORNET_TOKEN_LEN);
	order->hello.protocol = nl_number(event, HORNET_A_SESSION_PROTOCOL);
	order->hello.socket_type = nl_number(event, HORNET_A_SESSION_SOCKET_TYPE);
	order->hello.port = htobe16(nl_number(event, HORNET_A_SESSION_PORT));
	order->path_length = nl_number(event, HORNET_A_SESSION_PATH_LENGTH);
	nl_relays(event, HORNET_A_SESSION_PATH, &order->explicit_path);
	read_news(&request->news, event);
	request->per_packet = nl_number(event, HORNET_A_SESSION_PATHS) == HORNET_PATHS_PACKET;
	wanted_read(&request->wanted, event);
	order->doubt = cause == HORNET_CAUSE_SILENT;
	/* Clients can make a service publish, so those paths are pinned like its others. */
	order->pinned = request->uid == geteuid() && !LIST_EMPTY(&request->daemon->services);

	/* Suspicion plays no part in the choice of a guard, so damage cannot change that. */
	if (order->doubt || nl_number(event, HORNET_A_SESSION_DAMAGED)) {
		nl_relays(event, HORNET_A_SESSION_FORWARD_PATH, &forward);
		nl_relays(event, HORNET_A_SESSION_BACKWARD_PATH, &backward);
		suspects_add(&order->suspects, &forward, &backward);
	}
}

static void keep(struct request *request)
{
	timer_start(request->timer, FORGET_MS);
	if (request->state == REQUEST_WAITING)
		admit(request->daemon, request->uid);
}

/* After a failure there may still be an old descriptor, which is worth a try. */
static void after_lookup(struct request *request, enum hornet_reason reason)
{
	request->state = REQUEST_WAITING;
	if (reason && !lookup_find(request->daemon, request->destination))
		request_end(request, reason);
	else
		keep(request);
}

void source_lookup_done(struct daemon *daemon, const u8 *identity, enum hornet_reason reason)
{
	struct request *request, *next;

	for (request = LIST_FIRST(&daemon->flow_requests); request; request = next) {
		next = LIST_NEXT(request, entry);
		if (!same_key(request->destination, identity))
			continue;
		if (request->state == REQUEST_LOOKING)
			after_lookup(request, reason);
		else if (request->visit && reason == HORNET_REASON_NOT_ALLOWED)
			request_end(request, reason);
	}
}

/* What the configuration denies to applications. An authority measures each relay by itself. */
static bool path_is_forbidden(const struct request *request)
{
	const struct relay_list *path = &request->order.explicit_path;
	unsigned int length = path->count ?: request->order.path_length;
	const struct daemon *daemon = request->daemon;
	u8 loop[IDENTITY_LEN];

	identity_loop(loop, daemon->identity);
	if (same_key(request->destination, loop) && daemon->authority_uid &&
	    request->uid == daemon->authority_uid)
		return false;
	for (unsigned int i = 0; daemon->config.attested == ATTESTED_REQUIRE && i < path->count;
	     i++) {
		const struct descriptor *relay = directory_find(&daemon->directory,
								path->identities[i]);

		if (!relay || !relay->attested)
			return true;
	}
	return length && length < daemon->config.shortest_path;
}

/* A device keeps its exit until a flow to it fails. */
static bool is_shunned_exit(const struct request *request)
{
	const struct descriptor *node = directory_find(&request->daemon->directory,
						       request->destination);
	u16 port = be16toh(request->order.hello.port);

	return node && node->shunned && policy_is_offered(&node->exit) &&
	       (port == HORNET_IP_PORT_EXIT || port == EXIT_PORT);
}

static void begin(struct request *request)
{
	struct daemon *daemon = request->daemon;
	enum hornet_reason reason = HORNET_REASON_NONE;

	if (directory_revokes(&daemon->directory, request->destination)) {
		request_end(request, HORNET_REASON_REVOKED);
		return;
	}
	if (path_is_forbidden(request) || is_shunned_exit(request)) {
		request_end(request, HORNET_REASON_BAD_PATH);
		return;
	}
	if (!has_notes(request) && lookup_is_needed(daemon, request->destination, request->uid)) {
		reason = lookup_destination(daemon, request->destination, request->uid);
		if (!reason) {
			keep(request);
			return;
		}
	}
	after_lookup(request, reason);
}

void source_handle_request(struct daemon *daemon, const struct nl_message *event)
{
	u32 flow = nl_number(event, HORNET_A_SESSION_FLOW);
	u32 uid = nl_number(event, HORNET_A_SESSION_UID);
	unsigned int total = 0, same_user = 0;
	struct request *request;

	/* The kernel asks again each second, and fails the flow itself in the end. */
	LIST_FOREACH(request, &daemon->flow_requests, entry) {
		if (request->flow == flow && request->state == REQUEST_MET) {
			/* A pool asks for its next session at once. */
			if (!nl_has(event, HORNET_A_SESSION_MEMBER))
				return;
		} else if (request->flow == flow) {
			read_news(&request->news, event);
			/* A Core flow says this only now and then. */
			if (request->order.core &&
			    nl_number(event, HORNET_A_SESSION_CAUSE) == HORNET_CAUSE_SILENT)
				request->order.doubt = true;
			if (request->state != REQUEST_ADMITTED)
				keep(request);
			return;
		}
		total++;
		same_user += request->uid == uid;
	}
	if (total >= REQUESTS_MAX || same_user >= REQUESTS_PER_USER)
		return;

	request = calloc(1, sizeof(*request));
	if (request)
		request->timer = setup_timer_new(daemon, on_timer, request);
	if (!request || !request->timer) {
		free(request);
		source_fail(daemon, flow, HORNET_REASON_LIMIT);
		return;
	}
	request->daemon = daemon;
	request->flow = flow;
	request->uid = uid;
	request->state = REQUEST_LOOKING;
	read_request(request, event);
	LIST_INSERT_HEAD(&daemon->flow_requests, request, entry);
	if (read_pool(request, event))
		begin(request);
	else
		request_end(request, HORNET_REASON_LIMIT);
}

void source_forget(struct daemon *daemon, u32 flow)
{
	struct request *request;

	/* The newest comes first. */
	LIST_FOREACH(request, &daemon->flow_requests, entry) {
		if (request->flow == flow) {
			request_end(request, HORNET_REASON_NONE);
			return;
		}
	}
}
