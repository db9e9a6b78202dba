/* SPDX-License-Identifier: GPL-2.0 */
/* The file that moves a node to another machine. docs/backup.md gives the format. */
#ifndef HORNET_COMMON_BACKUP_H
#define HORNET_COMMON_BACKUP_H

#include "keys.h"
#include "network.h"

#define BACKUP_MAGIC		"HORNETBK"
#define BACKUP_MAGIC_LEN	8
#define BACKUP_MAX		((size_t)1 << 30)
#define BACKUP_FILES_MAX	65536

/* SQLite needs it beside the database. */
#define DATABASE_LOG_FILE	DATABASE_FILE "-wal"

/* Which of the node's folders a file is in. A backup holds no path and no owner. */
enum place { PLACE_CONFIG, PLACE_STATE, PLACE_DAEMON, PLACE_AUTHORITY, PLACE_DESCRIPTORS, PLACES };

struct backup_file {
	enum place place;
	char name[NAME_MAX + 1];
	const u8 *data;
	size_t len;
};

/* It points into the bytes that were parsed. */
struct backup {
	s64 time;
	bool sealed;		/* the node was; the files never are */
	u8 identity[IDENTITY_LEN];
	unsigned int count;
	struct reader files;	/* for backup_next(), on a copy */
};

/* The mode that such a file is restored with, or 0 if it has no place in a backup. */
mode_t backup_mode(enum place place, const char *name);

/* Add files in order of place, and then of strcmp(). The caller checks @out at the end. */
void backup_begin(struct bytes *out, s64 time, bool sealed);
int backup_add(struct bytes *out, const struct backup_file *file, struct error *err);
void backup_end(struct bytes *out);

/* It passes only a whole node without onion keys. The configuration's text is not checked. */
int backup_parse(struct backup *backup, const u8 *bytes, size_t len, struct error *err);
bool backup_next(struct reader *files, struct backup_file *file);
bool backup_find(const struct backup *backup, enum place place, const char *name,
		 struct backup_file *file);

#endif
