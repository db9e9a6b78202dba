// SPDX-License-Identifier: GPL-2.0
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/launch.h"
#include "common/sandbox.h"
#include "dir.h"
#include "version.h"

#define TICK_MS		250
#define SWEEP_MS	60000
#define RIGHTS		(SANDBOX_FILES | SANDBOX_NETWORK | SANDBOX_LOCAL | SANDBOX_SERVER | \
			 SANDBOX_DATABASE)

static const char summary[] =
	"Serve as a directory authority of this node's network. Start hornetd first.\n"
	"It ends with SIGTERM, or when the node is stopped.\n";

/* Returns a negative errno once the node has gone. */
static int read_node(struct dir *dir)
{
	int ret = nl_get_node(&dir->nl);

	if (ret)
		return ret == -ENOENT ? ret : 0;
	if (!nl_has(&dir->nl.reply, HORNET_A_NODE_RUNNING))
		return -ENETDOWN;
	dir->time_offset = (s64)nl_number(&dir->nl.reply, HORNET_A_NODE_TIME_OFFSET);
	dir->asker.family = (int)nl_number(&dir->nl.reply, HORNET_A_NODE_FAMILY);
	return 0;
}

static void on_tick(evutil_socket_t fd __always_unused, short what __always_unused, void *data)
{
	static s64 sweep_ms;
	struct dir *dir = data;

	if (read_node(dir)) {
		log_line(LOG_INFO, "exiting, since the node was stopped");
		event_base_loopbreak(dir->base);
		return;
	}
	if (llabs(dir_time_ms(dir) - sweep_ms) >= SWEEP_MS) {
		sweep_ms = dir_time_ms(dir);
		registry_sweep(dir);
	}
	round_tick(dir);
	check_tick(dir);
	measure_tick(dir);
}

static void on_signal(evutil_socket_t signal __always_unused, short what __always_unused,
		      void *data)
{
	log_line(LOG_INFO, "exiting");
	event_base_loopbreak(data);
}

/* These events last as long as the process. */
static int start_loop(struct dir *dir, struct error *err)
{
	static const int signals[] = { SIGINT, SIGTERM };
	struct event *event;

	dir->base = event_base_new();
	event = dir->base ? event_new(dir->base, -1, EV_PERSIST, on_tick, dir) : NULL;
	if (event)
		timer_start(event, TICK_MS);
	for (size_t i = 0; event && i < ARRAY_SIZE(signals); i++) {
		event = evsignal_new(dir->base, signals[i], on_signal, dir->base);
		if (event)
			event_add(event, NULL);
	}
	return event ? 0 : error_errno(err, "cannot start the event loop");
}

static int load(struct dir *dir, struct error *err)
{
	int ret = config_load(&dir->config, &dir->layout, err) ?:
		  identity_load(&dir->layout, dir->identity, err);

	if (ret)
		return ret;
	ret = folder_open(&dir->state, dir->layout.authority, err);
	if (ret == -ENOENT)
		return error_set(err, ret,
				 "this node is no authority; see \"hornet network help\"");
	if (!ret && flock(dir->state.fd, LOCK_EX | LOCK_NB))
		return error_set(err, -EWOULDBLOCK, "it is already running");
	ret = ret ?: store_load(&dir->state, AUTHORITY_KEY_FILE, signing_key_from_json, &dir->key,
				err) ?: charter_load(&dir->charter, &dir->state, err);
	if (ret)
		return ret;
	if (!charter_seat(&dir->charter, dir->key.public))
		return error_set(err, -EKEYREVOKED, "the charter has no seat for this authority");
	if (!(dir->config.roles & ROLE_SERVER) || !dir->config.streams)
		return error_set(err, -EINVAL,
				 "%s: an authority needs the role server, and streams",
				 dir->layout.config);
	if (nl_open(&dir->nl))
		return error_set(err, -ENOENT, "%s", dir->nl.err.text);
	if (read_node(dir))
		return error_set(err, -ENETDOWN, "no node is running; run \"%s\"",
				 dir->layout.start);
	return 0;
}

static int bring_up(struct dir *dir, struct launch *launch, struct error *err)
{
	int ret, listener;

	ret = launch_begin(launch, &dir->layout, err) ?: load(dir, err) ?: start_loop(dir, err);
	if (ret)
		return ret;
	raise_file_limit();
	listener = porter_open(dir, err);
	if (listener < 0)
		return listener;

	access_keypair(&dir->exchange, &dir->key);
	dir->asker.base = dir->base;
	dir->asker.member = &dir->exchange;
	dir->asker.closed = dir->charter.closed;
	dir->asker.time_offset = &dir->time_offset;
	verifier_init(&dir->verifier);
	ret = http_start(dir, listener, err) ?:
	      launch_confine(launch, dir->config.authority_user, RIGHTS, err) ?:
	      db_open(&dir->db, dir->state.path, err) ?: attest_load(dir, err) ?:
	      serve_load(dir, err);
	if (ret)
		return ret;

	catch_up_start(dir);
	log_line(LOG_INFO, "hornet-dir " HORNET_VERSION " is ready, as one of %u authorities",
		 dir->charter.seat_count);
	return launch_ready(launch, err);
}

int main(int argc, char **argv)
{
	struct launch launch = { .program = "hornet-dir", .summary = summary };
	static struct dir dir;
	struct error err;
	int ret;

	launch_parse(&launch, argc, argv);
	signal(SIGHUP, SIG_IGN);
	ret = bring_up(&dir, &launch, &err);
	if (ret)
		fprintf(stderr, "hornet-dir: %s\n", err.text);
	else
		ret = event_base_dispatch(dir.base);
	sqlite3_close(dir.db.handle);
	verifier_free(&dir.verifier);
	explicit_bzero(&dir.key, sizeof(dir.key));
	explicit_bzero(&dir.exchange, sizeof(dir.exchange));
	return ret || dir.failed ? 1 : 0;
}
