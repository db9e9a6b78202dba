// SPDX-License-Identifier: GPL-2.0
/* Children, the one place that waits, and the ways to end. */
#include <fcntl.h>
#include <linux/input.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/reboot.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/launch.h"
#include "init.h"

#define GROUP		"/sys/fs/cgroup/children"
#define BUTTONS_MAX	8
#define TICK_MS		1000
#define FREEZE_MS	5000
#define EXIT_MS		10000
/* So that the cause can be read, and a lasting fault does not wear the machine out. */
#define RESTART_MS	10000

enum { SIGNALS, LOG, BUTTONS };

static struct pollfd watched[BUTTONS + BUTTONS_MAX];
static nfds_t watched_count;

/* The child that run() waits for, or 0. */
static pid_t command;
static int command_status;

/* What poll_once() has seen. */
static bool pressed, daemon_died, childless;

int process_prepare(struct error *err)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigprocmask(SIG_BLOCK, &set, NULL);
	if (stdio_to_null() || mkdir(GROUP, 0755) || mkfifo(LOG_PIPE, 0600))
		return error_errno(err, "cannot prepare for processes");
	for (size_t i = 0; i < ARRAY_SIZE(watched); i++)
		watched[i] = (struct pollfd) { .fd = -1, .events = POLLIN };
	watched_count = ARRAY_SIZE(watched);
	watched[SIGNALS].fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
	watched[LOG].fd = open(LOG_PIPE, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	if (watched[SIGNALS].fd < 0 || watched[LOG].fd < 0)
		return error_errno(err, "cannot prepare for processes");
	return 0;
}

void process_watch_buttons(void)
{
	for (int i = 0; i < BUTTONS_MAX; i++) {
		struct text path;

		snprintf(path.s, sizeof(path.s), "/dev/input/event%d", i);
		if (watched[BUTTONS + i].fd < 0)
			watched[BUTTONS + i].fd = open(path.s, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	}
}

static void reap(void)
{
	struct signalfd_siginfo info;
	int status;
	pid_t pid;

	while (read(watched[SIGNALS].fd, &info, sizeof(info)) > 0)
		;
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		daemon_died |= pid != command;
		if (pid == command) {
			command = 0;
			command_status = status;
		}
	}
	childless = pid < 0;
}

static void read_button(struct pollfd *button)
{
	struct input_event event;

	while (read(button->fd, &event, sizeof(event)) > 0)
		pressed |= event.type == EV_KEY && event.code == KEY_POWER && event.value;
	if (errno != EAGAIN) {
		close(button->fd);
		button->fd = -1;
	}
}

static void poll_once(s64 ms)
{
	static char text[65536];
	ssize_t len;

	poll(watched, watched_count, (int)MAX(MIN(ms, TICK_MS), 0));
	if (!watched_count)
		return;
	/* First, so that a child's last words come before what is said about it. */
	reap();
	len = read(watched[LOG].fd, text, sizeof(text));
	if (len > 0)
		console_write(text, len);
	for (int i = 0; i < BUTTONS_MAX; i++)
		if (watched[BUTTONS + i].revents)
			read_button(&watched[BUTTONS + i]);
}

static void poll_until(const bool *condition, s64 ms)
{
	for (s64 deadline = monotonic_ms() + ms; !*condition && monotonic_ms() < deadline;)
		poll_once(deadline - monotonic_ms());
}

static void stop_all(void)
{
	struct error err;

	poll_once(0);
	kill(-1, SIGTERM);
	poll_until(&childless, EXIT_MS);
	kill(-1, SIGKILL);
	poll_until(&childless, EXIT_MS);
	if (state_save(&err))
		say("error: %s", err.text);
	state_close();
}

static _Noreturn void end(void)
{
	say(pressed ? "powering off" : "rebooting");
	console_drain();
	reboot(pressed ? RB_POWER_OFF : RB_AUTOBOOT);
	/* The kernel panics, and so reboots. */
	_exit(1);
}

void restart(const char *why)
{
	say("error: %s", why);
	stop_all();
	poll_until(&pressed, RESTART_MS);
	end();
}

void halt(const char *why)
{
	stop_all();
	say("error: %s", why);
	say("stopped; the measurement is %s", *image.measurement.s ? image.measurement.s : "unknown");
	while (!pressed)
		poll_once(TICK_MS);
	end();
}

static void step(s64 ms)
{
	poll_once(ms);
	if (pressed) {
		stop_all();
		end();
	}
	/* No other hornetd could take over: the module obeys only the one that locked it. */
	if (daemon_died)
		restart("a daemon has ended");
	state_tick();
}

void await(s64 ms)
{
	for (s64 deadline = monotonic_ms() + ms; monotonic_ms() < deadline;)
		step(deadline - monotonic_ms());
}

static _Noreturn void be_child(const char *const *argv)
{
	static char *const environment[] = { NULL };
	int log = open(LOG_PIPE, O_WRONLY | O_CLOEXEC);
	struct error err;
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (log >= 0 && dup2(log, STDERR_FILENO) >= 0 &&
	    !kernel_write(GROUP "/cgroup.procs", "0", &err))
		execve(argv[0], (char *const *)argv, environment);
	perror(argv[0]);
	_exit(1);
}

bool run(const char *const *argv)
{
	pid_t child = fork();

	if (!child)
		be_child(argv);
	if (child < 0)
		return false;
	for (command = child; command;)
		step(TICK_MS);
	return !command_status;
}

int process_freeze(struct error *err)
{
	s64 deadline = monotonic_ms() + FREEZE_MS;
	int ret = kernel_write(GROUP "/cgroup.freeze", "1", err);
	char events[256];

	while (!ret) {
		ret = kernel_read(GROUP "/cgroup.events", events, sizeof(events), err);
		if (ret || strstr(events, "frozen 1"))
			break;
		if (monotonic_ms() > deadline)
			return error_set(err, -ETIMEDOUT, "the daemons do not pause");
		usleep(500);
	}
	return ret;
}

void process_thaw(void)
{
	struct error err;

	if (kernel_write(GROUP "/cgroup.freeze", "0", &err))
		say("error: %s", err.text);
}
