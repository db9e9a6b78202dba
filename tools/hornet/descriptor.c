// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <unistd.h>

#include "cli.h"

static const char *const state_names[] = {
	[DESCRIPTOR_VALID] = "valid",
	[DESCRIPTOR_EARLY] = "early",
	[DESCRIPTOR_EXPIRED] = "expired",
	[DESCRIPTOR_INCOMPATIBLE] = "incompatible",
};

static struct directory directory;
static struct folder folder;

static void warn_skipped(const char *why)
{
	fprintf(stderr, "hornet: skipped %s\n", why);
}

/* Without @network, only what is in the folder. */
static void load(const struct network *network, bool warn)
{
	struct config config;

	check(config_load(&config, &cli.layout, &cli.err));
	check(folder_open(&folder, config.descriptors, &cli.err));
	check(directory_load(&directory, &folder, network, warn ? warn_skipped : NULL, &cli.err));
}

static const struct descriptor *find(const char *name)
{
	const struct descriptor *node = directory_find_name(&directory, name, &cli.err);

	if (!node)
		die("%s", cli.err.text);
	return node;
}

static void print_keys(const struct descriptor *node, bool verbose)
{
	out_date("published", verbose ? "    published %s\n" : NULL, node->published);
	out_date("certificate_expires", verbose ? "    certified until %s\n" : NULL,
		 certificate_expires(&node->certificate));
	out_string("node_id", verbose ? "    node id %s\n" : NULL,
		   hex_text(node->node_id, sizeof(node->node_id)).s);
	out_string("signing_key", verbose ? "    signing key %s\n" : NULL,
		   hex_text(node->certificate.signing_key, KEY_LEN).s);
	out_string("link_key", verbose ? "    link key %s\n" : NULL,
		   hex_text(node->link_key, sizeof(node->link_key)).s);
	out_string("noise_key", verbose ? "    Noise key %s\n" : NULL,
		   hex_text(node->noise_key, sizeof(node->noise_key)).s);
	if (node->circuits.port)
		out_string("ike_key", verbose ? "    IKE key %s\n" : NULL,
			   hex_text(node->circuits.ike_key, sizeof(node->circuits.ike_key)).s);
	out_array("onion_keys");
	for (unsigned int i = 0; i < node->onion_key_count; i++) {
		const struct listed_onion_key *key = &node->onion_keys[i];

		out_object(NULL);
		out_number("id", verbose ? "    onion key %s" : NULL, key->id);
		out_date("from", verbose ? " from %s" : NULL, key->from);
		out_date("until", verbose ? " until %s\n" : NULL, key->until);
		out_string("public", NULL, hex_text(key->public, sizeof(key->public)).s);
		out_end();
	}
	out_end();
}

static void print(const struct descriptor *node, s64 now, bool verbose)
{
	out_object(NULL);
	out_string("identity", "%s", identity_text(descriptor_identity(node)).s);
	if (*node->nickname)
		out_string("nickname", " %s", node->nickname);
	out_roles("\n    %s", node->roles);
	out_array("endpoints");
	for (unsigned int i = 0; i < node->endpoint_count; i++)
		out_string(NULL, " %s", endpoint_text(&node->endpoints[i]).s);
	out_end();
	if (*node->family)
		out_string("family", " family %s", node->family);
	out_flag("streams", " streams", node->circuits.taken);
	out_flag("ipsec", " ipsec", node->circuits.port);
	if (node->circuits.port)
		out_number("circuit_port", verbose ? " circuit port %s" : NULL,
			   node->circuits.port);
	out_flag("listed", " listed", node->listed);
	out_string("state", " %s", state_names[descriptor_state(node, now)]);
	out_date("expires", " expires %s\n", descriptor_end(node));
	print_keys(node, verbose);
	out_end();
}

static void list(char **args)
{
	s64 now = cli_time();

	no_more(args);
	load(cli_network(), true);
	out_array(NULL);
	for (size_t i = 0; i < directory.count; i++)
		print(&directory.nodes[i], now, cli.stats);
	out_end();
}

static void read_own(struct descriptor_blob *blob, struct descriptor *node)
{
	struct folder state;
	struct config config;

	check(config_load(&config, &cli.layout, &cli.err));
	if (!config.roles)
		die("a client has no descriptor; name another node");
	check(folder_open(&state, cli.layout.daemon_state, &cli.err));
	check(descriptor_read(&state, OWN_DESCRIPTOR_FILE, blob, node, &cli.err));
	folder_close(&state);
}

static void show(char **args)
{
	struct descriptor_blob blob;
	struct descriptor node;

	if (*args) {
		no_more(args + 1);
		load(cli_network(), false);
		node = *find(*args);
	} else {
		read_own(&blob, &node);
	}
	print(&node, cli_time(), true);
}

/* Files can have any name, so those of a node are found by their contents. */
struct search {
	const struct descriptor *node;
	struct descriptor_blob blob;
};

static void find_file(const char *name, void *data)
{
	struct search *search = data;
	struct descriptor_blob blob;
	struct descriptor node;

	if (!descriptor_read(&folder, name, &blob, &node, &cli.err) &&
	    !memcmp(node.digest, search->node->digest, sizeof(node.digest)))
		search->blob = blob;
}

static void export(char **args)
{
	char text[DESCRIPTOR_TEXT_MAX];
	struct search search = {};
	struct descriptor own;
	struct entry entry;

	if (*args) {
		no_more(args + 1);
		load(cli_network(), false);
		search.node = find(*args);
		for_each_entry(&entry, &cli_network()->consensus)
			if (entry.kind == ENTRY_NODE && descriptor_is(search.node, entry.key))
				descriptor_take(entry.value, entry.len, &search.blob, &own,
						&cli.err);
		check(folder_walk(&folder, DESCRIPTOR_SUFFIX, find_file, &search, &cli.err));
		if (!search.blob.len)
			die("the descriptor has just been replaced; try again");
	} else {
		read_own(&search.blob, &own);
	}
	descriptor_armor(&search.blob, text);
	out_object(NULL);
	out_string("descriptor", "%s", text);
	out_end();
}

static void import_one(const struct descriptor_blob *blob, const struct descriptor *node, s64 now)
{
	const struct descriptor *old = directory_find(&directory, descriptor_identity(node));
	enum descriptor_state state = descriptor_state(node, now);
	bool newer = !old || node->published > old->published;

	if (newer) {
		check(descriptor_write(&folder, descriptor_file_name(node).s, blob, &cli.err));
		/* The input may go on with an older one of the same node. */
		if (directory_add(&directory, node) || directory_seal(&directory))
			die("the limit is %d descriptors", DIRECTORY_MAX);
	}
	out_object(NULL);
	out_flag("imported", NULL, newer);
	out_string("identity", newer ? "Imported %s" : "Already up to date: %s",
		   identity_text(descriptor_identity(node)).s);
	if (*node->nickname)
		out_string("nickname", " (%s)", node->nickname);
	out_string("state", NULL, state_names[state]);
	out_text("\n");
	out_end();
	if (state != DESCRIPTOR_VALID)
		fprintf(stderr, "hornet: warning: it is %s by this clock, which says %s\n",
			state_names[state], date_text(now).s);
}

static void import_file(const char *path, s64 now)
{
	bool piped = !strcmp(path, "-");
	FILE *file = piped ? stdin : fopen(path, "re");
	struct descriptor_blob blob;
	struct descriptor node;
	unsigned int count = 0;
	char *text = NULL;
	const char *at;
	size_t size;

	if (!file)
		die("%s: %m", path);
	at = getdelim(&text, &size, '\0', file) < 0 ? "" : text;
	if (ferror(file))
		die("%s: %m", path);
	for (;; count++) {
		int ret = descriptor_unarmor(&at, &blob, &cli.err);

		if (ret == -ENODATA && count)
			break;
		if (ret || descriptor_parse(&blob, &node, &cli.err) ||
		    descriptor_verify(&blob, &cli.err))
			die("%s: %s", piped ? "standard input" : path, cli.err.text);
		import_one(&blob, &node, now);
	}
	free(text);
	if (!piped)
		fclose(file);
}

static void import(char **args)
{
	s64 now = cli_time();

	load(NULL, false);
	out_array(NULL);
	if (!*args)
		import_file("-", now);
	for (; *args; args++)
		import_file(*args, now);
	out_end();
}

static void delete_file(const char *name, void *identity)
{
	struct descriptor_blob blob;
	struct descriptor node;

	if (!descriptor_read(&folder, name, &blob, &node, &cli.err) &&
	    descriptor_is(&node, identity) && unlinkat(folder.fd, name, 0))
		check(error_errno(&cli.err, name));
}

static void delete(char **args)
{
	u8 identity[IDENTITY_LEN];

	if (!*args)
		die_usage("name the node to forget");
	no_more(args + 1);
	load(NULL, false);
	memcpy(identity, descriptor_identity(find(*args)), sizeof(identity));
	check(folder_walk(&folder, DESCRIPTOR_SUFFIX, delete_file, identity, &cli.err));
}

const struct object descriptor_object = {
	.name = "descriptor",
	.summary = "the signed records of the nodes that this one knows",
	.usage = "Usage: hornet [-s] descriptor [list]\n"
		 "       hornet descriptor { show | export } [NODE]\n"
		 "       hornet descriptor import [FILE]...\n"
		 "       hornet descriptor delete NODE\n"
		 "\n"
		 "NODE is an identity or a nickname; the default is this node.\n"
		 "Without FILE, import reads standard input. hornetd notices changes by itself.\n",
	.commands = {
		{ "list", list }, { "show", show }, { "export", export }, { "import", import },
		{ "delete", delete },
	},
};
