// SPDX-License-Identifier: GPL-2.0
/* The kernel's settings for circuits. They go apart from the rest, so that datagrams need none. */
#include <sys/sysinfo.h>

#include "daemon.h"

/* The kernel's own default, which it cannot be told to go back to. */
static u32 default_memory(void)
{
	struct sysinfo info = {};

	sysinfo(&info);
	return MIN(MAX((u64)info.totalram * info.mem_unit / 32 >> 20, 32), 2047);
}

static int set_limits(struct nl *nl, const struct config *config)
{
	struct nlmsghdr *request = nl_begin(nl, HORNET_CMD_NODE_SET);

	mnl_attr_put_u32(request, HORNET_A_NODE_MAX_CIRCUITS, config->max_circuits);
	mnl_attr_put_u32(request, HORNET_A_NODE_NEIGHBOUR_CIRCUITS, config->neighbour_circuits);
	mnl_attr_put_u32(request, HORNET_A_NODE_DEDICATED_CIRCUITS, config->dedicated_circuits);
	mnl_attr_put_u32(request, HORNET_A_NODE_CIRCUIT_MEMORY,
			 config->circuit_memory ?: default_memory());
	mnl_attr_put_u32(request, HORNET_A_NODE_NEIGHBOUR_MEMORY, config->neighbour_memory);
	return nl_call(nl);
}

static int set_listeners(struct nl *nl, bool shared, u16 circuit_port)
{
	struct nlmsghdr *request = nl_begin(nl, HORNET_CMD_NODE_SET);

	mnl_attr_put_u8(request, HORNET_A_NODE_STREAMS, shared);
	mnl_attr_put_u16(request, HORNET_A_NODE_CIRCUIT_PORT, circuit_port);
	return nl_call(nl);
}

static void offer(struct own *own, u16 circuit_port)
{
	own->circuits = (struct circuit_offer) { .taken = true, .port = circuit_port };
	memcpy(own->circuits.ike_key, own->ike.public, sizeof(own->ike.public));
}

void streams_configure(struct daemon *daemon)
{
	const struct config *config = &daemon->config;
	bool wanted = config->roles && config->streams;
	u16 circuit_port = config->ipsec ? config->circuit_port : 0;
	struct nl *nl = &daemon->commands;
	struct own *own = &daemon->own;
	u16 old_port = 0;
	int ret;

	*own->stream_trouble.text = '\0';
	own->circuits = (struct circuit_offer) {};
	ret = nl_get_node(nl);
	if (!ret && !nl_has(&nl->reply, HORNET_A_NODE_STREAMS)) {
		if (wanted)
			error_format(&own->stream_trouble, "the module is too old; load a new one");
		return;
	}
	if (!ret && circuit_port && nl_number(&nl->reply, HORNET_A_NODE_STREAMS))
		old_port = nl_number(&nl->reply, HORNET_A_NODE_CIRCUIT_PORT);

	ret = set_limits(nl, config) ?: set_listeners(nl, wanted, circuit_port);
	if (!wanted)
		return;
	if (!ret) {
		offer(own, circuit_port);
		return;
	}

	/*
	 * With or without IPsec is for the settings to say, so it is both ports or neither.
	 * The kernel keeps the ports that it had, and the circuits on them go on.
	 */
	if (old_port)
		offer(own, old_port);
	own->stream_trouble = nl->err;
	if (ret == -EADDRINUSE && old_port)
		error_format(&own->stream_trouble, "TCP port %u is taken; free it, or set %s",
			     circuit_port, "another \"circuit-port\"");
	else if (ret == -EADDRINUSE && circuit_port)
		error_format(&own->stream_trouble, "TCP port %u or %u is taken; free it, or set %s",
			     config->port, circuit_port, "another \"port\" or \"circuit-port\"");
	else if (ret == -EADDRINUSE)
		error_format(&own->stream_trouble, "TCP port %u is taken; free it, or set %s",
			     config->port, "another \"port\" or \"streams = no\"");
}
