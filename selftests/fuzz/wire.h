/* SPDX-License-Identifier: GPL-2.0 */
/* What the fuzzers of wire/ share. They seal the input, so that it gets past the MACs. */
#ifndef HORNET_FUZZ_WIRE_H
#define HORNET_FUZZ_WIRE_H

#include <stdlib.h>

#include "wire/circuit.h"

#define FUZZ_NOW	1800000030

struct input {
	const u8 *data;
	size_t size;
};

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

static inline void require(bool condition)
{
	if (!condition)
		abort();
}

static inline int fuzz_start(void)
{
	require(sodium_init() >= 0 && !hornet_crypto_init(NULL));
	return 0;
}

/* The next @len bytes of the input, and zeros once it runs out. */
static inline void take(struct input *input, void *out, size_t len)
{
	size_t have = len < input->size ? len : input->size;

	memset(out, 0, len);
	if (have)
		memcpy(out, input->data, have);
	input->data += have;
	input->size -= have;
}

static inline unsigned int take_below(struct input *input, unsigned int limit)
{
	uint16_t value;

	take(input, &value, sizeof(value));
	return value % limit;
}

/* Mostly an expiry and an action that pass, so that the input gets further. */
static inline void take_hop(struct input *input, u8 flags, u32 *expiry,
			    struct hornet_action *action)
{
	*expiry = hornet_expiry_at(FUZZ_NOW);
	*action = (struct hornet_action) { flags, HORNET_ROLE_RELAY + take_below(input, 3) };
	if (take_below(input, 4) == 1) {
		*expiry += take_below(input, 800) - 400;
		action->flags = take_below(input, 4) == 1 ? take_below(input, 256) : flags;
		action->role = take_below(input, 5);
	}
}

/* Perhaps change one byte of @bytes. Returns its offset, or @len if none changed. */
static inline size_t damage(struct input *input, void *bytes, size_t len)
{
	size_t offset = take_below(input, 2 * len);
	u8 mask = take_below(input, 256);

	if (offset >= len || !mask)
		return len;
	((u8 *)bytes)[offset] ^= mask;
	return offset;
}

static inline bool hop_allowed(u32 expiry, struct hornet_action action, u8 flags)
{
	return action.flags == flags && action.role >= 1 && action.role <= 3 && !(expiry % 60) &&
	       expiry > FUZZ_NOW && expiry <= FUZZ_NOW + 300;
}

#endif
