// SPDX-License-Identifier: GPL-2.0
/*
 * A source's layers. A relay must expand a new key for every cell, but a source
 * uses the same few for minutes. Expanded, each takes 1.4 kB, so only so many
 * sessions keep them. The others work from the raw keys, as do all sessions that
 * a stranger can cause.
 */
#include "flow.h"

#define MAX_PREPARED	256

static struct hornet_hctr2_key *prepare(const struct hornet_layers *layers)
{
	struct hornet_hctr2_key *keys;

	keys = kmalloc_array(layers->count, sizeof(*keys),
			     GFP_KERNEL | __GFP_NORETRY | __GFP_NOWARN);
	for (unsigned int i = 0; keys && i < layers->count; i++)
		hornet_hctr2_setkey(&keys[i], layers->keys[i], HORNET_KEY_LEN);
	return keys;
}

void hornet_layers_prepare(struct hornet_session *session)
{
	struct hornet_flows *flows = session->flow->flows;

	if (!session->flow->source || flows->prepared_count == MAX_PREPARED)
		return;
	session->forward_keys = prepare(&session->source->forward);
	if (!session->forward_keys)
		return;
	flows->prepared_count++;
	/* A hidden session's way back has its tunnel's layers. */
	if (!session->hidden)
		session->backward_keys = prepare(&session->source->backward);
}

void hornet_layers_undo(const struct hornet_crypto *crypto, const struct hornet_layers *layers,
			const struct hornet_hctr2_key *prepared, struct hornet_body *body)
{
	if (!prepared) {
		hornet_body_unlayer(crypto, layers, body);
		return;
	}
	for (unsigned int i = layers->count; i--;)
		crypto->hctr2_decrypt(&prepared[i], NULL, 0, (u8 *)body, sizeof(*body));
}
