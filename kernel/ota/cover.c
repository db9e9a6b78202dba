// SPDX-License-Identifier: GPL-2.0
/*
 * A cover: the third party whose locator stands in for its customers'. Their
 * packets pass through it, or the outer header would name the AS all the same.
 */
#include "ota.h"

/* Make a veiled address bare, under the locator of whichever customer's it is. */
static bool find_customer(struct hornet_ota *ota, struct hornet_ota_address *address)
{
	for (unsigned int i = 0; i < HORNET_OTA_MAX_COVERS; i++) {
		const struct hornet_ota_key *key = rcu_dereference(ota->covers[i]);

		if (key && hornet_ota_lift(key, cpu_to_be32(key->id), address))
			return true;
	}
	return false;
}

static bool is_customers(struct hornet_ota *ota, struct hornet_ota_address source, __be32 customer)
{
	return source.locator == hornet_ota_settings(ota)->locator &&
	       hornet_ota_lift(hornet_ota_cover_key(ota, customer), customer, &source);
}

bool hornet_cover_knows(struct hornet_ota *ota, const struct hornet_ota_ends *ends, __be32 to)
{
	struct hornet_ota_address source = ends->source;

	if (ends->destination.locator != to)
		return false;
	return hornet_ota_cover_key(ota, to) ||
	       (source.locator == hornet_ota_settings(ota)->locator && find_customer(ota, &source));
}

void hornet_cover_forward(struct hornet_ota *ota, struct sk_buff *skb, __be32 from)
{
	struct hornet_ota_ends *ends = &((struct hornet_ota_header *)skb->data)->ends;
	__be32 locator = hornet_ota_settings(ota)->locator, to;
	struct rtable *rt;

	/* A stranger may send only to a customer, and only under its own locator. */
	if (from && !is_customers(ota, ends->source, from) &&
	    (ends->destination.locator != locator || ends->source.locator != from)) {
		hornet_drop(ota->node, skb, HORNET_STAT_drop_ota_foreign);
		return;
	}
	if (ends->destination.locator == locator && !find_customer(ota, &ends->destination)) {
		hornet_drop(ota->node, skb, HORNET_STAT_drop_ota_address);
		return;
	}

	to = ends->destination.locator;
	rt = hornet_ota_route(ota, &locator, to, NULL);
	if (rt)
		hornet_ota_send_packet(ota, skb, rt, locator, to);
	else
		hornet_ota_bounce(ota, skb);
}
