// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "common/launch.h"
#include "forwarder.h"

int forwarder_fork(struct daemon *daemon, struct error *err)
{
	struct error why;
	int inside = daemon->gateway.on ? inside_fork(daemon->config.user, &why) : -1;
	pid_t pid;

	/* Circuits can do without. */
	if (daemon->gateway.on && inside < 0)
		error_format(&daemon->gateway.inside_trouble,
			     "DNS and services' virtual addresses are not served: %s", why.text);
	pid = child_fork(&daemon->forwarder, err);
	if (!pid)
		forwarder_run(daemon->config.user, daemon->forwarder, inside);
	if (inside >= 0)
		close(inside);
	return MIN(pid, 0);
}

/* It handles what strangers send, so nothing that it says is trusted. */
static void on_message(evutil_socket_t fd, short what __always_unused, void *data)
{
	struct daemon *daemon = data;
	union {
		u32 kind;
		struct forwarder_report report;
		struct errand errand;
	} message = {};

	if (recv(fd, &message, sizeof(message), MSG_DONTWAIT) <= 0) {
		log_line(LOG_ERR, "the forwarder has gone; exiting, but the node keeps running");
		daemon->failed = true;
		event_base_loopbreak(daemon->base);
	} else if (message.kind == MESSAGE_REPORT) {
		error_format(&daemon->forwarder_trouble, "%.200s", message.report.services.text);
		error_format(&daemon->gateway.forwarder_trouble, "%.200s",
			     message.report.gateway.text);
	} else {
		errand_run(daemon, &message.errand);
	}
}

int forwarder_watch(struct daemon *daemon, struct error *err)
{
	struct event *readable = event_new(daemon->base, daemon->forwarder, EV_READ | EV_PERSIST,
					   on_message, daemon);

	if (!readable || event_add(readable, NULL))
		return error_errno(err, "cannot start the event loop");
	return 0;
}

bool forwarder_tell(struct daemon *daemon, const void *message, size_t len)
{
	return send(daemon->forwarder, message, len, MSG_DONTWAIT) > 0;
}
