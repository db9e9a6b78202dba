/* SPDX-License-Identifier: GPL-2.0 */
/* What is left to a daemon once it reads from the network: no capability, and few system calls. */
#ifndef HORNET_COMMON_SANDBOX_H
#define HORNET_COMMON_SANDBOX_H

#include "util.h"

enum sandbox_right {
	SANDBOX_FILES		= 0x01,
	SANDBOX_NETWORK		= 0x02,	/* to connect over IP and HORNET */
	SANDBOX_LOCAL		= 0x04,	/* to connect to Unix sockets */
	SANDBOX_SERVER		= 0x08,	/* what libevent's HTTP server and a splice need */
	SANDBOX_DATABASE	= 0x10,
	SANDBOX_PARENT		= 0x20,
	SANDBOX_DEVICES		= 0x40,	/* rtnetlink and nftables */
	SANDBOX_TPM		= 0x80,
	SANDBOX_ANSWER		= 0x100, /* to serve HTTP on a socket that listens already */
};

/* Become @user for good. It can always run an event loop on the sockets that it has. */
int sandbox_enter(const char *user, unsigned int rights, struct error *err);
/* Stay root. It can make Unix sockets, but open no file. */
int sandbox_enter_parent(bool devices, struct error *err);

#endif
