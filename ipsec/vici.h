/* SPDX-License-Identifier: GPL-2.0 */
/*
 * charon's control protocol. swanctl cannot stand in for it, since it unloads
 * every connection and key that its own files lack; and Debian ships libvici
 * without a header, for strongSwan's own use.
 *
 * A message is held as JSON: a section is an object, a list an array, and every
 * value a string, which need not be UTF-8.
 */
#ifndef HORNET_IPSEC_VICI_H
#define HORNET_IPSEC_VICI_H

#include <jansson.h>
#include <sys/types.h>

#include "common/util.h"

struct vici {
	int fd;			/* -1 while closed; any failure but charon's refusal closes it */
	struct error err;	/* why the last call failed */
};

typedef void vici_handler(const char *name, json_t *section, void *data);

int vici_open(struct vici *vici, const char *path);
void vici_close(struct vici *vici);

/* Both take the reference to @request. -EINVAL if charon refuses it. @reply may be NULL. */
int vici_call(struct vici *vici, const char *command, json_t *request, json_t **reply);
/* For a command that answers with a series of @event: pass on each one's sections. */
int vici_list(struct vici *vici, const char *command, const char *event, json_t *request,
	      vici_handler *handler, void *data);

/* The length, or -EMSGSIZE if it does not fit or has no such form. */
ssize_t vici_encode(json_t *message, u8 *bytes, size_t size);
/* NULL if it is damaged. */
json_t *vici_decode(const u8 *bytes, size_t len);

/* Gives "" in place of NULL. */
static inline const char *vici_value(const json_t *section, const char *key)
{
	return json_string_value(json_object_get(section, key)) ?: "";
}

#endif
