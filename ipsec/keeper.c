// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <stdlib.h>

#include "common/directory.h"
#include "keeper.h"

#define CHECK_MS	1000
/* Checking takes at most one part in this many of the time, however many peers there are. */
#define CHECK_THRIFT	100
#define CHECK_MAX_MS	10000
#define AUDIT_MS	(5 * MINUTE * 1000)
#define SURVEY_MS	30000
#define HOST_SURVEY_MS	5000
/* How long the end that answered a link leaves IKE to the end that dialled. */
#define YIELD_MS	2000
/* SAs outlive their link by at least a survey's interval. */
#define IDLE_SURVEYS	2
/* Connections loaded between two looks at the requests. */
#define LOAD_SLICE	32

#define SEEN_SA		0x01
#define SEEN_STARTING	0x02
#define SEEN_OUT	0x04
#define SEEN_IN		0x08
#define SEEN_ACCESS	0x10

static bool is_for(const struct keeper *keeper, enum connection_kind kind)
{
	return keeper->template.kind == kind;
}

static void table_free(struct kept_table *table)
{
	free(table->peers);
	free(table->by_name);
	*table = (struct kept_table) {};
}

static int match_name(const void *name, const void *entry)
{
	return strcmp(name, (*(struct kept_peer *const *)entry)->name);
}

static int order_names(const void *left, const void *right)
{
	return match_name((*(struct kept_peer *const *)left)->name, right);
}

static struct kept_peer *find(const struct keeper *keeper, const char *name)
{
	struct kept_peer **entry = bsearch(name, keeper->table.by_name, keeper->table.count,
					   sizeof(struct kept_peer *), match_name);

	return entry ? *entry : NULL;
}

static void set_link(struct kept_peer *peer, u32 link)
{
	peer->linked = link != PEER_UNLINKED;
	peer->due_ms = peer->linked ? monotonic_ms() + (link == PEER_DIALLED ? 0 : YIELD_MS) : 0;
}

static bool begin_table(struct kept_table *table, const struct keeper_request *request)
{
	table_free(table);
	if (request->number > DIRECTORY_MAX)
		return false;
	table->self = request->self;
	table->count = request->number;
	table->peers = calloc(table->count + 1, sizeof(*table->peers));
	table->by_name = calloc(table->count + 1, sizeof(struct kept_peer *));
	return table->peers && table->by_name;
}

static bool add_peer(struct keeper *keeper, const struct keeper_request *request)
{
	sa_family_t family = request->peer.endpoint.any.sa_family;
	struct kept_table *table = &keeper->coming;
	struct kept_peer *peer;

	if (request->number != table->filled || table->filled == table->count ||
	    (family != AF_INET && family != AF_INET6))
		return false;
	peer = &table->peers[table->filled];
	table->by_name[table->filled++] = peer;
	peer->peer = request->peer;
	connection_name(&keeper->template, &table->self, &peer->peer, peer->name);
	set_link(peer, request->link);
	return true;
}

bool keeper_handle(struct keeper *keeper, const struct keeper_request *request)
{
	struct kept_table *coming = &keeper->coming;

	if (request->type == KEEPER_LINK && request->number < keeper->table.count) {
		set_link(&keeper->table.peers[request->number], request->link);
		return true;
	}
	if (!(request->type == KEEPER_TABLE && begin_table(coming, request)) &&
	    !(request->type == KEEPER_PEER && add_peer(keeper, request)))
		return false;
	if (coming->filled < coming->count)
		return true;

	qsort(coming->by_name, coming->count, sizeof(struct kept_peer *), order_names);
	if (sodium_memcmp(coming->self.seed, keeper->table.self.seed, sizeof(coming->self.seed)))
		*keeper->key_id = '\0';
	table_free(&keeper->table);
	keeper->table = *coming;
	*coming = (struct kept_table) {};
	keeper->has_table = true;
	keeper->loading = false;
	keeper->check_ms = 0;
	return true;
}

/* For commands whose refusal only means that there was nothing to do, or that IKE failed. */
static int attempt(struct keeper *keeper, const char *command, json_t *request)
{
	int ret = vici_call(&keeper->vici, command, request, NULL);

	return ret == -EINVAL ? 0 : ret;
}

/* A timeout of -1 tells charon not to wait for the other end. */
static int terminate(struct keeper *keeper, const char *by, const char *value)
{
	return attempt(keeper, "terminate",
		       json_pack("{ss ss ss}", by, value, "force", "yes", "timeout", "-1"));
}

static int initiate(struct keeper *keeper, const char *name, const char *child)
{
	return attempt(keeper, "initiate",
		       json_pack("{ss ss ss}", "ike", name, "child", child, "timeout", "-1"));
}

static int check_key(struct keeper *keeper)
{
	json_t *reply, *id;
	bool held = false;
	size_t i;
	int ret;

	ret = vici_call(&keeper->vici, "get-keys", json_object(), &reply);
	if (ret)
		return ret;
	json_array_foreach(json_object_get(reply, "keys"), i, id)
		held |= json_is_string(id) && !strcmp(json_string_value(id), keeper->key_id);
	json_decref(reply);

	/* Even a key that is to go is loaded first, since that tells its id. */
	if (!held) {
		ret = vici_call(&keeper->vici, "load-key",
				connection_private_key(&keeper->table.self), &reply);
		if (ret)
			return ret;
		snprintf(keeper->key_id, sizeof(keeper->key_id), "%s", vici_value(reply, "id"));
		json_decref(reply);
	}
	if (keeper->table.self.port)
		return 0;
	return attempt(keeper, "unload-key", json_pack("{ss}", "id", keeper->key_id));
}

/* Note which peers are loaded, and remove the connections of those that have gone or changed. */
static int check_connections(struct keeper *keeper)
{
	static const u8 hash_key[crypto_shorthash_KEYBYTES];
	u64 foreign = 0, hash;
	json_t *reply, *entry;
	size_t i;
	int ret;

	ret = vici_call(&keeper->vici, "get-conns", json_object(), &reply);
	if (ret)
		return ret;
	for (i = 0; i < keeper->table.count; i++)
		keeper->table.peers[i].loaded = false;
	json_array_foreach(json_object_get(reply, "conns"), i, entry) {
		const char *name = json_string_value(entry) ?: "";
		struct kept_peer *peer = find(keeper, name);

		if (peer) {
			peer->loaded = true;
		} else if (connection_is_ours(keeper->template.kind, name)) {
			ret = ret ?: attempt(keeper, "unload-conn", json_pack("{ss}", "name", name));
			ret = ret ?: terminate(keeper, "ike", name);
		} else {
			crypto_shorthash((u8 *)&hash, (const u8 *)name, strlen(name), hash_key);
			foreign += hash;
		}
	}
	json_decref(reply);

	for (i = 0; i < keeper->table.count; i++)
		keeper->loading |= !keeper->table.peers[i].loaded;
	if (keeper->loading || foreign != keeper->foreign || *keeper->exposed.text)
		keeper->audit_ms = 0;
	keeper->foreign = foreign;
	return ret;
}

static void audit_one(const char *name, json_t *connection, void *data)
{
	if (connection_admits_any_key(connection))
		error_format(data, "charon's connection \"%.64s\" %s; %s", name,
			     "would let in every peer whose key is loaded",
			     "give its remote end an \"id\" or \"cacerts\"");
}

/* charon trusts a peer's key for all its connections, not only for the one that brought it. */
static int audit(struct keeper *keeper)
{
	int ret;

	*keeper->exposed.text = '\0';
	ret = vici_list(&keeper->vici, "list-conns", "list-conn", json_object(), audit_one,
			&keeper->exposed);
	keeper->audit_ms = ret ? 0 : monotonic_ms() + AUDIT_MS;
	if (*keeper->exposed.text)
		keeper->loading = false;
	return ret;
}

static int check(struct keeper *keeper)
{
	s64 began = monotonic_ms(), took;
	int ret = 0;

	if (keeper->vici.fd < 0) {
		ret = vici_open(&keeper->vici, keeper->socket);
		keeper->audit_ms = 0;
	}
	ret = ret ?: check_key(keeper) ?: check_connections(keeper);
	took = monotonic_ms() - began;
	if (!ret && keeper->table.self.port && began >= keeper->audit_ms)
		ret = audit(keeper);
	keeper->check_ms = monotonic_ms() + MIN(MAX(CHECK_THRIFT * took, CHECK_MS), CHECK_MAX_MS);
	return ret;
}

/* A trap would do this too, but only by losing a circuit's first SYN. */
static int start(struct keeper *keeper, struct kept_peer *peer)
{
	int ret = 0;

	peer->due_ms = 0;
	if (peer->seen & SEEN_STARTING)
		return 0;
	if (!is_for(keeper, CONNECTION_CIRCUITS))
		return peer->seen & SEEN_ACCESS ? 0 : initiate(keeper, peer->name, CHILD_ACCESS);
	if (!(peer->seen & SEEN_OUT))
		ret = initiate(keeper, peer->name, CHILD_OUT);
	if (!(peer->seen & SEEN_IN))
		ret = ret ?: initiate(keeper, peer->name, CHILD_IN);
	return ret;
}

static int load_peer(struct keeper *keeper, struct kept_peer *peer)
{
	json_t *connection = connection_compose(&keeper->template, &keeper->table.self,
						&peer->peer);
	int ret = vici_call(&keeper->vici, "load-conn", json_pack("{so}", peer->name, connection),
			    NULL);

	peer->loaded = !ret;
	/* If charon has restarted, only this end knows that the SAs are gone. */
	if (peer->linked && peer->due_ms < monotonic_ms())
		set_link(peer, PEER_DIALLED);
	return !ret && is_for(keeper, CONNECTION_ROUTER) ? start(keeper, peer) : ret;
}

/* Those with a link come first. */
static int load_some(struct keeper *keeper)
{
	unsigned int done = 0;

	for (int linked = 1; linked >= 0; linked--) {
		for (u32 i = 0; i < keeper->table.count; i++) {
			struct kept_peer *peer = &keeper->table.peers[i];
			int ret;

			if (peer->loaded || peer->linked != linked)
				continue;
			ret = load_peer(keeper, peer);
			if (ret || ++done == LOAD_SLICE)
				return ret;
		}
	}
	keeper->loading = false;
	return 0;
}

/*
 * Even without MOBIKE, charon follows a peer that says that it has moved, perhaps to
 * another's HID. And an SA outlives a connection that someone else has unloaded.
 */
static bool is_stray(const struct keeper *keeper, const char *name, json_t *sa,
		     const struct kept_peer *peer)
{
	if (is_for(keeper, CONNECTION_CIRCUITS) || !connection_is_ours(keeper->template.kind, name))
		return false;
	return !peer || (!strcmp(vici_value(sa, "state"), "ESTABLISHED") &&
			 !sa_is_direct(sa, &peer->peer.endpoint));
}

static int end_strays(struct keeper *keeper)
{
	struct text id;
	int ret = 0;

	for (unsigned int i = 0; !ret && i < keeper->stray_count; i++) {
		snprintf(id.s, sizeof(id.s), "%u", keeper->strays[i]);
		ret = terminate(keeper, "ike-id", id.s);
	}
	return ret;
}

static void survey_one(const char *name, json_t *sa, void *data)
{
	struct keeper *keeper = data;
	struct kept_peer *peer = find(keeper, name);
	const char *state = vici_value(sa, "state");
	s64 id;

	if (is_stray(keeper, name, sa, peer)) {
		if (keeper->stray_count < KEEPER_STRAYS_MAX &&
		    parse_number(vici_value(sa, "uniqueid"), 1, UINT32_MAX, &id))
			keeper->strays[keeper->stray_count++] = id;
		return;
	}
	if (!peer || !strcmp(state, "DELETING"))
		return;
	peer->seen |= SEEN_SA;
	if (!strcmp(state, "CREATED") || !strcmp(state, "CONNECTING"))
		peer->seen |= SEEN_STARTING;
	if (sa_has_child(sa, CHILD_OUT))
		peer->seen |= SEEN_OUT;
	if (sa_has_child(sa, CHILD_IN))
		peer->seen |= SEEN_IN;
	if (sa_has_child(sa, CHILD_ACCESS))
		peer->seen |= SEEN_ACCESS;
}

static bool is_due(const struct kept_peer *peer, s64 now)
{
	return peer->loaded && peer->due_ms && peer->due_ms <= now;
}

/* SAs follow links: start those that are due and, now and then, look at all. */
static int survey(struct keeper *keeper, s64 now)
{
	struct kept_peer *peers = keeper->table.peers, *end = peers + keeper->table.count;
	bool all = now >= keeper->survey_ms;
	const char *name = NULL;
	unsigned int due = 0;
	int ret;

	for (struct kept_peer *peer = peers; peer < end; peer++) {
		peer->seen = 0;
		if (is_due(peer, now))
			name = due++ || all ? NULL : peer->name;
	}
	if (!due && !all)
		return 0;
	if (all)
		keeper->survey_ms = now + (is_for(keeper, CONNECTION_HOST) ? HOST_SURVEY_MS :
									     SURVEY_MS);
	keeper->stray_count = 0;
	ret = vici_list(&keeper->vici, "list-sas", "list-sa", json_pack("{ss*}", "ike", name),
			survey_one, keeper) ?: end_strays(keeper);

	for (struct kept_peer *peer = peers; !ret && peer < end; peer++) {
		if (is_due(peer, now) || (all && peer->loaded && peer->linked && !peer->due_ms))
			ret = start(keeper, peer);
		if (!all || ret || !is_for(keeper, CONNECTION_CIRCUITS))
			continue;
		peer->idle = !peer->linked && peer->seen ? peer->idle + 1 : 0;
		if (peer->idle >= IDLE_SURVEYS)
			ret = terminate(keeper, "ike", peer->name);
	}
	return ret;
}

/*
 * A router starts an SA for every host that it loads. It surveys once, before the
 * @first slice, since a survey after each would take time by the square of their number.
 */
static int advance(struct keeper *keeper, bool first)
{
	if (!keeper->loading)
		return survey(keeper, monotonic_ms());
	if (!is_for(keeper, CONNECTION_ROUTER))
		return load_some(keeper) ?: survey(keeper, monotonic_ms());
	if (!first)
		return load_some(keeper);
	keeper->survey_ms = 0;
	return survey(keeper, monotonic_ms()) ?: load_some(keeper);
}

static int time_to_wait(const struct keeper *keeper)
{
	s64 next = MIN(keeper->check_ms, keeper->survey_ms);

	for (u32 i = 0; i < keeper->table.count; i++)
		if (is_due(&keeper->table.peers[i], next))
			next = keeper->table.peers[i].due_ms;
	return keeper->loading ? 0 : (int)ms_until(next);
}

int keeper_work(struct keeper *keeper)
{
	bool was_loading = keeper->loading;
	s64 now = monotonic_ms();
	int ret = 0;

	if (!keeper->has_table)
		return -1;
	if (!keeper->loading && now >= keeper->check_ms)
		ret = check(keeper);
	else if (keeper->vici.fd < 0)
		return (int)(keeper->check_ms - now);

	if (!keeper->table.self.port) {
		/* One try at cleaning up is enough: a charon that is not running holds nothing. */
		keeper->has_table = false;
		*keeper->trouble.text = '\0';
		vici_close(&keeper->vici);
		return -1;
	}
	ret = ret ?: advance(keeper, !was_loading);
	keeper->trouble = ret ? keeper->vici.err : keeper->exposed;
	if (!ret)
		return time_to_wait(keeper);

	vici_close(&keeper->vici);
	keeper->loading = false;
	keeper->check_ms = monotonic_ms() + CHECK_MS;
	return CHECK_MS;
}
