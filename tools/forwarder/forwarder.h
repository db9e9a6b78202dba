/* SPDX-License-Identifier: GPL-2.0 */
/*
 * hornetd's child for what strangers and local programs send: hidden services'
 * ports, SOCKS and DNS. It has no key, opens no file, and has one thread.
 */
#ifndef HORNET_FORWARDER_H
#define HORNET_FORWARDER_H

#include <sys/queue.h>
#include <unistd.h>

#include "common/acceptor.h"
#include "common/stream.h"
#include "dns.h"
#include "messages.h"

#define FORWARDER_CHANNEL	(STDERR_FILENO + 1)
#define FORWARDER_INSIDE	(STDERR_FILENO + 2)
#define BACKLOG			256

extern struct forwarder {
	struct event_base *base;
	int family;
	bool has_inside;
	struct forwarder_settings settings;
} forwarder;

/* A question to hornetd. Its owner keeps it until done() or errand_cancel(). */
struct errand_call {
	LIST_ENTRY(errand_call) entry;
	u32 id;			/* zero unless it is running */
	void (*done)(void *data, const struct outcome *outcome);
	void *data;
};

/* process.c */
bool errand_start(struct errand_call *call, struct errand *errand);
void errand_cancel(struct errand_call *call);
struct sockaddr_hornet hornet_address(const u8 *identity, u16 port);
/* These take a non-blocking socket, and return an errno after which it is closed. */
int bind_to(int fd, const void *address, socklen_t size);
int listen_with(struct acceptor *acceptor, int fd, const void *address, socklen_t size);
struct acceptor acceptor_for(unsigned int limit, void (*accepted)(struct acceptor *, int),
			     void *data);

static inline int open_socket(int family, int type)
{
	return socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* inside.c. A socket in the private namespace, or -1 with errno. */
int inside_socket(int family, int type);

/* Each of these is called every second, to open what is missing and say what is wrong. */
void ports_tick(struct error *trouble);
void resolver_tick(struct error *trouble);
void socks_tick(struct error *trouble);
void exit_dns_tick(struct error *trouble);

/* ports.c */
void ports_set(const struct forwarding *list, unsigned int count);

/* upstream.c. An exit's question to its name server. @answer is NULL after a failure. */
typedef void upstream_done(void *data, u8 *answer, size_t len);
/* It is gone when @done is called. */
struct upstream *upstream_start(const struct dns_question *question, upstream_done *done,
				void *data);
void upstream_cancel(struct upstream *upstream);

#endif
