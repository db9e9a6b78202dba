// SPDX-License-Identifier: GPL-2.0
/* Gives the authorities this node's descriptor and, in a closed network, its admission. */
#include "daemon.h"

/* When all have it. An authority that lost its database then has it again in time. */
#define REPEAT		HOUR
#define RETRY_MAX	(5 * MINUTE)

static void send_upload(struct daemon *daemon, bool admitting);

static enum verdict judge(struct inquiry *inquiry, const struct seat *seat __always_unused,
			  const struct reply *reply)
{
	struct daemon *daemon = inquiry->data;

	daemon->enrolment.accepted += reply_ok(reply);
	daemon->enrolment.settled += reply->status == STATUS_OK;
	return reply_ok(reply) ? VERDICT_COUNTED : VERDICT_USELESS;
}

static void ended(struct inquiry *inquiry, bool enough __always_unused)
{
	struct daemon *daemon = inquiry->data;
	const struct charter *charter = &daemon->network.charter;
	struct enrolment *enrolment = &daemon->enrolment;
	bool done = enrolment->settled == charter->seat_count;

	/* Soon at first, since hornet-dir is started a moment after its node's hornetd. */
	enrolment->pause = done ? 0 :
				  MIN(2 * enrolment->pause + 1, MIN(charter->period, RETRY_MAX));
	enrolment->due = node_uptime(daemon) + (done ? REPEAT : enrolment->pause);
	if (enrolment->accepted < charter_majority(charter))
		enrolment->trouble = inquiry->trouble;
	else if (enrolment->admitting && daemon->own.blob.len)
		send_upload(daemon, false);
	else
		*enrolment->trouble.text = '\0';
}

static void send_upload(struct daemon *daemon, bool admitting)
{
	struct enrolment *enrolment = &daemon->enrolment;
	struct question question = { .body = daemon->own.blob.bytes, .len = daemon->own.blob.len };

	if (admitting) {
		question.body = &enrolment->admission;
		question.len = sizeof(enrolment->admission);
	}
	question_set_path(&question, admitting ? PATH_MEMBER : PATH_DESCRIPTOR, NULL, 0);
	enrolment->admitting = admitting;
	enrolment->accepted = 0;
	enrolment->settled = 0;
	memcpy(enrolment->sent, daemon->own.descriptor.digest, sizeof(enrolment->sent));
	if (update_ask(daemon, &enrolment->inquiry, SEATS_MAX, &question))
		ended(&enrolment->inquiry, false);
}

void enrol_tick(struct daemon *daemon)
{
	struct enrolment *enrolment = &daemon->enrolment;
	bool admitting = enrolment->invited && !enrolment->member;

	if (!network_joined(&daemon->network) || inquiry_is_running(&enrolment->inquiry))
		return;
	if (!admitting && !daemon->own.blob.len)
		*enrolment->trouble.text = '\0';
	else if (node_uptime(daemon) >= enrolment->due ||
		 memcmp(enrolment->sent, daemon->own.descriptor.digest,
			sizeof(enrolment->sent)) != 0)
		send_upload(daemon, admitting);
}

void enrol_review(struct daemon *daemon, bool new_charter)
{
	const struct descriptor *self = directory_find(&daemon->directory, daemon->identity);
	struct enrolment *enrolment = &daemon->enrolment;
	s64 soon = node_uptime(daemon) + MIN(daemon->network.charter.period, RETRY_MAX);
	struct entry entry;

	enrolment->member = false;
	for_each_entry(&entry, &daemon->network.consensus)
		enrolment->member |= entry.kind == ENTRY_MEMBER &&
				     same_key(entry.key, daemon->own.keys.link.public);
	/* The answer says why a relay is not listed. */
	if (daemon->config.roles & ROLE_RELAY && !(self && self->weight))
		enrolment->due = MIN(enrolment->due, soon);
	if (new_charter)
		enrolment->due = 0;
	enrol_tick(daemon);
}

int enrol_load(struct daemon *daemon, struct error *err)
{
	struct enrolment *enrolment = &daemon->enrolment;

	enrolment->inquiry = (struct inquiry) { .judge = judge, .ended = ended, .data = daemon };
	enrolment->invited = daemon->network.charter.closed;
	if (!enrolment->invited)
		return 0;
	return store_load(&daemon->state, ADMISSION_FILE, admission_from_json,
			  &enrolment->admission, err);
}
