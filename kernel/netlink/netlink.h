/* SPDX-License-Identifier: GPL-2.0 */
/* The generic netlink family, which uapi/hornet.yaml specifies. */
#ifndef HORNET_NETLINK_H
#define HORNET_NETLINK_H

#include <net/genetlink.h>

#include "socket/flow.h"

extern struct genl_family hornet_genl_family;

/* family.c */
int hornet_netlink_register(void);
void hornet_netlink_unregister(void);
bool hornet_nl_privileged(const struct sk_buff *request);
/* Who opened the socket that @request came from, or NULL if the kernel did. */
const struct cred *hornet_nl_opener(const struct sk_buff *request);
/* Whether a locked node sends this event. */
bool hornet_nl_for_owner(u8 cmd);
/* Refuse a request that lacks one of the attributes in the mask @wanted. */
int hornet_nl_require(struct genl_info *info, u64 wanted);
int hornet_nl_all_or_none(struct genl_info *info, u64 group);

/* Copy an attribute, if it is there, that is an array of @size-byte items. */
int hornet_nl_read_array(struct genl_info *info, const struct nlattr *attr, void *items,
			 size_t room, size_t size, unsigned int *count);

/* Adds a message's attributes. Not zero if they do not fit. */
typedef int hornet_fill_t(struct sk_buff *skb, void *object);

int hornet_nl_reply(struct genl_info *info, hornet_fill_t *fill, void *object);
/* Add one object to a dump. */
int hornet_nl_dump_one(struct sk_buff *skb, struct netlink_callback *cb, hornet_fill_t *fill,
		       void *object);

/* Add those of @table that are @shown, or without that all. Their indices are below 2^31. */
int hornet_nl_dump_table(struct xarray *table, struct sk_buff *skb, struct netlink_callback *cb,
			 bool (*shown)(const void *object), hornet_fill_t *fill);

static inline struct sk_buff *hornet_nl_request(const struct genl_info *info)
{
	return info->user_ptr[0];
}

#define hornet_nl_refuse(info, err, text) ({ NL_SET_ERR_MSG((info)->extack, text); (err); })
#define hornet_nl_refuse_locked(info, why) \
	hornet_nl_refuse(info, -EACCES, "the node is locked, and " why)

/* lock.c */
extern struct notifier_block hornet_owner_notifier;

/* event.c */
int hornet_events_create(struct hornet_node *node);
void hornet_events_destroy(struct hornet_node *node);
void hornet_events_tick(struct hornet_node *node);
void hornet_events_clear(struct hornet_node *node);
bool hornet_events_wanted(struct hornet_node *node, u32 class);
/* In any context. True if someone got it. */
bool hornet_event(struct hornet_node *node, u32 class, u8 cmd, hornet_fill_t *fill, void *object);
/* Likewise, for one that needs @extra bytes beyond what a cell and a few attributes take. */
bool hornet_event_large(struct hornet_node *node, u32 class, u8 cmd, size_t extra,
			hornet_fill_t *fill, void *object);

/*
 * Commands and dumps run with hornet_net.lock held, and but for node-get,
 * node-set, node-lock and socket-get only with a node.
 */
typedef int hornet_command_t(struct hornet_node *node, struct genl_info *info);
typedef int hornet_dump_t(struct hornet_node *node, struct sk_buff *skb,
			  struct netlink_callback *cb);

hornet_command_t hornet_nl_subscribe, hornet_nl_node_lock;

/* node.c */
extern const struct nla_policy hornet_node_policy[HORNET_A_NODE_MAX + 1];
hornet_command_t hornet_nl_node_get, hornet_nl_node_set, hornet_nl_node_del, hornet_nl_clock_set;
hornet_dump_t hornet_nl_counter_dump;
void hornet_notify_node(struct hornet_node *node);

/* key.c */
#define KEY(name)	BIT_ULL(HORNET_A_KEY_##name)

extern const struct nla_policy hornet_key_policy[HORNET_A_KEY_MAX + 1];
hornet_command_t hornet_nl_key_set, hornet_nl_key_del;
hornet_dump_t hornet_nl_key_dump;

/* link.c */
#define HORNET_ENDPOINT_POLICY	NLA_POLICY_MIN_LEN(sizeof(struct sockaddr_in))

int hornet_nl_read_sockaddr(struct genl_info *info, int type, union hornet_sockaddr *addr);
int hornet_nl_put_sockaddr(struct sk_buff *skb, int type, const union hornet_sockaddr *addr);
extern const struct nla_policy hornet_link_policy[HORNET_A_LINK_MAX + 1];
hornet_command_t hornet_nl_link_set, hornet_nl_link_del, hornet_nl_link_get;
hornet_command_t hornet_nl_handshake_send;
hornet_dump_t hornet_nl_link_dump;
bool hornet_notify_handshake(struct hornet_node *node, const struct hornet_endpoint *endpoint,
			     const u8 *handshake);
void hornet_notify_link_request(struct hornet_node *node, const struct hornet_link *link,
				enum hornet_cause cause);
void hornet_notify_link(struct hornet_node *node, struct hornet_link *link);

/* session.c */
#define SESSION(name)	BIT_ULL(HORNET_A_SESSION_##name)
/* What a hidden service adds to session-accept. */
#define SESSION_HIDDEN	(SESSION(HANDLES) | SESSION(TUNNEL) | SESSION(COOKIE) | \
			 SESSION(FORWARD_AHDR) | SESSION(BACKWARD_AHDR) | SESSION(FORWARD_LAYERS))

extern const struct nla_policy hornet_session_policy[HORNET_A_SESSION_MAX + 1];
hornet_command_t hornet_nl_flow_fail, hornet_nl_reply_expect, hornet_nl_setup_send;
hornet_command_t hornet_nl_session_new, hornet_nl_session_accept, hornet_nl_session_join;
hornet_command_t hornet_nl_cell_send;
/* With hornet_flows.lock held. */
struct hornet_flow *hornet_nl_requesting_flow(struct hornet_node *node, struct genl_info *info);
int hornet_nl_check_expiry(struct hornet_node *node, struct genl_info *info);
int hornet_nl_read_layers(struct genl_info *info, const struct nlattr *attr,
			  struct hornet_layers *layers);

/* core.c */
hornet_command_t hornet_nl_header_add, hornet_nl_block_add;
/* With the flow's lock held. */
int hornet_nl_put_wanted(struct sk_buff *skb, const struct hornet_flow *flow);

/* service.c */
hornet_command_t hornet_nl_tunnel_set, hornet_nl_tunnel_del;
hornet_command_t hornet_nl_service_set, hornet_nl_service_del;
hornet_dump_t hornet_nl_service_dump;
bool hornet_notify_introduction(struct hornet_node *node, u32 tunnel,
				const struct hornet_inner *inner);

/* circuit.c */
extern const struct nla_policy hornet_peer_policy[HORNET_A_PEER_MAX + 1];
extern const struct nla_policy hornet_circuit_policy[HORNET_A_CIRCUIT_MAX + 1];
hornet_command_t hornet_nl_peer_set, hornet_nl_peer_del, hornet_nl_circuit_del;
hornet_dump_t hornet_nl_peer_dump, hornet_nl_circuit_dump;

/* device.c */
extern const struct nla_policy hornet_device_policy[HORNET_A_DEVICE_MAX + 1];
hornet_command_t hornet_nl_device_get, hornet_nl_device_set, hornet_nl_device_serve;
hornet_command_t hornet_nl_device_map, hornet_nl_exit_set;
hornet_dump_t hornet_nl_device_dump;
extern const struct hornet_device_link_ops hornet_device_link_ops;

/* ota.c */
#define OTA(name)	BIT_ULL(HORNET_A_OTA_##name)

extern const struct nla_policy hornet_ota_policy[HORNET_A_OTA_MAX + 1];
hornet_command_t hornet_nl_ota_set, hornet_nl_ota_get, hornet_nl_ota_send;
hornet_command_t hornet_nl_ota_connect, hornet_nl_ota_accept;
hornet_dump_t hornet_nl_ota_flow_dump;

/* socket.c */
hornet_dump_t hornet_nl_socket_dump;

/* session_report.c */
int hornet_nl_put_relays(struct sk_buff *skb, int type, const struct hornet_relays *relays);
hornet_dump_t hornet_nl_session_dump;
bool hornet_notify_flow_request(struct hornet_node *node, struct hornet_flow *flow,
				enum hornet_cause cause);
void hornet_notify_flow_failed(struct hornet_node *node, struct hornet_flow *flow,
			       enum hornet_reason reason);
void hornet_notify_session(struct hornet_node *node, struct hornet_session *session);
bool hornet_notify_reply(struct hornet_node *node, u32 id, const struct hornet_setup_cell *cell);
bool hornet_notify_setup(struct hornet_node *node, u32 id, const struct hornet_setup_step *step,
			 const struct hornet_setup_cell *cell);

#endif
