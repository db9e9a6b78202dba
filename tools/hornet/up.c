// SPDX-License-Identifier: GPL-2.0
/* The node as a service of systemd's, which starts at boot. */
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"

#define DAEMON_UNIT	"hornetd.service"
#define AUTHORITY_UNIT	"hornet-dir.service"
#define NODE_UNIT	"hornet-node.service"

static void need_systemd(void)
{
	need_root();
	if (*cli.layout.netns)
		die("systemd's units serve only the host's own namespace; use \"%s\"",
		    cli.layout.start);
	if (!cli.layout.systemd)
		die("systemd does not run here; use \"modprobe hornet\" and \"hornetd --daemon\"");
}

static bool ask_systemd(const char *verb, const char *unit)
{
	const char *const argv[] = { "systemctl", "--quiet", verb, unit, NULL };
	int status, ret;
	pid_t child;

	fflush(stdout);
	ret = posix_spawnp(&child, argv[0], NULL, NULL, (char *const *)argv, environ);
	if (ret)
		die("systemctl: %s", strerror(ret));
	return waitpid(child, &status, 0) == child && !status;
}

static void order(const char *verb, const char *unit)
{
	if (!ask_systemd(verb, unit))
		die("cannot %s %s; see \"journalctl -e -u %s\"", verb, unit, unit);
}

static _Noreturn void die_unstarted(void)
{
	if (ask_systemd("is-failed", NODE_UNIT))
		die("the module does not load; see \"journalctl -e -u %s\". %s", NODE_UNIT,
		    "It needs this kernel's headers, and with Secure Boot an enrolled key");
	die("hornetd does not start; see \"journalctl -e -u %s\"", DAEMON_UNIT);
}

static bool node_has(int type)
{
	return (cli.nl.socket || !nl_open(&cli.nl)) && !nl_get_node(&cli.nl) &&
	       nl_has(&cli.nl.reply, type);
}

static void refuse_stray_daemon(void)
{
	json_t *status;

	if (!control_call(&cli.layout, "status", &status, &cli.err) &&
	    !ask_systemd("is-active", DAEMON_UNIT))
		die("a hornetd runs that systemd did not start; end process %lld, and try again",
		    (long long)json_integer_value(json_object_get(status, "pid")));
	json_decref(status);
}

static void bring_up(char **args)
{
	bool joins = *args || access(cli.layout.config, F_OK);

	need_systemd();
	refuse_stray_daemon();
	if (!*args && joins && network_joined(cli_network()))
		die("this node has keys and a network, but no %s; \"hornet init ROLE\" writes one",
		    cli.layout.config);
	if (joins && node_has(HORNET_A_NODE_LOCKED))
		die("the node is locked; run \"hornet network join\", and reboot");
	if (joins)
		network_enter(args);

	/* hornetd learns of its network only as it starts. */
	if (!ask_systemd(joins ? "restart" : "start", DAEMON_UNIT))
		die_unstarted();
	if (!access(cli.layout.authority, F_OK))
		order("start", AUTHORITY_UNIT);
	order("enable", DAEMON_UNIT);

	out_text("The node is up, and starts at boot.\n");
	status_object.commands[0].run((char *[]) { NULL });
}

static void take_down(char **args)
{
	no_more(args);
	need_systemd();
	order("disable", DAEMON_UNIT);
	/* While hornetd is there to take its connections out of charon. */
	if (node_has(HORNET_A_NODE_RUNNING) && !node_has(HORNET_A_NODE_LOCKED))
		stop_object.commands[0].run(args);
	order("stop", NODE_UNIT);
	if (node_has(HORNET_A_NODE_LOCKED))
		out_text("The node is locked, and stays in the kernel until the next reboot.\n");
}

const struct object up_object = {
	.name = "up",
	.summary = "join a network, and run the node now and at every boot",
	.usage = "Usage: hornet up [TOKEN] [SETTING VALUE]...\n"
		 "\n"
		 "On a new node, or with any argument, it first does \"hornet network join\".\n"
		 "Then it has systemd load the module and start hornetd, and on an authority\n"
		 "hornet-dir.\n",
	.commands = { { NULL, bring_up } },
};

const struct object down_object = {
	.name = "down",
	.summary = "stop the node, and do not start it at boot",
	.usage = "Usage: hornet down\n"
		 "\n"
		 "It undoes \"hornet up\", but keeps the keys, the settings and the network.\n",
	.commands = { { NULL, take_down } },
};
