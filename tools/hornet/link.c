// SPDX-License-Identifier: GPL-2.0
#include <linux/genetlink.h>

#include "cli.h"

static const char *const state_names[] = {
	[HORNET_LINK_STATE_DOWN] = "down",
	[HORNET_LINK_STATE_DIALING] = "dialing",
	[HORNET_LINK_STATE_UP] = "up",
	[HORNET_LINK_STATE_SILENT] = "silent",
};

static const struct {
	const char *name, *why;
} fragmenting[] = {
	[HORNET_FRAGMENTING_NONE] = { "none", NULL },
	[HORNET_FRAGMENTING_ROUTE] = { "route", "the route's MTU is too small for a whole one" },
	[HORNET_FRAGMENTING_PROBE] = { "probe", "whole ones vanish; the path's MTU is too small" },
};

const char *link_state_name(u64 state)
{
	return state < ARRAY_SIZE(state_names) ? state_names[state] : "unknown";
}

static void print_keys(const struct nl_message *link)
{
	const char *end = mnl_nlmsg_get_payload_tail(link->header);
	const struct nlattr *attr = mnl_nlmsg_get_payload_offset(link->header, GENL_HDRLEN);
	struct nl_message key;

	out_array("keys");
	for (; mnl_attr_ok(attr, (int)(end - (const char *)attr)); attr = mnl_attr_next(attr)) {
		if (mnl_attr_get_type(attr) != HORNET_A_LINK_KEY)
			continue;
		nl_parse_nested(attr, &key);
		out_object(NULL);
		out_number("index", cli.stats ? "    key %s" : NULL,
			   (s64)nl_number(&key, HORNET_A_LINK_KEY_LOCAL_INDEX));
		out_flag("current", cli.stats ? " current" : NULL,
			 nl_has(&key, HORNET_A_LINK_KEY_CURRENT));
		out_flag("confirmed", cli.stats ? " confirmed" : NULL,
			 nl_has(&key, HORNET_A_LINK_KEY_CONFIRMED));
		out_number("lifetime", cli.stats ? " lifetime %ss\n" : NULL,
			   (s64)nl_number(&key, HORNET_A_LINK_KEY_LIFETIME));
		out_end();
	}
	out_end();
}

void print_neighbour(const u8 node_id[HORNET_NODE_ID_LEN])
{
	const struct descriptor *node = directory_find_node_id(cli_directory(), node_id);

	out_string("node_id", node ? NULL : " %s", hex_text(node_id, HORNET_NODE_ID_LEN).s);
	if (node)
		out_string("identity", *node->nickname ? NULL : " %s",
			   identity_text(descriptor_identity(node)).s);
	if (node && *node->nickname)
		out_string("nickname", " %s", node->nickname);
}

void print_link(const struct nl_message *link)
{
	u64 state = nl_number(link, HORNET_A_LINK_STATE);
	u64 cause = nl_number(link, HORNET_A_LINK_FRAGMENTING);
	u8 node_id[HORNET_NODE_ID_LEN] = {};
	union endpoint endpoint;

	nl_copy(link, HORNET_A_LINK_NODE_ID, node_id, sizeof(node_id));
	out_number("id", "%s:", (s64)nl_number(link, HORNET_A_LINK_ID));
	print_neighbour(node_id);
	if (nl_endpoint(link, HORNET_A_LINK_ENDPOINT, &endpoint))
		out_string("endpoint", " %s", endpoint_text(&endpoint).s);
	out_string("state", " %s", link_state_name(state));
	out_number("mtu", " mtu %s\n", (s64)nl_number(link, HORNET_A_LINK_MTU));

	out_string("fragmenting", NULL,
		   cause < ARRAY_SIZE(fragmenting) ? fragmenting[cause].name : "unknown");
	if (cause && cause < ARRAY_SIZE(fragmenting))
		out_text("    slower: packets go as IP fragments, since %s\n",
			 fragmenting[cause].why);
	out_number("rx_cells", cli.stats ? "    cells in %s" : NULL,
		   (s64)nl_number(link, HORNET_A_LINK_RX_CELLS));
	out_number("tx_cells", cli.stats ? " out %s" : NULL,
		   (s64)nl_number(link, HORNET_A_LINK_TX_CELLS));
	out_number("silence", cli.stats ? " silence %ss\n" : NULL,
		   (s64)nl_number(link, HORNET_A_LINK_SILENCE));
	print_keys(link);
}

static void print_entry(const struct nl_message *link, void *data __always_unused)
{
	out_object(NULL);
	print_link(link);
	out_end();
}

static void list(char **args)
{
	no_more(args);
	need_node();
	out_array(NULL);
	check_netlink(nl_dump(&cli.nl, HORNET_CMD_LINK_GET, print_entry, NULL));
	out_end();
}

const struct object link_object = {
	.name = "link",
	.summary = "list the links to neighbours",
	.usage = "Usage: hornet [-s] link [list]\n",
	.commands = { { "list", list } },
};
