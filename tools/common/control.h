/* SPDX-License-Identifier: GPL-2.0 */
/*
 * hornetd's control socket, of type SOCK_SEQPACKET. A connection carries one
 * request, {"version": 1, "command": NAME} with perhaps an "argument", and one
 * reply, which has "version" and either "result" or "error".
 */
#ifndef HORNET_COMMON_CONTROL_H
#define HORNET_COMMON_CONTROL_H

#include <jansson.h>
#include <sys/un.h>

#include "bytes.h"
#include "layout.h"

#define CONTROL_VERSION		1
#define CONTROL_REQUEST_MAX	4096
#define CONTROL_REPLY_MAX	65536
/* In seconds. The second is for answers that wait for hornetd's parent or for the TPM. */
#define CONTROL_TIMEOUT		5
#define CONTROL_SLOW_TIMEOUT	60

int control_address(const struct layout *layout, struct sockaddr_un *address, struct error *err);
/*
 * -ECONNREFUSED if hornetd is not running. It takes the reference to @argument,
 * which may be NULL, and the caller releases *@result.
 */
int control_ask(const struct layout *layout, const char *command, json_t *argument,
		json_t **result, struct error *err);
/* Its two halves, for an event loop. The first returns a socket, which the caller closes. */
int control_send(const struct layout *layout, const char *command, json_t *argument,
		 struct error *err);
int control_receive(int fd, json_t **result, struct error *err);

/* An argument or a result that is only bytes. */
json_t *control_bytes(const u8 *bytes, size_t len);
int control_get_bytes(json_t *object, struct bytes *bytes, struct error *err);

static inline int control_call(const struct layout *layout, const char *command, json_t **result,
			       struct error *err)
{
	return control_ask(layout, command, NULL, result, err);
}

/*
 * Take the lock that hornetd holds while it runs, waiting for one that is on its
 * way out. Returns the lock's descriptor, or -EWOULDBLOCK.
 */
int control_lock(const struct layout *layout, struct error *err);

#endif
