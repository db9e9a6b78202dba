// SPDX-License-Identifier: GPL-2.0
/*
 * The fast way in: a hook that follows the firewall's chains and takes the
 * plain case. Whatever it is unsure of goes on to the UDP socket.
 */
#include <linux/netfilter_ipv4.h>
#include <linux/netfilter_ipv6.h>
#include <net/ip.h>
#include <net/ipv6.h>
#include <net/netfilter/nf_conntrack.h>
#include <net/udp.h>
#include <net/xfrm.h>

#include "link.h"

#define DATAGRAM_LEN	(sizeof(struct udphdr) + HORNET_PACKET_LEN)

/* Only conntrack's confirmation comes later. */
#define HOOK_PRIORITY	(NF_IP_PRI_CONNTRACK_CONFIRM - 1)

/* Stealing a flow's first packet would lose its conntrack entry, and any NAT with it. */
static bool awaits_confirmation(const struct sk_buff *skb)
{
#if IS_ENABLED(CONFIG_NF_CONNTRACK)
	enum ip_conntrack_info info;
	const struct nf_conn *ct = nf_ct_get(skb, &info);

	return ct && !nf_ct_is_confirmed(ct);
#else
	return false;
#endif
}

static bool has_whole_packets(const struct sk_buff *skb, unsigned int offset)
{
	if (!skb_is_gso(skb))
		return skb->len == offset + DATAGRAM_LEN;
	return skb_shinfo(skb)->gso_type == SKB_GSO_UDP_L4 &&
	       skb_shinfo(skb)->gso_size == HORNET_PACKET_LEN;
}

/* The UDP header at @offset, if this is a packet or a train for the node's port. */
static const struct udphdr *our_datagram(const struct hornet_udp *udp, struct sk_buff *skb,
					 unsigned int offset)
{
	const struct udphdr *header;

	if (!has_whole_packets(skb, offset) || !pskb_may_pull(skb, offset + sizeof(*header)))
		return NULL;
	header = (const struct udphdr *)(skb->data + offset);
	if (header->dest != htons(udp->listen.port) || ntohs(header->len) != skb->len - offset ||
	    awaits_confirmation(skb))
		return NULL;
	return header;
}

static unsigned int steal(const struct hornet_udp *udp, struct sk_buff *skb, unsigned int offset,
			  bool intact, bool allowed)
{
	if (unlikely(!allowed)) {
		hornet_count(udp->node, intact ? HORNET_STAT_drop_xfrm : HORNET_STAT_drop_checksum);
		return NF_DROP;
	}
	__skb_pull(skb, offset);
	skb_reset_transport_header(skb);
	hornet_link_receive(udp->node, skb, HORNET_STAT_rx_hook);
	return NF_STOLEN;
}

static unsigned int hook_v4(void *priv, struct sk_buff *skb, const struct nf_hook_state *state)
{
	const struct hornet_udp *udp = priv;
	unsigned int offset = ip_hdrlen(skb);
	const struct udphdr *header;
	bool intact;

	if (ip_hdr(skb)->protocol != IPPROTO_UDP || inet_sdif(skb) ||
	    (udp->listen.v4 && ip_hdr(skb)->daddr != udp->listen.v4))
		return NF_ACCEPT;
	header = our_datagram(udp, skb, offset);
	if (!header)
		return NF_ACCEPT;

	intact = !header->check || !nf_ip_checksum(skb, state->hook, offset, IPPROTO_UDP);
	return steal(udp, skb, offset, intact,
		     intact && xfrm4_policy_check(udp->v4->sk, XFRM_POLICY_IN, skb));
}

static unsigned int hook_v6(void *priv, struct sk_buff *skb, const struct nf_hook_state *state)
{
	unsigned int offset = sizeof(struct ipv6hdr);
	const struct hornet_udp *udp = priv;
	const struct udphdr *header;
	bool intact;

	if (ipv6_hdr(skb)->nexthdr != IPPROTO_UDP || inet6_sdif(skb) ||
	    (!ipv6_addr_any(&udp->listen.v6) &&
	     !ipv6_addr_equal(&ipv6_hdr(skb)->daddr, &udp->listen.v6)))
		return NF_ACCEPT;
	header = our_datagram(udp, skb, offset);
	if (!header)
		return NF_ACCEPT;

	intact = header->check && !nf_ip6_checksum(skb, state->hook, offset, IPPROTO_UDP);
	return steal(udp, skb, offset, intact,
		     intact && xfrm6_policy_check(udp->v6->sk, XFRM_POLICY_IN, skb));
}

static void add_hook(struct hornet_udp *udp, u8 family, nf_hookfn *hook)
{
	udp->hooks[udp->hook_count++] = (struct nf_hook_ops) {
		.hook = hook,
		.priv = udp,
		.pf = family,
		.hooknum = NF_INET_LOCAL_IN,
		.priority = HOOK_PRIORITY,
	};
}

int hornet_hook_register(struct hornet_udp *udp)
{
	udp->hook_count = 0;
	if (udp->v4)
		add_hook(udp, NFPROTO_IPV4, hook_v4);
	if (IS_ENABLED(CONFIG_IPV6) && udp->v6)
		add_hook(udp, NFPROTO_IPV6, hook_v6);
	return nf_register_net_hooks(udp->node->net, udp->hooks, udp->hook_count);
}

void hornet_hook_unregister(struct hornet_udp *udp)
{
	nf_unregister_net_hooks(udp->node->net, udp->hooks, udp->hook_count);
}
