// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/control.h"
#include "daemon.h"
#include "version.h"

struct options {
	const char *netns, *log, *pid_file;
	bool background;
};

static const char usage[] =
	"Usage: hornetd [-n NETNS] [-d] [--log FILE] [--pid-file FILE]\n"
	"\n"
	"Start this network namespace's node, or attach to it, and serve it.\n"
	"\n"
	"  -n, --netns NETNS    enter a namespace, and use its configuration and state\n"
	"  -d, --daemon         go to the background once the node is ready\n"
	"      --log FILE       log there, not to standard error or (with -d) syslog\n"
	"      --pid-file FILE  write the process id there\n"
	"  -V, --version\n"
	"\n"
	"SIGHUP reloads. SIGTERM leaves the node running; \"hornet stop\" ends both.\n";

static void parse_options(int argc, char **argv, struct options *options)
{
	static const struct option known[] = {
		{ "netns", required_argument, NULL, 'n' },
		{ "daemon", no_argument, NULL, 'd' },
		{ "log", required_argument, NULL, 'l' },
		{ "pid-file", required_argument, NULL, 'p' },
		{ "version", no_argument, NULL, 'V' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};
	int option;

	while ((option = getopt_long(argc, argv, "n:dVh", known, NULL)) != -1) {
		switch (option) {
		case 'n':
			options->netns = optarg;
			break;
		case 'd':
			options->background = true;
			break;
		case 'l':
			options->log = optarg;
			break;
		case 'p':
			options->pid_file = optarg;
			break;
		case 'V':
			puts("hornetd " HORNET_VERSION);
			exit(0);
		default:
			fputs(usage, option == 'h' ? stdout : stderr);
			exit(option == 'h' ? 0 : 2);
		}
	}
	if (optind < argc) {
		fputs(usage, stderr);
		exit(2);
	}
}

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
		source_handle_request(daemon, event);
		break;
	case HORNET_CMD_FLOW_FAIL_NTF:
		source_forget(daemon, nl_number(event, HORNET_A_SESSION_FLOW));
		break;
	case HORNET_CMD_REPLY_NTF:
		source_handle_reply(daemon, event);
		break;
	case HORNET_CMD_SETUP_NTF:
		destination_handle_setup(daemon, event);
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

static int open_netlink(struct nl *nl, struct error *err)
{
	int ret = nl_open(nl);

	return ret ? error_set(err, ret, "%s", nl->err.text) : 0;
}

/* A node that had IPsec until now needs the parent too, to take its peers away. */
static int make_parent(struct daemon *daemon, bool background, struct error *err)
{
	struct nl *nl = &daemon->commands;

	daemon->ipsec.channel = -1;
	if (!daemon->config.ipsec &&
	    (nl_get_node(nl) || !nl_number(&nl->reply, HORNET_A_NODE_CIRCUIT_PORT)))
		return 0;
	daemon->ipsec.channel = parent_fork(&daemon->config, background, err);
	return MIN(daemon->ipsec.channel, 0);
}

/* Everything that needs privilege. The kernel checks who opened a netlink socket. */
static int open_all(struct daemon *daemon, bool background, struct error *err)
{
	int ret, listener;

	ret = open_netlink(&daemon->commands, err) ?: open_netlink(&daemon->handshakes, err) ?:
	      open_netlink(&daemon->requests, err) ?:
	      config_load(&daemon->config, &daemon->layout, err) ?:
	      identity_load(&daemon->layout, daemon->identity, err) ?:
	      folder_open(&daemon->state, daemon->layout.daemon_state, err) ?:
	      folder_open(&daemon->descriptors, daemon->config.descriptors, err) ?:
	      control_lock(&daemon->layout, err);
	if (ret < 0)
		return ret;
	ret = make_parent(daemon, background, err);
	if (ret)
		return ret;
	listener = server_open(daemon, err);
	if (listener < 0)
		return listener;

	daemon->base = event_base_new();
	if (!daemon->base || !watch(daemon, listener, EV_READ, server_accept) ||
	    !watch(daemon, mnl_socket_get_fd(daemon->handshakes.socket), EV_READ, on_handshakes) ||
	    !watch(daemon, mnl_socket_get_fd(daemon->requests.socket), EV_READ, on_requests) ||
	    !watch(daemon, SIGHUP, EV_SIGNAL, on_signal) ||
	    !watch(daemon, SIGINT, EV_SIGNAL, on_signal) ||
	    !watch(daemon, SIGTERM, EV_SIGNAL, on_signal) || !watch(daemon, -1, 0, on_tick))
		return error_errno(err, "cannot start the event loop");
	return daemon->ipsec.channel < 0 ? 0 : ipsec_watch(daemon, err);
}

static int write_pid(const char *path, struct error *err)
{
	FILE *file = fopen(path, "we");

	if (!file)
		return error_errno(err, path);
	fprintf(file, "%d\n", getpid());
	return fclose(file) ? error_errno(err, path) : 0;
}

/* Only the child returns, with a pipe. The parent exits well if a byte comes through it. */
static int fork_away(struct error *err)
{
	int ends[2];
	pid_t child;
	char byte;

	if (pipe2(ends, O_CLOEXEC))
		return error_errno(err, "pipe");
	child = fork();
	if (child < 0)
		return error_errno(err, "fork");
	if (child) {
		close(ends[1]);
		_exit(read(ends[0], &byte, 1) != 1);
	}
	close(ends[0]);
	setsid();
	return ends[1];
}

static int report_ready(int pipe, struct error *err)
{
	if (stdio_to_null() || write(pipe, "", 1) != 1)
		return error_errno(err, "cannot go to the background");
	close(pipe);
	return 0;
}

static int bring_up(struct daemon *daemon, const struct options *options, struct error *err)
{
	int ret, ready = -1;

	if (geteuid())
		return error_set(err, -EPERM, "only root can start it; try sudo");
	ret = libraries_init(err) ?: layout_init(&daemon->layout, options->netns, err);
	if (ret)
		return ret;
	if (options->background) {
		ready = fork_away(err);
		if (ready < 0)
			return ready;
	}

	ret = open_all(daemon, options->background, err) ?:
	      log_open(options->log, options->background, err);
	if (!ret && options->pid_file)
		ret = write_pid(options->pid_file, err);
	if (!ret && chdir("/"))
		ret = error_errno(err, "/");
	ret = ret ?: sandbox_enter(daemon->config.user, err) ?: node_start(daemon, err);
	if (ret)
		return ret;

	log_line(LOG_INFO, "hornetd " HORNET_VERSION " is ready, as %s, with %zu descriptors",
		 roles_text(daemon->config.roles), daemon->directory.count);
	health_log(daemon);
	return options->background ? report_ready(ready, err) : 0;
}

int main(int argc, char **argv)
{
	static struct daemon daemon;
	struct options options = {};
	struct error err;
	int ret;

	parse_options(argc, argv, &options);
	/* A socket inherited from the caller would be within the sandbox's reach. */
	closefrom(STDERR_FILENO + 1);
	umask(022);
	signal(SIGPIPE, SIG_IGN);

	ret = bring_up(&daemon, &options, &err);
	if (ret)
		fprintf(stderr, "hornetd: %s\n", err.text);
	else
		ret = event_base_dispatch(daemon.base);
	explicit_bzero(&daemon.own, sizeof(daemon.own));
	explicit_bzero(&daemon.ipsec.self, sizeof(daemon.ipsec.self));
	return ret || daemon.failed ? 1 : 0;
}
