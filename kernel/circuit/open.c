// SPDX-License-Identifier: GPL-2.0
/* A hop's step on an opening, and the choice of the transport that it goes on by. */
#include "circuit.h"

/* With hornet_keys.lock held. False, with the reason in @fault, if the opening is refused. */
static bool admit(struct hornet_circuits *circuits, struct hornet_neighbour *previous,
		  struct hornet_opening *opening, struct hornet_opening_step *step,
		  enum hornet_stat *fault)
{
	struct hornet_node *node = circuits->node;
	const struct hornet_svs *svs = hornet_svs_locked(node->keys);
	const struct hornet_crypto *crypto;
	enum hornet_verdict verdict;
	bool allowed;
	u32 expiry;
	int err;

	crypto = hornet_crypto_begin();
	verdict = hornet_opening_step(crypto, svs->keys, svs->count, hornet_time(&node->clock),
				      opening, step);
	hornet_crypto_end(crypto);
	*fault = hornet_verdict_stat(verdict, false);
	if (verdict != HORNET_OK)
		return false;

	*fault = HORNET_STAT_drop_role;
	if (step->fs.action.role != HORNET_ROLE_DELIVER && !hornet_setting(node, relay))
		return false;
	*fault = HORNET_STAT_drop_floor;
	expiry = be32_to_cpu(step->fs.expiry);
	if (expiry <= svs->sv[step->sv]->floor)
		return false;

	local_bh_disable();
	allowed = hornet_budget_take(&circuits->openings, &previous->openings);
	local_bh_enable();
	*fault = HORNET_STAT_drop_opening_rate;
	if (!allowed)
		return false;

	/* A second circuit would have the same keys and counts as the first. */
	err = hornet_seen_add(&circuits->seen, step->gamma, svs->sv[step->sv]->id, expiry,
			      READ_ONCE(circuits->openings.rate), hornet_uptime(&node->clock));
	if (err == -EEXIST)
		*fault = HORNET_STAT_drop_opening_replay;
	else if (err == -ENOMEM)
		*fault = HORNET_STAT_drop_no_memory;
	return !err;
}

/* Take the step of each hop that is this node. @fs gets the last one's. */
static bool take_steps(struct hornet_circuits *circuits, struct hornet_neighbour *previous,
		       struct hornet_opening *opening, struct hornet_layers *layers,
		       struct hornet_fs *fs)
{
	enum hornet_stat fault = HORNET_STAT_drop_cell_header;
	struct hornet_node *node = circuits->node;
	struct hornet_opening_step step;
	bool ok;

	ok = opening->chdr.type == HORNET_CELL_OPENING && hornet_chdr_valid(&opening->chdr);
	mutex_lock(&node->keys->lock);
	while (ok) {
		ok = admit(circuits, previous, opening, &step, &fault);
		if (!ok)
			break;
		memcpy(layers->keys[layers->count++], step.key, HORNET_KEY_LEN);
		*fs = step.fs;
		if (fs->action.role != HORNET_ROLE_RELAY || be32_to_cpu(fs->id) != HORNET_LINK_SELF)
			break;
		fault = HORNET_STAT_drop_no_link;
		ok = layers->count < HORNET_MAX_HOPS;
	}
	mutex_unlock(&node->keys->lock);

	memzero_explicit(&step, sizeof(step));
	if (!ok)
		hornet_count(node, fault);
	return ok;
}

struct hornet_circuit *hornet_circuit_open(struct hornet_circuits *circuits,
					   struct hornet_neighbour *previous,
					   struct hornet_opening *opening)
{
	struct hornet_circuit *circuit = NULL;
	struct hornet_neighbour *next = NULL;
	struct hornet_layers layers = {};
	struct hornet_fs fs;

	if (!take_steps(circuits, previous, opening, &layers, &fs))
		goto out;
	if (fs.action.role == HORNET_ROLE_RELAY) {
		next = hornet_neighbour_get(circuits, be32_to_cpu(fs.id));
		if (!next) {
			hornet_count(circuits->node, HORNET_STAT_drop_no_link);
			goto out;
		}
	}

	circuit = hornet_circuit_create(circuits, previous, INVALID_UID, next, &layers);
	if (IS_ERR(circuit))
		circuit = NULL;
	else if (next)
		hornet_circuit_extend(circuit, opening);
	else if (fs.action.role == HORNET_ROLE_RENDEZVOUS)
		hornet_joint_attach(circuit);
	else
		hornet_ticket_redeem(circuit, be32_to_cpu(fs.id));
	if (next)
		hornet_neighbour_put(next);
out:
	memzero_explicit(&layers, sizeof(layers));
	return circuit;
}

/* Settings decide, and never a failure: whoever can block ESP must not get to pick the mode. */
void hornet_circuit_extend(struct hornet_circuit *circuit, const struct hornet_opening *opening)
{
	struct hornet_neighbour *next = circuit->sides[HORNET_BACKWARD].neighbour;
	struct hornet_circuits *circuits = circuit->circuits;
	struct hornet_peer *peer = NULL;

	if (atomic_read(&next->dedicated) < hornet_setting(circuits->node, dedicated_circuits))
		peer = hornet_peer_get(circuits, next->node_id, NULL);
	if (peer)
		hornet_dedicated_call(circuit, peer, opening);
	else
		hornet_shared_extend(circuit, opening);
	if (!circuit->sides[HORNET_BACKWARD].leg)
		hornet_count(circuits->node, HORNET_STAT_drop_no_link);
}
