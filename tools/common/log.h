/* SPDX-License-Identifier: GPL-2.0 */
/* A daemon's log: standard error, a file or syslog. */
#ifndef HORNET_COMMON_LOG_H
#define HORNET_COMMON_LOG_H

#include <stdarg.h>
#include <syslog.h>

#include "util.h"

int log_open(const char *program, const char *file, bool background, struct error *err);
__printf(2, 0) void log_vline(int priority, const char *format, va_list args);
__printf(2, 3) void log_line(int priority, const char *format, ...);

#endif
