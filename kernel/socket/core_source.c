// SPDX-License-Identifier: GPL-2.0
/*
 * The source of a Core flow. A header costs a dozen X25519 operations or more, so
 * hornetd makes them ahead of need, and each cell takes one and a reply block.
 */
#include <linux/rhashtable.h>

#include "core.h"

/* Headers in stock, and as many blocks. It doubles when they run out, and halves when stale. */
#define MIN_GOAL	16
#define MAX_GOAL	256
#define MAX_AWAITED	1024

/* Of all three kinds, in the node. Past it each flow keeps only a few. */
#define MAX_ITEMS	65536
#define CROWDED_GOAL	2
#define CROWDED_AWAITED	8

/* A destination that asks for blocks and sends no data gets only a trickle. */
#define MAX_OWED	256
#define FIRST_CREDIT	128
#define DATA_CREDIT	2
#define TICK_CREDIT	8

#define AFRESH_AFTER	2	/* unanswered path bodies */

/* A refusal can overtake the last replies of a flow that has closed. */
#define REFUSAL_DELAY	HZ

struct header {
	struct hornet_item item;
	struct hornet_core_header header;
};

/* Freed by RCU once it is awaited. */
struct block {
	struct hornet_item item;
	struct hornet_core_block block;
	struct hornet_flow *flow;
	bool with_data;
	struct rhash_head by_gamma;
	struct rcu_head rcu;
};

const struct rhashtable_params hornet_awaited_params = {
	.head_offset = offsetof(struct block, by_gamma),
	.key_offset = offsetof(struct block, block.expected.header.gamma),
	.key_len = HORNET_TAG_LEN,
	.automatic_shrinking = true,
};

static void block_free_rcu(struct rcu_head *head)
{
	kfree_sensitive(container_of(head, struct block, rcu));
}

static void forget_awaited(struct hornet_item *item)
{
	struct block *block = container_of(item, struct block, item);

	rhashtable_remove_fast(&block->flow->flows->awaited, &block->by_gamma,
			       hornet_awaited_params);
	call_rcu(&block->rcu, block_free_rcu);
}

static bool crowded(const struct hornet_flow *flow)
{
	return atomic_read(&flow->flows->source_items) >= MAX_ITEMS;
}

static unsigned int goal_of(const struct hornet_flow *flow)
{
	if (crowded(flow))
		return CROWDED_GOAL;
	return flow->core ? flow->core->goal : MIN_GOAL;
}

void hornet_core_wanted(const struct hornet_flow *flow, u32 *headers, u32 *blocks)
{
	const struct hornet_core *core = flow->core;
	unsigned int goal = goal_of(flow);

	*headers = goal - (core ? min(core->headers.count, goal) : 0);
	*blocks = goal - (core ? min(core->blocks.count, goal) : 0);
}

static bool has_stock(const struct hornet_core *core)
{
	return core->headers.count && core->blocks.count;
}

static bool is_answered(const struct hornet_core *core)
{
	return core->unanswered <= HORNET_MAX_UNANSWERED;
}

bool hornet_core_can_send(const struct hornet_flow *flow)
{
	return has_stock(flow->core) && is_answered(flow->core);
}

static bool is_low(const struct hornet_flow *flow)
{
	return min(flow->core->headers.count, flow->core->blocks.count) <= goal_of(flow) / 2;
}

bool hornet_core_is_short(struct hornet_flow *flow, bool again, enum hornet_cause *cause)
{
	struct hornet_core *core = flow->core;
	u32 headers, blocks;

	hornet_core_wanted(flow, &headers, &blocks);
	if (again ? !headers && !blocks : core->requested || !is_low(flow))
		return false;
	*cause = core->doubt ? HORNET_CAUSE_SILENT : HORNET_CAUSE_RENEW;
	core->doubt = false;
	core->requested = true;
	return true;
}

static void drop_stale(struct hornet_flow *flow)
{
	struct hornet_node *node = flow->flows->node;
	struct hornet_core *core = flow->core;
	const struct hornet_item *header;

	if (hornet_stock_expire(&core->headers, node, HORNET_CORE_LIFE_MIN))
		core->goal = max_t(unsigned int, core->goal / 2, MIN_GOAL);
	hornet_stock_expire(&core->blocks, node, HORNET_CORE_LIFE_MIN);

	/* The destination takes a block to last as long as the cell that brought it. */
	header = hornet_stock_first(&core->headers);
	while (header && core->blocks.count &&
	       hornet_stock_first(&core->blocks)->expiry < header->expiry)
		hornet_stock_trim(&core->blocks, node, core->blocks.count - 1);
}

static enum hornet_body_type next_type(const struct hornet_flow *flow)
{
	const struct hornet_core *core = flow->core;

	if (core->control)
		return HORNET_BODY_PATH;
	if (!is_answered(core))
		return 0;
	if (!skb_queue_empty(&flow->queue))
		return HORNET_BODY_DATA;
	return core->owed && core->credit >= 2 && core->blocks.count >= 2 ? HORNET_BODY_BLOCKS : 0;
}

bool hornet_core_source_has_cell(struct hornet_flow *flow)
{
	struct hornet_core *core = flow->core;

	if (flow->ended || flow->closed)
		return false;
	drop_stale(flow);
	if (!has_stock(core) && core->full) {
		core->goal = min_t(unsigned int, core->goal * 2, MAX_GOAL);
		core->full = false;
	}
	if (!core->requested && is_low(flow))
		hornet_flow_defer(flow);
	return has_stock(core) && next_type(flow);
}

/* Without room in the table the block goes all the same, and its reply is lost. */
static void give_block(struct hornet_flow *flow, struct hornet_reply_block *reply, bool with_data)
{
	struct hornet_flows *flows = flow->flows;
	struct hornet_core *core = flow->core;
	struct block *block = container_of(hornet_stock_first(&core->blocks), struct block, item);

	*reply = block->block.reply;
	block->with_data = with_data;
	hornet_stock_remove(&core->blocks, &block->item);
	core->owed -= !!core->owed;
	if (rhashtable_lookup_insert_fast(&flows->awaited, &block->by_gamma,
					  hornet_awaited_params)) {
		hornet_count(flows->node, HORNET_STAT_drop_no_memory);
		hornet_item_free(&block->item);
		return;
	}
	hornet_stock_add(&core->awaited, &block->item);
	hornet_stock_trim(&core->awaited, flows->node,
			  crowded(flow) ? CROWDED_AWAITED : MAX_AWAITED);
}

static void fill_body(struct hornet_flow *flow, enum hornet_body_type type,
		      struct hornet_core_out *out)
{
	struct hornet_core *core = flow->core;

	if (type == HORNET_BODY_DATA) {
		hornet_flow_cut(flow, &out->head, out->data, sizeof(out->data));
		core->busy = true;
		return;
	}
	out->head = (struct hornet_head) { .seq = cpu_to_be64(flow->tx_next++), .type = type };
	if (type == HORNET_BODY_PATH) {
		/* Or each of a dead guard's blocks would have to be lost in its turn. */
		out->head.flags = core->unanswered >= AFRESH_AFTER ? HORNET_FLAG_AFRESH : 0;
		core->control = false;
		core->busy = false;
		core->unanswered++;
		core->asked_at = jiffies;
	} else {
		out->head.len = cpu_to_be16(sizeof(out->more));
		give_block(flow, &out->more, false);
		core->credit -= 2;
	}
}

u32 hornet_core_source_cell(struct hornet_flow *flow, struct hornet_core_cell *cell)
{
	struct hornet_stock *headers = &flow->core->headers;
	struct header *header = container_of(hornet_stock_first(headers), struct header, item);
	struct hornet_core_out *out = &cell->out;
	u32 link_id = header->item.link_id;
	const struct hornet_crypto *crypto;

	fill_body(flow, next_type(flow), out);
	give_block(flow, &out->reply, out->head.type == HORNET_BODY_DATA);
	memcpy(out->token, flow->token, sizeof(out->token));
	out->port = cpu_to_be16(flow->port);
	out->socket_type = flow->packets ? HORNET_SOCKET_PACKETS : HORNET_SOCKET_DATAGRAMS;

	crypto = hornet_crypto_begin();
	hornet_core_seal(crypto, &header->header, cell);
	hornet_crypto_end(crypto);
	hornet_stock_remove(headers, &header->item);
	hornet_item_free(&header->item);
	hornet_count(flow->flows->node, HORNET_STAT_core_sent);
	return link_id;
}

static int begin(struct hornet_flow *flow)
{
	atomic_t *total = &flow->flows->source_items;
	struct hornet_core *core = kzalloc(sizeof(*core), GFP_KERNEL);

	if (!core)
		return -ENOMEM;
	hornet_stock_init(&core->headers, total, hornet_item_free);
	hornet_stock_init(&core->blocks, total, hornet_item_free);
	hornet_stock_init(&core->awaited, total, forget_awaited);
	core->goal = MIN_GOAL;
	core->credit = FIRST_CREDIT;
	core->requested = true;
	core->asked_at = jiffies;
	core->heard_at = jiffies - REFUSAL_DELAY;

	spin_lock_bh(&flow->lock);
	flow->core = core;
	spin_unlock_bh(&flow->lock);
	return 0;
}

/* It takes @item. One that is not wanted takes the place of the oldest. */
static int add_item(struct hornet_flow *flow, struct hornet_item *item, bool is_header, u32 expiry)
{
	struct hornet_node *node = flow->flows->node;
	struct hornet_stock *stock;
	struct hornet_core *core;
	bool could, can;
	u32 headers, blocks;

	if (!flow->core && begin(flow)) {
		hornet_item_free(item);
		return -ENOMEM;
	}
	hornet_item_init(item, node, expiry);
	core = flow->core;
	stock = is_header ? &core->headers : &core->blocks;

	spin_lock_bh(&flow->lock);
	could = hornet_core_can_send(flow);
	hornet_stock_trim(stock, node, max(stock->count, goal_of(flow)) - 1);
	hornet_stock_add(stock, item);
	can = hornet_core_can_send(flow);
	hornet_core_wanted(flow, &headers, &blocks);
	if (!headers && !blocks) {
		core->full = true;
		core->requested = false;
	}
	spin_unlock_bh(&flow->lock);

	if (can)
		flow->stalled = false;
	hornet_core_flush(flow);
	if (can && !could)
		hornet_flow_ready(flow);
	return 0;
}

int hornet_core_add_header(struct hornet_flow *flow, const struct hornet_core_header *header,
			   const u8 *first_hop, u32 expiry)
{
	struct header *new;
	u32 link_id;
	int err;

	err = hornet_link_name(flow->flows->node->links, first_hop, &link_id);
	if (err)
		return err == -ENOSPC ? -ENOBUFS : err;
	new = kzalloc(sizeof(*new), GFP_KERNEL);
	if (!new)
		return -ENOMEM;
	new->item.link_id = link_id;
	new->header = *header;
	return add_item(flow, &new->item, true, expiry);
}

int hornet_core_add_block(struct hornet_flow *flow, const struct hornet_core_block *block,
			  u32 expiry)
{
	struct block *new = kzalloc(sizeof(*new), GFP_KERNEL);

	if (!new)
		return -ENOMEM;
	new->flow = flow;
	new->block = *block;
	return add_item(flow, &new->item, false, expiry);
}

/* With the flow's lock held. */
static void heed_refusal(struct hornet_flow *flow)
{
	struct hornet_core *core = flow->core;

	if (core->refused && time_after_eq(jiffies, core->heard_at + REFUSAL_DELAY))
		hornet_flow_closed(flow, core->lost_data || !flow->rx_next);
}

void hornet_core_source_tick(struct hornet_flow *flow)
{
	struct hornet_node *node = flow->flows->node;
	struct hornet_core *core = flow->core;

	spin_lock_bh(&flow->lock);
	hornet_stock_expire(&core->awaited, node, 0);
	heed_refusal(flow);
	core->owed /= 2;
	core->credit = min_t(unsigned int, core->credit + TICK_CREDIT, MAX_OWED);
	if (flow->tx_next && !core->control &&
	    time_after_eq(jiffies,
			  core->asked_at + hornet_path_interval(core->unanswered, core->busy))) {
		core->control = true;
		/* All the stock goes by one guard, and that may be what has failed. */
		if (core->unanswered && !(core->unanswered % HORNET_MAX_UNANSWERED)) {
			hornet_stock_trim(&core->headers, node, 0);
			hornet_stock_trim(&core->blocks, node, 0);
			core->full = false;
			core->doubt = true;
		}
	}
	spin_unlock_bh(&flow->lock);
	hornet_core_flush(flow);
}

static bool is_refusal(const struct hornet_core_back *back)
{
	return back->head.type == HORNET_BODY_CLOSE && !get_unaligned_be64(back->data);
}

/* With the flow's lock held. Returns whether the body is to be acted on, or sets @fate. */
static bool reply_accept(struct hornet_flow *flow, const struct hornet_core_back *back,
			 bool to_data, enum hornet_stat *fate)
{
	u64 seq = be64_to_cpu(back->head.seq);
	struct hornet_core *core = flow->core;

	if (!hornet_core_back_valid(back)) {
		*fate = HORNET_STAT_drop_body;
		return false;
	}
	if (is_refusal(back)) {
		core->refused = true;
		core->lost_data |= to_data;
		heed_refusal(flow);
		*fate = HORNET_STAT_core_refusals;
		return false;
	}
	if (!flow->rx_next || upper_32_bits(seq) != upper_32_bits(flow->rx_next - 1)) {
		hornet_flow_restart(flow, seq - lower_32_bits(seq));
		core->refused = false;
		core->lost_data = false;
	}
	if (!hornet_flow_window(flow, seq)) {
		*fate = HORNET_STAT_drop_window;
		return false;
	}

	if (!is_answered(core))
		hornet_flow_defer(flow);
	core->unanswered = 0;
	core->heard_at = jiffies;
	core->owed = min_t(unsigned int, core->owed + back->head.flags, MAX_OWED);
	if (back->head.type == HORNET_BODY_DATA) {
		core->credit = min_t(unsigned int, core->credit + DATA_CREDIT, MAX_OWED);
		core->busy = true;
	}
	return true;
}

bool hornet_core_claim(struct hornet_node *node, struct sk_buff *skb)
{
	struct hornet_core_cell *cell = &hornet_cell(skb)->core;
	const struct hornet_crypto *crypto;
	struct hornet_flow *flow;
	enum hornet_stat fate;
	struct block *block;
	bool intact;

	block = rhashtable_lookup(&node->flows->awaited, cell->prefix.header.gamma,
				  hornet_awaited_params);
	if (!block || crypto_memneq(&cell->prefix, &block->block.expected, sizeof(cell->prefix)))
		return false;
	crypto = hornet_crypto_begin();
	intact = hornet_core_reply_open(crypto, &block->block, cell);
	hornet_crypto_end(crypto);

	flow = block->flow;
	spin_lock(&flow->lock);
	if (list_empty(&block->item.list)) {
		fate = HORNET_STAT_drop_core_replay;
	} else {
		hornet_stock_remove(&flow->core->awaited, &block->item);
		forget_awaited(&block->item);
		/* Nothing more may come of damage: any reaction would confirm a relay's mark. */
		fate = HORNET_STAT_drop_damaged;
		if (intact && reply_accept(flow, &cell->back, block->with_data, &fate)) {
			hornet_count(node, HORNET_STAT_core_replies);
			hornet_core_input(flow, skb, &cell->back.head);
			return true;
		}
	}
	spin_unlock(&flow->lock);
	hornet_drop(node, skb, fate);
	return true;
}
