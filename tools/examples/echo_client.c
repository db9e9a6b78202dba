// SPDX-License-Identifier: MIT
/* Send one message to an echo server, and print the answer. */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdnoreturn.h>
#include <string.h>
#include <sys/time.h>

#include <hornet.h>

static noreturn void fail(int fd, const char *call)
{
	int error = errno, reason = HORNET_REASON_NONE;
	socklen_t size = sizeof(reason);

	if (getsockopt(fd, SOL_HORNET, HORNET_REASON, &reason, &size) || !reason)
		errx(1, "%s: %s", call, strerror(error));
	errx(1, "%s: %s: %s", call, strerror(error), hornet_reason_text(reason));
}

int main(int argc, char **argv)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_DGRAM };
	/* As with UDP, a message may be lost. A failed setup is reported sooner than this. */
	const struct timeval timeout = { .tv_sec = 40 };
	static char answer[HORNET_MAX_MESSAGE];
	struct addrinfo *server;
	int fd, error;
	ssize_t len;

	if (argc != 4)
		errx(2, "usage: echo_client NAME.anon PORT MESSAGE");
	error = hornet_getaddrinfo(argv[1], argv[2], &hints, &server);
	if (error)
		errx(1, "%s: %s", argv[1], gai_strerror(error));

	fd = socket(server->ai_family, server->ai_socktype, server->ai_protocol);
	if (fd < 0)
		err(1, "socket");
	if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)))
		err(1, "setsockopt");
	if (connect(fd, server->ai_addr, server->ai_addrlen))
		fail(fd, "connect");
	hornet_freeaddrinfo(server);

	if (send(fd, argv[3], strlen(argv[3]), 0) < 0)
		fail(fd, "send");
	len = recv(fd, answer, sizeof(answer), 0);
	if (len < 0)
		fail(fd, "recv");
	printf("%.*s\n", (int)len, answer);
	return 0;
}
