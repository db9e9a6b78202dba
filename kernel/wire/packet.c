// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The link layer's sealing. */
#include "circuit.h"

/* lane 1 | zero 3 | counter 8 */
struct packet_nonce {
	__be64 start;
	__be32 end;
} __packed;

static_assert(sizeof(struct packet_nonce) == HORNET_NONCE_LEN);
static_assert(offsetof(struct hornet_packet, cell) == AES_BLOCK_SIZE &&
	      offsetof(struct hornet_packet, tag) == AES_BLOCK_SIZE + HORNET_SEALED_LEN);

/* In the words that a back end loads: a load that spans several stores would stall it. */
static struct packet_nonce packet_nonce(const struct hornet_packet_header *header)
{
	u64 counter = be64_to_cpu(header->counter);

	return (struct packet_nonce) {
		.start = cpu_to_be64((u64)header->lane << 56 | counter >> 32),
		.end = cpu_to_be32((u32)counter),
	};
}

void hornet_packets_seal(const struct hornet_crypto *crypto, const struct hornet_packet_job *jobs,
			 unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		struct hornet_packet *packet = jobs[i].packet;
		struct packet_nonce nonce = packet_nonce(&packet->header);

		crypto->gcm_seal_packet(jobs[i].key, (u8 *)&nonce, (u8 *)packet);
	}
}

void hornet_packets_open(const struct hornet_crypto *crypto, struct hornet_packet_job *jobs,
			 unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		struct hornet_packet *packet = jobs[i].packet;
		struct packet_nonce nonce = packet_nonce(&packet->header);

		jobs[i].ok = crypto->gcm_open_packet(jobs[i].key, (u8 *)&nonce, (u8 *)packet);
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
