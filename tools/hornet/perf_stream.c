// SPDX-License-Identifier: GPL-2.0
#include "perf.h"

#define MIB	(1024.0 * 1024)

static int failure(void)
{
	return errno == EAGAIN || errno == EINTR ? 0 : -errno;
}

int perf_put(struct perf_stream *stream, enum perf_type type, s64 ms, s64 bytes)
{
	struct perf_message message = {
		htobe32(PERF_MAGIC), htobe32(type), htobe64(ms), htobe64(bytes)
	};
	ssize_t len = send(stream->fd, &message, sizeof(message), MSG_NOSIGNAL);

	if (len < 0 && failure())
		return failure();
	/* Messages are small and few, so only a peer that reads none can fill the buffer. */
	return len == sizeof(message) ? 1 : -ENOBUFS;
}

int perf_get(struct perf_stream *stream, struct perf_message *message)
{
	const u32 magic = htobe32(PERF_MAGIC);
	struct perf_message *partial = &stream->partial;
	ssize_t len = recv(stream->fd, (char *)partial + stream->partial_len,
			   sizeof(*partial) - stream->partial_len, 0);

	if (len <= 0)
		return len ? failure() : -ENODATA;
	stream->partial_len += len;
	if (memcmp(partial, &magic, MIN(stream->partial_len, sizeof(magic))) != 0)
		return -EPROTO;
	if (stream->partial_len < sizeof(*partial))
		return 0;
	stream->partial_len = 0;
	message->type = be32toh(partial->type);
	message->ms = be64toh(partial->ms);
	message->bytes = be64toh(partial->bytes);
	return message->ms > DAY * 1000 || message->bytes > PERF_MAX_BYTES ? -EPROTO : 1;
}

void perf_set_limit(struct perf_stream *stream, s64 ms, s64 bytes)
{
	stream->quota = ms ? PERF_MAX_BYTES : bytes;
	stream->deadline_us = ms ? monotonic_us() + ms * 1000 : INT64_MAX;
}

int perf_pour(struct perf_stream *stream)
{
	static char zeros[PERF_BLOCK_SIZE];
	ssize_t len;

	if (stream->sent == stream->quota || monotonic_us() >= stream->deadline_us)
		return shutdown(stream->fd, SHUT_WR) ? -(stream_error(stream->fd) ?: EPIPE) : 1;
	len = send(stream->fd, zeros, MIN(stream->quota - stream->sent, PERF_BLOCK_SIZE),
		   MSG_NOSIGNAL);
	if (len < 0)
		return failure();
	stream->sent += len;
	return 0;
}

int perf_sink(struct perf_stream *stream)
{
	static char block[PERF_BLOCK_SIZE];
	ssize_t len = recv(stream->fd, block, sizeof(block), 0);

	if (len < 0)
		return failure();
	stream->received += len;
	return !len;
}

void perf_print(s64 start_us, s64 end_us, s64 bytes, const char *label)
{
	double start = (double)start_us / 1e6, end = (double)end_us / 1e6;
	double rate = end > start ? 8 * (double)bytes / (end - start) : 0;

	out_json("start", json_real(start));
	out_json("end", json_real(end));
	out_number("bytes", NULL, bytes);
	out_number("bits_per_second", NULL, (s64)rate);
	out_text("%7.2f to %6.2f s %10.2f MiB %10.2f Mbit/s%s%s\n", start, end, (double)bytes / MIB,
		 rate / 1e6, *label ? "  " : "", label);
	fflush(stdout);
}

void perf_print_start(const struct perf_test *test, s64 connect_us)
{
	out_object(NULL);
	out_flag("reverse", NULL, test->reverse);
	out_json("connect_ms", json_real((double)connect_us / 1000));
	out_text("Connected in %.1f ms; %s %s on %lld %s%s\n", (double)connect_us / 1000,
		 test->reverse ? "receiving from" : "sending to", test->name,
		 (long long)test->parallel, test->options.stream ? "stream" : "flow",
		 test->parallel == 1 ? "" : "s");
	fflush(stdout);
}

void perf_print_result(s64 end_us, s64 bytes, bool interrupted)
{
	out_object("received");
	perf_print(0, end_us, bytes, interrupted ? "received, until interrupted" : "received");
	out_end();
	out_flag("interrupted", NULL, interrupted);
}

void perf_print_ready(u16 port)
{
	out_object(NULL);
	out_string("event", NULL, "ready");
	out_number("port", "Serving port %s\n", port);
	out_end();
}
