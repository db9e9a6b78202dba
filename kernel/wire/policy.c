// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "policy.h"

#define PROTOCOL_ICMP	1
#define MAPPED		0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff

struct prefix {
	u8 len;
	u8 address[16];
};

static const struct prefix mapped = { 96, { MAPPED } };
static const struct prefix global6 = { 3, { 0x20 } };
static const struct prefix private6 = { 7, { 0xfc } };

static const struct prefix never[] = {
	{ 96 + 8, { MAPPED, 0 } },
	{ 96 + 8, { MAPPED, 127 } },
	{ 96 + 16, { MAPPED, 169, 254 } },
	{ 96 + 3, { MAPPED, 224 } },
	/* Teredo and 6to4 would carry it on to an IPv4 address that nobody has checked. */
	{ 32, { 0x20, 0x01 } },
	{ 16, { 0x20, 0x02 } },
	{ 47, { HORNET_PREFIX6, HORNET_PREFIX6_IDENTITY } },
};

static const struct prefix private4[] = {
	{ 96 + 8, { MAPPED, 10 } },
	{ 96 + 10, { MAPPED, 100, 64 } },
	{ 96 + 12, { MAPPED, 172, 16 } },
	{ 96 + 24, { MAPPED, 192, 0, 0 } },
	{ 96 + 16, { MAPPED, 192, 168 } },
	{ 96 + 15, { MAPPED, 198, 18 } },
};

static bool same_prefix(const u8 *a, const u8 *b, unsigned int len)
{
	return !memcmp(a, b, len / 8) &&
	       (len % 8 == 0 || !((a[len / 8] ^ b[len / 8]) >> (8 - len % 8)));
}

static bool within(const u8 *address, const struct prefix *list, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (same_prefix(address, list[i].address, list[i].len))
			return true;
	return false;
}

bool hornet_policy_parse(struct hornet_policy *policy, const void *bytes, size_t len)
{
	memset(policy, 0, sizeof(*policy));
	if (len > sizeof(*policy))
		return false;
	memcpy(policy, bytes, len);
	if (len != hornet_policy_len(policy))
		return false;
	for (unsigned int i = 0; i < policy->count; i++)
		if (policy->rules[i].allow > 1 || policy->rules[i].prefix_len > 128)
			return false;
	return true;
}

struct hornet_destination hornet_destination(u8 version, const void *address, u8 protocol,
					     u16 port)
{
	struct hornet_destination to = { version, protocol, cpu_to_be16(port), { MAPPED } };

	if (version == 4)
		memcpy(to.address + 12, address, 4);
	else
		memcpy(to.address, address, 16);
	return to;
}

bool hornet_destination_routable(const struct hornet_destination *to, bool private)
{
	if (within(to->address, never, ARRAY_SIZE(never)))
		return false;
	if (to->version == 4)
		return private || !within(to->address, private4, ARRAY_SIZE(private4));
	return within(to->address, &global6, 1) || (private && within(to->address, &private6, 1));
}

static bool rule_matches(const struct hornet_rule *rule, const struct hornet_destination *to)
{
	u16 first = be16_to_cpu(rule->first_port), last = be16_to_cpu(rule->last_port);
	u16 port = be16_to_cpu(to->port);

	if ((rule->protocol && rule->protocol != to->protocol) ||
	    !same_prefix(to->address, rule->address, rule->prefix_len))
		return false;
	if (!first && last == 0xffff)
		return true;
	/* A later fragment leads nowhere without the first, which shows the port. */
	if (!port)
		return to->protocol != PROTOCOL_ICMP && rule->allow;
	return port >= first && port <= last;
}

bool hornet_policy_allows(const struct hornet_policy *policy, const struct hornet_destination *to)
{
	bool v4 = to->version == 4;

	if (!(policy->flags & (v4 ? HORNET_POLICY_IPV4 : HORNET_POLICY_IPV6)) ||
	    v4 != within(to->address, &mapped, 1) ||
	    !hornet_destination_routable(to, policy->flags & HORNET_POLICY_PRIVATE))
		return false;
	for (unsigned int i = 0; i < policy->count; i++)
		if (rule_matches(&policy->rules[i], to))
			return policy->rules[i].allow;
	return false;
}

void hornet_pool_address6(u8 address[16], u32 address4)
{
	static const u8 prefix[12] = { HORNET_PREFIX6, HORNET_PREFIX6_POOL };
	__be32 tail = cpu_to_be32(address4);

	memcpy(address, prefix, sizeof(prefix));
	memcpy(address + sizeof(prefix), &tail, sizeof(tail));
}

int hornet_identity_address6(u8 address[16], const u8 identity[32])
{
	static const u8 prefix[6] = { HORNET_PREFIX6, HORNET_PREFIX6_IDENTITY };

	memcpy(address, prefix, sizeof(prefix));
	return hornet_hkdf(address + sizeof(prefix), 16 - sizeof(prefix), "hornet-v1 address",
			   identity, 32, "", 0);
}
