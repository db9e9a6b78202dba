// SPDX-License-Identifier: GPL-2.0
/* A node's circuits as a whole: their number, the tick, starting and stopping. */
#include <linux/rhashtable.h>
#include <linux/wait_bit.h>

#include "circuit.h"

/* The last quarter of a node's circuits, and of those to a neighbour, is for whoever has fewer. */
#define FEW_CIRCUITS	16

struct workqueue_struct *hornet_circuit_wq __ro_after_init;
mempool_t *hornet_scratch __read_mostly;	/* kmemleak does not scan __ro_after_init */

/* What a neighbour opens and what it is sent count apart, so that no other can silence it. */
static bool has_room(const struct hornet_circuit *circuit)
{
	const struct hornet_account *from = circuit->sides[HORNET_FORWARD].account;
	const struct hornet_account *to = circuit->sides[HORNET_BACKWARD].account;
	const struct hornet_circuits *circuits = circuit->circuits;
	u32 opened = from->counts[HORNET_FORWARD] + atomic_read(&from->lingering);
	u32 each = hornet_setting(circuits->node, neighbour_circuits);
	u32 all = hornet_setting(circuits->node, max_circuits);

	/* A node's users all share its guard. */
	if (opened >= (circuit->source ? DIV_ROUND_UP(each, 2) : each))
		return false;
	if (opened >= FEW_CIRCUITS) {
		all -= all / 4;
		each -= each / 4;
	}
	return circuits->count + atomic_read(&circuits->lingering) < all &&
	       (!to || to->counts[HORNET_BACKWARD] < each);
}

static struct hornet_account *user_get(struct hornet_circuits *circuits, kuid_t user)
{
	struct hornet_account *account = xa_load(&circuits->users, __kuid_val(user));

	if (account)
		return account;
	account = kzalloc(sizeof(*account), GFP_KERNEL);
	if (account && !xa_insert(&circuits->users, __kuid_val(user), account, GFP_KERNEL))
		return account;
	kfree(account);
	return NULL;
}

static void user_put(struct hornet_circuit *circuit)
{
	if (circuit->source && !circuit->sides[HORNET_FORWARD].account->counts[HORNET_FORWARD])
		kfree(xa_erase(&circuit->circuits->users, __kuid_val(circuit->user)));
}

static int publish(struct hornet_circuit *circuit)
{
	struct hornet_side *first = &circuit->sides[HORNET_FORWARD];
	struct hornet_circuits *circuits = circuit->circuits;
	int err = -ENOBUFS;

	if (circuits->stopped)
		return -ENETDOWN;
	if (circuit->source)
		first->account = user_get(circuits, circuit->user);
	if (!first->account)
		return -ENOMEM;
	if (has_room(circuit))
		err = xa_alloc_cyclic(&circuits->by_id, &circuit->id, circuit, xa_limit_31b,
				      &circuits->next_id, GFP_KERNEL);
	else
		hornet_count(circuits->node, HORNET_STAT_drop_circuit_limit);
	if (err < 0) {
		user_put(circuit);
		return err;
	}

	for (unsigned int i = 0; i < ARRAY_SIZE(circuit->sides); i++) {
		struct hornet_side *side = &circuit->sides[i];

		side->progress = circuit->born;
		if (side->account)
			side->account->counts[i]++;
		if (side->neighbour)
			atomic_inc(&side->neighbour->users);
	}
	list_add_tail(&circuit->list, &circuits->list);
	WRITE_ONCE(circuits->count, circuits->count + 1);
	return 0;
}

static void set_neighbour(struct hornet_side *side, struct hornet_neighbour *neighbour)
{
	side->neighbour = neighbour;
	side->account = neighbour ? &neighbour->account : NULL;
}

struct hornet_circuit *hornet_circuit_create(struct hornet_circuits *circuits,
					     struct hornet_neighbour *previous, kuid_t user,
					     struct hornet_neighbour *next,
					     const struct hornet_layers *layers)
{
	struct hornet_circuit *circuit;
	int err;

	circuit = kzalloc(struct_size(circuit, layers, layers->count), GFP_KERNEL);
	if (!circuit) {
		hornet_count(circuits->node, HORNET_STAT_drop_no_memory);
		return ERR_PTR(-ENOMEM);
	}
	circuit->circuits = circuits;
	circuit->born = hornet_uptime(&circuits->node->clock);
	circuit->oldest = jiffies;
	circuit->source = !previous;
	circuit->user = user;
	set_neighbour(&circuit->sides[HORNET_FORWARD], previous);
	set_neighbour(&circuit->sides[HORNET_BACKWARD], next);
	circuit->layer_count = layers->count;
	for (unsigned int i = 0; i < layers->count; i++)
		hornet_hctr2_setkey(&circuit->layers[i], layers->keys[i], HORNET_KEY_LEN);
	mutex_init(&circuit->lock);
	INIT_WORK(&circuit->work, hornet_circuit_work);
	hornet_pace_init(circuit);

	mutex_lock(&circuits->lock);
	err = publish(circuit);
	mutex_unlock(&circuits->lock);
	if (!err)
		return circuit;
	kfree_sensitive(circuit);
	return ERR_PTR(err);
}

/* From its own work, once it has no legs. */
void hornet_circuit_destroy(struct hornet_circuit *circuit)
{
	struct hornet_circuits *circuits = circuit->circuits;

	cancel_delayed_work_sync(&circuit->pace.timer);
	mutex_lock(&circuits->lock);
	xa_erase(&circuits->by_id, circuit->id);
	list_del(&circuit->list);
	for (unsigned int i = 0; i < ARRAY_SIZE(circuit->sides); i++) {
		struct hornet_side *side = &circuit->sides[i];

		if (side->account)
			side->account->counts[i]--;
		if (side->neighbour)
			hornet_neighbour_put(side->neighbour);
	}
	user_put(circuit);
	WRITE_ONCE(circuits->count, circuits->count - 1);
	mutex_unlock(&circuits->lock);
	smp_mb(); /* as wake_up_var() asks */
	wake_up_var(circuits);

	/* Nothing can find it now, but it may have been kicked while it ran. */
	cancel_work(&circuit->work);
	kfree_sensitive(circuit->ending);
	kfree_sensitive(circuit);
}

void hornet_circuits_kick(struct hornet_circuits *circuits)
{
	struct hornet_circuit *circuit;

	lockdep_assert_held(&circuits->lock);
	list_for_each_entry(circuit, &circuits->list, list)
		hornet_circuit_kick(circuit);
}

/* A source can make many openings from one setup, and setups may come in bursts. */
static u32 opening_rate(const struct hornet_node *node)
{
	return 2 * hornet_setting(node, setup_rate);
}

void hornet_circuits_tick(struct hornet_node *node)
{
	struct hornet_circuits *circuits = node->circuits;
	struct hornet_circuit *circuit;

	if (circuits->openings.rate != opening_rate(node))
		hornet_budget_set_rate(&circuits->openings, opening_rate(node));
	mutex_lock(&node->keys->lock);
	hornet_seen_age(&circuits->seen, node->keys, hornet_uptime(&node->clock));
	mutex_unlock(&node->keys->lock);

	/* Growth starts an eviction, but nothing grows once a lower limit has made memory full. */
	if (hornet_memory_full(circuits))
		queue_work(system_highpri_wq, &circuits->evict);

	mutex_lock(&circuits->lock);
	hornet_tickets_expire(circuits);
	hornet_neighbours_tick(circuits);
	list_for_each_entry(circuit, &circuits->list, list) {
		if (!hornet_circuit_started(circuit) || !mutex_trylock(&circuit->lock))
			continue;
		hornet_circuit_measure(circuit);
		/* For its deadlines, and since nobody tells it when a buffer may grow again. */
		if (hornet_circuit_memory(circuit) || circuit->sides[0].backlog.count ||
		    circuit->sides[1].backlog.count)
			hornet_circuit_kick(circuit);
		mutex_unlock(&circuit->lock);
		cond_resched();
	}
	mutex_unlock(&circuits->lock);
}

int hornet_circuits_create(struct hornet_node *node)
{
	struct hornet_circuits *circuits = kzalloc(sizeof(*circuits), GFP_KERNEL);
	int err;

	if (!circuits)
		return -ENOMEM;
	circuits->node = node;
	hornet_budget_init(&circuits->openings, opening_rate(node));
	INIT_WORK(&circuits->evict, hornet_evict_work);
	mutex_init(&circuits->lock);
	xa_init_flags(&circuits->by_id, XA_FLAGS_ALLOC1);
	xa_init(&circuits->neighbours);
	xa_init(&circuits->users);
	xa_init(&circuits->tickets);
	INIT_LIST_HEAD(&circuits->list);
	INIT_LIST_HEAD(&circuits->ticket_list);

	err = hornet_seen_init(&circuits->seen, hornet_sv_raise_floor);
	if (err)
		goto free;
	err = hornet_peers_init(&circuits->peers);
	if (err)
		goto free_seen;
	err = hornet_junctions_init(&circuits->junctions);
	if (err)
		goto free_peers;
	node->circuits = circuits;
	return 0;

free_peers:
	hornet_peers_destroy(&circuits->peers);
free_seen:
	hornet_seen_destroy(&circuits->seen);
free:
	kfree(circuits);
	return err;
}

void hornet_circuits_stop(struct hornet_node *node)
{
	struct hornet_circuits *circuits = node->circuits;

	mutex_lock(&circuits->lock);
	WRITE_ONCE(circuits->stopped, true);
	hornet_circuits_kick(circuits);
	hornet_neighbours_kick(circuits);
	mutex_unlock(&circuits->lock);
	wait_var_event(circuits,
		       !READ_ONCE(circuits->count) && !READ_ONCE(circuits->connection_count));

	/* Only now, since the guard must see the last packets out. */
	hornet_listeners_set(node, NULL, NULL);
	flush_workqueue(hornet_circuit_wq);
	cancel_work_sync(&circuits->evict);

	mutex_lock(&circuits->lock);
	hornet_tickets_expire(circuits);
	mutex_unlock(&circuits->lock);
}

void hornet_circuits_destroy(struct hornet_node *node)
{
	struct hornet_circuits *circuits = node->circuits;
	struct hornet_neighbour *neighbour;
	unsigned long id;

	WARN_ON(circuits->count || atomic_long_read(&circuits->memory));
	xa_for_each(&circuits->neighbours, id, neighbour) {
		WARN_ON(atomic_read(&neighbour->users));
		kfree(neighbour);
	}
	xa_destroy(&circuits->neighbours);
	xa_destroy(&circuits->tickets);
	xa_destroy(&circuits->users);
	xa_destroy(&circuits->by_id);
	rhashtable_destroy(&circuits->junctions);
	hornet_peers_destroy(&circuits->peers);
	hornet_seen_destroy(&circuits->seen);
	kfree(circuits);
}

int __init hornet_circuits_init(void)
{
	/* Bound, so that a circuit runs where its packets came in, and many run in one wake-up. */
	hornet_circuit_wq = alloc_workqueue("hornet_circuit", HORNET_WQ_PERCPU, 0);
	if (!hornet_circuit_wq)
		return -ENOMEM;
	hornet_scratch = mempool_create_kmalloc_pool(4, HORNET_SCRATCH_LEN);
	if (hornet_scratch)
		return 0;
	destroy_workqueue(hornet_circuit_wq);
	return -ENOMEM;
}

void hornet_circuits_exit(void)
{
	destroy_workqueue(hornet_circuit_wq);
	mempool_destroy(hornet_scratch);
}
