/* SPDX-License-Identifier: GPL-2.0 */
/* The nodes that this one knows of: at present, a folder of descriptors. */
#ifndef HORNET_COMMON_DIRECTORY_H
#define HORNET_COMMON_DIRECTORY_H

#include "descriptor.h"

#define DIRECTORY_MAX	16384

/* Pointers into it last until it is next loaded. */
struct directory {
	size_t count, capacity;
	struct descriptor *nodes;		/* by identity, once sealed */
	const struct descriptor **by_node_id;
	unsigned int skipped;			/* files that could not be used */
};

/* Build one from a zeroed structure: add the descriptors, then seal it. */
int directory_add(struct directory *directory, const struct descriptor *descriptor);
int directory_seal(struct directory *directory);
void directory_free(struct directory *directory);

/* Replace the contents with the folder's, and tell @skip of each file left out. */
int directory_load(struct directory *directory, const struct folder *folder,
		   void (*skip)(const char *why), struct error *err);
/* A value that changes when a descriptor in the folder does. */
u64 directory_fingerprint(const struct folder *folder);
/* Call @visit with the name of each descriptor file. */
int directory_walk(const struct folder *folder, void (*visit)(const char *name, void *data),
		   void *data, struct error *err);

const struct descriptor *directory_find(const struct directory *directory, const u8 *identity);
const struct descriptor *directory_find_node_id(const struct directory *directory,
						const u8 *node_id);
/* By identity or by nickname. A nickname that several nodes use finds none. */
const struct descriptor *directory_find_name(const struct directory *directory, const char *name,
					     struct error *err);

/* How many relays there are besides @self. */
size_t directory_relays(const struct directory *directory, const u8 *self, s64 now);
/* Whether there are descriptors besides that of @self, and none is valid at @now. */
bool directory_out_of_time(const struct directory *directory, const u8 *self, s64 now);

#endif
