// SPDX-License-Identifier: GPL-2.0
/* A batch's pass: from sealed packets to authentic cells, through the relay, and out again. */
#include <net/ipv6.h>

#include "link.h"
#include "window.h"

/* The sealed packets of a batch. */
struct arrivals {
	unsigned int count;
	struct sk_buff **skbs;
	struct hornet_packet_job jobs[HORNET_BATCH];
};

/* Keys that a batch is the first to be opened with. */
struct new_keys {
	unsigned int count;
	struct hornet_link_key *key[HORNET_BATCH];
};

static void pass_begin(struct hornet_pass *pass)
{
	pass->section = hornet_section_begin();
	pass->in.count = 0;
	pass->out.count = 0;
	__skb_queue_head_init(&pass->aside);
}

static void pass_step(struct hornet_links *links, struct hornet_pass *pass)
{
	links->ops->step(links->node, pass);
	hornet_link_seal(links, pass->section, &pass->out);
	hornet_section_end(pass->section);
}

static void pass_finish(struct hornet_links *links, struct hornet_pass *pass)
{
	struct sk_buff *skb;

	hornet_link_transmit(links, &pass->out);
	while ((skb = __skb_dequeue(&pass->aside))) {
		u8 type = hornet_cell(skb)->chdr.type;

		if (unlikely(type == HORNET_CELL_PROBE || type == HORNET_CELL_PROBE_ACK))
			hornet_link_probe_input(links, hornet_aside(skb)->from, skb);
		else
			links->ops->finish(links->node, skb);
	}
}

static void find_keys(struct hornet_links *links, struct arrivals *arrivals, unsigned int count)
{
	struct hornet_link_key *key = NULL;

	arrivals->count = 0;
	for (unsigned int i = 0; i < count; i++) {
		struct sk_buff *skb = arrivals->skbs[i];
		u32 index = be32_to_cpu(hornet_packet(skb)->header.receiver);

		if (!key || key->local_index != index)
			key = hornet_link_key_by_index(links, index);
		if (unlikely(!key)) {
			hornet_drop(links->node, skb, HORNET_STAT_drop_link_key);
			continue;
		}
		arrivals->jobs[arrivals->count].packet = hornet_packet(skb);
		arrivals->jobs[arrivals->count].key = &key->rx;
		arrivals->skbs[arrivals->count++] = skb;
	}
}

/* Check an authentic packet for a replay. */
static bool window_accept(struct hornet_link_key *key, const struct hornet_packet_header *header,
			  bool *newest)
{
	struct hornet_lane *lane = &key->lanes[header->lane];
	u64 counter = be64_to_cpu(header->counter);
	bool fresh;

	spin_lock(&lane->rx_lock);
	*newest = counter >= lane->rx_next;
	fresh = hornet_window_accept(&lane->rx_next, lane->rx_ring, ARRAY_SIZE(lane->rx_ring),
				     counter);
	spin_unlock(&lane->rx_lock);
	return fresh;
}

static bool same_origin(const struct hornet_origin *a, const struct hornet_origin *b)
{
	return ipv6_addr_equal(&a->source, &b->source) && a->source_port == b->source_port &&
	       ipv6_addr_equal(&a->destination, &b->destination) &&
	       a->destination_port == b->destination_port && a->scope == b->scope &&
	       a->family == b->family;
}

static noinline_for_stack void follow(struct hornet_link *link, const struct hornet_origin *origin)
{
	struct hornet_endpoint known, seen;

	hornet_origin_endpoint(origin, &seen);
	hornet_link_endpoint(link, &known);
	if (unlikely(memcmp(&seen, &known, sizeof(seen))))
		hornet_link_set_endpoint(link, &seen);
}

static void sort_cell(struct hornet_links *links, struct hornet_link *link, struct sk_buff *skb,
		      struct hornet_pass *pass)
{
	const struct hornet_packet *packet = hornet_packet(skb);

	switch (hornet_chdr_valid(&packet->cell.chdr) ? packet->cell.chdr.type : 0) {
	case HORNET_CELL_DATA:
	case HORNET_CELL_SETUP:
	case HORNET_CELL_CORE:
		atomic_long_inc(&link->cells[packet->header.lane].rx);
		hornet_batch_add(&pass->in, skb, link);
		break;
	case HORNET_CELL_PROBE:
	case HORNET_CELL_PROBE_ACK:
		hornet_set_aside(pass, skb, link, 0);
		break;
	case HORNET_CELL_PADDING:
		hornet_count(links->node, HORNET_STAT_rx_padding);
		consume_skb(skb);
		break;
	default:
		hornet_drop(links->node, skb, HORNET_STAT_drop_cell_header);
	}
}

/* Take the packets that are authentic and new, and learn from them where their senders are. */
static void accept_all(struct hornet_links *links, const struct arrivals *arrivals,
		       struct hornet_pass *pass, struct new_keys *new)
{
	const struct hornet_link *followed = NULL;
	struct hornet_origin origin = {};

	for (unsigned int i = 0; i < arrivals->count; i++) {
		const struct hornet_packet_job *job = &arrivals->jobs[i];
		struct hornet_link_key *key = container_of(job->key, struct hornet_link_key, rx);
		struct sk_buff *skb = arrivals->skbs[i];
		bool newest;

		if (unlikely(!job->ok)) {
			hornet_drop(links->node, skb, HORNET_STAT_drop_link_auth);
			continue;
		}
		if (unlikely(!window_accept(key, &job->packet->header, &newest))) {
			hornet_drop(links->node, skb, HORNET_STAT_drop_link_replay);
			continue;
		}
		if (time_after(jiffies, READ_ONCE(key->heard)))
			WRITE_ONCE(key->heard, jiffies);
		if (newest &&
		    (key->link != followed || !same_origin(hornet_origin(skb), &origin))) {
			followed = key->link;
			origin = *hornet_origin(skb);
			follow(key->link, &origin);
		}
		if (unlikely(!READ_ONCE(key->confirmed)))
			new->key[new->count++] = key;
		sort_cell(links, key->link, skb, pass);
	}
}

/* Unless it returns false, it has begun the pass and filled it. */
static noinline_for_stack bool open_all(struct hornet_links *links, struct sk_buff **skbs,
					unsigned int count, struct hornet_pass *pass,
					struct new_keys *new)
{
	const struct hornet_crypto *crypto;
	struct arrivals arrivals;

	arrivals.skbs = skbs;
	find_keys(links, &arrivals, count);
	if (unlikely(!arrivals.count))
		return false;

	pass_begin(pass);
	crypto = hornet_stage_begin(pass->section);
	hornet_packets_open(crypto, arrivals.jobs, arrivals.count);
	hornet_stage_end(pass->section, crypto);
	accept_all(links, &arrivals, pass, new);
	return true;
}

void hornet_link_open(struct hornet_links *links, struct sk_buff **skbs, unsigned int count)
{
	struct hornet_pass pass;
	struct new_keys new;

	new.count = 0;
	if (!open_all(links, skbs, count, &pass, &new))
		return;
	pass_step(links, &pass);
	for (unsigned int i = 0; i < new.count; i++)
		hornet_link_activate(links, new.key[i]);
	pass_finish(links, &pass);
}

void hornet_link_loop_work(struct work_struct *work)
{
	struct hornet_links *links = container_of(work, struct hornet_links, loop_work);
	struct hornet_pass pass;
	struct sk_buff *skb;

	while ((skb = skb_dequeue(&links->looped))) {
		hornet_packet_path_enter();
		pass_begin(&pass);
		hornet_batch_add(&pass.in, skb, links->self);
		pass_step(links, &pass);
		pass_finish(links, &pass);
		hornet_packet_path_leave();
		cond_resched();
	}
}
