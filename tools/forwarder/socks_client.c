// SPDX-License-Identifier: GPL-2.0
/* A local program's SOCKS request: a circuit to a service, or to an exit that gets the request. */
#include <stdio.h>

#include "socks.h"

#define LOGINS_MAX	256
#define LOGIN_MS	(10 * MINUTE * 1000)
/* A stream's connect() fails by itself before then. */
#define CONNECT_MS	45000

/* The seed that orders exits for a user name and password. The oldest gives way. */
static const u8 *seed_for(const u8 *login)
{
	static struct {
		u8 login[crypto_generichash_BYTES], seed[EXIT_SEED_LEN];
		s64 ends_ms;
	} known[LOGINS_MAX];
	size_t oldest = 0;

	for (size_t i = 0; i < LOGINS_MAX; i++) {
		if (!memcmp(known[i].login, login, sizeof(known[i].login)) &&
		    monotonic_ms() < known[i].ends_ms)
			return known[i].seed;
		if (known[i].ends_ms < known[oldest].ends_ms)
			oldest = i;
	}
	memcpy(known[oldest].login, login, sizeof(known[oldest].login));
	randombytes_buf(known[oldest].seed, EXIT_SEED_LEN);
	known[oldest].ends_ms = monotonic_ms() + LOGIN_MS;
	return known[oldest].seed;
}

static void service_connected(struct socks *socks, int error)
{
	if (error)
		socks_refuse(socks, socks_reply_for(error));
	else
		socks_splice(socks, true);
}

/* Whatever is wrong with an exit, the destination has refused nothing. */
static void exit_answered(struct socks *socks, int error __always_unused)
{
	u8 first;

	if (recv(socks->far, &first, sizeof(first), MSG_PEEK) > 0)
		socks_splice(socks, false);
	else
		socks_refuse(socks, SOCKS_NO_NETWORK);
}

static void exit_connected(struct socks *socks, int error)
{
	socks->connected = exit_answered;
	if (error ||
	    send(socks->far, socks->message, socks->len, MSG_NOSIGNAL) != (ssize_t)socks->len)
		socks_refuse(socks, SOCKS_NO_NETWORK);
	else
		socks_await_answer(socks);
}

static void on_outcome(void *data, const struct outcome *outcome)
{
	struct socks *socks = data;
	bool exit = socks->connected == exit_connected;
	struct sockaddr_hornet address = hornet_address(outcome->identity,
							exit ? EXIT_PORT : socks->target.port);

	if (outcome->error == ENOENT)
		socks_refuse(socks, exit ? SOCKS_NOT_ALLOWED : SOCKS_NO_HOST);
	else if (outcome->error)
		socks_refuse(socks, SOCKS_FAILURE);
	else
		socks_connect(socks, open_socket(forwarder.family, SOCK_STREAM), &address,
			      sizeof(address), CONNECT_MS);
}

void socks_client_start(struct socks *socks)
{
	const struct socks_target *target = &socks->target;
	const char *anon = dns_anon_name(target->name);
	struct errand errand = { .kind = anon ? MESSAGE_NAME : MESSAGE_EXIT, .wish.circuit = true };
	struct dns_question question = { .type = ns_t_a };

	snprintf(question.name, sizeof(question.name), "%s", target->name);
	if (anon ? snprintf(errand.name, sizeof(errand.name), "%s", anon) >=
		   (int)sizeof(errand.name) : *target->name && dns_is_private(&question)) {
		socks_refuse(socks, SOCKS_NO_HOST);
		return;
	}
	memcpy(errand.wish.seed, seed_for(socks->login), EXIT_SEED_LEN);
	errand.wish.to.protocol = IPPROTO_TCP;
	errand.wish.to.port = htobe16(target->port);
	if (!*target->name)
		errand.wish.to = endpoint_destination(&target->address, IPPROTO_TCP);

	socks->connected = anon ? service_connected : exit_connected;
	socks->call = (struct errand_call) { .done = on_outcome, .data = socks };
	if (!errand_start(&socks->call, &errand))
		socks_refuse(socks, SOCKS_FAILURE);
}
