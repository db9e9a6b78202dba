/* SPDX-License-Identifier: MIT */
/* What libhornet shares with the tools, and does not export. */
#ifndef HORNET_LIB_INTERNAL_H
#define HORNET_LIB_INTERNAL_H

#include <limits.h>

#define HORNET_NAME_SUFFIX	".anon"
/* Far short of an identity's 56, so that a mistyped one is never taken for a name. */
#define HORNET_NAME_MAX		40

/* From "NAME.anon" to NAME in lower case, or -EINVAL. */
int hornet_name_parse(const char *text, char name[HORNET_NAME_MAX + 1]);
/* The name of the calling thread's network namespace, or an empty string. */
void hornet_netns_name(char name[NAME_MAX + 1]);

#endif
