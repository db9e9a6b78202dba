// SPDX-License-Identifier: GPL-2.0
/*
 * The ways back from rendezvous points. A client has one for each session, and a
 * service publishes one for all its clients, whose cells a handle tells apart.
 */
#include <linux/rhashtable.h>

#include "flow.h"

#define MAX_TUNNELS			65536
#define INTRODUCTIONS_PER_SECOND	2000

static const struct rhashtable_params handle_params = {
	.head_offset = offsetof(struct hornet_session, by_handle),
	.key_offset = offsetof(struct hornet_session, rx_handle),
	.key_len = HORNET_HANDLE_LEN,
	.automatic_shrinking = true,
};

int hornet_tunnels_init(struct hornet_tunnels *tunnels)
{
	xa_init(&tunnels->by_id);
	hornet_budget_init(&tunnels->introductions, INTRODUCTIONS_PER_SECOND);
	return rhashtable_init(&tunnels->handles, &handle_params);
}

void hornet_tunnels_destroy(struct hornet_tunnels *tunnels)
{
	rhashtable_destroy(&tunnels->handles);
	xa_destroy(&tunnels->by_id);
}

static void tunnel_free_rcu(struct rcu_head *head)
{
	kfree_sensitive(container_of(head, struct hornet_tunnel, rcu));
}

int hornet_tunnel_add(struct hornet_flows *flows, u32 id, struct hornet_tunnel *tunnel)
{
	struct hornet_tunnels *tunnels = &flows->tunnels;
	int err;

	lockdep_assert_held(&flows->lock);
	if (tunnels->count == MAX_TUNNELS)
		return -ENOBUFS;
	tunnel->ends = hornet_uptime(&flows->node->clock) + HORNET_EXPIRY_MAX;
	err = xa_insert(&tunnels->by_id, id, tunnel, GFP_KERNEL);
	tunnels->count += !err;
	return err == -EBUSY ? -EEXIST : err;
}

bool hornet_tunnel_remove(struct hornet_flows *flows, u32 id)
{
	struct hornet_tunnel *tunnel;

	lockdep_assert_held(&flows->lock);
	tunnel = xa_erase(&flows->tunnels.by_id, id);
	if (!tunnel)
		return false;
	flows->tunnels.count--;
	call_rcu(&tunnel->rcu, tunnel_free_rcu);
	return true;
}

void hornet_tunnels_expire(struct hornet_flows *flows, bool all)
{
	time64_t uptime = hornet_uptime(&flows->node->clock);
	u32 now = hornet_time(&flows->node->clock);
	struct hornet_tunnel *tunnel;
	unsigned long id;

	xa_for_each(&flows->tunnels.by_id, id, tunnel) {
		if (all || tunnel->expiry <= now || uptime >= tunnel->ends)
			hornet_tunnel_remove(flows, id);
		cond_resched();
	}
}

int hornet_handle_add(struct hornet_flows *flows, struct hornet_session *session)
{
	return rhashtable_lookup_insert_fast(&flows->tunnels.handles, &session->by_handle,
					     handle_params);
}

void hornet_handle_remove(struct hornet_flows *flows, struct hornet_session *session)
{
	rhashtable_remove_fast(&flows->tunnels.handles, &session->by_handle, handle_params);
}

/*
 * Work is checked first, so that a flood without it cannot use up the budget. Echoes
 * have their own share, or a flood could make a service give up a point that works.
 */
static enum hornet_stat introduce(struct hornet_flows *flows, u32 id, struct hornet_tunnel *tunnel,
				  const struct hornet_inner *inner, bool echo)
{
	if (!echo && !hornet_introduction_paid(inner, tunnel->gamma, READ_ONCE(tunnel->work_bits)))
		return HORNET_STAT_drop_introduction_work;
	if (!hornet_budget_take(&flows->tunnels.introductions, &tunnel->shares[echo]))
		return HORNET_STAT_drop_introduction_rate;
	return flows->ops->introduction(flows->node, id, inner) ? HORNET_STAT_rx_introductions :
								  HORNET_STAT_drop_no_daemon;
}

struct hornet_session *hornet_tunnel_receive(struct hornet_flows *flows, u32 id,
					     struct hornet_session *own, struct sk_buff *skb)
{
	struct hornet_tunnel *tunnel = xa_load(&flows->tunnels.by_id, id);
	struct hornet_body *body = &hornet_cell(skb)->data.body;
	const struct hornet_inner *inner = (const void *)body;
	const struct hornet_crypto *crypto;
	struct hornet_session *session;
	enum hornet_stat fate;

	if (!tunnel) {
		hornet_drop(flows->node, skb, HORNET_STAT_drop_no_session);
		return NULL;
	}
	crypto = hornet_crypto_begin();
	hornet_body_unlayer(crypto, &tunnel->backward, body);
	hornet_crypto_end(crypto);

	/* A client counts whatever is not its session's as damage. Anyone can send to a service. */
	if (own)
		return own;
	session = rhashtable_lookup(&flows->tunnels.handles, inner->handle, handle_params);
	/* An answer through any other tunnel would show that the two end at one node. */
	if (session && session->tunnel_id == id)
		return session;

	if (hornet_is_zero(inner->handle, HORNET_HANDLE_LEN))
		fate = introduce(flows, id, tunnel, inner, false);
	else if (!crypto_memneq(inner->handle, tunnel->echo, HORNET_HANDLE_LEN))
		fate = introduce(flows, id, tunnel, inner, true);
	else
		fate = HORNET_STAT_drop_no_session;
	hornet_count(flows->node, fate);
	if (fate == HORNET_STAT_rx_introductions)
		consume_skb(skb);
	else
		kfree_skb(skb);
	return NULL;
}
