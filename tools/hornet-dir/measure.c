// SPDX-License-Identifier: GPL-2.0
/*
 * A relay's bandwidth: how fast it carries datagrams from this node back to this
 * node, and their echoes. It cannot forge those, so it cannot claim more than it has.
 */
#include <linux/sock_diag.h>
#include <unistd.h>

#include "common/control.h"
#include "common/stream.h"
#include "dir.h"

#define INTERVAL		HOUR
#define FAILURES_MAX		2
#define SETUP_MS		6000
/* It ends with whichever comes first. */
#define DURATION_MS		2000
#define ECHOES			4096
/* Each echo sends two more, up to a limit. After a silence it starts again. */
#define WINDOW_FIRST		64
#define WINDOW_MAX		2048
#define SILENCE_MS		250
/* A smaller change, as a share of the old weight, is not worth every client's download. */
#define CHANGE_MIN		5

struct trial {
	struct dir *dir;
	u8 identity[IDENTITY_LEN];
	int fd;
	struct event *event;
	s64 began_ms, flood_ms, heard_ms;
	unsigned int echoes, window, in_flight, overflows;
};

static void record(struct dir *dir, const u8 *identity, s64 rate, const char *why)
{
	struct db *db = &dir->db;
	/* A weight that was learned from other authorities is no part of the mean. */
	s64 old = db_run(db, "SELECT weight FROM nodes WHERE identity = ? AND measured", "k",
			 identity);
	s64 mean = old ? (old + rate) / 2 : rate;

	if (rate)
		db_run(db, "UPDATE nodes SET weight = ?, measured = 1, measure_failures = 0,\n"
			   "measure_due = ?, trouble = iif(reachable, NULL, trouble)\n"
			   "WHERE identity = ?",
		       "iik", llabs(mean - old) * CHANGE_MIN > old ? mean : old,
		       dir_time(dir) + INTERVAL / 2 + (s64)random_below(INTERVAL), identity);
	else
		db_run(db, "UPDATE nodes SET measure_failures = measure_failures + 1,\n"
			   "weight = iif(measure_failures + 1 < ?1, weight, 0),\n"
			   "trouble = iif(measure_failures + 1 < ?1 OR NOT reachable,\n"
			   "trouble, ?2),\n"
			   "measure_due = ?3 + min(?4 * (1 + measure_failures / 8), ?5)\n"
			   "WHERE identity = ?6",
		       "isiiik", (s64)FAILURES_MAX, why, dir_time(dir), (s64)dir->charter.period,
		       INTERVAL, identity);
}

/* With neither a @rate nor a reason, the trouble was this node's own. */
static void finish(struct trial *trial, s64 rate, const char *why)
{
	struct dir *dir = trial->dir;

	if (rate || why)
		record(dir, trial->identity, rate, why);
	if (trial->event)
		event_free(trial->event);
	if (trial->fd >= 0)
		close(trial->fd);
	dir->measuring = false;
	free(trial);
}

/* An empty message takes a whole cell too. */
static void fill_window(struct trial *trial)
{
	while (trial->in_flight < trial->window &&
	       trial->echoes + trial->in_flight < ECHOES + WINDOW_FIRST &&
	       !send(trial->fd, "", 0, 0))
		trial->in_flight++;
}

static void take_echo(struct trial *trial, s64 now)
{
	trial->heard_ms = now;
	trial->in_flight -= !!trial->in_flight;
	if (trial->flood_ms) {
		trial->echoes++;
		trial->window = MIN(trial->window + 1, WINDOW_MAX);
	} else {
		trial->flood_ms = now;
		trial->window = WINDOW_FIRST;
	}
}

/* An echo that found the socket's buffer full has still come through the relay. */
static void take_overflows(struct trial *trial, s64 now)
{
	u32 memory[SK_MEMINFO_VARS] = {};
	socklen_t size = sizeof(memory);

	getsockopt(trial->fd, SOL_SOCKET, SO_MEMINFO, memory, &size);
	for (; trial->overflows < memory[SK_MEMINFO_DROPS]; trial->overflows++)
		take_echo(trial, now);
}

static void on_event(evutil_socket_t fd, short what __always_unused, void *data)
{
	static const char idle[] = "it answers handshakes, but carries no traffic";
	struct trial *trial = data;
	s64 now = monotonic_ms(), elapsed;
	u8 byte;

	while (recv(fd, &byte, sizeof(byte), 0) >= 0)
		take_echo(trial, now);
	if (errno != EAGAIN) {
		finish(trial, 0, errno == ENETDOWN || errno == ENOBUFS ? NULL : idle);
		return;
	}
	take_overflows(trial, now);
	elapsed = now - (trial->flood_ms ?: now);
	if (trial->echoes >= ECHOES || elapsed >= DURATION_MS ||
	    (!trial->flood_ms && now - trial->began_ms >= SETUP_MS)) {
		/* Bytes in a millisecond are kB in a second. */
		s64 rate = (s64)trial->echoes * HORNET_BODY_DATA_LEN / MAX(elapsed, 1);

		finish(trial, MAX(rate, !!trial->echoes), idle);
		return;
	}
	if (now - trial->heard_ms >= SILENCE_MS) {
		trial->heard_ms = now;
		trial->in_flight = 0;
		trial->window = trial->flood_ms ? WINDOW_FIRST : 1;
	}
	fill_window(trial);
}

static bool introduce(const struct dir *dir, const struct descriptor_blob *blob)
{
	json_t *argument = json_pack("{so}", "descriptor", store_hex(blob->bytes, blob->len));
	struct error err;
	json_t *result;
	int ret = control_ask(&dir->layout, "introduce", argument, &result, &err);

	json_decref(result);
	return !ret;
}

static bool open_loop(struct trial *trial)
{
	struct dir *dir = trial->dir;
	struct sockaddr_hornet loop = {
		.shn_family = dir->asker.family, .shn_kind = HORNET_ADDR_IDENTITY,
	};
	int fd = socket(dir->asker.family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	trial->fd = fd;
	if (fd < 0)
		return false;
	identity_loop(loop.shn_addr, dir->identity);
	trial->event = event_new(dir->base, fd, EV_READ | EV_PERSIST, on_event, trial);
	return trial->event &&
	       !setsockopt(fd, SOL_HORNET, HORNET_PING, &(int){ 1 }, sizeof(int)) &&
	       !setsockopt(fd, SOL_HORNET, HORNET_PATH, trial->identity, IDENTITY_LEN) &&
	       !connect(fd, (struct sockaddr *)&loop, sizeof(loop));
}

/* One at a time, since they would share this node's own bandwidth. */
void measure_tick(struct dir *dir)
{
	struct trial *trial;
	struct descriptor_blob blob;
	struct descriptor node;
	bool found = false;
	sqlite3_stmt *row;

	/* Relays of a closed network learn from the consensus that this node is a member. */
	if (dir->measuring || (dir->charter.closed && !dir->published.whole))
		return;
	row = db_query(&dir->db, "UPDATE nodes SET measure_due = ?1 + ?2 WHERE identity =\n"
				 "(SELECT identity FROM nodes WHERE relay AND reachable AND\n"
				 "measure_due <= ?1 AND identity != ?3\n"
				 "ORDER BY measure_due LIMIT 1) RETURNING descriptor",
		       "iik", dir_time(dir), (s64)dir->charter.period, dir->identity);
	while (db_next(&dir->db, row))
		found = registry_read_node(row, &blob, &node);
	found = found && attest_admits_node(dir, &node);
	trial = found && introduce(dir, &blob) ? malloc(sizeof(*trial)) : NULL;
	if (!trial)
		return;
	*trial = (struct trial) {
		.dir = dir, .began_ms = monotonic_ms(), .heard_ms = monotonic_ms(), .window = 1,
	};
	memcpy(trial->identity, descriptor_identity(&node), IDENTITY_LEN);
	dir->measuring = true;
	if (!open_loop(trial)) {
		finish(trial, 0, NULL);
		return;
	}
	timer_start(trial->event, SILENCE_MS);
	fill_window(trial);
}
