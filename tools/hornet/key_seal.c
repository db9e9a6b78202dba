// SPDX-License-Identifier: GPL-2.0
/*
 * Putting a node's secrets into envelopes, and taking them out. SEAL_FILE comes first and
 * goes last, and each file is replaced atomically, so the node starts wherever this stops.
 */
#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "attest/sealed_key.h"
#include "cli.h"
#include "common/hosting.h"
#include "common/seal.h"

/* Above the largest, a router's table of hosts. */
#define SECRET_MAX	(16 << 20)

enum { STATE, DAEMON, AUTHORITY, FOLDERS };

static struct folder folders[FOLDERS];

/* The daemons would go on writing as they began. The locks last until this process ends. */
static void take_node(void)
{
	int ret;

	need_root();
	if (access(cli.layout.daemon_state, F_OK))
		die("this node has no keys yet; run \"hornet%s init\"", cli.layout.option);
	check(folder_open(&folders[STATE], cli.layout.state, &cli.err));
	check(folder_open(&folders[DAEMON], cli.layout.daemon_state, &cli.err));
	ret = control_lock(&cli.layout, &cli.err);
	if (ret == -EWOULDBLOCK)
		die("hornetd is running; end it first, as with \"hornet%s stop\"", cli.layout.option);
	check(ret);
	ret = folder_open(&folders[AUTHORITY], cli.layout.authority, &cli.err);
	if (ret == -ENOENT)
		return;
	check(ret);
	if (flock(folders[AUTHORITY].fd, LOCK_EX | LOCK_NB))
		die("hornet-dir is running; end it first");
}

/* Overwrite a file that has lost its last name, on the file systems that write in place. */
static void scrub(int fd)
{
	static const u8 zeros[4096];
	struct stat info;

	if (fstat(fd, &info) || info.st_nlink)
		return;
	for (off_t at = 0; at < info.st_size; at += sizeof(zeros))
		if (pwrite(fd, zeros, MIN((off_t)sizeof(zeros), info.st_size - at), at) < 0)
			return;
	fsync(fd);
}

static bool ends_with(const char *name, const char *ending)
{
	const char *dot = strrchr(name, '.');

	return dot && !strcmp(dot, ending);
}

static bool is_stored_json(const char *name)
{
	return name[0] != '.' && strcmp(name, SEAL_FILE) != 0 &&
	       (ends_with(name, ".json") || ends_with(name, SERVICE_SUFFIX));
}

static bool is_sealed(const struct folder *folder, const char *name)
{
	struct bytes file = {};
	bool sealed;

	check(file_load(folder, name, ENVELOPE_MAX(SECRET_MAX), &file, &cli.err));
	sealed = is_envelope(&file);
	secret_free(&file);
	return sealed;
}

/* Returns whether it is one of the node's secrets. */
static bool convert(const struct folder *folder, const char *name, bool seal)
{
	bool draft = name[0] == '.' && ends_with(name, ".new"), secret;
	struct bytes text = {};
	struct stat info;
	int old;

	/* A daemon that could have root follow a link would be handed root's secrets. */
	if (fstatat(folder->fd, name, &info, AT_SYMLINK_NOFOLLOW) || !S_ISREG(info.st_mode))
		return false;
	secret = is_stored_json(name) &&
		 ((seal && !(info.st_mode & 0004)) || is_sealed(folder, name));
	if (!secret && !draft)
		return false;

	old = openat(folder->fd, name, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
	if (secret) {
		check(secret_load(folder, name, SECRET_MAX, &text, &cli.err));
		check(seal ? secret_write(folder, name, text.data, text.len, &cli.err) :
			     file_write(folder, name, text.data, text.len, SECRET_MODE, &cli.err));
		secret_free(&text);
	} else if (unlinkat(folder->fd, name, 0) && errno != ENOENT) {
		check(error_errno(&cli.err, name));
	}
	if (old >= 0) {
		scrub(old);
		close(old);
	}
	return secret;
}

static unsigned int convert_all(bool seal)
{
	unsigned int converted = 0;

	for (const struct folder *folder = folders; folder < folders + FOLDERS; folder++) {
		struct dirent **entries;
		int count;

		if (folder->fd < 0)
			continue;
		/* A listing that is read while files are replaced may miss some. */
		count = scandirat(folder->fd, ".", &entries, NULL, alphasort);
		if (count < 0)
			check(error_errno(&cli.err, folder->path));
		for (int i = 0; i < count; i++) {
			converted += convert(folder, entries[i]->d_name, seal);
			free(entries[i]);
		}
		free((void *)entries);
	}
	return converted;
}

static u32 take_pcrs(char ***args)
{
	const char *list = take(args, "pcrs");
	char *rest = (char *)list;
	u32 pcrs = 0;

	while (rest)
		pcrs |= 1U << number_arg("pcrs", strsep(&rest, ","), 0, PCR_COUNT - 1);
	return pcrs;
}

void key_seal(char **args)
{
	u32 pcrs = take_pcrs(&args);
	unsigned int count;

	no_more(args);
	take_node();
	check(seal_begin(&folders[STATE], pcrs, &cli.err));
	count = convert_all(true);

	out_object(NULL);
	out_number("files", "Sealed %s files to this machine's TPM.\n", count);
	out_text("They are lost with it. \"hornet%s key unseal FILE\" prints one, to keep offline.\n",
		 cli.layout.option);
	out_end();
}

static void print_secret(const char *path)
{
	struct bytes text = {};

	need_root();
	check(secret_load(NULL, path, SECRET_MAX, &text, &cli.err));
	fwrite(text.data, 1, text.len, stdout);
	secret_free(&text);
}

void key_unseal(char **args)
{
	const struct folder *state = &folders[STATE];
	unsigned int count;

	if (*args) {
		no_more(args + 1);
		print_secret(*args);
		return;
	}
	take_node();
	count = convert_all(false);
	/* A crash must not bring it back after the TPM has gone. */
	if (file_exists(state, SEAL_FILE) && (unlinkat(state->fd, SEAL_FILE, 0) || syncfs(state->fd)))
		check(error_errno(&cli.err, SEAL_FILE));

	out_object(NULL);
	out_number("files", "Unsealed %s files. This node's keys no longer need the TPM.\n", count);
	out_end();
}
