// SPDX-License-Identifier: MIT
/* Send a message on a stream, end that direction, and print all that comes back. */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <hornet.h>

static void fail(int fd, const char *call)
{
	int reason = HORNET_REASON_NONE;
	socklen_t size = sizeof(reason);

	warn("%s", call);
	getsockopt(fd, SOL_HORNET, HORNET_REASON, &reason, &size);
	errx(1, "%s", reason ? hornet_reason_text(reason) : "the stream failed");
}

int main(int argc, char **argv)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct addrinfo *server;
	char buffer[16384];
	int fd, error;
	ssize_t len;

	if (argc != 4)
		errx(2, "usage: stream_client NAME.anon PORT MESSAGE");
	error = hornet_getaddrinfo(argv[1], argv[2], &hints, &server);
	if (error)
		errx(1, "%s: %s", argv[1], gai_strerror(error));

	fd = socket(server->ai_family, server->ai_socktype, server->ai_protocol);
	if (fd < 0)
		err(1, "socket");
	if (connect(fd, server->ai_addr, server->ai_addrlen))
		fail(fd, "connect");
	hornet_freeaddrinfo(server);

	if (send(fd, argv[3], strlen(argv[3]), MSG_NOSIGNAL) < 0 || shutdown(fd, SHUT_WR))
		fail(fd, "send");
	while ((len = read(fd, buffer, sizeof(buffer))) > 0)
		fwrite(buffer, 1, len, stdout);
	/* Only the server can end the stream with 0. One that is cut short gives an error. */
	if (len < 0)
		fail(fd, "read");
	putchar('\n');
	return 0;
}
