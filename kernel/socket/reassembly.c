// SPDX-License-Identifier: GPL-2.0
/*
 * From cells to messages. The flow's window lets each seq in once, so a message
 * is complete when it has as many cells as they say. Until then it holds only
 * the cells that came, so a peer must send whatever memory it ties up.
 */
#include "flow.h"

#define MAX_PARTIALS	8
#define MAX_BYTES	(32 << 20)

/*
 * With half of that in use, flows get fewer messages and far less time. Honest
 * ones come in a burst, and a peer that hoards cannot keep the rest full.
 */
#define SQUEEZED_PARTIALS 2
#define SQUEEZED_TIME	(HZ / 5)
#define SQUEEZE_PAUSE	(HZ / 20)

struct partial {
	struct list_head list;
	u64 first_seq;
	unsigned int count;
	unsigned long began;
	struct sk_buff_head cells;
};

static bool squeezed(struct hornet_flows *flows)
{
	return atomic_read(&flows->partial_bytes) > MAX_BYTES / 2;
}

static const struct hornet_body *body_of(const struct sk_buff *skb)
{
	return &hornet_cell(skb)->data.body;
}

/* Move a partial message's cells to @cells, and forget it. */
static void take_cells(struct hornet_flow *flow, struct partial *partial,
		       struct sk_buff_head *cells)
{
	struct sk_buff *skb;

	skb_queue_walk(&partial->cells, skb)
		atomic_sub(skb->truesize, &flow->flows->partial_bytes);
	skb_queue_splice(&partial->cells, cells);
	list_del(&partial->list);
	flow->partial_count--;
	kfree(partial);
}

static void give_up(struct hornet_flow *flow, struct partial *partial)
{
	struct sk_buff_head cells;
	struct sk_buff *skb;

	__skb_queue_head_init(&cells);
	take_cells(flow, partial, &cells);
	while ((skb = __skb_dequeue(&cells)))
		hornet_drop(flow->flows->node, skb, HORNET_STAT_drop_reassembly);
}

void hornet_reassembly_expire(struct hornet_flow *flow, unsigned long age)
{
	struct partial *partial, *next;

	list_for_each_entry_safe(partial, next, &flow->partials, list)
		if (time_after_eq(jiffies, partial->began + age))
			give_up(flow, partial);
}

void hornet_reassembly_squeeze(struct work_struct *work)
{
	struct hornet_flows *flows = container_of(work, struct hornet_flows, squeeze.work);
	struct hornet_flow *flow;
	unsigned long id;

	mutex_lock(&flows->lock);
	xa_for_each(&flows->by_id, id, flow) {
		spin_lock_bh(&flow->lock);
		hornet_reassembly_expire(flow, SQUEEZED_TIME);
		spin_unlock_bh(&flow->lock);
		cond_resched();
	}
	mutex_unlock(&flows->lock);
}

static struct partial *partial_get(struct hornet_flow *flow, u64 first_seq, unsigned int count)
{
	struct partial *partial;

	list_for_each_entry_reverse(partial, &flow->partials, list)
		if (partial->first_seq == first_seq)
			return partial->count == count ? partial : NULL;

	while (flow->partial_count >= (squeezed(flow->flows) ? SQUEEZED_PARTIALS : MAX_PARTIALS))
		give_up(flow, list_first_entry(&flow->partials, struct partial, list));
	partial = kmalloc(sizeof(*partial), GFP_ATOMIC);
	if (!partial)
		return NULL;
	partial->first_seq = first_seq;
	partial->count = count;
	partial->began = jiffies;
	__skb_queue_head_init(&partial->cells);
	list_add_tail(&partial->list, &flow->partials);
	flow->partial_count++;
	return partial;
}

void hornet_reassemble(struct hornet_flow *flow, struct sk_buff *skb, struct sk_buff_head *cells)
{
	const struct hornet_head *head = &body_of(skb)->head;
	u64 first_seq = be64_to_cpu(head->seq) - be16_to_cpu(head->frag_index);
	unsigned int count = be16_to_cpu(head->frag_count);
	struct hornet_flows *flows = flow->flows;
	struct partial *partial;

	if (likely(count == 1)) {
		__skb_queue_tail(cells, skb);
		return;
	}

	if (squeezed(flows))
		queue_delayed_work(hornet_wq, &flows->squeeze, SQUEEZE_PAUSE);
	hornet_cell_keep(&flows->partial_bytes, skb);
	/* Port 0 echoes only what fits in one cell. */
	partial = flow->port ? partial_get(flow, first_seq, count) : NULL;
	if (!partial || !hornet_charge(&flows->partial_bytes, skb, MAX_BYTES)) {
		hornet_drop(flows->node, skb, HORNET_STAT_drop_reassembly);
		return;
	}
	__skb_queue_tail(&partial->cells, skb);
	if (skb_queue_len(&partial->cells) == count)
		take_cells(flow, partial, cells);
}

unsigned int hornet_message_paged(unsigned int len)
{
	return len > SKB_MAX_HEAD(0) ? len : 0;
}

/* A copy: it charges the receiver for the message, not for cells, and brings nothing else. */
struct sk_buff *hornet_message_build(struct sk_buff_head *cells, unsigned int payload_len)
{
	struct sk_buff *message, *skb;
	unsigned int len = 0, paged;
	int err;

	skb_queue_walk(cells, skb)
		len += be16_to_cpu(body_of(skb)->head.len);
	paged = hornet_message_paged(len);
	message = alloc_skb_with_frags(len - paged, paged, 0, &err, GFP_ATOMIC);
	if (message) {
		skb_put(message, len - paged);
		message->data_len = paged;
		message->len = len;
	}

	while ((skb = __skb_dequeue(cells))) {
		const struct hornet_body *body = body_of(skb);

		if (message &&
		    skb_store_bits(message, be16_to_cpu(body->head.frag_index) * payload_len,
				   body->data, be16_to_cpu(body->head.len))) {
			kfree_skb(message);
			message = NULL;
		}
		consume_skb(skb);
	}
	return message;
}
