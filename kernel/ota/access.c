// SPDX-License-Identifier: GPL-2.0
/* An access router: between its hosts' messages and the AS's packets. */
#include "ota.h"

/* A message's head is longer than a packet's by this, and the rest is the same. */
#define HEAD_GROWTH	(sizeof(struct hornet_access_packet) - sizeof(struct hornet_ota_header))

static bool fill_source(struct hornet_ota *ota, struct hornet_access_packet *message, __be32 hid,
			enum hornet_stat *fault)
{
	struct hornet_ota_address *source = &message->ends.source;
	struct hornet_ota_contents contents;

	if (likely(!memchr_inv(source, 0, sizeof(*source))))
		return hornet_ota_issue(ota, hid, message->head.fid, hornet_ota_expiry(ota), source,
					1, fault);
	if (!hornet_ota_read_source(ota, source, &contents, fault))
		return false;
	*fault = HORNET_STAT_drop_ota_foreign;
	return contents.hid == hid;
}

static void take_packet(struct hornet_ota *ota, struct sk_buff *skb, __be32 hid)
{
	struct hornet_ota_header *header;
	enum hornet_stat fault;

	if (unlikely(!fill_source(ota, (void *)skb->data, hid, &fault))) {
		hornet_drop(ota->node, skb, fault);
		return;
	}
	header = __skb_pull(skb, HEAD_GROWTH);
	header->version = HORNET_WIRE_VERSION;
	memset(header->zero, 0, sizeof(header->zero));
	hornet_ota_dispatch(ota, skb);
}

static void give_addresses(struct hornet_ota *ota, const struct hornet_access_addresses *request,
			   __be32 hid)
{
	struct hornet_access_addresses *answer;
	enum hornet_stat fault;
	struct sk_buff *skb;

	skb = hornet_ota_alloc(ota, struct_size(answer, addresses, request->count));
	if (!skb)
		return;
	answer = (void *)skb->data;
	*answer = *request;
	if (hornet_ota_issue(ota, hid, answer->head.fid, hornet_ota_expiry(ota), answer->addresses,
			     answer->count, &fault))
		hornet_ota_tell(ota, skb, hid);
	else
		hornet_drop(ota->node, skb, fault);
}

static void ask_for_certificate(struct hornet_ota *ota, const struct sk_buff *skb, __be32 hid)
{
	const struct hornet_access_head *head = (const void *)skb->data;
	struct hornet_ota_address address;
	u32 expiry = hornet_ota_expiry(ota);
	enum hornet_stat fault;

	if (!hornet_ota_allow(ota, &ota->requests, hid))
		return;
	if (head->fid == cpu_to_be32(HORNET_OTA_LISTENER))
		expiry += HORNET_OTA_DAY - HORNET_OTA_LIFETIME;
	if (!hornet_ota_issue(ota, hid, head->fid, expiry, &address, 1, &fault))
		hornet_count(ota->node, fault);
	else if (!ota->ops->message(ota->node, skb, hid, &address, expiry))
		hornet_count(ota->node, HORNET_STAT_drop_no_daemon);
}

void hornet_access_input(struct hornet_ota *ota, struct sk_buff *skb, __be32 hid)
{
	unsigned int front = min_t(size_t, skb->len, sizeof(struct hornet_access_packet));
	const struct hornet_access_head *head;

	if (skb_is_gso(skb) || skb_ensure_writable(skb, front) ||
	    !hornet_access_valid(skb->data, skb->len, true)) {
		hornet_drop(ota->node, skb, HORNET_STAT_drop_ota_malformed);
		return;
	}
	head = (const void *)skb->data;
	if (likely(head->type == HORNET_ACCESS_PACKET)) {
		take_packet(ota, skb, hid);
		return;
	}
	if (head->type == HORNET_ACCESS_ADDRESSES)
		give_addresses(ota, (const void *)head, hid);
	else
		ask_for_certificate(ota, skb, hid);
	consume_skb(skb);
}

void hornet_access_deliver(struct hornet_ota *ota, struct sk_buff *skb,
			   const struct hornet_ota_contents *contents)
{
	struct hornet_access_packet *message;
	struct rtable *rt;
	__be32 from;

	if (skb_cow_head(skb, HEAD_GROWTH)) {
		hornet_drop(ota->node, skb, HORNET_STAT_drop_no_memory);
		return;
	}
	/* The payload's tweak is the address as the peer knows it. */
	if (!hornet_ota_restore(ota, &((struct hornet_ota_header *)skb->data)->ends.destination)) {
		hornet_drop(ota->node, skb, HORNET_STAT_drop_ota_no_key);
		return;
	}
	rt = hornet_ota_route_message(ota, &from, contents->hid);
	if (unlikely(!rt)) {
		hornet_ota_bounce(ota, skb);
		return;
	}
	message = __skb_push(skb, HEAD_GROWTH);
	message->head = hornet_access_head(HORNET_ACCESS_PACKET, be32_to_cpu(contents->fid));
	hornet_count(ota->node, HORNET_STAT_ota_delivered);
	hornet_ota_send_message(ota, skb, rt, from, contents->hid);
}
