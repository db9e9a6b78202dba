// SPDX-License-Identifier: GPL-2.0
/* Listings, their differences, the count of votes, and what a node makes of a consensus. */
#include <unistd.h>

#include "common/directory.h"
#include "forge.h"
#include "kselftest_harness.h"

#define NOW	FORGE_NOW
#define KEYS	24
#define ALL	7

static struct charter charter;
static struct network node;
static struct error err;

FIXTURE(net) {
	struct directory directory;
	struct folder folder;
};

/* A node that has joined a network of three authorities. */
FIXTURE_SETUP(net)
{
	char path[] = "/tmp/listing_test.XXXXXX";

	forge_start();
	forge_charter(&charter, 3);
	node.charter = charter;
	memset(self, 0, sizeof(*self));
	ASSERT_NE(NULL, mkdtemp(path));
	ASSERT_EQ(0, folder_open(&self->folder, path, &err));
}

static void remove_file(const char *name, void *folder)
{
	unlinkat(((struct folder *)folder)->fd, name, 0);
}

FIXTURE_TEARDOWN(net)
{
	folder_walk(&self->folder, DESCRIPTOR_SUFFIX, remove_file, &self->folder, &err);
	remove_file(CHARTER_FILE, &self->folder);
	remove_file(CONSENSUS_FILE, &self->folder);
	rmdir(self->folder.path);
	directory_free(&self->directory);
}

/* Of a kind that a node passes over. Its value is the first @len letters. */
static struct entry plain(u8 key, size_t len, u32 weight)
{
	static u8 keys[256][KEY_LEN];

	keys[key][KEY_LEN - 1] = key;
	return (struct entry) { 200 + key % 2, keys[key], (const u8 *)"abcdefgh", weight, len };
}

/* Few values, so that two of these often agree. */
static void draw(struct listing *listing, s64 time)
{
	struct entry entries[KEYS];
	size_t count = 0;

	for (int key = 0; key < KEYS; key++)
		if (random_below(4))
			entries[count++] = plain(key, random_below(3), random_below(3));
	forge_listing(listing, LISTING_CONSENSUS, &charter, entries, count, time, 0);
}

static bool same_entries(const struct listing *a, const struct listing *b)
{
	return a->entries.len == b->entries.len &&
	       !memcmp(a->entries.data, b->entries.data, a->entries.len);
}

TEST_F(net, random_differences_read_back)
{
	struct listing old = {}, new, read;

	for (int i = 0; i < 2000; i++) {
		struct bytes sent;

		draw(&new, NOW + i);
		sent = forge_bytes(&new, &old);
		ASSERT_EQ(0, listing_read(&read, &old, sent.data, sent.len, &err));
		ASSERT_TRUE(same_entries(&read, &new));
		ASSERT_EQ(NOW + i, listing_time(&read));
		bytes_free(&sent);
		listing_free(&new);
		listing_free(&old);
		old = read;
	}
}

/* One entry of each fate: the same, reweighed, changed, removed and added. */
static struct bytes one_of_each(struct listing *old, struct listing *new)
{
	struct entry before[] = { plain(0, 8, 1), plain(1, 8, 1), plain(2, 8, 1), plain(3, 8, 1) };
	struct entry after[] = { plain(0, 8, 1), plain(1, 8, 2), plain(2, 5, 1), plain(4, 6, 1) };

	forge_listing(old, LISTING_CONSENSUS, &charter, before, 4, NOW, 1);
	forge_listing(new, LISTING_CONSENSUS, &charter, after, 4, NOW + 1, 1);
	return forge_bytes(new, old);
}

TEST_F(net, differences_hold_only_what_changed)
{
	struct listing old, new, read;
	struct bytes sent = one_of_each(&old, &new);

	ASSERT_EQ(84U + 1 + 96, forge_bytes(&old, &old).len);
	ASSERT_EQ(84U + 1 + 96 + 4 * 39 + 5 + 6, sent.len);
	ASSERT_EQ(-EINVAL, listing_read(&read, NULL, sent.data, sent.len, &err));
	listing_add(&old, (struct entry[]) { plain(9, 1, 1) });
	ASSERT_EQ(-EBADMSG, listing_read(&read, &old, sent.data, sent.len, &err));
	ASSERT_EQ(0U, read.entries.len);
}

TEST_F(net, no_damage_leaves_other_entries_endorsed)
{
	struct listing old, new, read;
	struct bytes sent = one_of_each(&old, &new);

	for (size_t len = 0; len < sent.len; len++)
		ASSERT_GT(0, listing_read(&read, &old, sent.data, len, &err));
	for (size_t at = 0; at < sent.len; at++) {
		sent.data[at] ^= 1;
		/* The weight of a removal means nothing. */
		if (!listing_read(&read, &old, sent.data, sent.len, &err) && read.endorsement_count)
			ASSERT_TRUE(at >= 84 + 1 + 96 && same_entries(&read, &new));
		listing_free(&read);
		sent.data[at] ^= 1;
	}
}

TEST_F(net, entries_must_ascend)
{
	for (int second = 0; second <= 4; second += 2) {
		struct listing listing = {}, read;
		struct bytes sent;

		listing_add(&listing, (struct entry[]) { plain(2, 1, 0) });
		listing_add(&listing, (struct entry[]) { plain(second, 1, 0) });
		ASSERT_EQ(0, listing_close(&listing, LISTING_VOTE, charter.network, NOW, &err));
		sent = forge_bytes(&listing, NULL);
		ASSERT_EQ(second > 2 ? 0 : -EINVAL,
			  listing_read(&read, NULL, sent.data, sent.len, &err));
	}
}

static bool find(const struct listing *listing, u8 key, struct entry *found)
{
	struct entry wanted = plain(key, 0, 0);

	for_each_entry(found, listing)
		if (!entry_order(found, &wanted))
			return true;
	return false;
}

/* The highest weight that a majority gave or exceeded with this value, or -1. */
static int verdict(const struct listing *votes, unsigned int count, u8 key, size_t len)
{
	unsigned int by_weight[3] = {}, total = 0;
	struct entry entry;

	for (unsigned int i = 0; i < count; i++) {
		if (find(&votes[i], key, &entry) && entry.len == len) {
			by_weight[entry.weight]++;
			total++;
		}
	}
	if (2 * total <= charter.seat_count)
		return -1;
	return (2 * (total - by_weight[0]) > charter.seat_count) +
	       (2 * by_weight[2] > charter.seat_count);
}

TEST_F(net, the_tally_of_random_votes)
{
	unsigned int listed = 0, dropped = 0;

	for (unsigned int round = 0; round < 900; round++) {
		unsigned int seats = 1 + round % SEATS_MAX;
		unsigned int count = seats - random_below(seats - seats / 2);
		struct listing votes[SEATS_MAX], consensus = {};
		const struct listing *counted[SEATS_MAX];
		struct entry entry;

		forge_charter(&charter, seats);
		for (unsigned int i = 0; i < count; i++) {
			draw(&votes[i], NOW);
			counted[i] = &votes[i];
		}
		ASSERT_EQ(0, listing_tally(&consensus, &charter, NOW, counted, count, &err));
		for (int key = 0; key < KEYS; key++) {
			bool found = find(&consensus, key, &entry);

			for (size_t len = 0; len < 3; len++)
				ASSERT_EQ(verdict(votes, count, key, len),
					  found && entry.len == len ? (int)entry.weight : -1);
			listed += found;
			dropped += !found;
		}
		listing_free(&consensus);
		while (count--)
			listing_free(&votes[count]);
	}
	ASSERT_TRUE(listed > 100 && dropped > 100);
}

static int give(const struct listing *listing, s64 now)
{
	struct bytes sent = forge_bytes(listing, NULL);
	int ret = network_update(&node, sent.data, sent.len, false, now, &err);

	bytes_free(&sent);
	return ret;
}

/* A consensus under the present charter. The node's clock says NOW. */
static int offer(struct entry *entries, size_t count, s64 time, unsigned int signers)
{
	struct listing listing;
	int ret;

	forge_listing(&listing, LISTING_CONSENSUS, &charter, entries, count, time, signers);
	ret = give(&listing, NOW);
	listing_free(&listing);
	return ret;
}

TEST_F(net, a_consensus_needs_a_majority_of_seats)
{
	struct listing listing;

	ASSERT_EQ(-EBADMSG, offer(NULL, 0, NOW, 0));
	ASSERT_EQ(-EBADMSG, offer(NULL, 0, NOW, 0x01));
	ASSERT_EQ(-EBADMSG, offer(NULL, 0, NOW, 0xf1));

	forge_listing(&listing, LISTING_CONSENSUS, &charter, NULL, 0, NOW, 0x03);
	listing.endorsements[1].signature[0] ^= 1;
	ASSERT_EQ(-EBADMSG, give(&listing, NOW));
	listing.endorsements[1] = listing.endorsements[0];
	ASSERT_EQ(-EBADMSG, give(&listing, NOW));
	ASSERT_FALSE(network_has_consensus(&node));
	ASSERT_EQ(1, offer(NULL, 0, NOW, 0x06));

	forge_charter(&charter, 4);
	forge_sign_charter(&charter);
	ASSERT_EQ(-EBADMSG, offer(NULL, 0, NOW + 1, 0x03));
	ASSERT_EQ(3U, node.charter.seat_count);
	ASSERT_EQ(1, offer(NULL, 0, NOW + 1, 0x0b));
	ASSERT_EQ(4U, node.charter.seat_count);
}

TEST_F(net, a_vote_or_a_stranger_is_no_consensus)
{
	struct listing listing;

	forge_listing(&listing, LISTING_VOTE, &charter, NULL, 0, NOW, ALL);
	ASSERT_EQ(-EINVAL, give(&listing, NOW));
	ASSERT_EQ(0, charter_sign(&charter, forged(FORGE_NETWORK, 1), &err));
	ASSERT_EQ(-EINVAL, offer(NULL, 0, NOW, ALL));
	/* This network's name on the head, and another's charter inside. */
	memcpy(charter.network, node.charter.network, KEY_LEN);
	ASSERT_EQ(-EINVAL, offer(NULL, 0, NOW, ALL));
}

TEST_F(net, time_never_goes_back)
{
	struct entry entry = plain(0, 1, 1);

	ASSERT_EQ(-ETIME, offer(NULL, 0, NOW - 6 * HOUR, ALL));
	ASSERT_EQ(1, offer(NULL, 0, NOW - 6 * HOUR + 1, ALL));
	ASSERT_EQ(1, offer(NULL, 0, NOW, ALL));
	ASSERT_EQ(-ESTALE, offer(NULL, 0, NOW - 1, ALL));
	ASSERT_EQ(0, offer(&entry, 1, NOW, ALL));
	ASSERT_FALSE(find(&node.consensus, 0, &entry));
	ASSERT_EQ(-ETIME, offer(NULL, 0, NOW + 65 * MINUTE + 1, ALL));
	ASSERT_EQ(NOW, listing_time(&node.consensus));
	ASSERT_EQ(1, offer(NULL, 0, NOW + 65 * MINUTE, ALL));
}

TEST_F(net, the_charter_never_goes_back)
{
	forge_sign_charter(&node.charter);
	ASSERT_EQ(-ESTALE, offer(NULL, 0, NOW, ALL));

	/* Even a later charter cannot bring back a key that the node knows to be revoked. */
	ASSERT_EQ(0, charter_revoke(&node.charter, forged(FORGE_AUTHORITY, 0)->public, &err));
	forge_sign_charter(&node.charter);
	charter.serial = node.charter.serial;
	forge_sign_charter(&charter);
	ASSERT_EQ(-EBADMSG, offer(NULL, 0, NOW, 0x03));
	ASSERT_EQ(1, offer(NULL, 0, NOW, 0x06));
}

TEST_F(net, the_cache_is_checked_too)
{
	static struct network again;

	ASSERT_EQ(0, network_load(&again, &self->folder, &err));
	ASSERT_FALSE(network_joined(&again));
	ASSERT_EQ(1, offer(NULL, 0, NOW, ALL));
	ASSERT_EQ(0, network_save(&node, &self->folder, &err));
	ASSERT_EQ(0, network_load(&again, &self->folder, &err));
	ASSERT_TRUE(same_entries(&again.consensus, &node.consensus));

	node.consensus.endorsement_count = 1;
	ASSERT_EQ(0, network_save(&node, &self->folder, &err));
	ASSERT_EQ(0, network_load(&again, &self->folder, &err));
	ASSERT_TRUE(network_joined(&again) && !network_has_consensus(&again));
}

static void file(const struct folder *folder, u32 number, s64 published)
{
	struct descriptor_blob blob;
	struct text name;

	forge_relay(&blob, number, published);
	snprintf(name.s, sizeof(name.s), "%u" DESCRIPTOR_SUFFIX, number);
	forge_check(descriptor_write(folder, name.s, &blob, &err), &err);
}

static struct entry listed(u32 number, u32 weight)
{
	static struct descriptor_blob blobs[8];

	forge_relay(&blobs[number], number, NOW);
	return forge_entry(&blobs[number], weight);
}

#define load()		directory_load(&self->directory, &self->folder, &node, NULL, &err)
#define relay(number)	directory_find(&self->directory, forged(FORGE_NODE, number)->public)

TEST_F(net, folder_and_consensus_merge)
{
	struct entry entries[] = {
		listed(0, 100), listed(1, 200), listed(2, 600), listed(3, 0), listed(4, 0),
	};

	file(&self->folder, 1, NOW + 1);
	file(&self->folder, 2, NOW - 1);
	file(&self->folder, 4, NOW - 1);
	file(&self->folder, 5, NOW);
	ASSERT_EQ(1, offer(entries, ARRAY_SIZE(entries), NOW, ALL));
	ASSERT_EQ(0, load());
	ASSERT_EQ(6U, self->directory.count);
	ASSERT_TRUE(relay(0)->listed && !relay(0)->filed && relay(0)->weight == 100);
	ASSERT_TRUE(relay(1)->listed && relay(1)->published == NOW + 1 && relay(1)->weight == 200);
	ASSERT_TRUE(relay(2)->filed && relay(2)->published == NOW && relay(2)->weight == 600);
	ASSERT_FALSE(descriptor_is_relay(relay(3), NOW));
	ASSERT_TRUE(descriptor_is_relay(relay(4), NOW) && descriptor_is_relay(relay(5), NOW));
	ASSERT_EQ(300U, directory_weight(&self->directory, relay(5)));
	ASSERT_EQ(relay(1), directory_find_node_id(&self->directory, relay(1)->node_id));

	ASSERT_TRUE(descriptor_is_relay(relay(0), NOW + 6 * HOUR + 7 * DAY - 1));
	ASSERT_FALSE(descriptor_is_relay(relay(0), NOW + 6 * HOUR + 7 * DAY));
	ASSERT_TRUE(descriptor_is_relay(relay(5), NOW + 6 * HOUR + 7 * DAY));

	ASSERT_EQ(1, offer(NULL, 0, NOW + 1, ALL));
	ASSERT_EQ(0, load());
	ASSERT_TRUE(!relay(0) && !relay(1)->listed && self->directory.count == 4);
}

TEST_F(net, authorities_cannot_forge_a_descriptor)
{
	struct entry good[] = { listed(0, 1) }, entries[3];
	struct signing_key stranger = forge_key(FORGE_OTHER, 0);

	/* Not even of a relay whose earlier one has passed. */
	ASSERT_EQ(1, offer(good, 1, NOW - 1, ALL));
	ASSERT_TRUE(!load() && relay(0));
	for (int i = 0; i < 3; i++)
		entries[i] = listed(i, 1);
	((u8 *)entries[0].value)[entries[0].len - 1] ^= 1;
	entries[1].key = stranger.public;
	ASSERT_EQ(1, offer(entries, 3, NOW, ALL));
	ASSERT_EQ(0, load());
	ASSERT_TRUE(self->directory.count == 1 && relay(2));
}

TEST_F(net, revocations_reach_both_sources)
{
	struct entry entries[8] = {};
	struct descriptor_blob blob;
	struct descriptor nodes[5];
	u8 marks[3][KEY_LEN];

	for (int i = 0; i < 5; i++) {
		entries[i] = listed(i, 1);
		ASSERT_EQ(0, descriptor_take(entries[i].value, entries[i].len, &blob, &nodes[i],
					     &err));
	}
	file(&self->folder, 0, NOW + 1);
	file(&self->folder, 5, NOW);
	ASSERT_EQ(0, charter_revoke(&charter, entries[0].key, &err));
	ASSERT_EQ(0, charter_revoke(&charter, nodes[1].link_key, &err));
	forge_sign_charter(&charter);
	revocation_mark(marks[0], entries[2].key, nodes[2].certificate.signing_key);
	revocation_mark(marks[1], forged(FORGE_NODE, 5)->public, forged(FORGE_NODE, 5)->public);
	/* One relay cannot revoke another. */
	revocation_mark(marks[2], entries[3].key, entries[4].key);
	for (int i = 0; i < 3; i++)
		entries[5 + i] = (struct entry) { .kind = ENTRY_REVOKED, .key = marks[i] };
	ASSERT_EQ(1, offer(entries, ARRAY_SIZE(entries), NOW, ALL));
	ASSERT_EQ(0, load());
	ASSERT_TRUE(self->directory.count == 2 && relay(3) && relay(4));
	ASSERT_EQ(2U, self->directory.skipped);
	ASSERT_EQ(0, directory_meet(&self->directory, &nodes[2], NOW));
	ASSERT_EQ(NULL, relay(2));
}

TEST_F(net, a_closed_network_admits_only_its_own)
{
	const u8 member[KEY_LEN] = { 1 }, stranger[KEY_LEN] = { 2 };
	struct entry entries[] = { listed(0, 1), { .kind = ENTRY_MEMBER, .key = member } };
	u8 ids[3][HORNET_NODE_ID_LEN], authority[KEY_LEN];

	ASSERT_EQ(0, crypto_sign_ed25519_pk_to_curve25519(authority, charter.seats[2].key));
	node_id_of(ids[0], stranger);
	node_id_of(ids[1], member);
	node_id_of(ids[2], authority);
	ASSERT_TRUE(!load() && directory_admits(&self->directory, ids[0]));
	charter.closed = true;
	forge_sign_charter(&charter);
	ASSERT_EQ(1, offer(entries, 2, NOW, ALL));
	ASSERT_EQ(0, load());
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(i > 0, directory_admits(&self->directory, ids[i]));
	ASSERT_TRUE(directory_admits(&self->directory, relay(0)->node_id));
}

TEST_HARNESS_MAIN
