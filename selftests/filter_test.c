// SPDX-License-Identifier: GPL-2.0
/* The arithmetic of the replay filter and of the sequence windows. */
#include <stdlib.h>

#include "relay/bloom.h"
#include "window.h"

#include "kselftest.h"

#define RATE		2000
#define TRIALS		4000000

static u64 next_hash(void)
{
	static u64 pool[4096];
	static size_t left;

	if (!left) {
		left = ARRAY_SIZE(pool);
		randombytes_buf(pool, sizeof(pool));
	}
	return pool[--left];
}

static bool add(struct hornet_bloom_row *rows, unsigned int generation, u64 hash, bool keep)
{
	struct hornet_bloom_row *row = &rows[hornet_bloom_row(hash, hornet_bloom_rows(RATE))];
	struct hornet_bloom_block pattern;
	struct hornet_bloom_row copy = *row;

	hornet_bloom_pattern(hash, &pattern);
	return hornet_bloom_add(keep ? row : &copy, generation, &pattern);
}

static void test_filter(void)
{
	const size_t each = (size_t)RATE * (HORNET_GENERATION_TIME + 2);
	struct hornet_bloom_row *rows = calloc(hornet_bloom_rows(RATE), sizeof(*rows));
	u64 *hashes = calloc(HORNET_GENERATIONS * each, sizeof(*hashes));
	size_t missed = 0, false_drops = 0, bytes = hornet_bloom_rows(100000) * sizeof(*rows);

	if (!rows || !hashes)
		ksft_exit_fail_msg("out of memory\n");
	for (size_t i = 0; i < HORNET_GENERATIONS * each; i++) {
		hashes[i] = next_hash();
		add(rows, i / each, hashes[i], true);
	}

	for (size_t i = 0; i < HORNET_GENERATIONS * each; i++)
		missed += add(rows, 0, hashes[i], false);
	ksft_test_result(!missed, "rule_7_full_filter_finds_every_replay\n");

	for (size_t i = 0; i < TRIALS; i++)
		false_drops += !add(rows, 0, next_hash(), false);
	ksft_print_msg("%zu false drops in %d; %zu MB for 100,000 cells a second\n", false_drops,
		       TRIALS, bytes / 1000000);
	ksft_test_result(false_drops < TRIALS / 10000, "rule_7_full_filter_seldom_errs\n");
	free(hashes);
	free(rows);
}

/* Against a plain table of what was seen, with steps back, small gaps and leaps. */
static void test_window(void)
{
	enum { WORDS = 16, SURE = (WORDS - 1) * 64, RANGE = 1 << 22 };
	static bool seen[RANGE];
	u64 next = 0, ring[WORDS] = {}, highest = 0;
	size_t wrong = 0, refused = 0;

	while (highest < RANGE - 5000) {
		u64 back = next_hash() % 1200, seq = highest > back ? highest - back : 0;
		bool accepted;

		if (next_hash() % 4 == 0)
			seq = highest + (next_hash() % 500 ? next_hash() % 8 : next_hash() % 4000);
		accepted = hornet_window_accept(&next, ring, WORDS, seq);
		if (seen[seq] ? accepted : !accepted && seq + SURE > highest)
			wrong++;
		refused += !accepted;
		seen[seq] |= accepted;
		highest = seq > highest ? seq : highest;
	}
	ksft_test_result(!wrong && refused, "window_accepts_each_number_once\n");
}

int main(void)
{
	ksft_print_header();
	ksft_set_plan(3);
	if (sodium_init() < 0)
		ksft_exit_fail_msg("libsodium did not start\n");
	test_filter();
	test_window();
	ksft_finished();
}
