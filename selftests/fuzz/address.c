// SPDX-License-Identifier: GPL-2.0
/* libhornet's parsers. Whatever they accept must print as text that means the same. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "hornet.h"
#include "internal.h"

int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size);

static void round_trip(const struct sockaddr_hornet *addr)
{
	char text[HORNET_ADDR_STRLEN];
	struct sockaddr_hornet again;

	if (hornet_addr_format(addr, text, sizeof(text)) || hornet_addr_parse(text, &again) ||
	    memcmp(addr, &again, sizeof(again)) != 0)
		abort();
}

/* It goes into JSON without quoting. */
static void try_name(const char *text)
{
	char name[HORNET_NAME_MAX + 1];
	size_t len;

	if (hornet_name_parse(text, name))
		return;
	len = strlen(name);
	if (!len || strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-") != len ||
	    strncasecmp(text, name, len) != 0 || text[len] != '.')
		abort();
}

int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size)
{
	/* Or a registered name would go to this machine's hornetd. */
	const struct addrinfo hints = { .ai_flags = AI_NUMERICSERV | AI_NUMERICHOST };
	char *text = strndup((const char *)data, size), *port;
	unsigned char key[HORNET_ADDR_LEN];
	char name[HORNET_IDENTITY_STRLEN];
	struct sockaddr_hornet addr;
	struct addrinfo *info;

	if (!text)
		return 0;
	if (!hornet_addr_parse(text, &addr))
		round_trip(&addr);

	port = strchr(text, ':');
	if (port)
		*port++ = '\0';
	try_name(text);
	if (!hornet_getaddrinfo(text, port, &hints, &info)) {
		round_trip((const struct sockaddr_hornet *)info->ai_addr);
		hornet_freeaddrinfo(info);
	}
	if (!hornet_identity_parse(text, key)) {
		hornet_identity_format(key, name);
		if (strncasecmp(text, name, strlen(name)) != 0)
			abort();
	}
	free(text);

	/* Mutation seldom finds a right checksum, so take the input as a key too. */
	if (size >= sizeof(key)) {
		hornet_identity_format(data, name);
		if (hornet_identity_parse(name, key) || memcmp(key, data, sizeof(key)) != 0)
			abort();
	}
	return 0;
}
