// SPDX-License-Identifier: MIT
/* Return each message to its sender, without learning who that is. */
#include <err.h>
#include <errno.h>
#include <stdio.h>

#include <hornet.h>

int main(int argc, char **argv)
{
	const struct addrinfo hints = { .ai_flags = AI_PASSIVE, .ai_socktype = SOCK_DGRAM };
	static char message[HORNET_MAX_MESSAGE];
	struct addrinfo *local;
	int fd, error;

	if (argc != 2)
		errx(2, "usage: echo_server PORT");
	error = hornet_getaddrinfo(NULL, argv[1], &hints, &local);
	if (error)
		errx(1, "%s: %s", argv[1], gai_strerror(error));

	fd = socket(local->ai_family, local->ai_socktype, local->ai_protocol);
	if (fd < 0)
		err(1, "socket");
	if (bind(fd, local->ai_addr, local->ai_addrlen))
		err(1, "bind");
	hornet_freeaddrinfo(local);
	printf("Serving port %s\n", argv[1]);
	fflush(stdout);

	for (;;) {
		struct sockaddr_hornet peer;
		socklen_t size = sizeof(peer);
		ssize_t len;

		len = recvfrom(fd, message, sizeof(message), 0, (struct sockaddr *)&peer, &size);
		if (len >= 0)
			len = sendto(fd, message, len, 0, (struct sockaddr *)&peer, size);
		/* A peer that has gone is no reason to stop serving the others. */
		if (len < 0 && errno != EHOSTUNREACH && errno != ENOBUFS)
			err(1, "echo");
	}
}
