// SPDX-License-Identifier: GPL-2.0
/* What an image does at boot, for vault_test.py. It prints the outcome, and the key or the error. */
#include <stdio.h>

#include "attest/vault.h"
#include "common/store.h"

static int open_as(struct tpm *tpm, char **args, bool may_create, u8 *key, struct error *err)
{
	static char pem[4096], approval[2 * APPROVAL_MAX];
	struct release release = { pem, strtoul(args[1], NULL, 10), approval, 0 };

	if (file_read(NULL, args[0], pem, sizeof(pem), err) < 0)
		return -EINVAL;
	release.approval_len = fread(approval, 1, sizeof(approval), stdin);
	return vault_open(tpm, &release, may_create, key, err);
}

int main(int argc, char **argv)
{
	static const char *const outcomes[] = { "opened", "resealed", "created" };
	u8 key[VAULT_KEY_LEN] = {};
	struct tpm tpm = {};
	struct error err;
	int ret;

	if (argc != 5 && (argc != 3 || strcmp(argv[2], "erase") != 0)) {
		fputs("Usage: vault_driver TCTI { erase | { open | create } KEY GENERATION <APPROVAL }\n",
		      stderr);
		return 2;
	}
	ret = libraries_init(&err) ?: tpm_open(&tpm, argv[1], &err);
	if (!ret && argc == 3)
		ret = vault_erase(&tpm, &err);
	else if (!ret)
		ret = open_as(&tpm, argv + 3, !strcmp(argv[2], "create"), key, &err);
	tpm_close(&tpm);
	if (ret < 0)
		printf("%s %s\n", strerrorname_np(-ret), err.text);
	else
		printf("%s %s\n", argc == 3 ? "erased" : outcomes[ret], hex_text(key, sizeof(key)).s);
	return 0;
}
