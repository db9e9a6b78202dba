/* SPDX-License-Identifier: GPL-2.0 */
/* Messages on a Unix socket, each with at most one descriptor. */
#ifndef HORNET_COMMON_PASS_H
#define HORNET_COMMON_PASS_H

#include <sys/types.h>

/* As send() and recv(). A @passed of -1 is none, and *@passed is that unless one came. */
ssize_t pass_send(int fd, const void *message, size_t len, int passed, int flags);
ssize_t pass_receive(int fd, void *message, size_t len, int *passed, int flags);

#endif
