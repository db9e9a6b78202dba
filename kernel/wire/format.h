/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Wire format, version 1. docs/protocol.md is its specification. */
#ifndef HORNET_WIRE_FORMAT_H
#define HORNET_WIRE_FORMAT_H

#include "../crypto/crypto.h"

#define HORNET_WIRE_VERSION	1
#define HORNET_DEFAULT_PORT	4676

#define HORNET_MAX_HOPS		7	/* relays and the node that delivers */
#define HORNET_NODE_ID_LEN	16
#define HORNET_SV_LEN		32
#define HORNET_TOKEN_LEN	16
#define HORNET_BLOCK_LEN	48	/* what one hop takes of a header or an FS payload */
#define HORNET_ONION_LEN	(HORNET_MAX_HOPS * HORNET_BLOCK_LEN)
#define HORNET_JOINED_MAX	65507	/* a message, once its fragments are joined */

/* Expiries, in seconds */
#define HORNET_EXPIRY_GRID	60
#define HORNET_EXPIRY_MIN	120	/* how far ahead a source puts one, at least */
#define HORNET_EXPIRY_MAX	300	/* how far ahead a node accepts one */
#define HORNET_CEILING_MAX	360

/* Replay state is kept in generations: enough for the longest expiry, and the one filling. */
#define HORNET_GENERATION_TIME	60
#define HORNET_GENERATIONS	(HORNET_EXPIRY_MAX / HORNET_GENERATION_TIME + 1)

enum hornet_packet_type {
	HORNET_PACKET_INITIATION = 1,
	HORNET_PACKET_RESPONSE,
	HORNET_PACKET_COOKIE,
	HORNET_PACKET_SEALED,
	HORNET_PACKET_FRAME,	/* over TCP only */
};

enum hornet_cell_type {
	HORNET_CELL_PADDING = 1,
	HORNET_CELL_SETUP,
	HORNET_CELL_DATA,
	HORNET_CELL_PROBE,
	HORNET_CELL_PROBE_ACK,
	HORNET_CELL_OPENING,	/* over TCP only */
	HORNET_CELL_CORE,
};

enum hornet_role {
	HORNET_ROLE_RELAY = 1,
	HORNET_ROLE_DELIVER,
	HORNET_ROLE_RENDEZVOUS,
};

enum hornet_body_type {
	HORNET_BODY_PADDING = 1,
	HORNET_BODY_DATA,
	HORNET_BODY_PATH,
	HORNET_BODY_ACK,
	HORNET_BODY_CLOSE,
	/* On circuits only */
	HORNET_BODY_ACCEPT,
	HORNET_BODY_STREAM,
	HORNET_BODY_END,
	HORNET_BODY_PING,
	HORNET_BODY_PONG,
	HORNET_BODY_BUSY,
	/* In sprayed flows only */
	HORNET_BODY_REPORT,
	/* In Core cells only */
	HORNET_BODY_BLOCKS,
	/* With one-time addresses only */
	HORNET_BODY_ADDRESSES,
};

/* The socket types that a Core cell can name. They are Linux's on most architectures. */
#define HORNET_SOCKET_DATAGRAMS	2
#define HORNET_SOCKET_PACKETS	3

/* In a head: the receiver is to send a report or, for a body of addresses, some of its own. */
#define HORNET_FLAG_ASK		0x01
/* In a Core cell's path body: the earlier reply blocks may lead nowhere. */
#define HORNET_FLAG_AFRESH	0x01

/* In an action: the FS is for an opening, and not for data cells. */
#define HORNET_FLAG_CIRCUIT	0x01

/* The lanes after UDP's are for shared connections. */
#define HORNET_FIRST_TCP_LANE	8
#define HORNET_TCP_LANES	248

/* In a handshake or a probe: sent in fragments, and to be answered likewise. */
#define HORNET_FLAG_SMALL	0x01

/* How much of a handshake packet has meaning. Zeros follow. */
#define HORNET_HANDSHAKE_LEN	160

struct hornet_chdr {
	u8 version;
	u8 type;
	u8 zero[2];
	__be32 onion_key_id;
} __packed;

struct hornet_action {
	u8 flags;
	u8 role;
} __packed;

/* An FS in the clear. Only the node that sealed it sees this form. */
struct hornet_fs {
	u8 key[HORNET_KEY_LEN];
	__be32 id;		/* a neighbour, or for delivery a session */
	__be32 expiry;
	struct hornet_action action;
	u8 zero[6];
} __packed;

struct hornet_sealed_fs {
	u8 bytes[sizeof(struct hornet_fs)];
};

struct hornet_ahdr {
	struct hornet_sealed_fs fs;
	u8 gamma[HORNET_TAG_LEN];
	u8 beta[HORNET_ONION_LEN - HORNET_BLOCK_LEN];
};

struct hornet_head {
	__be64 seq;
	u8 type;
	u8 flags;
	__be16 len;
	__be16 frag_index;
	__be16 frag_count;
} __packed;

#define HORNET_BODY_DATA_LEN	992

struct hornet_body {
	u8 zero[16];
	struct hornet_head head;
	u8 data[HORNET_BODY_DATA_LEN];
} __packed;

struct hornet_sphinx_header {
	u8 alpha[HORNET_X25519_LEN];
	u8 gamma[HORNET_TAG_LEN];
	u8 beta[HORNET_ONION_LEN];
};

struct hornet_slot {
	u8 next_node[HORNET_NODE_ID_LEN];
	__be32 expiry;
	__be32 next_onion_key_id;
	struct hornet_action action;
	u8 zero[6];
	u8 next_gamma[HORNET_TAG_LEN];
} __packed;

struct hornet_fs_payload {
	u8 tag[HORNET_TAG_LEN];
	u8 sealed[HORNET_ONION_LEN - HORNET_TAG_LEN];
};

/* The first 392 bytes of a setup cell or a Core cell. */
struct hornet_setup_prefix {
	struct hornet_chdr chdr;
	struct hornet_sphinx_header header;
} __packed;

struct hornet_reply_block {
	u8 first_hop[HORNET_NODE_ID_LEN];
	struct hornet_setup_prefix prefix;
	u8 key[HORNET_KEY_LEN];
} __packed;

#define HORNET_NOISE1_LEN	200
#define HORNET_NOISE2_LEN	288

struct hornet_sphinx_payload {
	u8 zero[16];
	union {
		struct {
			struct hornet_reply_block reply;
			u8 noise1[HORNET_NOISE1_LEN];
		} __packed out;
		struct {
			struct hornet_fs_payload forward;
			u8 noise2[HORNET_NOISE2_LEN];
		} back;
	};
} __packed;

struct hornet_data_cell {
	struct hornet_chdr chdr;
	struct hornet_ahdr ahdr;
	struct hornet_body body;
} __packed;

struct hornet_setup_cell {
	struct hornet_setup_prefix prefix;
	struct hornet_fs_payload fs_payload;
	struct hornet_sphinx_payload payload;
} __packed;

#define HORNET_CORE_OUT_LEN	500
#define HORNET_CORE_BACK_LEN	944

struct hornet_core_out {
	u8 zero[16];
	struct hornet_reply_block reply;
	u8 token[HORNET_TOKEN_LEN];
	__be16 port;
	u8 socket_type;
	u8 zero2;
	struct hornet_head head;
	union {
		u8 data[HORNET_CORE_OUT_LEN];
		struct hornet_reply_block more;
	};
} __packed;

struct hornet_core_back {
	u8 zero[16];
	struct hornet_head head;	/* its flags count the blocks that are wanted */
	u8 data[HORNET_CORE_BACK_LEN];
} __packed;

struct hornet_core_cell {
	struct hornet_setup_prefix prefix;
	union {
		u8 payload[sizeof(struct hornet_core_out)];
		struct hornet_core_out out;
		struct hornet_core_back back;
	};
} __packed;

#define HORNET_CELL_LEN		1368

struct hornet_probe_cell {
	struct hornet_chdr chdr;
	u8 flags;
	u8 zero[HORNET_CELL_LEN - sizeof(struct hornet_chdr) - 1];
} __packed;

union hornet_cell {
	struct hornet_chdr chdr;
	struct hornet_data_cell data;
	struct hornet_setup_cell setup;
	struct hornet_core_cell core;
	struct hornet_probe_cell probe;
};

struct hornet_packet_header {
	u8 type;
	union {
		u8 lane;	/* of a sealed packet */
		u8 flags;	/* of a handshake */
	};
	u8 zero[2];
	__be32 receiver;
	__be64 counter;
} __packed;

/* The whole UDP payload. */
struct hornet_packet {
	struct hornet_packet_header header;
	union hornet_cell cell;
	u8 tag[HORNET_TAG_LEN];
} __packed;

#define HORNET_PACKET_LEN	1400

static_assert(sizeof(struct hornet_fs) == 32);
static_assert(sizeof(struct hornet_ahdr) == HORNET_ONION_LEN);
static_assert(sizeof(struct hornet_body) == 1024);
static_assert(sizeof(struct hornet_slot) == HORNET_BLOCK_LEN);
static_assert(sizeof(struct hornet_reply_block) == 424);
static_assert(sizeof(struct hornet_sphinx_payload) == 640);
static_assert(sizeof(struct hornet_data_cell) == HORNET_CELL_LEN);
static_assert(sizeof(struct hornet_setup_cell) == HORNET_CELL_LEN);
static_assert(sizeof(struct hornet_core_out) == sizeof(struct hornet_core_back));
static_assert(sizeof(struct hornet_core_cell) == HORNET_CELL_LEN);
static_assert(sizeof(struct hornet_packet) == HORNET_PACKET_LEN);

/* Why a step refused a cell. */
enum hornet_verdict {
	HORNET_OK,
	HORNET_BAD_FS,		/* no SV opens it */
	HORNET_BAD_ACTION,
	HORNET_BAD_EXPIRY,	/* off the grid, or too far ahead */
	HORNET_EXPIRED,
	HORNET_BAD_ALPHA,
	HORNET_BAD_MAC,
};

static inline struct hornet_chdr hornet_chdr(enum hornet_cell_type type, u32 onion_key_id)
{
	return (struct hornet_chdr) {
		.version = HORNET_WIRE_VERSION,
		.type = type,
		.onion_key_id = cpu_to_be32(onion_key_id),
	};
}

static inline bool hornet_chdr_valid(const struct hornet_chdr *chdr)
{
	return chdr->version == HORNET_WIRE_VERSION && !chdr->zero[0] && !chdr->zero[1] &&
	       (chdr->type == HORNET_CELL_SETUP || chdr->type == HORNET_CELL_CORE ||
		!chdr->onion_key_id);
}

/* The expiry of a session that is set up at @now. */
static inline u32 hornet_expiry_at(u32 now)
{
	return now - now % HORNET_EXPIRY_GRID + HORNET_EXPIRY_MIN + HORNET_EXPIRY_GRID;
}

/* The checks that an FS and a slot share. The action must have just these @flags. */
static inline enum hornet_verdict hornet_check_hop(struct hornet_action action, u8 flags,
						   u32 expiry, u32 now)
{
	if (action.flags != flags || action.role < HORNET_ROLE_RELAY ||
	    action.role > HORNET_ROLE_RENDEZVOUS)
		return HORNET_BAD_ACTION;
	if (expiry <= now)
		return HORNET_EXPIRED;
	if (expiry % HORNET_EXPIRY_GRID || expiry - now > HORNET_EXPIRY_MAX)
		return HORNET_BAD_EXPIRY;
	return HORNET_OK;
}

#endif
