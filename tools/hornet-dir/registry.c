// SPDX-License-Identifier: GPL-2.0
/* The nodes, members and revocations that this authority holds, and the rules for them. */
#include "common/blind.h"
#include "dir.h"

/* Nodes that have never answered. The oldest that has failed gives way. */
#define UNPROVEN_MAX		1024
#define UNPROVEN_LIFETIME	HOUR
#define UNREACHABLE_LIFETIME	DAY
#define REVOCATIONS_PER_NODE	8
/* In one address block. Without a limit, one host could fill the table. */
#define SERVERS_PER_RELAY	16

#define refuse(err, status, ...)	error_set(err, status, __VA_ARGS__)

bool registry_revokes(struct dir *dir, const u8 *identity, const u8 *key)
{
	u8 mark[KEY_LEN];

	revocation_mark(mark, identity, key);
	return charter_revokes(&dir->charter, key) ||
	       db_run(&dir->db, "SELECT 1 FROM revocations WHERE mark = ?", "k", mark);
}

bool registry_member(struct dir *dir, const u8 *link_key, struct admission *admission)
{
	sqlite3_stmt *row = db_query(&dir->db, "SELECT admission FROM members WHERE link_key = ?",
				     "k", link_key);
	bool found = false;

	while (db_next(&dir->db, row)) {
		const void *bytes = db_bytes(row, 0, sizeof(*admission));

		if (bytes)
			memcpy(admission, bytes, sizeof(*admission));
		found = bytes;
	}
	return found && !admission_revoked(admission, &dir->charter) &&
	       !registry_revokes(dir, admission->identity, admission->identity);
}

bool registry_read_node(sqlite3_stmt *row, struct descriptor_blob *blob, struct descriptor *node)
{
	const u8 *bytes = sqlite3_column_blob(row, 0);
	struct error err;

	return !descriptor_take(bytes, sqlite3_column_bytes(row, 0), blob, node, &err);
}

bool registry_block_is_full(struct dir *dir, const struct descriptor *node, struct error *err)
{
	s64 relay = node->roles & ROLE_RELAY;
	unsigned int limit = dir->config.relays_per_block * (relay ? 1 : SERVERS_PER_RELAY);

	/* Or its neighbours could keep clients from reaching it. */
	if (charter_seat(&dir->charter, descriptor_identity(node)))
		return false;
	for (unsigned int i = 0; i < node->endpoint_count; i++) {
		struct block block = block_of(&node->endpoints[i]);

		if (db_run(&dir->db, "SELECT count(*) FROM blocks\n"
				     "WHERE block = ? AND relay = ? AND identity != ?",
			   "bik", &block, sizeof(block), relay, descriptor_identity(node)) >= limit)
			return refuse(err, true, "the /%d around %s has its limit of %u %s",
				      8 * block.len, endpoint_text(&node->endpoints[i]).s, limit,
				      relay ? "relays" : "servers");
	}
	return false;
}

/* Whether its keys may be used, and for its roles. */
static int check_standing(struct dir *dir, const struct descriptor *node, struct error *err)
{
	const u8 *identity = descriptor_identity(node);
	struct admission admission;

	if (registry_revokes(dir, identity, identity) ||
	    registry_revokes(dir, identity, node->certificate.signing_key) ||
	    registry_revokes(dir, identity, node->link_key))
		return refuse(err, STATUS_FORBIDDEN, "one of the descriptor's keys is revoked");
	if (!dir->charter.closed)
		return 0;
	if (!registry_member(dir, node->link_key, &admission) ||
	    !same_key(admission.identity, identity))
		return refuse(err, STATUS_FORBIDDEN, "this network is closed to that node");
	if (node->roles & ~admission.invitation.roles)
		return refuse(err, STATUS_FORBIDDEN, "the node was invited only as %s",
			      roles_text(admission.invitation.roles));
	return 0;
}

static int check_node(struct dir *dir, const struct descriptor *node, struct error *err)
{
	enum descriptor_state state = descriptor_state(node, dir_time(dir));

	if (state == DESCRIPTOR_EXPIRED)
		return refuse(err, STATUS_GONE, "the descriptor ran out at %s",
			      date_text(descriptor_end(node)).s);
	if (state == DESCRIPTOR_EARLY)
		return refuse(err, STATUS_UNFIT, "the descriptor is dated %s; check the clock",
			      date_text(node->published).s);
	if (state != DESCRIPTOR_VALID || !node->roles ||
	    node->expires - node->published > DESCRIPTOR_LIFETIME)
		return refuse(err, STATUS_UNFIT,
			      "the descriptor has no role, another version or too long a life");
	for (unsigned int i = 0; i < node->endpoint_count; i++) {
		const union endpoint *endpoint = &node->endpoints[i];

		if (!endpoint_is_unicast(endpoint) || endpoint_is_loopback(endpoint) ||
		    !endpoint_port(endpoint))
			return refuse(err, STATUS_UNFIT, "other nodes cannot reach %s",
				      endpoint_text(endpoint).s);
	}
	return check_standing(dir, node, err);
}

bool registry_find_node(struct dir *dir, const u8 *identity, struct descriptor *node)
{
	sqlite3_stmt *row = db_query(&dir->db, "SELECT descriptor FROM nodes WHERE identity = ?",
				     "k", identity);
	struct descriptor_blob blob;
	bool found = false;

	while (db_next(&dir->db, row))
		found = registry_read_node(row, &blob, node);
	return found;
}

bool registry_same_place(const struct descriptor *old, const struct descriptor *new)
{
	bool same = old->roles == new->roles && same_key(old->link_key, new->link_key) &&
		    old->endpoint_count == new->endpoint_count;

	for (unsigned int i = 0; same && i < old->endpoint_count; i++)
		same = !memcmp(&old->endpoints[i], &new->endpoints[i],
			       endpoint_size(&old->endpoints[i]));
	return same;
}

/* An authority's own node always has room, or nobody could reach that authority. */
static bool make_room(struct dir *dir, const u8 *identity)
{
	struct db *db = &dir->db;

	if (charter_seat(&dir->charter, identity))
		return true;
	if (db_run(db, "SELECT count(*) FROM nodes WHERE NOT reached", "") >= UNPROVEN_MAX &&
	    !db_run(db, "DELETE FROM nodes WHERE identity = (SELECT identity FROM nodes\n"
			"WHERE NOT reached AND check_failures ORDER BY uploaded LIMIT 1)\n"
			"RETURNING 1", ""))
		return false;
	return db_run(db, "SELECT count(*) FROM nodes", "") < NODES_MAX;
}

static void store_node(struct dir *dir, const struct descriptor_blob *blob,
		       const struct descriptor *node, bool afresh)
{
	const u8 *identity = descriptor_identity(node);
	s64 now = dir_time(dir), end = descriptor_end(node);
	struct db *db = &dir->db;
	u8 blinded[KEY_LEN];

	/* Whoever holds a link key decides which identity goes with it. */
	if (afresh)
		db_run(db, "DELETE FROM nodes WHERE identity = ? OR node_id = ?", "kb", identity,
		       node->node_id, sizeof(node->node_id));
	db_run(db, "INSERT INTO nodes (identity, node_id, descriptor, relay, ends, uploaded)\n"
		   "VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (identity)\n"
		   "DO UPDATE SET descriptor = ?3, ends = ?5, uploaded = ?6",
	       "kbbiii", identity, node->node_id, sizeof(node->node_id), blob->bytes, blob->len,
	       (s64)(node->roles & ROLE_RELAY), end, now);
	db_run(db, "DELETE FROM blinded WHERE identity = ?", "k", identity);
	for (s64 day = now / DAY - 1; node->roles & ROLE_SERVER && day <= end / DAY; day++)
		if (blind_key(blinded, identity, day * DAY))
			db_run(db, "INSERT OR REPLACE INTO blinded VALUES (?, ?)", "kk", blinded,
			       identity);
}

int registry_add_node(struct dir *dir, const struct descriptor_blob *blob,
		      const struct descriptor *node, struct error *err)
{
	int status = check_node(dir, node, err);
	struct descriptor old;
	bool known, afresh;

	if (status)
		return status;
	known = registry_find_node(dir, descriptor_identity(node), &old);
	if (known && !memcmp(old.digest, node->digest, sizeof(old.digest)))
		return STATUS_OK;
	if (known && old.published >= node->published)
		return refuse(err, STATUS_CONFLICT, "a descriptor of %s is already here",
			      date_text(old.published).s);
	afresh = !known || !registry_same_place(&old, node);
	if (afresh && registry_block_is_full(dir, node, err))
		return STATUS_CONFLICT;
	if (!known && !make_room(dir, descriptor_identity(node)))
		return refuse(err, STATUS_FULL, "the limit is %d nodes, %d of them unchecked",
			      NODES_MAX, UNPROVEN_MAX);
	store_node(dir, blob, node, afresh);
	return STATUS_OK;
}

int registry_add_member(struct dir *dir, const struct admission *admission, struct error *err)
{
	const u8 *invitation = admission->invitation.key;
	struct db *db = &dir->db;

	if (!admission_valid(admission, dir->charter.network))
		return refuse(err, STATUS_FORBIDDEN, "that is no invitation to this network");
	if (admission_revoked(admission, &dir->charter) ||
	    registry_revokes(dir, admission->identity, admission->identity))
		return refuse(err, STATUS_FORBIDDEN, "the invitation or the node is revoked");
	if (db_run(db, "SELECT admission != ? FROM members WHERE invitation = ?", "bk", admission,
		   sizeof(*admission), invitation))
		return refuse(err, STATUS_CONFLICT, "the invitation has already been used");
	if (db_run(db, "SELECT count(*) FROM members WHERE link_key != ?", "k",
		   admission->link_key) >= MEMBERS_MAX)
		return refuse(err, STATUS_FULL, "the limit is %d members", MEMBERS_MAX);
	/* A second invitation, for more roles, must not free the first for someone else. */
	db_run(db, "UPDATE members SET link_key = invitation, admission = x''\n"
		   "WHERE link_key = ? AND invitation != ?", "kk", admission->link_key, invitation);
	db_run(db, "INSERT OR IGNORE INTO members VALUES (?, ?, ?, ?)", "kkkb", admission->link_key,
	       invitation, admission->identity, admission, sizeof(*admission));
	return STATUS_OK;
}

static void drop_if_revoked(struct dir *dir, const struct descriptor *node)
{
	struct error err;

	if (check_standing(dir, node, &err))
		db_run(&dir->db, "DELETE FROM nodes WHERE identity = ?", "k",
		       descriptor_identity(node));
}

static void drop_revoked(struct dir *dir)
{
	sqlite3_stmt *row = db_query(&dir->db, "SELECT descriptor FROM nodes", "");
	struct descriptor_blob blob;
	struct descriptor node;

	while (db_next(&dir->db, row))
		if (registry_read_node(row, &blob, &node))
			drop_if_revoked(dir, &node);
}

int registry_add_revocation(struct dir *dir, const struct revocation *revocation,
			    struct error *err)
{
	const u8 *identity = revocation->identity;
	struct db *db = &dir->db;
	struct descriptor node;
	u8 mark[KEY_LEN];

	if (!revocation_valid(revocation))
		return refuse(err, STATUS_FORBIDDEN, "the revocation's signature is wrong");
	if (registry_revokes(dir, identity, revocation->key))
		return STATUS_OK;
	/* There is always room for the identity itself, whatever a thief has sent. */
	if (db_run(db, "SELECT count(*) FROM revocations", "") >= REVOCATIONS_MAX ||
	    (!same_key(identity, revocation->key) &&
	     db_run(db, "SELECT count(*) FROM revocations WHERE identity = ?", "k", identity) >=
	     REVOCATIONS_PER_NODE))
		return refuse(err, STATUS_FULL, "the limit is %d revocations, and %d for one node",
			      REVOCATIONS_MAX, REVOCATIONS_PER_NODE);
	revocation_mark(mark, identity, revocation->key);
	db_run(db, "INSERT INTO revocations VALUES (?, ?, ?)", "kkb", mark, identity, revocation,
	       sizeof(*revocation));
	if (registry_find_node(dir, identity, &node))
		drop_if_revoked(dir, &node);
	return STATUS_OK;
}

int registry_set_charter(struct dir *dir, const struct charter *charter, struct error *err)
{
	enum charter_age age = charter_age(charter, &dir->charter);

	if (age == CHARTER_OLDER)
		return refuse(err, STATUS_CONFLICT, "a later charter is already here");
	if (age == CHARTER_SAME)
		return STATUS_OK;
	if (charter_save(charter, &dir->state, err))
		return STATUS_BROKEN;
	dir->charter = *charter;
	drop_revoked(dir);
	log_line(LOG_INFO, "charter %u has %u authorities%s", charter->serial, charter->seat_count,
		 charter_seat(charter, dir->key.public) ? "" : ", and this is no longer one");
	return STATUS_OK;
}

void registry_sweep(struct dir *dir)
{
	static u32 swept_serial;
	s64 now = dir_time(dir);
	struct error err;

	db_begin(&dir->db);
	/* The charter is stored first, so a crash may have come between. */
	if (swept_serial != dir->charter.serial)
		drop_revoked(dir);
	db_run(&dir->db, "DELETE FROM nodes WHERE ends <= ?1 OR (NOT reachable AND\n"
			 "max(reached, uploaded) <= ?1 - iif(reached, ?2, ?3))",
	       "iii", now, UNREACHABLE_LIFETIME, UNPROVEN_LIFETIME);
	db_run(&dir->db, "DELETE FROM records WHERE expires <= ?", "i", now);
	db_run(&dir->db, "DELETE FROM attestations WHERE expires NOT BETWEEN ?1 AND ?1 + 2 * ?2", "ii",
	       now, (s64)ATTESTATION_LIFETIME);
	/* After a step back of the clock, nothing would be due for as long. */
	db_run(&dir->db, "UPDATE nodes SET check_due = 0, measure_due = 0\n"
			 "WHERE max(coalesce(check_due, 0), measure_due) > ?", "i", now + 2 * HOUR);
	if (!db_commit(&dir->db, &err))
		swept_serial = dir->charter.serial;
}
