// SPDX-License-Identifier: GPL-2.0
#include <arpa/inet.h>
#include <stdio.h>

#include "gateway.h"
#include "wire/wire.h"

#define MAPPED_BITS	96

static const char *const modes[] = { "single", "pool", "packet" };

static const struct {
	const char *name;
	u8 number;
} protocols[] = { { "tcp", IPPROTO_TCP }, { "udp", IPPROTO_UDP }, { "icmp", IPPROTO_ICMP } };

struct hornet_destination endpoint_destination(const union endpoint *endpoint, u8 protocol)
{
	if (endpoint->any.sa_family == AF_INET)
		return hornet_destination(4, &endpoint->v4.sin_addr, protocol,
					  endpoint_port(endpoint));
	return hornet_destination(6, &endpoint->v6.sin6_addr, protocol, endpoint_port(endpoint));
}

static bool is_mapped(const u8 address[16])
{
	return !memcmp(address, hornet_destination(4, "\0\0\0", 0, 0).address, MAPPED_BITS / 8);
}

/* IPv4 comes out mapped. No bit may be set beyond the length. */
static bool prefix_parse(struct hornet_rule *rule, const char *text)
{
	const char *slash = strchrnul(text, '/');
	char address[INET6_ADDRSTRLEN + 1];
	u8 version, bytes[16];
	s64 len;

	snprintf(address, sizeof(address), "%.*s", (int)(slash - text), text);
	version = strchr(address, ':') ? 6 : 4;
	len = version == 4 ? 32 : 128;
	if (inet_pton(version == 4 ? AF_INET : AF_INET6, address, bytes) != 1 ||
	    (*slash && !parse_number(slash + 1, 0, len, &len)))
		return false;
	memcpy(rule->address, hornet_destination(version, bytes, 0, 0).address, 16);
	rule->prefix_len = len + (version == 4 ? MAPPED_BITS : 0);
	for (unsigned int bit = rule->prefix_len; bit < 128; bit++)
		if (rule->address[bit / 8] & 0x80 >> bit % 8)
			return false;
	return true;
}

int pool_parse(struct pool *pool, const char *text, struct error *err)
{
	struct hornet_rule rule;
	u32 base;

	if (!prefix_parse(&rule, text) || !is_mapped(rule.address) ||
	    rule.prefix_len < MAPPED_BITS + HORNET_POOL_LEN_MIN ||
	    rule.prefix_len > MAPPED_BITS + HORNET_POOL_LEN_MAX)
		return error_set(err, -EINVAL, "\"%s\" is not an IPv4 prefix from /%d to /%d", text,
				 HORNET_POOL_LEN_MIN, HORNET_POOL_LEN_MAX);
	memcpy(&base, rule.address + MAPPED_BITS / 8, sizeof(base));
	*pool = (struct pool) { ntohl(base), rule.prefix_len - MAPPED_BITS };
	if (pool->base >> 24 == 0 || pool->base >> 24 == IN_LOOPBACKNET || IN_MULTICAST(pool->base))
		return error_set(err, -EINVAL, "\"%s\" does not hold unicast addresses", text);
	return 0;
}

union endpoint pool_endpoint(struct pool pool, int family, u32 host, u16 port)
{
	union endpoint endpoint = { .v6 = { .sin6_family = family, .sin6_port = htons(port) } };

	if (family == AF_INET)
		endpoint.v4.sin_addr.s_addr = htonl(pool.base + host);
	else
		hornet_pool_address6(endpoint.v6.sin6_addr.s6_addr, pool.base + host);
	return endpoint;
}

u32 pool_host(struct pool pool, const union endpoint *endpoint)
{
	return ntohl(endpoint->any.sa_family == AF_INET ? endpoint->v4.sin_addr.s_addr :
		     endpoint->v6.sin6_addr.s6_addr32[3]) - pool.base;
}

struct text pool_text(struct pool pool)
{
	union endpoint base = pool_endpoint(pool, AF_INET, 0, 0);
	struct text text;

	snprintf(text.s, sizeof(text.s), "%.16s/%u", endpoint_text(&base).s, pool.len);
	return text;
}

int paths_mode_parse(const char *text, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(modes); i++)
		if (!strcasecmp(text, modes[i]))
			return (int)i;
	return error_set(err, -EINVAL, "\"%s\" is not single, pool or packet", text);
}

const char *paths_mode_text(unsigned int paths)
{
	return paths < ARRAY_SIZE(modes) ? modes[paths] : "unknown";
}

static bool ports_parse(struct hornet_rule *rule, char *text)
{
	const char *first_text = strsep(&text, "-");
	s64 first, last;

	if (!first_text || !parse_number(first_text, 1, UINT16_MAX, &first) ||
	    !parse_number(text ?: first_text, first, UINT16_MAX, &last))
		return false;
	rule->first_port = htobe16(first);
	rule->last_port = htobe16(last);
	return rule->protocol != IPPROTO_ICMP;
}

static bool words_parse(struct hornet_rule *rule, char *text)
{
	static const char blanks[] = " \t";
	char *rest, *word = strtok_r(text, blanks, &rest);

	if (!word || !strcasecmp(word, "any"))
		return word && !strtok_r(NULL, blanks, &rest);
	for (size_t i = 0; i < ARRAY_SIZE(protocols); i++)
		if (!strcasecmp(word, protocols[i].name))
			rule->protocol = protocols[i].number;
	if (rule->protocol)
		word = strtok_r(NULL, blanks, &rest);
	if (word && strcasecmp(word, "port") != 0) {
		if (!prefix_parse(rule, word))
			return false;
		word = strtok_r(NULL, blanks, &rest);
	}
	return !word || (!strcasecmp(word, "port") &&
			 ports_parse(rule, strtok_r(NULL, blanks, &rest)) &&
			 !strtok_r(NULL, blanks, &rest));
}

int rule_parse(struct hornet_rule *rule, bool allow, const char *text, struct error *err)
{
	char copy[256];

	*rule = (struct hornet_rule) { .allow = allow, .last_port = UINT16_MAX };
	if (snprintf(copy, sizeof(copy), "%s", text) >= (int)sizeof(copy) ||
	    !words_parse(rule, copy))
		return error_set(err, -EINVAL, "\"%s\" is neither \"any\" nor %s", text,
				 "\"[tcp|udp|icmp] [NETWORK[/LENGTH]] [port FIRST[-LAST]]\"");
	/* Such a prefix holds the mapped addresses, and so would match all of IPv4 too. */
	if (strchr(text, ':') && hornet_is_zero(rule->address, sizeof(uint64_t) + sizeof(u16)))
		return error_set(err, -EINVAL, "\"%s\": for public IPv6, write 2000::/3", text);
	return 0;
}

static bool has_every_port(const struct hornet_rule *rule)
{
	return !rule->first_port && rule->last_port == UINT16_MAX;
}

struct text rule_text(const struct hornet_rule *rule)
{
	unsigned int skip = rule->prefix_len >= MAPPED_BITS && is_mapped(rule->address) ?
			    MAPPED_BITS : 0;
	char protocol[16] = "", address[INET6_ADDRSTRLEN], prefix[56] = "", ports[20] = "";
	struct text text;

	if (rule->protocol)
		snprintf(protocol, sizeof(protocol), " %u", rule->protocol);
	for (size_t i = 0; i < ARRAY_SIZE(protocols); i++)
		if (rule->protocol == protocols[i].number)
			snprintf(protocol, sizeof(protocol), " %s", protocols[i].name);
	inet_ntop(skip ? AF_INET : AF_INET6, rule->address + skip / 8, address, sizeof(address));
	if (rule->prefix_len)
		snprintf(prefix, sizeof(prefix), rule->prefix_len == 128 ? " %s" : " %s/%u", address,
			 (u8)(rule->prefix_len - skip));
	if (!has_every_port(rule))
		snprintf(ports, sizeof(ports),
			 rule->first_port == rule->last_port ? " port %u" : " port %u-%u",
			 be16toh(rule->first_port), be16toh(rule->last_port));
	snprintf(text.s, sizeof(text.s), "%s%.5s%s%s%s", rule->allow ? "allow" : "deny", protocol,
		 prefix, ports, *protocol || *prefix || *ports ? "" : " any");
	return text;
}

void policy_complete(struct hornet_policy *policy, const union endpoint *own, unsigned int count)
{
	static const u16 mail[] = { 25, 465, 587 };
	struct hornet_rule *rules = policy->rules;

	memmove(rules + count, rules, policy->count * sizeof(*rules));
	for (unsigned int i = 0; i < count; i++) {
		rules[i] = (struct hornet_rule) { .prefix_len = 128, .last_port = UINT16_MAX };
		memcpy(rules[i].address, endpoint_destination(&own[i], 0).address, 16);
	}
	policy->count += count;
	for (unsigned int i = 0; i < policy->count; i++)
		if (!rules[i].protocol && !rules[i].prefix_len && has_every_port(&rules[i]))
			return;
	for (size_t i = 0; i < ARRAY_SIZE(mail); i++)
		rules[policy->count++] = (struct hornet_rule) {
			.protocol = IPPROTO_TCP,
			.first_port = htobe16(mail[i]), .last_port = htobe16(mail[i]),
		};
	rules[policy->count++] = (struct hornet_rule) { .allow = true, .last_port = UINT16_MAX };
}

bool policy_allows_port(const struct hornet_policy *policy, u8 protocol, u16 port)
{
	for (const struct hornet_rule *rule = policy->rules; rule < policy->rules + policy->count;
	     rule++)
		if ((!rule->protocol || rule->protocol == protocol) &&
		    port >= be16toh(rule->first_port) && port <= be16toh(rule->last_port) &&
		    (rule->allow || !rule->prefix_len))
			return rule->allow;
	return false;
}

bool policy_hides(const struct hornet_policy *policy, const struct hornet_destination *to)
{
	for (const struct hornet_rule *rule = policy->rules; rule < policy->rules + policy->count;
	     rule++)
		if (!rule->allow && !rule->protocol && rule->prefix_len == 128 &&
		    has_every_port(rule) && !memcmp(rule->address, to->address, sizeof(to->address)))
			return true;
	return !hornet_destination_routable(to, policy->flags & HORNET_POLICY_PRIVATE);
}
