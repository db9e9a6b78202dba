// SPDX-License-Identifier: GPL-2.0
#include <stdarg.h>

#include "cli.h"

/* The containers that are open. Closing the outermost prints it, on one line. */
static json_t *containers[8];
static unsigned int depth;

void out_json(const char *key, json_t *value)
{
	json_t *parent = containers[depth - 1];

	if (json_is_array(parent))
		json_array_append_new(parent, value);
	else if (key)
		json_object_set_new(parent, key, value);
	else
		json_decref(value);
}

static void open_container(const char *key, json_t *container)
{
	if (!container)
		die("out of memory");
	if (depth)
		out_json(key, json_incref(container));
	containers[depth++] = container;
}

void out_object(const char *key)
{
	open_container(key, json_object());
}

void out_array(const char *key)
{
	open_container(key, json_array());
}

void out_end(void)
{
	json_t *container = containers[--depth];

	if (!depth && cli.json) {
		json_dumpf(container, stdout, JSON_COMPACT);
		putchar('\n');
	}
	if (!depth)
		fflush(stdout);
	json_decref(container);
}

void out_text(const char *format, ...)
{
	va_list args;

	if (cli.json || !format)
		return;
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
}

void out_string(const char *key, const char *format, const char *value)
{
	out_json(key, json_string(value));
	out_text(format, value);
}

void out_number(const char *key, const char *format, s64 value)
{
	struct text text;

	snprintf(text.s, sizeof(text.s), "%lld", (long long)value);
	out_json(key, json_integer(value));
	out_text(format, text.s);
}

void out_date(const char *key, const char *format, s64 time)
{
	out_json(key, json_integer(time));
	out_text(format, date_text(time).s);
}

void out_flag(const char *key, const char *text, bool value)
{
	out_json(key, json_boolean(value));
	if (value && text)
		out_text("%s", text);
}

void out_roles(const char *format, u32 roles)
{
	out_array("roles");
	if (roles & ROLE_RELAY)
		out_string(NULL, NULL, "relay");
	if (roles & ROLE_SERVER)
		out_string(NULL, NULL, "server");
	if (!roles)
		out_string(NULL, NULL, "client");
	out_end();
	out_text(format, roles_text(roles));
}
