// SPDX-License-Identifier: GPL-2.0
/* A device's DNS queries: .anon names go to hornetd, and the rest to an exit. */
#include <stdio.h>

#include "resolver.h"

#define QUERIES_MAX		1024
#define QUERIES_PER_DEVICE	64
#define QUERY_MS		20000
/* Each tick until then, a query that has gone to an exit is sent again. */
#define RESEND_MS		3000
#define LINES_MAX		256
#define LINE_IDLE_MS		120000

/* Each device has a socket, and so a session, of its own. */
struct line {
	TAILQ_ENTRY(line) entry;
	u32 device;
	struct event *readable;
	s64 used_ms;
};

struct query {
	LIST_ENTRY(query) entry;
	struct origin origin;
	struct dns_question question;
	u16 own_id;		/* the asker's may show its software */
	unsigned int rank;	/* how many others its device had when it came */
	s64 began_ms, sent_ms;
	struct errand_call call;
	struct sockaddr_hornet exit;
};

static LIST_HEAD(, query) queries;
/* Least recently used first. */
static TAILQ_HEAD(, line) lines = TAILQ_HEAD_INITIALIZER(lines);

static void query_free(struct query *query)
{
	errand_cancel(&query->call);
	LIST_REMOVE(query, entry);
	free(query);
}

static void reply(const struct origin *origin, const struct dns_question *question, ns_rcode code,
		  const void *address, size_t len)
{
	u8 message[DNS_SHORT_MAX];

	origin->reply(origin, question, message,
		      dns_write_answer(question, code, address, len, message));
}

static void finish(struct query *query, ns_rcode code, const void *address, size_t len)
{
	reply(&query->origin, &query->question, code, address, len);
	query_free(query);
}

static void on_name(void *data, const struct outcome *outcome)
{
	struct query *query = data;

	if (outcome->error)
		finish(query, outcome->error == ENOENT ? ns_r_nxdomain : ns_r_servfail, NULL, 0);
	else if (query->question.type == ns_t_a)
		finish(query, ns_r_noerror, &outcome->address4, sizeof(outcome->address4));
	else if (query->question.type == ns_t_aaaa)
		finish(query, ns_r_noerror, &outcome->address6, sizeof(outcome->address6));
	else
		finish(query, ns_r_noerror, NULL, 0);
}

static struct dns_question as_sent(const struct query *query)
{
	struct dns_question question = query->question;

	question.id = query->own_id;
	return question;
}

static void line_close(struct line *line)
{
	int fd = event_get_fd(line->readable);

	TAILQ_REMOVE(&lines, line, entry);
	event_free(line->readable);
	close(fd);
	free(line);
}

/* Or an exit could send a program to the client's own host, or to a service of its choice. */
static bool is_elsewhere(const union endpoint *address, ns_sect section __always_unused,
			 void *data __always_unused)
{
	struct hornet_destination to = endpoint_destination(address, 0);

	return hornet_destination_routable(&to, true);
}

static void pass_answer(struct query *query, u8 *answer, size_t len)
{
	if (!dns_each_address(answer, len, is_elsewhere, NULL)) {
		finish(query, ns_r_refused, NULL, 0);
		return;
	}
	memcpy(answer, &(__be16){ htobe16(query->question.id) }, sizeof(__be16));
	query->origin.reply(&query->origin, &query->question, answer, len);
	query_free(query);
}

static void on_line(evutil_socket_t fd, short what __always_unused, void *data)
{
	static u8 answer[DNS_ANSWER_MAX];
	struct sockaddr_hornet from = {};
	socklen_t size = sizeof(from);
	ssize_t len = recvfrom(fd, answer, sizeof(answer), 0, (struct sockaddr *)&from, &size);
	struct line *line = data;
	struct query *query, *next;

	if (len < 0 && errno == EAGAIN)
		return;
	for (query = LIST_FIRST(&queries); query; query = next) {
		struct dns_question sent = as_sent(query);

		next = LIST_NEXT(query, entry);
		if (query->origin.device != line->device || !query->sent_ms)
			continue;
		if (len < 0) {
			finish(query, ns_r_servfail, NULL, 0);
		} else if (!memcmp(&from, &query->exit, sizeof(from)) &&
			   dns_answers(&sent, answer, len)) {
			pass_answer(query, answer, len);
			return;
		}
	}
	if (len < 0)
		line_close(line);
}

static struct line *line_open(u32 device)
{
	struct line *line = calloc(1, sizeof(*line));
	int fd = open_socket(forwarder.family, SOCK_DGRAM);

	if (line && fd >= 0)
		line->readable = event_new(forwarder.base, fd, EV_READ | EV_PERSIST, on_line, line);
	if (!line || !line->readable) {
		if (fd >= 0)
			close(fd);
		free(line);
		return NULL;
	}
	line->device = device;
	event_add(line->readable, NULL);
	return line;
}

static struct line *line_for(u32 device)
{
	unsigned int count = 0;
	struct line *line;

	TAILQ_FOREACH(line, &lines, entry) {
		if (line->device == device)
			break;
		count++;
	}
	if (line) {
		TAILQ_REMOVE(&lines, line, entry);
	} else {
		if (count == LINES_MAX)
			line_close(TAILQ_FIRST(&lines));
		line = line_open(device);
	}
	if (line) {
		line->used_ms = monotonic_ms();
		TAILQ_INSERT_TAIL(&lines, line, entry);
	}
	return line;
}

static void send_query(struct query *query)
{
	struct dns_question sent = as_sent(query);
	struct line *line = line_for(query->origin.device);
	u8 message[DNS_SHORT_MAX];

	query->sent_ms = monotonic_ms();
	if (!line || sendto(event_get_fd(line->readable), message, dns_write_query(&sent, message), 0,
			    (struct sockaddr *)&query->exit, sizeof(query->exit)) < 0)
		finish(query, ns_r_servfail, NULL, 0);
}

static void on_exit_chosen(void *data, const struct outcome *outcome)
{
	struct query *query = data;

	query->exit = hornet_address(outcome->identity, EXIT_PORT);
	if (outcome->error)
		finish(query, ns_r_servfail, NULL, 0);
	else
		send_query(query);
}

static ns_rcode start(const struct origin *origin, const struct dns_question *question)
{
	const char *anon = dns_anon_name(question->name);
	struct errand errand = {
		.kind = anon ? MESSAGE_NAME : MESSAGE_EXIT, .device = origin->device,
	};
	struct query *query, *greediest = NULL;
	unsigned int total = 0, own = 0;

	if (question->class != ns_c_in)
		return ns_r_refused;
	if (anon ? snprintf(errand.name, sizeof(errand.name), "%s", anon) >=
		   (int)sizeof(errand.name) : dns_is_private(question))
		return ns_r_nxdomain;
	LIST_FOREACH(query, &queries, entry) {
		total++;
		own += query->origin.device == origin->device;
		if (!greediest || query->rank > greediest->rank)
			greediest = query;
	}
	/* So that a user with many devices cannot take every place. */
	if (total == QUERIES_MAX && greediest->rank > own) {
		finish(greediest, ns_r_servfail, NULL, 0);
		total--;
	}
	query = total < QUERIES_MAX && own < QUERIES_PER_DEVICE ? malloc(sizeof(*query)) : NULL;
	if (!query)
		return ns_r_servfail;
	*query = (struct query) {
		.origin = *origin, .question = *question, .own_id = randombytes_random(),
		.rank = own, .began_ms = monotonic_ms(),
		.call = { .done = anon ? on_name : on_exit_chosen, .data = query },
	};
	LIST_INSERT_HEAD(&queries, query, entry);
	if (errand_start(&query->call, &errand))
		return ns_r_noerror;
	query_free(query);
	return ns_r_servfail;
}

void query_start(const struct origin *origin, const struct dns_question *question)
{
	ns_rcode code = start(origin, question);

	if (code)
		reply(origin, question, code, NULL, 0);
}

void queries_cancel(const struct connection *connection)
{
	struct query *query, *next;

	for (query = LIST_FIRST(&queries); query; query = next) {
		next = LIST_NEXT(query, entry);
		if (query->origin.connection == connection)
			query_free(query);
	}
}

void queries_tick(void)
{
	s64 now = monotonic_ms();
	struct query *query, *next;
	struct line *line, *later;

	for (query = LIST_FIRST(&queries); query; query = next) {
		next = LIST_NEXT(query, entry);
		if (now - query->began_ms >= QUERY_MS)
			finish(query, ns_r_servfail, NULL, 0);
		else if (query->sent_ms && now - query->sent_ms >= RESEND_MS)
			send_query(query);
	}
	for (line = TAILQ_FIRST(&lines); line; line = later) {
		later = TAILQ_NEXT(line, entry);
		if (now - line->used_ms >= LINE_IDLE_MS)
			line_close(line);
	}
}
