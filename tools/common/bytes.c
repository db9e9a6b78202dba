// SPDX-License-Identifier: GPL-2.0
#include "bytes.h"

void *bytes_grow(struct bytes *bytes, size_t len)
{
	if (!bytes->failed && (!bytes->data || len > bytes->capacity - bytes->len)) {
		size_t capacity = MAX(bytes->len + len, MAX(2 * bytes->capacity, 256));
		u8 *data = realloc(bytes->data, capacity);

		bytes->failed = !data;
		if (data) {
			bytes->data = data;
			bytes->capacity = capacity;
		}
	}
	if (bytes->failed)
		return NULL;
	bytes->len += len;
	return bytes->data + bytes->len - len;
}

void bytes_add(struct bytes *bytes, const void *data, size_t len)
{
	void *room = bytes_grow(bytes, len);

	if (room && len)
		memcpy(room, data, len);
}

void bytes_free(struct bytes *bytes)
{
	free(bytes->data);
	*bytes = (struct bytes) {};
}
