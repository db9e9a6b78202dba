// SPDX-License-Identifier: GPL-2.0
/*
 * The guard drops the packets of dedicated connections unless they are inside
 * ESP. IPsec policy cannot promise that: it goes when its daemon does.
 */
#include <linux/netfilter_ipv4.h>
#include <linux/netfilter_ipv6.h>
#include <net/ip.h>
#include <net/ipv6.h>
#include <net/xfrm.h>

#include "circuit.h"

struct hornet_guard {
	struct hornet_circuits *circuits;
	__be16 port;
	struct nf_hook_ops hooks[IS_ENABLED(CONFIG_IPV6) ? 4 : 2];
};

/* A tunnel of the host's may end anywhere, so it does not count. */
static bool in_esp(struct sk_buff *skb, bool incoming)
{
	const struct sec_path *path = incoming ? skb_sec_path(skb) : NULL;
	const struct xfrm_state *state = NULL;

	if (path && path->len)
		state = path->xvec[path->len - 1];
	else if (!incoming && skb_dst(skb))
		state = dst_xfrm(skb_dst(skb));
	return state && state->id.proto == IPPROTO_ESP && state->props.mode == XFRM_MODE_TRANSPORT;
}

static bool is_dedicated(struct hornet_guard *guard, const struct in6_addr *far, __be16 far_port,
			 __be16 near_port)
{
	const struct hornet_peer *peer;

	if (near_port == guard->port)
		return true;
	peer = hornet_peer_at(&guard->circuits->peers, far);
	/* The port has the same place in both kinds of address. */
	return peer && peer->endpoint.v4.sin_port == far_port;
}

/* NAT may have sent it elsewhere, where no policy applies. Its socket knows what it was. */
static bool from_dedicated(struct hornet_guard *guard, const struct sock *sk)
{
	struct in6_addr far;

	if (!sk || (sk->sk_family != AF_INET && sk->sk_family != AF_INET6))
		return false;
	ipv6_addr_set_v4mapped(sk->sk_daddr, &far);
#if IS_ENABLED(CONFIG_IPV6)
	if (sk->sk_family == AF_INET6)
		far = sk->sk_v6_daddr;
#endif
	return is_dedicated(guard, &far, sk->sk_dport, htons(sk->sk_num));
}

static unsigned int judge(struct hornet_guard *guard, struct sk_buff *skb, bool incoming,
			  const struct in6_addr *far, unsigned int offset)
{
	const struct tcphdr *tcp;
	enum hornet_stat fault;
	struct tcphdr copy;

	tcp = skb_header_pointer(skb, offset, sizeof(copy), &copy);
	if (!tcp)
		return NF_ACCEPT;
	if (incoming ? !is_dedicated(guard, far, tcp->source, tcp->dest) :
	    !is_dedicated(guard, far, tcp->dest, tcp->source) && !from_dedicated(guard, skb->sk))
		return NF_ACCEPT;

	if (!in_esp(skb, incoming))
		fault = HORNET_STAT_drop_clear;
	else if (incoming && skb->len > offset + tcp->doff * 4 &&
		 hornet_memory_full(guard->circuits))
		fault = HORNET_STAT_drop_circuit_memory;
	else
		return NF_ACCEPT;
	hornet_count(guard->circuits->node, fault);
	return NF_DROP;
}

static unsigned int guard_v4(void *guard, struct sk_buff *skb, const struct nf_hook_state *state)
{
	bool incoming = state->hook == NF_INET_LOCAL_IN;
	const struct iphdr *ip = ip_hdr(skb);
	struct in6_addr far;

	if (ip->protocol != IPPROTO_TCP || (ip->frag_off & htons(IP_OFFSET)) ||
	    (IPCB(skb)->flags & IPSKB_FORWARDED))
		return NF_ACCEPT;
	ipv6_addr_set_v4mapped(incoming ? ip->saddr : ip->daddr, &far);
	return judge(guard, skb, incoming, &far, ip_hdrlen(skb));
}

/* IPv6 reassembles after this hook. Dropping the first fragment is enough. */
static unsigned int guard_v6(void *priv, struct sk_buff *skb, const struct nf_hook_state *state)
{
	bool incoming = state->hook == NF_INET_LOCAL_IN;
	struct hornet_guard *guard = priv;
	const struct ipv6hdr *ip = ipv6_hdr(skb);
	u8 protocol = ip->nexthdr;
	__be16 fragment;
	int offset;

	offset = ipv6_skip_exthdr(skb, sizeof(*ip), &protocol, &fragment);
	/* One that ends within its headers could be anything, and RFC 7112 forbids it. */
	if (offset < 0 && incoming && (fragment & htons(IP6_MF))) {
		hornet_count(guard->circuits->node, HORNET_STAT_drop_clear);
		return NF_DROP;
	}
	if (offset < 0 || protocol != IPPROTO_TCP || (fragment & htons(IP6_OFFSET)) ||
	    (IP6CB(skb)->flags & IP6SKB_FORWARDED))
		return NF_ACCEPT;
	return judge(guard, skb, incoming, incoming ? &ip->saddr : &ip->daddr, offset);
}

struct hornet_guard *hornet_guard_create(struct hornet_circuits *circuits, u16 port)
{
	struct hornet_guard *guard = kzalloc(sizeof(*guard), GFP_KERNEL);
	int err;

	if (!guard)
		return ERR_PTR(-ENOMEM);
	guard->circuits = circuits;
	guard->port = htons(port);
	for (unsigned int i = 0; i < ARRAY_SIZE(guard->hooks); i++)
		guard->hooks[i] = (struct nf_hook_ops) {
			.hook = i < 2 ? guard_v4 : guard_v6,
			.priv = guard,
			.pf = i < 2 ? NFPROTO_IPV4 : NFPROTO_IPV6,
			.hooknum = i % 2 ? NF_INET_POST_ROUTING : NF_INET_LOCAL_IN,
			/* After NAT, which looks the IPsec policy up again. */
			.priority = NF_IP_PRI_LAST - 1,
		};

	err = nf_register_net_hooks(circuits->node->net, guard->hooks, ARRAY_SIZE(guard->hooks));
	if (!err)
		return guard;
	synchronize_net();
	kfree(guard);
	return ERR_PTR(err);
}

void hornet_guard_destroy(struct hornet_guard *guard)
{
	nf_unregister_net_hooks(guard->circuits->node->net, guard->hooks, ARRAY_SIZE(guard->hooks));
	synchronize_net();
	kfree(guard);
}
