// SPDX-License-Identifier: GPL-2.0
#include "daemon.h"

static void add(struct survey *survey, unsigned int place, const u8 *identity)
{
	survey->relays[place] = (struct surveyed) {};
	memcpy(survey->relays[place].identity, identity, IDENTITY_LEN);
	survey->count = MAX(survey->count, place + 1);
}

/* A client shows its address only to the guard that it uses, and to those that it tried before. */
static void choose_guards(struct daemon *daemon, s64 now)
{
	const struct descriptor *in_use = guard_in_use(daemon, now);

	for (unsigned int i = 0; i < daemon->guards.count; i++) {
		const struct guard *guard = &daemon->guards.list[i];
		const struct descriptor *node = directory_find(&daemon->directory, guard->identity);

		if (descriptor_is_relay(node, now) && (node == in_use || guard->failures))
			add(&daemon->survey, daemon->survey.count, guard->identity);
	}
}

/* A relay's or a server's address is public. Each relay has the same chance. */
static void choose_relays(struct daemon *daemon, s64 now)
{
	for (size_t i = 0, seen = 0; i < daemon->directory.count; i++) {
		const struct descriptor *node = &daemon->directory.nodes[i];
		u64 place;

		if (!descriptor_is_relay(node, now) || descriptor_is(node, daemon->identity))
			continue;
		place = seen < SURVEY_RELAYS ? seen : random_below(seen + 1);
		seen++;
		if (place < SURVEY_RELAYS)
			add(&daemon->survey, place, descriptor_identity(node));
	}
}

static struct surveyed *find_waiting(struct survey *survey, const u8 *identity)
{
	for (unsigned int i = 0; i < survey->count; i++)
		if (survey->relays[i].state == SURVEY_WAITING &&
		    !memcmp(survey->relays[i].identity, identity, IDENTITY_LEN))
			return &survey->relays[i];
	return NULL;
}

void survey_answered(struct daemon *daemon, const u8 *identity, s64 time)
{
	struct surveyed *relay = find_waiting(&daemon->survey, identity);

	if (!relay)
		return;
	relay->state = SURVEY_ANSWERED;
	relay->skew = time - node_time(daemon) + daemon->clock.correction;
}

void survey_silent(struct daemon *daemon, const u8 *identity)
{
	struct surveyed *relay = find_waiting(&daemon->survey, identity);

	if (relay)
		relay->state = SURVEY_SILENT;
}

/* A dial that cannot start now is tried at the next request. */
static json_t *advance(struct daemon *daemon)
{
	static const char *const states[] = { "waiting", "answered", "silent" };
	json_t *list = json_array();

	for (unsigned int i = 0; i < daemon->survey.count; i++) {
		const struct surveyed *relay = &daemon->survey.relays[i];
		const struct descriptor *node = directory_find(&daemon->directory, relay->identity);

		if (!node)
			continue;
		if (relay->state == SURVEY_WAITING)
			link_dial(daemon, node);
		json_array_append_new(list, json_pack("{ssssss sI}",
			"name", *node->nickname ? node->nickname : identity_text(relay->identity).s,
			"node_id", hex_text(node->node_id, sizeof(node->node_id)).s,
			"state", states[relay->state], "skew", (json_int_t)relay->skew));
	}
	return list;
}

static bool refuse_locked(const struct daemon *daemon, struct error *err)
{
	return daemon->config.locked &&
	       error_set(err, true, "the node is locked, and lets nobody examine it");
}

json_t *survey_run(struct daemon *daemon, json_t *argument, struct error *err)
{
	if (refuse_locked(daemon, err))
		return NULL;
	if (json_is_true(json_object_get(argument, "start"))) {
		node_rescan(daemon);
		daemon->survey.count = 0;
		if (daemon->config.roles)
			choose_relays(daemon, node_time(daemon));
		else
			choose_guards(daemon, node_time(daemon));
	}
	return advance(daemon);
}

json_t *survey_self(struct daemon *daemon, json_t *argument __always_unused, struct error *err)
{
	const struct charter *charter = &daemon->network.charter;
	unsigned int others = 0;

	if (refuse_locked(daemon, err))
		return NULL;
	/* An authority takes its own node's address on trust. */
	for (unsigned int i = 0; i < charter->seat_count; i++)
		others += memcmp(charter->seats[i].identity, daemon->identity, IDENTITY_LEN) != 0;
	return json_pack("{so si si}",
			 "settings", store_hex(daemon->config.digest, sizeof(daemon->config.digest)),
			 "authorities", others,
			 "reached_by", MAX((int)(daemon->enrolment.settled + others) -
					   (int)charter->seat_count, 0));
}
