// SPDX-License-Identifier: GPL-2.0
/* The files in the state folder. */
#include <stdlib.h>

#include "common/guards.h"
#include "common/keys.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	const char *text = (const char *)data;
	u8 identity[IDENTITY_LEN];
	struct ike_key ike_key;
	struct signer signer;
	struct guards guards;
	struct error err;
	struct keys keys;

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
