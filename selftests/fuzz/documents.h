/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the fuzzers of signed documents share. Each signs its input, and changes
 * a real document by it, so the empty input is already a valid seed.
 */
#ifndef HORNET_FUZZ_DOCUMENTS_H
#define HORNET_FUZZ_DOCUMENTS_H

#include "selftests/forge.h"
#include "wire.h"

#define EDITS_MAX	16

/* A copy of just that size, so that a read past its end is caught. The caller frees it. */
static inline u8 *exactly(const void *bytes, size_t len)
{
	u8 *copy = malloc(len ?: 1);

	require(copy);
	if (len)
		memcpy(copy, bytes, len);
	return copy;
}

/* Change a few bytes, and perhaps cut it short or lengthen it. */
static inline void edit(struct input *input, struct bytes *document)
{
	for (unsigned int left = take_below(input, EDITS_MAX) / 3; left && document->len; left--) {
		size_t at = take_below(input, document->len), len = take_below(input, 256);

		switch (take_below(input, 8)) {
		case 0:
			document->len = at;
			break;
		case 1:
			take(input, bytes_grow(document, len), len);
			break;
		case 2:
			/* The counts and lengths are near the start. */
			document->data[at % 16] = len;
			break;
		default:
			document->data[at] ^= len;
		}
	}
}

#endif
