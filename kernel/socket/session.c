// SPDX-License-Identifier: GPL-2.0
/* The life of sessions. All but allocation happens under hornet_flows.lock. */
#include "flow.h"

struct hornet_session *hornet_session_alloc(bool source, bool hidden)
{
	struct hornet_session *session;

	session = kzalloc(struct_size(session, source, source || hidden ? 1 : 0), GFP_KERNEL);
	if (!session)
		return NULL;
	session->hidden = hidden;
	session->payload_len = hidden ? HORNET_INNER_DATA_LEN : HORNET_BODY_DATA_LEN;
	hornet_spray_init(&session->spray);
	return session;
}

/* An id is given out for every setup, and costs nothing unless hornetd makes a session of it. */
u32 hornet_session_id(struct hornet_node *node)
{
	return atomic_inc_return(&node->flows->last_session_id);
}

static void session_free_rcu(struct rcu_head *head)
{
	struct hornet_session *session = container_of(head, struct hornet_session, rcu);

	kfree_sensitive(session->forward_keys);
	kfree_sensitive(session->backward_keys);
	kfree_sensitive(session);
}

void hornet_session_remove(struct hornet_session *session)
{
	struct hornet_flow *flow = session->flow;
	struct hornet_session *other;

	xa_erase(&flow->flows->sessions, session->id);
	if (session->hidden && flow->source)
		hornet_tunnel_remove(flow->flows, session->tunnel_id);
	else if (session->hidden)
		hornet_handle_remove(flow->flows, session);
	flow->session_count--;
	flow->flows->session_count--;
	if (session->forward_keys)
		flow->flows->prepared_count--;

	spin_lock_bh(&flow->lock);
	list_del(&session->list);
	session->removed = true;
	if (flow->active == session) {
		flow->active = NULL;
		list_for_each_entry(other, &flow->sessions, list)
			if (!flow->source && other->confirmed)
				flow->active = other;
	}
	spin_unlock_bh(&flow->lock);
	call_rcu(&session->rcu, session_free_rcu);
}

static void remove_oldest(struct hornet_flow *flow)
{
	struct hornet_session *oldest = list_first_entry(&flow->sessions, typeof(*oldest), list);

	if (oldest == READ_ONCE(flow->active))
		oldest = list_next_entry(oldest, list);
	hornet_session_remove(oldest);
}

/* The destination counts from zero again, and has none of the older sessions. */
static void start_afresh(struct hornet_flow *flow)
{
	struct hornet_session *session, *next;

	list_for_each_entry_safe(session, next, &flow->sessions, list)
		hornet_session_remove(session);

	spin_lock_bh(&flow->lock);
	hornet_flow_restart(flow, 0);
	spin_unlock_bh(&flow->lock);
}

/* The last step that can fail: once a service has its handle, cells find the session. */
static int add_hidden(struct hornet_flow *flow, struct hornet_session *session)
{
	typeof(flow->notes) notes;

	if (!flow->source)
		return hornet_handle_add(flow->flows, session);
	if (flow->notes)
		return 0;
	notes = kcalloc(HORNET_MAX_NOTES, HORNET_NOTE_LEN, GFP_KERNEL);
	spin_lock_bh(&flow->lock);
	flow->notes = notes;
	spin_unlock_bh(&flow->lock);
	return notes ? 0 : -ENOMEM;
}

int hornet_session_add(struct hornet_flow *flow, struct hornet_session *session,
		       const u8 *first_hop, bool known)
{
	struct hornet_flows *flows = flow->flows;
	struct hornet_node *node = flows->node;
	int err;

	session->flow = flow;
	session->ends = hornet_uptime(&node->clock) + HORNET_EXPIRY_MAX;
	err = hornet_link_name(node->links, first_hop, &session->link_id);
	if (err)
		return err == -ENOSPC ? -ENOBUFS : err;
	/* Reserved first, so that no cell finds the session before its flow is ready. */
	err = xa_insert(&flows->sessions, session->id, NULL, GFP_KERNEL);
	if (err)
		return err == -EBUSY ? -EEXIST : err;
	err = session->hidden ? add_hidden(flow, session) : 0;
	if (err) {
		xa_erase(&flows->sessions, session->id);
		return err;
	}

	/* The cells of one message must all have the same size. */
	if (flow->source && (!known || flow->hidden != session->hidden))
		start_afresh(flow);
	flow->hidden = session->hidden;
	if (flow->session_count == (flow->sprayed ? HORNET_POOL_SESSIONS : HORNET_MAX_SESSIONS))
		remove_oldest(flow);
	flow->session_count++;
	flows->session_count++;
	hornet_layers_prepare(session);
	xa_store(&flows->sessions, session->id, session, GFP_KERNEL);
	spin_lock_bh(&flow->lock);
	list_add_tail(&session->list, &flow->sessions);
	spin_unlock_bh(&flow->lock);

	if (flow->source) {
		hornet_session_send_path(session);
		spin_lock_bh(&flow->lock);
		flow->active = session;
		spin_unlock_bh(&flow->lock);
		flow->stalled = false;
		flow->growing = false;
		hornet_flow_flush(flow);
		hornet_flow_ready(flow);
		hornet_flow_grow(flow);
	}
	flows->ops->session(node, session);
	return 0;
}
