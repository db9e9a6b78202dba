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

/* Attach @dst and add the UDP header. Returns the size to fragment to, or zero, or an error. */
static int prepare(const struct hornet_udp *udp, struct sk_buff *skb, struct dst_entry *dst,
		   __be16 port, unsigned int ip_len, struct hornet_route *route, bool small)
{
	unsigned int mtu = dst_mtu(dst);
	struct udphdr *header;
	bool fragmented;

	skb_dst_set(skb, dst);
	/* The stack makes room for the link-layer header itself, if there is none. */
	if (skb_cow_head(skb, ip_len + sizeof(*header)))
		return -ENOMEM;

	header = skb_push(skb, sizeof(*header));
	skb_reset_transport_header(skb);
	header->source = htons(udp->listen.port);
	header->dest = port;
	header->len = htons(skb->len);
	header->check = 0;
	memset(skb->cb, 0, sizeof(skb->cb));

	if (small)
		mtu = min_t(unsigned int, mtu, HORNET_SMALL_MTU);
	fragmented = skb->len + ip_len > mtu;
	skb->ignore_df = fragmented;
	if (route && !small && unlikely(READ_ONCE(route->mtu) != mtu)) {
		WRITE_ONCE(route->mtu, mtu);
		WRITE_ONCE(route->fragmented, fragmented);
	}
	if (likely(!fragmented))
		return 0;
	hornet_count(udp->node, HORNET_STAT_tx_fragmented);
	return mtu;
}

static int refuse(struct hornet_node *node, struct sk_buff *skb, int err)
{
	hornet_drop(node, skb,
		    err == -ENOMEM ? HORNET_STAT_drop_no_memory : HORNET_STAT_drop_no_route);
	return err;
}

static int sent(struct hornet_node *node, int result)
{
	result = result > 0 ? net_xmit_errno(result) : result;
	hornet_count(node, result ? HORNET_STAT_drop_transmit : HORNET_STAT_tx_packets);
	return result;
}

static int send_v4(const struct hornet_udp *udp, const struct hornet_endpoint *endpoint,
		   struct hornet_route *route, bool small, struct sk_buff *skb)
{
	const struct sockaddr_in *peer = &endpoint->peer.v4;
	struct net *net = udp->node->net;
	struct rtable *rt;
	struct iphdr *ip;
	__be32 source;
	int size;

	rt = route_v4(udp, endpoint, route, &source);
	if (IS_ERR(rt))
		return refuse(udp->node, skb, PTR_ERR(rt));
	size = prepare(udp, skb, &rt->dst, peer->sin_port, sizeof(*ip), route, small);
	if (size < 0)
		return refuse(udp->node, skb, size);
	udp_set_csum(false, skb, source, peer->sin_addr.s_addr, skb->len);

	ip = skb_push(skb, sizeof(*ip));
	skb_reset_network_header(skb);
	*ip = (struct iphdr) {
		.version = 4,
		.ihl = sizeof(*ip) / 4,
		.frag_off = size ? 0 : htons(IP_DF),
		.ttl = ip4_dst_hoplimit(&rt->dst),
		.protocol = IPPROTO_UDP,
	};
	ip->saddr = source;
	ip->daddr = peer->sin_addr.s_addr;
	if (size)
		__ip_select_ident(net, ip, 1);
	IPCB(skb)->frag_max_size = size;
	return sent(udp->node, ip_local_out(net, udp->v4->sk, skb));
}

static int send_v6(const struct hornet_udp *udp, const struct hornet_endpoint *endpoint,
		   struct hornet_route *route, bool small, struct sk_buff *skb)
{
	const struct sockaddr_in6 *peer = &endpoint->peer.v6;
	struct in6_addr source;
	struct dst_entry *dst;
	struct ipv6hdr *ip;
	int size;

	dst = route_v6(udp, endpoint, route, &source);
	if (IS_ERR(dst))
		return refuse(udp->node, skb, PTR_ERR(dst));
	size = prepare(udp, skb, dst, peer->sin6_port, sizeof(*ip), route, small);
	if (size < 0)
		return refuse(udp->node, skb, size);
	udp6_set_csum(false, skb, &source, &peer->sin6_addr, skb->len);

	ip = skb_push(skb, sizeof(*ip));
	skb_reset_network_header(skb);
	ip6_flow_hdr(ip, 0, 0);
	ip->nexthdr = IPPROTO_UDP;
	ip->hop_limit = ip6_dst_hoplimit(dst);
	ip->saddr = source;
	ip->daddr = peer->sin6_addr;
	IP6CB(skb)->frag_max_size = size;
	return sent(udp->node, ip6_local_out(udp->node->net, udp->v6->sk, skb));
}

int hornet_udp_send(struct hornet_node *node, const struct hornet_endpoint *endpoint,
		    struct hornet_route *route, bool small, struct sk_buff *skb)
{
	const struct hornet_udp *udp = rcu_dereference(node->links->udp);

	if (udp && udp->v4 && endpoint->peer.family == AF_INET)
		return send_v4(udp, endpoint, route, small, skb);
	if (IS_ENABLED(CONFIG_IPV6) && udp && udp->v6 && endpoint->peer.family == AF_INET6)
		return send_v6(udp, endpoint, route, small, skb);
	return refuse(node, skb, -EAFNOSUPPORT);
}
