// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <unistd.h>

#include "acceptor.h"
#include "stream.h"

/* Other processes can end a shortage, and nothing says when they have. */
#define RETRY_MS	250

static void resume(struct acceptor *acceptor)
{
	event_del(acceptor->retry);
	if (event_add(acceptor->readable, NULL))
		timer_start(acceptor->retry, RETRY_MS);
}

static void on_retry(int fd __always_unused, short what __always_unused, void *data)
{
	resume(data);
}

/* It holds a second descriptor meanwhile, so that no caller is taken only to be turned away. */
static int take(int listener)
{
	int spare = fcntl(listener, F_DUPFD_CLOEXEC, 0), fd;

	if (spare < 0)
		return -errno;
	fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd < 0)
		fd = -errno;
	close(spare);
	return fd;
}

static void on_readable(int listener, short what __always_unused, void *data)
{
	struct acceptor *acceptor = data;
	int fd;

	if (acceptor->count == acceptor->limit) {
		event_del(acceptor->readable);
		acceptor->paused(acceptor, 0);
		return;
	}
	fd = take(listener);
	if (fd >= 0) {
		acceptor->count++;
		acceptor->accepted(acceptor, fd);
		return;
	}
	if (fd == -EAGAIN || fd == -EINTR || fd == -ECONNABORTED)
		return;
	event_del(acceptor->readable);
	if (fd == -ENETDOWN || fd == -EINVAL) {
		acceptor->failed(acceptor, -fd);
		return;
	}
	timer_start(acceptor->retry, RETRY_MS);
	acceptor->paused(acceptor, -fd);
}

int acceptor_start(struct acceptor *acceptor, struct event_base *base)
{
	acceptor->readable = event_new(base, acceptor->fd, EV_READ | EV_PERSIST, on_readable,
				       acceptor);
	acceptor->retry = evtimer_new(base, on_retry, acceptor);
	if (!acceptor->readable || !acceptor->retry || event_add(acceptor->readable, NULL))
		return -ENOMEM;
	return 0;
}

void acceptor_stop(struct acceptor *acceptor)
{
	if (acceptor->readable)
		event_free(acceptor->readable);
	if (acceptor->retry)
		event_free(acceptor->retry);
	acceptor->readable = NULL;
	acceptor->retry = NULL;
	if (acceptor->fd >= 0)
		close(acceptor->fd);
	acceptor->fd = -1;
}

void acceptor_release(struct acceptor *acceptor)
{
	acceptor->count--;
	if (acceptor->readable)
		resume(acceptor);
}
