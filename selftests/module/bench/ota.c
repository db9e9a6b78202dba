// SPDX-License-Identifier: GPL-2.0
/* The smallest packets with one-time addresses, for routers, and the cost of an address alone. */
#include <linux/bitmap.h>
#include <linux/etherdevice.h>
#include <linux/nsproxy.h>
#include <linux/vmalloc.h>
#include <net/ip.h>
#include <net/xfrm.h>

#include "bench.h"

/* It has no factor of 2 or 5, so all hosts come in turn, and no two in a row are neighbours. */
#define HOST_STRIDE	1236067
#define MAX_PACKET	192

struct payload {
	__be32 number;
	u8 filler[HORNET_OTA_PAYLOAD_MIN - sizeof(__be32)];
} __packed;

/* What a packet and a message have after their heads. */
struct tail {
	struct hornet_ota_ends ends;
	struct payload payload;
} __packed;

struct frame {
	struct xfrm_state *state;	/* it is to seem to have come through this, if any */
	union {
		struct {
			struct iphdr ip;
			struct udphdr udp;
			struct hornet_access_head head;	/* or a packet's shorter one */
		};
		u8 bytes[MAX_PACKET];
	};
};

static struct frame *frames, *arrived;
static struct hornet_hctr2_key key;

static __be32 host_of(const struct bench_round *round, u32 number)
{
	u64 turn = (u64)round->first_session + number;

	return htonl(ntohl(round->first_host) + turn * HOST_STRIDE % round->sessions);
}

static struct hornet_ota_contents contents_of(const struct bench_round *round, u32 number)
{
	return (struct hornet_ota_contents) {
		.hid = host_of(round, number),
		.fid = cpu_to_be32(1),
		.expiry = cpu_to_be32(round->expiry),
		.counter = cpu_to_be64((u64)round->first_session + number),
	};
}

static size_t head_len(const struct udphdr *udp)
{
	return udp->dest == htons(HORNET_ACCESS_PORT) ? sizeof(struct hornet_access_head) :
							offsetof(struct hornet_ota_header, ends);
}

static struct tail *tail_after(struct udphdr *udp)
{
	return (void *)(udp + 1) + head_len(udp);
}

static void make_frame(const struct bench_round *round, u32 number, struct frame *frame)
{
	struct hornet_ota_contents contents = contents_of(round, number);
	bool from_host = round->kind == BENCH_OTA_FROM_HOST;
	const struct hornet_crypto *crypto;
	struct tail *tail;

	memset(frame, 0, sizeof(*frame));
	frame->udp.source = htons(from_host ? HORNET_ACCESS_PORT : HORNET_OTA_PORT);
	frame->udp.dest = frame->udp.source;
	frame->udp.len = htons(sizeof(frame->udp) + head_len(&frame->udp) + sizeof(*tail));
	frame->ip = (struct iphdr) {
		.version = 4,
		.ihl = sizeof(frame->ip) / 4,
		.tot_len = htons(sizeof(frame->ip) + ntohs(frame->udp.len)),
		.frag_off = htons(IP_DF),
		.ttl = IPDEFTTL,
		.protocol = IPPROTO_UDP,
	};
	frame->ip.saddr = from_host ? contents.hid : round->source;
	frame->ip.daddr = round->kind == BENCH_OTA_PLAIN ? contents.hid : round->destination;
	ip_send_check(&frame->ip);

	tail = tail_after(&frame->udp);
	if (from_host) {
		frame->head = hornet_access_head(HORNET_ACCESS_PACKET, 1);
	} else {
		frame->head.version = HORNET_WIRE_VERSION;
		get_random_bytes(&tail->ends.source, sizeof(tail->ends.source));
	}
	tail->ends.destination.locator = round->locator;
	crypto = hornet_crypto_begin();
	hornet_ota_seal(crypto, &key, &contents, false, &tail->ends.destination);
	hornet_crypto_end(crypto);
	tail->payload.number = cpu_to_be32(number);
	memset(tail->payload.filler, (u8)number, sizeof(tail->payload.filler));
}

/* Each host's SA has the host's address as its SPI. */
static int find_states(const struct bench_round *round)
{
	xfrm_address_t router = { .a4 = round->destination };

	for (u32 i = 0; i < round->count; i++) {
		frames[i].state = xfrm_state_lookup(current->nsproxy->net_ns, 0, &router,
						    host_of(round, i), IPPROTO_ESP, AF_INET);
		if (!frames[i].state)
			return -ESRCH;
	}
	return 0;
}

/* Straight into the device's queue, since a veth would take the sec_path off. */
static void feed(struct net_device *dev, const void *data)
{
	const struct frame *frame = data;
	unsigned int len = ntohs(frame->ip.tot_len);
	/* As in a NIC's buffer, there is room for ESP's trailer. */
	struct sk_buff *skb = netdev_alloc_skb_ip_align(dev, ETH_HLEN + MAX_PACKET);
	struct ethhdr *ethernet;
	struct sec_path *path;

	if (!skb)
		return;
	ethernet = skb_put(skb, ETH_HLEN);
	ether_addr_copy(ethernet->h_dest, dev->dev_addr);
	ether_addr_copy(ethernet->h_source, dev->dev_addr);
	ethernet->h_proto = htons(ETH_P_IP);
	skb_put_data(skb, frame->bytes, len);
	skb->protocol = eth_type_trans(skb, dev);
	path = frame->state ? secpath_set(skb) : NULL;
	if (path) {
		xfrm_state_hold(frame->state);
		path->xvec[path->len++] = frame->state;
	}
	netif_rx(skb);
}

static bool opens_to(const struct hornet_ota_address *address, __be32 hid)
{
	const struct hornet_crypto *crypto = hornet_crypto_begin();
	struct hornet_ota_contents contents;
	bool opened = hornet_ota_open(crypto, &key, address, &contents);

	hornet_crypto_end(crypto);
	return opened && contents.hid == hid;
}

/* The number of the frame that this came from, or a negative one if anything is wrong with it. */
static int check(const struct bench_round *round, struct frame *frame)
{
	bool esp = frame->ip.protocol == IPPROTO_ESP;
	/* The cipher is the null one. */
	struct udphdr *udp = (void *)frame->bytes + sizeof(frame->ip) +
			     (esp ? sizeof(struct ip_esp_hdr) : 0);
	struct tail *tail = tail_after(udp), sent;
	u32 number = be32_to_cpu(tail->payload.number);

	if (number >= round->count || esp != !!round->leaves_in_esp ||
	    (esp && frame->ip.daddr != host_of(round, number)))
		return -EBADMSG;
	sent = *tail_after(&frames[number].udp);
	if (round->kind == BENCH_OTA_FROM_HOST && udp->dest == htons(HORNET_OTA_PORT)) {
		if (!opens_to(&tail->ends.source, host_of(round, number)))
			return -EBADMSG;
		sent.ends.source = tail->ends.source;
	}
	return memcmp(tail, &sent, sizeof(sent)) ? -EBADMSG : number;
}

static int time_packets(struct bench_round *round)
{
	static DECLARE_BITMAP(seen, BENCH_MAX_CELLS);
	struct bench_traffic traffic = {
		.feed = feed, .frames = frames, .arrived = arrived->bytes,
		.stride = sizeof(*frames), .room = BENCH_MAX_CELLS,
		.min_len = sizeof(struct iphdr) + sizeof(struct udphdr) + sizeof(struct tail),
		.max_len = MAX_PACKET,
	};
	int result = 0;

	for (u32 i = 0; i < round->count; i++)
		make_frame(round, i, &frames[i]);
	if (round->kind == BENCH_OTA_FROM_HOST)
		result = find_states(round);
	result = result ?: bench_time_traffic(round, &traffic);
	for (u32 i = 0; i < round->count && frames[i].state; i++)
		xfrm_state_put(frames[i].state);

	bitmap_zero(seen, BENCH_MAX_CELLS);
	for (int i = 0; i < result; i++) {
		int number = check(round, &arrived[i]);

		if (number >= 0)
			__set_bit(number, seen);
	}
	round->valid = bitmap_weight(seen, round->count);
	return min(result, 0);
}

/* The addresses are few enough to stay in the cache, as a packet's is. */
static void time_addresses(struct bench_round *round)
{
	static struct hornet_ota_address addresses[64];
	struct hornet_ota_contents contents = contents_of(round, 0), opened;
	u64 start = bench_cpu_ns(), issued;

	for (u32 i = 0; i < round->count; i++) {
		const struct hornet_crypto *crypto = hornet_crypto_begin();

		contents.counter = cpu_to_be64(i);
		hornet_ota_seal(crypto, &key, &contents, false,
				&addresses[i % ARRAY_SIZE(addresses)]);
		hornet_crypto_end(crypto);
	}
	issued = bench_cpu_ns();
	round->valid = 0;
	for (u32 i = 0; i < round->count; i++) {
		const struct hornet_crypto *crypto = hornet_crypto_begin();

		round->valid += hornet_ota_open(crypto, &key, &addresses[i % ARRAY_SIZE(addresses)],
						&opened) && opened.hid == contents.hid;
		hornet_crypto_end(crypto);
	}
	round->cpu_ns = round->kind == BENCH_OTA_ISSUE ? issued - start : bench_cpu_ns() - issued;
}

int bench_ota(struct bench_round *round)
{
	if (!round->sessions)
		return -EINVAL;
	hornet_hctr2_setkey(&key, round->as_key, sizeof(round->as_key));
	if (round->kind == BENCH_OTA_ISSUE || round->kind == BENCH_OTA_OPEN) {
		time_addresses(round);
		return 0;
	}
	frames = frames ?: vcalloc(BENCH_MAX_CELLS, sizeof(*frames));
	arrived = arrived ?: vcalloc(BENCH_MAX_CELLS, sizeof(*arrived));
	return frames && arrived ? time_packets(round) : -ENOMEM;
}

void bench_ota_exit(void)
{
	vfree(arrived);
	vfree(frames);
}
