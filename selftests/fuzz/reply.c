// SPDX-License-Identifier: GPL-2.0
/* The head of an authority's HTTP answer. */
#include "common/fetch.h"
#include "wire.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct reply_head head, again;

	if (reply_head_parse(&head, data, size) != 1)
		return 0;
	require(head.status >= 200 && head.status <= 599 && head.len <= size &&
		head.body_len <= INT_MAX && head.work_bits <= WORK_BITS_MAX);
	/* How the bytes were split on their way makes no difference. */
	require(!reply_head_parse(&again, data, head.len - 1));
	require(reply_head_parse(&again, data, head.len) == 1 && again.status == head.status &&
		again.len == head.len && again.body_len == head.body_len &&
		again.work_bits == head.work_bits);
	return 0;
}
