// SPDX-License-Identifier: GPL-2.0
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli.h"

#define WARNINGS_MAX		20
#define WARNINGS_PERIOD_MS	10000

static __printf(1, 0) void complain(const char *format, va_list args)
{
	fflush(stdout);
	fputs("hornet: ", stderr);
	vfprintf(stderr, format, args);
	fputc('\n', stderr);
}

void die(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	complain(format, args);
	va_end(args);
	exit(1);
}

void die_usage(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	complain(format, args);
	va_end(args);
	fprintf(stderr, "Try \"hornet %s%shelp\".\n", cli.object ? cli.object->name : "",
		cli.object ? " " : "");
	exit(EXIT_USAGE);
}

void warn_limited(const char *format, ...)
{
	static s64 period_end_ms, count;
	s64 now = monotonic_ms();
	va_list args;

	if (now >= period_end_ms) {
		if (count > WARNINGS_MAX)
			fprintf(stderr, "hornet: %lld more messages were left out\n",
				(long long)(count - WARNINGS_MAX));
		period_end_ms = now + WARNINGS_PERIOD_MS;
		count = 0;
	}
	if (++count > WARNINGS_MAX)
		return;
	va_start(args, format);
	complain(format, args);
	va_end(args);
}

void check(int ret)
{
	if (ret < 0)
		die("%s%s", cli.err.text, ret == -EACCES && geteuid() ? "; try sudo" : "");
}

void check_netlink(int ret)
{
	if (ret == -EPERM)
		die("this needs root (CAP_NET_ADMIN outside any user namespace); try sudo");
	if (ret == -ENETDOWN)
		die("no node is running here; as root, run \"%s\"%s", cli.layout.start,
		    cli.layout.systemd || !access(cli.layout.config, F_OK) ?
		    "" : " after \"hornet init\"");
	if (ret < 0)
		die("%s", cli.nl.err.text);
}

void need_root(void)
{
	if (geteuid())
		die("this needs root; try sudo");
}

static int get_node(void)
{
	return (cli.nl.socket ? 0 : nl_open(&cli.nl)) ?: nl_get_node(&cli.nl);
}

void need_module(void)
{
	check_netlink(get_node());
}

void need_node(void)
{
	need_module();
	if (!nl_has(&cli.nl.reply, HORNET_A_NODE_RUNNING))
		check_netlink(-ENETDOWN);
}

s64 cli_time(void)
{
	if (get_node() || !nl_has(&cli.nl.reply, HORNET_A_NODE_TIME))
		return time(NULL);
	return (s64)nl_number(&cli.nl.reply, HORNET_A_NODE_TIME);
}

s64 monotonic_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (s64)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static int load_network(const struct network **loaded)
{
	static struct network network;
	static bool done;
	struct folder daemon;
	int ret;

	*loaded = &network;
	if (done || folder_open(&daemon, cli.layout.daemon_state, &cli.err))
		return 0;
	ret = network_load(&network, &daemon, &cli.err);
	folder_close(&daemon);
	done = !ret;
	return ret;
}

const struct network *cli_network(void)
{
	const struct network *network;

	load_network(&network);
	return network;
}

const struct network *need_network(void)
{
	const struct network *network;

	check(load_network(&network));
	if (!network_joined(network))
		die("this node is in no network; see \"hornet network help\"");
	return network;
}

const struct directory *cli_directory(void)
{
	static struct directory directory;
	static bool tried;
	struct config config;
	struct folder folder;
	struct error err;

	if (!tried && !config_load(&config, &cli.layout, &err) &&
	    !folder_open(&folder, config.descriptors, &err)) {
		directory_load(&directory, &folder, cli_network(), NULL, &err);
		folder_close(&folder);
	}
	tried = true;
	return &directory;
}

struct text node_name(const u8 *identity)
{
	const struct descriptor *node = directory_find(cli_directory(), identity);
	struct text name = identity_text(identity);

	if (node && *node->nickname)
		snprintf(name.s, sizeof(name.s), "%s", node->nickname);
	return name;
}

void no_more(char **args)
{
	if (*args)
		die_usage("unexpected \"%s\"", *args);
}

const char *take(char ***args, const char *keyword)
{
	char **at = *args;

	if (!at[0] || strcmp(at[0], keyword) != 0)
		return NULL;
	if (!at[1])
		die_usage("\"%s\" needs a value", keyword);
	*args += 2;
	return at[1];
}

bool take_flag(char ***args, const char *word)
{
	if (!**args || strcmp(**args, word) != 0)
		return false;
	++*args;
	return true;
}

s64 number_arg(const char *name, const char *text, s64 min, s64 max)
{
	s64 value;

	if (!text || !parse_number(text, min, max, &value))
		die_usage("%s must be a whole number from %lld to %lld", name, (long long)min,
			  (long long)max);
	return value;
}
