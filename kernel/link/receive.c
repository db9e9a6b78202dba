// SPDX-License-Identifier: GPL-2.0
/* From a UDP datagram to an authentic cell. */
#include <linux/if_vlan.h>
#include <net/ip.h>
#include <net/ipv6.h>
#include <net/route.h>
#include <net/udp.h>

#include "link.h"
#include "window.h"

static void read_endpoint(const struct sk_buff *skb, struct hornet_endpoint *endpoint)
{
	const struct udphdr *udp = udp_hdr(skb);

	memset(endpoint, 0, sizeof(*endpoint));
	if (skb->protocol == htons(ETH_P_IP)) {
		endpoint->peer.v4.sin_family = AF_INET;
		endpoint->peer.v4.sin_port = udp->source;
		endpoint->peer.v4.sin_addr.s_addr = ip_hdr(skb)->saddr;
		endpoint->local.v4.sin_family = AF_INET;
		endpoint->local.v4.sin_port = udp->dest;
		endpoint->local.v4.sin_addr.s_addr = ip_hdr(skb)->daddr;
	} else {
		const struct ipv6hdr *ip = ipv6_hdr(skb);

		endpoint->peer.v6.sin6_family = AF_INET6;
		endpoint->peer.v6.sin6_port = udp->source;
		endpoint->peer.v6.sin6_addr = ip->saddr;
		endpoint->peer.v6.sin6_scope_id = ipv6_iface_scope_id(&ip->saddr, skb->skb_iif);
		endpoint->local.v6.sin6_family = AF_INET6;
		endpoint->local.v6.sin6_port = udp->dest;
		endpoint->local.v6.sin6_addr = ip->daddr;
	}
}

static bool is_unicast(const struct sk_buff *skb)
{
	const struct rtable *rt = skb_rtable(skb);

	if (skb->protocol != htons(ETH_P_IP))
		return !ipv6_addr_is_multicast(&ipv6_hdr(skb)->daddr);
	return !rt || !(rt->rt_flags & (RTCF_BROADCAST | RTCF_MULTICAST));
}

static bool handshake_allowed(struct hornet_links *links, const struct sk_buff *skb)
{
	struct hornet_handshakes *limit = &links->answers;
	u64 network;
	u32 share;

	if (hornet_packet(skb)->header.type == HORNET_PACKET_INITIATION)
		limit = &links->initiations;
	/* A /24 or a /48. */
	if (skb->protocol == htons(ETH_P_IP))
		network = ntohl(ip_hdr(skb)->saddr) >> 8;
	else
		network = get_unaligned_be64(&ipv6_hdr(skb)->saddr) >> 16;
	share = siphash_1u64(network, &links->source_secret) % ARRAY_SIZE(limit->shares);
	return hornet_budget_take(&limit->budget, &limit->shares[share]);
}

static void handshake_input(struct hornet_links *links, struct sk_buff *skb)
{
	struct hornet_endpoint endpoint;

	if (!handshake_allowed(links, skb)) {
		hornet_drop(links->node, skb, HORNET_STAT_drop_handshake_rate);
		return;
	}
	read_endpoint(skb, &endpoint);
	if (!links->ops->handshake(links->node, &endpoint, skb->data)) {
		hornet_drop(links->node, skb, HORNET_STAT_drop_no_daemon);
		return;
	}
	hornet_count(links->node, HORNET_STAT_rx_handshakes);
	consume_skb(skb);
}

static void classify(struct hornet_links *links, struct sk_buff *skb)
{
	const struct hornet_packet_header *header;
	enum hornet_stat fault;

	fault = HORNET_STAT_drop_length;
	if (unlikely(skb->len != sizeof(struct udphdr) + HORNET_PACKET_LEN))
		goto drop;
	fault = HORNET_STAT_drop_no_memory;
	if (unlikely(!pskb_may_pull(skb, sizeof(struct udphdr) + HORNET_HANDSHAKE_LEN)))
		goto drop;
	header = __skb_pull(skb, sizeof(struct udphdr));

	fault = HORNET_STAT_drop_packet_header;
	if (unlikely(header->zero[0] || header->zero[1] || !is_unicast(skb)))
		goto drop;
	if (unlikely(header->type != HORNET_PACKET_SEALED)) {
		if (!header->type || header->type > HORNET_PACKET_COOKIE ||
		    (header->flags & ~HORNET_FLAG_SMALL))
			goto drop;
		handshake_input(links, skb);
		return;
	}
	if (unlikely(header->lane >= HORNET_LANES ||
		     be64_to_cpu(header->counter) >= HORNET_LANE_PACKETS))
		goto drop;
	hornet_inbox_add(links, skb);
	return;

drop:
	hornet_drop(links->node, skb, fault);
}

/* Returns the key of a sealed packet, now writable, or NULL having taken the skb. */
static struct hornet_link_key *find_key(struct hornet_links *links, struct sk_buff *skb)
{
	u32 index = be32_to_cpu(hornet_packet(skb)->header.receiver);
	struct hornet_link_key *key = hornet_link_key_by_index(links, index);

	if (unlikely(!key))
		hornet_drop(links->node, skb, HORNET_STAT_drop_link_key);
	else if (unlikely(skb_linearize_cow(skb)))
		hornet_drop(links->node, skb, HORNET_STAT_drop_no_memory);
	else
		return key;
	return NULL;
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

/* Check an authentic packet for a replay, and learn from it where its sender is. */
static bool link_accept(struct hornet_links *links, struct hornet_link_key *key,
			struct sk_buff *skb)
{
	const struct hornet_packet_header *header = &hornet_packet(skb)->header;
	struct hornet_lane *lane = &key->lanes[header->lane];
	u64 counter = be64_to_cpu(header->counter);
	struct hornet_endpoint known, seen;
	bool fresh, newest;

	spin_lock(&lane->rx_lock);
	newest = counter >= lane->rx_next;
	fresh = hornet_window_accept(&lane->rx_next, lane->rx_ring, ARRAY_SIZE(lane->rx_ring),
				     counter);
	spin_unlock(&lane->rx_lock);
	if (unlikely(!fresh))
		return false;

	if (time_after(jiffies, READ_ONCE(key->heard)))
		WRITE_ONCE(key->heard, jiffies);
	if (likely(newest)) {
		read_endpoint(skb, &seen);
		hornet_link_endpoint(key->link, &known);
		if (unlikely(memcmp(&seen, &known, sizeof(seen))))
			hornet_link_set_endpoint(key->link, &seen);
	}
	if (unlikely(!READ_ONCE(key->confirmed)))
		hornet_link_activate(links, key);
	return true;
}

/* Deal with a cell that is the link's own business, or add it to @batch. */
static void sort_cell(struct hornet_links *links, struct hornet_link *link, struct sk_buff *skb,
		      struct hornet_batch *batch)
{
	const struct hornet_packet *packet = hornet_packet(skb);

	switch (hornet_chdr_valid(&packet->cell.chdr) ? packet->cell.chdr.type : 0) {
	case HORNET_CELL_DATA:
	case HORNET_CELL_SETUP:
	case HORNET_CELL_CORE:
		atomic_long_inc(&link->cells[packet->header.lane].rx);
		hornet_batch_add(batch, skb, link);
		break;
	case HORNET_CELL_PROBE:
	case HORNET_CELL_PROBE_ACK:
		hornet_link_probe_input(links, link, skb);
		break;
	case HORNET_CELL_PADDING:
		hornet_count(links->node, HORNET_STAT_rx_padding);
		consume_skb(skb);
		break;
	default:
		hornet_drop(links->node, skb, HORNET_STAT_drop_cell_header);
	}
}

void hornet_link_open(struct hornet_links *links, struct sk_buff **skbs, unsigned int count)
{
	struct hornet_packet_job jobs[HORNET_BATCH];
	const struct hornet_crypto *crypto;
	struct hornet_batch batch;
	unsigned int sealed = 0;

	for (unsigned int i = 0; i < count; i++) {
		struct hornet_link_key *key = find_key(links, skbs[i]);

		if (unlikely(!key))
			continue;
		jobs[sealed].packet = hornet_packet(skbs[i]);
		jobs[sealed].key = &key->rx;
		skbs[sealed++] = skbs[i];
	}
	if (unlikely(!sealed))
		return;

	crypto = hornet_crypto_begin();
	hornet_packets_open(crypto, jobs, sealed);
	hornet_crypto_end(crypto);

	batch.count = 0;
	for (unsigned int i = 0; i < sealed; i++) {
		struct hornet_link_key *key = container_of(jobs[i].key, struct hornet_link_key, rx);

		if (unlikely(!jobs[i].ok)) {
			hornet_drop(links->node, skbs[i], HORNET_STAT_drop_link_auth);
		} else if (unlikely(!link_accept(links, key, skbs[i]))) {
			hornet_drop(links->node, skbs[i], HORNET_STAT_drop_link_replay);
		} else {
			hornet_scrub(skbs[i]);
			sort_cell(links, key->link, skbs[i], &batch);
		}
	}
	if (likely(batch.count))
		links->ops->cells(links->node, &batch);
}

void hornet_link_receive(struct hornet_node *node, struct sk_buff *skb)
{
	/* A packet that comes back from nfqueue reaches the hook in process context. */
	local_bh_disable();
	classify(node->links, skb);
	local_bh_enable();
}

void hornet_link_loop_work(struct work_struct *work)
{
	struct hornet_links *links = container_of(work, struct hornet_links, loop_work);
	struct hornet_batch batch;
	struct sk_buff *skb;

	while ((skb = skb_dequeue(&links->looped))) {
		batch.count = 0;
		hornet_batch_add(&batch, skb, links->self);
		hornet_packet_path_enter();
		links->ops->cells(links->node, &batch);
		hornet_packet_path_leave();
		cond_resched();
	}
}
