// SPDX-License-Identifier: GPL-2.0
/* charon's messages, which quote what its peers say. */
#include <stdlib.h>

#include "ipsec/connection.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	json_t *message = vici_decode(data, size), *again;
	u8 *bytes = message ? malloc(size + 1) : NULL;
	ssize_t len;

	if (bytes) {
		connection_admits_any_key(message);
		sa_has_child(message, CHILD_OUT);

		/* What was understood can be written in no more room, and reads back the same. */
		len = vici_encode(message, bytes, size);
		again = len < 0 ? NULL : vici_decode(bytes, len);
		if (!json_equal(message, again))
			abort();
		json_decref(again);
	}
	json_decref(message);
	free(bytes);
	return 0;
}
