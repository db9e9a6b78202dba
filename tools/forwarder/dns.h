/* SPDX-License-Identifier: GPL-2.0 */
/* DNS messages. Answers of every type are passed on whole, which libevent's resolver cannot do. */
#ifndef HORNET_FORWARDER_DNS_H
#define HORNET_FORWARDER_DNS_H

#include <arpa/nameser.h>

#include "common/gateway.h"

struct evbuffer;

/* A question with one address after it fits as well. */
#define DNS_SHORT_MAX	NS_PACKETSZ
#define DNS_ANSWER_MAX	16384

struct dns_question {
	u16 id, type, class;
	char name[NS_MAXDNAME];		/* without the last dot */
};

/* Of a query or, with @answer, of an answer. There must be just one. */
bool dns_parse(struct dns_question *question, const u8 *message, size_t len, bool answer);
bool dns_answers(const struct dns_question *question, const u8 *message, size_t len);
/* These return the length. A query keeps nothing of the asker's but the question. */
size_t dns_write_query(const struct dns_question *question, u8 message[DNS_SHORT_MAX]);
/* With a record of the question's type, unless @len is zero. */
size_t dns_write_answer(const struct dns_question *question, ns_rcode code, const void *address,
			size_t len, u8 message[DNS_SHORT_MAX]);
size_t dns_write_truncated(const struct dns_question *question, u8 message[DNS_SHORT_MAX]);
bool dns_is_truncated(const u8 *message);

/* Visit its A and AAAA records until @visit gives false. False then, and if it is malformed. */
bool dns_each_address(const u8 *message, size_t len,
		      bool (*visit)(const union endpoint *address, ns_sect section, void *data),
		      void *data);

/* Over TCP. The first gives a length once a whole message is there, and takes only that. */
size_t dns_take_frame(struct evbuffer *input, u8 *message, size_t size, bool *too_long);
void dns_add_frame(struct evbuffer *output, const u8 *message, size_t len);

/* The last two labels of a name that ends in .anon, or NULL. */
const char *dns_anon_name(const char *name);
/* Whether a question could only tell the Internet about the asker's own surroundings. */
bool dns_is_private(const struct dns_question *question);

#endif
