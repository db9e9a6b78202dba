/* SPDX-License-Identifier: GPL-2.0 */
/* A peer's connection as charon is given it, and what charon says of its connections. */
#ifndef HORNET_IPSEC_CONNECTION_H
#define HORNET_IPSEC_CONNECTION_H

#include "common/endpoint.h"
#include "vici.h"

/* Beside the folder that has the program. */
#define TEMPLATE_FOLDER		"../share/hornet/ipsec"
#define TEMPLATE_MAX		8192

#define CONNECTION_PREFIX	"hornet-"
#define ACCESS_PREFIX		"hornet-ota-"
#define CONNECTION_HASH_DIGITS	16
#define CONNECTION_NAME_SIZE	(sizeof(ACCESS_PREFIX) + CONNECTION_HASH_DIGITS)
#define CHILD_OUT		"hornet-out"
#define CHILD_IN		"hornet-in"
#define CHILD_ACCESS		"hornet-ota"

/* The last two are the ends of an access network. They share a prefix, since no node is both. */
enum connection_kind {
	CONNECTION_CIRCUITS,
	CONNECTION_HOST,
	CONNECTION_ROUTER,
};

/* These two cross from the sandbox as they are. Any bytes are safe in them, and none is padding. */
struct ike_self {
	u8 seed[crypto_sign_SEEDBYTES];
	struct in6_addr listen6;
	struct in_addr listen4;
	u32 port;		/* 0 to have nothing of this node in charon */
};

struct ike_peer {
	union endpoint endpoint;
	u8 key[crypto_sign_PUBLICKEYBYTES];
};

struct template {
	enum connection_kind kind;
	char text[TEMPLATE_MAX];
	u8 digest[crypto_generichash_BYTES];
};

int template_load(struct template *template, enum connection_kind kind, struct error *err);

/* A secret hash of all that goes into the connection: what has the right name is up to date. */
void connection_name(const struct template *template, const struct ike_self *self,
		     const struct ike_peer *peer, char name[CONNECTION_NAME_SIZE]);
bool connection_is_ours(enum connection_kind kind, const char *name);
/* The section for "load-conn", or NULL. */
json_t *connection_compose(const struct template *template, const struct ike_self *self,
			   const struct ike_peer *peer);
/* The request for "load-key". */
json_t *connection_private_key(const struct ike_self *self);

/* Whether a connection of "list-conn" lets in the holder of any key that charon knows. */
bool connection_admits_any_key(json_t *connection);
/* Whether an IKE SA of "list-sa" has a working child of this name. */
bool sa_has_child(json_t *sa, const char *child);
/* Whether it runs to just this IP address, and without UDP encapsulation. */
bool sa_is_direct(json_t *sa, const union endpoint *remote);

#endif
