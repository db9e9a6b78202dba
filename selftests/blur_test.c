// SPDX-License-Identifier: GPL-2.0
/* How metrics are rounded. */
#include "hornetd/blur.h"

#include "kselftest_harness.h"

#define STEP	1024
#define TRIALS	20000

TEST(a_counter_follows_and_never_falls)
{
	struct blur blur = {};
	u64 truth = 0, before = 0;

	for (int i = 0; i < TRIALS; i++) {
		u64 shown;

		truth += random_below(i % 2 ? 10 : 3 * STEP);
		shown = blur_update(&blur, truth, STEP);
		ASSERT_EQ(0, shown % STEP);
		ASSERT_GE(shown, before);
		ASSERT_LE(shown, truth);
		ASSERT_LT(truth - shown, 2 * STEP);
		before = shown;
	}
}

TEST(a_gauge_follows_and_returns_to_zero)
{
	struct blur blur = {};

	for (int i = 0; i < TRIALS; i++) {
		u64 truth = random_below(5 * STEP), shown = blur_update(&blur, truth, STEP);

		ASSERT_EQ(0, shown % STEP);
		ASSERT_LT(MAX(truth, shown) - MIN(truth, shown), 2 * STEP);
		if (i % 4 == 0)
			ASSERT_EQ(0, blur_update(&blur, 0, STEP));
	}
}

/* In how many of the trials 4 cells show, on top of what the watcher has brought the count to. */
static int times_seen(u64 primed, u64 step)
{
	int seen = 0;

	for (int i = 0; i < TRIALS; i++) {
		struct blur without = {}, with;

		blur_update(&without, 0, step);
		with = without;
		seen += blur_update(&with, primed + 4, step) != blur_update(&without, primed, step);
	}
	return seen;
}

TEST(a_few_cells_hide_even_at_the_edge_of_a_step)
{
	static const u64 primed[] = { STEP / 2 - 1, STEP - 1, 3 * STEP / 2 - 1, 2 * STEP - 1 };

	/* 78 are expected at most. */
	for (size_t i = 0; i < ARRAY_SIZE(primed); i++) {
		EXPECT_LT(times_seen(primed[i], STEP), TRIALS / 100);
		EXPECT_EQ(TRIALS, times_seen(primed[i], 1));
	}
}

TEST_HARNESS_MAIN
