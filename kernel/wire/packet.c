// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The link layer's sealing. */
#include "wire.h"

struct packet_nonce {
	u8 lane;
	u8 zero[3];
	__be64 counter;
} __packed;

static_assert(sizeof(struct packet_nonce) == HORNET_NONCE_LEN);

static struct packet_nonce packet_nonce(const struct hornet_packet *packet)
{
	return (struct packet_nonce) {
		.lane = packet->header.lane,
		.counter = packet->header.counter,
	};
}

void hornet_packets_seal(const struct hornet_crypto *crypto, const struct hornet_packet_job *jobs,
			 unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		struct hornet_packet *packet = jobs[i].packet;
		struct packet_nonce nonce = packet_nonce(packet);

		crypto->gcm_seal(jobs[i].key, (u8 *)&nonce, (u8 *)&packet->header,
				 sizeof(packet->header), (u8 *)&packet->cell, sizeof(packet->cell),
				 packet->tag);
	}
}

void hornet_packets_open(const struct hornet_crypto *crypto, struct hornet_packet_job *jobs,
			 unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		struct hornet_packet *packet = jobs[i].packet;
		struct packet_nonce nonce = packet_nonce(packet);

		jobs[i].ok = crypto->gcm_open(jobs[i].key, (u8 *)&nonce, (u8 *)&packet->header,
					      sizeof(packet->header), (u8 *)&packet->cell,
					      sizeof(packet->cell), packet->tag);
	}
}
