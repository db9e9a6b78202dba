/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* AF_HORNET sockets. */
#ifndef _UAPI_LINUX_HORNET_H
#define _UAPI_LINUX_HORNET_H

#include <linux/socket.h>
#include <linux/types.h>

/*
 * The slot of AF_ASH, which Linux never implemented. The module's "family"
 * parameter overrides it; generic netlink reports the number in force.
 */
#define AF_HORNET	18
#define PF_HORNET	AF_HORNET
#define SOL_HORNET	4676

enum {
	HORNET_PROTO_ONION,
	HORNET_PROTO_CORE,	/* datagrams that start with HORNET_PATHS_PACKET */
	HORNET_PROTO_OTA,	/* datagrams with one-time addresses, and no relays */
};

enum {
	HORNET_ADDR_ANY,	/* this node's own identity; shn_addr is zero */
	HORNET_ADDR_IDENTITY,	/* an Ed25519 public key */
	HORNET_ADDR_PEER,	/* the handle of an anonymous peer; shn_port is zero */
};

#define HORNET_ADDR_LEN		32
#define HORNET_MAX_MESSAGE	65507
#define HORNET_MAX_RELAYS	6

struct sockaddr_hornet {
	__kernel_sa_family_t shn_family;
	__be16 shn_port;
	__u8 shn_kind;		/* HORNET_ADDR_* */
	__u8 shn_zero[3];
	__u8 shn_addr[HORNET_ADDR_LEN];
};

/* Options at SOL_HORNET */
#define HORNET_PATH_LENGTH	1	/* int: relays in a path, or 0 for the node's default */
#define HORNET_PATH		2	/* the identities of the relays to use, in order */
#define HORNET_REASON		3	/* int, read-only: why the last failure happened */
#define HORNET_PING		4	/* int: allow sending to port 0, which echoes */
#define HORNET_REUSEPORT	5	/* int: SO_REUSEPORT, on every kernel */
#define HORNET_PATHS		6	/* int: how many paths a flow uses */
/* These are for HORNET_PROTO_OTA, which has none of the three on paths. */
#define HORNET_OTA_PER_FLOW	7	/* int: send with lasting addresses */
#define HORNET_OTA_PAD		8	/* int: give all packets of a flow one size */
#define HORNET_OTA_CERTIFIED	9	/* int: show a certificate, and demand one of callers */
#define HORNET_OTA_ERRORS	10	/* int: report each error from the network at once */

/* Values of HORNET_PATHS */
enum {
	HORNET_PATHS_SINGLE,
	HORNET_PATHS_POOL,	/* several sessions at once */
	HORNET_PATHS_PACKET,	/* a new one for each packet */
};

/* Values of HORNET_REASON, each with the errno that reports it. More may be added. */
enum hornet_reason {
	HORNET_REASON_NONE,
	HORNET_REASON_NO_NODE,		/* ENETDOWN: the node was stopped */
	HORNET_REASON_NO_DAEMON,	/* ENETDOWN: hornetd is not running */
	HORNET_REASON_NO_RELAYS,	/* ENETUNREACH: too few relays for the path */
	HORNET_REASON_NO_GUARD,		/* ENETUNREACH: no first relay answers */
	HORNET_REASON_BAD_PATH,		/* ENETUNREACH: HORNET_PATH cannot be used */
	HORNET_REASON_CLOCK,		/* ENETUNREACH: this node's clock is wrong */
	HORNET_REASON_NO_DESCRIPTOR,	/* EHOSTUNREACH: the destination is unknown */
	HORNET_REASON_EXPIRED,		/* EHOSTUNREACH: its descriptor has run out */
	HORNET_REASON_NO_ANSWER,	/* EHOSTUNREACH: no setup came back */
	HORNET_REASON_PEER_GONE,	/* EHOSTUNREACH: the handle's flow has ended */
	HORNET_REASON_REFUSED,		/* ECONNREFUSED: nothing serves the port */
	HORNET_REASON_BUSY,		/* ECONNREFUSED: the destination is full */
	HORNET_REASON_LIMIT,		/* ENOBUFS: a limit of this node was reached */
	HORNET_REASON_RESET,		/* ECONNRESET: the circuit closed too soon */
	HORNET_REASON_DAMAGED,		/* ECONNRESET: the stream was changed on its way */
	HORNET_REASON_KEEPALIVE,	/* ETIMEDOUT: the other end has stopped answering */
	HORNET_REASON_NO_STREAMS,	/* ECONNREFUSED: the destination takes no circuits */
	HORNET_REASON_NO_DIRECTORY,	/* EHOSTUNREACH: no directory authority answers */
	HORNET_REASON_REVOKED,		/* EHOSTUNREACH: the destination's identity is revoked */
	HORNET_REASON_NOT_ALLOWED,	/* ECONNREFUSED: the service is for other clients */
	HORNET_REASON_NO_OTA,		/* ENETUNREACH: the node is no host of an AS */
	HORNET_REASON_NO_ROUTER,	/* ENETUNREACH: its access router does not answer */
	HORNET_REASON_UNTRUSTED,	/* EHOSTUNREACH: no trusted AS vouches for the listener */
	HORNET_REASON_UNREACHABLE,	/* EHOSTUNREACH: a router has no way onward */
	HORNET_REASON_TOO_BIG,		/* EMSGSIZE: a link on the way has too small an MTU */
	HORNET_REASON_UNCERTIFIED,	/* ECONNREFUSED: the listener wants a certificate */
};

#endif /* _UAPI_LINUX_HORNET_H */
