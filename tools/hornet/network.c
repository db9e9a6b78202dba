// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "authorities.h"

#define INVITATION_DAYS		7
#define INVITATION_DAYS_MAX	365

static void print_seat(const struct seat *seat)
{
	union endpoint endpoints[2];
	unsigned int count = seat_endpoints(seat, endpoints);

	out_object(NULL);
	out_string("identity", "authority    %s", identity_text(seat->identity).s);
	out_array("addresses");
	for (unsigned int i = 0; i < count; i++)
		out_string(NULL, " %s", endpoint_text(&endpoints[i]).s);
	out_end();
	out_string("key", cli.stats ? "\n             key %s" : NULL,
		   hex_text(seat->key, KEY_LEN).s);
	out_text("\n");
	out_end();
}

static void show(char **args)
{
	const struct charter *charter = &need_network()->charter;

	no_more(args);
	out_object(NULL);
	out_string("network", "network      %s", hex_text(charter->network, KEY_LEN).s);
	out_flag("closed", " closed", charter->closed);
	out_number("charter", "\ncharter      %s\n", charter->serial);
	out_number("period", "period       %s s\n", charter->period);
	out_array("authorities");
	for (unsigned int i = 0; i < charter->seat_count; i++)
		print_seat(&charter->seats[i]);
	out_end();
	out_number("free_seats", charter->offer_count ? "free seats   %s\n" : NULL,
		   charter->offer_count);
	out_array("revoked");
	for (unsigned int i = 0; i < charter->revoked_count; i++)
		out_string(NULL, "revoked      %s\n", hex_text(charter->revoked[i], KEY_LEN).s);
	out_end();
	out_end();
}

static void list_members(char **args)
{
	const struct network *network = need_network();
	struct entry entry;

	no_more(args);
	if (!network->charter.closed)
		die("this network is open, and keeps no members; \"hornet directory\" has its relays");
	out_array(NULL);
	for_each_entry(&entry, &network->consensus) {
		const struct admission *admission = (const void *)entry.value;
		const struct descriptor *node;

		if (entry.kind != ENTRY_MEMBER || entry.len != sizeof(*admission))
			continue;
		node = directory_find(cli_directory(), admission->identity);
		out_object(NULL);
		out_string("identity", "%s", identity_text(admission->identity).s);
		if (node && *node->nickname)
			out_string("nickname", " %s", node->nickname);
		out_roles(" %s", admission->invitation.roles & (ROLE_RELAY | ROLE_SERVER));
		out_string("invitation", cli.stats ? " invitation %s" : NULL,
			   hex_text(admission->invitation.key, KEY_LEN).s);
		out_text("\n");
		out_end();
	}
	out_end();
}

static u8 take_roles(char ***args)
{
	char **first = *args;
	u8 roles = 0;

	for (;;) {
		if (take_flag(args, "relay"))
			roles |= ROLE_RELAY;
		else if (take_flag(args, "server"))
			roles |= ROLE_SERVER;
		else if (take_flag(args, "authority"))
			roles |= ROLE_AUTHORITY | ROLE_SERVER;
		else if (!take_flag(args, "client"))
			break;
	}
	if (*args == first)
		die_usage("say whom it is for: a client, relay, server or authority");
	return roles;
}

static void offer_seat(struct charter *charter, const struct token *token, s64 now)
{
	unsigned int kept = 0;

	for (unsigned int i = 0; i < charter->offer_count; i++)
		if (wire_time(charter->offers[i].expires) > now)
			charter->offers[kept++] = charter->offers[i];
	if (charter->seat_count + kept == SEATS_MAX)
		die("the limit is %d authorities, counting those that are invited", SEATS_MAX);
	memcpy(charter->offers[kept].key, token->invitation.key, KEY_LEN);
	charter->offers[kept].expires = token->invitation.expires;
	charter->offer_count = kept + 1;
}

static void invite(char **args)
{
	struct token token = { .roles = take_roles(&args) };
	s64 now = cli_time(), days = INVITATION_DAYS;
	static struct charter charter;
	const char *secret = NULL;
	char text[TOKEN_TEXT_MAX];
	struct signing_key key;

	while (*args) {
		const char *number = take(&args, "days");
		const char *file = number ? NULL : take(&args, "secret");

		if (number)
			days = number_arg("days", number, 1, INVITATION_DAYS_MAX);
		else if (file)
			secret = file;
		else
			no_more(args);
	}
	charter_fetch(&charter);
	token.closed = charter.closed;
	if (token_is_secret(&token)) {
		network_key_load(&key, secret, &charter);
		token_invite(&token, &key, now + days * DAY);
	}
	if (token.roles & ROLE_AUTHORITY) {
		offer_seat(&charter, &token, now);
		charter_amend(&charter, &key);
	}
	explicit_bzero(&key, sizeof(key));
	token_describe(&token, &charter);
	token_format(&token, text);

	out_object(NULL);
	out_string("token", "%s\n", text);
	out_flag("secret", NULL, token_is_secret(&token));
	if (token_is_secret(&token))
		out_date("expires", NULL, now + days * DAY);
	out_end();
	if (!cli.json && isatty(STDERR_FILENO))
		fprintf(stderr,
			"\nOn the new machine, run \"hornet network join\" and paste that. %s\n",
			token_is_secret(&token) ? "It admits one node; keep it secret." :
						  "Any number of nodes can use it.");
}

static void set(char **args)
{
	const char *period = take(&args, "period"), *secret = take(&args, "secret");
	static struct charter charter;
	struct signing_key key;
	u16 seconds;

	no_more(args);
	seconds = number_arg("period", period, PERIOD_MIN, PERIOD_MAX);
	charter_fetch(&charter);
	network_key_load(&key, secret, &charter);
	charter.period = seconds;
	charter_amend(&charter, &key);
	explicit_bzero(&key, sizeof(key));
}

const struct object network_object = {
	.name = "network",
	.summary = "create a network, invite others to it, or join one",
	.usage = "Usage: hornet [-s] network [show]\n"
		 "       hornet network create [closed] [relay] [period SECONDS] [SETTING VALUE]...\n"
		 "       hornet network invite ROLE... [days N] [secret FILE]\n"
		 "       hornet network join [TOKEN] [SETTING VALUE]...\n"
		 "       hornet network set period SECONDS [secret FILE]\n"
		 "       hornet network { members | leave }\n"
		 "\n"
		 "create makes this node the first authority, and with \"relay\" a relay too.\n"
		 "ROLE is client, relay, server or authority. Without TOKEN, join reads it from\n"
		 "standard input. FILE is the network's key, if it has left the state folder.\n"
		 "The settings are those of \"hornet init\" and, for an authority, authority-port.\n",
	.commands = {
		{ "show", show }, { "create", network_create }, { "invite", invite },
		{ "join", network_join }, { "set", set }, { "members", list_members },
		{ "leave", network_leave },
	},
};
