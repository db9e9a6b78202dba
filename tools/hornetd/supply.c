// SPDX-License-Identifier: GPL-2.0
/*
 * Makes the headers and reply blocks of a Core flow, each for a path of its own.
 * It makes one in a turn of the loop, and only when nothing else is to be done.
 */
#include "attempt.h"
#include "wire/core.h"

/* Then the guard is chosen anew, and other flows get their turn. */
#define SHIFT_MS	1000
/* An onion key of low order spoils the paths that have it, which may be all. */
#define SPOILED_MAX	16

struct supply {
	struct daemon *daemon;
	u32 flow;
	const struct order *order;
	struct wanted *wanted;
	u8 guard[IDENTITY_LEN];
	supply_done *done;
	void *data;
	struct event *timer;
	s64 ends_ms;
	unsigned int spoiled;		/* in a row */
};

static bool choose(const struct supply *supply, s64 now, struct relay_list *path)
{
	struct daemon *daemon = supply->daemon;
	const struct order *order = supply->order;
	const struct descriptor *guard = directory_find(&daemon->directory, supply->guard);
	struct path_rules rules = {
		.directory = &daemon->directory,
		.suspects = &order->suspects,
		.self = daemon->identity,
		.now = now,
		.seconds = order->pinned ? &daemon->seconds : NULL,
	};

	*path = order->explicit_path;
	if (path->count)
		return true;
	if (!guard || !path_choose(&rules, guard, order->path_length, path))
		return false;
	path_lengthen(&rules, path);
	return true;
}

static struct nlmsghdr *begin(const struct supply *supply, u8 command, u32 expiry,
			      const struct hornet_layers *layers)
{
	struct nlmsghdr *request = nl_begin(&supply->daemon->commands, command);

	mnl_attr_put_u32(request, HORNET_A_SESSION_FLOW, supply->flow);
	mnl_attr_put_u32(request, HORNET_A_SESSION_EXPIRY, expiry);
	mnl_attr_put(request, HORNET_A_SESSION_PAYLOAD_KEYS,
		     layers->count * sizeof(layers->keys[0]), layers->keys);
	return request;
}

static int add_header(const struct supply *supply, const struct relay_list *relays, s64 now)
{
	struct daemon *daemon = supply->daemon;
	u32 expiry = hornet_expiry_at(now);
	struct hornet_core_header header;
	struct hornet_path path = {};
	struct nlmsghdr *request;

	if (!hops_add_relays(&path, &daemon->directory, relays, now) ||
	    !hops_add(&path, lookup_find(daemon, supply->order->destination), now))
		return -ETIME;
	if (hornet_core_header_create(&header, &path, expiry))
		return -EKEYREJECTED;
	request = begin(supply, HORNET_CMD_HEADER_ADD, expiry, &header.layers);
	mnl_attr_put(request, HORNET_A_SESSION_FIRST_HOP, HORNET_NODE_ID_LEN, path.hops[0].node_id);
	mnl_attr_put(request, HORNET_A_SESSION_PREFIX, sizeof(header.prefix), &header.prefix);
	explicit_bzero(&header, sizeof(header));
	return nl_call(&daemon->commands);
}

static int add_block(const struct supply *supply, struct relay_list *relays, s64 now)
{
	struct daemon *daemon = supply->daemon;
	u32 expiry = hornet_expiry_at(now);
	struct hornet_core_block block;
	struct hornet_path path = {};
	struct nlmsghdr *request;

	path_reverse(relays);
	if (!hops_add_relays(&path, &daemon->directory, relays, now))
		return -ETIME;
	hops_add_self(&path, daemon, relays->identities[relays->count - 1]);
	if (hornet_core_block_create(&block, &path, expiry))
		return -EKEYREJECTED;
	request = begin(supply, HORNET_CMD_BLOCK_ADD, expiry, &block.layers);
	mnl_attr_put(request, HORNET_A_SESSION_REPLY_BLOCK, sizeof(block.reply), &block.reply);
	mnl_attr_put(request, HORNET_A_SESSION_EXPECTED, sizeof(block.expected), &block.expected);
	explicit_bzero(&block, sizeof(block));
	return nl_call(&daemon->commands);
}

void supply_cancel(struct supply *supply)
{
	if (!supply)
		return;
	event_free(supply->timer);
	free(supply);
}

static void finish(struct supply *supply, enum hornet_reason reason, bool more)
{
	supply_done *done = supply->done;
	void *data = supply->data;

	supply_cancel(supply);
	done(data, reason, more);
}

static void on_timer(evutil_socket_t fd __always_unused, short what __always_unused, void *data)
{
	struct supply *supply = data;
	struct wanted *wanted = supply->wanted;
	s64 now = node_time(supply->daemon);
	struct relay_list relays;
	int ret;

	if (!choose(supply, now, &relays))
		ret = -ETIME;
	else if (wanted->headers >= wanted->blocks)
		ret = add_header(supply, &relays, now);
	else
		ret = add_block(supply, &relays, now);
	if (!ret)
		wanted_read(wanted, &supply->daemon->commands.reply);
	supply->spoiled = ret == -EKEYREJECTED ? supply->spoiled + 1 : 0;

	/* As for a setup, a missing onion key is one whose time has yet to come. */
	if (ret == -ETIME)
		finish(supply, HORNET_REASON_CLOCK, false);
	else if (ret && (ret != -EKEYREJECTED || supply->spoiled == SPOILED_MAX))
		finish(supply, route_session_reason(ret), false);
	else if (!wanted->headers && !wanted->blocks)
		finish(supply, HORNET_REASON_NONE, false);
	else if (monotonic_ms() >= supply->ends_ms)
		finish(supply, HORNET_REASON_NONE, true);
	else
		timer_start(supply->timer, 0);
}

void wanted_read(struct wanted *wanted, const struct nl_message *message)
{
	wanted->headers = nl_number(message, HORNET_A_SESSION_HEADERS);
	wanted->blocks = nl_number(message, HORNET_A_SESSION_BLOCKS);
}

struct supply *supply_start(struct daemon *daemon, u32 flow, const struct order *order,
			    const u8 *guard, struct wanted *wanted, supply_done *done, void *data)
{
	struct supply *supply = malloc(sizeof(*supply));

	if (!supply)
		return NULL;
	*supply = (struct supply) {
		.daemon = daemon, .flow = flow, .order = order, .wanted = wanted, .done = done,
		.data = data, .timer = setup_timer_new(daemon, on_timer, supply),
		.ends_ms = monotonic_ms() + SHIFT_MS,
	};
	if (!supply->timer) {
		free(supply);
		return NULL;
	}
	memcpy(supply->guard, guard, IDENTITY_LEN);
	timer_start(supply->timer, 0);
	return supply;
}
