// SPDX-License-Identifier: GPL-2.0
/* A hop's step on Core cells. It keeps only what it needs to know a replay. */
#include "relay.h"

static bool take_step(struct hornet_relay *relay, struct sk_buff *skb,
		      struct hornet_setup_step *step, enum hornet_stat *fault)
{
	union hornet_cell *cell = hornet_cell(skb);
	struct hornet_keys *keys = relay->node->keys;
	bool admitted;

	mutex_lock(&keys->lock);
	admitted = hornet_sphinx_admit(&relay->sphinx[HORNET_SPHINX_CORE], cell, step, fault);
	mutex_unlock(&keys->lock);
	if (!admitted)
		return false;
	*fault = HORNET_STAT_drop_setup_alpha;
	return hornet_core_advance(step, &cell->core) == HORNET_OK;
}

void hornet_core_process(struct hornet_relay *relay, struct sk_buff *skb)
{
	const struct hornet_core_out *out = &hornet_cell(skb)->core.out;
	struct hornet_node *node = relay->node;
	struct hornet_setup_step step;
	enum hornet_stat fault;
	u32 id;

	if (!take_step(relay, skb, &step, &fault)) {
		hornet_drop(node, skb, fault);
	} else if (step.slot.action.role == HORNET_ROLE_DELIVER) {
		if (hornet_is_zero(out->zero, sizeof(out->zero)))
			relay->ops->core(node, skb, be32_to_cpu(step.slot.expiry));
		else
			hornet_drop(node, skb, HORNET_STAT_drop_damaged);
	} else if (hornet_link_name(node->links, step.slot.next_node, &id)) {
		hornet_drop(node, skb, HORNET_STAT_drop_no_link);
	} else if (!hornet_sphinx_afford(relay, skb, id)) {
		hornet_drop(node, skb, HORNET_STAT_drop_bandwidth);
	} else {
		hornet_count(node, HORNET_STAT_core_relayed);
		hornet_link_send_to(node->links, id, skb);
	}
	memzero_explicit(&step, sizeof(step));
}
