// SPDX-License-Identifier: GPL-2.0
/* The files of a sealed node. */
#include "attest/sealed_key.h"
#include "common/seal.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

/* Any contents come back, and none do once a digit is changed. */
static void try_contents(const u8 *data, size_t size)
{
	static const struct sealed_key key = { .blob = { 4, "blob" } };
	struct bytes file = {}, changed = {};
	struct key_blob blob;
	u8 *digit;

	envelope_make(&file, &key, data, size);
	if (file.len > ENVELOPE_MAX(size))
		abort();
	bytes_add(&changed, file.data, file.len);
	digit = &changed.data[changed.len - 4 - (size ? data[0] % size : 0)];
	*digit = *digit == '0' ? '1' : '0';
	if (!envelope_parse(&file, &blob) || !same_blob(&blob, &key.blob) ||
	    !envelope_open(&file, &key) || file.len != size || memcmp(file.data, data, size) != 0 ||
	    !envelope_parse(&changed, &blob) || envelope_open(&changed, &key))
		abort();
	bytes_free(&file);
	bytes_free(&changed);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct sealed_key key = {};
	struct bytes file = {};
	struct error err;

	try_contents(data, size);
	if (!store_parse((const char *)data, size, seal_from_json, &key.blob, &err))
		sealed_key_pcrs(&key.blob);
	bytes_add(&file, data, size);
	if (envelope_parse(&file, &key.blob)) {
		sealed_key_pcrs(&key.blob);
		envelope_open(&file, &key);
	}
	bytes_free(&file);
	return 0;
}
