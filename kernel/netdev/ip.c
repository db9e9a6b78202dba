// SPDX-License-Identifier: GPL-2.0
/* Reading IP packets, and changing their addresses. */
#include <linux/icmp.h>
#include <linux/icmpv6.h>
#include <linux/tcp.h>
#include <linux/udp.h>
#include <net/checksum.h>
#include <net/inet_ecn.h>
#include <net/ip.h>
#include <net/ipv6.h>

#include "netdev.h"

static unsigned int address_len(u8 version)
{
	return version == 4 ? sizeof(__be32) : sizeof(struct in6_addr);
}

static unsigned int header_len(u8 version)
{
	return version == 4 ? sizeof(struct iphdr) : sizeof(struct ipv6hdr);
}

/* Both headers end with the two addresses. */
static u8 *source_in(u8 *header, u8 version)
{
	return header + header_len(version) - 2 * address_len(version);
}

/* No options: they can name routes, and record addresses. */
static bool parse_ipv4(struct hornet_ip *ip, unsigned int len)
{
	struct iphdr *header = (struct iphdr *)ip->header;

	if (header->ihl != 5 || ntohs(header->tot_len) != len || ip_fast_csum(header, 5))
		return false;
	ip->protocol = header->protocol;
	ip->fragment = ip_is_fragment(header);
	ip->fragment_id = ntohs(header->id);
	if (!(header->frag_off & htons(IP_OFFSET)))
		ip->transport = (u8 *)(header + 1);
	/* It could replace the flags of a TCP header that has been checked. */
	return (header->frag_off & htons(IP_OFFSET)) != htons(1) || ip->protocol != IPPROTO_TCP;
}

/* Likewise no extension header, but for one of a fragment. */
static bool parse_ipv6(struct hornet_ip *ip, unsigned int len)
{
	struct ipv6hdr *header = (struct ipv6hdr *)ip->header;
	struct frag_hdr *fragment = (struct frag_hdr *)(header + 1);
	u8 next = header->nexthdr;

	if (ntohs(header->payload_len) + sizeof(*header) != len)
		return false;
	ip->transport = (u8 *)(header + 1);
	if (next == NEXTHDR_FRAGMENT) {
		if (len < sizeof(*header) + sizeof(*fragment))
			return false;
		ip->fragment = true;
		ip->fragment_id = ntohl(fragment->identification);
		ip->transport = fragment->frag_off & htons(IP6_OFFSET) ? NULL :
				(u8 *)(fragment + 1);
		next = fragment->nexthdr;
	}
	ip->protocol = next == NEXTHDR_ICMP ? IPPROTO_ICMP : next;
	return next != IPPROTO_ICMP;
}

static bool parse_icmp(struct hornet_ip *ip, unsigned int len)
{
	const u8 *quoted = ip->transport + sizeof(struct icmphdr);
	u8 type = *ip->transport;

	if (type == (ip->version == 4 ? ICMP_ECHO : ICMPV6_ECHO_REQUEST))
		ip->role = HORNET_IP_REQUEST;
	else if (type == (ip->version == 4 ? ICMP_ECHOREPLY : ICMPV6_ECHO_REPLY))
		ip->role = HORNET_IP_REPLY;
	else if (ip->version == 4 ? type == ICMP_DEST_UNREACH || type == ICMP_TIME_EXCEEDED :
				    type >= ICMPV6_DEST_UNREACH && type <= ICMPV6_TIME_EXCEED)
		ip->role = HORNET_IP_ERROR;
	else
		return false;
	return ip->role != HORNET_IP_ERROR ||
	       (!ip->fragment && len >= sizeof(struct icmphdr) + header_len(ip->version) &&
		*quoted >> 4 == ip->version);
}

static bool parse_transport(struct hornet_ip *ip, unsigned int len)
{
	const struct tcphdr *tcp = (const struct tcphdr *)ip->transport;

	if (len < (ip->protocol == IPPROTO_TCP ? sizeof(*tcp) : sizeof(struct udphdr)))
		return false;
	if (ip->protocol == IPPROTO_ICMP)
		return parse_icmp(ip, len);
	if (ip->protocol == IPPROTO_TCP && tcp->syn && !tcp->ack)
		ip->role = HORNET_IP_REQUEST;
	ip->source_port = get_unaligned_be16(ip->transport);
	ip->port = get_unaligned_be16(ip->transport + 2);
	return ip->port;
}

bool hornet_ip_parse(struct hornet_ip *ip, struct sk_buff *skb)
{
	*ip = (struct hornet_ip) { .header = skb->data };
	if (!skb->len || skb->len > HORNET_DEVICE_MTU)
		return false;
	ip->version = *skb->data >> 4;
	if ((ip->version != 4 && ip->version != 6) || skb->len < header_len(ip->version) ||
	    !(ip->version == 4 ? parse_ipv4(ip, skb->len) : parse_ipv6(ip, skb->len)))
		return false;
	ip->source = source_in(ip->header, ip->version);
	ip->destination = ip->source + address_len(ip->version);
	if (ip->protocol != IPPROTO_TCP && ip->protocol != IPPROTO_UDP &&
	    ip->protocol != IPPROTO_ICMP)
		return false;
	if (!ip->transport)
		return true;
	ip->len = skb_tail_pointer(skb) - ip->transport;
	return parse_transport(ip, ip->len);
}

/* Returns what that adds to a sum over the field. */
static __wsum replace(u8 *field, const void *value, unsigned int len)
{
	__wsum before;

	if (!value)
		return 0;
	before = csum_partial(field, len, 0);
	memcpy(field, value, len);
	return csum_sub(csum_partial(field, len, 0), before);
}

static __wsum readdress(u8 *header, u8 version, const void *source, const void *destination)
{
	unsigned int len = address_len(version);
	u8 *field = source_in(header, version);
	__wsum change;

	change = csum_add(replace(field, source, len), replace(field + len, destination, len));
	if (version == 4)
		csum_replace_by_diff(&((struct iphdr *)header)->check, change);
	return change;
}

void hornet_ip_translate(const struct hornet_ip *ip, const void *source, const void *destination)
{
	__wsum change = readdress(ip->header, ip->version, source, destination);
	__sum16 *check;

	if (!ip->transport)
		return;
	if (ip->role == HORNET_IP_ERROR)
		change = csum_add(change, readdress(ip->transport + sizeof(struct icmphdr),
						    ip->version, destination, source));
	/* ICMPv4 has no pseudo-header, and the header that it quotes sums to zero as before. */
	if (ip->protocol == IPPROTO_TCP)
		check = &((struct tcphdr *)ip->transport)->check;
	else if (ip->protocol == IPPROTO_UDP)
		check = &((struct udphdr *)ip->transport)->check;
	else if (ip->version == 6)
		check = &((struct icmp6hdr *)ip->transport)->icmp6_cksum;
	else
		return;
	if (ip->protocol == IPPROTO_UDP && !*check)
		return;
	csum_replace_by_diff(check, change);
	if (ip->protocol == IPPROTO_UDP && !*check)
		*check = CSUM_MANGLED_0;
}

/* A 16-bit field of the transport header that an error quotes, if that is of @protocol. */
static __be16 *quoted_field(const struct hornet_ip *ip, u8 protocol, unsigned int offset)
{
	u8 *quoted = ip->transport + sizeof(struct icmphdr);
	u8 found = ip->version == 4 ? ((struct iphdr *)quoted)->protocol :
				      ((struct ipv6hdr *)quoted)->nexthdr;

	offset += header_len(ip->version);
	if (ip->version == 6 && found == NEXTHDR_ICMP)
		found = IPPROTO_ICMP;
	if (found != protocol || sizeof(struct icmphdr) + offset + sizeof(__be16) > ip->len)
		return NULL;
	return (__be16 *)(quoted + offset);
}

static void change_in_icmp(const struct hornet_ip *ip, __be16 *field, __be16 value)
{
	__sum16 *check = &((struct icmphdr *)ip->transport)->checksum;

	csum_replace2(check, *field, value);
	*field = value;
	/* The only form that is also right for a message of zeros. */
	*check = *check ?: CSUM_MANGLED_0;
}

void hornet_ip_mask_echo(const struct hornet_ip *ip, __be16 mask)
{
	const unsigned int offset = offsetof(struct icmphdr, un.echo.id);
	__be16 *id;

	if (ip->protocol != IPPROTO_ICMP || !ip->transport)
		return;
	id = ip->role == HORNET_IP_ERROR ? quoted_field(ip, IPPROTO_ICMP, offset) :
					   (__be16 *)(ip->transport + offset);
	if (id)
		change_in_icmp(ip, id, *id ^ mask);
}

/* It sums the addresses that the packet had on this host. Nobody checks it. */
static void scrub_quoted_checksum(const struct hornet_ip *ip)
{
	__be16 *check = quoted_field(ip, IPPROTO_UDP, offsetof(struct udphdr, check)) ?:
			quoted_field(ip, IPPROTO_TCP, offsetof(struct tcphdr, check)) ?:
			quoted_field(ip, IPPROTO_ICMP, offsetof(struct icmphdr, checksum));

	if (check)
		change_in_icmp(ip, check, 0);
}

/* A flow label is a hash under a key of the host's, and an IPv4 id may count all its packets. */
void hornet_ip_scrub(const struct hornet_ip *ip)
{
	struct iphdr *header = (struct iphdr *)ip->header;

	if (ip->role == HORNET_IP_ERROR)
		scrub_quoted_checksum(ip);
	if (ip->version == 6) {
		struct ipv6hdr *header6 = (struct ipv6hdr *)ip->header;

		ip6_flow_hdr(header6, ipv6_get_dsfield(header6) & INET_ECN_MASK, 0);
		return;
	}
	header->tos &= INET_ECN_MASK;
	if (!ip->fragment)
		header->id = header->frag_off & htons(IP_DF) ? 0 : htons(get_random_u16());
	ip_send_check(header);
}

bool hornet_ip_is_blank(u8 version, const u8 *address)
{
	return !memchr_inv(address, 0, address_len(version));
}

const u8 *hornet_ip_quoted(const struct hornet_ip *ip, bool destination)
{
	return source_in(ip->transport + sizeof(struct icmphdr), ip->version) +
	       (destination ? address_len(ip->version) : 0);
}

u32 hornet_pool_host(const struct hornet_pool *pool, u8 version, const u8 *address)
{
	u32 host = get_unaligned_be32(address + address_len(version) - 4) - pool->base;
	u8 twin[16];

	hornet_pool_address6(twin, pool->base + host);
	if (version == 6 && memcmp(twin, address, sizeof(twin)))
		return 0;
	return host < hornet_pool_size(pool) ? host : 0;
}

void hornet_pool_address(const struct hornet_pool *pool, u8 version, u32 host,
			 struct in6_addr *address)
{
	if (version == 4)
		address->s6_addr32[0] = htonl(pool->base + host);
	else
		hornet_pool_address6(address->s6_addr, pool->base + host);
}

bool hornet_is_virtual(const struct hornet_pool *pool, u8 version, const u8 *address)
{
	static const u8 prefix[] = { HORNET_PREFIX6 };

	if (version == 4)
		return get_unaligned_be32(address) - pool->base < hornet_pool_size(pool);
	return !memcmp(address, prefix, sizeof(prefix)) &&
	       (address[sizeof(prefix)] & ~1) == HORNET_PREFIX6_IDENTITY;
}
