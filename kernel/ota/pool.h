/* SPDX-License-Identifier: GPL-2.0 */
/* The addresses that a peer has supplied, and that are still unused. */
#ifndef HORNET_OTA_POOL_H
#define HORNET_OTA_POOL_H

#include <linux/list.h>
#include <linux/time64.h>

#include "wire/ota.h"

/* Addresses that came together. */
struct hornet_bundle {
	struct list_head list;
	time64_t ends;		/* an uptime */
	unsigned int size, left;
	struct hornet_ota_address addresses[];
};

/* Protected by its flow's lock. */
struct hornet_ota_pool {
	struct list_head bundles;	/* oldest first */
	unsigned int count;		/* of addresses */
	unsigned int size;		/* likewise, with the used ones that still take memory */
	atomic_t *total;		/* of the node's sizes */
};

/* ERR_PTR(-EINVAL) unless all have this @locator. */
struct hornet_bundle *hornet_bundle_create(const struct hornet_ota_address *addresses,
					   unsigned int count, __be32 locator, time64_t uptime,
					   gfp_t gfp);

void hornet_ota_pool_init(struct hornet_ota_pool *pool, atomic_t *total);
/* The oldest give way, so that it holds about @limit at most. */
void hornet_ota_pool_add(struct hornet_ota_pool *pool, struct hornet_bundle *bundle,
			 unsigned int limit);
/* The oldest or else the @newest, of a pool that is not empty. Returns when it ends. */
time64_t hornet_ota_pool_take(struct hornet_ota_pool *pool, bool newest,
			      struct hornet_ota_address *address);
/* Free what has ended by @uptime. True if there was any. */
bool hornet_ota_pool_expire(struct hornet_ota_pool *pool, time64_t uptime);

static inline void hornet_ota_pool_clear(struct hornet_ota_pool *pool)
{
	hornet_ota_pool_expire(pool, TIME64_MAX);
}

#endif
