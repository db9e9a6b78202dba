// SPDX-License-Identifier: GPL-2.0
/* "hornet doctor": runs the checks, and prints what they find. */
#include <stdarg.h>
#include <stdlib.h>

#include "doctor.h"

#define EXIT_WARNINGS	3
#define INDENT		22
#define WIDTH		80

static const struct {
	const char *name;
	doctor_check *run;
} checks[] = {
	{ "module", doctor_module },
	{ "daemon", doctor_daemon },
	{ "reload", doctor_reload },
	{ "firewall", doctor_firewall },
	{ "reachability", doctor_reachability },
	{ "clock", doctor_clock },
	{ "mtu", doctor_mtu },
	{ "ipsec", doctor_ipsec },
};

static const char *const finding_names[] = { "ok", "skipped", "warning", "fault" };

/* It never breaks a line within quotes, so that a command can be copied. */
static void print_wrapped(const char *text)
{
	for (int column = INDENT; *text; text += *text == ' ') {
		bool quoted = false;
		int len = 0;

		for (; text[len] && (quoted || text[len] != ' '); len++)
			quoted ^= text[len] == '"';
		if (column > INDENT && column + 1 + len >= WIDTH) {
			out_text("\n%*s", INDENT, "");
			column = INDENT;
		}
		out_text("%s%.*s", column > INDENT ? " " : "", len, text);
		column += len + (column > INDENT);
		text += len;
	}
	out_text("\n");
}

void report(struct doctor *doctor, enum finding finding, const char *advice, const char *format, ...)
{
	struct error text;
	va_list args;

	va_start(args, format);
	vsnprintf(text.text, sizeof(text.text), format, args);
	va_end(args);

	doctor->tally[finding]++;
	out_object(NULL);
	out_string("check", "%-13s", doctor->check);
	out_string("result", "%-9s", finding_names[finding]);
	/* A message that quotes a file need not be UTF-8. */
	out_json("text", json_string(text.text) ?: json_string("run it without -j to see why"));
	print_wrapped(text.text);
	if (advice) {
		out_string("advice", NULL, advice);
		out_text("%*s", INDENT, "to do:   ");
		print_wrapped(advice);
	}
	out_end();
	fflush(stdout);
}

struct error advise(const char *before, const char *words, const char *after)
{
	struct error advice;

	error_format(&advice, "%s \"hornet%s %s\"%s", before, cli.layout.option, words, after);
	return advice;
}

void add_name(struct error *list, const char *name)
{
	struct error before = *list;

	error_format(list, "%s%s%s", before.text, *before.text ? ", " : "", name);
}

const char *doctor_warning(const struct doctor *doctor, const char *code)
{
	json_t *warning;
	size_t i;

	json_array_foreach(json_object_get(doctor->status, "warnings"), i, warning)
		if (!strcmp(string_at(warning, "code"), code))
			return string_at(warning, "text");
	return NULL;
}

bool doctor_has_daemon(struct doctor *doctor)
{
	if (doctor->locked)
		report(doctor, FINDING_SKIPPED, NULL, "the node is locked, and does not show this");
	else if (!doctor->status)
		report(doctor, FINDING_SKIPPED, NULL, "this needs hornetd");
	else if (!doctor->self)
		report(doctor, FINDING_SKIPPED, "restart hornetd", "hornetd is too old to tell");
	return doctor->self;
}

static void gather(struct doctor *doctor)
{
	int ret = nl_open(&cli.nl) ?: nl_get_node(&cli.nl);
	struct error ignored;

	if (ret != -ENOENT)
		check_netlink(ret);
	doctor->loaded = !ret;
	doctor->running = !ret && nl_has(&cli.nl.reply, HORNET_A_NODE_RUNNING);
	doctor->locked = !ret && nl_has(&cli.nl.reply, HORNET_A_NODE_LOCKED);
	doctor->configured = !config_load(&doctor->config, &cli.layout, &doctor->config_trouble);
	if (!control_call(&cli.layout, "status", &doctor->status, &doctor->daemon_trouble))
		control_call(&cli.layout, "self", &doctor->self, &ignored);
}

static u32 parse(char **args)
{
	u32 chosen = *args ? 0 : ~0U;

	for (; *args; args++) {
		size_t i = 0;

		while (i < ARRAY_SIZE(checks) && strcmp(*args, checks[i].name) != 0)
			i++;
		if (i == ARRAY_SIZE(checks))
			die_usage("unknown check \"%s\"", *args);
		chosen |= 1U << i;
	}
	return chosen;
}

static void run(char **args)
{
	static struct doctor doctor;
	const unsigned int *tally = doctor.tally;
	u32 chosen = parse(args);

	need_root();
	gather(&doctor);
	out_object(NULL);
	out_array("findings");
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		doctor.check = checks[i].name;
		if (chosen & 1U << i)
			checks[i].run(&doctor);
	}
	out_end();
	out_number("faults", "\nfaults: %s", tally[FINDING_FAULT]);
	out_number("warnings", ", warnings: %s", tally[FINDING_WARNING]);
	out_number("skipped", ", skipped: %s\n", tally[FINDING_SKIPPED]);
	out_end();
	if (tally[FINDING_FAULT] || tally[FINDING_WARNING])
		exit(tally[FINDING_FAULT] ? 1 : EXIT_WARNINGS);
}

const struct object doctor_object = {
	.name = "doctor",
	.summary = "check the node, and say what to do",
	.usage = "Usage: hornet [-j] doctor [CHECK]...\n"
		 "\n"
		 "  module        it is loaded, and installed for this kernel\n"
		 "  daemon        hornetd runs, and has no warnings\n"
		 "  reload        the settings, daemons and module in use are those on the disk\n"
		 "  firewall      this host's nftables rules let the node's ports in\n"
		 "  reachability  relays answer this node, and authorities reach it\n"
		 "  clock         it agrees with those relays'\n"
		 "  mtu           links carry whole packets\n"
		 "  ipsec         charon works, and SAs come up\n"
		 "\n"
		 "The last four make links to up to 5 known relays; a client only to its guard.\n"
		 "The status is 1 if there is a fault, and 3 if there are only warnings.\n",
	.commands = { { NULL, run } },
};
