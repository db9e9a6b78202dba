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

/* The channels. The first two lead to keepers, of which either may be absent. */
enum { CIRCUITS, ACCESS, KEEPERS, DEVICES = KEEPERS, CHANNELS };

#define FD(channel)	(STDERR_FILENO + 1 + (channel))

static const int passed_signals[] = { SIGHUP, SIGINT, SIGTERM };
static struct keeper *keepers[KEEPERS];
static pid_t child;

static void pass_signal(int signal)
{
	int saved = errno;

	kill(child, signal);
	errno = saved;
}

/* Returns 1 while the child is there, 0 once it has gone, or a negative errno. */
static int take_requests(struct keeper *keeper, int fd)
{
	struct keeper_request request;
	ssize_t len;

	while ((len = recv(fd, &request, sizeof(request), MSG_DONTWAIT | MSG_TRUNC))) {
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

	while ((len = pass_receive(FD(DEVICES), &request, sizeof(request), &caller,
				   MSG_DONTWAIT | MSG_TRUNC))) {
		if (len < 0)
			return errno == EAGAIN ? 1 : errno == ECONNRESET ? 0 : -errno;
		if (len != sizeof(request))
			return -EBADMSG;
		warden_handle(&request, caller, &reply);
		send(FD(DEVICES), &reply, sizeof(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
	}
	return 0;
}

static int take_all(bool devices)
{
	int ret = devices ? take_device_requests() : 1;

	for (int i = 0; i < KEEPERS; i++) {
		int taken = keepers[i] ? take_requests(keepers[i], FD(i)) : 1;

		ret = MIN(ret, taken);
	}
	return ret;
}

/* Returns the milliseconds until a keeper has more to do, or -1. */
static int work(struct error told[KEEPERS])
{
	int timeout = -1;

	for (int i = 0; i < KEEPERS; i++) {
		struct keeper *keeper = keepers[i];
		int wait = keeper ? keeper_work(keeper) : -1;

		if (timeout < 0 || (wait >= 0 && wait < timeout))
			timeout = wait;
		if (keeper && strcmp(told[i].text, keeper->trouble.text) != 0 &&
		    send(FD(i), &keeper->trouble, sizeof(told[i]), MSG_DONTWAIT | MSG_NOSIGNAL) > 0)
			told[i] = keeper->trouble;
	}
	return timeout;
}

static void serve(bool devices)
{
	struct pollfd channels[] = {
		{ .fd = keepers[CIRCUITS] ? FD(CIRCUITS) : -1, .events = POLLIN },
		{ .fd = keepers[ACCESS] ? FD(ACCESS) : -1, .events = POLLIN },
		{ .fd = devices ? FD(DEVICES) : -1, .events = POLLIN },
	};
	struct error told[KEEPERS] = {};
	int ret;

	while ((ret = take_all(devices)) > 0)
		poll(channels, ARRAY_SIZE(channels), work(told));
	warden_close();
	/* The child's last request may have been to clean up. */
	for (int i = 0; !ret && i < KEEPERS; i++)
		if (keepers[i] && !keepers[i]->table.self.port)
			keeper_work(keepers[i]);
}

static _Noreturn void be_parent(const struct daemon *daemon, int pairs[CHANNELS][2],
				bool background, const sigset_t *mask)
{
	const struct sigaction pass = { .sa_handler = pass_signal, .sa_flags = SA_RESTART };
	bool devices = daemon->gateway.on;
	struct error err;
	int status;

	/* Above all the lock and the netlink sockets must go, which stand for the child. */
	for (int i = 0; i < CHANNELS; i++)
		dup2(pairs[i][0], FD(i));
	closefrom(FD(CHANNELS));
	for (size_t i = 0; i < ARRAY_SIZE(passed_signals); i++)
		sigaction(passed_signals[i], &pass, NULL);
	sigprocmask(SIG_SETMASK, mask, NULL);

	if ((background && stdio_to_null()) || chdir("/") ||
	    (devices && warden_open(daemon->config.roles & ROLE_RELAY, &err)) ||
	    sandbox_enter_parent(devices, &err))
		kill(child, SIGKILL);
	else
		serve(devices);
	/* If the child is still there, this ends it. */
	for (int i = 0; i < CHANNELS; i++)
		close(FD(i));
	for (int i = 0; i < KEEPERS; i++)
		if (keepers[i])
			explicit_bzero(&keepers[i]->table.self, sizeof(keepers[i]->table.self));
	if (waitpid(child, &status, 0) < 0)
		_exit(1);
	_exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static int add_keeper(const struct daemon *daemon, int channel, enum connection_kind kind,
		      struct error *err)
{
	static struct keeper room[KEEPERS];

	keepers[channel] = &room[channel];
	room[channel].vici.fd = -1;
	room[channel].socket = daemon->config.charon_socket;
	return template_load(&room[channel].template, kind, err);
}

int parent_fork(struct daemon *daemon, bool ipsec, bool background, struct error *err)
{
	u32 ota_role = daemon->ota.ipsec_role;
	int pairs[CHANNELS][2], ret = 0;
	sigset_t passed, mask;

	if (ipsec)
		ret = add_keeper(daemon, CIRCUITS, CONNECTION_CIRCUITS, err);
	if (!ret && ota_role)
		ret = add_keeper(daemon, ACCESS, ota_role == HORNET_OTA_ROLE_HOST ?
				 CONNECTION_HOST : CONNECTION_ROUTER, err);
	if (ret)
		return ret;
	for (int i = 0; i < CHANNELS; i++)
		if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pairs[i]))
			return error_errno(err, "socketpair");
	sigemptyset(&passed);
	for (size_t i = 0; i < ARRAY_SIZE(passed_signals); i++)
		sigaddset(&passed, passed_signals[i]);
	sigprocmask(SIG_BLOCK, &passed, &mask);
	child = fork();
	if (child > 0)
		be_parent(daemon, pairs, background, &mask);
	ret = child ? error_errno(err, "fork") : 0;
	sigprocmask(SIG_SETMASK, &mask, NULL);
	for (int i = 0; i < CHANNELS; i++)
		close(pairs[i][0]);
	daemon->ipsec.channel = ipsec ? pairs[CIRCUITS][1] : -1;
	daemon->ota.ipsec.channel = ota_role ? pairs[ACCESS][1] : -1;
	daemon->gateway.channel = pairs[DEVICES][1];
	return ret;
}
