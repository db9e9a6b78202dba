// SPDX-License-Identifier: GPL-2.0
/* Socket options. */
#include "socket.h"

int hornet_option_int(int *number, sockptr_t value, unsigned int len)
{
	if (len < sizeof(*number))
		return -EINVAL;
	return copy_from_sockptr(number, value, sizeof(*number)) ? -EFAULT : 0;
}

static int copy_path(struct hornet_relays *path, sockptr_t value, unsigned int len)
{
	if (len % HORNET_ADDR_LEN || len > sizeof(path->identities))
		return -EINVAL;
	if (copy_from_sockptr(path->identities, value, len))
		return -EFAULT;
	path->count = len / HORNET_ADDR_LEN;

	for (unsigned int i = 0; i < path->count; i++)
		for (unsigned int j = 0; j < i; j++)
			if (!memcmp(path->identities[i], path->identities[j], HORNET_ADDR_LEN))
				return -EINVAL;
	return 0;
}

/* Options on paths and options on one-time addresses exclude each other. */
static bool applies(const struct hornet_sock *hsk, int name)
{
	switch (name) {
	case HORNET_PATH_LENGTH:
	case HORNET_PATH:
	case HORNET_PATHS:
		return !hsk->wishes.ota;
	case HORNET_OTA_PER_FLOW:
	case HORNET_OTA_PAD:
	case HORNET_OTA_CERTIFIED:
	case HORNET_OTA_ERRORS:
		return hsk->wishes.ota;
	default:
		return name == HORNET_REASON || name == HORNET_PING || name == HORNET_REUSEPORT;
	}
}

/* Either @number or @path. A flow that has begun cannot honour a new wish, so it is refused. */
static int wish(struct hornet_sock *hsk, int name, int number, const struct hornet_relays *path)
{
	int err = 0;

	mutex_lock(&hsk->node->flows->lock);
	if (hsk->sink.outgoing || (hsk->sink.ops->stream && hsk->connected))
		err = -EISCONN;
	else if (name == HORNET_PATH)
		hsk->wishes.path = *path;
	else if (name == HORNET_PATHS)
		hsk->wishes.paths = number;
	else if (name == HORNET_OTA_PER_FLOW)
		hsk->wishes.per_flow = number;
	else if (name == HORNET_OTA_PAD)
		hsk->wishes.padded = number;
	else if (name == HORNET_OTA_CERTIFIED)
		hsk->wishes.certified = number;
	else
		hsk->wishes.length = number;
	mutex_unlock(&hsk->node->flows->lock);
	return err;
}

int hornet_setsockopt(struct socket *sock, int level, int name, sockptr_t value, unsigned int len)
{
	struct hornet_sock *hsk = hornet_sk(sock->sk);
	struct hornet_relays path = {};
	int number, err;

	/* The core keeps SO_REUSEPORT for IP sockets. */
	if (level == SOL_SOCKET && name == SO_REUSEPORT)
		name = HORNET_REUSEPORT;
	else if (level == SOL_SOCKET)
		return sock_setsockopt(sock, level, name, value, len);
	else if (level != SOL_HORNET || !applies(hsk, name) || name == HORNET_REASON)
		return -ENOPROTOOPT;

	if (name == HORNET_PATH)
		return copy_path(&path, value, len) ?: wish(hsk, name, 0, &path);
	if ((name == HORNET_PING || name == HORNET_PATHS) && sock->type != SOCK_DGRAM)
		return -ENOPROTOOPT;
	err = hornet_option_int(&number, value, len);
	if (err)
		return err;

	if (name == HORNET_PATH_LENGTH || name == HORNET_PATHS) {
		int most = name == HORNET_PATHS ? HORNET_PATHS_PACKET : HORNET_MAX_RELAYS;

		return number < 0 || number > most ? -EINVAL : wish(hsk, name, number, NULL);
	}
	if (name == HORNET_OTA_PER_FLOW || name == HORNET_OTA_PAD || name == HORNET_OTA_CERTIFIED)
		return wish(hsk, name, number, NULL);
	lock_sock(sock->sk);
	if (name == HORNET_PING)
		WRITE_ONCE(hsk->ping, !!number);
	else if (name == HORNET_OTA_ERRORS)
		WRITE_ONCE(hsk->errors, !!number);
	else
		sock->sk->sk_reuseport = !!number;
	release_sock(sock->sk);
	return 0;
}

int hornet_getsockopt(struct socket *sock, int level, int name, char __user *value,
		      int __user *len)
{
	struct hornet_sock *hsk = hornet_sk(sock->sk);
	int room, number, size = sizeof(number);
	struct hornet_wishes wishes;
	const void *result = &number;

	if (level != SOL_HORNET || !applies(hsk, name))
		return -ENOPROTOOPT;
	if (get_user(room, len))
		return -EFAULT;
	if (room < 0)
		return -EINVAL;

	mutex_lock(&hsk->node->flows->lock);
	wishes = hsk->wishes;
	mutex_unlock(&hsk->node->flows->lock);

	switch (name) {
	case HORNET_PATH_LENGTH:
		number = wishes.length;
		break;
	case HORNET_PATH:
		result = wishes.path.identities;
		size = min_t(int, wishes.path.count, HORNET_MAX_RELAYS) * HORNET_ADDR_LEN;
		/* Part of a path would pass for a shorter one. */
		if (room < size)
			return -ERANGE;
		break;
	case HORNET_PATHS:
		number = wishes.paths;
		break;
	case HORNET_REASON:
		number = READ_ONCE(hsk->reason);
		break;
	case HORNET_PING:
		number = READ_ONCE(hsk->ping);
		break;
	case HORNET_REUSEPORT:
		number = sock->sk->sk_reuseport;
		break;
	case HORNET_OTA_PER_FLOW:
		number = wishes.per_flow;
		break;
	case HORNET_OTA_PAD:
		number = wishes.padded;
		break;
	case HORNET_OTA_CERTIFIED:
		number = wishes.certified;
		break;
	case HORNET_OTA_ERRORS:
		number = READ_ONCE(hsk->errors);
		break;
	default:
		return -ENOPROTOOPT;
	}

	size = min(size, room);
	return copy_to_user(value, result, size) ? -EFAULT : put_user(size, len);
}
