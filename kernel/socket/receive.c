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

static bool body_valid(const struct hornet_session *session, const struct hornet_head *head)
{
	bool source = session->flow->source;
	unsigned int len = be16_to_cpu(head->len);

	if (!hornet_head_valid(head, session->payload_len))
		return false;
	switch (head->type) {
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
		session->confirmed = true;
		session->unanswered = 0;
		session->far_damaged = get_unaligned_be32(body->data);
		if (be16_to_cpu(body->head.len) == sizeof(struct ack))
			memcpy(flow->notes[flow->note_turn++ % HORNET_MAX_NOTES],
			       body->data + offsetof(struct ack, note), HORNET_NOTE_LEN);
		break;
	case HORNET_BODY_CLOSE:
		flow->closed = true;
		flow->lost_data = flow->tx_data_next > get_unaligned_be64(body->data);
		break;
	default:
		hornet_count(flow->flows->node, HORNET_STAT_rx_padding);
		return;
	}
	if (flow->closed || !skb_queue_empty(&flow->queue))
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
	} else if (!body_valid(session, &body->head)) {
		*fault = HORNET_STAT_drop_body;
	} else if (!hornet_window_accept(&flow->rx_next, flow->rx_ring, ARRAY_SIZE(flow->rx_ring),
					 be64_to_cpu(body->head.seq))) {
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
		hornet_body_unlayer(crypto, &session->source->backward, body);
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

void hornet_session_deliver(struct hornet_node *node, u32 id, struct sk_buff *skb)
{
	struct hornet_session *session = xa_load(&node->flows->sessions, id);
	struct hornet_body *body = &hornet_cell(skb)->data.body;
	struct sk_buff_head cells;
	struct hornet_flow *flow;
	enum hornet_stat fault;
	bool intact;
	u8 type;

	if (!session || session->hidden)
		session = hornet_tunnel_receive(node->flows, id, session, skb);
	if (!session)
		return;
	flow = session->flow;
	intact = open_body(session, body);
	type = body->head.type;
	__skb_queue_head_init(&cells);

	spin_lock(&flow->lock);
	if (!body_accept(session, body, intact, &fault)) {
		hornet_drop(node, skb, fault);
		type = HORNET_BODY_PADDING;
	} else if (type == HORNET_BODY_DATA) {
		hornet_reassemble(flow, skb, &cells);
	} else {
		control_input(session, body);
		consume_skb(skb);
	}
	spin_unlock(&flow->lock);

	if (type == HORNET_BODY_PATH)
		send_ack(session);
	if (skb_queue_empty(&cells))
		return;
	skb = hornet_message_build(&cells, session->payload_len);
	if (skb)
		hornet_flow_deliver(flow, skb);
	else
		hornet_count(node, HORNET_STAT_drop_no_memory);
}
