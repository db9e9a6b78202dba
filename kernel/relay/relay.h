/* SPDX-License-Identifier: GPL-2.0 */
/* A hop's steps on setup and data cells. Sources and destinations take them too. */
#ifndef HORNET_RELAY_H
#define HORNET_RELAY_H

#include <linux/siphash.h>

#include "bloom.h"
#include "keys.h"
#include "link/link.h"

struct hornet_relay_ops {
	/* A data cell for session @id. With softirqs off and under RCU; it takes the skb. */
	void (*deliver)(struct hornet_node *node, u32 id, struct sk_buff *skb);
	/* The others may sleep. Whether @cell is a reply that this node expected. */
	bool (*reply)(struct hornet_node *node, const struct hornet_setup_cell *cell);
	u32 (*session_id)(struct hornet_node *node);
	/* A setup that ends here. False if there is nobody to answer it. */
	bool (*setup)(struct hornet_node *node, u32 id, const struct hornet_setup_step *step,
		      const struct hornet_setup_cell *cell);
};

#define HORNET_FILTER_LOCKS	64

/* Which data cells were seen. */
struct hornet_filter {
	siphash_key_t secret;
	struct hornet_bloom_row *rows;
	u32 row_count;
	unsigned int generation;	/* hornet_keys.lock, as is started */
	time64_t started;
	struct {
		spinlock_t lock;	/* protects every 64th row */
	} ____cacheline_aligned_in_smp stripes[HORNET_FILTER_LOCKS];
};

/* Have key @id refuse every expiry up to this one, if it still exists. */
typedef void hornet_raise_floor_t(struct hornet_keys *keys, u32 id, u32 expiry);

/* Which setups, or which openings, were seen. Protected by hornet_keys.lock. */
struct hornet_seen {
	hornet_raise_floor_t *raise_floor;
	struct rhashtable tags;
	struct list_head by_age;
	unsigned int count;
};

struct hornet_relay {
	struct hornet_node *node;
	const struct hornet_relay_ops *ops;
	struct hornet_filter __rcu *filter;	/* hornet_keys.lock */
	struct hornet_budget cells, setups;
	struct hornet_seen seen;
	struct sk_buff_head setup_queue;
	struct work_struct setup_work;
};

/* relay.c */
int hornet_relay_create(struct hornet_node *node, const struct hornet_relay_ops *ops);
void hornet_relay_stop(struct hornet_node *node);
void hornet_relay_destroy(struct hornet_node *node);
void hornet_relay_tick(struct hornet_node *node);
/* It takes @filter, for the new @rate, on success. Every FS from before is then void. */
int hornet_relay_resize(struct hornet_node *node, struct hornet_filter *filter, u32 rate);
enum hornet_stat hornet_verdict_stat(enum hornet_verdict verdict, bool setup);

/* data.c */
void hornet_relay_cells(struct hornet_node *node, struct hornet_batch *batch);

/* setup.c */
void hornet_setup_enqueue(struct hornet_relay *relay, struct hornet_link *link,
			  struct sk_buff *skb);
void hornet_setup_work(struct work_struct *work);

/* filter.c */
struct hornet_filter *hornet_filter_create(const struct hornet_clock *clock, u32 rate);
void hornet_filter_destroy(struct hornet_filter *filter);
void hornet_filter_age(struct hornet_filter *filter, struct hornet_keys *keys, time64_t uptime);
/* Hash a cell as it came in. */
u64 hornet_filter_hash(const struct hornet_filter *filter, const struct hornet_data_cell *cell);
void hornet_filter_prefetch(const struct hornet_filter *filter, const u64 *hashes,
			    unsigned int count);
/* False for a replay. With softirqs off. */
bool hornet_filter_add(struct hornet_filter *filter, u64 hash, struct hornet_sv *sv, u32 expiry);

/* seen.c */
int hornet_seen_init(struct hornet_seen *seen, hornet_raise_floor_t *raise_floor);
void hornet_seen_destroy(struct hornet_seen *seen);
void hornet_seen_age(struct hornet_seen *seen, struct hornet_keys *keys, time64_t uptime);
/* -EEXIST for a replay, -ENOSPC if @rate does not explain so many. */
int hornet_seen_add(struct hornet_seen *seen, const u8 *tag, u32 key_id, u32 expiry, u32 rate,
		    time64_t uptime);

#endif
