// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The two ends of a setup, and the headers of Core cells. */
#include "core.h"
#include "onion.h"

/* All that a reply key expands to. */
struct reply_keys {
	u8 cipher[HORNET_KEY_LEN];
	struct hornet_fs_payload padding;
};

static int reply_keys_derive(struct reply_keys *keys, const struct hornet_reply_block *reply)
{
	return hornet_hkdf(keys, sizeof(*keys), "hornet-v1 reply", reply->key, sizeof(reply->key),
			   "", 0);
}

/* X25519 clamps its scalar, so blinding factors cannot be multiplied together first. */
static bool blind(u8 *point, const struct hornet_hop_keys *keys, unsigned int count)
{
	u8 next[HORNET_X25519_LEN];
	bool ok = true;

	for (unsigned int i = 0; ok && i < count; i++) {
		ok = hornet_x25519(next, keys[i].blind, point);
		memcpy(point, next, sizeof(next));
	}
	memzero_explicit(next, sizeof(next));
	return ok;
}

/* Derive the keys of @count hops from a new scalar, the first alpha, and the one after the last. */
static int agree(const struct hornet_hop *hops, unsigned int count, struct hornet_hop_keys *keys,
		 u8 *first_alpha, u8 *alpha)
{
	u8 scalar[HORNET_X25519_LEN], shared[HORNET_X25519_LEN];
	bool ok;

	get_random_bytes(scalar, sizeof(scalar));
	ok = hornet_x25519_public(first_alpha, scalar);
	memcpy(alpha, first_alpha, HORNET_X25519_LEN);

	for (unsigned int i = 0; ok && i < count; i++)
		ok = hornet_x25519(shared, scalar, hops[i].onion_public) &&
		     blind(shared, keys, i) &&
		     !hornet_hop_keys_derive(&keys[i], shared, alpha, hops[i].onion_public) &&
		     blind(alpha, &keys[i], 1);

	memzero_explicit(scalar, sizeof(scalar));
	memzero_explicit(shared, sizeof(shared));
	return ok ? 0 : -EINVAL;
}

/* Fill in what is known of hop @i's slot, leaving the rest of it random. */
static void fill_slot(struct hornet_slot *slot, const struct hornet_path *path, unsigned int i,
		      u32 expiry)
{
	bool last = i + 1 == path->count;

	slot->expiry = cpu_to_be32(expiry);
	slot->action.flags = path->circuit ? HORNET_FLAG_CIRCUIT : 0;
	if (last)
		slot->action.role = path->point ? HORNET_ROLE_RENDEZVOUS : HORNET_ROLE_DELIVER;
	else
		slot->action.role = HORNET_ROLE_RELAY;
	memset(slot->zero, 0, sizeof(slot->zero));
	if (!last)
		memcpy(slot->next_node, path->hops[i + 1].node_id, HORNET_NODE_ID_LEN);
}

/*
 * Make the header that takes a cell through the first @count hops of @path.
 * @after gets what the last of them sends on, if it is a relay.
 */
static int create_header(enum hornet_cell_type type, const struct hornet_path *path,
			 unsigned int count, u32 expiry, struct hornet_hop_keys *keys,
			 struct hornet_setup_prefix *prefix, struct hornet_setup_prefix *after)
{
	struct hornet_sphinx_header *header = &prefix->header;
	struct hornet_slot *slot = (void *)header->beta;
	const size_t rest = HORNET_ONION_LEN - HORNET_BLOCK_LEN;
	const struct hornet_crypto *crypto;
	u8 tail[HORNET_BLOCK_LEN];
	int err;

	err = agree(path->hops, count, keys, header->alpha, after->header.alpha);
	if (err)
		return err;

	crypto = hornet_crypto_begin();
	hornet_onion_innermost(crypto, keys->header, sizeof(*keys), count, header->beta,
			       HORNET_ONION_LEN);
	after->chdr = hornet_chdr(type, be32_to_cpu(slot->next_onion_key_id));
	memcpy(after->header.gamma, slot->next_gamma, HORNET_TAG_LEN);
	memcpy(after->header.beta, header->beta + HORNET_BLOCK_LEN, rest);

	for (unsigned int i = count; i--;) {
		bool innermost = i + 1 == count;

		if (!innermost) {
			memmove(header->beta + HORNET_BLOCK_LEN, header->beta, rest);
			slot->next_onion_key_id = prefix->chdr.onion_key_id;
			memcpy(slot->next_gamma, header->gamma, HORNET_TAG_LEN);
		}
		fill_slot(slot, path, i, expiry);
		prefix->chdr = hornet_chdr(type, path->hops[i].onion_key_id);
		crypto->gcm_seal_once(keys[i].header, (u8 *)&prefix->chdr, sizeof(prefix->chdr),
				      header->beta, HORNET_ONION_LEN, header->gamma, tail,
				      sizeof(tail));
		if (innermost)
			memcpy(after->header.beta + rest, tail, sizeof(tail));
	}
	hornet_crypto_end(crypto);
	return 0;
}

static bool path_valid(const struct hornet_path *path)
{
	return path->count >= 2 && path->count <= HORNET_MAX_HOPS;
}

int hornet_setup_create(struct hornet_setup *setup, const struct hornet_path *forward,
			const struct hornet_path *backward, u32 expiry)
{
	unsigned int relays = backward->count - 1;
	struct hornet_setup_prefix unused;
	int err;

	if (!path_valid(forward) || !path_valid(backward))
		return -EINVAL;

	err = create_header(HORNET_CELL_SETUP, forward, forward->count, expiry, setup->forward,
			    &setup->prefix, &unused);
	if (!err)
		err = create_header(HORNET_CELL_SETUP, backward, relays, expiry, setup->backward,
				    &setup->reply.prefix, &setup->expected);
	if (err) {
		memzero_explicit(setup, sizeof(*setup));
		return err;
	}

	setup->circuit = forward->circuit;
	setup->forward_count = forward->count;
	setup->backward_count = backward->count;
	get_random_bytes(&setup->backward[relays], sizeof(setup->backward[relays]));
	get_random_bytes(&setup->padding, sizeof(setup->padding));
	get_random_bytes(setup->reply.key, sizeof(setup->reply.key));
	memcpy(setup->reply.first_hop, backward->hops[0].node_id, HORNET_NODE_ID_LEN);
	return 0;
}

static void unlayer(const struct hornet_crypto *crypto, const struct hornet_hop_keys *keys,
		    unsigned int count, struct hornet_sphinx_payload *payload)
{
	for (unsigned int i = count; i--;)
		crypto->hctr2_decrypt_once(keys[i].payload, NULL, 0, (u8 *)payload,
					   sizeof(*payload));
}

void hornet_setup_cell(const struct hornet_setup *setup, const u8 noise1[HORNET_NOISE1_LEN],
		       struct hornet_setup_cell *cell)
{
	const struct hornet_crypto *crypto;

	cell->prefix = setup->prefix;
	cell->fs_payload = setup->padding;
	memset(cell->payload.zero, 0, sizeof(cell->payload.zero));
	cell->payload.out.reply = setup->reply;
	memcpy(cell->payload.out.noise1, noise1, HORNET_NOISE1_LEN);

	crypto = hornet_crypto_begin();
	unlayer(crypto, setup->forward, setup->forward_count, &cell->payload);
	hornet_crypto_end(crypto);
}

int hornet_setup_reply(const struct hornet_reply_block *reply,
		       const struct hornet_fs_payload *forward, const u8 noise2[HORNET_NOISE2_LEN],
		       struct hornet_setup_cell *cell)
{
	const struct hornet_crypto *crypto;
	struct reply_keys keys;
	int err;

	/* The source chose these bytes, and must not make this node send another kind of cell. */
	if (reply->prefix.chdr.type != HORNET_CELL_SETUP || !hornet_chdr_valid(&reply->prefix.chdr))
		return -EBADMSG;
	err = reply_keys_derive(&keys, reply);
	if (err)
		return err;

	cell->prefix = reply->prefix;
	cell->fs_payload = keys.padding;
	memset(cell->payload.zero, 0, sizeof(cell->payload.zero));
	cell->payload.back.forward = *forward;
	memcpy(cell->payload.back.noise2, noise2, HORNET_NOISE2_LEN);

	crypto = hornet_crypto_begin();
	crypto->hctr2_encrypt_once(keys.cipher, NULL, 0, (u8 *)&cell->payload,
				   sizeof(cell->payload));
	hornet_crypto_end(crypto);
	memzero_explicit(&keys, sizeof(keys));
	return 0;
}

static bool open_reply(const struct hornet_setup *setup, const struct reply_keys *keys,
		       const struct hornet_sealed_fs *own_fs, struct hornet_setup_cell *cell,
		       struct hornet_routes *routes)
{
	struct hornet_sealed_fs forward[HORNET_MAX_HOPS], backward[HORNET_MAX_HOPS];
	const struct hornet_crypto *crypto = hornet_crypto_begin();
	struct hornet_sphinx_payload *payload = &cell->payload;
	unsigned int relays = setup->backward_count - 1;
	bool ok;

	ok = !crypto_memneq(&cell->prefix, &setup->expected, sizeof(cell->prefix));
	unlayer(crypto, setup->backward, relays, payload);
	crypto->hctr2_decrypt_once(keys->cipher, NULL, 0, (u8 *)payload, sizeof(*payload));
	ok &= hornet_is_zero(payload->zero, sizeof(payload->zero));

	/* A hop that adds an FS must follow every relay, or the last could tell it is last. */
	hornet_fs_add(crypto, setup->backward[relays].fs_payload, own_fs, &cell->fs_payload);
	ok &= hornet_fs_retrieve(crypto, setup->backward, setup->backward_count, &keys->padding,
				 &cell->fs_payload, backward);
	ok &= hornet_fs_retrieve(crypto, setup->forward, setup->forward_count, &setup->padding,
				 &payload->back.forward, forward);
	if (ok) {
		if (setup->circuit)
			hornet_opening_create(crypto, setup->forward, forward, setup->forward_count,
					      &routes->forward_ahdr, &routes->forward);
		else
			hornet_ahdr_create(crypto, setup->forward, forward, setup->forward_count,
					   &routes->forward_ahdr, &routes->forward);
		hornet_ahdr_create(crypto, setup->backward, backward, setup->backward_count,
				   &routes->backward_ahdr, &routes->backward);
	}
	hornet_crypto_end(crypto);
	return ok;
}

int hornet_setup_finish(struct hornet_setup *setup, const struct hornet_setup_cell *cell,
			const struct hornet_sealed_fs *own_fs, struct hornet_routes *routes,
			u8 noise2[HORNET_NOISE2_LEN])
{
	struct hornet_setup_cell reply = *cell;
	struct reply_keys keys;
	int err;

	err = setup->backward_count ? reply_keys_derive(&keys, &setup->reply) : -EALREADY;
	if (!err && !open_reply(setup, &keys, own_fs, &reply, routes))
		err = -EBADMSG;
	if (!err)
		memcpy(noise2, reply.payload.back.noise2, HORNET_NOISE2_LEN);

	/* With the keys gone, nothing can make a second AHDR from them. */
	memzero_explicit(setup, sizeof(*setup));
	memzero_explicit(&keys, sizeof(keys));
	memzero_explicit(&reply, sizeof(reply));
	return err;
}

static int create_core(const struct hornet_path *path, unsigned int count, u32 expiry,
		       struct hornet_layers *layers, struct hornet_setup_prefix *prefix,
		       struct hornet_setup_prefix *after)
{
	struct hornet_hop_keys keys[HORNET_MAX_HOPS];
	int err;

	if (!path_valid(path) || path->circuit || path->point)
		return -EINVAL;
	err = create_header(HORNET_CELL_CORE, path, count, expiry, keys, prefix, after);
	for (layers->count = 0; !err && layers->count < count; layers->count++)
		memcpy(layers->keys[layers->count], keys[layers->count].payload, HORNET_KEY_LEN);
	memzero_explicit(keys, sizeof(keys));
	return err;
}

int hornet_core_header_create(struct hornet_core_header *header, const struct hornet_path *path,
			      u32 expiry)
{
	struct hornet_setup_prefix unused;

	return create_core(path, path->count, expiry, &header->layers, &header->prefix, &unused);
}

int hornet_core_block_create(struct hornet_core_block *block, const struct hornet_path *path,
			     u32 expiry)
{
	int err = create_core(path, path->count - 1, expiry, &block->layers, &block->reply.prefix,
			      &block->expected);

	get_random_bytes(block->reply.key, sizeof(block->reply.key));
	memcpy(block->reply.first_hop, path->hops[0].node_id, HORNET_NODE_ID_LEN);
	return err;
}
