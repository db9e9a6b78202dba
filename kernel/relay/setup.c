// SPDX-License-Identifier: GPL-2.0
/* A hop's step on setup cells. */
#include "relay.h"

static bool advance(struct hornet_node *node, u32 id, const struct hornet_setup_step *step,
		    struct hornet_setup_cell *cell)
{
	struct hornet_fs fs = {
		.id = cpu_to_be32(id),
		.expiry = step->slot.expiry,
		.action = step->slot.action,
	};
	struct hornet_sealed_fs sealed;

	memcpy(fs.key, step->keys.session, sizeof(fs.key));
	hornet_keys_mint(node->keys, &fs, &sealed);
	memzero_explicit(&fs, sizeof(fs));
	return hornet_setup_advance(step, &sealed, cell) == HORNET_OK;
}

/* Returns the counter for what became of the cell. @id gets the link to send it on. */
static enum hornet_stat step_locked(struct hornet_relay *relay, union hornet_cell *any,
				    struct hornet_setup_step *step, u32 *id)
{
	enum hornet_stat fate = HORNET_STAT_setups_delivered;
	struct hornet_setup_cell *cell = &any->setup;
	struct hornet_node *node = relay->node;

	if (!hornet_sphinx_admit(&relay->sphinx[HORNET_SPHINX_SETUP], any, step, &fate))
		return fate;
	if (step->slot.action.role != HORNET_ROLE_RELAY)
		*id = relay->ops->session_id(node);
	else if (hornet_link_name(node->links, step->slot.next_node, id))
		return HORNET_STAT_drop_no_link;

	if (!advance(node, *id, step, cell))
		return HORNET_STAT_drop_setup_alpha;
	if (step->slot.action.role == HORNET_ROLE_RELAY)
		return HORNET_STAT_setups_relayed;
	if (!hornet_is_zero(cell->payload.zero, sizeof(cell->payload.zero)))
		return HORNET_STAT_drop_setup_payload;
	return relay->ops->setup(node, *id, step, cell) ? fate : HORNET_STAT_drop_no_daemon;
}

void hornet_setup_process(struct hornet_relay *relay, struct sk_buff *skb)
{
	struct hornet_setup_cell *cell = &hornet_cell(skb)->setup;
	struct hornet_node *node = relay->node;
	struct hornet_setup_step step;
	enum hornet_stat fate;
	u32 id = 0;

	if (relay->ops->reply(node, cell)) {
		consume_skb(skb);
		return;
	}

	mutex_lock(&node->keys->lock);
	fate = step_locked(relay, hornet_cell(skb), &step, &id);
	mutex_unlock(&node->keys->lock);
	memzero_explicit(&step, sizeof(step));

	if (fate == HORNET_STAT_setups_relayed && !hornet_sphinx_afford(relay, skb, id))
		fate = HORNET_STAT_drop_bandwidth;
	hornet_count(node, fate);
	if (fate == HORNET_STAT_setups_relayed)
		hornet_link_send_to(node->links, id, skb);
	else if (fate == HORNET_STAT_setups_delivered)
		consume_skb(skb);
	else
		kfree_skb(skb);
}
