// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "daemon.h"

#define RETRY_MAX	(5 * MINUTE)

struct claims attest_claims(const struct daemon *daemon)
{
	const struct attestation *attestation = &daemon->attestation;
	const struct own *own = &daemon->own;
	struct claims claims = { .carried = htobe32(carried_peak(&attestation->carried)) };

	memcpy(claims.identity, daemon->identity, IDENTITY_LEN);
	memcpy(claims.signing_key, own->signer.certificate.signing_key, KEY_LEN);
	memcpy(claims.link_key, own->keys.link.public, KEY_LEN);
	memcpy(claims.noise_key, own->keys.noise.public, KEY_LEN);
	memcpy(claims.authority_key, attestation->authority_key, KEY_LEN);
	memcpy(claims.network, daemon->network.charter.network, KEY_LEN);
	return claims;
}

static void fail(struct hearing *hearing, const struct error *why)
{
	struct daemon *daemon = hearing->daemon;

	hearing->trouble = *why;
	hearing->pause = MIN(2 * hearing->pause + 1,
			     MIN(daemon->network.charter.period, RETRY_MAX));
	hearing->due = node_uptime(daemon) + hearing->pause;
}

static void post(struct hearing *hearing, const char *path, const u8 *body, size_t len,
		 fetch_done *done)
{
	struct question question = { .body = body, .len = len, .limit = CHALLENGE_MAX };

	question_set_path(&question, path, NULL, 0);
	hearing->fetch = fetch_start(&hearing->daemon->asker, &hearing->seat, &question, done,
				     hearing);
	if (!hearing->fetch)
		fail(hearing, &(struct error) { "out of memory" });
}

/* Only a refusal ends an attestation early. An authority that is down still has it. */
static bool went_well(struct hearing *hearing, const struct reply *reply)
{
	hearing->fetch = NULL;
	if (reply->status == STATUS_FORBIDDEN)
		hearing->good_until = 0;
	if (!reply_ok(reply))
		fail(hearing, &reply->err);
	return reply_ok(reply);
}

static void on_verdict(const struct reply *reply, void *data)
{
	struct hearing *hearing = data;
	struct daemon *daemon = hearing->daemon;

	if (!went_well(hearing, reply))
		return;
	/* The consensus may have been held back until now. */
	if (!hearing->good_until && daemon->updates.failures)
		daemon->updates.due = 0;
	*hearing->trouble.text = '\0';
	hearing->pause = 0;
	hearing->good_until = hearing->began + ATTESTATION_LIFETIME;
	hearing->due = hearing->began + ATTESTATION_LIFETIME / 4 +
		       (s64)random_below(ATTESTATION_LIFETIME / 4);
}

/* The charter may have changed meanwhile, and then no hearing has the tag. */
static void on_evidence(struct daemon *daemon, u32 tag, const u8 *evidence, size_t len,
			const struct error *err)
{
	for (int i = 0; i < SEATS_MAX; i++) {
		struct hearing *hearing = &daemon->attestation.hearings[i];

		if (hearing->tag != tag)
			continue;
		hearing->tag = 0;
		if (evidence)
			post(hearing, PATH_EVIDENCE, evidence, len, on_verdict);
		else
			fail(hearing, err);
	}
}

static void on_challenge(const struct reply *reply, void *data)
{
	struct hearing *hearing = data;
	struct attestation *attestation = &hearing->daemon->attestation;
	u32 tag = attest_next_tag(attestation);
	struct error err;

	if (!went_well(hearing, reply))
		return;
	if (witness_ask(&attestation->witness, reply->body, reply->len, &hearing->claims,
			on_evidence, tag, &err))
		fail(hearing, &err);
	else
		hearing->tag = tag;
}

/* An offer names the hardware for good, so a client makes none unless it must. */
static bool is_wanted(const struct daemon *daemon)
{
	return network_joined(&daemon->network) &&
	       (daemon->config.roles || daemon->attestation.demanded);
}

static bool is_due(const struct hearing *hearing, const struct claims *claims, s64 now)
{
	if (now >= hearing->due)
		return true;
	if (hearing->pause)
		return false;
	/* What a relay has carried caps its weight, so a rise is worth telling. */
	return memcmp(claims, &hearing->claims, offsetof(struct claims, carried)) != 0 ||
	       (be32toh(claims->carried) / 2 > be32toh(hearing->claims.carried) &&
		now >= hearing->began + hearing->daemon->network.charter.period);
}

void attest_tick(struct daemon *daemon)
{
	const struct charter *charter = &daemon->network.charter;
	struct attestation *attestation = &daemon->attestation;
	const struct witness *witness = &attestation->witness;
	s64 now = node_uptime(daemon);
	struct claims claims;

	if (!is_wanted(daemon) || !witness_is_ready(witness))
		return;
	claims = attest_claims(daemon);
	for (unsigned int i = 0; i < charter->seat_count; i++) {
		struct hearing *hearing = &attestation->hearings[i];

		if (memcmp(&hearing->seat, &charter->seats[i], sizeof(hearing->seat)) != 0) {
			fetch_cancel(hearing->fetch);
			*hearing = (struct hearing) { .daemon = daemon, .seat = charter->seats[i] };
		}
		if (hearing->tag && now >= hearing->began + CHALLENGE_LIFETIME) {
			hearing->tag = 0;
			fail(hearing, &(struct error) { "the TPM does not answer" });
		}
		if (hearing->fetch || hearing->tag || !is_due(hearing, &claims, now))
			continue;
		hearing->claims = claims;
		hearing->began = now;
		post(hearing, PATH_CHALLENGE, witness->offer, witness->offer_len, on_challenge);
	}
}

static void take_trust(struct daemon *daemon, const struct trust *trust)
{
	struct attestation *attestation = &daemon->attestation;

	if (trust->serial <= attestation->trust_serial)
		return;
	attestation->trust_serial = trust->serial;
	attestation->demanded = trust->demands & TRUST_CLIENTS;
	for (int i = 0; i < SEATS_MAX; i++) {
		struct hearing *hearing = &attestation->hearings[i];

		fetch_cancel(hearing->fetch);
		hearing->fetch = NULL;
		hearing->tag = 0;
		hearing->due = 0;
	}
	attest_tick(daemon);
}

void attest_review(struct daemon *daemon)
{
	struct trust trust;

	if (network_trust(&daemon->network, &trust))
		take_trust(daemon, &trust);
}

static void on_trust(const struct reply *reply, void *data)
{
	struct daemon *daemon = data;
	struct trust trust;
	struct error err;

	daemon->attestation.trust_fetch = NULL;
	if (reply_ok(reply) && !trust_parse(&trust, reply->body, reply->len, &err) &&
	    same_key(trust.network, daemon->network.charter.network))
		take_trust(daemon, &trust);
}

void attest_ask_trust(struct daemon *daemon, const struct seat *seat)
{
	struct question question = { .path = PATH_TRUST, .limit = TRUST_MAX };
	struct attestation *attestation = &daemon->attestation;

	if (!attestation->trust_fetch)
		attestation->trust_fetch = fetch_start(&daemon->asker, seat, &question, on_trust,
						       daemon);
}

static bool holds(const struct daemon *daemon, const struct hearing *hearing)
{
	return node_uptime(daemon) < hearing->good_until;
}

const char *attest_trouble(const struct daemon *daemon)
{
	const struct attestation *attestation = &daemon->attestation;
	const struct charter *charter = &daemon->network.charter;
	unsigned int doubters = 0;
	const char *why = NULL;

	if (!attestation->witness.readable)
		return *daemon->config.tpm || attestation->demanded ?
		       attestation->witness.trouble.text : NULL;
	for (unsigned int i = 0; is_wanted(daemon) && i < charter->seat_count; i++) {
		const struct hearing *hearing = &attestation->hearings[i];

		if (holds(daemon, hearing) || !*hearing->trouble.text)
			continue;
		doubters++;
		why = hearing->trouble.text;
	}
	return charter->seat_count - doubters < charter_majority(charter) ? why : NULL;
}

json_t *attest_describe(const struct daemon *daemon)
{
	const struct attestation *attestation = &daemon->attestation;
	const struct charter *charter = &daemon->network.charter;
	const struct witness *witness = &attestation->witness;
	s64 lead = node_time(daemon) - node_uptime(daemon);
	json_t *list = json_array();

	for (unsigned int i = 0; is_wanted(daemon) && i < charter->seat_count; i++) {
		const struct hearing *hearing = &attestation->hearings[i];

		json_array_append_new(list, json_pack("{ss so* ss*}",
			"address", seat_text(&charter->seats[i]).s,
			"until", holds(daemon, hearing) ?
				 json_integer(hearing->good_until + lead) : NULL,
			"trouble", *hearing->trouble.text ? hearing->trouble.text : NULL));
	}
	return json_pack("{s:s,s:s,s:s,s:I,s:o}", "tpm", hex_text(witness->tpm, DIGEST_LEN).s,
			 "measurement", hex_text(witness->measurement.image, DIGEST_LEN).s,
			 "firmware", hex_text(witness->measurement.firmware, DIGEST_LEN).s,
			 "carried", (json_int_t)carried_peak(&attestation->carried),
			 "authorities", list);
}

/* From its secret and not from the charter, in which a seat may name any key. */
int attest_prepare(struct daemon *daemon, struct error *err)
{
	struct signing_key key;
	char path[PATH_MAX];
	int ret;

	if (!*daemon->config.tpm)
		return 0;
	snprintf(path, sizeof(path), "%s/" AUTHORITY_KEY_FILE, daemon->layout.authority);
	ret = store_load(NULL, path, signing_key_from_json, &key, err);
	if (!ret)
		memcpy(daemon->attestation.authority_key, key.public, KEY_LEN);
	explicit_bzero(&key, sizeof(key));
	return ret && ret != -ENOENT ? ret : witness_watch(daemon, err);
}
