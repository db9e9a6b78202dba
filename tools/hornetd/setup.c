// SPDX-License-Identifier: GPL-2.0
#include "attempt.h"

#define RETRY_MS		2000
#define PATIENCE_MS		15000
/* A wait for a link may outlast that, so that three guards can be tried. */
#define DEADLINE_MS		21000
/* A reply is still good while this many attempts are made. */
#define ATTEMPTS_KEPT		4
/* The first relay's link is checked after the first lost setup, and then this often. */
#define RECHECK_EVERY		3
/* Where many relays are dead, fewer of them give a far better chance. */
#define ATTEMPTS_WITH_TWO_PATHS	2

struct setup {
	LIST_ENTRY(setup) entry;
	struct daemon *daemon;
	struct order *order;
	bool circuit;
	const struct setup_ops *ops;
	void *data;
	struct event *timer;
	s64 began_ms;

	u8 first_relay[IDENTITY_LEN];
	enum {
		SETUP_NEW,
		SETUP_SENT,
		SETUP_DIALING,		/* for first_relay */
		SETUP_LINKED,		/* that handshake has just succeeded */
		SETUP_UNANSWERED,	/* or failed */
	} state;
	unsigned int made;
	struct attempt attempts[ATTEMPTS_KEPT];
};

void setup_cancel(struct setup *setup)
{
	if (!setup)
		return;
	LIST_REMOVE(setup, entry);
	event_free(setup->timer);
	explicit_bzero(setup, sizeof(*setup));
	free(setup);
}

static void finish(struct setup *setup, enum hornet_reason reason, const struct route *route)
{
	const struct setup_ops *ops = setup->ops;
	void *data = setup->data;

	if (reason == HORNET_REASON_NO_ANSWER) {
		lookup_doubt(setup->daemon, setup->order->destination);
		update_hasten(setup->daemon);
	}
	setup_cancel(setup);
	ops->done(data, reason, reason ? NULL : route);
}

static enum hornet_reason find_destination(const struct setup *setup, s64 now,
					   const struct descriptor **found)
{
	const struct daemon *daemon = setup->daemon;
	const struct descriptor *node = lookup_find(daemon, setup->order->destination);

	*found = node;
	if (!node || !node->compatible)
		return HORNET_REASON_NO_DESCRIPTOR;
	if (descriptor_state(node, now) == DESCRIPTOR_EARLY ||
	    directory_out_of_time(&daemon->directory, daemon->identity, now))
		return HORNET_REASON_CLOCK;
	if (descriptor_state(node, now) == DESCRIPTOR_EXPIRED)
		return HORNET_REASON_EXPIRED;
	if (!(node->roles & (setup->order->point ? ROLE_RELAY : ROLE_SERVER)))
		return HORNET_REASON_REFUSED;
	return setup->circuit && !node->circuits.taken ? HORNET_REASON_NO_STREAMS :
							 HORNET_REASON_NONE;
}

static enum hornet_reason find_circuit_guard(const struct setup *setup,
					     const struct path_rules *rules,
					     const struct descriptor **found)
{
	struct guards able = guards_for_circuits(&setup->daemon->guards, rules->directory);

	if (!able.count)
		return HORNET_REASON_NO_RELAYS;
	*found = guards_choose(&able, rules->directory, rules->now, setup->began_ms);
	return *found ? HORNET_REASON_NONE : HORNET_REASON_NO_GUARD;
}

static enum hornet_reason find_first_relay(const struct setup *setup,
					   const struct path_rules *rules,
					   const struct descriptor **found)
{
	const struct order *order = setup->order;
	struct daemon *daemon = setup->daemon;

	/* The way back from a point has the point in it too. */
	if (order->point && (order->explicit_path.count ?: order->path_length) == HORNET_MAX_RELAYS)
		return HORNET_REASON_BAD_PATH;
	if (order->explicit_path.count) {
		*found = directory_find(rules->directory, order->explicit_path.identities[0]);
		if (!path_usable(rules, &order->explicit_path))
			return HORNET_REASON_BAD_PATH;
		return setup->state == SETUP_UNANSWERED ? HORNET_REASON_NO_GUARD :
							  HORNET_REASON_NONE;
	}
	if (path_candidates(rules) < order->path_length)
		return HORNET_REASON_NO_RELAYS;
	guard_update(daemon);
	if (order->pinned)
		guard_update_seconds(daemon);
	if (rules->circuit)
		return find_circuit_guard(setup, rules, found);
	*found = guards_choose(&daemon->guards, rules->directory, rules->now, setup->began_ms);
	return *found ? HORNET_REASON_NONE : HORNET_REASON_NO_GUARD;
}

static bool needs_handshake(const struct setup *setup, const struct descriptor *relay)
{
	struct daemon *daemon = setup->daemon;
	const struct guard *guard = guards_find(&daemon->guards, descriptor_identity(relay));

	if (setup->state == SETUP_LINKED && descriptor_is(relay, setup->first_relay))
		return false;
	if (guard && (guard->failures || (!daemon->config.roles && !daemon->clock.checked)))
		return true;
	return setup->order->doubt || !link_is_up(daemon, relay->node_id);
}

static bool knows_no_time(const struct setup *setup)
{
	return !setup->daemon->config.roles && !setup->order->explicit_path.count &&
	       clock_is_wrong(setup->daemon);
}

static enum hornet_reason send_setup(struct setup *setup, const struct path_rules *rules,
				     const struct descriptor *relay,
				     const struct descriptor *destination)
{
	struct attempt *attempt = &setup->attempts[setup->made++ % ATTEMPTS_KEPT];
	struct route *route = &attempt->route;
	struct daemon *daemon = setup->daemon;
	struct order *order = setup->order;
	struct path_rules back = *rules;

	/* Only the reply comes back that way. */
	back.circuit = false;
	back.used = order->usage ? &order->usage->backward : NULL;
	explicit_bzero(attempt, sizeof(*attempt));
	if (knows_no_time(setup))
		return HORNET_REASON_CLOCK;
	if (order->explicit_path.count) {
		route->forward = order->explicit_path;
	} else if (!path_choose(rules, relay, order->path_length, &route->forward) ||
		   !path_choose(&back, relay, order->path_length, &route->backward)) {
		/* There are enough relays, so the time of their onion keys has yet to come. */
		return HORNET_REASON_CLOCK;
	}
	if (order->explicit_path.count || setup->made > ATTEMPTS_WITH_TWO_PATHS)
		route->backward = route->forward;
	path_reverse(&route->backward);

	setup->state = SETUP_SENT;
	order->doubt = false;
	timer_start(setup->timer, RETRY_MS);
	return attempt_send(daemon, attempt, destination, setup->circuit,
			    order->point ? NULL : &order->hello);
}

/* On success @setup is gone. */
static enum hornet_reason yield_first_relay(struct setup *setup, const struct descriptor *relay)
{
	struct route route = { .forward.count = 1 };

	if (knows_no_time(setup))
		return HORNET_REASON_CLOCK;
	memcpy(route.forward.identities[0], descriptor_identity(relay), IDENTITY_LEN);
	setup->order->doubt = false;
	finish(setup, HORNET_REASON_NONE, &route);
	return HORNET_REASON_NONE;
}

static enum hornet_reason advance(struct setup *setup)
{
	struct daemon *daemon = setup->daemon;
	struct path_rules rules = {
		.directory = &daemon->directory,
		.suspects = &setup->order->suspects,
		.used = setup->order->usage ? &setup->order->usage->forward : NULL,
		.self = daemon->identity,
		.now = node_time(daemon),
		.circuit = setup->circuit,
		.seconds = setup->order->pinned ? &daemon->seconds : NULL,
	};
	const struct descriptor *destination, *relay;
	enum hornet_reason reason;
	int ret;

	node_rescan(daemon);
	reason = find_destination(setup, rules.now, &destination) ?:
		 find_first_relay(setup, &rules, &relay);
	if (reason)
		return reason;

	/* The link comes first: its handshake tells the time, and whether the guard is there. */
	ret = needs_handshake(setup, relay) ? link_dial(daemon, relay) : -EALREADY;
	if (ret == -EALREADY && setup->order->core)
		return yield_first_relay(setup, relay);
	if (ret == -EALREADY)
		return send_setup(setup, &rules, relay, destination);
	if (ret)
		return HORNET_REASON_LIMIT;
	memcpy(setup->first_relay, descriptor_identity(relay), IDENTITY_LEN);
	setup->state = SETUP_DIALING;
	timer_start(setup->timer, ms_until(setup->began_ms + DEADLINE_MS));
	return HORNET_REASON_NONE;
}

static enum hornet_reason retry(struct setup *setup)
{
	const struct route *last = &setup->attempts[(setup->made - 1) % ATTEMPTS_KEPT].route;

	if (setup->ops->late)
		setup->ops->late(setup->data);
	if (monotonic_ms() - setup->began_ms >= PATIENCE_MS)
		return clock_is_wrong(setup->daemon) ? HORNET_REASON_CLOCK :
						       HORNET_REASON_NO_ANSWER;
	suspects_add(&setup->order->suspects, &last->forward, &last->backward);
	setup->order->doubt = setup->made % RECHECK_EVERY == 1;
	return advance(setup);
}

static void on_timer(evutil_socket_t fd __always_unused, short what __always_unused, void *data)
{
	struct setup *setup = data;
	enum hornet_reason reason;

	if (setup->state == SETUP_SENT)
		reason = retry(setup);
	else if (setup->state == SETUP_DIALING)
		reason = HORNET_REASON_NO_GUARD;
	else
		reason = advance(setup);
	if (reason)
		finish(setup, reason, NULL);
}

struct setup *setup_start(struct daemon *daemon, struct order *order, bool circuit,
			  const struct setup_ops *ops, void *data)
{
	struct setup *setup = calloc(1, sizeof(*setup));

	if (setup)
		setup->timer = setup_timer_new(daemon, on_timer, setup);
	if (!setup || !setup->timer) {
		free(setup);
		return NULL;
	}
	setup->daemon = daemon;
	setup->order = order;
	setup->circuit = circuit;
	setup->ops = ops;
	setup->data = data;
	setup->began_ms = monotonic_ms();
	LIST_INSERT_HEAD(&daemon->setups, setup, entry);
	timer_start(setup->timer, 0);
	return setup;
}

void setup_link_done(struct daemon *daemon, const u8 *identity, bool answered)
{
	struct relay_list dead = { .count = 1 };
	struct setup *setup;

	memcpy(dead.identities[0], identity, IDENTITY_LEN);
	LIST_FOREACH(setup, &daemon->setups, entry) {
		if (setup->state != SETUP_DIALING || !same_key(setup->first_relay, identity))
			continue;
		if (!answered)
			suspects_add(&setup->order->suspects, &dead, &dead);
		setup->state = answered ? SETUP_LINKED : SETUP_UNANSWERED;
		timer_start(setup->timer, 0);
	}
}

static void take_reply(struct setup *setup, struct attempt *attempt,
		       const struct hornet_setup_cell *cell)
{
	enum hornet_reason reason = attempt_finish(attempt, cell);
	struct route route = attempt->route;

	/* Damage counts as loss: a quick retry would confirm a mark. */
	if (reason != HORNET_REASON_NO_ANSWER)
		finish(setup, reason, &route);
	explicit_bzero(&route, sizeof(route));
}

void setup_handle_reply(struct daemon *daemon, const struct nl_message *event)
{
	const struct hornet_setup_cell *cell = nl_bytes(event, HORNET_A_SESSION_CELL,
							sizeof(*cell));
	u32 id = nl_number(event, HORNET_A_SESSION_ID);
	struct setup *setup;

	LIST_FOREACH(setup, &daemon->setups, entry) {
		for (int i = 0; cell && i < ATTEMPTS_KEPT; i++) {
			if (setup->attempts[i].pending && setup->attempts[i].route.id == id) {
				take_reply(setup, &setup->attempts[i], cell);
				return;
			}
		}
	}
}
