// SPDX-License-Identifier: GPL-2.0
#include <ifaddrs.h>
#include <net/if.h>
#include <pwd.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli.h"

bool init_take_setting(char ***args, struct config *config)
{
	static const char *const keys[] = {
		"address", "port", "nickname", "family", "descriptors", "user", "ipsec",
		"circuit-port", "bandwidth",
	};
	char path[PATH_MAX], cwd[PATH_MAX / 2];

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		const char *value = take(args, keys[i]);

		if (!value)
			continue;
		if (strpbrk(value, "#;\r\n"))
			die_usage("%s: the value cannot hold #, ; or a line break", keys[i]);
		if (!strcmp(keys[i], "descriptors") && *value != '/' && getcwd(cwd, sizeof(cwd))) {
			snprintf(path, sizeof(path), "%s/%s", cwd, value);
			value = path;
		}
		if (config_set(config, "node", keys[i], value, &cli.err))
			die_usage("%s", cli.err.text);
		return true;
	}
	return false;
}

/* The first address of each IP version that another host could reach. */
static void find_addresses(struct config *config)
{
	static const int families[] = { AF_INET, AF_INET6 };
	struct ifaddrs *list;

	if (getifaddrs(&list))
		die("cannot list this host's addresses: %s", strerror(errno));
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		for (const struct ifaddrs *at = list; at; at = at->ifa_next) {
			union endpoint endpoint = { .any.sa_family = families[i] };

			if (!at->ifa_addr || at->ifa_addr->sa_family != families[i] ||
			    (at->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP)
				continue;
			memcpy(&endpoint, at->ifa_addr, endpoint_size(&endpoint));
			if (endpoint_is_unicast(&endpoint)) {
				config->addresses[config->address_count++] = endpoint;
				break;
			}
		}
	}
	freeifaddrs(list);
	if (!config->address_count)
		die("this host has no address to advertise; give one with \"address ADDRESS\"");
}

static void write_setting(FILE *out, const char *comment, const char *key, const char *value,
			  const char *example)
{
	fprintf(out, "\n# %s\n%s%s = %s\n", comment, *value ? "" : "#", key,
		*value ? value : example);
}

static char *compose(const struct config *config)
{
	char addresses[DESCRIPTOR_MAX_ENDPOINTS * sizeof(struct text)] = "", port[16] = "";
	char circuit_port[16] = "", bandwidth[16] = "";
	char *text, *end = addresses;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	if (!out)
		die("out of memory");
	for (unsigned int i = 0; i < config->address_count; i++)
		end = stpcpy(stpcpy(end, i ? ", " : ""), endpoint_text(&config->addresses[i]).s);
	if (config->port)
		snprintf(port, sizeof(port), "%u", config->port);
	if (config->circuit_port)
		snprintf(circuit_port, sizeof(circuit_port), "%u", config->circuit_port);
	if (config->bandwidth)
		snprintf(bandwidth, sizeof(bandwidth), "%u", config->bandwidth);

	fprintf(out, "# HORNET. After a change, run \"hornet%s reload\".\n\n[node]\nversion = %d\n",
		cli.layout.option, CONFIG_VERSION);
	write_setting(out, "client, or relay, server or both. Every node can act as a client.",
		      "roles", roles_text(config->roles), "");
	write_setting(out, "Where other nodes reach a relay or server: up to 4 of ADDRESS[:PORT].",
		      "address", addresses, "192.0.2.1, [2001:db8::1]:4676");
	write_setting(out, "The UDP port to listen on. By default a client takes any free one.",
		      "port", port, "4676");
	write_setting(out, "Listen on one address of an IP version, not on all.",
		      "listen", "", "192.0.2.1, 2001:db8::1");
	write_setting(out, "A name for people. It is published, and proves nothing.",
		      "nickname", config->nickname, "example");
	write_setting(out, "Give all your relays one family, and paths avoid using two of them.",
		      "family", config->family, "example");
	write_setting(out, "The folder of descriptors. This node's own is published there.",
		      "descriptors", config->descriptors, cli.layout.descriptors);
	write_setting(out, "hornetd runs as this user.", "user", config->user, "");
	write_setting(out, "Give circuits their own TCP connections, in ESP. It needs strongSwan.",
		      "ipsec", config->ipsec ? "yes" : "", "no");
	write_setting(out, "The TCP port for those.", "circuit-port", circuit_port, "4677");
	write_setting(out, "kB/s to relay, both ways together. By default there is no limit.",
		      "bandwidth", bandwidth, "5000");
	fputs("\n# Cells, setups and Core cells admitted per second, links, and lanes to send on.\n"
	      "#cell-rate = 25000\n#setup-rate = 500\n#core-rate = 1000\n#max-links = 8192\n"
	      "#lanes = 1\n"
	      "\n# Serve \"hornet exec\", SOCKS and DNS. By default it is on in a network.\n"
	      "#gateway = yes\n"
	      "\n# Whether a relay or server takes streams, on the TCP port of the same number.\n"
	      "#streams = yes\n"
	      "\n# Circuits in all, with one neighbour, and of those with their own connection.\n"
	      "#max-circuits = 16384\n#neighbour-circuits = 4096\n#dedicated-circuits = 2048\n"
	      "\n# MiB that circuits may queue (by default 1/32 of the host's memory),\n"
	      "# and the percentage of it for one neighbour.\n"
	      "#circuit-memory = 256\n#neighbour-memory = 50\n"
	      "\n[client]\n# Relays in each direction, 1 to 6.\n#path-length = 3\n"
	      "\n# Relays that prove what they run: ignore, prefer or require.\n#attested = ignore\n"
	      "\n# First relays to use, in order, in place of those that hornetd picks.\n"
	      "#guards =\n"
	      "\n# For \"hornet exec\": its virtual addresses, and single, pool or packet.\n"
	      "#pool = 198.18.0.0/16\n#paths = single\n"
	      "\n# Where to take SOCKS5 connections, or no.\n#socks = 127.0.0.1:4681\n"
	      "\n[exit]\n# Let others reach the Internet from this relay's address.\n#enable = no\n"
	      "\n# kB/s, and rules in order. Mail and private addresses are refused by default.\n"
	      "#bandwidth = 5000\n#deny = udp\n#allow = tcp port 443\n"
	      "\n[server]\n# Who may serve this node's identity.\n#users = root\n#groups =\n"
	      "\n[authority]\n# For hornet-dir: the most relays in one /24 or /48.\n"
	      "#relays-per-block = 4\n"
	      "\n[log]\n# Whether the log may hold peers' addresses and destinations.\n"
	      "#peers = no\n", out);
	if (fclose(out))
		die("out of memory");
	return text;
}

const struct passwd *find_user(const char *name)
{
	const char *const argv[] = {
		"/usr/sbin/useradd", "--system", "--user-group", "--no-create-home", "--home-dir",
		"/nonexistent", "--shell", "/usr/sbin/nologin", "--", name, NULL,
	};
	const struct passwd *user = getpwnam(name);
	pid_t child;

	if (user)
		return user;
	if (!posix_spawn(&child, argv[0], NULL, NULL, (char *const *)argv, environ))
		waitpid(child, NULL, 0);
	user = getpwnam(name);
	if (!user)
		die("cannot create the user \"%s\"; add it, or name another with \"user\"", name);
	out_text("Created the system user \"%s\".\n", name);
	return user;
}

/* A folder that was already there keeps its owner, unless nothing is in it. */
void make_folder(struct folder *folder, const char *path, const struct passwd *owner)
{
	check(folder_make(path, &cli.err));
	check(folder_open(folder, path, &cli.err));
	if (owner && folder_is_empty(folder) && fchown(folder->fd, owner->pw_uid, owner->pw_gid))
		check(error_errno(&cli.err, path));
}

static void make_identity(const struct folder *state, const struct folder *daemon, s64 now,
			  struct signer *signer)
{
	u8 seed[crypto_sign_SEEDBYTES];

	if (file_exists(daemon, SIGNER_FILE)) {
		check(store_load(daemon, SIGNER_FILE, signer_from_json, signer, &cli.err));
		out_text("Kept the keys in %s.\n", state->path);
	} else {
		if (!file_exists(state, IDENTITY_SECRET_FILE) &&
		    !file_exists(state, IDENTITY_FILE)) {
			randombytes_buf(seed, sizeof(seed));
			check(store_save(state, IDENTITY_SECRET_FILE,
					 json_pack("{so}", "identity_secret",
						   store_hex(seed, sizeof(seed))),
					 0600, &cli.err));
		}
		check(store_load(state, IDENTITY_SECRET_FILE, identity_seed_from_json, seed,
				 &cli.err));
		signer_create(signer, seed, now);
		explicit_bzero(seed, sizeof(seed));
		check(signer_save(signer, daemon, &cli.err));
		out_text("Made keys in %s.\n", state->path);
	}
	if (!file_exists(state, IDENTITY_FILE))
		check(store_save(state, IDENTITY_FILE,
				 json_pack("{so}", "identity",
					   store_hex(signer->certificate.identity, IDENTITY_LEN)),
				 0644, &cli.err));
}

/* Keys that exist are hornetd's to roll. */
static void make_keys(const struct folder *daemon, const struct config *config, s64 now,
		      struct keys *keys)
{
	if (file_exists(daemon, KEYS_FILE)) {
		check(store_load(daemon, KEYS_FILE, keys_from_json, keys, &cli.err));
		if (keys->onion_count)
			return;
	} else {
		keys_create(keys);
	}
	if (config->roles)
		keys_roll(keys, now);
	check(ceilings_save(keys, daemon, &cli.err));
	check(keys_save(keys, daemon, &cli.err));
}

static struct circuit_offer make_offer(const struct folder *daemon, const struct config *config)
{
	struct circuit_offer offer = { .taken = config->streams };
	struct ike_key key;

	if (!config->ipsec)
		return offer;
	check(ike_key_load(&key, daemon, &cli.err));
	offer.port = config->circuit_port;
	memcpy(offer.ike_key, key.public, sizeof(offer.ike_key));
	explicit_bzero(&key, sizeof(key));
	return offer;
}

static void publish(const struct folder *daemon, const struct folder *descriptors,
		    const struct descriptor_blob *blob)
{
	struct descriptor descriptor;
	struct text name;

	check(descriptor_parse(blob, &descriptor, &cli.err));
	name = descriptor_file_name(&descriptor);
	check(descriptor_write(daemon, OWN_DESCRIPTOR_FILE, blob, &cli.err));
	check(descriptor_write(descriptors, name.s, blob, &cli.err));
	out_text("Wrote %s/%s.\n", descriptors->path, name.s);
	for (unsigned int i = 0; i < descriptor.endpoint_count; i++)
		out_text("Other nodes must reach this one over UDP and TCP at %s.\n",
			 endpoint_text(&descriptor.endpoints[i]).s);
	if (descriptor.circuits.port)
		out_text("For IPsec they also need UDP ports 500 and 4500, and ESP.\n");
}

void init_complete(const struct config *config, const char *text, s64 now)
{
	struct folder state, daemon, descriptors, etc;
	const struct passwd *user = find_user(config->user);
	struct descriptor_blob blob;
	struct signer signer;
	struct keys keys;

	make_folder(&state, cli.layout.state, NULL);
	make_folder(&daemon, cli.layout.daemon_state, user);
	make_folder(&descriptors, *config->descriptors ? config->descriptors :
							 cli.layout.descriptors, user);
	make_folder(&etc, cli.layout.config_folder, NULL);
	/* "ip netns exec" mounts a namespace's folder on this one, and complains without it. */
	check(folder_make(LAYOUT_CONFIG_ROOT, &cli.err));

	make_identity(&state, &daemon, now, &signer);
	make_keys(&daemon, config, now, &keys);
	if (config->roles) {
		struct circuit_offer circuits = make_offer(&daemon, config);

		keys_describe(&keys, &signer, config, &circuits, now, &blob);
		publish(&daemon, &descriptors, &blob);
	}
	/* Last, so that after a failure init can simply be run again. */
	check(file_write(&etc, LAYOUT_CONFIG_NAME, text, strlen(text), 0644, &cli.err));
	out_text("Wrote %s.\n", cli.layout.config);
	explicit_bzero(&signer, sizeof(signer));
	explicit_bzero(&keys, sizeof(keys));
}

void init_node(struct config *config)
{
	char *text;

	if (config->roles && !config->address_count)
		find_addresses(config);
	text = compose(config);
	check(config_parse(config, cli.layout.config, text, strlen(text), &cli.err));
	init_complete(config, text, cli_time());
	free(text);
}

static void init(char **args)
{
	struct config config = { .user = CONFIG_DEFAULT_USER };
	u8 identity[IDENTITY_LEN];
	char **first = args;

	while (*args && **args && !config_set(&config, "node", "roles", *args, &cli.err))
		args++;
	if (args == first)
		die_usage("say what this node is: client, relay or server");
	while (*args)
		if (!init_take_setting(&args, &config))
			no_more(args);
	need_root();
	if (!access(cli.layout.config, F_OK))
		die("%s exists; edit it, or remove it and try again (the keys are kept)",
		    cli.layout.config);
	init_node(&config);
	check(identity_load(&cli.layout, identity, &cli.err));

	out_object(NULL);
	out_string("config", NULL, cli.layout.config);
	out_string("identity", "This node is %s\n", identity_text(identity).s);
	out_roles(NULL, config.roles);
	out_string("descriptors", NULL,
		   *config.descriptors ? config.descriptors : cli.layout.descriptors);
	out_text("Next, run \"hornet%s network join\", or \"hornet%s descriptor import\".\n",
		 cli.layout.option, cli.layout.option);
	out_text("Then start this node with \"%s\".\n", cli.layout.start);
	out_end();
}

const struct object init_object = {
	.name = "init",
	.summary = "make keys and a configuration",
	.usage = "Usage: hornet init { client | relay | server | relay server }\n"
		 "                   [address ADDRESS[:PORT]]... [port PORT] [nickname NAME]\n"
		 "                   [family NAME] [descriptors FOLDER] [user NAME]\n"
		 "                   [ipsec { yes | no }] [circuit-port PORT] [bandwidth KB/S]\n"
		 "\n"
		 "A relay or server advertises this host's own addresses, unless some are given.\n"
		 "Keys that exist are kept.\n",
	.commands = { { NULL, init } },
};
