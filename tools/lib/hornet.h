/* SPDX-License-Identifier: MIT */
/* libhornet: addresses and the family number for AF_HORNET sockets. */
#ifndef HORNET_H
#define HORNET_H

#include <netdb.h>
#include <stddef.h>
#include <sys/socket.h>

#include <linux/hornet.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Buffer sizes, with the final NUL. */
#define HORNET_IDENTITY_STRLEN	62
#define HORNET_ADDR_STRLEN	80

/* Functions that return int give a negative errno on failure, unless they say otherwise. */

/* The family number in force. -EAFNOSUPPORT if the module is not loaded. */
int hornet_family(void);

/* -EINVAL if @text is no identity, -EBADMSG for a wrong checksum, -EPROTO for a later version. */
int hornet_identity_parse(const char *text, unsigned char identity[HORNET_ADDR_LEN]);
void hornet_identity_format(const unsigned char identity[HORNET_ADDR_LEN],
			    char text[HORNET_IDENTITY_STRLEN]);

/*
 * Likewise, but it also takes a registered name, and waits while hornetd looks that up.
 * -ENOENT if nobody has it, -EAGAIN if too few authorities answer, -ENETDOWN without hornetd.
 */
int hornet_resolve(const char *name, unsigned char identity[HORNET_ADDR_LEN]);

/* "NAME.anon:PORT", "*:PORT" or "peer-HEX". Without the module, the family is AF_HORNET. */
int hornet_addr_parse(const char *text, struct sockaddr_hornet *addr);
/* 0, or -ENOSPC if @size is too small, or -EINVAL for an unknown kind of address. */
int hornet_addr_format(const struct sockaddr_hornet *addr, char *text, size_t size);

/*
 * As getaddrinfo(3) and freeaddrinfo(3), with their EAI_* results. The one entry is for
 * datagrams, unless @hints asks for SOCK_STREAM or IPPROTO_TCP.
 */
int hornet_getaddrinfo(const char *node, const char *service, const struct addrinfo *hints,
		       struct addrinfo **result);
void hornet_freeaddrinfo(struct addrinfo *result);

/* A sentence for a value of HORNET_REASON. */
const char *hornet_reason_text(int reason);

#ifdef __cplusplus
}
#endif

#endif
