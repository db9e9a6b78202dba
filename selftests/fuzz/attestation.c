// SPDX-License-Identifier: GPL-2.0
/*
 * Offers, challenges and evidence. The seeds are swtpm's, for a verifier whose secret is
 * zeros, at FUZZ_NOW. The last certificate of an offer is trusted, so that it gets further.
 */
#include <openssl/evp.h>

#include "attest/quote.h"
#include "documents.h"

static struct signing_key network;
static struct verifier verifier;
static struct trust trust;
static struct error err;

int LLVMFuzzerInitialize(int *argc __always_unused, char ***argv __always_unused)
{
	forge_start();
	network = forge_key(FORGE_NETWORK, 0);
	verifier_init(&verifier);
	verifier_free(&verifier);
	return 0;
}

static void require_same(struct bytes *written, const u8 *data, size_t size)
{
	require(written->len == size && !memcmp(written->data, data, size));
	bytes_free(written);
}

static void trust_last(const struct offer *offer, const u8 *image)
{
	struct field last = offer->certificates[offer->certificate_count - 1];
	struct bytes items = {};

	trust_put(&items, &(struct trust_item) { TRUST_MAKER, last.data, last.len });
	if (image)
		trust_put(&items, &(struct trust_item) { TRUST_IMAGE, image, DIGEST_LEN });
	require(!trust_sign(&trust, &items, &network, &err));
	bytes_free(&items);
}

static void try_offer(const u8 *data, size_t size)
{
	struct challenge challenge;
	struct bytes out = {};
	struct offer offer;

	if (offer_read(&offer, data, size, &err))
		return;
	offer_write(&out, &offer);
	require_same(&out, data, size);
	trust_last(&offer, NULL);
	if (!verifier_challenge(&verifier, &trust, data, size, FUZZ_NOW, &out, &err))
		require(!challenge_read(&challenge, out.data, out.len, &err));
	bytes_free(&out);
}

static void try_challenge(const u8 *data, size_t size)
{
	struct challenge challenge;
	struct bytes out = {};

	if (challenge_read(&challenge, data, size, &err))
		return;
	challenge_write(&out, &challenge);
	require_same(&out, data, size);
}

static enum refusal check(const u8 *data, size_t size, const struct claims *claims)
{
	struct findings findings;

	return verifier_check(&verifier, &trust, data, size, claims->link_key, FUZZ_NOW, &findings,
			      &err);
}

static void try_evidence(const u8 *data, size_t size)
{
	struct measurement measurement;
	struct attestation_key ak;
	struct evidence evidence;
	struct bytes out = {};
	struct offer offer;

	if (evidence_read(&evidence, data, size, &err))
		return;
	evidence_write(&out, &evidence);
	require_same(&out, data, size);
	if (offer_read(&offer, evidence.offer.data, evidence.offer.len, &err))
		return;
	measurement = measurement_of(&evidence.registers);
	trust_last(&offer, measurement.image);
	if (!check(data, size, &evidence.answer.claims))
		require(check(data, size, &evidence.answer.claims) == REFUSAL_REPLAYED);
	verifier_free(&verifier);

	/* Past the head's MAC. */
	if (!attestation_key_read(&ak, offer.key, &err))
		quote_verify(&evidence, &ak, &err);
	EVP_PKEY_free(ak.key);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	try_offer(data, size);
	try_challenge(data, size);
	try_evidence(data, size);
	return 0;
}
