// SPDX-License-Identifier: GPL-2.0
#include "cli.h"

static void print_counter(const struct nl_message *counter, void *data __always_unused)
{
	const char *name = nl_string(counter, HORNET_A_COUNTER_NAME);
	s64 value = (s64)nl_number(counter, HORNET_A_COUNTER_VALUE);

	out_number(name, NULL, value);
	if (value || cli.stats || !drop_reason(name))
		out_text("%-24s%lld\n", name, (long long)value);
}

static void show(char **args)
{
	no_more(args);
	need_node();
	out_object(NULL);
	check_netlink(nl_dump(&cli.nl, HORNET_CMD_COUNTER_GET, print_counter, NULL));
	out_end();
}

const struct object stats_object = {
	.name = "stats",
	.summary = "show the counters",
	.usage = "Usage: hornet [-s] stats [show]\n"
		 "\n"
		 "Reasons to drop that have never occurred are shown only with -s or -j.\n",
	.commands = { { "show", show } },
};
