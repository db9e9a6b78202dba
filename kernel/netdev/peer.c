// SPDX-License-Identifier: GPL-2.0
/* A device's peers, their virtual addresses and their flows. */
#include <net/ipv6.h>

#include "netdev.h"

#define MAX_MAPPED	1024
/* For this long after a failure, packets get an error and start no new flow. */
#define FAILED_TIME	(2 * HZ)

static struct hornet_device *device_of(struct hornet_sink *sink)
{
	return container_of(sink, struct hornet_device, sink);
}

struct hornet_ip_peer *hornet_ip_peer_alloc(struct hornet_device *device,
					    enum hornet_peer_kind kind)
{
	struct hornet_ip_peer *peer;

	peer = kzalloc(struct_size(peer, policy, kind == HORNET_PEER_EXIT ? 1 : 0), GFP_KERNEL);
	if (!peer)
		return NULL;
	peer->device = device;
	peer->kind = kind;
	peer->local = HORNET_HOST_SELF;
	peer->used = jiffies;
	if (kind != HORNET_PEER_CLIENT)
		peer->echo_mask = htons(get_random_u16());
	spin_lock_init(&peer->tx_lock);
	spin_lock_init(&peer->rx_lock);
	INIT_LIST_HEAD(&peer->held);
	__skb_queue_head_init(&peer->pieced);
	return peer;
}

/*
 * Names get addresses in turn, so that one is used again as late as can be. A client's is random,
 * or two services that showed it would be seen to count together. It frees @peer on failure.
 */
static int give_address(struct hornet_ip_peer *peer)
{
	struct hornet_device *device = peer->device;
	u32 end = min_t(u32, hornet_pool_size(&device->settings.pool) - 1, HORNET_HOST_DEVICES);
	u32 drawn = HORNET_HOST_FIRST_PEER + get_random_u32() % (end - HORNET_HOST_FIRST_PEER);
	int err;

	device->next_host = device->next_host ?: drawn;
	err = xa_alloc_cyclic(&device->by_host, &peer->host, peer,
			      XA_LIMIT(HORNET_HOST_FIRST_PEER, end - 1),
			      peer->kind == HORNET_PEER_CLIENT ? &drawn : &device->next_host,
			      GFP_KERNEL);
	if (err >= 0)
		return 0;
	kfree(peer);
	return err == -EBUSY ? -ENOBUFS : err;
}

static void bind_flow(struct hornet_ip_peer *peer, struct hornet_flow *flow)
{
	rcu_assign_pointer(flow->owner, peer);
	rcu_assign_pointer(peer->flow, flow);
}

void hornet_ip_peer_remove(struct hornet_ip_peer *peer)
{
	struct hornet_flow *flow = rcu_replace_pointer(peer->flow, NULL, true);
	struct hornet_device *device = peer->device;

	if (flow) {
		RCU_INIT_POINTER(flow->owner, NULL);
		hornet_flow_end(flow);
	}
	if (peer->kind == HORNET_PEER_HOST) {
		hash_del_rcu(&peer->by_address6);
		device->mapped--;
	}
	if (peer->host)
		xa_erase(&device->by_host, peer->host);
	for (int i = 0; i < HORNET_MAX_EXITS; i++)
		if (rcu_access_pointer(device->exits[i]) == peer)
			RCU_INIT_POINTER(device->exits[i], NULL);
	hornet_pack_stop(peer);
	kfree_rcu(peer, rcu);
}

void hornet_ip_peers_remove(struct hornet_device *device)
{
	struct hornet_ip_peer *peer;
	unsigned long host;

	xa_for_each(&device->by_host, host, peer) {
		hornet_ip_peer_remove(peer);
		cond_resched();
	}
	for (int i = 0; i < HORNET_MAX_EXITS; i++) {
		peer = rcu_dereference_protected(device->exits[i], true);
		if (peer)
			hornet_ip_peer_remove(peer);
	}
}

static void mark_failed(struct hornet_ip_peer *peer)
{
	WRITE_ONCE(peer->failed_at, jiffies);
	WRITE_ONCE(peer->failed, true);
}

bool hornet_ip_peer_failed(const struct hornet_ip_peer *peer)
{
	return READ_ONCE(peer->failed) && jiffies - READ_ONCE(peer->failed_at) < FAILED_TIME;
}

void hornet_ip_peer_open(struct hornet_ip_peer *peer)
{
	struct hornet_device *device = peer->device;
	struct hornet_node *node = rcu_dereference_protected(device->node, true);
	struct hornet_wishes wishes = { .paths = device->settings.paths };
	struct sockaddr_hornet address = {
		.shn_kind = HORNET_ADDR_IDENTITY,
		.shn_port = htons(peer->kind == HORNET_PEER_EXIT ? HORNET_IP_PORT_EXIT :
								    HORNET_IP_PORT_HOST),
	};
	struct hornet_flow *flow;

	memcpy(address.shn_addr, peer->identity, HORNET_ADDR_LEN);
	flow = hornet_flow_open(node->flows, &device->sink, &address, &wishes);
	if (IS_ERR(flow)) {
		mark_failed(peer);
		return;
	}
	WRITE_ONCE(peer->failed, false);
	bind_flow(peer, flow);
}

static struct hornet_ip_peer *find_address6(struct hornet_device *device, const u8 *address)
{
	struct hornet_ip_peer *peer;

	hash_for_each_possible_rcu(device->by_address6, peer, by_address6,
				   get_unaligned_be32(address + 12))
		if (!memcmp(&peer->address6, address, sizeof(peer->address6)))
			return peer;
	return NULL;
}

struct hornet_ip_peer *hornet_ip_peer_at(struct hornet_device *device, u8 version,
					 const u8 *address)
{
	u32 host = hornet_pool_host(&device->settings.pool, version, address);
	struct hornet_ip_peer *peer;

	if (!host)
		return version == 6 ? find_address6(device, address) : NULL;
	peer = xa_load(&device->by_host, host);
	return peer && (version == 4 || peer->kind == HORNET_PEER_CLIENT) ? peer : NULL;
}

/* There are fewer outgoing flows than mappings, so one of those has none. */
static void forget_oldest(struct hornet_device *device)
{
	struct hornet_ip_peer *peer, *oldest = NULL;
	unsigned int bucket;

	hash_for_each(device->by_address6, bucket, peer, by_address6)
		if (!rcu_access_pointer(peer->flow) &&
		    (!oldest || time_before(READ_ONCE(peer->used), READ_ONCE(oldest->used))))
			oldest = peer;
	if (oldest)
		hornet_ip_peer_remove(oldest);
}

struct hornet_ip_peer *hornet_device_map(struct hornet_device *device, const u8 *identity)
{
	unsigned int limit = min_t(u32, MAX_MAPPED, hornet_pool_size(&device->settings.pool) / 2);
	struct hornet_ip_peer *peer;
	struct in6_addr address;
	int err;

	err = hornet_identity_address6(address.s6_addr, identity);
	if (err)
		return ERR_PTR(err);
	rcu_read_lock();
	peer = find_address6(device, address.s6_addr);
	rcu_read_unlock();
	if (peer) {
		WRITE_ONCE(peer->used, jiffies);
		return memcmp(peer->identity, identity, HORNET_ADDR_LEN) ? ERR_PTR(-EEXIST) : peer;
	}

	if (device->mapped >= limit)
		forget_oldest(device);
	peer = hornet_ip_peer_alloc(device, HORNET_PEER_HOST);
	if (!peer)
		return ERR_PTR(-ENOMEM);
	peer->address6 = address;
	memcpy(peer->identity, identity, HORNET_ADDR_LEN);
	err = give_address(peer);
	if (err)
		return ERR_PTR(err);
	hash_add_rcu(device->by_address6, &peer->by_address6, ntohl(address.s6_addr32[3]));
	device->mapped++;
	return peer;
}

static struct hornet_served *find_served(struct hornet_device *device, const u8 *identity)
{
	struct hornet_served *at;

	for (at = device->served; at < device->served + HORNET_MAX_SERVED; at++)
		if (identity ? at->host && !memcmp(at->identity, identity, HORNET_ADDR_LEN) :
			       !at->host)
			return at;
	return NULL;
}

void hornet_device_expel(struct hornet_device *device, u16 port, const u8 *identity)
{
	struct hornet_ip_peer *peer;
	unsigned long host;

	xa_for_each(&device->by_host, host, peer) {
		u16 its_port = peer->local ? HORNET_IP_PORT_HOST : HORNET_IP_PORT_EXIT;

		if (peer->kind == HORNET_PEER_CLIENT && its_port == port &&
		    (!identity || !memcmp(peer->identity, identity, HORNET_ADDR_LEN)))
			hornet_ip_peer_remove(peer);
		cond_resched();
	}
}

int hornet_device_serve(struct hornet_device *device, const u8 *identity, u8 host)
{
	struct hornet_served *served = find_served(device, identity);

	if (served && served->host != host)
		hornet_device_expel(device, HORNET_IP_PORT_HOST, identity);
	if (!served && host)
		served = find_served(device, NULL);
	if (!served)
		return host ? -ENOBUFS : -ENOENT;
	memcpy(served->identity, identity, HORNET_ADDR_LEN);
	served->host = host;
	return 0;
}

struct hornet_sink *hornet_device_listener(struct hornet_node *node, const u8 *identity, u16 port)
{
	bool exit = port == HORNET_IP_PORT_EXIT && hornet_is_own(node, identity);
	struct hornet_device *device;

	if (!exit && port != HORNET_IP_PORT_HOST)
		return NULL;
	list_for_each_entry(device, &node->devices, of_node) {
		if (exit ? !!rcu_access_pointer(device->policy) :
			   !device->settings.resolver && find_served(device, identity))
			return &device->sink;
	}
	device = rcu_dereference_protected(node->resolver, lockdep_is_held(&node->flows->lock));
	return !exit && device && find_served(device, identity) ? &device->sink : NULL;
}

static int flow_join(struct hornet_sink *sink, struct hornet_flow *flow)
{
	struct hornet_ip_peer *peer = hornet_ip_peer_alloc(device_of(sink), HORNET_PEER_CLIENT);
	int err;

	if (!peer)
		return -ENOMEM;
	memcpy(peer->identity, flow->identity, HORNET_ADDR_LEN);
	peer->local = flow->port == HORNET_IP_PORT_EXIT ? 0 :
		      find_served(peer->device, flow->identity)->host;
	err = give_address(peer);
	if (!err)
		bind_flow(peer, flow);
	return err;
}

static void flow_ready(struct hornet_sink *sink, struct hornet_flow *flow)
{
	queue_work(hornet_wq, &device_of(sink)->work);
}

static void flow_leave(struct hornet_sink *sink, struct hornet_flow *flow)
{
	struct hornet_ip_peer *peer = rcu_replace_pointer(flow->owner, NULL, true);

	if (!peer)
		return;
	RCU_INIT_POINTER(peer->flow, NULL);
	if (!flow->source) {
		hornet_ip_peer_remove(peer);
		return;
	}
	if (flow->failure)
		mark_failed(peer);
	flow_ready(sink, flow);
}

static void flow_deliver(struct hornet_sink *sink, struct hornet_flow *flow, struct sk_buff *skb)
{
	struct hornet_ip_peer *peer = rcu_dereference(flow->owner);

	if (peer)
		hornet_unpack(peer, flow->flows->node, skb);
	else
		hornet_drop(flow->flows->node, skb, HORNET_STAT_drop_socket);
}

const struct hornet_sink_ops hornet_device_sink_ops = {
	.packets = true,
	.deliver = flow_deliver,
	.join = flow_join,
	.leave = flow_leave,
	.ready = flow_ready,
};
