// SPDX-License-Identifier: GPL-2.0
/* Runs the cases in wire/, and gives them the published vectors. */
#include <libgen.h>
#include <limits.h>
#include <setjmp.h>

#include "wire/cases.h"
#include "kselftest.h"

const struct hornet_crypto *crypto;
const json_t *vectors;
static jmp_buf failure;

void fail(const char *text, const char *file, int line)
{
	ksft_print_msg("%s:%d: assertion failed: %s\n", file, line, text);
	longjmp(failure, 1);
}

const json_t *member(const json_t *object, const char *name)
{
	const json_t *value = json_object_get(object, name);

	CHECK(value);
	return value;
}

u64 number(const json_t *object, const char *name)
{
	return json_integer_value(member(object, name));
}

size_t load(void *bytes, size_t room, const json_t *object, const char *name)
{
	const char *hex = json_string_value(member(object, name));
	size_t len = 0;

	CHECK(hex && !sodium_hex2bin(bytes, room, hex, strlen(hex), NULL, &len, NULL));
	return len;
}

bool matches(const void *bytes, size_t len, const json_t *object, const char *name)
{
	u8 expected[HORNET_PACKET_LEN];

	return load(expected, sizeof(expected), object, name) == len &&
	       !memcmp(bytes, expected, len);
}

static struct {
	u8 draws[8][HORNET_CELL_LEN];
	unsigned int count, next;
} tape;

void *tape_add(void)
{
	if (tape.next == tape.count)
		memset(&tape, 0, sizeof(tape));
	CHECK(tape.count < ARRAY_SIZE(tape.draws));
	return tape.draws[tape.count++];
}

void tape_load(const json_t *object, const char *name)
{
	load(tape_add(), sizeof(*tape.draws), object, name);
}

static void tape_draw(void *bytes, size_t len)
{
	if (tape.next < tape.count)
		memcpy(bytes, tape.draws[tape.next++], len);
	else
		randombytes_sysrandom_implementation.buf(bytes, len);
}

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

/* Count the cases that are called @name, or all without one, and perhaps @run them. */
static unsigned int each_case(const char *name, bool run)
{
	static const struct test_case *const parts[] = {
		vector_cases, source_cases, circuit_cases, rendezvous_cases, core_cases, ota_cases,
		batch_cases,
	};
	unsigned int count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		for (const struct test_case *test = parts[i]; test->name; test++) {
			if (name && strcmp(name, test->name) != 0)
				continue;
			count++;
			if (run)
				ksft_test_result(passes(test), "%s\n", test->name);
		}
	}
	return count;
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

	ksft_set_plan(argc > 1 ? 1 : each_case(NULL, false));
	each_case(argv[1], true);
	hornet_crypto_end(crypto);
	ksft_finished();
}
