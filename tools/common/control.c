// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "control.h"
#include "store.h"

#define LOCK_PATIENCE_MS	2000

int control_address(const struct layout *layout, struct sockaddr_un *address, struct error *err)
{
	*address = (struct sockaddr_un) { .sun_family = AF_UNIX };
	if (snprintf(address->sun_path, sizeof(address->sun_path), "%s/" LAYOUT_SOCKET_NAME,
		     layout->run) >= (int)sizeof(address->sun_path))
		return error_set(err, -ENAMETOOLONG, "the namespace's name is too long");
	return 0;
}

static int exchange(int fd, const struct layout *layout, const json_t *request, char *text,
		    struct error *err)
{
	struct timeval timeout = { .tv_sec = CONTROL_TIMEOUT };
	struct sockaddr_un address;
	ssize_t len;

	if (control_address(layout, &address, err))
		return -ENAMETOOLONG;
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	if (connect(fd, (struct sockaddr *)&address, sizeof(address))) {
		if (errno != ENOENT && errno != ECONNREFUSED)
			return error_errno(err, address.sun_path);
		return error_set(err, -ECONNREFUSED,
				 "hornetd is not running; as root, run \"hornetd%s --daemon\"",
				 layout->option);
	}

	len = (ssize_t)json_dumpb(request, text, CONTROL_REQUEST_MAX, JSON_COMPACT);
	if (!len || len > CONTROL_REQUEST_MAX)
		return error_set(err, -EMSGSIZE, "the request to hornetd is too long");
	if (send(fd, text, len, MSG_NOSIGNAL) == len)
		len = recv(fd, text, CONTROL_REPLY_MAX, 0);
	else
		len = 0;
	if (len < 0 && errno == EAGAIN)
		return error_set(err, -ETIMEDOUT, "hornetd does not answer; see its log");
	if (len <= 0)
		return error_set(err, -EBUSY, "hornetd has too many requests; try again");
	return (int)len;
}

int control_ask(const struct layout *layout, const char *command, json_t *argument,
		json_t **result, struct error *err)
{
	json_t *request = json_pack("{si ss so*}", "version", CONTROL_VERSION, "command", command,
				    "argument", argument);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), len, ret = 0;
	char text[CONTROL_REPLY_MAX];
	const char *refusal;
	json_t *reply;

	*result = NULL;
	len = fd < 0 ? error_errno(err, "socket") : exchange(fd, layout, request, text, err);
	json_decref(request);
	if (fd >= 0)
		close(fd);
	if (len < 0)
		return len;

	reply = json_loadb(text, len, 0, NULL);
	refusal = json_string_value(json_object_get(reply, "error"));
	*result = json_incref(json_object_get(reply, "result"));
	if (!*result)
		ret = error_set(err, -EPROTO, "%s", refusal ?: "hornetd's reply makes no sense");
	json_decref(reply);
	return ret;
}

int control_lock(const struct layout *layout, struct error *err)
{
	s64 deadline = monotonic_ms() + LOCK_PATIENCE_MS;
	char path[PATH_MAX];
	int fd;

	fd = folder_make(layout->run, err);
	if (fd)
		return fd;
	snprintf(path, sizeof(path), "%s/" LAYOUT_LOCK_NAME, layout->run);
	fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (fd < 0)
		return error_errno(err, path);
	while (flock(fd, LOCK_EX | LOCK_NB)) {
		if (monotonic_ms() > deadline) {
			close(fd);
			return error_set(err, -EWOULDBLOCK,
					 "hornetd is already running; \"hornet%s stop\" ends it",
					 layout->option);
		}
		usleep(10000);
	}
	return fd;
}
