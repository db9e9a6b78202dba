// SPDX-License-Identifier: GPL-2.0
/* An image's configuration. Whatever is accepted must leave the node as strong as ever. */
#include "attest/tpm.h"
#include "image/settings.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

static bool is_weak(const struct config *node)
{
	return !node->locked || strcmp(node->tpm, TPM_DEFAULT) != 0 || node->log_peers ||
	       node->ipsec || node->shortest_path < 3 || node->path_length < 3 || node->guard_count ||
	       node->ota.roles || *node->descriptors || strcmp(node->user, CONFIG_DEFAULT_USER) != 0;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static struct image_settings settings;
	struct error err;

	for (int role = 0; role <= IMAGE_SERVICE; role++) {
		if (image_settings_parse(&settings, role, "f", (const char *)data, size, &err)) {
			if (strncmp(err.text, "f:", 2) != 0 || strtol(err.text + 2, NULL, 10) < 1)
				abort();
		} else if (is_weak(&settings.node)) {
			abort();
		}
	}
	return 0;
}
