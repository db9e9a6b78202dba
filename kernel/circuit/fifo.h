/* SPDX-License-Identifier: GPL-2.0 */
/* A queue of bytes. Its user locks it, but may read len and truesize without the lock. */
#ifndef HORNET_FIFO_H
#define HORNET_FIFO_H

#include <linux/sizes.h>
#include <linux/skbuff.h>

#define HORNET_SEGMENT_MAX	SKB_WITH_OVERHEAD(SZ_16K)

struct hornet_fifo {
	struct sk_buff_head segments;
	unsigned int len, truesize;
};

static inline unsigned int hornet_fifo_len(const struct hornet_fifo *fifo)
{
	return READ_ONCE(fifo->len);
}

static inline unsigned int hornet_fifo_truesize(const struct hornet_fifo *fifo)
{
	return READ_ONCE(fifo->truesize);
}

void hornet_fifo_init(struct hornet_fifo *fifo);
void hornet_fifo_purge(struct hornet_fifo *fifo);
/* An empty segment with room for @len bytes, or for HORNET_SEGMENT_MAX if that is less. */
struct sk_buff *hornet_segment_alloc(size_t len, gfp_t gfp);
/* It takes @segment. */
void hornet_fifo_add(struct hornet_fifo *fifo, struct sk_buff *segment);
/* It may sleep. After a failure, part of @data may be queued. */
int hornet_fifo_put(struct hornet_fifo *fifo, const void *data, unsigned int len);
/* The run of bytes at @offset, or NULL. They stay in place until they are taken. */
void *hornet_fifo_peek(struct hornet_fifo *fifo, unsigned int offset, unsigned int *len);
/* Take up to @len bytes into @data, or with NULL discard them. Returns how many. */
unsigned int hornet_fifo_take(struct hornet_fifo *fifo, void *data, unsigned int len);

#endif
