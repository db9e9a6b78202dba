// SPDX-License-Identifier: GPL-2.0
/*
 * The benchmark's generator and sink, which are in the kernel because system
 * calls are slow on User-Mode Linux. An ioctl on /proc/hornet_bench runs one
 * round: make the cells, time their passage, then check each that arrived.
 */
#include <linux/bitmap.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/sched.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "bench.h"

/* The relay's probes reach the sink too. */
#define ROOM	(BENCH_MAX_CELLS + 64)

/* Protects every static variable in this module. */
static DEFINE_MUTEX(lock);

static struct bench_frame *frames, *arrived;
static struct hornet_gcm_key feed_key, sink_key;
static struct bench_svs svs;
static struct proc_dir_entry *entry;

static void set_keys(const struct bench_round *round)
{
	static const u8 sink_sv[HORNET_SV_LEN];

	hornet_gcm_setkey(&feed_key, round->feed_key);
	hornet_gcm_setkey(&sink_key, round->sink_key);
	for (u32 i = 0; i < round->relay_count; i++)
		hornet_hctr2_setkey(&svs.keys[i], round->relays[i].sv, HORNET_SV_LEN);
	hornet_hctr2_setkey(&svs.keys[round->relay_count], sink_sv, HORNET_SV_LEN);
}

static int make_frames(const struct bench_round *round, const struct bench_cells *cells)
{
	static u64 counters[BENCH_CPUS];

	for (u32 i = 0; cells->make && i < round->count; i++) {
		struct hornet_packet_job job = { .packet = &frames[i].packet, .key = &feed_key };
		int err = cells->make(round, &svs, i, &job.packet->cell);
		u8 lane = i / round->burst % (round->last_lane + 1);
		const struct hornet_crypto *crypto;

		if (err)
			return err;
		job.packet->header = (struct hornet_packet_header) {
			.type = HORNET_PACKET_SEALED,
			.lane = lane,
			.receiver = cpu_to_be32(round->receiver),
			.counter = cpu_to_be64(counters[lane]++),
		};
		crypto = hornet_crypto_begin();
		hornet_packets_seal(crypto, &job, 1);
		hornet_crypto_end(crypto);
		bench_frame_address(round, &frames[i]);
		cond_resched();
	}
	return 0;
}

static u32 count_valid(const struct bench_round *round, const struct bench_cells *cells, u32 count)
{
	static DECLARE_BITMAP(seen, BENCH_MAX_CELLS);

	bitmap_zero(seen, BENCH_MAX_CELLS);
	for (u32 i = 0; i < count; i++) {
		struct hornet_packet_job job = { .packet = &arrived[i].packet, .key = &sink_key };
		const struct hornet_crypto *crypto = hornet_crypto_begin();
		int number;

		hornet_packets_open(crypto, &job, 1);
		hornet_crypto_end(crypto);
		number = job.ok ? cells->check(round, &svs, &job.packet->cell) : -EBADMSG;
		if (number >= 0)
			__set_bit(number, seen);
		cond_resched();
	}
	return bitmap_weight(seen, round->count);
}

static int time_cells(struct bench_round *round, const struct bench_cells *cells)
{
	int result;

	set_keys(round);
	result = make_frames(round, cells) ?:
		 (cells->exchange ?: bench_exchange)(round, frames, arrived, ROOM);
	if (result < 0)
		return result;
	round->valid = count_valid(round, cells, result);
	return 0;
}

static void time_x25519(struct bench_round *round)
{
	u8 scalar[HORNET_X25519_LEN], point[HORNET_X25519_LEN], product[HORNET_X25519_LEN];
	u64 start;

	get_random_bytes(scalar, sizeof(scalar));
	get_random_bytes(point, sizeof(point));
	round->valid = 0;
	start = bench_cpu_ns();
	for (u32 i = 0; i < round->count; i++) {
		round->valid += hornet_x25519(product, scalar, point);
		memcpy(point, product, sizeof(point));
	}
	round->cpu_ns = bench_cpu_ns() - start;
}

static void time_layers(struct bench_round *round)
{
	static const u8 raw[HORNET_KEY_LEN], tweak[9];
	static u8 body[sizeof(struct hornet_body)];
	const struct hornet_crypto *crypto;
	u64 start;

	hornet_hctr2_setkey(&svs.keys[0], raw, sizeof(raw));
	start = bench_cpu_ns();
	crypto = hornet_crypto_begin();
	for (u32 i = 0; i < round->count; i++)
		crypto->hctr2_decrypt(&svs.keys[0], tweak, sizeof(tweak), body, sizeof(body));
	hornet_crypto_end(crypto);
	round->cpu_ns = bench_cpu_ns() - start;
	round->valid = round->count;
}

static int run(struct bench_round *round)
{
	if (round->count > BENCH_MAX_CELLS || !round->burst || round->last_lane >= BENCH_CPUS)
		return -EINVAL;
	/* The rest read the host's clock. */
	if (!IS_ENABLED(CONFIG_UML) && round->kind != BENCH_LANES)
		return -EOPNOTSUPP;

	switch (round->kind) {
	case BENCH_DATA:
	case BENCH_LANES:
		if (round->relay_count > BENCH_MAX_RELAYS || !round->sessions ||
		    (u64)round->first_session + round->sessions > BENCH_MAX_SESSIONS)
			return -EINVAL;
		return time_cells(round, round->kind == BENCH_LANES ? &bench_lanes : &bench_data);
	case BENCH_MESSAGES:
		if (round->relay_count > BENCH_MAX_RELAYS)
			return -EINVAL;
		return time_cells(round, &bench_messages);
	case BENCH_SETUP:
	case BENCH_CORE:
		if (round->relay_count != 1 || round->count > BENCH_MAX_SETUPS)
			return -EINVAL;
		return time_cells(round, round->kind == BENCH_CORE ? &bench_core : &bench_setups);
	case BENCH_SESSIONS:
		if (round->relay_count != 1 || round->count > BENCH_MAX_SETUPS ||
		    (u64)round->first_session + round->count > BENCH_MAX_SESSIONS)
			return -EINVAL;
		return time_cells(round, &bench_sessions);
	case BENCH_X25519:
		time_x25519(round);
		return 0;
	case BENCH_LAYER:
		time_layers(round);
		return 0;
	case BENCH_OTA_PLAIN ... BENCH_OTA_OPEN:
		return bench_ota(round);
	case BENCH_CLOCK:
		round->cpu_ns = bench_cpu_ns();
		return 0;
	default:
		return -EINVAL;
	}
}

/* The command is the size of the argument, so a caller with another layout is refused. */
static long bench_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	void __user *user = (void __user *)argument;
	struct bench_round round;
	int err;

	if (command != sizeof(round))
		return -ENOTTY;
	if (copy_from_user(&round, user, sizeof(round)))
		return -EFAULT;
	mutex_lock(&lock);
	err = run(&round);
	mutex_unlock(&lock);
	if (!err && copy_to_user(user, &round, sizeof(round)))
		err = -EFAULT;
	return err;
}

static const struct proc_ops bench_ops = {
	.proc_ioctl = bench_ioctl,
};

static void release(void)
{
	bench_ota_exit();
	bench_data_exit();
	vfree(arrived);
	vfree(frames);
	hornet_crypto_exit();
}

static int __init bench_init(void)
{
	int err = hornet_crypto_init(NULL);

	if (err)
		return err;
	frames = vcalloc(BENCH_MAX_CELLS, sizeof(*frames));
	arrived = vcalloc(ROOM, sizeof(*arrived));
	if (frames && arrived && !bench_data_init())
		entry = proc_create(KBUILD_MODNAME, 0600, NULL, &bench_ops);
	if (entry)
		return 0;
	release();
	return -ENOMEM;
}

static void __exit bench_exit(void)
{
	proc_remove(entry);
	release();
}

module_init(bench_init);
module_exit(bench_exit);
MODULE_DESCRIPTION("Traffic generator and sink for HORNET's benchmark");
MODULE_LICENSE("GPL");
