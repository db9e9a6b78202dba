/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The protocol's steps, as functions on bytes. Those that take a back end run
 * inside the caller's crypto section. The others open their own, and may sleep.
 */
#ifndef HORNET_WIRE_H
#define HORNET_WIRE_H

#include "format.h"

/* The most cells that one step takes. */
#define HORNET_BATCH	16

/* packet.c: the link layer */

struct hornet_packet_job {
	struct hornet_packet *packet;
	const struct hornet_gcm_key *key;
	bool ok;		/* set by hornet_packets_open() */
};

/* The caller fills in each packet's header. */
void hornet_packets_seal(const struct hornet_crypto *crypto, const struct hornet_packet_job *jobs,
			 unsigned int count);
void hornet_packets_open(const struct hornet_crypto *crypto, struct hornet_packet_job *jobs,
			 unsigned int count);

/* fs.c: forwarding segments, and the payload that collects them */

void hornet_fs_seal(const struct hornet_crypto *crypto, const struct hornet_hctr2_key *sv,
		    const struct hornet_fs *fs, struct hornet_sealed_fs *sealed);
bool hornet_fs_open(const struct hornet_crypto *crypto, const struct hornet_hctr2_key *sv,
		    const struct hornet_sealed_fs *sealed, struct hornet_fs *fs);

/* What a source shares with one hop after a Sphinx step, in the order of the KDF's output. */
struct hornet_hop_keys {
	u8 blind[HORNET_X25519_LEN];
	u8 header[HORNET_KEY_LEN];
	u8 payload[HORNET_KEY_LEN];
	u8 fs_payload[HORNET_KEY_LEN];
	u8 session[HORNET_KEY_LEN];	/* "s", the key in the hop's FS */
	u8 tag[HORNET_TAG_LEN];		/* names this setup at this hop */
};

void hornet_fs_add(const struct hornet_crypto *crypto, const u8 key[HORNET_KEY_LEN],
		   const struct hornet_sealed_fs *fs, struct hornet_fs_payload *payload);
/* Take out the FSes of @count hops. True only if all of @payload is as it should be. */
bool hornet_fs_retrieve(const struct hornet_crypto *crypto, const struct hornet_hop_keys *keys,
			unsigned int count, const struct hornet_fs_payload *initial,
			const struct hornet_fs_payload *payload, struct hornet_sealed_fs *fses);

/* ahdr.c: the header of a data cell, and a node's step on it */

/* The body keys of a path's hops, first hop first. */
struct hornet_layers {
	unsigned int count;
	u8 keys[HORNET_MAX_HOPS][HORNET_KEY_LEN];
};

/* Call it once for a set of keys: a second AHDR would reuse their key stream. */
void hornet_ahdr_create(const struct hornet_crypto *crypto, const struct hornet_hop_keys *keys,
			const struct hornet_sealed_fs *fses, unsigned int count,
			struct hornet_ahdr *ahdr, struct hornet_layers *layers);
/* Instead, the AHDR that opens a circuit. @layers gets the circuit keys. */
void hornet_opening_create(const struct hornet_crypto *crypto, const struct hornet_hop_keys *keys,
			   const struct hornet_sealed_fs *fses, unsigned int count,
			   struct hornet_ahdr *ahdr, struct hornet_layers *layers);

struct hornet_data_job {
	struct hornet_data_cell *cell;
	struct hornet_fs fs;
	unsigned int sv;		/* which SV opened the FS */
	enum hornet_verdict verdict;
};

/*
 * Open each cell's FS with the first of @svs that fits, check and advance its
 * AHDR, and add this hop's layer to its body. The FS's key is wiped afterwards.
 */
void hornet_data_step(const struct hornet_crypto *crypto, const struct hornet_hctr2_key *const *svs,
		      unsigned int sv_count, u32 now, struct hornet_data_job *jobs,
		      unsigned int count);

/* body.c: the end-to-end layer */

/* Fill in a body around the data that the caller put in place, and encipher it. */
void hornet_body_seal(const struct hornet_crypto *crypto, const u8 key[HORNET_KEY_LEN],
		      const struct hornet_head *head, struct hornet_body *body);
/* False if the body was damaged on its way. */
bool hornet_body_open(const struct hornet_crypto *crypto, const u8 key[HORNET_KEY_LEN],
		      struct hornet_body *body);
/* Whether the head of an open body makes sense, where a body holds @payload_len bytes. */
bool hornet_head_valid(const struct hornet_head *head, unsigned int payload_len);
/* Apply the inverse of each layer, last hop first: before sending, or after receiving. */
void hornet_body_unlayer(const struct hornet_crypto *crypto, const struct hornet_layers *layers,
			 struct hornet_body *body);

/* sphinx.c: a node's step on a setup cell */

struct hornet_onion_key {
	u8 secret[HORNET_X25519_LEN];
	u8 public[HORNET_X25519_LEN];
};

struct hornet_setup_step {
	struct hornet_hop_keys keys;
	struct hornet_slot slot;
};

int hornet_hop_keys_derive(struct hornet_hop_keys *keys, const u8 *shared, const u8 *alpha,
			   const u8 *onion_public);
/* The two halves of a step on a header, which Core cells share. */
enum hornet_verdict hornet_sphinx_open(const struct hornet_onion_key *key, u32 now,
				       struct hornet_setup_prefix *prefix,
				       struct hornet_setup_step *step);
enum hornet_verdict hornet_sphinx_advance(const struct hornet_setup_step *step,
					  struct hornet_setup_prefix *prefix);
/* Check a setup and read this hop's slot. The caller then tests for a replay. */
enum hornet_verdict hornet_setup_open(const struct hornet_onion_key *key, u32 now,
				      struct hornet_setup_cell *cell,
				      struct hornet_setup_step *step);
/* Add @fs and this hop's layer and, for a relay, make the header that the next hop gets. */
enum hornet_verdict hornet_setup_advance(const struct hornet_setup_step *step,
					 const struct hornet_sealed_fs *fs,
					 struct hornet_setup_cell *cell);

/* endpoint.c: the two ends of a setup. Only the tools compile it. */

struct hornet_hop {
	u8 node_id[HORNET_NODE_ID_LEN];
	u32 onion_key_id;
	u8 onion_public[HORNET_X25519_LEN];
};

/* One direction of a session. Its last hop is the node that delivers. */
struct hornet_path {
	unsigned int count;
	struct hornet_hop hops[HORNET_MAX_HOPS];
	bool circuit;		/* a forward path for a circuit, and not for data cells */
	bool point;		/* a forward path whose last hop is a rendezvous point */
};

/* What a source keeps between sending a setup and getting the reply. */
struct hornet_setup {
	bool circuit;
	unsigned int forward_count, backward_count;
	struct hornet_hop_keys forward[HORNET_MAX_HOPS], backward[HORNET_MAX_HOPS];
	struct hornet_setup_prefix prefix;	/* of the cell going out */
	struct hornet_setup_prefix expected;	/* of the reply */
	struct hornet_reply_block reply;
	struct hornet_fs_payload padding;	/* the forward FS payload's first state */
};

/* The data of a session that a finished setup yields. */
struct hornet_routes {
	struct hornet_ahdr forward_ahdr, backward_ahdr;
	struct hornet_layers forward, backward;
};

/*
 * Make both headers. Of @backward's last hop, the source, only the node id is
 * used. Afterwards the last of setup->forward has the tag for Noise 1's
 * prologue, and the last of setup->backward the key for the source's own FS.
 */
int hornet_setup_create(struct hornet_setup *setup, const struct hornet_path *forward,
			const struct hornet_path *backward, u32 expiry);
void hornet_setup_cell(const struct hornet_setup *setup, const u8 noise1[HORNET_NOISE1_LEN],
		       struct hornet_setup_cell *cell);
/* At the destination: the reply, from the forward FS payload with its own FS added. */
int hornet_setup_reply(const struct hornet_reply_block *reply,
		       const struct hornet_fs_payload *forward, const u8 noise2[HORNET_NOISE2_LEN],
		       struct hornet_setup_cell *cell);
/* At the source: check a reply, and make the routes. Wipes @setup, whatever the result. */
int hornet_setup_finish(struct hornet_setup *setup, const struct hornet_setup_cell *cell,
			const struct hornet_sealed_fs *own_fs, struct hornet_routes *routes,
			u8 noise2[HORNET_NOISE2_LEN]);

#endif
