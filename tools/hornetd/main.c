// SPDX-License-Identifier: GPL-2.0
#include <signal.h>
#include <stdio.h>

#include "common/control.h"
#include "common/launch.h"
#include "common/sandbox.h"
#include "forwarder.h"
#include "ota.h"
#include "version.h"

static const char summary[] =
	"Start this network namespace's node, or attach to it, and serve it.\n"
	"SIGHUP reloads. SIGTERM leaves the node running; \"hornet stop\" ends both.\n";

static void dispatch(const struct nl_message *event, void *data)
{
	struct daemon *daemon = data;

	switch (event->command) {
	case HORNET_CMD_HANDSHAKE_NTF:
		link_handle_handshake(daemon, event);
		break;
	case HORNET_CMD_LINK_REQUEST_NTF:
		link_handle_request(daemon, event);
		break;
	case HORNET_CMD_LINK_NTF:
		ipsec_handle_link(daemon, event);
		break;
	case HORNET_CMD_FLOW_REQUEST_NTF:
		if (nl_number(event, HORNET_A_SESSION_PROTOCOL) == HORNET_PROTO_OTA)
			ota_call_handle_request(daemon, event);
		else
			source_handle_request(daemon, event);
		break;
	case HORNET_CMD_FLOW_FAIL_NTF:
		source_forget(daemon, nl_number(event, HORNET_A_SESSION_FLOW));
		ota_call_forget(daemon, nl_number(event, HORNET_A_SESSION_FLOW));
		errand_handle_failure(daemon, event);
		break;
	case HORNET_CMD_EXIT_REQUEST_NTF:
		errand_handle_exit_request(daemon, event);
		break;
	case HORNET_CMD_REPLY_NTF:
		setup_handle_reply(daemon, event);
		break;
	case HORNET_CMD_SETUP_NTF:
		destination_handle_setup(daemon, event);
		break;
	case HORNET_CMD_INTRODUCTION_NTF:
		introduction_handle(daemon, event);
		break;
	case HORNET_CMD_OTA_MESSAGE_NTF:
		if (nl_has(event, HORNET_A_OTA_HID))
			ota_router_certify(daemon, event);
		else
			ota_host_handle_message(daemon, event);
		break;
	case HORNET_CMD_NODE_NTF:
		node_tick(daemon);
		break;
	default:
		break;
	}
}

static void on_handshakes(evutil_socket_t fd __always_unused, short what __always_unused,
			  void *data)
{
	struct daemon *daemon = data;

	nl_read_events(&daemon->handshakes, dispatch, daemon);
}

static void on_requests(evutil_socket_t fd __always_unused, short what __always_unused, void *data)
{
	struct daemon *daemon = data;

	/* Requests are repeated, so after a loss only the node's state can be out of date. */
	if (nl_read_events(&daemon->requests, dispatch, daemon) == -ENOBUFS)
		node_tick(daemon);
}

static void on_tick(evutil_socket_t fd __always_unused, short what __always_unused, void *data)
{
	node_tick(data);
	services_count_load(data);
	carried_sample(data);
	attest_tick(data);
	metrics_tick(data);
}

static void on_signal(evutil_socket_t signal, short what __always_unused, void *data)
{
	struct daemon *daemon = data;
	struct error err;

	if (signal == SIGHUP) {
		node_reload(daemon, &err);
		return;
	}
	log_line(LOG_INFO, "exiting; the node keeps running");
	event_base_loopbreak(daemon->base);
}

/* These events last as long as the process. */
static bool watch(struct daemon *daemon, int fd, short what, event_callback_fn callback)
{
	struct event *event = event_new(daemon->base, fd, (short)(what | EV_PERSIST), callback,
					daemon);

	return event && !event_add(event, what ? NULL : &(struct timeval) { .tv_sec = 1 });
}

/* It looks for new events after each setup's turn. New events get the middle priority. */
static struct event_base *make_loop(void)
{
	struct event_config *config = event_config_new();
	struct event_base *base = NULL;

	static_assert(PRIORITIES / 2 - PRIORITY_USUAL == 0);
	if (config && !event_config_set_max_dispatch_interval(config, NULL, 1, PRIORITY_SETUPS))
		base = event_base_new_with_config(config);
	if (config)
		event_config_free(config);
	return base && !event_base_priority_init(base, PRIORITIES) ? base : NULL;
}

static int open_netlink(struct nl *nl, struct error *err)
{
	int ret = nl_open(nl);

	return ret ? error_set(err, ret, "%s", nl->err.text) : 0;
}

/* A node that had IPsec until now needs the parent too, to take its peers away. */
static int make_parent(struct daemon *daemon, bool background, struct error *err)
{
	struct nl *nl = &daemon->commands;
	bool ipsec = daemon->config.ipsec ||
		     (!nl_get_node(nl) && nl_number(&nl->reply, HORNET_A_NODE_CIRCUIT_PORT));

	daemon->ipsec.channel = -1;
	daemon->gateway.on = node_wants_gateway(daemon, &daemon->config);
	ota_ipsec_prepare(daemon);
	if (!ipsec && !daemon->gateway.on && !daemon->ota.ipsec_role)
		return 0;
	return parent_fork(daemon, ipsec, background, err);
}

static bool has_forwarder(const struct daemon *daemon)
{
	return daemon->gateway.on || network_joined(&daemon->network);
}

/* Everything that needs privilege. The kernel checks who opened a netlink socket. */
static int open_all(struct daemon *daemon, bool background, struct error *err)
{
	int ret, listener;

	ret = open_netlink(&daemon->commands, err) ?: open_netlink(&daemon->handshakes, err) ?:
	      open_netlink(&daemon->requests, err) ?: lock_check_free(daemon, err) ?:
	      config_load(&daemon->config, &daemon->layout, err) ?:
	      identity_load(&daemon->layout, daemon->identity, err) ?:
	      folder_open(&daemon->state, daemon->layout.daemon_state, err) ?:
	      folder_open(&daemon->descriptors, daemon->config.descriptors, err) ?:
	      control_lock(&daemon->layout, err);
	if (ret < 0)
		return ret;
	ret = network_load(&daemon->network, &daemon->state, err) ?:
	      make_parent(daemon, background, err);
	if (!ret && has_forwarder(daemon))
		ret = forwarder_fork(daemon, err);
	ret = ret ?: witness_fork(daemon, err) ?: key_log_open(daemon, err);
	if (ret)
		return ret;
	listener = server_open(daemon, err);
	if (listener < 0)
		return listener;

	daemon->base = make_loop();
	if (!daemon->base || !watch(daemon, listener, EV_READ, server_accept) ||
	    !watch(daemon, mnl_socket_get_fd(daemon->handshakes.socket), EV_READ, on_handshakes) ||
	    !watch(daemon, mnl_socket_get_fd(daemon->requests.socket), EV_READ, on_requests) ||
	    !watch(daemon, SIGHUP, EV_SIGNAL, on_signal) ||
	    !watch(daemon, SIGINT, EV_SIGNAL, on_signal) ||
	    !watch(daemon, SIGTERM, EV_SIGNAL, on_signal) || !watch(daemon, -1, 0, on_tick))
		return error_errno(err, "cannot start the event loop");
	update_prepare(daemon);
	metrics_open(daemon);
	return attest_prepare(daemon, err) ?: ipsec_watch(daemon, &daemon->ipsec, err) ?:
	       ipsec_watch(daemon, &daemon->ota.ipsec, err) ?:
	       (daemon->gateway.on ? gateway_watch(daemon, err) : 0) ?:
	       (has_forwarder(daemon) ? forwarder_watch(daemon, err) : 0);
}

/* Only a node that has authorities to talk to may make sockets. */
static unsigned int rights_of(const struct daemon *daemon)
{
	return SANDBOX_FILES | (network_joined(&daemon->network) ? SANDBOX_NETWORK : 0) |
	       (daemon->metrics.fd >= 0 ? SANDBOX_ANSWER : 0);
}

static int bring_up(struct daemon *daemon, struct launch *launch, struct error *err)
{
	int ret;

	ret = launch_begin(launch, &daemon->layout, err) ?:
	      open_all(daemon, launch->background, err) ?:
	      launch_confine(launch, daemon->config.user, rights_of(daemon), err) ?:
	      node_start(daemon, err);
	if (ret)
		return ret;

	log_line(LOG_INFO, "hornetd " HORNET_VERSION " is ready, as %s, with %zu descriptors",
		 roles_text(daemon->config.roles), daemon->directory.count);
	health_log(daemon);
	metrics_tick(daemon);
	return launch_ready(launch, err);
}

int main(int argc, char **argv)
{
	struct launch launch = { .program = "hornetd", .summary = summary };
	static struct daemon daemon;
	struct error err;
	int ret;

	launch_parse(&launch, argc, argv);
	ret = bring_up(&daemon, &launch, &err);
	if (ret)
		fprintf(stderr, "hornetd: %s\n", err.text);
	else
		ret = event_base_dispatch(daemon.base);
	explicit_bzero(&daemon.own, sizeof(daemon.own));
	explicit_bzero(&daemon.ipsec.self, sizeof(daemon.ipsec.self));
	explicit_bzero(&daemon.ota, sizeof(daemon.ota));
	return ret || daemon.failed ? 1 : 0;
}
