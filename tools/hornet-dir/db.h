/* SPDX-License-Identifier: GPL-2.0 */
/* The authority's SQLite database. */
#ifndef HORNET_DIR_DB_H
#define HORNET_DIR_DB_H

#include <sqlite3.h>

#include "common/util.h"

struct db {
	sqlite3 *handle;
	bool failed;		/* since the last db_begin() */
	struct error err;
};

int db_open(struct db *db, const char *folder, struct error *err);

/*
 * @types has a letter for each parameter: 'i' for an s64, 's' for a string, 'k'
 * for a key of 32 bytes, and 'b' for a pointer and a size_t. A failure is logged,
 * and acts as a query without rows.
 */
sqlite3_stmt *db_query(struct db *db, const char *sql, const char *types, ...);
/* False after the last row, when the query is also finalized. */
bool db_next(struct db *db, sqlite3_stmt *query);
/* Run it to its end, and give the first column of its first row, or 0. */
s64 db_finish(struct db *db, sqlite3_stmt *query);
#define db_run(db, ...)	db_finish(db, db_query(db, __VA_ARGS__))

/* NULL unless the column has exactly @len bytes. */
const void *db_bytes(sqlite3_stmt *row, int column, size_t len);

void db_begin(struct db *db);
/* Once it has succeeded, all is on the disk. If anything failed, nothing is. */
int db_commit(struct db *db, struct error *err);

#endif
