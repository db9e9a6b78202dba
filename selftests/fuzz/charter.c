// SPDX-License-Identifier: GPL-2.0
/* Charters, with seats, offers, revoked keys and claims. */
#include "documents.h"

#define HEAD_LEN	44
#define OFFERS		2

static struct signing_key network, invitations[OFFERS];
static struct charter genuine, charter;

int LLVMFuzzerInitialize(int *argc __always_unused, char ***argv __always_unused)
{
	struct error err;

	forge_start();
	network = forge_key(FORGE_NETWORK, 0);
	forge_charter(&genuine, 3);
	for (int i = 0; i < OFFERS; i++) {
		invitations[i] = forge_key(FORGE_OTHER, i);
		memcpy(genuine.offers[genuine.offer_count++].key, invitations[i].public, KEY_LEN);
		require(!charter_revoke(&genuine, forged(FORGE_NODE, i)->public, &err));
	}
	forge_sign_charter(&genuine);
	return 0;
}

static void try(const u8 *bytes, size_t len)
{
	u8 *copy = exactly(bytes, len);
	struct error err;
	int ret = charter_parse(&charter, copy, len, &err);

	free(copy);
	if (ret)
		return;
	require(charter.seat_count && charter.seat_count + charter.offer_count <= SEATS_MAX);
	require(charter_age(&charter, &genuine) != CHARTER_NEWER ||
		charter_age(&genuine, &charter) == CHARTER_OLDER);
	for (unsigned int i = 0; i < charter.seat_count; i++) {
		const struct seat *seat = &charter.seats[i];

		require(charter_seat(&charter, seat->key) == seat &&
			charter_seat(&charter, seat->identity) == seat &&
			!charter_revokes(&charter, seat->key) && *seat_text(seat).s != '?');
	}
	/* What was understood can be signed again. */
	require(!charter_sign(&charter, &network, &err));
}

/* Often with a key that the charter already has. */
static void add_claim(struct input *input, struct bytes *document)
{
	const struct signing_key *invitation = &invitations[take_below(input, OFFERS)];
	unsigned int number = take_below(input, 8);
	struct {
		struct seat seat;
		u8 offer[KEY_LEN], signature[SIGNATURE_LEN];
	} __packed claim = { .seat = genuine.seats[number % 3] };

	claim.seat.key[0] ^= number & 6;
	claim.seat.identity[0] ^= number & 5;
	damage(input, &claim.seat, sizeof(claim.seat));
	memcpy(claim.offer, invitation->public, KEY_LEN);
	record_sign(&claim, "hornet-v1 seat", invitation->secret);
	bytes_add(document, &claim, sizeof(claim));
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct input input = { data, size };
	struct bytes document = {};
	u8 digest[DIGEST_LEN];

	try(data, size);
	bytes_add(&document, genuine.bytes, genuine.len - SIGNATURE_LEN);
	edit(&input, &document);
	/* Let the counts decide the length. */
	if (document.len >= HEAD_LEN && take_below(&input, 2)) {
		const u8 *head = document.data;
		size_t len = HEAD_LEN + head[2] * sizeof(struct seat) +
			     head[3] * sizeof(struct seat_offer) + (size_t)head[7] * KEY_LEN;
		size_t more = len - MIN(len, document.len);

		take(&input, bytes_grow(&document, more), more);
		document.len = len;
	}
	crypto_hash_sha256(digest, document.data, document.len);
	signature_make(bytes_grow(&document, SIGNATURE_LEN), "hornet-v1 charter", digest,
		       sizeof(digest), network.secret);
	for (unsigned int claims = take_below(&input, 4); claims; claims--)
		add_claim(&input, &document);
	try(document.data, document.len);
	bytes_free(&document);
	return 0;
}
