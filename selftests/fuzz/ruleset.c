// SPDX-License-Identifier: GPL-2.0
/* The nftables rules that "hornet doctor" judges. A ruling against a port names a chain. */
#include <netinet/in.h>
#include <stdlib.h>

#include "hornet/ruleset.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static const struct stranger packets[] = {
		{ AF_INET, "udp", IPPROTO_UDP, 4676, "eth0" },
		{ AF_INET6, "esp", IPPROTO_ESP, 0, "" },
	};
	json_t *root = json_loadb((const char *)data, size, 0, NULL);

	for (size_t i = 0; i < ARRAY_SIZE(packets); i++) {
		struct error chain = {};
		enum ruling ruling = ruleset_judge(json_object_get(root, "nftables"), &packets[i],
						   &chain);

		if ((ruling == RULING_OPEN) != !*chain.text)
			abort();
	}
	json_decref(root);
	return 0;
}
