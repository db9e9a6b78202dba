// SPDX-License-Identifier: GPL-2.0
/* One round of "hornet top", as text or as JSON. */
#include <stdarg.h>

#include "top.h"

#define BITS_PER_BODY	(8.0 * HORNET_BODY_DATA_LEN)
/* Two at the top, and for each table a blank one and a heading. */
#define FIXED_LINES	(2 + 2 * TABLES)
/* Without a terminal or -s */
#define ROWS_USUAL	20

#define REVERSE		"\033[7m"
#define PLAIN		"\033[m"
#define ERASE_LINE	"\033[K"
#define ERASE_BELOW	"\033[J"

enum { COUNTERS, LINKS, CIRCUITS, TABLES };

/* With a height it is a terminal's. */
struct page {
	unsigned int width, height, lines;
};

static __printf(3, 4) void line(struct page *page, bool heading, const char *format, ...)
{
	char text[256];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (!page->height) {
		puts(text);
		return;
	}
	/* A newline after the last line would scroll. */
	if (page->lines++ < page->height)
		printf("%s" ERASE_LINE "%s%-*.*s" PLAIN, page->lines > 1 ? "\n" : "",
		       heading ? REVERSE : "", heading ? (int)page->width : 0, (int)page->width, text);
}

/* At most five characters. */
static struct text short_number(double value)
{
	const char *unit = " kMGTPE";
	struct text text;

	for (; value >= (*unit == ' ' ? 9999.5 : 999.5) && unit[1]; unit++)
		value /= 1000;
	if (*unit == ' ')
		snprintf(text.s, sizeof(text.s), "%.*f", value > 0 && value < 0.95, value);
	else
		snprintf(text.s, sizeof(text.s), "%.*f%c", value < 99.95, value, *unit);
	return text;
}

/* Whoever has no descriptor here, such as a client, is known only by a node id. */
static struct text neighbour_name(const u8 *node_id)
{
	const struct descriptor *node = directory_find_node_id(cli_directory(), node_id);

	return node ? node_name(descriptor_identity(node)) : hex_text(node_id, 8);
}

/* Those that have never moved come last. */
static size_t count_moved(const struct bytes *list)
{
	const struct top_counter *counters = (const struct top_counter *)list->data;
	size_t count = 0;

	while (count < top_count(list, *counters) && counters[count].count)
		count++;
	return count;
}

static double sum_rates(const struct bytes *list, const char *name)
{
	const struct top_counter *counters = (const struct top_counter *)list->data;
	double sum = 0;

	for (size_t i = 0; i < top_count(list, *counters); i++)
		if (!name || !strcmp(counters[i].name, name))
			sum += counters[i].rate;
	return sum;
}

static void print_summary(struct page *page, const struct top_sample *sample)
{
	const struct bytes *traffic = &sample->traffic;
	double in = sum_rates(traffic, "rx_hook") + sum_rates(traffic, "rx_socket");
	double relayed = sum_rates(traffic, "cells_relayed") + sum_rates(traffic, "bodies_relayed");

	line(page, false, "%s  %s  links %zu  circuits %zu  flows %u  sessions %u",
	     date_text(sample->time).s, roles_text(sample->roles),
	     top_count(&sample->links, struct top_row),
	     top_count(&sample->circuits, struct top_row), sample->flows, sample->sessions);
	line(page, false, "relaying %sb/s  UDP in %s/s, out %s/s  drops %s/s  queued %sB",
	     short_number(relayed * BITS_PER_BODY).s, short_number(in).s,
	     short_number(sum_rates(traffic, "tx_packets")).s,
	     short_number(sum_rates(&sample->drops, NULL)).s,
	     short_number((double)sample->queued).s);
}

static struct text counter_text(const struct bytes *list, size_t i)
{
	struct text text = {};

	if (i < count_moved(list)) {
		const struct top_counter *counter = (const struct top_counter *)list->data + i;

		snprintf(text.s, sizeof(text.s), "%-22.22s %6.6s %7.7s", counter->name,
			 short_number(counter->rate).s, short_number((double)counter->count).s);
	}
	return text;
}

static void print_counter_row(struct page *page, const struct top_sample *sample, size_t i)
{
	struct text drop = counter_text(&sample->drops, i);

	line(page, false, "%-*s%s", *drop.s ? 41 : 0, counter_text(&sample->traffic, i).s, drop.s);
}

static void print_link_row(struct page *page, const struct top_sample *sample, size_t i)
{
	const struct top_row *row = (const struct top_row *)sample->links.data + i;

	line(page, false, "%-10u %-16.16s %-8s %10s %11s %9s%s", row->id,
	     neighbour_name(row->link.node_id).s, link_state_name(row->link.state),
	     short_number(row->rates[TOP_IN]).s, short_number(row->rates[TOP_OUT]).s,
	     short_number(row->link.bodies).s, row->link.fragmenting ? "  fragments" : "");
}

static struct text leg_text(const struct top_row *row, int side)
{
	struct text text;

	if (row->circuit.legs[side].has_neighbour)
		return neighbour_name(row->circuit.legs[side].node_id);
	snprintf(text.s, sizeof(text.s), "(%s)", row->circuit.legs[side].transport ?: "closed");
	return text;
}

static void print_circuit_row(struct page *page, const struct top_sample *sample, size_t i)
{
	const struct top_row *row = (const struct top_row *)sample->circuits.data + i;

	line(page, false, "%-10u %-16.16s %-16.16s %8s %8s %7s %7llus", row->id,
	     leg_text(row, TOP_IN).s, leg_text(row, TOP_OUT).s,
	     short_number(row->rates[TOP_IN]).s, short_number(row->rates[TOP_OUT]).s,
	     short_number((double)row->circuit.queued).s, (unsigned long long)row->circuit.age);
}

static const struct {
	const char *heading;
	void (*print)(struct page *page, const struct top_sample *sample, size_t i);
} tables[TABLES] = {
	{ "COUNTER                    /s   TOTAL    DROPS                      /s   TOTAL",
	  print_counter_row },
	{ "LINK       NEIGHBOUR        STATE    CELLS IN/s CELLS OUT/s  BODIES/s", print_link_row },
	{ "CIRCUIT    PREVIOUS         NEXT             ONWARD/s   BACK/s  QUEUED      AGE",
	  print_circuit_row },
};

/* A line to each in turn, so that what one table does not need goes to the others. */
static void share_lines(const size_t *wanted, size_t *given, size_t lines)
{
	for (bool more = true; more;) {
		more = false;
		for (int i = 0; i < TABLES && lines; i++) {
			if (given[i] == wanted[i])
				continue;
			given[i]++;
			lines--;
			more = true;
		}
	}
}

void top_print(const struct top_sample *sample, unsigned int width, unsigned int height)
{
	const size_t wanted[TABLES] = {
		MAX(count_moved(&sample->traffic), count_moved(&sample->drops)),
		top_count(&sample->links, struct top_row),
		top_count(&sample->circuits, struct top_row),
	};
	struct page page = { .width = width, .height = height };
	size_t given[TABLES] = {};

	if (height)
		share_lines(wanted, given, height - MIN(height, FIXED_LINES));
	print_summary(&page, sample);
	for (int table = 0; table < TABLES; table++) {
		size_t rows = height ? given[table] : wanted[table];

		if (!height && !cli.stats && table != COUNTERS)
			rows = MIN(rows, ROWS_USUAL);
		line(&page, false, "%s", "");
		line(&page, true, "%s", tables[table].heading);
		for (size_t i = 0; i < rows; i++) {
			if (i && i == rows - 1 && rows < wanted[table])
				line(&page, false, "and %zu more", wanted[table] - i);
			else
				tables[table].print(&page, sample, i);
		}
	}
	if (page.lines < page.height)
		fputs("\n" ERASE_BELOW, stdout);
}

static void out_counters(const char *key, const struct bytes *list)
{
	const struct top_counter *counters = (const struct top_counter *)list->data;

	out_object(key);
	for (size_t i = 0; i < top_count(list, *counters); i++)
		out_json(counters[i].name, json_pack("{sf sI}", "rate", counters[i].rate, "total",
						     (json_int_t)counters[i].count));
	out_end();
}

static void out_link(const struct top_row *row)
{
	print_neighbour(row->link.node_id);
	out_string("state", NULL, link_state_name(row->link.state));
	out_flag("fragments", NULL, row->link.fragmenting);
	out_json("rx_rate", json_real(row->rates[TOP_IN]));
	out_json("tx_rate", json_real(row->rates[TOP_OUT]));
	out_json("body_rate", json_real(row->link.bodies));
}

static void out_circuit(const struct top_row *row)
{
	static const char *const sides[TOP_WAYS] = { "previous", "next" };

	out_number("age", NULL, (s64)row->circuit.age);
	out_number("bytes", NULL, (s64)row->circuit.queued);
	for (int i = 0; i < TOP_WAYS; i++) {
		if (!row->circuit.legs[i].transport) {
			out_json(sides[i], json_null());
			continue;
		}
		out_object(sides[i]);
		out_string("transport", NULL, row->circuit.legs[i].transport);
		if (row->circuit.legs[i].has_neighbour)
			print_neighbour(row->circuit.legs[i].node_id);
		out_json("rx_rate", json_real(row->rates[i]));
		out_end();
	}
}

static void out_rows(const char *key, const struct bytes *list,
		     void (*out_row)(const struct top_row *row))
{
	const struct top_row *rows = (const struct top_row *)list->data;

	out_array(key);
	for (size_t i = 0; i < top_count(list, *rows); i++) {
		out_object(NULL);
		out_number("id", NULL, rows[i].id);
		out_row(&rows[i]);
		out_end();
	}
	out_end();
}

void top_print_json(const struct top_sample *sample)
{
	out_object(NULL);
	out_number("time", NULL, sample->time);
	out_json("seconds", json_real(sample->seconds));
	out_number("flows", NULL, sample->flows);
	out_number("sessions", NULL, sample->sessions);
	out_number("circuit_bytes", NULL, (s64)sample->queued);
	out_counters("counters", &sample->traffic);
	out_counters("drops", &sample->drops);
	out_rows("links", &sample->links, out_link);
	out_rows("circuits", &sample->circuits, out_circuit);
	out_end();
}
