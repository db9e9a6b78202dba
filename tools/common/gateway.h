/* SPDX-License-Identifier: GPL-2.0 */
/* Pools, exit rules and the modes of paths, as people write them. */
#ifndef HORNET_COMMON_GATEWAY_H
#define HORNET_COMMON_GATEWAY_H

#include "endpoint.h"
#include "wire/policy.h"

#define SOCKS_DEFAULT_PORT	4681
/* An exit's HORNET port: SOCKS requests on streams, and DNS questions in datagrams. */
#define EXIT_PORT		4682
/* The rest of a policy is its own addresses, mail and the last rule. */
#define EXIT_RULES_MAX		16
#define EXIT_DEVICE		"hornet-exit"

struct pool {
	u32 base;		/* in host order */
	u8 len;
};

#define EXIT_POOL		((struct pool) { 240U << 24, 8 })
#define INSIDE_POOL		((struct pool) { 10U << 24, 8 })

int pool_parse(struct pool *pool, const char *text, struct error *err);
struct text pool_text(struct pool pool);
union endpoint pool_endpoint(struct pool pool, int family, u32 host, u16 port);
/* The host part of an address of either family that is known to be in @pool. */
u32 pool_host(struct pool pool, const union endpoint *endpoint);

/* A value of HORNET_PATHS, or -EINVAL. */
int paths_mode_parse(const char *text, struct error *err);
const char *paths_mode_text(unsigned int paths);

int rule_parse(struct hornet_rule *rule, bool allow, const char *text, struct error *err);
struct text rule_text(const struct hornet_rule *rule);
/* Put an exit's own addresses before its operator's rules, and the defaults after. */
void policy_complete(struct hornet_policy *policy, const union endpoint *own, unsigned int count);
/* Whether it allows any address at this port. */
bool policy_allows_port(const struct hornet_policy *policy, u8 protocol, u16 port);
/* Whether @to is refused as the exit's own, or as part of no public network. */
bool policy_hides(const struct hornet_policy *policy, const struct hornet_destination *to);

static inline bool policy_is_offered(const struct hornet_policy *policy)
{
	return policy->flags & (HORNET_POLICY_IPV4 | HORNET_POLICY_IPV6);
}

struct hornet_destination endpoint_destination(const union endpoint *endpoint, u8 protocol);

#endif
