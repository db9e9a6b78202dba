// SPDX-License-Identifier: GPL-2.0
#include "cli.h"

static void print_count(const char *key, const char *format, int type)
{
	if (nl_has(&cli.nl.reply, type))
		out_number(key, format, (s64)nl_number(&cli.nl.reply, type));
}

/* An older module reports none of these, and other users than root get only the limits. */
static void print_circuits(const struct nl_message *node)
{
	if (!nl_has(node, HORNET_A_NODE_STREAMS))
		return;
	out_flag("streams", NULL, nl_number(node, HORNET_A_NODE_STREAMS));
	if (nl_has(node, HORNET_A_NODE_CIRCUITS)) {
		print_count("circuits", "circuits     %s", HORNET_A_NODE_CIRCUITS);
		print_count("circuit_bytes", ", queueing %s bytes", HORNET_A_NODE_CIRCUIT_BYTES);
		print_count("circuit_peak", " (peak %s)\n", HORNET_A_NODE_CIRCUIT_PEAK);
	}
	print_count("circuit_port",
		    nl_number(node, HORNET_A_NODE_CIRCUIT_PORT) ? "circuit port %s\n" : NULL,
		    HORNET_A_NODE_CIRCUIT_PORT);
	print_count("max_circuits", cli.stats ? "max circuits %s" : NULL,
		    HORNET_A_NODE_MAX_CIRCUITS);
	print_count("neighbour_circuits", cli.stats ? "; for one neighbour %s" : NULL,
		    HORNET_A_NODE_NEIGHBOUR_CIRCUITS);
	print_count("dedicated_circuits", cli.stats ? ", of them %s dedicated\n" : NULL,
		    HORNET_A_NODE_DEDICATED_CIRCUITS);
	print_count("circuit_memory", cli.stats ? "max queued   %s MiB" : NULL,
		    HORNET_A_NODE_CIRCUIT_MEMORY);
	print_count("neighbour_memory", cli.stats ? "; for one neighbour %s%%\n" : NULL,
		    HORNET_A_NODE_NEIGHBOUR_MEMORY);
}

static void print_node(const struct nl_message *node)
{
	const u8 *identity = nl_bytes(node, HORNET_A_NODE_IDENTITY, IDENTITY_LEN);

	if (identity)
		out_string("identity", "identity     %s\n", identity_text(identity).s);
	out_roles("roles        %s\n", (nl_number(node, HORNET_A_NODE_RELAY) ? ROLE_RELAY : 0) |
				       (nl_number(node, HORNET_A_NODE_SERVER) ? ROLE_SERVER : 0));
	out_flag("locked", NULL, nl_has(node, HORNET_A_NODE_LOCKED));
	if (nl_has(node, HORNET_A_NODE_LOCKED))
		out_text("locked       until reboot\n");
	print_count("port", "port         %s\n", HORNET_A_NODE_PORT);
	print_count("family", "family       %s\n", HORNET_A_NODE_FAMILY);
	out_string("backend", "back end     %s\n", nl_string(node, HORNET_A_NODE_BACKEND));
	out_date("time", "time         %s\n", (s64)nl_number(node, HORNET_A_NODE_TIME));
	print_count("links", "links        %s\n", HORNET_A_NODE_LINKS);
	print_count("flows", "flows        %s\n", HORNET_A_NODE_FLOWS);
	print_count("sessions", "sessions     %s\n", HORNET_A_NODE_SESSIONS);
	print_circuits(node);
	print_count("bandwidth",
		    nl_number(node, HORNET_A_NODE_BANDWIDTH) ? "bandwidth    %s kB/s\n" : NULL,
		    HORNET_A_NODE_BANDWIDTH);
	print_count("cell_rate", cli.stats ? "cell rate    %s/s\n" : NULL, HORNET_A_NODE_CELL_RATE);
	print_count("setup_rate", cli.stats ? "setup rate   %s/s\n" : NULL,
		    HORNET_A_NODE_SETUP_RATE);
	print_count("core_rate", cli.stats ? "core rate    %s/s\n" : NULL, HORNET_A_NODE_CORE_RATE);
	print_count("max_links", cli.stats ? "max links    %s\n" : NULL, HORNET_A_NODE_MAX_LINKS);
	print_count("lanes", cli.stats ? "lanes        %s\n" : NULL, HORNET_A_NODE_LANES);
	print_count("filter_bytes", cli.stats ? "filters      %s bytes\n" : NULL,
		    HORNET_A_NODE_FILTER_BYTES);
}

static void print_daemon(json_t *daemon)
{
	json_t *warnings = json_object_get(daemon, "warnings");

	out_number("pid", "hornetd      process %s\n",
		   json_integer_value(json_object_get(daemon, "pid")));
	out_number("descriptors", "descriptors  %s",
		   json_integer_value(json_object_get(daemon, "descriptors")));
	out_number("relays", ", with %s usable relays\n",
		   json_integer_value(json_object_get(daemon, "relays")));
	out_number("path_length", "path length  %s\n",
		   json_integer_value(json_object_get(daemon, "path_length")));
	out_json("warnings", json_incref(warnings));
	for (size_t i = 0; i < json_array_size(warnings); i++)
		out_text("warning: %s\n",
			 json_string_value(json_object_get(json_array_get(warnings, i), "text")));
}

static void show(char **args)
{
	json_t *daemon;
	int ret;

	no_more(args);
	need_node();
	ret = control_call(&cli.layout, "status", &daemon, &cli.err);
	out_object(NULL);
	print_node(&cli.nl.reply);
	out_flag("daemon", NULL, !ret);
	if (!ret)
		print_daemon(daemon);
	out_end();
	json_decref(daemon);
	check(ret);
}

const struct object status_object = {
	.name = "status",
	.summary = "show the node, and what needs attention",
	.usage = "Usage: hornet [-s] status [show]\n"
		 "\n"
		 "Fails unless the module, the node and hornetd are all there.\n",
	.commands = { { "show", show } },
};
