// SPDX-License-Identifier: GPL-2.0
#include "cli.h"

static const char *const transport_names[] = {
	[HORNET_TRANSPORT_SOCKET] = "socket",
	[HORNET_TRANSPORT_SHARED] = "shared",
	[HORNET_TRANSPORT_DEDICATED] = "dedicated",
	[HORNET_TRANSPORT_JOINT] = "joint",
};

const char *transport_name(u64 transport)
{
	return transport < ARRAY_SIZE(transport_names) ? transport_names[transport] : "unknown";
}

static void print_leg(const struct nl_message *circuit, int type, const char *key)
{
	struct nl_message leg;
	const u8 *node_id;
	u64 transport;

	out_text("    %-9s", key);
	if (!nl_has(circuit, type)) {
		out_json(key, json_null());
		out_text("closed\n");
		return;
	}
	nl_parse_nested(circuit->attrs[type], &leg);
	transport = nl_number(&leg, HORNET_A_LEG_TRANSPORT);
	node_id = nl_bytes(&leg, HORNET_A_LEG_NODE_ID, HORNET_NODE_ID_LEN);

	out_object(key);
	out_string("transport", "%s", transport_name(transport));
	if (node_id)
		print_neighbour(node_id);
	out_number("rx_bodies", cli.stats ? " bodies in %s" : NULL,
		   (s64)nl_number(&leg, HORNET_A_LEG_RX_BODIES));
	out_number("bytes", cli.stats ? " queued %s bytes" : NULL,
		   (s64)nl_number(&leg, HORNET_A_LEG_BYTES));
	out_text("\n");
	out_end();
}

static void print_circuit(const struct nl_message *circuit, void *data __always_unused)
{
	const u8 *identity = nl_bytes(circuit, HORNET_A_CIRCUIT_IDENTITY, IDENTITY_LEN);
	bool end = nl_has(circuit, HORNET_A_CIRCUIT_PORT);

	out_object(NULL);
	out_number("id", "%s:", (s64)nl_number(circuit, HORNET_A_CIRCUIT_ID));
	out_string("role", " %s", identity ? "source" : end ? "destination" : "relay");
	if (identity) {
		out_string("identity", NULL, identity_text(identity).s);
		out_text(" to %s", node_name(identity).s);
	}
	if (end) {
		out_number("port", " port %s", (s64)nl_number(circuit, HORNET_A_CIRCUIT_PORT));
		out_number("uid", " uid %s", (s64)nl_number(circuit, HORNET_A_CIRCUIT_UID));
	}
	out_number("age", " age %ss", (s64)nl_number(circuit, HORNET_A_CIRCUIT_AGE));
	out_number("wait_ms", cli.stats ? " wait %sms" : NULL,
		   (s64)nl_number(circuit, HORNET_A_CIRCUIT_WAIT));
	out_flag("closing", " closing", nl_has(circuit, HORNET_A_CIRCUIT_CLOSING));
	out_text("\n");
	print_leg(circuit, HORNET_A_CIRCUIT_PREVIOUS, "previous");
	print_leg(circuit, HORNET_A_CIRCUIT_NEXT, "next");
	print_path(circuit, HORNET_A_CIRCUIT_PATH, "path", "path    ");
	out_end();
}

static void need_circuits(void)
{
	need_node();
	if (!nl_has(&cli.nl.reply, HORNET_A_NODE_STREAMS))
		die("the module that is loaded has no streams; load a newer one");
}

static void list(char **args)
{
	no_more(args);
	need_circuits();
	out_array(NULL);
	check_netlink(nl_dump(&cli.nl, HORNET_CMD_CIRCUIT_GET, print_circuit, NULL));
	out_end();
}

static void close_circuit(char **args)
{
	s64 id = number_arg("ID", args[0], 0, UINT32_MAX);
	int ret;

	no_more(args + 1);
	need_circuits();
	mnl_attr_put_u32(nl_begin(&cli.nl, HORNET_CMD_CIRCUIT_DEL), HORNET_A_CIRCUIT_ID, id);
	ret = nl_call(&cli.nl);
	if (ret == -ENOENT)
		die("there is no circuit %lld; see \"hornet circuit\"", (long long)id);
	check_netlink(ret);
}

const struct object circuit_object = {
	.name = "circuit",
	.summary = "list the circuits that pass or end here, or close one",
	.usage = "Usage: hornet [-s] circuit [list]\n"
		 "       hornet circuit close ID\n"
		 "\n"
		 "\"previous\" is the side toward the source, and \"next\" toward the destination.\n"
		 "Closing a circuit discards what it has queued, and resets its stream.\n",
	.commands = { { "list", list }, { "close", close_circuit } },
};
