// SPDX-License-Identifier: GPL-2.0
/* Commands and events on one-time addresses. */
#include <linux/inetdevice.h>

#include "netlink.h"
#include "ota/end.h"

#define ATTR(name)	(info->attrs[HORNET_A_OTA_##name])
#define ALL_ROLES	(HORNET_OTA_ROLE_HOST | HORNET_OTA_ROLES_AS | HORNET_OTA_ROLE_COVER)
#define ADDRESS_LEN	sizeof(struct hornet_ota_address)
#define ROOM(member)	sizeof_field(struct hornet_ota_settings, member)

const struct nla_policy hornet_ota_policy[HORNET_A_OTA_MAX + 1] = {
	[HORNET_A_OTA_ROLES] = NLA_POLICY_MASK(NLA_U32, ALL_ROLES),
	[HORNET_A_OTA_LOCATOR] = { .type = NLA_U32 },
	[HORNET_A_OTA_COVER] = { .type = NLA_U32 },
	[HORNET_A_OTA_ISSUER] = { .type = NLA_U16 },
	[HORNET_A_OTA_HOSTS] = NLA_POLICY_RANGE(NLA_BINARY, ROOM(hosts[0]), ROOM(hosts)),
	[HORNET_A_OTA_OUTSIDE] = NLA_POLICY_RANGE(NLA_BINARY, ROOM(outside[0]), ROOM(outside)),
	[HORNET_A_OTA_TUNNEL] = { .type = NLA_FLAG },
	[HORNET_A_OTA_ROUTER] = { .type = NLA_U32 },
	[HORNET_A_OTA_HID] = { .type = NLA_U32 },
	[HORNET_A_OTA_MESSAGE] = { .type = NLA_BINARY, .len = HORNET_ACCESS_MAX },
	[HORNET_A_OTA_FLOW] = { .type = NLA_U32 },
	[HORNET_A_OTA_TOKEN] = NLA_POLICY_EXACT_LEN(HORNET_TOKEN_LEN),
	[HORNET_A_OTA_IDENTITY] = NLA_POLICY_EXACT_LEN(HORNET_ADDR_LEN),
	[HORNET_A_OTA_PORT] = { .type = NLA_U16 },
	[HORNET_A_OTA_TX_KEY] = NLA_POLICY_EXACT_LEN(HORNET_KEY_LEN),
	[HORNET_A_OTA_RX_KEY] = NLA_POLICY_EXACT_LEN(HORNET_KEY_LEN),
	[HORNET_A_OTA_ADDRESSES] =
		NLA_POLICY_RANGE(NLA_BINARY, ADDRESS_LEN, HORNET_OTA_BUNDLE * ADDRESS_LEN),
	[HORNET_A_OTA_KNOWN] = { .type = NLA_FLAG },
	[HORNET_A_OTA_PADDED] = { .type = NLA_FLAG },
	[HORNET_A_OTA_CERTIFIED] = { .type = NLA_FLAG },
};

struct message_view {
	const struct sk_buff *message;
	__be32 hid;
	const struct hornet_ota_address *address;
	u32 expiry;
};

static int fill_message(struct sk_buff *skb, void *object)
{
	const struct message_view *view = object;

	return nla_put(skb, HORNET_A_OTA_MESSAGE, view->message->len, view->message->data) ||
	       (view->address && (nla_put_be32(skb, HORNET_A_OTA_HID, view->hid) ||
				  nla_put(skb, HORNET_A_OTA_ADDRESS, ADDRESS_LEN, view->address) ||
				  nla_put_u32(skb, HORNET_A_OTA_EXPIRY, view->expiry)));
}

static bool notify_message(struct hornet_node *node, const struct sk_buff *message, __be32 hid,
			   const struct hornet_ota_address *address, u32 expiry)
{
	struct message_view view = { message, hid, address, expiry };

	return hornet_event(node, HORNET_EVENTS_REQUESTS, HORNET_CMD_OTA_MESSAGE_NTF, fill_message,
			    &view);
}

static const struct hornet_ota_ops ota_ops = {
	.message = notify_message,
};

static int check_roles(struct genl_info *info, u32 roles)
{
	u64 required = 0, optional = 0;

	if (roles & ~HORNET_OTA_ROLES_AS && !is_power_of_2(roles))
		return hornet_nl_refuse(info, -EINVAL, "a host or a cover can have no other role");
	if (roles)
		required = roles == HORNET_OTA_ROLE_HOST ? OTA(ROUTER) : OTA(LOCATOR);
	if (roles & HORNET_OTA_ROLES_AS)
		optional = OTA(COVER) | OTA(ISSUER) | OTA(TUNNEL);
	if (roles & HORNET_OTA_ROLE_ACCESS)
		required |= OTA(HOSTS);
	if (roles & HORNET_OTA_ROLE_BORDER)
		required |= OTA(OUTSIDE);

	for (unsigned int type = HORNET_A_OTA_LOCATOR; type <= HORNET_A_OTA_ROUTER; type++) {
		if (info->attrs[type] && !((required | optional) & BIT_ULL(type))) {
			NL_SET_ERR_MSG_ATTR(info->extack, info->attrs[type],
					    "these roles do not take this setting");
			return -EINVAL;
		}
	}
	return hornet_nl_require(info, required);
}

static int read_address(struct genl_info *info, const struct nlattr *attr, __be32 *address)
{
	if (!attr)
		return 0;
	*address = nla_get_be32(attr);
	if (ipv4_is_zeronet(*address) || ipv4_is_loopback(*address) ||
	    ipv4_is_multicast(*address) || ipv4_is_lbcast(*address))
		return hornet_nl_refuse(info, -EINVAL, "this is no address of another machine");
	return 0;
}

static int read_lists(struct genl_info *info, struct hornet_ota_settings *settings)
{
	int err;

	err = hornet_nl_read_array(info, ATTR(HOSTS), settings->hosts, ROOM(hosts), ROOM(hosts[0]),
				   &settings->prefix_count) ?:
	      hornet_nl_read_array(info, ATTR(OUTSIDE), settings->outside, ROOM(outside),
				   ROOM(outside[0]), &settings->outside_count);
	if (err)
		return err;
	for (unsigned int i = 0; i < settings->prefix_count; i++) {
		const struct hornet_ota_prefix *prefix = &settings->hosts[i];

		if (bad_mask(prefix->mask, prefix->address) || !prefix->mask)
			return hornet_nl_refuse(info, -EINVAL, "a prefix of the hosts is none");
	}
	for (unsigned int i = 0; i < settings->outside_count; i++)
		if (!dev_valid_name(settings->outside[i]))
			return hornet_nl_refuse(info, -EINVAL, "no interface can have this name");
	return 0;
}

static int read_settings(struct genl_info *info, struct hornet_ota_settings *settings)
{
	int err;

	settings->issuer = ATTR(ISSUER) ? nla_get_u16(ATTR(ISSUER)) : 0;
	settings->tunnel = ATTR(TUNNEL);
	err = read_address(info, ATTR(LOCATOR), &settings->locator) ?:
	      read_address(info, ATTR(COVER), &settings->cover) ?:
	      read_address(info, ATTR(ROUTER), &settings->router) ?: read_lists(info, settings);
	if (!err && settings->cover && settings->cover == settings->locator)
		return hornet_nl_refuse(info, -EINVAL, "an AS cannot be its own cover");
	return err;
}

int hornet_nl_ota_set(struct hornet_node *node, struct genl_info *info)
{
	u32 roles = ATTR(ROLES) ? nla_get_u32(ATTR(ROLES)) : 0;
	struct hornet_ota_settings *settings;
	int err = check_roles(info, roles);

	if (err)
		return err;
	if (!roles) {
		hornet_ota_stop(node);
		return 0;
	}
	settings = kzalloc(sizeof(*settings), GFP_KERNEL);
	if (!settings)
		return -ENOMEM;
	settings->roles = roles;
	err = read_settings(info, settings) ?: hornet_ota_set(node, settings, &ota_ops);
	if (err == -EADDRINUSE)
		NL_SET_ERR_MSG(info->extack, "UDP port 4678 or 4679 is in use");
	if (err)
		kfree(settings);
	return err;
}

static int put_address(struct sk_buff *skb, int type, __be32 address)
{
	return address ? nla_put_be32(skb, type, address) : 0;
}

static int put_flag(struct sk_buff *skb, int type, bool set)
{
	return set ? nla_put_flag(skb, type) : 0;
}

static int fill_settings(struct sk_buff *skb, void *object)
{
	const struct hornet_ota_settings *settings = object ? hornet_ota_settings(object) : NULL;

	if (!settings)
		return nla_put_u32(skb, HORNET_A_OTA_ROLES, 0);
	return nla_put_u32(skb, HORNET_A_OTA_ROLES, settings->roles) ||
	       put_address(skb, HORNET_A_OTA_LOCATOR, settings->locator) ||
	       put_address(skb, HORNET_A_OTA_COVER, settings->cover) ||
	       put_address(skb, HORNET_A_OTA_ROUTER, settings->router) ||
	       (settings->issuer && nla_put_u16(skb, HORNET_A_OTA_ISSUER, settings->issuer)) ||
	       put_flag(skb, HORNET_A_OTA_TUNNEL, settings->tunnel) ||
	       (settings->prefix_count &&
		nla_put(skb, HORNET_A_OTA_HOSTS, settings->prefix_count * ROOM(hosts[0]),
			settings->hosts)) ||
	       (settings->outside_count &&
		nla_put(skb, HORNET_A_OTA_OUTSIDE, settings->outside_count * ROOM(outside[0]),
			settings->outside));
}

int hornet_nl_ota_get(struct hornet_node *node, struct genl_info *info)
{
	return hornet_nl_reply(info, fill_settings, hornet_ota_locked(node));
}

int hornet_nl_ota_send(struct hornet_node *node, struct genl_info *info)
{
	struct hornet_ota *ota = hornet_ota_locked(node);
	const struct hornet_ota_settings *settings = ota ? hornet_ota_settings(ota) : NULL;
	__be32 to = ATTR(HID) ? nla_get_be32(ATTR(HID)) : 0;
	struct sk_buff *skb;
	int err = -ENOMEM;

	if (!settings || (ATTR(HID) ? !hornet_ota_serves(settings, to) : !settings->router))
		return hornet_nl_refuse(info, -ENETUNREACH,
					"the node is no host, or not this host's access router");
	if (!hornet_access_valid(nla_data(ATTR(MESSAGE)), nla_len(ATTR(MESSAGE)), !ATTR(HID)))
		return hornet_nl_refuse(info, -EINVAL, "this is no message for this direction");

	hornet_packet_path_enter();
	skb = hornet_ota_alloc(ota, nla_len(ATTR(MESSAGE)));
	if (skb) {
		memcpy(skb->data, nla_data(ATTR(MESSAGE)), skb->len);
		err = hornet_ota_tell(ota, skb, to ?: settings->router) ? 0 : -EHOSTUNREACH;
	}
	hornet_packet_path_leave();
	if (err == -EHOSTUNREACH)
		NL_SET_ERR_MSG(info->extack, "there is no IPsec SA for the access network");
	return err;
}

static struct hornet_ota_offer *read_offer(struct hornet_node *node, struct genl_info *info)
{
	unsigned int len = nla_len(ATTR(ADDRESSES));
	struct hornet_ota_offer *offer;

	offer = len % ADDRESS_LEN ? ERR_PTR(-EINVAL) :
		hornet_ota_offer_create(node, nla_data(ATTR(ADDRESSES)), len / ADDRESS_LEN);
	if (offer == ERR_PTR(-EINVAL))
		NL_SET_ERR_MSG(info->extack, "an address is cut short, or has another locator");
	if (IS_ERR(offer))
		return offer;
	nla_memcpy(offer->keys.tx, ATTR(TX_KEY), sizeof(offer->keys.tx));
	nla_memcpy(offer->keys.rx, ATTR(RX_KEY), sizeof(offer->keys.rx));
	offer->padded = ATTR(PADDED);
	return offer;
}

int hornet_nl_ota_connect(struct hornet_node *node, struct genl_info *info)
{
	struct hornet_ota_offer *offer = read_offer(node, info);
	struct hornet_flow *flow;
	int err = 0;

	if (IS_ERR(offer))
		return PTR_ERR(offer);
	mutex_lock(&node->flows->lock);
	flow = xa_load(&node->flows->by_id, nla_get_u32(ATTR(FLOW)));
	if (flow && flow->source && flow->carried)
		hornet_ota_connect(flow, offer, ATTR(KNOWN));
	else
		err = hornet_nl_refuse(info, -ENOENT, "the flow has ended");
	mutex_unlock(&node->flows->lock);
	if (err)
		hornet_ota_offer_free(offer);
	return err;
}

struct accepted {
	u32 flow;
	bool known, padded;
};

static int fill_accepted(struct sk_buff *skb, void *object)
{
	const struct accepted *accepted = object;

	return nla_put_u32(skb, HORNET_A_OTA_FLOW, accepted->flow) ||
	       put_flag(skb, HORNET_A_OTA_KNOWN, accepted->known) ||
	       put_flag(skb, HORNET_A_OTA_PADDED, accepted->padded);
}

int hornet_nl_ota_accept(struct hornet_node *node, struct genl_info *info)
{
	struct hornet_ota_offer *offer = read_offer(node, info);
	struct hornet_caller caller = {
		.token = nla_data(ATTR(TOKEN)),
		.identity = nla_data(ATTR(IDENTITY)),
		.port = nla_get_u16(ATTR(PORT)),
		.ota = true,
		.certified = ATTR(CERTIFIED),
	};
	struct accepted accepted;
	struct hornet_flow *flow;

	if (IS_ERR(offer))
		return PTR_ERR(offer);
	mutex_lock(&node->flows->lock);
	flow = hornet_flow_accept(node->flows, &caller);
	if (!IS_ERR(flow)) {
		accepted.flow = flow->id;
		accepted.padded = offer->padded || flow->wishes.padded;
		accepted.known = hornet_ota_accept(flow, offer);
	}
	mutex_unlock(&node->flows->lock);
	if (!IS_ERR(flow))
		return hornet_nl_reply(info, fill_accepted, &accepted);

	hornet_ota_offer_free(offer);
	if (flow == ERR_PTR(-ECONNREFUSED))
		NL_SET_ERR_MSG(info->extack, "no socket serves this identity and port");
	else if (flow == ERR_PTR(-EACCES))
		NL_SET_ERR_MSG(info->extack, "the socket takes only callers with a certificate");
	else if (flow == ERR_PTR(-ENOBUFS))
		NL_SET_ERR_MSG(info->extack, "the node has too many flows");
	return PTR_ERR(flow);
}

static bool is_carried(const void *flow)
{
	return ((const struct hornet_flow *)flow)->carried;
}

static int fill_flow(struct sk_buff *skb, void *object)
{
	struct hornet_flow *flow = object;
	const struct hornet_ota_end *end = hornet_ota_end(flow);
	int full;

	spin_lock_bh(&flow->lock);
	full = nla_put_u32(skb, HORNET_A_OTA_FLOW, flow->id) ||
	       nla_put(skb, HORNET_A_OTA_IDENTITY, HORNET_ADDR_LEN, flow->identity) ||
	       nla_put_u16(skb, HORNET_A_OTA_PORT, flow->port) ||
	       nla_put_u32(skb, HORNET_A_OTA_UID, from_kuid(&init_user_ns, flow->payer)) ||
	       put_flag(skb, HORNET_A_OTA_SOURCE, flow->source) ||
	       put_address(skb, HORNET_A_OTA_LOCATOR, end->locator) ||
	       put_flag(skb, HORNET_A_OTA_PADDED, end->padded) ||
	       put_flag(skb, HORNET_A_OTA_CERTIFIED, flow->wishes.certified) ||
	       put_flag(skb, HORNET_A_OTA_PER_FLOW, flow->wishes.per_flow) ||
	       put_flag(skb, HORNET_A_OTA_UP, hornet_ota_is_up(end)) ||
	       nla_put_u32(skb, HORNET_A_OTA_POOL, end->pool.count) ||
	       (flow->warnings && (nla_put_u32(skb, HORNET_A_OTA_ERROR, flow->warning) ||
				   nla_put_u32(skb, HORNET_A_OTA_MTU, end->mtu)));
	spin_unlock_bh(&flow->lock);
	return full;
}

int hornet_nl_ota_flow_dump(struct hornet_node *node, struct sk_buff *skb,
			    struct netlink_callback *cb)
{
	int err;

	mutex_lock(&node->flows->lock);
	err = hornet_nl_dump_table(&node->flows->by_id, skb, cb, is_carried, fill_flow);
	mutex_unlock(&node->flows->lock);
	return err;
}
