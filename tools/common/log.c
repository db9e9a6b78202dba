// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "log.h"

static int log_fd = STDERR_FILENO;	/* or -1 for syslog */

int log_open(const char *program, const char *file, bool background, struct error *err)
{
	/* Whatever needs a socket or the time zone is done now, before the sandbox. */
	tzset();
	if (file) {
		log_fd = open(file, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0640);
		if (log_fd < 0)
			return error_errno(err, file);
	} else if (background) {
		openlog(program, LOG_PID | LOG_NDELAY, LOG_DAEMON);
		log_fd = -1;
	}
	return 0;
}

void log_vline(int priority, const char *format, va_list args)
{
	const char *level = priority == LOG_INFO ? "" :
			    priority == LOG_WARNING ? "warning: " : "error: ";
	char text[1024];

	vsnprintf(text, sizeof(text), format, args);
	if (log_fd < 0)
		syslog(priority, "%s%s", level, text);
	else
		dprintf(log_fd, "%s %s%s\n", date_text(time(NULL)).s, level, text);
}

void log_line(int priority, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_vline(priority, format, args);
	va_end(args);
}
