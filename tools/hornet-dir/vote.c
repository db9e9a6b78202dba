// SPDX-License-Identifier: GPL-2.0
/* From the registry to a vote, and from a consensus back to the registry. */
#include "dir.h"

/* An authority cannot measure its own node, so that counts as a typical relay. */
static u32 own_weight(struct dir *dir)
{
	return db_run(&dir->db, "WITH measured AS (SELECT weight FROM nodes\n"
				"WHERE relay AND reachable AND weight AND identity != ?)\n"
				"SELECT weight FROM measured ORDER BY weight LIMIT 1\n"
				"OFFSET (SELECT count(*) / 2 FROM measured)", "k", dir->identity);
}

/* The marks come later in the vote, so they wait in a listing of their own. */
static void weigh_attestation(struct dir *dir, struct entry *entry, struct listing *marks)
{
	const struct seat *seat = charter_seat(&dir->charter, entry->key);
	struct descriptor_blob blob;
	struct attested_mark mark;
	struct findings findings;
	struct descriptor node;
	struct error err;

	if (descriptor_take(entry->value, entry->len, &blob, &node, &err) ||
	    !attest_find_node(dir, &node, &findings, &err) ||
	    (seat && !same_key(findings.claims.authority_key, seat->key))) {
		if (dir->trust.demands & TRUST_RELAYS)
			entry->weight = 0;
		return;
	}
	entry->weight = attest_cap_weight(&findings, entry->weight);
	memcpy(mark.link_key, node.link_key, KEY_LEN);
	memcpy(mark.measurement, findings.measurement.image, DIGEST_LEN);
	listing_add(marks, &(struct entry) {
		ENTRY_ATTESTED, entry->key, (const u8 *)&mark, 0, sizeof(mark)
	});
}

/* Authorities' nodes are listed even without weight, so that clients can reach them anonymously. */
static void add_nodes(struct dir *dir, s64 time, struct listing *vote, struct listing *marks)
{
	sqlite3_stmt *row = db_query(&dir->db, "SELECT identity, descriptor, relay AND reachable,\n"
					       "weight FROM nodes WHERE ends > ? ORDER BY identity",
				     "i", time);

	while (db_next(&dir->db, row)) {
		struct entry entry = { .kind = ENTRY_NODE, .key = db_bytes(row, 0, KEY_LEN) };
		const struct seat *seat = entry.key ? charter_seat(&dir->charter, entry.key) : NULL;

		entry.value = sqlite3_column_blob(row, 1);
		entry.len = sqlite3_column_bytes(row, 1);
		if (!entry.key || (seat && !attest_admits_seat(dir, seat)))
			continue;
		if (sqlite3_column_int(row, 2))
			entry.weight = same_key(entry.key, dir->identity) ?
				       own_weight(dir) : (u32)sqlite3_column_int(row, 3);
		if (dir->trust.len && (entry.weight || seat))
			weigh_attestation(dir, &entry, marks);
		if (entry.weight || seat)
			listing_add(vote, &entry);
	}
}

static void add_attestation(const struct dir *dir, const struct listing *marks,
			    struct listing *vote)
{
	const struct trust *trust = &dir->trust;

	if (!trust->len)
		return;
	if (marks->entries.len)
		bytes_add(&vote->entries, marks->entries.data, marks->entries.len);
	vote->entries.failed |= marks->entries.failed;
	listing_add(vote, &(struct entry) {
		ENTRY_TRUST, trust->network, trust->bytes, 0, trust->len
	});
}

static void add_members(struct dir *dir, struct listing *vote)
{
	sqlite3_stmt *row = db_query(&dir->db, "SELECT link_key FROM members ORDER BY link_key",
				     "");
	struct admission admission;

	while (db_next(&dir->db, row)) {
		const u8 *key = db_bytes(row, 0, KEY_LEN);

		if (key && registry_member(dir, key, &admission) &&
		    attest_admits_member(dir, &admission))
			listing_add(vote, &(struct entry) {
				ENTRY_MEMBER, key, (const u8 *)&admission, 0, sizeof(admission)
			});
	}
}

static void add_revocations(struct dir *dir, struct listing *vote)
{
	sqlite3_stmt *row = db_query(&dir->db,
				     "SELECT mark, revocation FROM revocations ORDER BY mark", "");

	while (db_next(&dir->db, row)) {
		struct entry entry = {
			.kind = ENTRY_REVOKED, .key = db_bytes(row, 0, KEY_LEN),
			.value = db_bytes(row, 1, sizeof(struct revocation)),
			.len = sizeof(struct revocation),
		};

		if (entry.key && entry.value)
			listing_add(vote, &entry);
	}
}

int vote_build(struct dir *dir, s64 time, struct listing *vote, struct error *err)
{
	const struct charter *charter = &dir->charter;
	struct endorsement endorsement;
	struct listing marks = {};
	int ret;

	/* The time is stored first: two votes in one round would mark this authority as a liar. */
	db_begin(&dir->db);
	db_run(&dir->db, "UPDATE round SET time = ?", "i", time);
	listing_add(vote, &(struct entry) {
		ENTRY_CHARTER, charter->network, charter->bytes, 0, charter->len
	});
	add_nodes(dir, time, vote, &marks);
	add_members(dir, vote);
	add_revocations(dir, vote);
	add_attestation(dir, &marks, vote);
	listing_free(&marks);
	ret = db_commit(&dir->db, err) ?:
	      listing_close(vote, LISTING_VOTE, charter->network, time, err);
	if (ret)
		return ret;
	listing_sign(vote, &dir->key, &endorsement);
	listing_endorse(vote, &endorsement);
	return 0;
}

/* The majority's findings stand in until this authority has its own, which it soon will. */
static void learn_node(struct dir *dir, const struct entry *entry)
{
	struct descriptor_blob blob;
	struct descriptor node;
	struct error err;

	if (db_run(&dir->db, "SELECT descriptor = ? FROM nodes WHERE identity = ?", "bk",
		   entry->value, entry->len, entry->key) ||
	    descriptor_take(entry->value, entry->len, &blob, &node, &err) ||
	    descriptor_verify(&blob, &err) ||
	    registry_add_node(dir, &blob, &node, &err) != STATUS_OK)
		return;
	db_run(&dir->db, "UPDATE nodes SET reachable = 1, reached = ?, weight = ?\n"
			 "WHERE identity = ? AND NOT reached AND NOT check_failures",
	       "iik", dir_time(dir), (s64)entry->weight, descriptor_identity(&node));
}

void vote_learn(struct dir *dir, const struct listing *consensus)
{
	struct entry entry;
	struct error err;

	attest_learn(dir, consensus);
	for_each_entry(&entry, consensus) {
		const struct admission *admission = (const void *)entry.value;

		if (entry.kind == ENTRY_MEMBER && entry.len == sizeof(*admission) &&
		    !db_run(&dir->db, "SELECT 1 FROM members WHERE invitation = ?", "k",
			    admission->invitation.key))
			registry_add_member(dir, admission, &err);
		if (entry.kind == ENTRY_REVOKED && entry.len == sizeof(struct revocation) &&
		    !db_run(&dir->db, "SELECT 1 FROM revocations WHERE mark = ?", "k", entry.key))
			registry_add_revocation(dir, (const void *)entry.value, &err);
	}
	for_each_entry(&entry, consensus)
		if (entry.kind == ENTRY_NODE)
			learn_node(dir, &entry);
}
