// SPDX-License-Identifier: GPL-2.0
#include "cli.h"

/* The id of an AS key is its day, and that of a cover key a locator. */
static void print_ota_key(const struct nl_message *key, bool cover)
{
	u32 id = nl_number(key, HORNET_A_KEY_ID);

	out_object(NULL);
	out_string("type", "%s", cover ? "cover" : "as");
	out_number("id", cover ? NULL : " %s", id);
	if (cover) {
		out_string("locator", " %s", ota_address_text((struct in_addr) { htonl(id) }).s);
	} else {
		out_flag("current", " current", nl_has(key, HORNET_A_KEY_CURRENT));
		out_date("from", " from %s", id * DAY);
	}
	out_text("\n");
	out_end();
}

static void print_key(const struct nl_message *key, void *data __always_unused)
{
	u32 type = nl_number(key, HORNET_A_KEY_TYPE);
	bool onion = type == HORNET_KEY_TYPE_ONION;
	const u8 *public = nl_bytes(key, HORNET_A_KEY_PUBLIC, HORNET_X25519_LEN);
	s64 floor = (s64)nl_number(key, HORNET_A_KEY_FLOOR);

	if (type == HORNET_KEY_TYPE_AS || type == HORNET_KEY_TYPE_COVER) {
		print_ota_key(key, type == HORNET_KEY_TYPE_COVER);
		return;
	}
	out_object(NULL);
	out_string("type", "%s", onion ? "onion" : "sv");
	out_number("id", " %s", (s64)nl_number(key, HORNET_A_KEY_ID));
	if (!onion)
		out_flag("current", " current", nl_has(key, HORNET_A_KEY_CURRENT));
	out_number("lifetime", " lifetime %ss", (s64)nl_number(key, HORNET_A_KEY_LIFETIME));
	out_date("floor", floor ? " floor %s" : NULL, floor);
	if (onion)
		out_date("ceiling", " ceiling %s", (s64)nl_number(key, HORNET_A_KEY_CEILING));
	if (public)
		out_string("public", cli.stats ? " public %s" : NULL,
			   hex_text(public, HORNET_X25519_LEN).s);
	out_text("\n");
	out_end();
}

static void list(char **args)
{
	no_more(args);
	need_node();
	out_array(NULL);
	check_netlink(nl_dump(&cli.nl, HORNET_CMD_KEY_GET, print_key, NULL));
	out_end();
}

void identity_secret_load(struct signing_key *key, const char *path)
{
	u8 seed[crypto_sign_SEEDBYTES], identity[IDENTITY_LEN];
	char usual[PATH_MAX];
	int ret;

	need_root();
	check(identity_load(&cli.layout, identity, &cli.err));
	snprintf(usual, sizeof(usual), "%s/" IDENTITY_SECRET_FILE, cli.layout.state);
	ret = store_load(NULL, path ?: usual, identity_seed_from_json, seed, &cli.err);
	if (ret == -ENOENT && !path)
		die("%s is not there; if it is kept offline, add \"secret FILE\"", usual);
	check(ret);
	signing_key_from_seed(key, seed);
	explicit_bzero(seed, sizeof(seed));
	if (!same_key(key->public, identity))
		die("%s is the secret of another identity", path ?: usual);
}

static void renew(char **args)
{
	const char *path = take(&args, "secret");
	struct signing_key identity;
	struct folder daemon;
	struct signer signer;

	no_more(args);
	identity_secret_load(&identity, path);
	check(folder_open(&daemon, cli.layout.daemon_state, &cli.err));
	signer_create(&signer, identity.secret, cli_time());
	explicit_bzero(&identity, sizeof(identity));
	check(signer_save(&signer, &daemon, &cli.err));
	explicit_bzero(signer.secret, sizeof(signer.secret));

	out_object(NULL);
	out_date("expires", "The new signing key is certified until %s.\n",
		 certificate_expires(&signer.certificate));
	out_end();
	reload_daemon();
}

const struct object key_object = {
	.name = "key",
	.summary = "list the kernel's keys, renew the signing key, or seal to a TPM",
	.usage = "Usage: hornet [-s] key [list]\n"
		 "       hornet key renew [secret FILE]\n"
		 "       hornet key seal [pcrs N[,N]...]\n"
		 "       hornet key unseal [FILE]\n"
		 "\n"
		 "renew certifies a new signing key for a year. FILE is the identity's secret,\n"
		 "if it has been moved from the state folder.\n"
		 "seal encrypts this node's secret files under a key that only its TPM can give,\n"
		 "and with pcrs only while those registers are as now. unseal undoes that. The\n"
		 "daemons must not be running. With FILE, unseal just prints that file in clear.\n",
	.commands = {
		{ "list", list }, { "renew", renew }, { "seal", key_seal }, { "unseal", key_unseal },
	},
};
