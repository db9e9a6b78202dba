// SPDX-License-Identifier: GPL-2.0
#include <getopt.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cli.h"
#include "common/seal.h"
#include "version.h"

struct cli cli;

static const struct object *const objects[] = {
	&up_object, &down_object,
	&network_object, &directory_object, &service_object, &name_object, &revoke_object,
	&attest_object, &exec_object, &device_object, &exit_object,
	&backup_object, &restore_object,
	&init_object, &identity_object, &status_object, &key_object, &descriptor_object,
	&guard_object, &link_object, &session_object, &stats_object, &monitor_object,
	&clock_object, &reload_object, &stop_object, &ping_object, &cat_object,
	&socket_object, &circuit_object, &ipsec_object, &forward_object, &perf_object, &ota_object,
	&release_object, &top_object, &doctor_object,
};

static _Noreturn void exit_with_help(FILE *out, int status)
{
	fputs("Usage: hornet [-n NETNS] [-j] [-s] OBJECT [COMMAND | help]\n\n", out);
	for (size_t i = 0; i < ARRAY_SIZE(objects); i++)
		fprintf(out, "  %-12s%s\n", objects[i]->name, objects[i]->summary);
	fputs("\n"
	      "  -n, --netns NETNS  enter a namespace, and use its configuration and state\n"
	      "  -j, --json         print JSON\n"
	      "  -s, --stats        print more detail\n"
	      "  -V, --version\n", out);
	exit(status);
}

static bool is_help(const char *word)
{
	return word && (!strcmp(word, "help") || !strcmp(word, "--help") || !strcmp(word, "-h"));
}

static const char *parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "netns", required_argument, NULL, 'n' },
		{ "json", no_argument, NULL, 'j' },
		{ "stats", no_argument, NULL, 's' },
		{ "version", no_argument, NULL, 'V' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};
	const char *netns = NULL;
	int option;

	while ((option = getopt_long(argc, argv, "+n:jsVh", known, NULL)) != -1) {
		switch (option) {
		case 'n':
			netns = optarg;
			break;
		case 'j':
			cli.json = true;
			break;
		case 's':
			cli.stats = true;
			break;
		case 'V':
			puts("hornet " HORNET_VERSION);
			exit(0);
		case 'h':
			exit_with_help(stdout, 0);
		default:
			exit_with_help(stderr, EXIT_USAGE);
		}
	}
	return netns;
}

static const struct object *find_object(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(objects); i++)
		if (!strcmp(name, objects[i]->name))
			return objects[i];
	die_usage("unknown object \"%s\"", name);
}

static const struct command *find_command(char ***args)
{
	const struct command *first = cli.object->commands;
	const char *name = **args;

	if (!name || !first->name)
		return first;
	++*args;
	for (const struct command *command = first; command->run; command++)
		if (!strcmp(name, command->name))
			return command;
	if (!strcmp(name, "show") || !strcmp(name, "list"))
		return first;
	die_usage("unknown command \"%s\"", name);
}

int main(int argc, char **argv)
{
	const char *netns = parse_options(argc, argv);
	const struct command *command;
	char **args = argv + optind;

	if (!*args)
		exit_with_help(stderr, EXIT_USAGE);
	if (is_help(args[0]) && !args[1])
		exit_with_help(stdout, 0);
	cli.object = find_object(args[is_help(args[0])]);
	if (is_help(args[0]) || is_help(args[1]) ||
	    (cli.object != &exec_object && args[1] && is_help(args[2]) && !args[3])) {
		fputs(cli.object->usage, stdout);
		return 0;
	}
	args++;
	command = find_command(&args);

	cli.umask = umask(022);
	check(libraries_init(&cli.err));
	check(layout_init(&cli.layout, netns, &cli.err));
	seal_attach(&cli.layout);
	command->run(args);
	seal_forget();
	if (fflush(stdout) || ferror(stdout))
		die("cannot write the output");
	return 0;
}
