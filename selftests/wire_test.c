// SPDX-License-Identifier: GPL-2.0
/* The C against the published vectors, against itself, and against the rules for a source. */
#include <jansson.h>
#include <libgen.h>
#include <limits.h>
#include <setjmp.h>

#include "common/noise.h"
#include "wire/wire.h"
#include "kselftest.h"

#define NOW		1800000017
#define BETA_LEN	(HORNET_ONION_LEN - HORNET_BLOCK_LEN)

#define CHECK(condition)	check(condition, #condition, __LINE__)
#define SAME(a, b)		(!memcmp(&(a), &(b), sizeof(a)))
#define LOAD(into, from, name)	CHECK(load(&(into), sizeof(into), from, name) == sizeof(into))
#define MATCH(got, from, name)	CHECK(matches(&(got), sizeof(got), from, name))

static const struct hornet_crypto *crypto;
static const json_t *vectors;
static jmp_buf failure;

static void check(bool ok, const char *text, int line)
{
	if (ok)
		return;
	ksft_print_msg("line %d: assertion failed: %s\n", line, text);
	longjmp(failure, 1);
}

static const json_t *member(const json_t *object, const char *name)
{
	const json_t *value = json_object_get(object, name);

	CHECK(value);
	return value;
}

static u64 number(const json_t *object, const char *name)
{
	return json_integer_value(member(object, name));
}

static size_t load(void *bytes, size_t room, const json_t *object, const char *name)
{
	const char *hex = json_string_value(member(object, name));
	size_t len = 0;

	CHECK(hex && !sodium_hex2bin(bytes, room, hex, strlen(hex), NULL, &len, NULL));
	return len;
}

static bool matches(const void *bytes, size_t len, const json_t *object, const char *name)
{
	u8 expected[HORNET_PACKET_LEN];

	return load(expected, sizeof(expected), object, name) == len &&
	       !memcmp(bytes, expected, len);
}

/* What the next draws of random bytes will start with, so that a source repeats the vectors. */
static struct {
	u8 draws[8][HORNET_ONION_LEN];
	unsigned int count, next;
} tape;

static void *tape_add(void)
{
	if (tape.next == tape.count)
		memset(&tape, 0, sizeof(tape));
	CHECK(tape.count < ARRAY_SIZE(tape.draws));
	return tape.draws[tape.count++];
}

static void tape_load(const json_t *object, const char *name)
{
	load(tape_add(), HORNET_ONION_LEN, object, name);
}

static void tape_draw(void *bytes, size_t len)
{
	if (tape.next < tape.count)
		memcpy(bytes, tape.draws[tape.next++], len);
	else
		randombytes_sysrandom_implementation.buf(bytes, len);
}

struct node {
	struct hornet_onion_key onion;
	struct hornet_hctr2_key sv;
	u32 id;
};

static void load_sv(struct node *node, const json_t *vector)
{
	u8 sv[HORNET_SV_LEN];

	LOAD(sv, vector, "sv");
	hornet_hctr2_setkey(&node->sv, sv, sizeof(sv));
	node->id = number(vector, "id");
}

static struct hornet_sealed_fs make_fs(const struct node *node, const u8 *key, u8 role)
{
	struct hornet_fs fs = {
		.id = cpu_to_be32(node->id),
		.expiry = cpu_to_be32(hornet_expiry_at(NOW)),
		.action.role = role,
	};
	struct hornet_sealed_fs sealed;

	memcpy(fs.key, key, sizeof(fs.key));
	hornet_fs_seal(crypto, &node->sv, &fs, &sealed);
	return sealed;
}

static struct hornet_setup_step setup_hop(const struct node *node, struct hornet_setup_cell *cell)
{
	struct hornet_setup_step step;
	struct hornet_sealed_fs fs;

	CHECK(hornet_setup_open(&node->onion, NOW, cell, &step) == HORNET_OK);
	fs = make_fs(node, step.keys.session, step.slot.action.role);
	CHECK(hornet_setup_advance(&step, &fs, cell) == HORNET_OK);
	return step;
}

static void data_hop(const struct node *node, struct hornet_data_cell *cell, bool last)
{
	const struct hornet_hctr2_key *sv = &node->sv;
	struct hornet_data_job job = { .cell = cell };

	hornet_data_step(crypto, &sv, 1, NOW, &job, 1);
	CHECK(job.verdict == HORNET_OK && be32_to_cpu(job.fs.id) == node->id);
	CHECK(job.fs.action.role == (last ? HORNET_ROLE_DELIVER : HORNET_ROLE_RELAY));
}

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
	sealed = make_fs(&node, s, number(vector, "role"));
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

/* One direction: the nodes, and what the source knows of them. */
struct way {
	struct node nodes[HORNET_MAX_HOPS];
	struct hornet_path path;
};

static struct way out, back;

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

static void vector_setup(void)
{
	const json_t *vector = member(vectors, "setup"), *noise = member(vector, "noise");
	const json_t *forward = member(vector, "forward"), *backward = member(vector, "backward");
	const json_t *source = member(vector, "source");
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
	tape_load(backward, "unused");
	CHECK(!hornet_setup_finish(&setup, &reply, &own_fs, &routes, noise2));
	MATCH(noise2, noise, "noise2");
	MATCH(routes.forward_ahdr, forward, "ahdr");
	MATCH(routes.backward_ahdr, backward, "ahdr");
	CHECK(matches(routes.forward.keys, HORNET_KEY_LEN * routes.forward.count, forward,
		      "body_keys"));
	CHECK(matches(routes.backward.keys, HORNET_KEY_LEN * routes.backward.count, backward,
		      "body_keys"));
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

static void vector_descriptor(void)
{
	const json_t *vector = member(vectors, "descriptor");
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
}

static void make_way(struct way *way, unsigned int count)
{
	randombytes_buf(&way->path, sizeof(way->path));
	way->path.count = count;
	for (unsigned int i = 0; i < count; i++) {
		struct node *node = &way->nodes[i];
		u8 sv[HORNET_SV_LEN];

		randombytes_buf(sv, sizeof(sv));
		hornet_hctr2_setkey(&node->sv, sv, sizeof(sv));
		randombytes_buf(node->onion.secret, sizeof(node->onion.secret));
		CHECK(hornet_x25519_public(node->onion.public, node->onion.secret));
		memcpy(way->path.hops[i].onion_public, node->onion.public, HORNET_X25519_LEN);
		node->id = randombytes_random();
	}
}

/* A setup on its way round. */
struct trip {
	struct hornet_setup setup;
	struct hornet_setup_cell cell;
	struct hornet_sealed_fs own_fs;
	struct hornet_routes routes;
	u8 noise[HORNET_NOISE2_LEN];
	unsigned int hops_done;
};

static void trip_start(struct trip *trip)
{
	unsigned int last = back.path.count - 1;

	CHECK(!hornet_setup_create(&trip->setup, &out.path, &back.path, hornet_expiry_at(NOW)));
	trip->own_fs = make_fs(&back.nodes[last], trip->setup.backward[last].session,
			       HORNET_ROLE_DELIVER);
	randombytes_buf(trip->noise, sizeof(trip->noise));
	hornet_setup_cell(&trip->setup, trip->noise, &trip->cell);
	trip->hops_done = 0;
}

static void trip_new(struct trip *trip, unsigned int forward, unsigned int backward)
{
	make_way(&out, forward);
	make_way(&back, backward);
	trip_start(trip);
}

/* Take the next hop. False if the cell is back at the source. */
static bool trip_step(struct trip *trip)
{
	bool going_out = trip->hops_done < out.path.count;
	unsigned int i = trip->hops_done - (going_out ? 0 : out.path.count);
	const struct way *way = going_out ? &out : &back;
	struct hornet_setup_cell arrived;
	struct hornet_setup_step step;

	if (!going_out && i + 1 == back.path.count)
		return false;
	CHECK(be32_to_cpu(trip->cell.prefix.chdr.onion_key_id) == way->path.hops[i].onion_key_id);
	step = setup_hop(&way->nodes[i], &trip->cell);
	trip->hops_done++;
	if (i + 1 < way->path.count) {
		CHECK(SAME(step.slot.next_node, way->path.hops[i + 1].node_id));
		return true;
	}
	arrived = trip->cell;
	CHECK(hornet_is_zero(arrived.payload.zero, sizeof(arrived.payload.zero)));
	CHECK(SAME(arrived.payload.out.noise1, trip->noise));
	CHECK(SAME(arrived.payload.out.reply.first_hop, back.path.hops[0].node_id));
	CHECK(!hornet_setup_reply(&arrived.payload.out.reply, &arrived.fs_payload, trip->noise,
				  &trip->cell));
	return true;
}

static bool trip_finish(struct trip *trip)
{
	u8 noise2[HORNET_NOISE2_LEN];

	while (trip_step(trip))
		;
	if (hornet_setup_finish(&trip->setup, &trip->cell, &trip->own_fs, &trip->routes, noise2))
		return false;
	CHECK(SAME(noise2, trip->noise));
	return true;
}

/* Send a body along a way, and return the cell that the last hop makes of it. */
static struct hornet_data_cell carry(const struct way *way, const struct hornet_ahdr *ahdr,
				     const struct hornet_body *body)
{
	struct hornet_data_cell cell = { hornet_chdr(HORNET_CELL_DATA, 0), *ahdr, *body };

	for (unsigned int i = 0; i < way->path.count; i++)
		data_hop(&way->nodes[i], &cell, i + 1 == way->path.count);
	return cell;
}

static void every_path_length(void)
{
	struct hornet_data_cell cell;
	struct hornet_body body;
	struct trip trip;

	randombytes_buf(&body, sizeof(body));
	for (unsigned int forward = 2; forward <= HORNET_MAX_HOPS; forward++) {
		for (unsigned int backward = 2; backward <= HORNET_MAX_HOPS; backward++) {
			trip_new(&trip, forward, backward);
			CHECK(trip_finish(&trip));

			cell.body = body;
			hornet_body_unlayer(crypto, &trip.routes.forward, &cell.body);
			cell = carry(&out, &trip.routes.forward_ahdr, &cell.body);
			CHECK(SAME(cell.body, body));

			cell = carry(&back, &trip.routes.backward_ahdr, &body);
			hornet_body_unlayer(crypto, &trip.routes.backward, &cell.body);
			CHECK(SAME(cell.body, body));
		}
	}
	out.path.count = 1;
	CHECK(hornet_setup_create(&trip.setup, &out.path, &back.path, NOW) == -EINVAL);
	out.path.count = HORNET_MAX_HOPS + 1;
	CHECK(hornet_setup_create(&trip.setup, &out.path, &back.path, NOW) == -EINVAL);
}

static bool has_zero_run(const void *bytes, size_t len)
{
	static const u8 zeros[8];

	return memmem(bytes, len, zeros, sizeof(zeros));
}

static void rule_2_unused_space_is_random(void)
{
	static const struct hornet_body body;

	for (unsigned int count = 2; count < HORNET_MAX_HOPS; count++) {
		struct hornet_data_cell first, second;
		struct hornet_setup_step step;
		struct hornet_setup_cell cell;
		struct trip trip, twin;

		trip_new(&trip, count, count);
		while (trip.hops_done + 1 < count)
			trip_step(&trip);
		cell = trip.cell;
		CHECK(!has_zero_run(cell.prefix.header.beta, HORNET_ONION_LEN));
		CHECK(!hornet_setup_open(&out.nodes[count - 1].onion, NOW, &cell, &step));
		CHECK(!has_zero_run(cell.prefix.header.beta, HORNET_ONION_LEN));
		CHECK(!has_zero_run(step.slot.next_node, sizeof(step.slot.next_node)));

		/* Nor may it follow from the keys, which the last hop has one of. */
		twin = trip;
		CHECK(trip_finish(&trip) && trip_finish(&twin));
		first = carry(&out, &trip.routes.forward_ahdr, &body);
		second = carry(&out, &twin.routes.forward_ahdr, &body);
		CHECK(!has_zero_run(&first.ahdr, sizeof(first.ahdr)));
		for (size_t at = 0; at < (HORNET_MAX_HOPS - count) * HORNET_BLOCK_LEN; at += 8)
			CHECK(memcmp((u8 *)&first.ahdr + at, (u8 *)&second.ahdr + at, 8));
	}
}

static void rule_3_retrieval_ends_on_padding(void)
{
	struct hornet_fs_payload padding, payload;
	struct hornet_sealed_fs fs = {};
	struct hornet_hop_keys keys;

	randombytes_buf(&padding, sizeof(padding));
	randombytes_buf(&keys, sizeof(keys));
	for (size_t at = 0; at < sizeof(padding); at++) {
		payload = padding;
		((u8 *)&payload)[at] ^= 1;
		hornet_fs_add(crypto, keys.fs_payload, &fs, &payload);
		CHECK(hornet_fs_retrieve(crypto, &keys, 1, &padding, &payload, &fs) ==
		      (at >= BETA_LEN));
	}
}

/* The next hop drops the last block, so altering it is harmless. Any other is fatal. */
static void rule_3_position_stays_hidden(void)
{
	struct trip trip;

	trip_new(&trip, 4, HORNET_MAX_HOPS);
	do {
		for (size_t block = 0; block < HORNET_MAX_HOPS; block++) {
			struct trip altered = trip;

			((u8 *)&altered.cell.fs_payload)[block * HORNET_BLOCK_LEN + 20] ^= 1;
			CHECK(trip_finish(&altered) == (block + 1 == HORNET_MAX_HOPS));
		}
	} while (trip_step(&trip));
}

static void rule_4_one_ahdr(void)
{
	struct trip trip;

	trip_new(&trip, 4, 4);
	CHECK(trip_finish(&trip));
	CHECK(!trip_finish(&trip));
	CHECK(hornet_is_zero(&trip.setup, sizeof(trip.setup)));

	/* A bad reply leaves no second chance to bring other FSes for the same keys. */
	trip_start(&trip);
	while (trip_step(&trip))
		;
	trip.cell.fs_payload.tag[0] ^= 1;
	CHECK(!trip_finish(&trip));
	trip.cell.fs_payload.tag[0] ^= 1;
	CHECK(!trip_finish(&trip));
}

static void rule_5_unrelated_ephemerals(void)
{
	u8 alphas[2 * HORNET_MAX_HOPS][HORNET_X25519_LEN];
	unsigned int count = 0;
	struct trip trip;

	/* The same relays in the same order, so that one scalar would give the same alphas. */
	make_way(&out, 4);
	back = out;
	trip_start(&trip);
	do {
		for (unsigned int i = 0; i < count; i++)
			CHECK(!SAME(alphas[i], trip.cell.prefix.header.alpha));
		memcpy(alphas[count++], trip.cell.prefix.header.alpha, HORNET_X25519_LEN);
	} while (trip_step(&trip));
	CHECK(count == 8);
}

static void rule_5_kdf_binds_alpha_and_key(void)
{
	struct hornet_setup_step step;
	struct hornet_onion_key alias;
	struct hornet_setup_cell cell;
	struct trip trip;

	/* X25519 ignores a point's top bit, so only the KDF can tell these from the originals. */
	trip_new(&trip, 2, 2);
	cell = trip.cell;
	cell.prefix.header.alpha[HORNET_X25519_LEN - 1] ^= 0x80;
	CHECK(hornet_setup_open(&out.nodes[0].onion, NOW, &cell, &step) == HORNET_BAD_MAC);

	alias = out.nodes[0].onion;
	alias.public[HORNET_X25519_LEN - 1] ^= 0x80;
	cell = trip.cell;
	CHECK(hornet_setup_open(&alias, NOW, &cell, &step) == HORNET_BAD_MAC);
	CHECK(trip_finish(&trip));
}

static void rule_5_zero_is_refused(void)
{
	struct hornet_setup_step step;
	struct trip trip;

	/* The points with u = 0 and u = 1 have small order. */
	for (u8 u = 0; u < 2; u++) {
		const u8 point[HORNET_X25519_LEN] = { u };

		trip_new(&trip, 3, 3);
		memcpy(trip.cell.prefix.header.alpha, point, sizeof(point));
		CHECK(hornet_setup_open(&out.nodes[0].onion, NOW, &trip.cell, &step) ==
		      HORNET_BAD_ALPHA);
		memcpy(back.path.hops[u].onion_public, point, sizeof(point));
		CHECK(hornet_setup_create(&trip.setup, &out.path, &back.path, NOW) == -EINVAL);
	}
}

#define CASE(function)	{ #function, function }

static const struct test_case {
	const char *name;
	void (*run)(void);
} cases[] = {
	CASE(vector_sealed),
	CASE(vector_fs),
	CASE(vector_fs_payload),
	CASE(vector_data),
	CASE(vector_bodies),
	CASE(vector_setup),
	CASE(vector_identity),
	CASE(vector_link_handshake),
	CASE(vector_session_handshake),
	CASE(vector_descriptor),
	CASE(every_path_length),
	CASE(rule_2_unused_space_is_random),
	CASE(rule_3_retrieval_ends_on_padding),
	CASE(rule_3_position_stays_hidden),
	CASE(rule_4_one_ahdr),
	CASE(rule_5_unrelated_ephemerals),
	CASE(rule_5_kdf_binds_alpha_and_key),
	CASE(rule_5_zero_is_refused),
};

static bool passes(const struct test_case *test)
{
	tape.next = tape.count;
	if (setjmp(failure))
		return false;
	test->run();
	return true;
}

/* Beside the program once it is installed, and beside the source until then. */
static json_t *load_vectors(const char *neighbour)
{
	char folder[PATH_MAX], path[PATH_MAX];

	snprintf(folder, sizeof(folder), "%s", neighbour);
	snprintf(path, sizeof(path), "%s/model/vectors.json", dirname(folder));
	return json_load_file(path, 0, NULL);
}

int main(int argc, char **argv)
{
	static randombytes_implementation taped;

	taped = randombytes_sysrandom_implementation;
	taped.buf = tape_draw;
	randombytes_set_implementation(&taped);

	ksft_print_header();
	if (sodium_init() < 0 || hornet_crypto_init(NULL))
		ksft_exit_fail_msg("the crypto did not start\n");
	vectors = load_vectors(argv[0]) ?: load_vectors(__FILE__);
	if (!vectors)
		ksft_exit_fail_msg("cannot read model/vectors.json\n");
	/* In user space a section holds nothing, so one may last for the whole program. */
	crypto = hornet_crypto_begin();

	ksft_set_plan(argc > 1 ? 1 : ARRAY_SIZE(cases));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		if (argc == 1 || !strcmp(argv[1], cases[i].name))
			ksft_test_result(passes(&cases[i]), "%s\n", cases[i].name);
	hornet_crypto_end(crypto);
	ksft_finished();
}
