// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "cli.h"

#define POLL_US		100000

static void print_consensus(const struct network *network, s64 now)
{
	const struct listing *consensus = &network->consensus;
	const struct charter *charter = &network->charter;
	s64 expires = listing_expires(consensus), relays = 0, bandwidth = 0;
	const char *state = now < expires ? "valid" : "stale";
	struct entry entry;

	for_each_entry(&entry, consensus) {
		relays += !!entry.weight;
		bandwidth += entry.weight;
	}
	out_object("consensus");
	out_date("time", "consensus    %s", listing_time(consensus));
	out_text(", %s old", duration_text(now - listing_time(consensus)).s);
	out_string("state", ", %s", now < expires + CONSENSUS_GRACE ? state : "expired");
	out_date("expires", "\nvalid until  %s\n", expires);
	out_number("relays", "relays       %s", relays);
	out_number("bandwidth", ", with %s kB/s\n", bandwidth);
	out_array("authorities");
	for (unsigned int i = 0; i < charter->seat_count; i++) {
		bool endorsed = listing_endorsed_by(consensus, charter->seats[i].key);

		out_object(NULL);
		out_string("address", "authority    %s", seat_text(&charter->seats[i]).s);
		out_string("identity", NULL, identity_text(charter->seats[i].identity).s);
		out_flag("signed", NULL, endorsed);
		out_text(endorsed ? " signed\n" : " did not sign\n");
		out_end();
	}
	out_end();
	out_end();
}

static s64 number_at(json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static const char *trouble_of(json_t *updates)
{
	return json_string_value(json_object_get(updates, "trouble"));
}

static void print_updates(json_t *updates)
{
	bool anonymous = json_is_true(json_object_get(updates, "anonymous"));

	out_object("updates");
	out_flag("anonymous", NULL, anonymous);
	out_text("updates      %s", anonymous ? "through HORNET" : "over TCP");
	out_number("whole", ": %s whole", number_at(updates, "whole"));
	out_number("differences", ", %s as differences", number_at(updates, "differences"));
	out_number("bytes", ", %s bytes\n", number_at(updates, "bytes"));
	if (trouble_of(updates))
		out_string("trouble", "last failure %s\n", trouble_of(updates));
	out_end();
}

static void show(char **args)
{
	const struct network *network = need_network();
	json_t *updates;

	no_more(args);
	out_object(NULL);
	if (network_has_consensus(network))
		print_consensus(network, cli_time());
	else
		out_text("consensus    none yet\n");
	if (control_call(&cli.layout, "directory", &updates, &cli.err))
		fprintf(stderr, "hornet: warning: %s\n", cli.err.text);
	else
		print_updates(updates);
	out_end();
	json_decref(updates);
}

static void relays(char **args)
{
	const struct directory *directory = cli_directory();
	s64 now = cli_time(), total = 0;

	no_more(args);
	need_network();
	for (size_t i = 0; i < directory->count; i++)
		if (descriptor_is_relay(&directory->nodes[i], now))
			total += directory_weight(directory, &directory->nodes[i]);
	out_array(NULL);
	for (size_t i = 0; i < directory->count; i++) {
		const struct descriptor *node = &directory->nodes[i];
		double share;

		if (!descriptor_is_relay(node, now))
			continue;
		share = directory_weight(directory, node) / (double)total;
		out_object(NULL);
		out_string("identity", "%s", identity_text(descriptor_identity(node)).s);
		out_json("share", json_real(share));
		out_text(" %5.1f%%", 100 * share);
		if (node->weight)
			out_number("bandwidth", " %7s kB/s", node->weight);
		else
			out_text("   unmeasured");
		out_string("address", " %s", endpoint_text(node->endpoints).s);
		if (*node->nickname)
			out_string("nickname", " %s", node->nickname);
		out_flag("attested", " (attested)", node->attested);
		out_text("\n");
		out_end();
	}
	out_end();
}

static void update(char **args)
{
	bool direct = take_flag(&args, "direct");
	json_t *updates;

	no_more(args);
	need_node();
	check(control_ask(&cli.layout, "update", json_pack("{sb}", "direct", direct), &updates,
			  &cli.err));
	while (json_is_true(json_object_get(updates, "running"))) {
		json_decref(updates);
		usleep(POLL_US);
		check(control_call(&cli.layout, "directory", &updates, &cli.err));
	}
	if (trouble_of(updates))
		die("%s", trouble_of(updates));
	json_decref(updates);
	show(args);
}

const struct object directory_object = {
	.name = "directory",
	.summary = "show the network's consensus, or fetch it now",
	.usage = "Usage: hornet directory [show]\n"
		 "       hornet directory relays\n"
		 "       hornet directory update [direct]\n"
		 "\n"
		 "hornetd keeps the consensus current by itself. With \"direct\", a client fetches it\n"
		 "over TCP, which shows an authority its address.\n",
	.commands = { { "show", show }, { "relays", relays }, { "update", update } },
};
