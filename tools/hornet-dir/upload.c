// SPDX-License-Identifier: GPL-2.0
/* What is sent to an authority. Nothing is acknowledged before it is on the disk. */
#include "dir.h"

void upload_conclude(struct request *request, int status, struct error *words)
{
	if (db_commit(&request->dir->db, words))
		status = STATUS_BROKEN;
	answer_text(request, status, "%s", words->text);
}

static bool has_size(struct request *request, size_t len)
{
	if (request->len != len)
		answer_text(request, STATUS_MALFORMED, "it must have %zu bytes", len);
	return request->len == len;
}

void upload_refuse(struct request *request, int ret, const struct error *words)
{
	answer_text(request, ret == -EBADMSG ? STATUS_FORBIDDEN : STATUS_MALFORMED, "%s",
		    words->text);
}

/* A claim that comes in another authority's vote has passed this check there. */
static bool claims_expired_offer(const struct dir *dir, const struct charter *charter)
{
	const struct charter *known = &dir->charter;

	for (unsigned int i = 0; charter->serial == known->serial && i < known->offer_count; i++)
		if (!charter_offer(charter, known->offers[i].key) &&
		    wire_time(known->offers[i].expires) <= dir_time(dir))
			return true;
	return false;
}

void post_charter(struct request *request)
{
	struct error words = { "stored" };
	struct dir *dir = request->dir;
	struct charter charter;
	int ret = charter_parse(&charter, request->body, request->len, &words);

	if (ret) {
		upload_refuse(request, ret, &words);
	} else if (!same_key(charter.network, dir->charter.network)) {
		answer_text(request, STATUS_FORBIDDEN, "that is another network's charter");
	} else if (claims_expired_offer(dir, &charter)) {
		answer_text(request, STATUS_GONE, "the invitation has run out");
	} else {
		db_begin(&dir->db);
		upload_conclude(request, registry_set_charter(dir, &charter, &words), &words);
	}
}

/* The answer to a repeated upload is how a node learns why it is not listed. */
static int describe_progress(struct dir *dir, const struct descriptor *node, struct error *words)
{
	const u8 *identity = descriptor_identity(node);
	struct findings findings;
	sqlite3_stmt *row;
	int status = 0;

	/* This authority's own node is never measured here. */
	row = db_query(&dir->db, "SELECT reachable AND (weight OR NOT relay OR identity = ?),\n"
				 "trouble FROM nodes WHERE identity = ?",
		       "kk", dir->identity, identity);
	while (db_next(&dir->db, row)) {
		if (sqlite3_column_int(row, 0))
			status = error_set(words, STATUS_OK, "checked");
		else if (sqlite3_column_text(row, 1))
			status = error_set(words, STATUS_UNFIT, "%s", sqlite3_column_text(row, 1));
	}
	if (status == STATUS_OK && node->roles & ROLE_RELAY && dir->trust.demands & TRUST_RELAYS &&
	    !attest_find_node(dir, node, &findings, words))
		status = error_set(words, STATUS_UNATTESTED,
				   "this network lists only attested relays; see \"hornet attest\"");
	db_run(&dir->db, "UPDATE nodes SET check_due = 0, uploaded = ?\n"
			 "WHERE identity = ? AND NOT reachable", "ik", dir_time(dir), identity);
	return status ?: error_set(words, STATUS_ACCEPTED, "stored, and yet to be checked");
}

void post_descriptor(struct request *request)
{
	struct dir *dir = request->dir;
	struct descriptor_blob blob;
	struct descriptor node;
	struct error words;
	int ret;

	ret = descriptor_take(request->body, request->len, &blob, &node, &words) ?:
	      descriptor_verify(&blob, &words);
	/* Or anyone could list a good relay's keys and address under an identity of their own. */
	if (!ret && !same_key(node.link_key, request->member))
		ret = error_set(&words, -EBADMSG, "the descriptor's link key is not the sender's");
	if (ret) {
		upload_refuse(request, ret, &words);
		return;
	}
	db_begin(&dir->db);
	ret = registry_add_node(dir, &blob, &node, &words);
	if (ret == STATUS_OK)
		ret = describe_progress(dir, &node, &words);
	upload_conclude(request, ret, &words);
}

void post_member(struct request *request)
{
	const struct admission *admission = (const void *)request->body;
	struct error words = { "admitted" };
	struct dir *dir = request->dir;

	if (!has_size(request, sizeof(*admission)))
		return;
	if (!dir->charter.closed) {
		answer_text(request, STATUS_UNFIT, "this network is open, and keeps no members");
	} else if (!same_key(admission->link_key, request->member)) {
		answer_text(request, STATUS_FORBIDDEN, "the admission is not for the sender");
	} else if (wire_time(admission->invitation.expires) <= dir_time(dir) &&
		   !db_run(&dir->db, "SELECT 1 FROM members WHERE invitation = ?", "k",
			   admission->invitation.key)) {
		answer_text(request, STATUS_GONE, "the invitation has run out");
	} else {
		db_begin(&dir->db);
		upload_conclude(request, registry_add_member(dir, admission, &words), &words);
	}
}

void post_revocation(struct request *request)
{
	const struct revocation *revocation = (const void *)request->body;
	struct error words = { "revoked" };
	struct dir *dir = request->dir;

	if (!has_size(request, sizeof(*revocation)))
		return;
	/* Identities cost nothing, and every client would have to fetch their revocations. */
	if (!db_run(&dir->db, "SELECT 1 FROM nodes WHERE identity = ?1 AND reached\n"
			      "UNION SELECT 1 FROM members WHERE identity = ?1\n"
			      "UNION SELECT 1 FROM revocations WHERE identity = ?1",
		    "k", revocation->identity)) {
		answer_text(request, STATUS_NOT_FOUND,
			    "no such node is known here; the network's key can revoke any");
		return;
	}
	db_begin(&dir->db);
	upload_conclude(request, registry_add_revocation(dir, revocation, &words), &words);
}
