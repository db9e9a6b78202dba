// SPDX-License-Identifier: GPL-2.0
/* The network devices. "ip link" makes, moves and deletes them. */
#include "cli.h"
#include "common/device.h"
#include "common/hosting.h"

static void print_identities(const struct nl_message *device, int type, const char *key,
			     const char *format)
{
	const struct nlattr *list = device->attrs[type];

	out_array(key);
	for (size_t at = 0; list && at + IDENTITY_LEN <= mnl_attr_get_payload_len(list);
	     at += IDENTITY_LEN) {
		const u8 *identity = (const u8 *)mnl_attr_get_payload(list) + at;

		out_string(NULL, NULL, identity_text(identity).s);
		out_text("    %s %s\n", format, node_name(identity).s);
	}
	out_end();
}

static void print_device(const struct nl_message *device, void *data __always_unused)
{
	struct pool pool = {
		ntohl(nl_number(device, HORNET_A_DEVICE_POOL)),
		nl_number(device, HORNET_A_DEVICE_POOL_LENGTH),
	};

	out_object(NULL);
	out_number("id", "%s:", (s64)nl_number(device, HORNET_A_DEVICE_ID));
	out_string("name", " %s", nl_string(device, HORNET_A_DEVICE_NAME));
	out_flag("elsewhere", " elsewhere", !nl_has(device, HORNET_A_DEVICE_HERE));
	out_flag("resolver", " resolver", nl_has(device, HORNET_A_DEVICE_RESOLVER));
	out_flag("exit", " exit", nl_has(device, HORNET_A_DEVICE_POLICY));
	out_number("uid", " uid %s", (s64)nl_number(device, HORNET_A_DEVICE_UID));
	out_string("pool", " pool %s", pool_text(pool).s);
	out_string("paths", " paths %s", paths_mode_text(nl_number(device, HORNET_A_DEVICE_PATHS)));
	out_number("mapped", " mapped %s", (s64)nl_number(device, HORNET_A_DEVICE_MAPPED));
	out_number("clients", " clients %s\n", (s64)nl_number(device, HORNET_A_DEVICE_CLIENTS));
	print_identities(device, HORNET_A_DEVICE_SERVED, "serves", "serves");
	print_identities(device, HORNET_A_DEVICE_EXITS, "exits", "uses the exit");
	out_end();
}

static void list(char **args)
{
	no_more(args);
	need_node();
	out_array(NULL);
	check_netlink(nl_dump(&cli.nl, HORNET_CMD_DEVICE_GET, print_device, NULL));
	out_end();
}

/* By whether they are here. Those of hornetd and of users are not taken for root's. */
struct search {
	const char *name;
	unsigned int count[2];
	u32 id[2];
};

static void consider(const struct nl_message *device, void *data)
{
	bool here = nl_has(device, HORNET_A_DEVICE_HERE);
	struct search *search = data;

	if (strcmp(nl_string(device, HORNET_A_DEVICE_NAME), search->name) != 0 ||
	    nl_has(device, HORNET_A_DEVICE_RESOLVER) || nl_number(device, HORNET_A_DEVICE_UID))
		return;
	search->count[here]++;
	search->id[here] = nl_number(device, HORNET_A_DEVICE_ID);
}

static u32 device_arg(const char *word)
{
	struct search search = { .name = word };
	s64 id;

	if (!word)
		die_usage("which device?");
	need_node();
	if (parse_number(word, 1, UINT32_MAX, &id))
		return id;
	check_netlink(nl_dump(&cli.nl, HORNET_CMD_DEVICE_GET, consider, &search));
	if (!search.count[true] && search.count[false] > 1)
		die("several devices are called \"%s\"; give an id from \"hornet%s device\"", word,
		    cli.layout.option);
	if (!search.count[true] && !search.count[false])
		die("no device \"%s\" has its links here; try \"ip link add %s type hornet\"", word,
		    word);
	return search.id[true] ?: search.id[false];
}

static struct nlmsghdr *begin(u8 command, u32 id)
{
	struct nlmsghdr *request = nl_begin(&cli.nl, command);

	mnl_attr_put_u32(request, HORNET_A_DEVICE_ID, id);
	return request;
}

static void change(char **args)
{
	struct nlmsghdr *request = begin(HORNET_CMD_DEVICE_SET, device_arg(*args));
	const char *value;
	struct pool pool;

	if (!*++args)
		die_usage("set what?");
	while (*args) {
		value = take(&args, "pool");
		if (value) {
			check(pool_parse(&pool, value, &cli.err));
			mnl_attr_put_u32(request, HORNET_A_DEVICE_POOL, htonl(pool.base));
			mnl_attr_put_u8(request, HORNET_A_DEVICE_POOL_LENGTH, pool.len);
			continue;
		}
		value = take(&args, "paths");
		if (!value)
			break;
		check(paths_mode_parse(value, &cli.err));
		mnl_attr_put_u8(request, HORNET_A_DEVICE_PATHS, paths_mode_parse(value, &cli.err));
	}
	no_more(args);
	check_netlink(nl_call(&cli.nl));
}

static void up(char **args)
{
	const char *name = *args;
	union endpoint resolver;
	struct pool pool;
	bool all;

	if (!name)
		die_usage("which device?");
	args++;
	all = take_flag(&args, "default");
	no_more(args);
	/* Errors come back by way of loopback. */
	if (nl_open_route(&cli.nl) || device_raise(&cli.nl, "lo") ||
	    device_configure(&cli.nl, name, all ? ROUTES_DEFAULT : ROUTES_VIRTUAL, &pool))
		die("%s: %s", name, cli.nl.err.text);
	resolver = pool_endpoint(pool, AF_INET, HORNET_HOST_RESOLVER, 0);
	out_object(NULL);
	out_string("resolver", "nameserver %s\n", endpoint_text(&resolver).s);
	out_end();
}

static void print_address(const char *key, int type, size_t len)
{
	const void *bytes = nl_bytes(&cli.nl.reply, type, len);
	union endpoint address;

	if (!bytes)
		return;
	address = endpoint_of(bytes, len, 0);
	out_string(key, "%s\n", endpoint_text(&address).s);
}

static void map(char **args)
{
	u32 id = device_arg(*args);
	u8 identity[IDENTITY_LEN];

	if (!args[1])
		die_usage("which name?");
	no_more(args + 2);
	node_identity(args[1], identity);
	mnl_attr_put(begin(HORNET_CMD_DEVICE_MAP, id), HORNET_A_DEVICE_IDENTITY, IDENTITY_LEN,
		     identity);
	check_netlink(nl_call(&cli.nl));
	out_object(NULL);
	print_address("ipv4", HORNET_A_DEVICE_ADDRESS4, sizeof(struct in_addr));
	print_address("ipv6", HORNET_A_DEVICE_ADDRESS6, sizeof(struct in6_addr));
	out_end();
}

static void served_identity(const char *label, u8 identity[IDENTITY_LEN])
{
	struct service_settings service;
	struct folder folder;

	if (!strcmp(label, "self")) {
		check(identity_load(&cli.layout, identity, &cli.err));
		return;
	}
	if (!descriptor_name_valid(label, strlen(label))) {
		check(parse_identity(label, identity, &cli.err));
		return;
	}
	check(folder_open(&folder, cli.layout.daemon_state, &cli.err));
	if (service_load(&service, &folder, service_file_name(label).s, &cli.err))
		die("no service \"%s\": %s", label, cli.err.text);
	memcpy(identity, service.identity.public, IDENTITY_LEN);
	explicit_bzero(&service, sizeof(service));
	folder_close(&folder);
}

static void set_host(char **args, u8 host)
{
	u32 id = device_arg(*args);
	u8 identity[IDENTITY_LEN];
	struct nlmsghdr *request;

	if (!args[1])
		die_usage("which service?");
	no_more(args + 2);
	served_identity(args[1], identity);
	request = begin(HORNET_CMD_DEVICE_SERVE, id);
	mnl_attr_put(request, HORNET_A_DEVICE_IDENTITY, IDENTITY_LEN, identity);
	mnl_attr_put_u8(request, HORNET_A_DEVICE_HOST, host);
	check_netlink(nl_call(&cli.nl));
}

static void serve(char **args)
{
	set_host(args, HORNET_HOST_SELF);
}

static void unserve(char **args)
{
	set_host(args, 0);
}

const struct object device_object = {
	.name = "device",
	.summary = "list and set up the network devices",
	.usage = "Usage: hornet device [list]\n"
		 "       hornet device set DEVICE [pool PREFIX] [paths single|pool|packet]\n"
		 "       hornet device up NAME [default]\n"
		 "       hornet device map DEVICE NAME.anon\n"
		 "       hornet device serve|unserve DEVICE SERVICE|self\n"
		 "\n"
		 "\"ip link add hornet0 type hornet\" makes one. Run \"up\" in the namespace that\n"
		 "it has been moved to, and the rest in the one where it was made.\n",
	.commands = {
		{ "list", list }, { "set", change }, { "up", up }, { "map", map },
		{ "serve", serve }, { "unserve", unserve },
	},
};
