// SPDX-License-Identifier: GPL-2.0
/* Runs a program in namespaces whose only way out is a HORNET device. */
#include <fcntl.h>
#include <glob.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"
#include "common/device.h"

/* As env and timeout do, so that these differ from most programs' own. */
#define EXIT_SETUP		125
#define EXIT_CANNOT_RUN		126
#define EXIT_NOT_FOUND		127

#define SCRATCH			"/run/cover"

static int write_file(const char *path, int flags, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC | flags, 0644);
	int ret = fd < 0 || write(fd, text, strlen(text)) < 0 ? error_errno(&cli.err, path) : 0;

	if (fd >= 0)
		close(fd);
	return ret;
}

static int map_id(const char *path, unsigned int id)
{
	struct text line;

	snprintf(line.s, sizeof(line.s), "%u %u 1\n", id, id);
	return write_file(path, 0, line.s);
}

static int make_namespaces(void)
{
	uid_t uid = geteuid();
	gid_t gid = getegid();
	int ret;

	ret = unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET) ? error_errno(&cli.err, "unshare") :
	      write_file("/proc/self/setgroups", 0, "deny") ?: map_id("/proc/self/uid_map", uid) ?:
	      map_id("/proc/self/gid_map", gid);
	if (ret)
		error_prefix(&cli.err, "user namespaces are off or used up on this host; see %s",
			     "the sysctls user.max_user_namespaces and kernel.*unprivileged_userns*");
	return ret;
}

static int get_device(const char *paths, struct pool *pool)
{
	struct text group;
	json_t *result;
	int ret;

	/* The device goes to the namespace that the connection comes from. */
	ret = control_ask(&cli.layout, "device", json_pack("{ss*}", "paths", paths), &result,
			  &cli.err);
	json_decref(result);
	if (ret)
		return ret;
	ret = nl_open_route(&cli.nl) ?: device_raise(&cli.nl, "lo") ?:
	      device_configure(&cli.nl, DEVICE_NAME, ROUTES_DEFAULT, pool);
	if (ret)
		return error_set(&cli.err, ret, DEVICE_NAME ": %s", cli.nl.err.text);
	snprintf(group.s, sizeof(group.s), "%u %u", getegid(), getegid());
	return sysctl_set("ipv4/ping_group_range", group.s, &cli.err) ?:
	       sysctl_set("ipv4/tcp_timestamps", "0", &cli.err);
}

/* On @path itself, which is often a link into /run. */
static int cover(const char *path, const char *text)
{
	int ret = write_file(SCRATCH, O_CREAT | O_EXCL, text);
	int tree = ret ? -1 : open_tree(AT_FDCWD, SCRATCH, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

	if (!ret && (tree < 0 || move_mount(tree, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH)))
		ret = error_errno(&cli.err, path);
	if (tree >= 0)
		close(tree);
	unlink(SCRATCH);
	return ret;
}

/* The first line for a database counts in some C libraries, and the last in others. */
static int cover_name_services(void)
{
	static const char path[] = "/etc/nsswitch.conf", hosts[] = "hosts: files dns\n";
	static char old[STORE_FILE_MAX], new[sizeof(old) + sizeof(hosts)];
	ssize_t len = file_read(NULL, path, old, sizeof(old), &cli.err);
	char *rest = old, *line, *end = stpcpy(new, hosts);

	if (len < 0)
		return len == -ENOENT ? 0 : (int)len;
	while ((line = strsep(&rest, "\n")))
		if (strncasecmp(line + strspn(line, " \t"), "hosts", strlen("hosts")) != 0)
			end = stpcpy(stpcpy(end, line), "\n");
	return cover(path, new);
}

/* Without a search list, the host's own domain would be tried. */
static int cover_resolver(struct pool pool)
{
	union endpoint resolver = pool_endpoint(pool, AF_INET, HORNET_HOST_RESOLVER, 0);
	struct text text;

	snprintf(text.s, sizeof(text.s), "nameserver %.16s\nsearch .\noptions timeout:21\n",
		 endpoint_text(&resolver).s);
	unsetenv("HOSTALIASES");
	unsetenv("LOCALDOMAIN");
	unsetenv("RES_OPTIONS");
	return cover("/etc/resolv.conf", text.s);
}

/* ssh refuses included files unless they are root's or the user's, and here root is nobody. */
static void cover_ssh_settings(void)
{
	static char text[STORE_FILE_MAX];
	glob_t found;

	if (glob("/etc/ssh/ssh_config.d/*", 0, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (file_read(NULL, found.gl_pathv[i], text, sizeof(text), &cli.err) >= 0)
			cover(found.gl_pathv[i], text);
	globfree(&found);
}

static int hide(const char *path)
{
	struct stat info;

	if (lstat(path, &info) || !S_ISDIR(info.st_mode))
		return 0;
	return mount("none", path, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") ?
	       error_errno(&cli.err, path) : 0;
}

/* Or root could take the covers off. The one that is left is for a ping that asks for it. */
static int give_up_capabilities(void)
{
	for (int cap = 0; prctl(PR_CAPBSET_READ, cap) >= 0; cap++)
		if (cap != CAP_NET_RAW && prctl(PR_CAPBSET_DROP, cap))
			return error_errno(&cli.err, "cannot drop capabilities");
	return prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED) ?
	       error_errno(&cli.err, "cannot drop capabilities") : 0;
}

static _Noreturn void fail(int status)
{
	fprintf(stderr, "hornet: %s\n", cli.err.text);
	exit(status);
}

static void become(char **args)
{
	const char *paths = take(&args, "--paths");
	struct pool pool;

	if (paths && paths_mode_parse(paths, &cli.err) < 0)
		die_usage("%s", cli.err.text);
	if (!take_flag(&args, "--") && *args && **args == '-')
		die_usage("unknown option \"%s\"", *args);
	if (!*args)
		die_usage("which command?");
	if (make_namespaces() || get_device(paths, &pool) || hide("/run") || hide("/var/run") ||
	    cover_resolver(pool) || cover_name_services())
		fail(EXIT_SETUP);
	cover_ssh_settings();
	if (give_up_capabilities())
		fail(EXIT_SETUP);
	umask(cli.umask);
	execvp(*args, args);
	fail(error_errno(&cli.err, *args) == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

const struct object exec_object = {
	.name = "exec",
	.summary = "run a program whose only way out is HORNET",
	.usage = "Usage: hornet exec [--paths single|pool|packet] [--] COMMAND [ARGUMENT]...\n"
		 "\n"
		 "It reaches NAME.anon, and the Internet through an exit. It runs as you, with a\n"
		 "network and a resolver of its own, and an empty /run.\n",
	.commands = { { NULL, become } },
};
