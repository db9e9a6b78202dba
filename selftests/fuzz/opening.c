// SPDX-License-Identifier: GPL-2.0
/* An opening's way along a path: it passes only untouched, and gives each hop the source's key. */
#include "wire.h"

static struct hornet_hctr2_key secret_values[2];

int LLVMFuzzerInitialize(int *argc __attribute__((unused)), char ***argv __attribute__((unused)))
{
	fuzz_start();
	for (size_t i = 0; i < ARRAY_SIZE(secret_values); i++) {
		const u8 secret[HORNET_SV_LEN] = { i };

		hornet_hctr2_setkey(&secret_values[i], secret, sizeof(secret));
	}
	return 0;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	const struct hornet_hctr2_key *svs[] = { &secret_values[0], &secret_values[1] };
	struct hornet_opening opening = { .chdr = hornet_chdr(HORNET_CELL_OPENING, 0) };
	const struct hornet_crypto *crypto = hornet_crypto_begin();
	struct input input = { data, size };
	unsigned int count = 1 + take_below(&input, HORNET_MAX_HOPS);
	struct hornet_hop_keys keys[HORNET_MAX_HOPS] = {};
	struct hornet_sealed_fs sealed[HORNET_MAX_HOPS];
	struct hornet_fs fses[HORNET_MAX_HOPS] = {};
	struct hornet_opening_step step;
	struct hornet_layers layers;

	for (unsigned int i = 0; i < count; i++) {
		u32 expiry;

		take_hop(&input, HORNET_FLAG_CIRCUIT, &expiry, &fses[i].action);
		take(&input, fses[i].key, sizeof(fses[i].key));
		fses[i].expiry = cpu_to_be32(expiry);
		memcpy(keys[i].session, fses[i].key, sizeof(fses[i].key));
		hornet_fs_seal(crypto, svs[i % 2], &fses[i], &sealed[i]);
	}
	hornet_opening_create(crypto, keys, sealed, count, &opening.ahdr, &layers);

	for (unsigned int i = 0; i < count; i++) {
		bool good = damage(&input, &opening, sizeof(opening)) == sizeof(opening) &&
			    hop_allowed(be32_to_cpu(fses[i].expiry), fses[i].action, 1);

		require((hornet_opening_step(crypto, svs, 2, FUZZ_NOW, &opening, &step) ==
			 HORNET_OK) == good);
		require(hornet_is_zero(step.fs.key, sizeof(step.fs.key)));
		if (!good)
			break;
		require(step.sv == i % 2 && !memcmp(step.key, layers.keys[i], sizeof(step.key)));
	}

	/* And bytes that nobody sealed. */
	take(&input, &opening, sizeof(opening));
	require(hornet_opening_step(crypto, svs, 2, FUZZ_NOW, &opening, &step) != HORNET_OK);
	hornet_crypto_end(crypto);
	return 0;
}
