// SPDX-License-Identifier: GPL-2.0
/* What a host sends for its flows. */
#include <net/sock.h>

#include "end.h"

static struct hornet_body *body_of(struct sk_buff *skb)
{
	return (struct hornet_body *)(skb->data + sizeof(struct hornet_access_packet));
}

/* With the flow's lock held. Whether there is an address for a body that is no data. */
static bool has_address(struct hornet_ota_end *end)
{
	hornet_ota_pool_expire(&end->pool, hornet_end_uptime(end));
	return end->keyed && end->pool.count;
}

/* Likewise for data, which leaves some for asking, and for the supplies that are being fetched. */
static bool has_spare(const struct hornet_ota_end *end)
{
	return end->far.ends > hornet_end_uptime(end) ||
	       end->pool.count > HORNET_OTA_RESERVE + end->fetching;
}

/* With the flow's lock held, and an address at hand. The body's head and data are in place. */
static void seal(struct hornet_ota_end *end, struct sk_buff *skb)
{
	struct hornet_access_packet *message = (void *)skb->data;
	struct hornet_body *body = body_of(skb);
	time64_t uptime = hornet_end_uptime(end);
	const struct hornet_crypto *crypto;
	size_t len;

	*message = (struct hornet_access_packet) {
		.head = hornet_access_head(HORNET_ACCESS_PACKET, end->flow->id),
	};
	/* A supply always costs an address, or a small ask could fetch many. */
	if (!end->flow->wishes.per_flow || body->head.type != HORNET_BODY_DATA) {
		hornet_ota_pool_take(&end->pool, false, &message->ends.destination);
	} else {
		if (end->far.ends <= uptime)
			end->far.ends = hornet_ota_pool_take(&end->pool, true, &end->far.address);
		message->ends.destination = end->far.address;
		if (end->own.ends > uptime)
			message->ends.source = end->own.address;
	}

	len = end->padded ? HORNET_OTA_PAYLOAD_MAX :
			    HORNET_OTA_PAYLOAD_MIN + be16_to_cpu(body->head.len);
	skb_trim(skb, sizeof(*message) + len);
	crypto = hornet_crypto_begin();
	hornet_ota_body_seal(crypto, end->keys.tx, &message->ends.destination, body, len);
	hornet_crypto_end(crypto);
	hornet_count(end->flow->flows->node, HORNET_STAT_ota_sent);
}

/* With the flow's lock held. What finds no memory stays queued until the next tick. */
static struct sk_buff *next_message(struct hornet_ota *ota, struct hornet_flow *flow)
{
	struct hornet_ota_end *end = hornet_ota_end(flow);
	struct sk_buff *skb, *queued = skb_peek(&flow->queue);
	struct hornet_access_addresses request;

	/* Even with no address to ask by: only an end that waits can find its peer silent. */
	if (queued && end->keyed && !end->waiting && !has_spare(end))
		hornet_supply_ask(end, true);
	if (!has_address(end))
		return NULL;
	if (hornet_supply_request(end, &request)) {
		skb = hornet_ota_alloc(ota, sizeof(request));
		if (skb)
			memcpy(skb->data, &request, sizeof(request));
		return skb;
	}
	if (!queued || !hornet_ota_is_up(end) || !has_spare(end))
		return NULL;

	skb = hornet_ota_alloc(ota, HORNET_ACCESS_MAX);
	if (!skb)
		return NULL;
	/* As with UDP, a full device queue holds the sender back. */
	if (queued->sk)
		skb_set_owner_w(skb, queued->sk);
	hornet_flow_cut(flow, &body_of(skb)->head, body_of(skb)->data, HORNET_BODY_DATA_LEN);
	seal(end, skb);
	end->busy = true;
	if (!flow->wishes.per_flow)
		hornet_supply_ask(end, false);
	return skb;
}

/* Under RCU. NULL unless the node is a host. */
static struct hornet_ota *host_of(const struct hornet_flow *flow)
{
	struct hornet_ota *ota = rcu_dereference(flow->flows->node->ota);

	return ota && hornet_ota_settings(ota)->router ? ota : NULL;
}

static void tell_router(struct hornet_ota *ota, struct sk_buff *skb)
{
	hornet_ota_tell(ota, skb, hornet_ota_settings(ota)->router);
}

/* The queue and what is owed are both limited, so this ends. */
void hornet_ota_flush(struct hornet_flow *flow)
{
	struct hornet_ota *ota;
	struct sk_buff *skb;

	do {
		hornet_packet_path_enter();
		ota = host_of(flow);
		spin_lock(&flow->lock);
		skb = ota ? next_message(ota, flow) : NULL;
		spin_unlock(&flow->lock);
		if (skb)
			tell_router(ota, skb);
		hornet_packet_path_leave();
	} while (skb);
	hornet_flow_drained(flow);
}

void hornet_ota_send_control(struct hornet_flow *flow, const struct hornet_access_addresses *answer)
{
	struct hornet_ota_end *end = hornet_ota_end(flow);
	struct hornet_ota *ota = host_of(flow);
	struct sk_buff *skb = ota ? hornet_ota_alloc(ota, HORNET_ACCESS_MAX) : NULL;
	struct hornet_body *body;

	if (!skb)
		return;
	body = body_of(skb);
	spin_lock(&flow->lock);
	if (!has_address(end)) {
		spin_unlock(&flow->lock);
		if (answer)
			hornet_drop(ota->node, skb, HORNET_STAT_drop_ota_pool);
		else
			consume_skb(skb);
		return;
	}
	if (answer) {
		hornet_supply_write(end, answer, body);
	} else {
		body->head = (struct hornet_head) {
			.seq = cpu_to_be64(flow->tx_next++),
			.type = HORNET_BODY_CLOSE,
			.len = cpu_to_be16(sizeof(__be64)),
		};
		put_unaligned_be64(flow->rx_next, body->data);
	}
	seal(end, skb);
	spin_unlock(&flow->lock);
	tell_router(ota, skb);
}
