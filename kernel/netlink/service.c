// SPDX-License-Identifier: GPL-2.0
/* The commands for hidden services, and for the tunnels of both their ends. */
#include "netlink.h"

#define ATTR(name)	(info->attrs[HORNET_A_SESSION_##name])

/* With hornet_flows.lock held. */
static int add_tunnel(struct hornet_node *node, struct genl_info *info, u8 work_bits)
{
	struct hornet_tunnel *tunnel;
	int err;

	err = hornet_nl_require(info, SESSION(EXPIRY) | SESSION(BACKWARD_LAYERS)) ?:
	      hornet_nl_check_expiry(node, info);
	if (err)
		return err;
	tunnel = kzalloc(sizeof(*tunnel), GFP_KERNEL);
	if (!tunnel)
		return -ENOMEM;
	tunnel->expiry = nla_get_u32(ATTR(EXPIRY));
	tunnel->work_bits = work_bits;
	if (ATTR(TAG))
		nla_memcpy(tunnel->gamma, ATTR(TAG), sizeof(tunnel->gamma));
	if (ATTR(ECHO))
		nla_memcpy(tunnel->echo, ATTR(ECHO), sizeof(tunnel->echo));
	else
		get_random_bytes(tunnel->echo, sizeof(tunnel->echo));

	err = hornet_nl_read_layers(info, ATTR(BACKWARD_LAYERS), &tunnel->backward) ?:
	      hornet_tunnel_add(node->flows, nla_get_u32(ATTR(ID)), tunnel);
	if (err == -EEXIST)
		NL_SET_ERR_MSG(info->extack, "a tunnel has this id already");
	else if (err == -ENOBUFS)
		NL_SET_ERR_MSG(info->extack, "the node has 65536 tunnels already");
	if (err)
		kfree_sensitive(tunnel);
	return err;
}

int hornet_nl_tunnel_set(struct hornet_node *node, struct genl_info *info)
{
	u8 work_bits = ATTR(WORK_BITS) ? nla_get_u8(ATTR(WORK_BITS)) : 0;
	struct hornet_flows *flows = node->flows;
	struct hornet_tunnel *tunnel;
	int err = 0;

	mutex_lock(&flows->lock);
	tunnel = xa_load(&flows->tunnels.by_id, nla_get_u32(ATTR(ID)));
	if (ATTR(BACKWARD_LAYERS) || ATTR(EXPIRY) || ATTR(TAG) || ATTR(ECHO))
		err = add_tunnel(node, info, work_bits);
	else if (tunnel)
		WRITE_ONCE(tunnel->work_bits, work_bits);
	else
		err = hornet_nl_refuse(info, -ENOENT, "no tunnel has this id");
	mutex_unlock(&flows->lock);
	return err;
}

int hornet_nl_tunnel_del(struct hornet_node *node, struct genl_info *info)
{
	bool found;

	mutex_lock(&node->flows->lock);
	found = hornet_tunnel_remove(node->flows, nla_get_u32(ATTR(ID)));
	mutex_unlock(&node->flows->lock);
	return found ? 0 : hornet_nl_refuse(info, -ENOENT, "no tunnel has this id");
}

struct introduction_view {
	u32 id, tunnel;
	const struct hornet_inner *inner;
};

static int fill_introduction(struct sk_buff *skb, void *object)
{
	const struct introduction_view *view = object;

	return nla_put_u32(skb, HORNET_A_SESSION_ID, view->id) ||
	       nla_put_u32(skb, HORNET_A_SESSION_TUNNEL, view->tunnel) ||
	       nla_put(skb, HORNET_A_SESSION_INNER, sizeof(*view->inner), view->inner);
}

bool hornet_notify_introduction(struct hornet_node *node, u32 tunnel,
				const struct hornet_inner *inner)
{
	struct introduction_view view = { hornet_session_id(node), tunnel, inner };

	return hornet_event(node, HORNET_EVENTS_REQUESTS, HORNET_CMD_INTRODUCTION_NTF,
			    fill_introduction, &view);
}

int hornet_nl_service_set(struct hornet_node *node, struct genl_info *info)
{
	kuid_t uid = ATTR(UID) ? make_kuid(&init_user_ns, nla_get_u32(ATTR(UID))) : INVALID_UID;
	const void *notes = ATTR(NOTES) ? nla_data(ATTR(NOTES)) : NULL;
	unsigned int len = notes ? nla_len(ATTR(NOTES)) : 0;
	const u8 *identity = nla_data(ATTR(IDENTITY));
	int err;

	if (hornet_is_own(node, identity))
		return hornet_nl_refuse(info, -EINVAL, "the node's own identity is not hidden");
	if (len % HORNET_NOTE_LEN)
		return hornet_nl_refuse(info, -EINVAL, "a note is cut short");

	mutex_lock(&node->flows->lock);
	err = hornet_service_set(node->flows, identity, uid, notes, len / HORNET_NOTE_LEN);
	mutex_unlock(&node->flows->lock);
	return err == -ENOBUFS ? hornet_nl_refuse(info, err, "the limit is 256 services") : err;
}

int hornet_nl_service_del(struct hornet_node *node, struct genl_info *info)
{
	struct hornet_service *service;

	mutex_lock(&node->flows->lock);
	service = hornet_service_find(node->flows, nla_data(ATTR(IDENTITY)));
	if (service)
		hornet_service_remove(node->flows, service);
	mutex_unlock(&node->flows->lock);
	return service ? 0 : hornet_nl_refuse(info, -ENOENT, "no service has this identity");
}

static int fill_service(struct sk_buff *skb, void *object)
{
	const struct hornet_service *service = object;

	return nla_put(skb, HORNET_A_SESSION_IDENTITY, HORNET_ADDR_LEN, service->identity) ||
	       (uid_valid(service->uid) &&
		nla_put_u32(skb, HORNET_A_SESSION_UID, from_kuid(&init_user_ns, service->uid)));
}

/* Services change only by commands, which hornet_net.lock holds off. */
int hornet_nl_service_dump(struct hornet_node *node, struct sk_buff *skb,
			   struct netlink_callback *cb)
{
	return hornet_nl_dump_table(&node->flows->services, skb, cb, NULL, fill_service);
}
