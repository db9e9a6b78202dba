// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <unistd.h>

#include "splice.h"
#include "stream.h"

/* A socket gives no event for an empty send queue, nor for an error while nobody waits on it. */
#define CHECK_MIN_MS	2
#define CHECK_MAX_MS	1000

struct side {
	struct splice *splice;
	struct side *other;
	int fd;
	struct event *readable, *writable;
	bool ended;		/* nothing more will be read from it */
	bool shut;		/* it has been sent the end of the stream */
	bool failed;		/* nothing more can be written to it */
	bool cut;		/* what it sent is incomplete, whatever read() says */
	size_t start, end;	/* what was read from it, and waits for the other */
	char *buffer;
};

/* Used by its event loop's thread alone. */
struct splice {
	struct side sides[SPLICE_SIDES];
	struct splice_result result;
	bool connecting;
	struct event *timer;
	int check_ms;
	/* After a failure: how much the surviving side had taken, and when that last rose. */
	s64 taken, taken_ms;
	splice_done *done;
	void *data;
	char buffers[SPLICE_SIDES][SPLICE_BUFFER_SIZE];
};

static int index_of(const struct side *side)
{
	return (int)(side - side->splice->sides);
}

static bool has_data(const struct side *side)
{
	return side->start < side->end;
}

static void check_in(struct splice *splice, int ms)
{
	splice->check_ms = ms;
	timer_start(splice->timer, ms);
}

/*
 * TCP reports a reset once, to whichever call comes first, and reads then give 0 as at a true
 * end. Only EPIPE means that the end had arrived before the reset.
 */
static void fail(struct side *side, int error)
{
	struct splice *splice = side->splice;

	if (!splice->result.error) {
		splice->result.error = error;
		splice->result.side = index_of(side);
		splice->result.reason = stream_reason(side->fd);
		splice->taken_ms = monotonic_ms();
		check_in(splice, CHECK_MIN_MS);
	}
	side->failed = true;
	side->cut |= error != EPIPE && !side->ended;
}

static void check_error(struct side *side)
{
	int error = side->failed ? 0 : stream_error(side->fd);

	if (error)
		fail(side, error);
}

static void fill(struct side *from)
{
	ssize_t len = recv(from->fd, from->buffer, SPLICE_BUFFER_SIZE, 0);

	if (len < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	if (len < 0) {
		fail(from, errno);
		from->cut = true;
	}
	from->ended = len <= 0;
	from->start = 0;
	from->end = MAX(len, 0);
}

static void flush(struct side *from)
{
	struct side *to = from->other;

	if (has_data(from) && !to->failed) {
		ssize_t len = send(to->fd, from->buffer + from->start, from->end - from->start,
				   MSG_NOSIGNAL);

		if (len >= 0) {
			from->start += len;
			from->splice->result.delivered[index_of(to)] += len;
		} else if (errno != EAGAIN && errno != EINTR) {
			fail(to, errno);
		}
	}
	if (from->ended && !from->cut && !to->shut && !to->failed) {
		to->shut = true;
		if (shutdown(to->fd, SHUT_WR))
			fail(to, stream_error(to->fd) ?: ENOTCONN);
	}
}

static void release(struct splice *splice)
{
	for (int i = 0; i < SPLICE_SIDES; i++) {
		struct side *side = &splice->sides[i];

		if (side->readable)
			event_free(side->readable);
		if (side->writable)
			event_free(side->writable);
		close(side->fd);
	}
	if (splice->timer)
		event_free(splice->timer);
	free(splice);
}

static void finish(struct splice *splice)
{
	struct splice_result result = splice->result;
	splice_done *done = splice->done;
	void *data = splice->data;

	for (int i = 0; i < SPLICE_SIDES && !result.error; i++)
		stream_reset_on_close(splice->sides[i].fd, false);
	release(splice);
	done(&result, data);
}

/* A reset discards what is unsent, so it waits until the survivor has what came before it. */
static bool may_reset(struct splice *splice)
{
	struct side *failed = &splice->sides[splice->result.side], *survivor = failed->other;
	s64 unsent, taken, now = monotonic_ms();

	if (survivor->failed)
		return true;
	unsent = stream_unsent(survivor->fd);
	if (failed->ended && !unsent)
		return true;
	taken = (s64)splice->result.delivered[index_of(survivor)] - unsent;
	if (taken > splice->taken) {
		splice->taken = taken;
		splice->taken_ms = now;
	}
	return now - splice->taken_ms >= SPLICE_DRAIN_SECONDS * 1000;
}

static bool is_over(struct splice *splice)
{
	if (splice->result.error)
		return may_reset(splice);
	return splice->sides[SPLICE_CALLER].shut && splice->sides[SPLICE_TARGET].shut;
}

static void want(struct side *side, struct event *event, bool wanted)
{
	if (!wanted)
		event_del(event);
	else if (event_add(event, NULL))
		fail(side, ENOMEM);
}

static void advance(struct splice *splice)
{
	for (int i = 0; i < SPLICE_SIDES; i++)
		flush(&splice->sides[i]);
	/* Reading goes on, since a peer may take nothing until its own write has finished. */
	for (int i = 0; i < SPLICE_SIDES; i++)
		if (splice->sides[!i].failed)
			splice->sides[i].start = splice->sides[i].end;
	if (is_over(splice)) {
		finish(splice);
		return;
	}
	for (int i = 0; i < SPLICE_SIDES; i++) {
		struct side *side = &splice->sides[i];

		want(side, side->readable, !side->ended && !has_data(side));
		want(side, side->writable, has_data(side->other));
	}
}

static void on_readable(int fd __always_unused, short what __always_unused, void *data)
{
	struct side *side = data;

	fill(side);
	if (side->ended && side->failed)
		check_in(side->splice, CHECK_MIN_MS);
	advance(side->splice);
}

static void on_writable(int fd __always_unused, short what __always_unused, void *data)
{
	struct side *side = data;
	struct splice *splice = side->splice;

	if (splice->connecting) {
		splice->connecting = false;
		check_error(side);
		/* A target can answer, write and reset before this runs. */
		splice->result.connected = !side->failed || splice->result.error == ECONNRESET ||
					   splice->result.error == EPIPE;
		if (!splice->result.connected) {
			finish(splice);
			return;
		}
		if (!side->failed)
			check_in(splice, CHECK_MAX_MS);
	}
	advance(splice);
}

static void on_timer(int fd __always_unused, short what __always_unused, void *data)
{
	struct splice *splice = data;

	check_in(splice, MIN(2 * splice->check_ms, CHECK_MAX_MS));
	for (int i = 0; i < SPLICE_SIDES; i++)
		if (!event_pending(splice->sides[i].readable, EV_READ, NULL))
			check_error(&splice->sides[i]);
	advance(splice);
}

int splice_start(struct event_base *base, int caller, int target, splice_done *done, void *data)
{
	const int fds[SPLICE_SIDES] = { [SPLICE_CALLER] = caller, [SPLICE_TARGET] = target };
	struct splice *splice = malloc(sizeof(*splice));
	bool made = true;

	/* From here on, even the death of this process is no clean end of either stream. */
	for (int i = 0; i < SPLICE_SIDES; i++)
		stream_reset_on_close(fds[i], true);
	if (!splice) {
		close(caller);
		close(target);
		return -ENOMEM;
	}

	/* The buffers are left untouched, so that a quiet connection costs few pages. */
	memset(splice, 0, offsetof(struct splice, buffers));
	splice->connecting = true;
	splice->done = done;
	splice->data = data;
	splice->timer = evtimer_new(base, on_timer, splice);
	for (int i = 0; i < SPLICE_SIDES; i++) {
		struct side *side = &splice->sides[i];

		side->splice = splice;
		side->other = &splice->sides[!i];
		side->fd = fds[i];
		side->buffer = splice->buffers[i];
		side->readable = event_new(base, fds[i], EV_READ | EV_PERSIST, on_readable, side);
		side->writable = event_new(base, fds[i], EV_WRITE | EV_PERSIST, on_writable, side);
		made = made && side->readable && side->writable;
		/* The peers have already chosen when to send. */
		stream_no_delay(side->fd);
		setsockopt(side->fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
	}
	if (made && splice->timer && !event_add(splice->sides[SPLICE_TARGET].writable, NULL))
		return 0;
	release(splice);
	return -ENOMEM;
}
