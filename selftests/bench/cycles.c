// SPDX-License-Identifier: GPL-2.0
/*
 * Cycles per cell of a relay's cryptography, in each back end that this CPU has:
 * open the link layer, take the data step, and seal for the next link. Every
 * cell is real, has keys of its own, and must come through valid.
 *
 * Cycles are those of the time stamp counter, which ticks at the nominal
 * frequency. A turn is short, and a shared machine has slow spells that last for
 * seconds. So the back ends take many turns, and each keeps its lowest median.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "crypto/backend.h"
#include "wire/wire.h"

#ifdef __x86_64__
#include <x86intrin.h>
#endif

#define TURNS		400
#define SAMPLES		101
#define MAX_BACKENDS	8
#define NOW		1800000000

static struct hornet_gcm_key link_in, link_out;
static struct hornet_hctr2_key sv;
static struct hornet_packet packets[HORNET_BATCH];

static u64 cycles(void)
{
#ifdef __x86_64__
	u64 now;

	_mm_lfence();
	now = __rdtsc();
	_mm_lfence();
	return now;
#else
	errx(EXIT_FAILURE, "this architecture has no time stamp counter");
#endif
}

static void make_keys(void)
{
	u8 raw[HORNET_SV_LEN];

	get_random_bytes(raw, sizeof(raw));
	hornet_gcm_setkey(&link_in, raw);
	hornet_gcm_setkey(&link_out, raw + HORNET_KEY_LEN);
	get_random_bytes(raw, sizeof(raw));
	hornet_hctr2_setkey(&sv, raw, sizeof(raw));
}

/* What the previous hop would send. */
static void make_packet(const struct hornet_crypto *crypto, struct hornet_packet *packet)
{
	struct hornet_packet_job job = { .packet = packet, .key = &link_in };
	struct hornet_fs fs = {
		.expiry = cpu_to_be32(hornet_expiry_at(NOW)),
		.action.role = HORNET_ROLE_RELAY,
	};
	struct hornet_sealed_fs sealed;
	struct hornet_layers layers;
	struct hornet_hop_keys keys;

	get_random_bytes(&keys, sizeof(keys));
	memcpy(fs.key, keys.session, sizeof(fs.key));
	hornet_fs_seal(crypto, &sv, &fs, &sealed);

	get_random_bytes(packet, sizeof(*packet));
	packet->cell.chdr = hornet_chdr(HORNET_CELL_DATA, 0);
	hornet_ahdr_create(crypto, &keys, &sealed, 1, &packet->cell.data.ahdr, &layers);
	hornet_packets_seal(crypto, &job, 1);
}

static u64 time_batch(const struct hornet_crypto *crypto)
{
	const struct hornet_hctr2_key *svs[] = { &sv };
	struct hornet_packet_job in[HORNET_BATCH], out[HORNET_BATCH];
	struct hornet_data_job cells[HORNET_BATCH];
	u64 start, spent;

	for (int i = 0; i < HORNET_BATCH; i++) {
		in[i] = (struct hornet_packet_job){ .packet = &packets[i], .key = &link_in };
		out[i] = (struct hornet_packet_job){ .packet = &packets[i], .key = &link_out };
		cells[i] = (struct hornet_data_job){ .cell = &packets[i].cell.data };
	}

	start = cycles();
	hornet_packets_open(crypto, in, HORNET_BATCH);
	hornet_data_step(crypto, svs, ARRAY_SIZE(svs), NOW, cells, HORNET_BATCH);
	hornet_packets_seal(crypto, out, HORNET_BATCH);
	spent = cycles() - start;

	for (int i = 0; i < HORNET_BATCH; i++)
		if (!in[i].ok || cells[i].verdict != HORNET_OK)
			errx(EXIT_FAILURE, "the %s back end refused a valid cell", crypto->name);
	return spent;
}

static int compare(const void *a, const void *b)
{
	u64 first = *(const u64 *)a, second = *(const u64 *)b;

	return (first > second) - (first < second);
}

static u64 cycles_per_cell(void)
{
	static struct hornet_packet arriving[HORNET_BATCH];
	static u64 samples[SAMPLES];
	const struct hornet_crypto *crypto;

	make_keys();
	crypto = hornet_crypto_begin();
	for (int i = 0; i < HORNET_BATCH; i++)
		make_packet(crypto, &arriving[i]);
	for (int i = 0; i < SAMPLES; i++) {
		memcpy(packets, arriving, sizeof(packets));
		samples[i] = time_batch(crypto);
	}
	hornet_crypto_end(crypto);

	qsort(samples, SAMPLES, sizeof(*samples), compare);
	return samples[SAMPLES / 2] / HORNET_BATCH;
}

/* Zero if this CPU lacks the back end. */
static u64 take_turn(const char *name)
{
	int error = hornet_crypto_init(name);
	u64 median;

	if (error == -ENODEV)
		return 0;
	if (error)
		errx(EXIT_FAILURE, "the %s back end: %s", name, strerror(-error));
	median = cycles_per_cell();
	hornet_crypto_exit();
	return median;
}

int main(void)
{
	const char *separator = "{";
	u64 lowest[MAX_BACKENDS];
	int count = 0;

	while (hornet_backends[count])
		count++;
	if (count > MAX_BACKENDS)
		errx(EXIT_FAILURE, "there are over %d back ends", MAX_BACKENDS);

	for (int turn = 0; turn < TURNS; turn++) {
		for (int i = 0; i < count; i++) {
			u64 median = take_turn(hornet_backends[i]->ops.name);

			if (!turn || median < lowest[i])
				lowest[i] = median;
		}
	}

	for (int i = 0; i < count; i++) {
		if (!lowest[i])
			continue;
		printf("%s\"cycles_per_cell_%s\": %llu", separator, hornet_backends[i]->ops.name,
		       (unsigned long long)lowest[i]);
		separator = ", ";
	}
	puts("}");
	return EXIT_SUCCESS;
}
