// SPDX-License-Identifier: GPL-2.0
#include "authorities.h"
#include "common/hosting.h"

static struct folder daemon_folder;
static struct names names;

static void load(void)
{
	need_root();
	need_network();
	check(folder_open(&daemon_folder, cli.layout.daemon_state, &cli.err));
	check(names_load(&names, &daemon_folder, &cli.err));
}

/* With or without ".anon". */
static void take_name(char ***args, char name[HORNET_NAME_MAX + 1])
{
	struct text full;

	if (!**args)
		die_usage("give a name");
	snprintf(full.s, sizeof(full.s), "%.80s" HORNET_NAME_SUFFIX, **args);
	if (hornet_name_parse(**args, name) && hornet_name_parse(full.s, name))
		die_usage("a name has 1 to %d letters, digits or inner hyphens", HORNET_NAME_MAX);
	++*args;
}

static struct held_name *find(const char *name)
{
	for (unsigned int i = 0; i < names.count; i++)
		if (!strcmp(names.list[i].name, name))
			return &names.list[i];
	return NULL;
}

static void print(const struct held_name *held)
{
	struct name_holder holder;
	struct text full;

	check(name_holder_load(&holder, held, &daemon_folder, cli_time(), &cli.err));
	snprintf(full.s, sizeof(full.s), "%s" HORNET_NAME_SUFFIX, held->name);
	out_object(NULL);
	out_string("name", "%s", full.s);
	out_string("identity", " %s", identity_text(holder.signer.certificate.identity).s);
	if (*held->service)
		out_string("service", " service %s", held->service);
	out_text("\n");
	out_end();
	explicit_bzero(&holder, sizeof(holder));
}

static void list(char **args)
{
	no_more(args);
	load();
	out_array(NULL);
	for (unsigned int i = 0; i < names.count; i++)
		print(&names.list[i]);
	out_end();
}

static struct answers send_record(const struct held_name *held, bool release)
{
	const struct charter *charter = &need_network()->charter;
	struct question question = { .path = PATH_NAME, .work_bits = WORK_BITS_NAME };
	struct name_holder holder;
	struct bytes record = {};
	struct answers answers;
	s64 now = cli_time();

	check(name_holder_load(&holder, held, &daemon_folder, now, &cli.err));
	name_record_make(&record, &holder, charter->network, held->name, now, release);
	explicit_bzero(&holder, sizeof(holder));
	check(bytes_check(&record, &cli.err));
	question.body = record.data;
	question.len = record.len;
	answers = authorities_ask_anonymously(charter, &question);
	bytes_free(&record);
	return answers;
}

static bool has_majority(const struct answers *answers)
{
	return answers->accepted >= charter_majority(&need_network()->charter);
}

static void store(void)
{
	check(names_save(&names, &daemon_folder, &cli.err));
	reload_daemon();
}

static void claim(char **args)
{
	struct held_name wanted = {}, *held;
	struct answers answers;
	const char *service;

	take_name(&args, wanted.name);
	service = take(&args, "service") ?: take(&args, "--service") ?: "";
	no_more(args);
	load();
	if (*service && (!descriptor_name_valid(service, strlen(service)) ||
			 !file_exists(&daemon_folder, service_file_name(service).s)))
		die("there is no service \"%s\"; see \"hornet%s service\"", service,
		    cli.layout.option);
	snprintf(wanted.service, sizeof(wanted.service), "%s", service);
	held = find(wanted.name);
	if (held && strcmp(held->service, service) != 0)
		die("this node holds that name for another identity; release it first");
	if (!held && names.count == NAMES_MAX)
		die("the limit is %d names", NAMES_MAX);

	answers = send_record(&wanted, false);
	if (!has_majority(&answers)) {
		/* What a minority took would only stand in the way of whoever has the name. */
		if (answers.accepted && !held)
			send_record(&wanted, true);
		die("%s", answers.trouble.text);
	}
	if (!held)
		names.list[names.count++] = wanted;
	store();
	print(&wanted);
}

static void release(char **args)
{
	char name[HORNET_NAME_MAX + 1];
	struct held_name *held, gone;
	struct answers answers;

	take_name(&args, name);
	no_more(args);
	load();
	held = find(name);
	if (!held)
		die("this node does not hold that name; see \"hornet%s name\"", cli.layout.option);
	/* First, so that hornetd does not renew it again. */
	gone = *held;
	*held = names.list[--names.count];
	store();
	answers = send_record(&gone, true);
	if (!has_majority(&answers))
		fprintf(stderr, "hornet: warning: %s; the name runs out within %s\n",
			answers.trouble.text, duration_text(NAME_LIFETIME).s);
}

static void resolve(char **args)
{
	char name[HORNET_NAME_MAX + 1];
	u8 identity[IDENTITY_LEN];
	struct text full;

	if (*args && strlen(*args) > HORNET_NAME_MAX + strlen(HORNET_NAME_SUFFIX ".")) {
		node_identity(*args++, identity);
	} else {
		take_name(&args, name);
		snprintf(full.s, sizeof(full.s), "%s" HORNET_NAME_SUFFIX, name);
		node_identity(full.s, identity);
	}
	no_more(args);
	out_object(NULL);
	out_string("identity", "%s\n", identity_text(identity).s);
	out_end();
}

const struct object name_object = {
	.name = "name",
	.summary = "register a short name, or look one up",
	.usage = "Usage: hornet name [list]\n"
		 "       hornet name register NAME [service LABEL]\n"
		 "       hornet name release NAME\n"
		 "       hornet name resolve NAME\n"
		 "\n"
		 "NAME.anon goes to whoever asks first, for a hidden service or else for this node.\n"
		 "hornetd renews it daily, and it runs out 90 days after the last renewal.\n",
	.commands = {
		{ "list", list }, { "register", claim }, { "release", release },
		{ "resolve", resolve },
	},
};
