// SPDX-License-Identifier: GPL-2.0
/* Locked mode. The socket for commands owns the node, and no later process can take its place. */
#include "daemon.h"

int lock_check_free(struct daemon *daemon, struct error *err)
{
	struct nl *nl = &daemon->commands;

	if (nl_get_node(nl) || !nl_has(&nl->reply, HORNET_A_NODE_LOCKED))
		return 0;
	return error_set(err, -EACCES, "the node is locked, and obeys only %s",
			 "the hornetd that locked it; reboot to start another");
}

int lock_node(struct daemon *daemon, struct error *err)
{
	struct nl *nl = &daemon->commands;
	int ret;

	nl_begin(nl, HORNET_CMD_NODE_LOCK);
	ret = nl_call(nl);
	if (ret == -EOPNOTSUPP)
		return error_set(err, ret, "the module is too old to be locked; load a new one");
	if (ret)
		return error_set(err, ret, "cannot lock the node: %s", nl->err.text);
	log_line(LOG_INFO, "the node is locked until reboot");
	return 0;
}

int lock_subscribe(struct daemon *daemon, struct nl *listener, u32 events, struct error *err)
{
	struct nl *nl = &daemon->commands;
	struct nlmsghdr *request = nl_begin(nl, HORNET_CMD_SUBSCRIBE);
	int ret;

	mnl_attr_put_u32(request, HORNET_A_NODE_EVENTS, events);
	mnl_attr_put_u32(request, HORNET_A_NODE_LISTENER, mnl_socket_get_fd(listener->socket));
	ret = nl_call(nl);
	return ret ? error_set(err, ret, "cannot attach to the node: %s", nl->err.text) : 0;
}
