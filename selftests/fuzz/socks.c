// SPDX-License-Identifier: GPL-2.0
/* What a SOCKS client sends, as each stage would read it. */
#include "forwarder/socks_wire.h"
#include "wire.h"

static void read_as(enum socks_stage stage, const u8 *data, size_t size)
{
	struct socks_target target;
	size_t len = 0, wanted;
	u8 *message;

	while ((wanted = socks_length(stage, data, len)) > len && len < size)
		len++;
	require(wanted <= SOCKS_MESSAGE_MAX && (!wanted || wanted >= len));
	/* A copy of just that size, so that reading past it is noticed. */
	message = wanted && wanted == len ? malloc(len) : NULL;
	if (!message)
		return;
	memcpy(message, data, len);
	if (stage == SOCKS_GREETING)
		socks_choose_method(message);
	else if (stage == SOCKS_REQUEST && !socks_parse_request(&target, message))
		require(target.port && (*target.name || endpoint_port(&target.address) == target.port));
	free(message);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	for (enum socks_stage stage = SOCKS_GREETING; stage <= SOCKS_REQUEST; stage++)
		read_as(stage, data, size);
	return 0;
}
