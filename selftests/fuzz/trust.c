// SPDX-License-Identifier: GPL-2.0
/* Trust lists, and what is judged by them. */
#include "attest/evidence.h"
#include "documents.h"

static struct signing_key network;
static struct trust genuine, trust;

int LLVMFuzzerInitialize(int *argc __always_unused, char ***argv __always_unused)
{
	static const u8 value[DIGEST_LEN + TRUST_NAME_MAX];
	struct bytes items = {};
	struct error err;

	forge_start();
	network = forge_key(FORGE_NETWORK, 0);
	for (int kind = TRUST_MAKER; kind <= TRUST_REVOKED + 1; kind++)
		trust_put(&items, &(struct trust_item) { kind, value, sizeof(value) - kind });
	require(!trust_sign(&genuine, &items, &network, &err));
	bytes_free(&items);
	return 0;
}

static void try(const u8 *bytes, size_t len)
{
	u8 *copy = exactly(bytes, len);
	struct bytes items = {};
	struct trust_item item;
	struct error err;
	int ret = trust_parse(&trust, copy, len, &err);

	free(copy);
	if (ret) {
		require(findings_judge(&(struct findings) {}, &trust, &err) ==
			REFUSAL_UNKNOWN_MEASUREMENT);
		return;
	}
	findings_judge(&(struct findings) {}, &trust, &err);
	for_each_trusted(&item, &trust) {
		require(strlen(trust_name(&item).s) <= TRUST_NAME_MAX);
		trust_put(&items, &item);
	}
	/* What was understood can be signed again. */
	require(trust.serial == UINT32_MAX ||
		(!trust_sign(&trust, &items, &network, &err) && trust.len == len));
	bytes_free(&items);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct input input = { data, size };
	struct bytes document = {};
	u8 digest[DIGEST_LEN];

	try(data, size);
	bytes_add(&document, genuine.bytes, genuine.len - SIGNATURE_LEN);
	edit(&input, &document);
	crypto_hash_sha256(digest, document.data, document.len);
	signature_make(bytes_grow(&document, SIGNATURE_LEN), "hornet-v1 trust", digest,
		       sizeof(digest), network.secret);
	try(document.data, document.len);
	bytes_free(&document);
	return 0;
}
