// SPDX-License-Identifier: GPL-2.0
/* Which socket serves which port. */
#include <linux/cred.h>
#include <linux/jhash.h>
#include <net/tcp_states.h>

#include "socket.h"

#define EPHEMERAL_FIRST	32768
#define EPHEMERAL_COUNT	28232

static struct hlist_head *bucket(struct hornet_node *node, u16 port)
{
	lockdep_assert_held(&node->flows->lock);
	return &node->ports->bound[port % HORNET_PORT_BUCKETS];
}

static int port_type(const struct hornet_sock *hsk)
{
	return hsk->wishes.ota ? HORNET_OTA_PORTS : hsk->inet.sk.sk_type;
}

/* Datagrams and streams have ports of their own, and so has each identity. */
bool hornet_has_port(const struct hornet_sock *hsk, int type, const u8 *service, u16 port)
{
	return hsk->name.shn_port == htons(port) && port_type(hsk) == type &&
	       hsk->hidden == !!service &&
	       (!service || !memcmp(hsk->name.shn_addr, service, HORNET_ADDR_LEN));
}

/* Only one user's sockets share a port, or one user would get another's peers. */
static bool can_share(const struct hornet_sock *a, const struct hornet_sock *b)
{
	const struct sock *x = &a->inet.sk, *y = &b->inet.sk;

	return uid_eq(a->sink.uid, b->sink.uid) &&
	       ((x->sk_reuse && y->sk_reuse && x->sk_type == SOCK_DGRAM) ||
		(x->sk_reuseport && y->sk_reuseport));
}

static bool port_free(struct hornet_sock *hsk, const u8 *service, u16 port, bool share)
{
	struct hornet_sock *other;

	hlist_for_each_entry(other, bucket(hsk->node, port), of_port)
		if (hornet_has_port(other, port_type(hsk), service, port) &&
		    !(share && can_share(hsk, other)))
			return false;
	return true;
}

static u16 ephemeral_port(struct hornet_sock *hsk, const u8 *service)
{
	u32 start = get_random_u16();

	for (u32 i = 0; i < EPHEMERAL_COUNT; i++) {
		u16 port = EPHEMERAL_FIRST + (start + i) % EPHEMERAL_COUNT;

		if (port_free(hsk, service, port, false))
			return port;
	}
	return 0;
}

static bool is_own_name(const struct hornet_settings *settings, const struct sockaddr_hornet *name)
{
	return settings->has_identity && name->shn_kind != HORNET_ADDR_PEER &&
	       (name->shn_kind == HORNET_ADDR_ANY ||
		!memcmp(name->shn_addr, settings->identity, HORNET_ADDR_LEN));
}

static bool is_server(const struct hornet_settings *settings)
{
	for (unsigned int i = 0; i < settings->uid_count; i++)
		if (uid_eq(settings->uids[i], current_euid()))
			return true;
	for (unsigned int i = 0; i < settings->gid_count; i++)
		if (in_egroup_p(settings->gids[i]))
			return true;
	return false;
}

/* Whoever may not serve a hidden identity must not learn that it is here. */
static int may_serve(const struct hornet_settings *settings, const struct hornet_service *service,
		     const struct sockaddr_hornet *name)
{
	if (service && (uid_eq(service->uid, current_euid()) || is_server(settings)))
		return 0;
	if (service || !is_own_name(settings, name))
		return -EADDRNOTAVAIL;
	return is_server(settings) ? 0 : -EACCES;
}

static void set_name(struct hornet_sock *hsk, const struct sockaddr_hornet *name)
{
	spin_lock(&hsk->name_lock);
	hsk->name = *name;
	spin_unlock(&hsk->name_lock);
	/* A sender that sees this without a lock sees the name. */
	smp_store_release(&hsk->bound, true);
}

static int serve(struct hornet_sock *hsk, struct sockaddr_hornet *name)
{
	const struct hornet_service *service = NULL;
	u16 port = ntohs(name->shn_port);
	const u8 *hidden;
	int err;

	if (name->shn_kind == HORNET_ADDR_IDENTITY && !hsk->wishes.ota)
		service = hornet_service_find(hsk->node->flows, name->shn_addr);
	rcu_read_lock();
	err = may_serve(rcu_dereference(hsk->node->settings), service, name);
	rcu_read_unlock();
	if (err)
		return err;

	hidden = service ? service->identity : NULL;
	port = port ?: ephemeral_port(hsk, hidden);
	if (!port || !port_free(hsk, hidden, port, true))
		return -EADDRINUSE;
	hsk->hidden = hidden;
	name->shn_port = htons(port);
	hlist_add_head(&hsk->of_port, bucket(hsk->node, port));
	set_name(hsk, name);
	return 0;
}

int hornet_port_bind(struct hornet_sock *hsk, struct sockaddr_hornet *name)
{
	if (name->shn_kind != HORNET_ADDR_ANY || name->shn_port)
		return serve(hsk, name);
	/* Clients do this. So do stream servers, which then ask for their port. */
	if (hsk->inet.sk.sk_type != SOCK_STREAM || serve(hsk, name))
		set_name(hsk, name);
	return 0;
}

int hornet_port_ensure(struct hornet_sock *hsk)
{
	struct sockaddr_hornet any = {};

	return hsk->name.shn_port ? 0 : serve(hsk, &any);
}

static bool listens(const struct hornet_sock *hsk, int type, const u8 *service, u16 port)
{
	if (!hornet_has_port(hsk, type, service, port))
		return false;
	return type != SOCK_STREAM ? !hsk->connected :
				     READ_ONCE(hsk->inet.sk.sk_state) == TCP_LISTEN;
}

/* The newest socket or, if it has SO_REUSEPORT, any that has. */
struct hornet_sock *hornet_port_find(struct hornet_node *node, int type, const u8 *service,
				     u16 port, u32 hash)
{
	struct hornet_sock *hsk, *choice = NULL;
	u32 count = 0;

	hlist_for_each_entry(hsk, bucket(node, port), of_port) {
		if (!listens(hsk, type, service, port))
			continue;
		if (!hsk->inet.sk.sk_reuseport) {
			if (!choice)
				return hsk;
			continue;
		}
		/* The nth takes over with a chance of 1 in n, which leaves all equally likely. */
		if (!reciprocal_scale(hash, ++count))
			choice = hsk;
		hash = jhash_1word(hash, count);
	}
	return choice;
}

struct hornet_sink *hornet_port_listener(struct hornet_node *node, const u8 *service, u16 port,
					 bool ota, u32 hash)
{
	struct hornet_sock *hsk = hornet_port_find(node, ota ? HORNET_OTA_PORTS : SOCK_DGRAM,
						   service, port, hash);

	return hsk ? &hsk->sink : NULL;
}

int hornet_ports_create(struct hornet_node *node)
{
	node->ports = kzalloc(sizeof(*node->ports), GFP_KERNEL);
	if (!node->ports)
		return -ENOMEM;
	INIT_LIST_HEAD(&node->ports->sockets);
	return 0;
}

void hornet_ports_stop(struct hornet_node *node)
{
	struct hornet_sock *hsk;

	mutex_lock(&node->flows->lock);
	list_for_each_entry(hsk, &node->ports->sockets, of_node) {
		/* One thread takes the error. The shutdown wakes the others. */
		hsk->sink.ops->fail(&hsk->sink, HORNET_REASON_NO_NODE);
		WRITE_ONCE(hsk->inet.sk.sk_shutdown, SHUTDOWN_MASK);
		hsk->inet.sk.sk_state_change(&hsk->inet.sk);
	}
	mutex_unlock(&node->flows->lock);
}

void hornet_ports_destroy(struct hornet_node *node)
{
	kfree(node->ports);
}
