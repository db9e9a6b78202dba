// SPDX-License-Identifier: GPL-2.0
/* "hornet top": its rounds, and the terminal. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "top.h"

#define INTERVAL_MIN_MS	100

/* Switch to the other screen and hide the cursor, and back. */
#define SCREEN_ENTER	"\033[?1049h\033[?25l"
#define SCREEN_LEAVE	"\033[?25h\033[?1049l"
#define SCREEN_HOME	"\033[H"

struct top {
	s64 count, interval_ms;
	bool live;
	int signals;
	struct termios modes;	/* the caller's */
	struct top_sample sample;
};

static void screen_enter(struct top *top)
{
	struct termios modes = top->modes;

	modes.c_lflag &= ~(ICANON | ECHO);
	modes.c_cc[VMIN] = 1;
	modes.c_cc[VTIME] = 0;
	tcsetattr(STDIN_FILENO, TCSANOW, &modes);
	fputs(SCREEN_ENTER, stdout);
}

static void screen_leave(const struct top *top)
{
	fputs(SCREEN_LEAVE, stdout);
	fflush(stdout);
	tcsetattr(STDIN_FILENO, TCSAFLUSH, &top->modes);
}

static void draw(const struct top *top)
{
	struct winsize size = {};

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	fputs(SCREEN_HOME, stdout);
	top_print(&top->sample, size.ws_col ?: 80, size.ws_row ?: 24);
	fflush(stdout);
}

/* These two return false to quit. */
static bool take_signal(struct top *top)
{
	struct signalfd_siginfo info;

	if (read(top->signals, &info, sizeof(info)) != sizeof(info))
		return false;
	if (info.ssi_signo == SIGTSTP) {
		screen_leave(top);
		raise(SIGSTOP);
		screen_enter(top);
	} else if (info.ssi_signo != SIGWINCH) {
		return false;
	}
	draw(top);
	return true;
}

static bool take_key(void)
{
	char key;

	return read(STDIN_FILENO, &key, 1) == 1 && key != 'q' && key != 'Q';
}

static bool await_round(struct top *top)
{
	struct pollfd waits[] = { { top->signals, POLLIN, 0 }, { STDIN_FILENO, POLLIN, 0 } };
	s64 due = monotonic_ms() + top->interval_ms, left;

	while ((left = due - monotonic_ms()) > 0) {
		if (poll(waits, top->live ? ARRAY_SIZE(waits) : 0, (int)left) <= 0)
			continue;
		if ((waits[0].revents && !take_signal(top)) || (waits[1].revents && !take_key()))
			return false;
	}
	return true;
}

static void go_live(struct top *top)
{
	static const int taken[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH };
	static char frame[1 << 16];
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
		sigaddset(&set, taken[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	top->signals = signalfd(-1, &set, SFD_CLOEXEC);
	if (top->signals < 0)
		die("signalfd: %s", strerror(errno));
	/* A frame that is written in one piece does not flicker. */
	setvbuf(stdout, frame, _IOFBF, sizeof(frame));
	screen_enter(top);
	draw(top);
}

static void show(const struct top *top, bool first)
{
	if (top->live) {
		draw(top);
	} else if (cli.json) {
		top_print_json(&top->sample);
	} else {
		if (!first)
			putchar('\n');
		top_print(&top->sample, 0, 0);
		fflush(stdout);
	}
}

static void parse(char **args, struct top *top)
{
	while (*args) {
		const char *value = take(&args, "count") ?: take(&args, "-c");

		if (value) {
			top->count = number_arg("count", value, 1, INT_MAX);
			continue;
		}
		value = take(&args, "interval") ?: take(&args, "-i");
		if (!value)
			no_more(args);
		top->interval_ms = seconds_arg("interval", value);
		if (top->interval_ms < INTERVAL_MIN_MS)
			die_usage("interval must be at least 0.1 seconds");
	}
}

static void run(char **args)
{
	struct top top = { .interval_ms = 1000 };
	int ret = 0;

	parse(args, &top);
	need_node();
	check_netlink(top_sample(&top.sample));
	top.live = !cli.json && !top.count && isatty(STDOUT_FILENO) &&
		   strcmp(getenv("TERM") ?: "dumb", "dumb") != 0 &&
		   !tcgetattr(STDIN_FILENO, &top.modes);
	if (top.live)
		go_live(&top);
	for (s64 round = 0; !top.count || round < top.count; round++) {
		if (ferror(stdout) || !await_round(&top))
			break;
		ret = top_sample(&top.sample);
		if (ret)
			break;
		show(&top, !round);
	}
	if (top.live)
		screen_leave(&top);
	check_netlink(ret);
}

const struct object top_object = {
	.name = "top",
	.summary = "watch rates, drops, links and circuits",
	.usage = "Usage: hornet [-j] [-s] top [OPTION]...\n"
		 "\n"
		 "  count N, -c N            print N rounds one after another, and stop\n"
		 "  interval SECONDS, -i     the length of a round (1)\n"
		 "\n"
		 "On a terminal it fills the screen, until q. Otherwise it prints each round, with\n"
		 "up to 20 lines of links and of circuits, or all with -s or -j. The busiest come\n"
		 "first. A circuit's rates are in bodies.\n",
	.commands = { { NULL, run } },
};
