/* SPDX-License-Identifier: GPL-2.0 */
/* The lines of an INI file, as editors save it. */
#ifndef HORNET_COMMON_INI_FILE_H
#define HORNET_COMMON_INI_FILE_H

#include "util.h"

/* Between the words of a list. */
#define INI_SEPARATORS	", \t"

struct ini_line {
	int number;
	const char *section, *key, *value;
};

typedef int ini_visitor(void *data, const struct ini_line *line, struct error *err);

/* It stops at the first failure, and puts "@name:LINE: " before the message. */
int ini_walk(const char *name, const char *text, size_t len, ini_visitor *visit, void *data,
	     struct error *err);

#endif
