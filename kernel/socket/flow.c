// SPDX-License-Identifier: GPL-2.0
/* The life of flows. */
#include <linux/rhashtable.h>

#include "flow.h"

static const struct rhashtable_params key_params = {
	.head_offset = offsetof(struct hornet_flow, by_key),
	.key_offset = offsetof(struct hornet_flow, key),
	.key_len = sizeof(struct hornet_flow_key),
	.automatic_shrinking = true,
};

#define locked(flow, pointer) \
	rcu_dereference_protected((flow)->pointer, lockdep_is_held(&(flow)->flows->lock))

void hornet_sink_init(struct hornet_flows *flows, struct hornet_sink *sink,
		      const struct hornet_sink_ops *ops, kuid_t uid)
{
	sink->ops = ops;
	sink->id = atomic64_inc_return(&flows->last_sink_id);
	sink->uid = uid;
	INIT_LIST_HEAD(&sink->flows);
}

struct hornet_flow *hornet_flow_find(struct hornet_flows *flows, const struct hornet_sink *sink,
				     const struct sockaddr_hornet *peer)
{
	struct hornet_flow_key key = {
		.sink_id = peer->shn_kind == HORNET_ADDR_PEER ? 0 : sink->id,
		.peer = *peer,
	};

	return rhashtable_lookup_fast(&flows->by_key, &key, key_params);
}

/* Only raising a count from zero can fail. */
static int count_user(struct hornet_flows *flows, kuid_t uid, int change)
{
	unsigned long index = __kuid_val(uid);
	unsigned long count = xa_to_value(xa_load(&flows->per_user, index)) + change;

	if (count > HORNET_MAX_FLOWS_PER_USER)
		return -ENOBUFS;
	return xa_err(xa_store(&flows->per_user, index, count ? xa_mk_value(count) : NULL,
			       GFP_KERNEL));
}

static void leave_sink(struct hornet_flow *flow)
{
	struct hornet_sink *sink = locked(flow, sink);

	if (!sink)
		return;
	RCU_INIT_POINTER(flow->sink, NULL);
	list_del(&flow->of_sink);
	if (flow->source)
		sink->outgoing--;
	else
		sink->incoming--;
}

static void flow_free_rcu(struct rcu_head *head)
{
	kfree_sensitive(container_of(head, struct hornet_flow, rcu));
}

/* Tell a destination's source that it need not go on. */
static void send_close(struct hornet_flow *flow)
{
	struct hornet_session *session;
	__be64 next;

	spin_lock_bh(&flow->lock);
	session = flow->active;
	next = cpu_to_be64(flow->rx_next);
	spin_unlock_bh(&flow->lock);
	if (session)
		hornet_session_send(session, HORNET_BODY_CLOSE, &next, sizeof(next));
}

void hornet_flow_end(struct hornet_flow *flow)
{
	struct hornet_flow *twin = locked(flow, twin);
	struct hornet_flows *flows = flow->flows;
	struct hornet_session *session, *next;

	if (!flow->source)
		send_close(flow);

	spin_lock_bh(&flow->lock);
	flow->ended = true;
	hornet_reassembly_expire(flow, true);
	spin_lock(&flows->pending_lock);
	list_del_init(&flow->pending);
	spin_unlock(&flows->pending_lock);
	spin_unlock_bh(&flow->lock);

	hornet_flow_purge(flow);
	list_for_each_entry_safe(session, next, &flow->sessions, list)
		hornet_session_remove(session);
	leave_sink(flow);
	xa_erase(&flows->by_id, flow->id);
	rhashtable_remove_fast(&flows->by_key, &flow->by_key, key_params);
	if (flow->source)
		count_user(flows, flow->uid, -1);
	flows->count--;

	/* As between nodes: a source forgets a closed flow, and a destination hears nothing. */
	if (twin) {
		RCU_INIT_POINTER(twin->twin, NULL);
		if (twin->source)
			hornet_flow_end(twin);
	}
	call_rcu(&flow->rcu, flow_free_rcu);
}

void hornet_flow_fail(struct hornet_flow *flow, enum hornet_reason reason)
{
	struct hornet_sink *sink = locked(flow, sink);

	flow->flows->ops->failed(flow->flows->node, flow, reason);
	hornet_flow_end(flow);
	if (sink)
		sink->ops->fail(sink, reason);
}

void hornet_flow_detach(struct hornet_flow *flow)
{
	hornet_flow_flush(flow);
	if (skb_queue_empty_lockless(&flow->queue)) {
		hornet_flow_end(flow);
		return;
	}

	/* Its key is free for a new flow of the same sink. Removing it again does no harm. */
	rhashtable_remove_fast(&flow->flows->by_key, &flow->by_key, key_params);
	leave_sink(flow);
	hornet_flow_loosen(flow);
}

static void evict(struct hornet_sink *sink, bool source)
{
	struct hornet_flow *flow, *oldest = NULL;

	list_for_each_entry(flow, &sink->flows, of_sink)
		if (flow->source == source &&
		    (!oldest || time_before(READ_ONCE(flow->used), READ_ONCE(oldest->used))))
			oldest = flow;
	if (oldest)
		hornet_flow_detach(oldest);
}

static struct hornet_flow *flow_alloc(struct hornet_flows *flows, struct hornet_sink *sink,
				      bool source)
{
	struct hornet_flow *flow;

	if (source ? sink->outgoing >= HORNET_MAX_OUTGOING : sink->incoming >= HORNET_MAX_INCOMING)
		evict(sink, source);
	if (flows->count >= HORNET_MAX_FLOWS)
		return ERR_PTR(-ENOBUFS);
	flow = kzalloc(sizeof(*flow), GFP_KERNEL_ACCOUNT);
	if (!flow)
		return ERR_PTR(-ENOMEM);

	flow->flows = flows;
	flow->source = source;
	flow->uid = sink->uid;
	flow->used = jiffies;
	flow->daemon_seen = flow->used;
	flow->ask_after = flow->used;
	flow->needed = hornet_uptime(&flows->node->clock);
	INIT_LIST_HEAD(&flow->sessions);
	INIT_LIST_HEAD(&flow->pending);
	INIT_LIST_HEAD(&flow->partials);
	spin_lock_init(&flow->lock);
	__skb_queue_head_init(&flow->queue);
	RCU_INIT_POINTER(flow->sink, sink);
	return flow;
}

/* Enter a new flow in the tables, or free it. */
static int flow_publish(struct hornet_flow *flow)
{
	struct hornet_sink *sink = locked(flow, sink);
	struct hornet_flows *flows = flow->flows;
	int err;

	err = flow->source ? count_user(flows, flow->uid, 1) : 0;
	if (err)
		goto free;
	err = xa_alloc_cyclic(&flows->by_id, &flow->id, flow, xa_limit_31b, &flows->next_id,
			      GFP_KERNEL);
	if (err < 0)
		goto uncount;
	err = rhashtable_insert_fast(&flows->by_key, &flow->by_key, key_params);
	if (err)
		goto erase;

	list_add_tail(&flow->of_sink, &sink->flows);
	if (flow->source)
		sink->outgoing++;
	else
		sink->incoming++;
	flows->count++;
	return 0;

erase:
	xa_erase(&flows->by_id, flow->id);
uncount:
	if (flow->source)
		count_user(flows, flow->uid, -1);
free:
	kfree_sensitive(flow);
	return err;
}

static bool is_own(struct hornet_node *node, const u8 *identity)
{
	const struct hornet_settings *settings;
	bool own;

	rcu_read_lock();
	settings = rcu_dereference(node->settings);
	own = settings->has_identity && !memcmp(settings->identity, identity, HORNET_ADDR_LEN);
	rcu_read_unlock();
	return own;
}

struct hornet_flow *hornet_flow_accept(struct hornet_flows *flows, const u8 *token,
				       const u8 *identity, u16 port)
{
	struct sockaddr_hornet peer = { .shn_kind = HORNET_ADDR_PEER };
	struct hornet_sink *sink;
	struct hornet_flow *flow;
	int err;

	if (!is_own(flows->node, identity))
		return ERR_PTR(-ECONNREFUSED);

	/* The source chooses the token, and must not get to choose the handle. */
	err = hornet_hkdf(peer.shn_addr, sizeof(peer.shn_addr), "hornet handle", token,
			  HORNET_TOKEN_LEN, flows->handle_secret, sizeof(flows->handle_secret));
	if (err)
		return ERR_PTR(err);
	flow = hornet_flow_find(flows, NULL, &peer);
	if (flow)
		return flow->port == port && !flow->local ? flow : ERR_PTR(-ECONNREFUSED);

	sink = port ? flows->ops->listener(flows->node, port, get_unaligned_le32(peer.shn_addr)) :
		      &flows->echo;
	if (!sink)
		return ERR_PTR(-ECONNREFUSED);
	flow = flow_alloc(flows, sink, false);
	if (IS_ERR(flow))
		return flow;
	flow->key.peer = peer;
	flow->port = port;
	memcpy(flow->identity, identity, HORNET_ADDR_LEN);
	err = flow_publish(flow);
	return err ? ERR_PTR(err) : flow;
}

static int join_twin(struct hornet_flow *flow)
{
	struct hornet_flow *twin;

	twin = hornet_flow_accept(flow->flows, flow->token, flow->identity, flow->port);
	if (IS_ERR(twin))
		return PTR_ERR(twin);
	twin->local = true;
	rcu_assign_pointer(twin->twin, flow);
	rcu_assign_pointer(flow->twin, twin);
	return 0;
}

struct hornet_flow *hornet_flow_open(struct hornet_flows *flows, struct hornet_sink *sink,
				     const struct sockaddr_hornet *peer,
				     const struct hornet_wishes *wishes)
{
	struct hornet_flow *flow = flow_alloc(flows, sink, true);
	int err;

	if (IS_ERR(flow))
		return flow;
	flow->key.sink_id = sink->id;
	flow->key.peer = *peer;
	flow->port = ntohs(peer->shn_port);
	memcpy(flow->identity, peer->shn_addr, HORNET_ADDR_LEN);
	get_random_bytes(flow->token, sizeof(flow->token));
	flow->wishes = *wishes;
	flow->local = is_own(flows->node, flow->identity);
	err = flow_publish(flow);
	if (err)
		return ERR_PTR(err);

	if (!flow->local) {
		flows->ops->request(flows->node, flow, HORNET_CAUSE_NEW);
		return flow;
	}
	err = join_twin(flow);
	if (err)
		hornet_flow_end(flow);
	return err ? ERR_PTR(err) : flow;
}

static void echo_deliver(struct hornet_sink *sink, struct hornet_flow *flow, struct sk_buff *skb)
{
	if (skb->len > HORNET_BODY_DATA_LEN || !hornet_flow_send(flow, skb))
		hornet_drop(flow->flows->node, skb, HORNET_STAT_drop_socket);
}

static const struct hornet_sink_ops echo_ops = {
	.deliver = echo_deliver,
};

int hornet_flows_create(struct hornet_node *node, const struct hornet_flow_ops *ops)
{
	struct hornet_flows *flows = kzalloc(sizeof(*flows), GFP_KERNEL);
	int err;

	if (!flows)
		return -ENOMEM;
	flows->node = node;
	flows->ops = ops;
	get_random_bytes(flows->handle_secret, sizeof(flows->handle_secret));
	mutex_init(&flows->lock);
	xa_init_flags(&flows->by_id, XA_FLAGS_ALLOC1);
	xa_init(&flows->sessions);
	xa_init(&flows->per_user);
	spin_lock_init(&flows->pending_lock);
	INIT_LIST_HEAD(&flows->pending);
	INIT_WORK(&flows->work, hornet_flows_work);
	hornet_sink_init(flows, &flows->echo, &echo_ops, GLOBAL_ROOT_UID);

	err = rhashtable_init(&flows->by_key, &key_params);
	if (err)
		goto free;
	err = hornet_replies_init(&flows->replies);
	if (err)
		goto free_keys;
	node->flows = flows;
	return 0;

free_keys:
	rhashtable_destroy(&flows->by_key);
free:
	kfree_sensitive(flows);
	return err;
}

void hornet_flows_stop(struct hornet_node *node)
{
	struct hornet_flows *flows = node->flows;
	struct hornet_flow *flow;
	unsigned long id;

	mutex_lock(&flows->lock);
	xa_for_each(&flows->by_id, id, flow) {
		hornet_flow_end(flow);
		cond_resched();
	}
	mutex_unlock(&flows->lock);
	cancel_work_sync(&flows->work);
	hornet_replies_expire(&flows->replies, true);
}

void hornet_flows_destroy(struct hornet_node *node)
{
	struct hornet_flows *flows = node->flows;

	WARN_ON(flows->count || flows->session_count || atomic_read(&flows->loose_bytes));
	hornet_replies_destroy(&flows->replies);
	rhashtable_destroy(&flows->by_key);
	xa_destroy(&flows->by_id);
	kfree_sensitive(flows);
}
