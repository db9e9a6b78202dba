// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The link layer's sealing. */
#include "circuit.h"

struct packet_nonce {
	u8 lane;
	u8 zero[3];
	__be64 counter;
} __packed;

static_assert(sizeof(struct packet_nonce) == HORNET_NONCE_LEN);

static struct packet_nonce packet_nonce(const struct hornet_packet_header *header)
{
	return (struct packet_nonce) {
		.lane = header->lane,
		.counter = header->counter,
	};
}

void hornet_packets_seal(const struct hornet_crypto *crypto, const struct hornet_packet_job *jobs,
			 unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		struct hornet_packet *packet = jobs[i].packet;
		struct packet_nonce nonce = packet_nonce(&packet->header);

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
		struct packet_nonce nonce = packet_nonce(&packet->header);

		jobs[i].ok = crypto->gcm_open(jobs[i].key, (u8 *)&nonce, (u8 *)&packet->header,
					      sizeof(packet->header), (u8 *)&packet->cell,
					      sizeof(packet->cell), packet->tag);
	}
}

void hornet_frame_seal(const struct hornet_crypto *crypto, const struct hornet_gcm_key *key,
		       struct hornet_frame *frame)
{
	struct packet_nonce nonce = packet_nonce(&frame->header);

	crypto->gcm_seal(key, (u8 *)&nonce, (u8 *)&frame->header, sizeof(frame->header),
			 (u8 *)&frame->content, sizeof(frame->content), frame->tag);
}

bool hornet_frame_open(const struct hornet_crypto *crypto, const struct hornet_gcm_key *key,
		       struct hornet_frame *frame)
{
	struct packet_nonce nonce = packet_nonce(&frame->header);
	struct hornet_frame_content *content = &frame->content;

	return crypto->gcm_open(key, (u8 *)&nonce, (u8 *)&frame->header, sizeof(frame->header),
				(u8 *)content, sizeof(*content), frame->tag) &&
	       !content->zero[0] && !content->zero[1] && !content->zero2;
}
