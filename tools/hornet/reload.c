// SPDX-License-Identifier: GPL-2.0
#include "cli.h"

bool reload_daemon(void)
{
	json_t *result;
	int ret = control_call(&cli.layout, "reload", &result, &cli.err);

	json_decref(result);
	if (ret && ret != -ECONNREFUSED)
		die("hornetd has not taken the change up: %s", cli.err.text);
	return !ret;
}

static void reload(char **args)
{
	json_t *result;

	no_more(args);
	need_node();
	check(control_call(&cli.layout, "reload", &result, &cli.err));
	json_decref(result);
}

const struct object reload_object = {
	.name = "reload",
	.summary = "have hornetd read its configuration again",
	.usage = "Usage: hornet reload\n"
		 "\n"
		 "As SIGHUP, but it waits and reports errors. After one, the old settings stay.\n",
	.commands = { { NULL, reload } },
};
