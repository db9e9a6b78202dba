/* SPDX-License-Identifier: GPL-2.0 */
/* The handshake of a flow with one-time addresses, as functions on bytes. */
#ifndef HORNET_COMMON_OTA_HANDSHAKE_H
#define HORNET_COMMON_OTA_HANDSHAKE_H

#include "noise.h"
#include "ota_certificate.h"

#define OTA_HELLO_ADDRESSES	18

#define OTA_FLAG_PADDED		0x01
#define OTA_FLAG_CERTIFICATE	0x02	/* in a hello */
#define OTA_FLAG_KNOWN		0x02	/* in an answer */

struct ota_hello {
	u8 flags, pad;
	__be16 port;
	u8 token[HORNET_TOKEN_LEN];
	__be64 time;
	struct ota_certificate certificate;
	struct hornet_ota_address addresses[OTA_HELLO_ADDRESSES];	/* the first is for Noise 2 */
	u8 pad2[24];
} __packed;

enum ota_status {
	OTA_ACCEPTED,
	OTA_REFUSED,
	OTA_BUSY,
	OTA_UNCERTIFIED = 4,
	OTA_WRONG_TIME,
};

struct ota_answer {
	u8 status, flags, pad[2];
	struct hornet_ota_address addresses[HORNET_OTA_BUNDLE];
} __packed;

/* Either Noise message, as a host and its router exchange it. */
struct ota_handshake {
	struct hornet_access_packet packet;
	u8 noise[HORNET_OTA_PAYLOAD_MAX];
} __packed;

static_assert(sizeof(struct ota_hello) + NOISE_OVERHEAD == HORNET_OTA_PAYLOAD_MAX);
static_assert(sizeof(struct ota_answer) + NOISE_OVERHEAD == HORNET_OTA_PAYLOAD_MAX);

/* Fills in the destination and Noise 1. */
bool ota_initiate(struct noise *noise, const u8 *identity, const struct ota_certificate *listener,
		  const struct keypair *ephemeral, const struct ota_hello *hello,
		  struct ota_handshake *message);
/* Afterwards the keys can be split, and Noise 2 written. */
bool ota_respond(struct noise *noise, const u8 *identity, const struct keypair *key,
		 const struct ota_handshake *message, struct ota_hello *hello);
/* Whether the hello that @noise has read shows a certificate, for itself, from a trusted AS. */
bool ota_hello_is_certified(const struct ota_hello *hello, const struct noise *noise,
			    const struct ota_anchors *anchors, s64 now);
/* Why a flow fails after this answer from @listener, if it does. */
enum hornet_reason ota_answer_reason(const struct ota_answer *answer,
				     const struct ota_certificate *listener);

#endif
