// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A hop's step on a Core cell, and the payloads at its two ends. */
#include "core.h"

enum hornet_verdict hornet_core_open(const struct hornet_onion_key *key, u32 now,
				     struct hornet_core_cell *cell, struct hornet_setup_step *step)
{
	enum hornet_verdict verdict = hornet_sphinx_open(key, now, &cell->prefix, step);

	if (verdict == HORNET_OK &&
	    (step->slot.action.flags || step->slot.action.role == HORNET_ROLE_RENDEZVOUS))
		return HORNET_BAD_ACTION;
	return verdict;
}

enum hornet_verdict hornet_core_advance(const struct hornet_setup_step *step,
					struct hornet_core_cell *cell)
{
	const struct hornet_crypto *crypto = hornet_crypto_begin();

	crypto->hctr2_encrypt_once(step->keys.payload, NULL, 0, cell->payload,
				   sizeof(cell->payload));
	hornet_crypto_end(crypto);
	return hornet_sphinx_advance(step, &cell->prefix);
}

static void unlayer(const struct hornet_crypto *crypto, const struct hornet_layers *layers,
		    struct hornet_core_cell *cell)
{
	for (unsigned int i = layers->count; i--;)
		crypto->hctr2_decrypt_once(layers->keys[i], NULL, 0, cell->payload,
					   sizeof(cell->payload));
}

void hornet_core_seal(const struct hornet_crypto *crypto, const struct hornet_core_header *header,
		      struct hornet_core_cell *cell)
{
	struct hornet_core_out *out = &cell->out;
	size_t len = be16_to_cpu(out->head.len);

	cell->prefix = header->prefix;
	memset(out->zero, 0, sizeof(out->zero));
	out->zero2 = 0;
	memset(out->data + len, 0, sizeof(out->data) - len);
	unlayer(crypto, &header->layers, cell);
}

/* The source chose a block's bytes, and must not make this node send another kind of cell. */
bool hornet_core_out_valid(const struct hornet_core_out *out)
{
	struct hornet_head head = out->head;
	size_t len = be16_to_cpu(head.len);

	if (head.type == HORNET_BODY_PATH)
		head.flags &= ~HORNET_FLAG_AFRESH;
	if (out->zero2 || !hornet_core_chdr_valid(&out->reply.prefix.chdr) ||
	    !hornet_head_valid(&head, sizeof(out->data)))
		return false;
	switch (head.type) {
	case HORNET_BODY_PADDING:
	case HORNET_BODY_DATA:
		return true;
	case HORNET_BODY_PATH:
		return !len;
	case HORNET_BODY_BLOCKS:
		return len == sizeof(out->more) && hornet_core_chdr_valid(&out->more.prefix.chdr);
	default:
		return false;
	}
}

void hornet_core_reply_seal(const struct hornet_crypto *crypto,
			    const struct hornet_reply_block *block, struct hornet_core_cell *cell)
{
	struct hornet_core_back *back = &cell->back;
	size_t len = be16_to_cpu(back->head.len);

	cell->prefix = block->prefix;
	memset(back->zero, 0, sizeof(back->zero));
	memset(back->data + len, 0, sizeof(back->data) - len);
	crypto->hctr2_encrypt_once(block->key, NULL, 0, cell->payload, sizeof(cell->payload));
}

bool hornet_core_reply_open(const struct hornet_crypto *crypto,
			    const struct hornet_core_block *block, struct hornet_core_cell *cell)
{
	unlayer(crypto, &block->layers, cell);
	crypto->hctr2_decrypt_once(block->reply.key, NULL, 0, cell->payload, sizeof(cell->payload));
	return hornet_is_zero(cell->back.zero, sizeof(cell->back.zero));
}

bool hornet_core_back_valid(const struct hornet_core_back *back)
{
	struct hornet_head head = back->head;
	size_t len = be16_to_cpu(head.len);

	/* They count the blocks that are wanted, and any number will do. */
	head.flags = 0;
	if (!hornet_head_valid(&head, sizeof(back->data)))
		return false;
	switch (head.type) {
	case HORNET_BODY_PADDING:
	case HORNET_BODY_DATA:
		return true;
	case HORNET_BODY_ACK:
		return !len;
	case HORNET_BODY_CLOSE:
		return len == sizeof(__be64);
	default:
		return false;
	}
}
