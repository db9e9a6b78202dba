// SPDX-License-Identifier: GPL-2.0
/* The C against the published vectors. */
#include "common/noise.h"
#include "cases.h"

static void vector_sealed(void)
{
	const json_t *vector;
	size_t i;

	json_array_foreach(member(vectors, "sealed"), i, vector) {
		struct hornet_packet packet = {
			.header.type = HORNET_PACKET_SEALED,
			.header.lane = number(vector, "lane"),
			.header.receiver = cpu_to_be32(number(vector, "receiver")),
			.header.counter = cpu_to_be64(number(vector, "counter")),
		};
		struct hornet_gcm_key key;
		struct hornet_packet_job job = { .packet = &packet, .key = &key };
		u8 raw[HORNET_KEY_LEN];

		LOAD(raw, vector, "key");
		LOAD(packet.cell, vector, "cell");
		hornet_gcm_setkey(&key, raw);
		hornet_packets_seal(crypto, &job, 1);
		MATCH(packet, vector, "packet");
		hornet_packets_open(crypto, &job, 1);
		CHECK(job.ok);
		MATCH(packet.cell, vector, "cell");
	}
	CHECK(i);
}

static void vector_fs(void)
{
	const json_t *vector = member(vectors, "fs");
	struct hornet_sealed_fs sealed;
	u8 s[HORNET_KEY_LEN];
	struct hornet_fs fs;
	struct node node;

	load_sv(&node, vector);
	LOAD(s, vector, "s");
	sealed = make_fs(&node, s, number(vector, "role"), 0);
	MATCH(sealed, vector, "fs");
	CHECK(hornet_fs_open(crypto, &node.sv, &sealed, &fs) && SAME(fs.key, s));
}

static void vector_fs_payload(void)
{
	const json_t *vector = member(vectors, "fs_payload"), *hop;
	struct hornet_sealed_fs added[HORNET_MAX_HOPS], found[HORNET_MAX_HOPS];
	struct hornet_hop_keys keys[HORNET_MAX_HOPS];
	struct hornet_fs_payload padding, payload;
	size_t i;

	LOAD(padding, vector, "padding");
	payload = padding;
	json_array_foreach(member(vector, "hops"), i, hop) {
		LOAD(keys[i].fs_payload, hop, "fs_key");
		LOAD(added[i], hop, "fs");
		hornet_fs_add(crypto, keys[i].fs_payload, &added[i], &payload);
		MATCH(payload, hop, "payload");
		CHECK(hornet_fs_retrieve(crypto, keys, i + 1, &padding, &payload, found));
	}
	CHECK(i == HORNET_MAX_HOPS && SAME(found, added));
}

static void vector_data(void)
{
	const json_t *vector = member(vectors, "data"), *hops = member(vector, "hops"), *hop;
	struct hornet_data_cell cell = { .chdr = hornet_chdr(HORNET_CELL_DATA, 0) };
	struct hornet_head head = { .type = HORNET_BODY_DATA, .frag_count = cpu_to_be16(1) };
	struct hornet_sealed_fs fses[HORNET_MAX_HOPS];
	struct hornet_hop_keys keys[HORNET_MAX_HOPS];
	struct hornet_layers layers;
	u8 key[HORNET_KEY_LEN];
	size_t i;

	json_array_foreach(hops, i, hop) {
		LOAD(keys[i].session, hop, "s");
		LOAD(fses[i], hop, "fs");
	}
	tape_load(vector, "unused");
	hornet_ahdr_create(crypto, keys, fses, i, &cell.ahdr, &layers);
	MATCH(cell.ahdr, vector, "ahdr");

	LOAD(key, vector, "key");
	head.seq = cpu_to_be64(number(vector, "seq"));
	head.len = cpu_to_be16(load(cell.body.data, sizeof(cell.body.data), vector, "message"));
	hornet_body_seal(crypto, key, &head, &cell.body);
	hornet_body_unlayer(crypto, &layers, &cell.body);
	MATCH(cell, vector, "cell");

	json_array_foreach(hops, i, hop) {
		struct node node;

		load_sv(&node, hop);
		data_hop(&node, &cell, i + 1 == layers.count);
		MATCH(layers.keys[i], hop, "body_key");
		MATCH(cell, hop, "cell");
	}
	CHECK(hornet_body_open(crypto, key, &cell.body) && SAME(cell.body.head, head));
}

static void vector_bodies(void)
{
	const json_t *vector;
	size_t i;

	json_array_foreach(member(vectors, "bodies"), i, vector) {
		struct hornet_head head = {
			.seq = cpu_to_be64(number(vector, "seq")),
			.type = number(vector, "type"),
			.frag_index = cpu_to_be16(number(vector, "fragment_index")),
			.frag_count = cpu_to_be16(number(vector, "fragment_count")),
		};
		struct hornet_body body;
		u8 key[HORNET_KEY_LEN];

		LOAD(key, vector, "key");
		head.len = cpu_to_be16(load(body.data, sizeof(body.data), vector, "data"));
		hornet_body_seal(crypto, key, &head, &body);
		MATCH(body, vector, "body");
		CHECK(hornet_body_open(crypto, key, &body));
		CHECK(hornet_head_valid(&body.head, HORNET_BODY_DATA_LEN));
		CHECK(matches(body.data, be16_to_cpu(head.len), vector, "data"));
	}
	CHECK(i);
}

static void load_way(struct way *way, const json_t *vector)
{
	const json_t *hop;
	size_t i;

	json_array_foreach(member(vector, "hops"), i, hop) {
		load_sv(&way->nodes[i], hop);
		LOAD(way->nodes[i].onion.secret, hop, "onion_secret");
		LOAD(way->nodes[i].onion.public, hop, "onion_key");
		LOAD(way->path.hops[i].onion_public, hop, "onion_key");
		LOAD(way->path.hops[i].node_id, hop, "node_id");
		way->path.hops[i].onion_key_id = number(hop, "onion_key_id");
	}
	way->path.count = i;
	tape_load(vector, "scalar");
	tape_load(vector, "innermost");
}

static void follow_way(const struct way *way, const json_t *vector, struct hornet_setup_cell *cell)
{
	const json_t *hop;
	size_t i;

	MATCH(*cell, vector, "cell");
	json_array_foreach(member(vector, "hops"), i, hop) {
		struct hornet_setup_step step = setup_hop(&way->nodes[i], cell);
		struct hornet_setup_cell expected;

		MATCH(step.slot, hop, "slot");
		MATCH(step.keys.blind, hop, "blind");
		MATCH(step.keys.session, hop, "s");
		MATCH(step.keys.tag, hop, "tag");
		LOAD(expected, hop, "cell");
		CHECK(SAME(cell->fs_payload, expected.fs_payload));
		CHECK(SAME(cell->payload, expected.payload));
		/* A destination need not make a next header. */
		if (step.slot.action.role == HORNET_ROLE_RELAY)
			CHECK(SAME(cell->prefix, expected.prefix));
	}
}

static void repeat_setup(const json_t *vector, bool circuit, bool point)
{
	const json_t *forward = member(vector, "forward"), *backward = member(vector, "backward");
	const json_t *source = member(vector, "source"), *noise = member(vector, "noise");
	struct way out = { .path.circuit = circuit, .path.point = point }, back = {};
	u8 noise1[HORNET_NOISE1_LEN], noise2[HORNET_NOISE2_LEN];
	struct hornet_setup_cell cell, reply;
	struct hornet_hop_keys *own_keys;
	struct hornet_sealed_fs own_fs;
	struct hornet_routes routes;
	struct hornet_setup setup;

	load_way(&out, forward);
	load_way(&back, backward);
	LOAD(back.path.hops[back.path.count].node_id, source, "node_id");
	back.path.count++;
	own_keys = tape_add();
	LOAD(own_keys->session, source, "s");
	LOAD(own_keys->fs_payload, source, "fs_key");
	tape_load(vector, "padding");
	tape_load(vector, "reply_key");
	CHECK(!hornet_setup_create(&setup, &out.path, &back.path, number(vector, "expiry")));
	MATCH(setup.expected, vector, "expected");

	LOAD(noise1, noise, "noise1");
	LOAD(noise2, noise, "noise2");
	hornet_setup_cell(&setup, noise1, &cell);
	follow_way(&out, forward, &cell);
	CHECK(!hornet_setup_reply(&cell.payload.out.reply, &cell.fs_payload, noise2, &reply));
	follow_way(&back, backward, &reply);

	LOAD(own_fs, source, "fs");
	memset(noise2, 0, sizeof(noise2));
	tape_load(forward, "unused");
	if (!circuit)
		tape_load(backward, "unused");
	CHECK(!hornet_setup_finish(&setup, &reply, &own_fs, &routes, noise2));
	MATCH(noise2, noise, "noise2");
	MATCH(routes.forward_ahdr, forward, "ahdr");
	CHECK(matches(routes.forward.keys, HORNET_KEY_LEN * routes.forward.count, forward,
		      circuit ? "circuit_keys" : "body_keys"));
	if (circuit)
		return;
	MATCH(routes.backward_ahdr, backward, "ahdr");
	CHECK(matches(routes.backward.keys, HORNET_KEY_LEN * routes.backward.count, backward,
		      "body_keys"));
}

static void vector_setup(void)
{
	repeat_setup(member(vectors, "setup"), false, false);
}

static void vector_circuit_setup(void)
{
	repeat_setup(member(vectors, "circuit_setup"), true, false);
}

static void vector_tunnel_setup(void)
{
	repeat_setup(member(vectors, "tunnel_setup"), false, true);
}

static void vector_identity(void)
{
	const json_t *vector = member(vectors, "identity");
	char text[HORNET_IDENTITY_STRLEN];
	u8 key[IDENTITY_LEN];

	CHECK(!hornet_identity_parse(json_string_value(member(vector, "text")), key));
	MATCH(key, vector, "key");
	hornet_identity_format(key, text);
	CHECK(!strcmp(text, json_string_value(member(vector, "text"))));
}

static struct keypair load_keypair(const json_t *vector, const char *name)
{
	struct keypair pair;

	LOAD(pair.secret, vector, name);
	keypair_complete(&pair);
	return pair;
}

/* The ends of a Noise handshake and its two messages, each with the length of its payload. */
struct exchange {
	struct noise initiator, responder;
	struct keypair ephemerals[2];
	const u8 *messages[2];
	size_t lengths[2];
};

/* Read each message, write its payload again, and return the keys. */
static struct noise_keys repeat_exchange(struct exchange *x, size_t first_overhead)
{
	u8 payload[HORNET_NOISE2_LEN], message[HORNET_NOISE2_LEN];
	struct noise_keys keys, twins;

	CHECK(noise_read_first(&x->responder, x->messages[0], payload, x->lengths[0]));
	CHECK(noise_write_first(&x->initiator, &x->ephemerals[0], payload, x->lengths[0], message));
	CHECK(!memcmp(message, x->messages[0], x->lengths[0] + first_overhead));
	CHECK(noise_read_second(&x->initiator, x->messages[1], payload, x->lengths[1]));
	CHECK(noise_prepare_second(&x->responder, &x->ephemerals[1]));
	noise_write_second(&x->responder, payload, x->lengths[1], message);
	CHECK(!memcmp(message, x->messages[1], x->lengths[1] + NOISE_OVERHEAD));
	noise_split(&x->initiator, &keys);
	noise_split(&x->responder, &twins);
	CHECK(SAME(keys, twins));
	return keys;
}

static void vector_link_handshake(void)
{
	const json_t *vector = member(vectors, "link"), *second = member(vector, "second");
	struct keypair initiator = load_keypair(vector, "initiator_secret");
	struct keypair responder = load_keypair(vector, "responder_secret");
	u8 initiation[HORNET_PACKET_LEN], response[HORNET_PACKET_LEN];
	u8 prologue[18] = "hornet-v1 link", node_id[HORNET_NODE_ID_LEN];
	struct exchange x = {
		.ephemerals = { load_keypair(second, "ephemeral"),
				load_keypair(vector, "responder_ephemeral") },
		.messages = { initiation + 8, response + 8 },
		.lengths = { 16, 16 },
	};
	struct noise_keys keys;

	LOAD(initiation, second, "packet");
	LOAD(response, vector, "response");
	memcpy(prologue + 14, initiation + 4, 4);
	noise_initiator(&x.initiator, NOISE_IK, prologue, sizeof(prologue), &initiator,
			responder.public);
	noise_responder(&x.responder, NOISE_IK, prologue, sizeof(prologue), &responder);
	keys = repeat_exchange(&x, NOISE_IK1_OVERHEAD);
	CHECK(matches(keys.initiator, HORNET_KEY_LEN, vector, "initiator_key"));
	CHECK(matches(keys.responder, HORNET_KEY_LEN, vector, "responder_key"));
	node_id_of(node_id, x.responder.remote);
	MATCH(node_id, vector, "initiator_node_id");
}

static void vector_session_handshake(void)
{
	const json_t *vector = member(member(vectors, "setup"), "noise");
	struct keypair destination = load_keypair(vector, "destination_secret");
	u8 noise1[HORNET_NOISE1_LEN], noise2[HORNET_NOISE2_LEN], prologue[69];
	struct exchange x = {
		.ephemerals = { load_keypair(vector, "source_ephemeral"),
				load_keypair(vector, "destination_ephemeral") },
		.messages = { noise1, noise2 },
		.lengths = { sizeof(noise1) - NOISE_OVERHEAD, sizeof(noise2) - NOISE_OVERHEAD },
	};
	struct noise_keys keys;

	LOAD(noise1, vector, "noise1");
	LOAD(noise2, vector, "noise2");
	LOAD(prologue, vector, "prologue");
	noise_initiator(&x.initiator, NOISE_NK, prologue, sizeof(prologue), NULL,
			destination.public);
	noise_responder(&x.responder, NOISE_NK, prologue, sizeof(prologue), &destination);
	keys = repeat_exchange(&x, NOISE_OVERHEAD);
	CHECK(matches(keys.initiator, HORNET_KEY_LEN, vector, "forward_key"));
	CHECK(matches(keys.responder, HORNET_KEY_LEN, vector, "backward_key"));
}

static struct descriptor repeat_descriptor(const json_t *vector)
{
	const char *text = json_string_value(member(vector, "text"));
	u8 seed[crypto_sign_SEEDBYTES], key[IDENTITY_LEN], secret[crypto_sign_SECRETKEYBYTES];
	struct descriptor_blob blob;
	struct descriptor record;
	struct error err;

	CHECK(!descriptor_unarmor(&text, &blob, &err));
	CHECK(matches(blob.bytes, blob.len, vector, "descriptor"));
	blob.len = load(blob.bytes, sizeof(blob.bytes), vector, "with_unknown_field");
	CHECK(!descriptor_parse(&blob, &record, &err) && !descriptor_verify(&blob, &err));
	MATCH(record.node_id, vector, "node_id");
	MATCH(record.noise_key, vector, "noise_key");
	CHECK((u64)record.expires == number(vector, "expires"));

	/* Signing what was understood gives the descriptor without that field. */
	LOAD(seed, vector, "identity_seed");
	crypto_sign_seed_keypair(key, secret, seed);
	memset(record.certificate.signature, 0, sizeof(record.certificate.signature));
	certificate_sign(&record.certificate, secret);
	LOAD(seed, vector, "signing_seed");
	crypto_sign_seed_keypair(key, secret, seed);
	descriptor_sign(&record, secret, &blob);
	CHECK(matches(blob.bytes, blob.len, vector, "descriptor"));
	return record;
}

static void vector_descriptor(void)
{
	struct circuit_offer offer = repeat_descriptor(member(vectors, "descriptor")).circuits;

	CHECK(!offer.taken && !offer.port);
}

static void vector_ipsec_descriptor(void)
{
	const json_t *vector = member(vectors, "ipsec_descriptor");
	struct circuit_offer offer = repeat_descriptor(vector).circuits;

	CHECK(offer.taken && offer.port == number(vector, "circuit_port"));
	MATCH(offer.ike_key, vector, "ipsec_key");
}

const struct test_case vector_cases[] = {
	CASE(vector_sealed),
	CASE(vector_fs),
	CASE(vector_fs_payload),
	CASE(vector_data),
	CASE(vector_bodies),
	CASE(vector_setup),
	CASE(vector_circuit_setup),
	CASE(vector_tunnel_setup),
	CASE(vector_identity),
	CASE(vector_link_handshake),
	CASE(vector_session_handshake),
	CASE(vector_descriptor),
	CASE(vector_ipsec_descriptor),
	{}
};
