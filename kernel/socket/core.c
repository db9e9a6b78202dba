// SPDX-License-Identifier: GPL-2.0
/* What the two ends of a Core flow do alike. */
#include <linux/rhashtable.h>

#include "core.h"

int hornet_core_init(struct hornet_flows *flows)
{
	return rhashtable_init(&flows->awaited, &hornet_awaited_params);
}

void hornet_core_destroy(struct hornet_flows *flows)
{
	WARN_ON(atomic_read(&flows->source_items) || atomic_read(&flows->destination_items));
	rhashtable_destroy(&flows->awaited);
}

/* With the flow's lock held. What finds no memory stays queued until the next tick. */
static struct sk_buff *next_cell(struct hornet_flow *flow, u32 *link_id)
{
	struct sk_buff *skb;

	if (flow->source ? !hornet_core_source_has_cell(flow) :
			   !hornet_core_destination_has_cell(flow))
		return NULL;
	skb = hornet_cell_alloc(GFP_ATOMIC);
	if (!skb)
		return NULL;
	*link_id = flow->source ? hornet_core_source_cell(flow, &hornet_cell(skb)->core) :
				  hornet_core_destination_cell(flow, &hornet_cell(skb)->core);
	return skb;
}

/* Each cell takes from a stock that is filled only by public-key work, so this ends. */
void hornet_core_flush(struct hornet_flow *flow)
{
	struct sk_buff *skb;
	u32 link_id;

	for (;;) {
		spin_lock_bh(&flow->lock);
		skb = next_cell(flow, &link_id);
		spin_unlock_bh(&flow->lock);
		if (!skb)
			return;
		hornet_link_send_to(flow->flows->node->links, link_id, skb);
	}
}

void hornet_core_purge(struct hornet_flow *flow)
{
	struct hornet_node *node = flow->flows->node;

	hornet_stock_trim(&flow->core->blocks, node, 0);
	if (flow->source) {
		hornet_stock_trim(&flow->core->headers, node, 0);
		hornet_stock_trim(&flow->core->awaited, node, 0);
	}
}

void hornet_core_input(struct hornet_flow *flow, struct sk_buff *skb,
		       const struct hornet_head *head) __releases(&flow->lock)
{
	struct hornet_body *body = &hornet_cell(skb)->data.body;

	hornet_order_note(flow, be64_to_cpu(head->seq));
	if (head->type == HORNET_BODY_DATA || head->type == HORNET_BODY_CLOSE) {
		/* From here on it is as a session's body. */
		memmove((u8 *)body + offsetof(struct hornet_body, head), head,
			sizeof(*head) + be16_to_cpu(head->len));
		hornet_order_hold(flow, skb,
				  flow->source ? HORNET_CORE_BACK_LEN : HORNET_CORE_OUT_LEN);
	} else {
		if (head->type == HORNET_BODY_PADDING)
			hornet_count(flow->flows->node, HORNET_STAT_rx_padding);
		consume_skb(skb);
	}
	hornet_order_release(flow);
	hornet_core_flush(flow);
}
