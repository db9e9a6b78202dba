// SPDX-License-Identifier: GPL-2.0
/* Packets that the host gives a device: which peer they are for, and the wait for its flow. */
#include <linux/icmpv6.h>
#include <net/icmp.h>

#include "netdev.h"

#define MAX_WAITING	256
#define WAIT_TIME	(40 * HZ)	/* longer than a flow takes to fail */

enum fate { SENT, WAIT, UNREACHABLE, PROHIBITED, FORGED, MALFORMED };

/* A packet on its way through the device. */
struct outbound {
	struct hornet_device *device;
	struct hornet_node *node;
	struct sk_buff *skb;
	struct hornet_ip ip;
	bool more;
	/* What it waits for, if it does: a peer's flow, or else an exit. */
	struct hornet_ip_peer *peer;
	struct hornet_destination to;
};

static unsigned long *queued_at(struct sk_buff *skb)
{
	return (unsigned long *)skb->cb;
}

static u32 host_of(const struct outbound *out, const u8 *address)
{
	return hornet_pool_host(&out->device->settings.pool, out->ip.version, address);
}

static enum fate send_to_peer(struct outbound *out, const void *source, const void *destination)
{
	struct hornet_flow *flow = rcu_dereference(out->peer->flow);
	unsigned int room = flow ? hornet_flow_room(flow) : 0;

	WRITE_ONCE(out->peer->used, jiffies);
	if (!room)
		return out->peer->kind == HORNET_PEER_CLIENT || hornet_ip_peer_failed(out->peer) ?
		       UNREACHABLE : WAIT;
	hornet_ip_scrub(&out->ip);
	hornet_ip_mask_echo(&out->ip, out->peer->echo_mask);
	hornet_ip_translate(&out->ip, source, destination);
	hornet_pack(out->peer, flow, room, out->skb, out->more);
	return SENT;
}

/* Between a device and the resolver, which are on one host. */
static enum fate hand_over(struct outbound *out, struct hornet_device *other, u32 from, u32 to)
{
	struct in6_addr source, destination;

	if (!other || other == out->device)
		return UNREACHABLE;
	hornet_pool_address(&other->settings.pool, out->ip.version, from, &source);
	hornet_pool_address(&other->settings.pool, out->ip.version, to, &destination);
	hornet_ip_translate(&out->ip, &source, &destination);
	dev_sw_netstats_tx_add(out->device->dev, 1, out->skb->len);
	skb_orphan(out->skb);
	skb_scrub_packet(out->skb, true);
	hornet_device_input(other, out->skb);
	return SENT;
}

static enum fate to_client(struct outbound *out)
{
	const struct hornet_ip *ip = &out->ip;

	/* An exit passes on the true source. One of its own errors shows only its pool. */
	if (!out->peer->local)
		return send_to_peer(out, NULL, &in6addr_any);
	/* An error may come from another address than the one that it is about. */
	if (host_of(out, ip->role == HORNET_IP_ERROR ? hornet_ip_quoted(ip, true) : ip->source) !=
	    out->peer->local)
		return FORGED;
	return send_to_peer(out, &in6addr_any, &in6addr_any);
}

/* Given a route to the guard through this device, it would go round for ever. */
static bool is_own_cell(const struct outbound *out)
{
	const struct hornet_udp *udp = rcu_dereference(out->node->links->udp);

	return udp && out->ip.source_port == udp->listen.port &&
	       net_eq(dev_net(out->device->dev), out->node->net);
}

/* With softirqs off and under RCU. */
static enum fate route(struct outbound *out)
{
	struct hornet_device *device = out->device;
	const struct hornet_ip *ip = &out->ip;
	u32 host;

	if (!hornet_ip_parse(&out->ip, out->skb))
		return MALFORMED;
	host = host_of(out, ip->destination);
	if (device->settings.resolver && host > HORNET_HOST_DEVICES)
		return hand_over(out, hornet_device_find(out->node, host - HORNET_HOST_DEVICES),
				 HORNET_HOST_RESOLVER, HORNET_HOST_SELF);
	out->peer = hornet_ip_peer_at(device, ip->version, ip->destination);
	if (out->peer && out->peer->kind == HORNET_PEER_CLIENT)
		return to_client(out);

	if (host_of(out, ip->source) != HORNET_HOST_SELF)
		return FORGED;
	if (ip->role == HORNET_IP_REPLY || ip->role == HORNET_IP_ERROR)
		return MALFORMED;
	if (host == HORNET_HOST_RESOLVER)
		return hand_over(out, rcu_dereference(out->node->resolver),
				 HORNET_HOST_DEVICES + device->id, HORNET_HOST_RESOLVER);
	if (ip->protocol == IPPROTO_UDP && ip->transport) {
		if (is_own_cell(out))
			return MALFORMED;
		if (!test_bit(ip->source_port, device->udp_ports))
			set_bit(ip->source_port, device->udp_ports);
	}
	if (out->peer)
		return send_to_peer(out, &in6addr_any, &in6addr_any);

	out->to = hornet_destination(ip->version, ip->destination, ip->protocol, ip->port);
	if (hornet_is_virtual(&device->settings.pool, ip->version, ip->destination) ||
	    !hornet_destination_routable(&out->to, true))
		return UNREACHABLE;
	out->peer = hornet_exit_for(device, ip, &out->to);
	return out->peer ? send_to_peer(out, &in6addr_any, NULL) : WAIT;
}

static void refuse(const struct outbound *out, enum fate fate)
{
	enum hornet_stat stat = HORNET_STAT_drop_ip_unreachable;
	struct sk_buff *skb = out->skb;

	memset(skb->cb, 0, sizeof(skb->cb));
	if (fate == MALFORMED || fate == FORGED)
		stat = fate == FORGED ? HORNET_STAT_drop_ip_forged : HORNET_STAT_drop_ip_malformed;
	else if (out->ip.version == 4)
		icmp_ndo_send(skb, ICMP_DEST_UNREACH,
			      fate == PROHIBITED ? ICMP_PKT_FILTERED : ICMP_HOST_UNREACH, 0);
	else
		icmpv6_ndo_send(skb, ICMPV6_DEST_UNREACH, fate == PROHIBITED ?
				ICMPV6_ADM_PROHIBITED : ICMPV6_ADDR_UNREACH, 0);
	dev_core_stats_tx_dropped_inc(out->device->dev);
	hornet_drop(out->node, skb, stat);
}

/* The worker also sends the errors: TCP ignores one that comes while connect() holds its lock. */
static void enqueue(const struct outbound *out)
{
	struct sk_buff_head *waiting = &out->device->waiting;
	struct sk_buff *oldest = NULL;

	skb_dst_force(out->skb);
	*queued_at(out->skb) = jiffies;
	spin_lock(&waiting->lock);
	if (skb_queue_len(waiting) >= MAX_WAITING)
		oldest = __skb_dequeue(waiting);
	__skb_queue_tail(waiting, out->skb);
	spin_unlock(&waiting->lock);
	if (oldest)
		hornet_drop(out->node, oldest, HORNET_STAT_drop_ip_queue);
	/* A flow that is being set up says when it is ready. */
	if (!out->peer || !rcu_access_pointer(out->peer->flow))
		queue_work(hornet_wq, &out->device->work);
}

netdev_tx_t hornet_device_xmit(struct sk_buff *skb, struct net_device *dev)
{
	struct outbound out = { netdev_priv(dev), .skb = skb, .more = netdev_xmit_more() };
	enum fate fate;

	rcu_read_lock();
	out.node = rcu_dereference(out.device->node);
	if (!out.node || skb_ensure_writable(skb, skb->len)) {
		dev_core_stats_tx_dropped_inc(dev);
		kfree_skb(skb);
		goto unlock;
	}
	skb_reset_network_header(skb);
	fate = route(&out);
	if (fate == WAIT || (fate == UNREACHABLE && out.ip.role == HORNET_IP_REQUEST))
		enqueue(&out);
	else if (fate != SENT)
		refuse(&out, fate);
unlock:
	rcu_read_unlock();
	return NETDEV_TX_OK;
}

/* With hornet_flows.lock held. True if the packet is to wait on. */
static bool retry(struct outbound *out)
{
	bool late = jiffies - *queued_at(out->skb) > WAIT_TIME, open;
	enum fate fate;

	hornet_packet_path_enter();
	fate = route(out);
	if (fate == WAIT && late)
		fate = UNREACHABLE;
	/* A later fragment waits for the exit that the first one gets. */
	if (fate == WAIT && !out->peer && out->ip.transport &&
	    !hornet_exit_ask(out->device, &out->to))
		fate = out->device->ask == HORNET_ASK_REFUSED ? PROHIBITED : UNREACHABLE;
	if (fate != WAIT && fate != SENT)
		refuse(out, fate);
	open = fate == WAIT && out->peer && !rcu_access_pointer(out->peer->flow);
	hornet_packet_path_leave();

	if (open) {
		hornet_ip_peer_open(out->peer);
		queue_work(hornet_wq, &out->device->work);
	}
	return fate == WAIT;
}

void hornet_device_work(struct work_struct *work)
{
	struct hornet_device *device = container_of(work, struct hornet_device, work);
	/* A node outlives the work of the devices that it had. */
	struct hornet_node *node = rcu_dereference_raw(device->node);
	struct sk_buff_head due, left;
	struct sk_buff *skb;

	if (!node)
		return;
	__skb_queue_head_init(&due);
	__skb_queue_head_init(&left);
	mutex_lock(&node->flows->lock);
	if (!rcu_access_pointer(device->node) || !netif_running(device->dev))
		goto unlock;
	spin_lock_bh(&device->waiting.lock);
	skb_queue_splice_init(&device->waiting, &due);
	spin_unlock_bh(&device->waiting.lock);

	while ((skb = __skb_dequeue(&due))) {
		struct outbound out = { device, node, skb };

		if (retry(&out))
			__skb_queue_tail(&left, skb);
	}
	/* A refusal has been dealt with, which makes way for the next question. */
	if (device->ask == HORNET_ASK_REFUSED) {
		device->ask = HORNET_ASK_NONE;
		queue_work(hornet_wq, work);
	}

	spin_lock_bh(&device->waiting.lock);
	skb_queue_splice(&left, &device->waiting);
	while (skb_queue_len(&device->waiting) > MAX_WAITING)
		hornet_drop(node, __skb_dequeue(&device->waiting), HORNET_STAT_drop_ip_queue);
	spin_unlock_bh(&device->waiting.lock);
unlock:
	mutex_unlock(&node->flows->lock);
}
