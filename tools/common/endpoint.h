/* SPDX-License-Identifier: GPL-2.0 */
/* An IP address with a port. */
#ifndef HORNET_COMMON_ENDPOINT_H
#define HORNET_COMMON_ENDPOINT_H

#include <netinet/in.h>

#include "util.h"

union endpoint {
	struct sockaddr_in6 v6;
	struct sockaddr_in v4;
	struct sockaddr any;
};

/* In a descriptor: the port, then the address. */
#define ENDPOINT_PACKED_MAX	18

/* "ADDRESS", "ADDRESS:PORT" or "[ADDRESS]:PORT". Without a port, it is left 0. */
bool endpoint_parse(const char *text, union endpoint *endpoint);
/* An address of 4 bytes or of 16. */
union endpoint endpoint_of(const void *address, size_t len, u16 port);
/* Leaves out a port of 0. */
struct text endpoint_text(const union endpoint *endpoint);

size_t endpoint_pack(const union endpoint *endpoint, u8 packed[ENDPOINT_PACKED_MAX]);
bool endpoint_unpack(union endpoint *endpoint, const u8 *packed, size_t len);

/* Whether it names one host, so that it can be advertised and dialled. */
bool endpoint_is_unicast(const union endpoint *endpoint);
bool endpoint_is_loopback(const union endpoint *endpoint);
/* Whether both lie in one /16, or for IPv6 one /32. */
bool endpoint_same_network(const union endpoint *a, const union endpoint *b);

static inline size_t endpoint_size(const union endpoint *endpoint)
{
	return endpoint->any.sa_family == AF_INET ? sizeof(endpoint->v4) : sizeof(endpoint->v6);
}

/* The port lies at the same place in both families. */
static inline u16 endpoint_port(const union endpoint *endpoint)
{
	return ntohs(endpoint->v4.sin_port);
}

static inline void endpoint_set_port(union endpoint *endpoint, u16 port)
{
	endpoint->v4.sin_port = htons(port);
}

#endif
