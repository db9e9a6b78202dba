// SPDX-License-Identifier: GPL-2.0
/* A flow's request for a session: its paths, its retries and, at worst, why it failed. */
#include <stdlib.h>

#include "attempt.h"
#include "common/path.h"

#define REQUESTS_MAX		4096
#define REQUESTS_PER_USER	1024
/* Those that are not running wait for their turn, while the kernel goes on asking. */
#define FORGET_MS		3000
#define RUNNING_MAX		1024
#define RUNNING_PER_USER	256
/*
 * Of those, on their first attempt. More would queue along the path for longer
 * than RETRY_MS, and their retries would then keep all of them from an answer.
 */
#define FRESH_PER_USER		32
#define RETRY_MS		2000
#define PATIENCE_MS		15000
/* A wait for a link may outlast that, so that three guards can be tried. */
#define DEADLINE_MS		21000
/* A reply is still good while this many attempts are made. */
#define ATTEMPTS_KEPT		4
/* The first relay's link is checked after the first lost setup, and then this often. */
#define RECHECK_EVERY		3

struct request {
	LIST_ENTRY(request) entry;
	struct daemon *daemon;
	struct event *timer;
	u32 flow, uid;
	u8 destination[IDENTITY_LEN];
	struct session_hello hello;
	unsigned int path_length;
	struct relay_list explicit_path;
	struct suspects suspects;
	s64 began_ms;

	u8 first_relay[IDENTITY_LEN];
	enum {
		REQUEST_LOOKING,	/* for the destination, in the directory */
		REQUEST_WAITING,
		REQUEST_ADMITTED,
		REQUEST_SENT,
		REQUEST_DIALING,	/* for first_relay */
		REQUEST_LINKED,		/* that handshake has just succeeded */
		REQUEST_UNANSWERED,	/* or failed */
	} state;
	bool doubt;			/* the link may be dead, though it looks up */
	bool fresh;
	unsigned int made;
	struct attempt *attempts;	/* ATTEMPTS_KEPT, once it runs */
};

static void fail_flow(struct daemon *daemon, u32 flow, enum hornet_reason reason)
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
		if (request->uid != uid || request->state == REQUEST_LOOKING)
			continue;
		if (request->state == REQUEST_WAITING)
			oldest = request;
		else
			own++;
		fresh += request->fresh;
	}
	if (!oldest || running >= RUNNING_MAX || own >= RUNNING_PER_USER || fresh >= FRESH_PER_USER)
		return;
	oldest->state = REQUEST_ADMITTED;
	oldest->fresh = true;
	oldest->began_ms = monotonic_ms();
	timer_start(oldest->timer, 0);
}

static void request_end(struct request *request, enum hornet_reason reason)
{
	if (reason == HORNET_REASON_NO_ANSWER) {
		lookup_doubt(request->daemon, request->destination);
		update_hasten(request->daemon);
	}
	if (reason) {
		fail_flow(request->daemon, request->flow, reason);
		log_peer(request->daemon, "no session with %s: %s",
			 identity_text(request->destination).s, hornet_reason_text(reason));
	}
	LIST_REMOVE(request, entry);
	admit(request->daemon, request->uid);
	event_free(request->timer);
	if (request->attempts)
		explicit_bzero(request->attempts, ATTEMPTS_KEPT * sizeof(*request->attempts));
	free(request->attempts);
	explicit_bzero(request, sizeof(*request));
	free(request);
}

static bool is_stream(const struct request *request)
{
	return request->hello.socket_type == SESSION_STREAM;
}

static enum hornet_reason find_destination(const struct request *request, s64 now,
					   const struct descriptor **found)
{
	const struct daemon *daemon = request->daemon;
	const struct descriptor *node = lookup_find(daemon, request->destination);

	*found = node;
	if (!node || !node->compatible)
		return HORNET_REASON_NO_DESCRIPTOR;
	if (descriptor_state(node, now) == DESCRIPTOR_EARLY ||
	    directory_out_of_time(&daemon->directory, daemon->identity, now))
		return HORNET_REASON_CLOCK;
	if (descriptor_state(node, now) == DESCRIPTOR_EXPIRED)
		return HORNET_REASON_EXPIRED;
	if (!(node->roles & ROLE_SERVER))
		return HORNET_REASON_REFUSED;
	return is_stream(request) && !node->circuits.taken ? HORNET_REASON_NO_STREAMS :
							     HORNET_REASON_NONE;
}

static enum hornet_reason find_circuit_guard(const struct request *request,
					     const struct path_rules *rules,
					     const struct descriptor **found)
{
	struct guards able = guards_for_circuits(&request->daemon->guards, rules->directory);

	if (!able.count)
		return HORNET_REASON_NO_RELAYS;
	*found = guards_choose(&able, rules->directory, rules->now, request->began_ms);
	return *found ? HORNET_REASON_NONE : HORNET_REASON_NO_GUARD;
}

static enum hornet_reason find_first_relay(const struct request *request,
					   const struct path_rules *rules,
					   const struct descriptor **found)
{
	struct daemon *daemon = request->daemon;

	if (request->explicit_path.count) {
		*found = directory_find(rules->directory, request->explicit_path.identities[0]);
		if (!path_usable(rules, &request->explicit_path))
			return HORNET_REASON_BAD_PATH;
		return request->state == REQUEST_UNANSWERED ? HORNET_REASON_NO_GUARD :
							      HORNET_REASON_NONE;
	}
	if (path_candidates(rules) < request->path_length)
		return HORNET_REASON_NO_RELAYS;
	guard_update(daemon);
	if (rules->circuit)
		return find_circuit_guard(request, rules, found);
	*found = guards_choose(&daemon->guards, rules->directory, rules->now, request->began_ms);
	return *found ? HORNET_REASON_NONE : HORNET_REASON_NO_GUARD;
}

static bool needs_handshake(const struct request *request, const struct descriptor *relay)
{
	struct daemon *daemon = request->daemon;
	const struct guard *guard = guards_find(&daemon->guards, descriptor_identity(relay));

	if (request->state == REQUEST_LINKED && descriptor_is(relay, request->first_relay))
		return false;
	if (guard && (guard->failures || (!daemon->config.roles && !daemon->clock.checked)))
		return true;
	return request->doubt || !link_is_up(daemon, relay->node_id);
}

static enum hornet_reason send_setup(struct request *request, const struct path_rules *rules,
				     const struct descriptor *relay,
				     const struct descriptor *destination)
{
	struct attempt *attempt = &request->attempts[request->made++ % ATTEMPTS_KEPT];
	struct daemon *daemon = request->daemon;
	struct path_rules back = *rules;

	/* Only the reply comes back that way. */
	back.circuit = false;
	explicit_bzero(attempt, sizeof(*attempt));
	if (!daemon->config.roles && !request->explicit_path.count && clock_is_wrong(daemon))
		return HORNET_REASON_CLOCK;
	if (request->explicit_path.count) {
		attempt->forward = request->explicit_path;
		attempt->backward = request->explicit_path;
	} else if (!path_choose(rules, relay, request->path_length, &attempt->forward) ||
		   !path_choose(&back, relay, request->path_length, &attempt->backward)) {
		/* There are enough relays, so the time of their onion keys has yet to come. */
		return HORNET_REASON_CLOCK;
	}
	path_reverse(&attempt->backward);

	request->state = REQUEST_SENT;
	request->doubt = false;
	timer_start(request->timer, RETRY_MS);
	return attempt_send(daemon, attempt, destination, &request->hello);
}

static enum hornet_reason advance(struct request *request)
{
	struct daemon *daemon = request->daemon;
	struct path_rules rules = {
		.directory = &daemon->directory,
		.suspects = &request->suspects,
		.self = daemon->identity,
		.now = node_time(daemon),
		.circuit = is_stream(request),
	};
	const struct descriptor *destination, *relay;
	enum hornet_reason reason;
	int ret;

	node_rescan(daemon);
	reason = find_destination(request, rules.now, &destination) ?:
		 find_first_relay(request, &rules, &relay);
	if (reason)
		return reason;

	/* The link comes first: its handshake tells the time, and whether the guard is there. */
	ret = needs_handshake(request, relay) ? link_dial(daemon, relay) : -EALREADY;
	if (ret == -EALREADY)
		return send_setup(request, &rules, relay, destination);
	if (ret)
		return HORNET_REASON_LIMIT;
	memcpy(request->first_relay, descriptor_identity(relay), IDENTITY_LEN);
	request->state = REQUEST_DIALING;
	timer_start(request->timer, MAX(request->began_ms + DEADLINE_MS - monotonic_ms(), 0));
	return HORNET_REASON_NONE;
}

static enum hornet_reason retry(struct request *request)
{
	const struct attempt *last = &request->attempts[(request->made - 1) % ATTEMPTS_KEPT];

	if (monotonic_ms() - request->began_ms >= PATIENCE_MS)
		return clock_is_wrong(request->daemon) ? HORNET_REASON_CLOCK :
							 HORNET_REASON_NO_ANSWER;
	suspects_add(&request->suspects, &last->forward, &last->backward);
	request->doubt = request->made % RECHECK_EVERY == 1;
	return advance(request);
}

static enum hornet_reason begin(struct request *request)
{
	request->attempts = calloc(ATTEMPTS_KEPT, sizeof(*request->attempts));
	return request->attempts ? advance(request) : HORNET_REASON_LIMIT;
}

static void request_timer(evutil_socket_t fd __always_unused, short what __always_unused,
			  void *data)
{
	struct request *request = data;
	enum hornet_reason reason;

	if (request->state <= REQUEST_WAITING) {
		request_end(request, HORNET_REASON_NONE);
		return;
	}
	/* A destination that does not answer must not hold up the user's others. */
	if (request->state == REQUEST_SENT && request->fresh) {
		request->fresh = false;
		admit(request->daemon, request->uid);
	}

	if (request->state == REQUEST_ADMITTED)
		reason = begin(request);
	else if (request->state == REQUEST_SENT)
		reason = retry(request);
	else if (request->state == REQUEST_DIALING)
		reason = HORNET_REASON_NO_GUARD;
	else
		reason = advance(request);
	if (reason)
		request_end(request, reason);
}

void source_link_done(struct daemon *daemon, const u8 *identity, bool answered)
{
	struct relay_list dead = { .count = 1 };
	struct request *request;

	memcpy(dead.identities[0], identity, IDENTITY_LEN);
	LIST_FOREACH(request, &daemon->flow_requests, entry) {
		if (request->state != REQUEST_DIALING ||
		    memcmp(request->first_relay, identity, IDENTITY_LEN) != 0)
			continue;
		if (!answered)
			suspects_add(&request->suspects, &dead, &dead);
		request->state = answered ? REQUEST_LINKED : REQUEST_UNANSWERED;
		timer_start(request->timer, 0);
	}
}

static void read_request(struct request *request, const struct nl_message *event)
{
	bool silent = nl_number(event, HORNET_A_SESSION_CAUSE) == HORNET_CAUSE_SILENT;
	struct relay_list forward, backward;

	nl_copy(event, HORNET_A_SESSION_IDENTITY, request->destination, IDENTITY_LEN);
	nl_copy(event, HORNET_A_SESSION_TOKEN, request->hello.token, HORNET_TOKEN_LEN);
	request->hello.protocol = nl_number(event, HORNET_A_SESSION_PROTOCOL);
	request->hello.socket_type = nl_number(event, HORNET_A_SESSION_SOCKET_TYPE);
	request->hello.port = htobe16(nl_number(event, HORNET_A_SESSION_PORT));
	request->path_length = nl_number(event, HORNET_A_SESSION_PATH_LENGTH) ?:
			       request->daemon->config.path_length;
	nl_relays(event, HORNET_A_SESSION_PATH, &request->explicit_path);
	request->doubt = silent;

	/* Suspicion plays no part in the choice of a guard, so damage cannot change that. */
	if (silent || nl_number(event, HORNET_A_SESSION_DAMAGED)) {
		nl_relays(event, HORNET_A_SESSION_FORWARD_PATH, &forward);
		nl_relays(event, HORNET_A_SESSION_BACKWARD_PATH, &backward);
		suspects_add(&request->suspects, &forward, &backward);
	}
}

static void wait_turn(struct request *request)
{
	timer_start(request->timer, FORGET_MS);
	admit(request->daemon, request->uid);
}

void source_lookup_done(struct daemon *daemon, const u8 *identity, enum hornet_reason reason)
{
	struct request *request, *next;

	for (request = LIST_FIRST(&daemon->flow_requests); request; request = next) {
		next = LIST_NEXT(request, entry);
		if (request->state != REQUEST_LOOKING || !same_key(request->destination, identity))
			continue;
		request->state = REQUEST_WAITING;
		/* Then there may still be an old descriptor, which is worth a try. */
		if (reason && !lookup_find(daemon, identity))
			request_end(request, reason);
		else
			wait_turn(request);
	}
}

void source_handle_request(struct daemon *daemon, const struct nl_message *event)
{
	u32 flow = nl_number(event, HORNET_A_SESSION_FLOW);
	u32 uid = nl_number(event, HORNET_A_SESSION_UID);
	unsigned int total = 0, same_user = 0;
	struct request *request;

	/* The kernel asks again each second, and fails the flow itself in the end. */
	LIST_FOREACH(request, &daemon->flow_requests, entry) {
		if (request->flow == flow) {
			if (request->state <= REQUEST_WAITING)
				wait_turn(request);
			return;
		}
		total++;
		same_user += request->uid == uid;
	}
	if (total >= REQUESTS_MAX || same_user >= REQUESTS_PER_USER)
		return;

	request = calloc(1, sizeof(*request));
	if (request)
		request->timer = evtimer_new(daemon->base, request_timer, request);
	if (!request || !request->timer) {
		free(request);
		fail_flow(daemon, flow, HORNET_REASON_LIMIT);
		return;
	}
	request->daemon = daemon;
	request->flow = flow;
	request->uid = uid;
	read_request(request, event);
	LIST_INSERT_HEAD(&daemon->flow_requests, request, entry);
	request->state = REQUEST_WAITING;
	if (lookup_is_needed(daemon, request->destination, uid)) {
		enum hornet_reason reason = lookup_destination(daemon, request->destination, uid);

		if (!reason) {
			request->state = REQUEST_LOOKING;
		} else if (!lookup_find(daemon, request->destination)) {
			request_end(request, reason);
			return;
		}
	}
	wait_turn(request);
}

void source_handle_reply(struct daemon *daemon, const struct nl_message *event)
{
	const struct hornet_setup_cell *cell = nl_bytes(event, HORNET_A_SESSION_CELL,
							sizeof(*cell));
	u32 id = nl_number(event, HORNET_A_SESSION_ID);
	struct request *request;

	if (!cell)
		return;
	LIST_FOREACH(request, &daemon->flow_requests, entry) {
		for (int i = 0; request->attempts && i < ATTEMPTS_KEPT; i++) {
			struct attempt *attempt = &request->attempts[i];
			enum hornet_reason reason;

			if (!attempt->pending || attempt->id != id)
				continue;
			/* Damage counts as loss: a quick retry would confirm a mark. */
			reason = attempt_finish(daemon, attempt, request->flow, cell);
			if (reason != HORNET_REASON_NO_ANSWER)
				request_end(request, reason);
			return;
		}
	}
}

void source_forget(struct daemon *daemon, u32 flow)
{
	struct request *request;

	LIST_FOREACH(request, &daemon->flow_requests, entry) {
		if (request->flow == flow) {
			request_end(request, HORNET_REASON_NONE);
			return;
		}
	}
}
