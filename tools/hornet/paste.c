// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "cli.h"

void paste_token(FILE *in, token_parser *parse, void *token)
{
	char text[2 * TOKEN_TEXT_MAX] = "";
	bool typed = isatty(fileno(in));
	size_t len = 0;

	if (typed)
		fputs("Paste the token: ", stderr);
	/* It may have been broken into lines. */
	while (parse(token, text, &cli.err)) {
		if (len == sizeof(text) - 1 || !fgets(text + len, (int)(sizeof(text) - len), in) ||
		    (text[len] == '\n' && len && typed))
			die("%s", cli.err.text);
		/* A chat or a mail may have put it in quotes or brackets. */
		for (char *c = text + len; (c = strpbrk(c, "\"'`<>."));)
			*c = ' ';
		len = strlen(text);
	}
	explicit_bzero(text, sizeof(text));
}
