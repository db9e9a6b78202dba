// SPDX-License-Identifier: GPL-2.0
/* Making challenges and checking their answers. The order of the checks decides a refusal's name. */
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include "credential.h"

#define HEAD_LABEL	"hornet-v1 challenge"
#define SECRET_LABEL	"hornet-v1 credential"
/* In one CHALLENGE_LIFETIME. It costs 2 MB. */
#define ANSWERS_MAX	65536

/* The two keys of an offer. */
struct offered {
	struct endorsement ek;
	struct attestation_key ak;
};

void verifier_init(struct verifier *verifier)
{
	time_t epoch = 0;
	struct tm date;
	u8 byte;

	*verifier = (struct verifier) {};
	randombytes_buf(verifier->secret, sizeof(verifier->secret));

	/* The unmarshaller would complain of strangers' bytes on standard error. */
	setenv("TSS2_LOG", "all+none", 0);
	/* What a sandbox would deny later: OpenSSL's settings and providers, and the time zone. */
	OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, NULL);
	RAND_bytes(&byte, sizeof(byte));
	gmtime_r(&epoch, &date);
}

void verifier_free(struct verifier *verifier)
{
	free(verifier->answered.young.slots);
	free(verifier->answered.old.slots);
	sodium_memzero(verifier, sizeof(*verifier));
}

/* A head's MAC or its secret, by the label. */
static void derive(u8 out[DIGEST_LEN], const struct verifier *verifier, const char *label,
		   const struct challenge_head *head, struct field offer)
{
	crypto_auth_hmacsha256_state state;
	u8 digest[DIGEST_LEN];

	crypto_hash_sha256(digest, offer.data, offer.len);
	crypto_auth_hmacsha256_init(&state, verifier->secret, sizeof(verifier->secret));
	crypto_auth_hmacsha256_update(&state, (const u8 *)label, strlen(label));
	crypto_auth_hmacsha256_update(&state, (const u8 *)head, offsetof(struct challenge_head, mac));
	crypto_auth_hmacsha256_update(&state, digest, sizeof(digest));
	crypto_auth_hmacsha256_final(&state, out);
}

static bool is_derived(const u8 value[DIGEST_LEN], const struct verifier *verifier,
		       const char *label, const struct evidence *evidence)
{
	u8 expected[DIGEST_LEN];
	bool same;

	derive(expected, verifier, label, &evidence->answer.head, evidence->offer);
	same = !crypto_verify_32(value, expected);
	sodium_memzero(expected, sizeof(expected));
	return same;
}

static enum refusal check_offer(struct offered *keys, struct field bytes, const struct trust *trust,
				s64 now, struct error *err)
{
	struct offer offer;

	return offer_read(&offer, bytes.data, bytes.len, err) ?:
	       endorsement_verify(&keys->ek, &offer, trust, now, err) ?:
	       tpm_judge(keys->ek.id, trust, err) ?:
	       attestation_key_read(&keys->ak, offer.key, err);
}

static void offered_free(struct offered *keys)
{
	EVP_PKEY_free(keys->ek.key);
	EVP_PKEY_free(keys->ak.key);
	ERR_clear_error();
}

static enum refusal make_challenge(const struct verifier *verifier, const struct offered *keys,
				   struct field offer, s64 now, struct bytes *out,
				   struct error *err)
{
	struct credential credential;
	struct challenge challenge = {
		.head.time = htobe64(now),
		.credential = { (const u8 *)&credential.object, sizeof(credential.object) },
		.seed = { credential.seed, sizeof(credential.seed) },
	};
	u8 secret[SECRET_LEN];
	bool made;

	randombytes_buf(challenge.head.salt, sizeof(challenge.head.salt));
	derive(challenge.head.mac, verifier, HEAD_LABEL, &challenge.head, offer);
	derive(secret, verifier, SECRET_LABEL, &challenge.head, offer);
	made = credential_make(&credential, keys->ek.key, &keys->ak.name, secret);
	sodium_memzero(secret, sizeof(secret));
	if (made)
		challenge_write(out, &challenge);
	if (!made || out->failed)
		return refuse_as(err, REFUSAL_BUSY, "no challenge could be made; try again later");
	return REFUSAL_NONE;
}

enum refusal verifier_challenge(const struct verifier *verifier, const struct trust *trust,
				const u8 *offer, size_t len, s64 now, struct bytes *challenge,
				struct error *err)
{
	struct field bytes = { offer, len };
	struct offered keys = {};
	enum refusal refusal;

	refusal = check_offer(&keys, bytes, trust, now, err) ?:
		  make_challenge(verifier, &keys, bytes, now, challenge, err);
	offered_free(&keys);
	return refusal;
}

static enum refusal check_head(const struct verifier *verifier, const struct evidence *evidence,
			       s64 now, struct error *err)
{
	const struct challenge_head *head = &evidence->answer.head;
	s64 age = now - wire_time(head->time);

	if (!is_derived(head->mac, verifier, HEAD_LABEL, evidence))
		return refuse_as(err, REFUSAL_REPLAYED,
				 "the challenge is another verifier's, for another offer, or from before a restart; ask for a new one");
	if (age < 0 || age > CHALLENGE_LIFETIME)
		return refuse_as(err, REFUSAL_REPLAYED,
				 "the challenge was not made in the last %d s; ask for a new one",
				 CHALLENGE_LIFETIME);
	return REFUSAL_NONE;
}

static enum refusal check_secret(const struct verifier *verifier, const struct evidence *evidence,
				 const u8 *tpm, struct error *err)
{
	if (is_derived(evidence->answer.secret, verifier, SECRET_LABEL, evidence))
		return REFUSAL_NONE;
	return refuse_as(err, REFUSAL_FOREIGN_KEY,
			 "the challenge was not opened, so the attestation key is not in the TPM %s; a node must offer its own TPM's certificate",
			 hex_text(tpm, DIGEST_LEN).s);
}

static enum refusal check_holder(const struct claims *claims, const u8 *holder, struct error *err)
{
	if (same_key(holder, claims->link_key) ||
	    (same_key(holder, claims->authority_key) && !sodium_is_zero(holder, KEY_LEN)))
		return REFUSAL_NONE;
	return refuse_as(err, REFUSAL_OTHER_NODE,
			 "the evidence is not for the key %s; each node must attest for itself",
			 hex_text(holder, KEY_LEN).s);
}

/* A charter can name anyone's authorities, so a node of another network may well call. */
static enum refusal check_network(const struct claims *claims, const struct trust *trust,
				  struct error *err)
{
	if (same_key(claims->network, trust->network))
		return REFUSAL_NONE;
	return refuse_as(err, REFUSAL_OTHER_NODE, "the node obeys another network, %s",
			 hex_text(claims->network, KEY_LEN).s);
}

/* It comes last, so that nobody can use up another's challenge or fill the table for free. */
static enum refusal spend(struct verifier *verifier, const struct challenge_head *head, s64 now,
			  struct error *err)
{
	if (seen_has(&verifier->answered, head->mac))
		return refuse_as(err, REFUSAL_REPLAYED,
				 "the challenge has been answered already; ask for a new one");
	if (!seen_add(&verifier->answered, head->mac, now, CHALLENGE_LIFETIME + 1, ANSWERS_MAX))
		return refuse_as(err, REFUSAL_BUSY,
				 "too many nodes have attested just now; try again in %d s",
				 CHALLENGE_LIFETIME);
	return REFUSAL_NONE;
}

/* Answers are forgotten once they are too old. A clock that goes back could make them young. */
static void follow_clock(struct verifier *verifier, s64 now)
{
	if (now >= verifier->answered.born)
		return;
	verifier_free(verifier);
	randombytes_buf(verifier->secret, sizeof(verifier->secret));
}

enum refusal verifier_check(struct verifier *verifier, const struct trust *trust,
			    const u8 *evidence, size_t len, const u8 *holder, s64 now,
			    struct findings *findings, struct error *err)
{
	struct offered keys = {};
	struct evidence parts;
	enum refusal refusal;

	follow_clock(verifier, now);
	refusal = evidence_read(&parts, evidence, len, err) ?:
		  check_head(verifier, &parts, now, err) ?:
		  check_offer(&keys, parts.offer, trust, now, err) ?:
		  check_secret(verifier, &parts, keys.ek.id, err) ?:
		  quote_verify(&parts, &keys.ak, err) ?:
		  check_holder(&parts.answer.claims, holder, err) ?:
		  check_network(&parts.answer.claims, trust, err);
	offered_free(&keys);

	memset(findings, 0, sizeof(*findings));
	if (refusal)
		return refusal;
	memcpy(findings->tpm, keys.ek.id, DIGEST_LEN);
	findings->measurement = measurement_of(&parts.registers);
	findings->claims = parts.answer.claims;
	return findings_judge(findings, trust, err) ?: spend(verifier, &parts.answer.head, now, err);
}
