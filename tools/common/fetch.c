// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <unistd.h>

#include "fetch.h"
#include "stream.h"

#define HEAD_MAX		2048
#define REFUSAL_MAX		512
#define CHUNK			65536

/* A stream's connect() fails by itself before its limit. */
#define TCP_CONNECT_MS		5000
#define STREAM_CONNECT_MS	40000
#define IDLE_MS			15000
#define DEADLINE_MS		(10 * MINUTE * 1000)
/* After IDLE_MS, an answer must keep up with this. A liar could send it byte by byte. */
#define BYTES_PER_MS_MIN	2
/* An authority that asks for more work is given it this often. */
#define WORK_TRIES		3

struct fetch {
	const struct asker *asker;
	struct seat seat;
	struct question question;
	struct bytes body, request, answer;
	fetch_done *done;
	void *data;

	struct event *event;
	int fd;
	unsigned int endpoint, tries, bits;
	size_t sent;
	s64 asked_ms;
	u8 digest[DIGEST_LEN];
	struct work_stamp stamp;
	struct answer_key key;
};

static void begin(evutil_socket_t fd, short what, void *data);

void question_set_path(struct question *question, const char *path, const u8 *key, size_t len)
{
	snprintf(question->path, sizeof(question->path), "%s%s%s", path, key ? "/" : "",
		 key ? hex_text(key, len).s : "");
}

static void hang_up(struct fetch *fetch)
{
	event_del(fetch->event);
	if (fetch->fd >= 0)
		close(fetch->fd);
	fetch->fd = -1;
}

void fetch_cancel(struct fetch *fetch)
{
	if (!fetch)
		return;
	if (fetch->event) {
		hang_up(fetch);
		event_free(fetch->event);
	}
	bytes_free(&fetch->body);
	bytes_free(&fetch->request);
	bytes_free(&fetch->answer);
	explicit_bzero(fetch, sizeof(*fetch));
	free(fetch);
}

size_t fetch_received(const struct fetch *fetch)
{
	return fetch->answer.len;
}

static void finish(struct fetch *fetch, struct reply *reply)
{
	struct bytes answer = fetch->answer;
	fetch_done *done = fetch->done;
	void *data = fetch->data;

	if (!reply_ok(reply))
		error_prefix(&reply->err, "%s", seat_text(&fetch->seat).s);
	fetch->answer = (struct bytes) {};
	fetch_cancel(fetch);
	done(reply, data);
	bytes_free(&answer);
}

static void fail(struct fetch *fetch, int code, const char *cause)
{
	struct reply reply = { .status = -code };

	error_format(&reply.err, "%s", cause ?: strerror(code));
	finish(fetch, &reply);
}

static void await(struct fetch *fetch, short what, event_callback_fn callback, s64 ms)
{
	event_del(fetch->event);
	event_assign(fetch->event, fetch->asker->base, what ? fetch->fd : -1, what, callback,
		     fetch);
	timer_start(fetch->event, ms);
}

static bool header_number(const char *head, const char *name, s64 max, s64 *value)
{
	const char *at = strcasestr(head, name);
	char digits[16];

	*value = 0;
	if (!at)
		return true;
	at += strlen(name);
	snprintf(digits, sizeof(digits), "%.*s", (int)strcspn(at, "\r"), at);
	return parse_number(digits, 0, max, value);
}

int reply_head_parse(struct reply_head *head, const u8 *bytes, size_t len)
{
	const u8 *end = len ? memmem(bytes, MIN(len, HEAD_MAX), "\r\n\r\n", 4) : NULL;
	char text[HEAD_MAX] = "", code[4] = "";
	s64 status, body_len, bits;

	if (!end)
		return len < HEAD_MAX ? 0 : -EPROTO;
	memcpy(text, bytes, end - bytes);
	memcpy(code, text + strlen("HTTP/1.1 "), 3);
	if (strncmp(text, "HTTP/1.", strlen("HTTP/1.")) != 0 ||
	    !parse_number(code, 200, 599, &status) ||
	    !header_number(text, "\r\nContent-Length:", INT_MAX, &body_len) ||
	    !header_number(text, "\r\n" HEADER_WORK_BITS ":", WORK_BITS_MAX, &bits))
		return -EPROTO;
	*head = (struct reply_head) { (int)status, end + 4 - bytes, body_len, bits };
	return 1;
}

static bool is_sealed(const struct fetch *fetch)
{
	return fetch->asker->closed && !fetch->question.anonymous;
}

static void conclude(struct fetch *fetch, const struct reply_head *head)
{
	struct reply reply = {
		.status = head->status, .body = fetch->answer.data + head->len,
		.len = head->body_len,
	};

	if (head->status == STATUS_TOO_MANY && head->work_bits && fetch->question.anonymous &&
	    ++fetch->tries < WORK_TRIES) {
		fetch->bits = head->work_bits;
		hang_up(fetch);
		await(fetch, 0, begin, 0);
		return;
	}
	if (reply_ok(&reply) && is_sealed(fetch) &&
	    !answer_open(&reply.body, &reply.len, &fetch->key)) {
		fail(fetch, EBADMSG, "the answer is not the authority's");
		return;
	}
	if (!reply_ok(&reply)) {
		while (reply.len && reply.body[reply.len - 1] == '\n')
			reply.len--;
		/* It ends up in JSON. */
		for (size_t i = 0; i < reply.len; i++)
			if (reply.body[i] > '~')
				reply.body[i] = '?';
		error_format(&reply.err, "%.*s", (int)MIN(reply.len, REFUSAL_MAX), reply.body);
	}
	finish(fetch, &reply);
}

static bool is_late(const struct fetch *fetch)
{
	return monotonic_ms() - fetch->asked_ms >
	       MIN(IDLE_MS + (s64)fetch->answer.len / BYTES_PER_MS_MIN, DEADLINE_MS);
}

static void on_readable(evutil_socket_t fd, short what, void *data)
{
	struct fetch *fetch = data;
	struct bytes *answer = &fetch->answer;
	u8 *room = bytes_grow(answer, CHUNK);
	struct reply_head head;
	ssize_t got;
	int ret;

	if (!room || what & EV_TIMEOUT) {
		fail(fetch, room ? ETIMEDOUT : ENOMEM, NULL);
		return;
	}
	got = recv(fd, room, CHUNK, 0);
	answer->len -= CHUNK - MAX(got, 0);
	if (got < 0 && errno != EAGAIN) {
		fail(fetch, errno, NULL);
		return;
	}
	ret = reply_head_parse(&head, answer->data, answer->len);
	if (ret < 0)
		fail(fetch, EPROTO, "the answer is not HTTP");
	else if (ret && head.body_len > MAX(fetch->question.limit, REFUSAL_MAX) + ANSWER_OVERHEAD)
		fail(fetch, EFBIG, "the answer is too long");
	else if (ret && answer->len >= head.len + head.body_len)
		conclude(fetch, &head);
	else if (!got)
		fail(fetch, ECONNRESET, "the answer is cut short");
	else if (is_late(fetch))
		fail(fetch, ETIMEDOUT, "the answer comes too slowly");
	else
		await(fetch, EV_READ, on_readable, IDLE_MS);
}

static void dial(struct fetch *fetch, int last_error);

static void on_writable(evutil_socket_t fd, short what, void *data)
{
	struct fetch *fetch = data;
	int error = what & EV_TIMEOUT ? ETIMEDOUT : stream_error(fd);
	ssize_t done = 0;

	if (!error) {
		done = send(fd, fetch->request.data + fetch->sent, fetch->request.len - fetch->sent,
			    MSG_NOSIGNAL);
		error = done < 0 && errno != EAGAIN ? errno : 0;
	}
	if (error && fetch->question.anonymous) {
		fail(fetch, error,
		     stream_reason(fd) ? hornet_reason_text(stream_reason(fd)) : NULL);
		return;
	}
	if (error) {
		hang_up(fetch);
		fetch->endpoint++;
		dial(fetch, error);
		return;
	}
	fetch->sent += MAX(done, 0);
	fetch->asked_ms = monotonic_ms();
	if (fetch->sent < fetch->request.len)
		await(fetch, EV_WRITE, on_writable, IDLE_MS);
	else
		await(fetch, EV_READ, on_readable, IDLE_MS);
}

static int connect_to(struct fetch *fetch, const struct sockaddr *address, socklen_t size, s64 ms)
{
	int error;

	fetch->sent = 0;
	fetch->fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fetch->fd >= 0 && (!connect(fetch->fd, address, size) || errno == EINPROGRESS)) {
		await(fetch, EV_WRITE, on_writable, ms);
		return 0;
	}
	error = errno;
	hang_up(fetch);
	return error;
}

/* If no address will do, the report is of one that this host could at least send to. */
static void dial(struct fetch *fetch, int last_error)
{
	union endpoint endpoints[2];

	for (; fetch->endpoint < seat_endpoints(&fetch->seat, endpoints); fetch->endpoint++) {
		const union endpoint *to = &endpoints[fetch->endpoint];
		int error = connect_to(fetch, &to->any, endpoint_size(to), TCP_CONNECT_MS);

		if (!error)
			return;
		last_error = last_error ?: error;
	}
	fail(fetch, last_error ?: EDESTADDRREQ, NULL);
}

static bool compose(struct fetch *fetch, const char *header, const void *value, size_t len)
{
	char hex[2 * sizeof(struct member_proof) + 1], line[sizeof(hex) + 32] = "", head[512];
	bool post = fetch->question.body;
	int head_len;

	if (header)
		snprintf(line, sizeof(line), "%s: %s\r\n", header,
			 sodium_bin2hex(hex, sizeof(hex), value, len));
	head_len = snprintf(head, sizeof(head),
			    "%s %s HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n"
			    "%sContent-Length: %zu\r\n\r\n",
			    post ? "POST" : "GET", fetch->question.path, seat_text(&fetch->seat).s,
			    line, fetch->body.len);
	fetch->request.len = 0;
	fetch->answer.len = 0;
	bytes_add(&fetch->request, head, head_len);
	bytes_add(&fetch->request, fetch->body.data, fetch->body.len);
	return !fetch->request.failed;
}

static void work(evutil_socket_t fd __always_unused, short what __always_unused, void *data)
{
	struct fetch *fetch = data;
	struct sockaddr_hornet address = {
		.shn_family = fetch->asker->family,
		.shn_port = htons(AUTHORITY_PORT),
		.shn_kind = HORNET_ADDR_IDENTITY,
	};
	int error = ENOMEM;

	if (!work_continue(&fetch->stamp, fetch->digest, fetch->bits)) {
		await(fetch, 0, work, 0);
		return;
	}
	memcpy(address.shn_addr, fetch->seat.identity, IDENTITY_LEN);
	if (compose(fetch, HEADER_WORK, &fetch->stamp, sizeof(fetch->stamp)))
		error = connect_to(fetch, (struct sockaddr *)&address, sizeof(address),
				   STREAM_CONNECT_MS);
	if (error)
		fail(fetch, error, NULL);
}

static void begin(evutil_socket_t fd, short what, void *data)
{
	struct fetch *fetch = data;
	const struct question *question = &fetch->question;
	const struct asker *asker = fetch->asker;
	bool shown = asker->member && (question->body || question->identified || asker->closed);
	struct member_proof proof;

	if (question->anonymous) {
		work_begin(&fetch->stamp, time(NULL) + *asker->time_offset);
		work(fd, what, fetch);
	} else if (shown && !access_prove(&proof, &fetch->key, asker->member, fetch->seat.key,
					  fetch->digest)) {
		fail(fetch, EINVAL, "the authority's key is unusable");
	} else if (!compose(fetch, shown ? HEADER_MEMBER : NULL, &proof, sizeof(proof))) {
		fail(fetch, ENOMEM, NULL);
	} else {
		dial(fetch, 0);
	}
}

struct fetch *fetch_start(const struct asker *asker, const struct seat *seat,
			  const struct question *question, fetch_done *done, void *data)
{
	struct fetch *fetch = malloc(sizeof(*fetch));

	if (!fetch)
		return NULL;
	*fetch = (struct fetch) {
		.asker = asker, .seat = *seat, .question = *question, .done = done, .data = data,
		.event = evtimer_new(asker->base, begin, fetch),
		.fd = -1,
		.bits = question->work_bits ?: question->body ? WORK_BITS_WRITE : WORK_BITS_READ,
	};
	bytes_add(&fetch->body, question->body, question->len);
	if (!fetch->event || fetch->body.failed) {
		fetch_cancel(fetch);
		return NULL;
	}
	access_digest(fetch->digest, seat->key, question->path, fetch->body.data, fetch->body.len);
	timer_start(fetch->event, 0);
	return fetch;
}
