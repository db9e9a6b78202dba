// SPDX-License-Identifier: GPL-2.0
/* A sink that keeps the skbs, so that they can be copied while the clock stands. */
#include <linux/nsproxy.h>
#include <linux/rtnetlink.h>

#include "bench.h"

#define HEADERS_LEN	(sizeof(struct iphdr) + sizeof(struct udphdr))

/* With GSO or GRO, an skb has several. */
static u32 packets_in(const struct sk_buff *skb)
{
	return skb->len < HEADERS_LEN ? 0 : (skb->len - HEADERS_LEN) / HORNET_PACKET_LEN;
}

static rx_handler_result_t keep(struct sk_buff **pskb)
{
	struct sk_buff *skb = *pskb;
	struct bench_keeper *keeper = rcu_dereference(skb->dev->rx_handler_data);

	skb_orphan(skb);
	spin_lock(&keeper->skbs.lock);
	WRITE_ONCE(keeper->count, keeper->count + packets_in(skb));
	if (smp_processor_id() < BENCH_CPUS)
		keeper->by_cpu[smp_processor_id()] += packets_in(skb);
	__skb_queue_tail(&keeper->skbs, skb);
	spin_unlock(&keeper->skbs.lock);
	if (wq_has_sleeper(&keeper->wait) && READ_ONCE(keeper->count) >= READ_ONCE(keeper->awaited))
		wake_up(&keeper->wait);
	return RX_HANDLER_CONSUMED;
}

int bench_keeper_start(struct bench_keeper *keeper, const struct bench_round *round)
{
	int err;

	*keeper = (struct bench_keeper) {
		.dev = dev_get_by_index(current->nsproxy->net_ns, round->sink),
	};
	if (!keeper->dev)
		return -ENODEV;
	skb_queue_head_init(&keeper->skbs);
	init_waitqueue_head(&keeper->wait);
	rtnl_lock();
	err = netdev_rx_handler_register(keeper->dev, keep, keeper);
	rtnl_unlock();
	if (err)
		dev_put(keeper->dev);
	return err;
}

bool bench_keeper_await(struct bench_keeper *keeper, u32 count)
{
	WRITE_ONCE(keeper->awaited, count);
	return wait_event_timeout(keeper->wait, READ_ONCE(keeper->count) >= count, 2 * HZ);
}

u32 bench_keeper_copy(struct bench_keeper *keeper, struct bench_frame *arrived, u32 room,
		      struct sk_buff_head *copied)
{
	struct sk_buff *skb;
	u32 count = 0;

	while ((skb = skb_dequeue(&keeper->skbs))) {
		for (u32 i = 0; i < packets_in(skb) && count < room; i++)
			count += !skb_copy_bits(skb, HEADERS_LEN + i * HORNET_PACKET_LEN,
						&arrived[count].packet, HORNET_PACKET_LEN);
		__skb_queue_tail(copied, skb);
	}
	return count;
}

void bench_keeper_stop(struct bench_keeper *keeper)
{
	rtnl_lock();
	netdev_rx_handler_unregister(keeper->dev);
	rtnl_unlock();
	skb_queue_purge(&keeper->skbs);
	dev_put(keeper->dev);
}
