/* SPDX-License-Identifier: GPL-2.0 */
/* The link handshake and the end-to-end ones, as functions on bytes. */
#ifndef HORNET_COMMON_HANDSHAKE_H
#define HORNET_COMMON_HANDSHAKE_H

#include "noise.h"
#include "record.h"

#define COOKIE_LEN	16
#define MAC_LEN		16
#define PUZZLE_BITS_MAX	20

struct link_welcome {
	__be32 index;
	u8 pad[4];
	__be64 time;
} __packed;

struct handshake {
	u8 type, flags, zero[2];
	__be32 index;		/* always the initiator's */
	union {
		struct {
			u8 noise[NOISE_IK1_OVERHEAD + 16];
			u8 cookie[COOKIE_LEN];
			__be64 solution;
			u8 mac[MAC_LEN];
		} __packed initiation;
		u8 response[NOISE_OVERHEAD + sizeof(struct link_welcome)];
		struct {
			u8 echo[MAC_LEN];
			u8 cookie[COOKIE_LEN];
			u8 bits;
		} challenge;
	};
} __packed;

static_assert(sizeof(struct handshake) == HORNET_HANDSHAKE_LEN);

bool handshake_header_valid(const struct handshake *packet);
/* Fills in the index and Noise 1. The flags, cookie, solution and mac are left zero. */
bool handshake_initiate(struct noise *noise, const struct keypair *local, const u8 *remote,
			struct handshake *packet);
void handshake_mac(const struct handshake *packet, const u8 *responder, u8 mac[MAC_LEN]);
bool handshake_solved(const struct handshake *packet, unsigned int bits);
/* Afterwards noise->remote is the initiator's link key, and the keys can be split. */
bool handshake_respond(struct noise *noise, const struct keypair *local,
		       const struct handshake *initiation, const struct link_welcome *welcome,
		       struct handshake *response);

/* Decides which initiations are worth public-key work. It starts zeroed. */
struct gate {
	u8 secret[crypto_auth_hmacsha256_KEYBYTES];
	s64 second;		/* that is being counted */
	unsigned int admitted;	/* in that second */
	s64 loaded_until;	/* cookies are needed before then */
	unsigned int bits;
};

enum gate_verdict {
	GATE_DROP,
	GATE_CHALLENGE,		/* send the cookie packet */
	GATE_ADMIT,
};

enum gate_verdict gate_check(struct gate *gate, const u8 *link_key, const struct handshake *packet,
			     const union endpoint *from, s64 now, struct handshake *challenge);

/* The socket type on the wire that asks for a circuit. */
#define SESSION_STREAM	1

struct session_hello {
	u8 protocol, socket_type;
	__be16 port;
	u8 token[HORNET_TOKEN_LEN];
	u8 pad[132];
} __packed;

enum session_status {
	SESSION_ACCEPTED,
	SESSION_REFUSED,
	SESSION_BUSY,
	SESSION_UNSUPPORTED,
};

/* Why a flow fails, for a status other than SESSION_ACCEPTED. */
static inline enum hornet_reason session_reason(u8 status, bool stream)
{
	if (status == SESSION_UNSUPPORTED && stream)
		return HORNET_REASON_NO_STREAMS;
	return status == SESSION_BUSY ? HORNET_REASON_BUSY : HORNET_REASON_REFUSED;
}

#define SESSION_FLAG_KNOWN	0x01

struct session_answer {
	u8 status, flags;
	u8 pad[238];
};

static_assert(sizeof(struct session_hello) + NOISE_OVERHEAD == HORNET_NOISE1_LEN);
static_assert(sizeof(struct session_answer) + NOISE_OVERHEAD == HORNET_NOISE2_LEN);

/* What ties a Noise 1 to one setup. */
struct session_binding {
	const u8 *identity, *tag;
	u32 expiry;
};

bool session_initiate(struct noise *noise, const struct session_binding *binding,
		      const u8 *noise_key, const struct session_hello *hello, u8 *noise1);
/* Afterwards the keys can be split, and Noise 2 written. */
bool session_respond(struct noise *noise, const struct session_binding *binding,
		     const struct keypair *noise_key, const u8 *noise1,
		     struct session_hello *hello);

/* What a client tells a hidden service, through a point. */
struct introduction {
	u8 protocol, socket_type;
	__be16 port;
	u8 token[HORNET_TOKEN_LEN];
	__be32 expiry;			/* of the session: the earlier of both tunnels' */
	u8 cookie[HORNET_COOKIE_LEN];
	struct hornet_ahdr ahdr;	/* the client's inner one */
	u8 pad[224];
} __packed;

struct introduction_answer {
	u8 status, flags;
	u8 pad[606];
};

static_assert(sizeof(struct introduction) + NOISE_OVERHEAD + sizeof(__be64) == HORNET_MESSAGE_LEN);
static_assert(sizeof(struct introduction_answer) + NOISE_OVERHEAD == HORNET_MESSAGE_LEN);

/* Each direction has its own, and the handles lie as the kernel takes them. */
struct hidden_keys {
	u8 tx[HORNET_KEY_LEN], rx[HORNET_KEY_LEN];
	u8 handles[2][HORNET_HANDLE_LEN];
};

/* The solution and the handle are left zero. */
bool introduction_initiate(struct noise *noise, const u8 *service, const struct note *note,
			   const struct introduction *introduction, struct hornet_inner *inner);
bool introduction_respond(struct noise *noise, const u8 *service, const struct note *note,
			  const struct keypair *noise_key, const struct hornet_inner *inner,
			  struct introduction *introduction);
bool introduction_split(const struct noise *noise, const u8 *cookie, bool client,
			struct hidden_keys *keys);

#endif
