/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One HTTP exchange with one authority, over TCP or through HORNET. libevent's
 * own client cannot be given a socket of another family.
 */
#ifndef HORNET_COMMON_FETCH_H
#define HORNET_COMMON_FETCH_H

#include "access.h"
#include "authority.h"
#include "charter.h"
#include "timer.h"

/* Who asks. It outlives its fetches. */
struct asker {
	struct event_base *base;
	const struct keypair *member;	/* shown over TCP, for uploads and in a closed network */
	bool closed;
	int family;			/* of HORNET's sockets */
	const s64 *time_offset;		/* of the node's clock from the system's */
};

struct question {
	char path[160];
	const void *body;	/* with one it is a POST */
	size_t len;
	size_t limit;		/* of the answer */
	bool anonymous;
	unsigned int work_bits;	/* if it takes more than the usual */
	bool identified;	/* even a GET in an open network */
};

/* Set the path to @path, followed by @key in hexadecimal unless that is NULL. */
void question_set_path(struct question *question, const char *path, const u8 *key, size_t len);

/* It lasts as long as the call that is given it. */
struct reply {
	int status;		/* HTTP's, or a negative errno */
	u8 *body;
	size_t len;
	struct error err;	/* unless it succeeded: the cause, or the authority's words */
};

static inline bool reply_ok(const struct reply *reply)
{
	return reply->status >= 200 && reply->status < 300;
}

/* The fetch is already gone when this is called. */
typedef void fetch_done(const struct reply *reply, void *data);

/* It keeps no pointer to @seat or @question, and never calls @done before it returns. */
struct fetch *fetch_start(const struct asker *asker, const struct seat *seat,
			  const struct question *question, fetch_done *done, void *data);
void fetch_cancel(struct fetch *fetch);
size_t fetch_received(const struct fetch *fetch);

struct reply_head {
	int status;
	size_t len, body_len;
	unsigned int work_bits;
};

/* 1 if @bytes start with the whole head of an answer, 0 if more may come, or -EPROTO. */
int reply_head_parse(struct reply_head *head, const u8 *bytes, size_t len);

#endif
