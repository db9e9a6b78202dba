// SPDX-License-Identifier: GPL-2.0
/*
 * The parent that talks to charon and makes devices, which only root may do. It takes
 * requests of one size from the sandbox and answers with its trouble, if any. To
 * whoever started hornetd it stands for the child: it passes on signals, and the status.
 */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/launch.h"
#include "common/pass.h"
#include "common/sandbox.h"
#include "daemon.h"

#define CHANNEL		(STDERR_FILENO + 1)
#define DEVICES		(STDERR_FILENO + 2)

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

/* Likewise. */
static int take_device_requests(void)
{
	struct warden_request request;
	struct warden_reply reply;
	ssize_t len;
	int caller;

	while ((len = pass_receive(DEVICES, &request, sizeof(request), &caller,
				   MSG_DONTWAIT | MSG_TRUNC))) {
		if (len < 0)
			return errno == EAGAIN ? 1 : errno == ECONNRESET ? 0 : -errno;
		if (len != sizeof(request))
			return -EBADMSG;
		warden_handle(&request, caller, &reply);
		send(DEVICES, &reply, sizeof(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
	}
	return 0;
}

/* Without IPsec there is no @keeper. */
static int take_all(struct keeper *keeper, bool devices)
{
	int first = devices ? take_device_requests() : 1;
	int second = keeper ? take_requests(keeper) : 1;

	return MIN(first, second);
}

static void serve(struct keeper *keeper, bool devices)
{
	struct pollfd channels[] = {
		{ .fd = keeper ? CHANNEL : -1, .events = POLLIN },
		{ .fd = devices ? DEVICES : -1, .events = POLLIN },
	};
	struct error told = {};
	int ret;

	while ((ret = take_all(keeper, devices)) > 0) {
		int timeout = keeper ? keeper_work(keeper) : -1;

		if (keeper && strcmp(told.text, keeper->trouble.text) != 0 &&
		    send(CHANNEL, &keeper->trouble, sizeof(told), MSG_DONTWAIT | MSG_NOSIGNAL) > 0)
			told = keeper->trouble;
		poll(channels, ARRAY_SIZE(channels), timeout);
	}
	warden_close();
	/* The child's last request may have been to clean up. */
	if (keeper && !ret && !keeper->table.self.port)
		keeper_work(keeper);
}

static _Noreturn void be_parent(const struct daemon *daemon, struct keeper *keeper,
				const int channels[2], bool background, const sigset_t *mask)
{
	const struct sigaction pass = { .sa_handler = pass_signal, .sa_flags = SA_RESTART };
	bool devices = daemon->gateway.on;
	struct error err;
	int status;

	/* Above all the lock and the netlink sockets must go, which stand for the child. */
	dup2(channels[0], CHANNEL);
	dup2(channels[1], DEVICES);
	closefrom(DEVICES + 1);
	for (size_t i = 0; i < ARRAY_SIZE(passed_signals); i++)
		sigaction(passed_signals[i], &pass, NULL);
	sigprocmask(SIG_SETMASK, mask, NULL);

	if ((background && stdio_to_null()) || chdir("/") ||
	    (devices && warden_open(daemon->config.roles & ROLE_RELAY, &err)) ||
	    sandbox_enter_parent(devices, &err))
		kill(child, SIGKILL);
	else
		serve(keeper, devices);
	/* If the child is still there, this ends it. */
	close(CHANNEL);
	close(DEVICES);
	if (keeper)
		explicit_bzero(&keeper->table.self, sizeof(keeper->table.self));
	if (waitpid(child, &status, 0) < 0)
		_exit(1);
	_exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

int parent_fork(struct daemon *daemon, bool ipsec, bool background, struct error *err)
{
	static struct keeper keeper = { .vici.fd = -1 };
	int for_ipsec[2], for_devices[2], ret;
	sigset_t passed, mask;

	keeper.socket = daemon->config.charon_socket;
	ret = ipsec ? template_load(&keeper.template, err) : 0;
	if (ret)
		return ret;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, for_ipsec) ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, for_devices))
		return error_errno(err, "socketpair");
	sigemptyset(&passed);
	for (size_t i = 0; i < ARRAY_SIZE(passed_signals); i++)
		sigaddset(&passed, passed_signals[i]);
	sigprocmask(SIG_BLOCK, &passed, &mask);
	child = fork();
	if (child > 0)
		be_parent(daemon, ipsec ? &keeper : NULL, (int[]) { for_ipsec[0], for_devices[0] },
			  background, &mask);
	ret = child ? error_errno(err, "fork") : 0;
	sigprocmask(SIG_SETMASK, &mask, NULL);
	close(for_ipsec[0]);
	close(for_devices[0]);
	daemon->ipsec.channel = ipsec ? for_ipsec[1] : -1;
	daemon->gateway.channel = for_devices[1];
	return ret;
}
