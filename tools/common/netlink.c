// SPDX-License-Identifier: GPL-2.0
#include <linux/genetlink.h>

#include "netlink.h"

#define EVENT_QUEUE_BYTES	(4 << 20)
/* So that a flood on one socket cannot starve the others. */
#define EVENTS_PER_TURN		32

static_assert(HORNET_A_SESSION_MAX < NL_ATTRS && HORNET_A_NODE_MAX < NL_ATTRS);

static int keep_attr(const struct nlattr *attr, void *data)
{
	struct nl_message *message = data;

	if (mnl_attr_get_type(attr) < NL_ATTRS)
		message->attrs[mnl_attr_get_type(attr)] = attr;
	return MNL_CB_OK;
}

static void parse(const struct nlmsghdr *header, size_t offset, struct nl_message *message)
{
	const struct genlmsghdr *generic = mnl_nlmsg_get_payload(header);

	*message = (struct nl_message) { .header = header };
	if (mnl_nlmsg_get_payload_len(header) < offset)
		return;
	message->command = generic->cmd;
	mnl_attr_parse(header, offset, keep_attr, message);
}

void nl_parse_nested(const struct nlattr *nest, struct nl_message *message)
{
	memset(message, 0, sizeof(*message));
	mnl_attr_parse_nested(nest, keep_attr, message);
}

/* Netlink itself refuses a command or an attribute that the module does not list. */
static bool is_beyond_module(const struct nl *nl, int code, const char *text)
{
	if (nl->family <= GENL_ID_CTRL)
		return false;
	return (code == -EOPNOTSUPP && !*text) || !strcmp(text, "Unknown attribute type") ||
	       !strcmp(text, "Unsupported attribute");
}

/* The outcome that an acknowledgement or the end of a dump reports. */
static int outcome(struct nl *nl, const struct nlmsghdr *header)
{
	size_t size = header->nlmsg_type == NLMSG_ERROR ? sizeof(struct nlmsgerr) : sizeof(int);
	struct nl_message details;
	const char *text;
	int code;

	if (mnl_nlmsg_get_payload_len(header) < size)
		return error_set(&nl->err, -EBADMSG, "netlink: a short acknowledgement");
	code = *(const int *)mnl_nlmsg_get_payload(header);
	if (code >= 0)
		return 0;
	parse(header, size, &details);
	text = nl_string(&details, NLMSGERR_ATTR_MSG);
	if (is_beyond_module(nl, code, text))
		text = "the module is too old for this; load the new one, or reboot";
	return error_set(&nl->err, code, "%s", *text ? text : strerror(-code));
}

/* Other processes can send to this socket too; only the kernel is heard. */
static int receive(struct nl *nl, int flags)
{
	struct sockaddr_nl from = {};
	socklen_t from_len = sizeof(from);
	ssize_t len;

	do {
		len = recvfrom(mnl_socket_get_fd(nl->socket), nl->buffer, sizeof(nl->buffer), flags,
			       (struct sockaddr *)&from, &from_len);
	} while (len < 0 && errno == EINTR);
	if (len < 0)
		return error_errno(&nl->err, "netlink");
	return from.nl_pid ? 0 : (int)len;
}

static int exchange(struct nl *nl, nl_handler *handler, void *data)
{
	struct nlmsghdr *request = (struct nlmsghdr *)nl->request;
	ssize_t sent = mnl_socket_sendto(nl->socket, request, request->nlmsg_len);

	explicit_bzero(request, request->nlmsg_len);
	if (sent < 0)
		return error_errno(&nl->err, "netlink");

	for (;;) {
		const struct nlmsghdr *header = (struct nlmsghdr *)nl->buffer;
		struct nl_message message;
		int len = receive(nl, 0);

		if (len < 0)
			return len;
		for (; mnl_nlmsg_ok(header, len); header = mnl_nlmsg_next(header, &len)) {
			if (header->nlmsg_seq != nl->seq)
				continue;
			if (header->nlmsg_type == NLMSG_ERROR || header->nlmsg_type == NLMSG_DONE)
				return outcome(nl, header);
			parse(header, GENL_HDRLEN, &message);
			handler(&message, data);
		}
	}
}

struct nlmsghdr *nl_begin_route(struct nl *nl, u16 type, u16 flags)
{
	struct nlmsghdr *request = mnl_nlmsg_put_header(nl->request);

	/* Events have the number 0. */
	nl->seq = nl->seq % UINT32_MAX + 1;
	request->nlmsg_type = type;
	request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
	request->nlmsg_seq = nl->seq;
	return request;
}

struct nlmsghdr *nl_begin(struct nl *nl, u8 command)
{
	struct nlmsghdr *request = nl_begin_route(nl, nl->family, 0);
	struct genlmsghdr *generic = mnl_nlmsg_put_extra_header(request, sizeof(*generic));

	generic->cmd = command;
	generic->version = HORNET_FAMILY_VERSION;
	return request;
}

/* The acknowledgement that follows a reply overwrites the buffer. */
static void keep_reply(const struct nl_message *message, void *data)
{
	struct nl *nl = data;

	if (message->header->nlmsg_len > sizeof(nl->kept))
		return;
	memcpy(nl->kept, message->header, message->header->nlmsg_len);
	parse((struct nlmsghdr *)nl->kept, GENL_HDRLEN, &nl->reply);
}

int nl_call(struct nl *nl)
{
	memset(&nl->reply, 0, sizeof(nl->reply));
	return exchange(nl, keep_reply, nl);
}

int nl_dump(struct nl *nl, u8 command, nl_handler *handler, void *data)
{
	nl_begin(nl, command)->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
	return exchange(nl, handler, data);
}

static int open_bus(struct nl *nl, int bus)
{
	int on = 1, ret;

	nl->socket = mnl_socket_open2(bus, SOCK_CLOEXEC);
	/* With NETLINK_CAP_ACK, a refusal does not echo the request and the keys in it. */
	if (!nl->socket || mnl_socket_bind(nl->socket, 0, MNL_SOCKET_AUTOPID) ||
	    mnl_socket_setsockopt(nl->socket, NETLINK_CAP_ACK, &on, sizeof(on)) ||
	    mnl_socket_setsockopt(nl->socket, NETLINK_EXT_ACK, &on, sizeof(on))) {
		ret = error_errno(&nl->err, "netlink");
		nl_close(nl);
		return ret;
	}
	return 0;
}

int nl_open_route(struct nl *nl)
{
	return open_bus(nl, NETLINK_ROUTE);
}

int nl_open(struct nl *nl)
{
	int ret = open_bus(nl, NETLINK_GENERIC);

	if (ret)
		return ret;
	nl->family = GENL_ID_CTRL;
	mnl_attr_put_strz(nl_begin(nl, CTRL_CMD_GETFAMILY), CTRL_ATTR_FAMILY_NAME,
			  HORNET_FAMILY_NAME);
	ret = nl_call(nl);
	nl->family = nl_number(&nl->reply, CTRL_ATTR_FAMILY_ID);
	if (ret == -ENOENT)
		error_format(&nl->err, "the module is not loaded; run \"sudo modprobe hornet\"");
	if (ret)
		nl_close(nl);
	else	/* This needs privilege, and only a socket that gets events benefits. */
		setsockopt(mnl_socket_get_fd(nl->socket), SOL_SOCKET, SO_RCVBUFFORCE,
			   &(int){ EVENT_QUEUE_BYTES }, sizeof(int));
	return ret;
}

void nl_close(struct nl *nl)
{
	if (nl->socket)
		mnl_socket_close(nl->socket);
	nl->socket = NULL;
}

int nl_subscribe(struct nl *nl, u32 events)
{
	mnl_attr_put_u32(nl_begin(nl, HORNET_CMD_SUBSCRIBE), HORNET_A_NODE_EVENTS, events);
	return nl_call(nl);
}

int nl_read_events(struct nl *nl, nl_handler *handler, void *data)
{
	for (int turn = 0; turn < EVENTS_PER_TURN; turn++) {
		const struct nlmsghdr *header = (struct nlmsghdr *)nl->buffer;
		int size = receive(nl, MSG_DONTWAIT), len = size;
		struct nl_message message;

		nl->behind = size != -EAGAIN;
		if (size < 0)
			return size == -EAGAIN ? 0 : size;
		for (; mnl_nlmsg_ok(header, len); header = mnl_nlmsg_next(header, &len)) {
			if (header->nlmsg_type != nl->family)
				continue;
			parse(header, GENL_HDRLEN, &message);
			handler(&message, data);
		}
		/* A setup holds its reply key. */
		explicit_bzero(nl->buffer, size);
	}
	return 0;
}

static size_t length_of(const struct nl_message *message, int type)
{
	return message->attrs[type] ? mnl_attr_get_payload_len(message->attrs[type]) : 0;
}

const void *nl_bytes(const struct nl_message *message, int type, size_t len)
{
	return len && length_of(message, type) == len ?
	       mnl_attr_get_payload(message->attrs[type]) : NULL;
}

bool nl_copy(const struct nl_message *message, int type, void *out, size_t len)
{
	const void *bytes = nl_bytes(message, type, len);

	if (bytes)
		memcpy(out, bytes, len);
	return bytes;
}

bool nl_endpoint(const struct nl_message *message, int type, union endpoint *endpoint)
{
	memset(endpoint, 0, sizeof(*endpoint));
	if (nl_copy(message, type, endpoint, sizeof(endpoint->v4)))
		return endpoint->any.sa_family == AF_INET;
	return nl_copy(message, type, endpoint, sizeof(endpoint->v6)) &&
	       endpoint->any.sa_family == AF_INET6;
}

u64 nl_number(const struct nl_message *message, int type)
{
	switch (length_of(message, type)) {
	case sizeof(u8):
		return mnl_attr_get_u8(message->attrs[type]);
	case sizeof(u16):
		return mnl_attr_get_u16(message->attrs[type]);
	case sizeof(u32):
		return mnl_attr_get_u32(message->attrs[type]);
	case sizeof(u64):
		return mnl_attr_get_u64(message->attrs[type]);
	default:
		return 0;
	}
}

const char *nl_string(const struct nl_message *message, int type)
{
	const struct nlattr *attr = message->attrs[type];

	return attr && !mnl_attr_validate(attr, MNL_TYPE_NUL_STRING) ? mnl_attr_get_str(attr) : "";
}

void nl_relays(const struct nl_message *message, int type, struct relay_list *list)
{
	list->count = MIN(length_of(message, type) / IDENTITY_LEN, HORNET_MAX_RELAYS);
	if (!nl_copy(message, type, list->identities, (size_t)list->count * IDENTITY_LEN))
		list->count = 0;
}
