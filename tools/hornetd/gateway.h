/* SPDX-License-Identifier: GPL-2.0 */
/* What hornetd does for unmodified programs: devices, names, the choice of exits, and being one. */
#ifndef HORNETD_GATEWAY_H
#define HORNETD_GATEWAY_H

#include <sys/queue.h>

#include "common/device.h"
#include "common/exits.h"
#include "common/hosting.h"

#define EXIT_FAILURES_MAX	64

struct daemon;

struct gateway {
	bool on;
	int channel;			/* to the parent */
	u32 last_ticket;
	u8 secret[crypto_generichash_KEYBYTES];	/* from which devices' seeds come */
	LIST_HEAD(, waiting_errand) errands;	/* for a name */
	unsigned int errand_count, failure_count;
	struct exit_failure {
		u8 identity[IDENTITY_LEN];
		uid_t uid;
		s64 ends_ms;
	} failures[EXIT_FAILURES_MAX];
	/* The hidden services at each address of the private namespace. */
	struct place {
		u8 identity[IDENTITY_LEN];
		bool taken;
	} places[SERVICES_MAX];
	/* What the parent has set up. */
	bool exiting;
	u32 bandwidth;
	struct error inside_trouble, forwarder_trouble, exit_trouble;
};

/* To the parent, with the caller's connection for the first kind. */
struct warden_request {
	enum { WARDEN_DEVICE, WARDEN_EXIT, WARDEN_NO_EXIT } kind;
	u32 ticket;
	struct device_settings device;	/* the parent finds the user itself */
	u32 bandwidth;
};

struct warden_reply {
	u32 ticket;
	struct error trouble;		/* empty after a success */
};

/* warden.c, in the parent. The first is called before its sandbox. */
int warden_open(bool relay, struct error *err);
/* It takes @caller, which may be -1. */
void warden_handle(const struct warden_request *request, int caller, struct warden_reply *reply);
void warden_close(void);

/* gateway.c */
int gateway_watch(struct daemon *daemon, struct error *err);
/* Returns a ticket, after which server_finish() follows, or zero. */
u32 gateway_make_device(struct daemon *daemon, int caller, const char *paths,
			struct error *err);
/* Wait for the parent's answer. */
int gateway_ask_parent(struct daemon *daemon, struct warden_request *request, struct error *err);
/* The first device for which @is gives true, or zero. */
u32 gateway_find_device(struct daemon *daemon, bool (*is)(const struct nl_message *device));
/* Have IP packets for a hidden service go to the private namespace. Returns its place, or zero. */
u8 gateway_serve(struct daemon *daemon, const u8 *identity);
void gateway_unserve(struct daemon *daemon, const u8 *identity);

/* exit.c. Bring the exit and the forwarder in line with the settings, before own_upkeep(). */
void exit_configure(struct daemon *daemon);
/* End the event loop. The parent's NAT has gone with it, so the exit closes first. */
void exit_without_parent(struct daemon *daemon);

/* errand.c */
void errand_handle_exit_request(struct daemon *daemon, const struct nl_message *event);
void errand_handle_failure(struct daemon *daemon, const struct nl_message *event);
/* Answer those that wait for this user's @name. */
void errands_wake(struct daemon *daemon, uid_t uid, const char *name, int result,
		  const u8 *identity);

#endif
