// SPDX-License-Identifier: GPL-2.0
/* SOCK_DGRAM, which behaves as UDP does wherever it can. */
#include <asm/ioctls.h>
#include <linux/sockios.h>

#include "socket.h"

static_assert(HORNET_MAX_MESSAGE == HORNET_JOINED_MAX);

static struct sockaddr_hornet *sender_of(struct sk_buff *skb)
{
	return (struct sockaddr_hornet *)skb->cb;
}

/* Readers and deliveries race, so whoever has set a figure that is out of date sets it again. */
static void count_unread(struct sock *sk)
{
	int bytes;

	do {
		bytes = sk_rmem_alloc_get(sk);
		hornet_unread_set(&hornet_sk(sk)->unread, bytes);
	} while (bytes != sk_rmem_alloc_get(sk));
}

static void datagram_deliver(struct hornet_sink *sink, struct hornet_flow *flow,
			     struct sk_buff *skb)
{
	struct sock *sk = &container_of(sink, struct hornet_sock, sink)->inet.sk;

	*sender_of(skb) = flow->key.peer;
	if (sock_flag(sk, SOCK_TIMESTAMP))
		__net_timestamp(skb);
	if (hornet_user_is_full(hornet_sk(sk)) || sock_queue_rcv_skb(sk, skb)) {
		hornet_drop(flow->flows->node, skb, HORNET_STAT_drop_socket);
		return;
	}
	count_unread(sk);
	hornet_count(flow->flows->node, HORNET_STAT_messages_received);
}

/* Unlike UDP, also on an unconnected socket: it could otherwise wait for ever. */
static void datagram_fail(struct hornet_sink *sink, enum hornet_reason reason)
{
	hornet_sock_fail(container_of(sink, struct hornet_sock, sink), reason);
}

/* Nothing is sent under these wishes before the flow has keys. */
static int datagram_join(struct hornet_sink *sink, struct hornet_flow *flow)
{
	const struct hornet_wishes *wishes = &container_of(sink, struct hornet_sock, sink)->wishes;

	flow->wishes.per_flow = wishes->per_flow;
	flow->wishes.padded = wishes->padded;
	return wishes->certified && !flow->wishes.certified ? -EACCES : 0;
}

static void datagram_warn(struct hornet_sink *sink, enum hornet_reason reason)
{
	if (READ_ONCE(container_of(sink, struct hornet_sock, sink)->errors))
		datagram_fail(sink, reason);
}

const struct hornet_sink_ops hornet_datagram_sink_ops = {
	.deliver = datagram_deliver,
	.fail = datagram_fail,
	.join = datagram_join,
	.warn = datagram_warn,
};

void hornet_datagram_detach(struct hornet_sock *hsk, struct hornet_flow *keep)
{
	struct list_head *flows = &hsk->sink.flows;

	/* Ending one flow may end its twin, anywhere in the list. */
	for (;;) {
		struct hornet_flow *flow = list_first_entry_or_null(flows, typeof(*flow), of_sink);

		if (flow && flow == keep)
			flow = list_is_singular(flows) ? NULL : list_next_entry(flow, of_sink);
		if (!flow)
			return;
		hornet_flow_detach(flow);
		cond_resched();
	}
}

/* Under RCU or hornet_flows.lock. A handle is good in every socket that shares its port. */
static struct hornet_flow *find_flow(struct hornet_sock *hsk, const struct sockaddr_hornet *peer)
{
	struct hornet_flow *flow = hornet_flow_find(hsk->node->flows, &hsk->sink, peer);

	if (!flow || flow->source)
		return flow;
	/* Pairs with set_name(). A datagram socket is bound only once. */
	if (!flow->port || !smp_load_acquire(&hsk->bound) || !uid_eq(flow->uid, hsk->sink.uid))
		return NULL;
	return hornet_has_port(hsk, flow->ota ? HORNET_OTA_PORTS : SOCK_DGRAM,
			       flow->service ? flow->identity : NULL, flow->port) ? flow : NULL;
}

/* With hornet_flows.lock held. Only a port of this node itself gives ECONNREFUSED. */
static struct hornet_flow *get_flow(struct hornet_sock *hsk, const struct sockaddr_hornet *peer)
{
	struct hornet_flow *flow;

	if (READ_ONCE(hsk->node->stopped))
		return ERR_PTR(hornet_sock_reason(hsk, HORNET_REASON_NO_NODE));
	flow = find_flow(hsk, peer);
	if (flow)
		return flow;
	if (peer->shn_kind == HORNET_ADDR_PEER)
		return ERR_PTR(hornet_sock_reason(hsk, HORNET_REASON_PEER_GONE));

	flow = hornet_flow_open(hsk->node->flows, &hsk->sink, peer, &hsk->wishes);
	if (flow == ERR_PTR(-ENOBUFS))
		hornet_sock_reason(hsk, HORNET_REASON_LIMIT);
	else if (!IS_ERR(flow))
		flow->pinned = hsk->connected && !memcmp(peer, &hsk->peer, sizeof(*peer));
	return flow;
}

static void set_peer(struct hornet_sock *hsk, const struct sockaddr_hornet *peer)
{
	struct hornet_flow *flow;

	list_for_each_entry(flow, &hsk->sink.flows, of_sink)
		WRITE_ONCE(flow->pinned, peer);
	spin_lock(&hsk->name_lock);
	hsk->connected = peer;
	if (peer)
		hsk->peer = *peer;
	spin_unlock(&hsk->name_lock);
}

int hornet_datagram_connect(struct socket *sock, hornet_sockaddr_t *addr, int len, int flags)
{
	struct hornet_sock *hsk = hornet_sk(sock->sk);
	struct hornet_flows *flows = hsk->node->flows;
	struct sockaddr_hornet peer;
	struct hornet_flow *flow;
	int err;

	if (len >= (int)sizeof(addr->sa_family) && addr->sa_family == AF_UNSPEC) {
		mutex_lock(&flows->lock);
		set_peer(hsk, NULL);
		mutex_unlock(&flows->lock);
		return 0;
	}
	err = hornet_peer_import(hsk, addr, len, &peer);
	if (err)
		return err;

	mutex_lock(&flows->lock);
	/* The setup starts now. A port of this node may yet be bound before the first send. */
	flow = get_flow(hsk, &peer);
	if (flow == ERR_PTR(-ECONNREFUSED))
		flow = NULL;
	if (!IS_ERR(flow)) {
		hornet_datagram_detach(hsk, flow);
		set_peer(hsk, &peer);
	}
	mutex_unlock(&flows->lock);
	return PTR_ERR_OR_ZERO(flow);
}

static int destination(struct hornet_sock *hsk, const struct msghdr *msg,
		       struct sockaddr_hornet *peer)
{
	bool connected;

	if (msg->msg_name)
		return hornet_peer_import(hsk, msg->msg_name, msg->msg_namelen, peer);
	spin_lock(&hsk->name_lock);
	connected = hsk->connected;
	*peer = hsk->peer;
	spin_unlock(&hsk->name_lock);
	return connected ? 0 : -EDESTADDRREQ;
}

static struct sk_buff *copy_message(struct sock *sk, struct msghdr *msg, size_t len)
{
	unsigned int paged = hornet_message_paged(len);
	struct sk_buff *skb;
	int err;

	skb = sock_alloc_send_pskb(sk, len - paged, paged, msg->msg_flags & MSG_DONTWAIT, &err, 0);
	if (!skb)
		return ERR_PTR(err);
	skb_put(skb, len - paged);
	skb->data_len = paged;
	skb->len = len;
	err = skb_copy_datagram_from_iter(skb, 0, &msg->msg_iter, len);
	if (err) {
		kfree_skb(skb);
		return ERR_PTR(err);
	}
	return skb;
}

static bool must_wait(struct hornet_sock *hsk, const struct sockaddr_hornet *peer)
{
	struct hornet_flow *flow;
	bool wait;

	rcu_read_lock();
	flow = find_flow(hsk, peer);
	wait = flow && hornet_flow_is_backed_up(flow);
	rcu_read_unlock();
	return wait;
}

/* A peer that is slow with its addresses holds up only what is sent to it. */
static int wait_for_peer(struct hornet_sock *hsk, const struct sockaddr_hornet *peer, int flags)
{
	long timeo = sock_sndtimeo(&hsk->inet.sk, flags & MSG_DONTWAIT);

	/* In slices, since nothing wakes it when the flow ends or falls silent. */
	while (hsk->wishes.ota && must_wait(hsk, peer)) {
		long slice = min_t(long, timeo, HZ), left;

		if (!timeo)
			return -EAGAIN;
		left = wait_event_interruptible_timeout(hsk->node->flows->room,
							!must_wait(hsk, peer), slice);
		if (left < 0)
			return sock_intr_errno(timeo);
		if (timeo != MAX_SCHEDULE_TIMEOUT)
			timeo -= slice - left;
	}
	return 0;
}

static int send_message(struct hornet_sock *hsk, const struct sockaddr_hornet *peer,
			struct sk_buff *skb)
{
	struct hornet_flow *flow;
	bool taken;

	rcu_read_lock();
	flow = find_flow(hsk, peer);
	taken = flow && hornet_flow_send(flow, skb);
	rcu_read_unlock();
	if (likely(taken))
		return 0;

	mutex_lock(&hsk->node->flows->lock);
	flow = get_flow(hsk, peer);
	taken = !IS_ERR(flow) && hornet_flow_send(flow, skb);
	if (!taken && !IS_ERR(flow)) {
		/* The destination has just closed it, and the work that ends it has yet to run. */
		hornet_flow_settle(flow);
		flow = get_flow(hsk, peer);
		taken = !IS_ERR(flow) && hornet_flow_send(flow, skb);
	}
	mutex_unlock(&hsk->node->flows->lock);
	if (!taken)
		kfree_skb(skb);

	/* As with UDP on loopback, the send succeeds and the refusal follows. */
	if (flow != ERR_PTR(-ECONNREFUSED))
		return PTR_ERR_OR_ZERO(flow);
	hornet_sock_fail(hsk, HORNET_REASON_REFUSED);
	return 0;
}

/* A stopped node shuts its sockets down to wake them, and they must not take that for an end. */
static int unless_stopped(struct hornet_sock *hsk, int err)
{
	return READ_ONCE(hsk->node->stopped) ? hornet_sock_reason(hsk, HORNET_REASON_NO_NODE) : err;
}

int hornet_datagram_sendmsg(struct socket *sock, struct msghdr *msg, size_t len)
{
	struct hornet_sock *hsk = hornet_sk(sock->sk);
	struct sockaddr_hornet peer;
	struct sk_buff *skb;
	int err;

	if (len > HORNET_MAX_MESSAGE)
		return -EMSGSIZE;
	if (msg->msg_flags & (MSG_OOB | MSG_MORE))
		return -EOPNOTSUPP;
	err = hornet_check_control(msg) ?: destination(hsk, msg, &peer) ?:
	      wait_for_peer(hsk, &peer, msg->msg_flags);
	if (err)
		return err;

	skb = copy_message(sock->sk, msg, len);
	if (IS_ERR(skb))
		return unless_stopped(hsk, PTR_ERR(skb));
	err = send_message(hsk, &peer, skb);
	if (err)
		return err;
	hornet_count(hsk->node, HORNET_STAT_messages_sent);
	return len;
}

int hornet_datagram_recvmsg(struct socket *sock, struct msghdr *msg, size_t len, int flags)
{
	struct sock *sk = sock->sk;
	struct sk_buff *skb;
	int err;

	if (flags & MSG_OOB)
		return -EOPNOTSUPP;
	if (flags & MSG_ERRQUEUE) {
		/* What a qdisc or driver may have put there are cells, with the guard's address. */
		skb_queue_purge(&sk->sk_error_queue);
		return -EAGAIN;
	}
	if (READ_ONCE(hornet_sk(sk)->node->stopped))
		flags |= MSG_DONTWAIT;
	skb = skb_recv_datagram(sk, flags, &err);
	if (!skb)
		return unless_stopped(hornet_sk(sk), err);

	if (len < skb->len)
		msg->msg_flags |= MSG_TRUNC;
	len = min_t(size_t, len, skb->len);
	err = skb_copy_datagram_msg(skb, 0, msg, len);
	if (!err) {
		sock_recv_cmsgs(msg, sk, skb);
		if (msg->msg_name)
			msg->msg_namelen = hornet_addr_export(sender_of(skb), msg->msg_name);
		err = flags & MSG_TRUNC ? skb->len : len;
	}
	skb_free_datagram(sk, skb);
	count_unread(sk);
	return err;
}

int hornet_datagram_ioctl(struct socket *sock, unsigned int cmd, unsigned long arg)
{
	struct sk_buff_head *queue = &sock->sk->sk_receive_queue;
	struct sk_buff *skb;
	int value;

	switch (cmd) {
	case SIOCINQ:
		spin_lock_irq(&queue->lock);
		skb = skb_peek(queue);
		value = skb ? skb->len : 0;
		spin_unlock_irq(&queue->lock);
		break;
	case SIOCOUTQ:
		value = sk_wmem_alloc_get(sock->sk);
		break;
	default:
		return -ENOIOCTLCMD;
	}
	return put_user(value, (int __user *)arg);
}

int hornet_datagram_shutdown(struct socket *sock, int how)
{
	struct hornet_sock *hsk = hornet_sk(sock->sk);
	struct sock *sk = sock->sk;
	int err;

	if (how < SHUT_RD || how > SHUT_RDWR)
		return -EINVAL;

	/* UDP too shuts an unconnected socket down, which is how one wakes a blocked reader. */
	mutex_lock(&hsk->node->flows->lock);
	WRITE_ONCE(sk->sk_shutdown, sk->sk_shutdown | (how + 1));
	err = hsk->connected ? 0 : -ENOTCONN;
	mutex_unlock(&hsk->node->flows->lock);
	sk->sk_state_change(sk);
	return err;
}
