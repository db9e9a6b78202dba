/* SPDX-License-Identifier: GPL-2.0 */
/* A host's handshakes for flows with one-time addresses. */
#ifndef HORNETD_OTA_HOST_H
#define HORNETD_OTA_HOST_H

#include <sys/queue.h>

#include "common/netlink.h"
#include "common/ota_handshake.h"
#include "common/seen.h"

struct daemon;

TAILQ_HEAD(ota_replies, ota_reply);

struct ota_host {
	struct ota_replies replies;	/* oldest first */
	unsigned int reply_count;
	u32 last_reply;
	struct seen ephemerals;
	LIST_HEAD(, ota_call) calls;

	/* As a listener. Times are the node's uptime. */
	struct in_addr certifier;	/* the router that the rest is about */
	s64 ends;			/* of its certificate, on the node's clock */
	s64 due, wanted_since;
};

/* ota_host.c */
void ota_host_tick(struct daemon *daemon);
/* An ota-message-ntf without a hid. */
void ota_host_handle_message(struct daemon *daemon, const struct nl_message *event);
/* Whether this listener has long asked its router for a certificate in vain. */
bool ota_host_is_uncertified(const struct daemon *daemon);
/* These are false while there is no SA with the router. It echoes @number. */
bool ota_ask_addresses(struct daemon *daemon, u32 fid, u32 number, u8 count);
bool ota_ask_certificate(struct daemon *daemon, u32 fid, const u8 *key);
bool ota_send_handshake(struct daemon *daemon, u32 fid, struct ota_handshake *message);
/* Start ota-connect or ota-accept. */
struct nlmsghdr *ota_begin_offer(struct daemon *daemon, u8 command, const struct noise *noise,
				 const struct hornet_ota_address *addresses, unsigned int count);

/* ota_call.c */
void ota_call_handle_request(struct daemon *daemon, const struct nl_message *event);
void ota_call_forget(struct daemon *daemon, u32 flow);
void ota_call_take_certificate(struct daemon *daemon, u32 flow,
			       const struct ota_certificate *certificate);
/* False if no call has this flow. */
bool ota_call_take_addresses(struct daemon *daemon, const struct hornet_access_addresses *given);
void ota_call_take_answer(struct daemon *daemon, const struct ota_handshake *message);

/* ota_reply.c */
void ota_reply_take_hello(struct daemon *daemon, const struct ota_handshake *message);
void ota_reply_take_addresses(struct daemon *daemon, const struct hornet_access_addresses *given);
void ota_replies_expire(struct daemon *daemon);

#endif
