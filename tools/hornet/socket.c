// SPDX-License-Identifier: GPL-2.0
/* What the commands that open sockets share. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli.h"
#include "common/stream.h"
#include "lib/internal.h"

/* A command opens one kind of socket, and the advice depends on which. */
static bool uses_ota;

static void resolve(const char *name, u8 identity[IDENTITY_LEN])
{
	int ret = hornet_resolve(name, identity);

	if (ret == -ENOENT)
		die("nobody has the name \"%s\"%s", name,
		    network_joined(cli_network()) ? "" : ", since this node is in no network");
	if (ret == -ENETDOWN)
		die("hornetd is not running; as root, run \"hornetd%s --daemon\"",
		    cli.layout.option);
	if (ret)
		die("cannot look up \"%s\": too few authorities answer; see \"hornet directory\"",
		    name);
}

void node_identity(const char *name, u8 identity[IDENTITY_LEN])
{
	char registered[HORNET_NAME_MAX + 1];
	const struct descriptor *node;

	if (!hornet_name_parse(name, registered)) {
		resolve(name, identity);
		return;
	}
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
		node_identity(strsep(&rest, ","), path->identities[path->count]);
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

bool take_datagram_option(char ***args, struct socket_options *options)
{
	static const char *const names[] = {
		[HORNET_PATHS_SINGLE] = "single",
		[HORNET_PATHS_POOL] = "pool",
		[HORNET_PATHS_PACKET] = "packet",
	};
	const char *value = take(args, "paths") ?: take(args, "--paths");

	if (!value)
		return take_path_option(args, options);
	for (options->paths = 0; options->paths < (int)ARRAY_SIZE(names); options->paths++)
		if (!strcmp(value, names[options->paths]))
			return true;
	die_usage("paths must be single, pool or packet");
}

/* With or without the dashes of @option. */
static bool take_switch(char ***args, const char *option, bool *value)
{
	bool found = take_flag(args, option) || take_flag(args, option + strlen("--"));

	*value |= found;
	return found;
}

bool take_ota_option(char ***args, struct socket_options *options)
{
	return take_switch(args, "--ota", &options->ota) ||
	       take_switch(args, "--per-flow", &options->per_flow) ||
	       take_switch(args, "--pad", &options->pad) ||
	       take_switch(args, "--certified", &options->certified);
}

void check_ota_options(const struct socket_options *options)
{
	if (!options->ota && (options->per_flow || options->pad || options->certified))
		die_usage("per-flow, pad and certified need --ota");
	if (options->ota && options->stream)
		die_usage("--ota is for datagrams, and does not go with --stream");
	if (options->ota && (options->path_length || options->path.count || options->paths))
		die_usage("--ota uses no relays, so it takes no path-length, path or paths");
}

s64 seconds_arg(const char *name, const char *text)
{
	char *end;
	double seconds = strtod(text, &end);

	if (end == text || *end || !(seconds >= 0 && seconds <= DAY))
		die_usage("%s must be from 0 to %d seconds", name, (int)DAY);
	return (s64)(seconds * 1000);
}

char *split_port(char *word)
{
	char *colon = strrchr(word, ':');

	if (!colon)
		return NULL;
	*colon = '\0';
	return colon + 1;
}

/* No name is looked up: a query would tell the resolver what is being forwarded. */
void parse_tcp_address(char *word, u16 lowest_port, union endpoint *endpoint)
{
	char *port = split_port(word);
	const char *host = !port || !strcmp(word, "localhost") ? "127.0.0.1" : word;

	if (!endpoint_parse(host, endpoint) || endpoint_port(endpoint) ||
	    (strchr(host, ':') && *host != '['))
		die_usage("\"%s\" is not an IPv4 address, or an IPv6 address in brackets", host);
	endpoint_set_port(endpoint,
			  number_arg("the TCP port", port ?: word, lowest_port, UINT16_MAX));
}

struct sockaddr_hornet socket_address(const char *name, u16 port)
{
	struct sockaddr_hornet address = {
		.shn_family = hornet_family(),
		.shn_port = htons(port),
		.shn_kind = HORNET_ADDR_IDENTITY,
	};

	node_identity(name, address.shn_addr);
	return address;
}

static bool fails_to_turn_on(int fd, int option, bool wanted)
{
	return wanted && setsockopt(fd, SOL_HORNET, option, &(int){ 1 }, sizeof(int));
}

int socket_try_open(const struct socket_options *options, int family, int flags)
{
	int type = options->stream ? SOCK_STREAM : SOCK_DGRAM;
	int protocol = options->ota ? HORNET_PROTO_OTA : HORNET_PROTO_ONION;
	int fd = socket(family, type | SOCK_CLOEXEC | flags, protocol), ret = 0;

	uses_ota = options->ota;
	if (fd < 0 && (errno == EAFNOSUPPORT || errno == EPERM || errno == EACCES))
		return error_set(&cli.err, -errno,
				 "cannot open a socket: %s; a sandbox must allow the address family AF_ASH",
				 strerror(errno));
	if (fd < 0 && errno == ESOCKTNOSUPPORT)
		return error_set(&cli.err, -errno,
				 "the module that is loaded has no streams; load a newer one");
	if (fd < 0 && errno == EPROTONOSUPPORT)
		return error_set(&cli.err, -errno,
				 "the module that is loaded has no one-time addresses; load a newer one");
	if (fd < 0)
		return error_errno(&cli.err, "cannot open a socket");
	if (options->path_length && setsockopt(fd, SOL_HORNET, HORNET_PATH_LENGTH,
					       &options->path_length, sizeof(options->path_length)))
		ret = error_errno(&cli.err, "path-length");
	else if (options->path.count &&
		 setsockopt(fd, SOL_HORNET, HORNET_PATH, options->path.identities,
			    options->path.count * IDENTITY_LEN))
		ret = error_errno(&cli.err, "path");
	else if (options->paths &&
		 setsockopt(fd, SOL_HORNET, HORNET_PATHS, &options->paths, sizeof(options->paths)))
		ret = error_errno(&cli.err, "paths");
	else if (fails_to_turn_on(fd, HORNET_OTA_PER_FLOW, options->per_flow) ||
		 fails_to_turn_on(fd, HORNET_OTA_PAD, options->pad) ||
		 fails_to_turn_on(fd, HORNET_OTA_CERTIFIED, options->certified))
		ret = error_errno(&cli.err, "ota");
	if (ret)
		close(fd);
	return ret ?: fd;
}

int socket_open(const struct socket_options *options)
{
	int fd;

	need_node();
	fd = socket_try_open(options, (int)nl_number(&cli.nl.reply, HORNET_A_NODE_FAMILY), 0);
	if (fd < 0)
		die("%s", cli.err.text);
	return fd;
}

/* A user who cannot read the settings gets no warning. */
static void warn_unless_listener(void)
{
	struct config config;
	struct error err;

	if (!config_load(&config, &cli.layout, &err) && !config.ota.listen)
		fprintf(stderr,
			"hornet: only this node can send here: %s lacks \"listen = yes\" under [ota]\n",
			cli.layout.config);
}

void socket_bind(int fd, u16 port)
{
	struct sockaddr_hornet address = { .shn_family = hornet_family(), .shn_port = htons(port) };

	if (uses_ota)
		warn_unless_listener();
	else if (!nl_number(&cli.nl.reply, HORNET_A_NODE_SERVER))
		fprintf(stderr,
			"hornet: only this node can send here: %s lacks the role server\n",
			cli.layout.config);
	if (!bind(fd, (struct sockaddr *)&address, sizeof(address)))
		return;
	if (errno == EACCES || errno == EPERM)
		die("this user may not serve port %u; see \"users\" under [server] in %s", port,
		    cli.layout.config);
	die("port %u: %s", port, strerror(errno));
}

int socket_listen(u16 port)
{
	int fd = socket_open(&(struct socket_options) { .stream = true });

	socket_bind(fd, port);
	if (nl_number(&cli.nl.reply, HORNET_A_NODE_SERVER) &&
	    !nl_number(&cli.nl.reply, HORNET_A_NODE_STREAMS))
		fprintf(stderr,
			"hornet: only this node can connect here; see \"streams\" in %s, and \"hornet status\"\n",
			cli.layout.config);
	if (listen(fd, SOMAXCONN) || fcntl(fd, F_SETFL, O_NONBLOCK))
		die("port %u: %s", port, strerror(errno));
	return fd;
}

void socket_connect(int fd, const char *name, u16 port)
{
	struct sockaddr_hornet address = socket_address(name, port);

	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) && errno != EINPROGRESS)
		socket_die(fd);
}

static const char *const advice[] = {
	[HORNET_REASON_NO_NODE] = "as root, run \"hornetd --daemon\"",
	[HORNET_REASON_NO_DAEMON] = "as root, run \"hornetd --daemon\"",
	[HORNET_REASON_NO_RELAYS] = "add relays: join a network, or \"hornet descriptor import\"",
	[HORNET_REASON_NO_GUARD] = "see \"hornet guard\", and check the network and firewalls",
	[HORNET_REASON_BAD_PATH] = "name different relays from \"hornet descriptor list\"",
	[HORNET_REASON_CLOCK] = "set the clock; \"hornet status\" says more",
	[HORNET_REASON_NO_DESCRIPTOR] = "check that it runs, or use \"hornet descriptor import\"",
	[HORNET_REASON_EXPIRED] = "add a new one with \"hornet descriptor import\"",
	[HORNET_REASON_NO_ANSWER] = "check \"hornet status\" on the relays and the destination",
	[HORNET_REASON_REFUSED] = "check the port, and that the destination has the role server",
	[HORNET_REASON_BUSY] = "try again later",
	[HORNET_REASON_NO_STREAMS] = "it needs \"streams = yes\", and you its new descriptor",
	[HORNET_REASON_NOT_ALLOWED] = "give its operator what \"hornet service key\" prints",
	[HORNET_REASON_NO_DIRECTORY] = "see \"hornet directory\"",
	[HORNET_REASON_NO_OTA] = "make it a host of an AS; see \"hornet ota help\"",
	[HORNET_REASON_NO_ROUTER] = "see \"hornet ota\" here and on the router",
	[HORNET_REASON_UNTRUSTED] = "add its AS's anchor to \"trust\" under [ota]",
	[HORNET_REASON_UNREACHABLE] = "check that it is up, and the routes of both ASes",
	[HORNET_REASON_TOO_BIG] = "every link between the routers must carry 1128 bytes",
	[HORNET_REASON_UNCERTIFIED] = "add \"certified\", or have it trust this host's AS",
};

/* In place of those, since there are no relays, and a listener has a record for a descriptor. */
static const char *const ota_advice[] = {
	[HORNET_REASON_NO_DESCRIPTOR] =
		"it needs \"listen = yes\" under [ota], and you its network or its .ota file",
	[HORNET_REASON_EXPIRED] = "a listener's .ota file lasts a day, so get its new one",
	[HORNET_REASON_NO_ANSWER] = "check \"hornet ota\" on the routers and the destination",
	[HORNET_REASON_REFUSED] = "check the port, and that the server uses --ota too",
};

static const char *advice_for(size_t reason)
{
	if (uses_ota && reason < ARRAY_SIZE(ota_advice) && ota_advice[reason])
		return ota_advice[reason];
	return reason < ARRAY_SIZE(advice) ? advice[reason] : NULL;
}

struct error failure_text(int code, int reason)
{
	struct error err;

	if (!reason)
		error_format(&err, "%s", strerror(code));
	else if (advice_for(reason))
		error_format(&err, "%s: %s; %s", strerror(code), hornet_reason_text(reason),
			     advice_for(reason));
	else
		error_format(&err, "%s: %s", strerror(code), hornet_reason_text(reason));
	return err;
}

void socket_die(int fd)
{
	die("%s", failure_text(errno, stream_reason(fd)).text);
}

bool socket_has_unsent(int fd)
{
	return stream_unsent(fd);
}
