// SPDX-License-Identifier: GPL-2.0
/* The tunnel sockets. They own the port, and get what the hook leaves to the stack. */
#include <net/ipv6.h>
#include <net/udp_tunnel.h>

#include "link.h"

/* Tries at finding a port that is free in both families. */
#define PORT_TRIES	32

static int encap_receive(struct sock *sk, struct sk_buff *skb)
{
	struct hornet_node *node;

	rcu_read_lock();
	node = rcu_dereference_sk_user_data(sk);
	if (likely(node))
		hornet_link_receive(node, skb, HORNET_STAT_rx_socket);
	else
		kfree_skb(skb);
	rcu_read_unlock();
	return 0;
}

static int open_socket(struct hornet_udp *udp, struct udp_port_cfg *port, struct socket **result)
{
	struct udp_tunnel_sock_cfg tunnel = {
		.sk_user_data = udp->node,
		.encap_type = 1,
		.encap_rcv = encap_receive,
	};
	struct socket *sock;
	int err, on = 1;

	port->local_udp_port = htons(udp->listen.port);
	err = udp_sock_create(udp->node->net, port, &sock);
	if (err)
		return err;
	err = sock->ops->setsockopt(sock, SOL_UDP, UDP_GRO, KERNEL_SOCKPTR(&on), sizeof(on));
	if (err) {
		sock_release(sock);
		return err;
	}
	setup_udp_tunnel_sock(udp->node->net, hornet_tunnel_arg(sock), &tunnel);
	udp->listen.port = ntohs(inet_sk(sock->sk)->inet_sport);
	*result = sock;
	return 0;
}

static int open_v4(struct hornet_udp *udp)
{
	struct udp_port_cfg port = {
		.family = AF_INET,
		.local_ip.s_addr = udp->listen.v4,
		.use_udp_checksums = true,
	};

	return open_socket(udp, &port, &udp->v4);
}

static int open_v6(struct hornet_udp *udp)
{
	struct udp_port_cfg port = {
		.family = AF_INET6,
#if IS_ENABLED(CONFIG_IPV6)
		.local_ip6 = udp->listen.v6,
#endif
		.use_udp6_tx_checksums = true,
		.use_udp6_rx_checksums = true,
		.ipv6_v6only = true,
	};

	return ipv6_mod_enabled() ? open_socket(udp, &port, &udp->v6) : -EAFNOSUPPORT;
}

static void close_sockets(struct hornet_udp *udp)
{
	if (udp->v4)
		udp_tunnel_sock_release(hornet_tunnel_arg(udp->v4));
	if (udp->v6)
		udp_tunnel_sock_release(hornet_tunnel_arg(udp->v6));
	udp->v4 = NULL;
	udp->v6 = NULL;
	synchronize_net();
	hornet_inboxes_flush(udp->node->links);
}

/* With no address given, both families; otherwise only the addresses given. */
static int open_sockets(struct hornet_udp *udp, const struct hornet_listen *listen)
{
	bool v4 = listen->v4, v6 = !ipv6_addr_any(&listen->v6);
	int err = 0;

	udp->listen = *listen;
	if (v4 || !v6)
		err = open_v4(udp);
	if (!err && (v6 || (!v4 && ipv6_mod_enabled())))
		err = open_v6(udp);
	if (!err)
		err = hornet_hook_register(udp);
	if (err)
		close_sockets(udp);
	return err;
}

int hornet_udp_open(struct hornet_node *node, const struct hornet_listen *listen)
{
	struct hornet_udp *udp = kzalloc(sizeof(*udp), GFP_KERNEL);
	int err, tries = listen->port ? 1 : PORT_TRIES;

	if (!udp)
		return -ENOMEM;
	udp->node = node;
	do {
		err = open_sockets(udp, listen);
	} while (err == -EADDRINUSE && --tries);

	if (err)
		kfree(udp);
	else
		rcu_assign_pointer(node->links->udp, udp);
	return err;
}

struct hornet_udp *hornet_udp_locked(const struct hornet_node *node)
{
	return rcu_dereference_protected(node->links->udp,
					 lockdep_is_held(&hornet_net(node->net)->lock));
}

void hornet_udp_close(struct hornet_node *node)
{
	struct hornet_udp *udp = hornet_udp_locked(node);

	if (!udp)
		return;
	RCU_INIT_POINTER(node->links->udp, NULL);
	hornet_hook_unregister(udp);
	synchronize_net();
	close_sockets(udp);
	kfree(udp);
}

u16 hornet_udp_port(const struct hornet_node *node)
{
	struct hornet_udp *udp = hornet_udp_locked(node);

	return udp ? udp->listen.port : 0;
}
