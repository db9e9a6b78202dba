// SPDX-License-Identifier: GPL-2.0
#include "guards.h"

struct tenure {
	unsigned int wanted;
	s64 min, max, unlisted_max;
};

bool guards_from_json(json_t *root, void *object)
{
	json_t *list = json_object_get(root, "guards");
	struct guards *guards = object;

	memset(guards, 0, sizeof(*guards));
	if (!json_is_array(list) || json_array_size(list) > ARRAY_SIZE(guards->list))
		return false;
	for (; guards->count < json_array_size(list); guards->count++) {
		json_t *entry = json_array_get(list, guards->count);
		struct guard *guard = &guards->list[guards->count];

		if (!store_get_hex(entry, "identity", guard->identity, IDENTITY_LEN) ||
		    !store_get_number(entry, "added", TIME_MAX, &guard->added) ||
		    !store_get_number(entry, "retires", TIME_MAX, &guard->retires) ||
		    !store_get_number(entry, "unlisted", TIME_MAX, &guard->unlisted) ||
		    guards_find(guards, guard->identity))
			return false;
		guard->attested = json_is_true(json_object_get(entry, "attested"));
	}
	return true;
}

int guards_save(const struct guards *guards, const struct folder *folder, const char *name,
		struct error *err)
{
	json_t *list = json_array();

	for (unsigned int i = 0; list && i < guards->count; i++) {
		const struct guard *guard = &guards->list[i];
		json_t *entry = json_pack("{so sI sI sI sb}",
					  "identity", store_hex(guard->identity, IDENTITY_LEN),
					  "added", (json_int_t)guard->added,
					  "retires", (json_int_t)guard->retires,
					  "unlisted", (json_int_t)guard->unlisted,
					  "attested", guard->attested);

		if (json_array_append_new(list, entry)) {
			json_decref(list);
			list = NULL;
		}
	}
	return store_save(folder, name, json_pack("{so}", "guards", list), 0600, err);
}

struct guard *guards_find(struct guards *guards, const u8 *identity)
{
	for (unsigned int i = 0; i < guards->count; i++)
		if (!memcmp(guards->list[i].identity, identity, IDENTITY_LEN))
			return &guards->list[i];
	return NULL;
}

static bool retire(struct guards *guards, const struct tenure *tenure,
		   const struct directory *directory, s64 now)
{
	unsigned int kept = 0;
	bool changed = false;

	for (unsigned int i = 0; i < guards->count; i++) {
		struct guard guard = guards->list[i];
		const struct descriptor *node = directory_find(directory, guard.identity);
		bool listed = descriptor_is_relay(node, now);

		/*
		 * One from before attestation was required goes at once. One whose attestation
		 * has lapsed is only unlisted, or blocking that would force a new draw.
		 */
		if (directory_revokes(directory, guard.identity) ||
		    (node && node->shunned && !guard.attested)) {
			changed = true;
			continue;
		}
		if (node && node->attested && !guard.attested) {
			guard.attested = true;
			changed = true;
		}
		if (listed == !!guard.unlisted) {
			guard.unlisted = listed ? 0 : now;
			changed = true;
		}
		if (now >= guard.retires ||
		    (!listed && now - guard.unlisted >= tenure->unlisted_max))
			changed = true;
		else
			guards->list[kept++] = guard;
	}
	guards->count = kept;
	return changed;
}

/* A guard is never chosen as the exit, so one that is drawn would be lost as that. */
static bool is_kept_for_exit(const struct directory *directory, const struct descriptor *node,
			     const u8 *self, s64 now)
{
	for (size_t i = 0; policy_is_offered(&node->exit) && i < directory->count; i++) {
		const struct descriptor *other = &directory->nodes[i];

		if (!policy_is_offered(&other->exit) && descriptor_is_relay(other, now) &&
		    !descriptor_is(other, self))
			return true;
	}
	return false;
}

static bool recruit(struct guards *guards, const struct tenure *tenure,
		    const struct directory *directory, const u8 *self, s64 now)
{
	const struct descriptor *choice = NULL;
	struct guard *guard;
	u64 total = 0;

	for (size_t i = 0; i < directory->count; i++) {
		const struct descriptor *node = &directory->nodes[i];

		if (!descriptor_is_relay(node, now) || descriptor_is(node, self) ||
		    guards_find(guards, descriptor_identity(node)) ||
		    is_kept_for_exit(directory, node, self, now))
			continue;
		if (choice && directory_disfavours(directory, node) !=
			      directory_disfavours(directory, choice)) {
			if (directory_disfavours(directory, node))
				continue;
			total = 0;
		}
		total += directory_weight(directory, node);
		if (random_below(total) < directory_weight(directory, node))
			choice = node;
	}
	if (!choice)
		return false;

	/* Lifetimes vary, so that a change of guard does not tell when the node was set up. */
	guard = &guards->list[guards->count++];
	*guard = (struct guard) {
		.added = now,
		.retires = now + tenure->min + randombytes_uniform(tenure->max - tenure->min),
		.attested = choice->attested,
	};
	memcpy(guard->identity, descriptor_identity(choice), IDENTITY_LEN);
	return true;
}

static bool update(struct guards *guards, const struct tenure *tenure,
		   const struct directory *directory, const u8 *self, s64 now)
{
	bool changed;

	/* A wrong clock or an emptied folder says nothing about the guards. */
	if (!directory_relays(directory, self, now))
		return false;
	changed = retire(guards, tenure, directory, now);
	while (guards->count < tenure->wanted && recruit(guards, tenure, directory, self, now))
		changed = true;
	return changed;
}

bool guards_update(struct guards *guards, const struct directory *directory, const u8 *self,
		   s64 now)
{
	static const struct tenure tenure = {
		GUARDS_WANTED, GUARD_LIFETIME_MIN, GUARD_LIFETIME_MAX, GUARD_UNLISTED_MAX
	};

	return update(guards, &tenure, directory, self, now);
}

bool seconds_update(struct guards *seconds, const struct directory *directory, const u8 *self,
		    s64 now)
{
	static const struct tenure tenure = {
		SECONDS_WANTED, SECOND_LIFETIME_MIN, SECOND_LIFETIME_MAX, 0
	};

	return update(seconds, &tenure, directory, self, now);
}

void guards_fix(struct guards *guards, const struct config *config,
		const struct directory *directory, const u8 *self)
{
	struct guards fixed = {};
	struct error err;

	for (unsigned int i = 0; i < config->guard_count; i++) {
		const struct descriptor *node = directory_find_name(directory, config->guards[i],
								    &err);
		struct guard *guard = &fixed.list[fixed.count], *old;

		if (!node || descriptor_is(node, self) ||
		    guards_find(&fixed, descriptor_identity(node)))
			continue;
		memcpy(guard->identity, descriptor_identity(node), IDENTITY_LEN);
		old = guards_find(guards, guard->identity);
		if (old)
			*guard = *old;
		fixed.count++;
	}
	*guards = fixed;
}

struct guards guards_for_circuits(const struct guards *guards, const struct directory *directory)
{
	struct guards able = {};

	for (unsigned int i = 0; i < guards->count; i++) {
		const struct descriptor *node = directory_find(directory, guards->list[i].identity);

		if (node && node->circuits.taken)
			able.list[able.count++] = guards->list[i];
	}
	return able;
}

const struct descriptor *guards_choose(const struct guards *guards,
				       const struct directory *directory, s64 now, s64 since_ms)
{
	const struct descriptor *untried = NULL;

	for (unsigned int i = 0; i < guards->count; i++) {
		const struct guard *guard = &guards->list[i];
		const struct descriptor *node = directory_find(directory, guard->identity);

		if (!descriptor_is_relay(node, now))
			continue;
		if (!guard->failures)
			return node;
		if (!untried && guard->tried_ms < since_ms)
			untried = node;
	}
	return untried;
}

void guard_report(struct guard *guard, bool answered, s64 began_ms)
{
	guard->failures = answered ? 0 : guard->failures + 1;
	guard->tried_ms = began_ms;
}
