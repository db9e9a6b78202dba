// SPDX-License-Identifier: GPL-2.0
/* The life of flows. */
#include <linux/hash.h>
#include <linux/rhashtable.h>
#include <linux/user_namespace.h>

#include "core.h"

#define MAX_FLOWS		16384
#define MAX_INCOMING		12288	/* of those, so that strangers leave room for users */
#define MAX_PER_USER		1024	/* outgoing */
#define MAX_SINK_OUTGOING	256
#define MAX_SINK_INCOMING	4096
#define IDENTITY_SHARE		64	/* of those, even if others have filled them */
#define MAX_ECHO_FLOWS		256
#define MAX_WIDOWS		256

/* Requests that go to hornetd at once. The rest wait for the tick. */
#define REQUESTS_PER_SECOND	1000

static const struct rhashtable_params key_params = {
	.head_offset = offsetof(struct hornet_flow, by_key),
	.key_offset = offsetof(struct hornet_flow, key),
	.key_len = sizeof(struct hornet_flow_key),
	.automatic_shrinking = true,
};

static struct hornet_sink *sink_locked(struct hornet_flow *flow)
{
	return rcu_dereference_protected(flow->sink, lockdep_is_held(&flow->flows->lock));
}

/* Whoever made the caller's user namespace, since inside it a user has many uids. */
static kuid_t current_payer(const struct net *net)
{
	kuid_t payer = current_euid();

	for (struct user_namespace *ns = current_user_ns(); ns != net->user_ns && ns->parent;
	     ns = ns->parent)
		payer = ns->owner;
	return payer;
}

void hornet_sink_init(struct hornet_flows *flows, struct hornet_sink *sink,
		      const struct hornet_sink_ops *ops)
{
	sink->ops = ops;
	sink->id = atomic64_inc_return(&flows->last_sink_id);
	sink->uid = current_euid();
	sink->payer = current_payer(flows->node->net);
	sink->max_incoming = MAX_SINK_INCOMING;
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

	if (count > MAX_PER_USER)
		return -ENOBUFS;
	return xa_err(xa_store(&flows->per_user, index, count ? xa_mk_value(count) : NULL,
			       GFP_KERNEL));
}

static void leave_sink(struct hornet_flow *flow)
{
	struct hornet_sink *sink = sink_locked(flow);

	if (!sink)
		return;
	RCU_INIT_POINTER(flow->sink, NULL);
	list_del(&flow->of_sink);
	if (flow->source)
		sink->outgoing--;
	else
		sink->incoming--;
	if (sink->ops->leave)
		sink->ops->leave(sink, flow);
}

static void flow_free_rcu(struct rcu_head *head)
{
	struct hornet_flow *flow = container_of(head, struct hornet_flow, rcu);

	kfree_sensitive(flow->notes);
	kfree(flow->core);
	kfree_sensitive(flow->carried);
	kfree_sensitive(flow);
}

/* Tell a destination's source that it need not go on. */
static void send_close(struct hornet_flow *flow)
{
	struct hornet_session *session;
	__be64 next;

	spin_lock_bh(&flow->lock);
	session = flow->sprayed ? hornet_spray_pick(flow) : flow->active;
	next = cpu_to_be64(flow->rx_next);
	spin_unlock_bh(&flow->lock);
	if (session)
		hornet_session_send(session, HORNET_BODY_CLOSE, &next, sizeof(next));
}

/* As between nodes: a source forgets a closed flow, and a destination hears nothing. */
static void part_twin(struct hornet_flow *twin)
{
	struct hornet_flows *flows = twin->flows;

	RCU_INIT_POINTER(twin->twin, NULL);
	if (twin->source) {
		hornet_flow_end(twin);
		return;
	}
	/* Nobody pays for these, so they must not crowd out a server's real clients. */
	list_add_tail(&twin->of_widows, &flows->widows);
	if (++flows->widow_count > MAX_WIDOWS)
		hornet_flow_end(list_first_entry(&flows->widows, struct hornet_flow, of_widows));
}

void hornet_flow_end(struct hornet_flow *flow)
{
	struct hornet_flows *flows = flow->flows;
	struct hornet_session *session, *next;
	struct hornet_flow *twin;

	if (flow->carried)
		flows->ops->ota->stop(flow);
	else if (!flow->source && flow->core)
		hornet_core_close(flow);
	else if (!flow->source)
		send_close(flow);

	spin_lock_bh(&flow->lock);
	flow->ended = true;
	hornet_flow_restart(flow, 0);
	if (flow->core)
		hornet_core_purge(flow);
	spin_lock(&flows->pending_lock);
	list_del_init(&flow->pending);
	spin_unlock(&flows->pending_lock);
	spin_unlock_bh(&flow->lock);

	hornet_order_stop(flow);
	hornet_flow_purge(flow);
	list_for_each_entry_safe(session, next, &flow->sessions, list)
		hornet_session_remove(session);
	leave_sink(flow);
	xa_erase(&flows->by_id, flow->id);
	rhashtable_remove_fast(&flows->by_key, &flow->by_key, key_params);
	if (flow->source)
		count_user(flows, flow->payer, -1);
	else
		flows->incoming_count--;
	flows->count--;
	if (!list_empty(&flow->of_widows)) {
		list_del(&flow->of_widows);
		flows->widow_count--;
	}

	/* A sender may reach this flow through its twin until the two are parted. */
	twin = rcu_dereference_protected(flow->twin, lockdep_is_held(&flows->lock));
	if (twin)
		part_twin(twin);
	call_rcu(&flow->rcu, flow_free_rcu);
}

void hornet_flow_fail(struct hornet_flow *flow, enum hornet_reason reason)
{
	struct hornet_sink *sink = sink_locked(flow);

	flow->failure = reason;
	flow->flows->ops->failed(flow->flows->node, flow, reason);
	hornet_flow_end(flow);
	if (sink && sink->ops->fail)
		sink->ops->fail(sink, reason);
}

void hornet_flow_ready(struct hornet_flow *flow)
{
	struct hornet_sink *sink = sink_locked(flow);

	if (sink && sink->ops->ready)
		sink->ops->ready(sink, flow);
}

void hornet_flow_detach(struct hornet_flow *flow)
{
	hornet_flow_flush(flow);
	if (skb_queue_empty_lockless(&flow->queue)) {
		hornet_flow_end(flow);
		return;
	}

	/*
	 * Its key is free for a new flow of the same sink, unless the blocks that its queue
	 * waits for must find it. Removing it again does no harm.
	 */
	if (flow->source || !flow->core)
		rhashtable_remove_fast(&flow->flows->by_key, &flow->by_key, key_params);
	leave_sink(flow);
	hornet_flow_loosen(flow);
}

/*
 * Make room for a flow to @identity. A device serves many, and a flood at one that
 * ended the flows of another would show that the two share a node.
 */
static void evict(struct hornet_sink *sink, bool source, const u8 *identity)
{
	struct hornet_flow *flow, *victim, *own = NULL, *other = NULL;
	unsigned int own_count = 0;

	list_for_each_entry(flow, &sink->flows, of_sink) {
		bool same = source || !memcmp(flow->identity, identity, HORNET_ADDR_LEN);
		struct hornet_flow **oldest = same ? &own : &other;

		if (flow->source != source)
			continue;
		own_count += same;
		if (!*oldest || time_before(READ_ONCE(flow->used), READ_ONCE((*oldest)->used)))
			*oldest = flow;
	}
	victim = other && own_count < IDENTITY_SHARE ? other : own;
	if (victim)
		hornet_flow_detach(victim);
}

static struct hornet_flow *flow_alloc(struct hornet_flows *flows, struct hornet_sink *sink,
				      bool source, const u8 *identity)
{
	struct hornet_flow *flow;

	if (source ? sink->outgoing >= MAX_SINK_OUTGOING :
		     sink->incoming >= sink->max_incoming || flows->incoming_count >= MAX_INCOMING)
		evict(sink, source, identity);
	if (flows->count >= MAX_FLOWS || (!source && flows->incoming_count >= MAX_INCOMING))
		return ERR_PTR(-ENOBUFS);
	flow = kzalloc(sizeof(*flow), GFP_KERNEL_ACCOUNT);
	if (!flow)
		return ERR_PTR(-ENOMEM);

	flow->flows = flows;
	flow->source = source;
	memcpy(flow->identity, identity, HORNET_ADDR_LEN);
	flow->stream = sink->ops->stream;
	flow->packets = sink->ops->packets;
	flow->uid = sink->uid;
	flow->payer = sink->payer;
	flow->used = jiffies;
	flow->daemon_seen = flow->used;
	flow->ask_after = flow->used;
	flow->needed = hornet_uptime(&flows->node->clock);
	INIT_LIST_HEAD(&flow->of_widows);
	INIT_LIST_HEAD(&flow->sessions);
	INIT_LIST_HEAD(&flow->pending);
	INIT_LIST_HEAD(&flow->partials);
	spin_lock_init(&flow->lock);
	__skb_queue_head_init(&flow->queue);
	hornet_order_init(flow);
	RCU_INIT_POINTER(flow->sink, sink);
	return flow;
}

/* Enter a new flow in the tables, or free it. */
static int flow_publish(struct hornet_flow *flow)
{
	struct hornet_sink *sink = sink_locked(flow);
	struct hornet_flows *flows = flow->flows;
	int err;

	err = flow->ota && !flow->local ? flows->ops->ota->start(flow) : 0;
	if (!err && flow->source)
		err = count_user(flows, flow->payer, 1);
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
	flows->incoming_count += !flow->source;
	flows->count++;
	return 0;

erase:
	xa_erase(&flows->by_id, flow->id);
uncount:
	if (flow->source)
		count_user(flows, flow->payer, -1);
free:
	/* A packet may have found it by its id. */
	call_rcu(&flow->rcu, flow_free_rcu);
	return err;
}

bool hornet_is_own(struct hornet_node *node, const u8 *identity)
{
	const struct hornet_settings *settings;
	bool own;

	rcu_read_lock();
	settings = rcu_dereference(node->settings);
	own = settings->has_identity && !memcmp(settings->identity, identity, HORNET_ADDR_LEN);
	rcu_read_unlock();
	return own;
}

/*
 * The source chooses the token, and must not get to choose the handle. Nor may one
 * token meet one flow under two identities, which would show that they share a node.
 */
static int derive_handle(struct hornet_flows *flows, const u8 *token, const u8 *identity,
			 u8 kind, u8 handle[HORNET_ADDR_LEN])
{
	u8 name[HORNET_TOKEN_LEN + HORNET_ADDR_LEN + 1] = { kind };

	memcpy(name + 1, token, HORNET_TOKEN_LEN);
	memcpy(name + 1 + HORNET_TOKEN_LEN, identity, HORNET_ADDR_LEN);
	return hornet_hkdf(handle, HORNET_ADDR_LEN, "hornet handle", name, sizeof(name),
			   flows->handle_secret, sizeof(flows->handle_secret));
}

static bool is_called(const struct hornet_flow *flow, const struct hornet_caller *caller)
{
	return flow->port == caller->port && flow->packets == caller->packets &&
	       flow->sprayed == caller->sprayed && !flow->local;
}

struct hornet_flow *hornet_flow_accept(struct hornet_flows *flows,
				       const struct hornet_caller *caller)
{
	struct sockaddr_hornet peer = { .shn_kind = HORNET_ADDR_PEER };
	const u8 *identity = caller->identity;
	struct hornet_service *service;
	struct hornet_sink *sink;
	struct hornet_flow *flow;
	int err;

	service = caller->hidden ? hornet_service_find(flows, identity) : NULL;
	if (caller->hidden ? !service : !hornet_is_own(flows->node, identity))
		return ERR_PTR(-ECONNREFUSED);
	err = derive_handle(flows, caller->token, identity,
			    caller->hidden | caller->core << 1 | caller->ota << 2, peer.shn_addr);
	if (err)
		return ERR_PTR(err);
	flow = hornet_flow_find(flows, NULL, &peer);
	if (flow && flow->wishes.certified && !caller->certified)
		return ERR_PTR(-EACCES);
	if (flow)
		return is_called(flow, caller) ? flow : ERR_PTR(-ECONNREFUSED);

	if (caller->packets)
		sink = flows->ops->device(flows->node, identity, caller->port);
	else if (caller->port)
		sink = flows->ops->listener(flows->node, service ? identity : NULL, caller->port,
					    caller->ota, get_unaligned_le32(peer.shn_addr));
	else
		sink = service ? &service->echo : &flows->echo;
	if (!sink)
		return ERR_PTR(-ECONNREFUSED);
	flow = flow_alloc(flows, sink, false, identity);
	if (IS_ERR(flow))
		return flow;
	flow->key.peer = peer;
	flow->service = service;
	flow->port = caller->port;
	flow->sprayed = caller->sprayed;
	flow->local = caller->local;
	flow->ota = caller->ota;
	flow->wishes.certified = caller->certified;
	err = flow_publish(flow);
	if (err)
		return ERR_PTR(err);
	err = sink->ops->join ? sink->ops->join(sink, flow) : 0;
	if (err)
		hornet_flow_end(flow);
	return err ? ERR_PTR(err) : flow;
}

static int join_twin(struct hornet_flow *flow)
{
	struct hornet_caller caller = {
		.token = flow->token,
		.identity = flow->identity,
		.port = flow->port,
		.packets = flow->packets,
		.local = true,
		.ota = flow->ota,
		.certified = flow->wishes.certified,
	};
	struct hornet_flow *twin = hornet_flow_accept(flow->flows, &caller);

	if (IS_ERR(twin))
		return PTR_ERR(twin);
	rcu_assign_pointer(twin->twin, flow);
	rcu_assign_pointer(flow->twin, twin);
	return 0;
}

/* A user who opens flows in a loop must not fill hornetd's socket, and cost others their setups. */
static void request_soon(struct hornet_flow *flow)
{
	struct hornet_flows *flows = flow->flows;
	u32 share = hash_32(__kuid_val(flow->payer), ilog2(ARRAY_SIZE(flows->request_shares)));
	bool now;

	local_bh_disable();
	now = hornet_budget_take(&flows->requests, &flows->request_shares[share]);
	local_bh_enable();
	if (now)
		flows->ops->request(flows->node, flow, HORNET_CAUSE_NEW);
}

struct hornet_flow *hornet_flow_open(struct hornet_flows *flows, struct hornet_sink *sink,
				     const struct sockaddr_hornet *peer,
				     const struct hornet_wishes *wishes)
{
	struct hornet_flow *flow = flow_alloc(flows, sink, true, peer->shn_addr);
	int err;

	if (IS_ERR(flow))
		return flow;
	flow->key.sink_id = sink->id;
	flow->key.peer = *peer;
	flow->port = ntohs(peer->shn_port);
	get_random_bytes(flow->token, sizeof(flow->token));
	flow->wishes = *wishes;
	flow->ota = wishes->ota;
	flow->local = hornet_is_own(flows->node, flow->identity);
	flow->sprayed = !flow->local && wishes->paths != HORNET_PATHS_SINGLE;
	err = flow_publish(flow);
	if (err)
		return ERR_PTR(err);

	if (!flow->local) {
		request_soon(flow);
		return flow;
	}
	err = join_twin(flow);
	if (err)
		hornet_flow_end(flow);
	return err ? ERR_PTR(err == -EACCES ? -ECONNREFUSED : err) : flow;
}

static void echo_deliver(struct hornet_sink *sink, struct hornet_flow *flow, struct sk_buff *skb)
{
	if (skb->len > HORNET_BODY_DATA_LEN || !hornet_flow_send(flow, skb))
		hornet_drop(flow->flows->node, skb, HORNET_STAT_drop_socket);
}

static const struct hornet_sink_ops echo_ops = {
	.deliver = echo_deliver,
};

void hornet_echo_init(struct hornet_flows *flows, struct hornet_sink *sink, unsigned int max_flows)
{
	hornet_sink_init(flows, sink, &echo_ops);
	sink->max_incoming = max_flows;
}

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
	xa_init_flags(&flows->services, XA_FLAGS_ALLOC1);
	xa_init(&flows->per_user);
	spin_lock_init(&flows->pending_lock);
	INIT_LIST_HEAD(&flows->pending);
	INIT_WORK(&flows->work, hornet_flows_work);
	INIT_DELAYED_WORK(&flows->squeeze, hornet_reassembly_squeeze);
	INIT_LIST_HEAD(&flows->widows);
	init_waitqueue_head(&flows->room);
	hornet_budget_init(&flows->requests, REQUESTS_PER_SECOND);
	hornet_echo_init(flows, &flows->echo, MAX_ECHO_FLOWS);

	err = rhashtable_init(&flows->by_key, &key_params);
	if (err)
		goto free;
	err = hornet_replies_init(&flows->replies);
	if (err)
		goto free_keys;
	err = hornet_tunnels_init(&flows->tunnels);
	if (err)
		goto free_replies;
	err = hornet_core_init(flows);
	if (err)
		goto free_tunnels;
	node->flows = flows;
	return 0;

free_tunnels:
	hornet_tunnels_destroy(&flows->tunnels);
free_replies:
	hornet_replies_destroy(&flows->replies);
free_keys:
	rhashtable_destroy(&flows->by_key);
free:
	kfree_sensitive(flows);
	return err;
}

void hornet_flows_stop(struct hornet_node *node)
{
	struct hornet_flows *flows = node->flows;
	struct hornet_service *service;
	struct hornet_flow *flow;
	unsigned long id;

	mutex_lock(&flows->lock);
	xa_for_each(&flows->by_id, id, flow) {
		hornet_flow_end(flow);
		cond_resched();
	}
	xa_for_each(&flows->services, id, service)
		hornet_service_remove(flows, service);
	hornet_tunnels_expire(flows, true);
	mutex_unlock(&flows->lock);
	cancel_work_sync(&flows->work);
	cancel_delayed_work_sync(&flows->squeeze);
	hornet_replies_expire(&flows->replies, true);
}

void hornet_flows_destroy(struct hornet_node *node)
{
	struct hornet_flows *flows = node->flows;

	WARN_ON(flows->count || flows->session_count || flows->prepared_count ||
		atomic_read(&flows->loose_bytes) || atomic_read(&flows->partial_bytes) ||
		atomic_read(&flows->order_bytes) || atomic_read(&flows->pooled));
	hornet_core_destroy(flows);
	hornet_tunnels_destroy(&flows->tunnels);
	hornet_replies_destroy(&flows->replies);
	rhashtable_destroy(&flows->by_key);
	/* An insertion that ran out of memory can leave empty nodes. */
	xa_destroy(&flows->per_user);
	xa_destroy(&flows->sessions);
	xa_destroy(&flows->services);
	xa_destroy(&flows->by_id);
	kfree_sensitive(flows);
}
