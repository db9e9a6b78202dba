// SPDX-License-Identifier: GPL-2.0
/* An exit's policy from its descriptor, and a destination to judge by it. */
#include "common/gateway.h"
#include "wire.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct input input = { data, size };
	struct hornet_destination to;
	struct hornet_policy policy;

	take(&input, &to, sizeof(to));
	if (!hornet_policy_parse(&policy, input.data, input.size))
		return 0;
	require(policy.count <= HORNET_MAX_RULES && hornet_policy_len(&policy) == input.size);
	for (unsigned int i = 0; i < policy.count; i++)
		require(*rule_text(&policy.rules[i]).s);
	/* A client that knows only the port must not pass over an exit that would do. */
	if (hornet_policy_allows(&policy, &to))
		require(hornet_destination_routable(&to, true) &&
			(!to.port || policy_allows_port(&policy, to.protocol, be16toh(to.port))));
	return 0;
}
