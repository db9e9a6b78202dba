// SPDX-License-Identifier: GPL-2.0
/* What passes through a rendezvous point, against the published vectors. */
#include "common/handshake.h"
#include "cases.h"

/* Take @cell through these hops. Returns their body keys. */
static struct hornet_layers travel(const json_t *hops, struct hornet_data_cell *cell)
{
	struct hornet_layers layers = {};
	const json_t *hop;

	json_array_foreach(hops, layers.count, hop) {
		struct hornet_data_job job = { .cell = cell };
		struct node node;
		const struct hornet_hctr2_key *sv = &node.sv;

		load_sv(&node, hop);
		hornet_data_step(crypto, &sv, 1, NOW, &job, 1);
		CHECK(job.verdict == HORNET_OK && job.fs.action.role == number(hop, "role"));
		MATCH(*cell, hop, "cell");
		LOAD(layers.keys[layers.count], hop, "body_key");
	}
	return layers;
}

static void vector_nested(void)
{
	const json_t *vector = member(vectors, "nested");
	struct hornet_head head = { .type = HORNET_BODY_DATA, .frag_count = cpu_to_be16(1) };
	u8 key[HORNET_KEY_LEN], handle[HORNET_HANDLE_LEN];
	struct hornet_data_cell sent, cell, damaged;
	struct hornet_layers layers;
	struct hornet_ahdr far;
	struct hornet_body body;

	LOAD(sent, vector, "cell");
	cell = sent;
	layers = travel(member(vector, "out"), &cell);

	LOAD(key, vector, "key");
	LOAD(handle, vector, "handle");
	LOAD(far, vector, "inner_ahdr");
	head.seq = cpu_to_be64(number(vector, "seq"));
	head.len = cpu_to_be16(load(body.data, HORNET_INNER_DATA_LEN, vector, "message"));
	hornet_inner_seal(crypto, key, &head, &body);
	hornet_nest(&body, &far, handle);
	hornet_body_unlayer(crypto, &layers, &body);
	CHECK(SAME(body, sent.body));

	damaged = cell;
	damaged.body.zero[sizeof(body.zero) - 1] = 1;
	CHECK(!hornet_unnest(&damaged));
	tape_load(vector, "padding");
	CHECK(hornet_unnest(&cell));
	MATCH(cell, vector, "inner_cell");

	layers = travel(member(vector, "back"), &cell);
	hornet_body_unlayer(crypto, &layers, &cell.body);
	MATCH(((struct hornet_inner *)&cell.body)->handle, vector, "handle");
	CHECK(hornet_inner_open(crypto, key, &cell.body) && SAME(cell.body.head, head));
	CHECK(matches(cell.body.data, be16_to_cpu(head.len), vector, "message"));
}

static void vector_introduction(void)
{
	const json_t *vector = member(vectors, "introduction");
	struct introduction sent = {
		.socket_type = SOCK_DGRAM,
		.port = cpu_to_be16(number(vector, "port")),
		.expiry = cpu_to_be32(number(vector, "expiry")),
	}, received;
	struct introduction_answer answer = {};
	struct hornet_inner inner, reply = {};
	struct hidden_keys keys, theirs;
	struct noise client, service;
	u8 identity[IDENTITY_LEN];
	struct keypair pair;
	struct note note;

	LOAD(identity, vector, "identity");
	LOAD(note, vector, "note");
	LOAD(sent.token, vector, "token");
	LOAD(sent.cookie, vector, "cookie");
	LOAD(sent.ahdr, vector, "ahdr");
	tape_load(vector, "client_ephemeral");
	CHECK(introduction_initiate(&client, identity, &note, &sent, &inner));
	/* The vector has the first solution. */
	for (u64 i = 1; !hornet_introduction_paid(&inner, note.ahdr.gamma, note.work_bits); i++)
		inner.introduction.solution = cpu_to_be64(i);
	MATCH(inner, vector, "inner");

	LOAD(pair.secret, vector, "service_secret");
	keypair_complete(&pair);
	tape_load(vector, "service_ephemeral");
	CHECK(introduction_respond(&service, identity, &note, &pair, &inner, &received));
	CHECK(SAME(sent, received) && introduction_split(&service, sent.cookie, false, &theirs));
	noise_write_second(&service, &answer, sizeof(answer), reply.message);
	MATCH(reply, vector, "answer");

	CHECK(noise_read_second(&client, reply.message, &answer, sizeof(answer)));
	CHECK(introduction_split(&client, sent.cookie, true, &keys));
	MATCH(keys.tx, vector, "forward_key");
	MATCH(keys.handles[0], vector, "forward_handle");
	MATCH(keys.rx, vector, "backward_key");
	MATCH(keys.handles[1], vector, "backward_handle");
	CHECK(SAME(keys.tx, theirs.rx) && SAME(keys.handles[0], theirs.handles[1]));
	CHECK(SAME(keys.rx, theirs.tx) && SAME(keys.handles[1], theirs.handles[0]));
}

/* A greeting has no seq, so each circuit's forward count is one ahead of it. */
static void vector_joined(void)
{
	const json_t *joined = member(vectors, "joined"), *ends = member(joined, "ends"), *vector;
	size_t i;

	json_array_foreach(ends, i, vector) {
		struct hornet_body body = {};

		LOAD(((struct hornet_greeting *)&body)->cookie, joined, "cookie");
		circuit_layer(vector, true, HORNET_FORWARD, 0, &body, 1);
		MATCH(body, vector, "greeting");
	}
	json_array_foreach(member(joined, "bodies"), i, vector) {
		u64 sender = number(vector, "sender"), seq = number(vector, "seq");
		const json_t *from = json_array_get(ends, sender);
		const json_t *to = json_array_get(ends, !sender);
		struct hornet_head head = { .seq = cpu_to_be64(seq) };
		u8 handshake_key[HORNET_KEY_LEN], key[HORNET_KEY_LEN];
		struct hornet_body body;

		LOAD(handshake_key, from, "key");
		CHECK(!hornet_stream_key(key, handshake_key));
		head.type = number(vector, "type");
		head.len = cpu_to_be16(load(body.data, sizeof(body.data), vector, "data"));
		hornet_body_seal(crypto, key, &head, &body);
		circuit_layer(from, true, HORNET_FORWARD, seq + 1, &body, 1);
		MATCH(body, vector, "sent");
		circuit_layer(from, false, HORNET_FORWARD, seq + 1, &body, 1);
		circuit_layer(to, false, HORNET_BACKWARD, seq, &body, 1);
		MATCH(body, vector, "crossed");
		CHECK(hornet_stream_head_valid(&head, seq, sender));
	}
	CHECK(i);
}

const struct test_case rendezvous_cases[] = {
	CASE(vector_nested),
	CASE(vector_introduction),
	CASE(vector_joined),
	{}
};
