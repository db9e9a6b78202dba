// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdio.h>
#include <unistd.h>

#include "device.h"

#define KIND		"hornet"
#define LOOPBACK_INDEX	1
#define REPLACE		(NLM_F_CREATE | NLM_F_REPLACE)

static struct nlmsghdr *begin_link(struct nl *nl, u16 type, u16 flags, const char *name)
{
	struct nlmsghdr *request = nl_begin_route(nl, type, flags);

	mnl_nlmsg_put_extra_header(request, sizeof(struct ifinfomsg));
	mnl_attr_put_strz(request, IFLA_IFNAME, name);
	return request;
}

int device_create(struct nl *nl, const char *name, int netns, const struct device_settings *settings)
{
	struct nlmsghdr *request = begin_link(nl, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, name);
	struct nlattr *info, *data;

	if (netns >= 0)
		mnl_attr_put_u32(request, IFLA_NET_NS_FD, netns);
	info = mnl_attr_nest_start(request, IFLA_LINKINFO);
	mnl_attr_put_strz(request, IFLA_INFO_KIND, KIND);
	data = mnl_attr_nest_start(request, IFLA_INFO_DATA);
	mnl_attr_put_u32(request, HORNET_A_DEVICE_UID, settings->uid);
	mnl_attr_put_u32(request, HORNET_A_DEVICE_POOL, htonl(settings->pool.base));
	mnl_attr_put_u8(request, HORNET_A_DEVICE_POOL_LENGTH, settings->pool.len);
	mnl_attr_put_u8(request, HORNET_A_DEVICE_PATHS, settings->paths);
	nl_put_flag(request, HORNET_A_DEVICE_RESOLVER, settings->resolver);
	mnl_attr_nest_end(request, data);
	mnl_attr_nest_end(request, info);
	return nl_call(nl);
}

int device_delete(struct nl *nl, const char *name)
{
	begin_link(nl, RTM_DELLINK, 0, name);
	return nl_call(nl);
}

int device_raise(struct nl *nl, const char *name)
{
	struct ifinfomsg *link = mnl_nlmsg_get_payload(begin_link(nl, RTM_SETLINK, 0, name));

	link->ifi_flags = IFF_UP;
	link->ifi_change = IFF_UP;
	return nl_call(nl);
}

/* Returns its index. */
static int inspect(struct nl *nl, const char *name, struct pool *pool)
{
	struct nl_message info = {}, data;
	const struct nlattr *attr;
	int ret;

	if (strlen(name) >= IFNAMSIZ)
		return error_set(&nl->err, -ENODEV, "%s", strerror(ENODEV));
	begin_link(nl, RTM_GETLINK, 0, name);
	ret = nl_call(nl);
	if (ret || !nl->reply.header)
		return ret ?: error_set(&nl->err, -EMSGSIZE, "it is not a HORNET device");
	mnl_attr_for_each(attr, nl->reply.header, sizeof(struct ifinfomsg))
		if (mnl_attr_get_type(attr) == IFLA_LINKINFO)
			nl_parse_nested(attr, &info);
	if (strcmp(nl_string(&info, IFLA_INFO_KIND), KIND) != 0 || !nl_has(&info, IFLA_INFO_DATA))
		return error_set(&nl->err, -EINVAL, "it is not a HORNET device");
	nl_parse_nested(info.attrs[IFLA_INFO_DATA], &data);
	pool->base = ntohl(nl_number(&data, HORNET_A_DEVICE_POOL));
	pool->len = nl_number(&data, HORNET_A_DEVICE_POOL_LENGTH);
	return ((const struct ifinfomsg *)mnl_nlmsg_get_payload(nl->reply.header))->ifi_index;
}

static void put_address(struct nlmsghdr *request, int type, const union endpoint *address)
{
	if (address->any.sa_family == AF_INET)
		mnl_attr_put_u32(request, type, address->v4.sin_addr.s_addr);
	else
		mnl_attr_put(request, type, sizeof(address->v6.sin6_addr), &address->v6.sin6_addr);
}

int device_add_address(struct nl *nl, int index, const union endpoint *address, u8 len)
{
	struct nlmsghdr *request = nl_begin_route(nl, RTM_NEWADDR, REPLACE);
	struct ifaddrmsg *head = mnl_nlmsg_put_extra_header(request, sizeof(*head));

	*head = (struct ifaddrmsg) { address->any.sa_family, len, IFA_F_NODAD, 0, index };
	put_address(request, IFA_LOCAL, address);
	return nl_call(nl);
}

int device_add_gateway(struct nl *nl, int index, const union endpoint *gateway)
{
	struct nlmsghdr *request = nl_begin_route(nl, RTM_NEWROUTE, REPLACE);
	struct rtmsg *head = mnl_nlmsg_put_extra_header(request, sizeof(*head));

	*head = (struct rtmsg) {
		.rtm_family = gateway->any.sa_family, .rtm_protocol = RTPROT_BOOT,
		.rtm_table = RT_TABLE_MAIN, .rtm_type = RTN_UNICAST,
		/* Some providers give a host a /32. */
		.rtm_flags = gateway->any.sa_family == AF_INET ? RTNH_F_ONLINK : 0,
	};
	put_address(request, RTA_GATEWAY, gateway);
	mnl_attr_put_u32(request, RTA_OIF, index);
	return nl_call(nl);
}

static int add_route(struct nl *nl, int index, const union endpoint *prefix, u8 len)
{
	struct nlmsghdr *request = nl_begin_route(nl, RTM_NEWROUTE, REPLACE);
	struct rtmsg *head = mnl_nlmsg_put_extra_header(request, sizeof(*head));
	bool local = index == LOOPBACK_INDEX;

	*head = (struct rtmsg) {
		.rtm_family = prefix->any.sa_family, .rtm_dst_len = len, .rtm_protocol = RTPROT_BOOT,
		.rtm_table = local ? RT_TABLE_LOCAL : RT_TABLE_MAIN,
		.rtm_scope = local ? RT_SCOPE_HOST : RT_SCOPE_LINK,
		.rtm_type = local ? RTN_LOCAL : RTN_UNICAST,
	};
	put_address(request, RTA_DST, prefix);
	mnl_attr_put_u32(request, RTA_OIF, index);
	return nl_call(nl);
}

static int configure_family(struct nl *nl, int index, int family, enum device_routes routes,
			    struct pool pool)
{
	union endpoint self = pool_endpoint(pool, family, HORNET_HOST_SELF, 0);
	union endpoint first = pool_endpoint(pool, family, 0, 0);
	union endpoint any = { .v6.sin6_family = family }, identities = { .v6 = {
		.sin6_family = AF_INET6,
		.sin6_addr.s6_addr = { HORNET_PREFIX6, HORNET_PREFIX6_IDENTITY },
	} };
	int lead = family == AF_INET ? 0 : 96;
	int ret = device_add_address(nl, index, &self, lead + pool.len);

	/* The host has no IPv6, or has turned it off. */
	if (family == AF_INET6 && (ret == -EOPNOTSUPP || ret == -EACCES))
		return 0;
	if (ret || routes == ROUTES_POOL)
		return ret;
	if (routes == ROUTES_SERVED)
		return add_route(nl, LOOPBACK_INDEX, &first, lead + 24);
	if (family == AF_INET6)
		ret = add_route(nl, index, &identities, 48);
	return ret || routes == ROUTES_VIRTUAL ? ret : add_route(nl, index, &any, 0);
}

int device_configure(struct nl *nl, const char *name, enum device_routes routes, struct pool *pool)
{
	int index = inspect(nl, name, pool);

	if (index < 0)
		return index;
	return device_raise(nl, name) ?: configure_family(nl, index, AF_INET, routes, *pool) ?:
	       configure_family(nl, index, AF_INET6, routes, *pool);
}

int sysctl_set(const char *name, const char *value, struct error *err)
{
	struct text path;
	int fd, ret;

	snprintf(path.s, sizeof(path.s), "/proc/sys/net/%s", name);
	fd = open(path.s, O_WRONLY | O_CLOEXEC);
	ret = fd < 0 || write(fd, value, strlen(value)) < 0 ? error_errno(err, path.s) : 0;
	if (fd >= 0)
		close(fd);
	return ret;
}
