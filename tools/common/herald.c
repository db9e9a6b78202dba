// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "herald.h"

#define BARRIER_US	60000000

bool herald_is_awaited(void)
{
	return getenv("NOTIFY_SOCKET");
}

/* systemd finds the unit by the sender's cgroup, so the sender stays until it has been heard. */
static _Noreturn void be_herald(int news)
{
	char byte;

	_exit(read(news, &byte, 1) != 1 || sd_notify(0, "READY=1") <= 0 ||
	      sd_notify_barrier(0, BARRIER_US) <= 0);
}

int herald_fork(struct error *err)
{
	int ends[2], status;
	pid_t child;

	if (pipe2(ends, O_CLOEXEC))
		return error_errno(err, "pipe");
	child = fork();
	/* Twice, since the sandbox cannot wait for a child. */
	if (!child) {
		close(ends[1]);
		child = fork();
		if (!child)
			be_herald(ends[0]);
		_exit(child < 0);
	}
	close(ends[0]);
	if (child > 0 && waitpid(child, &status, 0) == child && !status)
		return ends[1];
	close(ends[1]);
	return error_set(err, -EAGAIN, "cannot start a process");
}
