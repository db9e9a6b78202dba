// SPDX-License-Identifier: GPL-2.0
/* Queues of a Core flow's headers and reply blocks. The flow's lock protects them. */
#include "core.h"

void hornet_item_init(struct hornet_item *item, struct hornet_node *node, u32 expiry)
{
	item->expiry = expiry;
	item->ends = hornet_uptime(&node->clock) + (s32)(expiry - hornet_time(&node->clock));
}

void hornet_item_free(struct hornet_item *item)
{
	kfree_sensitive(item);
}

void hornet_stock_init(struct hornet_stock *stock, atomic_t *total,
		       void (*free)(struct hornet_item *item))
{
	INIT_LIST_HEAD(&stock->items);
	stock->total = total;
	stock->free = free;
}

void hornet_stock_add(struct hornet_stock *stock, struct hornet_item *item)
{
	list_add_tail(&item->list, &stock->items);
	stock->count++;
	atomic_inc(stock->total);
}

void hornet_stock_remove(struct hornet_stock *stock, struct hornet_item *item)
{
	list_del_init(&item->list);
	stock->count--;
	atomic_dec(stock->total);
}

void hornet_stock_trim(struct hornet_stock *stock, struct hornet_node *node, unsigned int keep)
{
	while (stock->count > keep) {
		struct hornet_item *item = hornet_stock_first(stock);

		hornet_stock_remove(stock, item);
		stock->free(item);
		hornet_count(node, HORNET_STAT_core_unused);
	}
}

bool hornet_stock_expire(struct hornet_stock *stock, struct hornet_node *node, u32 life)
{
	time64_t uptime = hornet_uptime(&node->clock);
	s64 now = hornet_time(&node->clock);
	const struct hornet_item *item;
	unsigned int stale = 0;

	list_for_each_entry(item, &stock->items, list) {
		if (item->expiry > now + life && item->expiry <= now + HORNET_EXPIRY_MAX &&
		    item->ends > uptime + life)
			break;
		stale++;
	}
	hornet_stock_trim(stock, node, stock->count - stale);
	return stale;
}
