// SPDX-License-Identifier: GPL-2.0
#include "attempt.h"

int setup_send(struct daemon *daemon, const u8 *first_hop, const struct hornet_setup_cell *cell)
{
	struct nlmsghdr *request = nl_begin(&daemon->commands, HORNET_CMD_SETUP_SEND);

	mnl_attr_put(request, HORNET_A_SESSION_FIRST_HOP, HORNET_NODE_ID_LEN, first_hop);
	mnl_attr_put(request, HORNET_A_SESSION_CELL, sizeof(*cell), cell);
	return nl_call(&daemon->commands);
}

static bool add_hop(struct hornet_path *path, const struct descriptor *node, s64 now)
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

static bool add_relays(struct hornet_path *path, const struct directory *directory,
		       const struct relay_list *relays, s64 now)
{
	for (unsigned int i = 0; i < relays->count; i++)
		if (!add_hop(path, directory_find(directory, relays->identities[i]), now))
			return false;
	return true;
}

/* The way back ends at the node id by which its last relay knows this node. */
static void add_self(struct hornet_path *path, const struct daemon *daemon, const u8 *last_relay)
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
	mnl_attr_put_u32(request, HORNET_A_SESSION_EXPIRY, attempt->expiry);
	if (nl_call(nl) ||
	    !nl_copy(&nl->reply, HORNET_A_SESSION_FS, &attempt->own_fs, sizeof(attempt->own_fs)))
		return -ENOBUFS;
	attempt->id = nl_number(&nl->reply, HORNET_A_SESSION_ID);
	return 0;
}

enum hornet_reason attempt_send(struct daemon *daemon, struct attempt *attempt,
				const struct descriptor *destination,
				const struct session_hello *hello)
{
	struct hornet_path forward = { .circuit = hello->socket_type == SESSION_STREAM };
	struct hornet_path backward = {};
	struct hornet_setup *setup = &attempt->setup;
	struct session_binding binding;
	struct hornet_setup_cell cell;
	u8 noise1[HORNET_NOISE1_LEN];
	s64 now = node_time(daemon);

	/* The descriptors have not run out, so a missing key is one whose time has yet to come. */
	if (!add_relays(&forward, &daemon->directory, &attempt->forward, now) ||
	    !add_hop(&forward, destination, now) ||
	    !add_relays(&backward, &daemon->directory, &attempt->backward, now))
		return HORNET_REASON_CLOCK;
	add_self(&backward, daemon, attempt->backward.identities[attempt->backward.count - 1]);
	memcpy(attempt->first_hop, forward.hops[0].node_id, sizeof(attempt->first_hop));
	attempt->expiry = hornet_expiry_at(now);

	/* A descriptor with a key of low order is as good as a node that does not answer. */
	if (hornet_setup_create(setup, &forward, &backward, attempt->expiry))
		return HORNET_REASON_NONE;
	binding = (struct session_binding) {
		.identity = descriptor_identity(destination),
		.tag = setup->forward[setup->forward_count - 1].tag,
		.expiry = attempt->expiry,
	};
	if (!session_initiate(&attempt->noise, &binding, destination->noise_key, hello, noise1))
		return HORNET_REASON_NONE;
	hornet_setup_cell(setup, noise1, &cell);

	if (expect_reply(daemon, attempt))
		return HORNET_REASON_LIMIT;
	attempt->pending = !setup_send(daemon, attempt->first_hop, &cell);
	return HORNET_REASON_NONE;
}

static void put_layers(struct nlmsghdr *request, int type, const struct hornet_layers *layers)
{
	mnl_attr_put(request, type, layers->count * sizeof(layers->keys[0]), layers->keys);
}

static void put_relays(struct nlmsghdr *request, int type, const struct relay_list *relays)
{
	mnl_attr_put(request, type, relays->count * sizeof(relays->identities[0]),
		     relays->identities);
}

static int install(struct daemon *daemon, const struct attempt *attempt, u32 flow,
		   const struct hornet_routes *routes, bool known)
{
	struct nlmsghdr *request = nl_begin(&daemon->commands, HORNET_CMD_SESSION_NEW);
	struct noise_keys keys;

	noise_split(&attempt->noise, &keys);
	mnl_attr_put_u32(request, HORNET_A_SESSION_ID, attempt->id);
	mnl_attr_put_u32(request, HORNET_A_SESSION_FLOW, flow);
	mnl_attr_put_u32(request, HORNET_A_SESSION_EXPIRY, attempt->expiry);
	mnl_attr_put(request, HORNET_A_SESSION_FIRST_HOP, HORNET_NODE_ID_LEN, attempt->first_hop);
	mnl_attr_put(request, HORNET_A_SESSION_TX_KEY, HORNET_KEY_LEN, keys.initiator);
	mnl_attr_put(request, HORNET_A_SESSION_RX_KEY, HORNET_KEY_LEN, keys.responder);
	mnl_attr_put(request, HORNET_A_SESSION_FORWARD_AHDR, sizeof(routes->forward_ahdr),
		     &routes->forward_ahdr);
	mnl_attr_put(request, HORNET_A_SESSION_BACKWARD_AHDR, sizeof(routes->backward_ahdr),
		     &routes->backward_ahdr);
	put_layers(request, HORNET_A_SESSION_FORWARD_LAYERS, &routes->forward);
	put_layers(request, HORNET_A_SESSION_BACKWARD_LAYERS, &routes->backward);
	put_relays(request, HORNET_A_SESSION_FORWARD_PATH, &attempt->forward);
	put_relays(request, HORNET_A_SESSION_BACKWARD_PATH, &attempt->backward);
	nl_put_flag(request, HORNET_A_SESSION_KNOWN, known);
	explicit_bzero(&keys, sizeof(keys));
	return nl_call(&daemon->commands);
}

enum hornet_reason attempt_finish(struct daemon *daemon, struct attempt *attempt, u32 flow,
				  const struct hornet_setup_cell *reply)
{
	enum hornet_reason reason = HORNET_REASON_NONE;
	bool circuit = attempt->setup.circuit;
	struct session_answer answer;
	struct hornet_routes routes;
	u8 noise2[HORNET_NOISE2_LEN];

	attempt->pending = false;
	if (hornet_setup_finish(&attempt->setup, reply, &attempt->own_fs, &routes, noise2) ||
	    !noise_read_second(&attempt->noise, noise2, &answer, sizeof(answer))) {
		reason = HORNET_REASON_NO_ANSWER;
	} else if (answer.status == SESSION_UNSUPPORTED && circuit) {
		reason = HORNET_REASON_NO_STREAMS;
	} else if (answer.status != SESSION_ACCEPTED) {
		reason = answer.status == SESSION_BUSY ? HORNET_REASON_BUSY : HORNET_REASON_REFUSED;
	} else {
		int ret = install(daemon, attempt, flow, &routes,
				  answer.flags & SESSION_FLAG_KNOWN);

		/* The flow may have ended meanwhile, or the clock jumped past the expiry. */
		if (ret == -ENOBUFS || ret == -ENOMEM)
			reason = HORNET_REASON_LIMIT;
		else if (ret && ret != -ENOENT)
			reason = HORNET_REASON_NO_ANSWER;
	}
	explicit_bzero(&routes, sizeof(routes));
	explicit_bzero(&attempt->noise, sizeof(attempt->noise));
	return reason;
}
