// SPDX-License-Identifier: MIT
/* Asking the module which address family it registered. */
#include <errno.h>
#include <stdalign.h>
#include <string.h>

#include <libmnl/libmnl.h>
#include <linux/genetlink.h>
#include <linux/hornet_netlink.h>

#include "hornet.h"

/* The kernel sizes the parts of a dump by the reader's buffer, from this size up. */
#define REPLY_SIZE	8192

static const struct nlattr *find(const struct nlmsghdr *msg, int type, enum mnl_attr_data_type kind)
{
	const struct nlattr *attr;

	mnl_attr_for_each(attr, msg, GENL_HDRLEN)
		if (mnl_attr_get_type(attr) == type && !mnl_attr_validate(attr, kind))
			return attr;
	return NULL;
}

static int read_id(const struct nlmsghdr *msg, void *result)
{
	const struct nlattr *name = find(msg, CTRL_ATTR_FAMILY_NAME, MNL_TYPE_NUL_STRING);
	const struct nlattr *id = find(msg, CTRL_ATTR_FAMILY_ID, MNL_TYPE_U16);

	if (name && id && !strcmp(mnl_attr_get_str(name), HORNET_FAMILY_NAME))
		*(int *)result = mnl_attr_get_u16(id);
	return MNL_CB_OK;
}

static int read_family(const struct nlmsghdr *msg, void *result)
{
	const struct nlattr *family = find(msg, HORNET_A_NODE_FAMILY, MNL_TYPE_U16);

	if (family)
		*(int *)result = mnl_attr_get_u16(family);
	return MNL_CB_STOP;
}

/* Send a request without attributes, and return the number that @read finds in the replies. */
static int ask(struct mnl_socket *nl, int id, int cmd, int flags, mnl_cb_t read)
{
	alignas(NLMSG_ALIGNTO) char buf[REPLY_SIZE];
	struct nlmsghdr *msg = mnl_nlmsg_put_header(buf);
	struct genlmsghdr *genl = mnl_nlmsg_put_extra_header(msg, sizeof(*genl));
	int result = -EAFNOSUPPORT, more = MNL_CB_OK;

	msg->nlmsg_type = id;
	msg->nlmsg_flags = NLM_F_REQUEST | flags;
	genl->cmd = cmd;
	genl->version = HORNET_FAMILY_VERSION;
	if (mnl_socket_sendto(nl, msg, msg->nlmsg_len) < 0)
		return -errno;

	while (more == MNL_CB_OK) {
		ssize_t len = mnl_socket_recvfrom(nl, buf, sizeof(buf));

		if (len >= 0)
			more = mnl_cb_run(buf, len, 0, 0, read, &result);
		else if (errno != EINTR)
			return -errno;
	}
	return more == MNL_CB_ERROR ? -errno : result;
}

int hornet_family(void)
{
	struct mnl_socket *nl = mnl_socket_open2(NETLINK_GENERIC, SOCK_CLOEXEC);
	int ret;

	if (!nl)
		return -errno;
	/* Asking for a missing family by name would make the kernel run modprobe. */
	ret = ask(nl, GENL_ID_CTRL, CTRL_CMD_GETFAMILY, NLM_F_DUMP, read_id);
	if (ret >= 0)
		ret = ask(nl, ret, HORNET_CMD_NODE_GET, 0, read_family);
	mnl_socket_close(nl);
	return ret;
}
