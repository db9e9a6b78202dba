// SPDX-License-Identifier: GPL-2.0
/* Keeps the guard set stored and current. Its rules are in common/guards.c. */
#include "daemon.h"

/* From the start of one handshake with a failed guard to the next. */
#define PROBE_STEP_MS	10000L
#define PROBE_STEPS_MAX	12

static int load(struct daemon *daemon, const char *name, struct guards *guards, struct error *err)
{
	int ret = store_load(&daemon->state, name, guards_from_json, guards, err);

	return ret == -ENOENT ? 0 : ret;
}

int guard_load(struct daemon *daemon, struct error *err)
{
	return load(daemon, GUARDS_FILE, &daemon->guards, err) ?:
	       load(daemon, SECONDS_FILE, &daemon->seconds, err);
}

void guard_update(struct daemon *daemon)
{
	struct error err;

	if (daemon->config.guard_count) {
		guards_fix(&daemon->guards, &daemon->config, &daemon->directory, daemon->identity);
		daemon->guards_fixed = true;
		daemon->guards_dirty = false;
		return;
	}
	if (daemon->guards_fixed) {
		struct guards stored = {};

		if (load(daemon, GUARDS_FILE, &stored, &err)) {
			log_line(LOG_ERR, "%s", err.text);
			return;
		}
		daemon->guards = stored;
		daemon->guards_fixed = false;
	}

	if (guards_update(&daemon->guards, &daemon->directory, daemon->identity, node_time(daemon)))
		daemon->guards_dirty = true;
	if (daemon->guards_dirty && guards_save(&daemon->guards, &daemon->state, GUARDS_FILE, &err))
		log_line(LOG_ERR, "cannot store the guards: %s", err.text);
	else
		daemon->guards_dirty = false;
}

const struct descriptor *guard_in_use(struct daemon *daemon, s64 now)
{
	if (daemon->guards.count || daemon->config.guard_count)
		guard_update(daemon);
	return guards_choose(&daemon->guards, &daemon->directory, now, 0);
}

void guard_update_seconds(struct daemon *daemon)
{
	struct guards *seconds = &daemon->seconds;
	struct error err;

	if (seconds_update(seconds, &daemon->directory, daemon->identity, node_time(daemon)))
		daemon->seconds_dirty = true;
	if (daemon->seconds_dirty && guards_save(seconds, &daemon->state, SECONDS_FILE, &err))
		log_line(LOG_ERR, "cannot store the second relays: %s", err.text);
	else
		daemon->seconds_dirty = false;
}

static void probe(struct daemon *daemon, const struct guards *guards)
{
	s64 now = node_time(daemon);
	const struct descriptor *in_use;

	/* With none in use, the next request tries them all in order. */
	in_use = guards_choose(guards, &daemon->directory, now, 0);
	for (unsigned int i = 0; in_use && i < guards->count; i++) {
		const struct guard *guard = &guards->list[i];
		const struct descriptor *node = directory_find(&daemon->directory, guard->identity);
		s64 pause = PROBE_STEP_MS * MIN(guard->failures, PROBE_STEPS_MAX);

		if (node == in_use)
			break;
		if (descriptor_is_relay(node, now) && monotonic_ms() >= guard->tried_ms + pause)
			link_dial(daemon, node);
	}
}

void guard_probe(struct daemon *daemon)
{
	struct guards able = guards_for_circuits(&daemon->guards, &daemon->directory);

	probe(daemon, &daemon->guards);
	probe(daemon, &able);
}
