// SPDX-License-Identifier: GPL-2.0
/* Setups of the C against itself, and against the rules for a source. */
#include "cases.h"

#define BETA_LEN	(HORNET_ONION_LEN - HORNET_BLOCK_LEN)

static struct way out, back;

static void make_way(struct way *way, unsigned int count)
{
	randombytes_buf(&way->path, sizeof(way->path));
	way->path.count = count;
	way->path.circuit = false;
	way->path.point = false;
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
			       HORNET_ROLE_DELIVER, 0);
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

const struct test_case source_cases[] = {
	CASE(every_path_length),
	CASE(rule_2_unused_space_is_random),
	CASE(rule_3_retrieval_ends_on_padding),
	CASE(rule_3_position_stays_hidden),
	CASE(rule_4_one_ahdr),
	CASE(rule_5_unrelated_ephemerals),
	CASE(rule_5_kdf_binds_alpha_and_key),
	CASE(rule_5_zero_is_refused),
	{}
};
