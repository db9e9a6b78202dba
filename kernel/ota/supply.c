// SPDX-License-Identifier: GPL-2.0
/*
 * Keeping both pools filled. Each body of addresses begins as a request to the
 * router, and is made from its answer, so an end stores none of its own.
 */
#include "end.h"

/* Enough to answer with, though one may be kept back as a lasting source. */
#define LEAST_GIFT	3

/* From one ask of a source to the next. Each falls on the tick after it. */
#define ASK_BUSY	(HZ * 19 / 10)
#define ASK_IDLE	(HZ * 99 / 10)

#define RETRY_MIN	(HZ / 20)
#define RETRY_MAX	HZ
/* After that a listener waits to be asked, and a source's tick goes on. */
#define MAX_RETRIES	6

/* Of a lasting source's life, in seconds, that is left when it is replaced. */
#define OWN_MARGIN	20

static void arm_retry(struct hornet_ota_end *end)
{
	unsigned long delay = max_t(unsigned long, 2 * end->round_trip, RETRY_MIN);

	if (end->retries < MAX_RETRIES)
		mod_delayed_work(hornet_wq, &end->retry,
				 min_t(unsigned long, delay << end->retries, RETRY_MAX));
}

void hornet_supply_ask(struct hornet_ota_end *end, bool anyway)
{
	u32 wanted = end->far_given + end->goal - min(end->pool.count, end->goal);
	s32 more = wanted - end->wanted;

	if (!anyway && more < (s32)end->goal / 4)
		return;
	if (more > 0)
		end->wanted = wanted;
	/* If it is repeated, the addresses that went with it may have been lost as well. */
	if (anyway)
		more = end->wanted - end->far_given;
	end->gift = clamp(DIV_ROUND_UP(more, HORNET_OTA_BUNDLE) + 1, LEAST_GIFT, HORNET_OTA_BUNDLE);

	end->asked_at = jiffies;
	end->busy = false;
	if (!end->waiting)
		end->waits_since = end->asked_at;
	if (!end->waiting || anyway)
		arm_retry(end);
	end->waiting = true;
}

void hornet_supply_retry(struct work_struct *work)
{
	struct hornet_ota_end *end = container_of(work, struct hornet_ota_end, retry.work);
	struct hornet_flow *flow = end->flow;

	hornet_packet_path_enter();
	spin_lock(&flow->lock);
	if (end->keyed && end->waiting) {
		end->retries++;
		hornet_supply_ask(end, true);
	}
	spin_unlock(&flow->lock);
	hornet_ota_flush(flow);
	hornet_packet_path_leave();
}

bool hornet_supply_request(struct hornet_ota_end *end, struct hornet_access_addresses *request)
{
	s32 owed = end->far_wanted - end->given;

	if (!end->gift && !end->owes_answer && owed <= 0)
		return false;
	/* Each answer takes one of the peer's addresses, so a small ask cannot fetch many. */
	if (end->fetching >= end->pool.count)
		return false;
	end->fetching++;
	*request = (struct hornet_access_addresses) {
		.head = hornet_access_head(HORNET_ACCESS_ADDRESSES, end->flow->id),
		.purpose = cpu_to_be32(end->gift ? HORNET_PURPOSE_ASK : HORNET_PURPOSE_SUPPLY),
		.count = clamp(max(owed, (s32)end->gift), LEAST_GIFT, HORNET_OTA_BUNDLE),
	};
	end->given += request->count;
	request->number = cpu_to_be32(end->given);
	end->gift = 0;
	end->owes_answer = false;
	return true;
}

void hornet_supply_write(struct hornet_ota_end *end, const struct hornet_access_addresses *answer,
			 struct hornet_body *body)
{
	struct hornet_ota_supply *supply = (void *)body->data;
	time64_t uptime = hornet_end_uptime(end);
	unsigned int count = answer->count;

	end->fetching -= !!end->fetching;
	if (end->flow->wishes.per_flow && count > 1 && end->own.ends <= uptime + OWN_MARGIN) {
		end->own.address = answer->addresses[--count];
		end->own.ends = uptime + HORNET_OTA_USE;
	}
	supply->wanted = cpu_to_be32(end->wanted);
	supply->given = answer->number;
	memcpy(supply->addresses, answer->addresses, flex_array_size(supply, addresses, count));
	body->head = (struct hornet_head) {
		.seq = cpu_to_be64(end->flow->tx_next++),
		.type = HORNET_BODY_ADDRESSES,
		.flags = answer->purpose == cpu_to_be32(HORNET_PURPOSE_ASK) ? HORNET_FLAG_ASK : 0,
		.len = cpu_to_be16(struct_size(supply, addresses, count)),
	};
}

/* The timer goes on while more is on its way, since the last of it may be lost. */
static void note_supply(struct hornet_ota_end *end)
{
	if (end->waiting && !end->retries && end->waits_since == end->asked_at)
		end->round_trip = (3 * end->round_trip + jiffies - end->asked_at) / 4;
	end->retries = 0;
	end->waits_since = jiffies;
	end->waiting = (s32)(end->wanted - end->far_given) > 0;
	end->flow->warnings = 0;
	if (end->waiting)
		arm_retry(end);
}

void hornet_supply_read(struct hornet_ota_end *end, const struct hornet_body *body)
{
	const struct hornet_ota_supply *supply = (const void *)body->data;
	u32 given = be32_to_cpu(supply->given), wanted = be32_to_cpu(supply->wanted);
	struct hornet_bundle *bundle;

	bundle = hornet_bundle_create(supply->addresses, (be16_to_cpu(body->head.len) -
				      sizeof(*supply)) / sizeof(*supply->addresses), end->locator,
				      hornet_end_uptime(end), GFP_ATOMIC);
	if (IS_ERR(bundle)) {
		hornet_count(end->flow->flows->node, PTR_ERR(bundle) == -ENOMEM ?
			     HORNET_STAT_drop_no_memory : HORNET_STAT_drop_ota_foreign);
		return;
	}
	/* Data has had to wait for this. */
	if (end->pool.count <= HORNET_OTA_RESERVE + end->fetching &&
	    !skb_queue_empty(&end->flow->queue))
		end->goal = min(2 * end->goal, (unsigned int)HORNET_OTA_GOAL_MAX);
	hornet_ota_pool_add(&end->pool, bundle, end->goal + 3 * HORNET_OTA_BUNDLE);

	if ((s32)(given - end->far_given) > 0)
		end->far_given = given;
	if (end->wanted - end->far_given > HORNET_OTA_GOAL_MAX)
		end->wanted = end->far_given;
	if ((s32)(wanted - end->given) > HORNET_OTA_GOAL_MAX)
		end->given = wanted - HORNET_OTA_GOAL_MAX;
	end->far_wanted = (s32)(wanted - end->given) > 0 ? wanted : end->given;
	end->owes_answer |= body->head.flags & HORNET_FLAG_ASK;
	note_supply(end);
}

void hornet_supply_tick(struct hornet_ota_end *end)
{
	unsigned long pause = end->waiting ? RETRY_MAX : end->busy ? ASK_BUSY : ASK_IDLE;

	/* The router may have lost some. */
	end->fetching = 0;
	if (hornet_ota_pool_expire(&end->pool, hornet_end_uptime(end)))
		end->goal = max(end->goal / 2, (unsigned int)HORNET_OTA_GOAL_MIN);
	if (end->flow->source &&
	    (time_after_eq(jiffies, end->asked_at + pause) || (!end->waiting && !end->pool.count)))
		hornet_supply_ask(end, true);
}
