/* SPDX-License-Identifier: GPL-2.0 */
/* The child that joins hidden services' ports to TCP servers. It has no key, and opens no file. */
#ifndef HORNETD_FORWARDER_H
#define HORNETD_FORWARDER_H

#include "common/hosting.h"
#include "daemon.h"

#define FORWARDINGS_MAX	(SERVICES_MAX * SERVICE_PORTS_MAX)

struct forwarding {
	u8 identity[IDENTITY_LEN];
	struct service_port port;
};

/* Call it as root, before any key is read and before there is an event loop. */
int forwarder_fork(struct daemon *daemon, struct error *err);
int forwarder_watch(struct daemon *daemon, struct error *err);
/* Replace its table. Connections that are open go on. */
void forwarder_tell(struct daemon *daemon, const struct forwarding *table, unsigned int count);

#endif
