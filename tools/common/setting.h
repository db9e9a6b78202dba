/* SPDX-License-Identifier: GPL-2.0 */
/* One line of config.c's table, for the files that parse values. */
#ifndef HORNET_COMMON_SETTING_H
#define HORNET_COMMON_SETTING_H

#include "config.h"

struct setting;

typedef int setting_parser(struct config *config, const struct setting *setting, const char *value,
			   struct error *err);

struct setting {
	const char *section, *key;
	setting_parser *parse;
	bool list;		/* parsed word by word; it may be empty or repeated */
	size_t offset;
	u32 min, max;
};

static inline void *field(struct config *config, const struct setting *setting)
{
	return (char *)config + setting->offset;
}

/* ota_config.c */
setting_parser ota_add_role, ota_set_address, ota_add_prefix, ota_add_interface, ota_set_key,
	ota_add_anchor;

#endif
