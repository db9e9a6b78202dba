// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "rendezvous.h"

#ifdef __KERNEL__
#include <crypto/sha2.h>
#else
#define sha256(data, len, out)	crypto_hash_sha256(out, data, len)
#endif

void hornet_inner_seal(const struct hornet_crypto *crypto, const u8 key[HORNET_KEY_LEN],
		       const struct hornet_head *head, struct hornet_body *body)
{
	size_t len = be16_to_cpu(head->len);

	memset(body->zero, 0, sizeof(body->zero));
	body->head = *head;
	memset(body->data + len, 0, HORNET_INNER_DATA_LEN - len);
	crypto->hctr2_encrypt_once(key, NULL, 0, (u8 *)body, HORNET_MESSAGE_LEN);
}

bool hornet_inner_open(const struct hornet_crypto *crypto, const u8 key[HORNET_KEY_LEN],
		       struct hornet_body *body)
{
	crypto->hctr2_decrypt_once(key, NULL, 0, (u8 *)body, HORNET_MESSAGE_LEN);
	return hornet_is_zero(body->zero, sizeof(body->zero));
}

void hornet_nest(struct hornet_body *body, const struct hornet_ahdr *far,
		 const u8 handle[HORNET_HANDLE_LEN])
{
	struct hornet_nested *nested = (void *)body;

	memmove(nested->inner.message, body, HORNET_MESSAGE_LEN);
	memcpy(nested->inner.handle, handle, HORNET_HANDLE_LEN);
	memset(nested->zero, 0, sizeof(nested->zero));
	nested->ahdr = *far;
}

bool hornet_unnest(struct hornet_data_cell *cell)
{
	struct hornet_nested *nested = (void *)&cell->body;
	u8 *body = (u8 *)&cell->body;

	if (!hornet_is_zero(nested->zero, sizeof(nested->zero)))
		return false;
	cell->ahdr = nested->ahdr;
	memmove(body, &nested->inner, sizeof(nested->inner));
	get_random_bytes(body + sizeof(nested->inner), sizeof(*nested) - sizeof(nested->inner));
	return true;
}

/* The solution covers the bytes by which the point knows a replay, so it pays for one cell. */
bool hornet_introduction_paid(const struct hornet_inner *inner, const u8 gamma[HORNET_TAG_LEN],
			      unsigned int bits)
{
	struct hornet_puzzle puzzle = { .solution = inner->introduction.solution };
	u8 hash[32];

	if (!bits)
		return true;
	memcpy(puzzle.gamma, gamma, sizeof(puzzle.gamma));
	memcpy(puzzle.ephemeral, inner->introduction.ephemeral, sizeof(puzzle.ephemeral));
	sha256((const u8 *)&puzzle, sizeof(puzzle), hash);
	return !(get_unaligned_be64(hash) >> (64 - bits));
}
