/* SPDX-License-Identifier: GPL-2.0 */
/* How a daemon starts. The four steps are called in the order given. */
#ifndef HORNET_COMMON_LAUNCH_H
#define HORNET_COMMON_LAUNCH_H

#include <unistd.h>

#include "layout.h"

/* The caller fills in the first two. */
struct launch {
	const char *program, *summary;
	const char *netns, *log, *pid_file;
	bool background;
	bool supervised;	/* by systemd */
	int ready;		/* the pipe to whoever waits, in the foreground or for systemd */
};

/* Exits after help, the version or bad usage. */
void launch_parse(struct launch *launch, int argc, char **argv);
/* Enter the namespace and go to the background. What needs root comes after this. */
int launch_begin(struct launch *launch, struct layout *layout, struct error *err);
/* Unseal, open the log, and enter the sandbox with these SANDBOX_* @rights. */
int launch_confine(const struct launch *launch, const char *user, unsigned int rights,
		   struct error *err);
int launch_ready(const struct launch *launch, struct error *err);

int stdio_to_null(void);

#define CHILD_CHANNEL	(STDERR_FILENO + 1)

/* As fork(), but a failure is a negative errno. Each side gets its end of a socket pair. */
pid_t child_fork(int *channel, struct error *err);
/* Keep only @channel, as CHILD_CHANNEL, and leave signals to the parent. It exits if it fails. */
void child_detach(int channel);

#endif
