// SPDX-License-Identifier: GPL-2.0
/* Answers the DNS questions that clients send to this exit. */
#include "forwarder.h"

#define QUESTIONS_MAX		1024
#define QUESTIONS_PER_CLIENT	64

struct asked {
	LIST_ENTRY(asked) entry;
	struct sockaddr_hornet client;
	struct dns_question question;
};

static LIST_HEAD(, asked) questions;
static struct event *readable;

static void reply(const struct sockaddr_hornet *client, const u8 *message, size_t len)
{
	if (readable)
		sendto(event_get_fd(readable), message, len, 0, (const void *)client,
		       sizeof(*client));
}

static void refuse(const struct asked *asked, ns_rcode code)
{
	u8 message[DNS_SHORT_MAX];

	reply(&asked->client, message, dns_write_answer(&asked->question, code, NULL, 0, message));
}

static bool may_show(const union endpoint *address, ns_sect section __always_unused,
		     void *data __always_unused)
{
	struct hornet_destination to = endpoint_destination(address, 0);

	return !policy_hides(&forwarder.settings.exit, &to);
}

static void on_answer(void *data, u8 *answer, size_t len)
{
	struct asked *asked = data;

	if (!answer) {
		refuse(asked, ns_r_servfail);
	} else if (!dns_each_address(answer, len, may_show, NULL)) {
		refuse(asked, ns_r_refused);
	} else {
		memcpy(answer, &(__be16){ htobe16(asked->question.id) }, sizeof(__be16));
		reply(&asked->client, answer, len);
	}
	LIST_REMOVE(asked, entry);
	free(asked);
}

static ns_rcode start(const struct asked *wanted)
{
	const struct dns_question *question = &wanted->question;
	unsigned int total = 0, own = 0;
	struct asked *asked;

	/* The other classes describe the server, and these types copy its zones. */
	if (question->class != ns_c_in || question->type == ns_t_axfr || question->type == ns_t_ixfr)
		return ns_r_refused;
	if (dns_is_private(question))
		return ns_r_nxdomain;
	LIST_FOREACH(asked, &questions, entry) {
		total++;
		own += !memcmp(&asked->client, &wanted->client, sizeof(asked->client));
	}
	asked = total < QUESTIONS_MAX && own < QUESTIONS_PER_CLIENT ? malloc(sizeof(*asked)) : NULL;
	if (!asked || !upstream_start(question, on_answer, asked)) {
		free(asked);
		return ns_r_servfail;
	}
	*asked = *wanted;
	LIST_INSERT_HEAD(&questions, asked, entry);
	return ns_r_noerror;
}

static void stop(void)
{
	int fd = event_get_fd(readable);

	event_free(readable);
	readable = NULL;
	close(fd);
}

static void on_readable(evutil_socket_t fd, short what __always_unused, void *data __always_unused)
{
	struct asked asked = {};
	socklen_t size = sizeof(asked.client);
	u8 query[DNS_SHORT_MAX];
	ssize_t len = recvfrom(fd, query, sizeof(query), 0, (struct sockaddr *)&asked.client, &size);
	ns_rcode code;

	if (len < 0 && errno == ENETDOWN)
		stop();
	if (len < 0 || !dns_parse(&asked.question, query, len, false))
		return;
	code = start(&asked);
	if (code)
		refuse(&asked, code);
}

void exit_dns_tick(struct error *trouble)
{
	struct sockaddr_hornet address = hornet_address(NULL, EXIT_PORT);
	bool wanted = policy_is_offered(&forwarder.settings.exit);
	int fd, error;

	if (readable && !wanted)
		stop();
	if (readable || !wanted)
		return;
	fd = open_socket(forwarder.family, SOCK_DGRAM);
	error = bind_to(fd, &address, sizeof(address));
	if (error) {
		error_format(trouble, "cannot serve the exit's port %u: %s", EXIT_PORT,
			     strerror(error));
		return;
	}
	readable = event_new(forwarder.base, fd, EV_READ | EV_PERSIST, on_readable, NULL);
	if (!readable)
		close(fd);
	else if (event_add(readable, NULL))
		stop();
}
