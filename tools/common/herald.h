/* SPDX-License-Identifier: GPL-2.0 */
/* Telling systemd that a daemon is ready, which the daemon cannot do from inside its sandbox. */
#ifndef HORNET_COMMON_HERALD_H
#define HORNET_COMMON_HERALD_H

#include "util.h"

/* Whether systemd started this process, and waits for it. */
bool herald_is_awaited(void);
/*
 * Start a process that reports readiness once a byte is written to the pipe that this returns.
 * It ends after that, or when the pipe is closed.
 */
int herald_fork(struct error *err);

#endif
