// SPDX-License-Identifier: GPL-2.0
/* A backup, and the configuration in one. */
#include "attest/tpm.h"
#include "common/backup.h"
#include "common/relocation.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

/* Whatever it said, it then names nothing on this machine, and has the address that was given. */
static void try_config(const u8 *data, size_t size)
{
	struct relocation move = {};
	static struct config config;
	struct error err;
	char *text;

	if (relocation_set(&move, "address", "192.0.2.1", &err))
		abort();
	if (!relocation_apply(&move, "f", (const char *)data, size, &config, &text, &err) &&
	    (*config.descriptors || *config.charon_socket || *config.link_keys ||
	     !strcmp(config.user, "root") || !strcmp(config.authority_user, "root") ||
	     config.address_count != 1 || (*config.tpm && strcmp(config.tpm, TPM_DEFAULT) != 0)))
		abort();
	free(text);
}

static void try_backup(const u8 *data, size_t size)
{
	struct backup_file file;
	struct backup backup;
	struct error err;

	if (backup_parse(&backup, data, size, &err))
		return;
	while (backup_next(&backup.files, &file)) {
		if (strchr(file.name, '/') || strchr(".", *file.name) ||
		    !strcmp(file.name, CEILINGS_FILE) || !backup_mode(file.place, file.name))
			abort();
		if (file.place == PLACE_CONFIG)
			try_config(file.data, file.len);
	}
	if (backup.files.left)
		abort();
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct bytes whole = {};

	try_config(data, size);
	try_backup(data, size);
	/* No mutation would find the digest. */
	bytes_add(&whole, data, size);
	backup_end(&whole);
	try_backup(whole.data, whole.len);
	bytes_free(&whole);
	return 0;
}
