// SPDX-License-Identifier: GPL-2.0
#include "cli.h"

void print_path(const struct nl_message *message, int type, const char *key, const char *label)
{
	struct relay_list path;

	nl_relays(message, type, &path);
	if (!path.count)
		return;
	out_text("    %s", label);
	out_array(key);
	for (unsigned int i = 0; i < path.count; i++) {
		out_string(NULL, NULL, identity_text(path.identities[i]).s);
		out_text(" %s", node_name(path.identities[i]).s);
	}
	out_end();
	out_text("\n");
}

void print_session(const struct nl_message *session)
{
	const u8 *identity = nl_bytes(session, HORNET_A_SESSION_IDENTITY, IDENTITY_LEN);
	const u8 *point = nl_bytes(session, HORNET_A_SESSION_POINT_IDENTITY, IDENTITY_LEN);
	s64 damaged = (s64)nl_number(session, HORNET_A_SESSION_DAMAGED);
	bool source = nl_has(session, HORNET_A_SESSION_SOURCE);

	out_number("id", "%s:", (s64)nl_number(session, HORNET_A_SESSION_ID));
	out_number("flow", " flow %s", (s64)nl_number(session, HORNET_A_SESSION_FLOW));
	out_flag("source", NULL, source);
	out_text(source ? " to" : " serving");
	if (identity) {
		out_string("identity", NULL, identity_text(identity).s);
		out_text(" %s", node_name(identity).s);
	}
	out_number("port", " port %s", (s64)nl_number(session, HORNET_A_SESSION_PORT));
	out_number("uid", " uid %s", (s64)nl_number(session, HORNET_A_SESSION_UID));
	out_flag("current", " current", nl_has(session, HORNET_A_SESSION_CURRENT));
	out_flag("confirmed", " confirmed", nl_has(session, HORNET_A_SESSION_CONFIRMED));
	if (nl_has(session, HORNET_A_SESSION_WEIGHT))
		out_number("weight", " weight %s",
			   (s64)nl_number(session, HORNET_A_SESSION_WEIGHT));
	out_number("damaged", damaged ? " damaged %s" : NULL, damaged);
	out_date("expires", " expires %s\n", (s64)nl_number(session, HORNET_A_SESSION_EXPIRY));
	print_path(session, HORNET_A_SESSION_FORWARD_PATH, "forward_path", "forward");
	print_path(session, HORNET_A_SESSION_BACKWARD_PATH, "backward_path", "backward");
	if (point) {
		out_string("point", NULL, identity_text(point).s);
		out_text("    point %s\n", node_name(point).s);
	}
	out_number("rx_cells", cli.stats ? "    cells in %s" : NULL,
		   (s64)nl_number(session, HORNET_A_SESSION_RX_CELLS));
	out_number("tx_cells", cli.stats ? " out %s\n" : NULL,
		   (s64)nl_number(session, HORNET_A_SESSION_TX_CELLS));
}

static void print_entry(const struct nl_message *session, void *data __always_unused)
{
	out_object(NULL);
	print_session(session);
	out_end();
}

static void list(char **args)
{
	no_more(args);
	need_node();
	out_array(NULL);
	check_netlink(nl_dump(&cli.nl, HORNET_CMD_SESSION_GET, print_entry, NULL));
	out_end();
}

const struct object session_object = {
	.name = "session",
	.summary = "list the sessions that end here, with their paths",
	.usage = "Usage: hornet [-s] session [list]\n",
	.commands = { { "list", list } },
};
