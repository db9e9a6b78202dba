/* SPDX-License-Identifier: GPL-2.0 */
/* Where the files of a namespace's node are. */
#ifndef HORNET_COMMON_LAYOUT_H
#define HORNET_COMMON_LAYOUT_H

#include <limits.h>

#include "util.h"

#define LAYOUT_CONFIG_ROOT	"/etc/hornet"
#define LAYOUT_CONFIG_NAME	"hornet.conf"
#define LAYOUT_SOCKET_NAME	"control"
#define LAYOUT_HTTP_NAME	"http"
#define LAYOUT_LOCK_NAME	"lock"

#define LAYOUT_PATH_MAX		(NAME_MAX + 64)

struct layout {
	char netns[NAME_MAX + 1];		/* empty if it has no name */
	char option[NAME_MAX + 8];		/* " -n NAME" or nothing, for advice */
	bool systemd;				/* it runs here, and its units serve this node */
	char start[NAME_MAX + 32];		/* the command that starts hornetd, for advice */
	char config_folder[LAYOUT_PATH_MAX];
	char config[LAYOUT_PATH_MAX];
	char state[LAYOUT_PATH_MAX];		/* root's */
	char daemon_state[LAYOUT_PATH_MAX];	/* hornetd's */
	char authority[LAYOUT_PATH_MAX];	/* hornet-dir's */
	char descriptors[LAYOUT_PATH_MAX];	/* unless the configuration says otherwise */
	char run[LAYOUT_PATH_MAX];
};

/* Enter the namespace @netns or, with NULL, find the name of the present one. */
int layout_init(struct layout *layout, const char *netns, struct error *err);

#endif
