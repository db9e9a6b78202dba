// SPDX-License-Identifier: GPL-2.0
/* Descriptors, as text and as bytes. They are parsed before any signature is checked. */
#include <stdlib.h>

#include "common/descriptor.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

static void try_blob(const struct descriptor_blob *blob)
{
	static const u8 secret[crypto_sign_SECRETKEYBYTES];
	struct descriptor node, again;
	struct descriptor_blob ours;
	struct error err;

	if (descriptor_parse(blob, &node, &err))
		return;
	descriptor_verify(blob, &err);
	descriptor_onion_key(&node, descriptor_end(&node) - 1);
	descriptor_state(&node, node.published);
	date_text(node.expires);

	/* What was understood can be written, and reads back the same. */
	descriptor_sign(&node, secret, &ours);
	if (descriptor_parse(&ours, &again, &err))
		abort();
	again.compatible = node.compatible;
	if (memcmp(&node, &again, offsetof(struct descriptor, digest)) != 0)
		abort();
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct descriptor_blob blob = { .len = MIN(size, DESCRIPTOR_MAX) };
	char *text = strndup((const char *)data, size);
	const char *at = text;
	struct error err;

	memcpy(blob.bytes, data, blob.len);
	try_blob(&blob);
	while (text && !descriptor_unarmor(&at, &blob, &err))
		try_blob(&blob);
	free(text);
	return 0;
}
