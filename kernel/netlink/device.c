// SPDX-License-Identifier: GPL-2.0
/* The commands for devices and their exits, and a device's attributes in rtnetlink. */
#include "netdev/netdev.h"
#include "netlink.h"

#define ATTR(name)	(info->attrs[HORNET_A_DEVICE_##name])

const struct nla_policy hornet_device_policy[HORNET_A_DEVICE_MAX + 1] = {
	[HORNET_A_DEVICE_ID] = { .type = NLA_U32 },
	[HORNET_A_DEVICE_UID] = { .type = NLA_U32 },
	[HORNET_A_DEVICE_POOL] = { .type = NLA_U32 },
	[HORNET_A_DEVICE_POOL_LENGTH] = NLA_POLICY_RANGE(NLA_U8, HORNET_POOL_LEN_MIN,
							 HORNET_POOL_LEN_MAX),
	[HORNET_A_DEVICE_PATHS] = NLA_POLICY_MAX(NLA_U8, HORNET_PATHS_PACKET),
	[HORNET_A_DEVICE_RESOLVER] = { .type = NLA_FLAG },
	[HORNET_A_DEVICE_POLICY] = { .type = NLA_BINARY, .len = sizeof(struct hornet_policy) },
	[HORNET_A_DEVICE_IDENTITY] = NLA_POLICY_EXACT_LEN(HORNET_ADDR_LEN),
	[HORNET_A_DEVICE_HOST] = { .type = NLA_U8 },
	[HORNET_A_DEVICE_DESTINATION] = NLA_POLICY_EXACT_LEN(sizeof(struct hornet_destination)),
};

static int read_settings(struct hornet_device_settings *settings, struct nlattr **attrs,
			 struct netlink_ext_ack *extack)
{
	struct hornet_pool *pool = &settings->pool;
	const char *fault = NULL;

	if (attrs[HORNET_A_DEVICE_UID])
		settings->uid = make_kuid(&init_user_ns, nla_get_u32(attrs[HORNET_A_DEVICE_UID]));
	if (attrs[HORNET_A_DEVICE_POOL])
		pool->base = ntohl(nla_get_in_addr(attrs[HORNET_A_DEVICE_POOL]));
	if (attrs[HORNET_A_DEVICE_POOL_LENGTH])
		pool->len = nla_get_u8(attrs[HORNET_A_DEVICE_POOL_LENGTH]);
	if (attrs[HORNET_A_DEVICE_PATHS])
		settings->paths = nla_get_u8(attrs[HORNET_A_DEVICE_PATHS]);
	if (attrs[HORNET_A_DEVICE_RESOLVER])
		settings->resolver = true;

	if (!uid_valid(settings->uid))
		fault = "there is no such user";
	else if (pool->base % hornet_pool_size(pool) || !(pool->base >> 24) ||
		 ipv4_is_loopback(htonl(pool->base)) || ipv4_is_multicast(htonl(pool->base)))
		fault = "the pool is not a prefix of unicast addresses";
	else if (settings->resolver && pool->len != HORNET_POOL_LEN_MIN)
		fault = "a resolver's pool must be a /8";
	if (fault && extack)
		extack->_msg = fault;
	return fault ? -EINVAL : 0;
}

/* Whoever has the device may see these. */
static int fill_settings(struct sk_buff *skb, const struct hornet_device *device)
{
	const struct hornet_device_settings *settings = &device->settings;

	return nla_put_in_addr(skb, HORNET_A_DEVICE_POOL, htonl(settings->pool.base)) ?:
	       nla_put_u8(skb, HORNET_A_DEVICE_POOL_LENGTH, settings->pool.len) ?:
	       nla_put_u8(skb, HORNET_A_DEVICE_PATHS, READ_ONCE(settings->paths));
}

static int fill_request(struct sk_buff *skb, void *object)
{
	const struct hornet_device *device = object;

	return nla_put_u32(skb, HORNET_A_DEVICE_ID, device->id) ||
	       nla_put(skb, HORNET_A_DEVICE_DESTINATION, sizeof(device->asked), &device->asked);
}

static bool request_exit(struct hornet_node *node, struct hornet_device *device)
{
	return hornet_event(node, HORNET_EVENTS_REQUESTS, HORNET_CMD_EXIT_REQUEST_NTF, fill_request,
			    device);
}

const struct hornet_device_link_ops hornet_device_link_ops = {
	.policy = hornet_device_policy,
	.read = read_settings,
	.fill = fill_settings,
	.request = request_exit,
};

static const u8 *served_at(const struct hornet_device *device, unsigned int place)
{
	return device->served[place].host ? device->served[place].identity : NULL;
}

static const u8 *exit_at(const struct hornet_device *device, unsigned int place)
{
	const struct hornet_ip_peer *peer = rcu_dereference_protected(device->exits[place], true);

	return peer ? peer->identity : NULL;
}

static int put_identities(struct sk_buff *skb, int type, const struct hornet_device *device,
			  unsigned int places,
			  const u8 *(*at)(const struct hornet_device *, unsigned int))
{
	struct nlattr *attr = nla_nest_start_noflag(skb, type);

	for (unsigned int i = 0; attr && i < places; i++)
		if (at(device, i) && nla_append(skb, HORNET_ADDR_LEN, at(device, i)))
			return -EMSGSIZE;
	if (attr)
		nla_nest_end(skb, attr);
	return attr ? 0 : -EMSGSIZE;
}

static int put_peers(struct sk_buff *skb, const struct hornet_device *device)
{
	return put_identities(skb, HORNET_A_DEVICE_EXITS, device, HORNET_MAX_EXITS, exit_at) ||
	       nla_put_u32(skb, HORNET_A_DEVICE_MAPPED, device->mapped) ||
	       nla_put_u32(skb, HORNET_A_DEVICE_CLIENTS, device->sink.incoming);
}

/* With hornet_flows.lock held. */
static int fill_device(struct sk_buff *skb, void *object)
{
	const struct hornet_device *device = object;
	const struct hornet_node *node = rcu_dereference_protected(device->node, true);
	const struct hornet_exit_policy *exit = rcu_dereference_protected(device->policy, true);
	char name[IFNAMSIZ];

	/* Without RTNL, a renaming may show half done. */
	strscpy(name, device->dev->name, sizeof(name));
	return nla_put_u32(skb, HORNET_A_DEVICE_ID, device->id) ||
	       nla_put_string(skb, HORNET_A_DEVICE_NAME, name) ||
	       (net_eq(dev_net(device->dev), node->net) &&
		nla_put_flag(skb, HORNET_A_DEVICE_HERE)) ||
	       nla_put_u32(skb, HORNET_A_DEVICE_UID, from_kuid(&init_user_ns, device->sink.uid)) ||
	       fill_settings(skb, device) ||
	       (rcu_access_pointer(node->resolver) == device &&
		nla_put_flag(skb, HORNET_A_DEVICE_RESOLVER)) ||
	       (exit && nla_put(skb, HORNET_A_DEVICE_POLICY, hornet_policy_len(&exit->policy),
				&exit->policy)) ||
	       put_identities(skb, HORNET_A_DEVICE_SERVED, device, HORNET_MAX_SERVED, served_at) ||
	       (hornet_may_reveal(node) && put_peers(skb, device));
}

int hornet_nl_device_dump(struct hornet_node *node, struct sk_buff *skb,
			  struct netlink_callback *cb)
{
	unsigned long id = cb->args[0];
	struct hornet_device *device;
	int err = 0;

	hornet_devices_lock();
	mutex_lock(&node->flows->lock);
	while (!err && (device = hornet_device_next(node, &id))) {
		err = hornet_nl_dump_one(skb, cb, fill_device, device);
		cb->args[0] = id++ + !err;
	}
	mutex_unlock(&node->flows->lock);
	hornet_devices_unlock();
	return err;
}

typedef int device_command_t(struct hornet_device *device, struct genl_info *info);

/* @first runs with devices_lock held, and @then with hornet_flows.lock as well. */
static int with_device(struct hornet_node *node, struct genl_info *info, device_command_t *first,
		       device_command_t *then)
{
	struct hornet_device *device;
	int err;

	hornet_devices_lock();
	device = hornet_device_find(node, nla_get_u32(ATTR(ID)));
	if (!device)
		err = hornet_nl_refuse(info, -ENODEV, "no device with this id has its links here");
	else
		err = first ? first(device, info) : 0;
	if (!err) {
		mutex_lock(&node->flows->lock);
		err = then(device, info);
		mutex_unlock(&node->flows->lock);
	}
	hornet_devices_unlock();
	return err;
}

static int show(struct hornet_device *device, struct genl_info *info)
{
	return hornet_nl_reply(info, fill_device, device);
}

int hornet_nl_device_get(struct hornet_node *node, struct genl_info *info)
{
	return with_device(node, info, NULL, show);
}

static int read_policy(struct genl_info *info, struct hornet_policy *policy)
{
	if (hornet_policy_parse(policy, nla_data(ATTR(POLICY)), nla_len(ATTR(POLICY))))
		return 0;
	return hornet_nl_refuse(info, -EINVAL, "the policy is malformed");
}

static int change_pool(struct hornet_device *device, struct genl_info *info)
{
	struct hornet_device_settings wanted = device->settings;
	const struct hornet_pool *pool = &device->settings.pool;
	struct hornet_policy policy;
	int err;

	err = read_settings(&wanted, info->attrs, info->extack);
	if (!err && ATTR(POLICY) && nla_len(ATTR(POLICY)))
		err = read_policy(info, &policy);
	if (!err && (wanted.pool.base != pool->base || wanted.pool.len != pool->len))
		hornet_device_set_pool(device, &wanted.pool);
	return err;
}

static int change_rest(struct hornet_device *device, struct genl_info *info)
{
	struct hornet_policy policy;

	if (ATTR(PATHS))
		WRITE_ONCE(device->settings.paths, nla_get_u8(ATTR(PATHS)));
	if (!ATTR(POLICY))
		return 0;
	if (!nla_len(ATTR(POLICY)))
		return hornet_exit_set_policy(device, NULL);
	return read_policy(info, &policy) ?: hornet_exit_set_policy(device, &policy);
}

int hornet_nl_device_set(struct hornet_node *node, struct genl_info *info)
{
	return with_device(node, info, change_pool, change_rest);
}

static int set_served(struct hornet_device *device, struct genl_info *info)
{
	u8 host = nla_get_u8(ATTR(HOST));
	int err;

	if (host == HORNET_HOST_RESOLVER)
		return hornet_nl_refuse(info, -EINVAL, "that is the resolver's address");
	err = hornet_device_serve(device, nla_data(ATTR(IDENTITY)), host);
	if (err == -ENOENT)
		NL_SET_ERR_MSG(info->extack, "the device does not serve this identity");
	else if (err)
		NL_SET_ERR_MSG(info->extack, "the device serves 64 identities already");
	return err;
}

int hornet_nl_device_serve(struct hornet_node *node, struct genl_info *info)
{
	return with_device(node, info, NULL, set_served);
}

static int fill_addresses(struct sk_buff *skb, void *object)
{
	const struct hornet_ip_peer *peer = object;

	return nla_put_in_addr(skb, HORNET_A_DEVICE_ADDRESS4,
			       htonl(peer->device->settings.pool.base + peer->host)) ||
	       nla_put_in6_addr(skb, HORNET_A_DEVICE_ADDRESS6, &peer->address6);
}

static int map(struct hornet_device *device, struct genl_info *info)
{
	struct hornet_ip_peer *peer = hornet_device_map(device, nla_data(ATTR(IDENTITY)));

	if (peer == ERR_PTR(-EEXIST))
		NL_SET_ERR_MSG(info->extack, "another identity has the same IPv6 address");
	else if (peer == ERR_PTR(-ENOBUFS))
		NL_SET_ERR_MSG(info->extack, "the pool is used up");
	return PTR_ERR_OR_ZERO(peer) ?: hornet_nl_reply(info, fill_addresses, peer);
}

int hornet_nl_device_map(struct hornet_node *node, struct genl_info *info)
{
	return with_device(node, info, NULL, map);
}

static int answer(struct hornet_device *device, struct genl_info *info)
{
	const void *to = nla_data(ATTR(DESTINATION));
	struct hornet_policy policy;

	if (!ATTR(IDENTITY))
		return hornet_exit_answer(device, to, NULL, NULL);
	return read_policy(info, &policy) ?:
	       hornet_exit_answer(device, to, nla_data(ATTR(IDENTITY)), &policy);
}

int hornet_nl_exit_set(struct hornet_node *node, struct genl_info *info)
{
	return hornet_nl_all_or_none(info, BIT_ULL(HORNET_A_DEVICE_IDENTITY) |
					   BIT_ULL(HORNET_A_DEVICE_POLICY)) ?:
	       with_device(node, info, NULL, answer);
}
