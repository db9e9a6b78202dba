// SPDX-License-Identifier: GPL-2.0
/* The table of neighbours that get dedicated connections. */
#include <linux/rhashtable.h>
#include <linux/wait_bit.h>
#include <net/ipv6.h>

#include "circuit.h"

#define MAX_PEERS	65536

static const struct rhashtable_params node_id_params = {
	.head_offset = offsetof(struct hornet_peer, by_node_id),
	.key_offset = offsetof(struct hornet_peer, node_id),
	.key_len = HORNET_NODE_ID_LEN,
	.automatic_shrinking = true,
};

static const struct rhashtable_params address_params = {
	.head_offset = offsetof(struct hornet_peer, by_address),
	.key_offset = offsetof(struct hornet_peer, address),
	.key_len = sizeof(struct in6_addr),
	.automatic_shrinking = true,
};

struct hornet_peer *hornet_peer_at(struct hornet_peers *peers, const struct in6_addr *address)
{
	return rhashtable_lookup_fast(&peers->by_address, address, address_params);
}

static struct hornet_peer *peer_named(struct hornet_peers *peers, const u8 *node_id)
{
	return rhashtable_lookup_fast(&peers->by_node_id, node_id, node_id_params);
}

struct hornet_peer *hornet_peer_get(struct hornet_circuits *circuits, const u8 *node_id,
				    const struct in6_addr *address)
{
	struct hornet_peers *peers = &circuits->peers;
	struct hornet_peer *peer;

	mutex_lock(&circuits->lock);
	rcu_read_lock();
	peer = node_id ? peer_named(peers, node_id) : hornet_peer_at(peers, address);
	if (peer && circuits->dedicating && !peer->closed)
		atomic_inc(&peer->users);
	else
		peer = NULL;
	rcu_read_unlock();
	mutex_unlock(&circuits->lock);
	return peer;
}

void hornet_peer_put(struct hornet_peer *peer)
{
	if (atomic_dec_and_test(&peer->users))
		wake_up_var(&peer->users);
}

static void set_closed(struct hornet_circuits *circuits, struct hornet_peer *peer, bool closed)
{
	mutex_lock(&circuits->lock);
	WRITE_ONCE(peer->closed, closed);
	if (closed && atomic_read(&peer->users))
		hornet_circuits_kick(circuits);
	mutex_unlock(&circuits->lock);
}

/* The guard knows a connection by its peer, which must therefore outlast it. */
static void disconnect(struct hornet_circuits *circuits, struct hornet_peer *peer)
{
	set_closed(circuits, peer, true);
	wait_var_event(&peer->users, !atomic_read(&peer->users));
}

void hornet_peers_disconnect(struct hornet_circuits *circuits)
{
	struct hornet_peer *peer;
	unsigned long id;

	xa_for_each(&circuits->peers.by_id, id, peer) {
		disconnect(circuits, peer);
		set_closed(circuits, peer, false);
		cond_resched();
	}
}

static void remove(struct hornet_circuits *circuits, struct hornet_peer *peer)
{
	struct hornet_peers *peers = &circuits->peers;

	disconnect(circuits, peer);
	xa_erase(&peers->by_id, peer->id);
	rhashtable_remove_fast(&peers->by_node_id, &peer->by_node_id, node_id_params);
	rhashtable_remove_fast(&peers->by_address, &peer->by_address, address_params);
	kfree_rcu(peer, rcu);
}

int hornet_peer_delete(struct hornet_circuits *circuits, const u8 *node_id)
{
	struct hornet_peer *peer = peer_named(&circuits->peers, node_id);

	if (!peer)
		return -ENOENT;
	remove(circuits, peer);
	return 0;
}

int hornet_peer_set(struct hornet_circuits *circuits, const u8 *node_id,
		    const union hornet_sockaddr *endpoint)
{
	struct hornet_peers *peers = &circuits->peers;
	struct hornet_peer *old = peer_named(peers, node_id), *other, *peer;
	int err;

	if (old && !memcmp(&old->endpoint, endpoint, sizeof(*endpoint)))
		return 0;
	peer = kzalloc(sizeof(*peer), GFP_KERNEL);
	if (!peer)
		return -ENOMEM;
	memcpy(peer->node_id, node_id, HORNET_NODE_ID_LEN);
	peer->endpoint = *endpoint;
	peer->closed = true;	/* until it is in every table */
	if (endpoint->family == AF_INET)
		ipv6_addr_set_v4mapped(endpoint->v4.sin_addr.s_addr, &peer->address);
	else
		peer->address = endpoint->v6.sin6_addr;

	other = hornet_peer_at(peers, &peer->address);
	err = other && other != old ? -EEXIST :
	      xa_alloc(&peers->by_id, &peer->id, peer, XA_LIMIT(0, MAX_PEERS - !old), GFP_KERNEL);
	if (err) {
		kfree(peer);
		return err == -EBUSY ? -ENOSPC : err;
	}

	if (old)
		remove(circuits, old);
	err = rhashtable_insert_fast(&peers->by_address, &peer->by_address, address_params) ?:
	      rhashtable_insert_fast(&peers->by_node_id, &peer->by_node_id, node_id_params);
	if (err)
		remove(circuits, peer);
	else
		set_closed(circuits, peer, false);
	return err;
}

int hornet_peers_init(struct hornet_peers *peers)
{
	int err = rhashtable_init(&peers->by_node_id, &node_id_params);

	if (err)
		return err;
	xa_init_flags(&peers->by_id, XA_FLAGS_ALLOC);
	err = rhashtable_init(&peers->by_address, &address_params);
	if (err)
		rhashtable_destroy(&peers->by_node_id);
	return err;
}

void hornet_peers_destroy(struct hornet_peers *peers)
{
	struct hornet_peer *peer;
	unsigned long id;

	rhashtable_destroy(&peers->by_address);
	rhashtable_destroy(&peers->by_node_id);
	xa_for_each(&peers->by_id, id, peer)
		kfree(peer);
	xa_destroy(&peers->by_id);
}
