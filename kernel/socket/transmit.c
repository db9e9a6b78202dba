// SPDX-License-Identifier: GPL-2.0
/* From messages to cells, and the queue where messages wait for a session. */
#include <net/sock.h>

#include "core.h"

#define MAX_LOOSE_BYTES		(32 << 20)
#define MAX_WAITING_REPLIES	64
#define MAX_WAITING_CORE	256

/* How far a queued message has got, if it leaves a cell at a time. */
struct progress {
	u64 first_seq;
	unsigned int index;
};

static struct progress *progress_of(struct sk_buff *message)
{
	return (struct progress *)message->cb;
}

/* Finish a cell whose body has its data in place. */
static void wrap_cell(const struct hornet_crypto *crypto, const struct hornet_session *session,
		      const struct hornet_head *head, struct hornet_data_cell *cell)
{
	cell->chdr = hornet_chdr(HORNET_CELL_DATA, 0);
	cell->ahdr = session->ahdr;
	if (session->hidden) {
		hornet_inner_seal(crypto, session->tx_key, head, &cell->body);
		hornet_nest(&cell->body, &session->source->backward_ahdr, session->tx_handle);
	} else {
		hornet_body_seal(crypto, session->tx_key, head, &cell->body);
	}
	if (session->flow->source || session->hidden)
		hornet_layers_undo(crypto, &session->source->forward, session->forward_keys,
				   &cell->body);
}

void hornet_session_send(struct hornet_session *session, enum hornet_body_type type,
			 const void *data, unsigned int len)
{
	struct hornet_head head = { .type = type, .len = cpu_to_be16(len) };
	struct hornet_node *node = session->flow->flows->node;
	struct sk_buff *skb = hornet_cell_alloc(GFP_ATOMIC);
	const struct hornet_crypto *crypto;

	if (!skb) {
		hornet_count(node, HORNET_STAT_drop_no_memory);
		return;
	}
	spin_lock_bh(&session->flow->lock);
	head.seq = cpu_to_be64(session->flow->tx_next++);
	session->tx_cells++;
	if (type == HORNET_BODY_PADDING && session->flow->sprayed)
		head.flags = hornet_spray_flags(session, be64_to_cpu(head.seq));
	spin_unlock_bh(&session->flow->lock);

	memcpy(hornet_cell(skb)->data.body.data, data, len);
	crypto = hornet_crypto_begin();
	wrap_cell(crypto, session, &head, &hornet_cell(skb)->data);
	hornet_crypto_end(crypto);
	hornet_link_send_to(node->links, session->link_id, skb);
}

void hornet_session_send_path(struct hornet_session *session)
{
	spin_lock_bh(&session->flow->lock);
	session->unanswered++;
	session->asked_at = jiffies;
	session->sent_data = false;
	spin_unlock_bh(&session->flow->lock);
	/* A hidden service has the way back from the handshake. */
	hornet_session_send(session, HORNET_BODY_PATH, &session->source->backward_ahdr,
			    session->hidden ? 0 : sizeof(session->source->backward_ahdr));
}

static unsigned int cell_count(const struct sk_buff *message, unsigned int payload_len)
{
	return max(DIV_ROUND_UP(message->len, payload_len), 1U);
}

static struct hornet_head data_head(const struct sk_buff *message, unsigned int payload_len,
				    u64 first_seq, unsigned int index)
{
	return (struct hornet_head) {
		.seq = cpu_to_be64(first_seq + index),
		.type = HORNET_BODY_DATA,
		.len = cpu_to_be16(min(message->len - index * payload_len, payload_len)),
		.frag_index = cpu_to_be16(index),
		.frag_count = cpu_to_be16(cell_count(message, payload_len)),
	};
}

/* With the flow's lock held. Returns the first of the seqs for a message of @count cells. */
static u64 reserve_seqs(struct hornet_flow *flow, unsigned int count)
{
	flow->tx_next += count;
	flow->tx_data_next = flow->tx_next;
	return flow->tx_next - count;
}

/* Choose the session for one cell of a sprayed flow. If none is left, @fallback will do. */
static struct hornet_session *pick_session(struct hornet_session *fallback,
					   struct hornet_head *head)
{
	struct hornet_flow *flow = fallback->flow;
	struct hornet_session *session;

	spin_lock(&flow->lock);
	session = hornet_spray_pick(flow) ?: fallback;
	session->tx_cells++;
	session->sent_data = true;
	head->flags = hornet_spray_flags(session, be64_to_cpu(head->seq));
	spin_unlock(&flow->lock);
	return session;
}

/* Send up to a batch of @message's cells, from *@index on. A failure sets @fault. */
static bool send_batch(struct hornet_session *session, struct sk_buff *message, u64 seq,
		       unsigned int *index, enum hornet_stat *fault)
{
	struct hornet_links *links = session->flow->flows->node->links;
	unsigned int count = cell_count(message, session->payload_len);
	struct hornet_session *sessions[HORNET_BATCH];
	struct hornet_head heads[HORNET_BATCH];
	const struct hornet_crypto *section, *crypto;
	struct hornet_batch batch;

	for (batch.count = 0; batch.count < HORNET_BATCH && *index < count; ++*index) {
		unsigned int offset = *index * session->payload_len, at = batch.count;
		struct hornet_link *link;
		struct sk_buff *skb;

		heads[at] = data_head(message, session->payload_len, seq, *index);
		sessions[at] = session->flow->sprayed ? pick_session(session, &heads[at]) : session;
		link = hornet_link_by_id(links, sessions[at]->link_id);
		skb = link ? hornet_cell_alloc(GFP_ATOMIC) : NULL;
		if (!skb) {
			*fault = link ? HORNET_STAT_drop_no_memory : HORNET_STAT_drop_no_link;
			break;
		}
		skb_copy_bits(message, offset, hornet_cell(skb)->data.body.data,
			      be16_to_cpu(heads[at].len));
		/* As with UDP, a full device queue holds the sender back. */
		if (message->sk)
			skb_set_owner_w(skb, message->sk);
		hornet_batch_add(&batch, skb, link);
	}
	if (!batch.count)
		return false;

	section = hornet_section_begin();
	crypto = hornet_stage_begin(section);
	for (unsigned int i = 0; i < batch.count; i++)
		wrap_cell(crypto, sessions[i], &heads[i], &hornet_cell(batch.skb[i])->data);
	hornet_stage_end(section, crypto);
	hornet_link_seal(links, section, &batch);
	hornet_section_end(section);
	hornet_link_transmit(links, &batch);
	return true;
}

/* Called with the flow's lock held, which it releases. */
static void transmit_message(struct hornet_session *session, struct sk_buff *message)
	__releases(&session->flow->lock)
{
	unsigned int index = 0, count = cell_count(message, session->payload_len);
	enum hornet_stat fault = HORNET_STAT_drop_no_memory;
	struct hornet_flow *flow = session->flow;
	u64 seq = reserve_seqs(flow, count);
	bool ok = true;

	if (!flow->sprayed) {
		session->tx_cells += count;
		session->sent_data = true;
	}
	spin_unlock_bh(&flow->lock);

	while (ok && index < count) {
		hornet_packet_path_enter();
		ok = send_batch(session, message, seq, &index, &fault);
		hornet_packet_path_leave();
	}
	if (ok)
		consume_skb(message);
	else
		hornet_drop(flow->flows->node, message, fault);
}

/* With the flow's lock held. Queue a message that no socket pays for. */
static void enqueue_loose(struct hornet_flow *flow, struct sk_buff *skb)
{
	/* All that a carrier sends passes through here, so others' backlogs must leave it room. */
	int limit = flow->carried && skb_queue_empty(&flow->queue) ? 2 * MAX_LOOSE_BYTES :
								     MAX_LOOSE_BYTES;

	skb_orphan(skb);
	if (hornet_charge(&flow->flows->loose_bytes, skb, limit))
		__skb_queue_tail(&flow->queue, skb);
	else
		hornet_drop(flow->flows->node, skb, HORNET_STAT_drop_unsent);
}

/* With the flow's lock held. */
static struct sk_buff *dequeue(struct hornet_flow *flow)
{
	struct sk_buff *skb = __skb_dequeue(&flow->queue);

	if (skb && !skb->sk)
		atomic_sub(skb->truesize, &flow->flows->loose_bytes);
	return skb;
}

void hornet_flow_cut(struct hornet_flow *flow, struct hornet_head *head, u8 *data,
		     unsigned int payload_len)
{
	struct sk_buff *message = skb_peek(&flow->queue);
	struct progress *progress = progress_of(message);
	unsigned int count = cell_count(message, payload_len);

	if (!progress->index)
		progress->first_seq = reserve_seqs(flow, count);
	*head = data_head(message, payload_len, progress->first_seq, progress->index);
	skb_copy_bits(message, progress->index * payload_len, data, be16_to_cpu(head->len));
	flow->cuts++;
	if (++progress->index == count)
		consume_skb(dequeue(flow));
}

unsigned int hornet_flow_backlog(struct hornet_flow *flow, unsigned int payload_len,
				 unsigned int limit)
{
	unsigned int cells = 0;
	struct sk_buff *message;

	skb_queue_walk(&flow->queue, message) {
		cells += cell_count(message, payload_len) - progress_of(message)->index;
		if (cells >= limit)
			return limit;
	}
	return cells;
}

static bool send_local(struct hornet_flow *flow, struct sk_buff *skb)
{
	struct hornet_flow *twin;

	hornet_packet_path_enter();
	twin = rcu_dereference(flow->twin);
	if (twin) {
		skb_orphan(skb);
		hornet_flow_deliver(twin, skb);
	} else if (!flow->source) {
		hornet_drop(flow->flows->node, skb, HORNET_STAT_drop_unsent);
	}
	hornet_packet_path_leave();
	return twin || !flow->source;
}

unsigned int hornet_flow_room(struct hornet_flow *flow)
{
	unsigned int room = flow->source ? 0 : HORNET_INNER_DATA_LEN;
	struct hornet_session *session;

	if (flow->local)
		return HORNET_BODY_DATA_LEN;
	spin_lock_bh(&flow->lock);
	session = hornet_flow_usable(flow);
	if (session)
		room = session->payload_len;
	else if (flow->core && !flow->source)
		room = HORNET_CORE_BACK_LEN;
	else if (flow->core && hornet_core_can_send(flow))
		room = HORNET_CORE_OUT_LEN;
	spin_unlock_bh(&flow->lock);
	return room;
}

/* Core's replies wait for blocks as a matter of course. But TCP would fill any queue. */
static unsigned int loose_limit(const struct hornet_flow *flow)
{
	if (flow->carried)
		return 2 * HORNET_BACKLOG;
	return flow->core && !flow->packets ? MAX_WAITING_CORE : MAX_WAITING_REPLIES;
}

/* Only for a socket that is connected to it may a peer use up the send buffer. */
static bool is_shared_out(const struct hornet_flow *flow)
{
	return flow->carried && !flow->source && !READ_ONCE(flow->pinned);
}

bool hornet_flow_is_backed_up(struct hornet_flow *flow)
{
	bool full;

	if (!is_shared_out(flow) || skb_queue_empty_lockless(&flow->queue) || READ_ONCE(flow->slow))
		return false;
	spin_lock_bh(&flow->lock);
	full = hornet_flow_backlog(flow, HORNET_BODY_DATA_LEN, HORNET_BACKLOG) == HORNET_BACKLOG;
	spin_unlock_bh(&flow->lock);
	return full;
}

void hornet_flow_drained(struct hornet_flow *flow)
{
	if (is_shared_out(flow) && wq_has_sleeper(&flow->flows->room) &&
	    !hornet_flow_is_backed_up(flow))
		wake_up_interruptible_all(&flow->flows->room);
}

/* With the flow's lock held. A peer that withholds its way back must not block a server. */
static bool may_charge(const struct hornet_flow *flow, const struct hornet_session *session)
{
	return flow->source || session || (flow->carried && !is_shared_out(flow));
}

bool hornet_flow_send(struct hornet_flow *flow, struct sk_buff *skb)
{
	struct hornet_session *session;
	bool core;

	WRITE_ONCE(flow->used, jiffies);
	if (flow->local)
		return send_local(flow, skb);

	spin_lock_bh(&flow->lock);
	if (flow->ended || flow->closed || !rcu_access_pointer(flow->sink)) {
		spin_unlock_bh(&flow->lock);
		return false;
	}
	session = hornet_flow_usable(flow);
	if (likely(session && !flow->flushing && skb_queue_empty(&flow->queue))) {
		transmit_message(session, skb);
		return true;
	}

	core = flow->core;
	progress_of(skb)->index = 0;
	if (skb->sk && may_charge(flow, session))
		__skb_queue_tail(&flow->queue, skb);
	else if (skb_queue_len(&flow->queue) < loose_limit(flow))
		enqueue_loose(flow, skb);
	else
		hornet_drop(flow->flows->node, skb, HORNET_STAT_drop_unsent);
	spin_unlock_bh(&flow->lock);
	if (core)
		hornet_core_flush(flow);
	else if (flow->carried)
		flow->flows->ops->ota->flush(flow);
	return true;
}

void hornet_flow_flush(struct hornet_flow *flow)
{
	struct hornet_session *session;

	if (flow->core) {
		hornet_core_flush(flow);
		return;
	}
	if (flow->carried) {
		flow->flows->ops->ota->flush(flow);
		return;
	}
	/*
	 * While flushing is set, new messages join the queue and so keep their order.
	 * They wait for another turn, or a sender could keep the caller's locks held.
	 */
	spin_lock_bh(&flow->lock);
	flow->flushing = true;
	for (u32 left = skb_queue_len(&flow->queue); left; left--) {
		session = hornet_flow_usable(flow);
		if (!session)
			break;
		transmit_message(session, dequeue(flow));
		cond_resched();
		spin_lock_bh(&flow->lock);
	}
	flow->flushing = false;
	if (hornet_flow_usable(flow) && !skb_queue_empty(&flow->queue))
		hornet_flow_defer(flow);
	spin_unlock_bh(&flow->lock);
}

void hornet_flow_purge(struct hornet_flow *flow)
{
	struct sk_buff *skb;

	spin_lock_bh(&flow->lock);
	while ((skb = dequeue(flow)))
		hornet_drop(flow->flows->node, skb, HORNET_STAT_drop_unsent);
	spin_unlock_bh(&flow->lock);
}

/* Queued messages must not keep a closed socket, and with it the module, in use. */
void hornet_flow_loosen(struct hornet_flow *flow)
{
	spin_lock_bh(&flow->lock);
	for (u32 left = skb_queue_len(&flow->queue); left; left--)
		enqueue_loose(flow, dequeue(flow));
	spin_unlock_bh(&flow->lock);
}
