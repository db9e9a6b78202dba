// SPDX-License-Identifier: GPL-2.0
/* What an authority shows of itself: as JSON, and as a page made from that. */
#include <stdio.h>

#include "dir.h"

/* The fastest come first. */
#define RELAYS_SHOWN	1000

static json_t *describe_seats(struct dir *dir)
{
	const struct outcome *outcome = &dir->outcome;
	json_t *list = json_array();

	for (unsigned int i = 0; i < outcome->count; i++) {
		const struct seat_outcome *seat = &outcome->seats[i];

		json_array_append_new(list, json_pack("{s:s,s:s,s:b,s:b,s:b,s:s*}",
			"identity", identity_text(seat->seat.identity).s,
			"address", seat_text(&seat->seat).s,
			"voted", seat->voted, "signed", seat->endorsed,
			"attested", attest_has_seat(dir, &seat->seat),
			"trouble", *seat->trouble.text ? seat->trouble.text : NULL));
	}
	return list;
}

static json_t *describe_relay(struct dir *dir, const struct descriptor *node, sqlite3_stmt *row)
{
	struct findings findings;
	struct error why;
	bool attested;

	error_format(&why, "%s", (const char *)sqlite3_column_text(row, 4) ?: "");
	attested = attest_find_node(dir, node, &findings, &why);
	return json_pack("{s:s,s:s,s:s,s:s,s:b,s:i,s:s*,s:b,s:o*,s:s*}",
			 "identity", identity_text(descriptor_identity(node)).s,
			 "nickname", node->nickname, "family", node->family,
			 "address", endpoint_text(node->endpoints).s,
			 "reachable", sqlite3_column_int(row, 1),
			 "bandwidth", sqlite3_column_int(row, 2),
			 "trouble", sqlite3_column_text(row, 3), "attested", attested,
			 "carried", attested ? json_integer(be32toh(findings.claims.carried)) : NULL,
			 "refusal", !attested && *why.text ? why.text : NULL);
}

static json_t *describe_relays(struct dir *dir)
{
	sqlite3_stmt *row = db_query(&dir->db, "SELECT descriptor, reachable, weight, trouble, words\n"
					       "FROM nodes LEFT JOIN refusals USING (identity)\n"
					       "WHERE relay\n"
					       "ORDER BY reachable DESC, weight DESC LIMIT ?",
				     "i", (s64)RELAYS_SHOWN);
	json_t *list = json_array();
	struct descriptor_blob blob;
	struct descriptor node;

	while (db_next(&dir->db, row))
		if (registry_read_node(row, &blob, &node))
			json_array_append_new(list, describe_relay(dir, &node, row));
	return list;
}

static json_t *describe_consensus(const struct dir *dir)
{
	const struct listing *consensus = &dir->published.consensus;
	json_int_t relays = 0, bandwidth = 0;
	struct entry entry;

	if (!dir->published.whole)
		return NULL;
	for_each_entry(&entry, consensus) {
		relays += !!entry.weight;
		bandwidth += entry.weight;
	}
	return json_pack("{sI sI sI si sI sI}", "time", (json_int_t)listing_time(consensus),
			 "expires", (json_int_t)listing_expires(consensus),
			 "age", (json_int_t)(dir_time(dir) - listing_time(consensus)),
			 "signatures", consensus->endorsement_count,
			 "relays", relays, "bandwidth", bandwidth);
}

static json_t *describe(struct dir *dir)
{
	return json_pack("{ss sI si so* s{sI sb so} so}",
			 "network", hex_text(dir->charter.network, KEY_LEN).s,
			 "charter", (json_int_t)dir->charter.serial, "period", dir->charter.period,
			 "consensus", describe_consensus(dir),
			 "round", "time", (json_int_t)dir->outcome.time,
			 "agreed", dir->outcome.agreed,
			 "authorities", describe_seats(dir),
			 "relays", describe_relays(dir));
}

static void answer_string(struct request *request, const char *type, char *text)
{
	if (text)
		answer(request, STATUS_OK, type, text, strlen(text));
	else
		answer_text(request, STATUS_BROKEN, "out of memory");
	free(text);
}

void get_status(struct request *request)
{
	json_t *status = describe(request->dir);

	answer_string(request, "application/json", json_dumps(status, JSON_COMPACT));
	json_decref(status);
}

/* Every value on the page passes through here. Some come from other hosts. */
static void put_cell(FILE *out, json_t *value)
{
	char *escaped = evhttp_htmlescape(json_string_value(value) ?: "");

	if (json_is_integer(value))
		fprintf(out, "<td class=\"number\">%lld</td>",
			(long long)json_integer_value(value));
	else if (json_is_boolean(value))
		fputs(json_is_true(value) ? "<td>yes</td>" : "<td class=\"bad\">no</td>", out);
	else
		fprintf(out, "<td>%s</td>", escaped ?: "");
	free(escaped);
}

struct column {
	const char *key, *title;
};

static void put_table(FILE *out, const char *id, json_t *rows, const struct column *columns,
		      size_t count)
{
	fprintf(out, "<div><table id=\"%s\">\n<thead><tr>", id);
	for (const struct column *column = columns; column < columns + count; column++)
		fprintf(out, "<th scope=\"col\">%s</th>", column->title);
	fputs("</tr></thead>\n<tbody>\n", out);
	for (size_t i = 0; i < json_array_size(rows); i++) {
		fputs("<tr>", out);
		for (const struct column *column = columns; column < columns + count; column++)
			put_cell(out, json_object_get(json_array_get(rows, i), column->key));
		fputs("</tr>\n", out);
	}
	fputs("</tbody></table></div>\n", out);
}

static long long number_at(json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static void put_summary(FILE *out, json_t *consensus)
{
	if (!consensus) {
		fputs("<p id=\"consensus\" class=\"bad\">There is no consensus yet.</p>\n", out);
		return;
	}
	fprintf(out, "<p id=\"consensus\">The consensus is %s old, has %lld signatures and\n"
		     "is valid until %s. It lists %lld relays, with %lld kB/s in all.</p>\n",
		duration_text(number_at(consensus, "age")).s, number_at(consensus, "signatures"),
		date_text(number_at(consensus, "expires")).s, number_at(consensus, "relays"),
		number_at(consensus, "bandwidth"));
}

static const char page_head[] =
	"<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
	"<meta name=\"viewport\" content=\"width=device-width\">\n"
	"<meta http-equiv=\"refresh\" content=\"30\">\n"
	"<title>HORNET directory authority</title>\n<style>\n"
	":root { color-scheme: light dark; font-family: system-ui, sans-serif }\n"
	"body { margin: 1em 2em } div { overflow-x: auto } code { overflow-wrap: anywhere }\n"
	"table { border-collapse: collapse } .number { text-align: right } .bad { color: #d33 }\n"
	"th, td { padding: .3em 1em .3em 0; text-align: left; border-bottom: 1px solid #8884 }\n"
	"</style></head><body>\n<h1>HORNET directory authority</h1>\n";

static void put_page(FILE *out, const struct dir *dir, json_t *status)
{
	static const struct column seats[] = {
		{ "address", "Address" }, { "voted", "Voted" }, { "signed", "Signed" },
		{ "identity", "Identity" }, { "trouble", "Trouble" }, { "attested", "Attested" },
	};
	static const struct column relays[] = {
		{ "nickname", "Nickname" }, { "family", "Family" }, { "address", "Address" },
		{ "reachable", "Reachable" }, { "bandwidth", "kB/s" }, { "identity", "Identity" },
		{ "trouble", "Trouble" }, { "attested", "Attested" }, { "carried", "Carried kB/s" },
		{ "refusal", "Refusal" },
	};
	/* The columns on attestation come last. */
	bool plain = !dir->trust.len;

	fputs(page_head, out);
	fprintf(out, "<p>Network <code>%s</code>, charter %u, with a vote every %u s.</p>\n",
		hex_text(dir->charter.network, KEY_LEN).s, dir->charter.serial,
		dir->charter.period);
	put_summary(out, json_object_get(status, "consensus"));
	fputs("<h2>Votes in the last round</h2>\n", out);
	put_table(out, "votes", json_object_get(json_object_get(status, "round"), "authorities"),
		  seats, ARRAY_SIZE(seats) - (plain ? 1 : 0));
	fputs("<h2>Relays, as this authority finds them</h2>\n", out);
	put_table(out, "relays", json_object_get(status, "relays"), relays,
		  ARRAY_SIZE(relays) - (plain ? 3 : 0));
	fputs("</body></html>\n", out);
}

void get_page(struct request *request)
{
	json_t *status = describe(request->dir);
	char *text = NULL;
	size_t len;
	FILE *out = status ? open_memstream(&text, &len) : NULL;

	if (out) {
		put_page(out, request->dir, status);
		fclose(out);
	}
	evhttp_add_header(evhttp_request_get_output_headers(request->http),
			  "Content-Security-Policy",
			  "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'");
	answer_string(request, "text/html; charset=utf-8", text);
	json_decref(status);
}
