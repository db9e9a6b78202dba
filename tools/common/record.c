// SPDX-License-Identifier: GPL-2.0
#include "access.h"
#include "blind.h"
#include "record.h"

#define RECORD_LABEL		"hornet-v1 record"
#define SERVICE_LABEL		"hornet-v1 service"
#define CLIENT_LABEL		"hornet-v1 client"
#define PASS_LABEL		"hornet-v1 pass"
#define NOTES_LABEL		"hornet-v1 notes"
#define NAME_INDEX_LABEL	"hornet-v1 name index"
#define NAME_KEY_LABEL		"hornet-v1 name key"
#define NAME_OWNER_LABEL	"hornet-v1 name owner"
#define NAME_CLAIM_LABEL	"hornet-v1 name claim"

/* The number of passes shows through the encryption, so it is rounded up. */
#define PASS_GROUP		16
#define ACCESS_LEN		16
#define NOTES_LEN		(SERVICE_POINTS * sizeof(struct note))

/* The access key, for one client. */
struct pass {
	u8 tag[16], masked[ACCESS_LEN];
};

struct name_claim {
	struct certificate certificate;
	u8 signature[SIGNATURE_LEN];	/* of the record's head */
} __packed;

static_assert(sizeof(struct record_head) + 2 * ANSWER_OVERHEAD + NOTES_LEN + KEY_LEN +
	      SERVICE_CLIENTS_MAX * sizeof(struct pass) + SIGNATURE_LEN <= RECORD_MAX);

/* libsodium's HMAC cannot fail. */
static void derive(void *out, size_t len, const char *label, const void *secret, size_t secret_len,
		   const u8 *info)
{
	if (hornet_hkdf(out, len, label, secret, secret_len, info, KEY_LEN))
		abort();
}

int record_parse(struct record *record, const u8 *bytes, size_t len, struct error *err)
{
	struct reader reader = { bytes, len };
	const struct record_head *head = reader_take(&reader, sizeof(*head));

	if (!head || reader.left < SIGNATURE_LEN || len > RECORD_MAX ||
	    !hornet_is_zero(head->zero, sizeof(head->zero)) ||
	    head->kind < RECORD_SERVICE || head->kind > RECORD_LISTENER)
		return error_set(err, -EINVAL, "that is no record, or it is over %d bytes",
				 RECORD_MAX);
	*record = (struct record) { head, reader.at, reader.left - SIGNATURE_LEN };
	if ((head->kind == RECORD_SERVICE && !same_key(head->index, head->owner)) ||
	    !signature_valid(record->payload + record->len, RECORD_LABEL, bytes,
			     len - SIGNATURE_LEN, head->owner))
		return error_set(err, -EBADMSG, "the record's signature is wrong");
	return 0;
}

/* Decrypt a payload in a copy of its own. */
static bool open_payload(const struct record *record, const struct answer_key *key,
			 u8 copy[RECORD_MAX], u8 **plain, size_t *len)
{
	*plain = memcpy(copy, record->payload, record->len);
	*len = record->len;
	return answer_open(plain, len, key);
}

static bool pass_mask(struct pass *mask, const u8 *secret, const u8 *public, const u8 *ephemeral)
{
	u8 shared[KEY_LEN];
	bool ok = !crypto_scalarmult(shared, secret, public);

	derive(mask, sizeof(*mask), PASS_LABEL, shared, sizeof(shared), ephemeral);
	explicit_bzero(shared, sizeof(shared));
	return ok;
}

static int order_passes(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct pass));
}

/* They are sorted, so that a client's place shows nothing of the list. */
static void add_passes(struct bytes *out, const u8 *access, const struct client_list *clients)
{
	unsigned int count = roundup(MAX(clients->count, 1), PASS_GROUP);
	struct pass passes[SERVICE_CLIENTS_MAX];
	struct keypair ephemeral;

	keypair_create(&ephemeral);
	randombytes_buf(passes, sizeof(passes));
	for (unsigned int i = 0; i < clients->count; i++) {
		struct pass mask;

		if (!pass_mask(&mask, ephemeral.secret, clients->keys[i], ephemeral.public))
			continue;
		for (int j = 0; j < ACCESS_LEN; j++)
			mask.masked[j] ^= access[j];
		passes[i] = mask;
	}
	qsort(passes, count, sizeof(*passes), order_passes);
	bytes_add(out, ephemeral.public, KEY_LEN);
	bytes_add(out, passes, count * sizeof(*passes));
	explicit_bzero(&ephemeral, sizeof(ephemeral));
}

void service_record_make(struct bytes *out, const struct signing_key *identity, s64 day,
			 s64 revision, const struct note notes[SERVICE_POINTS],
			 const struct client_list *clients)
{
	struct record_head head = { .kind = RECORD_SERVICE, .revision = htobe64(revision) };
	u8 access[ACCESS_LEN] = {}, *signature;
	struct bytes plain = {};
	struct answer_key key;

	out->failed |= !blind_key(head.index, identity->public, day);
	memcpy(head.owner, head.index, KEY_LEN);
	for (int i = 0; i < SERVICE_POINTS; i++)
		head.expires = htobe64(MAX(wire_time(head.expires), be32toh(notes[i].expiry)));

	if (clients->private)
		randombytes_buf(access, sizeof(access));
	derive(&key, sizeof(key), NOTES_LABEL, access, sizeof(access), head.index);
	answer_seal(&plain, &key, (const u8 *)notes, NOTES_LEN);
	if (clients->private)
		add_passes(&plain, access, clients);

	derive(&key, sizeof(key), SERVICE_LABEL, identity->public, IDENTITY_LEN, head.index);
	out->failed |= plain.failed;
	bytes_add(out, &head, sizeof(head));
	answer_seal(out, &key, plain.data, plain.len);
	signature = bytes_grow(out, SIGNATURE_LEN);
	if (signature)
		blind_sign(signature, RECORD_LABEL, out->data, signature - out->data, identity,
			   day);
	bytes_free(&plain);
	explicit_bzero(access, sizeof(access));
}

static bool find_access(u8 access[ACCESS_LEN], struct reader *reader, const struct keypair *client)
{
	const u8 *ephemeral = reader_take(reader, KEY_LEN);
	const struct pass *pass;
	struct pass mask;

	if (!ephemeral || !pass_mask(&mask, client->secret, ephemeral, ephemeral))
		return false;
	while ((pass = reader_take(reader, sizeof(*pass)))) {
		if (sodium_memcmp(pass->tag, mask.tag, sizeof(mask.tag)))
			continue;
		for (int i = 0; i < ACCESS_LEN; i++)
			access[i] = pass->masked[i] ^ mask.masked[i];
		return true;
	}
	return false;
}

int service_record_open(const struct record *record, const u8 *identity, const u8 *blinded,
			const struct keypair *client, struct note notes[SERVICE_POINTS])
{
	size_t len, sealed_len = NOTES_LEN + ANSWER_OVERHEAD;
	u8 copy[RECORD_MAX], access[ACCESS_LEN] = {}, *plain;
	struct answer_key key;

	derive(&key, sizeof(key), SERVICE_LABEL, identity, IDENTITY_LEN, blinded);
	if (record->head->kind != RECORD_SERVICE || !same_key(record->head->owner, blinded) ||
	    !open_payload(record, &key, copy, &plain, &len) || len < sealed_len)
		return -EBADMSG;
	if (len > sealed_len &&
	    !find_access(access, &(struct reader) { plain + sealed_len, len - sealed_len }, client))
		return -EACCES;
	derive(&key, sizeof(key), NOTES_LABEL, access, sizeof(access), blinded);
	if (!answer_open(&plain, &sealed_len, &key))
		return -EBADMSG;
	memcpy(notes, plain, NOTES_LEN);
	return 0;
}

void service_client_key(struct keypair *pair, const struct keys *keys, const u8 *identity)
{
	derive(pair->secret, sizeof(pair->secret), CLIENT_LABEL, keys->client_secret,
	       sizeof(keys->client_secret), identity);
	keypair_complete(pair);
}

void name_index(u8 index[KEY_LEN], const u8 *network, const char *name)
{
	derive(index, KEY_LEN, NAME_INDEX_LABEL, name, strlen(name), network);
}

void name_record_make(struct bytes *out, const struct name_holder *holder, const u8 *network,
		      const char *name, s64 now, bool release)
{
	struct name_claim claim = { .certificate = holder->signer.certificate };
	struct record_head head = {
		.kind = RECORD_NAME,
		/* A release may come in the same second as what it undoes. */
		.revision = htobe64(2 * now + release),
		.expires = htobe64(now + NAME_LIFETIME),
	};
	u8 seed[crypto_sign_SEEDBYTES], *signature;
	struct signing_key owner;
	struct answer_key key;

	name_index(head.index, network, name);
	derive(seed, sizeof(seed), NAME_OWNER_LABEL, holder->secret, KEY_LEN, head.index);
	signing_key_from_seed(&owner, seed);
	memcpy(head.owner, owner.public, KEY_LEN);
	signature_make(claim.signature, NAME_CLAIM_LABEL, &head, sizeof(head),
		       holder->signer.secret);
	derive(&key, sizeof(key), NAME_KEY_LABEL, name, strlen(name), network);

	bytes_add(out, &head, sizeof(head));
	if (!release)
		answer_seal(out, &key, (const u8 *)&claim, sizeof(claim));
	signature = bytes_grow(out, SIGNATURE_LEN);
	if (signature)
		signature_make(signature, RECORD_LABEL, out->data, signature - out->data,
			       owner.secret);
	explicit_bzero(seed, sizeof(seed));
	explicit_bzero(&owner, sizeof(owner));
}

bool name_record_open(const struct record *record, const u8 *network, const char *name, s64 now,
		      struct certificate *certificate)
{
	const struct record_head *head = record->head;
	u8 copy[RECORD_MAX], index[KEY_LEN], *plain;
	struct name_claim claim;
	struct answer_key key;
	size_t len;

	name_index(index, network, name);
	derive(&key, sizeof(key), NAME_KEY_LABEL, name, strlen(name), network);
	if (head->kind != RECORD_NAME || !same_key(head->index, index) ||
	    wire_time(head->expires) <= now || !open_payload(record, &key, copy, &plain, &len) ||
	    len < sizeof(claim))
		return false;
	memcpy(&claim, plain, sizeof(claim));
	*certificate = claim.certificate;
	return certificate_expires(certificate) > now && certificate_verify(certificate) &&
	       signature_valid(claim.signature, NAME_CLAIM_LABEL, head, sizeof(*head),
			       certificate->signing_key);
}

void listener_record_make(struct bytes *out, const struct listener_record *listener,
			  const u8 *secret)
{
	struct record_head head = {
		.kind = RECORD_LISTENER,
		.revision = htobe64(listener->revision),
		.expires = htobe64(listener->expires),
	};
	u8 *signature;

	memcpy(head.index, listener->signer.identity, KEY_LEN);
	memcpy(head.owner, listener->signer.signing_key, KEY_LEN);
	bytes_add(out, &head, sizeof(head));
	bytes_add(out, &listener->signer, sizeof(listener->signer));
	if (!listener->withdrawn)
		bytes_add(out, &listener->certificate, sizeof(listener->certificate));
	signature = bytes_grow(out, SIGNATURE_LEN);
	if (signature)
		signature_make(signature, RECORD_LABEL, out->data, signature - out->data, secret);
}

int listener_record_open(const struct record *record, struct listener_record *listener,
			 struct error *err)
{
	struct reader reader = { record->payload, record->len };
	const struct record_head *head = record->head;
	struct certificate *signer = &listener->signer;

	*listener = (struct listener_record) {
		.revision = wire_time(head->revision),
		.expires = wire_time(head->expires),
		.withdrawn = record->len == sizeof(*signer),
	};
	if (head->kind != RECORD_LISTENER || !reader_copy(&reader, signer, sizeof(*signer)) ||
	    (reader.left && reader.left != sizeof(listener->certificate)))
		return error_set(err, -EINVAL, "that is no listener's record");
	if (reader_copy(&reader, &listener->certificate, sizeof(listener->certificate)) &&
	    listener->expires > ota_certificate_end(&listener->certificate))
		return error_set(err, -EINVAL, "the record outlasts its address's certificate");
	if (!same_key(signer->identity, head->index) ||
	    !same_key(signer->signing_key, head->owner) || !certificate_verify(signer))
		return error_set(err, -EBADMSG, "the identity has not certified the record's owner");
	return 0;
}

/* The later key comes first, so that whoever has stolen an old one cannot outbid it. */
bool listener_is_newer(const struct listener_record *listener, const struct listener_record *other)
{
	s64 lead = certificate_expires(&listener->signer) - certificate_expires(&other->signer);

	return lead ? lead > 0 : listener->revision > other->revision;
}
