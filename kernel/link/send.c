// SPDX-License-Identifier: GPL-2.0
/* Sealing cells, and holding them while a link comes up. */
#include "link.h"

#define MAX_HELD_PER_LINK	128
#define MAX_HELD		4096
#define MAX_LOOPED		1024
/* Cells that go on one lane before the next has its turn. */
#define LANE_RUN		64

unsigned int hornet_link_endpoint(struct hornet_link *link, struct hornet_endpoint *endpoint)
{
	unsigned int seq;

	do {
		seq = read_seqbegin(&link->endpoint_lock);
		*endpoint = link->endpoint;
	} while (read_seqretry(&link->endpoint_lock, seq));
	return seq;
}

void hornet_link_set_endpoint(struct hornet_link *link, const struct hornet_endpoint *endpoint)
{
	write_seqlock_bh(&link->endpoint_lock);
	link->endpoint = *endpoint;
	dst_cache_reset(&link->route.cache);
	WRITE_ONCE(link->route.mtu, 0);
	write_sequnlock_bh(&link->endpoint_lock);
}

static void loop(struct hornet_links *links, struct sk_buff *skb)
{
	if (READ_ONCE(links->node->stopped) ||
	    skb_queue_len_lockless(&links->looped) >= MAX_LOOPED) {
		hornet_drop(links->node, skb, HORNET_STAT_drop_link_queue);
		return;
	}
	skb_orphan(skb);
	skb_queue_tail(&links->looped, skb);
	queue_work(hornet_wq, &links->loop_work);
}

/* Queue a cell for a link that had no key. Returns the key if one has come since. */
static struct hornet_link_key *hold(struct hornet_links *links, struct hornet_link *link,
				    struct sk_buff *skb)
{
	struct hornet_link_key *key;
	bool room, first;

	/* A neighbour that does not answer must not use up a socket's send buffer. */
	skb_orphan(skb);

	spin_lock(&link->lock);
	key = rcu_dereference(link->active);
	/* There is always room for a first cell, or full queues would stop all dialing. */
	first = skb_queue_empty(&link->held);
	room = !key && !link->deleted && skb_queue_len(&link->held) < MAX_HELD_PER_LINK &&
	       (first || atomic_read(&links->held) < MAX_HELD);
	if (room) {
		atomic_inc(&links->held);
		if (first)
			WRITE_ONCE(link->held_since, jiffies);
		hornet_cell_unpin(skb);
		__skb_queue_tail(&link->held, skb);
	}
	spin_unlock(&link->lock);

	if (!key && !room)
		hornet_drop(links->node, skb, HORNET_STAT_drop_link_queue);
	else if (room && first)
		links->ops->request(links->node, link, HORNET_CAUSE_NEW);
	return key;
}

void hornet_link_release_held(struct hornet_links *links, struct hornet_link *link)
{
	struct sk_buff_head held;
	struct sk_buff *skb;

	__skb_queue_head_init(&held);
	spin_lock(&link->lock);
	skb_queue_splice_init(&link->held, &held);
	spin_unlock(&link->lock);

	atomic_sub(skb_queue_len(&held), &links->held);
	while ((skb = __skb_dequeue(&held))) {
		if (rcu_access_pointer(link->active))
			hornet_link_send_one(links, link, skb);
		else
			hornet_drop(links->node, skb, HORNET_STAT_drop_no_link);
	}
}

/* Give a cell its packet header. Returns the key to seal with, or NULL having taken the cell. */
static struct hornet_link_key *address(struct hornet_links *links, struct hornet_link *link,
				       struct sk_buff *skb, unsigned int lane)
{
	struct hornet_link_key *key = rcu_dereference(link->active);
	u64 counter;

	if (unlikely(link == links->self)) {
		loop(links, skb);
		return NULL;
	}
	if (unlikely(!key)) {
		key = hold(links, link, skb);
		if (!key)
			return NULL;
	}

	counter = atomic64_fetch_inc(&key->lanes[lane].tx_counter);
	if (unlikely(counter >= HORNET_LANE_PACKETS)) {
		hornet_drop(links->node, skb, HORNET_STAT_drop_no_link);
		return NULL;
	}
	hornet_packet(skb)->header = (struct hornet_packet_header) {
		.type = HORNET_PACKET_SEALED,
		.lane = lane,
		.receiver = cpu_to_be32(key->remote_index),
		.counter = cpu_to_be64(counter),
	};
	return key;
}

/* Lanes take turns. A choice by CPU or by session would sort a link's cells for an observer. */
static unsigned int next_lane(struct hornet_link *link, unsigned int lanes)
{
	return lanes > 1 ? (unsigned int)atomic_fetch_inc(&link->lane_turn) / LANE_RUN % lanes : 0;
}

/* Whether a cell goes in fragments. A probe says so itself; its ack may need them anyway. */
static bool goes_small(struct hornet_link *link, const union hornet_cell *cell, unsigned int lane)
{
	switch (cell->chdr.type) {
	case HORNET_CELL_PROBE:
		return cell->probe.flags & HORNET_FLAG_SMALL;
	case HORNET_CELL_PROBE_ACK:
		return (cell->probe.flags & HORNET_FLAG_SMALL) || READ_ONCE(link->small);
	default:
		atomic_long_inc(&link->cells[lane].tx);
		return READ_ONCE(link->small);
	}
}

/* A sealed packet keeps that answer in its control block. */
static bool *is_small(struct sk_buff *skb)
{
	return (bool *)skb->cb;
}

void hornet_link_seal(struct hornet_links *links, const struct hornet_crypto *section,
		      struct hornet_batch *batch)
{
	unsigned int lanes = rcu_dereference(links->node->settings)->lanes;
	struct hornet_packet_job jobs[HORNET_BATCH];
	const struct hornet_crypto *crypto;
	unsigned int count = 0;

	for (unsigned int i = 0; i < batch->count; i++) {
		struct hornet_link *link = batch->link[i];
		unsigned int lane = next_lane(link, lanes);
		struct sk_buff *skb = batch->skb[i];
		struct hornet_link_key *key = address(links, link, skb, lane);

		if (unlikely(!key))
			continue;
		jobs[count].packet = hornet_packet(skb);
		jobs[count].key = &key->tx;
		*is_small(skb) = goes_small(link, hornet_cell(skb), lane);
		batch->link[count] = link;
		batch->skb[count++] = skb;
	}
	batch->count = count;
	if (!count)
		return;

	crypto = hornet_stage_begin(section);
	hornet_packets_seal(crypto, jobs, count);
	hornet_stage_end(section, crypto);
}

static void send_sealed(struct hornet_links *links, struct hornet_link *link,
			struct sk_buff **skbs, unsigned int count)
{
	struct hornet_endpoint endpoint;
	unsigned int seq = hornet_link_endpoint(link, &endpoint);

	hornet_udp_send(links->node, &endpoint, &link->route, *is_small(skbs[0]), skbs, count);
	/* If the neighbour moved meanwhile, this CPU may just have cached the old route. */
	if (unlikely(read_seqretry(&link->endpoint_lock, seq)))
		dst_cache_reset(&link->route.cache);
}

/* A link at a time, so that each one's packets can go as a train. */
void hornet_link_transmit(struct hornet_links *links, struct hornet_batch *batch)
{
	while (batch->count) {
		struct hornet_link *link = batch->link[0];
		unsigned int count = 0, total = batch->count;
		bool small = *is_small(batch->skb[0]);
		struct sk_buff *skbs[HORNET_BATCH];

		batch->count = 0;
		for (unsigned int i = 0; i < total; i++) {
			if (batch->link[i] == link && *is_small(batch->skb[i]) == small)
				skbs[count++] = batch->skb[i];
			else
				hornet_batch_add(batch, batch->skb[i], batch->link[i]);
		}
		send_sealed(links, link, skbs, count);
	}
}

void hornet_link_send_one(struct hornet_links *links, struct hornet_link *link,
			  struct sk_buff *skb)
{
	struct hornet_batch batch;

	batch.count = 0;
	hornet_batch_add(&batch, skb, link);
	hornet_link_seal(links, NULL, &batch);
	hornet_link_transmit(links, &batch);
}

void hornet_link_send_to(struct hornet_links *links, u32 id, struct sk_buff *skb)
{
	struct hornet_link *link;

	hornet_packet_path_enter();
	link = hornet_link_by_id(links, id);
	if (link)
		hornet_link_send_one(links, link, skb);
	else
		hornet_drop(links->node, skb, HORNET_STAT_drop_no_link);
	hornet_packet_path_leave();
}

int hornet_link_send_handshake(struct hornet_links *links, const struct hornet_endpoint *endpoint,
			       const u8 *handshake)
{
	struct sk_buff *skb = hornet_cell_alloc(GFP_KERNEL);
	int err;

	if (!skb)
		return -ENOMEM;
	memcpy(skb->data, handshake, HORNET_HANDSHAKE_LEN);
	memset(skb->data + HORNET_HANDSHAKE_LEN, 0, HORNET_PACKET_LEN - HORNET_HANDSHAKE_LEN);

	hornet_packet_path_enter();
	err = hornet_udp_send(links->node, endpoint, NULL,
			      hornet_packet(skb)->header.flags & HORNET_FLAG_SMALL, &skb, 1);
	hornet_packet_path_leave();
	return err;
}
