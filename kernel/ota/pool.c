// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>

#include "pool.h"

/* Of the node's pools together. Past it each keeps only a few bundles. */
#define MAX_TOTAL	524288
#define CROWDED_LIMIT	(3 * HORNET_OTA_BUNDLE)

struct hornet_bundle *hornet_bundle_create(const struct hornet_ota_address *addresses,
					   unsigned int count, __be32 locator, time64_t uptime,
					   gfp_t gfp)
{
	struct hornet_bundle *bundle;

	for (unsigned int i = 0; i < count; i++)
		if (addresses[i].locator != locator)
			return ERR_PTR(-EINVAL);
	bundle = kmalloc(struct_size(bundle, addresses, count), gfp);
	if (!bundle)
		return ERR_PTR(-ENOMEM);
	bundle->ends = uptime + HORNET_OTA_USE;
	bundle->size = count;
	bundle->left = count;
	memcpy(bundle->addresses, addresses, flex_array_size(bundle, addresses, count));
	return bundle;
}

void hornet_ota_pool_init(struct hornet_ota_pool *pool, atomic_t *total)
{
	INIT_LIST_HEAD(&pool->bundles);
	pool->total = total;
}

static struct hornet_bundle *oldest(struct hornet_ota_pool *pool)
{
	return list_first_entry(&pool->bundles, struct hornet_bundle, list);
}

/* Whoever learnt a flow's addresses could pick its packets out of a capture. */
static void discard(struct hornet_ota_pool *pool, struct hornet_bundle *bundle)
{
	pool->count -= bundle->left;
	pool->size -= bundle->size;
	atomic_sub(bundle->size, pool->total);
	list_del(&bundle->list);
	kfree_sensitive(bundle);
}

void hornet_ota_pool_add(struct hornet_ota_pool *pool, struct hornet_bundle *bundle,
			 unsigned int limit)
{
	if (atomic_add_return(bundle->size, pool->total) > MAX_TOTAL)
		limit = CROWDED_LIMIT;
	while (pool->size && pool->size + bundle->size > limit)
		discard(pool, oldest(pool));
	list_add_tail(&bundle->list, &pool->bundles);
	pool->count += bundle->left;
	pool->size += bundle->size;
}

time64_t hornet_ota_pool_take(struct hornet_ota_pool *pool, bool newest,
			      struct hornet_ota_address *address)
{
	struct hornet_bundle *bundle = oldest(pool);
	time64_t ends;

	if (newest)
		bundle = list_last_entry(&pool->bundles, struct hornet_bundle, list);
	ends = bundle->ends;
	*address = bundle->addresses[bundle->size - bundle->left--];
	pool->count--;
	if (!bundle->left)
		discard(pool, bundle);
	return ends;
}

bool hornet_ota_pool_expire(struct hornet_ota_pool *pool, time64_t uptime)
{
	unsigned int before = pool->count;

	while (pool->count && oldest(pool)->ends <= uptime)
		discard(pool, oldest(pool));
	return pool->count != before;
}
