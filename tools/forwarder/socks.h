/* SPDX-License-Identifier: GPL-2.0 */
/* A SOCKS connection, until it is spliced: a local program's, or a client's at this exit. */
#ifndef HORNET_FORWARDER_SOCKS_H
#define HORNET_FORWARDER_SOCKS_H

#include "forwarder.h"
#include "socks_wire.h"

#define SOCKS_CANDIDATES_MAX	4

struct socks {
	struct acceptor *acceptor;
	int caller, far;
	struct event *event, *deadline;
	enum socks_stage stage;
	size_t len;
	u8 message[SOCKS_MESSAGE_MAX];
	struct socks_target target;
	void (*connected)(struct socks *socks, int error);

	/* At a client */
	u8 login[crypto_generichash_BYTES];
	struct errand_call call;

	/* At an exit */
	struct upstream *upstream;
	ns_type looked_up;
	unsigned int count, tried;
	union endpoint candidates[SOCKS_CANDIDATES_MAX];
	enum socks_reply failure;
};

/* socks.c. Each of these passes @socks on, or ends it. */
void socks_refuse(struct socks *socks, enum socks_reply reply);
/* Connect @fd, which may be -1 with errno. socks->connected() follows. */
void socks_connect(struct socks *socks, int fd, const void *address, socklen_t size, s64 ms);
/* Call socks->connected() again once the far end has said something. */
void socks_await_answer(struct socks *socks);
/* Join the two ends, after saying so unless the far one will. */
void socks_splice(struct socks *socks, bool reply);
enum socks_reply socks_reply_for(int error);

/* socks_client.c and socks_exit.c. The request has been read. */
void socks_client_start(struct socks *socks);
void socks_exit_start(struct socks *socks);

#endif
