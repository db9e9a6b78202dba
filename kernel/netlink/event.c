// SPDX-License-Identifier: GPL-2.0
/*
 * Events, by unicast to the sockets that subscribed. A multicast group can be
 * closed only by a capability in the namespace's own user namespace, which any
 * user can have.
 */
#include <linux/file.h>
#include <net/sock.h>

#include "netlink.h"

#define MAX_SUBSCRIBERS	16
#define EXCLUSIVE	(HORNET_EVENTS_HANDSHAKES | HORNET_EVENTS_REQUESTS)

/* A cell and a few attributes. Any more would halve the number that fit in a socket. */
#define EVENT_SIZE	(HORNET_CELL_LEN + 128)

/* The socket itself is held. Once it has closed, a stranger can bind its port id. */
struct subscriber {
	struct sock *sk;
	u32 classes;
};

struct hornet_subscribers {
	spinlock_t lock;	/* protects the subscribers */
	struct subscriber slots[MAX_SUBSCRIBERS];
};

#define for_each_subscriber(s, events) \
	for (struct subscriber *s = (events)->slots; \
	     s < (events)->slots + MAX_SUBSCRIBERS; s++)

static bool wants(const struct subscriber *subscriber, u32 classes)
{
	return (subscriber->classes & classes) && !sock_flag(subscriber->sk, SOCK_DEAD);
}

bool hornet_events_wanted(struct hornet_node *node, u32 class)
{
	bool wanted = false;

	spin_lock_bh(&node->events->lock);
	for_each_subscriber(subscriber, node->events)
		wanted |= wants(subscriber, class);
	spin_unlock_bh(&node->events->lock);
	return wanted;
}

/* A full socket loses the event, and tells its reader so as any netlink socket would. */
static bool queue_event(struct sock *sk, struct sk_buff *skb)
{
	struct sk_buff *copy = skb_clone(skb, GFP_ATOMIC);

	if (copy && !__sock_queue_rcv_skb(sk, copy))
		return true;
	kfree_skb(copy);
	WRITE_ONCE(sk->sk_err, ENOBUFS);
	sk_error_report(sk);
	return false;
}

static bool send_event(struct hornet_node *node, u32 class, struct sk_buff *skb)
{
	bool sent = false;

	spin_lock_bh(&node->events->lock);
	for_each_subscriber(subscriber, node->events)
		if (wants(subscriber, class))
			sent |= queue_event(subscriber->sk, skb);
	spin_unlock_bh(&node->events->lock);
	return sent;
}

bool hornet_event_large(struct hornet_node *node, u32 class, u8 cmd, size_t extra,
			hornet_fill_t *fill, void *object)
{
	struct sk_buff *skb;
	bool sent = false;
	void *header;

	if ((node->locked && !hornet_nl_for_owner(cmd)) || !hornet_events_wanted(node, class))
		return false;
	skb = genlmsg_new(EVENT_SIZE + extra, GFP_ATOMIC);
	if (!skb)
		return false;
	header = genlmsg_put(skb, 0, 0, &hornet_genl_family, 0, cmd);
	if (!WARN_ON_ONCE(!header || fill(skb, object))) {
		genlmsg_end(skb, header);
		sent = send_event(node, class, skb);
	}
	consume_skb(skb);
	return sent;
}

bool hornet_event(struct hornet_node *node, u32 class, u8 cmd, hornet_fill_t *fill, void *object)
{
	return hornet_event_large(node, class, cmd, 0, fill, object);
}

/* Drop the subscription of @sk, those of closed sockets, or with @all every one. */
static void unsubscribe(struct hornet_subscribers *events, const struct sock *sk, bool all)
{
	for_each_subscriber(subscriber, events) {
		struct sock *gone;

		spin_lock_bh(&events->lock);
		gone = subscriber->sk;
		if (gone && (all || gone == sk || sock_flag(gone, SOCK_DEAD)))
			*subscriber = (struct subscriber) {};
		else
			gone = NULL;
		spin_unlock_bh(&events->lock);
		if (gone)
			sock_put(gone);
	}
}

static int subscribe(struct hornet_node *node, struct genl_info *info, struct sock *sk)
{
	u32 classes = nla_get_u32(info->attrs[HORNET_A_NODE_EVENTS]);
	struct hornet_subscribers *events = node->events;
	struct subscriber *slot = NULL;
	int err = 0;

	unsubscribe(events, classes ? NULL : sk, false);
	if (!classes)
		return 0;

	spin_lock_bh(&events->lock);
	for_each_subscriber(subscriber, events) {
		if (subscriber->sk == sk || (!subscriber->sk && !slot))
			slot = subscriber;
		else if (wants(subscriber, classes & EXCLUSIVE))
			err = hornet_nl_refuse(info, -EBUSY, "another daemon serves this node");
	}
	if (!err && !slot)
		err = hornet_nl_refuse(info, -ENOSPC, "the node has 16 subscribers already");
	if (!err) {
		if (!slot->sk)
			sock_hold(sk);
		*slot = (struct subscriber) { sk, classes };
	}
	spin_unlock_bh(&events->lock);
	return err;
}

/* A locked node obeys one socket, which names the others that are to get its events. */
int hornet_nl_subscribe(struct hornet_node *node, struct genl_info *info)
{
	const struct nlattr *listener = info->attrs[HORNET_A_NODE_LISTENER];
	struct socket *sock;
	int err;

	if (!listener)
		return subscribe(node, info, NETLINK_CB(hornet_nl_request(info)).sk);

	sock = sockfd_lookup(nla_get_u32(listener), &err);
	if (!sock)
		return hornet_nl_refuse(info, err, "the listener is no socket");
	if (sock->ops->family == PF_NETLINK && sock->sk->sk_protocol == NETLINK_GENERIC &&
	    net_eq(sock_net(sock->sk), node->net))
		err = subscribe(node, info, sock->sk);
	else
		err = hornet_nl_refuse(info, -EINVAL,
				       "the listener is no generic netlink socket of this namespace");
	sockfd_put(sock);
	return err;
}

void hornet_events_clear(struct hornet_node *node)
{
	unsubscribe(node->events, NULL, true);
}

/* A held socket keeps its namespace alive, so closed ones must be let go. */
void hornet_events_tick(struct hornet_node *node)
{
	unsubscribe(node->events, NULL, false);
}

int hornet_events_create(struct hornet_node *node)
{
	node->events = kzalloc(sizeof(*node->events), GFP_KERNEL);
	if (!node->events)
		return -ENOMEM;
	spin_lock_init(&node->events->lock);
	return 0;
}

void hornet_events_destroy(struct hornet_node *node)
{
	hornet_events_clear(node);
	kfree(node->events);
}
