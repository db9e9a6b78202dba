/* SPDX-License-Identifier: GPL-2.0 */
#ifndef HORNET_BENCH_H
#define HORNET_BENCH_H

#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/netdevice.h>
#include <linux/udp.h>

#include "wire/ota.h"
#include "wire/wire.h"

#define BENCH_MAX_RELAYS	3
#define BENCH_MAX_CELLS		32768
#define BENCH_MAX_SETUPS	256
#define BENCH_MAX_SESSIONS	131072
#define BENCH_CPUS		2

enum bench_kind {
	BENCH_DATA,
	BENCH_SETUP,
	BENCH_X25519,
	BENCH_LAYER,			/* a source's work on a circuit's body, for one hop */
	BENCH_CLOCK,			/* no round: cpu_ns is the clock's reading */
	BENCH_CORE,
	BENCH_OTA_PLAIN,		/* a packet with a host as its IP destination */
	BENCH_OTA_TO_HOST,		/* the same, with the round's destination */
	BENCH_OTA_FROM_HOST,		/* a message, as ESP hands it on */
	BENCH_OTA_ISSUE,
	BENCH_OTA_OPEN,
	BENCH_SESSIONS,			/* setups, whose sessions later data cells can take */
	BENCH_MESSAGES,			/* what a socket sends */
	BENCH_LANES,			/* data cells for several CPUs: cpu_ns is wall time */
};

/* The argument of the ioctl. selftests/bench/generator.py has the same layout. */
struct bench_round {
	u64 cpu_ns;			/* result: the cost of sending and receiving */
	u32 valid;			/* result: distinct cells that passed every check */

	u32 kind, count;
	u32 burst;			/* packets that arrive in one poll of the device */
	u32 expiry;
	u32 first_session, sessions;	/* cells take these in turn */

	u32 feed, sink;			/* devices, in the caller's namespace */
	__be32 source, destination;
	u32 receiver;			/* the first hop's index for feed_key */
	u8 feed_key[HORNET_KEY_LEN], sink_key[HORNET_KEY_LEN];

	u32 relay_count;
	struct {
		u8 sv[HORNET_SV_LEN];
		u32 next_link;
	} relays[BENCH_MAX_RELAYS];

	/* Setups and Core cells pass one relay. */
	u32 onion_key_id;
	u8 onion_public[HORNET_X25519_LEN];
	u8 sink_id[HORNET_NODE_ID_LEN];

	/*
	 * With one-time addresses the sessions are hosts. Packets appear at the feed, which is
	 * the router's own device or, if it is 0, the sink.
	 */
	int sink_netns;			/* a descriptor */
	__be32 first_host;
	__be32 locator;			/* of the destination addresses */
	u32 leaves_in_esp;
	u8 as_key[HORNET_OTA_KEY_LEN];

	/* Messages leave a connected socket, whose session passes the relays. */
	int socket;
	u32 message_cells;
	u8 body_key[HORNET_KEY_LEN];

	u32 last_lane;			/* bursts take the lanes up to this in turn */
	u32 by_cpu[BENCH_CPUS];		/* result: the packets that each passed to the sink */
};

struct bench_frame;

/* The SVs of a round's relays, and then the sink's. */
struct bench_svs {
	struct hornet_hctr2_key keys[BENCH_MAX_RELAYS + 1];
};

/* One kind of cell. The sink is the last hop of each. */
struct bench_cells {
	/* Absent if hornet.ko makes them. */
	int (*make)(const struct bench_round *round, const struct bench_svs *svs, u32 number,
		    union hornet_cell *cell);
	/* The number that make() gave this cell, or a negative one if anything is wrong with it. */
	int (*check)(const struct bench_round *round, const struct bench_svs *svs,
		     union hornet_cell *cell);
	/* Optional, in place of bench_exchange(). */
	int (*exchange)(struct bench_round *round, const struct bench_frame *frames,
			struct bench_frame *arrived, u32 room);
};

extern const struct bench_cells bench_data, bench_setups, bench_sessions, bench_core;
extern const struct bench_cells bench_messages, bench_lanes;

/* setup.c: the path through the round's relay to the sink, whose key is new for cell 0. */
extern struct hornet_onion_key bench_sink_key;
int bench_path(const struct bench_round *round, u32 number, struct hornet_path *path);

/* data.c: make a session from what a setup got of its first relay, and so without that SV. */
void bench_data_adopt(const struct bench_round *round, const struct bench_svs *svs, u32 id,
		      const struct hornet_hop_keys *keys, const struct hornet_sealed_fs *sealed);
int bench_data_init(void);
void bench_data_exit(void);

int bench_ota(struct bench_round *round);
void bench_ota_exit(void);

struct bench_frame {
	struct ethhdr ethernet;
	struct iphdr ip;
	struct udphdr udp;
	struct hornet_packet packet;
} __packed __aligned(2);

/* traffic.c */
/* Not inlined, so that objtool can be told of it. */
noinline u64 bench_cpu_ns(void);
/* Put the headers on a packet that is already sealed. */
void bench_frame_address(const struct bench_round *round, struct bench_frame *frame);
/* Send the round's frames and time that. Returns how many the sink put in @arrived. */
int bench_exchange(struct bench_round *round, const struct bench_frame *frames,
		   struct bench_frame *arrived, u32 room);

/* Frames of any kind. */
struct bench_traffic {
	void (*feed)(struct net_device *dev, const void *frame);
	const void *frames;
	void *arrived;			/* where the first IP packet goes */
	size_t stride;			/* of both arrays */
	u32 room, min_len, max_len;
};

/* As bench_exchange(), with the devices of a round with one-time addresses. */
int bench_time_traffic(struct bench_round *round, const struct bench_traffic *traffic);

/* lanes.c */
int bench_lanes_exchange(struct bench_round *round, const struct bench_frame *frames,
			 struct bench_frame *arrived, u32 room);

/* keeper.c: a sink on the round's device, for any number of CPUs. */
struct bench_keeper {
	struct net_device *dev;
	struct sk_buff_head skbs;	/* its lock protects the counts too */
	u32 count, by_cpu[BENCH_CPUS];
	u32 awaited;
	wait_queue_head_t wait;
};

int bench_keeper_start(struct bench_keeper *keeper, const struct bench_round *round);
/* False if fewer than @count packets have come since the start, and no more seem to follow. */
bool bench_keeper_await(struct bench_keeper *keeper, u32 count);
/* Move what has come to @copied. Returns how many packets it put in @arrived. */
u32 bench_keeper_copy(struct bench_keeper *keeper, struct bench_frame *arrived, u32 room,
		      struct sk_buff_head *copied);
void bench_keeper_stop(struct bench_keeper *keeper);

#endif
