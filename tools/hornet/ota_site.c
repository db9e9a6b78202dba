// SPDX-License-Identifier: GPL-2.0
/* Opens or makes the node, and rewrites the section [ota] of its settings. */
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ota.h"

#define BLANKS		" \t"
/* Those, and the bytes of a byte order mark and of a no-break space. */
#define INVISIBLE	BLANKS "\xef\xbb\xbf\xc2\xa0"

struct ota_site site = { .config.user = CONFIG_DEFAULT_USER };

void site_open(void)
{
	need_root();
	site.exists = !access(cli.layout.config, F_OK);
	if (!site.exists)
		return;
	check(folder_open(&site.state, cli.layout.state, &cli.err));
	if (flock(site.state.fd, LOCK_EX))
		check(error_errno(&cli.err, cli.layout.state));
	check(folder_open(&site.daemon, cli.layout.daemon_state, &cli.err));
	check(config_load(&site.config, &cli.layout, &cli.err));
	site.ota = site.config.ota;
}

void site_open_as(u32 roles)
{
	site_open();
	if (!(site.ota.roles & roles))
		die("this is for a node with %s: %s; see \"hornet ota help\"",
		    roles & (roles - 1) ? "one of the roles" : "the role", ota_roles_text(roles).s);
}

bool site_take_setting(char ***args)
{
	const char *key = **args;

	if (!init_take_setting(args, &site.config))
		return false;
	if (site.exists)
		die("\"%s\" is for a new node; set it in %s", key, cli.layout.config);
	return true;
}

void site_set(const char *key, const char *value)
{
	static struct config scratch;

	scratch.ota = site.ota;
	if (config_set(&scratch, "ota", key, value, &cli.err))
		die_usage("%s", cli.err.text);
	site.ota = scratch.ota;
}

bool site_take(char ***args, const char *const *keys)
{
	for (; *keys; keys++) {
		const char *value = take(args, *keys);

		if (value) {
			site_set(*keys, value);
			return true;
		}
	}
	return false;
}

void site_create(void)
{
	struct ota_config wanted = site.ota;

	if (ota_config_check(&wanted, &cli.err))
		die_usage("%s", cli.err.text);
	if (site.exists)
		return;
	init_node(&site.config);
	site_open();
	site.ota = wanted;
}

static void write_address(FILE *out, const char *key, struct in_addr address)
{
	if (address.s_addr)
		fprintf(out, "%s = %s\n", key, ota_address_text(address).s);
}

static void write_section(FILE *out, const struct ota_config *ota)
{
	if (ota->roles)
		fprintf(out, "roles = %s\n", ota_roles_text(ota->roles).s);
	write_address(out, "locator", ota->locator);
	if (ota->issuer)
		fprintf(out, "issuer = %u\n", ota->issuer);
	for (unsigned int i = 0; i < ota->prefix_count; i++)
		fprintf(out, "hosts = %s\n", ota_prefix_text(&ota->hosts[i]).s);
	for (unsigned int i = 0; i < ota->outside_count; i++)
		fprintf(out, "outside = %s\n", ota->outside[i]);
	if (ota->tunnel)
		fputs("tunnel = yes\n", out);
	write_address(out, "cover", ota->cover);
	write_address(out, "router", ota->router);
	if (ota->router.s_addr)
		fprintf(out, "router-key = %s\n", identity_text(ota->router_key).s);
	if (ota->listen)
		fputs("listen = yes\n", out);
	for (unsigned int i = 0; i < ota->trust.count; i++)
		fprintf(out, "trust = %s\n", ota_anchor_text(&ota->trust.list[i]).s);
}

static bool is_our_header(const char *line)
{
	line += 1 + strspn(line + 1, INVISIBLE);
	return !strncasecmp(line, "ota", 3) && line[3 + strspn(line + 3, INVISIBLE)] == ']';
}

/* The new settings follow the first header. Other sections stay, as do lines of comment. */
static void rewrite(FILE *out, const char *text)
{
	bool inside = false, written = false;

	while (*text) {
		const char *line = text + strspn(text, INVISIBLE);
		size_t len = strcspn(text, "\r\n");

		if (*line == '[')
			inside = is_our_header(line);
		if (!inside || strchr("[#;\r\n", *line))
			fprintf(out, "%.*s\n", (int)len, text);
		if (inside && !written)
			write_section(out, &site.ota);
		written |= inside;
		text += len;
		text += !strncmp(text, "\r\n", 2) ? 2 : !!*text;
	}
	if (written)
		return;
	fputs("\n[ota]\n", out);
	write_section(out, &site.ota);
}

static void save_settings(void)
{
	static char old[STORE_FILE_MAX];
	static struct config again;
	struct folder etc;
	struct stat info;
	char *text;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	check((int)file_read(NULL, cli.layout.config, old, sizeof(old), &cli.err));
	if (!out)
		die("out of memory");
	rewrite(out, old);
	if (fclose(out))
		die("out of memory");
	if (len >= STORE_FILE_MAX)
		die("%s would be too large; the limit is %d bytes", cli.layout.config,
		    STORE_FILE_MAX - 1);
	check(config_parse(&again, cli.layout.config, text, len, &cli.err));
	if (stat(cli.layout.config, &info))
		check(error_errno(&cli.err, cli.layout.config));
	check(folder_open(&etc, cli.layout.config_folder, &cli.err));
	check(file_write(&etc, LAYOUT_CONFIG_NAME, text, len, info.st_mode & ACCESSPERMS, &cli.err));
	folder_close(&etc);
	free(text);
}

static char *section_text(const struct ota_config *ota)
{
	char *text;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	if (out)
		write_section(out, ota);
	if (!out || fclose(out))
		die("out of memory");
	return text;
}

void site_commit(void)
{
	char *before = section_text(&site.config.ota), *after = section_text(&site.ota);
	u32 gained = site.ota.roles & ~site.config.ota.roles;
	json_t *result;
	int ret;

	if (strcmp(before, after) != 0)
		save_settings();
	free(before);
	free(after);

	ret = control_call(&cli.layout, "reload", &result, &cli.err);
	json_decref(result);
	if (ret == -ECONNREFUSED) {
		if (gained)
			out_text("Next, run \"%s\".\n", cli.layout.start);
	} else if (ret && gained & (HORNET_OTA_ROLE_HOST | HORNET_OTA_ROLE_ACCESS)) {
		/* Only at its start can it make the parent that talks to charon. */
		out_text("Next, restart hornetd.\n");
	} else if (ret) {
		die("hornetd has not taken the change up: %s", cli.err.text);
	}
}

struct in_addr address_arg(const char *name, const char *text)
{
	struct in_addr address;

	if (!text)
		die_usage("%s is needed", name);
	if (ota_parse_address(text, &address, &cli.err))
		die_usage("%s", cli.err.text);
	return address;
}

bool source_toward(struct in_addr peer, struct in_addr *source)
{
	/* Connecting sends nothing. At the access port it would wait for an SA. */
	union endpoint end = endpoint_of(&peer, sizeof(peer), HORNET_OTA_PORT);
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	socklen_t len = sizeof(end.v4);
	bool found;

	if (fd < 0)
		die("socket: %s", strerror(errno));
	found = !connect(fd, &end.any, len) && !getsockname(fd, &end.any, &len);
	close(fd);
	*source = end.v4.sin_addr;
	return found;
}

void remove_file(const struct folder *folder, const char *name)
{
	if (unlinkat(folder->fd, name, 0) && errno != ENOENT)
		die("%s/%s: %s", folder->path, name, strerror(errno));
}
