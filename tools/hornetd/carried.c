// SPDX-License-Identifier: GPL-2.0
/* What this relay has really carried: its busiest second in the last day, by the kernel's count. */
#include "daemon.h"

static void add_counter(const struct nl_message *counter, void *data)
{
	const char *name = nl_string(counter, HORNET_A_COUNTER_NAME);
	u64 *cells = data;

	if (!strcmp(name, "cells_relayed") || !strcmp(name, "bodies_relayed"))
		*cells += nl_number(counter, HORNET_A_COUNTER_VALUE);
}

void carried_sample(struct daemon *daemon)
{
	struct carried *carried = &daemon->attestation.carried;
	s64 now_ms = monotonic_ms(), hour = node_uptime(daemon) / HOUR;
	u64 cells = 0;

	if (!*daemon->config.tpm || !(daemon->config.roles & ROLE_RELAY) ||
	    nl_dump(&daemon->commands, HORNET_CMD_COUNTER_GET, add_counter, &cells))
		return;
	for (s64 past = MAX(carried->hour, hour - CARRIED_HOURS); past < hour; past++)
		carried->peaks[(past + 1) % CARRIED_HOURS] = 0;
	carried->hour = hour;
	if (carried->sampled_ms) {
		/* Bytes in a millisecond are kB in a second. */
		u64 rate = (cells - carried->cells) * HORNET_BODY_DATA_LEN /
			   MAX(now_ms - carried->sampled_ms, 1000);
		u32 *peak = &carried->peaks[hour % CARRIED_HOURS];

		*peak = MAX(*peak, MIN(rate, UINT32_MAX));
	}
	carried->cells = cells;
	carried->sampled_ms = now_ms;
}

u32 carried_peak(const struct carried *carried)
{
	u32 peak = 0;

	for (int i = 0; i < CARRIED_HOURS; i++)
		peak = MAX(peak, carried->peaks[i]);
	return peak;
}
