// SPDX-License-Identifier: GPL-2.0
/* Core cells against the published vectors. */
#include "cases.h"
#include "wire/core.h"

static void load_path(struct hornet_path *path, const json_t *way)
{
	const json_t *hop;
	size_t i;

	json_array_foreach(member(way, "hops"), i, hop) {
		LOAD(path->hops[i].onion_public, hop, "onion_key");
		LOAD(path->hops[i].node_id, hop, "node_id");
		path->hops[i].onion_key_id = number(hop, "onion_key_id");
	}
	path->count = i;
	tape_load(way, "scalar");
	tape_load(way, "innermost");
}

static void make_both(const json_t *vector, struct hornet_core_header *header,
		      struct hornet_core_block *block)
{
	struct hornet_path out = {}, back = {};

	load_path(&out, member(vector, "forward"));
	CHECK(!hornet_core_header_create(header, &out, number(vector, "expiry")));
	load_path(&back, member(vector, "backward"));
	LOAD(back.hops[back.count].node_id, member(vector, "source"), "node_id");
	back.count++;
	tape_load(vector, "reply_key");
	CHECK(!hornet_core_block_create(block, &back, number(vector, "expiry")));
	MATCH(block->reply, vector, "reply_block");
	MATCH(block->expected, vector, "expected");
}

struct hornet_head load_body(const json_t *body, u8 *data, size_t room)
{
	return (struct hornet_head) {
		.seq = cpu_to_be64(number(body, "seq")),
		.type = number(body, "type"),
		.flags = number(body, "flags"),
		.len = cpu_to_be16(load(data, room, body, "data")),
		.frag_index = cpu_to_be16(number(body, "fragment_index")),
		.frag_count = cpu_to_be16(number(body, "fragment_count")),
	};
}

/* Take the cell of @way through its hops. */
static void follow(const json_t *way, struct hornet_core_cell *cell)
{
	const json_t *hop;
	size_t i;

	LOAD(*cell, way, "cell");
	json_array_foreach(member(way, "hops"), i, hop) {
		struct hornet_core_cell expected;
		struct hornet_setup_step step;
		struct hornet_onion_key onion;

		LOAD(onion.secret, hop, "onion_secret");
		LOAD(onion.public, hop, "onion_key");
		CHECK(hornet_core_open(&onion, NOW, cell, &step) == HORNET_OK);
		CHECK(hornet_core_advance(&step, cell) == HORNET_OK);
		MATCH(step.slot, hop, "slot");
		MATCH(step.keys.tag, hop, "tag");
		LOAD(expected, hop, "cell");
		CHECK(SAME(cell->payload, expected.payload));
		/* A destination need not make a next header. */
		if (step.slot.action.role == HORNET_ROLE_RELAY)
			CHECK(SAME(cell->prefix, expected.prefix));
	}
}

static void vector_core_out(void)
{
	const json_t *vector = member(vectors, "core"), *body;
	struct hornet_core_header header;
	struct hornet_core_block block;
	struct hornet_core_cell cell;
	size_t i;

	make_both(vector, &header, &block);
	json_array_foreach(member(vector, "out"), i, body) {
		cell.out = (struct hornet_core_out) {
			.reply = block.reply,
			.port = cpu_to_be16(number(vector, "port")),
			.socket_type = HORNET_SOCKET_DATAGRAMS,
		};
		LOAD(cell.out.token, vector, "token");
		cell.out.head = load_body(body, cell.out.data, sizeof(cell.out.data));
		CHECK(hornet_core_out_valid(&cell.out));
		hornet_core_seal(crypto, &header, &cell);
		MATCH(cell, body, "cell");
	}
	CHECK(i);
	follow(member(vector, "forward"), &cell);
	CHECK(hornet_is_zero(cell.out.zero, sizeof(cell.out.zero)));
	CHECK(SAME(cell.out.reply, block.reply));
}

static void vector_core_back(void)
{
	const json_t *vector = member(vectors, "core"), *body;
	struct hornet_core_header header;
	struct hornet_core_block block;
	struct hornet_core_cell cell;
	size_t i;

	make_both(vector, &header, &block);
	json_array_foreach(member(vector, "back"), i, body) {
		cell.back.head = load_body(body, cell.back.data, sizeof(cell.back.data));
		CHECK(hornet_core_back_valid(&cell.back));
		hornet_core_reply_seal(crypto, &block.reply, &cell);
		MATCH(cell, body, "cell");
	}
	CHECK(i);
	cell.back = (struct hornet_core_back) {
		.head = { .type = HORNET_BODY_CLOSE, .len = cpu_to_be16(sizeof(__be64)) },
	};
	hornet_core_reply_seal(crypto, &block.reply, &cell);
	MATCH(cell, vector, "refusal");

	follow(member(vector, "backward"), &cell);
	CHECK(SAME(cell.prefix, block.expected) && hornet_core_reply_open(crypto, &block, &cell));
	CHECK(matches(cell.back.data, be16_to_cpu(cell.back.head.len),
		      json_array_get(member(vector, "back"), 0), "data"));
}

const struct test_case core_cases[] = {
	CASE(vector_core_out),
	CASE(vector_core_back),
	{}
};
