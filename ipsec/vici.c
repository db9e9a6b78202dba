// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "vici.h"

#define REQUEST_MAX	16384
#define PACKET_MAX	(512 * 1024)	/* charon's own limit */
#define DEPTH_MAX	8
#define TIMEOUT		10

enum packet_type {
	PACKET_REQUEST,
	PACKET_RESPONSE,
	PACKET_REQUEST_UNKNOWN,
	PACKET_REGISTER,
	PACKET_UNREGISTER,
	PACKET_CONFIRM,
	PACKET_EVENT_UNKNOWN,
	PACKET_EVENT,
};

enum element {
	SECTION_START = 1,
	SECTION_END,
	KEY_VALUE,
	LIST_START,
	LIST_ITEM,
	LIST_END,
};

struct writer {
	u8 *at;
	size_t left;
	bool failed;
};

static void put(struct writer *writer, const void *data, size_t len)
{
	writer->failed |= len > writer->left;
	if (writer->failed)
		return;
	writer->at = mempcpy(writer->at, data, len);
	writer->left -= len;
}

static void put_head(struct writer *writer, u8 type, const char *name)
{
	put(writer, &type, 1);
	if (!name)
		return;
	writer->failed |= strlen(name) > UINT8_MAX;
	put(writer, &(u8) { strlen(name) }, 1);
	put(writer, name, strlen(name));
}

static void put_value(struct writer *writer, const json_t *value)
{
	size_t len = json_string_length(value);
	__be16 field = htobe16(len);

	writer->failed |= !json_is_string(value) || len > UINT16_MAX;
	put(writer, &field, sizeof(field));
	put(writer, json_string_value(value), len);
}

static void put_list(struct writer *writer, const char *name, const json_t *list)
{
	put_head(writer, LIST_START, name);
	for (size_t i = 0; i < json_array_size(list); i++) {
		put_head(writer, LIST_ITEM, NULL);
		put_value(writer, json_array_get(list, i));
	}
	put_head(writer, LIST_END, NULL);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void put_section(struct writer *writer, json_t *section, unsigned int depth)
{
	const char *name;
	json_t *value;

	writer->failed |= !json_is_object(section) || depth == DEPTH_MAX;
	if (writer->failed)
		return;
	json_object_foreach(section, name, value) {
		if (json_is_object(value)) {
			put_head(writer, SECTION_START, name);
			put_section(writer, value, depth + 1);
			put_head(writer, SECTION_END, NULL);
		} else if (json_is_array(value)) {
			put_list(writer, name, value);
		} else {
			put_head(writer, KEY_VALUE, name);
			put_value(writer, value);
		}
	}
}

ssize_t vici_encode(json_t *message, u8 *bytes, size_t size)
{
	struct writer writer = { .at = bytes, .left = size };

	put_section(&writer, message, 0);
	return writer.failed ? -EMSGSIZE : writer.at - bytes;
}

struct reader {
	const u8 *at;
	size_t left;
};

/* Bytes that follow their length, which takes @width bytes. */
static json_t *get_string(struct reader *reader, size_t width)
{
	const u8 *start = reader->at;
	size_t len;

	if (reader->left < width)
		return NULL;
	len = width == 1 ? start[0] : start[0] << 8 | start[1];
	if (len > reader->left - width)
		return NULL;
	reader->at += width + len;
	reader->left -= width + len;
	return json_stringn_nocheck((const char *)start + width, len);
}

/* Add a named element to @section, and return it. */
static json_t *get_member(struct reader *reader, u8 type, json_t *section)
{
	json_t *name = get_string(reader, 1), *value;

	if (!name)
		return NULL;
	value = type == SECTION_START ? json_object() :
		type == LIST_START ? json_array() : get_string(reader, 2);
	if (json_object_set_new_nocheck(section, json_string_value(name), value))
		value = NULL;
	json_decref(name);
	return value;
}

json_t *vici_decode(const u8 *bytes, size_t len)
{
	struct reader reader = { bytes, len };
	json_t *open[DEPTH_MAX + 1] = { json_object() };
	unsigned int depth = 0;
	bool ok = open[0];

	while (ok && reader.left) {
		json_t *inner = open[depth];
		u8 type = *reader.at++;

		reader.left--;
		if (type == (json_is_array(inner) ? LIST_END : SECTION_END)) {
			ok = depth--;
		} else if (json_is_array(inner)) {
			ok = type == LIST_ITEM &&
			     !json_array_append_new(inner, get_string(&reader, 2));
		} else if (type == KEY_VALUE) {
			ok = get_member(&reader, type, inner);
		} else if (type == LIST_START || (type == SECTION_START && depth < DEPTH_MAX - 1)) {
			open[++depth] = get_member(&reader, type, inner);
			ok = open[depth];
		} else {
			ok = false;
		}
	}
	if (ok && !depth)
		return open[0];
	json_decref(open[0]);
	return NULL;
}

void vici_close(struct vici *vici)
{
	if (vici->fd >= 0)
		close(vici->fd);
	vici->fd = -1;
}

static int lose(struct vici *vici, int code)
{
	vici_close(vici);
	if (code == EAGAIN)
		return error_set(&vici->err, -ETIMEDOUT, "charon does not answer");
	return error_set(&vici->err, -EIO, "lost the connection to charon: %s", strerror(code));
}

int vici_open(struct vici *vici, const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct timeval timeout = { .tv_sec = TIMEOUT };
	int ret = 0;

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	vici->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (vici->fd < 0 ||
	    setsockopt(vici->fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) ||
	    setsockopt(vici->fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) ||
	    connect(vici->fd, (struct sockaddr *)&address, sizeof(address))) {
		ret = error_errno(&vici->err, path);
		error_prefix(&vici->err, "cannot reach charon; start strongSwan");
		vici_close(vici);
	}
	return ret;
}

static int transfer(struct vici *vici, void *data, size_t len, bool out)
{
	for (u8 *at = data; len;) {
		ssize_t done = out ? send(vici->fd, at, len, MSG_NOSIGNAL) :
				     recv(vici->fd, at, len, 0);

		if (done < 0 && errno == EINTR)
			continue;
		if (done <= 0)
			return lose(vici, done ? errno : ECONNRESET);
		at += done;
		len -= done;
	}
	return 0;
}

static int send_packet(struct vici *vici, u8 type, const char *name, json_t *message)
{
	u8 bytes[REQUEST_MAX];
	struct writer writer = { bytes + sizeof(__be32), sizeof(bytes) - sizeof(__be32), false };
	__be32 len;
	int ret;

	put_head(&writer, type, name);
	if (type == PACKET_REQUEST)
		put_section(&writer, message, 0);
	len = htobe32(writer.at - bytes - sizeof(len));
	memcpy(bytes, &len, sizeof(len));
	ret = writer.failed ? error_set(&vici->err, -EINVAL, "cannot encode \"%s\"", name) :
			      transfer(vici, bytes, writer.at - bytes, true);
	/* It may hold a private key. */
	explicit_bzero(bytes, writer.at - bytes);
	return ret;
}

/* Returns the packet's type. */
static int receive_packet(struct vici *vici, json_t **message)
{
	size_t len, head;
	__be32 field;
	u8 *bytes;
	int ret;

	*message = NULL;
	ret = transfer(vici, &field, sizeof(field), false);
	if (ret)
		return ret;
	len = be32toh(field);
	if (!len || len > PACKET_MAX)
		return lose(vici, EMSGSIZE);
	bytes = calloc(1, len + 1);
	if (!bytes)
		return lose(vici, ENOMEM);

	ret = transfer(vici, bytes, len, false);
	head = bytes[0] == PACKET_EVENT ? 2 + bytes[1] : 1;
	if (!ret && head <= len)
		*message = vici_decode(bytes + head, len - head);
	if (!ret)
		ret = *message ? bytes[0] : lose(vici, EBADMSG);
	free(bytes);
	return ret;
}

static int run(struct vici *vici, const char *command, json_t *request, json_t **reply,
	       vici_handler *handler, void *data)
{
	int ret = send_packet(vici, PACKET_REQUEST, command, request);
	json_t *message, *section;
	const char *name;

	if (ret)
		return ret;
	while ((ret = receive_packet(vici, &message)) == PACKET_EVENT && handler) {
		json_object_foreach(message, name, section)
			handler(name, section, data);
		json_decref(message);
	}
	if (ret == PACKET_RESPONSE && !strcmp(vici_value(message, "success"), "no"))
		ret = error_set(&vici->err, -EINVAL, "charon refused \"%s\": %s", command,
				vici_value(message, "errmsg"));
	else if (ret >= 0)
		ret = ret == PACKET_RESPONSE ? 0 : lose(vici, EPROTO);
	if (!ret && reply)
		*reply = json_incref(message);
	json_decref(message);
	return ret;
}

int vici_call(struct vici *vici, const char *command, json_t *request, json_t **reply)
{
	int ret = run(vici, command, request, reply, NULL, NULL);

	json_decref(request);
	return ret;
}

static int subscribe(struct vici *vici, u8 type, const char *event)
{
	json_t *message = NULL;
	int ret = send_packet(vici, type, event, NULL) ?: receive_packet(vici, &message);

	json_decref(message);
	return ret < 0 ? ret : ret == PACKET_CONFIRM ? 0 : lose(vici, EPROTO);
}

int vici_list(struct vici *vici, const char *command, const char *event, json_t *request,
	      vici_handler *handler, void *data)
{
	int ret = subscribe(vici, PACKET_REGISTER, event) ?:
		  run(vici, command, request, NULL, handler, data) ?:
		  subscribe(vici, PACKET_UNREGISTER, event);

	json_decref(request);
	/* Or later calls would get its events. */
	if (ret)
		vici_close(vici);
	return ret;
}
