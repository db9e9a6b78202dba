// SPDX-License-Identifier: GPL-2.0
/* Keeps the consensus current. */
#include <sys/stat.h>

#include "common/path.h"
#include "daemon.h"

/* In seconds. Each update costs a client a circuit. */
#define CLIENT_INTERVAL_MIN	60
#define RETRY_MIN		2
#define RETRY_DOUBLINGS		10
/* Once the consensus has run out, a client that fails this often starts anew, over TCP. */
#define ANONYMOUS_TRIES		3

static unsigned int reachable_seats(const struct daemon *daemon, struct seat seats[SEATS_MAX])
{
	const struct charter *charter = &daemon->network.charter;
	unsigned int count = 0;

	for (unsigned int i = 0; i < charter->seat_count; i++) {
		const struct descriptor *node = directory_find(&daemon->directory,
							       charter->seats[i].identity);

		if (node && descriptor_state(node, node_time(daemon)) == DESCRIPTOR_VALID)
			seats[count++] = charter->seats[i];
	}
	return count;
}

int update_ask(struct daemon *daemon, struct inquiry *inquiry, unsigned int width,
	       const struct question *question)
{
	const struct charter *charter = &daemon->network.charter;
	struct seat seats[SEATS_MAX];

	inquiry->asker = &daemon->asker;
	if (!question->anonymous)
		return inquiry_start(inquiry, charter->seats, charter->seat_count, width, question);
	return inquiry_start(inquiry, seats, reachable_seats(daemon, seats), width, question);
}

/* Relays and servers have nothing to hide. A client shows itself only to get started. */
static bool goes_anonymously(const struct daemon *daemon)
{
	struct path_rules rules = {
		.directory = &daemon->directory, .self = daemon->identity,
		.now = node_time(daemon), .circuit = true,
	};
	struct seat seats[SEATS_MAX];

	/* A private network must see who asks. One that has just become so lets go of its clients. */
	if (daemon->attestation.demanded ||
	    (daemon->network.charter.closed && *daemon->config.tpm &&
	     daemon->updates.failures >= ANONYMOUS_TRIES))
		return false;
	return !daemon->config.roles && network_has_consensus(&daemon->network) &&
	       (daemon->enrolment.member || !daemon->network.charter.closed) &&
	       path_candidates(&rules) >= daemon->config.path_length &&
	       reachable_seats(daemon, seats) &&
	       (rules.now < listing_expires(&daemon->network.consensus) ||
		daemon->updates.failures < ANONYMOUS_TRIES);
}

static void adopt(struct daemon *daemon, const struct listing_head *old, bool new_charter)
{
	const struct listing *consensus = &daemon->network.consensus;
	struct error err;

	if (network_save(&daemon->network, &daemon->state, &err))
		log_line(LOG_ERR, "cannot store the consensus: %s", err.text);
	/* The directory's copy of the expiry may lag, since a week's grace follows it. */
	if (!memcmp(old->digest, consensus->head.digest, DIGEST_LEN) &&
	    wire_time(old->time) / HOUR == listing_time(consensus) / HOUR)
		return;
	node_scan(daemon);
	attest_review(daemon);
	link_expel(daemon);
	if (daemon->guards.count)
		guard_update(daemon);
	enrol_review(daemon, new_charter);
	if (new_charter)
		renew_soon(daemon);
	services_tick(daemon);
}

static enum verdict judge(struct inquiry *inquiry, const struct seat *seat,
			  const struct reply *reply)
{
	struct daemon *daemon = inquiry->data;
	struct network *network = &daemon->network;
	struct listing_head old = network->consensus.head;
	bool differences = reply->status == STATUS_DIFFERENCES;
	struct updates *updates = &daemon->updates;
	size_t charter_len = network->charter.len;
	u32 serial = network->charter.serial;
	s64 now = node_time(daemon);
	int ret;

	if (reply->status == STATUS_UNATTESTED && !updates->anonymous)
		attest_ask_trust(daemon, seat);
	if (!reply_ok(reply))
		return VERDICT_USELESS;
	ret = network_update(network, reply->body, reply->len, differences, now, &inquiry->trouble);
	if (ret >= 0) {
		updates->differences += differences;
		updates->whole += !differences;
		updates->bytes += reply->len;
	}
	if (ret > 0)
		adopt(daemon, &old,
		      network->charter.serial != serial || network->charter.len != charter_len);
	/* An authority could hold a client at an old one, so only a recent one ends the search. */
	if (ret >= 0 && network_is_fresh(network, now))
		return VERDICT_ENOUGH;
	if (ret >= 0)
		error_format(&inquiry->trouble, "its latest consensus is %s old by this clock",
			     duration_text(now - listing_time(&network->consensus)).s);
	error_prefix(&inquiry->trouble, "%s", seat_text(seat).s);
	return VERDICT_USELESS;
}

static void ended(struct inquiry *inquiry, bool enough)
{
	struct daemon *daemon = inquiry->data;
	struct updates *updates = &daemon->updates;
	s64 interval = daemon->network.charter.period;

	updates->failures = enough ? 0 : updates->failures + 1;
	updates->trouble = enough ? (struct error) {} : inquiry->trouble;
	if (enough && goes_anonymously(daemon))
		interval = MAX(interval, CLIENT_INTERVAL_MIN);
	if (!enough)
		interval = MIN(interval, RETRY_MIN << MIN(updates->failures, RETRY_DOUBLINGS));
	/* At random, so that the time of one request does not point to the next. */
	updates->due = node_uptime(daemon) + interval / 2 + (s64)random_below(interval + 1);
}

void update_start(struct daemon *daemon, bool direct)
{
	const struct network *network = &daemon->network;
	struct updates *updates = &daemon->updates;
	struct question question = { .limit = LISTING_MAX };

	question.anonymous = !direct && goes_anonymously(daemon);
	question_set_path(&question, PATH_CONSENSUS,
			  network_has_consensus(network) ? network->consensus.head.digest : NULL,
			  DIGEST_LEN);
	updates->anonymous = question.anonymous;
	updates->began = node_uptime(daemon);
	if (update_ask(daemon, &updates->inquiry, 1, &question))
		ended(&updates->inquiry, false);
}

void update_tick(struct daemon *daemon)
{
	if (network_joined(&daemon->network) && !inquiry_is_running(&daemon->updates.inquiry) &&
	    node_uptime(daemon) >= daemon->updates.due)
		update_start(daemon, false);
}

void update_hasten(struct daemon *daemon)
{
	struct updates *updates = &daemon->updates;

	updates->due = MIN(updates->due, updates->began + daemon->network.charter.period / 4);
}

void update_prepare(struct daemon *daemon)
{
	struct stat authority;

	daemon->asker = (struct asker) {
		.base = daemon->base,
		.member = &daemon->own.keys.link,
		.closed = daemon->network.charter.closed,
		.time_offset = &daemon->clock.time_offset,
	};
	daemon->updates.inquiry = (struct inquiry) {
		.judge = judge, .ended = ended, .data = daemon,
	};
	if (!stat(daemon->layout.authority, &authority))
		daemon->authority_uid = authority.st_uid;
}
