// SPDX-License-Identifier: GPL-2.0
/*
 * Writes the page of metrics. Only the clock decides when, so asking for it more often, or
 * reloading, shows nothing more. No label names a peer, and what traffic moves is blurred.
 */
#include <stdarg.h>
#include <stdio.h>

#include "daemon.h"
#include "version.h"

#define SNAPSHOT_INTERVAL	(5 * MINUTE)
#define COUNTER_STEP		1024
#define GAUGE_STEP		16
#define MIB			(1 << 20)

struct node_figure {
	const char *name, *help;
	int attribute;
	u32 size;
};

/* The size is the step. */
static const struct node_figure gauges[] = {
	{ "links", "Links to neighbours", HORNET_A_NODE_LINKS, GAUGE_STEP },
	{ "flows", "Flows that end here", HORNET_A_NODE_FLOWS, GAUGE_STEP },
	{ "sessions", "Sessions that end here", HORNET_A_NODE_SESSIONS, GAUGE_STEP },
	{ "circuits", "Circuits that pass or end here", HORNET_A_NODE_CIRCUITS, GAUGE_STEP },
	{ "circuit_memory_bytes", "What circuits have queued", HORNET_A_NODE_CIRCUIT_BYTES, MIB },
};

static_assert(ARRAY_SIZE(gauges) <= METRICS_GAUGES_MAX);

/* The size is the unit. */
static const struct node_figure limits[] = {
	{ "links_limit", "The setting max-links", HORNET_A_NODE_MAX_LINKS, 1 },
	{ "circuits_limit", "The setting max-circuits", HORNET_A_NODE_MAX_CIRCUITS, 1 },
	{ "circuit_memory_limit_bytes", "The setting circuit-memory", HORNET_A_NODE_CIRCUIT_MEMORY,
	  MIB },
	{ "bandwidth_limit_bytes", "The setting bandwidth, or 0", HORNET_A_NODE_BANDWIDTH, 1000 },
	{ "cell_rate_limit", "The setting cell-rate", HORNET_A_NODE_CELL_RATE, 1 },
	{ "setup_rate_limit", "The setting setup-rate", HORNET_A_NODE_SETUP_RATE, 1 },
	{ "core_rate_limit", "The setting core-rate", HORNET_A_NODE_CORE_RATE, 1 },
};

struct snapshot {
	struct daemon *daemon;
	struct bytes page;
	struct bytes drops;	/* apart, since the lines of one metric must be together */
	unsigned int counters;
};

static __printf(2, 3) void print(struct bytes *page, const char *format, ...)
{
	char line[512];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	bytes_add(page, line, strlen(line));
}

static void declare(struct bytes *page, const char *name, const char *type, const char *help)
{
	print(page, "# HELP hornet_%s %s.\n# TYPE hornet_%s %s\n", name, help, name, type);
}

static void print_gauge(struct bytes *page, const char *name, const char *help, u64 value)
{
	declare(page, name, "gauge", help);
	print(page, "hornet_%s %llu\n", name, (unsigned long long)value);
}

static u64 blurred(const struct daemon *daemon, struct blur *blur, u64 truth, u64 step)
{
	return blur_update(blur, truth, daemon->config.metrics_exact ? 1 : step);
}

/* From hornetd's start, or each restart would blur the same sum anew, and might lower it. */
static void print_counter(const struct nl_message *message, void *data)
{
	const char *name = nl_string(message, HORNET_A_COUNTER_NAME);
	u64 value = nl_number(message, HORNET_A_COUNTER_VALUE);
	struct snapshot *snapshot = data;
	struct metrics *metrics = &snapshot->daemon->metrics;
	unsigned int i = snapshot->counters++;
	unsigned long long shown;
	struct text total;

	if (i >= METRICS_COUNTERS_MAX)
		return;
	if (!metrics->counters[i].seen)
		metrics->counters[i].start = value;
	metrics->counters[i].seen = true;
	shown = blurred(snapshot->daemon, &metrics->counters[i].blur,
			value - metrics->counters[i].start, COUNTER_STEP);

	if (drop_reason(name)) {
		print(&snapshot->drops, "hornet_drops_total{reason=\"%s\"} %llu\n",
		      drop_reason(name), shown);
		return;
	}
	snprintf(total.s, sizeof(total.s), "%s_total", name);
	declare(&snapshot->page, total.s, "counter", "As in hornet stats, since hornetd started");
	print(&snapshot->page, "hornet_%s %llu\n", total.s, shown);
}

static void print_node(struct daemon *daemon, const struct nl_message *node, struct bytes *page)
{
	declare(page, "info", "gauge", "What this node is");
	print(page, "hornet_info{version=\"" HORNET_VERSION "\",roles=\"%s\",backend=\"%s\"} 1\n",
	      roles_text(daemon->config.roles), nl_string(node, HORNET_A_NODE_BACKEND));
	/* The host's time, since a client's correction would tell of its guard. */
	print_gauge(page, "snapshot_timestamp_seconds", "When these values were taken",
		    node_time(daemon) - daemon->clock.correction);
	for (size_t i = 0; i < ARRAY_SIZE(gauges); i++)
		print_gauge(page, gauges[i].name, gauges[i].help,
			    blurred(daemon, &daemon->metrics.gauges[i],
				    nl_number(node, gauges[i].attribute), gauges[i].size));
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++)
		print_gauge(page, limits[i].name, limits[i].help,
			    nl_number(node, limits[i].attribute) * limits[i].size);
}

static void print_warning(const char *code, const char *text, void *page)
{
	print(page, "hornet_warning{code=\"%s\"} %d\n", code, !!text);
}

static void print_daemon(struct daemon *daemon, struct bytes *page)
{
	print_gauge(page, "relays", "Usable relays that this node knows",
		    directory_relays(&daemon->directory, daemon->identity, node_time(daemon)));
	if (daemon->config.roles)
		print_gauge(page, "certificate_expiry_timestamp_seconds",
			    "When the signing key's certificate runs out",
			    certificate_expires(&daemon->own.signer.certificate));
	declare(page, "warning", "gauge", "Whether hornet status gives this warning");
	health_walk(daemon, print_warning, page);
}

static bool take_snapshot(struct daemon *daemon)
{
	struct snapshot snapshot = { .daemon = daemon };
	struct nl *nl = &daemon->commands;
	bool ok;

	if (nl_get_node(nl) || !nl_has(&nl->reply, HORNET_A_NODE_RUNNING))
		return false;
	print_node(daemon, &nl->reply, &snapshot.page);
	print_daemon(daemon, &snapshot.page);
	declare(&snapshot.drops, "drops_total", "counter", "Drops by reason, since hornetd started");
	ok = !nl_dump(nl, HORNET_CMD_COUNTER_GET, print_counter, &snapshot) &&
	     !snapshot.drops.failed;
	if (ok)
		bytes_add(&snapshot.page, snapshot.drops.data, snapshot.drops.len);
	bytes_free(&snapshot.drops);
	if (!ok || snapshot.page.failed) {
		bytes_free(&snapshot.page);
		return false;
	}
	bytes_free(&daemon->metrics.page);
	daemon->metrics.page = snapshot.page;
	return true;
}

void metrics_tick(struct daemon *daemon)
{
	struct metrics *metrics = &daemon->metrics;

	if (metrics->fd < 0)
		return;
	if ((daemon->config.metrics_exact || node_uptime(daemon) >= metrics->due) &&
	    take_snapshot(daemon))
		metrics->due = node_uptime(daemon) + SNAPSHOT_INTERVAL;
	metrics_serve(metrics);
}
