/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One encrypted, authenticated value on a raw partition. Each half of the partition is a slot,
 * and a write goes to the older one, so a loss of power at any moment leaves the other whole.
 */
#ifndef HORNET_IMAGE_SLOTS_H
#define HORNET_IMAGE_SLOTS_H

#include <sys/types.h>

#include "common/bytes.h"

#define SLOTS_KEY_LEN	32
#define SLOT_HEAD_SIZE	4096
/* Whatever the partition's size, since a value is held in memory. */
#define SLOT_VALUE_MAX	(1 << 30)

/* The caller fills in the first three, and zeroes the rest. */
struct slots {
	int fd;
	off_t start, size;

	u64 serial;		/* of the present value, or 0 */
	unsigned int next;	/* the slot that does not hold it */
	bool damaged;		/* at the last read, a slot that looked whole did not open */
};

size_t slots_capacity(const struct slots *slots);
/*
 * Add the newest value that opens to the empty @value. -ENOENT if none was ever stored,
 * -EBADMSG if none opens, and -EPROTO if a later version wrote one.
 */
int slots_read(struct slots *slots, const u8 key[SLOTS_KEY_LEN], struct bytes *value,
	       struct error *err);
/* Call it after slots_read() or slots_erase(). It encrypts @value in place. */
int slots_write(struct slots *slots, const u8 key[SLOTS_KEY_LEN], struct bytes *value,
		struct error *err);
int slots_erase(struct slots *slots, struct error *err);
/* A name for what is there now, which needs no key. Returns whether anything is. */
int slots_name(const struct slots *slots, struct text *name, struct error *err);

#endif
