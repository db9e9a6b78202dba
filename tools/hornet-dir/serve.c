// SPDX-License-Identifier: GPL-2.0
/* What is fetched from an authority. */
#include "dir.h"

static bool read_consensus(struct dir *dir, sqlite3_stmt *row, struct listing *consensus)
{
	bool found = false;
	struct error err;

	while (db_next(&dir->db, row)) {
		const u8 *bytes = sqlite3_column_blob(row, 0);

		found = !listing_read(consensus, NULL, bytes, sqlite3_column_bytes(row, 0), &err);
	}
	return found;
}

int serve_load(struct dir *dir, struct error *err)
{
	struct published *published = &dir->published;
	sqlite3_stmt *row = db_query(&dir->db, "SELECT consensus FROM consensuses\n"
					       "ORDER BY time DESC LIMIT 1", "");

	if (read_consensus(dir, row, &published->consensus))
		published->whole = document_of(&published->consensus, NULL);
	return dir->db.failed ? error_set(err, -EIO, "%s", dir->db.err.text) : 0;
}

void serve_publish(struct dir *dir, const struct listing *consensus)
{
	struct published *published = &dir->published;
	bool changed = memcmp(consensus->head.digest, published->consensus.head.digest, DIGEST_LEN);
	struct document *whole = document_of(consensus, NULL);
	struct listing copy;
	struct error err;

	if (!whole || listing_read(&copy, NULL, whole->bytes.data, whole->bytes.len, &err)) {
		log_line(LOG_ERR, "cannot publish the consensus: out of memory");
		document_put(whole);
		return;
	}
	listing_free(&published->consensus);
	document_put(published->whole);
	for (int i = 0; i < CONSENSUSES_KEPT; i++)
		document_put(published->differences[i].document);
	*published = (struct published) { .consensus = copy, .whole = whole };

	/* It is served even if this fails, since the others have it too. */
	db_begin(&dir->db);
	db_run(&dir->db, "INSERT OR REPLACE INTO consensuses VALUES (?, ?, ?)", "kib",
	       copy.head.digest, listing_time(&copy), whole->bytes.data, whole->bytes.len);
	db_run(&dir->db, "DELETE FROM consensuses WHERE time > ?1 OR digest NOT IN\n"
			 "(SELECT digest FROM consensuses WHERE time <= ?1\n"
			 "ORDER BY time DESC LIMIT ?2)",
	       "ii", listing_time(&copy), (s64)CONSENSUSES_KEPT);
	if (changed)
		vote_learn(dir, &copy);
	db_commit(&dir->db, &err);
}

void get_charter(struct request *request)
{
	answer(request, STATUS_OK, NULL, request->dir->charter.bytes, request->dir->charter.len);
}

void get_consensus(struct request *request)
{
	if (request->dir->published.whole)
		answer_document(request, STATUS_OK, request->dir->published.whole);
	else
		answer_text(request, STATUS_NOT_YET, "the authorities have yet to agree on one");
}

static struct document *differences_from(struct dir *dir, const u8 *digest)
{
	struct published *published = &dir->published;
	struct listing base;
	unsigned int at;

	for (at = 0; at < CONSENSUSES_KEPT; at++)
		if (published->differences[at].document &&
		    same_key(published->differences[at].base, digest))
			return published->differences[at].document;
	if (!read_consensus(dir, db_query(&dir->db,
					  "SELECT consensus FROM consensuses WHERE digest = ?", "k",
					  digest), &base))
		return NULL;
	at = published->next++ % CONSENSUSES_KEPT;
	document_put(published->differences[at].document);
	published->differences[at].document = document_of(&published->consensus, &base);
	memcpy(published->differences[at].base, digest, DIGEST_LEN);
	listing_free(&base);
	return published->differences[at].document;
}

void get_differences(struct request *request)
{
	struct dir *dir = request->dir;
	struct document *document = dir->published.whole ? differences_from(dir, request->key) :
							   NULL;

	if (document)
		answer_document(request, STATUS_DIFFERENCES, document);
	else
		get_consensus(request);
}

void answer_row(struct request *request, sqlite3_stmt *row, const char *absent)
{
	struct db *db = &request->dir->db;
	bool found = false;

	while (db_next(db, row)) {
		const void *bytes = sqlite3_column_blob(row, 0);

		if (!found)
			answer(request, STATUS_OK, NULL, bytes, sqlite3_column_bytes(row, 0));
		found = true;
	}
	if (!found)
		answer_text(request, STATUS_NOT_FOUND, "%s", absent);
}

/* Only nodes that have answered are given out, so that no relay is aimed at a third party. */
void get_node(struct request *request)
{
	struct dir *dir = request->dir;
	struct descriptor_blob blob;
	struct descriptor node;
	bool found = false;
	sqlite3_stmt *row;

	row = db_query(&dir->db, "SELECT descriptor FROM nodes WHERE node_id = ? AND reachable",
		       "b", request->key, (size_t)HORNET_NODE_ID_LEN);
	while (db_next(&dir->db, row))
		found = registry_read_node(row, &blob, &node);
	if (found && attest_admits_node(dir, &node))
		answer(request, STATUS_OK, NULL, blob.bytes, blob.len);
	else
		answer_text(request, STATUS_NOT_FOUND, "no reachable node has that id");
}
