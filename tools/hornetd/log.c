// SPDX-License-Identifier: GPL-2.0
#include "daemon.h"

void log_peer(const struct daemon *daemon, const char *format, ...)
{
	va_list args;

	if (!daemon->config.log_peers)
		return;
	va_start(args, format);
	log_vline(LOG_INFO, format, args);
	va_end(args);
}
