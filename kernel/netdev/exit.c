// SPDX-License-Identifier: GPL-2.0
/* Exits: those that a device uses, and the policy of one that is an exit itself. */
#include <net/addrconf.h>
#include <net/route.h>

#include "netdev.h"

#define ASKS_PER_SECOND	20

static u32 fragment_mark(const struct hornet_ip *ip, const struct hornet_ip_peer *peer)
{
	return ip->fragment_id << 16 | (u16)peer->turn;
}

/* The oldest that allows it, so that a connection keeps its exit when others are added. */
struct hornet_ip_peer *hornet_exit_for(struct hornet_device *device, const struct hornet_ip *ip,
				       const struct hornet_destination *to)
{
	u32 *taken = &device->fragments[ip->fragment_id % ARRAY_SIZE(device->fragments)];
	struct hornet_ip_peer *best = NULL;

	for (int i = 0; i < HORNET_MAX_EXITS; i++) {
		struct hornet_ip_peer *peer = rcu_dereference(device->exits[i]);

		if (peer && (!best || peer->turn < best->turn) &&
		    (ip->transport || READ_ONCE(*taken) == fragment_mark(ip, peer)) &&
		    hornet_policy_allows(peer->policy, to))
			best = peer;
	}
	if (best && ip->fragment)
		WRITE_ONCE(*taken, fragment_mark(ip, best));
	return best;
}

bool hornet_exit_ask(struct hornet_device *device, const struct hornet_destination *to)
{
	if (device->ask == HORNET_ASK_REFUSED)
		return memcmp(to, &device->asked, sizeof(*to));
	if (device->ask == HORNET_ASK_SENT || !device->asks_left)
		return true;
	device->asks_left--;
	device->asked = *to;
	if (!hornet_device_ops->request(rcu_dereference_protected(device->node, true), device))
		return false;
	device->ask = HORNET_ASK_SENT;
	return true;
}

/* A free place, or else that of the same exit or of the one that has been idle longest. */
static unsigned int choose_place(struct hornet_device *device, const u8 *identity)
{
	struct hornet_ip_peer *peer, *oldest = NULL;
	int place = 0, free = -1;

	for (int i = 0; i < HORNET_MAX_EXITS; i++) {
		peer = rcu_dereference_protected(device->exits[i], true);
		if (!peer) {
			free = i;
		} else if (!memcmp(peer->identity, identity, HORNET_ADDR_LEN)) {
			return i;
		} else if (!oldest || time_before(READ_ONCE(peer->used), READ_ONCE(oldest->used))) {
			oldest = peer;
			place = i;
		}
	}
	return free < 0 ? place : free;
}

static int add_exit(struct hornet_device *device, const u8 *identity,
		    const struct hornet_policy *policy)
{
	unsigned int place = choose_place(device, identity);
	struct hornet_ip_peer *peer, *old = rcu_dereference_protected(device->exits[place], true);

	/* A slow hornetd is asked twice. */
	if (old && !memcmp(old->identity, identity, HORNET_ADDR_LEN) &&
	    !memcmp(old->policy, policy, sizeof(*policy)))
		return 0;
	peer = hornet_ip_peer_alloc(device, HORNET_PEER_EXIT);
	if (!peer)
		return -ENOMEM;
	memcpy(peer->identity, identity, HORNET_ADDR_LEN);
	peer->policy[0] = *policy;
	peer->turn = ++device->exits_added;
	if (old)
		hornet_ip_peer_remove(old);
	rcu_assign_pointer(device->exits[place], peer);
	return 0;
}

int hornet_exit_answer(struct hornet_device *device, const struct hornet_destination *to,
		       const u8 *identity, const struct hornet_policy *policy)
{
	if (identity && add_exit(device, identity, policy))
		return -ENOMEM;
	device->asked = *to;
	device->ask = identity ? HORNET_ASK_NONE : HORNET_ASK_REFUSED;
	queue_work(hornet_wq, &device->work);
	return 0;
}

/* One whose flow has ended is forgotten, so that hornetd chooses afresh. */
void hornet_exits_tick(struct hornet_device *device)
{
	device->ask = HORNET_ASK_NONE;
	device->asks_left = ASKS_PER_SECOND;
	for (int i = 0; i < HORNET_MAX_EXITS; i++) {
		struct hornet_ip_peer *peer = rcu_dereference_protected(device->exits[i], true);

		if (peer && !rcu_access_pointer(peer->flow) &&
		    (peer->failed || jiffies - READ_ONCE(peer->used) > HZ))
			hornet_ip_peer_remove(peer);
	}
}

int hornet_exit_set_policy(struct hornet_device *device, const struct hornet_policy *policy)
{
	struct hornet_exit_policy *copy = NULL;

	if (policy) {
		copy = kmalloc(sizeof(*copy), GFP_KERNEL);
		if (!copy)
			return -ENOMEM;
		copy->policy = *policy;
	} else {
		hornet_device_expel(device, HORNET_IP_PORT_EXIT, NULL);
	}
	copy = rcu_replace_pointer(device->policy, copy, true);
	if (copy)
		kfree_rcu(copy, rcu);
	return 0;
}

/* Whatever the policy says: a host's own services trust what comes from so near. */
static bool is_this_host(struct net *net, const struct hornet_ip *ip)
{
	struct in6_addr address;

	if (ip->version == 4)
		return inet_addr_type(net, get_unaligned((__be32 *)ip->destination)) != RTN_UNICAST;
	memcpy(&address, ip->destination, sizeof(address));
	return ipv6_chk_addr(net, &address, NULL, 0);
}

bool hornet_exit_allows(struct hornet_device *device, const struct hornet_ip *ip)
{
	const struct hornet_exit_policy *exit = rcu_dereference(device->policy);
	struct hornet_destination to = hornet_destination(ip->version, ip->destination,
							  ip->protocol, ip->port);

	return exit && hornet_policy_allows(&exit->policy, &to) &&
	       !hornet_is_virtual(&device->settings.pool, ip->version, ip->destination) &&
	       !is_this_host(dev_net(device->dev), ip);
}
