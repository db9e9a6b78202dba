// SPDX-License-Identifier: GPL-2.0
/*
 * Feature probes. Kbuild compiles each section on its own, and compat.h sees
 * HAVE_X for those that work. Version numbers cannot tell: stable kernels
 * change signatures within a series.
 */
#include <linux/build_bug.h>
#include <linux/types.h>

#ifdef PROBE_LINUX_UNALIGNED_H
#include <linux/unaligned.h>
#endif

#ifdef PROBE_AES_KEY
#include <crypto/aes.h>
static_assert(sizeof(struct aes_key));
#endif

#ifdef PROBE_AES_GCM
#include <crypto/aes-gcm.h>
const void *probe = aes_gcm_encrypt_update;
#endif

#ifdef PROBE_AES_XCTR
#include <crypto/aes-ctr.h>
const void *probe = aes_xctr;
#endif

#ifdef PROBE_POLYVAL
#include <crypto/gf128hash.h>
const void *probe = polyval_preparekey;
#endif

#ifdef PROBE_HMAC_SHA256
#include <crypto/sha2.h>
const void *probe = hmac_sha256_init_usingrawkey;
#endif

#ifdef PROBE_NEON_STATE
#include <asm/neon.h>
static_assert(__same_type(&kernel_neon_begin, void (*)(struct user_fpsimd_state *)));
#endif

#ifdef PROBE_SOCKADDR_UNSIZED
#include <linux/net.h>
static_assert(__same_type(((const struct proto_ops *)0)->bind,
			  int (*)(struct socket *, struct sockaddr_unsized *, int)));
#endif

#ifdef PROBE_UDP_TUNNEL_SK
#include <net/udp_tunnel.h>
static_assert(__same_type(&udp_tunnel_sock_release, void (*)(struct sock *)));
#endif

#ifdef PROBE_CUSTOM_SOCKOPT
#include <linux/net.h>
static_assert(SOCK_CUSTOM_SOCKOPT >= 0);
#endif

#ifdef PROBE_ACCEPT_ARG
#include <net/sock.h>
static_assert(sizeof(struct proto_accept_arg));
#endif

#ifdef PROBE_SPLICE_EOF
#include <linux/net.h>
static_assert(offsetof(const struct proto_ops, splice_eof));
#endif

#ifdef PROBE_WQ_PERCPU
#include <linux/workqueue.h>
static_assert(WQ_PERCPU);
#endif

#ifdef PROBE_HRTIMER_SETUP
#include <linux/hrtimer.h>
const void *probe = hrtimer_setup;
#endif

#ifdef PROBE_NETDEV_LLTX
#include <linux/netdevice.h>
static_assert(sizeof(!((struct net_device *)0)->lltx));
#endif

#ifdef PROBE_NEWLINK_PARAMS
#include <net/rtnetlink.h>
static_assert(sizeof(struct rtnl_newlink_params));
#endif
