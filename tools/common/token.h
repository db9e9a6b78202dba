/* SPDX-License-Identifier: GPL-2.0 */
/* Bytes as text that people paste: a prefix, then base64 of the bytes and a checksum. */
#ifndef HORNET_COMMON_TOKEN_H
#define HORNET_COMMON_TOKEN_H

#include <sys/types.h>

#include "util.h"

#define TOKEN_TEXT_MAX		1600
#define TOKEN_CHECKSUM_LEN	4
#define TOKEN_BASE64		sodium_base64_VARIANT_URLSAFE_NO_PADDING

/* @bytes has room for the checksum after @len. It is wiped. */
void token_wrap(char text[TOKEN_TEXT_MAX], const char *prefix, u8 *bytes, size_t len);
/* @size counts the checksum, and the length that is returned does not. */
ssize_t token_unwrap(u8 *bytes, size_t size, const char *prefix, const char *text,
		     struct error *err);

#endif
