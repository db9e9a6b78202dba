// SPDX-License-Identifier: GPL-2.0
/* The counters' names, and the tracepoint for those that count drops. */
#include <net/net_namespace.h>

#include "node.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

#define COUNTER_NAME(name)	#name,
#define COUNTER_FITS(name)	sizeof(#name) <= HORNET_COUNTER_NAME_SIZE &&

static_assert(HORNET_COUNTERS(COUNTER_FITS) true, "a counter's name is too long");

const char *const hornet_counter_names[HORNET_STAT_COUNT] = { HORNET_COUNTERS(COUNTER_NAME) };

void hornet_trace_count(const struct hornet_node *node, enum hornet_stat stat, unsigned int count)
{
	const char *name = hornet_counter_names[stat];

	if (count && strstarts(name, "drop_") && hornet_may_reveal(node))
		trace_hornet_drop(node->net->ns.inum, name, count);
}
