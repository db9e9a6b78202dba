// SPDX-License-Identifier: GPL-2.0
/* The parent's work for the gateway: devices in users' namespaces, and an exit's NAT. */
#include <linux/nsfs.h>
#include <linux/sockios.h>
#include <nftables/libnftables.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "gateway.h"

/* More than one packet that GRO has merged. */
#define BURST_BYTES	262144

/*
 * The kernel's device applies the policy. These rules are for what it cannot see: the
 * forwarder's connections, which come from the same pool, and what the host does to a packet
 * afterwards. The table belongs to this process, so no "flush ruleset" takes it away.
 */
#define RULES \
	"table inet hornet {\n" \
	"  flags owner\n" \
	"  chain throttle {\n    %3$s\n  }\n" \
	"  chain own {\n" \
	"    oifname \"lo\" meta l4proto 6 reject with tcp reset\n" \
	"    jump throttle\n" \
	"  }\n" \
	"  chain prerouting {\n" \
	"    type filter hook prerouting priority filter\n" \
	"    ct original ip saddr %1$s jump throttle\n" \
	"    ct original ip6 saddr %2$s jump throttle\n" \
	"  }\n" \
	"  chain input {\n" \
	"    type filter hook input priority filter\n" \
	"    iifname \"" EXIT_DEVICE "\" drop\n" \
	"  }\n" \
	"  chain forward {\n" \
	"    type filter hook forward priority filter\n" \
	"    iifname \"" EXIT_DEVICE "\" ct state invalid,untracked drop\n" \
	"    oifname \"" EXIT_DEVICE "\" ct state invalid,untracked,new drop\n" \
	"  }\n" \
	"  chain output {\n" \
	"    type filter hook output priority filter\n" \
	"    ip saddr %1$s jump own\n" \
	"    ip6 saddr %2$s jump own\n" \
	"  }\n" \
	"  chain postrouting {\n" \
	"    type nat hook postrouting priority srcnat\n" \
	"    ip saddr %1$s masquerade fully-random\n" \
	"    ip6 saddr %2$s masquerade fully-random\n" \
	"  }\n" \
	"}\n"

static bool may_exit;
static struct nl route;
static struct nft_ctx *nft;	/* while there is a table */

int warden_open(bool relay, struct error *err)
{
	may_exit = relay;
	return nl_open_route(&route) ? error_set(err, -EIO, "%s", route.err.text) : 0;
}

/*
 * Whoever made the outermost user namespace around @netns, since inside that a user has
 * many uids. False if it has none but the host's, so that no user could have made it.
 */
static bool find_maker(int netns, uid_t *maker)
{
	int users = ioctl(netns, NS_GET_USERNS);
	bool found = false;

	while (users >= 0) {
		int above = ioctl(users, NS_GET_PARENT);

		if (above >= 0)
			found = !ioctl(users, NS_GET_OWNER_UID, maker);
		close(users);
		users = above;
	}
	return found;
}

/* An accepted Unix socket belongs to the network namespace of the one that connected. */
static void make_device(const struct device_settings *wanted, int caller, struct error *err)
{
	struct device_settings settings = { .pool = wanted->pool, .paths = wanted->paths };
	int netns = ioctl(caller, SIOCGSKNS);

	if (netns < 0 || !find_maker(netns, &settings.uid))
		error_format(err, "the caller is not in a network namespace of its own");
	else if (device_create(&route, DEVICE_NAME, netns, &settings))
		error_format(err, "cannot make " DEVICE_NAME ": %s", route.err.text);
	if (netns >= 0)
		close(netns);
}

static int install_rules(u32 bandwidth, bool replace, struct error *err)
{
	union endpoint first = pool_endpoint(EXIT_POOL, AF_INET6, 0, 0);
	char text[sizeof(RULES) + 1024] = "delete table inet hornet\n", meter[96] = "", pool6[64];
	size_t at = replace ? strlen(text) : 0;

	if (bandwidth)
		snprintf(meter, sizeof(meter), "limit rate over %llu bytes/second burst %d bytes drop",
			 bandwidth * 1000ULL, BURST_BYTES);
	snprintf(pool6, sizeof(pool6), "%.48s/%d", endpoint_text(&first).s, 96 + EXIT_POOL.len);
	snprintf(text + at, sizeof(text) - at, RULES, pool_text(EXIT_POOL).s, pool6, meter);
	if (!nft || nft_ctx_buffer_output(nft) || nft_ctx_buffer_error(nft))
		return error_set(err, -ENOMEM, "out of memory");
	if (nft_run_cmd_from_buffer(nft, text))
		return error_set(err, -EIO, "nftables: %.300s", nft_ctx_get_error_buffer(nft));
	return 0;
}

/* The table goes with its socket. */
void warden_close(void)
{
	if (!nft)
		return;
	device_delete(&route, EXIT_DEVICE);
	nft_ctx_free(nft);
	nft = NULL;
}

static int make_exit(u32 bandwidth, struct error *err)
{
	struct device_settings settings = { .pool = EXIT_POOL };
	bool running = nft;
	int ret;

	if (!may_exit)
		return error_set(err, -EPERM, "hornetd did not start as a relay; restart it");
	if (!running) {
		device_delete(&route, EXIT_DEVICE);
		nft = nft_ctx_new(NFT_CTX_DEFAULT);
	}
	ret = install_rules(bandwidth, running, err);
	if (!ret) {
		ret = device_create(&route, EXIT_DEVICE, -1, &settings);
		if (!ret || ret == -EEXIST)
			ret = device_configure(&route, EXIT_DEVICE, ROUTES_POOL, &settings.pool);
		if (ret)
			error_format(err, EXIT_DEVICE ": %s", route.err.text);
	}
	if (ret)
		warden_close();
	return ret;
}

void warden_handle(const struct warden_request *request, int caller, struct warden_reply *reply)
{
	*reply = (struct warden_reply) { .ticket = request->ticket };
	if (request->kind == WARDEN_DEVICE)
		make_device(&request->device, caller, &reply->trouble);
	else if (request->kind == WARDEN_EXIT)
		make_exit(request->bandwidth, &reply->trouble);
	else
		warden_close();
	if (caller >= 0)
		close(caller);
}
