// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "cli.h"
#include "common/hosting.h"

#define PUBLISH_PATIENCE_MS	30000
#define POLL_US			100000

static struct folder daemon_folder;

static void open_folder(void)
{
	need_root();
	need_network();
	check(folder_open(&daemon_folder, cli.layout.daemon_state, &cli.err));
}

static const char *take_label(char ***args)
{
	const char *label = **args;

	if (!label || *label == '-' || !descriptor_name_valid(label, strlen(label)))
		die_usage("give the service a label of 1 to %d letters, digits, - or _",
			  DESCRIPTOR_NAME_MAX);
	++*args;
	return label;
}

static void load(struct service_settings *service, const char *label)
{
	int ret = service_load(service, &daemon_folder, service_file_name(label).s, &cli.err);

	if (ret == -ENOENT)
		die("there is no service \"%s\"; see \"hornet%s service\"", label,
		    cli.layout.option);
	check(ret);
}

static void save(const struct service_settings *service)
{
	check(service_save(service, &daemon_folder, &cli.err));
}

/* What hornetd says of each, by label. NULL if it is not running. */
static json_t *states(void)
{
	json_t *all;

	control_call(&cli.layout, "services", &all, &cli.err);
	return all;
}

static bool is_published(json_t *state)
{
	return json_is_true(json_object_get(state, "published"));
}

static const char *trouble_of(json_t *state)
{
	return json_string_value(json_object_get(state, "trouble"));
}

static void print_state(json_t *state)
{
	json_t *points = json_object_get(state, "points");
	s64 bits = json_integer_value(json_object_get(state, "work_bits"));
	u8 identity[IDENTITY_LEN];

	out_flag("published", NULL, is_published(state));
	out_text("    %s",
		 !state ? "not running" : is_published(state) ? "published" : "unpublished");
	out_number("authorities", is_published(state) ? " at %s authorities" : NULL,
		   json_integer_value(json_object_get(state, "authorities")));
	out_number("work_bits", bits ? ", asking for %s bits of work" : NULL, bits);
	if (trouble_of(state))
		out_string("trouble", ": %s", trouble_of(state));
	out_text("\n");
	out_array("points");
	for (size_t i = 0; i < json_array_size(points); i++) {
		json_t *point = json_array_get(points, i);
		const char *name = json_string_value(json_object_get(point, "identity"));

		out_json(NULL, json_incref(point));
		if (cli.stats && name && !hornet_identity_parse(name, identity))
			out_text("    point %s\n", node_name(identity).s);
	}
	out_end();
}

static void print(const struct service_settings *service, json_t *state)
{
	out_object(NULL);
	out_string("label", "%s", service->label);
	out_string("identity", " %s\n", identity_text(service->identity.public).s);
	out_array("ports");
	for (unsigned int i = 0; i < service->port_count; i++) {
		out_object(NULL);
		out_number("port", "    port %s", service->ports[i].port);
		out_string("to", " to %s\n", endpoint_text(&service->ports[i].target).s);
		out_end();
	}
	out_end();
	out_array("clients");
	for (unsigned int i = 0; i < service->clients.count; i++)
		out_string(NULL, "    client %s\n", hex_text(service->clients.keys[i], KEY_LEN).s);
	out_end();
	print_state(state);
	out_end();
}

static void print_file(const char *name, void *all)
{
	struct service_settings service;

	if (service_load(&service, &daemon_folder, name, &cli.err))
		fprintf(stderr, "hornet: skipped %s\n", cli.err.text);
	else
		print(&service, json_object_get(all, service.label));
	explicit_bzero(&service, sizeof(service));
}

static void list(char **args)
{
	json_t *all;

	no_more(args);
	open_folder();
	all = states();
	out_array(NULL);
	check(folder_walk(&daemon_folder, SERVICE_SUFFIX, print_file, all, &cli.err));
	out_end();
	json_decref(all);
}

/* Returns what hornetd says of all services, once it has published this one or given up. */
static json_t *await_publication(const char *label)
{
	s64 deadline = monotonic_ms() + PUBLISH_PATIENCE_MS;
	json_t *all = NULL, *state;

	if (!reload_daemon()) {
		fprintf(stderr, "hornet: it is published once \"%s\" runs\n", cli.layout.start);
		return NULL;
	}
	do {
		json_decref(all);
		usleep(POLL_US);
		all = states();
		state = json_object_get(all, label);
	} while (state && !is_published(state) && monotonic_ms() < deadline);
	if (!is_published(state))
		fprintf(stderr,
			"hornet: warning: it is not published yet: %s; hornetd keeps trying\n",
			!state ? "restart hornetd" : trouble_of(state) ?: "no answer");
	return all;
}

static struct service_port *find_port(struct service_settings *service, u16 port)
{
	for (unsigned int i = 0; i < service->port_count; i++)
		if (service->ports[i].port == port)
			return &service->ports[i];
	return NULL;
}

static const char *take_option(char ***args, const char *dashed)
{
	return take(args, dashed) ?: take(args, dashed + strlen("--"));
}

static void take_port(char ***args, struct service_settings *service, const char *value)
{
	u16 number = number_arg("the port", value, 1, UINT16_MAX);
	struct service_port *port = find_port(service, number);
	const char *target = take_option(args, "--to");
	char word[128];

	if (!port && service->port_count == SERVICE_PORTS_MAX)
		die("the limit is %d ports for one service", SERVICE_PORTS_MAX);
	port = port ?: &service->ports[service->port_count++];
	port->port = number;
	snprintf(word, sizeof(word), "%s", target ?: value);
	parse_tcp_address(word, 1, &port->target);
}

static u8 *find_client(struct client_list *clients, const char *text, u8 key[KEY_LEN])
{
	if (!text || strlen(text) != 2 * KEY_LEN ||
	    sodium_hex2bin(key, KEY_LEN, text, 2 * KEY_LEN, NULL, NULL, NULL))
		die_usage("a client's key is the 64 digits that \"hornet service key\" gives it");
	for (unsigned int i = 0; i < clients->count; i++)
		if (same_key(clients->keys[i], key))
			return clients->keys[i];
	return NULL;
}

static void add_client(struct client_list *clients, const char *text)
{
	u8 key[KEY_LEN];

	if (find_client(clients, text, key))
		return;
	if (clients->count == SERVICE_CLIENTS_MAX)
		die("the limit is %d clients for one service", SERVICE_CLIENTS_MAX);
	memcpy(clients->keys[clients->count++], key, KEY_LEN);
}

static void count_file(const char *name __always_unused, void *count)
{
	++*(unsigned int *)count;
}

static void create(struct service_settings *service, const char *label)
{
	unsigned int count = 0;

	check(folder_walk(&daemon_folder, SERVICE_SUFFIX, count_file, &count, &cli.err));
	if (count >= SERVICES_MAX)
		die("the limit is %d services", SERVICES_MAX);
	memset(service, 0, sizeof(*service));
	snprintf(service->label, sizeof(service->label), "%s", label);
	signing_key_create(&service->identity);
}

static void add(char **args)
{
	const char *label = take_label(&args), *value;
	struct service_settings service;
	struct config config;
	json_t *all;

	open_folder();
	if (file_exists(&daemon_folder, service_file_name(label).s))
		load(&service, label);
	else
		create(&service, label);
	while (*args) {
		value = take_option(&args, "--port");
		if (value)
			take_port(&args, &service, value);
		else if (take_flag(&args, "--private") || take_flag(&args, "private"))
			service.clients.private = true;
		else
			no_more(args);
	}
	save(&service);
	if (!config_load(&config, &cli.layout, &cli.err) && config.roles)
		fprintf(stderr, "hornet: warning: this node is public, and its downtime can give the service away\n");

	all = await_publication(label);
	if (cli.json)
		print(&service, json_object_get(all, label));
	out_text("%s\n", identity_text(service.identity.public).s);
	json_decref(all);
	explicit_bzero(&service, sizeof(service));
}

static void delete(char **args)
{
	const char *label = take_label(&args), *value = take_option(&args, "--port");
	struct service_settings service;
	struct service_port *port;
	struct names names;

	no_more(args);
	open_folder();
	load(&service, label);
	if (value) {
		port = find_port(&service, number_arg("the port", value, 1, UINT16_MAX));
		if (!port)
			die("the service forwards no port %s", value);
		*port = service.ports[--service.port_count];
		save(&service);
	} else {
		check(names_load(&names, &daemon_folder, &cli.err));
		for (unsigned int i = 0; i < names.count; i++)
			if (!strcmp(names.list[i].service, label))
				die("it holds the name %s" HORNET_NAME_SUFFIX "; release that first",
				    names.list[i].name);
		if (unlinkat(daemon_folder.fd, service_file_name(label).s, 0))
			check(error_errno(&cli.err, label));
	}
	explicit_bzero(&service, sizeof(service));
	reload_daemon();
}

static void change_clients(char **args, bool allow)
{
	const char *label = take_label(&args);
	struct service_settings service;
	struct client_list *clients = &service.clients;
	u8 key[KEY_LEN], *listed;

	open_folder();
	load(&service, label);
	do {
		listed = find_client(clients, *args, key);
		if (allow)
			add_client(clients, *args);
		else if (listed)
			memmove(listed, clients->keys[--clients->count], KEY_LEN);
		else
			die("the service lists no client %s", *args);
	} while (*++args);
	clients->private = true;
	save(&service);
	explicit_bzero(&service, sizeof(service));
	json_decref(await_publication(label));
}

static void allow(char **args)
{
	change_clients(args, true);
}

static void deny(char **args)
{
	change_clients(args, false);
}

static void key(char **args)
{
	u8 identity[IDENTITY_LEN];
	struct keypair pair;
	struct keys keys;

	if (!*args)
		die_usage("name the service that is to know this node");
	no_more(args + 1);
	open_folder();
	node_identity(*args, identity);
	check(store_load(&daemon_folder, KEYS_FILE, keys_from_json, &keys, &cli.err));
	service_client_key(&pair, &keys, identity);
	out_object(NULL);
	out_string("key", "%s\n", hex_text(pair.public, KEY_LEN).s);
	out_end();
	explicit_bzero(&keys, sizeof(keys));
	explicit_bzero(&pair, sizeof(pair));
}

const struct object service_object = {
	.name = "service",
	.summary = "publish a server without showing where it is",
	.usage = "Usage: hornet [-s] service [list]\n"
		 "       hornet service add LABEL [--private] [--port PORT [--to [ADDRESS:]TCP_PORT]]...\n"
		 "       hornet service delete LABEL [--port PORT]\n"
		 "       hornet service { allow | deny } LABEL KEY...\n"
		 "       hornet service key ADDRESS\n"
		 "\n"
		 "add makes a hidden service, or adds to one, and prints its address. Each port is\n"
		 "forwarded to a TCP server, by default the same port of 127.0.0.1. Programs with\n"
		 "HORNET sockets can bind the address themselves. delete erases the address for good.\n"
		 "\n"
		 "A service that is private, or has ever allowed a client, is open only to the keys\n"
		 "that it allows. A client gets its own with \"key\".\n",
	.commands = {
		{ "list", list }, { "add", add }, { "delete", delete }, { "allow", allow },
		{ "deny", deny }, { "key", key },
	},
};
