/* SPDX-License-Identifier: GPL-2.0 */
/* Every difference among the kernels from 6.1 on. probes.c finds the HAVE_ macros. */
#ifndef HORNET_COMPAT_H
#define HORNET_COMPAT_H

#include <features.h>

#ifdef HAVE_LINUX_UNALIGNED_H
#include <linux/unaligned.h>
#else
#include <asm/unaligned.h>
#endif

/* What bind() and connect() take. */
#ifdef HAVE_SOCKADDR_UNSIZED
#define hornet_sockaddr_t	struct sockaddr_unsized
#else
#define hornet_sockaddr_t	struct sockaddr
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

#endif
