/* SPDX-License-Identifier: GPL-2.0 */
/* Every difference among the kernels from 6.1 on. probes.c finds the HAVE_ macros. */
#ifndef HORNET_COMPAT_H
#define HORNET_COMPAT_H

#include <probed.h>

#ifdef HAVE_LINUX_UNALIGNED_H
#include <linux/unaligned.h>
#else
#include <asm/unaligned.h>
#endif

/* The crypto library's AES key. */
#ifdef HAVE_AES_KEY
#define hornet_library_aes_t		struct aes_key
#define hornet_library_aes_setkey	aes_preparekey
#else
#define hornet_library_aes_t		struct crypto_aes_ctx
#define hornet_library_aes_setkey	aes_expandkey
#endif

/* What else that library offers. Without one of these, crypto/ has its own, as in the tools. */
#ifdef HAVE_AES_GCM
#include <crypto/aes-gcm.h>
#define HORNET_LIBRARY_GCM
#endif

#ifdef HAVE_AES_XCTR
#include <crypto/aes-ctr.h>
#define HORNET_LIBRARY_XCTR
#endif

#ifdef HAVE_POLYVAL
#include <crypto/gf128hash.h>
#define HORNET_LIBRARY_POLYVAL
#endif

/* Without this, HMAC comes from the crypto API. */
#ifdef HAVE_HMAC_SHA256
#define HORNET_LIBRARY_HMAC
#endif

/* A section of arm64's NEON. Newer kernels want a place for the registers. */
#ifdef HAVE_NEON_STATE
#define hornet_neon_begin(state)	kernel_neon_begin(state)
#define hornet_neon_end(state)		kernel_neon_end(state)
#else
#define hornet_neon_begin(state)	((void)(state), kernel_neon_begin())
#define hornet_neon_end(state)		((void)(state), kernel_neon_end())
#endif

/* What bind() and connect() take. */
#ifdef HAVE_SOCKADDR_UNSIZED
#define hornet_sockaddr_t	struct sockaddr_unsized
#else
#define hornet_sockaddr_t	struct sockaddr
#endif

/* The last parameters of accept(), and what they say. */
#ifdef HAVE_ACCEPT_ARG
#define HORNET_ACCEPT_ARGS	struct proto_accept_arg *arg
#define HORNET_ACCEPT_FLAGS	(arg->flags)
#define HORNET_ACCEPT_KERN	(arg->kern)
#else
#define HORNET_ACCEPT_ARGS	int flags, bool kern
#define HORNET_ACCEPT_FLAGS	flags
#define HORNET_ACCEPT_KERN	kern
#endif

/* The member of proto_ops that says when a splice has run out of data. */
#ifdef HAVE_SPLICE_EOF
#define HORNET_SPLICE_EOF	.splice_eof = hornet_stream_splice_eof,
#else
#define HORNET_SPLICE_EOF
#endif

/* A workqueue that is not unbound. */
#ifdef HAVE_WQ_PERCPU
#define HORNET_WQ_PERCPU	WQ_PERCPU
#else
#define HORNET_WQ_PERCPU	0
#endif

/* What the UDP tunnel helpers take. */
#ifdef HAVE_UDP_TUNNEL_SK
#define hornet_tunnel_arg(socket)	((socket)->sk)
#else
#define hornet_tunnel_arg(socket)	(socket)
#endif

/* Have options at SOL_SOCKET come to the family first. Linux 6.1 cannot. */
#ifdef HAVE_CUSTOM_SOCKOPT
#define hornet_claim_sol_socket(socket)	set_bit(SOCK_CUSTOM_SOCKOPT, &(socket)->flags)
#else
#define hornet_claim_sol_socket(socket)	((void)(socket))
#endif

/* A timer on the monotonic clock, whose callback runs in softirq. */
#ifdef HAVE_HRTIMER_SETUP
#define hornet_hrtimer_setup(timer, callback) \
	hrtimer_setup(timer, callback, CLOCK_MONOTONIC, HRTIMER_MODE_REL_SOFT)
#else
#define hornet_hrtimer_setup(timer, callback) do {		\
	struct hrtimer *__timer = (timer);			\
								\
	hrtimer_init(__timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_SOFT); \
	__timer->function = (callback);				\
} while (0)
#endif

/* Let a device transmit on several CPUs at once. */
#ifdef HAVE_NETDEV_LLTX
#define hornet_set_lltx(dev)	((dev)->lltx = true)
#else
#define hornet_set_lltx(dev)	((dev)->features |= NETIF_F_LLTX)
#endif

/* The parameters of newlink() before its extack, and what they say. */
#ifdef HAVE_NEWLINK_PARAMS
#define HORNET_NEWLINK_ARGS	struct net_device *dev, struct rtnl_newlink_params *params
#define HORNET_NEWLINK_NET	rtnl_newlink_link_net(params)
#define HORNET_NEWLINK_DATA	(params->data)
#else
#define HORNET_NEWLINK_ARGS	struct net *net, struct net_device *dev, struct nlattr **tb, \
				struct nlattr **data
#define HORNET_NEWLINK_NET	net
#define HORNET_NEWLINK_DATA	data
#endif

#endif
