// SPDX-License-Identifier: GPL-2.0
/*
 * HTTP requests for the metrics, through the real server. Some callers stay, so that its ring
 * turns with connections in every state. Whatever they say, the next one gets the page.
 */
#include <signal.h>
#include <sys/un.h>
#include <unistd.h>

#include "hornetd/daemon.h"
#include "wire.h"

#define PAGE	"hornet_links 16\n"
#define REQUEST	"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n"

static struct metrics metrics = { .loopback = true };
static struct sockaddr_un server = { .sun_family = AF_UNIX };
static socklen_t server_len = sizeof(server);

int LLVMFuzzerInitialize(int *argc __always_unused, char ***argv __always_unused)
{
	struct sockaddr *name = (struct sockaddr *)&server;

	signal(SIGPIPE, SIG_IGN);
	metrics.base = event_base_new();
	metrics.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	require(metrics.base && metrics.fd >= 0 && !bind(metrics.fd, name, sizeof(sa_family_t)) &&
		!getsockname(metrics.fd, name, &server_len) && !listen(metrics.fd, 1));
	bytes_add(&metrics.page, PAGE, strlen(PAGE));
	metrics_serve(&metrics);
	return 0;
}

static int call(const void *request, size_t len)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);

	require(fd >= 0 && !connect(fd, (struct sockaddr *)&server, server_len) &&
		send(fd, request, len, 0) == (ssize_t)len);
	/* Without EVLOOP_ONCE, this goes on until nothing is ready. */
	event_base_loop(metrics.base, EVLOOP_NONBLOCK);
	return fd;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static int staying[METRICS_CALLERS_MAX];
	static unsigned int turn;
	int *place = &staying[turn++ % ARRAY_SIZE(staying)];
	char answer[1024] = "";
	int fd;

	close(call(data, size));
	if (*place)
		close(*place);
	*place = call(data, size);

	fd = call(REQUEST, strlen(REQUEST));
	require(recv(fd, answer, sizeof(answer) - 1, 0) > 0 && strstr(answer, "\r\n\r\n" PAGE));
	close(fd);
	return 0;
}
