// SPDX-License-Identifier: GPL-2.0
/* The checks of what runs on this host, against what is on its disk. */
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "doctor.h"

#define DELETED		" (deleted)"
/* The field of the module that modprobe would load */
#define MODINFO(field)	"PATH=/usr/sbin:/sbin:/usr/bin:/bin modinfo -F " field " hornet 2>/dev/null"

/* These two give "" if there is none. */
static struct text installed_module(const char *command)
{
	FILE *output = popen(command, "re");
	struct text value = {};

	if (output && !fgets(value.s, sizeof(value.s), output))
		*value.s = '\0';
	if (output)
		pclose(output);
	value.s[strcspn(value.s, "\n")] = '\0';
	return value;
}

static struct text loaded_module(const char *path)
{
	struct error ignored;
	struct text value;

	if (file_read(NULL, path, value.s, sizeof(value.s), &ignored) < 0)
		*value.s = '\0';
	value.s[strcspn(value.s, "\n")] = '\0';
	return value;
}

void doctor_module(struct doctor *doctor)
{
	bool installed = *installed_module(MODINFO("version")).s;
	struct error install;
	struct utsname host;

	uname(&host);
	error_format(&install, "install linux-headers-%s, and then the module again%s", host.release,
		     "; \"dkms status\" shows what was built");
	if (!doctor->loaded && installed)
		report(doctor, FINDING_FAULT,
		       "run \"modprobe hornet\"; if Secure Boot rejects it, enrol the key that signed it",
		       "the module is not loaded");
	else if (!doctor->loaded)
		report(doctor, FINDING_FAULT, install.text,
		       "the module is neither loaded nor installed for Linux %s", host.release);
	else if (!installed)
		report(doctor, FINDING_WARNING, install.text,
		       "the module is not installed for Linux %s, so a reboot will lose it",
		       host.release);
	else if (!nl_get_node(&cli.nl))
		report(doctor, FINDING_OK, NULL, "version %s is loaded, with the back end %s",
		       loaded_module("/sys/module/hornet/version").s,
		       nl_string(&cli.nl.reply, HORNET_A_NODE_BACKEND));
	else
		report(doctor, FINDING_FAULT, "see \"dmesg\"", "%s", cli.nl.err.text);
}

/* Other checks report these, if they can examine the node. */
static bool has_own_check(const char *code)
{
	return !strcmp(code, "clock") || !strcmp(code, "unregistered") ||
	       !strcmp(code, "ipsec") || !strcmp(code, "ipsec_conflict");
}

void doctor_daemon(struct doctor *doctor)
{
	struct error advice;
	json_t *warning;
	size_t i;

	if (!doctor->status) {
		error_format(&advice, "run \"%s\"; if it ended by itself, its log says why",
			     cli.layout.start);
		report(doctor, FINDING_FAULT,
		       doctor->locked ? "reboot, since a locked node takes no other" : advice.text,
		       "%.*s", (int)strcspn(doctor->daemon_trouble.text, ";"),
		       doctor->daemon_trouble.text);
		return;
	}
	report(doctor, FINDING_OK, NULL, "hornetd runs, as process %lld%s",
	       (long long)number_at(doctor->status, "pid"), doctor->locked ? ", locked" : "");
	json_array_foreach(json_object_get(doctor->status, "warnings"), i, warning) {
		const char *code = string_at(warning, "code"), *text = string_at(warning, "text");
		/* A warning that has advice ends with it. */
		const char *end = strrchr(text, ';');

		if (doctor->self && doctor->configured && has_own_check(code))
			continue;
		error_format(&advice, "look up \"%s\" under Warnings in the manual", code);
		report(doctor, FINDING_WARNING, end ? end + 1 + (end[1] == ' ') : advice.text, "%.*s",
		       (int)(end ? (size_t)(end - text) : strlen(text)), text);
	}
}

static void check_settings(struct doctor *doctor)
{
	u8 loaded[sizeof(doctor->config.digest)];

	if (!doctor->configured)
		report(doctor, FINDING_FAULT, "put that right, or hornetd will not start", "%s",
		       doctor->config_trouble.text);
	else if (!doctor_has_daemon(doctor))
		return;
	else if (store_get_hex(doctor->self, "settings", loaded, sizeof(loaded)) &&
		 !memcmp(loaded, doctor->config.digest, sizeof(loaded)))
		report(doctor, FINDING_OK, NULL, "hornetd has the settings that are in its file");
	else
		report(doctor, FINDING_WARNING,
		       advise("run", "reload", ", which says if a change needs a restart").text,
		       "%s has changed since hornetd read it", cli.layout.config);
}

static bool same_contents(const char *one, const char *other)
{
	FILE *a = fopen(one, "re"), *b = fopen(other, "re");
	bool same = a && b;

	for (int byte = 0; same && byte != EOF;) {
		byte = getc(a);
		same = byte == getc(b);
	}
	if (a)
		fclose(a);
	if (b)
		fclose(b);
	return same;
}

/* A program that runs cannot be written to, so it can only have been replaced. */
static void check_program(struct doctor *doctor, const char *name, pid_t pid)
{
	char running[64], path[PATH_MAX];
	struct error advice;
	bool replaced;
	ssize_t len;

	snprintf(running, sizeof(running), "/proc/%d/exe", pid);
	len = readlink(running, path, sizeof(path) - 1);
	if (len < 0) {
		report(doctor, FINDING_SKIPPED, NULL, "%s: %s", running, strerror(errno));
		return;
	}
	path[len] = '\0';
	len -= (ssize_t)strlen(DELETED);
	replaced = len > 0 && !strcmp(path + len, DELETED);
	if (replaced)
		path[len] = '\0';
	if (cli.layout.systemd)
		error_format(&advice, "run \"systemctl restart %s\"; established traffic goes on", name);
	else
		error_format(&advice, "restart %s; established traffic goes on", name);
	if (replaced && !same_contents(running, path))
		report(doctor, FINDING_WARNING, doctor->locked ? "reboot" : advice.text,
		       "%s has changed since it was started", path);
	else
		report(doctor, FINDING_OK, NULL, "the %s that runs is the installed one", name);
}

/* It has no control socket, but its HTTP server's tells who listens. 0 if nobody does. */
static pid_t authority_pid(void)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct ucred peer = {};

	if (fd < 0)
		return 0;
	snprintf(address.sun_path, sizeof(address.sun_path), "%.100s/" LAYOUT_HTTP_NAME,
		 cli.layout.run);
	if (!connect(fd, (struct sockaddr *)&address, sizeof(address)))
		getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
	close(fd);
	return peer.pid;
}

/* srcversion is a digest of the sources, so it tells two builds of one version apart. */
static void check_loaded_module(struct doctor *doctor)
{
	struct text sources = installed_module(MODINFO("srcversion"));
	struct text version = installed_module(MODINFO("version"));
	struct text running = loaded_module("/sys/module/hornet/version");
	struct error advice;

	error_format(&advice, "reboot; or close all HORNET sockets, and run \"hornet%s %s\", %s \"%s\"",
		     cli.layout.option, cli.layout.systemd ? "down" : "stop",
		     "\"modprobe -r hornet\", \"modprobe hornet\" and", cli.layout.start);
	if (!*version.s)
		return;
	if (!strcmp(version.s, running.s) &&
	    !strcmp(sources.s, loaded_module("/sys/module/hornet/srcversion").s))
		report(doctor, FINDING_OK, NULL, "the module that is loaded is the installed one");
	else
		report(doctor, FINDING_WARNING, doctor->locked ? "reboot" : advice.text,
		       "the installed module (%s) is another build than the loaded one (%s)",
		       version.s, running.s);
}

void doctor_reload(struct doctor *doctor)
{
	pid_t authority = authority_pid();

	check_settings(doctor);
	if (doctor->status)
		check_program(doctor, "hornetd", (pid_t)number_at(doctor->status, "pid"));
	if (authority)
		check_program(doctor, "hornet-dir", authority);
	if (doctor->loaded)
		check_loaded_module(doctor);
}
