// SPDX-License-Identifier: GPL-2.0
/* The address family: making, naming and closing sockets. */
#include <linux/module.h>

#include "socket.h"

static int family_number __read_mostly;
static const struct hornet_socket_type *socket_types[2] __ro_after_init;

static const int reason_errnos[] = {
	[HORNET_REASON_NO_NODE] = ENETDOWN,
	[HORNET_REASON_NO_DAEMON] = ENETDOWN,
	[HORNET_REASON_NO_RELAYS] = ENETUNREACH,
	[HORNET_REASON_NO_GUARD] = ENETUNREACH,
	[HORNET_REASON_BAD_PATH] = ENETUNREACH,
	[HORNET_REASON_CLOCK] = ENETUNREACH,
	[HORNET_REASON_NO_DESCRIPTOR] = EHOSTUNREACH,
	[HORNET_REASON_EXPIRED] = EHOSTUNREACH,
	[HORNET_REASON_NO_ANSWER] = EHOSTUNREACH,
	[HORNET_REASON_PEER_GONE] = EHOSTUNREACH,
	[HORNET_REASON_REFUSED] = ECONNREFUSED,
	[HORNET_REASON_BUSY] = ECONNREFUSED,
	[HORNET_REASON_LIMIT] = ENOBUFS,
	[HORNET_REASON_RESET] = ECONNRESET,
	[HORNET_REASON_DAMAGED] = ECONNRESET,
	[HORNET_REASON_KEEPALIVE] = ETIMEDOUT,
	[HORNET_REASON_NO_STREAMS] = ECONNREFUSED,
	[HORNET_REASON_NO_DIRECTORY] = EHOSTUNREACH,
	[HORNET_REASON_REVOKED] = EHOSTUNREACH,
	[HORNET_REASON_NOT_ALLOWED] = ECONNREFUSED,
	[HORNET_REASON_NO_OTA] = ENETUNREACH,
	[HORNET_REASON_NO_ROUTER] = ENETUNREACH,
	[HORNET_REASON_UNTRUSTED] = EHOSTUNREACH,
	[HORNET_REASON_UNREACHABLE] = EHOSTUNREACH,
	[HORNET_REASON_TOO_BIG] = EMSGSIZE,
	[HORNET_REASON_UNCERTIFIED] = ECONNREFUSED,
};

int hornet_family(void)
{
	return family_number;
}

int hornet_reason_errno(u32 reason)
{
	return reason < ARRAY_SIZE(reason_errnos) ? reason_errnos[reason] : 0;
}

int hornet_sock_reason(struct hornet_sock *hsk, enum hornet_reason reason)
{
	WRITE_ONCE(hsk->reason, reason);
	return -hornet_reason_errno(reason);
}

void hornet_sock_fail(struct hornet_sock *hsk, enum hornet_reason reason)
{
	int err = -hornet_sock_reason(hsk, reason);

	/* Whoever takes the error with sock_error()'s xchg() must find its reason. */
	smp_store_release(&hsk->inet.sk.sk_err, err);
	sk_error_report(&hsk->inet.sk);
}

static int addr_import(const void *addr, int len, struct sockaddr_hornet *result)
{
	if (len < (int)sizeof(*result))
		return -EINVAL;
	memcpy(result, addr, sizeof(*result));
	if (result->shn_family != family_number)
		return -EAFNOSUPPORT;
	result->shn_family = 0;
	if (memchr_inv(result->shn_zero, 0, sizeof(result->shn_zero)))
		return -EINVAL;

	switch (result->shn_kind) {
	case HORNET_ADDR_ANY:
		return memchr_inv(result->shn_addr, 0, HORNET_ADDR_LEN) ? -EINVAL : 0;
	case HORNET_ADDR_IDENTITY:
		return 0;
	case HORNET_ADDR_PEER:
		return result->shn_port ? -EINVAL : 0;
	default:
		return -EINVAL;
	}
}

int hornet_addr_export(const struct sockaddr_hornet *addr, void *result)
{
	struct sockaddr_hornet *out = result;

	*out = *addr;
	out->shn_family = family_number;
	return sizeof(*out);
}

int hornet_peer_import(struct hornet_sock *hsk, const void *addr, int len,
		       struct sockaddr_hornet *peer)
{
	int err = addr_import(addr, len, peer);

	if (err || peer->shn_kind == HORNET_ADDR_PEER)
		return err;
	if (!peer->shn_port && !READ_ONCE(hsk->ping))
		return -EINVAL;

	/* As 0.0.0.0 means this host. */
	if (peer->shn_kind == HORNET_ADDR_ANY) {
		const struct hornet_settings *settings;

		rcu_read_lock();
		settings = rcu_dereference(hsk->node->settings);
		err = settings->has_identity ? 0 : -EADDRNOTAVAIL;
		memcpy(peer->shn_addr, settings->identity, HORNET_ADDR_LEN);
		rcu_read_unlock();
		peer->shn_kind = HORNET_ADDR_IDENTITY;
	}
	return err;
}

/* None are defined yet, and one that is ignored could never be given a meaning. */
int hornet_check_control(struct msghdr *msg)
{
	struct cmsghdr *cmsg;

	for_each_cmsghdr(cmsg, msg)
		if (!CMSG_OK(msg, cmsg) || cmsg->cmsg_level == SOL_HORNET)
			return -EINVAL;
	return 0;
}

int hornet_bind(struct socket *sock, hornet_sockaddr_t *addr, int len)
{
	struct hornet_sock *hsk = hornet_sk(sock->sk);
	struct hornet_flows *flows = hsk->node->flows;
	struct sockaddr_hornet name;
	int err;

	err = addr_import(addr, len, &name);
	if (err)
		return err;

	mutex_lock(&flows->lock);
	if (READ_ONCE(hsk->node->stopped))
		err = hornet_sock_reason(hsk, HORNET_REASON_NO_NODE);
	else if (hsk->bound || hsk->connected || sock->state != SS_UNCONNECTED)
		err = -EINVAL;
	else
		err = hornet_port_bind(hsk, &name);
	mutex_unlock(&flows->lock);
	return err;
}

int hornet_getname(struct socket *sock, struct sockaddr *addr, int peer)
{
	struct hornet_sock *hsk = hornet_sk(sock->sk);
	int result = -ENOTCONN;

	spin_lock(&hsk->name_lock);
	if (!peer || hsk->connected)
		result = hornet_addr_export(peer ? &hsk->peer : &hsk->name, addr);
	spin_unlock(&hsk->name_lock);
	return result;
}

void hornet_sock_unlist(struct hornet_sock *hsk)
{
	list_del(&hsk->of_node);
	hlist_del_init(&hsk->of_port);
}

/* For /proc/net/protocols, where each stream would show a circuit that ends here. */
static void count_socket(const struct hornet_node *node, const struct sock *sk, int change)
{
	if (hornet_may_reveal(node))
		sock_prot_inuse_add(sock_net(sk), sk->sk_prot, change);
}

void hornet_sock_destroy(struct socket *sock)
{
	struct sock *sk = sock->sk;

	count_socket(hornet_sk(sk)->node, sk, -1);
	hornet_node_put(hornet_sk(sk)->node);
	sock_orphan(sk);
	sock->sk = NULL;
	sock_put(sk);
}

static int datagram_release(struct socket *sock)
{
	struct hornet_sock *hsk;

	if (!sock->sk)
		return 0;
	hsk = hornet_sk(sock->sk);

	hornet_census_remove(hsk);
	mutex_lock(&hsk->node->flows->lock);
	hornet_sock_unlist(hsk);
	hornet_datagram_detach(hsk, NULL);
	mutex_unlock(&hsk->node->flows->lock);
	hornet_sock_destroy(sock);
	return 0;
}

/* After a grace period, so no flow is still delivering. */
static void hornet_destruct(struct sock *sk)
{
	skb_queue_purge(&sk->sk_receive_queue);
	skb_queue_purge(&sk->sk_error_queue);
	hornet_user_leave(hornet_sk(sk));
}

static struct proto hornet_proto = {
	.name = "HORNET",
	.owner = THIS_MODULE,
	.obj_size = sizeof(struct hornet_sock),
};

static const struct proto_ops hornet_datagram_ops = {
	.family = PF_HORNET,
	.owner = THIS_MODULE,
	.release = datagram_release,
	.bind = hornet_bind,
	.connect = hornet_datagram_connect,
	.socketpair = sock_no_socketpair,
	.accept = sock_no_accept,
	.getname = hornet_getname,
	.poll = datagram_poll,
	.ioctl = hornet_datagram_ioctl,
	.gettstamp = sock_gettstamp,
	.listen = sock_no_listen,
	.shutdown = hornet_datagram_shutdown,
	.setsockopt = hornet_setsockopt,
	.getsockopt = hornet_getsockopt,
	.sendmsg = hornet_datagram_sendmsg,
	.recvmsg = hornet_datagram_recvmsg,
	.mmap = sock_no_mmap,
};

static const struct hornet_socket_type datagram_type = {
	.type = SOCK_DGRAM,
	.ip_protocol = IPPROTO_UDP,
	.proto = &hornet_proto,
	.ops = &hornet_datagram_ops,
	.sink_ops = &hornet_datagram_sink_ops,
};

int hornet_sock_create(struct hornet_node *node, struct socket *sock,
		       const struct hornet_socket_type *type, bool kern)
{
	struct sock *sk = sk_alloc(node->net, family_number, GFP_KERNEL_ACCOUNT, type->proto, kern);
	struct hornet_sock *hsk;
	int err;

	if (!sk)
		return -ENOMEM;
	sock->ops = type->ops;
	sock->state = SS_UNCONNECTED;
	hornet_claim_sol_socket(sock);
	sock_init_data(sock, sk);
	sock_set_flag(sk, SOCK_RCU_FREE);
	sk->sk_protocol = HORNET_PROTO_ONION;
	sk->sk_allocation = GFP_KERNEL_ACCOUNT;
	sk->sk_destruct = hornet_destruct;
	count_socket(node, sk, 1);

	hsk = hornet_sk(sk);
	kref_get(&node->ref);
	hsk->node = node;
	spin_lock_init(&hsk->name_lock);
	hornet_sink_init(node->flows, &hsk->sink, type->sink_ops);
	err = hornet_user_join(hsk);
	if (!err && type->proto->init)
		err = type->proto->init(sk);
	if (err) {
		hornet_sock_destroy(sock);
		return err;
	}
	mutex_lock(&node->flows->lock);
	list_add(&hsk->of_node, &node->ports->sockets);
	mutex_unlock(&node->flows->lock);

	/* Last, since a dump may now look at it. */
	err = hornet_census_add(hsk);
	if (err)
		type->ops->release(sock);
	return err;
}

static int hornet_create(struct net *net, struct socket *sock, int protocol, int kern)
{
	bool core = protocol == HORNET_PROTO_CORE && sock->type == SOCK_DGRAM;
	bool ota = protocol == HORNET_PROTO_OTA && sock->type == SOCK_DGRAM;
	const struct hornet_socket_type *type = NULL;
	struct hornet_node *node;
	int err;

	for (unsigned int i = 0; i < ARRAY_SIZE(socket_types); i++)
		if (socket_types[i]->type == sock->type)
			type = socket_types[i];
	if (!type)
		return -ESOCKTNOSUPPORT;
	if (protocol != HORNET_PROTO_ONION && protocol != type->ip_protocol && !core && !ota)
		return -EPROTONOSUPPORT;
	node = hornet_node_get(net);
	if (!node)
		return -ENETDOWN;
	err = hornet_sock_create(node, sock, type, kern);
	if (!err && (core || ota)) {
		sock->sk->sk_protocol = protocol;
		hornet_sk(sock->sk)->wishes = (struct hornet_wishes) {
			.paths = core ? HORNET_PATHS_PACKET : HORNET_PATHS_SINGLE,
			.ota = ota,
		};
	}
	hornet_node_put(node);
	return err;
}

static struct net_proto_family hornet_family_ops __ro_after_init = {
	.create = hornet_create,
	.owner = THIS_MODULE,
};

int __init hornet_family_register(int number, const struct hornet_socket_type *stream_type)
{
	int err;

	BUILD_BUG_ON(sizeof(struct sockaddr_hornet) != 40);
	BUILD_BUG_ON(HORNET_MAX_HOPS - HORNET_MAX_RELAYS != 1);
	sock_skb_cb_check_size(sizeof(struct sockaddr_hornet));

	if (number <= AF_UNSPEC || number >= AF_MAX)
		return -EINVAL;
	family_number = number;
	hornet_family_ops.family = number;
	socket_types[0] = &datagram_type;
	socket_types[1] = stream_type;

	/* No slab cache: SLUB leaks its name if memory runs out while it is being made. */
	err = proto_register(&hornet_proto, 0);
	if (err)
		return err;
	err = proto_register(stream_type->proto, 0);
	if (err)
		goto unregister_datagrams;
	err = sock_register(&hornet_family_ops);
	if (!err)
		return 0;

	proto_unregister(stream_type->proto);
unregister_datagrams:
	proto_unregister(&hornet_proto);
	return err;
}

void hornet_family_unregister(void)
{
	sock_unregister(family_number);
	for (unsigned int i = 0; i < ARRAY_SIZE(socket_types); i++)
		proto_unregister(socket_types[i]->proto);
}
