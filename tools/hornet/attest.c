// SPDX-License-Identifier: GPL-2.0
/* What this node proves, and checks of it and of authorities. */
#include <unistd.h>

#include "attest/evidence.h"
#include "authorities.h"

/* An authority serves one caller's proof at a time. */
#define BUSY_TRIES	8
#define BUSY_PAUSE_US	150000

static const char *string_at(json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static void print_hearing(json_t *hearing)
{
	json_t *until = json_object_get(hearing, "until");
	const char *trouble = string_at(hearing, "trouble");

	out_object(NULL);
	out_string("address", "authority    %s", string_at(hearing, "address") ?: "");
	out_flag("attested", NULL, until);
	if (until)
		out_date("until", " attested until %s", json_integer_value(until));
	else
		out_text(trouble ? " not attested" : " is being asked");
	if (trouble)
		out_string("trouble", "\n             %s", trouble);
	out_text("\n");
	out_end();
}

static void show(char **args)
{
	json_t *state, *hearings;

	no_more(args);
	check(control_call(&cli.layout, "attestation", &state, &cli.err));
	out_object(NULL);
	out_string("tpm", "tpm          %s\n", string_at(state, "tpm") ?: "");
	out_string("firmware", "firmware     %s\n", string_at(state, "firmware") ?: "");
	out_string("measurement", "measurement  %s\n", string_at(state, "measurement") ?: "");
	out_number("carried", "carried      %s kB/s at most\n",
		   json_integer_value(json_object_get(state, "carried")));
	hearings = json_object_get(state, "authorities");
	out_array("authorities");
	for (size_t i = 0; i < json_array_size(hearings); i++)
		print_hearing(json_array_get(hearings, i));
	out_end();
	out_end();
	json_decref(state);
}

/* Without a seat, it is this node. */
struct subject {
	const struct seat *seat;
	bool anonymous;
	u8 identity[IDENTITY_LEN], holder[KEY_LEN];
};

static int ask_self(const struct bytes *challenge, struct bytes *answer)
{
	json_t *result;
	int ret;

	ret = control_ask(&cli.layout, challenge ? "prove" : "offer",
			  challenge ? control_bytes(challenge->data, challenge->len) : NULL,
			  &result, &cli.err) ?: control_get_bytes(result, answer, &cli.err);
	json_decref(result);
	return ret;
}

/* For the evidence or, without a @challenge, the offer. */
static int ask(const struct subject *subject, const struct bytes *challenge, struct bytes *answer)
{
	struct question question = { .limit = EVIDENCE_MAX, .anonymous = subject->anonymous };
	int status = STATUS_NOT_YET;

	if (!subject->seat)
		return ask_self(challenge, answer);
	question_set_path(&question, challenge ? PATH_PROOF : PATH_OFFER, NULL, 0);
	if (challenge) {
		question.body = challenge->data;
		question.len = challenge->len;
	}
	for (int i = 0; status == STATUS_NOT_YET && i < BUSY_TRIES; i++) {
		usleep(i ? BUSY_PAUSE_US + randombytes_uniform(i * BUSY_PAUSE_US) : 0);
		status = authority_ask(subject->seat, &question, answer);
	}
	return status == STATUS_OK ? 0 : -EIO;
}

/* The name of the refusal, or NULL. Its words are in cli.err. */
static const char *examine(const struct subject *subject, const struct trust *trust,
			   struct findings *findings)
{
	struct bytes offer = {}, challenge = {}, evidence = {};
	enum refusal refusal = REFUSAL_NONE;
	struct verifier verifier;
	int ret;

	verifier_init(&verifier);
	ret = ask(subject, NULL, &offer);
	if (!ret)
		refusal = verifier_challenge(&verifier, trust, offer.data, offer.len, cli_time(),
					     &challenge, &cli.err);
	if (!ret && !refusal)
		ret = ask(subject, &challenge, &evidence);
	if (!ret && !refusal)
		refusal = verifier_check(&verifier, trust, evidence.data, evidence.len,
					 subject->holder, cli_time(), findings, &cli.err);
	if (!ret && !refusal && !same_key(findings->claims.identity, subject->identity))
		refusal = refuse_as(&cli.err, REFUSAL_OTHER_NODE,
				    "the quote is for another identity");
	verifier_free(&verifier);
	bytes_free(&offer);
	bytes_free(&challenge);
	bytes_free(&evidence);
	if (ret)
		error_prefix(&cli.err, "no_evidence");
	return ret ? "no_evidence" : refusal ? refusal_name(refusal) : NULL;
}

static bool report(const struct subject *subject, const struct trust *trust)
{
	struct findings findings;
	const char *refusal = examine(subject, trust, &findings);
	struct error words = cli.err;
	struct trust_item image;

	out_object(NULL);
	out_string("identity", NULL, identity_text(subject->identity).s);
	out_text("%s", node_name(subject->identity).s);
	out_flag("attested", " is attested", !refusal);
	if (refusal) {
		out_string("refusal", NULL, refusal);
		out_string("trouble", " is NOT attested: %s\n", words.text);
	} else {
		if (trust_find(trust, TRUST_IMAGE, findings.measurement.image, &image))
			out_string("image", ", and runs %s", trust_name(&image).s);
		out_text("\n");
		out_string("measurement", cli.stats ? "  measurement  %s\n" : NULL,
			   hex_text(findings.measurement.image, DIGEST_LEN).s);
		out_string("firmware", cli.stats ? "  firmware     %s\n" : NULL,
			   hex_text(findings.measurement.firmware, DIGEST_LEN).s);
		out_string("tpm", cli.stats ? "  tpm          %s\n" : NULL,
			   hex_text(findings.tpm, DIGEST_LEN).s);
	}
	out_end();
	return !refusal;
}

static struct subject self(void)
{
	struct subject subject = {};
	struct folder daemon;
	struct keys keys;

	need_root();
	check(identity_load(&cli.layout, subject.identity, &cli.err));
	check(folder_open(&daemon, cli.layout.daemon_state, &cli.err));
	check(store_load(&daemon, KEYS_FILE, keys_from_json, &keys, &cli.err));
	memcpy(subject.holder, keys.link.public, KEY_LEN);
	explicit_bzero(&keys, sizeof(keys));
	folder_close(&daemon);
	return subject;
}

static const struct seat *seat_named(const struct charter *charter, const char *name)
{
	u8 identity[IDENTITY_LEN];
	const struct seat *seat;

	node_identity(name, identity);
	seat = charter_seat(charter, identity);
	if (!seat)
		die("%s is no authority; \"hornet%s directory relays\" marks the relays that they have attested",
		    name, cli.layout.option);
	return seat;
}

/* A client hides from the authorities that it checks, unless it is told otherwise. */
static bool verify_seats(const char *name, bool direct, const struct trust *trust)
{
	const struct charter *charter = &need_network()->charter;
	const struct seat *only = name ? seat_named(charter, name) : NULL;
	struct config config;
	bool good = true;

	check(config_load(&config, &cli.layout, &cli.err));
	direct |= !!config.roles;
	if (direct)
		authorities_prepare(charter->closed);
	for (unsigned int i = 0; i < charter->seat_count; i++) {
		struct subject subject = { .seat = &charter->seats[i], .anonymous = !direct };

		memcpy(subject.identity, subject.seat->identity, IDENTITY_LEN);
		memcpy(subject.holder, subject.seat->key, KEY_LEN);
		if (!only || only == subject.seat)
			good &= report(&subject, trust);
	}
	return good;
}

static void verify(char **args)
{
	const char *name = *args && strcmp(*args, "direct") != 0 ? *args++ : NULL;
	bool direct = take_flag(&args, "direct"), own = name && !strcmp(name, "self"), good;
	static struct trust trust;

	no_more(args);
	trust_load(&trust, direct || own);
	if (!trust.len)
		die("this node has no trust list; %s",
		    direct || own ? "see \"hornet attest help\"" : "\"direct\" asks for one over TCP");
	out_array(NULL);
	if (own) {
		struct subject subject = self();

		good = report(&subject, &trust);
	} else {
		good = verify_seats(name, direct, &trust);
	}
	out_end();
	if (!good)
		exit(1);
}

const struct object attest_object = {
	.name = "attest",
	.summary = "show and check what nodes prove that they run",
	.usage = "Usage: hornet attest [show]\n"
		 "       hornet [-s] attest verify [self | AUTHORITY] [direct]\n"
		 "       hornet attest trust [show]\n"
		 "       hornet attest trust add maker FILE [secret FILE]\n"
		 "       hornet attest trust add { image | firmware } WHAT [name NAME] [secret FILE]\n"
		 "       hornet attest trust { revoke | remove } WHAT [secret FILE]\n"
		 "       hornet attest trust require { none | WHO... } [secret FILE]\n"
		 "\n"
		 "show gives this node's measurements, and each authority's verdict. verify sends a\n"
		 "fresh challenge, by default to every authority, and says why an answer fails. A\n"
		 "client does that through HORNET, or with \"direct\" over TCP.\n"
		 "\n"
		 "Changing the trust list needs the network's key. A maker is a PEM file of\n"
		 "certificates that vouch for TPMs. WHAT is 64 hexadecimal digits, or an image's\n"
		 "file of measurements. WHO is relays, authorities or clients; those are then shut\n"
		 "out unless they are attested.\n",
	.commands = { { "show", show }, { "verify", verify }, { "trust", attest_trust } },
};
