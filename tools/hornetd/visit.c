// SPDX-License-Identifier: GPL-2.0
/*
 * A client's way to a hidden service: a tunnel to one of its points, an
 * introduction through that, and for a stream a circuit to the same point.
 */
#include <unistd.h>

#include "setup.h"

/* For one point. A setup that is late has by then been tried twice more. */
#define SETUP_MS		5000
#define ANSWER_MS		3000
#define PAUSE_MS		1000
#define DEADLINE_MS		24000
/* In seconds. The kernel would at once ask to renew a session with less left than the second. */
#define NOTE_LIFE_MIN		10
#define RENEWAL_LIFE_MIN	50
#define TRIED_MAX		16
/* Hashes between two turns of the event loop. */
#define WORK_SLICE		8192

/* With one point. */
struct try {
	enum { VISIT_IDLE, VISIT_SETTING_UP, VISIT_WORKING, VISIT_INTRODUCED, VISIT_WELCOME } state;
	struct note note;
	struct leg {
		struct visit *visit;
		struct setup *setup;
		struct route route;
		bool ready;
	} tunnel, circuit;
	struct introduction introduction;
	struct hornet_inner inner;
	struct noise noise;
	bool known;
};

struct visit {
	LIST_ENTRY(visit) entry;
	struct daemon *daemon;
	u32 flow;
	u8 service[IDENTITY_LEN];
	struct order *order;		/* its destination is the point that is being tried */
	const struct flow_news *news;
	const struct setup_ops *ops;
	void *data;
	struct event *timer;
	s64 began_ms;
	unsigned int tries;
	u8 tried[TRIED_MAX][IDENTITY_LEN];
	struct try try;
};

static bool is_stream(const struct visit *visit)
{
	return visit->order->hello.socket_type == SESSION_STREAM;
}

static void end_try(struct visit *visit)
{
	setup_cancel(visit->try.tunnel.setup);
	setup_cancel(visit->try.circuit.setup);
	if (visit->try.tunnel.ready)
		route_remove_tunnel(visit->daemon, &visit->try.tunnel.route);
	explicit_bzero(&visit->try, sizeof(visit->try));
}

void visit_cancel(struct visit *visit)
{
	if (!visit)
		return;
	end_try(visit);
	LIST_REMOVE(visit, entry);
	event_free(visit->timer);
	free(visit);
}

static void finish(struct visit *visit, enum hornet_reason reason)
{
	const struct setup_ops *ops = visit->ops;
	void *data = visit->data;

	visit_cancel(visit);
	ops->done(data, reason, NULL);
}

/*
 * Higher is better, and zero is of no use. A point that has been tried comes after any other.
 * Each point has its own half of the path behind it, so a pool takes them in turn.
 */
static u64 merit(const struct visit *visit, const struct note *note)
{
	const struct daemon *daemon = visit->daemon;
	const struct descriptor *point = directory_find(&daemon->directory, note->point);
	s64 now = node_time(daemon), life = be32toh(note->expiry) - now;
	const struct usage *usage = visit->order->usage;
	unsigned int uses = usage ? MIN(suspects_count(&usage->points, note->point), UINT8_MAX) : 0;
	unsigned int tries = 0;

	if (life < (visit->news->renewal ? RENEWAL_LIFE_MIN : NOTE_LIFE_MIN) ||
	    life > HORNET_EXPIRY_MAX || be32toh(note->expiry) % HORNET_EXPIRY_GRID ||
	    !descriptor_can_relay(point, now) || point->shunned)
		return 0;
	for (unsigned int i = 0; i < MIN(visit->tries, TRIED_MAX); i++)
		tries += same_key(visit->tried[i], note->point);
	return (u64)(TRIED_MAX + 1 - tries) << 56 | (u64)(UINT8_MAX - uses) << 48 |
	       (u64)life << 32 | randombytes_random();
}

static bool choose_note(struct visit *visit)
{
	const struct note *listed = lookup_notes(visit->daemon, visit->service);
	unsigned int count = HORNET_MAX_NOTES + (listed ? SERVICE_POINTS : 0), bits = 0;
	u64 best = 0;

	for (unsigned int i = 0; i < count; i++) {
		const struct note *note = i < HORNET_MAX_NOTES ? &visit->news->notes[i] :
								 &listed[i - HORNET_MAX_NOTES];
		u64 value = merit(visit, note);

		if (value)
			bits = MAX(bits, note->work_bits);
		if (value > best)
			visit->try.note = *note;
		best = MAX(best, value);
	}
	/* A service that asks for work may have raised its price since. */
	visit->try.note.work_bits = bits ? MIN(bits + 2 * visit->tries, HORNET_WORK_BITS_MAX) : 0;
	return best;
}

static void install(struct visit *visit)
{
	const struct route *route = is_stream(visit) ? &visit->try.circuit.route :
						       &visit->try.tunnel.route;
	const u8 *cookie = visit->try.introduction.cookie;
	struct nlmsghdr *request;
	struct hidden_keys keys;
	int ret;

	if (!introduction_split(&visit->try.noise, cookie, true, &keys)) {
		finish(visit, HORNET_REASON_LIMIT);
		return;
	}
	request = route_begin_session(visit->daemon, route, visit->flow,
				      be32toh(visit->try.introduction.expiry),
				      &visit->try.note.ahdr);
	mnl_attr_put(request, HORNET_A_SESSION_TX_KEY, sizeof(keys.tx), keys.tx);
	mnl_attr_put(request, HORNET_A_SESSION_RX_KEY, sizeof(keys.rx), keys.rx);
	if (is_stream(visit))
		mnl_attr_put(request, HORNET_A_SESSION_COOKIE, HORNET_COOKIE_LEN, cookie);
	else
		mnl_attr_put(request, HORNET_A_SESSION_HANDLES, sizeof(keys.handles), keys.handles);
	mnl_attr_put(request, HORNET_A_SESSION_POINT_IDENTITY, IDENTITY_LEN, visit->try.note.point);
	nl_put_flag(request, HORNET_A_SESSION_KNOWN, visit->try.known);
	explicit_bzero(&keys, sizeof(keys));

	ret = nl_call(&visit->daemon->commands);
	/* The tunnel now belongs to the session. */
	if (!ret && !is_stream(visit))
		visit->try.tunnel.ready = false;
	finish(visit, route_session_reason(ret));
}

static void work(struct visit *visit)
{
	struct hornet_inner *inner = &visit->try.inner;

	for (int i = 0; !hornet_introduction_paid(inner, visit->try.note.ahdr.gamma,
						  visit->try.note.work_bits); i++) {
		if (i == WORK_SLICE) {
			timer_start(visit->timer, 0);
			return;
		}
		inner->introduction.solution = htobe64(be64toh(inner->introduction.solution) + 1);
	}
	visit->try.state = VISIT_INTRODUCED;
	timer_start(visit->timer, ANSWER_MS);
	route_send_inner(visit->daemon, &visit->try.tunnel.route, &visit->try.note.ahdr, inner);
}

static void introduce(struct visit *visit)
{
	const struct session_hello *hello = &visit->order->hello;
	struct introduction *introduction = &visit->try.introduction;
	const struct route *route = &visit->try.tunnel.route;

	*introduction = (struct introduction) {
		.protocol = hello->protocol, .socket_type = hello->socket_type, .port = hello->port,
		.expiry = htobe32(MIN(route->expiry, be32toh(visit->try.note.expiry))),
		.ahdr = route->routes.backward_ahdr,
	};
	memcpy(introduction->token, hello->token, sizeof(hello->token));
	randombytes_buf(introduction->cookie, sizeof(introduction->cookie));
	route_begin_tunnel(visit->daemon, route);
	if (nl_call(&visit->daemon->commands) ||
	    !introduction_initiate(&visit->try.noise, visit->service, &visit->try.note,
				   introduction, &visit->try.inner))
		return;
	/* From anywhere, or the point could tell how long the search took. */
	randombytes_buf(&visit->try.inner.introduction.solution, sizeof(__be64));
	visit->try.state = VISIT_WORKING;
	work(visit);
}

static void on_route(void *data, enum hornet_reason reason, const struct route *route)
{
	struct leg *leg = data;
	struct visit *visit = leg->visit;

	leg->setup = NULL;
	/* These are this node's own troubles, which another point would not mend. */
	if (reason == HORNET_REASON_NO_RELAYS || reason == HORNET_REASON_NO_GUARD ||
	    reason == HORNET_REASON_BAD_PATH || reason == HORNET_REASON_CLOCK ||
	    reason == HORNET_REASON_LIMIT) {
		finish(visit, reason);
		return;
	}
	if (reason) {
		end_try(visit);
		timer_start(visit->timer, PAUSE_MS);
		return;
	}
	leg->route = *route;
	leg->ready = true;
	if (leg == &visit->try.tunnel)
		introduce(visit);
	else if (visit->try.state == VISIT_WELCOME)
		install(visit);
}

static void on_late(void *data)
{
	struct visit *visit = ((struct leg *)data)->visit;

	visit->ops->late(visit->data);
}

static bool start_leg(struct visit *visit, struct leg *leg)
{
	static const struct setup_ops ops = { on_route, on_late };

	leg->visit = visit;
	leg->setup = setup_start(visit->daemon, visit->order, leg == &visit->try.circuit, &ops,
				 leg);
	return leg->setup;
}

/* The points may have changed, so every failure also fetches the service's record again. */
static void next_try(struct visit *visit)
{
	struct daemon *daemon = visit->daemon;
	bool chosen;

	end_try(visit);
	chosen = choose_note(visit);
	if (visit->tries || !chosen) {
		visit->ops->late(visit->data);
		lookup_destination(daemon, visit->service, geteuid());
	}
	if (!chosen) {
		update_hasten(daemon);
		timer_start(visit->timer, PAUSE_MS);
		return;
	}
	memcpy(visit->tried[visit->tries++ % TRIED_MAX], visit->try.note.point, IDENTITY_LEN);
	memcpy(visit->order->destination, visit->try.note.point, IDENTITY_LEN);
	visit->try.state = VISIT_SETTING_UP;
	timer_start(visit->timer, SETUP_MS);
	if (!start_leg(visit, &visit->try.tunnel) ||
	    (is_stream(visit) && !start_leg(visit, &visit->try.circuit)))
		finish(visit, HORNET_REASON_LIMIT);
}

static void on_timer(evutil_socket_t fd __always_unused, short what __always_unused, void *data)
{
	struct visit *visit = data;

	if (monotonic_ms() - visit->began_ms >= DEADLINE_MS)
		finish(visit, HORNET_REASON_NO_ANSWER);
	else if (visit->try.state == VISIT_WORKING)
		work(visit);
	else
		next_try(visit);
}

struct visit *visit_start(struct daemon *daemon, u32 flow, struct order *order,
			  const struct flow_news *news, const struct setup_ops *ops, void *data)
{
	struct visit *visit = malloc(sizeof(*visit));

	if (!visit)
		return NULL;
	*visit = (struct visit) {
		.daemon = daemon, .flow = flow, .order = order, .news = news,
		.ops = ops, .data = data, .began_ms = monotonic_ms(),
		.timer = setup_timer_new(daemon, on_timer, visit),
	};
	if (!visit->timer) {
		free(visit);
		return NULL;
	}
	memcpy(visit->service, order->destination, IDENTITY_LEN);
	order->point = true;
	LIST_INSERT_HEAD(&daemon->visits, visit, entry);
	timer_start(visit->timer, 0);
	return visit;
}

static void take_answer(struct visit *visit, const struct hornet_inner *inner)
{
	struct introduction_answer answer;

	if (!noise_read_second(&visit->try.noise, inner->message, &answer, sizeof(answer)))
		return;
	if (answer.status != SESSION_ACCEPTED) {
		finish(visit, session_reason(answer.status, is_stream(visit)));
		return;
	}
	visit->try.known = answer.flags & SESSION_FLAG_KNOWN;
	visit->try.state = VISIT_WELCOME;
	if (!is_stream(visit) || visit->try.circuit.ready)
		install(visit);
	else
		timer_start(visit->timer, SETUP_MS);
}

bool visit_handle_answer(struct daemon *daemon, u32 tunnel, const struct hornet_inner *inner)
{
	struct visit *visit;

	LIST_FOREACH(visit, &daemon->visits, entry) {
		if (visit->try.state == VISIT_INTRODUCED && visit->try.tunnel.route.id == tunnel) {
			take_answer(visit, inner);
			return true;
		}
	}
	return false;
}
