// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The end-to-end layer, and the source's undoing of the hops' layers. */
#include "wire.h"

void hornet_body_seal(const struct hornet_crypto *crypto, const u8 key[HORNET_KEY_LEN],
		      const struct hornet_head *head, struct hornet_body *body)
{
	size_t len = be16_to_cpu(head->len);

	memset(body->zero, 0, sizeof(body->zero));
	body->head = *head;
	memset(body->data + len, 0, sizeof(body->data) - len);
	crypto->hctr2_encrypt_once(key, NULL, 0, (u8 *)body, sizeof(*body));
}

bool hornet_body_open(const struct hornet_crypto *crypto, const u8 key[HORNET_KEY_LEN],
		      struct hornet_body *body)
{
	crypto->hctr2_decrypt_once(key, NULL, 0, (u8 *)body, sizeof(*body));
	return hornet_is_zero(body->zero, sizeof(body->zero));
}

bool hornet_head_valid(const struct hornet_head *head, unsigned int payload_len)
{
	unsigned int index = be16_to_cpu(head->frag_index);
	unsigned int count = be16_to_cpu(head->frag_count);
	unsigned int len = be16_to_cpu(head->len);
	u64 seq = be64_to_cpu(head->seq);

	/* The top bit stays clear, so that sums of sequence numbers never wrap. */
	if (head->flags || len > payload_len || seq >> 63)
		return false;
	if (head->type != HORNET_BODY_DATA)
		return !index && !count;
	if (index >= count || index > seq || (count - 1) * payload_len >= HORNET_JOINED_MAX)
		return false;
	if (index + 1 < count)
		return len == payload_len;
	return (len || !index) && index * payload_len + len <= HORNET_JOINED_MAX;
}

void hornet_body_unlayer(const struct hornet_crypto *crypto, const struct hornet_layers *layers,
			 struct hornet_body *body)
{
	for (unsigned int i = layers->count; i--;)
		crypto->hctr2_decrypt_once(layers->keys[i], NULL, 0, (u8 *)body, sizeof(*body));
}
