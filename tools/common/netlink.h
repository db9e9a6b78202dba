/* SPDX-License-Identifier: GPL-2.0 */
/* A socket of the generic netlink family that uapi/hornet.yaml describes. */
#ifndef HORNET_COMMON_NETLINK_H
#define HORNET_COMMON_NETLINK_H

#include <libmnl/libmnl.h>
#include <linux/hornet_netlink.h>

#include "endpoint.h"

#define NL_ATTRS		64
#define NL_MESSAGE_MAX		8192
#define NL_BUFFER_SIZE		32768

struct nl_message {
	const struct nlmsghdr *header;
	u8 command;
	const struct nlattr *attrs[NL_ATTRS];
};

struct nl {
	struct mnl_socket *socket;
	u16 family;
	u32 seq;
	bool behind;		/* the last turn of nl_read_events() left some unread */
	struct error err;		/* why the last call failed */
	struct nl_message reply;	/* of the last nl_call() */
	char request[NL_MESSAGE_MAX] __aligned(8);
	char kept[NL_MESSAGE_MAX] __aligned(8);
	char buffer[NL_BUFFER_SIZE] __aligned(8);
};

typedef void nl_handler(const struct nl_message *message, void *data);

/* -ENOENT if the module is not loaded. */
int nl_open(struct nl *nl);
void nl_close(struct nl *nl);
/* For rtnetlink instead. Of a reply, only the header is then of use. */
int nl_open_route(struct nl *nl);
struct nlmsghdr *nl_begin_route(struct nl *nl, u16 type, u16 flags);

/* Start a request, to be filled by mnl_attr_put() and sent by nl_call(), which wipes it. */
struct nlmsghdr *nl_begin(struct nl *nl, u8 command);
int nl_call(struct nl *nl);
int nl_dump(struct nl *nl, u8 command, nl_handler *handler, void *data);

/* From now on the socket serves only nl_read_events(). */
int nl_subscribe(struct nl *nl, u32 events);
/* Handle some of the events that wait, without blocking. -ENOBUFS if any were lost. */
int nl_read_events(struct nl *nl, nl_handler *handler, void *data);

void nl_parse_nested(const struct nlattr *nest, struct nl_message *message);

/* These give NULL, false or 0 for an attribute that is absent or has another size. */
const void *nl_bytes(const struct nl_message *message, int type, size_t len);
bool nl_copy(const struct nl_message *message, int type, void *out, size_t len);
bool nl_endpoint(const struct nl_message *message, int type, union endpoint *endpoint);
/* An unsigned number of any width. */
u64 nl_number(const struct nl_message *message, int type);
/* Gives "" in place of NULL. */
const char *nl_string(const struct nl_message *message, int type);

/* What follows "drop_" in a counter's name, or NULL if it counts no drops. */
static inline const char *drop_reason(const char *counter)
{
	return strncmp(counter, "drop_", strlen("drop_")) ? NULL : counter + strlen("drop_");
}

/* The identities of relays, in the order travelled. */
struct relay_list {
	unsigned int count;
	u8 identities[HORNET_MAX_RELAYS][IDENTITY_LEN];
};

void nl_relays(const struct nl_message *message, int type, struct relay_list *list);

static inline void nl_put_relays(struct nlmsghdr *request, int type, const struct relay_list *list)
{
	mnl_attr_put(request, type, list->count * sizeof(list->identities[0]), list->identities);
}

static inline bool nl_has(const struct nl_message *message, int type)
{
	return message->attrs[type];
}

static inline void nl_put_flag(struct nlmsghdr *request, int type, bool set)
{
	if (set)
		mnl_attr_put(request, type, 0, "");
}

static inline void nl_put_endpoint(struct nlmsghdr *request, int type,
				   const union endpoint *endpoint)
{
	mnl_attr_put(request, type, endpoint_size(endpoint), endpoint);
}

/* Leaves the node's attributes in nl->reply. */
static inline int nl_get_node(struct nl *nl)
{
	nl_begin(nl, HORNET_CMD_NODE_GET);
	return nl_call(nl);
}

#endif
