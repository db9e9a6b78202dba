// SPDX-License-Identifier: GPL-2.0
/* Listings and differences, and whatever a majority of lying authorities could sign. */
#include "common/directory.h"
#include "documents.h"

#define RELAYS	2

static struct descriptor_blob blobs[RELAYS];
static struct signing_key authority;
static struct charter charter;
static struct listing base, next;
static struct error err;

int LLVMFuzzerInitialize(int *argc __always_unused, char ***argv __always_unused)
{
	static const u8 key[KEY_LEN] = { 1 };
	struct entry entries[] = {
		{}, {}, { .kind = ENTRY_MEMBER, .key = key }, { .kind = ENTRY_REVOKED, .key = key },
	};

	forge_start();
	authority = forge_key(FORGE_AUTHORITY, 0);
	forge_charter(&charter, 1);
	charter.closed = true;
	forge_sign_charter(&charter);
	for (int i = 0; i < RELAYS; i++) {
		forge_relay(&blobs[i], i, FORGE_NOW);
		entries[i] = forge_entry(&blobs[i], 100);
	}
	/* From one to the other an entry goes, one comes, and one is reweighed. */
	forge_listing(&base, LISTING_CONSENSUS, &charter, entries, 3, FORGE_NOW - 1, 1);
	entries[1].weight++;
	forge_listing(&next, LISTING_CONSENSUS, &charter, entries + 1, 3, FORGE_NOW, 1);
	return 0;
}

static void require_reads_back(const struct listing *listing, const struct listing *from)
{
	struct bytes sent = forge_bytes(listing, from);
	struct listing read;

	require(!listing_read(&read, from, sent.data, sent.len, &err));
	require(read.entries.len == listing->entries.len &&
		!memcmp(read.entries.data, listing->entries.data, read.entries.len));
	listing_free(&read);
	bytes_free(&sent);
}

static void try_unsigned(const u8 *bytes, size_t len, const struct listing *from)
{
	u8 *copy = exactly(bytes, len);
	struct listing read;

	if (!listing_read(&read, from, copy, len, &err))
		require(!memcmp(read.head.digest, next.head.digest, DIGEST_LEN) ||
			!read.endorsement_count);
	listing_free(&read);
	free(copy);
}

/* It lasts from input to input, as a daemon's does, which spares most checks of signatures. */
static void load(const struct network *network)
{
	const struct listing *votes[] = { &network->consensus, &base, &next };
	static struct directory directory;
	struct listing counted = {};

	require_reads_back(&network->consensus, &base);
	require_reads_back(&base, &network->consensus);
	require(!directory_load(&directory, NULL, network, NULL, &err));
	for (size_t i = 0; i < directory.count; i++) {
		const struct descriptor *node = &directory.nodes[i];

		require(descriptor_is(node, forge_entry(&blobs[0], 0).key) ||
			descriptor_is(node, forge_entry(&blobs[1], 0).key));
		require(directory_find_node_id(&directory, node->node_id) == node &&
			directory_admits(&directory, node->node_id));
	}
	require(!listing_tally(&counted, &charter, FORGE_NOW, votes, ARRAY_SIZE(votes), &err));
	require_reads_back(&counted, NULL);
	listing_free(&counted);
}

static void try_signed(struct input *input)
{
	struct listing listing = { .endorsement_count = 1 };
	static struct network network;
	struct bytes sent = {};

	bytes_add(&listing.entries, base.entries.data, base.entries.len);
	edit(input, &listing.entries);
	if (!listing_close(&listing, LISTING_CONSENSUS, charter.network, FORGE_NOW, &err)) {
		damage(input, &listing.head, sizeof(listing.head));
		listing_sign(&listing, &authority, listing.endorsements);
		/* Not listing_write(), which would leave out what it cannot read. */
		bytes_add(&sent, &listing.head, sizeof(listing.head));
		bytes_add(&sent, "\1", 1);
		bytes_add(&sent, listing.endorsements, sizeof(*listing.endorsements));
		bytes_add(&sent, listing.entries.data, listing.entries.len);
		network.charter = charter;
		if (network_update(&network, sent.data, sent.len, false, FORGE_NOW, &err) > 0)
			load(&network);
	}
	network_free(&network);
	listing_free(&listing);
	bytes_free(&sent);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct bytes differences = forge_bytes(&next, &base);
	struct input input = { data, size };

	try_unsigned(data, size, size % 2 ? &base : NULL);
	if (take_below(&input, 2)) {
		edit(&input, &differences);
		try_unsigned(differences.data, differences.len, &base);
	} else {
		try_signed(&input);
	}
	bytes_free(&differences);
	return 0;
}
