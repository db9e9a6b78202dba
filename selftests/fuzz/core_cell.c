// SPDX-License-Identifier: GPL-2.0
/* A Core cell from end to end: payloads that the input chooses, and at most one byte changed. */
#include "wire.h"
#include "wire/core.h"

static struct hornet_onion_key onion = { .secret = { 7 } };
static struct hornet_core_header header;
static struct hornet_core_block block;

int LLVMFuzzerInitialize(int *argc __attribute__((unused)), char ***argv __attribute__((unused)))
{
	struct hornet_path path = { .count = 2 };

	fuzz_start();
	require(hornet_x25519_public(onion.public, onion.secret));
	for (unsigned int i = 0; i < path.count; i++)
		memcpy(path.hops[i].onion_public, onion.public, sizeof(onion.public));
	require(!hornet_core_header_create(&header, &path, hornet_expiry_at(FUZZ_NOW)));
	require(!hornet_core_block_create(&block, &path, hornet_expiry_at(FUZZ_NOW)));
	return 0;
}

static bool hop(struct hornet_core_cell *cell)
{
	struct hornet_setup_step step;

	return hornet_core_open(&onion, FUZZ_NOW, cell, &step) == HORNET_OK &&
	       hornet_core_advance(&step, cell) == HORNET_OK;
}

/* What the ends rely on when they copy a body's data. */
static void check_head(const struct hornet_head *head, size_t room)
{
	size_t len = be16_to_cpu(head->len);

	require(len <= room && !(be64_to_cpu(head->seq) >> 63));
	if (head->type == HORNET_BODY_DATA)
		require(be16_to_cpu(head->frag_index) < be16_to_cpu(head->frag_count) &&
			be16_to_cpu(head->frag_index) * room + len <= 65507);
}

static void take_body(struct input *input, struct hornet_head *head, u8 *data, size_t room)
{
	take(input, head, sizeof(*head));
	take(input, data, room);
}

static void go_out(struct input *input, struct input *damages)
{
	struct hornet_core_cell cell = { .out.reply = block.reply };
	const struct hornet_crypto *crypto;
	struct hornet_core_out sent;
	size_t changed, len;

	take_body(input, &cell.out.head, cell.out.data, sizeof(cell.out.data));
	damage(damages, &cell.out.reply.prefix.chdr, sizeof(cell.out.reply.prefix.chdr));
	if (!hornet_core_out_valid(&cell.out))
		return;
	check_head(&cell.out.head, sizeof(cell.out.data));
	require(cell.out.reply.prefix.chdr.type == HORNET_CELL_CORE);
	require(cell.out.head.type != HORNET_BODY_BLOCKS ||
		cell.out.more.prefix.chdr.type == HORNET_CELL_CORE);

	sent = cell.out;
	len = be16_to_cpu(sent.head.len);
	crypto = hornet_crypto_begin();
	hornet_core_seal(crypto, &header, &cell);
	hornet_crypto_end(crypto);
	changed = damage(damages, &cell, sizeof(cell));
	require(hop(&cell) == (changed >= sizeof(cell.prefix)));
	if (changed < sizeof(cell.prefix))
		return;
	require(hop(&cell));
	require(hornet_is_zero(cell.out.zero, sizeof(cell.out.zero)) == (changed == sizeof(cell)));
	if (changed == sizeof(cell))
		require(!memcmp(&cell.out, &sent, &sent.data[len] - (u8 *)&sent));
}

static void come_back(struct input *input, struct input *damages)
{
	const struct hornet_crypto *crypto;
	struct hornet_core_cell cell = {};
	struct hornet_core_back sent;
	bool intact;
	size_t len;

	take_body(input, &cell.back.head, cell.back.data, sizeof(cell.back.data));
	if (!hornet_core_back_valid(&cell.back))
		return;
	check_head(&cell.back.head, sizeof(cell.back.data));

	sent = cell.back;
	len = be16_to_cpu(sent.head.len);
	crypto = hornet_crypto_begin();
	hornet_core_reply_seal(crypto, &block.reply, &cell);
	hornet_crypto_end(crypto);
	intact = damage(damages, cell.payload, sizeof(cell.payload)) == sizeof(cell.payload);
	require(hop(&cell) && !memcmp(&cell.prefix, &block.expected, sizeof(cell.prefix)));

	crypto = hornet_crypto_begin();
	require(hornet_core_reply_open(crypto, &block, &cell) == intact);
	hornet_crypto_end(crypto);
	if (intact)
		require(!memcmp(&cell.back, &sent, &sent.data[len] - (u8 *)&sent));
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct input input = { data, size }, damages;
	bool out = take_below(&input, 2);
	u8 choices[8];

	take(&input, choices, sizeof(choices));
	damages = (struct input) { choices, sizeof(choices) };
	if (out)
		go_out(&input, &damages);
	else
		come_back(&input, &damages);
	return 0;
}
