/* SPDX-License-Identifier: GPL-2.0 */
/* The connection that a neighbour's circuits share, and its channels. */
#ifndef HORNET_SHARED_H
#define HORNET_SHARED_H

#include <linux/rbtree.h>

#include "tcp.h"

/* One direction's lane, with a copy of its key: the link may erase its own at any time. */
struct hornet_tcp_lane {
	struct hornet_packet_header header;	/* of the next frame; zeros before the first */
	u32 link_id, local_index;
	time64_t ends;
	struct hornet_gcm_key key;
};

struct hornet_shared {
	struct hornet_circuits *circuits;
	struct hornet_neighbour *neighbour;
	struct list_head list;		/* hornet_circuits.lock */
	struct kref ref;		/* one until it ends, and one for each channel */
	bool caller;
	bool replaced;			/* by a newer one; written under hornet_circuits.lock */
	u32 rtt_us;			/* no lock */

	struct work_struct work;	/* has what follows to itself, up to the lock */
	struct hornet_tcp *tcp;
	bool greeted;			/* the other end's hello has come */
	u8 hello_tag[HORNET_TAG_LEN];	/* the caller's */
	unsigned long fresh_at;		/* when its keys were last within their lifetime */
	unsigned long busy_at;		/* when it last had a channel */
	u32 far_number;			/* of the last circuit that the other end opened */
	struct hornet_tcp_lane rx, tx;

	struct mutex lock;		/* protects the rest, and the channels */
	bool ended;
	u32 number;			/* of the last circuit that this end opened */
	struct xarray channels;		/* by number */
	struct list_head urgent;	/* channels with a frame that goes before data */
	struct rb_root_cached ready;	/* channels with data, quietest first */
	unsigned int refusals;		/* not yet sent */
};

/* With its lock held and before it has ended, or from its own work. */
static inline void hornet_shared_kick(struct hornet_shared *shared)
{
	queue_work(hornet_circuit_wq, &shared->work);
}

/* shared.c */
void hornet_shared_put(struct hornet_shared *shared);

/* lane.c */
/* Take an unused lane of the link's current key. -ENOKEY or -ENOSPC if there is none. */
int hornet_lane_take(struct hornet_tcp_lane *lane, struct hornet_links *links, u32 link_id);
/* Whether a sender should move on from @lane, and can. */
bool hornet_lane_stale(const struct hornet_tcp_lane *lane, struct hornet_links *links);
/* Receive on the lane that @hello came on, and open that. */
bool hornet_lane_greet(struct hornet_tcp_lane *lane, struct hornet_links *links,
		       struct hornet_frame *hello);
/* Receive on the lane that @rekey names. */
bool hornet_lane_follow(struct hornet_tcp_lane *lane, struct hornet_links *links,
			const struct hornet_frame_content *rekey);
void hornet_lane_seal(struct hornet_tcp_lane *lane, struct hornet_frame *frames,
		      unsigned int count);
/* Returns how many were opened: up to the first bad one, or up to and with the first rekey. */
unsigned int hornet_lane_open(struct hornet_tcp_lane *lane, struct hornet_frame *frames,
			      unsigned int count);

/* channel.c */
/* Open a channel for a new circuit's next leg. False if the connection can take none. */
bool hornet_channel_open(struct hornet_shared *shared, struct hornet_circuit *circuit,
			 const struct hornet_opening *opening);
/* The rest are for the connection's work. Act on frames about circuits; -EPROTO for a bad one. */
int hornet_channels_input(struct hornet_shared *shared, struct hornet_frame *frames,
			  unsigned int count);
/* Fill in the content of up to @count frames. */
unsigned int hornet_channels_output(struct hornet_shared *shared, struct hornet_frame *frames,
				    unsigned int count);
void hornet_channels_end(struct hornet_shared *shared);

static inline void hornet_frame_init(struct hornet_frame *frame, enum hornet_frame_kind kind,
				     u8 flags, u32 circuit, u32 value)
{
	struct hornet_frame_content *content = &frame->content;

	/* A body is about to fill the rest. */
	if (kind == HORNET_FRAME_DATA)
		memset(content, 0, offsetof(typeof(*content), body));
	else
		memset(content, 0, sizeof(*content));
	content->kind = kind;
	content->flags = flags;
	content->circuit = cpu_to_be32(circuit);
	content->value = cpu_to_be32(value);
}

#endif
