// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <ini.h>
#include <stdio.h>
#include <stdlib.h>

#include "ini_file.h"

#define BYTE_ORDER_MARK	"\xef\xbb\xbf"
#define NO_BREAK_SPACE	"\xc2\xa0"

struct walk {
	ini_visitor *visit;
	void *data;
	struct error *err;
	char *next;		/* the rest of the file */
	char *value;		/* of the present line */
	int line, failed_line;
};

static char *trim(char *text)
{
	char *end = strchr(text, '\0');

	while (end > text && isspace((unsigned char)end[-1]))
		*--end = '\0';
	return text + strspn(text, " \t");
}

/*
 * inih's line limit, its comment characters and its reading of indentation as a
 * continued value are fixed when it is built. So it is given each line bare,
 * and the value, which may be long, is kept back for handle().
 */
static char *read_line(char *buf, int size, void *data)
{
	struct walk *walk = data;
	char *line = walk->next, *end;

	if (!*line || walk->failed_line)
		return NULL;
	end = line + strcspn(line, "\r\n");
	walk->next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : !!*end);
	walk->line++;
	*end = '\0';

	/* They come with text that is pasted from a web page, and cannot be seen. */
	for (char *c = line; (c = strstr(c, NO_BREAK_SPACE));)
		memset(c, ' ', strlen(NO_BREAK_SPACE));
	for (char *c = line; *c; c++) {
		if ((*c == '#' || *c == ';') && (c == line || isblank((unsigned char)c[-1]))) {
			*c = '\0';
			break;
		}
	}
	line = trim(line);
	end = line + strcspn(line, "=:");
	walk->value = *end ? end + 1 : end;
	snprintf(buf, size, "%.*s\n", (int)MIN(walk->value - line, size - 3), line);
	return buf;
}

static char *unquote(char *value)
{
	size_t len = strlen(value);

	if (len < 2 || !strchr("\"'", *value) || value[len - 1] != *value)
		return value;
	value[len - 1] = '\0';
	return value + 1;
}

static int handle(void *data, const char *section, const char *key,
		  const char *empty __always_unused)
{
	struct walk *walk = data;
	struct ini_line line = { walk->line, NULL, key, unquote(trim(walk->value)) };
	struct text name;

	snprintf(name.s, sizeof(name.s), "%s", section);
	line.section = trim(name.s);
	if (!walk->visit(walk->data, &line, walk->err))
		return 1;
	walk->failed_line = walk->line;
	return 0;
}

int ini_walk(const char *name, const char *text, size_t len, ini_visitor *visit, void *data,
	     struct error *err)
{
	struct walk walk = { .visit = visit, .data = data, .err = err };
	char *copy;
	int line;

	if (memchr(text, '\0', len))
		return error_set(err, -EINVAL, "%s:1: this is UTF-16 or not text; save it as UTF-8",
				 name);
	copy = strndup(text, len);
	if (!copy)
		return error_errno(err, name);
	walk.next = copy;
	if (!strncmp(copy, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		walk.next += strlen(BYTE_ORDER_MARK);

	line = ini_parse_stream(read_line, &walk, handle, &walk);
	free(copy);
	if (!line)
		return 0;
	if (line != walk.failed_line)
		error_format(err, "expected \"[section]\" or \"setting = value\"");
	error_prefix(err, "%s:%d", name, line);
	return -EINVAL;
}
