// SPDX-License-Identifier: GPL-2.0
/* The kernel's limit on bandwidth. It goes apart from the rest, which an older module takes. */
#include "daemon.h"

void bandwidth_configure(struct daemon *daemon)
{
	struct error *trouble = &daemon->own.bandwidth_trouble;
	u32 wanted = daemon->config.bandwidth;
	struct nl *nl = &daemon->commands;

	*trouble->text = '\0';
	if (nl_get_node(nl)) {
		*trouble = nl->err;
		return;
	}
	/* A module that does not report a limit has none. */
	if (nl_number(&nl->reply, HORNET_A_NODE_BANDWIDTH) == wanted)
		return;
	if (!nl_has(&nl->reply, HORNET_A_NODE_BANDWIDTH)) {
		error_format(trouble, "the module is too old, and relays without limit; %s",
			     "reboot, or load a new one");
		return;
	}
	mnl_attr_put_u32(nl_begin(nl, HORNET_CMD_NODE_SET), HORNET_A_NODE_BANDWIDTH, wanted);
	if (nl_call(nl))
		*trouble = nl->err;
}
