// SPDX-License-Identifier: GPL-2.0
/* Reads the node's counts, and turns those of two readings into rates. */
#include <stdlib.h>

#include "top.h"

static void add_counter(const struct nl_message *message, void *data)
{
	const char *name = nl_string(message, HORNET_A_COUNTER_NAME);
	struct top_counter counter = { .count = nl_number(message, HORNET_A_COUNTER_VALUE) };
	const char *reason = drop_reason(name);
	struct top_sample *sample = data;

	snprintf(counter.name, sizeof(counter.name), "%s", reason ?: name);
	bytes_add(reason ? &sample->drops : &sample->traffic, &counter, sizeof(counter));
}

static void add_link(const struct nl_message *message, void *list)
{
	struct top_row row = {
		.id = nl_number(message, HORNET_A_LINK_ID),
		.counts[TOP_IN] = nl_number(message, HORNET_A_LINK_RX_CELLS),
		.counts[TOP_OUT] = nl_number(message, HORNET_A_LINK_TX_CELLS),
		.link.state = nl_number(message, HORNET_A_LINK_STATE),
		.link.fragmenting = nl_number(message, HORNET_A_LINK_FRAGMENTING),
	};

	nl_copy(message, HORNET_A_LINK_NODE_ID, row.link.node_id, HORNET_NODE_ID_LEN);
	bytes_add(list, &row, sizeof(row));
}

static void add_circuit(const struct nl_message *message, void *list)
{
	static const int sides[TOP_WAYS] = { HORNET_A_CIRCUIT_PREVIOUS, HORNET_A_CIRCUIT_NEXT };
	struct top_row row = {
		.id = nl_number(message, HORNET_A_CIRCUIT_ID),
		.circuit.age = nl_number(message, HORNET_A_CIRCUIT_AGE),
	};
	struct nl_message leg;

	for (int i = 0; i < TOP_WAYS; i++) {
		if (!nl_has(message, sides[i]))
			continue;
		nl_parse_nested(message->attrs[sides[i]], &leg);
		row.counts[i] = nl_number(&leg, HORNET_A_LEG_RX_BODIES);
		row.circuit.queued += nl_number(&leg, HORNET_A_LEG_BYTES);
		row.circuit.legs[i].transport =
			transport_name(nl_number(&leg, HORNET_A_LEG_TRANSPORT));
		row.circuit.legs[i].has_neighbour = nl_copy(&leg, HORNET_A_LEG_NODE_ID,
							    row.circuit.legs[i].node_id,
							    HORNET_NODE_ID_LEN);
	}
	bytes_add(list, &row, sizeof(row));
}

#define ORDER(a, b)	(((a) > (b)) - ((a) < (b)))

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct top_counter *)a)->name, ((const struct top_counter *)b)->name);
}

static int by_counter_rate(const void *left, const void *right)
{
	const struct top_counter *a = left, *b = right;

	return ORDER(b->rate, a->rate) ?: ORDER(b->count, a->count) ?: by_name(a, b);
}

static int by_id(const void *a, const void *b)
{
	return ORDER(((const struct top_row *)a)->id, ((const struct top_row *)b)->id);
}

static int by_neighbour(const void *a, const void *b)
{
	return memcmp(((const struct top_row *)a)->link.node_id,
		      ((const struct top_row *)b)->link.node_id, HORNET_NODE_ID_LEN);
}

static int by_load(const void *left, const void *right)
{
	const struct top_row *a = left, *b = right;

	return ORDER(b->load, a->load) ?: by_id(a, b);
}

static void sort(struct bytes *list, size_t size, comparison_fn_t order)
{
	if (list->len)
		qsort(list->data, list->len / size, size, order);
}

static void *find(const void *key, const struct bytes *list, size_t size, comparison_fn_t order)
{
	return list->len ? bsearch(key, list->data, list->len / size, size, order) : NULL;
}

/* A count that has fallen belongs to something new, which started from 0. */
static double rate_of(u64 count, u64 before, double seconds)
{
	return seconds > 0 ? (double)(count - (count < before ? 0 : before)) / seconds : 0;
}

static void rate_counters(struct bytes *list, struct bytes *old, double seconds)
{
	struct top_counter *counters = (struct top_counter *)list->data;

	sort(old, sizeof(*counters), by_name);
	for (size_t i = 0; i < top_count(list, *counters); i++) {
		const struct top_counter *before = find(&counters[i], old, sizeof(*before), by_name);

		counters[i].rate = rate_of(counters[i].count, before ? before->count : 0, seconds);
	}
	sort(list, sizeof(*counters), by_counter_rate);
}

static void rate_rows(struct bytes *list, struct bytes *old, double seconds)
{
	struct top_row *rows = (struct top_row *)list->data;

	sort(old, sizeof(*rows), by_id);
	for (size_t i = 0; i < top_count(list, *rows); i++) {
		const struct top_row *before = find(&rows[i], old, sizeof(*before), by_id);

		for (int way = 0; way < TOP_WAYS; way++)
			rows[i].rates[way] = rate_of(rows[i].counts[way],
						     before ? before->counts[way] : 0, seconds);
		rows[i].load = rows[i].rates[TOP_IN] + rows[i].rates[TOP_OUT];
	}
}

/* The kernel counts only cells for a link, so one that carries streams would look idle. */
static void charge_links(struct bytes *links, const struct bytes *circuits)
{
	const struct top_row *rows = (const struct top_row *)circuits->data;

	sort(links, sizeof(*rows), by_neighbour);
	for (size_t i = 0; i < top_count(circuits, *rows); i++) {
		for (int side = 0; side < TOP_WAYS; side++) {
			struct top_row key, *link;

			memcpy(key.link.node_id, rows[i].circuit.legs[side].node_id,
			       HORNET_NODE_ID_LEN);
			link = find(&key, links, sizeof(key), by_neighbour);
			if (!link || !rows[i].circuit.legs[side].has_neighbour)
				continue;
			link->link.bodies += rows[i].load;
			link->load += rows[i].load;
		}
	}
}

static int read_node(struct top_sample *sample)
{
	const struct nl_message *node = &cli.nl.reply;
	int ret = nl_get_node(&cli.nl);

	if (ret || !nl_has(node, HORNET_A_NODE_RUNNING))
		return ret ?: -ENETDOWN;
	sample->taken_us = monotonic_us();
	sample->time = (s64)nl_number(node, HORNET_A_NODE_TIME);
	sample->roles = (nl_number(node, HORNET_A_NODE_RELAY) ? ROLE_RELAY : 0) |
			(nl_number(node, HORNET_A_NODE_SERVER) ? ROLE_SERVER : 0);
	sample->flows = nl_number(node, HORNET_A_NODE_FLOWS);
	sample->sessions = nl_number(node, HORNET_A_NODE_SESSIONS);
	sample->queued = nl_number(node, HORNET_A_NODE_CIRCUIT_BYTES);

	ret = nl_dump(&cli.nl, HORNET_CMD_COUNTER_GET, add_counter, sample) ?:
	      nl_dump(&cli.nl, HORNET_CMD_LINK_GET, add_link, &sample->links) ?:
	      nl_dump(&cli.nl, HORNET_CMD_CIRCUIT_GET, add_circuit, &sample->circuits);
	return ret ?: bytes_check(&sample->traffic, &cli.nl.err) ?:
	       bytes_check(&sample->drops, &cli.nl.err) ?: bytes_check(&sample->links, &cli.nl.err) ?:
	       bytes_check(&sample->circuits, &cli.nl.err);
}

int top_sample(struct top_sample *sample)
{
	struct top_sample old = *sample;
	int ret;

	*sample = (struct top_sample) {};
	ret = read_node(sample);
	if (old.taken_us)
		sample->seconds = (double)(sample->taken_us - old.taken_us) / 1e6;
	rate_counters(&sample->traffic, &old.traffic, sample->seconds);
	rate_counters(&sample->drops, &old.drops, sample->seconds);
	rate_rows(&sample->links, &old.links, sample->seconds);
	rate_rows(&sample->circuits, &old.circuits, sample->seconds);
	charge_links(&sample->links, &sample->circuits);
	sort(&sample->links, sizeof(struct top_row), by_load);
	sort(&sample->circuits, sizeof(struct top_row), by_load);
	bytes_free(&old.traffic);
	bytes_free(&old.drops);
	bytes_free(&old.links);
	bytes_free(&old.circuits);
	return ret;
}
