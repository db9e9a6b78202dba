// SPDX-License-Identifier: GPL-2.0
/* A client's SOCKS request at this exit. The policy judges each address that a name stands for. */
#include <stdio.h>

#include "socks.h"

#define CONNECT_MS	15000

static void advance(struct socks *socks);

static bool consider(const union endpoint *address, ns_sect section, void *data)
{
	struct socks *socks = data;
	union endpoint candidate = *address;
	struct hornet_destination to;

	if (section != ns_s_an || socks->count == SOCKS_CANDIDATES_MAX)
		return true;
	endpoint_set_port(&candidate, socks->target.port);
	to = endpoint_destination(&candidate, IPPROTO_TCP);
	if (hornet_policy_allows(&forwarder.settings.exit, &to))
		socks->candidates[socks->count++] = candidate;
	else if (socks->failure == SOCKS_NO_HOST)
		socks->failure = SOCKS_NOT_ALLOWED;
	return true;
}

static void on_answer(void *data, u8 *answer, size_t len)
{
	struct socks *socks = data;

	socks->upstream = NULL;
	socks->count = 0;
	socks->tried = 0;
	if (answer)
		dns_each_address(answer, len, consider, socks);
	advance(socks);
}

static bool look_up(struct socks *socks)
{
	struct dns_question question = { .class = ns_c_in };

	if (!*socks->target.name || socks->looked_up == ns_t_aaaa)
		return false;
	socks->looked_up = socks->looked_up ? ns_t_aaaa : ns_t_a;
	question.type = socks->looked_up;
	snprintf(question.name, sizeof(question.name), "%s", socks->target.name);
	if (!dns_is_private(&question))
		socks->upstream = upstream_start(&question, on_answer, socks);
	return socks->upstream;
}

/* From the exit's pool, so that nftables meters it, and keeps it from this host's addresses. */
static int open_outward(int family)
{
	union endpoint source = pool_endpoint(EXIT_POOL, family, HORNET_HOST_SELF, 0);
	int fd = open_socket(family, SOCK_STREAM), error;

	if (fd >= 0)
		setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){ 1 }, sizeof(int));
	error = bind_to(fd, &source, endpoint_size(&source));
	errno = error;
	return error ? -1 : fd;
}

static void advance(struct socks *socks)
{
	if (socks->tried < socks->count) {
		const union endpoint *to = &socks->candidates[socks->tried++];

		socks_connect(socks, open_outward(to->any.sa_family), to, endpoint_size(to),
			      CONNECT_MS);
	} else if (!look_up(socks)) {
		socks_refuse(socks, socks->failure);
	}
}

static void connected(struct socks *socks, int error)
{
	socks->failure = socks_reply_for(error);
	if (error)
		advance(socks);
	else
		socks_splice(socks, true);
}

void socks_exit_start(struct socks *socks)
{
	socks->connected = connected;
	socks->failure = SOCKS_NO_HOST;
	if (!*socks->target.name)
		consider(&socks->target.address, ns_s_an, socks);
	advance(socks);
}
