/* SPDX-License-Identifier: GPL-2.0 */
/* Real signed documents, for tests, fuzzers and the benchmark. A number always gives one key. */
#ifndef HORNET_SELFTESTS_FORGE_H
#define HORNET_SELFTESTS_FORGE_H

#include <stdio.h>

#include "common/keys.h"
#include "common/network.h"

#define FORGE_NOW	((s64)1800000000)

enum forge_owner {
	FORGE_NETWORK,
	FORGE_AUTHORITY,
	FORGE_AUTHORITY_NODE,
	FORGE_NODE,
	FORGE_OTHER,
};

static inline void forge_check(int ret, const struct error *err)
{
	if (ret >= 0)
		return;
	fprintf(stderr, "%s\n", err->text);
	abort();
}

static inline void forge_start(void)
{
	struct error err;

	forge_check(libraries_init(&err), &err);
}

static inline struct signing_key forge_key(enum forge_owner owner, u32 number)
{
	u8 seed[crypto_sign_SEEDBYTES] = { owner };
	struct signing_key key;

	memcpy(seed + 1, &number, sizeof(number));
	signing_key_from_seed(&key, seed);
	return key;
}

/* For an argument: the key lasts as long as the expression. */
#define forged(owner, number)	((struct signing_key[]) { forge_key(owner, number) })

/* At the address of a lab's host @number + 1. */
static inline struct seat forge_seat(u8 number)
{
	struct seat seat = { .port = htobe16(AUTHORITY_PORT), .ipv4 = { 10, number + 1, 0, 2 } };

	memcpy(seat.key, forged(FORGE_AUTHORITY, number)->public, KEY_LEN);
	memcpy(seat.identity, forged(FORGE_AUTHORITY_NODE, number)->public, KEY_LEN);
	return seat;
}

static inline void forge_sign_charter(struct charter *charter)
{
	struct error err;

	forge_check(charter_sign(charter, forged(FORGE_NETWORK, 0), &err), &err);
}

static inline void forge_charter(struct charter *charter, unsigned int seats)
{
	memset(charter, 0, sizeof(*charter));
	charter->period = PERIOD_MAX;
	for (; charter->seat_count < seats; charter->seat_count++)
		charter->seats[charter->seat_count] = forge_seat(charter->seat_count);
	forge_sign_charter(charter);
}

/* As hornetd makes it, with new keys under the same identity each time. */
static inline void forge_relay(struct descriptor_blob *blob, u32 number, s64 now)
{
	static struct config config = { .roles = ROLE_RELAY, .address_count = 1 };
	struct signer signer;
	struct keys keys;

	snprintf(config.nickname, sizeof(config.nickname), "relay%u", number);
	config.addresses[0].v4 = (struct sockaddr_in) {
		.sin_family = AF_INET, .sin_port = htobe16(4676),
		.sin_addr.s_addr = htobe32(0x0a800000 + number),
	};
	signer_create(&signer, forged(FORGE_NODE, number)->secret, now);
	keys_create(&keys);
	keys_roll(&keys, now);
	keys_describe(&keys, &signer, &config, &(struct circuit_offer) { .taken = true }, now,
		      blob);
}

static inline struct entry forge_entry(const struct descriptor_blob *blob, u32 weight)
{
	const struct certificate *certificate = (const void *)(blob->bytes + 1);

	return (struct entry) { ENTRY_NODE, certificate->identity, blob->bytes, weight, blob->len };
}

static inline int forge_order(const void *a, const void *b)
{
	return entry_order(a, b);
}

static inline void forge_endorse(struct listing *listing, unsigned int authority)
{
	struct endorsement endorsement;

	listing_sign(listing, forged(FORGE_AUTHORITY, authority), &endorsement);
	listing_endorse(listing, &endorsement);
}

/* It sorts @entries. Each bit of @signers is an authority's number. */
static inline void forge_listing(struct listing *listing, enum listing_kind kind,
				 const struct charter *charter, struct entry *entries, size_t count,
				 s64 time, unsigned int signers)
{
	struct error err;

	memset(listing, 0, sizeof(*listing));
	listing_add(listing, &(struct entry) {
		ENTRY_CHARTER, charter->network, charter->bytes, 0, charter->len
	});
	if (count)
		qsort(entries, count, sizeof(*entries), forge_order);
	for (size_t i = 0; i < count; i++)
		listing_add(listing, &entries[i]);
	forge_check(listing_close(listing, kind, charter->network, time, &err), &err);
	for (unsigned int i = 0; signers >> i; i++)
		if (signers >> i & 1)
			forge_endorse(listing, i);
}

/* As it travels. The caller frees it. */
static inline struct bytes forge_bytes(const struct listing *listing, const struct listing *base)
{
	struct bytes out = {};
	struct error err;

	forge_check(listing_write(listing, base, &out, &err), &err);
	return out;
}

#endif
