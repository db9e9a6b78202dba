// SPDX-License-Identifier: GPL-2.0
/* The commands by which hornetd sets sessions up. */
#include "circuit/stream.h"
#include "netlink.h"

#define PATH_POLICY	{ .type = NLA_BINARY, .len = HORNET_MAX_RELAYS * HORNET_ADDR_LEN }
#define LAYERS_POLICY(least) \
	NLA_POLICY_RANGE(NLA_BINARY, (least) * HORNET_KEY_LEN, HORNET_MAX_HOPS * HORNET_KEY_LEN)

const struct nla_policy hornet_session_policy[HORNET_A_SESSION_MAX + 1] = {
	[HORNET_A_SESSION_ID] = { .type = NLA_U32 },
	[HORNET_A_SESSION_FLOW] = { .type = NLA_U32 },
	[HORNET_A_SESSION_TOKEN] = NLA_POLICY_EXACT_LEN(HORNET_TOKEN_LEN),
	[HORNET_A_SESSION_IDENTITY] = NLA_POLICY_EXACT_LEN(HORNET_ADDR_LEN),
	[HORNET_A_SESSION_PORT] = { .type = NLA_U16 },
	[HORNET_A_SESSION_PROTOCOL] = { .type = NLA_U8 },
	[HORNET_A_SESSION_SOCKET_TYPE] = { .type = NLA_U8 },
	[HORNET_A_SESSION_REASON] = { .type = NLA_U32 },
	[HORNET_A_SESSION_FORWARD_PATH] = PATH_POLICY,
	[HORNET_A_SESSION_BACKWARD_PATH] = PATH_POLICY,
	[HORNET_A_SESSION_EXPIRY] = { .type = NLA_U32 },
	[HORNET_A_SESSION_FIRST_HOP] = NLA_POLICY_EXACT_LEN(HORNET_NODE_ID_LEN),
	[HORNET_A_SESSION_TX_KEY] = NLA_POLICY_EXACT_LEN(HORNET_KEY_LEN),
	[HORNET_A_SESSION_RX_KEY] = NLA_POLICY_EXACT_LEN(HORNET_KEY_LEN),
	[HORNET_A_SESSION_FORWARD_AHDR] = NLA_POLICY_EXACT_LEN(sizeof(struct hornet_ahdr)),
	[HORNET_A_SESSION_BACKWARD_AHDR] = NLA_POLICY_EXACT_LEN(sizeof(struct hornet_ahdr)),
	[HORNET_A_SESSION_FORWARD_LAYERS] = LAYERS_POLICY(2),
	[HORNET_A_SESSION_BACKWARD_LAYERS] = LAYERS_POLICY(2),
	[HORNET_A_SESSION_KNOWN] = { .type = NLA_FLAG },
	[HORNET_A_SESSION_CELL] = NLA_POLICY_EXACT_LEN(HORNET_CELL_LEN),
	[HORNET_A_SESSION_EXPECTED] = NLA_POLICY_EXACT_LEN(sizeof(struct hornet_setup_prefix)),
	[HORNET_A_SESSION_FS_KEY] = NLA_POLICY_EXACT_LEN(HORNET_KEY_LEN),
	[HORNET_A_SESSION_UID] = { .type = NLA_U32 },
	[HORNET_A_SESSION_TAG] = NLA_POLICY_EXACT_LEN(HORNET_TAG_LEN),
	[HORNET_A_SESSION_TUNNEL] = { .type = NLA_U32 },
	[HORNET_A_SESSION_HANDLES] = NLA_POLICY_EXACT_LEN(2 * HORNET_HANDLE_LEN),
	[HORNET_A_SESSION_COOKIE] = NLA_POLICY_EXACT_LEN(HORNET_COOKIE_LEN),
	[HORNET_A_SESSION_ECHO] = NLA_POLICY_EXACT_LEN(HORNET_HANDLE_LEN),
	[HORNET_A_SESSION_WORK_BITS] = NLA_POLICY_MAX(NLA_U8, HORNET_WORK_BITS_MAX),
	[HORNET_A_SESSION_NOTES] = { .type = NLA_BINARY, .len = HORNET_NOTES_LEN },
	[HORNET_A_SESSION_POINT_IDENTITY] = NLA_POLICY_EXACT_LEN(HORNET_ADDR_LEN),
	[HORNET_A_SESSION_PREFIX] = NLA_POLICY_EXACT_LEN(sizeof(struct hornet_setup_prefix)),
	[HORNET_A_SESSION_REPLY_BLOCK] = NLA_POLICY_EXACT_LEN(sizeof(struct hornet_reply_block)),
	[HORNET_A_SESSION_PAYLOAD_KEYS] = LAYERS_POLICY(1),
};

#define ATTR(name)	(info->attrs[HORNET_A_SESSION_##name])

struct hornet_flow *hornet_nl_requesting_flow(struct hornet_node *node, struct genl_info *info)
{
	struct hornet_flow *flow = xa_load(&node->flows->by_id, nla_get_u32(ATTR(FLOW)));

	/* A stream whose circuit is on its way has no request, for now. */
	if (flow && flow->source && !flow->local && !flow->opening)
		return flow;
	return ERR_PTR(hornet_nl_refuse(info, -ENOENT, "the flow has ended"));
}

int hornet_nl_flow_fail(struct hornet_node *node, struct genl_info *info)
{
	u32 reason = nla_get_u32(ATTR(REASON));
	struct hornet_flow *flow;

	if (!hornet_reason_errno(reason))
		return hornet_nl_refuse(info, -EINVAL, "there is no such reason");

	mutex_lock(&node->flows->lock);
	flow = hornet_nl_requesting_flow(node, info);
	if (!IS_ERR(flow))
		hornet_flow_refuse(flow, reason);
	mutex_unlock(&node->flows->lock);
	return PTR_ERR_OR_ZERO(flow);
}

int hornet_nl_check_expiry(struct hornet_node *node, struct genl_info *info)
{
	struct hornet_action action = { .role = HORNET_ROLE_DELIVER };

	if (hornet_check_hop(action, 0, nla_get_u32(ATTR(EXPIRY)), hornet_time(&node->clock)))
		return hornet_nl_refuse(info, -ERANGE, "the node's clock refuses the expiry");
	return 0;
}

struct minted {
	u32 id;
	struct hornet_sealed_fs fs;
};

static int fill_minted(struct sk_buff *skb, void *object)
{
	const struct minted *minted = object;

	return nla_put_u32(skb, HORNET_A_SESSION_ID, minted->id) ||
	       nla_put(skb, HORNET_A_SESSION_FS, sizeof(minted->fs), &minted->fs);
}

int hornet_nl_reply_expect(struct hornet_node *node, struct genl_info *info)
{
	struct minted minted = { .id = hornet_session_id(node) };
	struct hornet_fs fs = {
		.id = cpu_to_be32(minted.id),
		.expiry = cpu_to_be32(nla_get_u32(ATTR(EXPIRY))),
		.action.role = HORNET_ROLE_DELIVER,
	};
	int err;

	err = hornet_nl_check_expiry(node, info) ?:
	      hornet_reply_expect(&node->flows->replies, nla_data(ATTR(EXPECTED)), minted.id);
	if (err == -ENOBUFS)
		return hornet_nl_refuse(info, err, "4096 replies are expected already");
	if (err == -EEXIST)
		return hornet_nl_refuse(info, err, "this reply is expected already");
	if (err)
		return err;

	nla_memcpy(fs.key, ATTR(FS_KEY), sizeof(fs.key));
	hornet_keys_mint(node->keys, &fs, &minted.fs);
	memzero_explicit(&fs, sizeof(fs));
	return hornet_nl_reply(info, fill_minted, &minted);
}

static int send_cell(struct hornet_node *node, struct genl_info *info, enum hornet_cell_type type)
{
	const union hornet_cell *cell = nla_data(ATTR(CELL));
	struct sk_buff *skb;
	int err;
	u32 id;

	if (cell->chdr.type != type || !hornet_chdr_valid(&cell->chdr))
		return type == HORNET_CELL_SETUP ?
		       hornet_nl_refuse(info, -EINVAL, "this is no setup cell") :
		       hornet_nl_refuse(info, -EINVAL, "this is no data cell");
	err = hornet_link_name(node->links, nla_data(ATTR(FIRST_HOP)), &id);
	if (err == -ENOSPC)
		return hornet_nl_refuse(info, err, "the node has max-links links already");
	skb = err ? NULL : hornet_cell_alloc(GFP_KERNEL);
	if (!skb)
		return err ?: -ENOMEM;

	*hornet_cell(skb) = *cell;
	hornet_link_send_to(node->links, id, skb);
	return 0;
}

int hornet_nl_setup_send(struct hornet_node *node, struct genl_info *info)
{
	return send_cell(node, info, HORNET_CELL_SETUP);
}

int hornet_nl_cell_send(struct hornet_node *node, struct genl_info *info)
{
	return send_cell(node, info, HORNET_CELL_DATA);
}

int hornet_nl_read_layers(struct genl_info *info, const struct nlattr *attr,
			  struct hornet_layers *layers)
{
	return hornet_nl_read_array(info, attr, layers->keys, sizeof(layers->keys), HORNET_KEY_LEN,
				    &layers->count);
}

static int read_path(struct genl_info *info, const struct nlattr *attr, struct hornet_relays *path)
{
	return hornet_nl_read_array(info, attr, path->identities, sizeof(path->identities),
				    HORNET_ADDR_LEN, &path->count);
}

static int read_routes(struct genl_info *info, struct hornet_session *session)
{
	struct hornet_source *source = session->source;

	nla_memcpy(&session->ahdr, ATTR(FORWARD_AHDR), sizeof(session->ahdr));
	if (ATTR(BACKWARD_AHDR))
		nla_memcpy(&source->backward_ahdr, ATTR(BACKWARD_AHDR),
			   sizeof(source->backward_ahdr));
	if (ATTR(POINT_IDENTITY))
		nla_memcpy(source->point, ATTR(POINT_IDENTITY), sizeof(source->point));
	return hornet_nl_read_layers(info, ATTR(FORWARD_LAYERS), &source->forward) ?:
	       hornet_nl_read_layers(info, ATTR(BACKWARD_LAYERS), &source->backward) ?:
	       read_path(info, ATTR(FORWARD_PATH), &source->forward_path) ?:
	       read_path(info, ATTR(BACKWARD_PATH), &source->backward_path);
}

static struct hornet_session *read_session(struct hornet_node *node, struct genl_info *info,
					   bool source)
{
	const u8 *handles = ATTR(HANDLES) ? nla_data(ATTR(HANDLES)) : NULL;
	int err = hornet_nl_check_expiry(node, info);
	struct hornet_session *session;

	session = err ? NULL : hornet_session_alloc(source, handles);
	if (!session)
		return ERR_PTR(err ?: -ENOMEM);
	session->id = nla_get_u32(ATTR(ID));
	session->expiry = nla_get_u32(ATTR(EXPIRY));
	nla_memcpy(session->tx_key, ATTR(TX_KEY), sizeof(session->tx_key));
	nla_memcpy(session->rx_key, ATTR(RX_KEY), sizeof(session->rx_key));
	if (handles) {
		session->tunnel_id = source ? session->id : nla_get_u32(ATTR(TUNNEL));
		memcpy(session->tx_handle, handles, HORNET_HANDLE_LEN);
		memcpy(session->rx_handle, handles + HORNET_HANDLE_LEN, HORNET_HANDLE_LEN);
	}
	err = source || handles ? read_routes(info, session) : 0;
	if (!err)
		return session;
	kfree_sensitive(session);
	return ERR_PTR(err);
}

static const u8 *cookie_of(const struct genl_info *info)
{
	return ATTR(COOKIE) ? nla_data(ATTR(COOKIE)) : NULL;
}

/* Give a refusal its explanation. Free @session, unless a flow has @kept it. */
static int finish(struct genl_info *info, struct hornet_session *session, int err, bool kept)
{
	if (err == -EEXIST)
		NL_SET_ERR_MSG(info->extack, "a session has this id or handle already");
	else if (err == -ENOBUFS)
		NL_SET_ERR_MSG(info->extack, "the node has too many flows, circuits or links");
	else if (err == -ECONNREFUSED)
		NL_SET_ERR_MSG(info->extack, "no socket serves this identity and port");
	if (err || !kept)
		kfree_sensitive(session);
	return err;
}

int hornet_nl_session_new(struct hornet_node *node, struct genl_info *info)
{
	struct hornet_session *session = read_session(node, info, true);
	struct hornet_flow *flow;
	bool stream;
	int err;

	if (IS_ERR(session))
		return PTR_ERR(session);

	mutex_lock(&node->flows->lock);
	flow = hornet_nl_requesting_flow(node, info);
	stream = !IS_ERR(flow) && flow->stream;
	if (!IS_ERR(flow) && (stream ? ATTR(HANDLES) : ATTR(COOKIE)))
		err = hornet_nl_refuse(info, -EINVAL, "this is for the other type of socket");
	else if (!IS_ERR(flow) && flow->wishes.paths == HORNET_PATHS_PACKET &&
		 (flow->core || !session->hidden))
		err = hornet_nl_refuse(info, -EINVAL, "this flow takes a path for each packet");
	else if (!IS_ERR(flow) && flow->ota)
		err = hornet_nl_refuse(info, -EINVAL, "this flow takes one-time addresses");
	else if (stream)
		err = hornet_stream_dial(flow, session, nla_data(ATTR(FIRST_HOP)), cookie_of(info));
	else
		err = PTR_ERR_OR_ZERO(flow) ?:
		      hornet_session_add(flow, session, nla_data(ATTR(FIRST_HOP)), !!ATTR(KNOWN));
	mutex_unlock(&node->flows->lock);
	return finish(info, session, err, !stream);
}

struct accepted {
	u32 flow;
	bool known;
};

static int fill_accepted(struct sk_buff *skb, void *object)
{
	const struct accepted *accepted = object;

	return nla_put_u32(skb, HORNET_A_SESSION_FLOW, accepted->flow) ||
	       (accepted->known && nla_put_flag(skb, HORNET_A_SESSION_KNOWN));
}

/* With hornet_flows.lock held. */
static int accept_datagrams(struct hornet_node *node, struct genl_info *info,
			    struct hornet_session *session, struct accepted *accepted)
{
	struct hornet_caller caller = {
		.token = nla_data(ATTR(TOKEN)),
		.identity = nla_data(ATTR(IDENTITY)),
		.port = nla_get_u16(ATTR(PORT)),
		.hidden = session->hidden,
		.packets = nla_get_u8(ATTR(SOCKET_TYPE)) == SOCK_RAW,
		.sprayed = nla_get_u8(ATTR(PROTOCOL)) == HORNET_PROTO_CORE,
	};
	struct hornet_flow *flow = hornet_flow_accept(node->flows, &caller);

	if (IS_ERR(flow))
		return PTR_ERR(flow);
	/*
	 * Only a body shows that the source heard of this flow's start. If the
	 * reply that said so was lost, the next one must say it again.
	 */
	spin_lock_bh(&flow->lock);
	*accepted = (struct accepted) { flow->id, flow->rx_next };
	spin_unlock_bh(&flow->lock);
	return hornet_session_add(flow, session, nla_data(ATTR(FIRST_HOP)), accepted->known);
}

/* With hornet_flows.lock held. */
static int accept_stream(struct hornet_node *node, struct genl_info *info,
			 const struct hornet_session *session)
{
	struct hornet_address address = {
		.hidden = session->hidden,
		.port = nla_get_u16(ATTR(PORT)),
	};

	nla_memcpy(address.identity, ATTR(IDENTITY), sizeof(address.identity));
	return hornet_stream_expect(node, session, &address, cookie_of(info));
}

int hornet_nl_session_accept(struct hornet_node *node, struct genl_info *info)
{
	u8 protocol = nla_get_u8(ATTR(PROTOCOL)), type = nla_get_u8(ATTR(SOCKET_TYPE));
	struct hornet_session *session;
	struct accepted accepted = {};
	int err;

	if ((protocol != HORNET_PROTO_ONION &&
	     (protocol != HORNET_PROTO_CORE || type == SOCK_STREAM)) ||
	    (type != SOCK_DGRAM && type != SOCK_STREAM && type != SOCK_RAW))
		return hornet_nl_refuse(info, -EPROTONOSUPPORT,
					"only datagrams, streams and IP packets are supported");
	err = hornet_nl_all_or_none(info, SESSION_HIDDEN);
	session = err ? ERR_PTR(err) : read_session(node, info, false);
	if (IS_ERR(session))
		return PTR_ERR(session);

	mutex_lock(&node->flows->lock);
	if (type == SOCK_STREAM)
		err = accept_stream(node, info, session);
	else
		err = accept_datagrams(node, info, session, &accepted);
	mutex_unlock(&node->flows->lock);
	return finish(info, session, err, type != SOCK_STREAM) ?:
	       hornet_nl_reply(info, fill_accepted, &accepted);
}

int hornet_nl_session_join(struct hornet_node *node, struct genl_info *info)
{
	struct hornet_session *session = hornet_session_alloc(true, false);
	int err;

	if (!session)
		return -ENOMEM;
	session->id = nla_get_u32(ATTR(ID));
	err = read_routes(info, session) ?:
	      hornet_ticket_join(node->circuits, session, nla_data(ATTR(FIRST_HOP)));
	if (err == -ENOENT)
		NL_SET_ERR_MSG(info->extack, "no stream with this id waits for its circuit");
	return finish(info, session, err, false);
}
