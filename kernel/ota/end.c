// SPDX-License-Identifier: GPL-2.0
/* The life of a flow's end, and its keys. */
#include "end.h"

#define MAX_OFFERS	4
#define OFFER_SECONDS	30
#define SILENT_TIME	(5 * HZ)	/* without a supply, after which a source recovers */
#define FIRST_TRIP	(HZ / 4)

struct hornet_ota_offer *hornet_ota_offer_create(struct hornet_node *node,
						 const struct hornet_ota_address *addresses,
						 unsigned int count)
{
	time64_t uptime = hornet_uptime(&node->clock);
	struct hornet_ota_offer *offer;
	struct hornet_bundle *bundle;

	bundle = hornet_bundle_create(addresses, count, addresses->locator, uptime, GFP_KERNEL);
	if (IS_ERR(bundle))
		return ERR_CAST(bundle);
	offer = kzalloc(sizeof(*offer), GFP_KERNEL);
	if (!offer) {
		kfree_sensitive(bundle);
		return ERR_PTR(-ENOMEM);
	}
	INIT_LIST_HEAD(&offer->list);
	offer->ends = uptime + OFFER_SECONDS;
	offer->bundle = bundle;
	return offer;
}

void hornet_ota_offer_free(struct hornet_ota_offer *offer)
{
	list_del(&offer->list);
	kfree_sensitive(offer->bundle);
	kfree_sensitive(offer);
}

/* Keep no more than the @newest, and of those only what lasts beyond @uptime. */
static void trim_offers(struct hornet_ota_end *end, unsigned int newest, time64_t uptime)
{
	struct hornet_ota_offer *offer, *next;
	unsigned int count = 0;

	list_for_each_entry_safe(offer, next, &end->offers, list)
		if (++count > newest || offer->ends <= uptime)
			hornet_ota_offer_free(offer);
}

void hornet_ota_adopt(struct hornet_ota_end *end, struct hornet_ota_offer *offer)
{
	end->keyed = true;
	end->keys = offer->keys;
	end->padded = offer->padded || end->flow->wishes.padded;
	end->locator = offer->bundle->addresses->locator;
	/* The old addresses may be why the flow had to recover. */
	hornet_ota_pool_clear(&end->pool);
	hornet_ota_pool_add(&end->pool, offer->bundle, UINT_MAX);
	offer->bundle = NULL;
	end->far.ends = 0;
	end->own.ends = 0;

	end->wanted = end->far_given;
	end->far_wanted = end->given;
	end->waiting = false;
	end->retries = 0;
	end->flow->warnings = 0;

	while (!list_empty(&offer->list) && !list_is_last(&offer->list, &end->offers))
		hornet_ota_offer_free(list_next_entry(offer, list));
	hornet_ota_offer_free(offer);
}

void hornet_ota_connect(struct hornet_flow *flow, struct hornet_ota_offer *offer, bool known)
{
	struct hornet_ota_end *end = hornet_ota_end(flow);

	spin_lock_bh(&flow->lock);
	if (!known) {
		hornet_flow_restart(flow, 0);
		end->given = 0;
		end->far_given = 0;
	}
	hornet_ota_adopt(end, offer);
	hornet_supply_ask(end, true);
	spin_unlock_bh(&flow->lock);
	flow->stalled = false;
	hornet_ota_flush(flow);
}

bool hornet_ota_accept(struct hornet_flow *flow, struct hornet_ota_offer *offer)
{
	struct hornet_ota_end *end = hornet_ota_end(flow);
	bool known;

	flow->needed = max(flow->needed, hornet_end_uptime(end));
	spin_lock_bh(&flow->lock);
	list_add(&offer->list, &end->offers);
	trim_offers(end, MAX_OFFERS, 0);
	known = flow->rx_next;
	spin_unlock_bh(&flow->lock);
	return known;
}

bool hornet_ota_is_up(const struct hornet_ota_end *end)
{
	return end->keyed && !(end->waiting && time_after(jiffies, end->waits_since + SILENT_TIME));
}

static int carrier_start(struct hornet_flow *flow)
{
	struct hornet_ota_end *end = kzalloc(sizeof(*end), GFP_KERNEL_ACCOUNT);

	if (!end)
		return -ENOMEM;
	end->flow = flow;
	INIT_LIST_HEAD(&end->offers);
	hornet_ota_pool_init(&end->pool, &flow->flows->pooled);
	end->goal = HORNET_OTA_GOAL_MIN;
	end->round_trip = FIRST_TRIP;
	INIT_DELAYED_WORK(&end->retry, hornet_supply_retry);
	flow->carried = end;
	return 0;
}

static void carrier_stop(struct hornet_flow *flow)
{
	struct hornet_ota_end *end = hornet_ota_end(flow);

	if (!flow->source) {
		hornet_packet_path_enter();
		hornet_ota_send_control(flow, NULL);
		hornet_packet_path_leave();
	}

	/* Without keys or offers, nothing more goes in or out, and nothing starts the timer. */
	spin_lock_bh(&flow->lock);
	end->keyed = false;
	trim_offers(end, 0, 0);
	hornet_ota_pool_clear(&end->pool);
	spin_unlock_bh(&flow->lock);
	cancel_delayed_work_sync(&end->retry);
}

static enum hornet_carriage carrier_state(const struct hornet_flow *flow)
{
	const struct hornet_ota_end *end = hornet_ota_end(flow);

	if (!end->keyed)
		return HORNET_CARRIAGE_NEW;
	return hornet_ota_is_up(end) ? HORNET_CARRIAGE_UP : HORNET_CARRIAGE_SILENT;
}

static void carrier_tick(struct hornet_flow *flow)
{
	struct hornet_ota_end *end = hornet_ota_end(flow);

	spin_lock_bh(&flow->lock);
	trim_offers(end, MAX_OFFERS, hornet_end_uptime(end));
	if (end->keyed)
		hornet_supply_tick(end);
	/* A source that is still there supplies addresses every few seconds. */
	if (!flow->source && end->heard)
		flow->needed = hornet_end_uptime(end) + HORNET_OTA_USE / 2;
	end->heard = false;
	spin_unlock_bh(&flow->lock);
	hornet_ota_flush(flow);
}

const struct hornet_carrier_ops hornet_ota_carrier = {
	.start = carrier_start,
	.stop = carrier_stop,
	.state = carrier_state,
	.flush = hornet_ota_flush,
	.tick = carrier_tick,
};
