/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Virtual addresses, and what an exit lets out. The exit and its clients judge alike. */
#ifndef HORNET_WIRE_POLICY_H
#define HORNET_WIRE_POLICY_H

#include "format.h"

/* The ports of flows that carry IP packets. */
#define HORNET_IP_PORT_HOST	1
#define HORNET_IP_PORT_EXIT	2

/* Host parts in a device's pool. Those below the last are never a peer's. */
#define HORNET_HOST_RESOLVER	1
#define HORNET_HOST_SELF	2
#define HORNET_HOST_FIRST_PEER	256
/* In the resolver's pool: this plus its id stands for another device. */
#define HORNET_HOST_DEVICES	0x800000

#define HORNET_DEFAULT_POOL	0xc6120000	/* 198.18.0.0 */
#define HORNET_DEFAULT_POOL_LEN	16
#define HORNET_POOL_LEN_MIN	8
#define HORNET_POOL_LEN_MAX	22

/* One /47: identities are in its first half, and pools in its second. */
#define HORNET_PREFIX6		0xfd, 0x68, 0x6f, 0x72, 0x6e
#define HORNET_PREFIX6_IDENTITY	0x74
#define HORNET_PREFIX6_POOL	0x75

#define HORNET_POLICY_IPV4	0x01
#define HORNET_POLICY_IPV6	0x02
#define HORNET_POLICY_PRIVATE	0x04
#define HORNET_MAX_RULES	24

struct hornet_destination {
	u8 version;
	u8 protocol;		/* 6, 17, or for either kind of ICMP 1 */
	__be16 port;		/* zero for ICMP, and in a fragment that is not the first */
	u8 address[16];		/* IPv4 as ::ffff:a.b.c.d */
} __packed;

struct hornet_rule {
	u8 allow;
	u8 protocol;		/* zero for any */
	u8 prefix_len;
	u8 pad;
	__be16 first_port, last_port;
	u8 address[16];
} __packed;

/* On the wire it ends with its last rule. */
struct hornet_policy {
	u8 flags;
	u8 count;
	u8 pad[2];
	__be32 bandwidth;	/* kB/s, or zero for no limit */
	struct hornet_rule rules[HORNET_MAX_RULES];
} __packed;

static inline size_t hornet_policy_len(const struct hornet_policy *policy)
{
	return offsetof(struct hornet_policy, rules) + policy->count * sizeof(policy->rules[0]);
}

bool hornet_policy_parse(struct hornet_policy *policy, const void *bytes, size_t len);
/* @address has 4 bytes or 16, as @version says. */
struct hornet_destination hornet_destination(u8 version, const void *address, u8 protocol,
					     u16 port);
/* Whether any policy could allow it. With @private, also those of local networks do. */
bool hornet_destination_routable(const struct hornet_destination *to, bool private);
bool hornet_policy_allows(const struct hornet_policy *policy, const struct hornet_destination *to);

/* The IPv6 twin of an IPv4 address in a pool. */
void hornet_pool_address6(u8 address[16], u32 address4);
int hornet_identity_address6(u8 address[16], const u8 identity[32]);

#endif
