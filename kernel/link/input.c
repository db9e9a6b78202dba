// SPDX-License-Identifier: GPL-2.0
/* From UDP datagrams to handshakes for hornetd, and to sealed packets in buffers of their own. */
#include <linux/if_vlan.h>
#include <net/ip.h>
#include <net/ipv6.h>
#include <net/route.h>
#include <net/udp.h>

#include "link.h"

static void read_origin(const struct sk_buff *skb, struct hornet_origin *origin)
{
	*origin = (struct hornet_origin) {
		.source_port = udp_hdr(skb)->source,
		.destination_port = udp_hdr(skb)->dest,
	};
	if (skb->protocol == htons(ETH_P_IP)) {
		origin->family = AF_INET;
		origin->source.s6_addr32[0] = ip_hdr(skb)->saddr;
		origin->destination.s6_addr32[0] = ip_hdr(skb)->daddr;
	} else {
		origin->family = AF_INET6;
		origin->source = ipv6_hdr(skb)->saddr;
		origin->destination = ipv6_hdr(skb)->daddr;
		origin->scope = ipv6_iface_scope_id(&origin->source, skb->skb_iif);
	}
}

void hornet_origin_endpoint(const struct hornet_origin *origin, struct hornet_endpoint *endpoint)
{
	memset(endpoint, 0, sizeof(*endpoint));
	endpoint->peer.family = origin->family;
	endpoint->local.family = origin->family;
	if (origin->family == AF_INET) {
		endpoint->peer.v4.sin_port = origin->source_port;
		endpoint->peer.v4.sin_addr.s_addr = origin->source.s6_addr32[0];
		endpoint->local.v4.sin_port = origin->destination_port;
		endpoint->local.v4.sin_addr.s_addr = origin->destination.s6_addr32[0];
	} else {
		endpoint->peer.v6.sin6_port = origin->source_port;
		endpoint->peer.v6.sin6_addr = origin->source;
		endpoint->peer.v6.sin6_scope_id = origin->scope;
		endpoint->local.v6.sin6_port = origin->destination_port;
		endpoint->local.v6.sin6_addr = origin->destination;
	}
}

static bool is_unicast(const struct sk_buff *skb)
{
	const struct rtable *rt = skb_rtable(skb);

	if (skb->protocol != htons(ETH_P_IP))
		return !ipv6_addr_is_multicast(&ipv6_hdr(skb)->daddr);
	return !rt || !(rt->rt_flags & (RTCF_BROADCAST | RTCF_MULTICAST));
}

static bool handshake_allowed(struct hornet_links *links, const struct hornet_origin *origin,
			      u8 type)
{
	struct hornet_handshakes *limit = &links->answers;
	u64 network;
	u32 share;

	if (type == HORNET_PACKET_INITIATION)
		limit = &links->initiations;
	/* A /24 or a /48. */
	if (origin->family == AF_INET)
		network = ntohl(origin->source.s6_addr32[0]) >> 8;
	else
		network = get_unaligned_be64(&origin->source) >> 16;
	share = siphash_1u64(network, &links->source_secret) % ARRAY_SIZE(limit->shares);
	return hornet_budget_take(&limit->budget, &limit->shares[share]);
}

static noinline_for_stack enum hornet_stat
handshake_input(struct hornet_links *links, const struct sk_buff *skb, unsigned int offset,
		const struct hornet_packet_header *header, const struct hornet_origin *origin)
{
	u8 handshake[HORNET_HANDSHAKE_LEN];
	struct hornet_endpoint endpoint;

	if (!header->type || header->type > HORNET_PACKET_COOKIE ||
	    (header->flags & ~HORNET_FLAG_SMALL))
		return HORNET_STAT_drop_packet_header;
	if (!handshake_allowed(links, origin, header->type))
		return HORNET_STAT_drop_handshake_rate;
	if (skb_copy_bits(skb, offset, handshake, sizeof(handshake)))
		return HORNET_STAT_drop_length;
	memcpy(handshake, header, sizeof(*header));
	hornet_origin_endpoint(origin, &endpoint);
	if (!links->ops->handshake(links->node, &endpoint, handshake))
		return HORNET_STAT_drop_no_daemon;
	return HORNET_STAT_rx_handshakes;
}

void hornet_scrub(struct sk_buff *skb)
{
	skb_scrub_packet(skb, true);
	skb_clear_hash(skb);
	skb_gso_reset(skb);
	skb_init_secmark(skb);
	skb_reset_redirect(skb);
	skb_set_queue_mapping(skb, 0);
	skb_unset_mac_header(skb);
	__vlan_hwaccel_clear_tag(skb);
	skb->priority = 0;
	skb->encapsulation = 0;
	skb->csum_level = 0;
	skb->ip_summed = CHECKSUM_NONE;
#if defined(CONFIG_NET_RX_BUSY_POLL) || defined(CONFIG_XPS)
	skb->sender_cpu = 0;
#endif
#ifdef CONFIG_NET_SCHED
	skb->tc_index = 0;
#endif
}

/* The buffer that a packet came in will do as its cell, if it has that all to itself. */
static struct sk_buff *cell_of(struct sk_buff *skb, unsigned int offset)
{
	if (skb->len != sizeof(struct udphdr) + HORNET_PACKET_LEN || skb_is_nonlinear(skb) ||
	    skb_cloned(skb))
		return hornet_cell_copy(skb, offset);
	__skb_pull(skb, offset);
	skb_orphan(skb);
	hornet_scrub(skb);
	skb->dev = NULL;
	return skb;
}

static bool is_sealed(const struct hornet_packet_header *header)
{
	return header->type == HORNET_PACKET_SEALED && header->lane < HORNET_LANES &&
	       be64_to_cpu(header->counter) < HORNET_LANE_PACKETS;
}

/*
 * Deal with the packet at @offset. Returns whether that took the skb. A sender on this
 * host can still write to its pages, so a copy gets the header that was checked.
 */
static bool packet_input(struct hornet_links *links, struct sk_buff *skb, unsigned int offset,
			 const struct hornet_origin *origin)
{
	const struct hornet_packet_header *header;
	struct hornet_packet_header buffer;
	struct sk_buff *cell;
	bool taken;

	header = skb_header_pointer(skb, offset, sizeof(buffer), &buffer);
	if (unlikely(!header || header->zero[0] || header->zero[1])) {
		hornet_count(links->node, HORNET_STAT_drop_packet_header);
		return false;
	}
	if (unlikely(!is_sealed(header))) {
		hornet_count(links->node, handshake_input(links, skb, offset, header, origin));
		return false;
	}

	cell = cell_of(skb, offset);
	if (unlikely(!cell)) {
		hornet_count(links->node, HORNET_STAT_drop_no_memory);
		return false;
	}
	taken = cell == skb;
	if (!taken)
		hornet_packet(cell)->header = *header;
	*hornet_origin(cell) = *origin;
	hornet_inbox_add(links, cell);
	return taken;
}

void hornet_link_receive(struct hornet_node *node, struct sk_buff *skb, enum hornet_stat way)
{
	unsigned int offset = sizeof(struct udphdr), len = skb->len;
	unsigned int size = skb_is_gso(skb) ? skb_shinfo(skb)->gso_size : len;
	bool unicast = is_unicast(skb), taken = false;
	struct hornet_origin origin;

	read_origin(skb, &origin);
	/* A packet that comes back from nfqueue reaches the hook in process context. */
	local_bh_disable();
	/* A forger of a neighbour's address can add to its train, so each packet stands alone. */
	do {
		hornet_count(node, way);
		if (unlikely(min(size, len - offset) != HORNET_PACKET_LEN))
			hornet_count(node, HORNET_STAT_drop_length);
		else if (unlikely(!unicast))
			hornet_count(node, HORNET_STAT_drop_packet_header);
		else
			taken = packet_input(node->links, skb, offset, &origin);
		offset += size;
	} while (offset < len);
	local_bh_enable();
	if (!taken)
		consume_skb(skb);
}
