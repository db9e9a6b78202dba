// SPDX-License-Identifier: GPL-2.0
/* An AS's secrets, the routers that they are carried to, and covers. */
#include <unistd.h>

#include "ota.h"

bool as_load(struct ota_as *as)
{
	if (!site.exists || !file_exists(&site.daemon, OTA_AS_FILE))
		return false;
	check(store_load(&site.daemon, OTA_AS_FILE, ota_as_from_json, as, &cli.err));
	return true;
}

static void need_as(struct ota_as *as)
{
	if (!as_load(as))
		die("this node has no AS; run \"hornet%s ota as create\" or \"hornet%s ota as import\"",
		    cli.layout.option, cli.layout.option);
}

bool as_load_signer(struct signer *signer)
{
	const struct folder *folder = file_exists(&site.daemon, OTA_SIGNER_FILE) ? &site.daemon :
										   &site.state;

	if (!file_exists(folder, OTA_SIGNER_FILE))
		return false;
	check(store_load(folder, OTA_SIGNER_FILE, signer_from_json, signer, &cli.err));
	return true;
}

/* Only an access router's hornetd may read it. */
static void save_signer(const struct signer *signer)
{
	bool access = site.ota.roles & HORNET_OTA_ROLE_ACCESS;

	check(signer_save_as(signer, access ? &site.daemon : &site.state, OTA_SIGNER_FILE,
			     &cli.err));
	remove_file(access ? &site.state : &site.daemon, OTA_SIGNER_FILE);
}

static void remove_signer(void)
{
	remove_file(&site.daemon, OTA_SIGNER_FILE);
	remove_file(&site.state, OTA_SIGNER_FILE);
}

struct text as_trust_text(void)
{
	struct ota_as as;

	need_as(&as);
	explicit_bzero(&as.chain, sizeof(as.chain));
	if (site.ota.cover.s_addr)
		as.anchor.locator = site.ota.cover;
	return ota_anchor_text(&as.anchor);
}

static void print_as(void)
{
	struct signer signer;
	struct ota_as as;

	need_as(&as);
	out_object(NULL);
	out_string("locator", "locator      %s\n", ota_address_text(as.anchor.locator).s);
	out_string("trust", "hosts trust  %s\n", as_trust_text().s);
	out_number("day", NULL, as.chain.day);
	out_text("keys from    %.10s\n", date_text(as.chain.day * DAY).s);
	if (as_load_signer(&signer))
		out_date("signer_expires", "signing key  until %s\n",
			 certificate_expires(&signer.certificate));
	out_end();
	explicit_bzero(&signer, sizeof(signer));
	explicit_bzero(&as, sizeof(as));
}

static int parse_token(void *token, const char *text, struct error *err)
{
	return ota_token_parse(token, text, err);
}

/* From the file @path, or else from standard input. */
static void read_token(struct ota_token *token, const char *path, bool of_cover)
{
	FILE *in = path ? fopen(path, "re") : stdin;

	if (path && !in) {
		if (strchr(path, ':'))
			die_usage("a token is secret, so give it on standard input or in a file");
		die("%s: %s", path, strerror(errno));
	}
	paste_token(in, parse_token, token);
	if (path)
		fclose(in);
	if (of_cover && token->kind != OTA_TOKEN_COVER)
		die("that is an AS's token; a cover's comes from \"hornet ota cover add\"");
	if (!of_cover && token->kind == OTA_TOKEN_COVER)
		die("that is a cover's token; an AS's comes from \"hornet ota as export\"");
}

static void print_token(struct ota_token *token, const char *taker)
{
	char text[TOKEN_TEXT_MAX];

	ota_token_format(token, text);
	explicit_bzero(token, sizeof(*token));
	if (isatty(STDOUT_FILENO))
		fprintf(stderr, "Keep this secret. Paste it into %s.\n", taker);
	out_object(NULL);
	out_string("token", "%s\n", text);
	out_end();
	explicit_bzero(text, sizeof(text));
}

/* An AS has one cover, or with an address of zeros none. */
static void save_cover(const struct ota_entry *cover)
{
	struct ota_table table = OTA_COVERS;

	if (!cover->address.s_addr) {
		remove_file(&site.daemon, OTA_COVERS_FILE);
		return;
	}
	if (ota_table_set(&table, cover->address, cover->key))
		die("out of memory");
	check(ota_table_save(&table, &site.daemon, &cli.err));
	ota_table_free(&table);
}

static struct ota_entry load_cover(void)
{
	struct ota_table table = OTA_COVERS;
	struct ota_entry cover = {};
	const struct ota_entry *entry;

	check(ota_table_load(&table, &site.daemon, &cli.err));
	/* A node that is no router yet has the key from its token, and no setting. */
	entry = site.config.ota.roles ? ota_table_find(&table, site.config.ota.cover) : table.list;
	if (entry)
		cover = *entry;
	else if (site.config.ota.cover.s_addr)
		die("there is no key for the cover %s; run \"hornet%s ota cover use\"",
		    ota_address_text(site.config.ota.cover).s, cli.layout.option);
	ota_table_free(&table);
	return cover;
}

static void refuse_other_roles(u32 allowed)
{
	if (site.ota.roles & ~allowed)
		die("this node has the role \"%s\"; run \"hornet%s ota off\" first",
		    ota_roles_text(site.ota.roles).s, cli.layout.option);
}

/* Whether it is this node's AS already. Exits if the node has another, unless that may go. */
static bool check_same_as(const struct ota_anchor *anchor, bool replace)
{
	struct ota_as old;
	bool has = !replace && as_load(&old);

	explicit_bzero(&old.chain, sizeof(old.chain));
	if (has && memcmp(&old.anchor, anchor, sizeof(*anchor)) != 0)
		die("this node already has the AS %s; to replace it, run \"%s\" with \"replace\"",
		    ota_anchor_text(&old.anchor).s, "hornet ota as create|import");
	return has;
}

static void adopt(const struct ota_token *token, bool replace)
{
	bool same = check_same_as(&token->as.anchor, replace), signs;

	if (site.ota.roles) {
		site.ota.locator = token->as.anchor.locator;
		site.ota.cover = token->cover.address;
	}
	site_create();
	if (!same)
		remove_signer();
	/* The AS's founder keeps the signing key, to hand it on. */
	signs = !site.ota.roles || site.ota.roles & HORNET_OTA_ROLE_ACCESS ||
		file_exists(&site.state, OTA_SIGNER_FILE);
	if (token->kind == OTA_TOKEN_ACCESS && signs)
		save_signer(&token->signer);
	save_cover(&token->cover);
	check(ota_as_save(&token->as, &site.daemon, &cli.err));
}

static void as_create(char **args)
{
	struct ota_token token = { .kind = OTA_TOKEN_ACCESS };
	const char *locator = NULL, *value;
	u8 seed[crypto_sign_SEEDBYTES];
	bool replace = false;

	while (*args) {
		value = take(&args, "locator");
		if (value)
			locator = value;
		else if (take_flag(&args, "replace"))
			replace = true;
		else if (!site_take_setting(&args))
			no_more(args);
	}
	token.as.anchor.locator = address_arg("\"locator ADDRESS\"", locator);
	refuse_other_roles(OTA_ROUTERS);
	randombytes_buf(seed, sizeof(seed));
	signer_create(&token.signer, seed, cli_time());
	memcpy(token.as.anchor.key, token.signer.certificate.identity, KEY_LEN);
	ota_chain_create(&token.as.chain, cli_time());
	if (site.ota.cover.s_addr && site.ota.locator.s_addr == token.as.anchor.locator.s_addr)
		token.cover = load_cover();

	adopt(&token, replace);
	save_signer(&token.signer);
	check(store_save(&site.state, OTA_ANCHOR_FILE,
			 json_pack("{so}", "anchor_secret", store_hex(seed, sizeof(seed))), 0600,
			 &cli.err));
	explicit_bzero(seed, sizeof(seed));
	explicit_bzero(&token, sizeof(token));
	out_text("The anchor's secret is %s/" OTA_ANCHOR_FILE ". Back it up, or take it offline.\n",
		 site.state.path);
	site_commit();
	print_as();
}

static void as_export(char **args)
{
	bool access = take_flag(&args, "access");
	struct ota_token token = { .kind = access ? OTA_TOKEN_ACCESS : OTA_TOKEN_ROUTER };

	no_more(args);
	need_as(&token.as);
	if (access && !as_load_signer(&token.signer))
		die("this node lacks the signing key; export on an access router, or where %s",
		    "the AS was created");
	token.cover = load_cover();
	print_token(&token, "\"hornet ota router\" or \"hornet ota as import\"");
}

static void as_import(char **args)
{
	const char *path = NULL, *value;
	struct ota_token token;
	bool replace = false;

	while (*args) {
		value = take(&args, "token");
		if (value)
			path = value;
		else if (take_flag(&args, "replace"))
			replace = true;
		else if (!site_take_setting(&args))
			no_more(args);
	}
	refuse_other_roles(OTA_ROUTERS);
	read_token(&token, path, false);
	if (site.ota.roles & HORNET_OTA_ROLE_ACCESS && replace && token.kind != OTA_TOKEN_ACCESS)
		die("an access router needs a token from \"hornet ota as export access\"");
	adopt(&token, replace);
	explicit_bzero(&token, sizeof(token));
	site_commit();
	print_as();
}

static void as_renew(char **args)
{
	const char *path = take(&args, "secret");
	u8 seed[crypto_sign_SEEDBYTES];
	struct signer signer;
	struct ota_as as;
	int ret;

	no_more(args);
	need_as(&as);
	explicit_bzero(&as.chain, sizeof(as.chain));
	ret = store_load(path ? NULL : &site.state, path ?: OTA_ANCHOR_FILE,
			 ota_anchor_seed_from_json, seed, &cli.err);
	if (ret == -ENOENT && !path)
		die("%s/" OTA_ANCHOR_FILE " is not there; if it is kept offline, add \"secret FILE\"",
		    site.state.path);
	check(ret);
	signer_create(&signer, seed, cli_time());
	explicit_bzero(seed, sizeof(seed));
	if (!same_key(signer.certificate.identity, as.anchor.key))
		die("%s is the secret of another anchor", path ?: OTA_ANCHOR_FILE);
	save_signer(&signer);
	explicit_bzero(&signer, sizeof(signer));
	site_commit();
	print_as();
	out_text("Next, import a new token on every other access router.\n");
}

static void as_rekey(char **args)
{
	struct ota_as as;

	no_more(args);
	need_as(&as);
	ota_chain_create(&as.chain, cli_time());
	check(ota_as_save(&as, &site.daemon, &cli.err));
	explicit_bzero(&as, sizeof(as));
	site_commit();
	print_as();
	out_text("Next, import a new token on every other router. Until then nothing passes.\n");
}

static void as_delete(char **args)
{
	no_more(args);
	refuse_other_roles(0);
	if (!site.exists || !file_exists(&site.daemon, OTA_AS_FILE))
		die("this node has no AS");
	remove_signer();
	remove_file(&site.state, OTA_ANCHOR_FILE);
	remove_file(&site.daemon, OTA_COVERS_FILE);
	remove_file(&site.daemon, OTA_AS_FILE);
	site_commit();
}

void ota_as(char **args)
{
	site_open();
	if (take_flag(&args, "create")) {
		as_create(args);
	} else if (take_flag(&args, "export")) {
		as_export(args);
	} else if (take_flag(&args, "import")) {
		as_import(args);
	} else if (take_flag(&args, "renew")) {
		as_renew(args);
	} else if (take_flag(&args, "rekey")) {
		as_rekey(args);
	} else if (take_flag(&args, "delete")) {
		as_delete(args);
	} else {
		take_flag(&args, "show");
		no_more(args);
		print_as();
	}
}

static const char *take_router_settings(char **args)
{
	static const char *const keys[] = { "issuer", "hosts", "outside", NULL };
	const char *path = NULL, *value;

	while (*args) {
		value = take(&args, "token");
		if (value)
			path = value;
		else if (take_flag(&args, "access") || take_flag(&args, "core") ||
			 take_flag(&args, "border"))
			site_set("roles", args[-1]);
		else if (take_flag(&args, "tunnel"))
			site.ota.tunnel = true;
		else if (!site_take(&args, keys) && !site_take_setting(&args))
			no_more(args);
	}
	if (!site.ota.roles)
		die_usage("say what this router is: access, core, border, or several");
	return path;
}

void ota_router(char **args)
{
	struct ota_token token = { .kind = OTA_TOKEN_ROUTER };
	json_t *warnings, *warning;
	struct signer signer;
	const char *path;
	bool has_signer;
	size_t i;

	site_open();
	refuse_other_roles(OTA_ROUTERS);
	/* The token will give the locator. Other mistakes should show before it is asked for. */
	site.ota = (struct ota_config) { .locator.s_addr = INADDR_BROADCAST };
	path = take_router_settings(args);
	if (ota_config_check(&site.ota, &cli.err))
		die_usage("%s", cli.err.text);

	if (!path && as_load(&token.as)) {
		token.cover = load_cover();
		out_text("Kept this node's AS, and read no token.\n");
	} else {
		read_token(&token, path, false);
	}
	has_signer = check_same_as(&token.as.anchor, false) && as_load_signer(&signer);
	if (site.ota.roles & HORNET_OTA_ROLE_ACCESS && !has_signer &&
	    token.kind != OTA_TOKEN_ACCESS)
		die("an access router needs a token from \"hornet ota as export access\"%s",
		    site.exists ? "; give it to \"hornet ota as import\" first" : "");
	if (has_signer)
		save_signer(&signer);
	adopt(&token, false);
	explicit_bzero(&signer, sizeof(signer));
	explicit_bzero(&token, sizeof(token));

	warnings = ota_local_warnings();
	json_array_foreach(warnings, i, warning)
		fprintf(stderr, "hornet: warning: %s\n",
			json_string_value(json_object_get(warning, "text")));
	json_decref(warnings);
	print_as();
	site_commit();
}

static void cover_create(char **args)
{
	static const char *const keys[] = { "locator", NULL };

	site_open();
	refuse_other_roles(HORNET_OTA_ROLE_COVER);
	if (site.exists && file_exists(&site.daemon, OTA_AS_FILE))
		die("this node has an AS's secrets; run \"hornet%s ota as delete\" first",
		    cli.layout.option);
	site.ota = (struct ota_config) { .roles = HORNET_OTA_ROLE_COVER };
	while (*args)
		if (!site_take(&args, keys) && !site_take_setting(&args))
			no_more(args);
	site_create();
	site_commit();
}

static struct in_addr open_customers(char **args, struct ota_table *table)
{
	struct in_addr customer = address_arg("the customer's locator", *args);

	no_more(args + 1);
	site_open_as(HORNET_OTA_ROLE_COVER);
	check(ota_table_load(table, &site.daemon, &cli.err));
	return customer;
}

static void cover_add(char **args)
{
	struct ota_token token = { .kind = OTA_TOKEN_COVER };
	struct ota_table table = OTA_COVERS;
	struct in_addr customer = open_customers(args, &table);
	const struct ota_entry *known = ota_table_find(&table, customer);

	if (customer.s_addr == site.ota.locator.s_addr)
		die("%s is this cover's own locator", *args);
	token.as.anchor.locator = customer;
	token.cover.address = site.ota.locator;
	if (known)
		memcpy(token.cover.key, known->key, KEY_LEN);
	else
		randombytes_buf(token.cover.key, KEY_LEN);
	if (ota_table_set(&table, customer, token.cover.key))
		die("there is no room; the limit is %d customers", OTA_COVERS_MAX);
	check(ota_table_save(&table, &site.daemon, &cli.err));
	ota_table_free(&table);
	site_commit();
	print_token(&token, "\"hornet ota cover use\" on each of the customer's routers");
}

static void cover_delete(char **args)
{
	struct ota_table table = OTA_COVERS;
	struct in_addr customer = open_customers(args, &table);
	struct ota_entry *entry = ota_table_find(&table, customer);

	if (!entry)
		die("%s is no customer; see \"hornet%s ota cover\"", *args, cli.layout.option);
	ota_table_remove(&table, entry);
	check(ota_table_save(&table, &site.daemon, &cli.err));
	ota_table_free(&table);
	site_commit();
}

static void cover_list(char **args)
{
	struct ota_table table = OTA_COVERS;

	no_more(args);
	site_open_as(HORNET_OTA_ROLE_COVER);
	check(ota_table_load(&table, &site.daemon, &cli.err));
	out_array(NULL);
	for (unsigned int i = 0; i < table.count; i++) {
		out_object(NULL);
		out_string("locator", "%s\n", ota_address_text(table.list[i].address).s);
		out_end();
	}
	out_end();
	ota_table_free(&table);
}

static void set_cover(const struct ota_entry *cover)
{
	site.ota.cover = cover->address;
	save_cover(cover);
	site_commit();
	print_as();
}

static void cover_use(char **args)
{
	const char *path = take(&args, "token");
	struct ota_token token;

	no_more(args);
	site_open_as(OTA_ROUTERS);
	read_token(&token, path, true);
	if (token.as.anchor.locator.s_addr != site.ota.locator.s_addr)
		die("the token is for the AS at %s, and this one is at %s",
		    ota_address_text(token.as.anchor.locator).s,
		    ota_address_text(site.ota.locator).s);
	set_cover(&token.cover);
	explicit_bzero(&token, sizeof(token));
}

void ota_cover(char **args)
{
	if (take_flag(&args, "create")) {
		cover_create(args);
	} else if (take_flag(&args, "add")) {
		cover_add(args);
	} else if (take_flag(&args, "delete")) {
		cover_delete(args);
	} else if (take_flag(&args, "use")) {
		cover_use(args);
	} else if (take_flag(&args, "leave")) {
		no_more(args);
		site_open_as(OTA_ROUTERS);
		set_cover(&(struct ota_entry) {});
	} else {
		take_flag(&args, "show");
		cover_list(args);
	}
}
