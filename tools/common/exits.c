// SPDX-License-Identifier: GPL-2.0
#include <math.h>

#include "exits.h"

static bool qualifies(const struct exit_rules *rules, const struct exit_wish *wish,
		      const struct descriptor *node)
{
	const struct hornet_destination *to = &wish->to;

	if (!policy_is_offered(&node->exit) || !descriptor_is_relay(node, rules->now) ||
	    descriptor_is(node, rules->self) || (wish->circuit && !node->circuits.taken))
		return false;
	/* It would see both who is talking and what is said. */
	if (guards_find(rules->guards, descriptor_identity(node)))
		return false;
	if (to->version)
		return hornet_policy_allows(&node->exit, to);
	return !to->port || policy_allows_port(&node->exit, to->protocol, be16toh(to->port));
}

/* An exponential draw whose rate is the weight: the least of them falls on each in proportion. */
static double draw(const struct exit_rules *rules, const struct exit_wish *wish,
		   const struct descriptor *node)
{
	u32 weight = MAX(directory_weight(rules->directory, node), 1);
	u64 hash;

	if (node->exit.bandwidth)
		weight = MIN(weight, be32toh(node->exit.bandwidth));
	crypto_shorthash((u8 *)&hash, descriptor_identity(node), IDENTITY_LEN, wish->seed);
	return -log(ldexp((double)hash + 1, -64)) / weight;
}

const struct descriptor *exit_choose(const struct exit_rules *rules, const struct exit_wish *wish)
{
	const struct descriptor *best = NULL;
	unsigned int lowest = 0;
	double least = 0;

	for (size_t i = 0; i < rules->directory->count; i++) {
		const struct descriptor *node = &rules->directory->nodes[i];
		unsigned int cost;
		double value;

		if (!qualifies(rules, wish, node))
			continue;
		cost = 2 * rules->is_suspect(descriptor_identity(node), rules->data) +
		       directory_disfavours(rules->directory, node);
		value = draw(rules, wish, node);
		if (!best || cost < lowest || (cost == lowest && value < least)) {
			best = node;
			lowest = cost;
			least = value;
		}
	}
	return best;
}
