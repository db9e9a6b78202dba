/* SPDX-License-Identifier: GPL-2.0 */
/* hornetd's side of its forwarder. */
#ifndef HORNETD_FORWARDER_H
#define HORNETD_FORWARDER_H

#include "daemon.h"
#include "forwarder/messages.h"

/* Call it as root, before any key is read and before there is an event loop. */
int forwarder_fork(struct daemon *daemon, struct error *err);
int forwarder_watch(struct daemon *daemon, struct error *err);
/* Connections that are open go on after a new table or new settings. */
bool forwarder_tell(struct daemon *daemon, const void *message, size_t len);

/* errand.c */
void errand_run(struct daemon *daemon, struct errand *errand);

#endif
