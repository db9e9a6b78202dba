// SPDX-License-Identifier: GPL-2.0
/* What a host gets from its router. A FID is the id of a flow. */
#include "end.h"

static void to_daemon(struct hornet_ota *ota, struct sk_buff *skb)
{
	if (ota->ops->message(ota->node, skb, 0, NULL, 0))
		consume_skb(skb);
	else
		hornet_drop(ota->node, skb, HORNET_STAT_drop_no_daemon);
}

static void pass_handshake(struct hornet_ota *ota, struct hornet_ota_limit *limit,
			   struct sk_buff *skb)
{
	const struct hornet_access_packet *message = (const void *)skb->data;

	if (skb->len != HORNET_ACCESS_MAX)
		hornet_drop(ota->node, skb, HORNET_STAT_drop_ota_malformed);
	else if (hornet_ota_allow(ota, limit, message->ends.source.locator))
		to_daemon(ota, skb);
	else
		kfree_skb(skb);
}

/* Anyone on the path can forge one, so it changes nothing that the flow sends. */
static void take_error(struct hornet_ota *ota, struct hornet_flow *flow, struct sk_buff *skb)
{
	const struct hornet_access_packet *message = (const void *)skb->data;
	const struct hornet_ota_error *error = (const void *)(message + 1);
	enum hornet_reason reason = error->code == HORNET_OTA_TOO_BIG ? HORNET_REASON_TOO_BIG :
									HORNET_REASON_UNREACHABLE;
	struct hornet_sink *sink = rcu_dereference(flow->sink);

	spin_lock(&flow->lock);
	flow->warning = reason;
	flow->warnings += flow->warnings < U8_MAX;
	hornet_ota_end(flow)->mtu = be16_to_cpu(error->mtu);
	spin_unlock(&flow->lock);
	if (sink && sink->ops->warn)
		sink->ops->warn(sink, reason);
	hornet_count(ota->node, HORNET_STAT_ota_errors);
	consume_skb(skb);
}

static bool try_key(const u8 *key, const struct sk_buff *skb, struct hornet_body *body)
{
	const struct hornet_access_packet *message = (const void *)skb->data;
	size_t len = skb->len - sizeof(*message);
	const struct hornet_crypto *crypto;
	bool intact;

	memcpy(body, message + 1, len);
	crypto = hornet_crypto_begin();
	intact = hornet_ota_body_open(crypto, key, &message->ends.destination, body, len);
	hornet_crypto_end(crypto);
	return intact;
}

/* With the flow's lock held. A body under an offer's key shows that its handshake was no replay. */
static bool open_body(struct hornet_ota_end *end, const struct sk_buff *skb,
		      struct hornet_body *body)
{
	struct hornet_ota_offer *offer;

	if (likely(end->keyed && try_key(end->keys.rx, skb, body)))
		return true;
	list_for_each_entry(offer, &end->offers, list) {
		if (try_key(offer->keys.rx, skb, body)) {
			hornet_ota_adopt(end, offer);
			return true;
		}
	}
	return false;
}

/* With the flow's lock held, which it releases. It takes the cell, whose body has @len bytes. */
static void body_input(struct hornet_flow *flow, struct sk_buff *cell, size_t len)
	__releases(&flow->lock)
{
	const struct hornet_body *body = &hornet_cell(cell)->data.body;
	struct hornet_ota_end *end = hornet_ota_end(flow);
	struct hornet_node *node = flow->flows->node;
	enum hornet_stat result = HORNET_STAT_ota_received;

	if (!hornet_ota_body_valid(body, len, flow->source))
		result = HORNET_STAT_drop_body;
	else if (!hornet_flow_window(flow, be64_to_cpu(body->head.seq)))
		result = HORNET_STAT_drop_window;
	if (result != HORNET_STAT_ota_received) {
		spin_unlock(&flow->lock);
		hornet_drop(node, cell, result);
		return;
	}

	hornet_count(node, result);
	end->heard = true;
	if (body->head.type == HORNET_BODY_DATA || body->head.type == HORNET_BODY_CLOSE) {
		end->busy = true;
		hornet_flow_consume(flow, cell, HORNET_BODY_DATA_LEN);
		return;
	}
	if (body->head.type == HORNET_BODY_ADDRESSES)
		hornet_supply_read(end, body);
	else
		hornet_count(node, HORNET_STAT_rx_padding);
	spin_unlock(&flow->lock);
	consume_skb(cell);
	hornet_ota_flush(flow);
}

static void take_body(struct hornet_ota *ota, struct hornet_flow *flow, struct sk_buff *skb)
{
	struct sk_buff *cell = hornet_cell_alloc(GFP_ATOMIC);
	bool expects_answer;

	if (!cell) {
		hornet_drop(ota->node, skb, HORNET_STAT_drop_no_memory);
		return;
	}
	spin_lock(&flow->lock);
	if (open_body(hornet_ota_end(flow), skb, &hornet_cell(cell)->data.body)) {
		body_input(flow, cell, skb->len - sizeof(struct hornet_access_packet));
		consume_skb(skb);
		return;
	}
	expects_answer = flow->source && !hornet_ota_is_up(hornet_ota_end(flow));
	spin_unlock(&flow->lock);
	consume_skb(cell);
	if (expects_answer && skb->len == HORNET_ACCESS_MAX)
		pass_handshake(ota, &ota->answers, skb);
	else
		hornet_drop(ota->node, skb, HORNET_STAT_drop_damaged);
}

static bool is_for_daemon(const struct hornet_access_head *head)
{
	const struct hornet_access_addresses *answer = (const void *)head;

	return head->type == HORNET_ACCESS_CERTIFICATE ||
	       (head->type == HORNET_ACCESS_ADDRESSES &&
		answer->purpose == cpu_to_be32(HORNET_PURPOSE_DAEMON));
}

void hornet_host_input(struct hornet_ota *ota, struct sk_buff *skb)
{
	const struct hornet_access_head *head;
	struct hornet_flow *flow;

	if (skb_linearize(skb) || !hornet_access_valid(skb->data, skb->len, false)) {
		hornet_drop(ota->node, skb, HORNET_STAT_drop_ota_malformed);
		return;
	}
	head = (const void *)skb->data;
	if (is_for_daemon(head)) {
		to_daemon(ota, skb);
		return;
	}
	if (head->type == HORNET_ACCESS_PACKET && head->fid == cpu_to_be32(HORNET_OTA_LISTENER)) {
		pass_handshake(ota, &ota->requests, skb);
		return;
	}

	flow = xa_load(&ota->node->flows->by_id, be32_to_cpu(head->fid));
	if (!flow || !flow->carried) {
		hornet_drop(ota->node, skb, HORNET_STAT_drop_no_session);
	} else if (head->type == HORNET_ACCESS_ADDRESSES) {
		hornet_ota_send_control(flow, (const void *)head);
		consume_skb(skb);
	} else if (hornet_ota_is_error(skb->len - sizeof(struct hornet_access_packet))) {
		take_error(ota, flow, skb);
	} else {
		take_body(ota, flow, skb);
	}
}
