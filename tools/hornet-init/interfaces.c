// SPDX-License-Identifier: GPL-2.0
/* Static addresses and routes. */
#include <net/if.h>
#include <netinet/ether.h>
#include <stdio.h>
#include <unistd.h>

#include "common/device.h"
#include "init.h"

static bool matches(const char *name, const struct interface *wanted)
{
	struct ether_addr mac;
	struct error ignored;
	struct text path, text;

	snprintf(path.s, sizeof(path.s), "/sys/class/net/%s/device", name);
	if (access(path.s, F_OK))
		return false;
	snprintf(path.s, sizeof(path.s), "/sys/class/net/%s/address", name);
	return !wanted->has_mac ||
	       (!kernel_read(path.s, text.s, sizeof(text.s), &ignored) &&
		ether_aton_r(text.s, &mac) && !memcmp(&mac, &wanted->mac, sizeof(mac)));
}

/* Returns how many match, and the name of the first. */
static int find(const struct interface *wanted, char name[IF_NAMESIZE])
{
	struct if_nameindex *all = if_nameindex();
	int count = 0;

	for (const struct if_nameindex *at = all; at && at->if_name; at++)
		if (matches(at->if_name, wanted) && !count++)
			snprintf(name, IF_NAMESIZE, "%s", at->if_name);
	if (all)
		if_freenameindex(all);
	return count;
}

bool interfaces_present(void)
{
	char name[IF_NAMESIZE];

	return find(&(struct interface) {}, name);
}

static int configure(struct nl *nl, const struct interface *interface,
		     const union endpoint *gateways, struct error *err)
{
	char name[IF_NAMESIZE];
	int count = find(interface, name), index, ret;

	if (count != 1 && interface->has_mac)
		return error_set(err, -ENODEV, "%d network cards have the address %s", count,
				 ether_ntoa(&interface->mac));
	if (count != 1)
		return error_set(err, -ENODEV, count ? "name one of the network cards with \"mac\"" :
				 "there is no network card that this image has a driver for");
	index = (int)if_nametoindex(name);
	ret = device_raise(nl, name);
	for (unsigned int i = 0; !ret && i < interface->count; i++)
		ret = device_add_address(nl, index, &interface->addresses[i],
					 interface->prefix_lens[i]);
	if (ret)
		return error_set(err, ret, "cannot set up %s: %s", name, nl->err.text);
	for (int i = 0; gateways && i < 2; i++)
		if (gateways[i].any.sa_family && device_add_gateway(nl, index, &gateways[i]))
			return error_set(err, -EINVAL, "cannot use the gateway %s: %s",
					 endpoint_text(&gateways[i]).s, nl->err.text);
	return 0;
}

/* An exit offers the IP versions that are forwarded. */
static int set_forwarding(struct error *err)
{
	const char *forward = image.settings.node.exit ? "1" : "0";
	bool ipv6 = image.settings.gateways[1].any.sa_family;

	return sysctl_set("ipv4/ip_forward", forward, err) ?:
	       sysctl_set("ipv6/conf/all/forwarding", ipv6 ? forward : "0", err);
}

int interfaces_raise(struct error *err)
{
	const struct image_settings *settings = &image.settings;
	const struct interface *lan = &settings->interfaces[INTERFACE_LAN];
	static struct nl nl;

	if (nl_open_route(&nl) || device_raise(&nl, "lo"))
		return error_set(err, -EIO, "lo: %s", nl.err.text);
	return set_forwarding(err) ?:
	       configure(&nl, &settings->interfaces[INTERFACE_MAIN], settings->gateways, err) ?:
	       (lan->count ? configure(&nl, lan, NULL, err) : 0);
}
