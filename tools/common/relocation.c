// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>

#include "attest/tpm.h"
#include "ini_file.h"
#include "relocation.h"

/*
 * These name something that root opens or writes to. They fit only the old machine, and
 * whoever made the backup must not choose such a thing on this one.
 */
static const struct local {
	const char *section, *key;
	const char *harmless;
} locals[] = {
	{ "node", "descriptors", NULL },
	{ "node", "charon-socket", NULL },
	{ "node", "tpm", TPM_DEFAULT },
	{ "log", "link-keys", NULL },
};

/* "listen" and "user" can be left behind too. */
static_assert(ARRAY_SIZE(locals) + 2 <= RELOCATION_LEFT_MAX);

struct editor {
	struct relocation *move;
	FILE *out;
	const char *at;		/* the rest of the old text */
	int line;		/* the number of its first line */
};

bool relocation_takes(const char *key)
{
	static const char *const keys[] = { "address", "port", "listen", "descriptors", "user" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (!strcmp(key, keys[i]))
			return true;
	return false;
}

static bool is_given(const struct relocation *move, const char *key)
{
	for (unsigned int i = 0; i < move->given_count; i++)
		if (!strcasecmp(key, move->given[i].key))
			return true;
	return false;
}

int relocation_set(struct relocation *move, const char *key, const char *value, struct error *err)
{
	struct config trial = {};

	if (strpbrk(value, "#;\r\n"))
		return error_set(err, -EINVAL, "%s: the value cannot hold #, ; or a line break", key);
	if (move->given_count == RELOCATION_GIVEN_MAX)
		return error_set(err, -EINVAL, "the limit is %d settings", RELOCATION_GIVEN_MAX);
	move->given[move->given_count].key = key;
	move->given[move->given_count++].value = value;
	return config_set(&trial, "node", key, value, err);
}

static bool leave(struct relocation *move, const char *key)
{
	for (unsigned int i = 0; i < move->left_count; i++)
		if (!strcmp(key, move->left[i]))
			return true;
	move->left[move->left_count++] = key;
	return true;
}

static bool must_go(struct relocation *move, const struct ini_line *line)
{
	bool of_node = !strcasecmp(line->section, "node");

	if (of_node && is_given(move, line->key))
		return true;
	if (of_node && !strcasecmp(line->key, "listen") && is_given(move, "address"))
		return leave(move, "listen");
	/* Even without capabilities, such a daemon could write to all that root owns. */
	if (!strcasecmp(line->key, "user") && !strcmp(line->value, "root"))
		return leave(move, "user");
	for (const struct local *local = locals; local < locals + ARRAY_SIZE(locals); local++)
		if (!strcasecmp(line->section, local->section) && !strcasecmp(line->key, local->key) &&
		    (!local->harmless || strcmp(line->value, local->harmless) != 0))
			return leave(move, local->key);
	return false;
}

static bool has_id(const char *list)
{
	while (*(list += strspn(list, INI_SEPARATORS))) {
		size_t len = strcspn(list, INI_SEPARATORS);

		/* Root is 0 everywhere. */
		if (strspn(list, "0123456789") == len && strspn(list, "0") != len)
			return true;
		list += len;
	}
	return false;
}

/* Lines end as they do for ini_walk(). */
static void copy_until(struct editor *editor, int line)
{
	for (; editor->line < line && *editor->at; editor->line++) {
		size_t len = strcspn(editor->at, "\r\n");

		fprintf(editor->out, "%.*s\n", (int)len, editor->at);
		editor->at += len;
		editor->at += !strncmp(editor->at, "\r\n", 2) ? 2 : !!*editor->at;
	}
}

static int edit(void *data, const struct ini_line *line, struct error *err __always_unused)
{
	struct editor *editor = data;

	copy_until(editor, line->number);
	if (must_go(editor->move, line))
		fputc('#', editor->out);
	if (!strcasecmp(line->section, "server"))
		editor->move->has_ids |= has_id(line->value);
	return 0;
}

static int rewrite(struct editor *editor, const char *name, const char *old, size_t len,
		   struct error *err)
{
	const struct relocation *move = editor->move;
	int ret = ini_walk(name, old, len, edit, editor, err);

	copy_until(editor, INT_MAX);
	if (move->given_count)
		fputs("\n# For this machine, from \"hornet restore\".\n[node]\n", editor->out);
	for (unsigned int i = 0; i < move->given_count; i++)
		fprintf(editor->out, "%s = %s\n", move->given[i].key, move->given[i].value);
	return ret;
}

int relocation_apply(struct relocation *move, const char *name, const char *old, size_t len,
		     struct config *config, char **text, struct error *err)
{
	char *copy = strndup(old, len);
	struct editor editor = { .move = move, .at = copy, .line = 1 };
	size_t new_len = 0;
	int ret;

	*text = NULL;
	editor.out = copy ? open_memstream(text, &new_len) : NULL;
	ret = editor.out ? rewrite(&editor, name, old, len, err) : error_errno(err, name);
	if (editor.out && fclose(editor.out) && !ret)
		ret = error_errno(err, name);
	free(copy);
	if (!ret && new_len >= STORE_FILE_MAX)
		ret = error_set(err, -EFBIG, "%s: the limit is %d bytes", name, STORE_FILE_MAX - 1);
	return ret ?: config_parse(config, name, *text, new_len, err);
}
