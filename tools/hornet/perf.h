/* SPDX-License-Identifier: GPL-2.0 */
/* What the two ends of "hornet perf" say to each other. Each stream is a test of its own. */
#ifndef HORNET_PERF_H
#define HORNET_PERF_H

#include <endian.h>

#include "cli.h"
#include "common/stream.h"

#define PERF_PORT		5201
#define PERF_MAX_PARALLEL	128
#define PERF_MAX_STREAMS	256	/* at a server */
#define PERF_MAX_BYTES		((s64)1 << 50)
#define PERF_MIN_INTERVAL_MS	100
#define PERF_SILENCE_MS		60000
#define PERF_BLOCK_SIZE		65536
#define PERF_MAX_INTERVALS	100000	/* they are kept in memory until the end */

/* Of datagrams */
#define PERF_MIN_SIZE		24
#define PERF_MAX_SIZE		HORNET_BODY_DATA_LEN
#define PERF_MAX_WINDOW		4096
#define PERF_MAX_BATCH		64	/* that one request brings */

/* "HPF" and the version. */
#define PERF_MAGIC		0x48504601

/*
 * The client starts with a request. After PERF_SEND it sends data and ends its direction, and the
 * server answers with a PERF_PROGRESS every @ms and a PERF_RESULT at the end. After PERF_RECEIVE
 * the server sends PERF_DATA, then data for @ms or @bytes, whichever is not 0, and ends.
 */
enum perf_type { PERF_SEND = 1, PERF_RECEIVE, PERF_PROGRESS, PERF_RESULT, PERF_DATA };

/* Big-endian on the wire. In an answer, @bytes is all that the server has received. */
struct perf_message {
	u32 magic, type;
	u64 ms, bytes;
};

/* One end of a stream. Used by the event loop's thread alone. */
struct perf_stream {
	int fd;
	struct perf_message partial;
	size_t partial_len;
	s64 sent, received;		/* bytes of data */
	s64 quota, deadline_us;		/* when to stop sending */
};

/* perf_stream.c. These give 1 when done, 0 if there is more to do, or a negative errno. */
int perf_put(struct perf_stream *stream, enum perf_type type, s64 ms, s64 bytes);
/* -EPROTO if the other end is something else, and -ENODATA if its stream has ended. */
int perf_get(struct perf_stream *stream, struct perf_message *message);
/* Send some data, or end this direction if a limit has been reached. */
int perf_pour(struct perf_stream *stream);
/* Discard some data. */
int perf_sink(struct perf_stream *stream);
/* From now, for @ms, or if that is 0 for @bytes. */
void perf_set_limit(struct perf_stream *stream, s64 ms, s64 bytes);
/* Add an amount and its rate to the open object, and end the line with @label. */
void perf_print(s64 start_us, s64 end_us, s64 bytes, const char *label);

/*
 * With one-time addresses there are only datagrams. Each PERF_DATA has @size bytes, and its number
 * as @mark. The server answers a PERF_SEND with a PERF_PROGRESS that has the same @mark and the
 * @count of data received, and a PERF_RECEIVE with the @count datagrams that end at @mark. The
 * client ends with a PERF_RESULT.
 */
struct perf_datagram {
	enum perf_type type;
	s64 size, mark, count;
};

/* perf_datagram.c. These never wait, and set errno. The address is NULL on a connected socket. */
bool perf_send_datagram(int fd, const struct sockaddr_hornet *to,
			const struct perf_datagram *datagram);
/* 1, or 0 if there is none, or a negative errno: -EPROTO if it is something else. */
int perf_receive_datagram(int fd, struct sockaddr_hornet *from, struct perf_datagram *datagram);
void perf_grow_buffers(int fd);

struct perf_test {
	const char *name;
	u16 port;
	struct sockaddr_hornet address;	/* what those two mean */
	struct socket_options options;
	bool reverse;
	s64 time_ms, bytes;	/* one of them is 0 */
	s64 parallel, interval_ms, timeout_ms;
	s64 size, window;	/* of datagrams */
};

/* The first leaves an object open. */
void perf_print_start(const struct perf_test *test, s64 connect_us);
void perf_print_result(s64 end_us, s64 bytes, bool interrupted);
void perf_print_ready(u16 port);

void perf_client(const struct perf_test *test);
void perf_server(u16 port);
void perf_ota_client(const struct perf_test *test);
void perf_ota_server(u16 port, const struct socket_options *options);

#endif
