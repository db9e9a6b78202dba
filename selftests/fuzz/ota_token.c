// SPDX-License-Identifier: GPL-2.0
/* The tokens of an AS and of a cover, as text and as bytes under a good checksum. */
#include "common/ota_store.h"
#include "documents.h"

#define PREFIX		"hornet-ota:"

/* One of each kind. */
static struct bytes genuine[OTA_TOKEN_ACCESS];

int LLVMFuzzerInitialize(int *argc __always_unused, char ***argv __always_unused)
{
	struct ota_token token = {
		.cover.address.s_addr = htonl(0xc0000202),
		.as.anchor.locator.s_addr = htonl(0xc0000201),
		.as.chain.day = ota_day(FORGE_NOW),
	};
	const struct signing_key *anchor;
	char text[TOKEN_TEXT_MAX];
	struct error err;

	forge_start();
	anchor = forged(FORGE_NETWORK, 0);
	memcpy(token.as.anchor.key, anchor->public, KEY_LEN);
	memcpy(token.signer.certificate.identity, anchor->public, KEY_LEN);
	memcpy(token.signer.certificate.signing_key, anchor->public, KEY_LEN);
	memcpy(token.signer.secret, anchor->secret, sizeof(token.signer.secret));
	certificate_sign(&token.signer.certificate, anchor->secret);
	for (size_t i = 0; i < ARRAY_SIZE(genuine); i++) {
		struct ota_token parsed;

		token.kind = OTA_TOKEN_COVER + i;
		ota_token_format(&token, text);
		require(!ota_token_parse(&parsed, text, &err));
		genuine[i].len = token_unwrap(bytes_grow(&genuine[i], sizeof(text)), sizeof(text),
					      PREFIX, text, &err);
	}
	return 0;
}

/* One that was written as a program would must print as it came. */
static void try(const char *text, bool plain)
{
	char again[TOKEN_TEXT_MAX];
	struct ota_token token;
	struct error err;

	if (ota_token_parse(&token, text, &err))
		return;
	require(token.as.anchor.locator.s_addr);
	require(token.kind == OTA_TOKEN_COVER ? token.cover.address.s_addr : token.as.chain.day);
	ota_token_format(&token, again);
	require(!ota_token_parse(&token, again, &err) && (!plain || !strcmp(text, again)));
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	char *raw = strndup((const char *)data, size), text[TOKEN_TEXT_MAX];
	struct input input = { data, size };
	const struct bytes *start = &genuine[take_below(&input, ARRAY_SIZE(genuine))];
	struct bytes document = {};
	size_t len;

	require(raw);
	try(raw, false);
	free(raw);

	bytes_add(&document, start->data, start->len);
	edit(&input, &document);
	len = MIN(document.len, TOKEN_TEXT_MAX / 2);
	require(bytes_grow(&document, TOKEN_CHECKSUM_LEN));
	token_wrap(text, PREFIX, document.data, len);
	try(text, true);
	bytes_free(&document);
	return 0;
}
