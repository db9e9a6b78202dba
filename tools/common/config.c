// SPDX-License-Identifier: GPL-2.0
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>

#include "ini_file.h"
#include "setting.h"

static int set_number(struct config *config, const struct setting *setting, const char *value,
		      struct error *err)
{
	s64 number;

	if (!parse_number(value, setting->min, setting->max, &number))
		return error_set(err, -EINVAL, "\"%s\" is not a whole number from %u to %u", value,
				 setting->min, setting->max);
	*(u32 *)field(config, setting) = number;
	return 0;
}

static int switch_value(const char *value)
{
	static const char *const words[] = { "no", "yes", "false", "true", "off", "on", "0", "1" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (!strcasecmp(value, words[i]))
			return (int)(i % 2);
	return -EINVAL;
}

static int set_switch(struct config *config, const struct setting *setting, const char *value,
		      struct error *err)
{
	if (switch_value(value) < 0)
		return error_set(err, -EINVAL, "\"%s\" is neither yes nor no", value);
	*(bool *)field(config, setting) = switch_value(value);
	return 0;
}

static int set_name(struct config *config, const struct setting *setting, const char *value,
		    struct error *err)
{
	if (*value && !descriptor_name_valid(value, strlen(value)))
		return error_set(err, -EINVAL, "\"%s\" is not 1 to %d letters, digits, - or _",
				 value, DESCRIPTOR_NAME_MAX);
	snprintf(field(config, setting), DESCRIPTOR_NAME_MAX + 1, "%s", value);
	return 0;
}

static int set_string(struct config *config, const struct setting *setting, const char *value,
		      struct error *err)
{
	if (!*value || strlen(value) >= setting->max)
		return error_set(err, -EINVAL, "the value must have 1 to %u characters",
				 setting->max - 1);
	snprintf(field(config, setting), setting->max, "%s", value);
	return 0;
}

static int set_path(struct config *config, const struct setting *setting, const char *value,
		    struct error *err)
{
	if (*value != '/')
		return error_set(err, -EINVAL, "\"%s\" is not an absolute path", value);
	return set_string(config, setting, value, err);
}

static int add_role(struct config *config, const struct setting *setting, const char *value,
		    struct error *err)
{
	u32 *roles = field(config, setting);

	config->roles_given = true;
	if (!strcasecmp(value, "relay"))
		*roles |= ROLE_RELAY;
	else if (!strcasecmp(value, "server"))
		*roles |= ROLE_SERVER;
	else if (strcasecmp(value, "client") != 0)
		return error_set(err, -EINVAL, "\"%s\" is not client, relay or server", value);
	return 0;
}

static int add_listen(struct config *config, const struct setting *setting, const char *value,
		      struct error *err)
{
	union endpoint endpoint;

	if (!endpoint_parse(value, &endpoint) || endpoint_port(&endpoint))
		return error_set(err, -EINVAL, "\"%s\" is not an IP address without a port", value);
	if (endpoint.any.sa_family == AF_INET && !config->listen4.s_addr)
		config->listen4 = endpoint.v4.sin_addr;
	else if (endpoint.any.sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&config->listen6))
		config->listen6 = endpoint.v6.sin6_addr;
	else
		return error_set(err, -EINVAL, "the limit is %u address of each IP version",
				 setting->max);
	return 0;
}

static int add_address(struct config *config, const struct setting *setting, const char *value,
		       struct error *err)
{
	union endpoint endpoint;

	if (!endpoint_parse(value, &endpoint))
		return error_set(err, -EINVAL,
				 "\"%s\" is not a numeric ADDRESS, ADDRESS:PORT or [ADDRESS]:PORT",
				 value);
	if (!endpoint_is_unicast(&endpoint))
		return error_set(err, -EINVAL, "other nodes cannot reach \"%s\"", value);
	if (config->address_count == setting->max)
		return error_set(err, -EINVAL, "the limit is %u addresses", setting->max);
	config->addresses[config->address_count++] = endpoint;
	return 0;
}

static int add_guard(struct config *config, const struct setting *setting, const char *value,
		     struct error *err)
{
	u8 identity[IDENTITY_LEN];

	if (!descriptor_name_valid(value, strlen(value)) && parse_identity(value, identity, err))
		return -EINVAL;
	if (config->guard_count == setting->max)
		return error_set(err, -EINVAL, "the limit is %u guards", setting->max);
	snprintf(config->guards[config->guard_count++], sizeof(config->guards[0]), "%s", value);
	return 0;
}

static int add_id(struct id_list *list, s64 id, struct error *err)
{
	if (list->count == CONFIG_MAX_IDS)
		return error_set(err, -EINVAL, "the limit is %d entries", CONFIG_MAX_IDS);
	list->ids[list->count++] = id;
	return 0;
}

static int add_user(struct config *config, const struct setting *setting, const char *value,
		    struct error *err)
{
	s64 id;

	if (!parse_number(value, 0, UINT32_MAX - 1, &id)) {
		const struct passwd *user = getpwnam(value);

		if (!user)
			return error_set(err, -EINVAL, "there is no user \"%s\"", value);
		id = user->pw_uid;
	}
	return add_id(field(config, setting), id, err);
}

static int add_group(struct config *config, const struct setting *setting, const char *value,
		     struct error *err)
{
	s64 id;

	if (!parse_number(value, 0, UINT32_MAX - 1, &id)) {
		const struct group *group = getgrnam(value);

		if (!group)
			return error_set(err, -EINVAL, "there is no group \"%s\"", value);
		id = group->gr_gid;
	}
	return add_id(field(config, setting), id, err);
}

static int set_pool(struct config *config, const struct setting *setting, const char *value,
		    struct error *err)
{
	return pool_parse(field(config, setting), value, err);
}

static int set_paths(struct config *config, const struct setting *setting, const char *value,
		     struct error *err)
{
	int mode = paths_mode_parse(value, err);

	*(u32 *)field(config, setting) = mode;
	return MIN(mode, 0);
}

static int set_attested(struct config *config, const struct setting *setting, const char *value,
			struct error *err)
{
	static const char *const words[] = { "ignore", "prefer", "require" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (!strcasecmp(value, words[i])) {
			*(enum attested *)field(config, setting) = i;
			return 0;
		}
	}
	return error_set(err, -EINVAL, "\"%s\" is not require, prefer or ignore", value);
}

static int set_socks(struct config *config, const struct setting *setting, const char *value,
		     struct error *err)
{
	union endpoint *socks = field(config, setting);
	s64 port = SOCKS_DEFAULT_PORT;
	int word = switch_value(value);

	if (word == false) {
		memset(socks, 0, sizeof(*socks));
		return 0;
	}
	if (word == true || parse_number(value, 1, UINT16_MAX, &port))
		value = "127.0.0.1";
	if (!endpoint_parse(value, socks) || !endpoint_is_loopback(socks))
		return error_set(err, -EINVAL, "\"%s\" is neither \"no\" nor a loopback ADDRESS:PORT",
				 value);
	if (!endpoint_port(socks))
		endpoint_set_port(socks, port);
	return 0;
}

/* A setting of its own, so that nobody opens a proxy to others by a slip in "socks". */
static int set_socks_lan(struct config *config, const struct setting *setting, const char *value,
			 struct error *err)
{
	union endpoint *socks = field(config, setting);

	if (!endpoint_parse(value, socks) || !endpoint_is_unicast(socks))
		return error_set(err, -EINVAL, "\"%s\" is not one host's ADDRESS or ADDRESS:PORT",
				 value);
	if (!endpoint_port(socks))
		endpoint_set_port(socks, SOCKS_DEFAULT_PORT);
	return 0;
}

static int set_metrics(struct config *config, const struct setting *setting, const char *value,
		       struct error *err)
{
	union endpoint *address = field(config, setting);
	s64 port;

	if (!strcasecmp(value, "no") || !strcasecmp(value, "off")) {
		memset(address, 0, sizeof(*address));
		return 0;
	}
	if (parse_number(value, 1, UINT16_MAX, &port))
		value = "127.0.0.1";
	else
		port = METRICS_DEFAULT_PORT;
	if (!endpoint_parse(value, address))
		return error_set(err, -EINVAL, "\"%s\" is not \"no\", a PORT or a numeric %s", value,
				 "ADDRESS[:PORT]");
	if (!endpoint_port(address))
		endpoint_set_port(address, port);
	return 0;
}

static int add_rule(struct config *config, const struct setting *setting, const char *value,
		    struct error *err)
{
	struct hornet_policy *policy = &config->exit_policy;

	if (policy->count == EXIT_RULES_MAX)
		return error_set(err, -EINVAL, "the limit is %d rules", EXIT_RULES_MAX);
	return rule_parse(&policy->rules[policy->count++], !strcmp(setting->key, "allow"), value,
			  err);
}

#define AT(member)	offsetof(struct config, member)

static const struct setting settings[] = {
	{ "node", "version", set_number, false, AT(version), 1, CONFIG_VERSION },
	{ "node", "roles", add_role, true, AT(roles), 0, 0 },
	{ "node", "port", set_number, false, AT(port), 0, UINT16_MAX },
	{ "node", "listen", add_listen, true, 0, 0, 1 },
	{ "node", "address", add_address, true, 0, 0, DESCRIPTOR_MAX_ENDPOINTS },
	{ "node", "nickname", set_name, false, AT(nickname), 0, 0 },
	{ "node", "family", set_name, false, AT(family), 0, 0 },
	{ "node", "user", set_string, false, AT(user), 0, LOGIN_NAME_MAX },
	{ "node", "descriptors", set_path, false, AT(descriptors), 0, PATH_MAX },
	{ "node", "cell-rate", set_number, false, AT(cell_rate), 100, 2000000 },
	{ "node", "setup-rate", set_number, false, AT(setup_rate), 10, 20000 },
	{ "node", "core-rate", set_number, false, AT(core_rate), 10, 20000 },
	{ "node", "bandwidth", set_number, false, AT(bandwidth), 10, 100000000 },
	{ "node", "max-links", set_number, false, AT(max_links), 16, 1000000 },
	{ "node", "lanes", set_number, false, AT(lanes), 1, 8 },
	{ "node", "streams", set_switch, false, AT(streams), 0, 0 },
	{ "node", "max-circuits", set_number, false, AT(max_circuits), 16, 1000000 },
	{ "node", "neighbour-circuits", set_number, false, AT(neighbour_circuits), 1, 1000000 },
	{ "node", "dedicated-circuits", set_number, false, AT(dedicated_circuits), 0, 1000000 },
	{ "node", "circuit-memory", set_number, false, AT(circuit_memory), 4, 2047 },
	{ "node", "neighbour-memory", set_number, false, AT(neighbour_memory), 1, 100 },
	{ "node", "ipsec", set_switch, false, AT(ipsec), 0, 0 },
	{ "node", "circuit-port", set_number, false, AT(circuit_port), CIRCUIT_PORT_MIN,
	  UINT16_MAX },
	{ "node", "charon-socket", set_path, false, AT(charon_socket), 0, CONFIG_SOCKET_MAX },
	{ "node", "gateway", set_switch, false, AT(gateway), 0, 0 },
	{ "node", "locked", set_switch, false, AT(locked), 0, 0 },
	{ "node", "tpm", set_string, false, AT(tpm), 0, CONFIG_TPM_MAX },
	{ "client", "path-length", set_number, false, AT(path_length), 1, HORNET_MAX_RELAYS },
	{ "client", "shortest-path", set_number, false, AT(shortest_path), 1, HORNET_MAX_RELAYS },
	{ "client", "attested", set_attested, false, AT(attested), 0, 0 },
	{ "client", "guards", add_guard, true, 0, 0, CONFIG_MAX_GUARDS },
	{ "client", "paths", set_paths, false, AT(paths), 0, 0 },
	{ "client", "pool", set_pool, false, AT(pool), 0, 0 },
	{ "client", "socks", set_socks, false, AT(socks), 0, 0 },
	{ "client", "socks-lan", set_socks_lan, false, AT(socks), 0, 0 },
	{ "exit", "enable", set_switch, false, AT(exit), 0, 0 },
	{ "exit", "private", set_switch, false, AT(exit_private), 0, 0 },
	{ "exit", "bandwidth", set_number, false, AT(exit_bandwidth), 10, 100000000 },
	{ "exit", "allow", add_rule, false, 0, 0, 0 },
	{ "exit", "deny", add_rule, false, 0, 0, 0 },
	{ "server", "users", add_user, true, AT(users), 0, 0 },
	{ "server", "groups", add_group, true, AT(groups), 0, 0 },
	{ "authority", "user", set_string, false, AT(authority_user), 0, LOGIN_NAME_MAX },
	{ "authority", "port", set_number, false, AT(authority_port), 1, UINT16_MAX },
	{ "authority", "relays-per-block", set_number, false, AT(relays_per_block), 1, 16384 },
	{ "metrics", "listen", set_metrics, false, AT(metrics), 0, 0 },
	{ "metrics", "exact", set_switch, false, AT(metrics_exact), 0, 0 },
	{ "ota", "roles", ota_add_role, true, 0, 0, 0 },
	{ "ota", "locator", ota_set_address, false, AT(ota.locator), 0, 0 },
	{ "ota", "issuer", set_number, false, AT(ota.issuer), 1, UINT16_MAX },
	{ "ota", "hosts", ota_add_prefix, true, 0, 0, OTA_PREFIXES_MAX },
	{ "ota", "outside", ota_add_interface, true, 0, 0, OTA_OUTSIDE_MAX },
	{ "ota", "tunnel", set_switch, false, AT(ota.tunnel), 0, 0 },
	{ "ota", "cover", ota_set_address, false, AT(ota.cover), 0, 0 },
	{ "ota", "router", ota_set_address, false, AT(ota.router), 0, 0 },
	{ "ota", "router-key", ota_set_key, false, AT(ota.router_key), 0, 0 },
	{ "ota", "listen", set_switch, false, AT(ota.listen), 0, 0 },
	{ "ota", "trust", ota_add_anchor, true, 0, 0, OTA_ANCHORS_MAX },
	{ "log", "peers", set_switch, false, AT(log_peers), 0, 0 },
	{ "log", "link-keys", set_path, false, AT(link_keys), 0, PATH_MAX },
};

static const struct setting *find_setting(const char *section, const char *key, struct error *err)
{
	const char *home = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		if (strcasecmp(key, settings[i].key) != 0)
			continue;
		if (!strcasecmp(section, settings[i].section))
			return &settings[i];
		home = home ?: settings[i].section;
	}
	if (home)
		error_format(err, "\"%s\" belongs in the section [%s]", key, home);
	else
		error_format(err, "unknown setting \"%s\" in the section [%s]", key, section);
	return NULL;
}

static int apply(struct config *config, const struct setting *setting, const char *value,
		 struct error *err)
{
	int ret = setting->list ? 0 : setting->parse(config, setting, value, err);

	while (setting->list && !ret && *(value += strspn(value, INI_SEPARATORS))) {
		int len = (int)strcspn(value, INI_SEPARATORS);
		char word[LOGIN_NAME_MAX];

		snprintf(word, sizeof(word), "%.*s", len, value);
		ret = setting->parse(config, setting, word, err);
		value += len;
	}
	if (ret)
		error_prefix(err, "%s", setting->key);
	return ret;
}

int config_set(struct config *config, const char *section, const char *key, const char *value,
	       struct error *err)
{
	const struct setting *setting = find_setting(section, key, err);

	return setting ? apply(config, setting, value, err) : -EINVAL;
}

struct parser {
	struct config *config;
	struct error *err;
	int set_at[ARRAY_SIZE(settings)];
};

static int handle(void *data, const struct ini_line *line, struct error *err)
{
	const struct setting *setting = find_setting(line->section, line->key, err);
	struct parser *parser = data;
	int *set_at;

	if (!setting)
		return -EINVAL;
	set_at = &parser->set_at[setting - settings];
	if (*set_at && !setting->list && setting->parse != add_rule)
		return error_set(err, -EINVAL, "\"%s\" was already set in line %d", line->key,
				 *set_at);
	*set_at = line->number;
	return apply(parser->config, setting, line->value, err);
}

static int line_of(const struct parser *parser, const char *section, const char *key)
{
	return parser->set_at[find_setting(section, key, parser->err) - settings];
}

static int check_ipsec(struct parser *parser)
{
	const struct config *config = parser->config;
	int line = line_of(parser, "node", "ipsec");
	bool clash = config->circuit_port == config->port;

	if (!config->ipsec)
		return 0;
	if (!config->roles || !config->streams)
		return error_set(parser->err, line,
				 "ipsec: only a relay or server that takes streams can use it");
	for (unsigned int i = 0; i < config->address_count; i++)
		clash |= config->circuit_port == endpoint_port(&config->addresses[i]);
	if (clash)
		return error_set(parser->err, line_of(parser, "node", "circuit-port") ?: line,
				 "\"circuit-port\" is %u, which the node's links use; set another",
				 config->circuit_port);
	return 0;
}

static int check_locked(struct parser *parser)
{
	const struct config *config = parser->config;

	if (config->locked && config->log_peers)
		return error_set(parser->err, line_of(parser, "log", "peers"),
				 "peers: a locked node names no peer in its log");
	if (config->locked && *config->link_keys)
		return error_set(parser->err, line_of(parser, "log", "link-keys"),
				 "link-keys: a locked node gives no key away");
	if (config->locked && config->ipsec)
		return error_set(parser->err, line_of(parser, "node", "ipsec"),
				 "ipsec: a locked node gives no circuit a connection of its own");
	return 0;
}

static int complete_exit(struct parser *parser)
{
	struct config *config = parser->config;
	int line = line_of(parser, "exit", "enable");

	config->gateway_given = line_of(parser, "node", "gateway");
	if (!config->exit)
		return 0;
	if (!(config->roles & ROLE_RELAY) || (config->gateway_given && !config->gateway))
		return error_set(parser->err, line,
				 "enable: only a relay whose \"gateway\" is on can be an exit");
	config->roles |= ROLE_SERVER;
	config->exit_policy.flags = config->exit_private ? HORNET_POLICY_PRIVATE : 0;
	config->exit_policy.bandwidth = htobe32(config->exit_bandwidth);
	policy_complete(&config->exit_policy, config->addresses, config->address_count);
	return 0;
}

static int check_socks(struct parser *parser)
{
	int line = line_of(parser, "client", "socks-lan");

	if (!line || !line_of(parser, "client", "socks"))
		return 0;
	return error_set(parser->err, line, "socks-lan: it takes the place of \"socks\"; set only one");
}

static int complete_metrics(struct parser *parser)
{
	struct config *config = parser->config;
	int line = line_of(parser, "metrics", "listen");

	if (!line && !config->locked)
		config->metrics = endpoint_of("\177\0\0\1", sizeof(struct in_addr),
					      METRICS_DEFAULT_PORT);
	if (!config->metrics.any.sa_family)
		return 0;
	if (config->locked)
		return error_set(parser->err, line, "listen: a locked node serves no metrics");
	if (config->metrics_exact && !endpoint_is_loopback(&config->metrics))
		return error_set(parser->err, line_of(parser, "metrics", "exact"),
				 "exact: such metrics can follow a user, and must stay on loopback");
	return 0;
}

static int check_ota(struct parser *parser)
{
	const char *key = ota_config_check(&parser->config->ota, parser->err);

	return key ? line_of(parser, "ota", key) : 0;
}

/* Defaults and checks that depend on other settings. Returns the line at fault, or 0. */
static int complete(struct parser *parser)
{
	struct config *config = parser->config;

	/* No default, or a file that was emptied by accident would turn a relay into a client. */
	if (!config->roles_given)
		return error_set(parser->err, line_of(parser, "node", "roles") ?: 1,
				 "[node] needs \"roles\": client, relay or server");
	if (config->path_length < config->shortest_path)
		return error_set(parser->err, line_of(parser, "client", "path-length") ?:
					      line_of(parser, "client", "shortest-path"),
				 "\"path-length\" is %u, and \"shortest-path\" forbids less than %u",
				 config->path_length, config->shortest_path);
	if (!line_of(parser, "server", "users"))
		config->users = (struct id_list) { .count = 1 };
	if (!config->roles)
		return 0;

	if (!line_of(parser, "node", "port"))
		config->port = HORNET_DEFAULT_PORT;
	if (!config->port)
		return error_set(parser->err, line_of(parser, "node", "port"),
				 "port: a relay or server needs a fixed one");
	if (!config->address_count)
		return error_set(parser->err, line_of(parser, "node", "roles"),
				 "a relay or server needs \"address\", where others can reach it");
	for (unsigned int i = 0; i < config->address_count; i++)
		if (!endpoint_port(&config->addresses[i]))
			endpoint_set_port(&config->addresses[i], config->port);
	return 0;
}

int config_parse(struct config *config, const char *name, const char *text, size_t len,
		 struct error *err)
{
	struct parser parser = { .config = config, .err = err };
	int line, ret;

	*config = (struct config) {
		.version = CONFIG_VERSION,
		.user = CONFIG_DEFAULT_USER,
		.cell_rate = 25000,
		.setup_rate = 500,
		.core_rate = 1000,
		.max_links = 8192,
		.lanes = 1,
		.streams = true,
		.max_circuits = 16384,
		.neighbour_circuits = 4096,
		.dedicated_circuits = 2048,
		.neighbour_memory = 50,
		.circuit_port = 4677,
		.path_length = 3,
		.shortest_path = 1,
		.pool = { HORNET_DEFAULT_POOL, HORNET_DEFAULT_POOL_LEN },
		.socks = endpoint_of("\177\0\0\1", sizeof(struct in_addr), SOCKS_DEFAULT_PORT),
		.authority_user = "hornet-dir",
		.relays_per_block = 4,
	};
	ret = ini_walk(name, text, len, handle, &parser, err);
	if (ret)
		return ret;
	line = complete(&parser) ?: check_ipsec(&parser) ?: check_locked(&parser) ?:
	       complete_exit(&parser) ?: check_socks(&parser) ?: check_ota(&parser) ?:
	       complete_metrics(&parser);
	if (!line)
		return 0;
	error_prefix(err, "%s:%d", name, line);
	return -EINVAL;
}

static int digest_line(void *state, const struct ini_line *line, struct error *err __always_unused)
{
	const char *const parts[] = { line->section, line->key, line->value };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		crypto_generichash_update(state, (const u8 *)parts[i], strlen(parts[i]) + 1);
	return 0;
}

static int digest_settings(struct config *config, const char *name, const char *text, size_t len,
			   struct error *err)
{
	crypto_generichash_state state;

	crypto_generichash_init(&state, NULL, 0, sizeof(config->digest));
	return ini_walk(name, text, len, digest_line, &state, err) ?:
	       crypto_generichash_final(&state, config->digest, sizeof(config->digest));
}

int config_load(struct config *config, const struct layout *layout, struct error *err)
{
	char text[STORE_FILE_MAX];
	ssize_t len = file_read(NULL, layout->config, text, sizeof(text), err);
	int ret;

	if (len == -ENOENT)
		return error_set(err, -ENOENT,
				 "%s is missing; run \"hornet%s init client|relay|server\"",
				 layout->config, layout->option);
	if (len < 0)
		return (int)len;
	ret = config_parse(config, layout->config, text, len, err) ?:
	      digest_settings(config, layout->config, text, len, err);
	if (!ret && !*config->descriptors)
		memcpy(config->descriptors, layout->descriptors, sizeof(layout->descriptors));
	/* A path that is cut short is too long for hornetd's own socket as well. */
	if (!ret && !*config->charon_socket)
		snprintf(config->charon_socket, sizeof(config->charon_socket), "%.95s/charon.vici",
			 *layout->netns ? layout->run : "/run");
	return ret;
}

const char *roles_text(u32 roles)
{
	if (roles & ROLE_RELAY)
		return roles & ROLE_SERVER ? "relay server" : "relay";
	return roles & ROLE_SERVER ? "server" : "client";
}
