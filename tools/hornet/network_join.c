// SPDX-License-Identifier: GPL-2.0
/* How this node enters a network, as its founder or by a token, and leaves it. */
#include <sys/stat.h>
#include <unistd.h>

#include "authorities.h"

/* Another authority may claim a seat at the same moment. */
#define CLAIM_TRIES	3

/* The charter is stored last, so that after a failure the command can be run again. */
static struct {
	struct config config;
	struct folder daemon, authority;
	u8 identity[IDENTITY_LEN];
	u16 port;
	struct charter charter;
	struct admission admission;
} entry = { .port = AUTHORITY_PORT };

static void refuse_second_network(void)
{
	if (network_joined(cli_network()))
		die("this node is already in a network; see \"hornet%s network\", or leave it first",
		    cli.layout.option);
}

static bool take_port(char ***args)
{
	const char *value = take(args, "authority-port");

	if (value)
		entry.port = number_arg("authority-port", value, 1, UINT16_MAX);
	return value;
}

static void set_up_node(struct config *wanted, u8 roles)
{
	need_root();
	wanted->roles = roles & (ROLE_RELAY | ROLE_SERVER);
	if (access(cli.layout.config, F_OK))
		init_node(wanted);
	else
		out_text("Kept %s, and its settings.\n", cli.layout.config);
	check(config_load(&entry.config, &cli.layout, &cli.err));
	check(identity_load(&cli.layout, entry.identity, &cli.err));
	check(folder_open(&entry.daemon, cli.layout.daemon_state, &cli.err));
	if (roles & ROLE_AUTHORITY && !(entry.config.roles & ROLE_SERVER))
		die("an authority needs the role server; add it in %s", cli.layout.config);
	if (wanted->roles & ~entry.config.roles)
		fprintf(stderr, "hornet: warning: the token is for a %s, and %s says %s\n",
			roles_text(wanted->roles), cli.layout.config,
			roles_text(entry.config.roles));
}

static void load_or_make_key(struct signing_key *key, const struct folder *folder, const char *name)
{
	if (file_exists(folder, name)) {
		check(store_load(folder, name, signing_key_from_json, key, &cli.err));
		return;
	}
	signing_key_create(key);
	check(signing_key_save(key, folder, name, &cli.err));
}

static struct seat make_seat(void)
{
	struct seat seat = { .port = htobe16(entry.port) };
	struct signing_key key;

	make_folder(&entry.authority, cli.layout.authority, find_user(entry.config.authority_user));
	if (fchmod(entry.authority.fd, 0700))
		check(error_errno(&cli.err, cli.layout.authority));
	load_or_make_key(&key, &entry.authority, AUTHORITY_KEY_FILE);
	memcpy(seat.key, key.public, KEY_LEN);
	explicit_bzero(&key, sizeof(key));
	memcpy(seat.identity, entry.identity, IDENTITY_LEN);
	for (unsigned int i = entry.config.address_count; i--;)
		seat_set_address(&seat, &entry.config.addresses[i]);
	return seat;
}

static void make_admission(const struct token *token)
{
	struct keys keys;

	check(store_load(&entry.daemon, KEYS_FILE, keys_from_json, &keys, &cli.err));
	admission_sign(&entry.admission, token, entry.identity, keys.link.public);
	explicit_bzero(&keys, sizeof(keys));
	check(admission_save(&entry.admission, &entry.daemon, &cli.err));
}

static void store_charter(u8 roles)
{
	if (roles & ROLE_AUTHORITY)
		check(charter_save(&entry.charter, &entry.authority, &cli.err));
	check(charter_save(&entry.charter, &entry.daemon, &cli.err));
}

static void conclude(u8 roles)
{
	const char *option = cli.layout.option;
	struct error ignored;
	json_t *status;

	out_object(NULL);
	out_string("identity", "This node is %s,\n", identity_text(entry.identity).s);
	out_string("network", "in the network %s.\n", hex_text(entry.charter.network, KEY_LEN).s);
	out_roles(NULL, entry.config.roles);
	out_flag("authority", NULL, roles & ROLE_AUTHORITY);
	out_flag("closed", NULL, entry.charter.closed);
	if (!control_call(&cli.layout, "status", &status, &ignored))
		out_text("Next, restart hornetd.\n");
	else
		out_text("Next, run \"%s\".\n", cli.layout.start);
	json_decref(status);
	if (roles & ROLE_AUTHORITY && cli.layout.systemd)
		out_text("Then open TCP port %u.\n", entry.port);
	else if (roles & ROLE_AUTHORITY)
		out_text("Then open TCP port %u, and run \"hornet-dir%s --daemon\".\n", entry.port,
			 option);
	out_end();
}

void network_create(char **args)
{
	struct token token = { .roles = ROLE_AUTHORITY | ROLE_SERVER };
	struct config wanted = { .user = CONFIG_DEFAULT_USER };
	struct charter *charter = &entry.charter;
	struct signing_key key;
	struct folder state;
	const char *value;

	charter->period = PERIOD_DEFAULT;
	while (*args) {
		value = take(&args, "period");
		if (value)
			charter->period = number_arg("period", value, PERIOD_MIN, PERIOD_MAX);
		else if (take_flag(&args, "closed"))
			charter->closed = true;
		else if (take_flag(&args, "relay"))
			token.roles |= ROLE_RELAY;
		else if (!take_port(&args) && !init_take_setting(&args, &wanted))
			no_more(args);
	}
	refuse_second_network();
	set_up_node(&wanted, token.roles);

	check(folder_open(&state, cli.layout.state, &cli.err));
	if (file_exists(&state, CHARTER_FILE))
		die("%s/" NETWORK_SECRET_FILE " is the key of an earlier network; move it and %s away",
		    state.path, CHARTER_FILE);
	load_or_make_key(&key, &state, NETWORK_SECRET_FILE);
	charter->seats[charter->seat_count++] = make_seat();
	check(charter_sign(charter, &key, &cli.err));
	if (charter->closed) {
		token.roles |= entry.config.roles;
		token_invite(&token, &key, TIME_MAX);
		make_admission(&token);
	}
	explicit_bzero(&key, sizeof(key));
	explicit_bzero(&token.secret, sizeof(token.secret));
	out_text("The network's key is %s/" NETWORK_SECRET_FILE ". Back it up.\n", state.path);
	store_charter(token.roles);
	conclude(token.roles);
	check(charter_save(charter, &state, &cli.err));
}

static int parse_token(void *token, const char *text, struct error *err)
{
	return token_parse(token, text, err);
}

static void read_token(char ***args, struct token *token)
{
	if (**args && strchr(**args, ':'))
		check(token_parse(token, *(*args)++, &cli.err));
	else
		paste_token(stdin, parse_token, token);
}

/* A refusal counts once no majority is left to agree. Those that are down are told later. */
static void present_admission(const struct token *token)
{
	struct answers answers = authorities_post(token->seats, token->seat_count, PATH_MEMBER,
						  &entry.admission, sizeof(entry.admission));

	if (!answers.accepted || (answers.refusal && answers.accepted <= token->seat_count / 2))
		die("%s", answers.trouble.text);
}

static void fetch_charter(const struct token *token)
{
	struct charter *charter = &entry.charter;
	bool current;

	charter->len = 0;
	authorities_charter(token->seats, token->seat_count, token->network, charter);
	current = charter->serial >= token->serial && charter->closed == token->closed;
	for (unsigned int i = 0; charter->serial == token->serial && i < token->seat_count; i++)
		current = current && charter_seat(charter, token->seats[i].key);
	if (!current)
		die("the authorities that answer have an older charter than the token; try later");
}

/* The first authority that answers decides between two claims, so it is asked alone. */
static bool present_claim(const struct charter *charter)
{
	unsigned int others = charter->seat_count - 1;
	struct answers answers = {};

	for (unsigned int i = 0; i < others && !answers.accepted && !answers.refusal; i++)
		answers = authorities_post(&charter->seats[i], 1, PATH_CHARTER, charter->bytes,
					   charter->len);
	if (!answers.accepted && answers.refusal != STATUS_CONFLICT)
		die("%s", answers.trouble.text);
	if (answers.accepted)
		authorities_post(charter->seats, others, PATH_CHARTER, charter->bytes,
				 charter->len);
	return answers.accepted;
}

static void claim_seat(const struct token *token)
{
	struct seat seat = make_seat();

	for (int tries = 0; !charter_seat(&entry.charter, seat.key); tries++) {
		if (tries == CLAIM_TRIES)
			die("the charter keeps changing; try again");
		check(charter_claim(&entry.charter, &seat, &token->secret, &cli.err));
		if (!present_claim(&entry.charter))
			fetch_charter(token);
	}
}

u8 network_enter(char **args)
{
	struct config wanted = { .user = CONFIG_DEFAULT_USER };
	struct token token;

	need_root();
	refuse_second_network();
	read_token(&args, &token);
	while (*args)
		if (!take_port(&args) && !init_take_setting(&args, &wanted))
			no_more(args);
	set_up_node(&wanted, token.roles);

	authorities_prepare(token.closed);
	if (token.closed) {
		make_admission(&token);
		present_admission(&token);
	}
	fetch_charter(&token);
	if (token.roles & ROLE_AUTHORITY)
		claim_seat(&token);
	explicit_bzero(&token.secret, sizeof(token.secret));
	store_charter(token.roles);
	return token.roles;
}

void network_join(char **args)
{
	conclude(network_enter(args));
}

void network_leave(char **args)
{
	static const char *const files[] = { CONSENSUS_FILE, ADMISSION_FILE, CHARTER_FILE };

	no_more(args);
	need_root();
	if (!access(cli.layout.authority, F_OK))
		die("this node is an authority; have it revoked, and then remove %s",
		    cli.layout.authority);
	/* Or hornetd would store them again. */
	check(control_lock(&cli.layout, &cli.err));
	check(folder_open(&entry.daemon, cli.layout.daemon_state, &cli.err));
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		if (unlinkat(entry.daemon.fd, files[i], 0) && errno != ENOENT)
			check(error_errno(&cli.err, files[i]));
}
