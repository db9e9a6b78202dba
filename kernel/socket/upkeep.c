// SPDX-License-Identifier: GPL-2.0
/* Keeping flows alive: expiry, renewal, the check on a path, and giving up. */
#include "core.h"

#define IDLE_SECONDS		300	/* that an unconnected socket's flow outlives its use */
#define DEVICE_IDLE_SECONDS	3600	/* a device's, whose end would break idle connections */
#define LINGER_SECONDS		60	/* that an incoming flow outlives its sessions */

#define PATH_RETRY		(HZ * 9 / 10)	/* so that it falls on the next tick */
#define PATH_BUSY		(HZ + PATH_RETRY)
#define PATH_IDLE		(10 * HZ)

#define SETUP_TIME		(30 * HZ)	/* that a source waits for a session */
#define DAEMON_TIME		(5 * HZ)	/* and for hornetd, which may be restarting */
#define DOOMING_WARNINGS	3		/* that end a flow which has never worked */
#define REFUSAL_PAUSE		(5 * HZ)
#define REASSEMBLY_TIME		(5 * HZ)
#define WAY_BACK_TIME		(10 * HZ)	/* that a destination's messages wait */

/* Below so many bodies a second, a carried flow's queue is stalled, and soon blocks nobody. */
#define LEAST_CUTS		50
#define SLOW_TIME		(5 * HZ)

void hornet_flow_defer(struct hornet_flow *flow)
{
	struct hornet_flows *flows = flow->flows;

	if (flow->ended)
		return;
	spin_lock(&flows->pending_lock);
	list_move_tail(&flow->pending, &flows->pending);
	spin_unlock(&flows->pending_lock);
	queue_work(hornet_wq, &flows->work);
}

static bool has_usable(struct hornet_flow *flow)
{
	bool usable;

	spin_lock_bh(&flow->lock);
	if (flow->carried)
		usable = hornet_flow_carriage(flow) == HORNET_CARRIAGE_UP;
	else
		usable = flow->core ? hornet_core_can_send(flow) : !!hornet_flow_usable(flow);
	spin_unlock_bh(&flow->lock);
	return usable;
}

/* One at a time, so that hornetd can keep each away from the relays of the others. */
void hornet_flow_grow(struct hornet_flow *flow)
{
	struct hornet_node *node = flow->flows->node;

	if (!flow->sprayed || flow->growing || time_before(jiffies, flow->ask_after) ||
	    !hornet_spray_is_short(flow, hornet_time(&node->clock)))
		return;
	flow->growing = true;
	flow->flows->ops->request(node, flow, HORNET_CAUSE_RENEW);
}

static bool needs_stock(struct hornet_flow *flow, bool again, enum hornet_cause *cause)
{
	bool needs;

	spin_lock_bh(&flow->lock);
	needs = hornet_core_is_short(flow, again, cause);
	spin_unlock_bh(&flow->lock);
	return needs;
}

static void resume(struct hornet_flow *flow)
{
	enum hornet_cause cause;

	hornet_flow_flush(flow);
	if (!flow->source)
		return;
	if (flow->core && needs_stock(flow, false, &cause) &&
	    !time_before(jiffies, flow->ask_after))
		flow->flows->ops->request(flow->flows->node, flow, cause);
	if (!has_usable(flow))
		return;
	hornet_flow_ready(flow);
	if (!flow->core)
		hornet_flow_grow(flow);
}

void hornet_flow_settle(struct hornet_flow *flow)
{
	bool closed, lost;

	spin_lock_bh(&flow->lock);
	closed = flow->closed;
	lost = flow->lost_data || !skb_queue_empty(&flow->queue);
	spin_unlock_bh(&flow->lock);

	if (!closed)
		resume(flow);
	else if (lost)
		hornet_flow_fail(flow, HORNET_REASON_REFUSED);
	else
		hornet_flow_end(flow);
}

void hornet_flows_work(struct work_struct *work)
{
	struct hornet_flows *flows = container_of(work, struct hornet_flows, work);
	struct hornet_flow *flow;

	do {
		mutex_lock(&flows->lock);
		spin_lock_bh(&flows->pending_lock);
		flow = list_first_entry_or_null(&flows->pending, struct hornet_flow, pending);
		if (flow)
			list_del_init(&flow->pending);
		spin_unlock_bh(&flows->pending_lock);
		if (flow)
			hornet_flow_settle(flow);
		mutex_unlock(&flows->lock);
		cond_resched();
	} while (flow);
}

void hornet_flow_refuse(struct hornet_flow *flow, enum hornet_reason reason)
{
	if (has_usable(flow) && reason != HORNET_REASON_REFUSED)
		flow->ask_after = jiffies + REFUSAL_PAUSE;
	else
		hornet_flow_fail(flow, reason);
}

/* Whether @stalled has now held for @limit. */
static bool stalled_for(struct hornet_flow *flow, bool stalled, unsigned long limit)
{
	if (stalled && !flow->stalled)
		flow->stalled_at = jiffies;
	flow->stalled = stalled;
	return stalled && time_after(jiffies, flow->stalled_at + limit);
}

unsigned long hornet_path_interval(unsigned int unanswered, bool busy)
{
	return unanswered ? PATH_RETRY : busy ? PATH_BUSY : PATH_IDLE;
}

/* With @spare, the flow can do without it. */
static bool path_due(struct hornet_flow *flow, const struct hornet_session *session, bool spare)
{
	unsigned long interval;
	bool due;

	spin_lock_bh(&flow->lock);
	interval = hornet_path_interval(session->unanswered, session->sent_data);
	/* Each body that is lost holds up those behind it. */
	if (spare && !hornet_session_answers(session))
		interval = PATH_IDLE;
	due = time_after_eq(jiffies, session->asked_at + interval) &&
	      !(spare && session->spray.old);
	spin_unlock_bh(&flow->lock);
	return due;
}

static bool is_short(struct hornet_flow *flow, u32 now)
{
	if (flow->carried)
		return false;
	return flow->sprayed ? hornet_spray_is_short(flow, now) :
			       hornet_session_is_due(flow->active, now);
}

static void check_paths(struct hornet_flow *flow, u32 now)
{
	bool spare = flow->sprayed && !is_short(flow, now);
	struct hornet_session *session;

	list_for_each_entry(session, &flow->sessions, list)
		if ((flow->sprayed || session == flow->active) && path_due(flow, session, spare))
			hornet_session_send_path(session);
}

static bool has_session(struct hornet_flow *flow)
{
	bool keyed;

	if (!flow->carried)
		return flow->active || (flow->sprayed && flow->session_count);
	spin_lock_bh(&flow->lock);
	keyed = hornet_flow_carriage(flow) != HORNET_CARRIAGE_NEW;
	spin_unlock_bh(&flow->lock);
	return keyed;
}

/* Why to give up on a source that is not @usable, if it is time to. */
static enum hornet_reason hopeless(struct hornet_flow *flow, bool usable)
{
	bool late = stalled_for(flow, !usable, SETUP_TIME);
	enum hornet_reason warning;
	unsigned int warnings;

	spin_lock_bh(&flow->lock);
	warning = flow->warning;
	warnings = flow->warnings;
	spin_unlock_bh(&flow->lock);
	if (late)
		return warnings ? warning : HORNET_REASON_NO_ANSWER;
	return warnings >= DOOMING_WARNINGS && !has_session(flow) ? warning : HORNET_REASON_NONE;
}

static bool needs_daemon(struct hornet_flow *flow, u32 now, bool usable, enum hornet_cause *cause)
{
	if (flow->opening || (usable && time_before(jiffies, flow->ask_after)))
		return false;
	if (flow->core)
		return needs_stock(flow, true, cause);
	if (usable)
		*cause = HORNET_CAUSE_RENEW;
	else if (has_session(flow) || flow->tried.count)
		*cause = HORNET_CAUSE_SILENT;
	else
		*cause = HORNET_CAUSE_NEW;
	return !usable || is_short(flow, now);
}

static void source_tick(struct hornet_flow *flow, u32 now)
{
	struct hornet_flows *flows = flow->flows;
	enum hornet_reason reason;
	enum hornet_cause cause;
	bool usable;

	if (flow->core)
		hornet_core_source_tick(flow);
	else
		check_paths(flow, now);

	usable = has_usable(flow);
	reason = hopeless(flow, usable);
	if (reason) {
		hornet_flow_fail(flow, reason);
		return;
	}
	if (usable || has_session(flow) || flow->opening)
		flow->daemon_seen = jiffies;
	if (!needs_daemon(flow, now, usable, &cause))
		return;
	if (flows->ops->request(flows->node, flow, cause))
		flow->daemon_seen = jiffies;
	else if (time_after(jiffies, flow->daemon_seen + DAEMON_TIME))
		hornet_flow_fail(flow, HORNET_REASON_NO_DAEMON);
}

static bool in_use(struct hornet_flow *flow)
{
	unsigned long used = READ_ONCE(flow->used);

	if (!flow->source)
		return flow->session_count || rcu_access_pointer(flow->twin);
	if (used == flow->used_seen)
		return flow->pinned;
	flow->used_seen = used;
	return true;
}

static unsigned int idle_limit(const struct hornet_flow *flow)
{
	if (!flow->source)
		return LINGER_SECONDS;
	return flow->packets ? DEVICE_IDLE_SECONDS : IDLE_SECONDS;
}

/* @cuts is how many bodies have left its queue since the last tick. */
static void destination_tick(struct hornet_flow *flow, bool waiting, unsigned int cuts)
{
	if (stalled_for(flow, waiting && !(flow->carried && cuts >= LEAST_CUTS), WAY_BACK_TIME))
		hornet_flow_purge(flow);
	WRITE_ONCE(flow->slow, flow->stalled && time_after(jiffies, flow->stalled_at + SLOW_TIME));
}

static void flow_tick(struct hornet_flow *flow, u32 now, time64_t uptime)
{
	struct hornet_session *session, *next;
	unsigned int cuts;
	bool waiting;

	if (in_use(flow))
		flow->needed = uptime;
	list_for_each_entry_safe(session, next, &flow->sessions, list)
		if (session->expiry <= now || session->expiry - now > HORNET_EXPIRY_MAX ||
		    uptime >= session->ends)
			hornet_session_remove(session);
	if (flow->sprayed)
		hornet_spray_tick(flow, now);
	if (flow->core && !flow->source)
		hornet_core_destination_tick(flow);
	if (flow->carried)
		flow->flows->ops->ota->tick(flow);

	spin_lock_bh(&flow->lock);
	hornet_order_tick(flow);
	hornet_reassembly_expire(flow, REASSEMBLY_TIME);
	waiting = !skb_queue_empty(&flow->queue);
	cuts = flow->cuts;
	flow->cuts = 0;
	spin_unlock_bh(&flow->lock);

	if (!waiting &&
	    (!rcu_access_pointer(flow->sink) || uptime - flow->needed >= idle_limit(flow)))
		hornet_flow_end(flow);
	else if (flow->source && !flow->local)
		source_tick(flow, now);
	else
		destination_tick(flow, waiting, cuts);
}

void hornet_flows_tick(struct hornet_node *node)
{
	time64_t uptime = hornet_uptime(&node->clock);
	struct hornet_flows *flows = node->flows;
	struct hornet_flow *flow;

	hornet_replies_expire(&flows->replies, false);
	mutex_lock(&flows->lock);
	hornet_tunnels_expire(flows, false);
	mutex_unlock(&flows->lock);
	for (unsigned long id = 0;; id++) {
		mutex_lock(&flows->lock);
		flow = xa_find(&flows->by_id, &id, ULONG_MAX, XA_PRESENT);
		if (flow)
			flow_tick(flow, hornet_time(&node->clock), uptime);
		mutex_unlock(&flows->lock);
		if (!flow)
			break;
		cond_resched();
	}
}
