// SPDX-License-Identifier: GPL-2.0
#include "attempt.h"

int setup_send(struct daemon *daemon, const u8 *first_hop, const struct hornet_setup_cell *cell)
{
	struct nlmsghdr *request = nl_begin(&daemon->commands, HORNET_CMD_SETUP_SEND);

	mnl_attr_put(request, HORNET_A_SESSION_FIRST_HOP, HORNET_NODE_ID_LEN, first_hop);
	mnl_attr_put(request, HORNET_A_SESSION_CELL, sizeof(*cell), cell);
	return nl_call(&daemon->commands);
}

bool hops_add(struct hornet_path *path, const struct descriptor *node, s64 now)
{
	const struct listed_onion_key *key = node ? descriptor_onion_key(node, now) : NULL;
	struct hornet_hop *hop = &path->hops[path->count++];

	if (!key)
		return false;
	memcpy(hop->node_id, node->node_id, sizeof(hop->node_id));
	memcpy(hop->onion_public, key->public, sizeof(hop->onion_public));
	hop->onion_key_id = key->id;
	return true;
}

bool hops_add_relays(struct hornet_path *path, const struct directory *directory,
		     const struct relay_list *relays, s64 now)
{
	for (unsigned int i = 0; i < relays->count; i++)
		if (!hops_add(path, directory_find(directory, relays->identities[i]), now))
			return false;
	return true;
}

/* The way back ends at the node id by which its last relay knows this node. */
void hops_add_self(struct hornet_path *path, const struct daemon *daemon, const u8 *last_relay)
{
	struct keypair local;

	link_local_key(daemon, directory_find(&daemon->directory, last_relay), &local);
	node_id_of(path->hops[path->count++].node_id, local.public);
	explicit_bzero(&local, sizeof(local));
}

static int expect_reply(struct daemon *daemon, struct attempt *attempt)
{
	const struct hornet_setup *setup = &attempt->setup;
	struct nl *nl = &daemon->commands;
	struct nlmsghdr *request = nl_begin(nl, HORNET_CMD_REPLY_EXPECT);

	mnl_attr_put(request, HORNET_A_SESSION_EXPECTED, sizeof(setup->expected), &setup->expected);
	mnl_attr_put(request, HORNET_A_SESSION_FS_KEY, HORNET_KEY_LEN,
		     setup->backward[setup->backward_count - 1].session);
	mnl_attr_put_u32(request, HORNET_A_SESSION_EXPIRY, attempt->route.expiry);
	if (nl_call(nl) ||
	    !nl_copy(&nl->reply, HORNET_A_SESSION_FS, &attempt->own_fs, sizeof(attempt->own_fs)))
		return -ENOBUFS;
	attempt->route.id = nl_number(&nl->reply, HORNET_A_SESSION_ID);
	return 0;
}

/* A point answers no handshake, and gets random bytes in place of one. */
static bool write_noise(struct attempt *attempt, const struct descriptor *destination,
			const struct session_hello *hello, u8 noise1[HORNET_NOISE1_LEN])
{
	const struct hornet_setup *setup = &attempt->setup;
	struct session_binding binding = {
		.identity = descriptor_identity(destination),
		.tag = setup->forward[setup->forward_count - 1].tag,
		.expiry = attempt->route.expiry,
	};

	if (hello)
		return session_initiate(&attempt->noise, &binding, destination->noise_key, hello,
					noise1);
	randombytes_buf(noise1, HORNET_NOISE1_LEN);
	return true;
}

enum hornet_reason attempt_send(struct daemon *daemon, struct attempt *attempt,
				const struct descriptor *destination, bool circuit,
				const struct session_hello *hello)
{
	struct hornet_path forward = { .circuit = circuit, .point = !hello }, backward = {};
	struct route *route = &attempt->route;
	struct hornet_setup_cell cell;
	u8 noise1[HORNET_NOISE1_LEN];
	s64 now = node_time(daemon);

	/*
	 * A point is the first hop of its own way back, whose AHDR is thus an inner one. The
	 * descriptors have not run out, so a missing key is one whose time has yet to come.
	 */
	if (!hops_add_relays(&forward, &daemon->directory, &route->forward, now) ||
	    !hops_add(&forward, destination, now) ||
	    (!hello && !circuit && !hops_add(&backward, destination, now)) ||
	    !hops_add_relays(&backward, &daemon->directory, &route->backward, now))
		return HORNET_REASON_CLOCK;
	hops_add_self(&backward, daemon, route->backward.identities[route->backward.count - 1]);
	memcpy(route->first_hop, forward.hops[0].node_id, sizeof(route->first_hop));
	route->expiry = hornet_expiry_at(now);
	attempt->point = !hello;

	/* A descriptor with a key of low order is as good as a node that does not answer. */
	if (hornet_setup_create(&attempt->setup, &forward, &backward, route->expiry) ||
	    !write_noise(attempt, destination, hello, noise1))
		return HORNET_REASON_NONE;
	hornet_setup_cell(&attempt->setup, noise1, &cell);

	if (expect_reply(daemon, attempt))
		return HORNET_REASON_LIMIT;
	attempt->pending = !setup_send(daemon, route->first_hop, &cell);
	return HORNET_REASON_NONE;
}

static enum hornet_reason read_noise(struct attempt *attempt, const u8 *noise2, bool circuit)
{
	struct session_answer answer;

	if (!noise_read_second(&attempt->noise, noise2, &answer, sizeof(answer)))
		return HORNET_REASON_NO_ANSWER;
	if (answer.status != SESSION_ACCEPTED)
		return session_reason(answer.status, circuit);
	noise_split(&attempt->noise, &attempt->route.keys);
	attempt->route.known = answer.flags & SESSION_FLAG_KNOWN;
	return HORNET_REASON_NONE;
}

enum hornet_reason attempt_finish(struct attempt *attempt, const struct hornet_setup_cell *reply)
{
	enum hornet_reason reason = HORNET_REASON_NO_ANSWER;
	bool circuit = attempt->setup.circuit;
	u8 noise2[HORNET_NOISE2_LEN];

	attempt->pending = false;
	if (!hornet_setup_finish(&attempt->setup, reply, &attempt->own_fs, &attempt->route.routes,
				 noise2))
		reason = attempt->point ? HORNET_REASON_NONE : read_noise(attempt, noise2, circuit);
	explicit_bzero(&attempt->noise, sizeof(attempt->noise));
	return reason;
}
