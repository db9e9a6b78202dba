// SPDX-License-Identifier: MIT
/* Return each stream to its caller, with a process for each. Only the address is not as in TCP. */
#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include <hornet.h>

static int echo(int fd)
{
	const struct linger reset = { .l_onoff = 1 };
	char buffer[16384];
	ssize_t len;

	do {
		len = read(fd, buffer, sizeof(buffer));
	} while (len > 0 && send(fd, buffer, len, MSG_NOSIGNAL) == len);
	/* What was cut short must not come back looking complete. */
	if (len)
		setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
	return len != 0;
}

int main(int argc, char **argv)
{
	const struct addrinfo hints = { .ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM };
	struct addrinfo *local;
	int listener, error;

	if (argc != 2)
		errx(2, "usage: stream_server PORT");
	error = hornet_getaddrinfo(NULL, argv[1], &hints, &local);
	if (error)
		errx(1, "%s: %s", argv[1], gai_strerror(error));

	listener = socket(local->ai_family, local->ai_socktype, local->ai_protocol);
	if (listener < 0)
		err(1, "socket");
	if (bind(listener, local->ai_addr, local->ai_addrlen) || listen(listener, SOMAXCONN))
		err(1, "port %s", argv[1]);
	hornet_freeaddrinfo(local);
	signal(SIGCHLD, SIG_IGN);
	printf("Serving port %s\n", argv[1]);
	fflush(stdout);

	for (;;) {
		int fd = accept(listener, NULL, NULL);
		pid_t child;

		if (fd < 0 && errno == ECONNABORTED)
			continue;
		if (fd < 0)
			err(1, "accept");
		child = fork();
		if (child < 0)
			warn("fork");
		if (!child) {
			close(listener);
			return echo(fd);
		}
		close(fd);
	}
}
