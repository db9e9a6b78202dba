// SPDX-License-Identifier: GPL-2.0
/*
 * Takes callers over TCP and through HORNET, and forwards each to the HTTP
 * server's Unix socket. libevent's server cannot accept on a HORNET socket, and
 * limits neither the number of connections nor their age.
 */
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/splice.h"
#include "common/stream.h"
#include "dir.h"

/* Of each kind. Past it the oldest is sent away, which takes a moment. */
#define CALLERS_MAX		256
#define CALLERS_LEAVING		64
#define CALLERS_PER_BLOCK	32

/* An address block may make 20 requests a second, and 200 at once. */
#define REQUEST_COST_MS		50
#define CREDIT_MS		10000

#define REQUEST_MS		10000
#define ANONYMOUS_REQUEST_MS	20000
#define READING_BYTES_PER_MS	16

#define REFUSAL_TEXT		"too many requests from this address block; try later\n"

struct block block_of(const union endpoint *endpoint)
{
	bool v4 = endpoint->any.sa_family == AF_INET;
	struct block block = { .len = v4 ? 3 : 6 };

	memcpy(block.bytes, v4 ? (const void *)&endpoint->v4.sin_addr : &endpoint->v6.sin6_addr,
	       block.len);
	return block;
}

static s64 *bucket_of(struct caller *caller)
{
	struct porter *porter = &caller->dir->porter;
	struct block block = block_of(&caller->address);
	u64 hash;

	crypto_shorthash((u8 *)&hash, (const u8 *)&block, sizeof(block), porter->key);
	return &porter->paid_until_ms[hash % BUCKETS];
}

/* Other authorities are exempt, or whoever shared a block with one could stop the votes. */
static bool is_limited(const struct caller *caller)
{
	return !caller->anonymous && !caller->colleague;
}

void porter_charge(struct caller *caller, unsigned int requests)
{
	s64 *bucket = is_limited(caller) ? bucket_of(caller) : NULL;

	if (bucket)
		*bucket = MAX(*bucket, monotonic_ms()) + (s64)requests * REQUEST_COST_MS;
}

void porter_await_reading(struct caller *caller, size_t len)
{
	timer_start(caller->deadline, ANONYMOUS_REQUEST_MS + (s64)len / READING_BYTES_PER_MS);
}

struct caller *porter_find(struct dir *dir, int server_side)
{
	struct sockaddr_un name = {};
	socklen_t size = sizeof(name);
	struct caller *caller;

	if (getpeername(server_side, (struct sockaddr *)&name, &size))
		return NULL;
	TAILQ_FOREACH(caller, &dir->porter.callers, entry)
		if (!memcmp(&caller->name, &name, sizeof(name)))
			return caller;
	return NULL;
}

/* The splice sees both ends close, and then reports. */
static void dismiss(struct caller *caller)
{
	caller->dismissed = true;
	stream_reset_on_close(caller->fd, true);
	shutdown(caller->fd, SHUT_RDWR);
	shutdown(caller->inner, SHUT_RDWR);
}

static void on_deadline(evutil_socket_t fd __always_unused, short what __always_unused, void *data)
{
	dismiss(data);
}

static void forget(const struct splice_result *result __always_unused, void *data)
{
	struct caller *caller = data;

	TAILQ_REMOVE(&caller->dir->porter.callers, caller, entry);
	acceptor_release(caller->acceptor);
	if (caller->deadline)
		event_free(caller->deadline);
	free(caller);
}

static void identify(struct caller *caller)
{
	const struct charter *charter = &caller->dir->charter;
	union endpoint *address = &caller->address, endpoints[2];
	socklen_t size = sizeof(*address);

	getpeername(caller->fd, &address->any, &size);
	if (address->any.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr))
		*address = (union endpoint) { .v4 = {
			.sin_family = AF_INET,
			.sin_addr.s_addr = address->v6.sin6_addr.s6_addr32[3],
		} };
	for (unsigned int i = 0; i < charter->seat_count; i++) {
		endpoint_set_port(address, be16toh(charter->seats[i].port));
		for (unsigned int j = seat_endpoints(&charter->seats[i], endpoints); j--;)
			caller->colleague |= !memcmp(address, &endpoints[j],
						     endpoint_size(address));
	}
}

static bool make_room(struct caller *caller)
{
	struct block block = block_of(&caller->address);
	struct caller *other, *oldest = NULL;
	unsigned int total = 0, near = 0;

	TAILQ_FOREACH(other, &caller->dir->porter.callers, entry) {
		struct block theirs = block_of(&other->address);

		if (other == caller || other->anonymous != caller->anonymous || other->dismissed)
			continue;
		total++;
		near += other->colleague == caller->colleague &&
			!memcmp(&block, &theirs, sizeof(block));
		if (!oldest && !other->colleague)
			oldest = other;
	}
	if ((!caller->anonymous && near >= CALLERS_PER_BLOCK) ||
	    (is_limited(caller) && *bucket_of(caller) >= monotonic_ms() + CREDIT_MS))
		return false;
	if (total >= CALLERS_MAX && oldest)
		dismiss(oldest);
	porter_charge(caller, 1);
	return true;
}

static void refuse(int fd)
{
	char text[4096];
	int len;

	/* With a request left unread, closing would reset the connection. */
	recv(fd, text, sizeof(text), 0);
	len = snprintf(text, sizeof(text),
		       "HTTP/1.1 %d Too Many Requests\r\nContent-Length: %zu\r\n\r\n" REFUSAL_TEXT,
		       STATUS_TOO_MANY, strlen(REFUSAL_TEXT));
	send(fd, text, len, MSG_NOSIGNAL);
}

/* Binding to no name makes the kernel choose one, by which the server's side finds the caller. */
static bool connect_inner(struct caller *caller)
{
	struct sockaddr *name = (struct sockaddr *)&caller->name;
	const struct sockaddr_un *server = &caller->dir->porter.server;
	socklen_t size = sizeof(caller->name);

	caller->name.sun_family = AF_UNIX;
	caller->inner = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (caller->inner < 0)
		return false;
	if (!bind(caller->inner, name, sizeof(sa_family_t)) &&
	    !getsockname(caller->inner, name, &size) &&
	    !connect(caller->inner, (const struct sockaddr *)server, sizeof(*server)))
		return true;
	close(caller->inner);
	return false;
}

static void accepted(struct acceptor *acceptor, int fd)
{
	struct dir *dir = acceptor->data;
	struct caller *caller = calloc(1, sizeof(*caller));
	bool welcome;

	if (!caller) {
		close(fd);
		acceptor_release(acceptor);
		return;
	}
	caller->dir = dir;
	caller->acceptor = acceptor;
	caller->fd = fd;
	caller->anonymous = acceptor == &dir->porter.anonymous;
	caller->deadline = evtimer_new(dir->base, on_deadline, caller);
	TAILQ_INSERT_TAIL(&dir->porter.callers, caller, entry);
	if (!caller->anonymous)
		identify(caller);

	welcome = make_room(caller);
	if (!welcome)
		refuse(fd);
	if (!welcome || !caller->deadline || !connect_inner(caller)) {
		close(fd);
		forget(NULL, caller);
		return;
	}
	timer_start(caller->deadline, caller->anonymous ? ANONYMOUS_REQUEST_MS : REQUEST_MS);
	if (splice_start(dir->base, fd, caller->inner, forget, caller))
		forget(NULL, caller);
}

static void paused(struct acceptor *acceptor __always_unused, int error __always_unused)
{
}

static void failed(struct acceptor *acceptor, int error)
{
	struct dir *dir = acceptor->data;

	dir->failed = error != ENETDOWN;
	log_line(dir->failed ? LOG_ERR : LOG_INFO, "exiting, since it can take no callers: %s",
		 strerror(error));
	event_base_loopbreak(dir->base);
}

static int listen_on(const void *address, socklen_t size, const char *name, struct error *err)
{
	int family = ((const struct sockaddr *)address)->sa_family, ret;
	int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return error_errno(err, name);
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
	if (!bind(fd, address, size) && !listen(fd, SOMAXCONN))
		return fd;
	ret = error_errno(err, name);
	close(fd);
	return ret;
}

static int listen_tcp(const struct dir *dir, struct error *err)
{
	const struct seat *seat = charter_seat(&dir->charter, dir->key.public);
	u16 port = dir->config.authority_port ?: be16toh(seat->port);
	union endpoint any = { .v6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) } };
	struct text name;
	int fd;

	snprintf(name.s, sizeof(name.s), "TCP port %u", port);
	fd = listen_on(&any, sizeof(any.v6), name.s, err);
	any.any.sa_family = AF_INET;
	return fd == -EAFNOSUPPORT ? listen_on(&any, sizeof(any.v4), name.s, err) : fd;
}

static int listen_anonymous(const struct dir *dir, struct error *err)
{
	struct sockaddr_hornet any = {
		.shn_family = dir->asker.family, .shn_port = htons(AUTHORITY_PORT),
	};

	return listen_on(&any, sizeof(any), "its HORNET port, which root must be allowed to serve",
			 err);
}

static int start(struct dir *dir, struct acceptor *acceptor, int fd, struct error *err)
{
	*acceptor = (struct acceptor) {
		.fd = fd, .limit = CALLERS_MAX + CALLERS_LEAVING, .data = dir,
		.accepted = accepted, .paused = paused, .failed = failed,
	};
	if (fd >= 0 && acceptor_start(acceptor, dir->base))
		return error_set(err, -ENOMEM, "out of memory");
	return MIN(fd, 0);
}

int porter_open(struct dir *dir, struct error *err)
{
	const struct passwd *user = getpwnam(dir->config.authority_user);
	struct porter *porter = &dir->porter;
	char *path = porter->server.sun_path;
	int ret, fd;

	TAILQ_INIT(&porter->callers);
	randombytes_buf(porter->key, sizeof(porter->key));
	ret = start(dir, &porter->tcp, listen_tcp(dir, err), err) ?:
	      start(dir, &porter->anonymous, listen_anonymous(dir, err), err);
	if (ret)
		return ret;

	porter->server.sun_family = AF_UNIX;
	if (snprintf(path, sizeof(porter->server.sun_path), "%s/" LAYOUT_HTTP_NAME,
		     dir->layout.run) >= (int)sizeof(porter->server.sun_path))
		return error_set(err, -ENAMETOOLONG, "the namespace's name is too long");
	unlink(path);
	fd = listen_on(&porter->server, sizeof(porter->server), path, err);
	if (fd >= 0 && (chmod(path, 0600) || (user && chown(path, user->pw_uid, user->pw_gid))))
		return error_errno(err, path);
	return fd;
}
