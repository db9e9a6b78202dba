/* SPDX-License-Identifier: GPL-2.0 */
/* The few relays that a node uses as its first hop, in order of preference. */
#ifndef HORNET_COMMON_GUARDS_H
#define HORNET_COMMON_GUARDS_H

#include "config.h"
#include "directory.h"

#define GUARDS_FILE		"guards.json"

/* The whole set is drawn at once, so that no outage can add to it. */
#define GUARDS_WANTED		3
#define GUARD_LIFETIME_MIN	(90 * DAY)
#define GUARD_LIFETIME_MAX	(120 * DAY)
#define GUARD_UNLISTED_MAX	(30 * DAY)

/* A hidden service's second relays, which its clients could otherwise make it draw at will. */
#define SECONDS_FILE		"second-relays.json"
#define SECONDS_WANTED		4
#define SECOND_LIFETIME_MIN	DAY
#define SECOND_LIFETIME_MAX	(12 * DAY)

struct guard {
	u8 identity[IDENTITY_LEN];
	s64 added, retires;
	s64 unlisted;		/* since when it has had no valid descriptor, or 0 */
	bool attested;		/* it has been, at some time */

	/* Not stored */
	unsigned int failures;	/* link handshakes in a row */
	s64 tried_ms;		/* when the last of those began */
};

struct guards {
	unsigned int count;
	struct guard list[CONFIG_MAX_GUARDS];
};

store_parser guards_from_json;
int guards_save(const struct guards *guards, const struct folder *folder, const char *name,
		struct error *err);

/* Retire guards and fill their places. True if the set must be saved. */
bool guards_update(struct guards *guards, const struct directory *directory, const u8 *self,
		   s64 now);
/* Likewise for second relays. One that is unlisted goes at once. */
bool seconds_update(struct guards *seconds, const struct directory *directory, const u8 *self,
		    s64 now);
/* Make the set the configured guards, as far as they are known. */
void guards_fix(struct guards *guards, const struct config *config,
		const struct directory *directory, const u8 *self);

struct guard *guards_find(struct guards *guards, const u8 *identity);
/* The first guard that has not failed; or else the first not tried since @since_ms. */
const struct descriptor *guards_choose(const struct guards *guards,
				       const struct directory *directory, s64 now, s64 since_ms);
/* Those of the set that take circuits, in the same order. No guard is drawn for streams. */
struct guards guards_for_circuits(const struct guards *guards, const struct directory *directory);
/* Note the result of a link handshake that began at @began_ms. */
void guard_report(struct guard *guard, bool answered, s64 began_ms);

#endif
