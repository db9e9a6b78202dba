/* SPDX-License-Identifier: GPL-2.0 */
/* hornetd's state. There is one thread, so nothing needs a lock. */
#ifndef HORNETD_DAEMON_H
#define HORNETD_DAEMON_H

#include <sys/queue.h>

#include "attest.h"
#include "common/guards.h"
#include "common/handshake.h"
#include "common/hosting.h"
#include "common/inquiry.h"
#include "common/keys.h"
#include "common/log.h"
#include "common/netlink.h"
#include "common/ota_store.h"
#include "common/seen.h"
#include "common/timer.h"
#include "gateway.h"
#include "ipsec/keeper.h"
#include "metrics.h"
#include "ota_host.h"
#include "ota_listener.h"
#include "survey.h"

/* The node's clock. Only short timers run on any other. */
struct node_clock {
	s64 time_offset, uptime_offset, correction;
	s64 lead_ms;		/* over the monotonic clock; it changes when time jumps */
	s64 skew;		/* how far the last neighbour asked was ahead */
	bool checked;		/* against a guard, since the last jump */

	/* The kernel's counts of setups taken, and of drops that a wrong clock would cause */
	bool counted;		/* since the last jump */
	u64 taken, untimely;
	u64 untimely_run;	/* how many since a setup was last taken */
};

/* What this node publishes. */
struct own {
	struct signer signer;
	struct keys keys;
	struct ike_key ike;		/* only if there is a parent */
	struct circuit_offer circuits;
	struct descriptor descriptor;
	struct descriptor_blob blob;	/* empty for a client */
	bool keys_saved, published;
	s64 due_ms;			/* of the next upkeep */
	s64 floor;			/* of the onion key in use */
	struct error key_trouble, publish_trouble, stream_trouble, bandwidth_trouble;
};

struct ipsec_peer {
	u8 node_id[HORNET_NODE_ID_LEN];
	struct ike_peer ike;
	enum peer_link link;
	bool link_changed;		/* since the parent was told */
	bool marked;			/* during a dump */
};

struct ipsec {
	int channel;			/* to the parent, or -1 if there is none */
	struct event *writable;
	struct ike_self self;
	struct ipsec_peer *peers;	/* by node id */
	u32 count, peers_told;
	bool table_told, kernel_told;
	unsigned int conflicts;
	struct error peer_trouble, charon_trouble;
};

/* The operator's side of one-time addresses. */
struct ota_node {
	bool keys_told;			/* since the files were last known to change */
	s64 due_ms;			/* of the next upkeep */
	s64 stepped;			/* the uptime when the stored chain last moved, or at the start */
	u32 chain_day;			/* of the stored chain, or 0 */
	bool has_signer;
	struct signer signer;
	struct ota_table hosts;
	u32 ipsec_role;			/* host or access, if the parent keeps its SAs */
	struct ipsec ipsec;
	struct error trouble, key_trouble, chain_trouble, signer_trouble;
};

/* Times here are the node's uptime. */
struct updates {
	struct inquiry inquiry;
	s64 began, due;
	unsigned int failures;		/* in a row */
	bool anonymous;			/* the latest one was */
	u64 whole, differences, bytes;	/* answers that were taken */
	struct error trouble;
};

struct enrolment {
	struct inquiry inquiry;
	struct admission admission;
	bool invited;			/* it has one */
	bool member;			/* the consensus says so */
	bool admitting;			/* that is what the inquiry sends */
	s64 due, pause;
	unsigned int accepted, settled;	/* authorities that took it, and that have checked it */
	u8 sent[crypto_generichash_BYTES];	/* the digest of the descriptor */
	struct error trouble;
};

struct renewals {
	struct names names;
	struct renewal {
		s64 due;
		s64 pause;	/* doubles while an authority lacks the renewal */
		bool failed;
	} list[NAMES_MAX];
	bool unreadable;
	struct inquiry inquiry;
	unsigned int current, accepted;
	struct error trouble;
};

#define KNOWN_SERVICES_MAX	256

/* What the directory last said of a hidden service. */
struct known_service {
	u8 identity[IDENTITY_LEN];
	s64 revision;
	struct note notes[SERVICE_POINTS];
};

struct key_log {
	int fd;				/* or -1 */
	bool lossy;			/* the last key did not go in */
};

struct daemon {
	struct event_base *base;
	bool failed;
	struct layout layout;
	struct config config;
	u8 identity[IDENTITY_LEN];
	struct nl commands, handshakes, requests;
	struct folder state, descriptors;
	struct node_clock clock;
	struct own own;
	struct ipsec ipsec;
	struct ota_node ota;
	struct metrics metrics;
	struct survey survey;

	struct network network;
	struct asker asker;
	struct updates updates;
	struct enrolment enrolment;
	struct attestation attestation;
	LIST_HEAD(, lookup) lookups;
	struct known_service known_services[KNOWN_SERVICES_MAX];
	LIST_HEAD(, resolution) resolutions;
	struct renewals renewals;
	struct ota_host ota_host;
	struct ota_listeners ota_listeners;
	LIST_HEAD(, service) services;
	int forwarder;			/* the channel to it, if there is one */
	struct gateway gateway;
	struct error service_trouble, forwarder_trouble;
	uid_t authority_uid;		/* hornet-dir's, or root's */

	struct directory directory;
	u64 fingerprint;
	s64 rescan_ms;			/* the folder is not looked at before then */

	struct guards guards, seconds;
	bool guards_fixed, guards_dirty, seconds_dirty;

	struct key_log key_log;
	struct gate gate;
	struct seen link_ephemerals, session_ephemerals, introductions;
	LIST_HEAD(, dial) dials;
	LIST_HEAD(, request) flow_requests;
	LIST_HEAD(, setup) setups;
	LIST_HEAD(, visit) visits;
	LIST_HEAD(, caller) callers;
	unsigned int dial_count;
	s64 warned_ms;
	u32 warned;			/* the warnings that are in the log */
};

/*
 * Setups cost milliseconds each, and wait until all else is done. Otherwise a
 * crowd of them would keep the loop from their own replies, and all would retry.
 */
enum { PRIORITY_USUAL = 1, PRIORITY_SETUPS, PRIORITIES };

static inline struct event *setup_timer_new(struct daemon *daemon, event_callback_fn callback,
					    void *data)
{
	struct event *timer = evtimer_new(daemon->base, callback, data);

	if (timer)
		event_priority_set(timer, PRIORITY_SETUPS);
	return timer;
}

/* log.c */
/* Does nothing unless the configuration allows peers in the log. */
__printf(2, 3) void log_peer(const struct daemon *daemon, const char *format, ...);

/* parent.c. Only the child returns, with its channels for IPsec and for the gateway. */
int parent_fork(struct daemon *daemon, bool ipsec, bool background, struct error *err);

/* ipsec.c */
int ipsec_watch(struct daemon *daemon, struct ipsec *ipsec, struct error *err);
/* Give a keeper a new table. It takes @peers, which come from malloc(). */
void ipsec_replace(struct ipsec *ipsec, const struct ike_self *self, struct ipsec_peer *peers,
		   u32 count);
/* Bring the peers in line with the descriptors, the settings and the time. */
void ipsec_update(struct daemon *daemon);
void ipsec_handle_link(struct daemon *daemon, const struct nl_message *link);
void ipsec_dialled(struct daemon *daemon, const u8 *node_id);
/* Take all that is this node's out of charon. */
void ipsec_withdraw(struct daemon *daemon);

/* clock.c */
s64 node_time(const struct daemon *daemon);
s64 node_uptime(const struct daemon *daemon);
/* Take the offsets from a node's attributes. True if time jumped. */
bool clock_update(struct daemon *daemon, const struct nl_message *node);
void clock_compare(struct daemon *daemon, s64 neighbour_time, bool guard);
bool clock_is_wrong(const struct daemon *daemon);
/* Read the counters that clock_is_suspect() goes by. */
void clock_count_drops(struct daemon *daemon);
bool clock_is_suspect(const struct daemon *daemon);
/* Whether this client's own clock would be wrong without its correction. */
bool clock_is_corrected(const struct daemon *daemon);

/* node.c */
bool node_wants_gateway(const struct daemon *daemon, const struct config *config);
int node_start(struct daemon *daemon, struct error *err);
int node_reload(struct daemon *daemon, struct error *err);
/* Read the node's state, and do the upkeep that is due. Ends the event loop if it has stopped. */
void node_tick(struct daemon *daemon);
/* Read the descriptors again if they have changed. */
void node_rescan(struct daemon *daemon);
/* Read them in any case. */
void node_scan(struct daemon *daemon);

/* lock.c */
/* Fails if an earlier process has locked the node. */
int lock_check_free(struct daemon *daemon, struct error *err);
/* This stops the node, which must then be configured anew. */
int lock_node(struct daemon *daemon, struct error *err);
int lock_subscribe(struct daemon *daemon, struct nl *listener, u32 events, struct error *err);

/* update.c */
/* Before the sandbox. */
void update_prepare(struct daemon *daemon);
void update_tick(struct daemon *daemon);
/* Fetch the consensus now; with @direct, over TCP even for a client. */
void update_start(struct daemon *daemon, bool direct);
/* Something failed that a newer consensus might put right. */
void update_hasten(struct daemon *daemon);
/* Ask @width authorities at once, of those that can be reached in the way that @question says. */
int update_ask(struct daemon *daemon, struct inquiry *inquiry, unsigned int width,
	       const struct question *question);

/* enrol.c */
int enrol_load(struct daemon *daemon, struct error *err);
void enrol_tick(struct daemon *daemon);
/* After a new consensus, which may have come with a new charter. */
void enrol_review(struct daemon *daemon, bool new_charter);

/* lookup.c */
/* The best descriptor at hand for a destination. */
const struct descriptor *lookup_find(const struct daemon *daemon, const u8 *identity);
/* A hidden service's SERVICE_POINTS notes, if some have yet to run out. */
const struct note *lookup_notes(const struct daemon *daemon, const u8 *identity);
/* Whether a flow to @identity must wait for lookup_destination(). It may start a refresh. */
bool lookup_is_needed(struct daemon *daemon, const u8 *identity, uid_t uid);
/* source_lookup_done() follows, unless it fails. */
enum hornet_reason lookup_destination(struct daemon *daemon, const u8 *identity, uid_t uid);
/* Fetch the descriptor of a next hop, unless the @known one will do. True if one may come. */
bool lookup_neighbour(struct daemon *daemon, const u8 *node_id, const struct descriptor *known);
/* What was fetched for @identity has failed, so fetch it again before its next use. */
void lookup_doubt(struct daemon *daemon, const u8 *identity);

/* bandwidth.c */
/* Give the kernel the limit. A failure only brings a warning. */
void bandwidth_configure(struct daemon *daemon);

/* streams.c */
/* Give the kernel the settings for circuits. A refusal only keeps this node from taking any. */
void streams_configure(struct daemon *daemon);

/* own.c */
int own_load(struct daemon *daemon, struct error *err);
/* Roll the onion keys, keep the kernel's in step, and publish the descriptor. */
void own_upkeep(struct daemon *daemon);

/* link.c */
void link_handle_request(struct daemon *daemon, const struct nl_message *event);
void link_handle_handshake(struct daemon *daemon, const struct nl_message *event);
bool link_is_up(struct daemon *daemon, const u8 *node_id);
/* Start a handshake or join one; setup_link_done() follows. -EALREADY if one just succeeded. */
int link_dial(struct daemon *daemon, const struct descriptor *node);
/* End the links of those who are not members of a closed network. */
void link_expel(struct daemon *daemon);
/* Let no handshake so far stand in for a new one. */
void link_forget_successes(struct daemon *daemon);
/* The link key that this node shows to @node. */
void link_local_key(const struct daemon *daemon, const struct descriptor *node,
		    struct keypair *pair);

/* key_log.c */
/* As root, and after the last fork. */
int key_log_open(struct daemon *daemon, struct error *err);
/* A reload can only end the log. */
int key_log_check(const struct daemon *daemon, const struct config *config, struct error *err);
void key_log_reload(struct daemon *daemon);
/* @key seals the packets that name @receiver. */
void key_log_add(struct daemon *daemon, __be32 receiver, const u8 key[HORNET_KEY_LEN]);

/* guard.c */
int guard_load(struct daemon *daemon, struct error *err);
/* Bring the set up to date and store it. */
void guard_update(struct daemon *daemon);
/* NULL if there is none. Looking draws no guards: a node has none until it first needs one. */
const struct descriptor *guard_in_use(struct daemon *daemon, s64 now);
void guard_update_seconds(struct daemon *daemon);
/* Try again the failed guards that come before the one in use. */
void guard_probe(struct daemon *daemon);

/* source.c */
void source_handle_request(struct daemon *daemon, const struct nl_message *event);
void source_lookup_done(struct daemon *daemon, const u8 *identity, enum hornet_reason reason);
void source_forget(struct daemon *daemon, u32 flow);
/* Tell the kernel that a request cannot be met. */
void source_fail(struct daemon *daemon, u32 flow, enum hornet_reason reason);

/* setup.c */
void setup_handle_reply(struct daemon *daemon, const struct nl_message *event);
void setup_link_done(struct daemon *daemon, const u8 *identity, bool answered);

/* visit.c. False if no visit waits at this tunnel. */
bool visit_handle_answer(struct daemon *daemon, u32 tunnel, const struct hornet_inner *inner);

/* service.c and introduction.c */
void services_reload(struct daemon *daemon);
void services_tick(struct daemon *daemon);
/* Once a second. */
void services_count_load(struct daemon *daemon);
unsigned int services_unpublished(const struct daemon *daemon);
json_t *services_describe(const struct daemon *daemon);
void introduction_handle(struct daemon *daemon, const struct nl_message *event);

/* resolve.c. As hornet_resolve(), or -EINPROGRESS, after which server_wake() follows. */
int resolve_name(struct daemon *daemon, uid_t uid, const char *name, u8 identity[IDENTITY_LEN]);
void resolve_forget(struct daemon *daemon);

/* renew.c */
void renew_reload(struct daemon *daemon);
void renew_tick(struct daemon *daemon);
/* There may be a new authority, which has none of the names. */
void renew_soon(struct daemon *daemon);
bool renew_has_failed(const struct daemon *daemon);

/* destination.c */
/* Start a request to accept a session. The keys and the way back are added, and it is sent. */
struct nlmsghdr *destination_begin(struct daemon *daemon, u32 id, u32 expiry, const u8 *identity,
				   const struct session_hello *hello);
struct session_answer destination_accept(struct daemon *daemon);
void destination_handle_setup(struct daemon *daemon, const struct nl_message *event);

/* health.c */
typedef void warning_visitor(const char *code, const char *text, void *data);
/* Visit every code, with its text if the warning stands, and otherwise NULL. */
void health_walk(struct daemon *daemon, warning_visitor *visit, void *data);
json_t *health_warnings(struct daemon *daemon);
void health_log(struct daemon *daemon);

/* server.c */
int server_open(struct daemon *daemon, struct error *err);
void server_accept(evutil_socket_t fd, short what, void *data);

/* Who asks, and what the answer waits for, if for anything. */
struct plea {
	uid_t uid;
	int fd;			/* the connection */
	char name[HORNET_NAME_MAX + 1];
	u32 ticket;		/* from the parent */
	u32 tag;		/* of a job for the TPM */
};

/* NULL if it must wait. */
json_t *server_answer(struct daemon *daemon, struct plea *plea, const char *text, size_t len);
/* Answer the caller who waits for the parent. */
void server_finish(struct daemon *daemon, u32 ticket, const struct error *trouble);
/* Answer this user's callers who wait for @name. */
void server_wake(struct daemon *daemon, uid_t uid, const char *name, int result,
		 const u8 *identity);

#endif
