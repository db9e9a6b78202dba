// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <stdlib.h>

#include "perf.h"

#define DEFAULT_TIME_MS	10000
#define DEFAULT_WINDOW	64

static s64 bytes_arg(const char *text)
{
	static const char units[] = "KMGT";
	const char *unit;
	char *end;
	s64 number = strtoll(text, &end, 10);
	int shift = 0;

	unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
	if (unit) {
		shift = 10 * (int)(unit - units + 1);
		end++;
	}
	if (*end || number < 1 || number > PERF_MAX_BYTES >> shift)
		die_usage("bytes must be a whole number from 1 to 1024T, perhaps with K, M, G or T");
	return number << shift;
}

static s64 period_arg(const char *name, const char *text)
{
	s64 ms = seconds_arg(name, text);

	if (!ms)
		die_usage("%s must be at least 0.001 seconds", name);
	return ms;
}

static bool take_option(char ***args, struct perf_test *test)
{
	const char *value = take(args, "time") ?: take(args, "-t");

	if (value) {
		test->time_ms = period_arg("time", value);
		return true;
	}
	value = take(args, "bytes") ?: take(args, "-n");
	if (value) {
		test->bytes = bytes_arg(value);
		return true;
	}
	value = take(args, "parallel") ?: take(args, "-P");
	if (value) {
		test->parallel = number_arg("parallel", value, 1, PERF_MAX_PARALLEL);
		return true;
	}
	value = take(args, "interval") ?: take(args, "-i");
	if (value) {
		test->interval_ms = seconds_arg("interval", value);
		if (test->interval_ms && test->interval_ms < PERF_MIN_INTERVAL_MS)
			die_usage("interval must be 0, or at least 0.1 seconds");
		return true;
	}
	value = take(args, "timeout") ?: take(args, "-w");
	if (value) {
		test->timeout_ms = period_arg("timeout", value);
		return true;
	}
	value = take(args, "size");
	if (value) {
		test->size = number_arg("size", value, PERF_MIN_SIZE, PERF_MAX_SIZE);
		return true;
	}
	value = take(args, "window");
	if (value) {
		test->window = number_arg("window", value, 1, PERF_MAX_WINDOW);
		return true;
	}
	if (take_flag(args, "reverse") || take_flag(args, "-R")) {
		test->reverse = true;
		return true;
	}
	return take_path_option(args, &test->options);
}

static u16 port_arg(const char *text)
{
	return text ? number_arg("PORT", text, 1, UINT16_MAX) : PERF_PORT;
}

static void run(char **args)
{
	struct perf_test test = {
		.parallel = 1,
		.interval_ms = 1000,
		.timeout_ms = PERF_SILENCE_MS,
	};
	bool listen = false, has_options = false;
	char *words[2] = {};
	unsigned int count = 0;

	while (*args) {
		if (take_flag(&args, "-l") || take_flag(&args, "-s")) {
			listen = true;
		} else if (take_flag(&args, "--json") || take_flag(&args, "-J")) {
			cli.json = true;
		} else if (take_option(&args, &test)) {
			has_options = true;
		} else if (!take_flag(&args, "-c") && !take_ota_option(&args, &test.options)) {
			if (count == ARRAY_SIZE(words) || **args == '-')
				no_more(args);
			words[count++] = *args++;
		}
	}
	check_ota_options(&test.options);
	test.options.stream = !test.options.ota;
	if (listen && (has_options || count > 1))
		die_usage("-l takes only a port%s; the client chooses the rest",
			  test.options.ota ? " and the words for --ota" : "");
	if (listen) {
		if (test.options.ota)
			perf_ota_server(port_arg(words[0]), &test.options);
		else
			perf_server(port_arg(words[0]));
		return;
	}

	if (!count)
		die_usage("name a node that runs \"hornet perf -l\"");
	if (test.time_ms && test.bytes)
		die_usage("give a time or bytes, not both");
	if (!test.options.ota && (test.size || test.window))
		die_usage("size and window are for datagrams, and need --ota");
	test.size = test.size ?: PERF_MAX_SIZE;
	test.window = test.window ?: DEFAULT_WINDOW;
	if (!test.time_ms && !test.bytes)
		test.time_ms = DEFAULT_TIME_MS;
	test.port = port_arg(words[1] ?: split_port(words[0]));
	test.name = words[0];
	need_node();
	test.address = socket_address(test.name, test.port);
	if (test.options.ota)
		perf_ota_client(&test);
	else
		perf_client(&test);
}

const struct object perf_object = {
	.name = "perf",
	.summary = "measure the throughput of streams, or with one-time addresses",
	.usage = "Usage: hornet perf [OPTION]... { NODE [PORT] | NODE:PORT }\n"
		 "       hornet perf -l [--ota] [PORT]\n"
		 "\n"
		 "  -l, -s                   serve tests on PORT (5201)\n"
		 "  time SECONDS, -t         how long to send (10)\n"
		 "  bytes N[K|M|G|T], -n     or how much, over all streams\n"
		 "  reverse, -R              let the server send\n"
		 "  parallel N, -P           streams, each on its own circuit; up to 128 (1)\n"
		 "  interval SECONDS, -i     between reports, or 0 for none (1)\n"
		 "  timeout SECONDS, -w      fail if nothing arrives for this long (60)\n"
		 "  path-length N            relays in each path\n"
		 "  path RELAY[,RELAY]...    use exactly these, and no guard\n"
		 OTA_USAGE
		 "    size BYTES             of a datagram, from 24 to 992 (992)\n"
		 "    window N               datagrams on their way, up to 4096 for each flow (64)\n"
		 "  --json, -J               as \"hornet -j\"\n"
		 "\n"
		 "Every figure counts what the receiver has read. The last line is the result.\n",
	.commands = { { NULL, run } },
};
