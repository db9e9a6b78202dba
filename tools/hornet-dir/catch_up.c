// SPDX-License-Identifier: GPL-2.0
/* What the other authorities settled while this one was new, down or outvoted. */
#include "dir.h"

static enum verdict judge_charter(struct inquiry *inquiry, const struct seat *seat __always_unused,
				  const struct reply *reply)
{
	struct charter charter;
	struct error err;

	if (reply_ok(reply) && !charter_parse(&charter, reply->body, reply->len, &err))
		registry_set_charter(inquiry->data, &charter, &err);
	return VERDICT_COUNTED;
}

/*
 * A new authority must take one from under an older charter than its own, having
 * been in no other. But under the first charter, the founder alone is a majority.
 */
static bool goes_back(const struct listing *held, const struct charter *charter)
{
	struct charter before;
	struct error err;

	return !listing_charter(held, &before, &err) &&
	       charter_age(charter, &before) == CHARTER_OLDER;
}

static enum verdict judge_consensus(struct inquiry *inquiry,
				    const struct seat *seat __always_unused,
				    const struct reply *reply)
{
	struct dir *dir = inquiry->data;
	s64 held = listing_time(&dir->published.consensus), now = dir_time(dir);
	struct listing consensus;
	struct charter charter;
	struct error err;

	if (!reply_ok(reply) || listing_read(&consensus, NULL, reply->body, reply->len, &err))
		return VERDICT_COUNTED;
	if (listing_time(&consensus) > held &&
	    listing_time(&consensus) <= now + CONSENSUS_TOLERANCE &&
	    !consensus_verify(&consensus, &dir->charter, &charter, &err) &&
	    !goes_back(&dir->published.consensus, &charter)) {
		registry_set_charter(dir, &charter, &err);
		serve_publish(dir, &consensus);
		dir->catch_up.done = true;
	}
	listing_free(&consensus);
	return VERDICT_COUNTED;
}

static void ended(struct inquiry *inquiry, bool enough __always_unused)
{
	struct dir *dir = inquiry->data;

	dir->catch_up.done |= inquiry == &dir->catch_up.consensus;
}

static void ask(struct dir *dir, struct inquiry *inquiry, const char *path, size_t limit)
{
	struct question question = { .limit = limit };
	struct seat others[SEATS_MAX];
	unsigned int count = 0;

	for (unsigned int i = 0; i < dir->charter.seat_count; i++)
		if (!same_key(dir->charter.seats[i].key, dir->key.public))
			others[count++] = dir->charter.seats[i];
	question_set_path(&question, path, NULL, 0);
	inquiry->asker = &dir->asker;
	inquiry->ended = ended;
	inquiry->data = dir;
	if (!inquiry_is_running(inquiry) && inquiry_start(inquiry, others, count, count, &question))
		ended(inquiry, false);
}

void catch_up_start(struct dir *dir)
{
	struct catch_up *catch_up = &dir->catch_up;

	/* An authority that has voted before need not wait for one that answers slowly. */
	catch_up->done |= !!dir->published.whole;
	catch_up->charter.judge = judge_charter;
	catch_up->consensus.judge = judge_consensus;
	ask(dir, &catch_up->charter, PATH_CHARTER, CHARTER_MAX);
	ask(dir, &catch_up->consensus, PATH_CONSENSUS, LISTING_MAX);
}
