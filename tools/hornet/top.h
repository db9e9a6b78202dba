/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of "hornet top" share. */
#ifndef HORNET_TOP_H
#define HORNET_TOP_H

#include "cli.h"

/* A link has two counts, in and out. A circuit has one for what came from each side. */
enum { TOP_IN, TOP_OUT, TOP_WAYS };

struct top_row {
	u32 id;
	u64 counts[TOP_WAYS];
	double rates[TOP_WAYS];
	double load;	/* by which it is sorted */
	union {
		struct {
			u8 node_id[HORNET_NODE_ID_LEN];
			u32 state;
			bool fragmenting;
			double bodies;	/* the rates of this neighbour's circuits, summed */
		} link;
		struct {
			struct {
				const char *transport;	/* NULL once it is closed */
				bool has_neighbour;
				u8 node_id[HORNET_NODE_ID_LEN];
			} legs[TOP_WAYS];
			u64 age, queued;
		} circuit;
	};
};

struct top_counter {
	char name[48];
	u64 count;
	double rate;
};

/* The lists hold struct top_counter and struct top_row, with the busiest first. */
struct top_sample {
	s64 taken_us, time;
	double seconds;		/* since the one before; 0 for the first, which has no rates */
	u32 roles, flows, sessions;
	u64 queued;
	struct bytes traffic, drops, links, circuits;
};

#define top_count(list, type)	((list)->len / sizeof(type))

/* top_sample.c. It takes the place of the last one, and returns a netlink call's result. */
int top_sample(struct top_sample *sample);

/* top_view.c */
/* For a terminal of this size or, if it is 0, as plain lines. */
void top_print(const struct top_sample *sample, unsigned int width, unsigned int height);
void top_print_json(const struct top_sample *sample);

#endif
