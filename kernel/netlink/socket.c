// SPDX-License-Identifier: GPL-2.0
/* The dump of sockets. Any user may ask, and without privilege gets only their own. */
#include <linux/cred.h>

#include "circuit/stream.h"
#include "netlink.h"

struct socket_view {
	struct hornet_sock *hsk;
	const struct cred *asker;
};

static enum hornet_socket_state state_of(const struct hornet_sock *hsk)
{
	if (READ_ONCE(hsk->node->stopped))
		return HORNET_SOCKET_STATE_STOPPED;
	if (hsk->inet.sk.sk_type == SOCK_DGRAM) {
		if (hsk->connected)
			return HORNET_SOCKET_STATE_CONNECTED;
		return hsk->name.shn_port ? HORNET_SOCKET_STATE_LISTENING :
					    HORNET_SOCKET_STATE_UNCONNECTED;
	}

	switch (READ_ONCE(hsk->inet.sk.sk_state)) {
	case TCP_LISTEN:
		return HORNET_SOCKET_STATE_LISTENING;
	case TCP_SYN_SENT:
		return HORNET_SOCKET_STATE_CONNECTING;
	case TCP_ESTABLISHED:
		return HORNET_SOCKET_STATE_CONNECTED;
	default:
		return hsk->connected ? HORNET_SOCKET_STATE_CLOSED :
					HORNET_SOCKET_STATE_UNCONNECTED;
	}
}

static int put_address(struct sk_buff *skb, int type, const struct sockaddr_hornet *address)
{
	struct sockaddr_hornet exported;

	return nla_put(skb, type, hornet_addr_export(address, &exported), &exported);
}

/* As sock_diag has them for UDP and TCP. */
static int put_queues(struct sk_buff *skb, const struct sock *sk)
{
	u32 rx, tx;

	if (sk->sk_type == SOCK_DGRAM) {
		rx = sk_rmem_alloc_get(sk);
		tx = sk_wmem_alloc_get(sk);
	} else if (READ_ONCE(sk->sk_state) == TCP_LISTEN) {
		rx = READ_ONCE(sk->sk_ack_backlog);
		tx = READ_ONCE(sk->sk_max_ack_backlog);
	} else {
		rx = hornet_fifo_len(&hornet_stream_sk(sk)->stream->rx);
		tx = hornet_fifo_len(&hornet_stream_sk(sk)->stream->tx);
	}
	return nla_put_u32(skb, HORNET_A_SOCKET_RX_QUEUE, rx) ||
	       nla_put_u32(skb, HORNET_A_SOCKET_TX_QUEUE, tx);
}

/* With hornet_flows.lock held, which keeps the socket's names and its stream in place. */
static int fill_socket(struct sk_buff *skb, void *object)
{
	const struct socket_view *view = object;
	struct hornet_sock *hsk = view->hsk;
	enum hornet_socket_state state = state_of(hsk);
	struct sock *sk = &hsk->inet.sk;

	return nla_put_u64_64bit(skb, HORNET_A_SOCKET_INODE, sock_i_ino(sk), HORNET_A_SOCKET_PAD) ||
	       nla_put_u32(skb, HORNET_A_SOCKET_UID,
			   from_kuid_munged(view->asker->user_ns, hsk->sink.uid)) ||
	       nla_put_u8(skb, HORNET_A_SOCKET_TYPE, sk->sk_type) ||
	       nla_put_u8(skb, HORNET_A_SOCKET_PROTOCOL, sk->sk_protocol) ||
	       nla_put_u32(skb, HORNET_A_SOCKET_STATE, state) ||
	       put_address(skb, HORNET_A_SOCKET_LOCAL, &hsk->name) ||
	       ((hsk->connected || state == HORNET_SOCKET_STATE_CONNECTING) &&
		put_address(skb, HORNET_A_SOCKET_PEER, &hsk->peer)) ||
	       put_queues(skb, sk);
}

int hornet_nl_socket_dump(struct hornet_node *node, struct sk_buff *skb,
			  struct netlink_callback *cb)
{
	struct socket_view view = { .asker = hornet_nl_opener(cb->skb) };
	struct hornet_net *hn = hornet_net(sock_net(cb->skb->sk));
	bool all = hornet_nl_privileged(cb->skb);
	unsigned long number;
	int err = 0;

	if (!view.asker)
		return -EPERM;
	mutex_lock(&hn->sockets_lock);
	xa_for_each_start(&hn->sockets, number, view.hsk, cb->args[0]) {
		/* These are the host's ids, so being root of a user namespace adds nothing. */
		if (all || uid_eq(view.hsk->sink.uid, view.asker->euid)) {
			mutex_lock(&view.hsk->node->flows->lock);
			err = hornet_nl_dump_one(skb, cb, fill_socket, &view);
			mutex_unlock(&view.hsk->node->flows->lock);
		}
		if (err)
			break;
		cb->args[0] = number + 1;
		cond_resched();
	}
	mutex_unlock(&hn->sockets_lock);
	return err;
}
