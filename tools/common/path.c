// SPDX-License-Identifier: GPL-2.0
#include <limits.h>

#include "path.h"

/* An early choice can leave only related relays for a later one, so start over a few times. */
#define TRIES		48
/* Later tries ignore the weights, since a heavy relay may be that early choice every time. */
#define WEIGHTED_TRIES	16

/* Being related outweighs any number of failures, which an attacker can cause. */
#define COST_RELATED	(1U << 24)
/* And a failure outweighs any number of uses, or a pool would seek out the relays that are dead. */
#define COST_FAILURE	(1U << 8)
/* A preference for attested relays gives way to failures, but not to a pool's wish to spread. */
#define COST_UNATTESTED	(1U << 7)

static bool contains(const struct relay_list *path, unsigned int count, const u8 *identity)
{
	for (unsigned int i = 0; i < count; i++)
		if (!memcmp(path->identities[i], identity, IDENTITY_LEN))
			return true;
	return false;
}

static unsigned int find_suspect(const struct suspects *suspects, const u8 *identity)
{
	unsigned int i = 0;

	while (i < suspects->count &&
	       memcmp(suspects->relays[i].identity, identity, IDENTITY_LEN) != 0)
		i++;
	return i;
}

static void suspect(struct suspects *suspects, const u8 *identity)
{
	unsigned int i = find_suspect(suspects, identity);

	if (i == SUSPECTS_MAX)
		return;
	if (i == suspects->count) {
		memcpy(suspects->relays[i].identity, identity, IDENTITY_LEN);
		suspects->relays[suspects->count++].failures = 0;
	}
	suspects->relays[i].failures++;
}

/* A dead relay is on every path that fails, so no other is ever suspected more. */
void suspects_add(struct suspects *suspects, const struct relay_list *forward,
		  const struct relay_list *backward)
{
	for (unsigned int i = 0; i < forward->count; i++)
		suspect(suspects, forward->identities[i]);
	for (unsigned int i = 0; i < backward->count; i++)
		if (!contains(forward, forward->count, backward->identities[i]))
			suspect(suspects, backward->identities[i]);
}

unsigned int suspects_count(const struct suspects *suspects, const u8 *identity)
{
	unsigned int i = find_suspect(suspects, identity);

	return i < suspects->count ? suspects->relays[i].failures : 0;
}

static bool same_network(const struct descriptor *a, const struct descriptor *b)
{
	for (unsigned int i = 0; i < a->endpoint_count; i++)
		for (unsigned int j = 0; j < b->endpoint_count; j++)
			if (endpoint_same_network(&a->endpoints[i], &b->endpoints[j]))
				return true;
	return false;
}

static bool same_family(const struct descriptor *a, const struct descriptor *b)
{
	return *a->family && !strcasecmp(a->family, b->family);
}

static bool suits(const struct path_rules *rules, const struct descriptor *relay)
{
	return !descriptor_is(relay, rules->self) && (relay->circuits.taken || !rules->circuit);
}

static bool is_candidate(const struct path_rules *rules, const struct descriptor *relay)
{
	return descriptor_is_relay(relay, rules->now) && suits(rules, relay);
}

size_t path_candidates(const struct path_rules *rules)
{
	size_t count = 0;

	for (size_t i = 0; i < rules->directory->count; i++)
		count += is_candidate(rules, &rules->directory->nodes[i]);
	return count;
}

/* UINT_MAX if @relay cannot follow those that are chosen. */
static unsigned int cost_of(const struct path_rules *rules, const struct descriptor *relay,
			    const struct descriptor *const *chosen, unsigned int count)
{
	unsigned int cost = 0;

	if (!is_candidate(rules, relay) || !descriptor_onion_key(relay, rules->now) ||
	    (count == 1 && rules->seconds &&
	     !guards_find(rules->seconds, descriptor_identity(relay))))
		return UINT_MAX;
	for (unsigned int i = 0; i < count; i++) {
		if (relay == chosen[i])
			return UINT_MAX;
		cost += COST_RELATED * (same_network(relay, chosen[i]) +
					same_family(relay, chosen[i]));
	}
	cost += COST_UNATTESTED * directory_disfavours(rules->directory, relay);
	if (rules->used)
		cost += suspects_count(rules->used, descriptor_identity(relay));
	return cost + COST_FAILURE * suspects_count(rules->suspects, descriptor_identity(relay));
}

/* Set chosen[count] to one of the cheapest relays, as likely as its weight. Returns its cost. */
static unsigned int extend(const struct path_rules *rules, const struct descriptor **chosen,
			   unsigned int count, bool weighted)
{
	const struct directory *directory = rules->directory;
	unsigned int best = UINT_MAX;
	u64 total = 0, pick;

	for (size_t i = 0; i < directory->count; i++) {
		const struct descriptor *relay = &directory->nodes[i];
		unsigned int cost = cost_of(rules, relay, chosen, count);

		if (cost <= best)
			total = (cost == best ? total : 0) +
				(weighted ? directory_weight(directory, relay) : 1);
		best = MIN(best, cost);
	}
	if (best == UINT_MAX)
		return best;

	pick = random_below(total);
	for (size_t i = 0; i < directory->count; i++) {
		const struct descriptor *relay = &directory->nodes[i];
		u32 weight = weighted ? directory_weight(directory, relay) : 1;

		if (cost_of(rules, relay, chosen, count) != best)
			continue;
		if (pick < weight) {
			chosen[count] = relay;
			return best;
		}
		pick -= weight;
	}
	return UINT_MAX;
}

bool path_choose(const struct path_rules *rules, const struct descriptor *guard,
		 unsigned int length, struct relay_list *path)
{
	const struct descriptor *chosen[HORNET_MAX_RELAYS] = { guard };
	unsigned int best = UINT_MAX;

	if (!length || length > HORNET_MAX_RELAYS)
		return false;
	for (int try = 0; try < TRIES && best >= COST_RELATED; try++) {
		unsigned int total = 0;

		for (unsigned int count = 1; count < length; count++) {
			unsigned int cost = extend(rules, chosen, count, try < WEIGHTED_TRIES);

			if (cost == UINT_MAX)
				return false;
			total += cost;
		}
		if (total >= best)
			continue;
		best = total;
		for (unsigned int i = 0; i < length; i++)
			memcpy(path->identities[i], descriptor_identity(chosen[i]), IDENTITY_LEN);
	}
	path->count = length;
	return true;
}

void path_lengthen(const struct path_rules *rules, struct relay_list *path)
{
	const struct descriptor *chosen[HORNET_MAX_RELAYS];

	for (unsigned int i = 0; i < path->count; i++)
		chosen[i] = directory_find(rules->directory, path->identities[i]);
	while (path->count < HORNET_MAX_RELAYS && random_below(2) &&
	       extend(rules, chosen, path->count, true) < COST_RELATED) {
		memcpy(path->identities[path->count], descriptor_identity(chosen[path->count]),
		       IDENTITY_LEN);
		path->count++;
	}
}

/* Only from the consensus, since clients must know it too. */
const struct descriptor *path_choose_point(const struct path_rules *rules,
					   const struct relay_list *taken)
{
	const struct descriptor *choice = NULL;
	u64 total = 0;

	for (size_t i = 0; i < rules->directory->count; i++) {
		const struct descriptor *relay = &rules->directory->nodes[i];

		if (!relay->weight || !is_candidate(rules, relay) ||
		    contains(taken, taken->count, descriptor_identity(relay)))
			continue;
		total += relay->weight;
		if (random_below(total) < relay->weight)
			choice = relay;
	}
	return choice;
}

bool path_usable(const struct path_rules *rules, const struct relay_list *path)
{
	for (unsigned int i = 0; i < path->count; i++) {
		const struct descriptor *relay = directory_find(rules->directory,
								path->identities[i]);

		if (!descriptor_can_relay(relay, rules->now) || !suits(rules, relay) ||
		    contains(path, i, path->identities[i]))
			return false;
	}
	return path->count;
}

void path_reverse(struct relay_list *path)
{
	struct relay_list old = *path;

	for (unsigned int i = 0; i < path->count; i++)
		memcpy(path->identities[i], old.identities[path->count - 1 - i], IDENTITY_LEN);
}
