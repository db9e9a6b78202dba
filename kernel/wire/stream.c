// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The bodies of a circuit: the hops' layers, and the rules between its ends. */
#include "circuit.h"

struct layer_tweak {
	u8 direction;
	__be64 count;
} __packed;

void hornet_bodies_layer(const struct hornet_crypto *crypto, const struct hornet_hctr2_key *key,
			 bool undo, enum hornet_direction direction, u64 first,
			 struct hornet_body *bodies, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		struct layer_tweak tweak = { direction, cpu_to_be64(first + i) };
		u8 *body = (u8 *)&bodies[i];
		size_t len = sizeof(*bodies);

		if (undo)
			crypto->hctr2_decrypt(key, (u8 *)&tweak, sizeof(tweak), body, len);
		else
			crypto->hctr2_encrypt(key, (u8 *)&tweak, sizeof(tweak), body, len);
	}
}

int hornet_stream_key(u8 key[HORNET_KEY_LEN], const u8 handshake_key[HORNET_KEY_LEN])
{
	return hornet_hkdf(key, HORNET_KEY_LEN, "hornet-v1 circuit", handshake_key, HORNET_KEY_LEN,
			   "", 0);
}

bool hornet_stream_head_valid(const struct hornet_head *head, u64 seq, bool source)
{
	unsigned int len = be16_to_cpu(head->len);

	if (be64_to_cpu(head->seq) != seq)
		return false;
	if (head->flags || head->frag_index || head->frag_count || len > HORNET_BODY_DATA_LEN)
		return false;
	if (source && !seq)
		return head->type == HORNET_BODY_ACCEPT && !len;

	switch (head->type) {
	case HORNET_BODY_PADDING:
		return true;
	case HORNET_BODY_STREAM:
		return len;
	case HORNET_BODY_END:
	case HORNET_BODY_PING:
	case HORNET_BODY_BUSY:
		return !len;
	case HORNET_BODY_PONG:
		return len == sizeof(__be64);
	default:
		return false;
	}
}
