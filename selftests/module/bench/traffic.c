// SPDX-License-Identifier: GPL-2.0
/*
 * The timed part of a round. The generator copies finished frames into new skbs
 * and the sink copies out what arrives, so their cost is small, and the same
 * whatever lies between them.
 */
#include <linux/etherdevice.h>
#include <linux/nsproxy.h>
#include <linux/rtnetlink.h>
#include <linux/wait.h>
#include <net/ip.h>

#include "bench.h"

#define HOST_CLOCK_GETTIME	228L	/* the system call's number on x86-64 */
#define PATIENCE		(HZ / 2)

/* Every device of the benchmark has this address. */
static const u8 station[ETH_ALEN] __aligned(2) = { 2, 0, 0, 0, 0, 1 };

struct sink {
	struct bench_traffic traffic;
	u32 count, awaited;
	wait_queue_head_t wait;
};

/*
 * User-Mode Linux is a process, and this is that process's CPU clock on the
 * host. The guest's own clocks also run while the host does other work.
 */
u64 bench_cpu_ns(void)
{
	long result = HOST_CLOCK_GETTIME;
	struct __kernel_timespec now = {};

	asm volatile("syscall"
		     : "+a"(result)
		     : "D"((long)CLOCK_PROCESS_CPUTIME_ID), "S"(&now)
		     : "rcx", "r11", "memory");
	WARN_ON_ONCE(result);
	return now.tv_sec * NSEC_PER_SEC + now.tv_nsec;
}

void bench_frame_address(const struct bench_round *round, struct bench_frame *frame)
{
	unsigned int len = sizeof(frame->udp) + sizeof(frame->packet);
	struct iphdr ip = {
		.version = 4,
		.ihl = sizeof(ip) / 4,
		.tot_len = htons(sizeof(ip) + len),
		.frag_off = htons(IP_DF),
		.ttl = IPDEFTTL,
		.protocol = IPPROTO_UDP,
	};

	memcpy(frame->ethernet.h_dest, station, ETH_ALEN);
	memcpy(frame->ethernet.h_source, station, ETH_ALEN);
	frame->ethernet.h_proto = htons(ETH_P_IP);

	ip.saddr = round->source;
	ip.daddr = round->destination;
	ip_send_check(&ip);
	frame->ip = ip;

	frame->udp = (struct udphdr) {
		.source = htons(HORNET_DEFAULT_PORT),
		.dest = htons(HORNET_DEFAULT_PORT),
		.len = htons(len),
	};
	frame->udp.check = csum_tcpudp_magic(ip.saddr, ip.daddr, len, IPPROTO_UDP,
					     csum_partial(&frame->udp, len, 0)) ?: CSUM_MANGLED_0;
}

/* Keep @len bytes from @offset on, as a packet after @head bytes of headers. */
static void keep(struct sink *sink, const struct sk_buff *skb, u32 head, u32 offset, u32 len)
{
	const struct bench_traffic *traffic = &sink->traffic;
	void *to = traffic->arrived + sink->count * traffic->stride;

	if (head + len >= traffic->min_len && head + len <= traffic->max_len &&
	    sink->count < traffic->room && !skb_copy_bits(skb, offset, to + head, len) &&
	    ++sink->count == sink->awaited)
		wake_up(&sink->wait);
}

/* Of a train only the UDP payloads are kept, which is all that is checked. */
static rx_handler_result_t sink_receive(struct sk_buff **pskb)
{
	struct sk_buff *skb = *pskb;
	struct sink *sink = rcu_dereference(skb->dev->rx_handler_data);
	u32 head = sizeof(struct iphdr) + sizeof(struct udphdr), size = skb_shinfo(skb)->gso_size;

	if (!size)
		keep(sink, skb, 0, 0, skb->len);
	for (u32 offset = head; size && offset < skb->len; offset += size)
		keep(sink, skb, head, offset, size);
	consume_skb(skb);
	return RX_HANDLER_CONSUMED;
}

/* As from a NIC that checks checksums: one linear skb for each packet. GRO comes later. */
static void feed(struct net_device *dev, const void *frame)
{
	struct sk_buff *skb = netdev_alloc_skb_ip_align(dev, sizeof(struct bench_frame));

	if (!skb)
		return;
	skb_put_data(skb, frame, sizeof(struct bench_frame));
	skb_set_network_header(skb, ETH_HLEN);
	skb->protocol = htons(ETH_P_IP);
	skb->ip_summed = CHECKSUM_UNNECESSARY;
	dev_queue_xmit(skb);
}

static void generate(struct bench_round *round, struct net_device *dev, struct sink *sink)
{
	const struct bench_traffic *traffic = &sink->traffic;
	u64 start = bench_cpu_ns();

	for (u32 sent = 0; sent < round->count;) {
		u32 burst = min(round->burst, round->count - sent);

		local_bh_disable();
		sink->awaited = sink->count + burst;
		while (burst--)
			traffic->feed(dev, traffic->frames + sent++ * traffic->stride);
		local_bh_enable();
		/* Setups go through a worker. Whatever is lost leaves the round short. */
		if (!wait_event_timeout(sink->wait, READ_ONCE(sink->count) >= sink->awaited,
					PATIENCE))
			break;
	}
	round->cpu_ns = bench_cpu_ns() - start;
}

/* It takes the references to the devices, which may be NULL. */
static int exchange(struct bench_round *round, const struct bench_traffic *traffic,
		    struct net_device *in, struct net_device *out)
{
	struct sink sink = { .traffic = *traffic };
	int err = -ENODEV;

	init_waitqueue_head(&sink.wait);
	rtnl_lock();
	if (in && out)
		err = netdev_rx_handler_register(out, sink_receive, &sink);
	if (!err) {
		generate(round, in, &sink);
		netdev_rx_handler_unregister(out);
	}
	rtnl_unlock();
	dev_put(in);
	dev_put(out);
	return err ?: sink.count;
}

int bench_exchange(struct bench_round *round, const struct bench_frame *frames,
		   struct bench_frame *arrived, u32 room)
{
	struct bench_traffic traffic = {
		.feed = feed, .frames = frames, .stride = sizeof(*frames), .room = room,
		.arrived = (void *)arrived + ETH_HLEN,
		.min_len = sizeof(*frames) - ETH_HLEN, .max_len = sizeof(*frames) - ETH_HLEN,
	};
	struct net *net = current->nsproxy->net_ns;

	return exchange(round, &traffic, dev_get_by_index(net, round->feed),
			dev_get_by_index(net, round->sink));
}

int bench_time_traffic(struct bench_round *round, const struct bench_traffic *traffic)
{
	struct net *far = get_net_ns_by_fd(round->sink_netns);
	struct net_device *in;
	int result;

	if (IS_ERR(far))
		return PTR_ERR(far);
	in = round->feed ? dev_get_by_index(current->nsproxy->net_ns, round->feed) :
			   dev_get_by_index(far, round->sink);
	result = exchange(round, traffic, in, dev_get_by_index(far, round->sink));
	put_net(far);
	return result;
}
