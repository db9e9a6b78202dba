// SPDX-License-Identifier: GPL-2.0
/* A generator for kernels with several CPUs. It keeps cells in flight, and reads wall time. */
#include <linux/nsproxy.h>
#include <linux/objtool.h>

#include "bench.h"

/* In bursts: enough for every CPU to have work, and too few to overflow a backlog. */
#define WINDOW	4

/* It calls the host, and only User-Mode Linux gets that far. */
STACK_FRAME_NON_STANDARD(bench_cpu_ns);

static void send_frame(struct net_device *dev, const struct bench_frame *frame)
{
	struct sk_buff *skb = netdev_alloc_skb_ip_align(dev, sizeof(*frame));

	if (!skb)
		return;
	skb_put_data(skb, frame, sizeof(*frame));
	skb_set_network_header(skb, ETH_HLEN);
	skb->protocol = htons(ETH_P_IP);
	skb->ip_summed = CHECKSUM_UNNECESSARY;
	dev_queue_xmit(skb);
}

static void send_all(struct bench_round *round, const struct bench_frame *frames,
		     struct net_device *dev, struct bench_keeper *keeper)
{
	u32 ahead = (WINDOW - 1) * round->burst, sent = 0;
	u64 start = ktime_get_ns();

	/* Whatever is lost leaves the round short. */
	while (sent < round->count && bench_keeper_await(keeper, sent - min(sent, ahead))) {
		u32 end = min(sent + round->burst, round->count);

		local_bh_disable();
		while (sent < end)
			send_frame(dev, &frames[sent++]);
		local_bh_enable();
		cond_resched();
	}
	bench_keeper_await(keeper, sent);
	round->cpu_ns = ktime_get_ns() - start;
}

int bench_lanes_exchange(struct bench_round *round, const struct bench_frame *frames,
			 struct bench_frame *arrived, u32 room)
{
	struct net_device *dev = dev_get_by_index(current->nsproxy->net_ns, round->feed);
	struct bench_keeper keeper;
	struct sk_buff_head copied;
	int result;

	result = dev ? bench_keeper_start(&keeper, round) : -ENODEV;
	if (!result) {
		send_all(round, frames, dev, &keeper);
		__skb_queue_head_init(&copied);
		result = bench_keeper_copy(&keeper, arrived, room, &copied);
		__skb_queue_purge(&copied);
		bench_keeper_stop(&keeper);
		memcpy(round->by_cpu, keeper.by_cpu, sizeof(round->by_cpu));
	}
	dev_put(dev);
	return result;
}
