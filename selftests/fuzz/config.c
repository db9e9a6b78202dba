// SPDX-License-Identifier: GPL-2.0
/* hornet.conf. A refusal must name the file and a line. */
#include <stdlib.h>

#include "common/config.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct config config;
	struct error err;

	if (config_parse(&config, "f", (const char *)data, size, &err)) {
		if (strncmp(err.text, "f:", 2) != 0 || strtol(err.text + 2, NULL, 10) < 1)
			abort();
		return 0;
	}
	if (config.roles && (!config.port || !config.address_count))
		abort();
	if (config.ota.roles & HORNET_OTA_ROLE_ACCESS &&
	    (!config.ota.issuer || !config.ota.prefix_count || !config.ota.locator.s_addr))
		abort();
	return 0;
}
