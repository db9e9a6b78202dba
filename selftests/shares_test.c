// SPDX-License-Identifier: GPL-2.0
/* Over many choices, each relay's share is the one that its weight gives it, in every place. */
#include "common/path.h"
#include "forge.h"
#include "kselftest_harness.h"

#define NOW	FORGE_NOW
#define DRAWS	120000

/*
 * By Bernstein's inequality, a true count fails one comparison less often than
 * 2 exp(-SURPRISE), which is 3e-11. This program makes fewer than 1,000.
 */
#define SURPRISE	25

/* A relay's identity starts with its place in this table. */
static const struct relay {
	u32 weight;
	u8 block, block6;	/* of its IPv4 /16 and, unless zero, its IPv6 /32 */
	const char *family;
	enum { MEASURED, ONLY_FILED, UNMEASURED, EXPIRED, SELF } state;
} relays[] = {
	{ 9000, 1, 0, "", MEASURED },
	{ 4000, 1, 0, "acme", MEASURED },
	{ 2500, 2, 0, "ACME", MEASURED },
	{ 6000, 3, 1, "", MEASURED },
	{ 1200, 4, 1, "", MEASURED },
	{ 3000, 5, 0, "other", MEASURED },
	{ 700, 6, 0, "other", MEASURED },
	{ 2000, 7, 0, "", MEASURED },
	{ 1500, 8, 2, "", MEASURED },
	{ 300, 9, 0, "", MEASURED },
	{ 0, 10, 0, "", ONLY_FILED },
	{ 0, 11, 0, "", UNMEASURED },
	{ 2900, 12, 0, "", EXPIRED },
	{ 2900, 13, 0, "", SELF },
};

#define RELAYS		((int)ARRAY_SIZE(relays))
#define MEAN_WEIGHT	3000

/* What a choice is expected to obey, written apart from the code that makes it. */
struct model {
	int length;
	bool apart;		/* no two may be related */
	bool only_measured;
	u32 seconds;		/* if any, a bit for each relay that may come second */
	double shares[HORNET_MAX_RELAYS][RELAYS];
	unsigned int counts[HORNET_MAX_RELAYS][RELAYS];
};

static bool related(const struct relay *a, const struct relay *b)
{
	return a->block == b->block || (a->block6 && a->block6 == b->block6) ||
	       (*a->family && !strcasecmp(a->family, b->family));
}

/* Zero if it may not follow the first @count of @path. */
static u32 chance(const struct model *model, const int *path, int count, int next)
{
	for (int i = 0; i < count; i++)
		if (path[i] == next || (model->apart && related(&relays[path[i]], &relays[next])))
			return 0;
	if (count == 1 && model->seconds && !(model->seconds >> next & 1))
		return 0;
	if (relays[next].state == ONLY_FILED && !model->only_measured)
		return MEAN_WEIGHT;
	return relays[next].state == MEASURED ? relays[next].weight : 0;
}

/* Go through every way to complete @path, which itself has the probability @share. */
static void expect(struct model *model, int *path, int count, double share)
{
	double total = 0;

	for (int next = 0; next < RELAYS; next++)
		total += chance(model, path, count, next);
	for (int next = 0; next < RELAYS; next++) {
		u32 weight = chance(model, path, count, next);

		if (!weight)
			continue;
		path[count] = next;
		model->shares[count][next] += share * weight / total;
		if (count + 1 < model->length)
			expect(model, path, count + 1, share * weight / total);
	}
}

/* False if it breaks a rule. */
static bool observe(struct model *model, const struct relay_list *list)
{
	int path[HORNET_MAX_RELAYS];

	for (unsigned int i = 0; i < list->count; i++) {
		path[i] = list->identities[i][0];
		if (!chance(model, path, (int)i, path[i]))
			return false;
		model->counts[i][path[i]]++;
	}
	return (int)list->count == model->length;
}

static bool as_expected(const struct model *model)
{
	for (int place = 0; place < model->length; place++) {
		for (int i = 0; i < RELAYS; i++) {
			double share = model->shares[place][i], mean = DRAWS * share;
			double count = model->counts[place][i];
			double off = count > mean ? count - mean : mean - count;

			if (off * off <= 2 * SURPRISE * (mean * (1 - share) + off / 3))
				continue;
			printf("# relay %d in place %d: %.0f times, not %.0f\n", i, place, count,
			       mean);
			return false;
		}
	}
	return true;
}

FIXTURE(net) {
	struct directory directory;
	struct suspects suspects;
	struct path_rules rules;
	u8 self[IDENTITY_LEN];
	int path[HORNET_MAX_RELAYS];
};

FIXTURE_SETUP(net)
{
	forge_start();
	memset(self, 0, sizeof(*self));
	for (int i = 0; i < RELAYS; i++) {
		const struct relay *relay = &relays[i];
		struct descriptor node = {
			.certificate = { .identity = { i }, .expires = ~0ULL },
			.expires = relay->state == EXPIRED ? NOW : TIME_MAX,
			.roles = ROLE_RELAY, .compatible = true, .weight = relay->weight,
			.listed = relay->state != ONLY_FILED, .filed = relay->state == ONLY_FILED,
			.endpoint_count = 1 + !!relay->block6, .onion_key_count = 1,
			.onion_keys = { { .id = 1, .until = TIME_MAX } },
		};
		struct text address;

		snprintf(address.s, sizeof(address.s), "10.%d.%d.1", relay->block, 16 * i);
		ASSERT_TRUE(endpoint_parse(address.s, &node.endpoints[0]));
		snprintf(address.s, sizeof(address.s), "fd00:%d:%x::1", relay->block6, 4096 * i);
		ASSERT_TRUE(endpoint_parse(address.s, &node.endpoints[1]));
		snprintf(node.family, sizeof(node.family), "%s", relay->family);
		ASSERT_EQ(0, directory_add(&self->directory, &node));
		if (relay->state == SELF)
			self->self[0] = i;
	}
	ASSERT_EQ(0, directory_seal(&self->directory));
	self->rules = (struct path_rules) {
		.directory = &self->directory, .suspects = &self->suspects, .self = self->self,
		.now = NOW,
	};
}

FIXTURE_TEARDOWN(net)
{
	directory_free(&self->directory);
}

static struct relay_list members(const struct guards *guards)
{
	struct relay_list list = { .count = guards->count };

	for (unsigned int i = 0; i < guards->count; i++)
		memcpy(list.identities[i], guards->list[i].identity, IDENTITY_LEN);
	return list;
}

/* Each is a new client's, so the guard's place counts too. */
TEST_F_TIMEOUT(net, guards_and_paths, 600)
{
	struct model paths = { .length = 3, .apart = true }, sets = { .length = GUARDS_WANTED };

	expect(&paths, self->path, 0, 1);
	expect(&sets, self->path, 0, 1);
	for (int i = 0; i < DRAWS; i++) {
		struct guards guards = {};
		struct relay_list list;

		guards_update(&guards, &self->directory, self->self, NOW);
		list = members(&guards);
		ASSERT_TRUE(observe(&sets, &list));
		ASSERT_TRUE(path_choose(&self->rules,
					guards_choose(&guards, &self->directory, NOW, 0), 3, &list));
		ASSERT_TRUE(same_key(list.identities[0], guards.list[0].identity));
		ASSERT_TRUE(observe(&paths, &list));
	}
	ASSERT_TRUE(as_expected(&sets));
	ASSERT_TRUE(as_expected(&paths));

	/* The control: the same counts do not pass for a choice that ignores relations. */
	memcpy(paths.shares, sets.shares, sizeof(paths.shares));
	printf("# A control follows, which must differ:\n");
	ASSERT_FALSE(as_expected(&paths));
}

static bool walks_as_expected(struct model *model, const struct path_rules *rules, int guard)
{
	int path[HORNET_MAX_RELAYS] = { guard };
	struct relay_list list;

	model->shares[0][guard] = 1;
	expect(model, path, 1, 1);
	for (int i = 0; i < DRAWS; i++)
		if (!path_choose(rules, &rules->directory->nodes[guard], model->length, &list) ||
		    list.identities[0][0] != guard || !observe(model, &list))
			return false;
	return as_expected(model);
}

TEST_F_TIMEOUT(net, longest_paths, 600)
{
	struct model model = { .length = HORNET_MAX_RELAYS, .apart = true };

	ASSERT_TRUE(walks_as_expected(&model, &self->rules, 1));
}

/* One of the second relays is the guard itself, and one is related to it. */
TEST_F_TIMEOUT(net, paths_of_a_service, 600)
{
	struct guards seconds = { .count = 4, .list = {
		{ .identity = { 3 } }, { .identity = { 4 } },
		{ .identity = { 1 } }, { .identity = { 8 } },
	} };
	struct model model = { .length = 3, .apart = true, .seconds = 0x11a };

	self->rules.seconds = &seconds;
	ASSERT_TRUE(walks_as_expected(&model, &self->rules, 3));
}

TEST_F_TIMEOUT(net, second_relays, 600)
{
	struct model model = { .length = SECONDS_WANTED };

	expect(&model, self->path, 0, 1);
	for (int i = 0; i < DRAWS; i++) {
		struct guards seconds = {};
		struct relay_list list;

		seconds_update(&seconds, &self->directory, self->self, NOW);
		list = members(&seconds);
		ASSERT_TRUE(observe(&model, &list));
	}
	ASSERT_TRUE(as_expected(&model));
}

TEST_F_TIMEOUT(net, points, 600)
{
	struct model model = { .length = 3, .only_measured = true };

	expect(&model, self->path, 0, 1);
	for (int i = 0; i < DRAWS; i++) {
		struct relay_list taken = {};

		for (; (int)taken.count < model.length; taken.count++) {
			const struct descriptor *point = path_choose_point(&self->rules, &taken);

			ASSERT_NE(NULL, point);
			memcpy(taken.identities[taken.count], descriptor_identity(point),
			       IDENTITY_LEN);
		}
		ASSERT_TRUE(observe(&model, &taken));
	}
	ASSERT_TRUE(as_expected(&model));
}

TEST_HARNESS_MAIN
