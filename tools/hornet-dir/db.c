// SPDX-License-Identifier: GPL-2.0
#include <limits.h>
#include <stdio.h>

#include "common/log.h"
#include "common/network.h"
#include "db.h"

#define VERSION		1

/* The lock is never given up, so it also keeps out a second hornet-dir. */
static const char settings[] =
	"PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;\n"
	"PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY; PRAGMA secure_delete = ON;\n"
	"BEGIN EXCLUSIVE";

/* Times are seconds since 1970. */
static const char schema[] =
	"CREATE TABLE nodes (\n"
	"  identity BLOB PRIMARY KEY, node_id BLOB NOT NULL UNIQUE, descriptor BLOB NOT NULL,\n"
	"  relay INTEGER NOT NULL, ends INTEGER NOT NULL, uploaded INTEGER NOT NULL,\n"
	"  reachable INTEGER NOT NULL DEFAULT 0, reached INTEGER NOT NULL DEFAULT 0,\n"
	"  check_due INTEGER DEFAULT 0, check_failures INTEGER NOT NULL DEFAULT 0,\n"
	"  weight INTEGER NOT NULL DEFAULT 0, measured INTEGER NOT NULL DEFAULT 0,\n"
	"  measure_due INTEGER NOT NULL DEFAULT 0, measure_failures INTEGER NOT NULL DEFAULT 0,\n"
	"  trouble TEXT);\n"
	"CREATE INDEX nodes_by_check ON nodes (check_due);\n"
	"CREATE INDEX nodes_by_measure ON nodes (measure_due) WHERE relay AND reachable;"
	/* The address blocks of the nodes that are reachable */
	"CREATE TABLE blocks (\n"
	"  identity BLOB REFERENCES nodes ON DELETE CASCADE, block BLOB, relay INTEGER NOT NULL,\n"
	"  PRIMARY KEY (identity, block)) WITHOUT ROWID;\n"
	"CREATE INDEX blocks_by_block ON blocks (block);"
	/* A server's blinded key for each day of its descriptor */
	"CREATE TABLE blinded (\n"
	"  key BLOB PRIMARY KEY, identity BLOB NOT NULL REFERENCES nodes ON DELETE CASCADE)\n"
	"  WITHOUT ROWID;\n"
	"CREATE INDEX blinded_by_identity ON blinded (identity);\n"
	"CREATE TABLE members (\n"
	"  link_key BLOB PRIMARY KEY, invitation BLOB NOT NULL UNIQUE, identity BLOB NOT NULL,\n"
	"  admission BLOB NOT NULL);\n"
	"CREATE TABLE revocations (\n"
	"  mark BLOB PRIMARY KEY, identity BLOB NOT NULL, revocation BLOB NOT NULL);\n"
	"CREATE TABLE consensuses (\n"
	"  digest BLOB PRIMARY KEY, time INTEGER NOT NULL, consensus BLOB NOT NULL);"
	/* Of hidden services, names and listeners. A name that was released is not held */
	"CREATE TABLE records (\n"
	"  kind INTEGER, key BLOB, owner BLOB NOT NULL, revision INTEGER NOT NULL,\n"
	"  expires INTEGER NOT NULL, held INTEGER NOT NULL, record BLOB NOT NULL,\n"
	"  PRIMARY KEY (kind, key));\n"
	"CREATE INDEX records_by_expiry ON records (expires);"
	/* The latest in which this authority voted */
	"CREATE TABLE round (time INTEGER NOT NULL); INSERT INTO round VALUES (0);\n"
	"PRAGMA user_version = 1";

/* Tables that a database of this version may lack, and that an older program leaves alone. */
static const char additions[] =
	"CREATE TABLE IF NOT EXISTS trust (one INTEGER PRIMARY KEY, trust BLOB NOT NULL);\n"
	"CREATE TABLE IF NOT EXISTS attestations (\n"
	"  identity BLOB PRIMARY KEY, tpm BLOB NOT NULL UNIQUE, expires INTEGER NOT NULL,\n"
	"  findings BLOB NOT NULL);\n"
	"CREATE TABLE IF NOT EXISTS refusals (\n"
	"  identity BLOB PRIMARY KEY REFERENCES nodes ON DELETE CASCADE, words TEXT NOT NULL)";

static void note_failure(struct db *db)
{
	struct error err;

	error_format(&err, "the database failed: %s", sqlite3_errmsg(db->handle));
	if (strcmp(err.text, db->err.text) != 0)
		log_line(LOG_ERR, "%s", err.text);
	db->err = err;
	db->failed = true;
}

sqlite3_stmt *db_query(struct db *db, const char *sql, const char *types, ...)
{
	sqlite3_stmt *query;
	int ret = sqlite3_prepare_v2(db->handle, sql, -1, &query, NULL);
	const void *bytes;
	va_list args;

	va_start(args, types);
	for (int at = 1; !ret && *types; at++, types++) {
		if (*types == 'i') {
			ret = sqlite3_bind_int64(query, at, va_arg(args, s64));
			continue;
		}
		bytes = va_arg(args, const void *);
		if (*types == 's')
			ret = sqlite3_bind_text(query, at, bytes, -1, SQLITE_STATIC);
		else
			ret = sqlite3_bind_blob64(query, at, bytes,
						  *types == 'k' ? KEY_LEN : va_arg(args, size_t),
						  SQLITE_STATIC);
	}
	va_end(args);
	if (!ret)
		return query;
	note_failure(db);
	sqlite3_finalize(query);
	return NULL;
}

bool db_next(struct db *db, sqlite3_stmt *query)
{
	int ret = query ? sqlite3_step(query) : SQLITE_DONE;

	if (ret == SQLITE_ROW)
		return true;
	if (ret != SQLITE_DONE)
		note_failure(db);
	sqlite3_finalize(query);
	return false;
}

s64 db_finish(struct db *db, sqlite3_stmt *query)
{
	s64 value;

	if (!db_next(db, query))
		return 0;
	value = sqlite3_column_int64(query, 0);
	while (db_next(db, query))
		;
	return value;
}

const void *db_bytes(sqlite3_stmt *row, int column, size_t len)
{
	const void *bytes = sqlite3_column_blob(row, column);

	return (size_t)sqlite3_column_bytes(row, column) == len ? bytes : NULL;
}

void db_begin(struct db *db)
{
	db->failed = false;
	db_run(db, "BEGIN", "");
}

int db_commit(struct db *db, struct error *err)
{
	if (!db->failed)
		db_run(db, "COMMIT", "");
	if (!db->failed)
		return 0;
	*err = db->err;
	sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
	return -EIO;
}

int db_open(struct db *db, const char *folder, struct error *err)
{
	char path[PATH_MAX];
	s64 version = 0;
	int ret;

	snprintf(path, sizeof(path), "%s/" DATABASE_FILE, folder);
	ret = sqlite3_open(path, &db->handle) ?:
	      sqlite3_exec(db->handle, settings, NULL, NULL, NULL);
	if (!ret)
		version = db_run(db, "PRAGMA user_version", "");
	if (version > VERSION)
		return error_set(err, -EPROTO, "%s needs a later version of HORNET", path);
	if (!ret && !version)
		ret = sqlite3_exec(db->handle, schema, NULL, NULL, NULL);
	ret = ret ?: sqlite3_exec(db->handle, additions, NULL, NULL, NULL);
	if (ret)
		return error_set(err, -EIO, "%s: %s", path, sqlite3_errmsg(db->handle));
	return db_commit(db, err);
}
