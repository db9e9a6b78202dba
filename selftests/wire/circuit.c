// SPDX-License-Identifier: GPL-2.0
/* The steps of circuits, against the published vectors and the rules. */
#include "cases.h"

static enum hornet_verdict opening_hop(const json_t *hop, struct hornet_opening *opening,
				       struct hornet_opening_step *step)
{
	const struct hornet_hctr2_key *sv;
	struct node node;

	load_sv(&node, hop);
	sv = &node.sv;
	return hornet_opening_step(crypto, &sv, 1, NOW, opening, step);
}

static void vector_opening(void)
{
	const json_t *vector = member(vectors, "circuit"), *hops = member(vector, "hops"), *hop;
	struct hornet_opening opening = { .chdr = hornet_chdr(HORNET_CELL_OPENING, 0) };
	struct hornet_sealed_fs fses[HORNET_MAX_HOPS];
	struct hornet_hop_keys keys[HORNET_MAX_HOPS];
	struct hornet_layers layers;
	size_t i;

	json_array_foreach(hops, i, hop) {
		struct node node;

		load_sv(&node, hop);
		LOAD(keys[i].session, hop, "s");
		fses[i] = make_fs(&node, keys[i].session, number(hop, "role"), HORNET_FLAG_CIRCUIT);
		MATCH(fses[i], hop, "fs");
	}
	tape_load(vector, "unused");
	hornet_opening_create(crypto, keys, fses, i, &opening.ahdr, &layers);
	MATCH(opening, vector, "opening");

	json_array_foreach(hops, i, hop) {
		struct hornet_ahdr came = opening.ahdr;
		struct hornet_opening_step step;

		CHECK(opening_hop(hop, &opening, &step) == HORNET_OK);
		CHECK(be32_to_cpu(step.fs.id) == number(hop, "id") && SAME(step.gamma, came.gamma));
		MATCH(opening, hop, "opening");
		MATCH(step.key, hop, "circuit_key");
		MATCH(layers.keys[i], hop, "circuit_key");
	}
}

void circuit_layer(const json_t *hop, bool undo, enum hornet_direction direction, u64 first,
		   struct hornet_body *bodies, unsigned int count)
{
	struct hornet_hctr2_key key;
	u8 raw[HORNET_KEY_LEN];

	LOAD(raw, hop, "circuit_key");
	hornet_hctr2_setkey(&key, raw, sizeof(raw));
	hornet_bodies_layer(crypto, &key, undo, direction, first, bodies, count);
}

static void repeat_body(const json_t *circuit, const json_t *vector)
{
	const json_t *hops = member(circuit, "hops"), *stage;
	enum hornet_direction direction = number(vector, "direction");
	bool forward = direction == HORNET_FORWARD;
	size_t count = json_array_size(hops), i;
	u64 seq = number(vector, "seq");
	struct hornet_head head = { .seq = cpu_to_be64(seq), .type = number(vector, "type") };
	u8 handshake_key[HORNET_KEY_LEN], key[HORNET_KEY_LEN];
	struct hornet_body body;

	LOAD(handshake_key, circuit, forward ? "forward_key" : "backward_key");
	CHECK(!hornet_stream_key(key, handshake_key));
	MATCH(key, circuit, forward ? "forward_stream_key" : "backward_stream_key");
	head.len = cpu_to_be16(load(body.data, sizeof(body.data), vector, "data"));
	hornet_body_seal(crypto, key, &head, &body);
	for (i = count; forward && i--;)
		circuit_layer(json_array_get(hops, i), true, direction, seq, &body, 1);
	MATCH(body, vector, "body");

	json_array_foreach(member(vector, "hops"), i, stage) {
		circuit_layer(json_array_get(hops, forward ? i : count - 1 - i), false, direction,
			      seq, &body, 1);
		MATCH(body, stage, "body");
	}
	for (i = 0; !forward && i < count; i++)
		circuit_layer(json_array_get(hops, i), true, direction, seq, &body, 1);
	CHECK(hornet_body_open(crypto, key, &body) && SAME(body.head, head));
	CHECK(hornet_stream_head_valid(&head, seq, !forward));
}

static void vector_stream_bodies(void)
{
	const json_t *circuit = member(vectors, "circuit"), *late = member(circuit, "late"), *vector;
	struct hornet_body bodies[3] = {};
	size_t i;

	json_array_foreach(member(circuit, "bodies"), i, vector)
		repeat_body(circuit, vector);
	CHECK(i);

	/* As the last of a batch. */
	LOAD(bodies[2], late, "before");
	circuit_layer(late, false, number(late, "direction"), number(late, "count") - 2, bodies, 3);
	MATCH(bodies[2], late, "after");
}

static void vector_frames(void)
{
	const json_t *vector;
	size_t i;

	json_array_foreach(member(vectors, "frames"), i, vector) {
		struct hornet_frame frame = {
			.header.type = HORNET_PACKET_FRAME,
			.header.lane = number(vector, "lane"),
			.header.receiver = cpu_to_be32(number(vector, "receiver")),
			.header.counter = cpu_to_be64(number(vector, "counter")),
			.content.kind = number(vector, "kind"),
			.content.flags = number(vector, "flags"),
			.content.circuit = cpu_to_be32(number(vector, "circuit")),
			.content.value = cpu_to_be32(number(vector, "value")),
		};
		u8 content[sizeof(frame.content)];
		struct hornet_gcm_key key;
		u8 raw[HORNET_KEY_LEN];

		LOAD(raw, vector, "key");
		load(&frame.content.body, sizeof(frame.content.body), vector, "payload");
		memcpy(content, &frame.content, sizeof(content));
		hornet_gcm_setkey(&key, raw);
		hornet_frame_seal(crypto, &key, &frame);
		MATCH(frame, vector, "frame");
		CHECK(hornet_frame_open(crypto, &key, &frame));
		CHECK(!memcmp(content, (const u8 *)&frame.content, sizeof(content)));
	}
	CHECK(i);
}

/* Each header is well made for its cell, so that only the flag can be the reason. */
static void rule_7_flag_matches_the_transport(void)
{
	const json_t *hop = json_array_get(member(member(vectors, "circuit"), "hops"), 0);
	struct hornet_hop_keys keys = {};
	struct hornet_layers layers;
	struct node node;

	load_sv(&node, hop);
	for (u8 flags = 0; flags < 4; flags++) {
		struct hornet_sealed_fs fs = make_fs(&node, keys.session, HORNET_ROLE_RELAY, flags);
		struct hornet_opening opening = { .chdr = hornet_chdr(HORNET_CELL_OPENING, 0) };
		struct hornet_data_cell cell = { .chdr = hornet_chdr(HORNET_CELL_DATA, 0) };
		const struct hornet_hctr2_key *sv = &node.sv;
		struct hornet_data_job job = { .cell = &cell };
		struct hornet_opening_step step;

		hornet_opening_create(crypto, &keys, &fs, 1, &opening.ahdr, &layers);
		CHECK(opening_hop(hop, &opening, &step) ==
		      (flags == HORNET_FLAG_CIRCUIT ? HORNET_OK : HORNET_BAD_ACTION));
		hornet_ahdr_create(crypto, &keys, &fs, 1, &cell.ahdr, &layers);
		hornet_data_step(crypto, &sv, 1, NOW, &job, 1);
		CHECK(job.verdict == (flags ? HORNET_BAD_ACTION : HORNET_OK));
	}
}

static void rule_7_equal_bodies_leave_unequal(void)
{
	const json_t *hop = member(member(vectors, "circuit"), "late");
	struct hornet_body bodies[5] = {};

	circuit_layer(hop, false, HORNET_FORWARD, 0, bodies, 2);
	circuit_layer(hop, false, HORNET_BACKWARD, 0, bodies + 2, 2);
	circuit_layer(hop, false, HORNET_FORWARD, 1ULL << 32, bodies + 4, 1);
	for (size_t i = 0; i < ARRAY_SIZE(bodies); i++)
		for (size_t j = 0; j < i; j++)
			CHECK(!SAME(bodies[i], bodies[j]));
}

const struct test_case circuit_cases[] = {
	CASE(vector_opening),
	CASE(vector_stream_bodies),
	CASE(vector_frames),
	CASE(rule_7_flag_matches_the_transport),
	CASE(rule_7_equal_bodies_leave_unequal),
	{}
};
