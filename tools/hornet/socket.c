// SPDX-License-Identifier: GPL-2.0
/* What ping and cat share. */
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "cli.h"

static void resolve(const char *name, u8 identity[IDENTITY_LEN])
{
	const struct descriptor *node;

	if (!descriptor_name_valid(name, strlen(name))) {
		check(parse_identity(name, identity, &cli.err));
		return;
	}
	node = directory_find_name(cli_directory(), name, &cli.err);
	if (!node)
		die("%s", cli.err.text);
	memcpy(identity, descriptor_identity(node), IDENTITY_LEN);
}

static void parse_path(const char *text, struct relay_list *path)
{
	char *copy = strdup(text), *rest = copy;

	for (path->count = 0; rest; path->count++) {
		if (path->count == HORNET_MAX_RELAYS)
			die_usage("a path has at most %d relays", HORNET_MAX_RELAYS);
		resolve(strsep(&rest, ","), path->identities[path->count]);
	}
	if (!copy)
		die("out of memory");
	free(copy);
}

bool take_path_option(char ***args, struct socket_options *options)
{
	const char *value = take(args, "path-length");

	if (value) {
		options->path_length = (int)number_arg("path-length", value, 1, HORNET_MAX_RELAYS);
		return true;
	}
	value = take(args, "path");
	if (value)
		parse_path(value, &options->path);
	return value;
}

s64 seconds_arg(const char *name, const char *text)
{
	char *end;
	double seconds = strtod(text, &end);

	if (end == text || *end || !(seconds >= 0 && seconds <= DAY))
		die_usage("%s must be from 0 to %d seconds", name, (int)DAY);
	return (s64)(seconds * 1000);
}

int socket_open(const struct socket_options *options)
{
	int fd;

	need_node();
	fd = socket((int)nl_number(&cli.nl.reply, HORNET_A_NODE_FAMILY), SOCK_DGRAM | SOCK_CLOEXEC,
		    HORNET_PROTO_ONION);
	if (fd < 0)
		die("cannot open a socket: %s; a sandbox must allow the address family AF_ASH",
		    strerror(errno));
	if (options->path_length && setsockopt(fd, SOL_HORNET, HORNET_PATH_LENGTH,
					       &options->path_length, sizeof(options->path_length)))
		die("path-length: %s", strerror(errno));
	if (options->path.count && setsockopt(fd, SOL_HORNET, HORNET_PATH, options->path.identities,
					      options->path.count * IDENTITY_LEN))
		die("path: %s", strerror(errno));
	return fd;
}

void socket_connect(int fd, const char *name, u16 port)
{
	struct sockaddr_hornet address = {
		.shn_family = hornet_family(),
		.shn_port = htons(port),
		.shn_kind = HORNET_ADDR_IDENTITY,
	};

	resolve(name, address.shn_addr);
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)))
		socket_die(fd);
}

static const char *const advice[] = {
	[HORNET_REASON_NO_NODE] = "as root, run \"hornetd --daemon\"",
	[HORNET_REASON_NO_DAEMON] = "as root, run \"hornetd --daemon\"",
	[HORNET_REASON_NO_RELAYS] = "add relays with \"hornet descriptor import\"",
	[HORNET_REASON_NO_GUARD] = "see \"hornet guard\", and check the network and firewalls",
	[HORNET_REASON_BAD_PATH] = "name different relays from \"hornet descriptor list\"",
	[HORNET_REASON_CLOCK] = "set the clock; \"hornet status\" says more",
	[HORNET_REASON_NO_DESCRIPTOR] = "add it with \"hornet descriptor import\"",
	[HORNET_REASON_EXPIRED] = "add a new one with \"hornet descriptor import\"",
	[HORNET_REASON_NO_ANSWER] = "check \"hornet status\" on the relays and the destination",
	[HORNET_REASON_REFUSED] = "check the port, and that the destination has the role server",
	[HORNET_REASON_BUSY] = "try again later",
};

void socket_die(int fd)
{
	socklen_t len = sizeof(unsigned int);
	unsigned int reason = 0;
	int code = errno;

	getsockopt(fd, SOL_HORNET, HORNET_REASON, &reason, &len);
	if (!reason)
		die("%s", strerror(code));
	if (reason < ARRAY_SIZE(advice) && advice[reason])
		die("%s: %s; %s", strerror(code), hornet_reason_text((int)reason), advice[reason]);
	die("%s: %s", strerror(code), hornet_reason_text((int)reason));
}

bool socket_has_unsent(int fd)
{
	int bytes = 0;

	return !ioctl(fd, SIOCOUTQ, &bytes) && bytes;
}
