// SPDX-License-Identifier: GPL-2.0
/* The node's TCP ports, and the callers that have yet to say who they are. */
#include <net/ipv6.h>

#include "tcp.h"

#define BACKLOG		4096
#define MAX_CALLERS	1024	/* at one port; then the oldest goes */
#define ACCEPT_BATCH	64

struct hornet_listener {
	struct hornet_circuits *circuits;
	struct hornet_listen listen;
	struct hornet_guard *guard;	/* of the circuit port, and of no other */
	struct socket *sockets[2];	/* either may be absent */
	bool open;

	struct delayed_work work;	/* has the rest to itself */
	struct list_head callers;	/* oldest first */
	unsigned int caller_count;
	struct hornet_frame first;	/* or an opening */
};

static void listener_wake(void *owner)
{
	struct hornet_listener *listener = owner;

	mod_delayed_work(hornet_wq, &listener->work, 0);
}

/* A connection that is not yet accepted has this too, but no listener. */
static void listener_ready(struct sock *sk)
{
	struct hornet_listener *listener;

	rcu_read_lock();
	listener = rcu_dereference_sk_user_data(sk);
	if (listener)
		listener_wake(listener);
	rcu_read_unlock();
}

static void remove_caller(struct hornet_listener *listener, struct hornet_tcp *tcp)
{
	hornet_tcp_watch(tcp, NULL, NULL);
	list_del(&tcp->list);
	listener->caller_count--;
}

static void drop_caller(struct hornet_listener *listener, struct hornet_tcp *tcp)
{
	hornet_count(listener->circuits->node, HORNET_STAT_drop_caller);
	remove_caller(listener, tcp);
	hornet_tcp_free(tcp);
}

static void accept_callers(struct hornet_listener *listener, struct socket *sock)
{
	for (unsigned int i = 0; i < ACCEPT_BATCH; i++) {
		struct hornet_tcp *tcp;
		struct socket *new;

		if (kernel_accept(sock, &new, O_NONBLOCK))
			return;
		tcp = hornet_tcp_adopt(new);
		if (!tcp)
			continue;
		if (listener->caller_count == MAX_CALLERS)
			drop_caller(listener,
				    list_first_entry(&listener->callers, typeof(*tcp), list));
		list_add_tail(&tcp->list, &listener->callers);
		listener->caller_count++;
		hornet_tcp_watch(tcp, listener_wake, listener);
	}
	listener_wake(listener);
}

static void hear_caller(struct hornet_listener *listener, struct hornet_tcp *tcp)
{
	unsigned int size = listener->guard ? sizeof(struct hornet_opening) :
					      sizeof(struct hornet_frame);
	int count = hornet_tcp_read(tcp, &listener->first, size, 1);

	if (count > 0) {
		remove_caller(listener, tcp);
		if (listener->guard)
			hornet_dedicated_answer(listener->circuits, tcp, &listener->first);
		else
			hornet_shared_answer(listener->circuits, tcp, &listener->first);
	} else if (count || time_after(jiffies, tcp->born + HORNET_CALL_TIME)) {
		drop_caller(listener, tcp);
	}
}

static void listener_work(struct work_struct *work)
{
	struct hornet_listener *listener = container_of(work, struct hornet_listener, work.work);
	struct hornet_tcp *tcp, *next;

	if (!READ_ONCE(listener->open))
		return;
	for (unsigned int i = 0; i < ARRAY_SIZE(listener->sockets); i++)
		if (listener->sockets[i])
			accept_callers(listener, listener->sockets[i]);
	list_for_each_entry_safe(tcp, next, &listener->callers, list) {
		hear_caller(listener, tcp);
		cond_resched();
	}
	if (listener->caller_count)
		queue_delayed_work(hornet_wq, &listener->work, HZ);
}

static int bind_socket(struct hornet_listener *listener, int family, struct socket **sock)
{
	struct net *net = listener->circuits->node->net;
	union hornet_sockaddr address;
	int err;

	err = sock_create_kern(net, family, SOCK_STREAM, IPPROTO_TCP, sock);
	if (err)
		return err;
	sock_set_reuseaddr((*sock)->sk);
	(*sock)->sk->sk_data_ready = listener_ready;
	__rcu_assign_sk_user_data_with_flags((*sock)->sk, listener, SK_USER_DATA_NOCOPY);
	if (family == AF_INET6)
		err = hornet_socket_option(*sock, SOL_IPV6, IPV6_V6ONLY, 1);
	hornet_listen_address(&listener->listen, family, listener->listen.port, &address);
	return err ?: hornet_socket_bind(*sock, &address);
}

/* In the families that the UDP port has. */
static int listener_open(struct hornet_listener *listener, const struct hornet_udp *udp,
			 bool guarded)
{
	int err = 0;

	if (udp->v4)
		err = bind_socket(listener, AF_INET, &listener->sockets[0]);
	if (!err && udp->v6)
		err = bind_socket(listener, AF_INET6, &listener->sockets[1]);
	if (err)
		return err;

	/* Once the port is known not to be another's, and before anyone can call it. */
	if (guarded) {
		struct hornet_guard *guard;

		guard = hornet_guard_create(listener->circuits, listener->listen.port);
		if (IS_ERR(guard))
			return PTR_ERR(guard);
		listener->guard = guard;
	}
	for (unsigned int i = 0; !err && i < ARRAY_SIZE(listener->sockets); i++)
		if (listener->sockets[i])
			err = kernel_listen(listener->sockets[i], BACKLOG);
	WRITE_ONCE(listener->open, !err);
	listener_wake(listener);
	return err;
}

/* All but its guard. */
static void listener_close(struct hornet_listener *listener)
{
	struct hornet_tcp *tcp, *next;

	WRITE_ONCE(listener->open, false);
	cancel_delayed_work_sync(&listener->work);
	list_for_each_entry_safe(tcp, next, &listener->callers, list)
		drop_caller(listener, tcp);
	for (unsigned int i = 0; i < ARRAY_SIZE(listener->sockets); i++) {
		if (!listener->sockets[i])
			continue;
		rcu_assign_sk_user_data(listener->sockets[i]->sk, NULL);
		sock_release(listener->sockets[i]);
		listener->sockets[i] = NULL;
	}
	synchronize_net();
	cancel_delayed_work_sync(&listener->work);
}

static void listener_destroy(struct hornet_listener *listener)
{
	if (!listener)
		return;
	listener_close(listener);
	if (listener->guard)
		hornet_guard_destroy(listener->guard);
	kfree(listener);
}

/* NULL for port zero. @old is left alone, unless it stands in the way. */
static struct hornet_listener *listener_replace(struct hornet_circuits *circuits,
						struct hornet_listener *old,
						const struct hornet_udp *udp, u16 port,
						bool guarded)
{
	struct hornet_listener *listener;
	struct hornet_listen listen;
	int err;

	if (!port)
		return NULL;
	listen = udp->listen;
	listen.port = port;
	if (old && old->open && hornet_same_listen(&old->listen, &listen))
		return old;
	if (old && old->listen.port == port)
		listener_close(old);

	listener = kzalloc(sizeof(*listener), GFP_KERNEL);
	if (!listener)
		return ERR_PTR(-ENOMEM);
	listener->circuits = circuits;
	listener->listen = listen;
	INIT_DELAYED_WORK(&listener->work, listener_work);
	INIT_LIST_HEAD(&listener->callers);
	err = listener_open(listener, udp, guarded);
	if (!err)
		return listener;
	listener_destroy(listener);
	return ERR_PTR(err);
}

static int refuse(struct netlink_ext_ack *extack, int err, bool guarded)
{
	if (err == -EADDRINUSE && guarded)
		NL_SET_ERR_MSG(extack, "the circuit port is in use");
	else if (err == -EADDRINUSE)
		NL_SET_ERR_MSG(extack, "the TCP port is in use");
	else
		NL_SET_ERR_MSG(extack, "a TCP port could not be opened");
	return err;
}

static void set_dedicating(struct hornet_circuits *circuits, bool dedicating)
{
	mutex_lock(&circuits->lock);
	circuits->dedicating = dedicating;
	mutex_unlock(&circuits->lock);
}

int hornet_listeners_set(struct hornet_node *node, const struct hornet_settings *settings,
			 struct netlink_ext_ack *extack)
{
	const struct hornet_udp *udp = settings ? hornet_udp_locked(node) : NULL;
	struct hornet_circuits *circuits = node->circuits;
	struct hornet_listener *shared, *dedicated, *old;

	shared = listener_replace(circuits, circuits->shared_listener, udp,
				  udp && settings->streams ? udp->listen.port : 0, false);
	if (IS_ERR(shared))
		return refuse(extack, PTR_ERR(shared), false);
	if (shared != circuits->shared_listener)
		listener_destroy(circuits->shared_listener);
	circuits->shared_listener = shared;

	old = circuits->dedicated_listener;
	dedicated = listener_replace(circuits, old, udp, udp ? settings->circuit_port : 0, true);
	if (IS_ERR(dedicated))
		return refuse(extack, PTR_ERR(dedicated), true);
	set_dedicating(circuits, dedicated);
	circuits->dedicated_listener = dedicated;
	if (!old || old == dedicated)
		return 0;

	/* No connection may outlast the guard of its port. */
	listener_close(old);
	if (!dedicated || dedicated->listen.port != old->listen.port)
		hornet_peers_disconnect(circuits);
	listener_destroy(old);
	return 0;
}
