// SPDX-License-Identifier: GPL-2.0
/* The daemons may run meanwhile: they replace each file atomically, but for the database. */
#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"
#include "common/backup.h"
#include "common/seal.h"

#define WAL_HEADER_LEN	32
#define DATABASE_TRIES	20

static struct bytes archive;

static _Noreturn void die_at(const struct folder *folder, const char *name, const char *why)
{
	die("%s/%s: %s", folder->path, name, why);
}

/* At most @limit bytes of it. False if there is no such file. */
static bool read_file(const struct folder *folder, enum place place, const char *name, size_t limit,
		      struct bytes *out)
{
	/* A daemon that could have root follow a link would get root's secrets back in a restore. */
	int follow = place == PLACE_CONFIG || place == PLACE_STATE ? 0 : O_NOFOLLOW;
	int fd = openat(folder->fd, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC | follow);
	struct stat info;

	if (fd < 0 && errno == ENOENT)
		return false;
	if (fd < 0 && errno != ELOOP)
		die_at(folder, name, strerror(errno));
	if (fd < 0 || fstat(fd, &info) || !S_ISREG(info.st_mode))
		die_at(folder, name, "not a regular file; put a copy in its place, or move it away");
	if (read_all(fd, limit, out))
		die_at(folder, name, strerror(errno));
	close(fd);
	return true;
}

/* A later version may keep more there, so this names what stays, and not what goes. */
static bool copy_lasting_keys(json_t *root, void *out)
{
	json_t *kept = json_pack("{sO sO sO sO s[]}", "version", json_object_get(root, "version"),
				 "link", json_object_get(root, "link"),
				 "noise", json_object_get(root, "noise"),
				 "client", json_object_get(root, "client"), "onion");
	size_t len = json_dumpb(kept, NULL, 0, JSON_INDENT(2));
	char *room = len ? bytes_grow(out, len) : NULL;

	if (room)
		json_dumpb(kept, room, len, JSON_INDENT(2));
	json_decref(kept);
	return room;
}

static void add_file(const struct folder *folder, enum place place, const char *name)
{
	struct backup_file file = { .place = place };
	struct bytes content = {}, kept = {};
	int ret = 0;

	if (!read_file(folder, place, name, BACKUP_MAX, &content))
		return;
	if (backup_mode(place, name) == SECRET_MODE && is_envelope(&content))
		ret = secret_open(&content, &cli.err);
	if (!ret && place == PLACE_DAEMON && !strcmp(name, KEYS_FILE)) {
		ret = store_parse((const char *)content.data, content.len, copy_lasting_keys, &kept,
				  &cli.err);
		secret_free(&content);
		content = kept;
	}
	snprintf(file.name, sizeof(file.name), "%s", name);
	file.data = content.data;
	file.len = content.len;
	if (ret || backup_add(&archive, &file, &cli.err))
		die_at(folder, name, cli.err.text);
	secret_free(&content);
}

/* Zeros if there is no log. */
static void read_log_header(const struct folder *folder, u8 header[WAL_HEADER_LEN])
{
	struct bytes start = {};

	memset(header, 0, WAL_HEADER_LEN);
	if (read_file(folder, PLACE_AUTHORITY, DATABASE_LOG_FILE, WAL_HEADER_LEN, &start))
		memcpy(header, start.data, start.len);
	bytes_free(&start);
}

/*
 * hornet-dir never gives up its lock, so SQLite's own backup cannot be used. But SQLite
 * writes to the database only pages that are in its log, and gives the log a new header
 * before it overwrites any. So the database and then the log are what a crash could have
 * left, if the header has stayed the same.
 */
static void add_database(const struct folder *folder)
{
	u8 before[WAL_HEADER_LEN], after[WAL_HEADER_LEN];
	size_t start = archive.len;

	for (int i = 0; i < DATABASE_TRIES; i++) {
		archive.len = start;
		read_log_header(folder, before);
		add_file(folder, PLACE_AUTHORITY, DATABASE_FILE);
		add_file(folder, PLACE_AUTHORITY, DATABASE_LOG_FILE);
		read_log_header(folder, after);
		if (!memcmp(before, after, sizeof(before)))
			return;
	}
	die_at(folder, DATABASE_FILE, "it changes too fast to be copied; end hornet-dir first");
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
	return strcmp((*a)->d_name, (*b)->d_name);
}

static void add_folder(enum place place, const char *path)
{
	struct dirent **entries;
	struct folder folder;
	int count = folder_open(&folder, path, &cli.err);

	if (count == -ENOENT)
		return;
	check(count);
	count = scandirat(folder.fd, ".", &entries, NULL, by_name);
	if (count < 0)
		die("%s: %s", path, strerror(errno));
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;

		if (place == PLACE_AUTHORITY && !strcmp(name, DATABASE_FILE))
			add_database(&folder);
		else if (backup_mode(place, name) && strcmp(name, DATABASE_LOG_FILE) != 0)
			add_file(&folder, place, name);
		free(entries[i]);
	}
	free((void *)entries);
	folder_close(&folder);
}

/* A slip of the hand must not cost a key file, or /dev/null. */
static void check_replaceable(const char *path)
{
	char magic[BACKUP_MAGIC_LEN];
	struct stat info;
	bool is_backup;
	int fd;

	if (lstat(path, &info) || (S_ISREG(info.st_mode) && !info.st_size))
		return;
	fd = S_ISREG(info.st_mode) ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
	is_backup = fd >= 0 && read(fd, magic, sizeof(magic)) == sizeof(magic) &&
		    !memcmp(magic, BACKUP_MAGIC, sizeof(magic));
	if (!is_backup)
		die("%s exists, and is not a backup; name another file, or - for a pipe", path);
	close(fd);
}

/* Not file_write(), which would give it to the folder's owner. */
static void save(const char *path)
{
	char draft[PATH_MAX + sizeof(".XXXXXX")];
	struct folder folder;
	FILE *out;
	int fd;

	check_replaceable(path);
	snprintf(draft, sizeof(draft), "%s.XXXXXX", path);
	fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		die("%s: %s", path, strerror(errno));
	out = fdopen(fd, "w");
	if (!out || fwrite(archive.data, archive.len, 1, out) != 1 || fflush(out) || fsync(fd) ||
	    fclose(out) || rename(draft, path)) {
		error_errno(&cli.err, path);
		unlink(draft);
		die("%s", cli.err.text);
	}
	check(folder_open(&folder, dirname(draft), &cli.err));
	if (fsync(folder.fd))
		die("%s: %s", path, strerror(errno));
	folder_close(&folder);
}

static bool is_sealed(void)
{
	struct folder state;
	bool sealed;

	check(folder_open(&state, cli.layout.state, &cli.err));
	sealed = file_exists(&state, SEAL_FILE);
	folder_close(&state);
	return sealed;
}

static void report(const struct backup *made, const char *path)
{
	struct backup_file file;

	out_object(NULL);
	out_string("identity", "Saved %s\n", identity_text(made->identity).s);
	out_string("file", "in %s. Whoever reads that can pose as this node.\n", path);
	out_number("files", NULL, made->count);
	if (!backup_find(made, PLACE_STATE, IDENTITY_SECRET_FILE, &file))
		out_text("The identity's secret is not in %s, so it is not in the backup.\n",
			 cli.layout.state);
	out_end();
}

static void back_up(char **args)
{
	const char *path = *args;
	bool piped, unseal, sealed;
	struct config config;
	struct backup made;

	if (!path)
		die_usage("name a file, or - for standard output");
	args++;
	unseal = take_flag(&args, "unseal");
	no_more(args);
	piped = !strcmp(path, "-");
	if (piped && isatty(STDOUT_FILENO))
		die("a backup is not text; name a file, or send it through a pipe");
	need_root();
	check(config_load(&config, &cli.layout, &cli.err));
	sealed = is_sealed();
	if (sealed && !unseal)
		die("this node's keys are sealed, and a backup holds them in clear; add \"unseal\"");

	backup_begin(&archive, cli_time(), sealed);
	add_folder(PLACE_CONFIG, cli.layout.config_folder);
	add_folder(PLACE_STATE, cli.layout.state);
	add_folder(PLACE_DAEMON, cli.layout.daemon_state);
	add_folder(PLACE_AUTHORITY, cli.layout.authority);
	add_folder(PLACE_DESCRIPTORS, config.descriptors);
	backup_end(&archive);
	check(bytes_check(&archive, &cli.err));
	if (backup_parse(&made, archive.data, archive.len, &cli.err))
		die("this node could not be restored, so nothing was written: %s", cli.err.text);

	if (piped) {
		fwrite(archive.data, archive.len, 1, stdout);
	} else {
		save(path);
		report(&made, path);
	}
	secret_free(&archive);
}

const struct object backup_object = {
	.name = "backup",
	.summary = "save this node in one file, to move it to another machine",
	.usage = "Usage: hornet backup FILE [unseal]\n"
		 "\n"
		 "It has the settings and every secret but the onion keys, and is not encrypted.\n"
		 "With - as FILE it goes to standard output. The daemons may be running. A node\n"
		 "that is sealed to its TPM needs \"unseal\", and stays sealed itself.\n",
	.commands = { { NULL, back_up } },
};
