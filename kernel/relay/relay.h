/* SPDX-License-Identifier: GPL-2.0 */
/* A hop's steps on setup, data and Core cells. Sources and destinations take them too. */
#ifndef HORNET_RELAY_H
#define HORNET_RELAY_H

#include <linux/siphash.h>

#include "bloom.h"
#include "keys.h"
#include "link/link.h"
#include "wire/core.h"

struct hornet_relay_ops {
	/* A data cell for session @id. With softirqs off and under RCU; it takes the skb. */
	void (*deliver)(struct hornet_node *node, u32 id, struct sk_buff *skb);
	/* Likewise, but it takes a Core cell only if that is a reply that this node awaits. */
	bool (*core_reply)(struct hornet_node *node, struct sk_buff *skb);
	/* The others may sleep. Whether @cell is a reply that this node expected. */
	bool (*reply)(struct hornet_node *node, const struct hornet_setup_cell *cell);
	u32 (*session_id)(struct hornet_node *node);
	/* A setup that ends here. False if there is nobody to answer it. */
	bool (*setup)(struct hornet_node *node, u32 id, const struct hornet_setup_step *step,
		      const struct hornet_setup_cell *cell);
	/* An intact Core cell that ends here. It takes the skb. */
	void (*core)(struct hornet_node *node, struct sk_buff *skb, u32 expiry);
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

/* Which setups, Core cells or openings were seen. Protected by hornet_keys.lock. */
struct hornet_seen {
	hornet_raise_floor_t *raise_floor;
	struct rhashtable tags;
	struct list_head by_age;
	unsigned int count;
};

/* Setups or Core cells, from their arrival until they are remembered. */
struct hornet_sphinx_queue {
	struct hornet_relay *relay;
	enum hornet_sphinx_kind kind;
	struct hornet_budget budget;
	struct sk_buff_head cells;
	struct work_struct work;
	struct hornet_seen seen;
};

struct hornet_relay {
	struct hornet_node *node;
	const struct hornet_relay_ops *ops;
	struct hornet_filter __rcu *filter;	/* hornet_keys.lock */
	struct hornet_budget cells;
	struct hornet_bandwidth bandwidth;
	struct hornet_sphinx_queue sphinx[HORNET_SPHINX_KINDS];
};

/* relay.c */
int hornet_relay_create(struct hornet_node *node, const struct hornet_relay_ops *ops);
void hornet_relay_stop(struct hornet_node *node);
void hornet_relay_destroy(struct hornet_node *node);
void hornet_relay_tick(struct hornet_node *node);
/* It takes @filter, for the new @rate, on success. Every FS from before is then void. */
int hornet_relay_resize(struct hornet_node *node, struct hornet_filter *filter, u32 rate);
enum hornet_stat hornet_verdict_stat(enum hornet_verdict verdict, bool setup);
/* Under RCU. What the link with this id has had of the bandwidth. */
struct hornet_usage *hornet_link_usage(struct hornet_links *links, u32 id);
/* Under RCU, with a limit set. Pay for a cell that goes on to link @to, or return false. */
bool hornet_relay_afford(struct hornet_relay *relay, struct hornet_link *from, u32 to, bool setup);

/* data.c */
void hornet_relay_step(struct hornet_node *node, struct hornet_pass *pass);
void hornet_relay_finish(struct hornet_node *node, struct sk_buff *skb);

/* sphinx.c */
int hornet_sphinx_init(struct hornet_relay *relay, enum hornet_sphinx_kind kind, u32 rate);
void hornet_sphinx_enqueue(struct hornet_sphinx_queue *queue, struct hornet_link *link,
			   struct sk_buff *skb);
/* With hornet_keys.lock held. Read this hop's slot and remember the cell, or set @fault. */
bool hornet_sphinx_admit(struct hornet_sphinx_queue *queue, union hornet_cell *cell,
			 struct hornet_setup_step *step, enum hornet_stat *fault);
/* Whether the bandwidth lets a cell from one of the queues go on to link @to. */
bool hornet_sphinx_afford(struct hornet_relay *relay, struct sk_buff *skb, u32 to);

/* setup.c and core.c. They may sleep, and take the skb. */
void hornet_setup_process(struct hornet_relay *relay, struct sk_buff *skb);
void hornet_core_process(struct hornet_relay *relay, struct sk_buff *skb);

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
