// SPDX-License-Identifier: GPL-2.0
/* Commands and events on links and their handshakes. */
#include <net/ipv6.h>

#include "netlink.h"

const struct nla_policy hornet_link_policy[HORNET_A_LINK_MAX + 1] = {
	[HORNET_A_LINK_NODE_ID] = NLA_POLICY_EXACT_LEN(HORNET_NODE_ID_LEN),
	[HORNET_A_LINK_ENDPOINT] = HORNET_ENDPOINT_POLICY,
	[HORNET_A_LINK_LOCAL] = HORNET_ENDPOINT_POLICY,
	[HORNET_A_LINK_LOCAL_INDEX] = { .type = NLA_U32 },
	[HORNET_A_LINK_REMOTE_INDEX] = { .type = NLA_U32 },
	[HORNET_A_LINK_TX_KEY] = NLA_POLICY_EXACT_LEN(HORNET_KEY_LEN),
	[HORNET_A_LINK_RX_KEY] = NLA_POLICY_EXACT_LEN(HORNET_KEY_LEN),
	[HORNET_A_LINK_LIFETIME] = NLA_POLICY_MIN(NLA_U32, 1),
	[HORNET_A_LINK_SMALL] = { .type = NLA_FLAG },
	[HORNET_A_LINK_HANDSHAKE] = NLA_POLICY_EXACT_LEN(HORNET_HANDSHAKE_LEN),
};

/* Field by field, so that unused bytes are zero. */
int hornet_nl_read_sockaddr(struct genl_info *info, int type, union hornet_sockaddr *addr)
{
	const struct nlattr *attr = info->attrs[type];
	const union hornet_sockaddr *given = nla_data(attr);

	memset(addr, 0, sizeof(*addr));
	addr->family = given->family;
	if (given->family == AF_INET && nla_len(attr) == sizeof(given->v4) && given->v4.sin_port &&
	    given->v4.sin_addr.s_addr) {
		addr->v4.sin_port = given->v4.sin_port;
		addr->v4.sin_addr = given->v4.sin_addr;
		return 0;
	}
	if (given->family == AF_INET6 && nla_len(attr) == sizeof(given->v6) &&
	    given->v6.sin6_port && !ipv6_addr_any(&given->v6.sin6_addr)) {
		addr->v6.sin6_port = given->v6.sin6_port;
		addr->v6.sin6_addr = given->v6.sin6_addr;
		addr->v6.sin6_scope_id = given->v6.sin6_scope_id;
		return 0;
	}
	NL_SET_ERR_MSG_ATTR(info->extack, attr,
			    "an endpoint is a sockaddr_in or sockaddr_in6 with address and port");
	return -EINVAL;
}

int hornet_nl_put_sockaddr(struct sk_buff *skb, int type, const union hornet_sockaddr *addr)
{
	if (!addr->family)
		return 0;
	return nla_put(skb, type, addr->family == AF_INET ? sizeof(addr->v4) : sizeof(addr->v6),
		       addr);
}

static int fill_id(struct sk_buff *skb, void *id)
{
	return nla_put_u32(skb, HORNET_A_LINK_ID, *(u32 *)id);
}

int hornet_nl_link_set(struct hornet_node *node, struct genl_info *info)
{
	struct nlattr **attrs = info->attrs;
	struct hornet_link_params params = {
		.node_id = nla_data(attrs[HORNET_A_LINK_NODE_ID]),
		.tx_key = nla_data(attrs[HORNET_A_LINK_TX_KEY]),
		.rx_key = nla_data(attrs[HORNET_A_LINK_RX_KEY]),
		.local_index = nla_get_u32(attrs[HORNET_A_LINK_LOCAL_INDEX]),
		.remote_index = nla_get_u32(attrs[HORNET_A_LINK_REMOTE_INDEX]),
		.lifetime = HORNET_LINK_LIFETIME,
		.small = nla_get_flag(attrs[HORNET_A_LINK_SMALL]),
	};
	union hornet_sockaddr peer;
	int err;
	u32 id;

	if (attrs[HORNET_A_LINK_LIFETIME])
		params.lifetime = nla_get_u32(attrs[HORNET_A_LINK_LIFETIME]);
	if (attrs[HORNET_A_LINK_ENDPOINT]) {
		err = hornet_nl_read_sockaddr(info, HORNET_A_LINK_ENDPOINT, &peer);
		if (err)
			return err;
		params.peer = &peer;
	}

	err = hornet_link_add_key(node->links, &params, &id);
	if (err == -EEXIST)
		return hornet_nl_refuse(info, err, "a key has this local index already");
	if (err == -ENOSPC)
		return hornet_nl_refuse(info, err, "the node has max-links links already");
	return err ?: hornet_nl_reply(info, fill_id, &id);
}

int hornet_nl_link_del(struct hornet_node *node, struct genl_info *info)
{
	if (hornet_link_reset(node->links, nla_data(info->attrs[HORNET_A_LINK_NODE_ID])))
		return hornet_nl_refuse(info, -ENOENT, "there is no link to this node");
	return 0;
}

struct link_view {
	struct hornet_node *node;
	struct hornet_link *link;
};

static int put_key(struct sk_buff *skb, const struct link_view *view,
		   const struct hornet_link_key *key)
{
	struct nlattr *nest = nla_nest_start(skb, HORNET_A_LINK_KEY);

	if (!nest || nla_put_u32(skb, HORNET_A_LINK_KEY_LOCAL_INDEX, key->local_index) ||
	    nla_put_u32(skb, HORNET_A_LINK_KEY_LIFETIME,
			hornet_time_left(&view->node->clock, key->ends)) ||
	    (key == rcu_access_pointer(view->link->active) &&
	     nla_put_flag(skb, HORNET_A_LINK_KEY_CURRENT)) ||
	    (READ_ONCE(key->confirmed) && nla_put_flag(skb, HORNET_A_LINK_KEY_CONFIRMED)))
		return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return 0;
}

static int put_mtu(struct sk_buff *skb, const struct hornet_link *link)
{
	enum hornet_fragmenting why = HORNET_FRAGMENTING_NONE;
	u32 mtu = READ_ONCE(link->route.mtu);

	if (READ_ONCE(link->small)) {
		why = HORNET_FRAGMENTING_PROBE;
		mtu = min_not_zero(mtu, (u32)HORNET_SMALL_MTU);
	} else if (READ_ONCE(link->route.fragmented)) {
		why = HORNET_FRAGMENTING_ROUTE;
	}
	return nla_put_u32(skb, HORNET_A_LINK_MTU, mtu) ||
	       nla_put_u32(skb, HORNET_A_LINK_FRAGMENTING, why);
}

static int put_traffic(struct sk_buff *skb, struct hornet_link *link)
{
	u32 silence = hornet_link_silence(link);
	struct hornet_endpoint endpoint;
	unsigned long rx, tx;

	hornet_link_endpoint(link, &endpoint);
	hornet_link_cells(link, &rx, &tx);
	return nla_put_u32(skb, HORNET_A_LINK_ID, link->id) ||
	       hornet_nl_put_sockaddr(skb, HORNET_A_LINK_ENDPOINT, &endpoint.peer) ||
	       put_mtu(skb, link) ||
	       nla_put_u64_64bit(skb, HORNET_A_LINK_RX_CELLS, rx, HORNET_A_LINK_PAD) ||
	       nla_put_u64_64bit(skb, HORNET_A_LINK_TX_CELLS, tx, HORNET_A_LINK_PAD) ||
	       (silence != U32_MAX && nla_put_u32(skb, HORNET_A_LINK_SILENCE, silence));
}

static int fill_name(struct sk_buff *skb, void *object)
{
	const struct link_view *view = object;

	return nla_put(skb, HORNET_A_LINK_NODE_ID, HORNET_NODE_ID_LEN, view->link->node_id);
}

/* With the table's lock held. */
static int fill_link(struct sk_buff *skb, void *object)
{
	const struct link_view *view = object;
	struct hornet_link *link = view->link;

	if (fill_name(skb, object) ||
	    nla_put_u32(skb, HORNET_A_LINK_STATE, hornet_link_state(link)) ||
	    (hornet_may_reveal(view->node) && put_traffic(skb, link)))
		return -EMSGSIZE;
	for (unsigned int slot = 0; slot < HORNET_LINK_KEYS; slot++)
		if (link->keys[slot] && put_key(skb, view, link->keys[slot]))
			return -EMSGSIZE;
	return 0;
}

int hornet_nl_link_get(struct hornet_node *node, struct genl_info *info)
{
	const u8 *node_id = nla_data(info->attrs[HORNET_A_LINK_NODE_ID]);
	struct link_view view = { node };
	int err;

	mutex_lock(&node->links->lock);
	view.link = hornet_link_by_node_id(node->links, node_id);
	if (view.link)
		err = hornet_nl_reply(info, fill_link, &view);
	else
		err = hornet_nl_refuse(info, -ENOENT, "there is no link to this node");
	mutex_unlock(&node->links->lock);
	return err;
}

static bool has_key(const struct hornet_link *link)
{
	return memchr_inv(link->keys, 0, sizeof(link->keys));
}

/* A locked node's owner is told only whom it has itself given keys, so that it can revoke them. */
int hornet_nl_link_dump(struct hornet_node *node, struct sk_buff *skb, struct netlink_callback *cb)
{
	struct link_view view = { node };
	unsigned long id;
	int err = 0;

	mutex_lock(&node->links->lock);
	xa_for_each_start(&node->links->by_id, id, view.link, cb->args[0]) {
		if (hornet_may_reveal(node))
			err = hornet_nl_dump_one(skb, cb, fill_link, &view);
		else if (has_key(view.link))
			err = hornet_nl_dump_one(skb, cb, fill_name, &view);
		if (err)
			break;
		cb->args[0] = id + 1;
	}
	mutex_unlock(&node->links->lock);
	return err;
}

void hornet_notify_link(struct hornet_node *node, struct hornet_link *link)
{
	struct link_view view = { node, link };

	hornet_event(node, HORNET_EVENTS_NOTICES, HORNET_CMD_LINK_NTF, fill_link, &view);
}

struct request_view {
	const struct hornet_link *link;
	enum hornet_cause cause;
};

static int fill_request(struct sk_buff *skb, void *object)
{
	const struct request_view *view = object;

	return nla_put(skb, HORNET_A_LINK_NODE_ID, HORNET_NODE_ID_LEN, view->link->node_id) ||
	       nla_put_u32(skb, HORNET_A_LINK_CAUSE, view->cause);
}

void hornet_notify_link_request(struct hornet_node *node, const struct hornet_link *link,
				enum hornet_cause cause)
{
	struct request_view view = { link, cause };

	hornet_event(node, HORNET_EVENTS_REQUESTS, HORNET_CMD_LINK_REQUEST_NTF, fill_request,
		     &view);
}

struct handshake_view {
	const struct hornet_endpoint *endpoint;
	const u8 *bytes;
};

static int fill_handshake(struct sk_buff *skb, void *object)
{
	const struct handshake_view *view = object;

	return hornet_nl_put_sockaddr(skb, HORNET_A_LINK_ENDPOINT, &view->endpoint->peer) ||
	       hornet_nl_put_sockaddr(skb, HORNET_A_LINK_LOCAL, &view->endpoint->local) ||
	       nla_put(skb, HORNET_A_LINK_HANDSHAKE, HORNET_HANDSHAKE_LEN, view->bytes);
}

bool hornet_notify_handshake(struct hornet_node *node, const struct hornet_endpoint *endpoint,
			     const u8 *handshake)
{
	struct handshake_view view = { endpoint, handshake };

	return hornet_event(node, HORNET_EVENTS_HANDSHAKES, HORNET_CMD_HANDSHAKE_NTF,
			    fill_handshake, &view);
}

int hornet_nl_handshake_send(struct hornet_node *node, struct genl_info *info)
{
	const u8 *handshake = nla_data(info->attrs[HORNET_A_LINK_HANDSHAKE]);
	struct hornet_endpoint endpoint = {};
	int err;

	err = hornet_nl_read_sockaddr(info, HORNET_A_LINK_ENDPOINT, &endpoint.peer);
	if (!err && info->attrs[HORNET_A_LINK_LOCAL])
		err = hornet_nl_read_sockaddr(info, HORNET_A_LINK_LOCAL, &endpoint.local);
	if (err)
		return err;
	if (endpoint.local.family && endpoint.local.family != endpoint.peer.family)
		return hornet_nl_refuse(info, -EINVAL, "the two endpoints differ in family");
	if (!handshake[0] || handshake[0] > HORNET_PACKET_COOKIE)
		return hornet_nl_refuse(info, -EINVAL, "this is no handshake");

	err = hornet_link_send_handshake(node->links, &endpoint, handshake);
	return err ? hornet_nl_refuse(info, err, "the packet could not be sent") : 0;
}
