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

static int busy(struct error *err)
{
	return error_set(err, -EBUSY, "hornetd has too many requests; try again");
}

static time_t patience_for(const char *command)
{
	static const char *const slow[] = { "device", "offer", "prove", "reload" };

	for (size_t i = 0; i < ARRAY_SIZE(slow); i++)
		if (!strcmp(command, slow[i]))
			return CONTROL_SLOW_TIMEOUT;
	return CONTROL_TIMEOUT;
}

static int send_request(int fd, const struct layout *layout, const json_t *request,
			time_t patience, struct error *err)
{
	struct timeval timeout = { .tv_sec = CONTROL_TIMEOUT }, answer = { .tv_sec = patience };
	char text[CONTROL_REQUEST_MAX];
	struct sockaddr_un address;
	size_t len;

	if (control_address(layout, &address, err))
		return -ENAMETOOLONG;
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &answer, sizeof(answer));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	if (connect(fd, (struct sockaddr *)&address, sizeof(address))) {
		if (errno != ENOENT && errno != ECONNREFUSED)
			return error_errno(err, address.sun_path);
		return error_set(err, -ECONNREFUSED, "hornetd is not running; as root, run \"%s\"",
				 layout->start);
	}

	len = json_dumpb(request, text, sizeof(text), JSON_COMPACT);
	if (!len || len > sizeof(text))
		return error_set(err, -EMSGSIZE, "the request to hornetd is too long");
	return send(fd, text, len, MSG_NOSIGNAL) == (ssize_t)len ? 0 : busy(err);
}

int control_send(const struct layout *layout, const char *command, json_t *argument,
		 struct error *err)
{
	json_t *request = json_pack("{si ss so*}", "version", CONTROL_VERSION, "command", command,
				    "argument", argument);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	int ret = fd < 0 ? error_errno(err, "socket") :
			   send_request(fd, layout, request, patience_for(command), err);

	json_decref(request);
	if (ret && fd >= 0)
		close(fd);
	return ret ?: fd;
}

int control_receive(int fd, json_t **result, struct error *err)
{
	char text[CONTROL_REPLY_MAX];
	ssize_t len = recv(fd, text, sizeof(text), 0);
	const char *refusal;
	json_t *reply;
	int ret = 0;

	*result = NULL;
	if (len < 0 && errno == EAGAIN)
		return error_set(err, -ETIMEDOUT, "hornetd does not answer; see its log");
	if (len <= 0)
		return busy(err);

	reply = json_loadb(text, len, 0, NULL);
	refusal = json_string_value(json_object_get(reply, "error"));
	*result = json_incref(json_object_get(reply, "result"));
	if (!*result)
		ret = error_set(err, -EPROTO, "%s", refusal ?: "hornetd's reply makes no sense");
	json_decref(reply);
	return ret;
}

int control_ask(const struct layout *layout, const char *command, json_t *argument,
		json_t **result, struct error *err)
{
	int fd = control_send(layout, command, argument, err), ret;

	*result = NULL;
	if (fd < 0)
		return fd;
	ret = control_receive(fd, result, err);
	close(fd);
	return ret;
}

json_t *control_bytes(const u8 *bytes, size_t len)
{
	char *text = malloc(2 * len + 1);
	json_t *object = text ? json_pack("{ss}", "bytes",
					  sodium_bin2hex(text, 2 * len + 1, bytes, len)) : NULL;

	free(text);
	return object;
}

int control_get_bytes(json_t *object, struct bytes *bytes, struct error *err)
{
	size_t len = json_string_length(json_object_get(object, "bytes")) / 2;
	u8 *room = len ? bytes_grow(bytes, len) : NULL;

	if (!room || !store_get_hex(object, "bytes", room, len))
		return error_set(err, -EINVAL, "the message makes no sense");
	return 0;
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
