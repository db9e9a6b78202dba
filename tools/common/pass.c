// SPDX-License-Identifier: GPL-2.0
#include <string.h>
#include <sys/socket.h>

#include "pass.h"

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

ssize_t pass_send(int fd, const void *message, size_t len, int passed, int flags)
{
	union control control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct iovec part = { (void *)message, len };
	struct msghdr header = {
		.msg_iov = &part, .msg_iovlen = 1,
		.msg_control = &control, .msg_controllen = passed < 0 ? 0 : sizeof(control),
	};

	memcpy(CMSG_DATA(&control.header), &passed, sizeof(passed));
	return sendmsg(fd, &header, flags | MSG_NOSIGNAL);
}

/* Without its padding the buffer holds just one, and the kernel closes any more. */
ssize_t pass_receive(int fd, void *message, size_t len, int *passed, int flags)
{
	struct iovec part = { message, len };
	union control control = {};
	struct msghdr header = {
		.msg_iov = &part, .msg_iovlen = 1,
		.msg_control = &control, .msg_controllen = CMSG_LEN(sizeof(int)),
	};
	ssize_t got = recvmsg(fd, &header, flags | MSG_CMSG_CLOEXEC);

	*passed = -1;
	if (got >= 0 && control.header.cmsg_len == CMSG_LEN(sizeof(int)) &&
	    control.header.cmsg_type == SCM_RIGHTS)
		memcpy(passed, CMSG_DATA(&control.header), sizeof(*passed));
	return got;
}
