// SPDX-License-Identifier: GPL-2.0
/* From a registered name to its identity, on which a majority of the authorities must agree. */
#include <stdio.h>

#include "common/hosting.h"
#include "daemon.h"

/* Each user has their own, so none can tell by the time taken what another has looked up. */
#define RESOLUTIONS_MAX		1024
#define RESOLUTIONS_PER_USER	128
#define RUNNING_PER_USER	8
/* In seconds. A failure is not remembered. */
#define MEMORY			(5 * MINUTE)

struct resolution {
	LIST_ENTRY(resolution) entry;
	struct daemon *daemon;
	uid_t uid;
	char name[HORNET_NAME_MAX + 1];
	struct inquiry inquiry;
	unsigned int count, denials;
	u8 answers[SEATS_MAX][IDENTITY_LEN];
	int result;		/* with 0, the last answer is the majority's */
	s64 ends;		/* an uptime */
};

static void forget(struct resolution *resolution)
{
	LIST_REMOVE(resolution, entry);
	free(resolution);
}

static enum verdict judge(struct inquiry *inquiry, const struct seat *seat __always_unused,
			  const struct reply *reply)
{
	struct resolution *resolution = inquiry->data;
	const struct daemon *daemon = resolution->daemon;
	const struct charter *charter = &daemon->network.charter;
	unsigned int majority = charter_majority(charter), agreeing = 0;
	struct certificate certificate;
	struct record record;

	if (!reply_ok(reply) && reply->status != STATUS_NOT_FOUND)
		return VERDICT_USELESS;
	if (!reply_ok(reply) || record_parse(&record, reply->body, reply->len, &inquiry->trouble) ||
	    !name_record_open(&record, charter->network, resolution->name, node_time(daemon),
			      &certificate) ||
	    directory_revokes_certificate(&daemon->directory, &certificate)) {
		if (++resolution->denials + majority <= charter->seat_count)
			return VERDICT_COUNTED;
		resolution->result = -ENOENT;
		return VERDICT_ENOUGH;
	}
	memcpy(resolution->answers[resolution->count++], certificate.identity, IDENTITY_LEN);
	for (unsigned int i = 0; i < resolution->count; i++)
		agreeing += same_key(resolution->answers[i], certificate.identity);
	if (agreeing < majority)
		return VERDICT_COUNTED;
	resolution->result = 0;
	return VERDICT_ENOUGH;
}

static void ended(struct inquiry *inquiry, bool enough __always_unused)
{
	struct resolution *resolution = inquiry->data;
	const u8 *identity = resolution->result ? NULL : resolution->answers[resolution->count - 1];

	resolution->ends = node_uptime(resolution->daemon) + MEMORY;
	server_wake(resolution->daemon, resolution->uid, resolution->name, resolution->result,
		    identity);
	errands_wake(resolution->daemon, resolution->uid, resolution->name, resolution->result,
		     identity);
	if (resolution->result)
		forget(resolution);
}

static int start(struct daemon *daemon, uid_t uid, const char *name)
{
	struct question question = { .limit = RECORD_MAX, .anonymous = true };
	struct resolution *resolution = malloc(sizeof(*resolution));
	const struct charter *charter = &daemon->network.charter;
	u8 index[KEY_LEN];

	if (!resolution)
		return -EAGAIN;
	*resolution = (struct resolution) {
		.daemon = daemon, .uid = uid, .result = -EAGAIN,
		.inquiry = { .judge = judge, .ended = ended, .data = resolution },
	};
	snprintf(resolution->name, sizeof(resolution->name), "%s", name);
	name_index(index, charter->network, name);
	question_set_path(&question, PATH_NAME, index, sizeof(index));
	if (update_ask(daemon, &resolution->inquiry, charter_majority(charter), &question)) {
		free(resolution);
		return -EAGAIN;
	}
	LIST_INSERT_HEAD(&daemon->resolutions, resolution, entry);
	return -EINPROGRESS;
}

int resolve_name(struct daemon *daemon, uid_t uid, const char *name, u8 identity[IDENTITY_LEN])
{
	struct resolution *resolution, *next, *oldest = NULL;
	unsigned int total = 0, own = 0, running = 0;

	if (!network_joined(&daemon->network))
		return -ENOENT;
	for (resolution = LIST_FIRST(&daemon->resolutions); resolution; resolution = next) {
		bool over = !inquiry_is_running(&resolution->inquiry);

		next = LIST_NEXT(resolution, entry);
		if (over && node_uptime(daemon) >= resolution->ends) {
			forget(resolution);
			continue;
		}
		total++;
		if (resolution->uid != uid)
			continue;
		if (!strcmp(resolution->name, name) && !over)
			return -EINPROGRESS;
		if (!strcmp(resolution->name, name)) {
			memcpy(identity, resolution->answers[resolution->count - 1], IDENTITY_LEN);
			return directory_revokes(&daemon->directory, identity) ? -ENOENT : 0;
		}
		own++;
		running += !over;
		oldest = over ? resolution : oldest;
	}
	if (running >= RUNNING_PER_USER || (total >= RESOLUTIONS_MAX && !oldest))
		return -EAGAIN;
	if (oldest && (own >= RESOLUTIONS_PER_USER || total >= RESOLUTIONS_MAX))
		forget(oldest);
	return start(daemon, uid, name);
}

void resolve_forget(struct daemon *daemon)
{
	struct resolution *resolution;

	LIST_FOREACH(resolution, &daemon->resolutions, entry)
		resolution->ends = 0;
}
