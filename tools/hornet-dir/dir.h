/* SPDX-License-Identifier: GPL-2.0 */
/* hornet-dir's state. There is one thread, so nothing needs a lock. */
#ifndef HORNET_DIR_H
#define HORNET_DIR_H

#include <event2/http.h>
#include <sys/queue.h>
#include <sys/un.h>

#include "attest/evidence.h"
#include "common/acceptor.h"
#include "common/inquiry.h"
#include "common/log.h"
#include "common/netlink.h"
#include "common/network.h"
#include "common/seen.h"
#include "db.h"

/* What an authority holds, so that a consensus stays within its own limits. */
#define NODES_MAX		16000
#define LISTED_DESCRIPTOR_MAX	1536
#define MEMBERS_MAX		16384
#define REVOCATIONS_MAX		4096

/* The /24 or /48 of an address. */
struct block {
	u8 len, bytes[6];
};

/* Bytes that several answers may be sending. */
struct document {
	unsigned int users;
	struct bytes bytes;
};

#define BUCKETS		4096

TAILQ_HEAD(caller_list, caller);

struct porter {
	struct acceptor tcp, anonymous;
	struct sockaddr_un server;
	struct caller_list callers;	/* the oldest first */
	u8 key[crypto_shorthash_KEYBYTES];
	s64 paid_until_ms[BUCKETS];
};

/* What anonymous requests must pay. */
struct toll {
	struct seen stamps;
	s64 second;		/* that is being counted */
	unsigned int taken, extra_bits;
};

/* Different lists of entries, from which differences can be given. */
#define CONSENSUSES_KEPT	48

/* The latest consensus, ready to be sent. No caller can have differences worked out twice. */
struct published {
	struct listing consensus;
	struct document *whole;
	struct {
		u8 base[DIGEST_LEN];
		struct document *document;
	} differences[CONSENSUSES_KEPT];
	unsigned int next;
};

enum ballot_state { BALLOT_MISSING, BALLOT_COUNTED, BALLOT_TWO_FACED };

/* One seat's part in a round. */
struct ballot {
	struct round *round;
	const struct seat *seat;
	enum ballot_state state;
	struct listing vote;
	bool sighted;		/* a vote of its, which has this digest */
	u8 digest[DIGEST_LEN];

	/* Of the questions to that seat, in this phase */
	struct fetch *fetch;
	bool finished;
	unsigned int wanted;	/* the seats whose votes it has and this one lacks, as bits */
	struct error trouble;
};

enum phase { PHASE_IDLE, PHASE_VOTES, PHASE_COMPARISON, PHASE_SIGNATURES };

struct round {
	struct dir *dir;
	s64 time;
	enum phase phase;
	struct charter charter;		/* as it was at the start */
	struct ballot ballots[SEATS_MAX];
	struct bytes manifest;		/* the votes that came from their own seats */
	struct listing consensus;	/* this authority's count, and who has signed it */
	bool signed_by_majority;
};

/* How the last round ended. */
struct outcome {
	s64 time;
	bool agreed;
	unsigned int count;
	struct seat_outcome {
		struct seat seat;
		bool voted, endorsed;
		struct error trouble;
	} seats[SEATS_MAX];
};

struct catch_up {
	struct inquiry charter, consensus;
	bool done;		/* once, since the start */
};

struct request {
	struct dir *dir;
	struct evhttp_request *http;
	struct caller *caller;
	const u8 *body;
	size_t len;
	u8 key[sizeof(__be64) + KEY_LEN];	/* what follows the path */
	bool identified;
	u8 member[KEY_LEN];
	struct answer_key answer_key;
};

/* The one request that waits for hornetd. */
struct proving {
	struct event *event;
	struct request request;
	s64 next_ms;
	struct bytes offer;	/* it never changes */
};

struct dir {
	struct event_base *base;
	bool failed;
	struct layout layout;
	struct config config;
	struct folder state;
	struct nl nl;
	s64 time_offset;

	u8 identity[IDENTITY_LEN];
	struct signing_key key;
	struct keypair exchange;
	struct asker asker;
	struct charter charter;
	struct trust trust;
	struct db db;

	struct porter porter;
	struct toll toll;
	struct published published;
	struct round round;
	struct outcome outcome;
	struct catch_up catch_up;
	struct verifier verifier;
	struct proving proving;
	unsigned int checks;
	bool measuring;
};

static inline s64 dir_time_ms(const struct dir *dir)
{
	return clock_ms(CLOCK_REALTIME) + dir->time_offset * 1000;
}

static inline s64 dir_time(const struct dir *dir)
{
	return dir_time_ms(dir) / 1000;
}

/* porter.c */
struct caller {
	TAILQ_ENTRY(caller) entry;
	struct dir *dir;
	struct acceptor *acceptor;
	int fd, inner;
	struct sockaddr_un name;	/* of the inner socket */
	union endpoint address;		/* unless it is anonymous */
	bool anonymous, colleague, dismissed;
	struct event *deadline;
};

struct block block_of(const union endpoint *endpoint);
/* Needs root. Returns the socket on which the HTTP server is to accept. */
int porter_open(struct dir *dir, struct error *err);
struct caller *porter_find(struct dir *dir, int server_side);
/* Count so many more requests against the caller's address block. */
void porter_charge(struct caller *caller, unsigned int requests);
/* Give it time to read an answer of @len bytes. */
void porter_await_reading(struct caller *caller, size_t len);

/* http.c */
int http_start(struct dir *dir, int listener, struct error *err);
/* For a copy that outlived its handler. False if its caller has gone, which ends it. */
bool http_resume(struct request *request);
void answer(struct request *request, int status, const char *type, const void *data, size_t len);
void answer_document(struct request *request, int status, struct document *document);
__printf(3, 4) void answer_text(struct request *request, int status, const char *format, ...);
/* It takes @bytes, and gives NULL for lack of memory. */
struct document *document_new(struct bytes *bytes);
struct document *document_of(const struct listing *listing, const struct listing *base);
void document_put(struct document *document);

/* toll.c. Returns 0 if the work is enough, else the bits to ask for. */
unsigned int toll_check(struct toll *toll, const struct work_stamp *stamp, const u8 *digest,
			unsigned int bits, s64 now);

/* registry.c. Those that change it return an HTTP status, with words for it in @err. */
bool registry_revokes(struct dir *dir, const u8 *identity, const u8 *key);
bool registry_member(struct dir *dir, const u8 *link_key, struct admission *admission);
int registry_add_node(struct dir *dir, const struct descriptor_blob *blob,
		      const struct descriptor *node, struct error *err);
int registry_add_member(struct dir *dir, const struct admission *admission, struct error *err);
int registry_add_revocation(struct dir *dir, const struct revocation *revocation,
			    struct error *err);
int registry_set_charter(struct dir *dir, const struct charter *charter, struct error *err);
/* Whether one more of its kind at this node's addresses would be too many. */
bool registry_block_is_full(struct dir *dir, const struct descriptor *node, struct error *err);
/* The first column of @row is a descriptor. */
bool registry_read_node(sqlite3_stmt *row, struct descriptor_blob *blob, struct descriptor *node);
bool registry_find_node(struct dir *dir, const u8 *identity, struct descriptor *node);
/* Whether what was found out about the old one holds for the new one too. */
bool registry_same_place(const struct descriptor *old, const struct descriptor *new);
/* Forget what has run out. */
void registry_sweep(struct dir *dir);

/* upload.c */
/* Answer one that could not be parsed, with this errno. */
void upload_refuse(struct request *request, int ret, const struct error *words);
/* Commit the transaction, and then answer. */
void upload_conclude(struct request *request, int status, struct error *words);
void post_charter(struct request *request);
void post_descriptor(struct request *request);
void post_member(struct request *request);
void post_revocation(struct request *request);

/* serve.c */
int serve_load(struct dir *dir, struct error *err);
/* Store a copy of @consensus, and serve it from now on. */
void serve_publish(struct dir *dir, const struct listing *consensus);
void get_charter(struct request *request);
void get_consensus(struct request *request);
void get_differences(struct request *request);
void get_node(struct request *request);
/* With the first column of the query's first row, if it has one. */
void answer_row(struct request *request, sqlite3_stmt *row, const char *absent);

/* records.c */
void post_record(struct request *request);
void post_name(struct request *request);
void post_listener(struct request *request);
void get_record(struct request *request);
void get_name(struct request *request);
void get_listener(struct request *request);

/* attest.c */
int attest_load(struct dir *dir, struct error *err);
/* Returns an HTTP status. */
int attest_set_trust(struct dir *dir, const u8 *bytes, size_t len, struct error *err);
/* Take the trust list of a vote or a consensus, if it is newer. */
void attest_learn(struct dir *dir, const struct listing *listing);
/* Whether it is attested with these keys. If the trust list has since turned on it, @why is set. */
bool attest_find_node(struct dir *dir, const struct descriptor *node, struct findings *findings,
		      struct error *why);
u32 attest_cap_weight(const struct findings *findings, u32 weight);
bool attest_has_seat(struct dir *dir, const struct seat *seat);
/* Whether they are attested, or need not be. */
bool attest_admits_seat(struct dir *dir, const struct seat *seat);
bool attest_admits_node(struct dir *dir, const struct descriptor *node);
bool attest_admits_member(struct dir *dir, const struct admission *admission);
void get_trust(struct request *request);
void post_trust(struct request *request);
void post_challenge(struct request *request);
void post_evidence(struct request *request);

/* prove.c */
void get_offer(struct request *request);
void post_proof(struct request *request);

/* vote.c */
int vote_build(struct dir *dir, s64 time, struct listing *vote, struct error *err);
/* Take in what a majority lists and this authority lacks. */
void vote_learn(struct dir *dir, const struct listing *consensus);

/* round.c */
void round_tick(struct dir *dir);
void get_vote(struct request *request);
void get_votes(struct request *request);
void get_signature(struct request *request);

/* catch_up.c. Ask the other authorities for a newer charter and consensus. */
void catch_up_start(struct dir *dir);

/* check.c and measure.c */
void check_tick(struct dir *dir);
void measure_tick(struct dir *dir);

/* status.c */
void get_status(struct request *request);
void get_page(struct request *request);

#endif
