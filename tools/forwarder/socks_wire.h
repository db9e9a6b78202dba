/* SPDX-License-Identifier: GPL-2.0 */
/* What a SOCKS5 client sends: RFC 1928, and RFC 1929 for the user name. */
#ifndef HORNET_FORWARDER_SOCKS_WIRE_H
#define HORNET_FORWARDER_SOCKS_WIRE_H

#include "common/endpoint.h"

#define SOCKS_VERSION		5
#define SOCKS_LOGIN_VERSION	1
#define SOCKS_MESSAGE_MAX	(3 + 2 * UINT8_MAX)

enum socks_stage { SOCKS_GREETING, SOCKS_LOGIN, SOCKS_REQUEST };
enum socks_method { SOCKS_NO_LOGIN, SOCKS_PASSWORD = 2, SOCKS_NO_METHOD = 0xff };

enum socks_reply {
	SOCKS_SUCCESS,
	SOCKS_FAILURE,
	SOCKS_NOT_ALLOWED,
	SOCKS_NO_NETWORK,
	SOCKS_NO_HOST,
	SOCKS_REFUSED,
	SOCKS_TIMED_OUT,
	SOCKS_BAD_COMMAND,
	SOCKS_BAD_ADDRESS,
};

struct socks_target {
	char name[UINT8_MAX + 1];	/* empty for an address */
	union endpoint address;
	u16 port;
};

/*
 * How long the message is that starts with these @len bytes, as far as they tell. So nothing
 * is read that follows it. Zero if it is not of this @stage.
 */
size_t socks_length(enum socks_stage stage, const u8 *message, size_t len);
/* These take a whole message. */
enum socks_method socks_choose_method(const u8 *greeting);
enum socks_reply socks_parse_request(struct socks_target *target, const u8 *request);

#endif
