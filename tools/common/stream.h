/* SPDX-License-Identifier: GPL-2.0 */
/* Small things that are done alike to TCP's stream sockets and to HORNET's. */
#ifndef HORNET_COMMON_STREAM_H
#define HORNET_COMMON_STREAM_H

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "timer.h"

/* Whether close(), or the end of the process, resets the stream instead of ending it. */
static inline void stream_reset_on_close(int fd, bool reset)
{
	struct linger linger = { .l_onoff = reset };

	setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger));
}

static inline void stream_no_delay(int fd)
{
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
}

/* 0 if the socket has no such option. It keeps errno. */
static inline int stream_option(int fd, int level, int name)
{
	socklen_t size = sizeof(int);
	int value = 0, saved = errno;

	getsockopt(fd, level, name, &value, &size);
	errno = saved;
	return value;
}

/* Take the pending errno, if there is one. */
static inline int stream_error(int fd)
{
	return stream_option(fd, SOL_SOCKET, SO_ERROR);
}

static inline int stream_reason(int fd)
{
	return stream_option(fd, SOL_HORNET, HORNET_REASON);
}

static inline int stream_unsent(int fd)
{
	int bytes = 0;

	return ioctl(fd, SIOCOUTQ, &bytes) ? 0 : bytes;
}

#endif
