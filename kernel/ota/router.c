// SPDX-License-Identifier: GPL-2.0
/* The hook of every router, forwarding by HID, and the way across a border. */
#include <net/route.h>
#include <net/udp.h>

#include "ota.h"

static struct hornet_ota_header *header_of(const struct sk_buff *skb)
{
	return (struct hornet_ota_header *)skb->data;
}

/*
 * With the locator as its outer destination, a packet needs a next hop that is
 * named in the route. And one that left the AS would come back with a new TTL.
 */
static bool leads_inward(const struct hornet_ota_settings *settings, const struct rtable *rt)
{
	return rt->rt_type == RTN_UNICAST && (rt->rt_gw_family || settings->tunnel) &&
	       !hornet_ota_is_outside(settings, rt->dst.dev);
}

/*
 * Let IP forward a packet as if it were for @hid. Its outer headers lie before skb->data.
 * Accepting it instead would make its route the hint for other packets to the locator.
 */
static void forward(struct hornet_ota *ota, struct sk_buff *skb, __be32 hid, bool from_outside)
{
	const struct hornet_ota_settings *settings = hornet_ota_settings(ota);
	struct iphdr *ip = ip_hdr(skb);

	__skb_push(skb, HORNET_OTA_OUTER_LEN);
	skb_dst_drop(skb);
	if (ip_route_input_noref(skb, hid, ip->saddr, 0, skb->dev) ||
	    !leads_inward(settings, skb_rtable(skb))) {
		__skb_pull(skb, HORNET_OTA_OUTER_LEN);
		hornet_ota_bounce(ota, skb);
		return;
	}

	/* A sender's TTL, or the ICMP that it causes, must not trace the way to the host. */
	if (from_outside || settings->tunnel) {
		u8 ttl = ip->ttl;

		hornet_ota_write_outer(skb, from_outside ? settings->locator : ip->saddr,
				       settings->tunnel ? hid : settings->locator, HORNET_OTA_PORT);
		if (!from_outside)
			ip->ttl = ttl;
		ip_send_check(ip);
	}
	IPCB(skb)->flags &= ~IPSKB_DOREDIRECT;
	hornet_count(ota->node, HORNET_STAT_ota_forwarded);
	dst_input(skb);
}

static void send_inward(struct hornet_ota *ota, struct sk_buff *skb, __be32 hid)
{
	const struct hornet_ota_settings *settings = hornet_ota_settings(ota);
	__be32 from = 0;
	struct rtable *rt = hornet_ota_route(ota, &from, hid, NULL);

	if (rt && leads_inward(settings, rt)) {
		hornet_ota_send_packet(ota, skb, rt, from,
				       settings->tunnel ? hid : settings->locator);
		return;
	}
	ip_rt_put(rt);
	hornet_ota_bounce(ota, skb);
}

static void send_to_border(struct hornet_ota *ota, struct sk_buff *skb)
{
	__be32 from = 0, to = hornet_ota_settings(ota)->locator;
	struct rtable *rt = hornet_ota_route(ota, &from, to, &ota->upstream);

	if (likely(rt))
		hornet_ota_send_packet(ota, skb, rt, from, to);
	else
		hornet_ota_bounce(ota, skb);
}

/* A host chooses the destination, and must not reach the AS's own machines with it. */
static void send_outward(struct hornet_ota *ota, struct sk_buff *skb)
{
	const struct hornet_ota_settings *settings = hornet_ota_settings(ota);
	const struct hornet_ota_ends *ends = &header_of(skb)->ends;
	__be32 from = settings->locator, to = ends->destination.locator;
	struct rtable *rt;

	if (ends->source.locator != settings->locator)
		to = settings->cover;
	rt = hornet_ota_route(ota, &from, to, NULL);
	if (likely(rt && hornet_ota_is_outside(settings, rt->dst.dev))) {
		hornet_ota_send_packet(ota, skb, rt, from, to);
		return;
	}
	ip_rt_put(rt);
	hornet_ota_bounce(ota, skb);
}

void hornet_ota_dispatch(struct hornet_ota *ota, struct sk_buff *skb)
{
	const struct hornet_ota_address *destination = &header_of(skb)->ends.destination;
	const struct hornet_ota_settings *settings = hornet_ota_settings(ota);
	struct hornet_ota_contents contents;
	enum hornet_stat fault;

	if (settings->roles & HORNET_OTA_ROLE_COVER)
		hornet_cover_forward(ota, skb, 0);
	else if (destination->locator != settings->locator && !settings->outside_count)
		send_to_border(ota, skb);
	else if (destination->locator != settings->locator)
		send_outward(ota, skb);
	else if (!hornet_ota_read(ota, destination, &contents, &fault))
		hornet_drop(ota->node, skb, fault);
	else if (hornet_ota_serves(settings, contents.hid))
		hornet_access_deliver(ota, skb, &contents);
	else
		send_inward(ota, skb, contents.hid);
}

/* A packet with the AS's locator. */
static void route_inward(struct hornet_ota *ota, struct sk_buff *skb, bool from_outside)
{
	const struct hornet_ota_settings *settings = hornet_ota_settings(ota);
	const struct hornet_ota_ends *ends = &header_of(skb)->ends;
	const struct iphdr *ip = ip_hdr(skb);
	struct hornet_ota_contents contents;
	enum hornet_stat fault;

	/* Limits and errors go by the source's locator, so naming another must take spoofing. */
	if (from_outside && ip->saddr != ends->source.locator &&
	    (!settings->cover || ip->saddr != settings->cover))
		hornet_drop(ota->node, skb, HORNET_STAT_drop_ota_foreign);
	else if (unlikely(!hornet_ota_read(ota, &ends->destination, &contents, &fault)))
		hornet_drop(ota->node, skb, fault);
	else if (ip->daddr != settings->locator && ip->daddr != contents.hid)
		hornet_drop(ota->node, skb, HORNET_STAT_drop_ota_foreign);
	else if (hornet_ota_serves(settings, contents.hid))
		hornet_access_deliver(ota, skb, &contents);
	else
		forward(ota, skb, contents.hid, from_outside);
}

/* Returns false, and leaves @skb alone, if it is for IP to take to a border. */
static bool route_packet(struct hornet_ota *ota, struct sk_buff *skb)
{
	const struct hornet_ota_settings *settings = hornet_ota_settings(ota);
	bool from_outside = hornet_ota_is_outside(settings, skb->dev);
	const struct hornet_ota_ends *ends = &header_of(skb)->ends;
	enum hornet_stat fault = HORNET_STAT_drop_ota_foreign;
	struct hornet_ota_contents contents;

	if (likely(ends->destination.locator == settings->locator)) {
		route_inward(ota, skb, from_outside);
	} else if (!settings->outside_count && ip_hdr(skb)->daddr == settings->locator) {
		return false;
	} else if (settings->outside_count && !from_outside &&
		   hornet_ota_read_source(ota, &ends->source, &contents, &fault)) {
		send_outward(ota, skb);
	} else {
		hornet_drop(ota->node, skb, fault);
	}
	return true;
}

static unsigned int take_packet(struct hornet_ota *ota, struct sk_buff *skb)
{
	const struct hornet_ota_settings *settings = hornet_ota_settings(ota);
	const struct udphdr *udp;

	if (skb_is_gso(skb) ||
	    skb_ensure_writable(skb, HORNET_OTA_OUTER_LEN + sizeof(struct hornet_ota_header)))
		goto malformed;
	udp = (const struct udphdr *)(ip_hdr(skb) + 1);
	__skb_pull(skb, HORNET_OTA_OUTER_LEN);
	if (ntohs(udp->len) != skb->len + sizeof(*udp) ||
	    !hornet_ota_packet_valid(header_of(skb), skb->len))
		goto malformed;

	if (unlikely(settings->roles & HORNET_OTA_ROLE_COVER)) {
		hornet_cover_forward(ota, skb, ip_hdr(skb)->saddr);
	} else if (!route_packet(ota, skb)) {
		__skb_push(skb, HORNET_OTA_OUTER_LEN);
		return NF_ACCEPT;
	}
	return NF_STOLEN;

malformed:
	hornet_count(ota->node, HORNET_STAT_drop_ota_malformed);
	return NF_DROP;
}

/* Whether IP would take a packet from outside into the AS. */
static bool sneaks_in(const struct hornet_ota_settings *settings, struct sk_buff *skb)
{
	const struct iphdr *ip = ip_hdr(skb);

	if (!hornet_ota_is_outside(settings, skb->dev))
		return false;
	skb_dst_drop(skb);
	return ip_route_input_noref(skb, ip->daddr, ip->saddr, 0, skb->dev) ||
	       !hornet_ota_is_outside(settings, skb_dst(skb)->dev);
}

static unsigned int sort_packet(struct hornet_ota *ota, struct sk_buff *skb)
{
	const struct hornet_ota_settings *settings = hornet_ota_settings(ota);
	const struct iphdr *ip = ip_hdr(skb);

	/* A host that spoke as a router would escape the check on its source address. */
	if (unlikely(hornet_ota_serves(settings, ip->saddr))) {
		hornet_count(ota->node, HORNET_STAT_drop_ota_clear);
		return NF_DROP;
	}
	/* Whoever could send an address past the border could try it on one host after another. */
	if (unlikely(ip->daddr != settings->locator) && sneaks_in(settings, skb)) {
		hornet_count(ota->node, HORNET_STAT_drop_ota_foreign);
		return NF_DROP;
	}
	if (ip->daddr != settings->locator && !hornet_ota_serves(settings, ip->daddr))
		return NF_ACCEPT;
	return take_packet(ota, skb);
}

static unsigned int sort(struct hornet_ota *ota, struct sk_buff *skb)
{
	const struct hornet_ota_settings *settings = hornet_ota_settings(ota);
	const struct iphdr *ip = ip_hdr(skb);
	__be16 port = ((const struct udphdr *)(ip + 1))->dest;
	__be32 from = ip->saddr;

	/* It has just become a host. */
	if (unlikely(!settings->locator))
		return NF_ACCEPT;
	if (ip->protocol == IPPROTO_ICMP)
		return hornet_ota_icmp(ota, skb) ? NF_STOLEN : NF_ACCEPT;
	if (port == htons(HORNET_OTA_PORT))
		return sort_packet(ota, skb);
	if (port != htons(HORNET_ACCESS_PORT) || !hornet_ota_serves(settings, from) ||
	    !hornet_ota_is_authentic(skb))
		return NF_ACCEPT;
	__skb_pull(skb, HORNET_OTA_OUTER_LEN);
	hornet_access_input(ota, skb, from);
	return NF_STOLEN;
}

unsigned int hornet_ota_hook(void *priv, struct sk_buff *skb, const struct nf_hook_state *state)
{
	const struct iphdr *ip = ip_hdr(skb);
	unsigned int verdict;

	if ((ip->protocol != IPPROTO_UDP && ip->protocol != IPPROTO_ICMP) ||
	    ip_hdrlen(skb) != sizeof(*ip) || ip_is_fragment(ip) || skb->pkt_type != PACKET_HOST ||
	    !pskb_may_pull(skb, HORNET_OTA_OUTER_LEN))
		return NF_ACCEPT;

	/* A packet that comes back from nfqueue reaches the hook in process context. */
	local_bh_disable();
	verdict = sort(priv, skb);
	local_bh_enable();
	return verdict;
}
