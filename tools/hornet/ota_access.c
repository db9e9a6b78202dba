// SPDX-License-Identifier: GPL-2.0
/* The access network: a host's settings, and its enrolment at its router. */
#include "ipsec/connection.h"
#include "ota.h"

struct text access_key_text(void)
{
	struct ike_key key;

	check(ike_key_load_as(&key, &site.daemon, OTA_IKE_KEY_FILE, &cli.err));
	explicit_bzero(key.seed, sizeof(key.seed));
	return identity_text(key.public);
}

static void note_connection(const char *name, json_t *connection, void *states)
{
	json_t *address = json_array_get(json_object_get(connection, "remote_addrs"), 0);

	if (connection_is_ours(CONNECTION_HOST, name) && json_is_string(address))
		json_object_set_new(states, json_string_value(address), json_string("idle"));
}

static void note_sa(const char *name, json_t *sa, void *states)
{
	const char *address = vici_value(sa, "remote-host"), *state = NULL;

	if (!connection_is_ours(CONNECTION_HOST, name) ||
	    !strcmp(vici_value(states, address), "established"))
		return;
	if (sa_has_child(sa, CHILD_ACCESS))
		state = *vici_value(sa, "nat-any") ? "nat" : "established";
	else if (!strcmp(vici_value(sa, "state"), "CONNECTING"))
		state = "connecting";
	if (state)
		json_object_set_new(states, address, json_string(state));
}

json_t *access_states(void)
{
	json_t *states = json_object();
	struct vici vici;
	int ret;

	ret = vici_open(&vici, site.config.charon_socket) ?:
	      vici_list(&vici, "list-conns", "list-conn", json_object(), note_connection, states) ?:
	      vici_list(&vici, "list-sas", "list-sa", json_object(), note_sa, states);
	vici_close(&vici);
	if (!ret)
		return states;
	cli.err = vici.err;
	json_decref(states);
	return NULL;
}

const char *access_state(const json_t *states, struct in_addr peer)
{
	const char *state = vici_value(states, ota_address_text(peer).s);

	return !states ? "unknown" : *state ? state : "unloaded";
}

void ota_host(char **args)
{
	static const char *const keys[] = { "router", "router-key", "trust", "listen", NULL };
	struct in_addr hid;
	struct text key;
	bool routed;

	site_open();
	if (site.ota.roles & ~HORNET_OTA_ROLE_HOST)
		die("this node has the role \"%s\"; run \"hornet%s ota off\" first",
		    ota_roles_text(site.ota.roles).s, cli.layout.option);
	site.ota.roles = HORNET_OTA_ROLE_HOST;
	while (*args)
		if (!site_take(&args, keys) && !site_take_setting(&args))
			no_more(args);
	if (!site.ota.router.s_addr)
		die_usage("\"router\" is needed; \"hornet ota enrol invite\" on it gives all the words");
	site_create();
	key = access_key_text();
	routed = source_toward(site.ota.router, &hid);

	out_object(NULL);
	if (routed)
		out_string("hid", NULL, ota_address_text(hid).s);
	out_string("key", NULL, key.s);
	out_text("The access router must enrol this host:\n    hornet ota enrol add %s %s\n",
		 routed ? ota_address_text(hid).s : "ADDRESS", key.s);
	site_commit();
	out_end();
}

static struct in_addr open_hosts(const char *word, struct ota_table *hosts)
{
	struct in_addr hid = address_arg("the host's address", word);

	site_open_as(HORNET_OTA_ROLE_ACCESS);
	check(ota_table_load(hosts, &site.daemon, &cli.err));
	return hid;
}

static void need_own_host(struct in_addr hid)
{
	if (!ota_config_has_host(&site.ota, hid))
		die("%s is in no prefix of \"hosts\" in %s", ota_address_text(hid).s,
		    cli.layout.config);
}

static void enrol_invite(char **args)
{
	struct in_addr hid = address_arg("the host's address", *args), router;

	no_more(args + 1);
	site_open_as(HORNET_OTA_ROLE_ACCESS);
	need_own_host(hid);
	/* Both ends must mean the same address, and this end goes by its routes. */
	if (!source_toward(hid, &router))
		die("this router has no route to %s", *args);
	out_object(NULL);
	out_string("router", "hornet ota host router %s", ota_address_text(router).s);
	out_string("router_key", " router-key %s", access_key_text().s);
	out_string("trust", " trust %s\n", as_trust_text().s);
	out_end();
}

static void enrol_add(char **args)
{
	struct ota_table hosts = OTA_HOSTS;
	struct in_addr hid = open_hosts(args[0], &hosts);
	u8 key[KEY_LEN];

	if (!args[1])
		die_usage("the host's key is needed; \"hornet ota host\" there prints it");
	no_more(args + 2);
	if (parse_identity(args[1], key, &cli.err))
		die_usage("%s", cli.err.text);
	need_own_host(hid);
	if (!crypto_core_ed25519_is_valid_point(key) ||
	    !strcmp(identity_text(key).s, access_key_text().s))
		die("%s is not a host's key", args[1]);

	for (unsigned int i = 0; i < hosts.count; i++) {
		const struct ota_entry *host = &hosts.list[i];

		if (same_key(host->key, key) != (host->address.s_addr == hid.s_addr))
			die("%s is enrolled with %s key; delete it first",
			    ota_address_text(host->address).s,
			    same_key(host->key, key) ? "that" : "another");
	}
	if (ota_table_set(&hosts, hid, key))
		die("there is no room; the limit is %d hosts", OTA_HOSTS_MAX);
	check(ota_table_save(&hosts, &site.daemon, &cli.err));
	ota_table_free(&hosts);
	site_commit();
}

static void enrol_delete(char **args)
{
	struct ota_table hosts = OTA_HOSTS;
	struct in_addr hid = open_hosts(*args, &hosts);
	struct ota_entry *host = ota_table_find(&hosts, hid);

	no_more(args + 1);
	if (!host)
		die("%s is not enrolled; see \"hornet%s ota enrol\"", *args, cli.layout.option);
	ota_table_remove(&hosts, host);
	check(ota_table_save(&hosts, &site.daemon, &cli.err));
	ota_table_free(&hosts);
	site_commit();
}

static void enrol_list(char **args)
{
	struct ota_table hosts = OTA_HOSTS;
	json_t *states;

	no_more(args);
	site_open_as(HORNET_OTA_ROLE_ACCESS);
	check(ota_table_load(&hosts, &site.daemon, &cli.err));
	states = access_states();
	out_array(NULL);
	for (unsigned int i = 0; i < hosts.count; i++) {
		const struct ota_entry *host = &hosts.list[i];

		out_object(NULL);
		out_string("hid", "%s", ota_address_text(host->address).s);
		out_string("key", " %s", identity_text(host->key).s);
		out_string("state", " %s\n", ota_config_has_host(&site.ota, host->address) ?
					     access_state(states, host->address) : "foreign");
		out_end();
	}
	out_end();
	json_decref(states);
	ota_table_free(&hosts);
}

void ota_enrol(char **args)
{
	if (take_flag(&args, "invite")) {
		enrol_invite(args);
	} else if (take_flag(&args, "add")) {
		enrol_add(args);
	} else if (take_flag(&args, "delete")) {
		enrol_delete(args);
	} else {
		take_flag(&args, "show");
		enrol_list(args);
	}
}

static void distrust(const char *word)
{
	struct ota_anchors *trust = &site.ota.trust;
	struct ota_anchor anchor;
	unsigned int kept = 0;

	if (ota_parse_anchor(word, &anchor, &cli.err))
		die_usage("%s", cli.err.text);
	for (unsigned int i = 0; i < trust->count; i++)
		if (memcmp(&trust->list[i], &anchor, sizeof(anchor)) != 0)
			trust->list[kept++] = trust->list[i];
	if (kept == trust->count)
		die("%s is not trusted; see \"hornet%s ota trust\"", word, cli.layout.option);
	trust->count = kept;
}

void ota_trust(char **args)
{
	bool add = take_flag(&args, "add"), delete = !add && take_flag(&args, "delete");

	site_open_as(HORNET_OTA_ROLE_HOST);
	if (!add && !delete) {
		take_flag(&args, "show");
		no_more(args);
		out_array(NULL);
		for (unsigned int i = 0; i < site.ota.trust.count; i++)
			out_string(NULL, "%s\n", ota_anchor_text(&site.ota.trust.list[i]).s);
		out_end();
		return;
	}
	if (!*args)
		die_usage("ANCHOR@LOCATOR is needed; \"hornet ota as\" on a router of that AS prints it");
	for (; *args; args++) {
		if (add)
			site_set("trust", *args);
		else
			distrust(*args);
	}
	site_commit();
}
