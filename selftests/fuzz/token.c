// SPDX-License-Identifier: GPL-2.0
/* Tokens, as text and as bytes under a good checksum. */
#include "documents.h"

#define PREFIX		"hornet:"
#define BASE64		sodium_base64_VARIANT_URLSAFE_NO_PADDING
#define CHECKSUM_LEN	4

/* An open network's with one seat, and the longest that there is. */
static struct bytes genuine[2];

int LLVMFuzzerInitialize(int *argc __always_unused, char ***argv __always_unused)
{
	static struct charter charter;
	char text[TOKEN_TEXT_MAX];

	forge_start();
	for (int i = 0; i < 2; i++) {
		struct token token = { .roles = i ? ROLE_AUTHORITY : 0 };
		const char *body = text + strlen(PREFIX);

		forge_charter(&charter, i ? SEATS_MAX : 1);
		token_describe(&token, &charter);
		token_invite(&token, forged(FORGE_NETWORK, 0), FORGE_NOW);
		token_format(&token, text);
		require(!sodium_base642bin(bytes_grow(&genuine[i], sizeof(text)), sizeof(text),
					   body, strlen(body), NULL, &genuine[i].len, NULL,
					   BASE64));
	}
	return 0;
}

/* One that was written as a program would must print as it came. */
static void try(const char *text, bool plain)
{
	char again[TOKEN_TEXT_MAX];
	struct token token;
	struct error err;

	if (token_parse(&token, text, &err))
		return;
	token_format(&token, again);
	require(!token_parse(&token, again, &err) && (!plain || !strcmp(text, again)));
	for (unsigned int i = 0; i < token.seat_count; i++)
		seat_text(&token.seats[i]);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	char *raw = strndup((const char *)data, size), text[4 * TOKEN_TEXT_MAX] = PREFIX;
	struct input input = { data, size };
	const struct bytes *start = &genuine[take_below(&input, 2)];
	struct bytes document = {};
	u8 digest[DIGEST_LEN];

	require(raw);
	try(raw, false);
	free(raw);

	bytes_add(&document, start->data, start->len - CHECKSUM_LEN);
	edit(&input, &document);
	crypto_hash_sha256(digest, document.data, document.len);
	bytes_add(&document, digest, CHECKSUM_LEN);
	sodium_bin2base64(text + strlen(PREFIX), sizeof(text) - strlen(PREFIX), document.data,
			  document.len, BASE64);
	try(text, true);
	bytes_free(&document);
	return 0;
}
