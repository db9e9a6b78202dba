// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: consensus FOLDER
 *
 * What a consensus costs as a network grows, and a day of its differences. FOLDER
 * gets the charter, the day's last consensus but one, and the step to the last.
 */
#include <err.h>

#include "common/directory.h"
#include "selftests/forge.h"

#define SMALL		1000
#define LARGE		10000
#define AUTHORITIES	3
#define ALL_SIGN	((1U << AUTHORITIES) - 1)
#define ROUNDS		9

/* Of all relays, in each period */
#define REPLACED	(LARGE / 100)
#define REWEIGHED	(LARGE / 10)

enum stage { BUILD, VERIFY, LOAD, TOTAL, STAGES };

static struct descriptor_blob blobs[LARGE];
static u32 numbers[LARGE], weights[LARGE];
static struct entry entries[LARGE];
static struct network client;
static struct charter charter;
static struct error error;

static void check(int ret)
{
	forge_check(ret, &error);
}

/* Since the last call. */
static double lap_ms(void)
{
	static double last;
	double before = last;
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	last = (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
	return last - before;
}

static void list(struct listing *listing, enum listing_kind kind, size_t count, s64 time,
		 unsigned int signers)
{
	/* Authorities measure a little differently. */
	for (size_t i = 0; i < count; i++)
		entries[i] = forge_entry(&blobs[i], weights[i] + signers);
	forge_listing(listing, kind, &charter, entries, count, time, signers);
}

static struct bytes build(size_t count, s64 now)
{
	struct listing votes[AUTHORITIES], consensus = {};
	const struct listing *counted[AUTHORITIES];
	struct bytes sent;

	for (int i = 0; i < AUTHORITIES; i++) {
		list(&votes[i], LISTING_VOTE, count, now, 1U << i);
		sent = forge_bytes(&votes[i], NULL);
		listing_free(&votes[i]);
		check(listing_read(&votes[i], NULL, sent.data, sent.len, &error));
		bytes_free(&sent);
		counted[i] = &votes[i];
	}
	check(listing_tally(&consensus, &charter, now, counted, AUTHORITIES, &error));
	for (int i = 0; i < AUTHORITIES; i++) {
		forge_endorse(&consensus, i);
		listing_free(&votes[i]);
	}
	sent = forge_bytes(&consensus, NULL);
	listing_free(&consensus);
	return sent;
}

static void take(struct bytes *sent, bool differences, s64 now)
{
	if (network_update(&client, sent->data, sent->len, differences, now, &error) != 1)
		errx(EXIT_FAILURE, "the client took no consensus: %s", error.text);
	bytes_free(sent);
}

static void start_client(void)
{
	network_free(&client);
	client.charter = charter;
}

/* Adds the mean of @repeats to @ms. */
static void time_stages(double ms[STAGES], size_t count, int repeats, s64 now)
{
	for (int i = 0; i < repeats; i++) {
		struct directory directory = {};
		struct bytes sent;

		start_client();
		lap_ms();
		sent = build(count, now);
		ms[BUILD] += lap_ms() / repeats;
		take(&sent, false, now);
		ms[VERIFY] += lap_ms() / repeats;
		check(directory_load(&directory, NULL, &client, NULL, &error));
		ms[LOAD] += lap_ms() / repeats;
		if (directory_relays(&directory, charter.network, now) != count)
			errx(EXIT_FAILURE, "the client lacks some of the %zu relays", count);
		directory_free(&directory);
	}
	ms[TOTAL] = ms[BUILD] + ms[VERIFY] + ms[LOAD];
}

static int order_times(const void *left, const void *right)
{
	const double *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

static void print_medians(double ms[ROUNDS][STAGES], const char *size)
{
	static const char * const names[STAGES] = { "build_", "verify_", "load_", "" };

	for (int stage = 0; stage < STAGES; stage++) {
		double samples[ROUNDS];

		for (int i = 0; i < ROUNDS; i++)
			samples[i] = ms[i][stage];
		qsort(samples, ROUNDS, sizeof(*samples), order_times);
		printf("\"consensus_%s_%sms\": %f, ", size, names[stage], samples[ROUNDS / 2]);
	}
}

/* The three kinds of change fall on different relays, so that none hides another. */
static void churn(size_t period, s64 now)
{
	size_t renewed = LARGE * PERIOD_MAX / ONION_KEY_LIFETIME + 1;
	size_t changes = REPLACED + renewed + REWEIGHED;

	for (size_t i = 0; i < changes; i++) {
		size_t at = (period * changes + i) % LARGE;

		if (i < REPLACED)
			numbers[at] += LARGE;
		if (i < REPLACED + renewed)
			forge_relay(&blobs[at], numbers[at], now);
		else
			weights[at] *= 2;
	}
}

static void keep(const struct folder *folder, const char *name, const struct bytes *sent)
{
	check(file_write(folder, name, sent->data, sent->len, 0644, &error));
}

static void live_a_day(const struct folder *folder, s64 start)
{
	size_t periods = DAY / PERIOD_MAX, total = 0;

	start_client();
	for (size_t period = 0; period <= periods; period++) {
		s64 now = start + (s64)period * PERIOD_MAX;
		struct listing consensus;
		struct bytes sent;

		if (period)
			churn(period, now);
		list(&consensus, LISTING_CONSENSUS, LARGE, now, ALL_SIGN);
		if (period == periods - 1) {
			sent = forge_bytes(&consensus, NULL);
			keep(folder, "whole", &sent);
			printf("\"consensus_10k_mb\": %f, ", (double)sent.len / 1e6);
			bytes_free(&sent);
		}
		sent = forge_bytes(&consensus, &client.consensus);
		if (period == periods)
			keep(folder, "differences", &sent);
		total += period ? sent.len : 0;
		take(&sent, true, now);
		listing_free(&consensus);
	}
	printf("\"client_10k_daily_mb\": %f", (double)total / 1e6);
}

int main(int argc, char **argv)
{
	static double small[ROUNDS][STAGES], large[ROUNDS][STAGES];
	s64 start = time(NULL) - DAY;
	struct folder folder;

	if (argc != 2)
		errx(EXIT_FAILURE, "give a folder");
	forge_start();
	check(folder_open(&folder, argv[1], &error));
	forge_charter(&charter, AUTHORITIES);
	check(charter_save(&charter, &folder, &error));
	for (u32 i = 0; i < LARGE; i++) {
		numbers[i] = i;
		weights[i] = 1000 + i;
		forge_relay(&blobs[i], i, start);
	}
	for (int i = 0; i < ROUNDS; i++) {
		time_stages(small[i], SMALL, LARGE / SMALL, start);
		time_stages(large[i], LARGE, 1, start);
	}
	printf("{");
	print_medians(small, "1k");
	print_medians(large, "10k");
	live_a_day(&folder, start);
	printf("}\n");
	return 0;
}
