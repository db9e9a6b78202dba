// SPDX-License-Identifier: GPL-2.0
/* The two SOCKS listeners, and the talk with their callers. An exit's start at the request. */
#include "common/splice.h"
#include "socks.h"

#define LOCAL_MAX	1024
#define EXIT_MAX	4096
#define DEADLINE_MS	60000
/* To say what it wants. */
#define REQUEST_MS	15000

static struct acceptor local = { .fd = -1 }, exiting = { .fd = -1 };

static void socks_free(struct socks *socks)
{
	errand_cancel(&socks->call);
	upstream_cancel(socks->upstream);
	if (socks->event)
		event_free(socks->event);
	if (socks->deadline)
		event_free(socks->deadline);
	explicit_bzero(socks, sizeof(*socks));
	free(socks);
}

static void hang_up(struct socks *socks)
{
	struct acceptor *acceptor = socks->acceptor;
	int caller = socks->caller, far = socks->far;
	u8 unread[4096];

	socks_free(socks);
	/* With data left unread, closing would reset the connection, and lose the reply. */
	recv(caller, unread, sizeof(unread), 0);
	close(caller);
	if (far >= 0)
		close(far);
	acceptor_release(acceptor);
}

/* The address that it is bound to would tell the program nothing of use. */
static void send_reply(struct socks *socks, enum socks_reply reply)
{
	const u8 message[10] = { SOCKS_VERSION, reply, 0, 1 };

	send(socks->caller, message, sizeof(message), MSG_NOSIGNAL);
}

void socks_refuse(struct socks *socks, enum socks_reply reply)
{
	send_reply(socks, reply);
	hang_up(socks);
}

enum socks_reply socks_reply_for(int error)
{
	switch (error) {
	case ECONNREFUSED:
		return SOCKS_REFUSED;
	case ENETDOWN:
	case ENETUNREACH:
		return SOCKS_NO_NETWORK;
	case EHOSTUNREACH:
		return SOCKS_NO_HOST;
	case ETIMEDOUT:
		return SOCKS_TIMED_OUT;
	default:
		return SOCKS_FAILURE;
	}
}

static void spliced(const struct splice_result *result __always_unused, void *data)
{
	acceptor_release(data);
}

void socks_splice(struct socks *socks, bool reply)
{
	struct acceptor *acceptor = socks->acceptor;
	int caller = socks->caller, far = socks->far;

	if (reply)
		send_reply(socks, SOCKS_SUCCESS);
	socks_free(socks);
	if (splice_start(forwarder.base, caller, far, spliced, acceptor))
		acceptor_release(acceptor);
}

/* An error that follows an answer is left for the splice. */
static void on_connected(evutil_socket_t fd, short what, void *data)
{
	struct socks *socks = data;
	int error = what & EV_WRITE ? stream_error(fd) : 0;

	socks->connected(socks, what & EV_TIMEOUT ? ETIMEDOUT : error);
}

void socks_connect(struct socks *socks, int fd, const void *address, socklen_t size, s64 ms)
{
	int error = fd < 0 || connect(fd, address, size) ? errno : 0;

	if (socks->far >= 0)
		close(socks->far);
	socks->far = fd;
	if (error && error != EINPROGRESS) {
		socks->connected(socks, error);
		return;
	}
	event_assign(socks->event, forwarder.base, fd, EV_WRITE, on_connected, socks);
	timer_start(socks->event, ms);
}

void socks_await_answer(struct socks *socks)
{
	event_assign(socks->event, forwarder.base, socks->far, EV_READ, on_connected, socks);
	timer_start(socks->event, DEADLINE_MS);
}

static void take_request(struct socks *socks)
{
	enum socks_reply reply = socks_parse_request(&socks->target, socks->message);

	event_del(socks->event);
	timer_start(socks->deadline, DEADLINE_MS);
	if (reply)
		socks_refuse(socks, reply);
	else if (socks->acceptor == &local)
		socks_client_start(socks);
	else
		socks_exit_start(socks);
}

/* False if there is no way to go on. */
static bool take_opening(struct socks *socks)
{
	u8 answer[2] = { SOCKS_LOGIN_VERSION, 0 };

	if (socks->stage == SOCKS_GREETING) {
		answer[0] = SOCKS_VERSION;
		answer[1] = socks_choose_method(socks->message);
	} else {
		crypto_generichash(socks->login, sizeof(socks->login), socks->message, socks->len,
				   NULL, 0);
	}
	socks->stage = answer[1] == SOCKS_PASSWORD ? SOCKS_LOGIN : SOCKS_REQUEST;
	socks->len = 0;
	return send(socks->caller, answer, sizeof(answer), MSG_NOSIGNAL) == sizeof(answer) &&
	       answer[1] != SOCKS_NO_METHOD;
}

static void on_readable(evutil_socket_t fd, short what __always_unused, void *data)
{
	struct socks *socks = data;
	size_t wanted;

	while ((wanted = socks_length(socks->stage, socks->message, socks->len)) > socks->len) {
		ssize_t got = recv(fd, socks->message + socks->len, wanted - socks->len, 0);

		if (got < 0 && errno == EAGAIN)
			return;
		if (got <= 0)
			break;
		socks->len += got;
	}
	if (!wanted || wanted != socks->len || (socks->stage != SOCKS_REQUEST && !take_opening(socks)))
		hang_up(socks);
	else if (socks->len)
		take_request(socks);
}

static void on_deadline(evutil_socket_t fd __always_unused, short what __always_unused, void *data)
{
	struct socks *socks = data;

	if (socks->stage == SOCKS_REQUEST)
		send_reply(socks, SOCKS_TIMED_OUT);
	hang_up(socks);
}

static void accepted(struct acceptor *acceptor, int fd)
{
	struct socks *socks = malloc(sizeof(*socks));

	if (!socks) {
		close(fd);
		acceptor_release(acceptor);
		return;
	}
	*socks = (struct socks) {
		.acceptor = acceptor, .caller = fd, .far = -1,
		.stage = acceptor == &local ? SOCKS_GREETING : SOCKS_REQUEST,
		.event = event_new(forwarder.base, fd, EV_READ | EV_PERSIST, on_readable, socks),
		.deadline = evtimer_new(forwarder.base, on_deadline, socks),
	};
	if (!socks->event || !socks->deadline || event_add(socks->event, NULL))
		hang_up(socks);
	else
		timer_start(socks->deadline, REQUEST_MS);
}

static int start(struct acceptor *acceptor, unsigned int limit, const void *address, socklen_t size)
{
	if (!acceptor->limit)
		*acceptor = acceptor_for(limit, accepted, NULL);
	if (acceptor->fd >= 0)
		return 0;
	return listen_with(acceptor,
			   open_socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM),
			   address, size);
}

void socks_tick(struct error *trouble)
{
	struct sockaddr_hornet any = hornet_address(NULL, EXIT_PORT);
	const union endpoint *wanted = &forwarder.settings.socks;
	static struct text bound;
	struct text name = {};
	int error = 0;

	if (wanted->any.sa_family)
		name = endpoint_text(wanted);
	if (strcmp(name.s, bound.s) != 0)
		acceptor_stop(&local);
	bound = name;
	if (*name.s)
		error = start(&local, LOCAL_MAX, wanted, endpoint_size(wanted));
	if (error)
		error_format(trouble, "cannot serve SOCKS on %s: %s; set another \"socks\"", name.s,
			     strerror(error));

	if (!policy_is_offered(&forwarder.settings.exit)) {
		acceptor_stop(&exiting);
		return;
	}
	error = start(&exiting, EXIT_MAX, &any, sizeof(any));
	if (error)
		error_format(trouble, "cannot serve the exit's port %u: %s", EXIT_PORT,
			     strerror(error));
}
