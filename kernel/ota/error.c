// SPDX-License-Identifier: GPL-2.0
/* Errors, which go back to a packet's source address and name no router. */
#include <linux/icmp.h>
#include <net/route.h>

#include "ota.h"

/* The start of an ICMP error about a packet. */
struct quote {
	struct icmphdr icmp;
	struct iphdr ip;
	struct udphdr udp;
	struct hornet_ota_header header;
} __packed;

/* @len is that of the packet that failed. No error answers another, so this recurs only once. */
static void report(struct hornet_ota *ota, const struct hornet_ota_address *source, size_t len,
		   enum hornet_ota_code code, __be16 mtu)
{
	const struct hornet_ota_settings *settings = hornet_ota_settings(ota);
	struct hornet_ota_header *header;
	enum hornet_stat fault;
	struct sk_buff *skb;

	if (!hornet_ota_is_sealed(len - sizeof(*header)) ||
	    !hornet_ota_allow(ota, &ota->errors, source->locator))
		return;
	skb = hornet_ota_alloc(ota, sizeof(*header) + sizeof(struct hornet_ota_error));
	if (!skb)
		return;
	header = (void *)skb->data;
	*header = (struct hornet_ota_header) {
		.version = HORNET_WIRE_VERSION,
		.ends = { .destination = *source, .source.locator = settings->locator },
	};
	*(struct hornet_ota_error *)(header + 1) = (struct hornet_ota_error) {
		.code = code,
		.mtu = mtu,
	};

	if (settings->roles & HORNET_OTA_ROLES_AS &&
	    !hornet_ota_issue(ota, 0, 0, hornet_ota_expiry(ota), &header->ends.source, 1, &fault)) {
		hornet_drop(ota->node, skb, fault);
		return;
	}
	/* The way through the cover may be just what has failed. */
	if (settings->cover && source->locator == settings->cover)
		hornet_ota_lift(hornet_ota_cover_key(ota, settings->cover), settings->locator,
				&header->ends.destination);
	hornet_count(ota->node, HORNET_STAT_ota_errors);
	hornet_ota_dispatch(ota, skb);
}

void hornet_ota_bounce(struct hornet_ota *ota, struct sk_buff *skb)
{
	const struct hornet_ota_header *header = (const void *)skb->data;

	report(ota, &header->ends.source, skb->len, HORNET_OTA_UNREACHABLE, 0);
	hornet_drop(ota->node, skb, HORNET_STAT_drop_ota_unreachable);
}

/* For a stranger no veiled address is tried, since any effect would tell whose it is. */
static bool is_ours(struct hornet_ota *ota, const struct quote *quote, const struct net_device *dev)
{
	const struct hornet_ota_settings *settings = hornet_ota_settings(ota);
	const struct hornet_ota_ends *ends = &quote->header.ends;
	struct hornet_ota_contents contents;
	enum hornet_stat fault;

	if (settings->roles & HORNET_OTA_ROLE_COVER)
		return hornet_cover_knows(ota, ends, quote->ip.daddr);
	if (ends->destination.locator == settings->locator &&
	    hornet_ota_read(ota, &ends->destination, &contents, &fault))
		return true;
	if (ends->source.locator != settings->locator && hornet_ota_is_outside(settings, dev))
		return false;
	return hornet_ota_read_source(ota, &ends->source, &contents, &fault);
}

bool hornet_ota_icmp(struct hornet_ota *ota, struct sk_buff *skb)
{
	const unsigned int start = sizeof(struct iphdr);
	__be32 to = ip_hdr(skb)->daddr;
	struct quote quote;
	size_t len;

	if (skb_copy_bits(skb, start, &quote, sizeof(quote)) ||
	    (quote.icmp.type != ICMP_DEST_UNREACH && quote.icmp.type != ICMP_TIME_EXCEEDED) ||
	    quote.ip.ihl != sizeof(quote.ip) / 4 || quote.ip.protocol != IPPROTO_UDP ||
	    quote.udp.dest != htons(HORNET_OTA_PORT) || quote.ip.saddr != to ||
	    inet_addr_type(ota->node->net, to) != RTN_LOCAL)
		return false;

	len = ntohs(quote.udp.len) - sizeof(quote.udp);
	if (csum_fold(skb_checksum(skb, start, skb->len - start, 0)) ||
	    !hornet_ota_packet_valid(&quote.header, len)) {
		hornet_drop(ota->node, skb, HORNET_STAT_drop_ota_malformed);
		return true;
	}
	if (!is_ours(ota, &quote, skb->dev)) {
		hornet_drop(ota->node, skb, HORNET_STAT_drop_ota_foreign);
		return true;
	}
	if (quote.icmp.type == ICMP_DEST_UNREACH && quote.icmp.code == ICMP_FRAG_NEEDED)
		report(ota, &quote.header.ends.source, len, HORNET_OTA_TOO_BIG,
		       quote.icmp.un.frag.mtu);
	else
		report(ota, &quote.header.ends.source, len, HORNET_OTA_UNREACHABLE, 0);
	consume_skb(skb);
	return true;
}
