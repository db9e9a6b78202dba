// SPDX-License-Identifier: GPL-2.0
#include "cli.h"

static void show(char **args)
{
	const struct nl_message *node = &cli.nl.reply;

	no_more(args);
	need_node();
	out_object(NULL);
	out_date("time", "time %s", (s64)nl_number(node, HORNET_A_NODE_TIME));
	out_number("time_offset", " offset %ss", (s64)nl_number(node, HORNET_A_NODE_TIME_OFFSET));
	out_number("correction", " correction %ss", (s32)nl_number(node, HORNET_A_NODE_CORRECTION));
	out_number("uptime", " uptime %ss\n", (s64)nl_number(node, HORNET_A_NODE_UPTIME));
	out_number("uptime_offset", NULL, (s64)nl_number(node, HORNET_A_NODE_UPTIME_OFFSET));
	out_end();
}

static void step(char **args)
{
	s64 seconds = number_arg("SECONDS", *args, -(s64)UINT32_MAX, UINT32_MAX);

	no_more(args + 1);
	need_node();
	mnl_attr_put_u64(nl_begin(&cli.nl, HORNET_CMD_CLOCK_SET), HORNET_A_NODE_STEP, seconds);
	check_netlink(nl_call(&cli.nl));
}

static void advance(char **args)
{
	s64 seconds = number_arg("SECONDS", *args, 0, UINT32_MAX);

	no_more(args + 1);
	need_node();
	mnl_attr_put_u32(nl_begin(&cli.nl, HORNET_CMD_CLOCK_SET), HORNET_A_NODE_ADVANCE, seconds);
	check_netlink(nl_call(&cli.nl));
}

const struct object clock_object = {
	.name = "clock",
	.summary = "show the node's clock, or skew it for a test",
	.usage = "Usage: hornet clock [show]\n"
		 "       hornet clock step SECONDS      as setting the time would\n"
		 "       hornet clock advance SECONDS   as a suspend would\n"
		 "\n"
		 "The system's clock is not changed.\n",
	.commands = { { "show", show }, { "step", step }, { "advance", advance } },
};
