/* SPDX-License-Identifier: GPL-2.0 */
/* What the parts of wire_test share. */
#ifndef HORNET_SELFTESTS_WIRE_CASES_H
#define HORNET_SELFTESTS_WIRE_CASES_H

#include <jansson.h>

#include "wire/circuit.h"

#define NOW		1800000017

#define CHECK(condition)	check(condition, #condition, __FILE__, __LINE__)
#define SAME(a, b)		(!memcmp(&(a), &(b), sizeof(a)))
#define LOAD(into, from, name)	CHECK(load(&(into), sizeof(into), from, name) == sizeof(into))
#define MATCH(got, from, name)	CHECK(matches(&(got), sizeof(got), from, name))

#define CASE(function)	{ #function, function }

struct test_case {
	const char *name;
	void (*run)(void);
};

/* Each ends with an empty case. */
extern const struct test_case vector_cases[], source_cases[], circuit_cases[], rendezvous_cases[];
extern const struct test_case core_cases[], ota_cases[], batch_cases[];

/* wire_test.c */

extern const struct hornet_crypto *crypto;
extern const json_t *vectors;

_Noreturn void fail(const char *text, const char *file, int line);
const json_t *member(const json_t *object, const char *name);
u64 number(const json_t *object, const char *name);
size_t load(void *bytes, size_t room, const json_t *object, const char *name);
bool matches(const void *bytes, size_t len, const json_t *object, const char *name);
/* Say what a later draw of random bytes will start with, so that a source repeats the vectors. */
void *tape_add(void);
void tape_load(const json_t *object, const char *name);

static inline void check(bool ok, const char *text, const char *file, int line)
{
	if (!ok)
		fail(text, file, line);
}

/* nodes.c */

struct node {
	struct hornet_onion_key onion;
	struct hornet_hctr2_key sv;
	u32 id;
};

/* One direction: the nodes, and what the source knows of them. */
struct way {
	struct node nodes[HORNET_MAX_HOPS];
	struct hornet_path path;
};

void load_sv(struct node *node, const json_t *vector);
struct hornet_sealed_fs make_fs(const struct node *node, const u8 *key, u8 role, u8 flags);
struct hornet_setup_step setup_hop(const struct node *node, struct hornet_setup_cell *cell);
void data_hop(const struct node *node, struct hornet_data_cell *cell, bool last);

/* circuit.c */

/* Apply or undo the layer of @hop's circuit_key. */
void circuit_layer(const json_t *hop, bool undo, enum hornet_direction direction, u64 first,
		   struct hornet_body *bodies, unsigned int count);

/* core.c */

/* The head that a vector describes. Its data goes to @data. */
struct hornet_head load_body(const json_t *body, u8 *data, size_t room);

#endif
