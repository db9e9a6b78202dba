// SPDX-License-Identifier: GPL-2.0
/* Requests to hornetd from an ordinary user, who must get an error or what is open to all. */
#include <stdlib.h>

#include "hornetd/daemon.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static struct daemon daemon = { .rescan_ms = INT64_MAX, .config.path_length = 3 };
	struct plea plea = { .uid = 1000, .fd = -1 };
	json_t *reply = server_answer(&daemon, &plea, (const char *)data, size);
	json_t *result = json_object_get(reply, "result");

	if (!json_is_string(json_object_get(reply, "error")) && !json_object_get(result, "warnings") &&
	    !json_object_get(result, "differences") &&
	    !json_is_null(json_object_get(result, "identity")))
		abort();
	json_decref(reply);
	return 0;
}
