// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "cli.h"

static void stop(char **args)
{
	int lock;

	no_more(args);
	need_module();
	if (!nl_has(&cli.nl.reply, HORNET_A_NODE_RUNNING))
		die("no node is running here");
	nl_begin(&cli.nl, HORNET_CMD_NODE_DEL);
	check_netlink(nl_call(&cli.nl));

	/* Wait for hornetd to notice and exit. The node is gone whether it does or not. */
	lock = control_lock(&cli.layout, &cli.err);
	if (lock >= 0)
		close(lock);
}

const struct object stop_object = {
	.name = "stop",
	.summary = "stop the node, and with it hornetd",
	.usage = "Usage: hornet stop\n"
		 "\n"
		 "Its sockets fail, and its keys and replay state leave the kernel. A relay or\n"
		 "server that starts again refuses setups until four minutes after the stop.\n",
	.commands = { { NULL, stop } },
};
