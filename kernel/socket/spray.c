// SPDX-License-Identifier: GPL-2.0
/*
 * Weights are exponentially distributed, so a relay cannot tell a flow's volume
 * from the part that it sees. Left at that, the heaviest session would fill up
 * long before the others and set TCP's pace for all. So reports move weight off
 * a session that queues or loses, and time moves it back.
 */
#include "flow.h"

#define UNIT		BIT(16)		/* of weight */
#define MIN_WEIGHT	(UNIT / 32)
#define RETURN_SECONDS	16		/* the time constant of a weight's way back */
#define OLD_SECONDS	30		/* before its expiry */

#define ASK_CELLS	32
#define ASK_TIME	HZ		/* after which fewer cells will do */
#define FIRST_TIMEOUT	HZ
#define MIN_TIMEOUT	(HZ / 5)
#define MAX_BACKOFF	4
#define MAX_RTT		(10 * USEC_PER_SEC)
#define JITTER		(5 * USEC_PER_MSEC)

/* Unanswered asks after which a session gets no data, and after which it is left alone. */
#define SILENT_DOUBT	2
#define SILENT_MAX	8

/* Only the sessions of the highest rank carry data. */
enum rank { UNUSABLE, DOUBTFUL, OLD, GOOD };

/* -log2 of a uniform number, with straight lines between the powers of two. */
static u32 draw_weight(void)
{
	u32 uniform = get_random_u32() | 1;
	unsigned int zeros = 32 - fls(uniform);

	return MIN_WEIGHT + (zeros + 1) * UNIT - (uniform << zeros << 1 >> 16);
}

void hornet_spray_init(struct hornet_spray *spray)
{
	spray->drawn = draw_weight();
	spray->weight = spray->drawn;
	spray->asked_at = jiffies - ASK_TIME;
}

bool hornet_spray_usable(const struct hornet_session *session)
{
	return session->flow->source ? hornet_session_answers(session) : session->confirmed;
}

struct hornet_session *hornet_spray_any(const struct hornet_flow *flow)
{
	struct hornet_session *session;

	list_for_each_entry(session, &flow->sessions, list)
		if (hornet_spray_usable(session))
			return session;
	return NULL;
}

static enum rank rank_of(const struct hornet_session *session)
{
	if (!hornet_spray_usable(session))
		return UNUSABLE;
	if (!session->confirmed || session->spray.silent >= SILENT_DOUBT)
		return DOUBTFUL;
	return session->spray.old ? OLD : GOOD;
}

static void check_ask(struct hornet_spray *spray)
{
	unsigned long timeout;

	if (!spray->asking)
		return;
	timeout = spray->rtt ? 2 * usecs_to_jiffies(spray->rtt) + MIN_TIMEOUT : FIRST_TIMEOUT;
	if (time_before(jiffies, spray->asked_at + (timeout << spray->backoff)))
		return;
	spray->asking = false;
	spray->silent = min(spray->silent + 1, SILENT_MAX);
}

struct hornet_session *hornet_spray_pick(struct hornet_flow *flow)
{
	struct hornet_session *session;
	enum rank best = UNUSABLE;
	u32 total = 0, choice;

	list_for_each_entry(session, &flow->sessions, list) {
		enum rank rank;

		check_ask(&session->spray);
		rank = rank_of(session);
		if (rank >= best)
			total = (rank == best ? total : 0) + session->spray.weight;
		best = max(best, rank);
	}
	if (best == UNUSABLE)
		return NULL;

	choice = reciprocal_scale(get_random_u32(), total);
	list_for_each_entry(session, &flow->sessions, list) {
		if (rank_of(session) != best)
			continue;
		if (choice < session->spray.weight)
			return session;
		choice -= session->spray.weight;
	}
	return NULL;
}

u8 hornet_spray_flags(struct hornet_session *session, u64 seq)
{
	struct hornet_spray *spray = &session->spray;

	if (spray->asking)
		return 0;
	if (!spray->silent && session->tx_cells - spray->ask_cells < ASK_CELLS &&
	    time_before(jiffies, spray->asked_at + ASK_TIME))
		return 0;
	spray->asking = true;
	spray->ask_seq = seq;
	spray->ask_cells = session->tx_cells;
	spray->ask_time = ktime_get();
	spray->asked_at = jiffies;
	return HORNET_FLAG_ASK;
}

void hornet_spray_heard(struct hornet_session *session)
{
	/* The other end is still there, so the way to it is worth one more ask. */
	if (session->spray.silent == SILENT_MAX)
		session->spray.silent--;
}

static u32 queue_delay(const struct hornet_session *session)
{
	return session->spray.rtt - session->spray.min_rtt;
}

/* A queue that all sessions share, as at the guard, says nothing about any one of them. */
static void rebalance(struct hornet_session *session, bool lost)
{
	struct hornet_spray *spray = &session->spray;
	enum rank rank = rank_of(session);
	struct hornet_session *other;
	u32 others = 0, mean = 0, part;

	list_for_each_entry(other, &session->flow->sessions, list) {
		if (other != session && rank_of(other) == rank) {
			mean += queue_delay(other);
			others++;
		}
	}
	if (!others || spray->weight <= MIN_WEIGHT)
		return;
	mean /= others;
	if (!lost && queue_delay(session) <= mean + mean / 4 + spray->min_rtt / 8 + JITTER)
		return;

	part = spray->weight / (lost ? 4 : 8) / others;
	spray->weight -= part * others;
	list_for_each_entry(other, &session->flow->sessions, list)
		if (other != session && rank_of(other) == rank)
			other->spray.weight += part;
}

void hornet_spray_report(struct hornet_session *session, const struct hornet_report *report)
{
	struct hornet_spray *spray = &session->spray;
	u32 lost = spray->ask_cells - be32_to_cpu(report->received);

	spray->silent = 0;
	if (be64_to_cpu(report->seq) != spray->ask_seq || !spray->ask_time) {
		spray->backoff = min(spray->backoff + 1, MAX_BACKOFF);
		return;
	}
	spray->backoff = 0;
	spray->rtt = clamp_t(s64, ktime_us_delta(ktime_get(), spray->ask_time), 1, MAX_RTT);
	spray->min_rtt = min_not_zero(spray->min_rtt, spray->rtt);
	spray->asking = false;
	spray->ask_time = 0;
	rebalance(session, (s32)(lost - spray->lost) > 0);
	spray->lost = lost;
}

void hornet_spray_tick(struct hornet_flow *flow, u32 now)
{
	struct hornet_session *session;

	list_for_each_entry(session, &flow->sessions, list) {
		struct hornet_spray *spray = &session->spray;
		bool probe;

		spin_lock_bh(&flow->lock);
		spray->old = session->expiry - now <= OLD_SECONDS;
		spray->weight += (s32)(spray->drawn - spray->weight) / RETURN_SECONDS;
		check_ask(spray);
		/* No data would put it to the test, and none should be lost on it. */
		probe = spray->silent && spray->silent < SILENT_MAX && !spray->asking &&
			hornet_spray_usable(session);
		spin_unlock_bh(&flow->lock);
		if (probe)
			hornet_session_send(session, HORNET_BODY_PADDING, "", 0);
	}
}

/*
 * Until a body has reached the destination it answers each setup as a new flow's,
 * and that would make this end forget its other sessions.
 */
bool hornet_spray_is_short(struct hornet_flow *flow, u32 now)
{
	const struct hornet_session *session;
	unsigned int working = 0;
	bool known = false;

	spin_lock_bh(&flow->lock);
	list_for_each_entry(session, &flow->sessions, list) {
		if (!hornet_session_answers(session))
			continue;
		known |= session->confirmed;
		working += !hornet_session_is_due(session, now);
	}
	spin_unlock_bh(&flow->lock);
	return working < (known ? HORNET_POOL_SIZE : 1);
}
