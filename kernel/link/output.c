// SPDX-License-Identifier: GPL-2.0
/*
 * Routing, and the UDP and IP headers. The tunnel helpers will not do here: they
 * clear the control block, which is the one way to ask for smaller fragments
 * without lowering the path MTU for the rest of the host.
 */
#include <linux/security.h>
#include <net/addrconf.h>
#include <net/ip.h>
#include <net/ip6_checksum.h>
#include <net/ip6_route.h>
#include <net/ipv6.h>
#include <net/route.h>
#include <net/udp.h>

#include "link.h"

/* Ports and protocol are filled in, or xfrm policies and routing rules would not match. */
static struct rtable *route_v4(const struct hornet_udp *udp, const struct hornet_endpoint *endpoint,
			       struct hornet_route *route, __be32 *source)
{
	struct rtable *rt = route ? dst_cache_get_ip4(&route->cache, source) : NULL;
	struct net *net = udp->node->net;
	__be32 local = endpoint->local.v4.sin_addr.s_addr;
	struct flowi4 flow;

	if (likely(rt))
		return rt;

	flow = (struct flowi4) {
		.flowi4_proto = IPPROTO_UDP,
		.daddr = endpoint->peer.v4.sin_addr.s_addr,
		.saddr = udp->listen.v4,
		.fl4_dport = endpoint->peer.v4.sin_port,
		.fl4_sport = htons(udp->listen.port),
	};
	/* The address that was spoken to may be gone. A second try could slip past a policy. */
	if (!flow.saddr && local && inet_addr_type(net, local) == RTN_LOCAL)
		flow.saddr = local;
	security_sk_classify_flow(udp->v4->sk, flowi4_to_flowi_common(&flow));
	rt = ip_route_output_flow(net, &flow, udp->v4->sk);
	if (IS_ERR(rt))
		return rt;
	if (rt->rt_flags & (RTCF_BROADCAST | RTCF_MULTICAST)) {
		ip_rt_put(rt);
		return ERR_PTR(-EACCES);
	}

	*source = flow.saddr;
	if (route)
		dst_cache_set_ip4(&route->cache, &rt->dst, flow.saddr);
	return rt;
}

static struct dst_entry *route_v6(const struct hornet_udp *udp,
				  const struct hornet_endpoint *endpoint,
				  struct hornet_route *route, struct in6_addr *source)
{
#if IS_ENABLED(CONFIG_IPV6)
	struct dst_entry *dst = route ? dst_cache_get_ip6(&route->cache, source) : NULL;
	const struct in6_addr *local = &endpoint->local.v6.sin6_addr;
	struct net *net = udp->node->net;
	struct flowi6 flow;

	if (likely(dst))
		return dst;

	flow = (struct flowi6) {
		.flowi6_proto = IPPROTO_UDP,
		.flowi6_oif = endpoint->peer.v6.sin6_scope_id,
		.daddr = endpoint->peer.v6.sin6_addr,
		.saddr = udp->listen.v6,
		.fl6_dport = endpoint->peer.v6.sin6_port,
		.fl6_sport = htons(udp->listen.port),
	};
	if (ipv6_addr_is_multicast(&flow.daddr))
		return ERR_PTR(-EACCES);
	if (ipv6_addr_any(&flow.saddr) && ipv6_chk_addr(net, local, NULL, 0))
		flow.saddr = *local;
	security_sk_classify_flow(udp->v6->sk, flowi6_to_flowi_common(&flow));
	dst = ip6_dst_lookup_flow(net, udp->v6->sk, &flow, NULL);
	if (IS_ERR(dst))
		return dst;

	*source = flow.saddr;
	if (route)
		dst_cache_set_ip6(&route->cache, dst, &flow.saddr);
	return dst;
#else
	return ERR_PTR(-EAFNOSUPPORT);
#endif
}

/* How packets get to an endpoint. */
struct way {
	const struct hornet_udp *udp;
	const union hornet_sockaddr *peer;
	struct dst_entry *dst;
	union {
		__be32 v4;
		struct in6_addr v6;
	} source;
	unsigned int ip_len;
	unsigned int fragment_size;	/* or zero, if packets go whole */
};

static int find_way(struct way *way, const struct hornet_endpoint *endpoint,
		    struct hornet_route *route, bool small)
{
	const struct hornet_udp *udp = way->udp;
	unsigned int mtu;
	bool fragmented;

	if (udp && udp->v4 && way->peer->family == AF_INET) {
		struct rtable *rt = route_v4(udp, endpoint, route, &way->source.v4);

		way->dst = IS_ERR(rt) ? ERR_CAST(rt) : &rt->dst;
		way->ip_len = sizeof(struct iphdr);
	} else if (udp && udp->v6 && way->peer->family == AF_INET6) {
		way->dst = route_v6(udp, endpoint, route, &way->source.v6);
		way->ip_len = sizeof(struct ipv6hdr);
	} else {
		return -EAFNOSUPPORT;
	}
	if (IS_ERR(way->dst))
		return PTR_ERR(way->dst);

	mtu = dst_mtu(way->dst);
	if (small)
		mtu = min_t(unsigned int, mtu, HORNET_SMALL_MTU);
	fragmented = way->ip_len + sizeof(struct udphdr) + HORNET_PACKET_LEN > mtu;
	if (route && !small && unlikely(READ_ONCE(route->mtu) != mtu)) {
		WRITE_ONCE(route->mtu, mtu);
		WRITE_ONCE(route->fragmented, fragmented);
	}
	way->fragment_size = fragmented ? mtu : 0;
	return 0;
}

static int send_v4(const struct way *way, struct sk_buff *skb)
{
	__be32 destination = way->peer->v4.sin_addr.s_addr;
	struct net *net = way->udp->node->net;
	struct iphdr *ip;

	udp_set_csum(false, skb, way->source.v4, destination, skb->len);
	ip = skb_push(skb, sizeof(*ip));
	skb_reset_network_header(skb);
	*ip = (struct iphdr) {
		.version = 4,
		.ihl = sizeof(*ip) / 4,
		.frag_off = way->fragment_size ? 0 : htons(IP_DF),
		.ttl = ip4_dst_hoplimit(way->dst),
		.protocol = IPPROTO_UDP,
	};
	ip->saddr = way->source.v4;
	ip->daddr = destination;
	if (way->fragment_size)
		__ip_select_ident(net, ip, 1);
	IPCB(skb)->frag_max_size = way->fragment_size;
	return ip_local_out(net, way->udp->v4->sk, skb);
}

static int send_v6(const struct way *way, struct sk_buff *skb)
{
	const struct in6_addr *destination = &way->peer->v6.sin6_addr;
	struct ipv6hdr *ip;

	udp6_set_csum(false, skb, &way->source.v6, destination, skb->len);
	ip = skb_push(skb, sizeof(*ip));
	skb_reset_network_header(skb);
	ip6_flow_hdr(ip, 0, 0);
	ip->nexthdr = IPPROTO_UDP;
	ip->hop_limit = ip6_dst_hoplimit(way->dst);
	ip->saddr = way->source.v6;
	ip->daddr = *destination;
	IP6CB(skb)->frag_max_size = way->fragment_size;
	return ip6_local_out(way->udp->node->net, way->udp->v6->sk, skb);
}

/* Send a packet, or a train of @length. */
static int send_datagram(const struct way *way, struct sk_buff *skb, unsigned int length)
{
	bool v6 = IS_ENABLED(CONFIG_IPV6) && way->peer->family == AF_INET6;
	struct hornet_node *node = way->udp->node;
	struct udphdr *header;
	int err;

	/* The stack makes room for the link-layer header itself, if there is none. */
	if (skb_cow_head(skb, way->ip_len + sizeof(*header))) {
		hornet_count_many(node, HORNET_STAT_drop_no_memory, length);
		kfree_skb(skb);
		return -ENOMEM;
	}
	header = skb_push(skb, sizeof(*header));
	skb_reset_transport_header(skb);
	header->source = htons(way->udp->listen.port);
	header->dest = v6 ? way->peer->v6.sin6_port : way->peer->v4.sin_port;
	header->len = htons(skb->len);
	header->check = 0;
	if (length > 1) {
		skb->ip_summed = CHECKSUM_PARTIAL;
		skb->csum_start = skb->transport_header;
		skb->csum_offset = offsetof(struct udphdr, check);
	}
	memset(skb->cb, 0, sizeof(skb->cb));
	skb_dst_set(skb, dst_clone(way->dst));
	skb->ignore_df = !!way->fragment_size;
	if (unlikely(way->fragment_size))
		hornet_count(node, HORNET_STAT_tx_fragmented);

	err = v6 ? send_v6(way, skb) : send_v4(way, skb);
	err = err > 0 ? net_xmit_errno(err) : err;
	hornet_count_many(node, err ? HORNET_STAT_drop_transmit : HORNET_STAT_tx_packets, length);
	return err;
}

/* Fragments are made of single packets, and older kernels take no train into IPsec. */
static unsigned int longest_train(const struct way *way)
{
	if (way->fragment_size || dst_xfrm(way->dst))
		return 1;
	return READ_ONCE(way->dst->dev->gso_max_segs);
}

int hornet_udp_send(struct hornet_node *node, const struct hornet_endpoint *endpoint,
		    struct hornet_route *route, bool small, struct sk_buff **skbs,
		    unsigned int count)
{
	struct way way = { .udp = rcu_dereference(node->links->udp), .peer = &endpoint->peer };
	int err = find_way(&way, endpoint, route, small);

	if (unlikely(err)) {
		while (count--)
			hornet_drop(node, skbs[count], err == -ENOMEM ? HORNET_STAT_drop_no_memory :
									HORNET_STAT_drop_no_route);
		return err;
	}
	for (unsigned int length; count; skbs += length, count -= length) {
		length = hornet_train_join(skbs, min(count, longest_train(&way)));
		err = send_datagram(&way, *skbs, length) ?: err;
	}
	dst_release(way.dst);
	return err;
}
