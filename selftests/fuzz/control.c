// SPDX-License-Identifier: GPL-2.0
/* Requests to hornetd from an ordinary user, who must get a status or an error. */
#include <stdlib.h>

#include "hornetd/daemon.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static struct daemon daemon = { .rescan_ms = INT64_MAX, .config.path_length = 3 };
	json_t *reply = server_answer(&daemon, 1000, (const char *)data, size);

	if (!json_is_string(json_object_get(reply, "error")) &&
	    !json_object_get(json_object_get(reply, "result"), "warnings"))
		abort();
	json_decref(reply);
	return 0;
}
