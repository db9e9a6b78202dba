// SPDX-License-Identifier: GPL-2.0
/* Starting, changing and stopping nodes, and the tables that join their layers. */
#include <net/net_namespace.h>
#include <net/netns/generic.h>

#include "circuit/circuit.h"
#include "netdev/netdev.h"
#include "netlink/netlink.h"
#include "ota/end.h"
#include "relay/relay.h"
#include "socket/core.h"
#include "socket/socket.h"

struct workqueue_struct *hornet_wq __ro_after_init;
static unsigned int hornet_net_id __read_mostly;

static const struct hornet_settings default_settings = {
	.lanes = 1,
	.cell_rate = 25000,
	.setup_rate = 500,
	.core_rate = 1000,
	.max_links = 8192,
	.max_circuits = 16384,
	.neighbour_circuits = 4096,
	.dedicated_circuits = 2048,
	.neighbour_memory = 50,
	.uid_count = 1,		/* root */
};

static const struct hornet_link_ops link_ops = {
	.step = hornet_relay_step,
	.finish = hornet_relay_finish,
	.handshake = hornet_notify_handshake,
	.request = hornet_notify_link_request,
	.changed = hornet_notify_link,
};

static const struct hornet_relay_ops relay_ops = {
	.deliver = hornet_session_deliver,
	.core_reply = hornet_core_claim,
	.reply = hornet_reply_claim,
	.session_id = hornet_session_id,
	.setup = hornet_notify_setup,
	.core = hornet_core_arrive,
};

static const struct hornet_flow_ops flow_ops = {
	.request = hornet_notify_flow_request,
	.failed = hornet_notify_flow_failed,
	.session = hornet_notify_session,
	.reply = hornet_notify_reply,
	.introduction = hornet_notify_introduction,
	.listener = hornet_port_listener,
	.device = hornet_device_listener,
	.ota = &hornet_ota_carrier,
};

struct hornet_net *hornet_net(const struct net *net)
{
	return net_generic(net, hornet_net_id);
}

struct hornet_settings *hornet_settings_copy(const struct hornet_node *node)
{
	struct hornet_settings *copy;

	copy = kmemdup(node ? hornet_settings_locked(node) : &default_settings, sizeof(*copy),
		       GFP_KERNEL);
	/* Half of the level at which all of the host's TCP is short of memory. */
	if (copy && !node)
		copy->circuit_memory = clamp_val((totalram_pages() >> (20 - PAGE_SHIFT)) / 32, 32,
						 HORNET_MAX_CIRCUIT_MIB);
	return copy;
}

static void node_tick(struct work_struct *work)
{
	struct hornet_node *node = container_of(to_delayed_work(work), struct hornet_node, tick);

	hornet_events_tick(node);
	hornet_relay_tick(node);
	hornet_keys_tick(node);
	hornet_ota_tick(node);
	hornet_circuits_tick(node);	/* before links that it needs can be deleted */
	hornet_links_tick(node);
	hornet_flows_tick(node);
	hornet_devices_tick(node);
	queue_delayed_work(hornet_wq, &node->tick, HZ);
}

void hornet_node_tick_now(struct hornet_node *node)
{
	cancel_delayed_work_sync(&node->tick);
	node_tick(&node->tick.work);
}

static void node_free(struct kref *ref)
{
	struct hornet_node *node = container_of(ref, struct hornet_node, ref);

	hornet_circuits_destroy(node);
	hornet_ports_destroy(node);
	hornet_flows_destroy(node);
	free_percpu(node->stats);
	kfree(rcu_dereference_protected(node->settings, true));
	kfree(node);
}

struct hornet_node *hornet_node_get(const struct net *net)
{
	struct hornet_net *hn = hornet_net(net);
	struct hornet_node *node;

	mutex_lock(&hn->lock);
	node = hn->node;
	if (node)
		kref_get(&node->ref);
	mutex_unlock(&hn->lock);
	return node;
}

void hornet_node_put(struct hornet_node *node)
{
	kref_put(&node->ref, node_free);
}

static int open_port(struct hornet_node *node, const struct hornet_listen *listen,
		     struct netlink_ext_ack *extack)
{
	int err = hornet_udp_open(node, listen);

	if (err == -EADDRINUSE)
		NL_SET_ERR_MSG(extack, "the UDP port is in use");
	else if (err == -EADDRNOTAVAIL)
		NL_SET_ERR_MSG(extack, "the address to listen on is not this host's");
	else if (err)
		NL_SET_ERR_MSG(extack, "the UDP port could not be opened");
	return err;
}

static int node_start(struct net *net, struct hornet_settings *settings,
		      struct netlink_ext_ack *extack)
{
	struct hornet_node *node = kzalloc(sizeof(*node), GFP_KERNEL);
	int err = -ENOMEM;

	if (!node)
		return -ENOMEM;
	node->net = net;
	node->locked = hornet_net(net)->locked;
	RCU_INIT_POINTER(node->settings, settings);
	INIT_DELAYED_WORK(&node->tick, node_tick);
	INIT_LIST_HEAD(&node->devices);
	kref_init(&node->ref);

	node->stats = alloc_percpu(struct hornet_stats);
	if (!node->stats)
		goto free_node;
	err = hornet_events_create(node);
	if (err)
		goto free_stats;
	err = hornet_keys_create(node);
	if (err)
		goto free_events;
	err = hornet_links_create(node, &link_ops);
	if (err)
		goto free_keys;
	err = hornet_relay_create(node, &relay_ops);
	if (err)
		goto free_links;
	err = hornet_flows_create(node, &flow_ops);
	if (err)
		goto free_relay;
	err = hornet_ports_create(node);
	if (err)
		goto free_flows;
	err = hornet_circuits_create(node);
	if (err)
		goto free_ports;
	/* Last, since packets come at once. With no link key yet, none leaves anything behind. */
	err = open_port(node, &settings->listen, extack);
	if (err)
		goto free_circuits;
	err = hornet_listeners_set(node, settings, extack);
	if (err)
		goto close_ports;

	queue_delayed_work(hornet_wq, &node->tick, HZ);
	WRITE_ONCE(hornet_net(net)->node, node);
	hornet_devices_start(node);
	return 0;

close_ports:
	hornet_listeners_set(node, NULL, NULL);
	hornet_udp_close(node);
free_circuits:
	hornet_circuits_destroy(node);
free_ports:
	hornet_ports_destroy(node);
free_flows:
	hornet_flows_destroy(node);
free_relay:
	hornet_relay_destroy(node);
free_links:
	hornet_links_destroy(node);
free_keys:
	hornet_keys_destroy(node);
free_events:
	hornet_events_destroy(node);
free_stats:
	free_percpu(node->stats);
free_node:
	kfree(node);
	return err;
}

static int node_change(struct hornet_node *node, struct hornet_settings *settings,
		       struct netlink_ext_ack *extack)
{
	struct hornet_settings *old = hornet_settings_locked(node);
	struct hornet_listen before = old->listen;
	struct hornet_filter *filter = NULL;
	bool move;
	int err = 0;

	before.port = hornet_udp_port(node);
	move = !before.port || !hornet_same_listen(&old->listen, &settings->listen);
	if (settings->cell_rate != old->cell_rate) {
		filter = hornet_filter_create(&node->clock, settings->cell_rate);
		if (!filter) {
			NL_SET_ERR_MSG(extack, "not enough memory for this cell-rate");
			return -ENOMEM;
		}
	}

	/* The old sockets may stand in the new ones' way, so they close first. */
	if (move) {
		hornet_udp_close(node);
		err = open_port(node, &settings->listen, extack);
	}
	err = err ?: hornet_listeners_set(node, settings, extack);
	if (!err && filter)
		err = hornet_relay_resize(node, filter, settings->cell_rate);
	if (err) {
		hornet_filter_destroy(filter);
		if (move) {
			hornet_udp_close(node);
			if (hornet_udp_open(node, &before))
				NL_SET_ERR_MSG(extack, "the node has lost its UDP port");
		}
		if (hornet_listeners_set(node, old, NULL))
			NL_SET_ERR_MSG(extack, "the node has lost a TCP port");
		return err;
	}

	hornet_budget_set_rate(&node->relay->sphinx[HORNET_SPHINX_SETUP].budget,
			       settings->setup_rate);
	hornet_budget_set_rate(&node->relay->sphinx[HORNET_SPHINX_CORE].budget,
			       settings->core_rate);
	hornet_bandwidth_set_rate(&node->relay->bandwidth, settings->bandwidth);
	rcu_assign_pointer(node->settings, settings);
	kfree_rcu(old, rcu);
	hornet_notify_node(node);
	return 0;
}

int hornet_node_set(struct net *net, struct hornet_settings *settings,
		    struct netlink_ext_ack *extack)
{
	struct hornet_node *node = hornet_net(net)->node;

	return node ? node_change(node, settings, extack) : node_start(net, settings, extack);
}

void hornet_node_stop(struct net *net)
{
	struct hornet_node *node = hornet_net(net)->node;

	if (!node)
		return;
	WRITE_ONCE(hornet_net(net)->node, NULL);
	WRITE_ONCE(node->stopped, true);

	/* Each source of work stops before those that it feeds. */
	cancel_delayed_work_sync(&node->tick);
	hornet_devices_stop(node);
	hornet_circuits_stop(node);
	hornet_links_stop(node);
	hornet_relay_stop(node);
	hornet_flows_stop(node);
	hornet_ota_stop(node);		/* only now, so that the flows could say goodbye */
	hornet_ports_stop(node);
	hornet_notify_node(node);
	/* A sender may still be in a flow that has ended. */
	synchronize_net();

	hornet_relay_destroy(node);
	hornet_links_destroy(node);
	hornet_keys_destroy(node);
	hornet_events_destroy(node);
	hornet_node_put(node);
}

static int __net_init hornet_net_init(struct net *net)
{
	mutex_init(&hornet_net(net)->lock);
	mutex_init(&hornet_net(net)->sockets_lock);
	xa_init_flags(&hornet_net(net)->sockets, XA_FLAGS_ALLOC1 | XA_FLAGS_ACCOUNT);
	return 0;
}

/* Before the namespace's devices and routes go, since links refer to them. */
static void __net_exit hornet_net_pre_exit(struct net *net)
{
	mutex_lock(&hornet_net(net)->lock);
	hornet_node_stop(net);
	hornet_devices_orphan(net);
	mutex_unlock(&hornet_net(net)->lock);
}

static void __net_exit hornet_net_exit(struct net *net)
{
	xa_destroy(&hornet_net(net)->sockets);
}

static struct pernet_operations hornet_net_ops = {
	.init = hornet_net_init,
	.pre_exit = hornet_net_pre_exit,
	.exit = hornet_net_exit,
	.id = &hornet_net_id,
	.size = sizeof(struct hornet_net),
};

int __init hornet_nodes_init(void)
{
	int err;

	hornet_wq = alloc_workqueue("hornet", WQ_UNBOUND, 0);
	if (!hornet_wq)
		return -ENOMEM;
	err = register_pernet_subsys(&hornet_net_ops);
	if (err)
		destroy_workqueue(hornet_wq);
	return err;
}

void hornet_nodes_exit(void)
{
	unregister_pernet_subsys(&hornet_net_ops);
	destroy_workqueue(hornet_wq);
	/* Links, keys, flows and sessions are freed by this module's callbacks. */
	rcu_barrier();
}
