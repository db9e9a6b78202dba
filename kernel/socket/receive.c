// SPDX-License-Identifier: GPL-2.0
/* Bodies that arrive at either end of a session. */
#include "flow.h"
#include "window.h"

struct ack {
	__be32 damaged;
	u8 note[HORNET_NOTE_LEN];	/* only from a hidden service */
};

void hornet_flow_deliver(struct hornet_flow *flow, struct sk_buff *skb)
{
	struct hornet_sink *sink = rcu_dereference(flow->sink);

	WRITE_ONCE(flow->used, jiffies);
	if (sink)
		sink->ops->deliver(sink, flow, skb);
	else
		hornet_drop(flow->flows->node, skb, HORNET_STAT_drop_socket);
}

bool hornet_flow_window(struct hornet_flow *flow, u64 seq)
{
	return hornet_window_accept(&flow->rx_next, flow->rx_ring, ARRAY_SIZE(flow->rx_ring), seq);
}

void hornet_flow_restart(struct hornet_flow *flow, u64 first)
{
	hornet_order_reset(flow, first);
	hornet_reassembly_expire(flow, 0);
	flow->rx_next = first;
	memset(flow->rx_ring, 0, sizeof(flow->rx_ring));
}

void hornet_flow_closed(struct hornet_flow *flow, bool lost_data)
{
	if (!flow->closed)
		flow->lost_data = lost_data;
	flow->closed = true;
	hornet_flow_defer(flow);
}

void hornet_flow_consume(struct hornet_flow *flow, struct sk_buff *skb, unsigned int payload_len)
	__releases(&flow->lock)
{
	const struct hornet_body *body = &hornet_cell(skb)->data.body;
	struct sk_buff_head cells;

	__skb_queue_head_init(&cells);
	if (likely(body->head.type == HORNET_BODY_DATA)) {
		hornet_reassemble(flow, skb, &cells);
	} else {
		hornet_flow_closed(flow, flow->tx_data_next > get_unaligned_be64(body->data));
		consume_skb(skb);
	}
	spin_unlock(&flow->lock);

	if (skb_queue_empty(&cells))
		return;
	skb = hornet_message_build(&cells, payload_len);
	if (skb)
		hornet_flow_deliver(flow, skb);
	else
		hornet_count(flow->flows->node, HORNET_STAT_drop_no_memory);
}

static bool body_valid(const struct hornet_session *session, struct hornet_head head)
{
	bool source = session->flow->source, sprayed = session->flow->sprayed;
	unsigned int len = be16_to_cpu(head.len);

	if (sprayed && (head.type == HORNET_BODY_PADDING || head.type == HORNET_BODY_DATA))
		head.flags &= ~HORNET_FLAG_ASK;
	if (!hornet_head_valid(&head, session->payload_len))
		return false;
	switch (head.type) {
	case HORNET_BODY_PADDING:
	case HORNET_BODY_DATA:
		return true;
	case HORNET_BODY_PATH:
		return !source && len == (session->hidden ? 0 : sizeof(struct hornet_ahdr));
	case HORNET_BODY_ACK:
		return source && (len == offsetof(struct ack, note) ||
				  (session->hidden && len == sizeof(struct ack)));
	case HORNET_BODY_CLOSE:
		return source && len == sizeof(__be64);
	case HORNET_BODY_REPORT:
		return sprayed && len == sizeof(struct hornet_report);
	default:
		return false;
	}
}

/* With the flow's lock held. */
static void control_input(struct hornet_session *session, const struct hornet_body *body)
{
	struct hornet_flow *flow = session->flow;

	switch (body->head.type) {
	case HORNET_BODY_PATH:
		/* Senders read it without the lock, so it is set only once. */
		if (!session->confirmed) {
			if (!session->hidden)
				memcpy(&session->ahdr, body->data, sizeof(session->ahdr));
			session->confirmed = true;
			WRITE_ONCE(flow->active, session);
		}
		break;
	case HORNET_BODY_ACK:
		/* The flow may have waited for this, to send or to set up its pool. */
		if (!hornet_session_answers(session) || (flow->sprayed && !session->confirmed))
			hornet_flow_defer(flow);
		session->confirmed = true;
		session->unanswered = 0;
		session->far_damaged = get_unaligned_be32(body->data);
		if (be16_to_cpu(body->head.len) == sizeof(struct ack))
			memcpy(flow->notes[flow->note_turn++ % HORNET_MAX_NOTES],
			       body->data + offsetof(struct ack, note), HORNET_NOTE_LEN);
		break;
	case HORNET_BODY_REPORT:
		hornet_spray_report(session, (const void *)body->data);
		return;
	default:
		hornet_count(flow->flows->node, HORNET_STAT_rx_padding);
		return;
	}
	if (!skb_queue_empty(&flow->queue))
		hornet_flow_defer(flow);
}

/* With the flow's lock held. */
static bool body_accept(struct hornet_session *session, const struct hornet_body *body, bool intact,
			enum hornet_stat *fault)
{
	struct hornet_flow *flow = session->flow;

	if (session->removed || flow->ended) {
		*fault = HORNET_STAT_drop_no_session;
	} else if (!intact) {
		/* Nothing more may happen now: any reaction would confirm a relay's mark. */
		session->damaged++;
		*fault = HORNET_STAT_drop_damaged;
	} else if (!body_valid(session, body->head)) {
		*fault = HORNET_STAT_drop_body;
	} else if (!hornet_flow_window(flow, be64_to_cpu(body->head.seq))) {
		*fault = HORNET_STAT_drop_window;
	} else {
		session->rx_cells++;
		return true;
	}
	return false;
}

static bool open_body(const struct hornet_session *session, struct hornet_body *body)
{
	const struct hornet_inner *inner = (const void *)body;
	const struct hornet_crypto *crypto;
	bool intact;

	if (session->hidden && crypto_memneq(inner->handle, session->rx_handle, HORNET_HANDLE_LEN))
		return false;
	crypto = hornet_crypto_begin();
	if (session->flow->source && !session->hidden)
		hornet_layers_undo(crypto, &session->source->backward, session->backward_keys,
				   body);
	intact = session->hidden ? hornet_inner_open(crypto, session->rx_key, body) :
				   hornet_body_open(crypto, session->rx_key, body);
	hornet_crypto_end(crypto);
	return intact;
}

static noinline_for_stack void send_ack(struct hornet_session *session)
{
	unsigned int len = offsetof(struct ack, note);
	struct hornet_flow *flow = session->flow;
	struct ack ack;

	spin_lock(&flow->lock);
	ack.damaged = cpu_to_be32(session->damaged);
	if (session->hidden)
		len += hornet_service_note(flow, ack.note);
	spin_unlock(&flow->lock);
	hornet_session_send(session, HORNET_BODY_ACK, &ack, len);
}

static void send_report(struct hornet_session *session, __be64 seq, u32 received)
{
	struct hornet_report report = { seq, cpu_to_be32(received) };

	hornet_session_send(session, HORNET_BODY_REPORT, &report, sizeof(report));
}

/* With the flow's lock held, which it releases. It takes the cell. */
static void body_input(struct hornet_session *session, struct sk_buff *skb)
	__releases(&session->flow->lock)
{
	const struct hornet_body *body = &hornet_cell(skb)->data.body;
	struct hornet_flow *flow = session->flow;

	if (flow->sprayed) {
		hornet_spray_heard(session);
		hornet_order_note(flow, be64_to_cpu(body->head.seq));
	}
	if (body->head.type != HORNET_BODY_DATA && body->head.type != HORNET_BODY_CLOSE) {
		control_input(session, body);
		consume_skb(skb);
	} else if (flow->sprayed) {
		hornet_order_hold(flow, skb, session->payload_len);
	} else {
		hornet_flow_consume(flow, skb, session->payload_len);
		return;
	}
	hornet_order_release(flow);
}

void hornet_session_deliver(struct hornet_node *node, u32 id, struct sk_buff *skb)
{
	struct hornet_session *session = xa_load(&node->flows->sessions, id);
	struct hornet_body *body = &hornet_cell(skb)->data.body;
	struct hornet_flow *flow;
	struct hornet_head head;
	enum hornet_stat fault;
	bool intact, asked;
	u32 received;

	if (!session || session->hidden)
		session = hornet_tunnel_receive(node->flows, id, session, skb);
	if (!session)
		return;
	flow = session->flow;
	intact = open_body(session, body);
	head = body->head;

	spin_lock(&flow->lock);
	if (!body_accept(session, body, intact, &fault)) {
		spin_unlock(&flow->lock);
		hornet_drop(node, skb, fault);
		return;
	}
	asked = head.flags && (flow->source || session->confirmed);
	/* Damage must not pass for loss, which the sender would react to. */
	received = session->rx_cells + session->damaged;
	body_input(session, skb);

	if (head.type == HORNET_BODY_PATH)
		send_ack(session);
	else if (asked)
		send_report(session, head.seq, received);
}
