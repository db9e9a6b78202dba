// SPDX-License-Identifier: GPL-2.0
/*
 * The parent that talks to charon, which only root may do. It takes requests of
 * one size from the sandbox and answers with its present trouble, if any. To
 * whoever started hornetd it stands for the child: it passes on signals, and the status.
 */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/launch.h"
#include "common/sandbox.h"
#include "daemon.h"

#define CHANNEL		(STDERR_FILENO + 1)

static const int passed_signals[] = { SIGHUP, SIGINT, SIGTERM };
static pid_t child;

static void pass_signal(int signal)
{
	int saved = errno;

	kill(child, signal);
	errno = saved;
}

/* Returns 1 while the child is there, 0 once it has gone, or a negative errno. */
static int take_requests(struct keeper *keeper)
{
	struct keeper_request request;
	ssize_t len;

	while ((len = recv(CHANNEL, &request, sizeof(request), MSG_DONTWAIT | MSG_TRUNC))) {
		bool ok;

		/* A child that left a report unread gives one reset before its last requests. */
		if (len < 0 && errno == ECONNRESET)
			continue;
		if (len < 0)
			return errno == EAGAIN ? 1 : -errno;
		ok = len == sizeof(request) && keeper_handle(keeper, &request);
		explicit_bzero(&request, sizeof(request));
		if (!ok)
			return -EBADMSG;
	}
	return 0;
}

static void serve(struct keeper *keeper)
{
	struct error told = {};
	int ret;

	while ((ret = take_requests(keeper)) > 0) {
		int timeout = keeper_work(keeper);

		if (strcmp(told.text, keeper->trouble.text) != 0 &&
		    send(CHANNEL, &keeper->trouble, sizeof(told), MSG_DONTWAIT | MSG_NOSIGNAL) > 0)
			told = keeper->trouble;
		poll(&(struct pollfd) { .fd = CHANNEL, .events = POLLIN }, 1, timeout);
	}
	/* The child's last request may have been to clean up. */
	if (!ret && !keeper->table.self.port)
		keeper_work(keeper);
}

static _Noreturn void be_parent(struct keeper *keeper, int channel, bool background,
				const sigset_t *mask)
{
	const struct sigaction pass = { .sa_handler = pass_signal, .sa_flags = SA_RESTART };
	struct error err;
	int status;

	/* Above all the lock and the netlink sockets, which stand for the child. */
	dup2(channel, CHANNEL);
	closefrom(CHANNEL + 1);
	for (size_t i = 0; i < ARRAY_SIZE(passed_signals); i++)
		sigaction(passed_signals[i], &pass, NULL);
	sigprocmask(SIG_SETMASK, mask, NULL);

	if ((background && stdio_to_null()) || chdir("/") || sandbox_enter_parent(&err))
		kill(child, SIGKILL);
	else
		serve(keeper);
	/* If the child is still there, this ends it. */
	close(CHANNEL);
	explicit_bzero(&keeper->table.self, sizeof(keeper->table.self));
	if (waitpid(child, &status, 0) < 0)
		_exit(1);
	_exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

int parent_fork(const struct config *config, bool background, struct error *err)
{
	static struct keeper keeper = { .vici.fd = -1 };
	sigset_t passed, mask;
	int ends[2], ret;

	keeper.socket = config->charon_socket;
	ret = template_load(&keeper.template, err);
	if (ret)
		return ret;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return error_errno(err, "socketpair");

	sigemptyset(&passed);
	for (size_t i = 0; i < ARRAY_SIZE(passed_signals); i++)
		sigaddset(&passed, passed_signals[i]);
	sigprocmask(SIG_BLOCK, &passed, &mask);
	child = fork();
	if (child > 0)
		be_parent(&keeper, ends[0], background, &mask);
	ret = child ? error_errno(err, "fork") : ends[1];
	sigprocmask(SIG_SETMASK, &mask, NULL);
	close(ends[0]);
	return ret;
}
