// SPDX-License-Identifier: GPL-2.0
#include "cli.h"

static void print_guard(json_t *guard)
{
	const char *nickname = json_string_value(json_object_get(guard, "nickname"));
	json_t *retires = json_object_get(guard, "retires");

	out_json(NULL, json_incref(guard));
	out_text("%s%s%s %s", json_string_value(json_object_get(guard, "identity")),
		 nickname ? " " : "", nickname ?: "",
		 json_string_value(json_object_get(guard, "state")));
	if (retires)
		out_text(" retires %s\n", date_text(json_integer_value(retires)).s);
	else
		out_text(" fixed\n");
}

static void list(char **args)
{
	json_t *guards;

	no_more(args);
	need_node();
	check(control_call(&cli.layout, "guards", &guards, &cli.err));
	out_array(NULL);
	for (size_t i = 0; i < json_array_size(guards); i++)
		print_guard(json_array_get(guards, i));
	out_end();
	json_decref(guards);
}

const struct object guard_object = {
	.name = "guard",
	.summary = "list the first relays, in order of preference",
	.usage = "Usage: hornet guard [list]\n"
		 "\n"
		 "A guard is current, spare, unreachable or unlisted (no valid descriptor).\n"
		 "A node has none until it first sends.\n",
	.commands = { { "list", list } },
};
