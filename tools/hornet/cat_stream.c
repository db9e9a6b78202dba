// SPDX-License-Identifier: GPL-2.0
/* "hornet cat --stream". Any exit but the last line's resets the stream. */
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"
#include "common/stream.h"

#define BUFFER_SIZE	65536
/* How often to look at the send queue, which gives no event when it empties. */
#define DRAIN_POLL_MS	20

struct direction {
	bool ended;
	size_t start, end;
	char buffer[BUFFER_SIZE];
};

struct copy {
	int fd;
	int error;		/* of sending; it is reported after what has arrived is printed */
	size_t output_max;	/* the most that a write can take without blocking */
	s64 timeout_ms;
	struct direction up, down;
};

static bool has_data(const struct direction *direction)
{
	return direction->start < direction->end;
}

static bool must_retry(ssize_t len)
{
	return len < 0 && (errno == EAGAIN || errno == EINTR);
}

static int wait_for(struct pollfd *waits, nfds_t count, s64 ms)
{
	int ready;

	do {
		ready = poll(waits, count, (int)ms);
	} while (must_retry(ready));
	if (ready < 0)
		die("poll: %s", strerror(errno));
	return ready;
}

static int accept_one(int listener, s64 timeout_ms)
{
	struct pollfd wait = { .fd = listener, .events = POLLIN };
	int fd;

	do {
		if (!wait_for(&wait, 1, timeout_ms))
			die("timed out, and nobody has called");
		fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	} while (must_retry(fd) || (fd < 0 && errno == ECONNABORTED));
	if (fd < 0)
		socket_die(listener);
	close(listener);
	return fd;
}

static void await_connection(int fd, s64 timeout_ms)
{
	struct pollfd wait = { .fd = fd, .events = POLLOUT };

	if (!wait_for(&wait, 1, timeout_ms))
		die("timed out while connecting");
}

static void read_input(struct copy *copy)
{
	ssize_t len = read(STDIN_FILENO, copy->up.buffer, BUFFER_SIZE);

	if (must_retry(len))
		return;
	if (len < 0)
		die("cannot read the input: %s", strerror(errno));
	copy->up.start = 0;
	copy->up.end = len;
	copy->up.ended = !len;
	if (!len && shutdown(copy->fd, SHUT_WR))
		copy->error = stream_error(copy->fd) ?: EPIPE;
}

static void send_input(struct copy *copy)
{
	struct direction *up = &copy->up;
	ssize_t len = send(copy->fd, up->buffer + up->start, up->end - up->start, MSG_NOSIGNAL);

	if (len >= 0)
		up->start += len;
	else if (!must_retry(len))
		copy->error = errno;
}

/* So that whatever reads the output sees its end, while this process still sends. */
static void end_output(void)
{
	int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
	struct stat input, output;

	/* The input would hold it open. Any other socket, such as a journal's, may be shared. */
	if (!fstat(STDIN_FILENO, &input) && !fstat(STDOUT_FILENO, &output) &&
	    input.st_dev == output.st_dev && input.st_ino == output.st_ino)
		shutdown(STDOUT_FILENO, SHUT_WR);
	if (null < 0)
		return;
	dup2(null, STDOUT_FILENO);
	close(null);
}

static void receive(struct copy *copy)
{
	ssize_t len = recv(copy->fd, copy->down.buffer, BUFFER_SIZE, 0);

	if (must_retry(len))
		return;
	if (len < 0) {
		errno = copy->error ?: errno;
		socket_die(copy->fd);
	}
	copy->down.start = 0;
	copy->down.end = len;
	copy->down.ended = !len;
	if (!len)
		end_output();
}

static void write_output(struct copy *copy)
{
	struct direction *down = &copy->down;
	ssize_t len = write(STDOUT_FILENO, down->buffer + down->start,
			    MIN(down->end - down->start, copy->output_max));

	if (len >= 0)
		down->start += len;
	else if (!must_retry(len))
		die("cannot write the output: %s", strerror(errno));
}

/* Wait for one thing to do in each direction, and do it. False if @ms passed first. */
static bool step(struct copy *copy, s64 ms)
{
	bool sending = !copy->error && has_data(&copy->up), printing = has_data(&copy->down);
	bool reading = !copy->error && !sending && !copy->up.ended;
	bool receiving = !printing && !copy->down.ended;
	/* With nothing else to wait for on the socket, a failure must still end the wait. */
	bool watching = reading && copy->down.ended;
	struct pollfd waits[] = {
		{ .fd = reading ? STDIN_FILENO : -1, .events = POLLIN },
		{ .fd = sending ? copy->fd : -1, .events = POLLOUT },
		{ .fd = receiving ? copy->fd : -1, .events = POLLIN },
		{ .fd = printing ? STDOUT_FILENO : -1, .events = POLLOUT },
		{ .fd = watching ? copy->fd : -1 },
	};

	if (!wait_for(waits, ARRAY_SIZE(waits), ms))
		return false;
	if (waits[0].revents)
		read_input(copy);
	else if (waits[4].revents)
		copy->error = stream_error(copy->fd) ?: EPIPE;
	if (waits[1].revents)
		send_input(copy);
	if (waits[2].revents)
		receive(copy);
	if (waits[3].revents)
		write_output(copy);
	return true;
}

/* A send queue that shrinks is no silence, though it may be long before it has room. */
static void step_or_time_out(struct copy *copy)
{
	int unsent = copy->timeout_ms < 0 ? 0 : stream_unsent(copy->fd);

	if (!step(copy, copy->timeout_ms) && stream_unsent(copy->fd) >= unsent)
		die("timed out before the stream had ended");
}

static void drain(struct copy *copy)
{
	s64 active_ms = monotonic_ms();
	int unsent = stream_unsent(copy->fd);

	while (!(copy->error = stream_error(copy->fd)) && unsent) {
		int before = unsent;

		wait_for(NULL, 0, DRAIN_POLL_MS);
		unsent = stream_unsent(copy->fd);
		if (unsent < before)
			active_ms = monotonic_ms();
		else if (copy->timeout_ms >= 0 && monotonic_ms() - active_ms > copy->timeout_ms)
			die("timed out, with %d bytes unsent", unsent);
	}
}

void cat_stream(int fd, bool listening, s64 timeout_ms)
{
	static struct copy copy;
	struct stat output;

	copy.timeout_ms = timeout_ms;
	copy.fd = listening ? accept_one(fd, timeout_ms) : fd;
	stream_reset_on_close(copy.fd, true);
	stream_no_delay(copy.fd);
	/* The output stays blocking, since other processes may share it. */
	copy.output_max = !fstat(STDOUT_FILENO, &output) &&
			  (S_ISFIFO(output.st_mode) || S_ISSOCK(output.st_mode)) ?
			  PIPE_BUF : BUFFER_SIZE;
	if (!listening) {
		await_connection(fd, timeout_ms);
		copy.error = stream_error(fd);
	}

	while (!copy.down.ended || !(copy.up.ended || copy.error))
		step_or_time_out(&copy);
	if (!copy.error)
		drain(&copy);
	errno = copy.error;
	if (copy.error)
		socket_die(copy.fd);
	stream_reset_on_close(copy.fd, false);
}
