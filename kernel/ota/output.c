// SPDX-License-Identifier: GPL-2.0
/* Routes and outer headers, and the rule that messages travel only in ESP. */
#include <linux/security.h>
#include <net/route.h>
#include <net/udp.h>
#include <net/xfrm.h>

#include "ota.h"

/* Not the route's, which could differ from one router or host to another. */
#define OUTER_TTL	64

struct sk_buff *hornet_ota_alloc(struct hornet_ota *ota, unsigned int len)
{
	/* ESP adds a header and a trailer. */
	const unsigned int headroom = LL_MAX_HEADER + HORNET_OTA_OUTER_LEN + 32, tailroom = 32;
	struct sk_buff *skb = alloc_skb(headroom + len + tailroom, GFP_ATOMIC);

	if (!skb) {
		hornet_count(ota->node, HORNET_STAT_drop_no_memory);
		return NULL;
	}
	skb_reserve(skb, headroom);
	skb_put(skb, len);
	return skb;
}

/* At skb->data. There is no UDP checksum, which also keeps GRO from merging packets. */
void hornet_ota_write_outer(struct sk_buff *skb, __be32 from, __be32 to, u16 port)
{
	struct iphdr *ip = (struct iphdr *)skb->data;

	*ip = (struct iphdr) {
		.version = 4,
		.ihl = sizeof(*ip) / 4,
		.tot_len = htons(skb->len),
		.frag_off = htons(IP_DF),
		.ttl = OUTER_TTL,
		.protocol = IPPROTO_UDP,
	};
	ip->saddr = from;
	ip->daddr = to;
	*(struct udphdr *)(ip + 1) = (struct udphdr) {
		.source = htons(port),
		.dest = htons(port),
		.len = htons(skb->len - sizeof(*ip)),
	};
	skb->ip_summed = CHECKSUM_NONE;
}

/* Ports and protocol are filled in, or xfrm policies and routing rules would not match. */
static struct rtable *find_route(struct hornet_ota *ota, struct sock *sk, __be32 *from, __be32 to)
{
	struct flowi4 flow = {
		.flowi4_proto = IPPROTO_UDP,
		.saddr = *from,
		.daddr = to,
		.fl4_sport = inet_sk(sk)->inet_sport,
		.fl4_dport = inet_sk(sk)->inet_sport,
	};
	struct rtable *rt;

	security_sk_classify_flow(sk, flowi4_to_flowi_common(&flow));
	rt = ip_route_output_flow(ota->node->net, &flow, sk);
	if (IS_ERR(rt))
		return NULL;
	if (rt->rt_type != RTN_UNICAST) {
		ip_rt_put(rt);
		return NULL;
	}
	*from = flow.saddr;
	return rt;
}

struct rtable *hornet_ota_route(struct hornet_ota *ota, __be32 *from, __be32 to,
				struct dst_cache *cache)
{
	struct rtable *rt = cache ? dst_cache_get_ip4(cache, from) : NULL;

	if (likely(rt))
		return rt;
	rt = find_route(ota, ota->packets->sk, from, to);
	if (rt && cache)
		dst_cache_set_ip4(cache, &rt->dst, *from);
	return rt;
}

/*
 * An SA inside UDP follows its peer to any address, and so could move to another's HID.
 * charon moves any other too if the peer asks, but keeps its reqid, which hornetd sets
 * to the peer's address.
 */
static bool is_fit(const struct xfrm_state *state, __be32 peer)
{
	return state && state->id.proto == IPPROTO_ESP && state->props.family == AF_INET &&
	       state->props.mode == XFRM_MODE_TRANSPORT && !state->encap &&
	       state->props.reqid == ntohl(peer);
}

/* Transport mode does not cover the IP header, so the SA's own address is what counts. */
bool hornet_ota_is_authentic(const struct sk_buff *skb)
{
#ifdef CONFIG_XFRM
	const struct sec_path *path = skb_sec_path(skb);
	const struct xfrm_state *state = path && path->len ? path->xvec[path->len - 1] : NULL;

	return is_fit(state, ip_hdr(skb)->saddr) && state->props.saddr.a4 == ip_hdr(skb)->saddr;
#else
	return false;
#endif
}

struct rtable *hornet_ota_route_message(struct hornet_ota *ota, __be32 *from, __be32 to)
{
	bool cached = to == hornet_ota_settings(ota)->router;
	struct rtable *rt = cached ? dst_cache_get_ip4(&ota->upstream, from) : NULL;

	*from = rt ? *from : 0;
	if (rt && is_fit(dst_xfrm(&rt->dst), to))
		return rt;
	/* Just after a change of role, the cache may have a router's route. */
	ip_rt_put(rt);
	rt = find_route(ota, ota->messages->sk, from, to);
	if (!rt || !is_fit(dst_xfrm(&rt->dst), to)) {
		ip_rt_put(rt);
		return NULL;
	}
	if (cached)
		dst_cache_set_ip4(&ota->upstream, &rt->dst, *from);
	return rt;
}

static bool output(struct hornet_ota *ota, struct sk_buff *skb, struct rtable *rt, __be32 from,
		   __be32 to, struct sock *sk)
{
	u16 port = inet_sk(sk)->inet_num;
	int result;

	hornet_scrub(skb);
	skb_dst_set(skb, &rt->dst);
	if (skb_cow_head(skb, HORNET_OTA_OUTER_LEN)) {
		hornet_drop(ota->node, skb, HORNET_STAT_drop_no_memory);
		return false;
	}
	memset(skb->cb, 0, sizeof(skb->cb));
	__skb_push(skb, HORNET_OTA_OUTER_LEN);
	skb_reset_network_header(skb);
	skb_set_transport_header(skb, sizeof(struct iphdr));
	hornet_ota_write_outer(skb, from, to, port);
	/* An access network already shows who the host is, and may have a small MTU. */
	if (port == HORNET_ACCESS_PORT) {
		ip_hdr(skb)->frag_off = 0;
		__ip_select_ident(ota->node->net, ip_hdr(skb), 1);
	}

	result = ip_local_out(ota->node->net, sk, skb);
	if (result > 0 ? net_xmit_errno(result) : result) {
		hornet_count(ota->node, HORNET_STAT_drop_transmit);
		return false;
	}
	return true;
}

void hornet_ota_send_packet(struct hornet_ota *ota, struct sk_buff *skb, struct rtable *rt,
			    __be32 from, __be32 to)
{
	if (output(ota, skb, rt, from, to, ota->packets->sk))
		hornet_count(ota->node, HORNET_STAT_ota_forwarded);
}

void hornet_ota_send_message(struct hornet_ota *ota, struct sk_buff *skb, struct rtable *rt,
			     __be32 from, __be32 to)
{
	output(ota, skb, rt, from, to, ota->messages->sk);
}

bool hornet_ota_tell(struct hornet_ota *ota, struct sk_buff *skb, __be32 to)
{
	__be32 from;
	struct rtable *rt = hornet_ota_route_message(ota, &from, to);

	if (rt)
		hornet_ota_send_message(ota, skb, rt, from, to);
	else
		hornet_drop(ota->node, skb, HORNET_STAT_drop_ota_clear);
	return rt;
}
