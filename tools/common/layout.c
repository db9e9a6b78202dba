// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "layout.h"
#include "lib/internal.h"

#define NETNS_FOLDER	"/run/netns"

static bool same_file(const char *path, const struct stat *other)
{
	struct stat info;

	return !stat(path, &info) && info.st_dev == other->st_dev && info.st_ino == other->st_ino;
}

static int enter(const char *netns, struct error *err)
{
	char path[LAYOUT_PATH_MAX];
	struct stat own;
	int fd, ret = 0;

	if (!*netns || *netns == '.' || strchr(netns, '/') || strlen(netns) > NAME_MAX)
		return error_set(err, -EINVAL, "\"%s\" is not the name of a namespace", netns);
	snprintf(path, sizeof(path), NETNS_FOLDER "/%s", netns);

	/* Staying where one is needs no privilege. */
	if (!stat("/proc/self/ns/net", &own) && same_file(path, &own))
		return 0;

	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 && errno == ENOENT)
		return error_set(err, -ENOENT,
				 "there is no network namespace \"%s\"; see \"ip netns list\"",
				 netns);
	if (fd < 0)
		return error_errno(err, path);
	if (setns(fd, CLONE_NEWNET))
		ret = errno != EPERM ? error_errno(err, path) :
		      error_set(err, -EPERM, "entering a namespace needs root; try sudo");
	close(fd);
	return ret;
}

static void place(char path[LAYOUT_PATH_MAX], const char *root, const char *netns,
		  const char *tail)
{
	snprintf(path, LAYOUT_PATH_MAX, "%s%s%.*s%s", root, *netns ? "/netns/" : "", NAME_MAX,
		 netns, tail);
}

int layout_init(struct layout *layout, const char *netns, struct error *err)
{
	char name[NAME_MAX + 1];

	memset(layout, 0, sizeof(*layout));
	if (netns) {
		int ret = enter(netns, err);

		if (ret)
			return ret;
		snprintf(layout->netns, sizeof(layout->netns), "%s", netns);
	} else {
		hornet_netns_name(layout->netns);
	}

	memcpy(name, layout->netns, sizeof(name));
	if (*name)
		snprintf(layout->option, sizeof(layout->option), " -n %s", name);
	layout->systemd = !*name && sd_booted() > 0;
	if (layout->systemd)
		snprintf(layout->start, sizeof(layout->start), "hornet up");
	else
		snprintf(layout->start, sizeof(layout->start), "hornetd%s%s --daemon",
			 *name ? " -n " : "", name);
	place(layout->config_folder, "/etc", name, "/hornet");
	place(layout->config, "/etc", name, "/hornet/" LAYOUT_CONFIG_NAME);
	place(layout->state, "/var/lib/hornet", name, "");
	place(layout->daemon_state, "/var/lib/hornet", name, "/daemon");
	place(layout->authority, "/var/lib/hornet", name, "/authority");
	place(layout->descriptors, "/var/lib/hornet", name, "/descriptors");
	place(layout->run, "/run/hornet", name, "");
	return 0;
}
