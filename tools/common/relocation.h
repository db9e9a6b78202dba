/* SPDX-License-Identifier: GPL-2.0 */
/* Fitting a backup's hornet.conf to a new machine. Comments and all other lines stay. */
#ifndef HORNET_COMMON_RELOCATION_H
#define HORNET_COMMON_RELOCATION_H

#include "config.h"

#define RELOCATION_GIVEN_MAX	16
#define RELOCATION_LEFT_MAX	8

/* It starts zeroed. */
struct relocation {
	unsigned int given_count;
	struct {
		const char *key, *value;
	} given[RELOCATION_GIVEN_MAX];

	/* Set by relocation_apply() */
	unsigned int left_count;
	const char *left[RELOCATION_LEFT_MAX];	/* settings that went, with nothing in their place */
	bool has_ids;				/* [server] has numbers */
};

/* Whether the operator may give this setting of [node] anew. */
bool relocation_takes(const char *key);
/* The strings must last. */
int relocation_set(struct relocation *move, const char *key, const char *value, struct error *err);
/* Messages call @old @name. The caller frees *@text, which @config is parsed from. */
int relocation_apply(struct relocation *move, const char *name, const char *old, size_t len,
		     struct config *config, char **text, struct error *err);

#endif
