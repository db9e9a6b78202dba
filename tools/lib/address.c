// SPDX-License-Identifier: MIT
/* Socket addresses, from text and back. */
#include <arpa/inet.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <sodium.h>

#include "hornet.h"

#define PEER_PREFIX	"peer-"
#define HEX_LEN		(2UL * HORNET_ADDR_LEN)

/* One allocation, so that freeing the first member frees all. */
struct result {
	struct addrinfo info;
	struct sockaddr_hornet addr;
	char name[HORNET_IDENTITY_STRLEN];
};

static int family_in_force(void)
{
	int family = hornet_family();

	return family < 0 ? AF_HORNET : family;
}

static int parse_port(const char *text, __be16 *port)
{
	unsigned long value;

	/* strtoul() alone would take white space and a sign. */
	if (!*text || text[strspn(text, "0123456789")])
		return -EINVAL;
	value = strtoul(text, NULL, 10);
	if (value > UINT16_MAX)
		return -EINVAL;
	*port = htons(value);
	return 0;
}

static int parse_peer(const char *hex, struct sockaddr_hornet *addr)
{
	addr->shn_kind = HORNET_ADDR_PEER;
	if (strlen(hex) != HEX_LEN ||
	    sodium_hex2bin(addr->shn_addr, HORNET_ADDR_LEN, hex, HEX_LEN, NULL, NULL, NULL))
		return -EINVAL;
	return 0;
}

static int parse_host(const char *host, struct sockaddr_hornet *addr)
{
	if (!strcmp(host, "*")) {
		addr->shn_kind = HORNET_ADDR_ANY;
		return 0;
	}
	addr->shn_kind = HORNET_ADDR_IDENTITY;
	return hornet_identity_parse(host, addr->shn_addr);
}

static int parse_host_and_port(const char *text, struct sockaddr_hornet *addr)
{
	char host[HORNET_ADDR_STRLEN] = {};
	size_t len = strcspn(text, ":");

	if (!text[len] || len >= sizeof(host) || parse_port(text + len + 1, &addr->shn_port))
		return -EINVAL;
	memcpy(host, text, len);
	return parse_host(host, addr);
}

int hornet_addr_parse(const char *text, struct sockaddr_hornet *addr)
{
	struct sockaddr_hornet parsed = {};
	int err;

	if (!strncmp(text, PEER_PREFIX, strlen(PEER_PREFIX)))
		err = parse_peer(text + strlen(PEER_PREFIX), &parsed);
	else
		err = parse_host_and_port(text, &parsed);
	if (err)
		return err;
	parsed.shn_family = family_in_force();
	*addr = parsed;
	return 0;
}

int hornet_addr_format(const struct sockaddr_hornet *addr, char *text, size_t size)
{
	char host[HORNET_ADDR_STRLEN];
	int len;

	switch (addr->shn_kind) {
	case HORNET_ADDR_ANY:
		len = snprintf(text, size, "*:%u", ntohs(addr->shn_port));
		break;
	case HORNET_ADDR_IDENTITY:
		hornet_identity_format(addr->shn_addr, host);
		len = snprintf(text, size, "%s:%u", host, ntohs(addr->shn_port));
		break;
	case HORNET_ADDR_PEER:
		sodium_bin2hex(host, sizeof(host), addr->shn_addr, HORNET_ADDR_LEN);
		len = snprintf(text, size, PEER_PREFIX "%s", host);
		break;
	default:
		return -EINVAL;
	}
	return len >= 0 && (size_t)len < size ? 0 : -ENOSPC;
}

/* A caller that names neither a type nor a protocol gets datagrams. */
static int socket_type(const struct addrinfo *hints)
{
	if (hints->ai_socktype)
		return hints->ai_socktype;
	return hints->ai_protocol == IPPROTO_TCP ? SOCK_STREAM : SOCK_DGRAM;
}

static int parse_service(const char *service, const struct addrinfo *hints, __be16 *port)
{
	const char *protocol = socket_type(hints) == SOCK_STREAM ? "tcp" : "udp";
	struct servent entry, *found = NULL;
	char buf[1024];

	if (!parse_port(service, port))
		return 0;
	if (hints->ai_flags & AI_NUMERICSERV)
		return EAI_NONAME;
	if (getservbyname_r(service, protocol, &entry, buf, sizeof(buf), &found) || !found)
		return EAI_SERVICE;
	*port = found->s_port;
	return 0;
}

static int check_hints(const struct addrinfo *hints, int family)
{
	/* The last three are about IP. Callers pass them by habit, and they change nothing here. */
	const int flags = AI_PASSIVE | AI_CANONNAME | AI_NUMERICHOST | AI_NUMERICSERV |
			  AI_ADDRCONFIG | AI_V4MAPPED | AI_ALL;
	int type = socket_type(hints);

	if (hints->ai_flags & ~flags)
		return EAI_BADFLAGS;
	if (hints->ai_family != AF_UNSPEC && hints->ai_family != AF_HORNET &&
	    hints->ai_family != family)
		return EAI_FAMILY;
	if (type != SOCK_DGRAM && type != SOCK_STREAM)
		return EAI_SOCKTYPE;
	if (hints->ai_protocol != HORNET_PROTO_ONION &&
	    hints->ai_protocol != (type == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP))
		return EAI_SOCKTYPE;
	return 0;
}

/* No DNS resolver ever sees a name: a query would tell it whom the caller wants to reach. */
static int find_host(const char *host, const struct addrinfo *hints, struct sockaddr_hornet *addr)
{
	int err = parse_host(host, addr);

	if (err == -EINVAL && !(hints->ai_flags & AI_NUMERICHOST))
		err = hornet_resolve(host, addr->shn_addr);
	if (err == -EINVAL || err == -EBADMSG || err == -EPROTO || err == -ENOENT)
		return EAI_NONAME;
	return err ? EAI_AGAIN : 0;
}

int hornet_getaddrinfo(const char *node, const char *service, const struct addrinfo *hints,
		       struct addrinfo **result)
{
	static const struct addrinfo no_hints;
	struct sockaddr_hornet addr = {};
	struct result *entry;
	int err;

	if (!hints)
		hints = &no_hints;
	if (!node && !service)
		return EAI_NONAME;
	if (!node && (hints->ai_flags & AI_CANONNAME))
		return EAI_BADFLAGS;
	err = node ? find_host(node, hints, &addr) : 0;
	if (!err && service)
		err = parse_service(service, hints, &addr.shn_port);
	if (err)
		return err;
	addr.shn_family = family_in_force();
	err = check_hints(hints, addr.shn_family);
	if (err)
		return err;

	entry = calloc(1, sizeof(*entry));
	if (!entry)
		return EAI_MEMORY;
	entry->addr = addr;
	entry->info.ai_family = addr.shn_family;
	entry->info.ai_socktype = socket_type(hints);
	entry->info.ai_protocol = HORNET_PROTO_ONION;
	entry->info.ai_addr = (struct sockaddr *)&entry->addr;
	entry->info.ai_addrlen = sizeof(addr);
	if ((hints->ai_flags & AI_CANONNAME) && addr.shn_kind == HORNET_ADDR_IDENTITY) {
		hornet_identity_format(addr.shn_addr, entry->name);
		entry->info.ai_canonname = entry->name;
	}
	*result = &entry->info;
	return 0;
}

void hornet_freeaddrinfo(struct addrinfo *result)
{
	while (result) {
		struct addrinfo *next = result->ai_next;

		free(result);
		result = next;
	}
}
