// SPDX-License-Identifier: GPL-2.0
/* The replay filter for data cells. */
#include <linux/netdevice.h>
#include <linux/vmalloc.h>

#include "relay.h"

struct hornet_filter *hornet_filter_create(const struct hornet_clock *clock, u32 rate)
{
	struct hornet_filter *filter = kzalloc(sizeof(*filter), GFP_KERNEL);

	if (!filter)
		return NULL;
	filter->row_count = hornet_bloom_rows(rate);
	/* Every cell touches a random row, so huge pages save a TLB miss each. */
	filter->rows = vmalloc_huge(array_size(filter->row_count, sizeof(*filter->rows)),
				    GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN | __GFP_RETRY_MAYFAIL);
	if (!filter->rows) {
		kfree(filter);
		return NULL;
	}
	get_random_bytes(&filter->secret, sizeof(filter->secret));
	filter->started = hornet_uptime(clock);
	for (unsigned int i = 0; i < HORNET_FILTER_LOCKS; i++)
		spin_lock_init(&filter->stripes[i].lock);
	return filter;
}

void hornet_filter_destroy(struct hornet_filter *filter)
{
	if (filter)
		vfree(filter->rows);
	kfree_sensitive(filter);
}

static void next_generation(struct hornet_filter *filter, struct hornet_keys *keys)
{
	unsigned int oldest = (filter->generation + 1) % HORNET_GENERATIONS;

	/* A cell that passed the old floor must still find the old bits. */
	hornet_svs_forget(keys, oldest);
	synchronize_net();

	for (u32 row = 0; row < filter->row_count; row++) {
		memset(&filter->rows[row].blocks[oldest], 0, sizeof(struct hornet_bloom_block));
		if (!(row % 4096))
			cond_resched();
	}
	/* Pairs with the acquire in hornet_filter_add(): no new bit is set before it is clear. */
	smp_store_release(&filter->generation, oldest);
}

void hornet_filter_age(struct hornet_filter *filter, struct hornet_keys *keys, time64_t uptime)
{
	u32 elapsed = min_t(time64_t, uptime - filter->started,
			    HORNET_GENERATIONS * HORNET_GENERATION_TIME);

	for (; elapsed >= HORNET_GENERATION_TIME; elapsed -= HORNET_GENERATION_TIME) {
		next_generation(filter, keys);
		filter->started = uptime;
	}
}

u64 hornet_filter_hash(const struct hornet_filter *filter, const struct hornet_data_cell *cell)
{
	const u8 *gamma = cell->ahdr.gamma, *body = (const u8 *)&cell->body;

	return siphash_4u64(get_unaligned_le64(gamma), get_unaligned_le64(gamma + 8),
			    get_unaligned_le64(body), get_unaligned_le64(body + 8),
			    &filter->secret);
}

/* A prefetch that misses the TLB stalls, so every row's first one comes before any second. */
void hornet_filter_prefetch(const struct hornet_filter *filter, const u64 *hashes,
			    unsigned int count)
{
	for (unsigned int generation = 0; generation < HORNET_GENERATIONS; generation++) {
		for (unsigned int i = 0; i < count; i++) {
			u32 row = hornet_bloom_row(hashes[i], filter->row_count);

			__builtin_prefetch(&filter->rows[row].blocks[generation]);
		}
	}
}

bool hornet_filter_add(struct hornet_filter *filter, u64 hash, struct hornet_sv *sv, u32 expiry)
{
	/* Pairs with the release in next_generation(). */
	unsigned int generation = smp_load_acquire(&filter->generation);
	u32 row = hornet_bloom_row(hash, filter->row_count);
	spinlock_t *lock = &filter->stripes[row % HORNET_FILTER_LOCKS].lock;
	int highest = atomic_read(&sv->highest[generation]);
	struct hornet_bloom_block pattern;
	bool fresh;

	while (unlikely((u32)highest < expiry) &&
	       !atomic_try_cmpxchg(&sv->highest[generation], &highest, expiry))
		;

	hornet_bloom_pattern(hash, &pattern);
	spin_lock(lock);
	fresh = hornet_bloom_add(&filter->rows[row], generation, &pattern);
	spin_unlock(lock);
	return fresh;
}
