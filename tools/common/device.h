/* SPDX-License-Identifier: GPL-2.0 */
/* Making and configuring HORNET's network devices, on a socket from nl_open_route(). */
#ifndef HORNET_COMMON_DEVICE_H
#define HORNET_COMMON_DEVICE_H

#include "gateway.h"
#include "netlink.h"

#define DEVICE_NAME	"hornet0"

struct device_settings {
	u32 uid;
	struct pool pool;
	u8 paths;
	bool resolver;
};

enum device_routes {
	ROUTES_POOL,		/* to its own pool */
	ROUTES_VIRTUAL,		/* and to identities */
	ROUTES_DEFAULT,		/* and to everything */
	ROUTES_SERVED,		/* to its pool, whose first addresses are all local */
};

/* These leave the cause of a failure in nl->err. Its links are in the socket's namespace. */
int device_create(struct nl *nl, const char *name, int netns, const struct device_settings *settings);
int device_delete(struct nl *nl, const char *name);
int device_raise(struct nl *nl, const char *name);
int device_add_address(struct nl *nl, int index, const union endpoint *address, u8 len);
/* The default route. */
int device_add_gateway(struct nl *nl, int index, const union endpoint *gateway);
/* Raise it, give it its addresses and these routes, and tell its @pool. */
int device_configure(struct nl *nl, const char *name, enum device_routes routes, struct pool *pool);

/* For the caller's network namespace. @name is under /proc/sys/net. */
int sysctl_set(const char *name, const char *value, struct error *err);

#endif
