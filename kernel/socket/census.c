// SPDX-License-Identifier: GPL-2.0
/*
 * The table of a namespace's sockets, for listing them. It is not the node's,
 * since a socket outlives its node, and pins the module until it is closed.
 */
#include "socket.h"

int hornet_census_add(struct hornet_sock *hsk)
{
	struct hornet_net *hn = hornet_net(hsk->node->net);
	u32 number;
	int err;

	/* The lowest free number, so that new sockets cannot keep ahead of a dump for ever. */
	mutex_lock(&hn->sockets_lock);
	err = xa_alloc(&hn->sockets, &number, hsk, xa_limit_31b, GFP_KERNEL);
	/* A failure may leave a number there too. */
	hsk->number = err ? 0 : number;
	mutex_unlock(&hn->sockets_lock);
	return err;
}

void hornet_census_remove(struct hornet_sock *hsk)
{
	struct hornet_net *hn = hornet_net(hsk->node->net);

	mutex_lock(&hn->sockets_lock);
	xa_erase(&hn->sockets, hsk->number);	/* zero, and so nobody's, if it never got in */
	mutex_unlock(&hn->sockets_lock);
}
