// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "herald.h"
#include "launch.h"
#include "log.h"
#include "sandbox.h"
#include "seal.h"
#include "version.h"

static _Noreturn void exit_with_usage(const struct launch *launch, int status)
{
	fprintf(status ? stderr : stdout,
		"Usage: %s [-n NETNS] [-d] [--log FILE] [--pid-file FILE]\n"
		"\n"
		"%s\n"
		"  -n, --netns NETNS    enter a namespace, and use its configuration and state\n"
		"  -d, --daemon         go to the background once it is ready\n"
		"      --log FILE       log there, not to standard error or (with -d) syslog\n"
		"      --pid-file FILE  write the process id there\n"
		"  -V, --version\n", launch->program, launch->summary);
	exit(status);
}

void launch_parse(struct launch *launch, int argc, char **argv)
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
			launch->netns = optarg;
			break;
		case 'd':
			launch->background = true;
			break;
		case 'l':
			launch->log = optarg;
			break;
		case 'p':
			launch->pid_file = optarg;
			break;
		case 'V':
			printf("%s " HORNET_VERSION "\n", launch->program);
			exit(0);
		default:
			exit_with_usage(launch, option == 'h' ? 0 : 2);
		}
	}
	if (optind < argc)
		exit_with_usage(launch, 2);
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

static bool is_awaited(const struct launch *launch)
{
	return launch->background || launch->supervised;
}

int launch_begin(struct launch *launch, struct layout *layout, struct error *err)
{
	int ret;

	/* A socket inherited from the caller would be within the sandbox's reach. */
	closefrom(STDERR_FILENO + 1);
	umask(022);
	signal(SIGPIPE, SIG_IGN);
	if (geteuid())
		return error_set(err, -EPERM, "only root can start it; try sudo");
	seal_attach(layout);
	ret = libraries_init(err) ?: layout_init(layout, launch->netns, err);
	launch->supervised = !launch->background && herald_is_awaited();
	if (ret || !is_awaited(launch))
		return ret;
	launch->ready = launch->supervised ? herald_fork(err) : fork_away(err);
	return MIN(launch->ready, 0);
}

int launch_confine(const struct launch *launch, const char *user, unsigned int rights,
		   struct error *err)
{
	/* Only now, so that no process that was forked earlier has the key. */
	int ret = seal_settle(err) ?: log_open(launch->program, launch->log, is_awaited(launch), err);

	if (!ret && launch->pid_file)
		ret = write_pid(launch->pid_file, err);
	if (!ret && chdir("/"))
		ret = error_errno(err, "/");
	return ret ?: sandbox_enter(user, rights, err);
}

int launch_ready(const struct launch *launch, struct error *err)
{
	if (!is_awaited(launch))
		return 0;
	if ((launch->background && stdio_to_null()) || write(launch->ready, "", 1) != 1)
		return error_errno(err, "cannot report that it is ready");
	close(launch->ready);
	return 0;
}

int stdio_to_null(void)
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
	    dup2(null, STDERR_FILENO) < 0)
		return -1;
	return close(null);
}

pid_t child_fork(int *channel, struct error *err)
{
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return error_errno(err, "socketpair");
	pid = fork();
	if (pid < 0) {
		pid = error_errno(err, "fork");
		close(ends[0]);
	}
	*channel = ends[!pid];
	close(ends[!!pid]);
	return pid;
}

void child_detach(int channel)
{
	/* Above all the daemon's lock and its netlink sockets must go. */
	dup2(channel, CHILD_CHANNEL);
	closefrom(CHILD_CHANNEL + 1);
	signal(SIGHUP, SIG_IGN);
	signal(SIGINT, SIG_IGN);
	if (stdio_to_null() || chdir("/"))
		_exit(1);
}
