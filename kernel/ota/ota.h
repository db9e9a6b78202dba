/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One-time addresses: what a router or a host keeps for them, which is nothing for
 * any address. Unless they say otherwise, these functions run under RCU with softirqs
 * off, and take the skb.
 */
#ifndef HORNET_OTA_H
#define HORNET_OTA_H

#include <linux/if.h>
#include <linux/netfilter.h>
#include <net/dst_cache.h>
#include <net/ip.h>

#include "link/link.h"
#include "wire/ota.h"

#define HORNET_OTA_MAX_PREFIXES	16
#define HORNET_OTA_MAX_OUTSIDE	8
#define HORNET_OTA_MAX_COVERS	64
#define HORNET_OTA_DAYS		4	/* slots, of which three are in use */

#define HORNET_OTA_ROLES_AS	(HORNET_OTA_ROLE_ACCESS | HORNET_OTA_ROLE_CORE | \
				 HORNET_OTA_ROLE_BORDER)

/* The outer headers, which never have options. */
#define HORNET_OTA_OUTER_LEN	(sizeof(struct iphdr) + sizeof(struct udphdr))

/* Never changed once published: a change replaces the whole. */
struct hornet_ota_settings {
	u32 roles;
	__be32 locator, cover, router;
	u16 issuer;
	bool tunnel;
	unsigned int prefix_count, outside_count;
	struct hornet_ota_prefix {
		__be32 address, mask;
	} hosts[HORNET_OTA_MAX_PREFIXES];
	char outside[HORNET_OTA_MAX_OUTSIDE][IFNAMSIZ];
};

/* Constant. Freed by RCU. */
struct hornet_ota_key {
	struct hornet_hctr2_key key;
	u32 id;			/* a day, or a locator */
	time64_t ends;		/* of an AS key: an uptime, in case the clock steps back */
	struct rcu_head rcu;
};

/* A rate that is shared fairly among IP addresses. */
struct hornet_ota_limit {
	struct hornet_budget budget;
	struct hornet_share shares[32];
};

struct hornet_ota_ops {
	/* A message for the daemon. A request for a certificate comes with the other three. */
	bool (*message)(struct hornet_node *node, const struct sk_buff *message, __be32 hid,
			const struct hornet_ota_address *address, u32 expiry);
};

/* It exists while the node has a role. Changes need hornet_net.lock. */
struct hornet_ota {
	struct hornet_node *node;
	const struct hornet_ota_ops *ops;
	struct hornet_ota_settings __rcu *settings;
	struct socket *packets, *messages;	/* they own the two ports */
	struct nf_hook_ops hook;
	bool hooked;
	struct dst_cache upstream;	/* to a host's router, or to a router's locator */

	struct hornet_ota_key __rcu *days[HORNET_OTA_DAYS];
	struct hornet_ota_key __rcu *covers[HORNET_OTA_MAX_COVERS];
	u64 __percpu *counter;

	struct hornet_ota_limit errors, requests, answers;
};

static inline const struct hornet_ota_settings *hornet_ota_settings(const struct hornet_ota *ota)
{
	return rcu_dereference_check(ota->settings,
				     lockdep_is_held(&hornet_net(ota->node->net)->lock));
}

static inline bool hornet_ota_serves(const struct hornet_ota_settings *settings, __be32 hid)
{
	for (unsigned int i = 0; i < settings->prefix_count; i++)
		if ((hid & settings->hosts[i].mask) == settings->hosts[i].address)
			return true;
	return false;
}

static inline bool hornet_ota_is_outside(const struct hornet_ota_settings *settings,
					 const struct net_device *dev)
{
	for (unsigned int i = 0; i < settings->outside_count; i++)
		if (!strncmp(dev->name, settings->outside[i], IFNAMSIZ))
			return true;
	return false;
}

/* setup.c. The first three need hornet_net.lock, and may sleep. */
static inline struct hornet_ota *hornet_ota_locked(const struct hornet_node *node)
{
	return rcu_dereference_protected(node->ota, lockdep_is_held(&hornet_net(node->net)->lock));
}

/* On success the node owns @settings. */
int hornet_ota_set(struct hornet_node *node, struct hornet_ota_settings *settings,
		   const struct hornet_ota_ops *ops);
void hornet_ota_stop(struct hornet_node *node);
/* False, and counted, if @who has had its share. */
bool hornet_ota_allow(struct hornet_ota *ota, struct hornet_ota_limit *limit, __be32 who);

/* keys.c. These need hornet_keys.lock. */
int hornet_ota_key_set(struct hornet_ota *ota, enum hornet_key_type type, u32 id, const u8 *secret);
bool hornet_ota_key_del(struct hornet_ota *ota, enum hornet_key_type type, u32 id);
void hornet_ota_keys_clear(struct hornet_ota *ota);
/* This one takes the lock itself. */
void hornet_ota_tick(struct hornet_node *node);
/* Under RCU or that lock. NULL if there is none. */
const struct hornet_ota_key *hornet_ota_day_key(const struct hornet_ota *ota, u32 day);
const struct hornet_ota_key *hornet_ota_cover_key(const struct hornet_ota *ota, __be32 locator);

/* address.c. A failure sets @fault. */
bool hornet_ota_issue(struct hornet_ota *ota, __be32 hid, __be32 fid, u32 expiry,
		      struct hornet_ota_address *addresses, unsigned int count,
		      enum hornet_stat *fault);
/* An address with the AS's locator. */
bool hornet_ota_read(struct hornet_ota *ota, const struct hornet_ota_address *address,
		     struct hornet_ota_contents *contents, enum hornet_stat *fault);
/* Likewise, or one that the AS has veiled. */
bool hornet_ota_read_source(struct hornet_ota *ota, const struct hornet_ota_address *address,
			    struct hornet_ota_contents *contents, enum hornet_stat *fault);
/* If @key unveils @address, make it a bare one with this @locator. */
bool hornet_ota_lift(const struct hornet_ota_key *key, __be32 locator,
		     struct hornet_ota_address *address);
/* Give a bare address back the form in which it was issued. Others stay as they are. */
bool hornet_ota_restore(struct hornet_ota *ota, struct hornet_ota_address *address);

/* The expiry of an address that is issued now. */
static inline u32 hornet_ota_expiry(const struct hornet_ota *ota)
{
	return hornet_time(&ota->node->clock) + HORNET_OTA_LIFETIME;
}

/* output.c. What they send starts after the outer headers, and is writable. */
/* With room for @len bytes. A failure is counted. */
struct sk_buff *hornet_ota_alloc(struct hornet_ota *ota, unsigned int len);
void hornet_ota_write_outer(struct sk_buff *skb, __be32 from, __be32 to, u16 port);
/* A unicast route for packets, or NULL. A zero *@from is filled in. */
struct rtable *hornet_ota_route(struct hornet_ota *ota, __be32 *from, __be32 to,
				struct dst_cache *cache);
/* It takes @rt too. */
void hornet_ota_send_packet(struct hornet_ota *ota, struct sk_buff *skb, struct rtable *rt,
			    __be32 from, __be32 to);
/* The route of messages to @to, or NULL unless that leads through ESP. */
struct rtable *hornet_ota_route_message(struct hornet_ota *ota, __be32 *from, __be32 to);
void hornet_ota_send_message(struct hornet_ota *ota, struct sk_buff *skb, struct rtable *rt,
			     __be32 from, __be32 to);
/* Both of those. False, and counted, if there is no such route. */
bool hornet_ota_tell(struct hornet_ota *ota, struct sk_buff *skb, __be32 to);
/* Whether @skb came through an SA that vouches for its IP source. It does not take @skb. */
bool hornet_ota_is_authentic(const struct sk_buff *skb);

/* router.c */
nf_hookfn hornet_ota_hook;
/* Send a packet that starts at this router on its way. */
void hornet_ota_dispatch(struct hornet_ota *ota, struct sk_buff *skb);

/* access.c */
void hornet_access_input(struct hornet_ota *ota, struct sk_buff *skb, __be32 hid);
void hornet_access_deliver(struct hornet_ota *ota, struct sk_buff *skb,
			   const struct hornet_ota_contents *contents);

/* cover.c. @from is the outer source, or zero for a packet of the cover's own. */
void hornet_cover_forward(struct hornet_ota *ota, struct sk_buff *skb, __be32 from);
/* Whether the cover would have sent a packet with these @ends to @to. */
bool hornet_cover_knows(struct hornet_ota *ota, const struct hornet_ota_ends *ends, __be32 to);

/* error.c */
/* Drop a good packet that has no way onward, and tell its source. */
void hornet_ota_bounce(struct hornet_ota *ota, struct sk_buff *skb);
/* For an IP packet of ICMP. It takes @skb only if it returns true. */
bool hornet_ota_icmp(struct hornet_ota *ota, struct sk_buff *skb);

/* host.c */
void hornet_host_input(struct hornet_ota *ota, struct sk_buff *skb);

#endif
