// SPDX-License-Identifier: GPL-2.0
#include <poll.h>
#include <stdlib.h>

#include "cli.h"

static void begin_event(const char *name)
{
	out_object(NULL);
	out_string("event", "%s ", name);
}

static void print_failure(const struct nl_message *event)
{
	const u8 *identity = nl_bytes(event, HORNET_A_SESSION_IDENTITY, IDENTITY_LEN);
	int reason = (int)nl_number(event, HORNET_A_SESSION_REASON);

	out_number("flow", "%s", (s64)nl_number(event, HORNET_A_SESSION_FLOW));
	if (identity)
		out_string("identity", " to %s", identity_text(identity).s);
	out_number("port", " port %s", (s64)nl_number(event, HORNET_A_SESSION_PORT));
	out_number("uid", " uid %s", (s64)nl_number(event, HORNET_A_SESSION_UID));
	out_number("reason", NULL, reason);
	out_string("text", ": %s\n", hornet_reason_text(reason));
}

static void print_event(const struct nl_message *event, void *data)
{
	bool *running = data;

	switch (event->command) {
	case HORNET_CMD_NODE_NTF:
		begin_event("node");
		*running = nl_has(event, HORNET_A_NODE_RUNNING);
		out_flag("running", NULL, *running);
		if (*running)
			out_date("time", "changed; its time is %s\n",
				 (s64)nl_number(event, HORNET_A_NODE_TIME));
		else
			out_text("stopped\n");
		break;
	case HORNET_CMD_LINK_NTF:
		begin_event("link");
		print_link(event);
		break;
	case HORNET_CMD_SESSION_NTF:
		begin_event("session");
		print_session(event);
		break;
	case HORNET_CMD_FLOW_FAIL_NTF:
		begin_event("flow_failed");
		print_failure(event);
		break;
	default:
		return;
	}
	out_end();
}

static void monitor(char **args)
{
	struct pollfd wait = { .events = POLLIN };
	bool running = true;

	no_more(args);
	need_node();
	check_netlink(nl_subscribe(&cli.nl, HORNET_EVENTS_NOTICES));
	wait.fd = mnl_socket_get_fd(cli.nl.socket);
	begin_event("ready");
	out_text("for events\n");
	out_end();

	while (running && poll(&wait, 1, -1) > 0) {
		int ret = nl_read_events(&cli.nl, print_event, &running);

		if (ret != -ENOBUFS) {
			check_netlink(ret);
			continue;
		}
		begin_event("lost");
		out_text("some events\n");
		out_end();
	}
}

const struct object monitor_object = {
	.name = "monitor",
	.summary = "print changes to the node, its links and its sessions",
	.usage = "Usage: hornet [-s] monitor\n"
		 "\n"
		 "It ends when the node stops. With -j, each event is an object on its own line.\n",
	.commands = { { NULL, monitor } },
};
