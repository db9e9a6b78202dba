// SPDX-License-Identifier: GPL-2.0
#include <netinet/ether.h>
#include <stdarg.h>
#include <stdio.h>

#include "attest/tpm.h"
#include "common/ini_file.h"
#include "common/member.h"
#include "settings.h"

#define RELAY		(1U << IMAGE_RELAY)
#define AUTHORITY	(1U << IMAGE_AUTHORITY)
#define CLIENT		(1U << IMAGE_CLIENT)
#define SERVICE		(1U << IMAGE_SERVICE)
#define PUBLIC		(RELAY | AUTHORITY)
#define PRIVATE		(CLIENT | SERVICE)
#define ALL		(PUBLIC | PRIVATE)

#define WORD_MAX	128

static const char *const role_names[] = { "relay", "authority", "client", "service" };
static const char *const node_roles[] = { "relay", "server", "client", "client" };

struct parser {
	struct image_settings *settings;
	enum image_role role;
	struct interface *interface;	/* of the present section */
	size_t len;			/* of settings->node_text, or more if that is full */
	int lines;			/* in it */
	const char *section;		/* its last */
	int *set_at;
};

typedef int value_parser(struct parser *parser, const char *value, struct error *err);

static int set_mac(struct parser *parser, const char *value, struct error *err)
{
	parser->interface->has_mac = true;
	if (strlen(value) > 3 * ETH_ALEN - 1 || !ether_aton_r(value, &parser->interface->mac))
		return error_set(err, -EINVAL, "\"%s\" is not like 52:54:00:12:34:56", value);
	return 0;
}

static int parse_host(const char *text, union endpoint *host, struct error *err)
{
	if (!endpoint_parse(text, host) || endpoint_port(host))
		return error_set(err, -EINVAL, "\"%s\" is not an IP address without a port", text);
	return 0;
}

static int add_address(struct parser *parser, const char *value, struct error *err)
{
	struct interface *interface = parser->interface;
	const char *slash = strchr(value, '/');
	union endpoint address;
	char host[WORD_MAX];
	s64 len;

	snprintf(host, sizeof(host), "%.*s", (int)strcspn(value, "/"), value);
	if (!slash || parse_host(host, &address, err) || !endpoint_is_unicast(&address) ||
	    !parse_number(slash + 1, 1, address.any.sa_family == AF_INET ? 32 : 128, &len))
		return error_set(err, -EINVAL, "\"%s\" is not a host's ADDRESS/LENGTH; there is no DHCP",
				 value);
	if (interface->count == IMAGE_ADDRESSES_MAX)
		return error_set(err, -EINVAL, "the limit is %d addresses", IMAGE_ADDRESSES_MAX);
	interface->addresses[interface->count] = address;
	interface->prefix_lens[interface->count++] = len;
	return 0;
}

static int add_gateway(struct parser *parser, const char *value, struct error *err)
{
	union endpoint gateway, *place;

	if (parse_host(value, &gateway, err))
		return -EINVAL;
	place = &parser->settings->gateways[gateway.any.sa_family == AF_INET6];
	if (place->any.sa_family)
		return error_set(err, -EINVAL, "the limit is one of each IP version");
	*place = gateway;
	return 0;
}

static int set_dns(struct parser *parser, const char *value, struct error *err)
{
	return parse_host(value, &parser->settings->dns, err);
}

static int set_token(struct parser *parser, const char *value, struct error *err)
{
	struct token token;

	if (strlen(value) >= TOKEN_TEXT_MAX)
		return error_set(err, -EINVAL, "it is too long");
	if (token_parse(&token, value, err))
		return -EINVAL;
	if (!(token.roles & ROLE_AUTHORITY) != (parser->role != IMAGE_AUTHORITY) ||
	    (parser->role == IMAGE_RELAY && !(token.roles & ROLE_RELAY)))
		return error_set(err, -EINVAL, "this image needs one from \"hornet network invite %s\"",
				 role_names[MIN(parser->role, IMAGE_CLIENT)]);
	snprintf(parser->settings->token, TOKEN_TEXT_MAX, "%s", value);
	return 0;
}

static int set_discard(struct parser *parser, const char *value, struct error *err)
{
	struct text *name = &parser->settings->discard;

	if (!*value || strlen(value) >= sizeof(name->s) || value[strspn(value, "0123456789abcdef")])
		return error_set(err, -EINVAL, "give the name that the image shows for its state");
	snprintf(name->s, sizeof(name->s), "%s", value);
	return 0;
}

static int add_port(struct parser *parser, const char *value, struct error *err)
{
	struct service_settings *service = &parser->settings->service;
	char port[WORD_MAX], target[WORD_MAX], more;
	struct service_port entry;
	s64 number;

	if (sscanf(value, "%127s to %127s %c", port, target, &more) != 2 ||
	    !parse_number(port, 1, UINT16_MAX, &number) || !endpoint_parse(target, &entry.target) ||
	    !endpoint_port(&entry.target))
		return error_set(err, -EINVAL, "\"%s\" is not PORT to ADDRESS:PORT", value);
	if (!endpoint_is_unicast(&entry.target) || endpoint_is_loopback(&entry.target))
		return error_set(err, -EINVAL, "\"%s\" is not another host", target);
	entry.port = number;
	for (unsigned int i = 0; i < service->port_count; i++)
		if (service->ports[i].port == entry.port)
			return error_set(err, -EINVAL, "port %u is already forwarded", entry.port);
	if (service->port_count == SERVICE_PORTS_MAX)
		return error_set(err, -EINVAL, "the limit is %d ports", SERVICE_PORTS_MAX);
	service->ports[service->port_count++] = entry;
	return 0;
}

static int add_client(struct parser *parser, const char *value, struct error *err)
{
	struct client_list *clients = &parser->settings->service.clients;

	if (clients->count == SERVICE_CLIENTS_MAX)
		return error_set(err, -EINVAL, "the limit is %d clients", SERVICE_CLIENTS_MAX);
	if (strlen(value) != 2 * KEY_LEN || sodium_hex2bin(clients->keys[clients->count++], KEY_LEN,
							   value, 2 * KEY_LEN, NULL, NULL, NULL))
		return error_set(err, -EINVAL, "a key is the 64 digits from \"hornet service key\"");
	clients->private = true;
	return 0;
}

static int set_name(struct parser *parser, const char *value, struct error *err)
{
	char full[WORD_MAX];

	snprintf(full, sizeof(full), "%.100s%s", value, strchr(value, '.') ? "" : HORNET_NAME_SUFFIX);
	if (hornet_name_parse(full, parser->settings->name))
		return error_set(err, -EINVAL, "\"%s\" is not 1 to %d letters, digits and inner hyphens",
				 value, HORNET_NAME_MAX);
	return 0;
}

enum form { ONCE, REPEATED, LIST };

/* Those without a parser are hornet.conf's own. */
static const struct allowed {
	const char *section, *key;
	unsigned int roles;
	enum form form;
	value_parser *parse;
} allowed[] = {
	{ "interface", "mac", ALL, ONCE, set_mac },
	{ "interface", "address", ALL, LIST, add_address },
	{ "interface", "gateway", ALL, LIST, add_gateway },
	{ "interface", "dns", RELAY, ONCE, set_dns },
	{ "lan", "mac", PRIVATE, ONCE, set_mac },
	{ "lan", "address", PRIVATE, LIST, add_address },
	{ "network", "token", ALL, ONCE, set_token },
	{ "state", "discard", ALL, ONCE, set_discard },
	{ "service", "port", SERVICE, REPEATED, add_port },
	{ "service", "clients", SERVICE, LIST, add_client },
	{ "service", "name", SERVICE, ONCE, set_name },
	{ "node", "version", ALL, ONCE, NULL },
	{ "node", "address", PUBLIC, LIST, NULL },
	{ "node", "port", PUBLIC, ONCE, NULL },
	{ "node", "nickname", PUBLIC, ONCE, NULL },
	{ "node", "family", PUBLIC, ONCE, NULL },
	{ "node", "cell-rate", ALL, ONCE, NULL },
	{ "node", "setup-rate", ALL, ONCE, NULL },
	{ "node", "core-rate", ALL, ONCE, NULL },
	{ "node", "bandwidth", PUBLIC, ONCE, NULL },
	{ "node", "max-links", ALL, ONCE, NULL },
	{ "node", "lanes", ALL, ONCE, NULL },
	{ "node", "max-circuits", ALL, ONCE, NULL },
	{ "node", "neighbour-circuits", ALL, ONCE, NULL },
	{ "node", "circuit-memory", ALL, ONCE, NULL },
	{ "node", "neighbour-memory", ALL, ONCE, NULL },
	{ "client", "path-length", ALL, ONCE, NULL },
	{ "client", "attested", ALL, ONCE, NULL },
	{ "client", "socks-lan", CLIENT, ONCE, NULL },
	{ "exit", "enable", RELAY, ONCE, NULL },
	{ "exit", "private", RELAY, ONCE, NULL },
	{ "exit", "bandwidth", RELAY, ONCE, NULL },
	{ "exit", "allow", RELAY, REPEATED, NULL },
	{ "exit", "deny", RELAY, REPEATED, NULL },
	{ "authority", "relays-per-block", AUTHORITY, ONCE, NULL },
};

static __printf(2, 3) void emit(struct parser *parser, const char *format, ...)
{
	size_t size = sizeof(parser->settings->node_text), at = MIN(parser->len, size);
	va_list args;

	va_start(args, format);
	parser->len += vsnprintf(parser->settings->node_text + at, size - at, format, args);
	va_end(args);
	parser->lines++;
}

/* It keeps its line's number, so that what config_parse() says fits the operator's file. */
static int pass_on(struct parser *parser, const struct allowed *setting,
		   const struct ini_line *line, struct error *err)
{
	bool header = strcmp(parser->section, setting->section) != 0;

	/* Here first, since a second reading would take off a second pair of quotes. */
	if (config_set(&parser->settings->node, setting->section, setting->key, line->value, err))
		return -EINVAL;
	while (parser->lines < line->number - 1 - header)
		emit(parser, "\n");
	if (header)
		emit(parser, "[%s]\n", setting->section);
	emit(parser, "%s = %s\n", setting->key, line->value);
	parser->section = setting->section;
	return 0;
}

static int parse_list(struct parser *parser, value_parser *parse, const char *value,
		      struct error *err)
{
	int ret = 0;

	/* An empty list of clients must not pass for a service that is open to all. */
	if (!value[strspn(value, INI_SEPARATORS)])
		return error_set(err, -EINVAL, "the list is empty");
	while (!ret && *(value += strspn(value, INI_SEPARATORS))) {
		int len = (int)strcspn(value, INI_SEPARATORS);
		char word[WORD_MAX];

		snprintf(word, sizeof(word), "%.*s", len, value);
		ret = parse(parser, word, err);
		value += len;
	}
	return ret;
}

static const struct allowed *find(const struct parser *parser, const struct ini_line *line)
{
	for (size_t i = 0; i < ARRAY_SIZE(allowed); i++)
		if (!strcasecmp(line->section, allowed[i].section) &&
		    !strcasecmp(line->key, allowed[i].key) && allowed[i].roles & 1U << parser->role)
			return &allowed[i];
	return NULL;
}

static int handle(void *data, const struct ini_line *line, struct error *err)
{
	struct parser *parser = data;
	const struct allowed *setting = find(parser, line);
	int ret, *set_at;

	if (!setting)
		return error_set(err, -EINVAL, "the %s image does not allow \"%s\" in the section [%s]",
				 role_names[parser->role], line->key, line->section);
	set_at = &parser->set_at[setting - allowed];
	if (*set_at && setting->form == ONCE)
		return error_set(err, -EINVAL, "\"%s\" was already set in line %d", line->key,
				 *set_at);
	*set_at = line->number;
	if (!setting->parse)
		return pass_on(parser, setting, line, err);

	parser->interface = &parser->settings->interfaces[!strcmp(setting->section, "lan")];
	ret = setting->form == LIST ? parse_list(parser, setting->parse, line->value, err) :
				      setting->parse(parser, line->value, err);
	if (ret)
		error_prefix(err, "%s", setting->key);
	return ret;
}

static const char *find_lack(const struct image_settings *settings, enum image_role role)
{
	const struct interface *first = &settings->interfaces[INTERFACE_MAIN];
	const struct interface *lan = &settings->interfaces[INTERFACE_LAN];

	if (!first->count)
		return "[interface] needs \"address\"";
	if ((lan->count || lan->has_mac) && !(lan->count && lan->has_mac && first->has_mac))
		return "[lan] needs \"mac\" and \"address\", and then [interface] needs \"mac\" too";
	if (role == IMAGE_CLIENT && !settings->node.socks.any.sa_family)
		return "[client] needs \"socks-lan\", the address at which to take SOCKS";
	if (role == IMAGE_SERVICE && !settings->service.port_count)
		return "[service] needs \"port\"";
	if (settings->node.exit && !settings->dns.any.sa_family)
		return "an exit needs \"dns\" in [interface]";
	return NULL;
}

/* Were one of these ever allowed by mistake, config_parse() would refuse it as set twice. */
static void emit_fixed(struct parser *parser)
{
	const struct image_settings *settings = parser->settings;
	const struct interface *first = &settings->interfaces[INTERFACE_MAIN];
	unsigned int role = 1U << parser->role;

	emit(parser, "[node]\nroles = %s\nlocked = yes\ntpm = " TPM_DEFAULT "\n"
	     "ipsec = no\nstreams = yes\ngateway = %s\n", node_roles[parser->role],
	     role & PRIVATE || settings->node.exit ? "yes" : "no");
	for (unsigned int i = 0; role & PUBLIC && !settings->node.address_count && i < first->count;
	     i++)
		emit(parser, "address = %s\n", endpoint_text(&first->addresses[i]).s);
	emit(parser, "[log]\npeers = no\n[client]\nshortest-path = 3\n%s",
	     role & CLIENT ? "" : "socks = no\n");
}

int image_settings_parse(struct image_settings *settings, enum image_role role, const char *name,
			 const char *text, size_t len, struct error *err)
{
	int set_at[ARRAY_SIZE(allowed)] = {}, ret;
	struct parser parser = { .settings = settings, .role = role, .section = "", .set_at = set_at };
	const char *lack;

	memset(settings, 0, sizeof(*settings));
	ret = ini_walk(name, text, len, handle, &parser, err);
	if (ret)
		return ret;
	lack = find_lack(settings, role);
	if (lack)
		return error_set(err, -EINVAL, "%s:1: %s", name, lack);
	emit_fixed(&parser);
	if (parser.len >= sizeof(settings->node_text))
		return error_set(err, -EFBIG, "%s:1: the file is too long", name);
	return config_parse(&settings->node, name, settings->node_text, parser.len, err);
}

int image_role_parse(const char *text, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(role_names); i++)
		if (!strcmp(text, role_names[i]))
			return (int)i;
	return error_set(err, -EINVAL, "\"%s\" is not the role of an image", text);
}
