// SPDX-License-Identifier: GPL-2.0
#include "cli.h"

static void show(char **args)
{
	u8 identity[IDENTITY_LEN];

	no_more(args);
	check(identity_load(&cli.layout, identity, &cli.err));
	out_object(NULL);
	out_string("identity", "%s\n", identity_text(identity).s);
	out_end();
}

const struct object identity_object = {
	.name = "identity",
	.summary = "print this node's .anon name",
	.usage = "Usage: hornet identity [show]\n",
	.commands = { { "show", show } },
};
