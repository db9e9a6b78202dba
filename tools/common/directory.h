/* SPDX-License-Identifier: GPL-2.0 */
/* The nodes that this one knows of: a folder of descriptors, and its network's consensus. */
#ifndef HORNET_COMMON_DIRECTORY_H
#define HORNET_COMMON_DIRECTORY_H

#include "config.h"
#include "network.h"

#define DIRECTORY_MAX		16384
#define ACQUAINTANCES_MAX	1024

/* Descriptors that were fetched one by one. They can be found, but no choice falls on them. */
struct acquaintances {
	size_t count;
	struct acquaintance {
		struct descriptor node;
		s64 learnt;
	} *list;
};

/* Pointers into it last until it is next loaded. */
struct directory {
	size_t count, capacity;
	struct descriptor *nodes;		/* by identity, once sealed */
	const struct descriptor **by_node_id;
	unsigned int skipped;			/* files that could not be used */
	u32 usual_weight;			/* for a relay that nobody has measured */
	struct bytes revoked;			/* keys and marks, sorted */
	bool closed;
	struct bytes members;			/* their node ids, sorted */
	struct acquaintances acquaintances;	/* they outlast a load */
	enum attested attested;			/* set by its owner, for the next load */
};

/* Build one from a zeroed structure: add the descriptors, then seal it. */
int directory_add(struct directory *directory, const struct descriptor *descriptor);
int directory_seal(struct directory *directory);
void directory_free(struct directory *directory);

/* Replace the contents, and tell @skip of each file left out. Either source may be NULL. */
int directory_load(struct directory *directory, const struct folder *folder,
		   const struct network *network, void (*skip)(const char *why), struct error *err);
/* A value that changes when a descriptor in the folder does. */
u64 directory_fingerprint(const struct folder *folder);

const struct descriptor *directory_find(const struct directory *directory, const u8 *identity);
const struct descriptor *directory_find_node_id(const struct directory *directory,
						const u8 *node_id);
/* By identity or by nickname. A nickname that several nodes use finds none. */
const struct descriptor *directory_find_name(const struct directory *directory, const char *name,
					     struct error *err);

/* It takes the place of one for the same identity, or else of the oldest if there is no room. */
int directory_meet(struct directory *directory, const struct descriptor *node, s64 now);
struct acquaintance *directory_acquaintance(const struct directory *directory, const u8 *identity);

bool directory_revokes(const struct directory *directory, const u8 *identity);
/* Or its signing key or its link key. */
bool directory_revokes_node(const struct directory *directory, const struct descriptor *node);
bool directory_revokes_certificate(const struct directory *directory,
				   const struct certificate *certificate);
/* Whether a link may be made with it. */
bool directory_admits(const struct directory *directory, const u8 *node_id);

static inline u32 directory_weight(const struct directory *directory,
				   const struct descriptor *relay)
{
	return relay->weight ?: directory->usual_weight;
}

/* Whether a choice falls on it only for want of an attested relay. */
static inline bool directory_disfavours(const struct directory *directory,
					const struct descriptor *relay)
{
	return directory->attested != ATTESTED_IGNORE && !relay->attested;
}

/* How many relays there are besides @self. */
size_t directory_relays(const struct directory *directory, const u8 *self, s64 now);
/* Whether there are descriptors besides that of @self, and none is valid at @now. */
bool directory_out_of_time(const struct directory *directory, const u8 *self, s64 now);

#endif
