// SPDX-License-Identifier: GPL-2.0
#include <arpa/inet.h>
#include <stdio.h>

#include "endpoint.h"

static_assert(offsetof(struct sockaddr_in, sin_port) == offsetof(struct sockaddr_in6, sin6_port));

bool endpoint_parse(const char *text, union endpoint *endpoint)
{
	const char *end = strchrnul(text, ':'), *rest = end;
	char host[INET6_ADDRSTRLEN];
	s64 port = 0;

	if (*text == '[') {
		end = strchr(++text, ']');
		if (!end)
			return false;
		rest = end + 1;
	} else if (*end && strchr(end + 1, ':')) {
		end = strchr(text, '\0');
		rest = end;
	}
	if (*rest && (*rest != ':' || !parse_number(rest + 1, 1, UINT16_MAX, &port)))
		return false;
	if (snprintf(host, sizeof(host), "%.*s", (int)(end - text), text) >= (int)sizeof(host))
		return false;

	memset(endpoint, 0, sizeof(*endpoint));
	if (inet_pton(AF_INET, host, &endpoint->v4.sin_addr) == 1)
		endpoint->any.sa_family = AF_INET;
	else if (inet_pton(AF_INET6, host, &endpoint->v6.sin6_addr) == 1)
		endpoint->any.sa_family = AF_INET6;
	else
		return false;
	endpoint_set_port(endpoint, port);
	return true;
}

struct text endpoint_text(const union endpoint *endpoint)
{
	bool v4 = endpoint->any.sa_family == AF_INET;
	char host[INET6_ADDRSTRLEN];
	struct text text;

	if (v4)
		inet_ntop(AF_INET, &endpoint->v4.sin_addr, host, sizeof(host));
	else
		inet_ntop(AF_INET6, &endpoint->v6.sin6_addr, host, sizeof(host));
	if (endpoint_port(endpoint))
		snprintf(text.s, sizeof(text.s), v4 ? "%s:%u" : "[%s]:%u", host,
			 endpoint_port(endpoint));
	else
		snprintf(text.s, sizeof(text.s), "%s", host);
	return text;
}

size_t endpoint_pack(const union endpoint *endpoint, u8 packed[ENDPOINT_PACKED_MAX])
{
	memcpy(packed, &endpoint->v4.sin_port, 2);
	if (endpoint->any.sa_family == AF_INET) {
		memcpy(packed + 2, &endpoint->v4.sin_addr, 4);
		return 2 + 4;
	}
	memcpy(packed + 2, &endpoint->v6.sin6_addr, 16);
	return 2 + 16;
}

bool endpoint_unpack(union endpoint *endpoint, const u8 *packed, size_t len)
{
	memset(endpoint, 0, sizeof(*endpoint));
	if (len == 2 + 4) {
		endpoint->any.sa_family = AF_INET;
		memcpy(&endpoint->v4.sin_addr, packed + 2, 4);
	} else if (len == 2 + 16) {
		endpoint->any.sa_family = AF_INET6;
		memcpy(&endpoint->v6.sin6_addr, packed + 2, 16);
	} else {
		return false;
	}
	memcpy(&endpoint->v4.sin_port, packed, 2);
	return true;
}

bool endpoint_is_unicast(const union endpoint *endpoint)
{
	const struct in6_addr *v6 = &endpoint->v6.sin6_addr;
	u32 v4 = ntohl(endpoint->v4.sin_addr.s_addr);

	if (endpoint->any.sa_family == AF_INET)
		return v4 != INADDR_ANY && v4 != INADDR_BROADCAST && !IN_MULTICAST(v4);
	/* A link-local address means nothing without an interface. */
	return !IN6_IS_ADDR_UNSPECIFIED(v6) && !IN6_IS_ADDR_MULTICAST(v6) &&
	       !IN6_IS_ADDR_LINKLOCAL(v6) && !IN6_IS_ADDR_V4MAPPED(v6);
}

bool endpoint_is_loopback(const union endpoint *endpoint)
{
	if (endpoint->any.sa_family == AF_INET)
		return ntohl(endpoint->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(&endpoint->v6.sin6_addr);
}

bool endpoint_same_network(const union endpoint *a, const union endpoint *b)
{
	if (a->any.sa_family != b->any.sa_family)
		return false;
	if (a->any.sa_family == AF_INET)
		return !memcmp(&a->v4.sin_addr, &b->v4.sin_addr, 2);
	return !memcmp(&a->v6.sin6_addr, &b->v6.sin6_addr, 4);
}

union endpoint endpoint_of(const void *address, size_t len, u16 port)
{
	bool v4 = len == sizeof(struct in_addr);
	union endpoint endpoint = {
		.v6 = { .sin6_family = v4 ? AF_INET : AF_INET6, .sin6_port = htons(port) },
	};

	memcpy(v4 ? (void *)&endpoint.v4.sin_addr : &endpoint.v6.sin6_addr, address, len);
	return endpoint;
}
