// SPDX-License-Identifier: GPL-2.0
/* The messages of "hornet perf", from any peer. What is taken is within limits, and reads back. */
#include <stdlib.h>
#include <unistd.h>

#include "hornet/perf.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

struct cli cli;

static void require(bool condition)
{
	if (!condition)
		abort();
}

static void as_datagram(const int ends[2], const u8 *data, size_t size)
{
	struct perf_datagram datagram, again;
	int ret;

	require(send(ends[1], data, size, 0) == (ssize_t)size);
	ret = perf_receive_datagram(ends[0], NULL, &datagram);
	if (ret == -EPROTO)
		return;
	require(ret == 1 && datagram.size <= PERF_MAX_SIZE && datagram.mark >= 0 &&
		datagram.count >= 0 &&
		(datagram.type != PERF_RECEIVE || datagram.count <= PERF_MAX_BATCH));
	require(perf_send_datagram(ends[1], NULL, &datagram) &&
		perf_receive_datagram(ends[0], NULL, &again) == 1);
	require(again.type == datagram.type && again.size == datagram.size &&
		again.mark == datagram.mark && again.count == datagram.count);
}

/* In pieces, whose length the last byte chooses. */
static void as_stream(const int ends[2], const u8 *data, size_t size)
{
	size_t step = size ? data[size - 1] % sizeof(struct perf_message) + 1 : 1;
	struct perf_stream stream = { .fd = ends[0] };
	struct perf_message message;
	int ret = 0;

	for (size_t at = 0; at < size && ret >= 0; at += step) {
		require(send(ends[1], data + at, MIN(step, size - at), 0) > 0);
		while ((ret = perf_get(&stream, &message)) == 1)
			require(message.ms <= DAY * 1000 && message.bytes <= PERF_MAX_BYTES);
		require(!ret || ret == -EPROTO);
	}
}

static void try_as(int type, void (*parse)(const int *, const u8 *, size_t), const u8 *data,
		   size_t size)
{
	int ends[2];

	require(!socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, ends));
	parse(ends, data, size);
	close(ends[0]);
	close(ends[1]);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	try_as(SOCK_DGRAM, as_datagram, data, size);
	try_as(SOCK_STREAM, as_stream, data, size);
	return 0;
}
