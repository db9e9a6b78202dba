// SPDX-License-Identifier: GPL-2.0
/* Link handshakes, in both roles. */
#include <stdlib.h>

#include "daemon.h"

#define DIALS_MAX		1024
#define RETRY_MS		1000
#define ATTEMPTS_MIN		6
/* An answer is still good while this many attempts are made. */
#define ATTEMPTS_KEPT		4
/* How long a success stands in for a new handshake. It absorbs requests that were queued. */
#define SETTLE_MS		500
/* Hashes between two turns of the event loop. */
#define PUZZLE_SLICE		4096

#define EPHEMERAL_PERIOD	120
#define EPHEMERALS_MAX		(1 << 17)

struct link_attempt {
	struct noise noise;
	struct handshake packet;
	unsigned int endpoint;
	s64 sent_ms;		/* 0 unless it awaits an answer */
};

struct dial {
	LIST_ENTRY(dial) entry;
	struct daemon *daemon;
	struct event *timer;
	struct descriptor node;
	s64 began_ms;
	bool settled, solving, challenged;
	unsigned int rounds, made;
	unsigned int turns[2];	/* the next endpoint for whole packets, and for small ones */
	struct link_attempt attempts[ATTEMPTS_KEPT];
	struct {
		u8 cookie[COOKIE_LEN];
		u8 bits;
	} challenges[DESCRIPTOR_MAX_ENDPOINTS];
};

static enum hornet_link_state link_state(struct daemon *daemon, const u8 *node_id)
{
	struct nl *nl = &daemon->commands;

	mnl_attr_put(nl_begin(nl, HORNET_CMD_LINK_GET), HORNET_A_LINK_NODE_ID, HORNET_NODE_ID_LEN,
		     node_id);
	return nl_call(nl) ? HORNET_LINK_STATE_DOWN : nl_number(&nl->reply, HORNET_A_LINK_STATE);
}

bool link_is_up(struct daemon *daemon, const u8 *node_id)
{
	return link_state(daemon, node_id) == HORNET_LINK_STATE_UP;
}

/* Drop the cells that wait for a link, unless the other end has begun to bring it up. */
static void abandon(struct daemon *daemon, const u8 *node_id)
{
	struct nl *nl = &daemon->commands;

	if (link_state(daemon, node_id) != HORNET_LINK_STATE_DIALING ||
	    nl_has(&nl->reply, HORNET_A_LINK_KEY))
		return;
	mnl_attr_put(nl_begin(nl, HORNET_CMD_LINK_DEL), HORNET_A_LINK_NODE_ID, HORNET_NODE_ID_LEN,
		     node_id);
	nl_call(nl);
}

static int send_packet(struct daemon *daemon, const struct handshake *packet,
		       const union endpoint *to, const union endpoint *from)
{
	struct nlmsghdr *request = nl_begin(&daemon->commands, HORNET_CMD_HANDSHAKE_SEND);

	nl_put_endpoint(request, HORNET_A_LINK_ENDPOINT, to);
	if (from)
		nl_put_endpoint(request, HORNET_A_LINK_LOCAL, from);
	mnl_attr_put(request, HORNET_A_LINK_HANDSHAKE, sizeof(*packet), packet);
	return nl_call(&daemon->commands);
}

/* Only the initiator has an @endpoint. */
static int install(struct daemon *daemon, const struct noise *noise, const struct handshake *packet,
		   const struct link_welcome *welcome, const union endpoint *endpoint)
{
	struct nlmsghdr *request = nl_begin(&daemon->commands, HORNET_CMD_LINK_SET);
	u8 node_id[HORNET_NODE_ID_LEN];
	struct noise_keys keys;

	node_id_of(node_id, noise->remote);
	noise_split(noise, &keys);
	mnl_attr_put(request, HORNET_A_LINK_NODE_ID, sizeof(node_id), node_id);
	mnl_attr_put_u32(request, HORNET_A_LINK_LOCAL_INDEX,
			 be32toh(endpoint ? packet->index : welcome->index));
	mnl_attr_put_u32(request, HORNET_A_LINK_REMOTE_INDEX,
			 be32toh(endpoint ? welcome->index : packet->index));
	mnl_attr_put(request, HORNET_A_LINK_TX_KEY, HORNET_KEY_LEN,
		     endpoint ? keys.initiator : keys.responder);
	mnl_attr_put(request, HORNET_A_LINK_RX_KEY, HORNET_KEY_LEN,
		     endpoint ? keys.responder : keys.initiator);
	if (endpoint)
		nl_put_endpoint(request, HORNET_A_LINK_ENDPOINT, endpoint);
	nl_put_flag(request, HORNET_A_LINK_SMALL, packet->flags & HORNET_FLAG_SMALL);
	key_log_add(daemon, welcome->index, keys.initiator);
	key_log_add(daemon, packet->index, keys.responder);
	explicit_bzero(&keys, sizeof(keys));
	return nl_call(&daemon->commands);
}

void link_local_key(const struct daemon *daemon, const struct descriptor *node,
		    struct keypair *pair)
{
	/* A closed network knows its members by this key. */
	if (daemon->config.roles || daemon->directory.closed)
		*pair = daemon->own.keys.link;
	else
		keys_client_link(&daemon->own.keys, node->link_key, pair);
}

static void dial_free(struct dial *dial)
{
	LIST_REMOVE(dial, entry);
	dial->daemon->dial_count--;
	event_free(dial->timer);
	explicit_bzero(dial, sizeof(*dial));
	free(dial);
}

static void dial_end(struct dial *dial, bool answered)
{
	struct daemon *daemon = dial->daemon;
	u8 identity[IDENTITY_LEN];
	struct guard *guard;

	memcpy(identity, descriptor_identity(&dial->node), sizeof(identity));
	log_peer(daemon, "%s %s", answered ? "link to" : "no answer from",
		 identity_text(identity).s);
	guard = guards_find(&daemon->guards, identity);
	if (guard)
		guard_report(guard, answered, dial->began_ms);
	if (answered) {
		explicit_bzero(dial->attempts, sizeof(dial->attempts));
		dial->settled = true;
		timer_start(dial->timer, SETTLE_MS);
		ipsec_dialled(daemon, dial->node.node_id);
	} else {
		lookup_doubt(daemon, identity);
		survey_silent(daemon, identity);
		abandon(daemon, dial->node.node_id);
		dial_free(dial);
	}
	setup_link_done(daemon, identity, answered);
}

/* Work on the newest attempt's puzzle, and send it once solved. False if it cannot be sent. */
static bool solve_and_send(struct dial *dial)
{
	struct link_attempt *attempt = &dial->attempts[(dial->made - 1) % ATTEMPTS_KEPT];
	struct handshake *packet = &attempt->packet;

	for (int i = 0; !handshake_solved(packet, dial->challenges[attempt->endpoint].bits); i++) {
		if (i == PUZZLE_SLICE) {
			dial->solving = true;
			timer_start(dial->timer, 0);
			return true;
		}
		packet->initiation.solution = htobe64(be64toh(packet->initiation.solution) + 1);
	}
	dial->solving = false;
	handshake_mac(packet, dial->node.link_key, packet->initiation.mac);
	attempt->sent_ms = monotonic_ms();
	timer_start(dial->timer, RETRY_MS);
	return !send_packet(dial->daemon, packet, &dial->node.endpoints[attempt->endpoint], NULL);
}

static bool try_endpoint(struct dial *dial, unsigned int endpoint, u8 flags)
{
	const union endpoint *to = &dial->node.endpoints[endpoint];
	struct link_attempt *attempt;
	struct keypair local;
	bool ok;

	if (!endpoint_is_unicast(to) || !endpoint_port(to))
		return false;
	attempt = &dial->attempts[dial->made++ % ATTEMPTS_KEPT];
	attempt->endpoint = endpoint;
	attempt->sent_ms = 0;
	link_local_key(dial->daemon, &dial->node, &local);
	ok = handshake_initiate(&attempt->noise, &local, dial->node.link_key, &attempt->packet);
	explicit_bzero(&local, sizeof(local));
	attempt->packet.flags = flags;
	memcpy(attempt->packet.initiation.cookie, dial->challenges[endpoint].cookie, COOKIE_LEN);
	return ok && solve_and_send(dial);
}

static void next_round(struct dial *dial)
{
	unsigned int count = dial->node.endpoint_count;
	bool small = dial->rounds >= 2 && dial->rounds % 2 == 0;

	dial->rounds++;
	dial->challenged = false;
	timer_start(dial->timer, RETRY_MS);
	/* An endpoint without a route costs no time. */
	for (unsigned int i = 0; i < count; i++)
		if (try_endpoint(dial, dial->turns[small]++ % count, small ? HORNET_FLAG_SMALL : 0))
			break;
}

static void dial_timer(evutil_socket_t fd __always_unused, short what __always_unused, void *data)
{
	struct dial *dial = data;

	if (dial->settled)
		dial_free(dial);
	else if (dial->solving)
		solve_and_send(dial);
	else if (dial->rounds < MAX(ATTEMPTS_MIN, 2 * dial->node.endpoint_count + 1))
		next_round(dial);
	else
		dial_end(dial, false);
}

int link_dial(struct daemon *daemon, const struct descriptor *node)
{
	struct dial *dial;

	LIST_FOREACH(dial, &daemon->dials, entry)
		if (descriptor_is(&dial->node, descriptor_identity(node)))
			return dial->settled ? -EALREADY : 0;

	dial = daemon->dial_count < DIALS_MAX ? calloc(1, sizeof(*dial)) : NULL;
	if (dial)
		dial->timer = evtimer_new(daemon->base, dial_timer, dial);
	if (!dial || !dial->timer) {
		free(dial);
		return -ENOBUFS;
	}
	dial->daemon = daemon;
	dial->node = *node;
	dial->began_ms = monotonic_ms();
	LIST_INSERT_HEAD(&daemon->dials, dial, entry);
	daemon->dial_count++;
	next_round(dial);
	return 0;
}

void link_forget_successes(struct daemon *daemon)
{
	struct dial *dial, *next;

	for (dial = LIST_FIRST(&daemon->dials); dial; dial = next) {
		next = LIST_NEXT(dial, entry);
		if (dial->settled)
			dial_free(dial);
	}
}

/* Only nodes with a descriptor are dialled, so a cell cannot aim this one at a third party. */
static const struct descriptor *dialable(const struct daemon *daemon, const u8 *node_id)
{
	const struct descriptor *node = directory_find_node_id(&daemon->directory, node_id);

	return node && descriptor_state(node, node_time(daemon)) == DESCRIPTOR_VALID ? node : NULL;
}

void link_handle_request(struct daemon *daemon, const struct nl_message *event)
{
	const u8 *node_id = nl_bytes(event, HORNET_A_LINK_NODE_ID, HORNET_NODE_ID_LEN);
	const struct descriptor *node;
	bool coming;

	if (!node_id)
		return;
	node_rescan(daemon);
	node = dialable(daemon, node_id);
	coming = lookup_neighbour(daemon, node_id, node);
	if (node)
		link_dial(daemon, node);
	else if (!coming && nl_number(event, HORNET_A_LINK_CAUSE) == HORNET_CAUSE_NEW)
		abandon(daemon, node_id);
}

struct strangers {
	const struct directory *directory;
	bool private;
	struct bytes node_ids;
};

static void note_stranger(const struct nl_message *link, void *data)
{
	const u8 *node_id = nl_bytes(link, HORNET_A_LINK_NODE_ID, HORNET_NODE_ID_LEN);
	struct strangers *strangers = data;

	/* A node that was fetched by itself may be too new a member for the consensus, or lapsed. */
	if (node_id && !directory_admits(strangers->directory, node_id) &&
	    (strangers->private || !directory_find_node_id(strangers->directory, node_id)))
		bytes_add(&strangers->node_ids, node_id, HORNET_NODE_ID_LEN);
}

void link_expel(struct daemon *daemon)
{
	struct strangers strangers = {
		.directory = &daemon->directory, .private = daemon->attestation.demanded,
	};
	struct nl *nl = &daemon->commands;

	if (!daemon->directory.closed)
		return;
	nl_dump(nl, HORNET_CMD_LINK_GET, note_stranger, &strangers);
	for (size_t at = 0; at < strangers.node_ids.len; at += HORNET_NODE_ID_LEN) {
		mnl_attr_put(nl_begin(nl, HORNET_CMD_LINK_DEL), HORNET_A_LINK_NODE_ID,
			     HORNET_NODE_ID_LEN, strangers.node_ids.data + at);
		nl_call(nl);
	}
	bytes_free(&strangers.node_ids);
}

static void handle_response(struct dial *dial, struct link_attempt *attempt,
			    const struct handshake *packet)
{
	struct daemon *daemon = dial->daemon;
	struct link_welcome welcome;
	s64 time;

	if (!noise_read_second(&attempt->noise, packet->response, &welcome, sizeof(welcome)))
		return;
	time = wire_time(welcome.time) + (monotonic_ms() - attempt->sent_ms) / 2000;
	attempt->sent_ms = 0;
	if (install(daemon, &attempt->noise, &attempt->packet, &welcome,
		    &dial->node.endpoints[attempt->endpoint])) {
		log_line(LOG_ERR, "the kernel refused a link: %s", daemon->commands.err.text);
		return;
	}
	survey_answered(daemon, descriptor_identity(&dial->node), time);
	clock_compare(daemon, time, guards_find(&daemon->guards, descriptor_identity(&dial->node)));
	dial_end(dial, true);
}

static void handle_challenge(struct dial *dial, const struct link_attempt *attempt,
			     const struct handshake *packet)
{
	/* One restart in a round, so that cookie packets cannot keep this node busy for ever. */
	if (dial->challenged || dial->solving || packet->challenge.bits > PUZZLE_BITS_MAX ||
	    sodium_memcmp(packet->challenge.echo, attempt->packet.initiation.mac, MAC_LEN))
		return;
	dial->challenged = true;
	memcpy(dial->challenges[attempt->endpoint].cookie, packet->challenge.cookie, COOKIE_LEN);
	dial->challenges[attempt->endpoint].bits = packet->challenge.bits;
	try_endpoint(dial, attempt->endpoint, attempt->packet.flags);
}

static void handle_answer(struct daemon *daemon, const struct handshake *packet)
{
	struct dial *dial;

	LIST_FOREACH(dial, &daemon->dials, entry) {
		for (int i = 0; i < ATTEMPTS_KEPT; i++) {
			struct link_attempt *attempt = &dial->attempts[i];

			if (!attempt->sent_ms || attempt->packet.index != packet->index)
				continue;
			if (packet->type == HORNET_PACKET_RESPONSE)
				handle_response(dial, attempt, packet);
			else if (packet->type == HORNET_PACKET_COOKIE)
				handle_challenge(dial, attempt, packet);
			return;
		}
	}
}

static bool is_welcome(struct daemon *daemon, const u8 *link_key)
{
	u8 node_id[HORNET_NODE_ID_LEN];

	node_id_of(node_id, link_key);
	if (directory_admits(&daemon->directory, node_id))
		return true;
	/* It may have just joined. */
	update_hasten(daemon);
	return false;
}

static void handle_initiation(struct daemon *daemon, const struct handshake *packet,
			      const union endpoint *from, const union endpoint *local)
{
	const struct keypair *key = &daemon->own.keys.link;
	const u8 *ephemeral = packet->initiation.noise;
	s64 now = monotonic_ms() / 1000;
	struct link_welcome welcome = {};
	enum gate_verdict verdict;
	struct handshake answer;
	struct noise noise;

	if (seen_has(&daemon->link_ephemerals, ephemeral))
		return;
	verdict = gate_check(&daemon->gate, key->public, packet, from, now, &answer);
	if (verdict == GATE_CHALLENGE)
		send_packet(daemon, &answer, from, local);
	/* Valid or not, it is let in once: copies would need no new solution to the puzzle. */
	if (verdict != GATE_ADMIT ||
	    !seen_add(&daemon->link_ephemerals, ephemeral, now, EPHEMERAL_PERIOD, EPHEMERALS_MAX))
		return;

	welcome.index = randombytes_random();
	welcome.time = htobe64(node_time(daemon));
	if (handshake_respond(&noise, key, packet, &welcome, &answer) &&
	    is_welcome(daemon, noise.remote) && !install(daemon, &noise, packet, &welcome, NULL)) {
		send_packet(daemon, &answer, from, local);
		log_peer(daemon, "handshake from %s", endpoint_text(from).s);
	}
	explicit_bzero(&noise, sizeof(noise));
}

void link_handle_handshake(struct daemon *daemon, const struct nl_message *event)
{
	const struct handshake *packet = nl_bytes(event, HORNET_A_LINK_HANDSHAKE, sizeof(*packet));
	union endpoint from, local;

	if (!packet || !handshake_header_valid(packet))
		return;
	if (packet->type != HORNET_PACKET_INITIATION)
		handle_answer(daemon, packet);
	else if (daemon->config.roles && nl_endpoint(event, HORNET_A_LINK_ENDPOINT, &from) &&
		 nl_endpoint(event, HORNET_A_LINK_LOCAL, &local))
		handle_initiation(daemon, packet, &from, &local);
}
