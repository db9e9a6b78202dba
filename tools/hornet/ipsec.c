// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "cli.h"
#include "ipsec/connection.h"
#include "ipsec/pairs.h"

static const struct {
	const char *name, *why;
} verdicts[] = {
	[PAIR_DEDICATED] = { "pending", "hornetd has yet to take up its descriptor" },
	[PAIR_CONFLICT] = { "conflict", "another descriptor claims its address or link key" },
	[PAIR_OWN_CONFLICT] = { "own_conflict",
				"another descriptor claims this node's address or link key" },
	[PAIR_UNFIT] = { "unfit", "a descriptor gives a loopback address, or a port below 1024" },
	[PAIR_NO_FAMILY] = { "no_common_family", "the two have no IP version in common" },
};

/* JSON objects serve as hash tables. */
struct view {
	json_t *peers;		/* the kernel's: endpoints by node id */
	json_t *sas;		/* by the address of each connection that charon has: its IKE SAs */
	json_t *addresses;	/* by the name of the connection */
};

static struct text address_of(union endpoint endpoint)
{
	endpoint_set_port(&endpoint, 0);
	return endpoint_text(&endpoint);
}

static void add_peer(const struct nl_message *peer, void *data)
{
	const u8 *node_id = nl_bytes(peer, HORNET_A_PEER_NODE_ID, HORNET_NODE_ID_LEN);
	struct view *view = data;
	union endpoint endpoint;

	if (node_id && nl_endpoint(peer, HORNET_A_PEER_ENDPOINT, &endpoint))
		json_object_set_new(view->peers, hex_text(node_id, HORNET_NODE_ID_LEN).s,
				    json_string(endpoint_text(&endpoint).s));
}

static void add_connection(const char *name, json_t *connection, void *data)
{
	json_t *address = json_array_get(json_object_get(connection, "remote_addrs"), 0);
	struct view *view = data;

	if (!connection_is_ours(CONNECTION_CIRCUITS, name) || !json_is_string(address))
		return;
	json_object_set(view->addresses, name, address);
	json_object_set_new(view->sas, json_string_value(address), json_array());
}

static void add_sa(const char *name, json_t *sa, void *data)
{
	struct view *view = data;

	json_array_append(json_object_get(view->sas, vici_value(view->addresses, name)), sa);
}

static int ask_charon(struct vici *vici, const char *socket, struct view *view)
{
	return vici_open(vici, socket) ?:
	       vici_list(vici, "list-conns", "list-conn", json_object(), add_connection, view) ?:
	       vici_list(vici, "list-sas", "list-sa", json_object(), add_sa, view);
}

static s64 number_of(const json_t *section, const char *key)
{
	return strtoll(vici_value(section, key), NULL, 10);
}

static struct text state_of(const json_t *section)
{
	struct text text;

	snprintf(text.s, sizeof(text.s), "%s", vici_value(section, "state"));
	for (char *c = text.s; *c; c++)
		if (*c >= 'A' && *c <= 'Z')
			*c += 'a' - 'A';
	return text;
}

static void print_child(const json_t *child)
{
	out_object(NULL);
	out_string("direction", cli.stats ? "    circuits %s" : NULL,
		   strcmp(vici_value(child, "name"), CHILD_OUT) ? "in" : "out");
	out_string("state", cli.stats ? " %s" : NULL, state_of(child).s);
	out_string("spi_in", cli.stats ? " spi in %s" : NULL, vici_value(child, "spi-in"));
	out_string("spi_out", cli.stats ? " out %s" : NULL, vici_value(child, "spi-out"));
	out_number("rx_bytes", cli.stats ? " bytes in %s" : NULL, number_of(child, "bytes-in"));
	out_number("tx_bytes", cli.stats ? " out %s" : NULL, number_of(child, "bytes-out"));
	out_number("rekey", cli.stats ? " rekey %ss\n" : NULL, number_of(child, "rekey-time"));
	out_end();
}

static const char *state_of_sas(const json_t *sas)
{
	const char *state = sas ? "idle" : "unloaded";
	json_t *sa;
	size_t i;

	json_array_foreach(sas, i, sa) {
		if (sa_has_child(sa, CHILD_OUT) || sa_has_child(sa, CHILD_IN))
			return "established";
		if (!strcmp(vici_value(sa, "state"), "CONNECTING"))
			state = "connecting";
	}
	return state;
}

int ipsec_states(const struct config *config, json_t **states, struct error *err)
{
	struct view view = { json_object(), json_object(), json_object() };
	union endpoint endpoint;
	const char *node_id;
	struct vici vici;
	json_t *peer;
	int ret;

	check_netlink(nl_dump(&cli.nl, HORNET_CMD_PEER_GET, add_peer, &view));
	ret = ask_charon(&vici, config->charon_socket, &view);
	if (ret)
		*err = vici.err;
	vici_close(&vici);
	*states = ret ? NULL : json_object();
	json_object_foreach(view.peers, node_id, peer) {
		const json_t *sas = endpoint_parse(json_string_value(peer), &endpoint) ?
				    json_object_get(view.sas, address_of(endpoint).s) : NULL;

		json_object_set_new(*states, node_id, json_string(state_of_sas(sas)));
	}
	json_decref(view.peers);
	json_decref(view.sas);
	json_decref(view.addresses);
	return ret;
}

static void print_sas(const json_t *sas, bool known)
{
	json_t *sa, *child;
	const char *name;
	bool nat = false;
	size_t i;

	json_array_foreach(sas, i, sa)
		nat |= *vici_value(sa, "nat-any");
	out_string("state", " %s", known ? state_of_sas(sas) : "unknown");
	out_flag("nat", " nat", nat);
	out_text("\n");
	out_array("sas");
	json_array_foreach(sas, i, sa)
		json_object_foreach(json_object_get(sa, "child-sas"), name, child)
			print_child(child);
	out_end();
}

static void print_pair(const struct pair *pair, const struct view *view, bool known)
{
	const struct descriptor *node = pair->node;
	struct text node_id = hex_text(node->node_id, sizeof(node->node_id));
	struct text endpoint = endpoint_text(&pair->endpoint);
	bool dedicated = !strcmp(vici_value(view->peers, node_id.s), endpoint.s);

	out_object(NULL);
	out_string("identity", *node->nickname ? NULL : "%s",
		   identity_text(descriptor_identity(node)).s);
	if (*node->nickname)
		out_string("nickname", "%s", node->nickname);
	out_string("node_id", NULL, node_id.s);
	if (pair->verdict != PAIR_NO_FAMILY)
		out_string("endpoint", " %s", endpoint.s);
	if (dedicated) {
		print_sas(json_object_get(view->sas, address_of(pair->endpoint).s), known);
	} else {
		out_string("state", " %s", "shared");
		out_string("reason", NULL, verdicts[pair->verdict].name);
		out_text(", since %s\n", verdicts[pair->verdict].why);
	}
	out_end();
}

static void list(char **args)
{
	struct view view = { json_object(), json_object(), json_object() };
	struct descriptor_blob blob;
	struct descriptor own;
	struct config config;
	struct folder state;
	struct pair *pairs;
	struct vici vici;
	ssize_t count;
	int ret;

	no_more(args);
	need_root();
	need_node();
	check(config_load(&config, &cli.layout, &cli.err));
	if (!config.ipsec) {
		out_array(NULL);
		out_text("IPsec is off; \"ipsec = yes\" in %s turns it on.\n", cli.layout.config);
		out_end();
		return;
	}
	check(folder_open(&state, cli.layout.daemon_state, &cli.err));
	check(descriptor_read(&state, OWN_DESCRIPTOR_FILE, &blob, &own, &cli.err));
	if (!own.circuits.port)
		die("hornetd does not offer IPsec yet; see \"hornet%s status\", or restart it",
		    cli.layout.option);
	count = pairs_find(cli_directory(), &own, cli_time(), &pairs);
	if (count < 0)
		die("out of memory");
	check_netlink(nl_dump(&cli.nl, HORNET_CMD_PEER_GET, add_peer, &view));
	ret = ask_charon(&vici, config.charon_socket, &view);

	out_array(NULL);
	for (ssize_t i = 0; i < count; i++)
		print_pair(&pairs[i], &view, !ret);
	out_end();
	free(pairs);
	if (ret)
		die("%s", vici.err.text);
}

const struct object ipsec_object = {
	.name = "ipsec",
	.summary = "list the neighbours that offer IPsec, and their SAs",
	.usage = "Usage: hornet [-s] ipsec [list]\n"
		 "\n"
		 "A neighbour is established, connecting, idle (its SAs are made on demand),\n"
		 "unloaded (charon lacks it) or shared. Fails if charon cannot be reached.\n",
	.commands = { { "list", list } },
};
