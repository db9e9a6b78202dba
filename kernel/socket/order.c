// SPDX-License-Identifier: GPL-2.0
/*
 * TCP takes a segment that is overtaken for a lost one, so cells wait here for
 * those before them. They wait a little longer than gaps have lately taken to
 * fill, and no more, since until then TCP cannot learn of a real loss either.
 */
#include "flow.h"
#include "window.h"

#define MAX_CELLS	2048		/* of one flow */
#define MAX_BYTES	(32 << 20)	/* of the node */

#define FIRST_SKEW	(HZ / 10)
#define MIN_WAIT	(HZ / 40 + 1)
/* The timer wheel may add an eighth, which keeps it within the protocol's 400 ms. */
#define MAX_WAIT	(HZ / 3)

struct held {
	struct rb_node by_seq;
	u64 seq;
	unsigned long arrived;
	unsigned int payload_len;
};

static_assert(sizeof(struct held) <= sizeof_field(struct sk_buff, cb));

static struct held *held_of(struct sk_buff *skb)
{
	return (struct held *)skb->cb;
}

static struct sk_buff *skb_of(struct rb_node *node)
{
	return (void *)rb_entry(node, struct held, by_seq) - offsetof(struct sk_buff, cb);
}

static unsigned long patience(const struct hornet_order *order)
{
	return min_t(unsigned long, order->skew + order->skew / 2 + MIN_WAIT, MAX_WAIT);
}

/* Step over what has come. Below the window there is no telling, and nothing more can come. */
static void advance(struct hornet_flow *flow)
{
	const u64 span = (ARRAY_SIZE(flow->rx_ring) - 1) * 64;
	u64 next = flow->order.next;

	if (flow->rx_next - next > span)
		next = flow->rx_next - span;
	while (next < flow->rx_next &&
	       hornet_window_has(flow->rx_ring, ARRAY_SIZE(flow->rx_ring), next))
		next++;
	flow->order.next = next;
}

static void give_up_before(struct hornet_flow *flow, u64 seq)
{
	if (seq <= flow->order.next)
		return;
	hornet_count(flow->flows->node, HORNET_STAT_order_gaps);
	flow->order.next = seq;
	flow->order.gave_up = true;
	advance(flow);
}

void hornet_order_note(struct hornet_flow *flow, u64 seq)
{
	struct hornet_order *order = &flow->order;
	struct sk_buff *oldest = skb_peek(&order->by_age);

	order->heard = true;
	if (seq < order->next) {
		hornet_count(flow->flows->node, HORNET_STAT_order_late);
		if (order->gave_up)
			order->skew = patience(order);
		order->gave_up = false;
	} else if (oldest && seq < held_of(oldest)->seq) {
		order->skew = clamp_t(unsigned long, jiffies - held_of(oldest)->arrived,
				      order->skew, MAX_WAIT);
	}
	advance(flow);
}

static bool is_before(struct rb_node *a, const struct rb_node *b)
{
	return rb_entry(a, struct held, by_seq)->seq < rb_entry(b, struct held, by_seq)->seq;
}

void hornet_order_hold(struct hornet_flow *flow, struct sk_buff *skb, unsigned int payload_len)
{
	struct hornet_order *order = &flow->order;

	/* Only cells that come faster than another CPU can release them get this far. */
	if (skb_queue_len(&order->by_age) >= 2 * MAX_CELLS) {
		hornet_drop(flow->flows->node, skb, HORNET_STAT_drop_socket);
		return;
	}
	hornet_cell_keep(&flow->flows->order_bytes, skb);
	*held_of(skb) = (struct held) {
		.seq = be64_to_cpu(hornet_cell(skb)->data.body.head.seq),
		.arrived = jiffies,
		.payload_len = payload_len,
	};
	rb_add_cached(&held_of(skb)->by_seq, &order->by_seq, is_before);
	__skb_queue_tail(&order->by_age, skb);
	atomic_add(skb->truesize, &flow->flows->order_bytes);
}

static struct sk_buff *unhold(struct hornet_flow *flow, struct sk_buff *skb)
{
	rb_erase_cached(&held_of(skb)->by_seq, &flow->order.by_seq);
	__skb_unlink(skb, &flow->order.by_age);
	atomic_sub(skb->truesize, &flow->flows->order_bytes);
	return skb;
}

/* At a limit cells go early, so a peer that hoards can cost others their order but no data. */
static struct sk_buff *take_due(struct hornet_flow *flow)
{
	struct hornet_order *order = &flow->order;
	struct sk_buff *first, *oldest = skb_peek(&order->by_age);

	if (!oldest)
		return NULL;
	first = skb_of(rb_first_cached(&order->by_seq));
	if (time_after_eq(jiffies, held_of(oldest)->arrived + patience(order)))
		give_up_before(flow, held_of(oldest)->seq);
	if (skb_queue_len(&order->by_age) > MAX_CELLS ||
	    atomic_read(&flow->flows->order_bytes) > MAX_BYTES)
		give_up_before(flow, held_of(first)->seq);
	return held_of(first)->seq < order->next ? unhold(flow, first) : NULL;
}

void hornet_order_release(struct hornet_flow *flow) __releases(&flow->lock)
{
	struct hornet_order *order = &flow->order;
	struct sk_buff *skb;

	/* Delivery happens without the lock, so one CPU at a time does it for all. */
	if (!order->releasing) {
		order->releasing = true;
		while ((skb = take_due(flow))) {
			hornet_flow_consume(flow, skb, held_of(skb)->payload_len);
			spin_lock(&flow->lock);
		}
		order->releasing = false;
	}
	skb = skb_peek(&order->by_age);
	if (skb && !delayed_work_pending(&order->timeout)) {
		long left = held_of(skb)->arrived + patience(order) - jiffies;

		queue_delayed_work(hornet_wq, &order->timeout, max(left, 1L));
	}
	spin_unlock(&flow->lock);
}

static void time_out(struct work_struct *work)
{
	struct hornet_flow *flow = container_of(work, struct hornet_flow, order.timeout.work);

	hornet_packet_path_enter();
	spin_lock(&flow->lock);
	hornet_order_release(flow);
	hornet_packet_path_leave();
}

/* A flow that is idle learns nothing, and so forgets nothing. */
void hornet_order_tick(struct hornet_flow *flow)
{
	if (flow->order.heard)
		flow->order.skew -= DIV_ROUND_UP(flow->order.skew, 16);
	flow->order.heard = false;
}

void hornet_order_reset(struct hornet_flow *flow, u64 first)
{
	struct sk_buff *skb;

	while ((skb = skb_peek(&flow->order.by_age)))
		hornet_drop(flow->flows->node, unhold(flow, skb), HORNET_STAT_drop_reassembly);
	flow->order.next = first;
}

void hornet_order_init(struct hornet_flow *flow)
{
	flow->order.by_seq = RB_ROOT_CACHED;
	flow->order.skew = FIRST_SKEW;
	__skb_queue_head_init(&flow->order.by_age);
	INIT_DELAYED_WORK(&flow->order.timeout, time_out);
}

void hornet_order_stop(struct hornet_flow *flow)
{
	cancel_delayed_work_sync(&flow->order.timeout);
}
