// SPDX-License-Identifier: GPL-2.0
/* The screen and the first serial port. Nothing is ever read from either. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <termios.h>
#include <unistd.h>

#include "init.h"

static const char *const paths[] = { "/dev/tty0", "/dev/ttyS0" };
static int consoles[] = { -1, -1 };

void console_open(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		struct termios modes;

		consoles[i] = open(paths[i], O_WRONLY | O_NOCTTY | O_CLOEXEC);
		if (consoles[i] < 0 || tcgetattr(consoles[i], &modes))
			continue;
		/* Or the far end could stop this process. */
		modes.c_iflag &= ~IXON;
		modes.c_cflag &= ~CRTSCTS;
		modes.c_lflag &= ~(ECHO | ISIG);
		tcsetattr(consoles[i], TCSANOW, &modes);
	}
}

void console_write(const char *text, size_t len)
{
	for (size_t i = 0; i < ARRAY_SIZE(consoles); i++)
		if (consoles[i] >= 0)
			dprintf(consoles[i], "%.*s", (int)len, text);
}

void say(const char *format, ...)
{
	char text[1024], line[sizeof(text) + 16];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	console_write(line, snprintf(line, sizeof(line), "hornet-init: %s\n", text));
}

void console_drain(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(consoles); i++)
		if (consoles[i] >= 0)
			tcdrain(consoles[i]);
}
