// SPDX-License-Identifier: GPL-2.0
/* Records of services, names and listeners. The input changes one, inside its box or outside. */
#include "common/access.h"
#include "common/blind.h"
#include "common/record.h"
#include "documents.h"

#define NAME	"shop"

enum sample { OPEN, PRIVATE, NAMED, LISTENER, SAMPLES };

static const u8 network[KEY_LEN] = { 1 };
static struct keypair client = { .secret = { 8 } };
static struct note notes[SERVICE_POINTS] = { { .point = { 1 } } };
static struct signing_key identity, owner;
static struct name_holder holder;
static struct listener_record listener = { .revision = 1, .expires = FORGE_NOW + HOUR };
static u8 blinded[KEY_LEN];

static struct {
	struct record_head head;
	struct answer_key key;
	struct bytes made;
	u8 *plain;
	size_t len;
} samples[SAMPLES];

int LLVMFuzzerInitialize(int *argc __always_unused, char ***argv __always_unused)
{
	struct client_list clients = {};
	u8 seed[crypto_sign_SEEDBYTES];

	forge_start();
	identity = forge_key(FORGE_NODE, 0);
	keypair_complete(&client);
	signer_create(&holder.signer, identity.secret, FORGE_NOW);
	require(blind_key(blinded, identity.public, FORGE_NOW));
	for (int i = OPEN; i <= PRIVATE; i++) {
		service_record_make(&samples[i].made, &identity, FORGE_NOW, 1, notes, &clients);
		require(!hornet_hkdf(samples[i].key.key, KEY_LEN, "hornet-v1 service",
				     identity.public, KEY_LEN, blinded, KEY_LEN));
		clients.private = true;
		memcpy(clients.keys[clients.count++], client.public, KEY_LEN);
	}
	name_record_make(&samples[NAMED].made, &holder, network, NAME, FORGE_NOW, false);
	require(!hornet_hkdf(samples[NAMED].key.key, KEY_LEN, "hornet-v1 name key", (u8 *)NAME,
			     strlen(NAME), network, KEY_LEN));
	for (int i = 0; i <= NAMED; i++) {
		samples[i].plain = samples[i].made.data + sizeof(samples[i].head);
		samples[i].len = samples[i].made.len - sizeof(samples[i].head) - SIGNATURE_LEN;
		memcpy(&samples[i].head, samples[i].made.data, sizeof(samples[i].head));
		require(answer_open(&samples[i].plain, &samples[i].len, &samples[i].key));
	}
	require(!hornet_hkdf(seed, sizeof(seed), "hornet-v1 name owner", holder.secret, KEY_LEN,
			     samples[NAMED].head.index, KEY_LEN));
	signing_key_from_seed(&owner, seed);

	listener.signer = holder.signer.certificate;
	ota_certificate_make(&listener.certificate, &holder.signer, &(struct hornet_ota_address){},
			     client.public, FORGE_NOW + DAY);
	listener_record_make(&samples[LISTENER].made, &listener, holder.signer.secret);
	return 0;
}

/* Whether it opens. If so, it must say what its owner did. */
static bool try(const u8 *bytes, size_t len)
{
	struct note opened[SERVICE_POINTS];
	struct certificate certificate;
	struct listener_record found;
	u8 *copy = exactly(bytes, len);
	bool service, name, listens, valid;
	struct record record;
	struct error err;

	valid = !record_parse(&record, copy, len, &err);
	service = valid && !service_record_open(&record, identity.public, blinded, &client, opened);
	name = valid && name_record_open(&record, network, NAME, FORGE_NOW, &certificate);
	require(!service || !memcmp(opened, notes, sizeof(notes)));
	require(!name || same_key(certificate.identity, identity.public));
	listens = valid && !listener_record_open(&record, &found, &err);
	require(!listens || (!memcmp(&found.signer, &listener.signer, sizeof(found.signer)) &&
			     same_key(record.head->index, identity.public)));
	require(!listens || found.withdrawn ||
		(len == LISTENER_RECORD_LEN &&
		 found.expires <= ota_certificate_end(&found.certificate)));
	free(copy);
	return service || name || listens;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct input input = { data, size };
	enum sample sample = take_below(&input, SAMPLES);
	struct bytes plain = {}, document = {};
	u8 signature[SIGNATURE_LEN];
	bool inside = take_below(&input, 2);

	try(data, size);
	if (sample == LISTENER) {
		bytes_add(&document, samples[sample].made.data, LISTENER_RECORD_LEN - SIGNATURE_LEN);
		/* It has no box, so this one is a withdrawal. */
		document.len -= inside ? sizeof(listener.certificate) : 0;
		edit(&input, &document);
	} else {
		bytes_add(&plain, samples[sample].plain, samples[sample].len);
		if (inside)
			edit(&input, &plain);
		bytes_add(&document, &samples[sample].head, sizeof(struct record_head));
		answer_seal(&document, &samples[sample].key, plain.data, plain.len);
		if (!inside)
			edit(&input, &document);
	}
	if (sample >= NAMED)
		signature_make(signature, "hornet-v1 record", document.data, document.len,
			       sample == NAMED ? owner.secret : holder.signer.secret);
	else
		blind_sign(signature, "hornet-v1 record", document.data, document.len, &identity,
			   FORGE_NOW);
	bytes_add(&document, signature, sizeof(signature));
	/* Four bytes make no edit. */
	require(try(document.data, document.len) || size > 4);
	bytes_free(&plain);
	bytes_free(&document);
	return 0;
}
