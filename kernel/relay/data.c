// SPDX-License-Identifier: GPL-2.0
/* A hop's step on data cells. It keeps nothing per session, and answers nothing. */
#include "relay.h"
#include "wire/rendezvous.h"

/* Decide on a cell that has been through the step. */
static bool admit(struct hornet_relay *relay, struct hornet_filter *filter,
		  const struct hornet_svs *svs, const struct hornet_data_job *job, u64 hash,
		  struct hornet_link *from, enum hornet_stat *fault)
{
	u32 expiry = be32_to_cpu(job->fs.expiry);

	if (unlikely(job->verdict != HORNET_OK))
		*fault = hornet_verdict_stat(job->verdict, false);
	else if (unlikely(job->fs.action.role != HORNET_ROLE_DELIVER &&
			  !rcu_dereference(relay->node->settings)->relay))
		*fault = HORNET_STAT_drop_role;
	else if (unlikely(expiry <= READ_ONCE(svs->sv[job->sv]->floor)))
		*fault = HORNET_STAT_drop_floor;
	else if (unlikely(!hornet_budget_take(&relay->cells, &from->cell_share)))
		*fault = HORNET_STAT_drop_rate;
	else if (unlikely(!hornet_filter_add(filter, hash, svs->sv[job->sv], expiry)))
		*fault = HORNET_STAT_drop_replay;
	else if (hornet_bandwidth_limited(&relay->bandwidth) &&
		 job->fs.action.role == HORNET_ROLE_RELAY &&
		 !hornet_relay_afford(relay, from, be32_to_cpu(job->fs.id), false))
		*fault = HORNET_STAT_drop_bandwidth;
	else
		return true;
	return false;
}

/* As a rendezvous point. Without @nested, the cell has already come out of another. */
static void unnest(struct hornet_node *node, struct sk_buff *skb, struct hornet_link *from,
		   struct hornet_batch *nested)
{
	if (!nested) {
		hornet_drop(node, skb, HORNET_STAT_drop_action);
	} else if (!hornet_unnest(&hornet_cell(skb)->data)) {
		hornet_drop(node, skb, HORNET_STAT_drop_damaged);
	} else {
		hornet_count(node, HORNET_STAT_cells_unnested);
		hornet_batch_add(nested, skb, from);
	}
}

/* pass->in is refilled, from its start, with the cells that came out of others. */
static void step(struct hornet_node *node, struct hornet_pass *pass, bool reentry)
{
	const struct hornet_svs *svs = rcu_dereference(node->keys->svs);
	struct hornet_filter *filter = rcu_dereference(node->relay->filter);
	struct hornet_data_job jobs[HORNET_BATCH];
	struct hornet_batch *batch = &pass->in;
	const struct hornet_crypto *crypto;
	struct hornet_link *next = NULL;
	u64 hashes[HORNET_BATCH];
	unsigned int count = 0;

	for (unsigned int i = 0; i < batch->count; i++) {
		union hornet_cell *cell = hornet_cell(batch->skb[i]);

		if (unlikely(cell->chdr.type != HORNET_CELL_DATA)) {
			hornet_set_aside(pass, batch->skb[i], batch->link[i], 0);
			continue;
		}
		hashes[count] = hornet_filter_hash(filter, &cell->data);
		jobs[count].cell = &cell->data;
		batch->link[count] = batch->link[i];
		batch->skb[count++] = batch->skb[i];
	}
	batch->count = 0;
	if (unlikely(!count))
		return;

	/* The filter's rows arrive from memory while the crypto runs. */
	hornet_filter_prefetch(filter, hashes, count);
	crypto = hornet_stage_begin(pass->section);
	hornet_data_step(crypto, svs->keys, svs->count, hornet_time(&node->clock), jobs, count);
	hornet_stage_end(pass->section, crypto);

	for (unsigned int i = 0; i < count; i++) {
		struct hornet_link *from = batch->link[i];
		u32 id = be32_to_cpu(jobs[i].fs.id);
		struct sk_buff *skb = batch->skb[i];
		enum hornet_stat fault;

		if (!admit(node->relay, filter, svs, &jobs[i], hashes[i], from, &fault)) {
			hornet_drop(node, skb, fault);
			continue;
		}
		if (jobs[i].fs.action.role == HORNET_ROLE_DELIVER) {
			hornet_count(node, HORNET_STAT_cells_delivered);
			hornet_set_aside(pass, skb, from, id);
			continue;
		}
		if (jobs[i].fs.action.role == HORNET_ROLE_RENDEZVOUS) {
			unnest(node, skb, from, reentry ? NULL : batch);
			continue;
		}
		if (!next || next->id != id)
			next = hornet_link_by_id(node->links, id);
		if (unlikely(!next)) {
			hornet_drop(node, skb, HORNET_STAT_drop_no_link);
			continue;
		}
		hornet_count(node, HORNET_STAT_cells_relayed);
		hornet_batch_add(&pass->out, skb, next);
	}
}

void hornet_relay_step(struct hornet_node *node, struct hornet_pass *pass)
{
	step(node, pass, false);
	if (unlikely(pass->in.count))
		step(node, pass, true);
}

/* A Core reply costs its source no X25519, and so needs no budget. */
void hornet_relay_finish(struct hornet_node *node, struct sk_buff *skb)
{
	struct hornet_aside aside = *hornet_aside(skb);
	struct hornet_relay *relay = node->relay;
	u8 type = hornet_cell(skb)->chdr.type;

	if (likely(type == HORNET_CELL_DATA))
		relay->ops->deliver(node, aside.session, skb);
	else if (type == HORNET_CELL_SETUP)
		hornet_sphinx_enqueue(&relay->sphinx[HORNET_SPHINX_SETUP], aside.from, skb);
	else if (!relay->ops->core_reply(node, skb))
		hornet_sphinx_enqueue(&relay->sphinx[HORNET_SPHINX_CORE], aside.from, skb);
}
