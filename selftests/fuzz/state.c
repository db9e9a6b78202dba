// SPDX-License-Identifier: GPL-2.0
/* The files in the state folder. */
#include <stdlib.h>

#include "common/guards.h"
#include "common/hosting.h"
#include "common/ota_store.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

static void try_network_files(const char *text, size_t size)
{
	struct service_settings service;
	struct admission admission;
	struct signing_key key;
	struct names names;
	struct error err;

	store_parse(text, size, signing_key_from_json, &key, &err);
	if (!store_parse(text, size, admission_from_json, &admission, &err))
		admission_valid(&admission, admission.invitation.key);
	if (!store_parse(text, size, service_from_json, &service, &err)) {
		if (service.clients.count && !service.clients.private)
			abort();
		for (unsigned int i = 0; i < service.port_count; i++)
			if (!service.ports[i].port || !*endpoint_text(&service.ports[i].target).s)
				abort();
	}
	if (store_parse(text, size, names_from_json, &names, &err))
		return;
	/* A label becomes part of a file's name. */
	for (unsigned int i = 0; i < names.count; i++)
		if (!*names.list[i].name || strpbrk(names.list[i].service, "/."))
			abort();
}

static void try_ota_files(const char *text, size_t size)
{
	struct ota_table table = OTA_COVERS;
	u8 seed[crypto_sign_SEEDBYTES];
	struct ota_as as;
	struct error err;

	store_parse(text, size, ota_anchor_seed_from_json, seed, &err);
	if (!store_parse(text, size, ota_as_from_json, &as, &err) &&
	    (!as.chain.day || !as.anchor.locator.s_addr))
		abort();
	store_parse(text, size, ota_table_from_json, &table, &err);
	while (table.count) {
		struct ota_entry *entry = &table.list[table.count / 2];

		if (ota_table_find(&table, entry->address) != entry)
			abort();
		ota_table_remove(&table, entry);
	}
	ota_table_free(&table);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	const char *text = (const char *)data;
	u8 identity[IDENTITY_LEN];
	struct ike_key ike_key;
	struct signer signer;
	struct guards guards;
	struct error err;
	struct keys keys;

	try_network_files(text, size);
	try_ota_files(text, size);
	store_parse(text, size, identity_from_json, identity, &err);
	store_parse(text, size, identity_seed_from_json, identity, &err);
	store_parse(text, size, signer_from_json, &signer, &err);
	store_parse(text, size, ike_key_from_json, &ike_key, &err);
	store_parse(text, size, guards_from_json, &guards, &err);
	if (store_parse(text, size, keys_from_json, &keys, &err))
		return 0;
	store_parse(text, size, ceilings_from_json, &keys, &err);

	/* From any schedule that loads, rolling gives one that would load again. */
	keys_roll(&keys, 1800000000);
	for (unsigned int i = 0; i < keys.onion_count; i++)
		if (keys.onion[i].listed.from >= keys.onion[i].listed.until ||
		    (i && keys.onion[i].listed.from < keys.onion[i - 1].listed.until))
			abort();
	return 0;
}
