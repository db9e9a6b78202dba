// SPDX-License-Identifier: GPL-2.0
/* Packets that have come from a peer: what it may send, and the addresses that they get. */
#include <net/ip6_route.h>
#include <net/route.h>

#include "netdev.h"

#define ACCEPTED	HORNET_STAT_COUNT

void hornet_device_input(struct hornet_device *device, struct sk_buff *skb)
{
	memset(skb->cb, 0, sizeof(skb->cb));
	skb->dev = device->dev;
	skb->protocol = *skb->data >> 4 == 4 ? htons(ETH_P_IP) : htons(ETH_P_IPV6);
	skb->ip_summed = CHECKSUM_NONE;
	skb_reset_mac_header(skb);
	skb_reset_network_header(skb);
	dev_sw_netstats_rx_add(device->dev, skb->len);
	gro_cells_receive(&device->gro, skb);
}

static enum hornet_stat from_client(const struct hornet_ip_peer *peer, const struct hornet_ip *ip)
{
	const struct hornet_pool *pool = &peer->device->settings.pool;
	struct in6_addr source, destination;

	if (!hornet_ip_is_blank(ip->version, ip->source) ||
	    (peer->local && !hornet_ip_is_blank(ip->version, ip->destination)))
		return HORNET_STAT_drop_ip_forged;
	if (ip->role == HORNET_IP_REPLY || ip->role == HORNET_IP_ERROR)
		return HORNET_STAT_drop_ip_malformed;
	if (!peer->local && !hornet_exit_allows(peer->device, ip))
		return HORNET_STAT_drop_ip_policy;
	hornet_pool_address(pool, ip->version, peer->host, &source);
	hornet_pool_address(pool, ip->version, peer->local, &destination);
	hornet_ip_translate(ip, &source, peer->local ? &destination : NULL);
	return ACCEPTED;
}

/* An exit speaks for and of any real address, and a host only itself. */
static bool is_its_own(const struct hornet_ip_peer *peer, u8 version, const u8 *address)
{
	if (peer->kind == HORNET_PEER_HOST)
		return hornet_ip_is_blank(version, address);
	return !hornet_is_virtual(&peer->device->settings.pool, version, address);
}

static bool is_true(const struct hornet_ip_peer *peer, const struct hornet_ip *ip)
{
	if (!hornet_ip_is_blank(ip->version, ip->destination) ||
	    !is_its_own(peer, ip->version, ip->source))
		return false;
	return ip->role != HORNET_IP_ERROR ||
	       (hornet_ip_is_blank(ip->version, hornet_ip_quoted(ip, false)) &&
		is_its_own(peer, ip->version, hornet_ip_quoted(ip, true)));
}

/* Otherwise a peer could draw an answer, a reset for one, out of the host's real interface. */
static bool is_routed_back(struct net_device *dev, const struct hornet_ip *ip)
{
	struct flowi flow = {};
	struct dst_entry *dst;
	bool back;

	if (ip->version == 4) {
		struct rtable *route;

		memcpy(&flow.u.ip4.daddr, ip->source, sizeof(flow.u.ip4.daddr));
		memcpy(&flow.u.ip4.saddr, ip->destination, sizeof(flow.u.ip4.saddr));
		route = __ip_route_output_key(dev_net(dev), &flow.u.ip4);
		if (IS_ERR(route))
			return false;
		dst = &route->dst;
	} else {
		memcpy(&flow.u.ip6.daddr, ip->source, sizeof(flow.u.ip6.daddr));
		memcpy(&flow.u.ip6.saddr, ip->destination, sizeof(flow.u.ip6.saddr));
		dst = ip6_route_output(dev_net(dev), NULL, &flow.u.ip6);
	}
	back = dst->dev == dev;
	dst_release(dst);
	return back;
}

static enum hornet_stat to_client(const struct hornet_ip_peer *peer, const struct hornet_ip *ip)
{
	const struct hornet_pool *pool = &peer->device->settings.pool;
	struct in6_addr source = peer->address6, destination;

	if (!is_true(peer, ip))
		return HORNET_STAT_drop_ip_forged;
	/* A server on the client's host, if it were reached, could tell who the client is. */
	if (ip->role == HORNET_IP_REQUEST ||
	    (ip->protocol == IPPROTO_UDP && ip->port &&
	     !test_bit(ip->port, peer->device->udp_ports)))
		return HORNET_STAT_drop_ip_unasked;
	if (ip->version == 4)
		hornet_pool_address(pool, 4, peer->host, &source);
	hornet_pool_address(pool, ip->version, peer->local, &destination);
	hornet_ip_translate(ip, peer->kind == HORNET_PEER_HOST ? &source : NULL, &destination);
	hornet_ip_mask_echo(ip, peer->echo_mask);
	return ip->role == HORNET_IP_ERROR || is_routed_back(peer->device->dev, ip) ?
	       ACCEPTED : HORNET_STAT_drop_ip_forged;
}

void hornet_device_receive(struct hornet_ip_peer *peer, struct hornet_node *node,
			   struct sk_buff *skb)
{
	enum hornet_stat fate = HORNET_STAT_drop_ip_malformed;
	struct hornet_ip ip;

	if (hornet_ip_parse(&ip, skb))
		fate = peer->kind == HORNET_PEER_CLIENT ? from_client(peer, &ip) :
							  to_client(peer, &ip);
	if (fate == ACCEPTED) {
		hornet_device_input(peer->device, skb);
		return;
	}
	dev_core_stats_rx_dropped_inc(peer->device->dev);
	hornet_drop(node, skb, fate);
}
