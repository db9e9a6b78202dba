// SPDX-License-Identifier: GPL-2.0
/*
 * Locking a namespace, and the socket that then owns its node.
 *
 * Whoever gave a key to the running node may still know it, so the lock keeps
 * nothing of that node. Every later one is locked from its start.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <net/sock.h>

#include "netdev/netdev.h"
#include "netlink.h"

/* Loading the module again would undo every lock. */
static void pin_module(void)
{
	static atomic_t pinned;

	if (atomic_xchg(&pinned, 1))
		return;
	__module_get(THIS_MODULE);
	pr_info("a node is locked, so the module stays until reboot\n");
}

int hornet_nl_node_lock(struct hornet_node *node, struct genl_info *info)
{
	struct sock *sk = NETLINK_CB(hornet_nl_request(info)).sk;
	struct net *net = genl_info_net(info);
	struct hornet_net *hn = hornet_net(net);

	pin_module();
	hornet_node_stop(net);
	hornet_devices_reset(net);
	sock_hold(sk);
	WRITE_ONCE(hn->owner, sk);
	WRITE_ONCE(hn->locked, true);
	return 0;
}

/* A held socket keeps its namespace alive, so a closed owner must be let go. */
static int socket_released(struct notifier_block *block, unsigned long event, void *data)
{
	const struct netlink_notify *notify = data;
	struct hornet_net *hn;

	if (event != NETLINK_URELEASE || notify->protocol != NETLINK_GENERIC)
		return NOTIFY_DONE;
	hn = hornet_net(notify->net);
	if (!READ_ONCE(hn->owner))
		return NOTIFY_DONE;

	mutex_lock(&hn->lock);
	if (hn->owner && sock_flag(hn->owner, SOCK_DEAD)) {
		if (hn->node)
			hornet_events_clear(hn->node);
		sock_put(hn->owner);
		WRITE_ONCE(hn->owner, NULL);
	}
	mutex_unlock(&hn->lock);
	return NOTIFY_DONE;
}

struct notifier_block hornet_owner_notifier = {
	.notifier_call = socket_released,
};
