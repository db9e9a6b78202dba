/* SPDX-License-Identifier: GPL-2.0 */
/* The choice of a path's relays. */
#ifndef HORNET_COMMON_PATH_H
#define HORNET_COMMON_PATH_H

#include "guards.h"
#include "netlink.h"

#define SUSPECTS_MAX	128

/* Relays that were on paths that failed, and on how many. */
struct suspects {
	unsigned int count;
	struct {
		u8 identity[IDENTITY_LEN];
		unsigned int failures;
	} relays[SUSPECTS_MAX];
};

/*
 * The destination is left out on purpose. If it had any effect on the choice,
 * it could learn about the path from that effect.
 */
struct path_rules {
	const struct directory *directory;
	const struct suspects *suspects;
	const u8 *self;
	s64 now;
	bool circuit;		/* only relays that take circuits will do */
	struct guards *seconds;	/* if set, the second relay is one of these */
	const struct suspects *used;	/* if set, relays that a pool has, and how often */
};

/* Count one failure against each relay of a session. */
void suspects_add(struct suspects *suspects, const struct relay_list *forward,
		  const struct relay_list *backward);

/* How many times @identity has been counted. */
unsigned int suspects_count(const struct suspects *suspects, const u8 *identity);

/* How many relays a path may be drawn from. */
size_t path_candidates(const struct path_rules *rules);
/* Choose @length relays, starting with @guard. False if there are too few. */
bool path_choose(const struct path_rules *rules, const struct descriptor *guard,
		 unsigned int length, struct relay_list *path);
/* Add relays to a chosen path, each with a chance of a half, while there are unrelated ones. */
void path_lengthen(const struct path_rules *rules, struct relay_list *path);
/* A relay for a hidden service to be met at, as likely as its weight. None of @taken. */
const struct descriptor *path_choose_point(const struct path_rules *rules,
					   const struct relay_list *taken);
/* Whether a path that an application gave names only other relays, each once. */
bool path_usable(const struct path_rules *rules, const struct relay_list *path);
void path_reverse(struct relay_list *path);

#endif
