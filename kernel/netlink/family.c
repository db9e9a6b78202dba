// SPDX-License-Identifier: GPL-2.0
/* The table of commands, and the checks that all of them get. */
#include <linux/module.h>
#include <net/sock.h>

#include "netlink.h"

#define NODE(name)	BIT_ULL(HORNET_A_NODE_##name)
#define LINK(name)	BIT_ULL(HORNET_A_LINK_##name)
#define PEER(name)	BIT_ULL(HORNET_A_PEER_##name)
#define CIRCUIT(name)	BIT_ULL(HORNET_A_CIRCUIT_##name)

#define DEVICE(name)	BIT_ULL(HORNET_A_DEVICE_##name)
#define SESSION_KEYS	(SESSION(ID) | SESSION(EXPIRY) | SESSION(FIRST_HOP) | SESSION(TX_KEY) | \
			 SESSION(RX_KEY))
#define SESSION_ITEM	(SESSION(FLOW) | SESSION(EXPIRY) | SESSION(PAYLOAD_KEYS))
#define OTA_SECRETS	(OTA(TX_KEY) | OTA(RX_KEY) | OTA(ADDRESSES))

static_assert(HORNET_A_NODE_MAX < 64 && HORNET_A_SESSION_MAX < 64 && HORNET_A_OTA_MAX < 64);

struct command {
	hornet_command_t *run;
	hornet_dump_t *dump;
	unsigned int last_attr;
	u64 required, optional;
	u64 secret;
};

static const struct command commands[] = {
	[HORNET_CMD_NODE_GET] = { hornet_nl_node_get },
	[HORNET_CMD_NODE_SET] = {
		hornet_nl_node_set, NULL, HORNET_A_NODE_MAX,
		.optional = NODE(PORT) | NODE(LISTEN4) | NODE(LISTEN6) | NODE(RELAY) |
			    NODE(SERVER) | NODE(NODE_ID) | NODE(IDENTITY) | NODE(SERVE_UIDS) |
			    NODE(SERVE_GIDS) | NODE(CELL_RATE) | NODE(SETUP_RATE) |
			    NODE(MAX_LINKS) | NODE(LANES) | NODE(STREAMS) | NODE(CIRCUIT_PORT) |
			    NODE(MAX_CIRCUITS) | NODE(NEIGHBOUR_CIRCUITS) |
			    NODE(DEDICATED_CIRCUITS) | NODE(CIRCUIT_MEMORY) |
			    NODE(NEIGHBOUR_MEMORY) | NODE(CORE_RATE) | NODE(BANDWIDTH),
	},
	[HORNET_CMD_NODE_DEL] = { hornet_nl_node_del },
	[HORNET_CMD_CLOCK_SET] = {
		hornet_nl_clock_set, NULL, HORNET_A_NODE_MAX,
		.optional = NODE(PAD) | NODE(STEP) | NODE(ADVANCE) | NODE(CORRECTION),
	},
	[HORNET_CMD_SUBSCRIBE] = {
		hornet_nl_subscribe, NULL, HORNET_A_NODE_MAX, NODE(EVENTS), NODE(LISTENER),
	},
	[HORNET_CMD_COUNTER_GET] = { NULL, hornet_nl_counter_dump },
	[HORNET_CMD_KEY_SET] = {
		hornet_nl_key_set, NULL, HORNET_A_KEY_MAX, KEY(TYPE),
		KEY(ID) | KEY(SECRET) | KEY(LIFETIME) | KEY(FLOOR) | KEY(CEILING),
		.secret = KEY(SECRET),
	},
	[HORNET_CMD_KEY_DEL] = { hornet_nl_key_del, NULL, HORNET_A_KEY_MAX, KEY(TYPE) | KEY(ID) },
	[HORNET_CMD_KEY_GET] = { NULL, hornet_nl_key_dump },
	[HORNET_CMD_LINK_SET] = {
		hornet_nl_link_set, NULL, HORNET_A_LINK_MAX,
		LINK(NODE_ID) | LINK(LOCAL_INDEX) | LINK(REMOTE_INDEX) | LINK(TX_KEY) |
		LINK(RX_KEY),
		LINK(ENDPOINT) | LINK(LIFETIME) | LINK(SMALL),
		.secret = LINK(TX_KEY) | LINK(RX_KEY),
	},
	[HORNET_CMD_LINK_DEL] = { hornet_nl_link_del, NULL, HORNET_A_LINK_MAX, LINK(NODE_ID) },
	[HORNET_CMD_LINK_GET] = {
		hornet_nl_link_get, hornet_nl_link_dump, HORNET_A_LINK_MAX, LINK(NODE_ID),
	},
	[HORNET_CMD_HANDSHAKE_SEND] = {
		hornet_nl_handshake_send, NULL, HORNET_A_LINK_MAX,
		LINK(ENDPOINT) | LINK(HANDSHAKE), LINK(LOCAL),
	},
	[HORNET_CMD_FLOW_FAIL] = {
		hornet_nl_flow_fail, NULL, HORNET_A_SESSION_MAX, SESSION(FLOW) | SESSION(REASON),
	},
	[HORNET_CMD_REPLY_EXPECT] = {
		hornet_nl_reply_expect, NULL, HORNET_A_SESSION_MAX,
		SESSION(EXPECTED) | SESSION(FS_KEY) | SESSION(EXPIRY),
		.secret = SESSION(FS_KEY),
	},
	[HORNET_CMD_SETUP_SEND] = {
		hornet_nl_setup_send, NULL, HORNET_A_SESSION_MAX,
		SESSION(FIRST_HOP) | SESSION(CELL),
	},
	[HORNET_CMD_SESSION_NEW] = {
		hornet_nl_session_new, NULL, HORNET_A_SESSION_MAX,
		SESSION_KEYS | SESSION(FLOW) | SESSION(FORWARD_AHDR) | SESSION(BACKWARD_AHDR) |
		SESSION(FORWARD_LAYERS) | SESSION(BACKWARD_LAYERS),
		SESSION(FORWARD_PATH) | SESSION(BACKWARD_PATH) | SESSION(KNOWN) | SESSION(HANDLES) |
		SESSION(COOKIE) | SESSION(POINT_IDENTITY),
		.secret = SESSION(TX_KEY) | SESSION(RX_KEY) | SESSION(FORWARD_LAYERS) |
			  SESSION(BACKWARD_LAYERS),
	},
	[HORNET_CMD_SESSION_ACCEPT] = {
		hornet_nl_session_accept, NULL, HORNET_A_SESSION_MAX,
		SESSION_KEYS | SESSION(TOKEN) | SESSION(IDENTITY) | SESSION(PORT) |
		SESSION(PROTOCOL) | SESSION(SOCKET_TYPE),
		SESSION_HIDDEN,
		.secret = SESSION(TX_KEY) | SESSION(RX_KEY) | SESSION(FORWARD_LAYERS),
	},
	[HORNET_CMD_SESSION_GET] = { NULL, hornet_nl_session_dump },
	[HORNET_CMD_PEER_SET] = {
		hornet_nl_peer_set, NULL, HORNET_A_PEER_MAX, PEER(NODE_ID) | PEER(ENDPOINT),
	},
	[HORNET_CMD_PEER_DEL] = { hornet_nl_peer_del, NULL, HORNET_A_PEER_MAX, PEER(NODE_ID) },
	[HORNET_CMD_PEER_GET] = { NULL, hornet_nl_peer_dump },
	[HORNET_CMD_CIRCUIT_GET] = { NULL, hornet_nl_circuit_dump },
	[HORNET_CMD_CIRCUIT_DEL] = {
		hornet_nl_circuit_del, NULL, HORNET_A_CIRCUIT_MAX, CIRCUIT(ID),
	},
	[HORNET_CMD_TUNNEL_SET] = {
		hornet_nl_tunnel_set, NULL, HORNET_A_SESSION_MAX, SESSION(ID),
		SESSION(EXPIRY) | SESSION(BACKWARD_LAYERS) | SESSION(TAG) | SESSION(ECHO) |
		SESSION(WORK_BITS),
		.secret = SESSION(BACKWARD_LAYERS),
	},
	[HORNET_CMD_TUNNEL_DEL] = { hornet_nl_tunnel_del, NULL, HORNET_A_SESSION_MAX, SESSION(ID) },
	[HORNET_CMD_CELL_SEND] = {
		hornet_nl_cell_send, NULL, HORNET_A_SESSION_MAX, SESSION(FIRST_HOP) | SESSION(CELL),
	},
	[HORNET_CMD_SESSION_JOIN] = {
		hornet_nl_session_join, NULL, HORNET_A_SESSION_MAX,
		SESSION(ID) | SESSION(FIRST_HOP) | SESSION(FORWARD_AHDR) | SESSION(FORWARD_LAYERS),
		SESSION(FORWARD_PATH),
		.secret = SESSION(FORWARD_LAYERS),
	},
	[HORNET_CMD_SERVICE_SET] = {
		hornet_nl_service_set, NULL, HORNET_A_SESSION_MAX, SESSION(IDENTITY),
		SESSION(UID) | SESSION(NOTES),
	},
	[HORNET_CMD_SERVICE_DEL] = {
		hornet_nl_service_del, NULL, HORNET_A_SESSION_MAX, SESSION(IDENTITY),
	},
	[HORNET_CMD_SERVICE_GET] = { NULL, hornet_nl_service_dump },
	[HORNET_CMD_DEVICE_GET] = {
		hornet_nl_device_get, hornet_nl_device_dump, HORNET_A_DEVICE_MAX, DEVICE(ID),
	},
	[HORNET_CMD_DEVICE_SET] = {
		hornet_nl_device_set, NULL, HORNET_A_DEVICE_MAX, DEVICE(ID),
		DEVICE(POOL) | DEVICE(POOL_LENGTH) | DEVICE(PATHS) | DEVICE(POLICY),
	},
	[HORNET_CMD_DEVICE_SERVE] = {
		hornet_nl_device_serve, NULL, HORNET_A_DEVICE_MAX,
		DEVICE(ID) | DEVICE(IDENTITY) | DEVICE(HOST),
	},
	[HORNET_CMD_DEVICE_MAP] = {
		hornet_nl_device_map, NULL, HORNET_A_DEVICE_MAX, DEVICE(ID) | DEVICE(IDENTITY),
	},
	[HORNET_CMD_EXIT_SET] = {
		hornet_nl_exit_set, NULL, HORNET_A_DEVICE_MAX, DEVICE(ID) | DEVICE(DESTINATION),
		DEVICE(IDENTITY) | DEVICE(POLICY),
	},
	[HORNET_CMD_HEADER_ADD] = {
		hornet_nl_header_add, NULL, HORNET_A_SESSION_MAX,
		SESSION_ITEM | SESSION(FIRST_HOP) | SESSION(PREFIX),
		.secret = SESSION(PAYLOAD_KEYS),
	},
	[HORNET_CMD_BLOCK_ADD] = {
		hornet_nl_block_add, NULL, HORNET_A_SESSION_MAX,
		SESSION_ITEM | SESSION(REPLY_BLOCK) | SESSION(EXPECTED),
		.secret = SESSION(PAYLOAD_KEYS) | SESSION(REPLY_BLOCK),
	},
	[HORNET_CMD_OTA_SET] = {
		hornet_nl_ota_set, NULL, HORNET_A_OTA_MAX,
		.optional = OTA(ROLES) | OTA(LOCATOR) | OTA(COVER) | OTA(ISSUER) | OTA(HOSTS) |
			    OTA(OUTSIDE) | OTA(TUNNEL) | OTA(ROUTER),
	},
	[HORNET_CMD_OTA_GET] = { hornet_nl_ota_get },
	[HORNET_CMD_OTA_SEND] = {
		hornet_nl_ota_send, NULL, HORNET_A_OTA_MAX, OTA(MESSAGE), OTA(HID),
	},
	[HORNET_CMD_OTA_CONNECT] = {
		hornet_nl_ota_connect, NULL, HORNET_A_OTA_MAX,
		OTA_SECRETS | OTA(FLOW), OTA(KNOWN) | OTA(PADDED),
		.secret = OTA_SECRETS,
	},
	[HORNET_CMD_OTA_ACCEPT] = {
		hornet_nl_ota_accept, NULL, HORNET_A_OTA_MAX,
		OTA_SECRETS | OTA(TOKEN) | OTA(IDENTITY) | OTA(PORT), OTA(PADDED) | OTA(CERTIFIED),
		.secret = OTA_SECRETS,
	},
	[HORNET_CMD_OTA_FLOW_GET] = { NULL, hornet_nl_ota_flow_dump },
	[HORNET_CMD_NODE_LOCK] = { hornet_nl_node_lock },
	[HORNET_CMD_SOCKET_GET] = { NULL, hornet_nl_socket_dump },
};

#define CMD(name)	HORNET_CMD_##name

/*
 * The commands and events that a locked node keeps for its owner, which are those
 * that hornetd cannot work without. But for node-get, any other is for nobody.
 */
static const u8 for_owner[] = {
	CMD(NODE_SET), CMD(NODE_DEL), CMD(NODE_NTF), CMD(CLOCK_SET), CMD(SUBSCRIBE),
	CMD(COUNTER_GET),
	CMD(KEY_SET), CMD(KEY_DEL), CMD(KEY_GET),
	CMD(LINK_SET), CMD(LINK_DEL), CMD(LINK_GET), CMD(LINK_REQUEST_NTF),
	CMD(HANDSHAKE_NTF), CMD(HANDSHAKE_SEND),
	CMD(FLOW_REQUEST_NTF), CMD(FLOW_FAIL), CMD(FLOW_FAIL_NTF), CMD(REPLY_EXPECT),
	CMD(REPLY_NTF), CMD(SETUP_SEND), CMD(SETUP_NTF), CMD(SESSION_NEW),
	CMD(SESSION_ACCEPT), CMD(HEADER_ADD), CMD(BLOCK_ADD),
	CMD(TUNNEL_SET), CMD(TUNNEL_DEL), CMD(INTRODUCTION_NTF), CMD(CELL_SEND),
	CMD(SESSION_JOIN), CMD(SERVICE_SET), CMD(SERVICE_DEL), CMD(SERVICE_GET),
	CMD(DEVICE_GET), CMD(DEVICE_SET), CMD(DEVICE_SERVE), CMD(DEVICE_MAP),
	CMD(EXIT_REQUEST_NTF), CMD(EXIT_SET),
	CMD(OTA_SET), CMD(OTA_GET), CMD(OTA_SEND), CMD(OTA_MESSAGE_NTF),
	CMD(OTA_CONNECT), CMD(OTA_ACCEPT),
};

bool hornet_nl_for_owner(u8 cmd)
{
	return memchr(for_owner, cmd, sizeof(for_owner));
}

/* With hornet_net.lock held. */
static int check_lock(const struct hornet_net *hn, const struct sk_buff *request, u8 cmd,
		      struct netlink_ext_ack *extack)
{
	if (!hn->locked || cmd == HORNET_CMD_NODE_GET)
		return 0;
	if (!hornet_nl_for_owner(cmd))
		NL_SET_ERR_MSG(extack, "the node is locked, and refuses this to everyone");
	else if (NETLINK_CB(request).sk != hn->owner)
		NL_SET_ERR_MSG(extack,
			       "the node is locked, and obeys only the daemon that locked it");
	else
		return 0;
	return -EACCES;
}

/* Who opened the socket counts, not who writes to it, so hornetd needs no capability. */
bool hornet_nl_privileged(const struct sk_buff *request)
{
	const struct socket *sock = NETLINK_CB(request).sk->sk_socket;

	return sock && sock->file && file_ns_capable(sock->file, &init_user_ns, CAP_NET_ADMIN);
}

const struct cred *hornet_nl_opener(const struct sk_buff *request)
{
	const struct socket *sock = NETLINK_CB(request).sk->sk_socket;

	return sock && sock->file ? sock->file->f_cred : NULL;
}

/* The two that are open to all decide for themselves what they show. */
static int check_privilege(const struct sk_buff *request, u8 cmd, struct netlink_ext_ack *extack)
{
	if (cmd == HORNET_CMD_NODE_GET || cmd == HORNET_CMD_SOCKET_GET ||
	    hornet_nl_privileged(request))
		return 0;
	NL_SET_ERR_MSG(extack, "the socket was not opened with CAP_NET_ADMIN on the host");
	return -EPERM;
}

static int no_node(struct netlink_ext_ack *extack)
{
	NL_SET_ERR_MSG(extack, "no node is running in this network namespace");
	return -ENETDOWN;
}

int hornet_nl_require(struct genl_info *info, u64 wanted)
{
	for (; wanted; wanted &= wanted - 1)
		if (GENL_REQ_ATTR_CHECK(info, __ffs64(wanted)))
			return hornet_nl_refuse(info, -EINVAL, "a required attribute is missing");
	return 0;
}

int hornet_nl_all_or_none(struct genl_info *info, u64 group)
{
	for (u64 left = group; left; left &= left - 1)
		if (info->attrs[__ffs64(left)])
			return hornet_nl_require(info, group);
	return 0;
}

int hornet_nl_read_array(struct genl_info *info, const struct nlattr *attr, void *items,
			 size_t room, size_t size, unsigned int *count)
{
	if (!attr)
		return 0;
	if (nla_len(attr) % size)
		return hornet_nl_refuse(info, -EINVAL, "the last item of a list is cut short");
	*count = nla_memcpy(items, attr, room) / size;
	return 0;
}

static int check_attributes(struct genl_info *info, const struct command *command)
{
	u64 allowed = command->required | command->optional;

	for (unsigned int type = 1; type <= command->last_attr; type++) {
		if (info->attrs[type] && !(allowed & BIT_ULL(type))) {
			NL_SET_ERR_MSG_ATTR(info->extack, info->attrs[type],
					    "the command does not take this attribute");
			return -EINVAL;
		}
	}
	return hornet_nl_require(info, command->required);
}

static bool needs_node(u8 cmd)
{
	return cmd != HORNET_CMD_NODE_GET && cmd != HORNET_CMD_NODE_SET &&
	       cmd != HORNET_CMD_NODE_LOCK && cmd != HORNET_CMD_SOCKET_GET;
}

static int run_command(struct sk_buff *skb, struct genl_info *info)
{
	struct hornet_net *hn = hornet_net(genl_info_net(info));
	u8 cmd = info->genlhdr->cmd;
	int err;

	err = check_privilege(skb, cmd, info->extack);
	if (!err)
		err = check_attributes(info, &commands[cmd]);
	if (err)
		return err;

	info->user_ptr[0] = skb;
	mutex_lock(&hn->lock);
	err = check_lock(hn, skb, cmd, info->extack);
	if (!err && !hn->node && needs_node(cmd))
		err = no_node(info->extack);
	err = err ?: commands[cmd].run(hn->node, info);
	mutex_unlock(&hn->lock);

	if (err == -ENOMEM && !info->extack->_msg)
		NL_SET_ERR_MSG(info->extack, "out of memory");
	return err;
}

static int doit(struct sk_buff *skb, struct genl_info *info)
{
	int err = run_command(skb, info);

	/* The request is about to be freed as it is, or quoted in an error. */
	for (u64 left = commands[info->genlhdr->cmd].secret; left; left &= left - 1) {
		struct nlattr *secret = info->attrs[__ffs64(left)];

		if (secret)
			memzero_explicit(nla_data(secret), nla_len(secret));
	}
	return err;
}

int hornet_nl_dump_table(struct xarray *table, struct sk_buff *skb, struct netlink_callback *cb,
			 bool (*shown)(const void *object), hornet_fill_t *fill)
{
	unsigned long id;
	void *object;

	xa_for_each_start(table, id, object, cb->args[0]) {
		if ((!shown || shown(object)) && hornet_nl_dump_one(skb, cb, fill, object))
			return -EMSGSIZE;
		cb->args[0] = id + 1;
	}
	return 0;
}

static u8 dump_command(const struct netlink_callback *cb)
{
	return ((const struct genlmsghdr *)nlmsg_data(cb->nlh))->cmd;
}

/* A dump resumes from a number in cb->args[0], so it ends however the tables change. */
static int dumpit(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct hornet_net *hn = hornet_net(sock_net(cb->skb->sk));
	int err;

	/* Here and not in a start callback, whose extack older kernels lose. */
	err = check_privilege(cb->skb, dump_command(cb), cb->extack);
	if (err)
		return err;

	mutex_lock(&hn->lock);
	err = check_lock(hn, cb->skb, dump_command(cb), cb->extack);
	if (!err && !hn->node && needs_node(dump_command(cb)))
		err = no_node(cb->extack);
	err = err ?: commands[dump_command(cb)].dump(hn->node, skb, cb);
	mutex_unlock(&hn->lock);
	return err == -EMSGSIZE && skb->len ? skb->len : err;
}

int hornet_nl_dump_one(struct sk_buff *skb, struct netlink_callback *cb, hornet_fill_t *fill,
		       void *object)
{
	void *header = genlmsg_put(skb, NETLINK_CB(cb->skb).portid, cb->nlh->nlmsg_seq,
				   &hornet_genl_family, NLM_F_MULTI, dump_command(cb));

	if (!header || fill(skb, object)) {
		genlmsg_cancel(skb, header);
		return -EMSGSIZE;
	}
	genlmsg_end(skb, header);
	return 0;
}

int hornet_nl_reply(struct genl_info *info, hornet_fill_t *fill, void *object)
{
	struct sk_buff *skb = genlmsg_new(GENLMSG_DEFAULT_SIZE, GFP_KERNEL);
	void *header;

	if (!skb)
		return -ENOMEM;
	header = genlmsg_put_reply(skb, info, &hornet_genl_family, 0, info->genlhdr->cmd);
	if (WARN_ON_ONCE(!header || fill(skb, object))) {
		nlmsg_free(skb);
		return -EMSGSIZE;
	}
	genlmsg_end(skb, header);
	return genlmsg_reply(skb, info);
}

#define DO(name)	.cmd = HORNET_CMD_##name, .doit = doit
#define DUMP		.dumpit = dumpit
#define TAKES(set)	.policy = hornet_##set##_policy, \
			.maxattr = ARRAY_SIZE(hornet_##set##_policy) - 1

static const struct genl_ops operations[] = {
	{ DO(NODE_GET) },
	{ DO(NODE_SET), TAKES(node) },
	{ DO(NODE_DEL) },
	{ DO(CLOCK_SET), TAKES(node) },
	{ DO(SUBSCRIBE), TAKES(node) },
	{ .cmd = HORNET_CMD_COUNTER_GET, DUMP },
	{ DO(KEY_SET), TAKES(key) },
	{ DO(KEY_DEL), TAKES(key) },
	{ .cmd = HORNET_CMD_KEY_GET, DUMP },
	{ DO(LINK_SET), TAKES(link) },
	{ DO(LINK_DEL), TAKES(link) },
	{ DO(LINK_GET), TAKES(link), DUMP },
	{ DO(HANDSHAKE_SEND), TAKES(link) },
	{ DO(FLOW_FAIL), TAKES(session) },
	{ DO(REPLY_EXPECT), TAKES(session) },
	{ DO(SETUP_SEND), TAKES(session) },
	{ DO(SESSION_NEW), TAKES(session) },
	{ DO(SESSION_ACCEPT), TAKES(session) },
	{ .cmd = HORNET_CMD_SESSION_GET, DUMP },
	{ DO(PEER_SET), TAKES(peer) },
	{ DO(PEER_DEL), TAKES(peer) },
	{ .cmd = HORNET_CMD_PEER_GET, DUMP },
	{ .cmd = HORNET_CMD_CIRCUIT_GET, DUMP },
	{ DO(CIRCUIT_DEL), TAKES(circuit) },
	{ DO(TUNNEL_SET), TAKES(session) },
	{ DO(TUNNEL_DEL), TAKES(session) },
	{ DO(CELL_SEND), TAKES(session) },
	{ DO(SESSION_JOIN), TAKES(session) },
	{ DO(SERVICE_SET), TAKES(session) },
	{ DO(SERVICE_DEL), TAKES(session) },
	{ .cmd = HORNET_CMD_SERVICE_GET, DUMP },
	{ DO(DEVICE_GET), TAKES(device), DUMP },
	{ DO(DEVICE_SET), TAKES(device) },
	{ DO(DEVICE_SERVE), TAKES(device) },
	{ DO(DEVICE_MAP), TAKES(device) },
	{ DO(EXIT_SET), TAKES(device) },
	{ DO(HEADER_ADD), TAKES(session) },
	{ DO(BLOCK_ADD), TAKES(session) },
	{ DO(OTA_SET), TAKES(ota) },
	{ DO(OTA_GET) },
	{ DO(OTA_SEND), TAKES(ota) },
	{ DO(OTA_CONNECT), TAKES(ota) },
	{ DO(OTA_ACCEPT), TAKES(ota) },
	{ .cmd = HORNET_CMD_OTA_FLOW_GET, DUMP },
	{ DO(NODE_LOCK) },
	{ .cmd = HORNET_CMD_SOCKET_GET, DUMP },
};

struct genl_family hornet_genl_family __ro_after_init = {
	.name = HORNET_FAMILY_NAME,
	.version = HORNET_FAMILY_VERSION,
	.netnsok = true,
	.parallel_ops = true,
	.module = THIS_MODULE,
	.ops = operations,
	.n_ops = ARRAY_SIZE(operations),
};

int __init hornet_netlink_register(void)
{
	int err = netlink_register_notifier(&hornet_owner_notifier);

	if (err)
		return err;
	err = genl_register_family(&hornet_genl_family);
	if (err)
		netlink_unregister_notifier(&hornet_owner_notifier);
	return err;
}

void hornet_netlink_unregister(void)
{
	genl_unregister_family(&hornet_genl_family);
	netlink_unregister_notifier(&hornet_owner_notifier);
}
