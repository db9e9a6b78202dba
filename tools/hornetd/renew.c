// SPDX-License-Identifier: GPL-2.0
/* Renews this node's names. Each has its own random times, so an authority cannot link them. */
#include "daemon.h"

#define FIRST_WITHIN	HOUR
#define INTERVAL	DAY
#define RETRY_MAX	HOUR

static enum verdict judge(struct inquiry *inquiry, const struct seat *seat __always_unused,
			  const struct reply *reply)
{
	struct daemon *daemon = inquiry->data;

	daemon->renewals.accepted += reply_ok(reply);
	return reply_ok(reply) ? VERDICT_COUNTED : VERDICT_USELESS;
}

static void ended(struct inquiry *inquiry, bool enough __always_unused)
{
	struct daemon *daemon = inquiry->data;
	const struct charter *charter = &daemon->network.charter;
	struct renewals *renewals = &daemon->renewals;
	struct renewal *renewal = &renewals->list[renewals->current];
	bool done = renewals->accepted == charter->seat_count;
	s64 pause;

	renewal->pause = done ? 0 : MIN(2 * renewal->pause ?: charter->period, RETRY_MAX);
	pause = renewal->pause ?: INTERVAL;
	renewal->due = node_uptime(daemon) + pause / 2 + (s64)random_below(pause);
	renewal->failed = renewals->accepted < charter_majority(charter);
	if (renewal->failed)
		renewals->trouble = inquiry->trouble;
}

static void renew(struct daemon *daemon, unsigned int at)
{
	struct question question = {
		.path = PATH_NAME, .anonymous = true, .work_bits = WORK_BITS_NAME,
	};
	struct renewals *renewals = &daemon->renewals;
	const struct held_name *name = &renewals->names.list[at];
	struct inquiry *inquiry = &renewals->inquiry;
	s64 now = node_time(daemon);
	struct name_holder holder;
	struct bytes record = {};
	int ret;

	*inquiry = (struct inquiry) { .judge = judge, .ended = ended, .data = daemon };
	renewals->current = at;
	renewals->accepted = 0;
	ret = name_holder_load(&holder, name, &daemon->state, now, &inquiry->trouble);
	if (!ret)
		name_record_make(&record, &holder, daemon->network.charter.network, name->name, now,
				 false);
	explicit_bzero(&holder, sizeof(holder));
	question.body = record.data;
	question.len = record.len;
	if (ret || bytes_check(&record, &inquiry->trouble) ||
	    update_ask(daemon, inquiry, SEATS_MAX, &question))
		ended(inquiry, false);
	bytes_free(&record);
}

void renew_tick(struct daemon *daemon)
{
	struct renewals *renewals = &daemon->renewals;

	for (unsigned int i = 0; i < renewals->names.count; i++)
		if (!inquiry_is_running(&renewals->inquiry) &&
		    network_has_consensus(&daemon->network) &&
		    node_uptime(daemon) >= renewals->list[i].due)
			renew(daemon, i);
}

void renew_soon(struct daemon *daemon)
{
	struct renewals *renewals = &daemon->renewals;

	for (unsigned int i = 0; i < renewals->names.count; i++)
		renewals->list[i].due = node_uptime(daemon) +
			(s64)random_below(MIN(FIRST_WITHIN, 4 * daemon->network.charter.period));
}

void renew_reload(struct daemon *daemon)
{
	struct renewals *renewals = &daemon->renewals;

	inquiry_stop(&renewals->inquiry);
	memset(renewals, 0, sizeof(*renewals));
	if (!network_joined(&daemon->network))
		return;
	renewals->unreadable = names_load(&renewals->names, &daemon->state, &renewals->trouble);
	for (unsigned int i = 0; i < renewals->names.count; i++)
		renewals->list[i].due = node_uptime(daemon) + (s64)random_below(FIRST_WITHIN);
	resolve_forget(daemon);
}

bool renew_has_failed(const struct daemon *daemon)
{
	const struct renewals *renewals = &daemon->renewals;

	for (unsigned int i = 0; i < renewals->names.count; i++)
		if (renewals->list[i].failed)
			return true;
	return renewals->unreadable;
}
