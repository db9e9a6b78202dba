// SPDX-License-Identifier: GPL-2.0
/* A queue of bytes in linear skbs. Small pieces share one, so memory follows the length. */
#include "fifo.h"

#define SEGMENT_MIN	SKB_WITH_OVERHEAD(SZ_2K)

void hornet_fifo_init(struct hornet_fifo *fifo)
{
	__skb_queue_head_init(&fifo->segments);
	fifo->len = 0;
	fifo->truesize = 0;
}

void hornet_fifo_purge(struct hornet_fifo *fifo)
{
	hornet_fifo_take(fifo, NULL, fifo->len);
}

struct sk_buff *hornet_segment_alloc(size_t len, gfp_t gfp)
{
	return alloc_skb(clamp_t(size_t, len, SEGMENT_MIN, HORNET_SEGMENT_MAX), gfp | __GFP_NOWARN);
}

static void append(struct hornet_fifo *fifo, struct sk_buff *segment)
{
	__skb_queue_tail(&fifo->segments, segment);
	WRITE_ONCE(fifo->truesize, fifo->truesize + segment->truesize);
}

void hornet_fifo_add(struct hornet_fifo *fifo, struct sk_buff *segment)
{
	struct sk_buff *tail = skb_peek_tail(&fifo->segments);

	WRITE_ONCE(fifo->len, fifo->len + segment->len);
	if (tail && segment->len <= skb_tailroom(tail)) {
		skb_put_data(tail, segment->data, segment->len);
		consume_skb(segment);
	} else {
		append(fifo, segment);
	}
}

int hornet_fifo_put(struct hornet_fifo *fifo, const void *data, unsigned int len)
{
	while (len) {
		struct sk_buff *tail = skb_peek_tail(&fifo->segments);
		unsigned int part;

		if (!tail || !skb_tailroom(tail)) {
			/* A long queue is likely to go on growing. */
			tail = hornet_segment_alloc(fifo->len + len, GFP_KERNEL_ACCOUNT);
			if (!tail)
				return -ENOMEM;
			append(fifo, tail);
		}
		part = min_t(unsigned int, len, skb_tailroom(tail));
		skb_put_data(tail, data, part);
		WRITE_ONCE(fifo->len, fifo->len + part);
		data += part;
		len -= part;
	}
	return 0;
}

void *hornet_fifo_peek(struct hornet_fifo *fifo, unsigned int offset, unsigned int *len)
{
	struct sk_buff *segment;

	skb_queue_walk(&fifo->segments, segment) {
		if (offset < segment->len) {
			*len = segment->len - offset;
			return segment->data + offset;
		}
		offset -= segment->len;
	}
	return NULL;
}

unsigned int hornet_fifo_take(struct hornet_fifo *fifo, void *data, unsigned int len)
{
	len = min(len, fifo->len);
	for (unsigned int done = 0, part; done < len; done += part) {
		struct sk_buff *head = __skb_peek(&fifo->segments);

		part = min(len - done, head->len);
		if (data)
			memcpy(data + done, head->data, part);
		__skb_pull(head, part);
		if (!head->len) {
			__skb_unlink(head, &fifo->segments);
			WRITE_ONCE(fifo->truesize, fifo->truesize - head->truesize);
			consume_skb(head);
		}
	}
	WRITE_ONCE(fifo->len, fifo->len - len);
	return len;
}
