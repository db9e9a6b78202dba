// SPDX-License-Identifier: GPL-2.0
/* The life of devices, and their ties to a node. */
#include <linux/if_arp.h>
#include <net/addrconf.h>
#include <net/ip_tunnels.h>
#include <net/rtnetlink.h>

#include "netdev.h"

#define MAX_DEVICES	1024	/* of one home, those of root aside */
#define MAX_PER_USER	64

const struct hornet_device_link_ops *hornet_device_ops __ro_after_init;

static DEFINE_MUTEX(devices_lock);
static DEFINE_XARRAY_ALLOC1(devices);

void hornet_devices_lock(void)
{
	mutex_lock(&devices_lock);
}

void hornet_devices_unlock(void)
{
	mutex_unlock(&devices_lock);
}

static struct hornet_node *node_locked(const struct hornet_device *device)
{
	return rcu_dereference_protected(device->node, lockdep_is_held(&devices_lock));
}

struct hornet_device *hornet_device_next(const struct hornet_node *node, unsigned long *id)
{
	struct hornet_device *device;

	xa_for_each_start(&devices, *id, device, *id)
		if (rcu_access_pointer(device->node) == node)
			return device;
	return NULL;
}

struct hornet_device *hornet_device_find(const struct hornet_node *node, u32 id)
{
	struct hornet_device *device = xa_load(&devices, id);

	return device && rcu_access_pointer(device->node) == node ? device : NULL;
}

static void attach(struct hornet_device *device, struct hornet_node *node)
{
	mutex_lock(&node->flows->lock);
	hornet_sink_init(node->flows, &device->sink, &hornet_device_sink_ops);
	device->sink.uid = device->settings.uid;
	device->sink.payer = device->settings.uid;
	hornet_exits_tick(device);
	list_add(&device->of_node, &node->devices);
	if (device->settings.resolver)
		rcu_assign_pointer(node->resolver, device);
	rcu_assign_pointer(device->node, node);
	mutex_unlock(&node->flows->lock);
	netif_carrier_on(device->dev);
}

/* The first half of parting from a node. A grace period later, no packet is on its way out. */
static void silence(struct hornet_device *device, struct hornet_node *node)
{
	netif_carrier_off(device->dev);
	mutex_lock(&node->flows->lock);
	RCU_INIT_POINTER(device->node, NULL);
	if (rcu_access_pointer(node->resolver) == device)
		RCU_INIT_POINTER(node->resolver, NULL);
	list_del_init(&device->of_node);
	hornet_ip_peers_remove(device);
	mutex_unlock(&node->flows->lock);
}

static void drain(struct hornet_device *device)
{
	cancel_work_sync(&device->work);
	hrtimer_cancel(&device->timer);
	skb_queue_purge(&device->waiting);
}

static void detach(struct hornet_device *device, struct hornet_node *node)
{
	silence(device, node);
	synchronize_net();
	drain(device);
}

void hornet_device_set_pool(struct hornet_device *device, const struct hornet_pool *pool)
{
	struct hornet_node *node = node_locked(device);

	detach(device, node);
	device->settings.pool = *pool;
	attach(device, node);
}

void hornet_devices_start(struct hornet_node *node)
{
	struct hornet_device *device;
	unsigned long id;

	mutex_lock(&devices_lock);
	xa_for_each(&devices, id, device)
		if (device->home == node->net)
			attach(device, node);
	mutex_unlock(&devices_lock);
}

void hornet_devices_stop(struct hornet_node *node)
{
	struct hornet_device *device;
	unsigned long id;
	bool any = false;

	mutex_lock(&devices_lock);
	for (id = 0; (device = hornet_device_next(node, &id)); id++) {
		silence(device, node);
		any = true;
	}
	if (any)
		synchronize_net();
	xa_for_each(&devices, id, device)
		if (device->home == node->net)
			drain(device);
	mutex_unlock(&devices_lock);
}

void hornet_devices_reset(struct net *net)
{
	struct hornet_device *device;
	unsigned long id;

	mutex_lock(&devices_lock);
	xa_for_each(&devices, id, device) {
		if (device->home != net)
			continue;
		memset(device->served, 0, sizeof(device->served));
		kfree(rcu_replace_pointer(device->policy, NULL, true));
	}
	mutex_unlock(&devices_lock);
}

void hornet_devices_orphan(struct net *net)
{
	struct hornet_device *device;
	unsigned long id;

	mutex_lock(&devices_lock);
	xa_for_each(&devices, id, device)
		if (device->home == net)
			device->home = NULL;
	mutex_unlock(&devices_lock);
}

void hornet_devices_tick(struct hornet_node *node)
{
	struct hornet_device *device;

	mutex_lock(&node->flows->lock);
	list_for_each_entry(device, &node->devices, of_node) {
		hornet_exits_tick(device);
		if (!skb_queue_empty_lockless(&device->waiting))
			queue_work(hornet_wq, &device->work);
	}
	mutex_unlock(&node->flows->lock);
}

static int device_init(struct net_device *dev)
{
	struct hornet_device *device = netdev_priv(dev);
	int err;

	dev->tstats = netdev_alloc_pcpu_stats(struct pcpu_sw_netstats);
	if (!dev->tstats)
		return -ENOMEM;
	err = gro_cells_init(&device->gro, dev);
	if (err)
		free_percpu(dev->tstats);
	return err;
}

static void device_uninit(struct net_device *dev)
{
	struct hornet_device *device = netdev_priv(dev);

	mutex_lock(&devices_lock);
	xa_erase(&devices, device->id);
	if (node_locked(device))
		detach(device, node_locked(device));
	mutex_unlock(&devices_lock);
	gro_cells_destroy(&device->gro);
}

static void device_free(struct net_device *dev)
{
	struct hornet_device *device = netdev_priv(dev);

	xa_destroy(&device->by_host);
	kfree(rcu_dereference_protected(device->policy, true));
	free_percpu(dev->tstats);
}

static int device_open(struct net_device *dev)
{
	struct inet6_dev *idev = __in6_dev_get(dev);

	/* There is no link to have an address on. */
	if (idev)
		idev->cnf.addr_gen_mode = IN6_ADDR_GEN_MODE_NONE;
	return 0;
}

/* Waiting packets hold routes of the namespace that it may be about to leave. */
static int device_stop(struct net_device *dev)
{
	struct hornet_device *device = netdev_priv(dev);

	flush_work(&device->work);
	skb_queue_purge(&device->waiting);
	return 0;
}

static const struct net_device_ops device_ops = {
	.ndo_init = device_init,
	.ndo_uninit = device_uninit,
	.ndo_open = device_open,
	.ndo_stop = device_stop,
	.ndo_start_xmit = hornet_device_xmit,
	.ndo_get_stats64 = dev_get_tstats64,
};

static const struct device_type device_type = { .name = KBUILD_MODNAME };

/* It offers no offloads, so that packets come linear, segmented and with their checksums. */
static void device_setup(struct net_device *dev)
{
	struct hornet_device *device = netdev_priv(dev);

	dev->netdev_ops = &device_ops;
	dev->header_ops = &ip_tunnel_header_ops;
	dev->type = ARPHRD_NONE;
	dev->flags = IFF_POINTOPOINT | IFF_NOARP;
	dev->priv_flags |= IFF_NO_QUEUE;
	dev->mtu = HORNET_DEVICE_MTU;
	dev->min_mtu = IPV6_MIN_MTU;
	dev->max_mtu = HORNET_DEVICE_MTU;
	dev->needs_free_netdev = true;
	dev->priv_destructor = device_free;
	hornet_set_lltx(dev);
	netif_keep_dst(dev);
	SET_NETDEV_DEVTYPE(dev, &device_type);

	device->dev = dev;
	xa_init_flags(&device->by_host, XA_FLAGS_ALLOC);
	skb_queue_head_init(&device->waiting);
	INIT_WORK(&device->work, hornet_device_work);
	spin_lock_init(&device->held_lock);
	INIT_LIST_HEAD(&device->held);
	hornet_hrtimer_setup(&device->timer, hornet_pack_timeout);
}

static bool has_room(const struct net *home, kuid_t uid)
{
	unsigned int total = 0, own = 0;
	struct hornet_device *device;
	unsigned long id;

	xa_for_each(&devices, id, device) {
		total += device->home == home;
		own += device->home == home && uid_eq(device->settings.uid, uid);
	}
	return uid_eq(uid, GLOBAL_ROOT_UID) || (total < MAX_DEVICES && own < MAX_PER_USER);
}

/* RTNL keeps the count as it was checked, and the device from opening before it has its node. */
static int device_newlink(HORNET_NEWLINK_ARGS, struct netlink_ext_ack *extack)
{
	struct hornet_device *device = netdev_priv(dev);
	struct net *home = HORNET_NEWLINK_NET;
	static u32 next_id;
	int err;

	if (!capable(CAP_NET_ADMIN)) {
		NL_SET_ERR_MSG(extack, "this needs CAP_NET_ADMIN on the host");
		return -EPERM;
	}
	device->settings = (struct hornet_device_settings) {
		.uid = GLOBAL_ROOT_UID, .pool = { HORNET_DEFAULT_POOL, HORNET_DEFAULT_POOL_LEN },
	};
	err = HORNET_NEWLINK_DATA ?
	      hornet_device_ops->read(&device->settings, HORNET_NEWLINK_DATA, extack) : 0;
	if (err)
		return err;

	/* It would get the other devices' queries, and the callers of hidden services. */
	if (device->settings.resolver && READ_ONCE(hornet_net(home)->locked)) {
		NL_SET_ERR_MSG(extack, "the node is locked, and keeps the resolver that it has");
		return -EACCES;
	}

	mutex_lock(&devices_lock);
	err = has_room(home, device->settings.uid) ? 0 : -EDQUOT;
	err = err ?: xa_alloc_cyclic(&devices, &device->id, NULL,
				     XA_LIMIT(1, HORNET_HOST_DEVICES - 2), &next_id, GFP_KERNEL);
	mutex_unlock(&devices_lock);
	if (err == -EDQUOT)
		NL_SET_ERR_MSG(extack, "the limit is 64 devices for a user, and 1024 in all");
	if (err < 0)
		return err;

	netif_carrier_off(dev);
	err = register_netdevice(dev);
	if (err) {
		xa_erase(&devices, device->id);
		return err;
	}
	mutex_lock(&hornet_net(home)->lock);
	mutex_lock(&devices_lock);
	device->home = home;
	xa_store(&devices, device->id, device, GFP_KERNEL);
	if (hornet_net(home)->node)
		attach(device, hornet_net(home)->node);
	mutex_unlock(&devices_lock);
	mutex_unlock(&hornet_net(home)->lock);
	return 0;
}

static size_t device_info_size(const struct net_device *dev)
{
	return nla_total_size(sizeof(u32)) + 2 * nla_total_size(sizeof(u8));
}

static int device_fill_info(struct sk_buff *skb, const struct net_device *dev)
{
	return hornet_device_ops->fill(skb, netdev_priv(dev));
}

static struct rtnl_link_ops link_ops = {
	.kind = KBUILD_MODNAME,
	.priv_size = sizeof(struct hornet_device),
	.maxtype = HORNET_A_DEVICE_MAX,
	.setup = device_setup,
	.newlink = device_newlink,
	.get_size = device_info_size,
	.fill_info = device_fill_info,
};

int __init hornet_devices_register(const struct hornet_device_link_ops *ops)
{
	hornet_device_ops = ops;
	link_ops.policy = ops->policy;
	return rtnl_link_register(&link_ops);
}

void hornet_devices_unregister(void)
{
	rtnl_link_unregister(&link_ops);
	xa_destroy(&devices);
}
