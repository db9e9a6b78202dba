// SPDX-License-Identifier: GPL-2.0
/* Issuing addresses, and reading them. */
#include "ota.h"

bool hornet_ota_issue(struct hornet_ota *ota, __be32 hid, __be32 fid, u32 expiry,
		      struct hornet_ota_address *addresses, unsigned int count,
		      enum hornet_stat *fault)
{
	const struct hornet_ota_settings *settings = hornet_ota_settings(ota);
	struct hornet_ota_contents contents = {
		.hid = hid,
		.fid = fid,
		.expiry = cpu_to_be32(expiry),
		.issuer = cpu_to_be16(settings->issuer),
	};
	const struct hornet_ota_key *key, *veil;
	const struct hornet_crypto *crypto;
	u64 *counter = this_cpu_ptr(ota->counter);

	key = hornet_ota_day_key(ota, hornet_time(&ota->node->clock) / HORNET_OTA_DAY);
	veil = settings->cover ? hornet_ota_cover_key(ota, settings->cover) : NULL;
	if (unlikely(!key || (settings->cover && !veil))) {
		*fault = HORNET_STAT_drop_ota_no_key;
		return false;
	}

	crypto = hornet_crypto_begin();
	for (unsigned int i = 0; i < count; i++) {
		contents.counter = cpu_to_be64((*counter)++);
		addresses[i].locator = settings->cover ?: settings->locator;
		hornet_ota_seal(crypto, &key->key, &contents, veil, &addresses[i]);
		if (veil)
			hornet_ota_veil(crypto, &veil->key, &addresses[i]);
	}
	hornet_crypto_end(crypto);
	hornet_count_many(ota->node, HORNET_STAT_ota_issued, count);
	return true;
}

bool hornet_ota_read(struct hornet_ota *ota, const struct hornet_ota_address *address,
		     struct hornet_ota_contents *contents, enum hornet_stat *fault)
{
	static const int days[] = { 0, -1, 1 };
	const struct hornet_crypto *crypto = hornet_crypto_begin();
	u32 now = hornet_time(&ota->node->clock), expiry;
	bool opened = false;

	for (unsigned int i = 0; !opened && i < ARRAY_SIZE(days); i++) {
		const struct hornet_ota_key *key;

		key = hornet_ota_day_key(ota, now / HORNET_OTA_DAY + days[i]);
		opened = key && hornet_ota_open(crypto, &key->key, address, contents);
	}
	hornet_crypto_end(crypto);
	if (unlikely(!opened)) {
		*fault = HORNET_STAT_drop_ota_address;
		return false;
	}
	expiry = be32_to_cpu(contents->expiry);
	*fault = HORNET_STAT_drop_ota_expired;
	return expiry > now && expiry - now <= HORNET_OTA_DAY + HORNET_OTA_SKEW;
}

bool hornet_ota_lift(const struct hornet_ota_key *key, __be32 locator,
		     struct hornet_ota_address *address)
{
	const struct hornet_crypto *crypto;
	struct hornet_ota_address bare;
	bool lifted;

	if (!key)
		return false;
	crypto = hornet_crypto_begin();
	lifted = hornet_ota_unveil(crypto, &key->key, address, &bare);
	hornet_crypto_end(crypto);
	if (lifted) {
		*address = bare;
		address->locator = locator;
	}
	return lifted;
}

bool hornet_ota_read_source(struct hornet_ota *ota, const struct hornet_ota_address *address,
			    struct hornet_ota_contents *contents, enum hornet_stat *fault)
{
	const struct hornet_ota_settings *settings = hornet_ota_settings(ota);
	struct hornet_ota_address own = *address;

	*fault = HORNET_STAT_drop_ota_foreign;
	if (own.locator != settings->locator &&
	    (!settings->cover || own.locator != settings->cover ||
	     !hornet_ota_lift(hornet_ota_cover_key(ota, settings->cover), settings->locator, &own)))
		return false;
	return hornet_ota_read(ota, &own, contents, fault);
}

bool hornet_ota_restore(struct hornet_ota *ota, struct hornet_ota_address *address)
{
	__be32 cover = hornet_ota_settings(ota)->cover;
	const struct hornet_crypto *crypto;
	const struct hornet_ota_key *key;

	if (likely(!hornet_ota_is_bare(address)))
		return true;
	key = cover ? hornet_ota_cover_key(ota, cover) : NULL;
	if (!key)
		return false;
	crypto = hornet_crypto_begin();
	hornet_ota_veil(crypto, &key->key, address);
	hornet_crypto_end(crypto);
	address->locator = cover;
	return true;
}
