// SPDX-License-Identifier: GPL-2.0
/* Follows the descriptors: tells the kernel and the parent which neighbours get IPsec. */
#include <stdlib.h>
#include <unistd.h>

#include "daemon.h"
#include "ipsec/pairs.h"

static int match_node_id(const void *node_id, const void *entry)
{
	const struct ipsec_peer *peer = entry;

	return memcmp(node_id, peer->node_id, HORNET_NODE_ID_LEN);
}

static struct ipsec_peer *find(const struct ipsec *ipsec, const u8 *node_id)
{
	if (!node_id || !ipsec->count)
		return NULL;
	return bsearch(node_id, ipsec->peers, ipsec->count, sizeof(*ipsec->peers), match_node_id);
}

static bool tell(struct ipsec *ipsec, struct keeper_request *request)
{
	bool sent = send(ipsec->channel, request, sizeof(*request), MSG_DONTWAIT) > 0;

	explicit_bzero(request, sizeof(*request));
	if (!sent)
		event_add(ipsec->writable, NULL);
	return sent;
}

/* The parent may be held up by charon, so nothing waits for it, and nothing queues up here. */
static void flush(struct ipsec *ipsec)
{
	if (!ipsec->table_told) {
		struct keeper_request request = {
			.type = KEEPER_TABLE, .number = ipsec->count, .self = ipsec->self,
		};

		ipsec->table_told = tell(ipsec, &request);
		ipsec->peers_told = 0;
	}
	for (u32 i = ipsec->peers_told; ipsec->table_told && i < ipsec->count; i++) {
		struct ipsec_peer *peer = &ipsec->peers[i];
		struct keeper_request request = {
			.type = KEEPER_PEER, .number = i, .link = peer->link, .peer = peer->ike,
		};

		if (!tell(ipsec, &request))
			return;
		peer->link_changed = false;
		ipsec->peers_told++;
	}
	for (u32 i = 0; ipsec->table_told && i < ipsec->count; i++) {
		struct ipsec_peer *peer = &ipsec->peers[i];
		struct keeper_request request = {
			.type = KEEPER_LINK, .number = i, .link = peer->link,
		};

		if (peer->link_changed && !tell(ipsec, &request))
			return;
		peer->link_changed = false;
	}
}

void ipsec_replace(struct ipsec *ipsec, const struct ike_self *self, struct ipsec_peer *peers,
		   u32 count)
{
	free(ipsec->peers);
	ipsec->self = *self;
	ipsec->peers = peers;
	ipsec->count = count;
	ipsec->table_told = false;
	flush(ipsec);
}

static void on_writable(evutil_socket_t fd __always_unused, short what __always_unused, void *data)
{
	flush(data);
}

static void on_report(evutil_socket_t fd, short what __always_unused, void *data)
{
	struct daemon *daemon = data;
	struct ipsec *ipsec = fd == daemon->ipsec.channel ? &daemon->ipsec : &daemon->ota.ipsec;
	struct error *trouble = &ipsec->charon_trouble;

	if (recv(fd, trouble, sizeof(*trouble), MSG_DONTWAIT) == sizeof(*trouble)) {
		health_log(daemon);
		return;
	}
	exit_without_parent(daemon);
}

int ipsec_watch(struct daemon *daemon, struct ipsec *ipsec, struct error *err)
{
	struct event *readable;

	if (ipsec->channel < 0)
		return 0;
	readable = event_new(daemon->base, ipsec->channel, EV_READ | EV_PERSIST, on_report, daemon);
	ipsec->writable = event_new(daemon->base, ipsec->channel, EV_WRITE, on_writable, ipsec);
	if (!readable || !ipsec->writable || event_add(readable, NULL))
		return error_errno(err, "cannot start the event loop");
	return 0;
}

static void set_link(struct ipsec_peer *peer, bool up)
{
	if (up == (peer->link != PEER_UNLINKED))
		return;
	peer->link = up ? PEER_ANSWERED : PEER_UNLINKED;
	peer->link_changed = true;
}

static bool is_up(const struct nl_message *link)
{
	return nl_number(link, HORNET_A_LINK_STATE) == HORNET_LINK_STATE_UP;
}

static struct ipsec_peer *peer_of(const struct ipsec *ipsec, const struct nl_message *link)
{
	return find(ipsec, nl_bytes(link, HORNET_A_LINK_NODE_ID, HORNET_NODE_ID_LEN));
}

void ipsec_handle_link(struct daemon *daemon, const struct nl_message *link)
{
	struct ipsec_peer *peer = peer_of(&daemon->ipsec, link);

	if (!peer)
		return;
	set_link(peer, is_up(link));
	flush(&daemon->ipsec);
}

void ipsec_dialled(struct daemon *daemon, const u8 *node_id)
{
	struct ipsec_peer *peer = find(&daemon->ipsec, node_id);

	if (!peer)
		return;
	peer->link = PEER_DIALLED;
	peer->link_changed = true;
	flush(&daemon->ipsec);
}

static void mark_link(const struct nl_message *link, void *data)
{
	struct ipsec_peer *peer = peer_of(data, link);

	if (peer)
		peer->marked = is_up(link);
}

/* Notices can be lost, and there were none before this process. */
static void read_links(struct daemon *daemon)
{
	struct ipsec *ipsec = &daemon->ipsec;

	for (u32 i = 0; i < ipsec->count; i++)
		ipsec->peers[i].marked = false;
	if (!ipsec->count || nl_dump(&daemon->commands, HORNET_CMD_LINK_GET, mark_link, ipsec))
		return;
	for (u32 i = 0; i < ipsec->count; i++)
		set_link(&ipsec->peers[i], ipsec->peers[i].marked);
}

struct stale {
	struct ipsec *ipsec;
	size_t count;
	u8 node_ids[256][HORNET_NODE_ID_LEN];
};

static void mark_peer(const struct nl_message *message, void *data)
{
	const u8 *node_id = nl_bytes(message, HORNET_A_PEER_NODE_ID, HORNET_NODE_ID_LEN);
	struct stale *stale = data;
	struct ipsec_peer *peer = find(stale->ipsec, node_id);
	union endpoint endpoint;

	if (peer && nl_endpoint(message, HORNET_A_PEER_ENDPOINT, &endpoint) &&
	    !memcmp(&endpoint, &peer->ike.endpoint, endpoint_size(&endpoint)))
		peer->marked = true;
	else if (node_id && stale->count < ARRAY_SIZE(stale->node_ids))
		memcpy(stale->node_ids[stale->count++], node_id, HORNET_NODE_ID_LEN);
}

static int call_peer(struct nl *nl, u8 command, const u8 *node_id, const union endpoint *endpoint)
{
	struct nlmsghdr *request = nl_begin(nl, command);

	mnl_attr_put(request, HORNET_A_PEER_NODE_ID, HORNET_NODE_ID_LEN, node_id);
	if (endpoint)
		nl_put_endpoint(request, HORNET_A_PEER_ENDPOINT, endpoint);
	return nl_call(nl);
}

/* Peers that stay as they are keep their circuits. The rest go first, to free their addresses. */
static int set_peers(struct daemon *daemon)
{
	struct ipsec *ipsec = &daemon->ipsec;
	struct stale stale = { .ipsec = ipsec };
	struct nl *nl = &daemon->commands;
	int ret;

	for (u32 i = 0; i < ipsec->count; i++)
		ipsec->peers[i].marked = false;
	do {
		stale.count = 0;
		ret = nl_dump(nl, HORNET_CMD_PEER_GET, mark_peer, &stale);
		for (size_t i = 0; !ret && i < stale.count; i++)
			ret = call_peer(nl, HORNET_CMD_PEER_DEL, stale.node_ids[i], NULL);
	} while (!ret && stale.count == ARRAY_SIZE(stale.node_ids));

	for (u32 i = 0; !ret && i < ipsec->count; i++)
		if (!ipsec->peers[i].marked)
			ret = call_peer(nl, HORNET_CMD_PEER_SET, ipsec->peers[i].node_id,
					&ipsec->peers[i].ike.endpoint);
	return ret;
}

static bool same_table(const struct ipsec *ipsec, const struct ipsec_peer *peers, u32 count)
{
	for (u32 i = 0; count == ipsec->count && i < count; i++)
		if (memcmp(&peers[i], &ipsec->peers[i], offsetof(struct ipsec_peer, link)) != 0)
			return false;
	return count == ipsec->count;
}

static int choose_peers(struct daemon *daemon)
{
	struct descriptor own = daemon->own.descriptor;
	struct ipsec *ipsec = &daemon->ipsec;
	struct ipsec_peer *peers;
	struct pair *pairs;
	ssize_t found;
	u32 count = 0;

	/* A node that has become a client still has its last descriptor. */
	own.circuits = daemon->own.circuits;
	found = pairs_find(&daemon->directory, &own, node_time(daemon), &pairs);
	peers = found < 0 ? NULL : calloc(found + 1, sizeof(*peers));
	ipsec->conflicts = 0;
	for (ssize_t i = 0; peers && i < found; i++) {
		const struct pair *pair = &pairs[i];
		struct ipsec_peer *peer = &peers[count];

		ipsec->conflicts += pair->verdict == PAIR_CONFLICT ||
				    pair->verdict == PAIR_OWN_CONFLICT;
		if (pair->verdict != PAIR_DEDICATED)
			continue;
		memcpy(peer->node_id, pair->node->node_id, sizeof(peer->node_id));
		memcpy(&peer->ike.endpoint, &pair->endpoint, endpoint_size(&pair->endpoint));
		memcpy(peer->ike.key, pair->node->circuits.ike_key, sizeof(peer->ike.key));
		count++;
	}
	free(pairs);
	if (!peers)
		return -ENOMEM;
	if (same_table(ipsec, peers, count)) {
		free(peers);
		return 0;
	}
	free(ipsec->peers);
	ipsec->peers = peers;
	ipsec->count = count;
	ipsec->table_told = false;
	ipsec->kernel_told = false;
	return 0;
}

static void set_self(struct daemon *daemon, u16 port)
{
	struct ipsec *ipsec = &daemon->ipsec;
	struct ike_self self = {
		.listen6 = daemon->config.listen6, .listen4 = daemon->config.listen4, .port = port,
	};

	memcpy(self.seed, daemon->own.ike.seed, sizeof(self.seed));
	if (sodium_memcmp(&self, &ipsec->self, sizeof(self))) {
		ipsec->table_told = false;
		ipsec->kernel_told = false;
	}
	ipsec->self = self;
	explicit_bzero(&self, sizeof(self));
}

void ipsec_update(struct daemon *daemon)
{
	struct ipsec *ipsec = &daemon->ipsec;

	if (ipsec->channel < 0)
		return;
	*ipsec->peer_trouble.text = '\0';
	set_self(daemon, daemon->own.circuits.port);
	if (choose_peers(daemon))
		error_format(&ipsec->peer_trouble, "out of memory");
	if (!ipsec->kernel_told)
		ipsec->kernel_told = daemon->config.locked || !set_peers(daemon);
	if (!ipsec->kernel_told)
		error_format(&ipsec->peer_trouble, "the kernel refused a peer: %s",
			     daemon->commands.err.text);
	read_links(daemon);
	flush(ipsec);
}

void ipsec_withdraw(struct daemon *daemon)
{
	if (daemon->ipsec.channel < 0)
		return;
	set_self(daemon, 0);
	daemon->ipsec.count = 0;
	flush(&daemon->ipsec);
}
