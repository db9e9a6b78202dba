// SPDX-License-Identifier: GPL-2.0
#include "signature.h"
#include "token.h"

void token_wrap(char text[TOKEN_TEXT_MAX], const char *prefix, u8 *bytes, size_t len)
{
	char *body = stpcpy(text, prefix);
	u8 digest[DIGEST_LEN];

	crypto_hash_sha256(digest, bytes, len);
	memcpy(bytes + len, digest, TOKEN_CHECKSUM_LEN);
	len += TOKEN_CHECKSUM_LEN;
	sodium_bin2base64(body, TOKEN_TEXT_MAX - (body - text), bytes, len, TOKEN_BASE64);
	explicit_bzero(bytes, len);
}

ssize_t token_unwrap(u8 *bytes, size_t size, const char *prefix, const char *text,
		     struct error *err)
{
	const char *body = strstr(text, prefix);
	u8 digest[DIGEST_LEN];
	size_t len;

	if (!body)
		return error_set(err, -EINVAL, "that is no token; one starts with \"%s\"", prefix);
	body += strlen(prefix);
	/* Mail and terminals break long lines. */
	if (sodium_base642bin(bytes, size, body, strlen(body), " \t\r\n", &len, NULL,
			      TOKEN_BASE64) || len < TOKEN_CHECKSUM_LEN ||
	    crypto_hash_sha256(digest, bytes, len - TOKEN_CHECKSUM_LEN) ||
	    memcmp(digest, bytes + len - TOKEN_CHECKSUM_LEN, TOKEN_CHECKSUM_LEN) != 0)
		return error_set(err, -EBADMSG, "the token is cut short or damaged; copy it again");
	return (ssize_t)(len - TOKEN_CHECKSUM_LEN);
}
