/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The formats of circuits and of the shared connection, and the steps on them. */
#ifndef HORNET_WIRE_CIRCUIT_H
#define HORNET_WIRE_CIRCUIT_H

#include "wire.h"

enum hornet_direction {
	HORNET_FORWARD,
	HORNET_BACKWARD,
};

struct hornet_opening {
	struct hornet_chdr chdr;
	struct hornet_ahdr ahdr;
} __packed;

enum hornet_frame_kind {
	HORNET_FRAME_HELLO = 1,
	HORNET_FRAME_REKEY,
	HORNET_FRAME_OPEN,
	HORNET_FRAME_DATA,
	HORNET_FRAME_CREDIT,
	HORNET_FRAME_CLOSE,
};

#define HORNET_FLAG_ANSWER	0x01	/* in a hello */
#define HORNET_FLAG_ABORT	0x01	/* in a close */

/* In the number of a circuit that was opened by the end that took the call. */
#define HORNET_NUMBER_CALLED	0x80000000

/* Windows on the shared connection, in bodies */
#define HORNET_FIRST_WINDOW	128
#define HORNET_MAX_WINDOW	2048

struct hornet_frame_content {
	u8 kind;
	u8 flags;
	u8 zero[2];
	__be32 circuit;
	__be32 value;
	__be32 zero2;
	union {
		u8 hello_tag[HORNET_TAG_LEN];
		u8 lane;
		struct hornet_opening opening;
		struct hornet_body body;
	};
} __packed;

struct hornet_frame {
	struct hornet_packet_header header;
	struct hornet_frame_content content;
	u8 tag[HORNET_TAG_LEN];
} __packed;

static_assert(sizeof(struct hornet_opening) == 344);
static_assert(sizeof(struct hornet_frame) == 1072);

/* packet.c. The caller fills in the header, or checks it. */
void hornet_frame_seal(const struct hornet_crypto *crypto, const struct hornet_gcm_key *key,
		       struct hornet_frame *frame);
/* False for a wrong tag, or zeros that are set. */
bool hornet_frame_open(const struct hornet_crypto *crypto, const struct hornet_gcm_key *key,
		       struct hornet_frame *frame);

/* ahdr.c */

struct hornet_opening_step {
	struct hornet_fs fs;		/* with its key wiped */
	unsigned int sv;		/* which SV opened it */
	u8 gamma[HORNET_TAG_LEN];	/* as it came */
	u8 key[HORNET_KEY_LEN];		/* this hop's circuit key */
};

/* Check and advance an opening whose CHDR is known to be good. */
enum hornet_verdict hornet_opening_step(const struct hornet_crypto *crypto,
					const struct hornet_hctr2_key *const *svs,
					unsigned int sv_count, u32 now,
					struct hornet_opening *opening,
					struct hornet_opening_step *step);

/* stream.c */

/* Add a hop's layer to @count bodies, or as the source @undo it. @first went before them. */
void hornet_bodies_layer(const struct hornet_crypto *crypto, const struct hornet_hctr2_key *key,
			 bool undo, enum hornet_direction direction, u64 first,
			 struct hornet_body *bodies, unsigned int count);
/* A circuit's end-to-end key for one direction, from the handshake's. It may sleep. */
int hornet_stream_key(u8 key[HORNET_KEY_LEN], const u8 handshake_key[HORNET_KEY_LEN]);
/* Whether the head of an open body may come as number @seq, to the @source or the destination. */
bool hornet_stream_head_valid(const struct hornet_head *head, u64 seq, bool source);

#endif
