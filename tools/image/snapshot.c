// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/keys.h"
#include "snapshot.h"

enum kind { KIND_END, KIND_FOLDER, KIND_FILE };

/* The name and the content follow. A folder comes before what is in it. */
struct entry {
	u8 kind, name_len;
	__be16 mode;
	__be32 uid, gid, len;
} __packed;

struct taking {
	struct bytes *snapshot;
	size_t limit;
};

typedef int visitor(const FTSENT *file, const char *name, void *data, struct error *err);

/* No part of it starts with a dot, so it cannot lead out of the folder either. */
static bool is_kept(const char *name)
{
	const char *last = strrchr(name, '/');

	return *name && strlen(name) <= UINT8_MAX && !strchr("./", *name) && !strstr(name, "/.") &&
	       strcmp(last ? last + 1 : name, CEILINGS_FILE) != 0;
}

static int walk(const char *path, visitor *visit, void *data, struct error *err)
{
	FTS *tree = fts_open((char *[]) { (char *)path, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	FTSENT *file;
	int ret = 0;

	if (!tree)
		return error_errno(err, path);
	while (!ret && (file = fts_read(tree))) {
		const char *name = file->fts_path + strlen(path) + !!file->fts_level;

		if (file->fts_level && !is_kept(name))
			fts_set(tree, file, FTS_SKIP);
		else if (file->fts_errno)
			ret = error_set(err, -file->fts_errno, "%s: %s", file->fts_path,
					strerror(file->fts_errno));
		else if (file->fts_level && (file->fts_info == FTS_D || file->fts_info == FTS_F))
			ret = visit(file, name, data, err);
	}
	if (!ret && errno)
		ret = error_errno(err, path);
	fts_close(tree);
	return ret;
}

static int take(const FTSENT *file, const char *name, void *data, struct error *err)
{
	const struct stat *info = file->fts_statp;
	size_t len = S_ISREG(info->st_mode) ? info->st_size : 0;
	struct entry entry = {
		S_ISREG(info->st_mode) ? KIND_FILE : KIND_FOLDER, strlen(name),
		htobe16(info->st_mode & ACCESSPERMS), htobe32(info->st_uid), htobe32(info->st_gid),
		htobe32(len),
	};
	struct taking *taking = data;
	struct bytes *snapshot = taking->snapshot;
	ssize_t got;
	char *room;

	if (snapshot->len + sizeof(entry) + entry.name_len + len > taking->limit)
		return error_set(err, -ENOSPC, "it has outgrown the limit of %zu bytes",
				 taking->limit);
	bytes_add(snapshot, &entry, sizeof(entry));
	bytes_add(snapshot, name, entry.name_len);
	if (entry.kind == KIND_FOLDER)
		return 0;
	room = bytes_grow(snapshot, len + 1);
	if (!room)
		return bytes_check(snapshot, err);
	got = file_read(NULL, file->fts_path, room, len + 1, err);
	snapshot->len--;
	if (got >= 0 && (size_t)got != len)
		return error_set(err, -EAGAIN, "%s has changed", file->fts_path);
	return (int)MIN(got, 0);
}

int snapshot_take(const char *path, size_t limit, struct bytes *snapshot, struct error *err)
{
	struct taking taking = { snapshot, limit / SNAPSHOT_UNIT * SNAPSHOT_UNIT };
	int ret = walk(path, take, &taking, err);
	size_t padding = -snapshot->len % SNAPSHOT_UNIT;
	void *room = bytes_grow(snapshot, padding);

	if (room)
		memset(room, KIND_END, padding);
	return ret ?: bytes_check(snapshot, err);
}

static int add_to_stamp(const FTSENT *file, const char *name, void *state,
			struct error *err __always_unused)
{
	const struct stat *info = file->fts_statp;
	const u64 marks[] = {
		info->st_ino, info->st_size, info->st_ctim.tv_sec, info->st_ctim.tv_nsec,
	};

	crypto_hash_sha256_update(state, (const u8 *)name, strlen(name) + 1);
	/* A folder changes with the files that are left out, too. */
	if (S_ISREG(info->st_mode))
		crypto_hash_sha256_update(state, (const u8 *)marks, sizeof(marks));
	return 0;
}

int snapshot_stamp(const char *path, u8 stamp[DIGEST_LEN], struct error *err)
{
	crypto_hash_sha256_state state;
	int ret;

	crypto_hash_sha256_init(&state);
	ret = walk(path, add_to_stamp, &state, err);
	crypto_hash_sha256_final(&state, stamp);
	return ret;
}

static int create(int folder, const struct entry *entry, const char *name, const u8 *content,
		  struct error *err)
{
	size_t len = be32toh(entry->len);
	int fd = -1, ret = 0;

	if (entry->kind == KIND_FILE)
		fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	else if (!mkdirat(folder, name, 0700))
		fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
	/* Only a full file system writes less. */
	if (fd >= 0)
		errno = ENOSPC;
	if (fd < 0 || (len && write(fd, content, len) != (ssize_t)len) ||
	    fchown(fd, be32toh(entry->uid), be32toh(entry->gid)) ||
	    fchmod(fd, be16toh(entry->mode) & ACCESSPERMS))
		ret = error_errno(err, name);
	if (fd >= 0)
		close(fd);
	return ret;
}

static int restore_next(int folder, struct reader *reader, struct error *err)
{
	char name[UINT8_MAX + 1] = "";
	const u8 *content = NULL;
	struct entry entry;

	if (reader_copy(reader, &entry, sizeof(entry)) && reader_copy(reader, name, entry.name_len))
		content = reader_take(reader, be32toh(entry.len));
	if (!content || entry.kind > KIND_FILE || !is_kept(name))
		return error_set(err, -EBADMSG, "the snapshot is malformed");
	return create(folder, &entry, name, content, err);
}

int snapshot_restore(const char *path, const u8 *snapshot, size_t len, struct error *err)
{
	struct reader reader = { snapshot, len };
	struct folder folder;
	int ret = folder_open(&folder, path, err);

	while (!ret && reader.left && *reader.at != KIND_END)
		ret = restore_next(folder.fd, &reader, err);
	folder_close(&folder);
	return ret;
}
