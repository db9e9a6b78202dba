/* SPDX-License-Identifier: GPL-2.0 */
/* Bytes on the heap, and a way through bytes that came from outside. */
#ifndef HORNET_COMMON_BYTES_H
#define HORNET_COMMON_BYTES_H

#include <stdlib.h>

#include "util.h"

/* It starts zeroed. After a failed addition the rest do nothing, so one check at the end does. */
struct bytes {
	u8 *data;
	size_t len, capacity;
	bool failed;
};

/* Lengthen it by @len, and return the new part, or NULL. */
void *bytes_grow(struct bytes *bytes, size_t len);
void bytes_add(struct bytes *bytes, const void *data, size_t len);
void bytes_free(struct bytes *bytes);

static inline int bytes_check(const struct bytes *bytes, struct error *err)
{
	return bytes->failed ? error_set(err, -ENOMEM, "out of memory") : 0;
}

struct reader {
	const u8 *at;
	size_t left;
};

/* The next @len bytes, or NULL if there are fewer. */
static inline const void *reader_take(struct reader *reader, size_t len)
{
	const u8 *start = reader->at;

	if (len > reader->left)
		return NULL;
	if (len)
		reader->at += len;
	reader->left -= len;
	return start;
}

static inline bool reader_copy(struct reader *reader, void *out, size_t len)
{
	const void *start = reader_take(reader, len);

	if (start)
		memcpy(out, start, len);
	return start;
}

#endif
