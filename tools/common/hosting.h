/* SPDX-License-Identifier: GPL-2.0 */
/* The files in which the hornet tool tells hornetd of this node's hidden services and names. */
#ifndef HORNET_COMMON_HOSTING_H
#define HORNET_COMMON_HOSTING_H

#include "lib/internal.h"
#include "record.h"

/* In the daemon's folder. A service's is its label, and this. */
#define SERVICE_SUFFIX		".hidden"
#define NAMES_FILE		"names.json"

#define SERVICES_MAX		64
#define SERVICE_PORTS_MAX	8
#define NAMES_MAX		64

struct service_port {
	u16 port;
	union endpoint target;
};

struct service_settings {
	char label[DESCRIPTOR_NAME_MAX + 1];
	struct signing_key identity;
	unsigned int port_count;
	struct service_port ports[SERVICE_PORTS_MAX];
	struct client_list clients;
};

struct text service_file_name(const char *label);
store_parser service_from_json;
/* @file is a name that ends in SERVICE_SUFFIX. */
int service_load(struct service_settings *service, const struct folder *folder, const char *file,
		 struct error *err);
int service_save(const struct service_settings *service, const struct folder *folder,
		 struct error *err);

struct names {
	unsigned int count;
	struct held_name {
		char name[HORNET_NAME_MAX + 1];
		char service[DESCRIPTOR_NAME_MAX + 1];	/* empty for the node's own identity */
	} list[NAMES_MAX];
};

store_parser names_from_json;
/* Without the file there are none. */
int names_load(struct names *names, const struct folder *folder, struct error *err);
int names_save(const struct names *names, const struct folder *folder, struct error *err);
int name_holder_load(struct name_holder *holder, const struct held_name *name,
		     const struct folder *folder, s64 now, struct error *err);

#endif
