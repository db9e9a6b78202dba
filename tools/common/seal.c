// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>

#include "attest/sealed_key.h"
#include "config.h"
#include "seal.h"

/* A key with an empty blob is none. */
static struct {
	const struct layout *layout;
	bool settled, forgotten;
	struct sealed_key own;		/* SEAL_FILE's */
	struct sealed_key last;		/* the one that the TPM gave last */
} seal;

void seal_attach(const struct layout *layout)
{
	seal.layout = layout;
}

void seal_forget(void)
{
	explicit_bzero(&seal.own, sizeof(seal.own));
	explicit_bzero(&seal.last, sizeof(seal.last));
	seal.settled = true;
	seal.forgotten = true;
}

static int open_tpm(struct tpm *tpm, struct error *err)
{
	static struct config config;
	int ret = config_load(&config, seal.layout, err);

	/* "hornet init" reads the keys that it keeps before there is a configuration. */
	if (ret && ret != -ENOENT)
		return ret;
	return tpm_open(tpm, !ret && *config.tpm ? config.tpm : TPM_DEFAULT, err);
}

static int unseal(const struct key_blob *blob, struct error *err)
{
	struct tpm tpm;
	int ret;

	if (same_blob(blob, &seal.last.blob))
		return 0;
	ret = open_tpm(&tpm, err);
	if (ret)
		return ret;
	seal.last.blob = *blob;
	ret = sealed_key_open(&tpm, &seal.last, err);
	tpm_close(&tpm);
	if (ret)
		explicit_bzero(&seal.last, sizeof(seal.last));
	return ret;
}

bool seal_from_json(json_t *root, void *object)
{
	struct key_blob *blob = object;

	blob->len = json_string_length(json_object_get(root, "key")) / 2;
	return blob->len && blob->len <= KEY_BLOB_MAX &&
	       store_get_hex(root, "key", blob->bytes, blob->len);
}

static int load_own(struct error *err)
{
	struct key_blob blob;
	char path[PATH_MAX];
	int ret;

	if (seal.settled || seal.own.blob.len)
		return 0;
	snprintf(path, sizeof(path), "%s/" SEAL_FILE, seal.layout->state);
	ret = store_load(NULL, path, seal_from_json, &blob, err);
	if (ret)
		return ret == -ENOENT ? 0 : ret;
	ret = unseal(&blob, err);
	if (ret)
		error_prefix(err, "%s", path);
	else
		seal.own = seal.last;
	return ret;
}

int seal_settle(struct error *err)
{
	int ret = load_own(err);

	explicit_bzero(&seal.last, sizeof(seal.last));
	seal.settled = true;
	return ret;
}

static bool is_of_node(const struct folder *folder)
{
	const struct layout *layout = seal.layout;

	return layout && (!strcmp(folder->path, layout->state) ||
			  !strcmp(folder->path, layout->daemon_state) ||
			  !strcmp(folder->path, layout->authority));
}

int seal_key_for_writing(const struct folder *folder, const struct sealed_key **key,
			 struct error *err)
{
	int ret;

	*key = NULL;
	if (seal.forgotten)
		return error_set(err, -ENOKEY, "this process keeps no secrets");
	if (!is_of_node(folder))
		return 0;
	ret = load_own(err);
	if (seal.own.blob.len)
		*key = &seal.own;
	return ret;
}

int seal_key_for_reading(const struct key_blob *blob, const struct sealed_key **key,
			 struct error *err)
{
	*key = same_blob(blob, &seal.own.blob) ? &seal.own : &seal.last;
	if (*key == &seal.own)
		return 0;
	if (seal.settled || !seal.layout)
		return error_set(err, -ENOKEY,
				 "sealed, but not under this node's present key; run \"hornet key seal\" or \"hornet key unseal\"");
	return unseal(blob, err);
}

int seal_begin(const struct folder *state, u32 pcrs, struct error *err)
{
	const struct key_blob *blob = &seal.own.blob;
	struct tpm tpm;
	int ret = load_own(err);

	if (ret || (blob->len && sealed_key_pcrs(blob) == pcrs))
		return ret;
	if (blob->len)
		return error_set(err, -EEXIST,
				 "this node is sealed with other registers; run \"hornet%s key unseal\" first",
				 seal.layout->option);
	ret = open_tpm(&tpm, err);
	if (ret)
		return ret;
	ret = sealed_key_create(&tpm, pcrs, &seal.own, err);
	tpm_close(&tpm);
	/* For root alone, though not a secret that goes in an envelope. */
	ret = ret ?: store_save(state, SEAL_FILE,
				json_pack("{so}", "key", store_hex(blob->bytes, blob->len)), 0400, err);
	if (ret)
		explicit_bzero(&seal.own, sizeof(seal.own));
	return ret;
}
