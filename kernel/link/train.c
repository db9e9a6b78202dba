// SPDX-License-Identifier: GPL-2.0
/*
 * Cells' buffers, and trains: several packets in one skb, as UDP GRO hands them
 * over and UDP GSO takes them. A cell lies in a page fragment, so that it can
 * join a train without being copied.
 */
#include <linux/ipv6.h>
#include <linux/netdevice.h>
#include <linux/udp.h>

#include "link.h"

/* In whole cache lines. */
#define HEADROOM SKB_DATA_ALIGN(LL_MAX_HEADER + sizeof(struct ipv6hdr) + sizeof(struct udphdr))

struct sk_buff *hornet_cell_alloc(gfp_t gfp)
{
	struct sk_buff *skb = __netdev_alloc_skb(NULL, HEADROOM + HORNET_PACKET_LEN, gfp);

	if (skb) {
		skb_reserve(skb, HEADROOM);
		__skb_put(skb, HORNET_PACKET_LEN);
	}
	return skb;
}

/* A train's pages may be another's too, even the page cache's, so no cell is opened in them. */
struct sk_buff *hornet_cell_copy(const struct sk_buff *skb, unsigned int offset)
{
	unsigned int size = SKB_DATA_ALIGN(HEADROOM + HORNET_PACKET_LEN) +
			    SKB_DATA_ALIGN(sizeof(struct skb_shared_info));
	void *buffer = napi_alloc_frag(size);
	struct sk_buff *cell;

	if (unlikely(!buffer))
		return NULL;
	cell = napi_build_skb(buffer, size);
	if (unlikely(!cell)) {
		skb_free_frag(buffer);
		return NULL;
	}
	skb_reserve(cell, HEADROOM);
	if (likely(!skb_copy_bits(skb, offset, __skb_put(cell, HORNET_PACKET_LEN),
				  HORNET_PACKET_LEN)))
		return cell;
	kfree_skb(cell);
	return NULL;
}

/*
 * A fragment keeps its whole page, of up to 32 KiB. A sender that puts junk between
 * its cells would make a queue hold 16 times the memory that it counts.
 */
void hornet_cell_unpin(struct sk_buff *skb)
{
	if (skb->head_frag)
		pskb_expand_head(skb, 0, 0, GFP_ATOMIC | __GFP_NOWARN);
}

unsigned int hornet_train_join(struct sk_buff **skbs, unsigned int count)
{
	struct sk_buff *train = skbs[0];
	unsigned int length;

	for (length = 1; length < count; length++) {
		struct sk_buff *skb = skbs[length];
		bool stolen;
		int growth;

		if (skb->sk != train->sk || !skb_try_coalesce(train, skb, &stolen, &growth))
			break;
		/* The socket that paid for the cell now pays for its place in the train. */
		if (train->sk)
			refcount_add(growth, &train->sk->sk_wmem_alloc);
		kfree_skb_partial(skb, stolen);
	}
	if (length > 1) {
		skb_shinfo(train)->gso_type = SKB_GSO_UDP_L4;
		skb_shinfo(train)->gso_size = HORNET_PACKET_LEN;
		skb_shinfo(train)->gso_segs = length;
	}
	return length;
}
