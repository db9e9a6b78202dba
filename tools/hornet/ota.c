// SPDX-License-Identifier: GPL-2.0
/* What "hornet ota" shows, and its table of commands. */
#include <unistd.h>

#include "ota.h"

#define FORWARDING	"/proc/sys/net/ipv4/ip_forward"

static void add_warning(json_t *list, const char *code, const struct error *text)
{
	json_array_append_new(list, json_pack("{ss ss}", "code", code, "text", text->text));
}

json_t *ota_local_warnings(void)
{
	json_t *list = json_array();
	struct error text;
	char value[16];

	if (site.ota.roles & OTA_ROUTERS &&
	    file_read(NULL, FORWARDING, value, sizeof(value), &text) > 0 && *value == '0') {
		error_format(&text, "this router does not forward; set net.ipv4.ip_forward to 1");
		add_warning(list, "ota_forwarding", &text);
	}
	for (unsigned int i = 0; i < site.ota.outside_count; i++) {
		if (if_nametoindex(site.ota.outside[i]))
			continue;
		error_format(&text, "there is no interface \"%s\"; all that %s count as inside",
			     site.ota.outside[i], "\"outside\" does not name");
		add_warning(list, "ota_outside", &text);
	}
	return list;
}

static void print_address(const char *key, const char *format, struct in_addr address)
{
	if (address.s_addr)
		out_string(key, format, ota_address_text(address).s);
}

static void print_as_key(const struct nl_message *key, void *data __always_unused)
{
	s64 day = (u32)nl_number(key, HORNET_A_KEY_ID);

	if (nl_number(key, HORNET_A_KEY_TYPE) != HORNET_KEY_TYPE_AS)
		return;
	out_object(NULL);
	out_number("day", NULL, day);
	out_text("key          %.10s", date_text(day * DAY).s);
	out_flag("current", " current", nl_has(key, HORNET_A_KEY_CURRENT));
	out_text("\n");
	out_end();
}

static void print_hosts(void)
{
	struct ota_table hosts = OTA_HOSTS;
	json_t *states = access_states();
	unsigned int established = 0;

	check(ota_table_load(&hosts, &site.daemon, &cli.err));
	for (unsigned int i = 0; i < hosts.count; i++)
		established += !strcmp(access_state(states, hosts.list[i].address), "established");
	out_number("enrolled", "enrolled     %s", hosts.count);
	out_number("established", ", of which %s have an SA\n", established);
	ota_table_free(&hosts);
	json_decref(states);
}

static void print_router(void)
{
	const struct ota_config *ota = &site.ota;
	struct signer signer;

	print_address("cover", "cover        %s\n", ota->cover);
	out_number("issuer", ota->issuer ? "issuer       %s\n" : NULL, ota->issuer);
	out_flag("tunnel", "tunnel       yes\n", ota->tunnel);
	out_array("outside");
	for (unsigned int i = 0; i < ota->outside_count; i++)
		out_string(NULL, "outside      %s\n", ota->outside[i]);
	out_end();
	out_array("hosts");
	for (unsigned int i = 0; i < ota->prefix_count; i++)
		out_string(NULL, "hosts        %s\n", ota_prefix_text(&ota->hosts[i]).s);
	out_end();
	if (ota->roles & HORNET_OTA_ROLE_ACCESS) {
		print_hosts();
		/* If it is damaged, a warning says so. */
		if (!store_load(&site.daemon, OTA_SIGNER_FILE, signer_from_json, &signer, &cli.err))
			out_date("signer_expires", "signing key  until %s\n",
				 certificate_expires(&signer.certificate));
		explicit_bzero(&signer, sizeof(signer));
	}
	out_array("keys");
	check_netlink(nl_dump(&cli.nl, HORNET_CMD_KEY_GET, print_as_key, NULL));
	out_end();
}

static void print_host(json_t *warnings)
{
	const struct ota_config *ota = &site.ota;
	json_t *states = access_states();
	const char *state = access_state(states, ota->router);
	struct in_addr hid;
	struct error text;

	if (source_toward(ota->router, &hid))
		print_address("hid", "hid          %s\n", hid);
	out_string("key", "key          %s\n", access_key_text().s);
	print_address("router", "router       %s\n", ota->router);
	out_string("router_key", cli.stats ? "router key   %s\n" : NULL,
		   identity_text(ota->router_key).s);
	out_string("sa", "SA           %s\n", state);
	out_flag("listen", "listen       yes\n", ota->listen);
	out_array("trust");
	for (unsigned int i = 0; i < ota->trust.count; i++)
		out_string(NULL, "trust        %s\n", ota_anchor_text(&ota->trust.list[i]).s);
	out_end();
	if (states && strcmp(state, "established") != 0) {
		error_format(&text, "there is no working SA; %s",
			     strcmp(state, "nat") ? "the router must be up, and have enrolled this hid and key" :
						    "there must be no NAT on the way to the router");
		add_warning(warnings, "ota_sa", &text);
	}
	json_decref(states);
}

static void print_roles(u32 roles)
{
	out_array("roles");
	for (u32 role = 1; role <= roles; role <<= 1)
		if (roles & role)
			out_string(NULL, NULL, ota_roles_text(role).s);
	out_end();
	out_text("roles        %s\n", roles ? ota_roles_text(roles).s : "none");
}

static void show(char **args)
{
	json_t *warnings, *daemon, *warning;
	struct error trouble;
	size_t i;
	int ret;

	no_more(args);
	site_open();
	need_node();
	warnings = ota_local_warnings();
	ret = control_call(&cli.layout, "status", &daemon, &trouble);
	json_array_foreach(json_object_get(daemon, "warnings"), i, warning)
		if (!strncmp(json_string_value(json_object_get(warning, "code")) ?: "", "ota", 3))
			json_array_append(warnings, warning);

	out_object(NULL);
	print_roles(site.ota.roles);
	print_address("locator", "locator      %s\n", site.ota.locator);
	if (site.ota.roles & OTA_ROUTERS)
		print_router();
	if (site.ota.roles & HORNET_OTA_ROLE_HOST)
		print_host(warnings);
	json_array_foreach(warnings, i, warning)
		out_text("warning: %s\n", json_string_value(json_object_get(warning, "text")));
	out_json("warnings", warnings);
	out_end();
	json_decref(daemon);
	if (ret)
		die("%s", trouble.text);
}

static void print_flow(const struct nl_message *flow, void *data __always_unused)
{
	const u8 *identity = nl_bytes(flow, HORNET_A_OTA_IDENTITY, IDENTITY_LEN);
	bool source = nl_has(flow, HORNET_A_OTA_SOURCE);
	int reason = (int)nl_number(flow, HORNET_A_OTA_ERROR);
	s64 mtu = (u32)nl_number(flow, HORNET_A_OTA_MTU);

	out_object(NULL);
	out_number("flow", "%s", (u32)nl_number(flow, HORNET_A_OTA_FLOW));
	out_flag("source", NULL, source);
	out_text(source ? " to" : " at");
	if (identity) {
		out_string("identity", NULL, identity_text(identity).s);
		out_text(" %s", node_name(identity).s);
	}
	out_number("port", " port %s", (u16)nl_number(flow, HORNET_A_OTA_PORT));
	if (nl_has(flow, HORNET_A_OTA_UID))
		out_number("uid", " uid %s", (u32)nl_number(flow, HORNET_A_OTA_UID));
	print_address("locator", " locator %s",
		      (struct in_addr) { nl_number(flow, HORNET_A_OTA_LOCATOR) });
	out_flag("up", NULL, nl_has(flow, HORNET_A_OTA_UP));
	out_text(nl_has(flow, HORNET_A_OTA_UP) ? " up" : " down");
	out_number("pool", " pool %s", (u32)nl_number(flow, HORNET_A_OTA_POOL));
	out_flag("per_flow", " per-flow", nl_has(flow, HORNET_A_OTA_PER_FLOW));
	out_flag("padded", " padded", nl_has(flow, HORNET_A_OTA_PADDED));
	out_flag("certified", " certified", nl_has(flow, HORNET_A_OTA_CERTIFIED));
	if (mtu)
		out_number("mtu", " mtu %s", mtu);
	if (reason) {
		out_number("reason", NULL, reason);
		out_string("error", ": %s", hornet_reason_text(reason));
	}
	out_text("\n");
	out_end();
}

static void flows(char **args)
{
	take_flag(&args, "show");
	no_more(args);
	need_node();
	out_array(NULL);
	check_netlink(nl_dump(&cli.nl, HORNET_CMD_OTA_FLOW_GET, print_flow, NULL));
	out_end();
}

static void off(char **args)
{
	no_more(args);
	site_open();
	if (!site.ota.roles)
		die("this node has no role for one-time addresses");
	/* They are its customers' keys, and would be taken for an AS's cover. */
	if (site.ota.roles == HORNET_OTA_ROLE_COVER)
		remove_file(&site.daemon, OTA_COVERS_FILE);
	site.ota = (struct ota_config) {};
	site_commit();
}

const struct object ota_object = {
	.name = "ota",
	.summary = "set up and show one-time addresses",
	.usage = "Usage: hornet [-s] ota [show]\n"
		 "       hornet ota off\n"
		 "An AS, and its routers:\n"
		 "       hornet ota as [show]\n"
		 "       hornet ota as create locator ADDRESS [replace]\n"
		 "       hornet ota as export [access]\n"
		 "       hornet ota as import [token FILE] [replace]\n"
		 "       hornet ota as { renew [secret FILE] | rekey | delete }\n"
		 "       hornet ota router { access | core | border }... [tunnel] [token FILE]\n"
		 "                  [issuer NUMBER] [hosts PREFIX]... [outside INTERFACE]...\n"
		 "       hornet ota cover { use [token FILE] | leave }\n"
		 "An access router's hosts:\n"
		 "       hornet ota enrol [show]\n"
		 "       hornet ota enrol { invite ADDRESS | add ADDRESS KEY | delete ADDRESS }\n"
		 "A host:\n"
		 "       hornet ota host [router ADDRESS router-key KEY] [listen { yes | no }]\n"
		 "                  [trust ANCHOR@LOCATOR]...\n"
		 "       hornet ota trust [show | { add | delete } ANCHOR@LOCATOR...]\n"
		 "       hornet ota flow [show]\n"
		 "A cover:\n"
		 "       hornet ota cover create locator ADDRESS\n"
		 "       hornet ota cover [show | { add | delete } LOCATOR]\n"
		 "\n"
		 "Tokens are secret, and are read from standard input unless a FILE is named.\n"
		 "Where there is no node yet, one is made, and the settings of \"hornet init\" may\n"
		 "follow. renew makes a new signing key, and rekey a new secret for addresses.\n",
	.commands = {
		{ "show", show }, { "as", ota_as }, { "router", ota_router }, { "cover", ota_cover },
		{ "enrol", ota_enrol }, { "host", ota_host }, { "trust", ota_trust },
		{ "flow", flows }, { "off", off },
	},
};
