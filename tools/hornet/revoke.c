// SPDX-License-Identifier: GPL-2.0
#include "authorities.h"

static void report(const u8 *key, bool is_identity)
{
	out_object(NULL);
	out_string("revoked", "Revoked %s. It takes effect with the next consensus.\n",
		   is_identity ? identity_text(key).s : hex_text(key, KEY_LEN).s);
	out_end();
}

static void revoke_own(bool whole, const char *secret)
{
	static struct charter charter;
	struct revocation revocation;
	struct signing_key identity;
	struct answers answers;
	struct folder daemon;
	struct signer signer;

	identity_secret_load(&identity, secret);
	check(folder_open(&daemon, cli.layout.daemon_state, &cli.err));
	check(store_load(&daemon, SIGNER_FILE, signer_from_json, &signer, &cli.err));
	revocation_sign(&revocation, &identity,
			whole ? identity.public : signer.certificate.signing_key);
	explicit_bzero(&identity, sizeof(identity));
	explicit_bzero(&signer, sizeof(signer));

	charter_fetch(&charter);
	answers = authorities_post(charter.seats, charter.seat_count, PATH_REVOCATION, &revocation,
				   sizeof(revocation));
	if (answers.accepted < charter_majority(&charter))
		die("only %u of %u authorities took it: %s", answers.accepted, charter.seat_count,
		    answers.trouble.text);
	report(revocation.key, whole);
	if (!whole)
		out_text("Next, run \"hornet%s key renew\".\n", cli.layout.option);
}

/* True if it is an identity. */
static bool parse_key(const char *word, u8 key[KEY_LEN])
{
	struct token token;

	if (strchr(word, ':')) {
		check(token_parse(&token, word, &cli.err));
		if (!token_is_secret(&token))
			die("that token holds no secret, since anyone may join an open network");
		memcpy(key, token.invitation.key, KEY_LEN);
		return false;
	}
	if (strlen(word) == 2 * KEY_LEN &&
	    !sodium_hex2bin(key, KEY_LEN, word, 2 * KEY_LEN, NULL, NULL, NULL))
		return false;
	node_identity(word, key);
	return true;
}

static void revoke_other(const char *word, const char *secret)
{
	static struct charter charter;
	struct signing_key network;
	const struct seat *seat;
	u8 key[KEY_LEN];
	bool is_identity = parse_key(word, key);

	charter_fetch(&charter);
	network_key_load(&network, secret, &charter);
	/* Both keys of an authority are on one machine. */
	seat = charter_seat(&charter, key);
	if (seat) {
		struct seat gone = *seat;

		check(charter_revoke(&charter, gone.key, &cli.err));
		check(charter_revoke(&charter, gone.identity, &cli.err));
	}
	check(charter_revoke(&charter, key, &cli.err));
	charter_amend(&charter, &network);
	explicit_bzero(&network, sizeof(network));
	report(key, is_identity);
}

static void run(char **args)
{
	const char *word = *args, *secret;

	if (!word)
		die_usage("say what to revoke");
	args++;
	secret = take(&args, "secret");
	no_more(args);
	need_root();
	if (!strcmp(word, "self") || !strcmp(word, "signing-key"))
		revoke_own(!strcmp(word, "self"), secret);
	else
		revoke_other(word, secret);
}

const struct object revoke_object = {
	.name = "revoke",
	.summary = "withdraw a key from the network, for good",
	.usage = "Usage: hornet revoke { self | signing-key } [secret FILE]\n"
		 "       hornet revoke { NODE | KEY | TOKEN } [secret FILE]\n"
		 "\n"
		 "The first withdraws this node's identity or signing key, and needs the identity's\n"
		 "secret. The second needs the network's key, and withdraws any node or authority,\n"
		 "a key in hexadecimal, or an invitation and the member that used it.\n",
	.commands = { { NULL, run } },
};
