// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>

#include "socks_wire.h"

#define COMMAND_CONNECT	1
#define REQUEST_HEAD	4

enum { ADDRESS_IPV4 = 1, ADDRESS_NAME = 3, ADDRESS_IPV6 };

static size_t request_length(const u8 *message, size_t len)
{
	if (len <= REQUEST_HEAD)
		return REQUEST_HEAD + 1;
	switch (message[3]) {
	case ADDRESS_IPV4:
		return REQUEST_HEAD + sizeof(struct in_addr) + sizeof(__be16);
	case ADDRESS_IPV6:
		return REQUEST_HEAD + sizeof(struct in6_addr) + sizeof(__be16);
	case ADDRESS_NAME:
		return REQUEST_HEAD + 1 + message[REQUEST_HEAD] + sizeof(__be16);
	default:
		return REQUEST_HEAD + 1;
	}
}

size_t socks_length(enum socks_stage stage, const u8 *message, size_t len)
{
	size_t user_end;

	if (len && *message != (stage == SOCKS_LOGIN ? SOCKS_LOGIN_VERSION : SOCKS_VERSION))
		return 0;
	if (stage == SOCKS_REQUEST)
		return request_length(message, len);
	if (len < 2)
		return 2;
	user_end = 2 + message[1];
	if (stage == SOCKS_GREETING)
		return user_end;
	return user_end + 1 + (len > user_end ? message[user_end] : 0);
}

/* A client that has a user name offers both, and expects to be told apart by it. */
enum socks_method socks_choose_method(const u8 *greeting)
{
	if (memchr(greeting + 2, SOCKS_PASSWORD, greeting[1]))
		return SOCKS_PASSWORD;
	return memchr(greeting + 2, SOCKS_NO_LOGIN, greeting[1]) ? SOCKS_NO_LOGIN : SOCKS_NO_METHOD;
}

enum socks_reply socks_parse_request(struct socks_target *target, const u8 *request)
{
	size_t len = request_length(request, REQUEST_HEAD + 1) - REQUEST_HEAD;
	const u8 *address = request + REQUEST_HEAD;

	*target = (struct socks_target) {};
	if (request[1] != COMMAND_CONNECT)
		return SOCKS_BAD_COMMAND;
	if (len == 1)
		return SOCKS_BAD_ADDRESS;
	len -= sizeof(__be16);
	target->port = address[len] << 8 | address[len + 1];
	if (!target->port)
		return SOCKS_NOT_ALLOWED;
	if (request[3] != ADDRESS_NAME) {
		target->address = endpoint_of(address, len, target->port);
		return SOCKS_SUCCESS;
	}

	for (size_t i = 1; i < len; i++)
		if (!isalnum(address[i]) && (!address[i] || !strchr("-._:", address[i])))
			return SOCKS_NO_HOST;
	memcpy(target->name, address + 1, len - 1);
	if (endpoint_parse(target->name, &target->address) && !endpoint_port(&target->address)) {
		endpoint_set_port(&target->address, target->port);
		*target->name = '\0';
		return SOCKS_SUCCESS;
	}
	/* One last dot changes nothing. */
	if (len > 1 && address[len - 1] == '.')
		target->name[len - 2] = '\0';
	return *target->name ? SOCKS_SUCCESS : SOCKS_NO_HOST;
}
