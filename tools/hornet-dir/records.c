// SPDX-License-Identifier: GPL-2.0
/* The records of hidden services, of names and of listeners. */
#include "common/record.h"
#include "dir.h"

/* Of each kind. Names are never pushed out, and the others soon run out. */
#define RECORDS_MAX	65536
#define CLOCK_MARGIN	(10 * MINUTE)

#define refuse(err, status, ...)	error_set(err, status, __VA_ARGS__)

static const s64 lifetimes[] = {
	[RECORD_SERVICE] = SERVICE_RECORD_LIFETIME,
	[RECORD_NAME] = NAME_LIFETIME,
	[RECORD_LISTENER] = HORNET_OTA_DAY,
};

static int check_room(struct dir *dir, enum record_kind kind, struct error *err)
{
	if (db_run(&dir->db, "SELECT count(*) FROM records WHERE kind = ?", "i", (s64)kind) >=
	    RECORDS_MAX)
		return refuse(err, STATUS_FULL, "the limit is %d such records", RECORDS_MAX);
	return STATUS_OK;
}

/* A name that was released is free, and its row stays only to refuse older revisions. */
static int check_rival(struct dir *dir, const struct record *record, struct error *err)
{
	const struct record_head *head = record->head;
	sqlite3_stmt *row;
	int status = 0;

	row = db_query(&dir->db, "SELECT owner = ?, revision, held FROM records\n"
				 "WHERE kind = ? AND key = ? AND expires > ?",
		       "kiki", head->owner, (s64)head->kind, head->index, dir_time(dir));
	while (db_next(&dir->db, row)) {
		if (!sqlite3_column_int(row, 0) && sqlite3_column_int(row, 2))
			status = refuse(err, STATUS_CONFLICT, "the name is taken");
		else if (sqlite3_column_int(row, 0) &&
			 sqlite3_column_int64(row, 1) > wire_time(head->revision))
			status = refuse(err, STATUS_CONFLICT, "a later revision is already here");
		else
			status = STATUS_OK;
	}
	return status ?: check_room(dir, head->kind, err);
}

static bool is_revoked(struct dir *dir, const struct certificate *signer)
{
	return registry_revokes(dir, signer->identity, signer->identity) ||
	       registry_revokes(dir, signer->identity, signer->signing_key);
}

/* The index belongs to the identity, whichever of its signing keys owns the record. */
static int check_listener(struct dir *dir, const struct record *record, struct error *err)
{
	struct listener_record listener, old;
	int status = listener_record_open(record, &listener, err);
	struct record stored;
	struct error ignored;
	sqlite3_stmt *row;

	if (status)
		return status == -EBADMSG ? STATUS_FORBIDDEN : STATUS_MALFORMED;
	if (is_revoked(dir, &listener.signer))
		return refuse(err, STATUS_FORBIDDEN, "the identity or its signing key is revoked");
	if (listener_end(&listener) <= dir_time(dir))
		return refuse(err, STATUS_GONE, "the signing key's certificate has run out");

	row = db_query(&dir->db, "SELECT record FROM records\n"
				 "WHERE kind = ? AND key = ? AND expires > ?",
		       "iki", (s64)RECORD_LISTENER, record->head->index, dir_time(dir));
	while (db_next(&dir->db, row)) {
		const u8 *bytes = sqlite3_column_blob(row, 0);

		if (!record_parse(&stored, bytes, sqlite3_column_bytes(row, 0), &ignored) &&
		    !listener_record_open(&stored, &old, &ignored) &&
		    listener_is_newer(&old, &listener) && !is_revoked(dir, &old.signer))
			status = refuse(err, STATUS_CONFLICT, "a later record is already here");
		else
			status = STATUS_OK;
	}
	return status ?: check_room(dir, RECORD_LISTENER, err);
}

static int check_record(struct dir *dir, const struct record *record, enum record_kind kind,
			struct error *err)
{
	s64 lifetime = lifetimes[kind], expires = wire_time(record->head->expires);

	if (record->head->kind != kind)
		return refuse(err, STATUS_MALFORMED, "that is another kind of record");
	if (expires <= dir_time(dir))
		return refuse(err, STATUS_GONE, "the record ran out at %s", date_text(expires).s);
	if (expires > dir_time(dir) + lifetime + CLOCK_MARGIN)
		return refuse(err, STATUS_UNFIT, "the record may last for %s at most",
			      duration_text(lifetime).s);
	return kind == RECORD_LISTENER ? check_listener(dir, record, err) :
					 check_rival(dir, record, err);
}

static void post(struct request *request, enum record_kind kind)
{
	struct error words = { "stored" };
	struct dir *dir = request->dir;
	struct record record;
	int ret = record_parse(&record, request->body, request->len, &words);

	if (ret) {
		upload_refuse(request, ret, &words);
		return;
	}
	db_begin(&dir->db);
	ret = check_record(dir, &record, kind, &words);
	if (ret == STATUS_OK)
		db_run(&dir->db, "INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?, ?)",
		       "ikkiiib", (s64)kind, record.head->index, record.head->owner,
		       wire_time(record.head->revision), wire_time(record.head->expires),
		       (s64)!!record.len, request->body, request->len);
	upload_conclude(request, ret, &words);
}

void post_record(struct request *request)
{
	post(request, RECORD_SERVICE);
}

void post_name(struct request *request)
{
	post(request, RECORD_NAME);
}

void post_listener(struct request *request)
{
	post(request, RECORD_LISTENER);
}

/* A public server is found under the same key, so asking shows no hidden service's identity. */
void get_record(struct request *request)
{
	answer_row(request, db_query(&request->dir->db,
				     "SELECT record FROM records\n"
				     "WHERE kind = ?1 AND key = ?2 AND expires > ?3 UNION ALL\n"
				     "SELECT char(?4) || descriptor FROM blinded JOIN nodes\n"
				     "USING (identity) WHERE key = ?2 AND reachable",
				     "ikii", (s64)RECORD_SERVICE, request->key,
				     dir_time(request->dir), (s64)RECORD_DESCRIPTOR),
		   "nothing is published under that key");
}

static void get(struct request *request, enum record_kind kind, const char *absent)
{
	answer_row(request, db_query(&request->dir->db,
				     "SELECT record FROM records\n"
				     "WHERE kind = ? AND key = ? AND expires > ? AND held",
				     "iki", (s64)kind, request->key, dir_time(request->dir)),
		   absent);
}

void get_name(struct request *request)
{
	get(request, RECORD_NAME, "nobody has that name");
}

void get_listener(struct request *request)
{
	get(request, RECORD_LISTENER, "that identity has published no address");
}
