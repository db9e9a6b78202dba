// SPDX-License-Identifier: GPL-2.0
/* Anonymous requests have no address to limit, so they pay in work. */
#include "dir.h"

/* Requests in a second: from these, the work eases; it hardens; none gets in. */
#define LOAD_LIGHT	32
#define LOAD_HEAVY	128
#define LOAD_MAX	512

/* How far a stamp's time may be from this authority's. */
#define STAMP_WINDOW	(6 * MINUTE)
#define STAMPS_MAX	(2 * STAMP_WINDOW * LOAD_MAX)

static void next_second(struct toll *toll, s64 now)
{
	if (toll->taken >= LOAD_HEAVY)
		toll->extra_bits = MIN(toll->extra_bits + 2, WORK_BITS_MAX - WORK_BITS_READ);
	else if (toll->taken < LOAD_LIGHT)
		toll->extra_bits -= MIN(toll->extra_bits, 1);
	toll->extra_bits -= MIN((s64)toll->extra_bits, MAX(now - toll->second - 1, 0));
	toll->second = now;
	toll->taken = 0;
}

unsigned int toll_check(struct toll *toll, const struct work_stamp *stamp, const u8 *digest,
			unsigned int bits, s64 now)
{
	if (now != toll->second)
		next_second(toll, now);
	bits = MIN(bits + toll->extra_bits, WORK_BITS_MAX);
	if (!stamp || wire_time(stamp->time) % MINUTE ||
	    llabs(wire_time(stamp->time) - now) >= STAMP_WINDOW ||
	    !work_is_enough(stamp, digest, bits) || seen_has(&toll->stamps, (const u8 *)stamp))
		return bits;
	if (++toll->taken > LOAD_MAX ||
	    !seen_add(&toll->stamps, (const u8 *)stamp, now, 2 * STAMP_WINDOW, STAMPS_MAX))
		return MIN(bits + 2, WORK_BITS_MAX);
	return 0;
}
