// SPDX-License-Identifier: GPL-2.0
#include "cli.h"

static void print_exit(const struct descriptor *node)
{
	const struct hornet_policy *policy = &node->exit;

	out_object(NULL);
	out_string("identity", "%s", identity_text(descriptor_identity(node)).s);
	if (*node->nickname)
		out_string("nickname", " %s", node->nickname);
	out_flag("ipv4", " ipv4", policy->flags & HORNET_POLICY_IPV4);
	out_flag("ipv6", " ipv6", policy->flags & HORNET_POLICY_IPV6);
	out_flag("private", " private", policy->flags & HORNET_POLICY_PRIVATE);
	if (policy->bandwidth)
		out_number("bandwidth", " limit %s kB/s", be32toh(policy->bandwidth));
	out_text("\n");
	out_array("rules");
	for (unsigned int i = 0; i < policy->count; i++)
		out_string(NULL, "    %s\n", rule_text(&policy->rules[i]).s);
	out_end();
	out_end();
}

static void list(char **args)
{
	const struct directory *directory;
	s64 now;

	no_more(args);
	directory = cli_directory();
	now = cli_time();
	out_array(NULL);
	for (size_t i = 0; i < directory->count; i++)
		if (policy_is_offered(&directory->nodes[i].exit) &&
		    descriptor_is_relay(&directory->nodes[i], now))
			print_exit(&directory->nodes[i]);
	out_end();
}

const struct object exit_object = {
	.name = "exit",
	.summary = "list the exits and their policies",
	.usage = "Usage: hornet exit [list]\n"
		 "\n"
		 "The first rule that matches decides. To be an exit, set \"enable = yes\" in the\n"
		 "section [exit] of hornet.conf.\n",
	.commands = { { "list", list } },
};
