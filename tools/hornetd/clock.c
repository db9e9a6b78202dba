// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "daemon.h"

/* In seconds */
#define SKEW_IGNORED	2
#define SKEW_HARMFUL	60
#define CORRECTION_MAX	HOUR

/* A straggler or two may come too late by any clock. */
#define UNTIMELY_RUN	4

s64 node_time(const struct daemon *daemon)
{
	return clock_ms(CLOCK_REALTIME) / 1000 + daemon->clock.time_offset;
}

s64 node_uptime(const struct daemon *daemon)
{
	return clock_ms(CLOCK_BOOTTIME) / 1000 + daemon->clock.uptime_offset;
}

bool clock_update(struct daemon *daemon, const struct nl_message *node)
{
	struct node_clock *clock = &daemon->clock;
	s64 before = clock->lead_ms;

	clock->time_offset = (s64)nl_number(node, HORNET_A_NODE_TIME_OFFSET);
	clock->uptime_offset = (s64)nl_number(node, HORNET_A_NODE_UPTIME_OFFSET);
	clock->correction = (s32)nl_number(node, HORNET_A_NODE_CORRECTION);
	clock->lead_ms = clock_ms(CLOCK_REALTIME) - monotonic_ms() +
			 (clock->time_offset - clock->correction) * 1000;
	if (llabs(clock->lead_ms - before) < 500)
		return false;
	clock->checked = false;
	clock->counted = false;
	link_forget_successes(daemon);
	clock->skew = 0;
	return true;
}

static void set_correction(struct daemon *daemon, s64 correction)
{
	struct nl *nl = &daemon->commands;

	mnl_attr_put_u32(nl_begin(nl, HORNET_CMD_CLOCK_SET), HORNET_A_NODE_CORRECTION, correction);
	if (nl_call(nl) || nl_get_node(nl)) {
		log_line(LOG_ERR, "cannot correct the clock: %s", nl->err.text);
		return;
	}
	clock_update(daemon, &nl->reply);
	daemon->clock.skew = 0;
	log_line(LOG_INFO, "following the guard's clock, which differs by %+lld s",
		 (long long)correction);
}

/*
 * Every hop sees a session's expiry, so a client's own idea of the time would
 * mark it. Only a guard is followed: any user can name another first relay. A
 * relay or server keeps its time, on which its replay protection rests.
 */
void clock_compare(struct daemon *daemon, s64 neighbour_time, bool guard)
{
	struct node_clock *clock = &daemon->clock;

	if (!daemon->config.roles && !guard && clock->checked)
		return;
	clock->skew = neighbour_time - node_time(daemon);
	if (daemon->config.roles || !guard)
		return;
	if (llabs(clock->skew) > SKEW_IGNORED &&
	    llabs(clock->correction + clock->skew) <= CORRECTION_MAX)
		set_correction(daemon, clock->correction + clock->skew);
	clock->checked = !clock_is_wrong(daemon);
}

bool clock_is_wrong(const struct daemon *daemon)
{
	return llabs(daemon->clock.skew) >= SKEW_HARMFUL;
}

bool clock_is_corrected(const struct daemon *daemon)
{
	return llabs(daemon->clock.correction) >= SKEW_HARMFUL;
}

struct tally {
	u64 taken, untimely;
};

static void tally_counter(const struct nl_message *counter, void *data)
{
	const char *name = nl_string(counter, HORNET_A_COUNTER_NAME) ?: "";
	u64 value = nl_number(counter, HORNET_A_COUNTER_VALUE);
	struct tally *tally = data;

	if (!strcmp(name, "setups_relayed") || !strcmp(name, "setups_delivered"))
		tally->taken += value;
	else if (!strcmp(name, "drop_expired") || !strcmp(name, "drop_expiry") ||
		 !strcmp(name, "drop_onion_key"))
		tally->untimely += value;
}

/*
 * Only the initiator of a handshake is told the time, and a node whose clock is
 * wrong refuses the setups that would make it one. Those refusals are all that
 * it has to go by. Anyone can cause them, so they lead to a warning and no more.
 */
void clock_count_drops(struct daemon *daemon)
{
	struct node_clock *clock = &daemon->clock;
	struct tally tally = {};

	if (!daemon->config.roles ||
	    nl_dump(&daemon->commands, HORNET_CMD_COUNTER_GET, tally_counter, &tally))
		return;
	if (clock->counted && tally.taken == clock->taken)
		clock->untimely_run += tally.untimely - clock->untimely;
	else
		clock->untimely_run = 0;
	clock->taken = tally.taken;
	clock->untimely = tally.untimely;
	clock->counted = true;
}

bool clock_is_suspect(const struct daemon *daemon)
{
	return daemon->config.roles && daemon->clock.untimely_run >= UNTIMELY_RUN;
}
