// SPDX-License-Identifier: GPL-2.0
/* The life of links and their keys. */
#include <linux/netdevice.h>
#include <linux/rhashtable.h>

#include "link.h"

/* Links that a stranger can cause: being dialed, or with a handshake that nobody confirmed. */
#define MAX_UNPROVEN		1024
#define HANDSHAKES_PER_SECOND	10000

static const struct rhashtable_params node_id_params = {
	.head_offset = offsetof(struct hornet_link, by_node_id),
	.key_offset = offsetof(struct hornet_link, node_id),
	.key_len = HORNET_NODE_ID_LEN,
	.automatic_shrinking = true,
};

static const struct rhashtable_params index_params = {
	.head_offset = offsetof(struct hornet_link_key, by_index),
	.key_offset = offsetof(struct hornet_link_key, local_index),
	.key_len = sizeof(u32),
	.automatic_shrinking = true,
};

struct hornet_link_key *hornet_link_key_by_index(struct hornet_links *links, u32 index)
{
	return rhashtable_lookup(&links->by_index, &index, index_params);
}

struct hornet_link *hornet_link_by_node_id(struct hornet_links *links, const u8 *node_id)
{
	lockdep_assert_held(&links->lock);
	return rhashtable_lookup_fast(&links->by_node_id, node_id, node_id_params);
}

static void key_free_rcu(struct rcu_head *head)
{
	kfree_sensitive(container_of(head, struct hornet_link_key, rcu));
}

void hornet_link_erase_key(struct hornet_links *links, struct hornet_link *link, unsigned int slot)
{
	struct hornet_link_key *key = link->keys[slot];

	if (!key)
		return;
	link->keys[slot] = NULL;
	rhashtable_remove_fast(&links->by_index, &key->by_index, index_params);

	spin_lock_bh(&link->lock);
	/* A packet that is being opened right now must not make it active. */
	WRITE_ONCE(key->confirmed, true);
	if (rcu_access_pointer(link->active) == key)
		RCU_INIT_POINTER(link->active, NULL);
	spin_unlock_bh(&link->lock);
	call_rcu(&key->rcu, key_free_rcu);
}

static struct hornet_link *link_alloc(void)
{
	struct hornet_link *link = kzalloc(sizeof(*link), GFP_KERNEL);

	if (!link)
		return NULL;
	if (dst_cache_init(&link->route.cache, GFP_KERNEL)) {
		kfree(link);
		return NULL;
	}
	seqlock_init(&link->endpoint_lock);
	spin_lock_init(&link->lock);
	__skb_queue_head_init(&link->held);
	INIT_LIST_HEAD(&link->unproven);
	return link;
}

static void link_free(struct hornet_link *link)
{
	dst_cache_destroy(&link->route.cache);
	kfree(link);
}

static void link_free_rcu(struct rcu_head *head)
{
	link_free(container_of(head, struct hornet_link, rcu));
}

static void link_clear(struct hornet_links *links, struct hornet_link *link)
{
	for (unsigned int slot = 0; slot < HORNET_LINK_KEYS; slot++)
		hornet_link_erase_key(links, link, slot);
	hornet_packet_path_enter();
	hornet_link_release_held(links, link);
	hornet_packet_path_leave();
}

static void leave_unproven(struct hornet_links *links, struct hornet_link *link)
{
	if (!list_empty(&link->unproven)) {
		list_del_init(&link->unproven);
		links->unproven_count--;
	}
}

static void link_delete(struct hornet_links *links, struct hornet_link *link)
{
	xa_erase(&links->by_id, link->id);
	rhashtable_remove_fast(&links->by_node_id, &link->by_node_id, node_id_params);
	leave_unproven(links, link);
	links->count--;

	spin_lock_bh(&link->lock);
	link->deleted = true;
	spin_unlock_bh(&link->lock);
	link_clear(links, link);
	call_rcu(&link->rcu, link_free_rcu);
}

/* Delete @link if it has no key, no cell waiting, and no FS that could bring one. */
void hornet_link_reap(struct hornet_links *links, struct hornet_link *link)
{
	time64_t uptime = hornet_uptime(&links->node->clock);

	if (READ_ONCE(link->proven))
		leave_unproven(links, link);
	for (unsigned int slot = 0; slot < HORNET_LINK_KEYS; slot++)
		if (link->keys[slot])
			return;
	if (skb_queue_empty_lockless(&link->held) && uptime >= link->named_until)
		link_delete(links, link);
}

/* The oldest unproven link gives way, so that strangers cannot keep a neighbour out. */
static int make_room(struct hornet_links *links)
{
	u32 limit = hornet_setting(links->node, max_links);

	while (links->count >= limit || links->unproven_count >= MAX_UNPROVEN) {
		struct hornet_link *oldest;

		oldest = list_first_entry_or_null(&links->unproven, struct hornet_link, unproven);
		if (!oldest)
			return -ENOSPC;
		if (READ_ONCE(oldest->proven))
			leave_unproven(links, oldest);
		else
			link_delete(links, oldest);
	}
	return 0;
}

static struct hornet_link *link_get(struct hornet_links *links, const u8 *node_id)
{
	struct hornet_link *link = hornet_link_by_node_id(links, node_id);
	int err;

	if (link)
		return link;
	err = make_room(links);
	if (err)
		return ERR_PTR(err);
	link = link_alloc();
	if (!link)
		return ERR_PTR(-ENOMEM);
	memcpy(link->node_id, node_id, HORNET_NODE_ID_LEN);
	link->last_used = hornet_uptime(&links->node->clock);

	err = rhashtable_insert_fast(&links->by_node_id, &link->by_node_id, node_id_params);
	if (err)
		goto free;
	/* Ids go round 2^31 values, so none returns while an FS could still name it. */
	err = xa_alloc_cyclic(&links->by_id, &link->id, link, XA_LIMIT(1, HORNET_LINK_SELF - 1),
			      &links->next_id, GFP_KERNEL);
	if (err < 0)
		goto unhash;

	list_add_tail(&link->unproven, &links->unproven);
	links->unproven_count++;
	links->count++;
	return link;

unhash:
	rhashtable_remove_fast(&links->by_node_id, &link->by_node_id, node_id_params);
free:
	call_rcu(&link->rcu, link_free_rcu);
	return ERR_PTR(err);
}

static bool is_self(struct hornet_node *node, const u8 *node_id)
{
	const struct hornet_settings *settings;
	bool self;

	rcu_read_lock();
	settings = rcu_dereference(node->settings);
	self = settings->has_node_id && !memcmp(settings->node_id, node_id, HORNET_NODE_ID_LEN);
	rcu_read_unlock();
	return self;
}

int hornet_link_name(struct hornet_links *links, const u8 *node_id, u32 *id)
{
	struct hornet_link *link;

	if (is_self(links->node, node_id)) {
		*id = HORNET_LINK_SELF;
		return 0;
	}

	mutex_lock(&links->lock);
	link = link_get(links, node_id);
	if (!IS_ERR(link)) {
		link->named_until = hornet_uptime(&links->node->clock) + HORNET_EXPIRY_MAX + 1;
		*id = link->id;
	}
	mutex_unlock(&links->lock);
	return PTR_ERR_OR_ZERO(link);
}

static struct hornet_link_key *link_key_alloc(const struct hornet_link_params *params,
					      time64_t uptime)
{
	struct hornet_link_key *key = kzalloc(sizeof(*key), GFP_KERNEL);

	if (!key)
		return NULL;
	key->local_index = params->local_index;
	key->remote_index = params->remote_index;
	key->small = params->small;
	key->heard = jiffies;
	key->ends = uptime + params->lifetime;
	/* The responder waits longer, so that the two seldom rekey at once. */
	key->rekey = key->ends - params->lifetime / (params->peer ? 2 : 4);
	hornet_gcm_setkey(&key->rx, params->rx_key);
	hornet_gcm_setkey(&key->tx, params->tx_key);
	for (unsigned int lane = 0; lane < HORNET_LANES; lane++)
		spin_lock_init(&key->lanes[lane].rx_lock);
	return key;
}

static bool less_needed(const struct hornet_link_key *key, const struct hornet_link_key *other)
{
	bool confirmed = READ_ONCE(key->confirmed);

	if (confirmed != READ_ONCE(other->confirmed))
		return !confirmed;
	return time_before(READ_ONCE(key->heard), READ_ONCE(other->heard));
}

/* A free slot, or else the one whose key will be missed least. */
static unsigned int spare_slot(const struct hornet_link *link)
{
	const struct hornet_link_key *spare = NULL;
	unsigned int choice = 0;

	for (unsigned int slot = 0; slot < HORNET_LINK_KEYS; slot++) {
		const struct hornet_link_key *key = link->keys[slot];

		if (!key)
			return slot;
		if (key != rcu_access_pointer(link->active) &&
		    (!spare || less_needed(key, spare))) {
			spare = key;
			choice = slot;
		}
	}
	return choice;
}

static int install(struct hornet_links *links, struct hornet_link *link,
		   struct hornet_link_key *key, const union hornet_sockaddr *peer)
{
	struct hornet_endpoint endpoint;
	unsigned int slot;
	int err;

	key->link = link;
	err = rhashtable_lookup_insert_fast(&links->by_index, &key->by_index, index_params);
	if (err)
		return err;
	slot = spare_slot(link);
	hornet_link_erase_key(links, link, slot);
	link->keys[slot] = key;
	if (!peer)
		return 0;

	/* A rekey must not change the address that the neighbour knows this node by. */
	hornet_link_endpoint(link, &endpoint);
	if (memcmp(&endpoint.peer, peer, sizeof(*peer))) {
		memset(&endpoint, 0, sizeof(endpoint));
		endpoint.peer = *peer;
		hornet_link_set_endpoint(link, &endpoint);
	}
	hornet_packet_path_enter();
	hornet_link_activate(links, key);
	hornet_packet_path_leave();
	hornet_link_report(links, link);
	return 0;
}

int hornet_link_add_key(struct hornet_links *links, const struct hornet_link_params *params,
			u32 *id)
{
	struct hornet_link_key *key = link_key_alloc(params, hornet_uptime(&links->node->clock));
	struct hornet_link *link;
	int err;

	if (!key)
		return -ENOMEM;

	mutex_lock(&links->lock);
	link = link_get(links, params->node_id);
	err = PTR_ERR_OR_ZERO(link);
	if (!err) {
		*id = link->id;
		err = install(links, link, key, params->peer);
		hornet_link_reap(links, link);
	}
	mutex_unlock(&links->lock);

	if (err)
		kfree_sensitive(key);
	return err;
}

int hornet_link_reset(struct hornet_links *links, const u8 *node_id)
{
	struct hornet_link *link;

	mutex_lock(&links->lock);
	link = hornet_link_by_node_id(links, node_id);
	if (link) {
		link_clear(links, link);
		hornet_link_report(links, link);
		/* No FS with the id of a link that never came up has left this node. */
		if (!READ_ONCE(link->proven))
			link_delete(links, link);
	}
	mutex_unlock(&links->lock);
	return link ? 0 : -ENOENT;
}

int hornet_links_create(struct hornet_node *node, const struct hornet_link_ops *ops)
{
	struct hornet_links *links = kzalloc(sizeof(*links), GFP_KERNEL);
	int err = -ENOMEM;

	if (!links)
		return -ENOMEM;
	links->node = node;
	links->ops = ops;
	mutex_init(&links->lock);
	xa_init_flags(&links->by_id, XA_FLAGS_ALLOC1);
	INIT_LIST_HEAD(&links->unproven);
	hornet_budget_init(&links->initiations.budget, HANDSHAKES_PER_SECOND);
	hornet_budget_init(&links->answers.budget, HANDSHAKES_PER_SECOND);
	get_random_bytes(&links->source_secret, sizeof(links->source_secret));
	skb_queue_head_init(&links->looped);
	INIT_WORK(&links->loop_work, hornet_link_loop_work);

	links->self = link_alloc();
	if (!links->self)
		goto free;
	links->self->id = HORNET_LINK_SELF;
	err = rhashtable_init(&links->by_node_id, &node_id_params);
	if (err)
		goto free_self;
	err = rhashtable_init(&links->by_index, &index_params);
	if (err)
		goto free_node_ids;
	err = hornet_inboxes_create(links);
	if (err)
		goto free_indices;
	node->links = links;
	return 0;

free_indices:
	rhashtable_destroy(&links->by_index);
free_node_ids:
	rhashtable_destroy(&links->by_node_id);
free_self:
	link_free(links->self);
free:
	kfree(links);
	return err;
}

void hornet_links_stop(struct hornet_node *node)
{
	hornet_udp_close(node);
	/* Whoever missed that the node has stopped may yet loop a cell. */
	synchronize_net();
	cancel_work_sync(&node->links->loop_work);
	skb_queue_purge(&node->links->looped);
}

void hornet_links_destroy(struct hornet_node *node)
{
	struct hornet_links *links = node->links;
	struct hornet_link *link;
	unsigned long id;

	mutex_lock(&links->lock);
	xa_for_each(&links->by_id, id, link) {
		link_delete(links, link);
		cond_resched();
	}
	mutex_unlock(&links->lock);

	hornet_inboxes_destroy(links);
	xa_destroy(&links->by_id);
	rhashtable_destroy(&links->by_index);
	rhashtable_destroy(&links->by_node_id);
	link_free(links->self);
	kfree(links);
}
