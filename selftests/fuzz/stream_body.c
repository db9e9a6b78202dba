// SPDX-License-Identifier: GPL-2.0
/* A stream's body: it opens only untouched and in its place, and its head must fit the table. */
#include "wire.h"

static const u8 end_to_end[HORNET_KEY_LEN] = { 2 };
static struct hornet_hctr2_key hop;

int LLVMFuzzerInitialize(int *argc __attribute__((unused)), char ***argv __attribute__((unused)))
{
	static const u8 secret[HORNET_KEY_LEN] = { 1 };

	fuzz_start();
	hornet_hctr2_setkey(&hop, secret, sizeof(secret));
	return 0;
}

static bool head_allowed(const struct hornet_head *head, u64 seq, bool source)
{
	static const struct {
		u8 type;
		unsigned int least, most;
	} table[] = {
		{ 1, 0, 992 }, { 6, 0, 0 }, { 7, 1, 992 }, { 8, 0, 0 }, { 9, 0, 0 }, { 10, 8, 8 },
		{ 11, 0, 0 },
	};
	unsigned int len = be16_to_cpu(head->len);

	if (be64_to_cpu(head->seq) != seq || head->flags || head->frag_index || head->frag_count ||
	    (head->type == 6) != (source && !seq))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		if (table[i].type == head->type)
			return table[i].least <= len && len <= table[i].most;
	return false;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	const struct hornet_crypto *crypto = hornet_crypto_begin();
	struct input input = { data, size };
	u64 seq = (u64)take_below(&input, 3) << take_below(&input, 64), count;
	bool source = take_below(&input, 2), backward, intact;
	struct hornet_head head = { .seq = cpu_to_be64(seq) }, changed;
	struct hornet_body body = {};

	head.type = take_below(&input, 13);
	head.len = cpu_to_be16(take_below(&input, 3) ? take_below(&input, 993) : 0);
	changed = head;
	damage(&input, &changed, sizeof(changed));
	require(hornet_stream_head_valid(&changed, seq, source) ==
		head_allowed(&changed, seq, source));

	count = seq;
	backward = source ^ (take_below(&input, 8) == 1);
	damage(&input, &count, sizeof(count));
	hornet_body_seal(crypto, end_to_end, &head, &body);
	hornet_bodies_layer(crypto, &hop, false, source, seq, &body, 1);
	intact = damage(&input, &body, sizeof(body)) == sizeof(body);
	hornet_bodies_layer(crypto, &hop, true, backward, count, &body, 1);
	require(hornet_body_open(crypto, end_to_end, &body) ==
		(intact && count == seq && backward == source));
	hornet_crypto_end(crypto);
	return 0;
}
