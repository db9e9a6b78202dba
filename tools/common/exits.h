/* SPDX-License-Identifier: GPL-2.0 */
/* The choice of an exit. */
#ifndef HORNET_COMMON_EXITS_H
#define HORNET_COMMON_EXITS_H

#include "guards.h"

#define EXIT_SEED_LEN	crypto_shorthash_KEYBYTES

struct exit_wish {
	/* The same seed gives the same order of exits. Another's is unrelated. */
	u8 seed[EXIT_SEED_LEN];
	/* Without a version it is any address at the port, and without a port any exit will do. */
	struct hornet_destination to;
	bool circuit;
};

struct exit_rules {
	const struct directory *directory;
	struct guards *guards;
	const u8 *self;
	s64 now;
	/* Those that have failed lately, which come last. */
	bool (*is_suspect)(const u8 *identity, void *data);
	void *data;
};

/* Each that qualifies is as likely as its bandwidth. NULL if there is none. */
const struct descriptor *exit_choose(const struct exit_rules *rules, const struct exit_wish *wish);

#endif
