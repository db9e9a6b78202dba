// SPDX-License-Identifier: GPL-2.0
/* Everything is checked before anything is written, and the configuration is written last. */
#include <dirent.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdarg.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"
#include "common/backup.h"
#include "common/relocation.h"
#include "common/seal.h"

/* As far as hornetd lets a descriptor's date run ahead. */
#define PUBLISHED_LEAD	300

static struct backup backup;
static struct config config;

static void load(const char *path, struct bytes *archive)
{
	bool piped = !strcmp(path, "-");
	int fd = piped ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
	const char *name = piped ? "standard input" : path;

	if (fd >= 0 && isatty(fd))
		die("a backup is not text; name a file, or send it through a pipe");
	if (fd < 0 || read_all(fd, BACKUP_MAX, archive))
		die("%s: %s", name, strerror(errno));
	close(fd);
	if (backup_parse(&backup, archive->data, archive->len, &cli.err))
		die("%s: %s", name, cli.err.text);
}

/* The locks last until this process ends, so that no daemon starts on half a node. */
static void exclude_daemons(void)
{
	struct folder authority;
	int ret;

	if (!nl_open(&cli.nl) && !nl_get_node(&cli.nl) &&
	    nl_has(&cli.nl.reply, HORNET_A_NODE_RUNNING))
		die("a node is running here; end it first, with \"hornet%s %s\"",
		    cli.layout.option, cli.layout.systemd ? "down" : "stop");
	ret = control_lock(&cli.layout, &cli.err);
	if (ret == -EWOULDBLOCK)
		die("hornetd is running; end it first");
	check(ret);
	if (!folder_open(&authority, cli.layout.authority, &cli.err) &&
	    flock(authority.fd, LOCK_EX | LOCK_NB))
		die("hornet-dir is running; end it first");
}

static bool has_files(const char *path)
{
	struct folder folder;
	int ret = folder_open(&folder, path, &cli.err);
	bool found;

	if (ret == -ENOENT)
		return false;
	check(ret);
	found = !folder_is_empty(&folder);
	folder_close(&folder);
	return found;
}

/* The state folder also holds other namespaces' nodes, and whatever the operator put there. */
static int is_of_node(const struct dirent *entry)
{
	return backup_mode(PLACE_STATE, entry->d_name) || !strcmp(entry->d_name, SEAL_FILE);
}

static void move_into(const struct folder *aside, const struct folder *state, const char *name)
{
	if (renameat(state->fd, name, aside->fd, name) && errno != ENOENT)
		die("cannot move %s/%s to %s: %s", state->path, name, aside->path, strerror(errno));
}

static void set_aside(const struct folder *state, struct dirent **entries, int count,
		      struct folder *aside)
{
	char path[LAYOUT_PATH_MAX + sizeof("/replaced-XXXXXX")];
	struct bytes text = {};
	int ret = file_load(NULL, cli.layout.config, BACKUP_MAX, &text, &cli.err);

	if (ret != -ENOENT)
		check(ret);
	snprintf(path, sizeof(path), "%s/replaced-XXXXXX", cli.layout.state);
	if (!mkdtemp(path))
		die("%s: %s", cli.layout.state, strerror(errno));
	check(folder_open(aside, path, &cli.err));
	/* A copy, since /etc may be another file system. */
	if (!ret) {
		check(file_write(aside, LAYOUT_CONFIG_NAME, text.data, text.len, 0644, &cli.err));
		if (unlink(cli.layout.config))
			die("%s: %s", cli.layout.config, strerror(errno));
	}
	bytes_free(&text);
	for (int i = 0; i < count; i++)
		move_into(aside, state, entries[i]->d_name);
	move_into(aside, state, basename(cli.layout.daemon_state));
	move_into(aside, state, basename(cli.layout.authority));
	if (fsync(aside->fd))
		die("%s: %s", path, strerror(errno));
}

static bool is_authority(void)
{
	struct backup_file file;

	return backup_find(&backup, PLACE_AUTHORITY, AUTHORITY_KEY_FILE, &file);
}

/* @aside gets a path if there was a node. */
static void make_room(bool replace, struct folder *aside)
{
	struct dirent **entries;
	struct folder state;
	bool occupied;
	int count;

	make_folder(&state, cli.layout.state, NULL);
	count = scandirat(state.fd, ".", &entries, is_of_node, NULL);
	if (count < 0)
		die("%s: %s", state.path, strerror(errno));
	occupied = count || !access(cli.layout.config, F_OK) ||
		   has_files(cli.layout.daemon_state) || has_files(cli.layout.authority);
	if (occupied && !replace)
		die("there is a node here already; add \"replace\" to set it aside in %s",
		    state.path);
	/* Making a user can fail too. */
	find_user(config.user);
	if (is_authority())
		find_user(config.authority_user);
	if (occupied)
		set_aside(&state, entries, count, aside);
	while (count)
		free(entries[--count]);
	free((void *)entries);
	folder_close(&state);
}

static const char *descriptors_path(void)
{
	return *config.descriptors ? config.descriptors : cli.layout.descriptors;
}

/* Each file goes to its folder's owner, who is found by name on this machine. */
static void unpack(enum place place, const char *path, const char *owner)
{
	struct reader files = backup.files;
	struct backup_file file;
	struct folder folder;

	make_folder(&folder, path, owner ? find_user(owner) : NULL);
	if (place == PLACE_AUTHORITY && fchmod(folder.fd, 0700))
		die("%s: %s", path, strerror(errno));
	/* Only descriptors can be there already, and those may be newer. */
	while (backup_next(&files, &file))
		if (file.place == place && !file_exists(&folder, file.name) &&
		    file_write(&folder, file.name, file.data, file.len,
			       backup_mode(place, file.name), &cli.err))
			die("%s; put that right, and restore again with \"replace\"", cli.err.text);
	folder_close(&folder);
}

/* Others take a descriptor only if it is later than the one that they have. */
static s64 publishing_time(void)
{
	struct descriptor_blob blob;
	struct descriptor old;
	struct folder daemon;
	s64 now = cli_time();

	check(folder_open(&daemon, cli.layout.daemon_state, &cli.err));
	if (!descriptor_read(&daemon, OWN_DESCRIPTOR_FILE, &blob, &old, &cli.err) &&
	    old.published < now + PUBLISHED_LEAD)
		now = MAX(now, old.published + 1);
	folder_close(&daemon);
	return now;
}

static __printf(2, 3) void note(const char *code, const char *format, ...)
{
	struct error text;
	va_list args;

	va_start(args, format);
	vsnprintf(text.text, sizeof(text.text), format, args);
	va_end(args);
	out_object(NULL);
	out_string("code", NULL, code);
	out_string("text", "Note: %s.\n", text.text);
	out_end();
}

static bool is_local(union endpoint endpoint)
{
	int fd = socket(endpoint.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool local;

	if (fd < 0)
		return false;
	endpoint_set_port(&endpoint, 0);
	local = !bind(fd, &endpoint.any, endpoint_size(&endpoint));
	close(fd);
	return local;
}

static void note_seat(void)
{
	const struct seat *seat = charter_seat(&cli_network()->charter, backup.identity);
	struct seat moved;

	if (!seat)
		return;
	/* They ask through HORNET, with the onion keys in the consensus that they have. */
	if (cli_network()->charter.seat_count == 1)
		note("only_authority", "clients know only this authority's old onion keys; %s %s",
		     "until their consensus runs out, each needs",
		     "\"hornet directory update direct\"");
	moved = *seat;
	for (unsigned int i = config.address_count; i--;)
		seat_set_address(&moved, &config.addresses[i]);
	if (memcmp(&moved, seat, sizeof(moved)) != 0)
		note("seat", "the charter has this authority at %s, and nodes call it there; %s",
		     seat_text(seat).s, "bring that address along, or add a new authority");
}

static void report(const struct relocation *move, const struct folder *aside)
{
	const char *option = cli.layout.option;

	out_object(NULL);
	out_string("identity", "This node is %s,\n", identity_text(backup.identity).s);
	out_date("time", "as it was at %s.\n", backup.time);
	out_roles(NULL, config.roles);
	out_flag("authority", NULL, is_authority());
	if (*aside->path)
		out_string("replaced", "The node that was here is in %s. Delete that soon.\n",
			   aside->path);
	out_array("notes");
	for (unsigned int i = 0; i < move->left_count; i++)
		note("setting", "\"%s\" was for the old machine, and is now a comment",
		     move->left[i]);
	for (unsigned int i = 0; config.roles && i < config.address_count; i++)
		if (!is_local(config.addresses[i]))
			note("address", "%s is not this host's; unless it leads here, change \"address\"",
			     endpoint_text(&config.addresses[i]).s);
	if (move->has_ids)
		note("ids", "[server] gives users or groups by number; check who has those here");
	if (backup.sealed)
		note("sealed", "the keys were sealed, and are not now; run \"hornet%s key seal\"",
		     option);
	note_seat();
	out_end();
	out_text("Stop the old node for good. Then run \"%s\".\n", cli.layout.start);
	if (is_authority() && !cli.layout.systemd)
		out_text("Then run \"hornet-dir%s --daemon\".\n", option);
	if (config.roles && !network_joined(cli_network()))
		out_text("Its onion keys are new, so give other nodes its new descriptor.\n");
	out_end();
}

static void restore(char **args)
{
	struct relocation move = {};
	struct bytes archive = {};
	const char *path = *args;
	struct folder aside = {};
	struct backup_file file;
	bool replace = false;
	char *text;

	if (!path)
		die_usage("name a file, or - for standard input");
	for (args++; *args;) {
		const char *key = *args;

		if (take_flag(&args, "replace"))
			replace = true;
		else if (!relocation_takes(key))
			no_more(args);
		else if (relocation_set(&move, key, take(&args, key), &cli.err))
			die_usage("%s", cli.err.text);
	}
	need_root();
	load(path, &archive);
	backup_find(&backup, PLACE_CONFIG, LAYOUT_CONFIG_NAME, &file);
	check(relocation_apply(&move, "the backup's " LAYOUT_CONFIG_NAME, (const char *)file.data,
			       file.len, &config, &text, &cli.err));

	exclude_daemons();
	make_room(replace, &aside);
	unpack(PLACE_STATE, cli.layout.state, NULL);
	unpack(PLACE_DAEMON, cli.layout.daemon_state, config.user);
	if (is_authority())
		unpack(PLACE_AUTHORITY, cli.layout.authority, config.authority_user);
	unpack(PLACE_DESCRIPTORS, descriptors_path(), config.user);
	init_complete(&config, text, publishing_time());
	report(&move, &aside);
	free(text);
	secret_free(&archive);
}

const struct object restore_object = {
	.name = "restore",
	.summary = "make this machine the node that a backup holds",
	.usage = "Usage: hornet restore FILE [replace] [address ADDRESS[:PORT]]... [port PORT]\n"
		 "                      [listen ADDRESS]... [descriptors FOLDER] [user NAME]\n"
		 "\n"
		 "It makes fresh onion keys. With - as FILE it reads standard input. Settings that\n"
		 "are given take the place of the backup's. No node may be running, and one that\n"
		 "is set up here needs \"replace\", which moves its files aside.\n",
	.commands = { { NULL, restore } },
};
