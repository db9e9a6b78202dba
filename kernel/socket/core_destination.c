// SPDX-License-Identifier: GPL-2.0
/* The destination of a Core flow, which can send one cell for each reply block that it is given. */
#include "core.h"

#define MAX_BLOCKS	256	/* of one flow */
#define MAX_ITEMS	32768	/* of the node. Past it each flow keeps only a few. */
#define CROWDED_BLOCKS	4
#define LIFE_MIN	5	/* seconds that a reply needs, with other nodes' clocks */

/* Blocks to have in hand or on their way, besides those for what is queued and was lately sent. */
#define SPARE_BLOCKS	8
#define MAX_WANTED	192

struct block {
	struct hornet_item item;
	struct hornet_reply_block reply;
};

static unsigned int capacity(const struct hornet_flow *flow)
{
	return atomic_read(&flow->flows->destination_items) >= MAX_ITEMS ? CROWDED_BLOCKS :
									   MAX_BLOCKS;
}

/* With the flow's lock held. Returns how many more blocks to ask for. */
static u8 ask(struct hornet_flow *flow)
{
	struct hornet_core *core = flow->core;
	unsigned int goal = SPARE_BLOCKS + max(core->used[0], core->used[1]) / 4;
	unsigned int have = core->blocks.count + core->asked;

	goal += hornet_flow_backlog(flow, HORNET_CORE_BACK_LEN, MAX_WANTED);
	goal = min3(goal, capacity(flow), (unsigned int)MAX_WANTED);
	/* One at a time would use half of each blocks body. */
	if (goal < have + 2)
		return 0;
	core->asked += goal - have;
	return goal - have;
}

/* It takes @block, and returns the link to send on. */
static u32 seal_reply(struct hornet_node *node, struct block *block, struct hornet_core_cell *cell)
{
	const struct hornet_crypto *crypto = hornet_crypto_begin();
	u32 link_id = block->item.link_id;

	hornet_core_reply_seal(crypto, &block->reply, cell);
	hornet_crypto_end(crypto);
	hornet_item_free(&block->item);
	hornet_count(node, HORNET_STAT_core_sent);
	return link_id;
}

/* With the flow's lock held. */
static struct block *take_block(struct hornet_flow *flow)
{
	struct hornet_item *item = hornet_stock_first(&flow->core->blocks);

	if (!item)
		return NULL;
	hornet_stock_remove(&flow->core->blocks, item);
	return container_of(item, struct block, item);
}

bool hornet_core_destination_has_cell(struct hornet_flow *flow)
{
	struct hornet_core *core = flow->core;

	hornet_stock_expire(&core->blocks, flow->flows->node, LIFE_MIN);
	return core->blocks.count && (core->control || !skb_queue_empty(&flow->queue));
}

/* Any reply answers a path body, so data does if there is some. */
u32 hornet_core_destination_cell(struct hornet_flow *flow, struct hornet_core_cell *cell)
{
	struct hornet_core_back *back = &cell->back;
	struct block *block = take_block(flow);

	if (skb_queue_empty(&flow->queue)) {
		back->head = (struct hornet_head) {
			.seq = cpu_to_be64(flow->tx_next++),
			.type = HORNET_BODY_ACK,
		};
	} else {
		hornet_flow_cut(flow, &back->head, back->data, sizeof(back->data));
		flow->core->used[0]++;
	}
	flow->core->control = false;
	back->head.flags = ask(flow);
	return seal_reply(flow->flows->node, block, cell);
}

/* It takes @block. */
static void send_close(struct hornet_node *node, struct block *block, u64 seq, u64 next)
{
	struct sk_buff *skb = hornet_cell_alloc(GFP_KERNEL);
	struct hornet_core_cell *cell;

	if (!skb) {
		hornet_count(node, HORNET_STAT_drop_no_memory);
		hornet_item_free(&block->item);
		return;
	}
	cell = &hornet_cell(skb)->core;
	cell->back.head = (struct hornet_head) {
		.seq = cpu_to_be64(seq),
		.type = HORNET_BODY_CLOSE,
		.len = cpu_to_be16(sizeof(next)),
	};
	put_unaligned_be64(next, cell->back.data);
	hornet_link_send_to(node->links, seal_reply(node, block, cell), skb);
}

void hornet_core_close(struct hornet_flow *flow)
{
	struct block *block;
	u64 seq, next;

	spin_lock_bh(&flow->lock);
	block = take_block(flow);
	seq = flow->tx_next++;
	next = flow->rx_next;
	spin_unlock_bh(&flow->lock);
	if (block)
		send_close(flow->flows->node, block, seq, next);
}

void hornet_core_destination_tick(struct hornet_flow *flow)
{
	struct hornet_core *core = flow->core;

	spin_lock_bh(&flow->lock);
	/* The reply that asked may have been lost, or the blocks. */
	core->asked /= 2;
	core->used[1] = core->used[0];
	core->used[0] = 0;
	spin_unlock_bh(&flow->lock);
	hornet_core_flush(flow);
}

/* NULL if it is of no use, and has been counted. */
static struct block *read_block(struct hornet_node *node, const struct hornet_reply_block *reply,
				u32 expiry)
{
	struct block *block = kmalloc(sizeof(*block), GFP_KERNEL);

	if (!block) {
		hornet_count(node, HORNET_STAT_drop_no_memory);
		return NULL;
	}
	if (hornet_link_name(node->links, reply->first_hop, &block->item.link_id)) {
		hornet_count(node, HORNET_STAT_drop_no_link);
		kfree(block);
		return NULL;
	}
	hornet_item_init(&block->item, node, expiry);
	block->reply = *reply;
	return block;
}

/* With hornet_flows.lock held. */
static struct hornet_flow *find_flow(struct hornet_node *node, const struct hornet_core_out *out)
{
	struct hornet_caller caller = {
		.token = out->token,
		.port = be16_to_cpu(out->port),
		.packets = out->socket_type == HORNET_SOCKET_PACKETS,
		.sprayed = true,
		.core = true,
	};
	u8 identity[HORNET_ADDR_LEN];
	struct hornet_flow *flow;
	struct hornet_core *core;

	if (!caller.packets && out->socket_type != HORNET_SOCKET_DATAGRAMS)
		return NULL;
	rcu_read_lock();
	memcpy(identity, rcu_dereference(node->settings)->identity, sizeof(identity));
	rcu_read_unlock();
	caller.identity = identity;
	flow = hornet_flow_accept(node->flows, &caller);
	if (IS_ERR(flow))
		return NULL;
	if (flow->core)
		return flow;

	core = kzalloc(sizeof(*core), GFP_KERNEL);
	if (!core) {
		hornet_flow_end(flow);
		return NULL;
	}
	hornet_stock_init(&core->blocks, &node->flows->destination_items, hornet_item_free);
	spin_lock_bh(&flow->lock);
	flow->core = core;
	flow->tx_next = (u64)(get_random_u32() >> 2) << 32;
	spin_unlock_bh(&flow->lock);
	return flow;
}

/* With hornet_flows.lock held. It takes the cell and, if that is accepted, the blocks. */
static void receive(struct hornet_flow *flow, struct sk_buff *skb, struct block *blocks[2])
{
	const struct hornet_head *head = &hornet_cell(skb)->core.out.head;
	struct hornet_node *node = flow->flows->node;
	struct hornet_core *core = flow->core;

	spin_lock(&flow->lock);
	if (!hornet_flow_window(flow, be64_to_cpu(head->seq))) {
		spin_unlock(&flow->lock);
		hornet_drop(node, skb, HORNET_STAT_drop_window);
		return;
	}
	if (head->flags & HORNET_FLAG_AFRESH) {
		hornet_stock_trim(&core->blocks, node, 0);
		core->asked = 0;
	}
	for (int i = 0; i < 2; i++) {
		if (!blocks[i])
			continue;
		hornet_stock_trim(&core->blocks, node, capacity(flow) - 1);
		hornet_stock_add(&core->blocks, &blocks[i]->item);
		flow->needed = max(flow->needed, blocks[i]->item.ends);
		core->asked -= !!core->asked;
		blocks[i] = NULL;
		flow->stalled = false;
	}
	core->control |= head->type == HORNET_BODY_PATH;
	hornet_count(node, HORNET_STAT_core_delivered);
	hornet_core_input(flow, skb, head);
}

void hornet_core_arrive(struct hornet_node *node, struct sk_buff *skb, u32 expiry)
{
	const struct hornet_core_out *out = &hornet_cell(skb)->core.out;
	struct block *blocks[2] = {};
	struct hornet_flow *flow;

	if (!hornet_core_out_valid(out)) {
		hornet_drop(node, skb, HORNET_STAT_drop_body);
		return;
	}
	blocks[0] = read_block(node, &out->reply, expiry);
	if (out->head.type == HORNET_BODY_BLOCKS)
		blocks[1] = read_block(node, &out->more, expiry);

	mutex_lock(&node->flows->lock);
	flow = find_flow(node, out);
	if (flow) {
		hornet_packet_path_enter();
		receive(flow, skb, blocks);
		hornet_packet_path_leave();
	}
	mutex_unlock(&node->flows->lock);

	if (!flow) {
		hornet_drop(node, skb, HORNET_STAT_drop_core_refused);
		if (blocks[0])
			send_close(node, blocks[0], 0, 0);
	} else {
		kfree_sensitive(blocks[0]);
	}
	kfree_sensitive(blocks[1]);
}
