// SPDX-License-Identifier: GPL-2.0
#include "perf.h"

/* Room for the widest window, with the kernel's overhead. */
#define BUFFER_SIZE	(PERF_MAX_WINDOW * 2048)

struct wire_datagram {
	__be32 magic;
	__be16 type, size;
	__be64 mark, count;
	u8 filler[PERF_MAX_SIZE - PERF_MIN_SIZE];
};

static_assert(offsetof(struct wire_datagram, filler) == PERF_MIN_SIZE);

static size_t length_of(const struct perf_datagram *datagram)
{
	return datagram->type == PERF_DATA ? datagram->size : PERF_MIN_SIZE;
}

bool perf_send_datagram(int fd, const struct sockaddr_hornet *to,
			const struct perf_datagram *datagram)
{
	struct wire_datagram wire = {
		htobe32(PERF_MAGIC), htobe16(datagram->type), htobe16(datagram->size),
		htobe64(datagram->mark), htobe64(datagram->count), {}
	};

	return sendto(fd, &wire, length_of(datagram), MSG_DONTWAIT, (const struct sockaddr *)to,
		      to ? sizeof(*to) : 0) >= 0;
}

int perf_receive_datagram(int fd, struct sockaddr_hornet *from, struct perf_datagram *datagram)
{
	socklen_t size = sizeof(*from);
	struct wire_datagram wire;
	ssize_t len = recvfrom(fd, &wire, sizeof(wire), MSG_DONTWAIT | MSG_TRUNC,
			       (struct sockaddr *)from, from ? &size : NULL);

	if (len < 0)
		return errno == EAGAIN || errno == EINTR ? 0 : -errno;
	if (len < PERF_MIN_SIZE || be32toh(wire.magic) != PERF_MAGIC ||
	    be16toh(wire.type) < PERF_SEND || be16toh(wire.type) > PERF_DATA ||
	    be64toh(wire.mark) > PERF_MAX_BYTES || be64toh(wire.count) > PERF_MAX_BYTES)
		return -EPROTO;
	*datagram = (struct perf_datagram) {
		be16toh(wire.type), be16toh(wire.size), (s64)be64toh(wire.mark),
		(s64)be64toh(wire.count)
	};
	if (datagram->size < PERF_MIN_SIZE || datagram->size > PERF_MAX_SIZE ||
	    (size_t)len != length_of(datagram) ||
	    (datagram->type == PERF_RECEIVE && datagram->count > MIN(datagram->mark, PERF_MAX_BATCH)))
		return -EPROTO;
	return 1;
}

/* Only root gets more than the system's limit. */
void perf_grow_buffers(int fd)
{
	int size = BUFFER_SIZE;

	if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size)))
		setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size));
	if (setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof(size)))
		setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));
}
