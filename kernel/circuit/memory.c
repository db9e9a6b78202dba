// SPDX-License-Identifier: GPL-2.0
/* What circuits hold and for how long, and evicting them when it is too much. */
#include <linux/list_sort.h>

#include "circuit.h"

/* Sixteenths of the node's limit. Eviction takes a moment, so it starts well below it. */
#define TIGHT		8
#define EVICT_TO	10
#define EVICT_FROM	12
#define FULL		15

/* A queue this small is old after one lost segment, and evicting it would free next to nothing. */
#define SMALL_QUEUE	SZ_32K

/* That a close may go without progress. */
#define STUCK_SECONDS	300

static long node_level(const struct hornet_circuits *circuits, unsigned int sixteenths)
{
	return (long)hornet_setting(circuits->node, circuit_memory) * (SZ_1M / 16) * sixteenths;
}

static long account_limit(const struct hornet_circuits *circuits)
{
	return node_level(circuits, 16) / 100 * hornet_setting(circuits->node, neighbour_memory);
}

bool hornet_memory_tight(const struct hornet_circuits *circuits)
{
	return atomic_long_read(&circuits->memory) > node_level(circuits, TIGHT);
}

bool hornet_memory_full(const struct hornet_circuits *circuits)
{
	return atomic_long_read(&circuits->memory) > node_level(circuits, FULL);
}

/* The circuit's account on one side, unless it is also the one on the side before. */
static struct hornet_account *payer(const struct hornet_circuit *circuit, unsigned int side)
{
	struct hornet_account *account = circuit->sides[side].account;

	return side && account == circuit->sides[0].account ? NULL : account;
}

void hornet_circuit_charge(struct hornet_circuit *circuit, enum hornet_direction direction,
			   unsigned int memory)
{
	atomic_t *charged = &circuit->sides[direction].memory;
	struct hornet_circuits *circuits = circuit->circuits;
	long change, total, peak, full;
	bool over, relieved;

	if (atomic_read(charged) == memory)
		return;
	change = (long)memory - atomic_xchg(charged, memory);
	total = atomic_long_add_return(change, &circuits->memory);
	over = total > node_level(circuits, EVICT_FROM);

	/* Either side can make a circuit hold memory on the other, so both pay. */
	for (unsigned int i = 0; i < ARRAY_SIZE(circuit->sides); i++) {
		struct hornet_account *account = payer(circuit, i);

		if (account &&
		    atomic_long_add_return(change, &account->memory) > account_limit(circuits))
			over = true;
	}

	peak = atomic_long_read(&circuits->peak);
	while (total > peak && !atomic_long_try_cmpxchg(&circuits->peak, &peak, total))
		;

	full = node_level(circuits, FULL);
	relieved = total <= full && total - change > full;
	if (relieved)
		atomic_set(&circuits->relieved, true);
	if (relieved || (over && change > 0))
		queue_work(system_highpri_wq, &circuits->evict);
}

unsigned int hornet_circuit_memory(const struct hornet_circuit *circuit)
{
	return atomic_read(&circuit->sides[HORNET_FORWARD].memory) +
	       atomic_read(&circuit->sides[HORNET_BACKWARD].memory);
}

/*
 * Returns when the oldest byte that has not departed came. Reading a trickle does
 * not make a queue young, which a time of last progress would.
 */
static unsigned long update_backlog(struct hornet_backlog *backlog, s64 arrived, s64 departed,
				    unsigned long now)
{
	typeof(*backlog->marks) *marks = backlog->marks;
	unsigned int gone = 0, count;

	while (gone < backlog->count && marks[gone].end <= departed)
		gone++;
	count = arrived > departed ? backlog->count - gone : 0;
	memmove(marks, marks + gone, count * sizeof(*marks));

	if (arrived > departed && (!count || arrived > marks[count - 1].end)) {
		/* Marks lie a quarter of the wait apart, so a few span any wait. */
		if (!count || (count < ARRAY_SIZE(backlog->marks) &&
			       time_after(now, marks[count - 1].at + (now - marks[0].at) / 4)))
			marks[count++].at = now;
		marks[count - 1].end = arrived;
	}
	backlog->count = count;
	return count ? marks[0].at : now;
}

void hornet_circuit_measure(struct hornet_circuit *circuit)
{
	struct hornet_node *node = circuit->circuits->node;
	time64_t uptime = hornet_uptime(&node->clock);
	unsigned long now = jiffies, oldest = now;
	struct hornet_load loads[2] = {};

	lockdep_assert_held(&circuit->lock);
	for (unsigned int i = 0; i < ARRAY_SIZE(loads); i++) {
		struct hornet_leg *leg = circuit->sides[i].leg;

		if (leg)
			leg->ops->measure(leg, &loads[i]);
		hornet_circuit_charge(circuit, i, loads[i].memory);
	}

	for (unsigned int i = 0; i < ARRAY_SIZE(loads); i++) {
		struct hornet_side *from = &circuit->sides[i], *to = &circuit->sides[1 - i];
		s64 passed = from->bodies * HORNET_BODY_LEN;
		s64 departed = passed - loads[1 - i].unsent;
		unsigned long came;

		came = update_backlog(&from->backlog, passed + loads[i].unread, departed, now);
		if (time_before(came, oldest))
			oldest = came;

		/* What has all arrived for a socket waits for as long as that is open. */
		if (!(circuit->closing || loads[i].complete) || departed != from->departed ||
		    !to->leg || to->transport == HORNET_TRANSPORT_SOCKET)
			from->progress = uptime;
		from->departed = departed;

		if (!to->leg || to->lost)
			continue;
		if (uptime - from->progress >= STUCK_SECONDS) {
			to->lost = true;
		} else if (to->neighbour && READ_ONCE(to->neighbour->lost) &&
			   !loads[1 - i].complete) {
			hornet_count(node, HORNET_STAT_circuits_lost);
			to->lost = true;
		}
		if (to->lost)
			hornet_circuit_kick(circuit);
	}
	WRITE_ONCE(circuit->oldest, oldest);
}

static int older_first(void *unused, const struct list_head *a, const struct list_head *b)
{
	return time_after(list_entry(a, struct hornet_circuit, list)->rank,
			  list_entry(b, struct hornet_circuit, list)->rank);
}

/* Take @circuit's memory off every excess that it is part of. */
static void discount(struct hornet_circuit *circuit, long *excess)
{
	unsigned int memory = hornet_circuit_memory(circuit);

	*excess -= memory;
	for (unsigned int i = 0; i < ARRAY_SIZE(circuit->sides); i++)
		if (payer(circuit, i))
			payer(circuit, i)->excess -= memory;
}

static bool in_excess(const struct hornet_circuit *circuit, long excess)
{
	for (unsigned int i = 0; i < ARRAY_SIZE(circuit->sides); i++)
		if (payer(circuit, i) && payer(circuit, i)->excess > 0)
			return true;
	return excess > 0;
}

static void set_excess(struct hornet_account *account, long limit)
{
	long memory = atomic_long_read(&account->memory);

	account->excess = memory > limit ? memory - limit + limit / 8 : 0;
}

/* Set each account's excess, and return the node's. */
static long find_excess(struct hornet_circuits *circuits)
{
	long total = atomic_long_read(&circuits->memory), limit = account_limit(circuits);
	struct hornet_neighbour *neighbour;
	struct hornet_account *user;
	unsigned long id;

	xa_for_each(&circuits->neighbours, id, neighbour)
		set_excess(&neighbour->account, limit);
	xa_for_each(&circuits->users, id, user)
		set_excess(user, limit);
	if (total <= node_level(circuits, EVICT_FROM))
		return 0;
	/* Going well below the mark keeps the next eviction, with its sort, some way off. */
	return total - node_level(circuits, EVICT_TO);
}

void hornet_evict_work(struct work_struct *work)
{
	struct hornet_circuits *circuits = container_of(work, struct hornet_circuits, evict);
	struct hornet_circuit *circuit;
	long excess, spare;

	mutex_lock(&circuits->lock);
	if (atomic_xchg(&circuits->relieved, false))
		hornet_neighbours_kick(circuits);
	list_for_each_entry(circuit, &circuits->list, list) {
		/* Acknowledgements free memory without a word. A busy circuit measures itself. */
		if (hornet_circuit_started(circuit) && hornet_circuit_memory(circuit) &&
		    mutex_trylock(&circuit->lock)) {
			hornet_circuit_measure(circuit);
			mutex_unlock(&circuit->lock);
		}
		circuit->rank = READ_ONCE(circuit->oldest);
	}
	list_sort(NULL, &circuits->list, older_first);

	excess = find_excess(circuits);
	list_for_each_entry(circuit, &circuits->list, list)
		if (READ_ONCE(circuit->abort))
			discount(circuit, &excess);

	/* Less than any eviction leaves, so that many small queues cannot hold off a limit. */
	spare = account_limit(circuits) / 4;
	list_for_each_entry(circuit, &circuits->list, list) {
		long memory = hornet_circuit_memory(circuit);

		if (READ_ONCE(circuit->abort) || !memory || !in_excess(circuit, excess))
			continue;
		if (memory <= SMALL_QUEUE && memory <= spare) {
			spare -= memory;
			continue;
		}
		discount(circuit, &excess);
		hornet_count(circuits->node, HORNET_STAT_circuits_evicted);
		hornet_circuit_abort(circuit);
	}
	mutex_unlock(&circuits->lock);

	/* Or it would run again for every packet, ahead of the work that frees the memory. */
	schedule_timeout_uninterruptible(1);
}
