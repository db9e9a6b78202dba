/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Core: cells that each have a path of their own. */
#ifndef HORNET_WIRE_CORE_H
#define HORNET_WIRE_CORE_H

#include "wire.h"

/* A header is used only while its expiry is more than this many seconds ahead. */
#define HORNET_CORE_LIFE_MIN	90

/* The way there, for one cell. */
struct hornet_core_header {
	struct hornet_setup_prefix prefix;
	struct hornet_layers layers;	/* payload keys */
};

/* The way back, for one reply. */
struct hornet_core_block {
	struct hornet_reply_block reply;
	struct hornet_setup_prefix expected;
	struct hornet_layers layers;
};

/* core.c. These two are a hop's step, and open their own crypto sections. */

/* Check a cell and read this hop's slot. The caller then tests for a replay. */
enum hornet_verdict hornet_core_open(const struct hornet_onion_key *key, u32 now,
				     struct hornet_core_cell *cell, struct hornet_setup_step *step);
enum hornet_verdict hornet_core_advance(const struct hornet_setup_step *step,
					struct hornet_core_cell *cell);

/* At the source: finish a cell that has all of its payload but the zeros in place. */
void hornet_core_seal(const struct hornet_crypto *crypto, const struct hornet_core_header *header,
		      struct hornet_core_cell *cell);
/* At the destination: whether a payload whose first zeros are there makes sense. */
bool hornet_core_out_valid(const struct hornet_core_out *out);
/* Likewise, finish a reply that has its head and data in place. */
void hornet_core_reply_seal(const struct hornet_crypto *crypto,
			    const struct hornet_reply_block *block, struct hornet_core_cell *cell);
/* At the source. False if the reply was damaged on its way. */
bool hornet_core_reply_open(const struct hornet_crypto *crypto,
			    const struct hornet_core_block *block, struct hornet_core_cell *cell);
bool hornet_core_back_valid(const struct hornet_core_back *back);

/* endpoint.c. Of a block's last hop, the source, only the node id is used. */

int hornet_core_header_create(struct hornet_core_header *header, const struct hornet_path *path,
			      u32 expiry);
int hornet_core_block_create(struct hornet_core_block *block, const struct hornet_path *path,
			     u32 expiry);

static inline bool hornet_core_chdr_valid(const struct hornet_chdr *chdr)
{
	return chdr->type == HORNET_CELL_CORE && hornet_chdr_valid(chdr);
}

#endif
