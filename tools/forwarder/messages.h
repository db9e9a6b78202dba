/* SPDX-License-Identifier: GPL-2.0 */
/* What hornetd and its forwarder tell each other. Each message starts with its kind. */
#ifndef HORNET_FORWARDER_MESSAGES_H
#define HORNET_FORWARDER_MESSAGES_H

#include "common/exits.h"
#include "common/hosting.h"

#define FORWARDINGS_MAX	(SERVICES_MAX * SERVICE_PORTS_MAX)

enum message_kind {
	MESSAGE_TABLE,		/* to the forwarder, followed by forwardings */
	MESSAGE_SETTINGS,
	MESSAGE_OUTCOME,
	MESSAGE_REPORT,		/* from it */
	MESSAGE_NAME,
	MESSAGE_EXIT,
};

struct forwarding {
	u8 identity[IDENTITY_LEN];
	struct service_port port;
	u8 host;		/* its place in INSIDE_POOL, or zero for none */
};

struct forwarder_table {
	u32 kind, count;
	struct forwarding list[FORWARDINGS_MAX];
};

struct forwarder_settings {
	u32 kind;
	union endpoint socks;		/* without a family, it is off */
	struct hornet_policy exit;	/* likewise unless it is offered */
	union endpoint name_server;
};

/* Any user may read it, so it names no service. */
struct forwarder_report {
	u32 kind;
	struct error services, gateway;
};

/* What the forwarder cannot find out by itself. */
struct errand {
	u32 kind, id;
	u32 device;		/* for which it is, if for one */
	char name[HORNET_IDENTITY_STRLEN];
	struct exit_wish wish;	/* a device has a seed of its own */
};

struct outcome {
	u32 kind, id;
	int error;		/* ENOENT if there is no such name or exit */
	u8 identity[IDENTITY_LEN];
	struct in_addr address4;
	struct in6_addr address6;
};

/* Both need root, and are called in a process that has read no key. */
/* Start the keeper of the private namespace. Returns the channel to it. */
int inside_fork(const char *user, struct error *err);
/* @inside is that channel, or -1. */
_Noreturn void forwarder_run(const char *user, int channel, int inside);

#endif
