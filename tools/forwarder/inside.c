// SPDX-License-Identifier: GPL-2.0
/*
 * The private namespace in which IP packets for hidden services and for the resolver
 * end. Nothing else listens there, so nothing else of the host can be reached. A small
 * process stays in it, and makes the forwarder's sockets.
 */
#include <fcntl.h>
#include <sched.h>

#include "common/device.h"
#include "common/launch.h"
#include "common/pass.h"
#include "common/sandbox.h"
#include "forwarder.h"

#define INSIDE_DEVICE	"hornet-inside"

struct order {
	int family, type;
};

static int furnish(struct error *err)
{
	struct device_settings settings = { .pool = INSIDE_POOL, .resolver = true };
	static struct nl home, own;
	int ret, netns;

	if (nl_open_route(&home))
		return error_set(err, -EIO, "%s", home.err.text);
	if (unshare(CLONE_NEWNET))
		return error_errno(err, "cannot make a network namespace");
	netns = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	if (netns < 0)
		return error_errno(err, "/proc/self/ns/net");
	ret = device_create(&home, INSIDE_DEVICE, netns, &settings);
	nl_close(&home);
	close(netns);
	if (ret)
		return error_set(err, ret, "cannot make a device: %s", home.err.text);
	ret = nl_open_route(&own) ?: device_raise(&own, "lo") ?:
	      device_configure(&own, INSIDE_DEVICE, ROUTES_SERVED, &settings.pool);
	nl_close(&own);
	if (ret)
		return error_set(err, ret, "cannot set its device up: %s", own.err.text);
	/* A shared limit on errors would link services, and timestamps show the clock's drift. */
	sysctl_set("ipv6/icmp/ratemask", "\n", err);
	return sysctl_set("ipv4/icmp_ratemask", "0", err) ?:
	       sysctl_set("ipv4/tcp_timestamps", "0", err) ?:
	       sysctl_set("ipv4/ip_unprivileged_port_start", "0", err);
}

static _Noreturn void keep(const char *user, int channel)
{
	struct error err = {};
	struct order order;
	int ret;

	child_detach(channel);
	ret = furnish(&err) ?: sandbox_enter(user, SANDBOX_NETWORK | SANDBOX_SERVER, &err);
	send(CHILD_CHANNEL, &err, ret ? sizeof(err) : 1, 0);

	while (!ret && recv(CHILD_CHANNEL, &order, sizeof(order), 0) == sizeof(order)) {
		int fd = open_socket(order.family, order.type), error = errno;

		pass_send(CHILD_CHANNEL, &error, sizeof(error), fd, 0);
		if (fd >= 0)
			close(fd);
	}
	_exit(0);
}

int inside_fork(const char *user, struct error *err)
{
	int channel = -1;
	pid_t pid = child_fork(&channel, err);

	if (pid < 0)
		return pid;
	if (!pid)
		keep(user, channel);
	error_format(err, "cannot start a process");
	if (recv(channel, err, sizeof(*err), 0) == 1)
		return channel;
	close(channel);
	return -ECHILD;
}

int inside_socket(int family, int type)
{
	struct order order = { family, type };
	int fd = -1, error = ECHILD;

	if (send(FORWARDER_INSIDE, &order, sizeof(order), MSG_NOSIGNAL) > 0)
		pass_receive(FORWARDER_INSIDE, &error, sizeof(error), &fd, 0);
	errno = error;
	return fd;
}
