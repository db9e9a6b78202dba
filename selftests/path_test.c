// SPDX-License-Identifier: GPL-2.0
/* The rules for choosing relays and for keeping guards. */
#include "common/guards.h"
#include "common/path.h"
#include "kselftest_harness.h"

#define NOW	((s64)1800000000)
#define ROUNDS	500

/* Relay N has an identity that starts with the byte N. Relay 1 is the guard. */
FIXTURE(net) {
	struct directory directory;
	struct suspects suspects;
	struct path_rules rules;
	struct guards guards;
	u8 self[IDENTITY_LEN];
};

FIXTURE_SETUP(net)
{
	memset(self, 0, sizeof(*self));
	self->rules = (struct path_rules) {
		&self->directory, &self->suspects, self->self, NOW, false, NULL, NULL
	};
}

FIXTURE_TEARDOWN(net)
{
	directory_free(&self->directory);
}

static struct descriptor *relay(struct directory *directory, u8 number)
{
	return &directory->nodes[number - 1];
}

static void add_relays(struct directory *directory, unsigned int count)
{
	while (count--) {
		struct descriptor node = {
			.certificate = { .identity = { directory->count + 1 }, .expires = ~0ULL },
			.expires = TIME_MAX, .roles = ROLE_RELAY, .compatible = true,
			.endpoint_count = 1, .onion_key_count = 1,
			.onion_keys = { { .id = 1, .until = TIME_MAX } },
		};

		node.endpoints[0].v4.sin_family = AF_INET;
		node.endpoints[0].v4.sin_addr.s_addr = htonl(0x0a000001 + (directory->count << 16));
		directory_add(directory, &node);
	}
	directory_seal(directory);
}

/* The relays of one path as bits, or 0 if there is none or it breaks a hard rule. */
static u32 choose(const struct path_rules *rules, unsigned int length)
{
	struct relay_list path;
	u32 set = 0;

	if (!path_choose(rules, &rules->directory->nodes[0], length, &path))
		return 0;
	for (unsigned int i = 0; i < path.count; i++)
		set |= 1U << path.identities[i][0];
	return path.identities[0][0] == 1 && __builtin_popcount(set) == (int)length ? set : 0;
}

TEST_F(net, starts_at_guard_and_is_uniform)
{
	unsigned int uses[8] = {};

	add_relays(&self->directory, 7);
	for (unsigned int length = 1; length <= HORNET_MAX_RELAYS; length++)
		ASSERT_NE(0U, choose(&self->rules, length));
	for (int i = 0; i < 6000; i++) {
		u32 set = choose(&self->rules, 3);

		ASSERT_NE(0U, set);
		for (int number = 2; number <= 7; number++)
			uses[number] += set >> number & 1;
	}
	/* 2000 each, give or take 37. */
	for (int number = 2; number <= 7; number++)
		ASSERT_TRUE(uses[number] > 1750 && uses[number] < 2250);
}

TEST_F(net, a_pool_takes_the_least_used_unless_it_has_failed)
{
	struct relay_list some = { 2, { { 2 }, { 3 } } }, last = { 1, { { 4 } } };
	struct suspects used = {};

	add_relays(&self->directory, 4);
	self->rules.used = &used;
	for (int i = 0; i < 24; i++)
		suspects_add(&used, &some, &some);
	for (int i = 0; i < ROUNDS; i++)
		ASSERT_EQ(0x12U, choose(&self->rules, 2));
	suspects_add(&self->suspects, &last, &last);
	for (int i = 0; i < ROUNDS; i++)
		ASSERT_EQ(0x02U, choose(&self->rules, 2) & 0x12);
}

TEST_F(net, each_further_relay_has_a_chance_of_a_half)
{
	unsigned int lengths[HORNET_MAX_RELAYS + 1] = {};

	add_relays(&self->directory, 9);
	for (int i = 0; i < 4000; i++) {
		struct relay_list path;

		ASSERT_TRUE(path_choose(&self->rules, self->directory.nodes, 3, &path));
		path_lengthen(&self->rules, &path);
		ASSERT_TRUE(path_usable(&self->rules, &path) && path.identities[0][0] == 1);
		lengths[path.count]++;
	}
	/* 2000, 1000, 500 and 500, give or take 32. */
	ASSERT_EQ(0U, lengths[1] + lengths[2]);
	ASSERT_TRUE(lengths[3] > 1800 && lengths[4] > 820 && lengths[5] > 360 && lengths[6] > 360);
}

TEST_F(net, no_related_relay_lengthens_a_path)
{
	add_relays(&self->directory, 3);
	memcpy(relay(&self->directory, 2)->family, "acme", 5);
	memcpy(relay(&self->directory, 3)->family, "acme", 5);
	for (int i = 0; i < ROUNDS; i++) {
		struct relay_list path;

		ASSERT_TRUE(path_choose(&self->rules, self->directory.nodes, 2, &path));
		path_lengthen(&self->rules, &path);
		ASSERT_EQ(2U, path.count);
	}
}

TEST_F(net, fails_closed)
{
	add_relays(&self->directory, 6);
	self->self[0] = 2;
	relay(&self->directory, 3)->expires = NOW;
	relay(&self->directory, 4)->roles = ROLE_SERVER;
	ASSERT_EQ(0x62U, choose(&self->rules, 3));
	ASSERT_EQ(0U, choose(&self->rules, 4));
}

TEST_F(net, avoids_related_relays_while_it_can)
{
	struct relay_list good = { 2, { { 5 }, { 6 } } };
	struct directory *directory = &self->directory;

	add_relays(directory, 6);
	ASSERT_TRUE(endpoint_parse("10.0.200.9", relay(directory, 2)->endpoints));
	memcpy(relay(directory, 1)->family, "acme", 5);
	memcpy(relay(directory, 3)->family, "ACME", 5);
	ASSERT_TRUE(endpoint_parse("2001:db8:1::1", &relay(directory, 1)->endpoints[1]));
	relay(directory, 1)->endpoint_count = 2;
	ASSERT_TRUE(endpoint_parse("2001:db8:2::1", relay(directory, 4)->endpoints));
	/* Failures, which others can cause, must not push a path onto them either. */
	suspects_add(&self->suspects, &good, &good);
	for (int i = 0; i < ROUNDS; i++)
		ASSERT_EQ(0x62U, choose(&self->rules, 3));
	ASSERT_EQ(0x7eU, choose(&self->rules, 6));
}

TEST_F(net, avoids_a_failed_path_but_keeps_the_guard)
{
	struct relay_list forward = { 3, { { 1 }, { 2 }, { 3 } } };
	struct relay_list backward = { 3, { { 4 }, { 2 }, { 1 } } };

	add_relays(&self->directory, 6);
	suspects_add(&self->suspects, &forward, &backward);
	for (int i = 0; i < ROUNDS; i++)
		ASSERT_EQ(0x62U, choose(&self->rules, 3));
}

TEST_F(net, explicit_paths)
{
	struct relay_list path = { 3, { { 3 }, { 1 }, { 2 } } };

	add_relays(&self->directory, 3);
	ASSERT_TRUE(path_usable(&self->rules, &path));
	path_reverse(&path);
	ASSERT_TRUE(path.identities[0][0] == 2 && path.identities[2][0] == 3);
	path.identities[1][0] = 2;
	ASSERT_FALSE(path_usable(&self->rules, &path));
	path.identities[1][0] = 9;
	ASSERT_FALSE(path_usable(&self->rules, &path));
}

TEST_F(net, circuits_need_relays_that_take_them)
{
	struct relay_list path = { 3, { { 1 }, { 2 }, { 5 } } };

	add_relays(&self->directory, 6);
	for (int number = 1; number <= 6; number++)
		relay(&self->directory, number)->circuits.taken = number == 1 || number >= 5;
	ASSERT_TRUE(path_usable(&self->rules, &path));
	self->rules.circuit = true;
	ASSERT_FALSE(path_usable(&self->rules, &path));
	ASSERT_EQ(3U, path_candidates(&self->rules));
	for (int i = 0; i < ROUNDS; i++)
		ASSERT_EQ(0x62U, choose(&self->rules, 3));
	ASSERT_EQ(0U, choose(&self->rules, 4));
}

#define update(now)	guards_update(&self->guards, &self->directory, self->self, now)
#define chosen(since)	guards_choose(&self->guards, &self->directory, NOW, since)
#define guard(at)	directory_find(&self->directory, self->guards.list[at].identity)

TEST_F(net, outage_never_grows_the_guard_set)
{
	add_relays(&self->directory, 20);
	ASSERT_TRUE(update(NOW));
	for (int i = 0; i < GUARDS_WANTED; i++) {
		ASSERT_EQ(guard(i), chosen(100));
		guard_report(&self->guards.list[i], false, 100 + i);
		ASSERT_FALSE(update(NOW));
	}
	ASSERT_EQ(NULL, chosen(100));
	ASSERT_EQ((unsigned int)GUARDS_WANTED, self->guards.count);

	/* A later request starts from the top, and an earlier guard takes over when it is back. */
	ASSERT_EQ(guard(0), chosen(200));
	guard_report(&self->guards.list[1], true, 200);
	ASSERT_EQ(guard(1), chosen(300));
	guard_report(&self->guards.list[0], true, 300);
	ASSERT_EQ(guard(0), chosen(400));
}

TEST_F(net, guards_retire_when_old_or_long_unlisted)
{
	const struct descriptor *second;
	u8 first;

	add_relays(&self->directory, 20);
	update(NOW);
	first = self->guards.list[0].identity[0];
	second = guard(1);
	relay(&self->directory, first)->expires = NOW;
	ASSERT_EQ(second, chosen(0));
	ASSERT_TRUE(update(NOW));
	ASSERT_FALSE(update(NOW + GUARD_UNLISTED_MAX - 1));
	ASSERT_TRUE(update(NOW + GUARD_UNLISTED_MAX));
	ASSERT_EQ(second, guard(0));
	ASSERT_FALSE(update(NOW + GUARD_LIFETIME_MIN - 1));
	ASSERT_TRUE(update(NOW + GUARD_LIFETIME_MAX));
	ASSERT_EQ((unsigned int)GUARDS_WANTED, self->guards.count);
	for (int i = 0; i < GUARDS_WANTED; i++)
		ASSERT_GT(self->guards.list[i].added, NOW);
}

TEST_F(net, wrong_clock_retires_no_guard)
{
	add_relays(&self->directory, 5);
	for (int number = 1; number <= 5; number++)
		relay(&self->directory, number)->expires = NOW + DESCRIPTOR_LIFETIME;
	update(NOW);
	ASSERT_FALSE(update(NOW + 1000 * DAY));
	ASSERT_TRUE(directory_out_of_time(&self->directory, self->self, NOW + 1000 * DAY));
	ASSERT_EQ((unsigned int)GUARDS_WANTED, self->guards.count);
}

TEST_F(net, a_revoked_guard_goes_at_once)
{
	u8 first, second;

	add_relays(&self->directory, 20);
	update(NOW);
	first = self->guards.list[0].identity[0];
	second = self->guards.list[1].identity[0];
	/* As after a load, which leaves its descriptor out. */
	bytes_add(&self->directory.revoked, self->guards.list[0].identity, IDENTITY_LEN);
	relay(&self->directory, first)->expires = NOW;
	ASSERT_TRUE(update(NOW));
	ASSERT_EQ((unsigned int)GUARDS_WANTED, self->guards.count);
	ASSERT_EQ(second, self->guards.list[0].identity[0]);
	for (int i = 0; i < GUARDS_WANTED; i++)
		ASSERT_NE(first, self->guards.list[i].identity[0]);
}

static void attest(struct directory *directory, enum attested wish, u32 relays)
{
	directory->attested = wish;
	for (size_t i = 0; i < directory->count; i++) {
		struct descriptor *node = &directory->nodes[i];

		node->attested = relays >> (i + 1) & 1;
		node->shunned = wish == ATTESTED_REQUIRE && !node->attested;
	}
}

TEST_F(net, a_preference_for_attested_relays_gives_way)
{
	struct relay_list failed = { 1, { { 3 } } };
	u32 ever = 0;

	add_relays(&self->directory, 6);
	attest(&self->directory, ATTESTED_PREFER, 0x0e);
	for (int i = 0; i < ROUNDS; i++) {
		ASSERT_EQ(0x0eU, choose(&self->rules, 3));
		ASSERT_EQ(0x0eU, choose(&self->rules, 4) & 0x0e);
	}
	suspects_add(&self->suspects, &failed, &failed);
	for (int i = 0; i < ROUNDS; i++)
		ASSERT_EQ(0x06U, choose(&self->rules, 3) & 0x0e);

	attest(&self->directory, ATTESTED_REQUIRE, 0x0e);
	ASSERT_EQ(0x0eU, choose(&self->rules, 3));
	ASSERT_EQ(0U, choose(&self->rules, 4));

	attest(&self->directory, ATTESTED_IGNORE, 0x0e);
	for (int i = 0; i < ROUNDS; i++)
		ever |= choose(&self->rules, 3);
	ASSERT_EQ(0x76U, ever);
}

static u32 guard_set(const struct guards *guards)
{
	u32 set = 0;

	for (unsigned int i = 0; i < guards->count; i++)
		set |= 1U << guards->list[i].identity[0];
	return set;
}

TEST_F(net, a_preference_draws_attested_guards_and_moves_none)
{
	add_relays(&self->directory, 20);
	attest(&self->directory, ATTESTED_PREFER, 0x700);
	update(NOW);
	ASSERT_EQ(0x700U, guard_set(&self->guards));
	attest(&self->directory, ATTESTED_PREFER, 0x0e);
	update(NOW);
	ASSERT_EQ(0x700U, guard_set(&self->guards));
}

TEST_F(net, a_lapsed_attestation_draws_no_guard)
{
	u32 others;

	add_relays(&self->directory, 6);
	update(NOW);
	others = 0x7e & ~guard_set(&self->guards);
	attest(&self->directory, ATTESTED_REQUIRE, others);
	ASSERT_TRUE(update(NOW));
	ASSERT_EQ(others, guard_set(&self->guards));

	attest(&self->directory, ATTESTED_REQUIRE, 0x7e & ~others);
	update(NOW + DAY);
	ASSERT_EQ(others, guard_set(&self->guards));
	ASSERT_EQ(NULL, guards_choose(&self->guards, &self->directory, NOW + DAY, 0));
}

#define renew(now)	seconds_update(&self->guards, &self->directory, self->self, now)

TEST_F(net, second_relays_last_days_and_go_when_unlisted)
{
	struct guard first;

	add_relays(&self->directory, 20);
	ASSERT_TRUE(renew(NOW));
	ASSERT_FALSE(renew(NOW + DAY - 1));
	first = self->guards.list[0];
	relay(&self->directory, first.identity[0])->expires = NOW;
	ASSERT_TRUE(renew(NOW));
	ASSERT_EQ(NULL, guards_find(&self->guards, first.identity));
	ASSERT_EQ((unsigned int)SECONDS_WANTED, self->guards.count);
	ASSERT_TRUE(renew(NOW + 12 * DAY));
	for (int i = 0; i < SECONDS_WANTED; i++)
		ASSERT_EQ(NOW + 12 * DAY, self->guards.list[i].added);
}

TEST_F(net, failures_never_move_the_second_relay)
{
	struct guards seconds = { .count = 1, .list = { { .identity = { 4 } } } };
	struct relay_list failed = { 2, { { 1 }, { 4 } } }, path;

	add_relays(&self->directory, 6);
	self->rules.seconds = &seconds;
	suspects_add(&self->suspects, &failed, &failed);
	for (int i = 0; i < ROUNDS; i++) {
		ASSERT_TRUE(path_choose(&self->rules, relay(&self->directory, 1), 3, &path));
		ASSERT_EQ(4, path.identities[1][0]);
	}
	relay(&self->directory, 4)->expires = NOW;
	ASSERT_EQ(0U, choose(&self->rules, 3));
	ASSERT_EQ(0x02U, choose(&self->rules, 1));
}

/* Relay 2 is related to both the others, so a path that takes it must be given up. */
TEST_F(net, starts_over_to_avoid_related_relays)
{
	struct directory *directory = &self->directory;

	add_relays(directory, 4);
	ASSERT_TRUE(endpoint_parse("10.1.200.9", relay(directory, 3)->endpoints));
	memcpy(relay(directory, 2)->family, "acme", 5);
	memcpy(relay(directory, 4)->family, "acme", 5);
	relay(directory, 2)->weight = 1000;
	relay(directory, 3)->weight = 10;
	relay(directory, 4)->weight = 10;
	for (int i = 0; i < ROUNDS; i++)
		ASSERT_EQ(0x1aU, choose(&self->rules, 3));
}

TEST_HARNESS_MAIN
